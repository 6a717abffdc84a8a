"""From rows to scores: select, split, then pool within each seed."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from ..common.errors import InputError, blaming
from ..common.frames import is_text
from ..common.text import setting_text
from ..common.validation import validate
from ..core.metrics import NON_NEGATIVE, UNBOUNDED, Metric
from . import markup, text
from .results import CurveRecord, Results, read_run
from .selecting import NoData, describe, groups, listed, numeric, require, select, within
from .spec import Claim, Range, ReportSpec, Selection, Where
from .statistics import Scores

STATISTICS = {
    "mean": "mean",
    "median": "median",
    "iqm": "interquartile mean",
    "min": "lowest",
    "max": "highest",
    "lowest_tenth": "mean of the lowest tenth",
    "wins": "probability of improvement",
}
POOLS = STATISTICS | {"geometric": "geometric mean", "sum": "sum"}
INTERVALS = {"gaffke": "", "student": " (Student's)", "bootstrap": " (bootstrap)"}

# The statuses of a fit that failed, each with the words for it.
FAILED = {"diverged": "diverged", "unsolved": "stopped at a solve that did not converge"}


class _Asked(BaseModel):
    """The keys of a suite that say what its report holds."""

    report: ReportSpec = Field(default_factory=ReportSpec)
    claims: list[Claim] = Field(default_factory=list)


class Measures:
    """A run's results, read as its suite asks."""

    def __init__(self, results: Results) -> None:
        self.directory, self.record = results.directory, results.record
        record = results.record
        with blaming(str(results.directory / "run.json")):
            asked = validate(_Asked, {key: value for key, value in record.suite.items() if value})
        self.spec, self.claims = asked.report, asked.claims
        self.title = record.suite.get("title") or record.name
        self.size = record.size_column
        self.curve_keys = ["series", *record.swept]
        # The columns that, with the seed, identify a row of results.
        self.keys = list(dict.fromkeys([*self.curve_keys, *record.keys, self.size]))
        # A growing batch is judged by its last round, unless the suite says otherwise.
        self.rounds = ["round"] if "round" in record.keys and "round" in results.frame else []
        self.frame = self._ordered(results.frame)
        self._tables = {name: self._ordered(table) for name, table in results.tables.items()}
        self._others = {record.name: self}
        self._labels = {
            name: markup.one_line(markup.with_math(label) if self.spec.math else label)
            for name, label in self.spec.labels.items()
        }
        directed = [n for n, m in record.metrics.items() if m.better and n in self.frame]
        others = [n for n in record.metrics if n in self.frame and n not in self.keys]
        self.headline = self.spec.headline or (directed or others)[:2]

    def _ordered(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Make text sort in the order of the suite, or else of its first appearance."""
        orders = {"series": self.record.series}
        for path in self.record.swept:
            curves = self.record.curves
            orders[path] = [setting_text(c.sweep[path]) for c in curves if path in c.sweep]
        columns = {}
        for name in [name for name in frame if is_text(frame[name])]:
            order = dict.fromkeys([*orders.get(name, []), *frame[name].dropna().unique()])
            columns[name] = pd.Categorical(frame[name], categories=list(order))
        return frame.assign(**columns)

    def beside(self, run: str) -> "Measures":
        """The run of this name in the same folder. Raises `NoData` if it cannot be read."""
        if run not in self._others:
            try:
                self._others[run] = Measures(read_run(self.directory.resolve().parent / run))
            except InputError:
                raise NoData(f"it needs the run '{run}' in the same folder as this one") from None
        return self._others[run]

    def metric(self, name: str, selection: Selection | None = None) -> Metric:
        """What a column means, once `selection` has transformed it."""
        stored = self.record.metrics.get(name)
        metric = Metric(stored.label, stored.bounds, stored.better) if stored else Metric(name)
        metric = metric._replace(label=self._labels.get(name, markup.one_line(metric.label)))
        if selection and selection.share:
            metric = Metric(f"Share with {metric.label} {describe(selection.share)}", (0, 1))
        if selection and selection.pool == "sum":
            counts = metric.bounds and metric.bounds[0] >= 0
            metric = metric._replace(bounds=NON_NEGATIVE if counts else UNBOUNDED)
        return metric

    def label(self, column: str) -> str:
        """The title of a column."""
        if column.startswith("tuned.") and column not in self._labels:
            return self.label(column.removeprefix("tuned."))
        return self.metric(column).label if column != "series" else "Series"

    def word(self, value: Any) -> str:
        """A value of a key column, as it is shown."""
        return text.key(self._labels.get(value, value))

    def name(self, columns: Iterable[str], values: Iterable[Any]) -> str:
        """Values of key columns in a phrase, such as "lspi, Discount = 0.9"."""
        parts = []
        for column, value in zip(columns, values, strict=True):
            if column == "metric":
                parts.append(self.label(value))
            elif isinstance(value, str) and value not in ("true", "false"):
                parts.append(self.word(value))
            elif word := self.word(value):
                parts.append(
                    self._labels.get(f"{column} = {word}", f"{self.label(column)} = {word}")
                )
        return ", ".join(parts)

    def condition(self, where: Where) -> str:
        """What `where` selects, in a phrase."""
        parts = []
        for column, wanted in where.items():
            if isinstance(wanted, Range):
                parts.append(f"{self.label(column)} {describe(wanted)}")
            else:
                values = [setting_text(v) if isinstance(v, bool) else v for v in listed(wanted)]
                parts.append(" or ".join(self.name([column], [value]) for value in values))
        return ", ".join(parts)

    def interval(self, selection: Selection) -> str:
        """What follows "95% interval" to name its kind. The default needs no name."""
        return INTERVALS[selection.interval or self.spec.interval]

    def key_of(self, curve: CurveRecord) -> tuple:
        """A curve's values of `curve_keys`, as `groups` gives them."""
        point = [
            np.nan
            if path not in curve.sweep
            else curve.sweep[path]
            if path in self.frame and numeric(self.frame[path])
            else setting_text(curve.sweep[path])
            for path in self.record.swept
        ]
        return curve.series, *point

    def rows(self, selection: Selection, columns: Iterable[str] = ()) -> pd.DataFrame:
        """The rows that `selection` selects. They must have `columns`."""
        table = selection.table
        if table is not None and table not in self._tables:
            raise NoData(f"there is no table '{table}'")
        rows = self.frame if table is None else self._tables[table]
        if rows.empty:
            raise NoData("there are no results yet")
        rows = select(rows, selection.where)
        require(rows, [*columns, *selection.last])
        for column in selection.last:
            values, kept = self.values(rows, column), np.zeros(len(rows), bool)
            by = [key for key in (*self.curve_keys, self.size) if key != column]
            for positions in groups(rows, by).values():
                kept[positions] = ~(values[positions] < np.fmax.reduce(values[positions]))
            rows = rows[kept]
        return rows

    def values(self, rows: pd.DataFrame, metric: str) -> np.ndarray:
        """A column of numbers, in which a diverged row without one has the worst."""
        if not numeric(rows[metric]):
            raise NoData(f"column '{metric}' holds text")
        values = rows[metric].to_numpy(float)
        undefined = np.isnan(values)
        if metric in self.keys or not undefined.any():
            return values
        if "status" in rows:
            undefined &= rows["status"].isin(FAILED).to_numpy()
        elif "candidate" not in rows:  # Tuning ranks a candidate without a score last.
            return values
        _, bounds, better = self.metric(metric)
        return np.where(undefined, (bounds or UNBOUNDED)[better != "higher"], values)

    def scores(self, selection: Selection, metric: str, by: Sequence[str]) -> dict[tuple, Scores]:
        """Each seed's score, for each value of the columns `by`."""
        scores = self._pool(self.rows(selection, [*by, metric]), selection, metric, by)
        if selection.versus is None:
            return scores
        rows = self.rows(Selection(table=selection.table, where=selection.versus))
        # A baseline that does not sweep a setting, or has no rounds, stands for every value.
        unset = [
            c for c in (*self.record.swept, *self.rounds) if c in rows and rows[c].isna().all()
        ]
        free = {*selection.versus, *unset}
        where = {k: v for k, v in selection.where.items() if k not in free} | selection.versus
        common = [column for column in by if column not in free]
        rows = self.rows(selection.model_copy(update={"where": where}))
        baselines = self._pool(rows, selection, metric, common)
        paired = {}
        for key, first in scores.items():
            shared = tuple(value for c, value in zip(by, key, strict=True) if c not in free)
            if shared in baselines and len((pair := pair_up(first, baselines[shared])).seeds):
                paired[key] = pair
        if not paired:
            raise NoData("the two selections have no seed in common")
        return paired

    def _pool(
        self, rows: pd.DataFrame, selection: Selection, name: str, by: Sequence[str]
    ) -> dict[tuple, Scores]:
        values, seeds = self.values(rows, name), rows["seed"].to_numpy()
        if selection.share:
            values = np.where(np.isnan(values), np.nan, within(values, selection.share))
        metric, interval = self.metric(name, selection), selection.interval or self.spec.interval
        as_recorded = not selection.share and selection.pool != "sum"
        bounds = self._own_bounds(rows, name) if as_recorded else None
        cells = self._cell_numbers(rows) if self.record.missing else None
        scores = {}
        for key, positions in groups(rows, by).items():
            if cells is not None:
                positions = positions[_complete(seeds[positions], cells[positions])]
            if bounds is not None:
                ends = bounds[positions, 0].min(), bounds[positions, 1].max()
                metric = metric._replace(bounds=ends)
            pooled = _by_seed(seeds[positions], values[positions], selection.pool)
            scores[key] = Scores(metric, *pooled, interval=interval)
        return scores

    def _own_bounds(self, rows: pd.DataFrame, name: str) -> np.ndarray | None:
        """Each row's lowest and highest possible value, if a curve's differ from the run's."""
        usual, curves = self.metric(name).bounds, self.record.curves
        if all(curve.bounds.get(name, usual) == usual for curve in curves):
            return None
        known = {self.key_of(curve): curve.bounds.get(name, UNBOUNDED) for curve in curves}
        bounds = np.empty((len(rows), 2))
        for key, positions in groups(rows, self.curve_keys).items():
            bounds[positions] = known.get(key, UNBOUNDED)
        return bounds

    def _cell_numbers(self, rows: pd.DataFrame) -> np.ndarray:
        """For each row, a number for its curve and size."""
        return rows.groupby([*self.curve_keys, self.size], dropna=False).ngroup().to_numpy()

    def pooled(self, selection: Selection, by: Sequence[str]) -> str:
        """Sentences on what `selection` pools over or leaves out, beyond the columns `by`."""
        rows = self.rows(selection, by)
        shown = groups(rows, by).values()
        spans = []
        for column in self.keys:
            if column in rows and column not in (*by, *selection.last):
                codes = pd.factorize(rows[column])[0]
                if any(np.ptp(codes[positions]) for positions in shown):
                    spans.append(self._span(rows, column))
        sentences = [f"Scores are those of the last {c}." for c in selection.last if c not in by]
        if spans:
            pool = POOLS[selection.pool]
            sentences.append(f"A seed's score is its {pool} over {' and '.join(spans)}.")
        return " ".join(sentences)

    def _span(self, rows: pd.DataFrame, column: str) -> str:
        """A column's values, such as "Training episodes (500 to 5000)"."""
        words = [word for (value,) in groups(rows, [column]) if (word := self.word(value))]
        ranged = numeric(rows[column]) and len(words) > 3
        return (
            f"{self.label(column)} ({f'{words[0]} to {words[-1]}' if ranged else ', '.join(words)})"
        )


def pair_up(first: Scores, second: Scores) -> Scores:
    """The seeds that both have, with `second` as the baseline, in a range that holds both."""
    seeds, own, other = np.intersect1d(first.seeds, second.seeds, return_indices=True)
    floors, ceilings = zip(*(s.metric.bounds or UNBOUNDED for s in (first, second)), strict=True)
    metric = first.metric._replace(bounds=(min(floors), max(ceilings)))
    return Scores(metric, seeds, first.values[own], second.values[other], first.interval)


def _by_seed(seeds: np.ndarray, values: np.ndarray, pool: str) -> tuple[np.ndarray, np.ndarray]:
    """The distinct seeds, and the pool of each one's values."""
    distinct, first = np.unique(seeds, return_index=True)
    if len(distinct) == len(seeds):
        return distinct, values[first]
    with np.errstate(all="ignore"):
        if pool == "geometric":
            return distinct, np.exp(_by_seed(seeds, np.log(values), "mean")[1])
        grouped = pd.Series(values).groupby(seeds)
        pooled = grouped.sum(min_count=1) if pool == "sum" else grouped.agg(pool)
    return distinct, pooled.to_numpy()


def _complete(seeds: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Which rows belong to a seed that has all the cells. Another's mean is of something else."""
    done = np.bincount(np.unique([seeds, cells], axis=1)[0])
    return done[seeds] == done.max()

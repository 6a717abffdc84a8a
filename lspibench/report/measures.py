"""From rows to scores: select, split, then pool within each seed."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from ..common.errors import InputError, blaming
from ..common.frames import is_text
from ..common.text import setting_text
from ..common.validation import validate
from ..core.metrics import NON_NEGATIVE, UNBOUNDED, Metric
from ..run_directory import FAILED, NORMALISED, TASK, CurveRecord, Results, common_meaning, read_run
from . import markup, text
from .selecting import NoData, describe, groups, listed, numeric, require, select, split, within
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
INTERVALS = {"gaffke": " (Gaffke's)", "student": " (Student's)", "bootstrap": " (bootstrap)"}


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
        self.cell_keys = [*self.curve_keys, self.size]
        # The columns that, with the seed, identify a row of results.
        self.keys = list(dict.fromkeys([*self.curve_keys, *record.keys, self.size]))
        self.rounds = ["round"] if "round" in record.keys and "round" in results.frame else []
        self.frame = self._ordered(results.frame)
        self._tables = {name: self._ordered(table) for name, table in results.tables.items()}
        self._others = {record.name: self}
        self._given = {curve.series for curve in record.curves if curve.is_baseline}
        self._labels = {
            name: markup.one_line(markup.with_math(label) if self.spec.math else label)
            for name, label in self.spec.labels.items()
        }
        # The curve at each value of `cell_keys`: tuning may choose other settings at each size.
        self.curves = {(*self.key_of(c), size): c for c in record.curves for size in c.sizes}
        self._meanings = {
            name: {meaning for c in record.curves if (meaning := record.meaning(name, c))}
            for name in record.metrics
        }
        present = [name for name in record.metrics if name in self.frame]
        directed = [name for name in present if any(m.better for m in self._meanings[name])]
        others = [name for name in present if name not in self.keys]
        # Whether the run has tasks that all have a reference, and so a leaderboard.
        self.is_ranked = TASK in record.swept and all(
            record.meaning(NORMALISED, curve) for curve in record.curves
        )
        usual = [NORMALISED] if self.is_ranked else (directed or others)[:2]
        self.headline = self.spec.headline or usual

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

    def metric(
        self, name: str, selection: Selection | None = None, meanings: Collection[Metric] = ()
    ) -> Metric:
        """What a column means, once `selection` has transformed it.

        `meanings` are those of the curves in question. By default, all curves are.
        """
        metric = common_meaning(name, meanings or self._meanings.get(name) or [Metric(name)])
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
        if column == TASK and TASK in self.record.swept:
            return self._labels.get(TASK, "Task")
        return self.metric(column).label if column != "series" else "Series"

    def word(self, value: Any, column: str = "") -> str:
        """A value of a key column, as it is shown."""
        word = text.key(self._labels.get(value, value))
        return self._labels.get(f"{column} = {word}", word)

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
        """What follows "95% interval" to name its kind, unless all are of the default kind."""
        chosen = selection.asked & {"mean", "iqm"}  # The others have one kind each.
        kind = selection.interval or self.spec.interval
        return INTERVALS[kind] if chosen and {kind, self.spec.interval} != {"gaffke"} else ""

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

    def rows(self, selection: Selection, columns: Collection[str] = ()) -> pd.DataFrame:
        """The rows that `selection` selects, for showing `columns`, which they must have."""
        table = selection.table
        if table is not None and table not in self._tables:
            raise NoData(f"there is no table '{table}'")
        rows = self.frame if table is None else self._tables[table]
        if rows.empty:
            raise NoData("there are no results yet")
        rows = select(rows, selection.where)
        require(rows, [*columns, *selection.last])
        for column in self._last(selection, columns):
            values, kept = self.values(rows, column), np.zeros(len(rows), bool)
            by = [key for key in self.cell_keys if key != column]
            for positions in groups(rows, by).values():
                kept[positions] = ~(values[positions] < np.fmax.reduce(values[positions]))
            rows = rows[kept]
        return rows

    def _last(self, selection: Selection, shown: Collection[str]) -> list[str]:
        """`last`, and also the round of a growing batch unless the selection deals with rounds."""
        if selection.pool or selection.table:
            return selection.last
        named = {*shown, *selection.where, *selection.last}
        return [*selection.last, *(column for column in self.rounds if column not in named)]

    def values(self, rows: pd.DataFrame, metric: str) -> np.ndarray:
        """A column of numbers, in which a diverged row without one has its curve's worst."""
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
        meanings, codes = self._row_meanings(rows, metric)
        worst = np.array([(m.bounds or UNBOUNDED)[m.better != "higher"] for m in meanings])
        return np.where(undefined, worst[codes], values)

    def scores(self, selection: Selection, metric: str, by: Sequence[str]) -> dict[tuple, Scores]:
        """Each seed's score, for each value of the columns `by`.

        With `versus`, a value is left out if the baseline has no seed in common with it.
        """
        rows = self.rows(selection, [*by, metric])
        scores = self._pool(rows, selection, metric, by)
        if selection.versus is None:
            return scores
        baseline, free = self._baseline(selection, by)
        common = [column for column in by if column not in free]
        others = self.rows(baseline, by)
        baselines = self._pool(others, selection, metric, common)
        matched = self._to_match(selection, by, rows, others, free)
        own, theirs = _covered(rows, by, matched), _covered(others, common, matched)
        paired = {}
        for key, first in scores.items():
            shared = tuple(value for c, value in zip(by, key, strict=True) if c not in free)
            if shared not in baselines:
                continue
            both = own[key].keys() & theirs[shared].keys()
            if unmatched := [point for point in own[key] | theirs[shared] if point not in both]:
                raise NoData(
                    f"only one of the two sides has results for {self.name(matched, unmatched[0])}."
                    " Keep `where` to what both have, or say in `versus` what to compare with"
                )
            _check_directions([first.metric, baselines[shared].metric])
            if len((pair := pair_up(first, baselines[shared])).seeds):
                paired[key] = pair
        if not paired:
            raise NoData("the two selections have no seed in common")
        return paired

    def _to_match(
        self,
        selection: Selection,
        by: Sequence[str],
        rows: pd.DataFrame,
        others: pd.DataFrame,
        free: set[str],
    ) -> list[str]:
        """The pooled columns in which the two sides of a comparison must cover the same values."""
        # Each side may end at a round of its own: it is the final policies that are compared.
        apart = {*by, *free, *(c for c in self._last(selection, by) if c in self.rounds)}
        if self._is_given(rows) or self._is_given(others):
            apart.add(self.size)
        return [c for c in self.keys if c in rows and c not in apart and rows[c].notna().any()]

    def _is_given(self, rows: pd.DataFrame) -> bool:
        """Whether the rows are all of given policies, which score the same at every size."""
        return self._given.issuperset(rows["series"].unique())

    @cached_property
    def _fixed(self) -> set[str]:
        """The given policies whose results are taken to have no randomness.

        Their seeds agree in every score. One score must also lie inside its range, since seeds
        that all succeed, or all fail, agree however much noise there is.
        """
        fixed = set(self._given)
        names = [n for n in self._meanings if n in self.frame and n not in self.keys]
        names = [n for n in names if numeric(self.frame[n]) and self.metric(n).bounds]
        for key, rows in split(self.frame[self.frame["series"].isin(fixed)], self.cell_keys):
            first = rows[names].iloc[0].dropna()
            inside = any(value not in self._ends(name) for name, value in first.items())
            if not inside or (rows[names].nunique(dropna=False) > 1).any():
                fixed.discard(key[0])
        return fixed

    def _ends(self, name: str) -> set[float]:
        return {end for meaning in self._meanings[name] for end in meaning.bounds or ()}

    def _baseline(self, selection: Selection, by: Sequence[str]) -> tuple[Selection, set[str]]:
        """The second side of a comparison, and the columns in which it need not match the first."""
        versus = selection.versus or {}
        rows = self.rows(Selection(table=selection.table, where=versus), by)
        # A baseline that does not sweep a setting, or has no rounds, stands for every value.
        unset = [
            c for c in (*self.record.swept, *self.rounds) if c in rows and rows[c].isna().all()
        ]
        free = {*versus, *unset}
        if self._is_given(rows) and rows[self.size].nunique() == 1:
            free.add(self.size)
        where = {k: v for k, v in selection.where.items() if k not in free} | versus
        return selection.model_copy(update={"where": where}), free

    def _pool(
        self, rows: pd.DataFrame, selection: Selection, name: str, by: Sequence[str]
    ) -> dict[tuple, Scores]:
        values, seeds = self.values(rows, name), rows["seed"].to_numpy()
        if selection.share:
            values = np.where(np.isnan(values), np.nan, within(values, selection.share))
        interval = selection.interval or self.spec.interval
        meanings, codes = self._row_meanings(rows, name)
        metric = self.metric(name, selection, meanings)
        uneven = self.record.missing or len({curve.seeds for curve in self.record.curves}) > 1
        cells = self._cell_numbers(rows) if uneven else None
        tasks, series, scores = self._task_numbers(rows), rows["series"].to_numpy(), {}
        for key, positions in groups(rows, by).items():
            if np.ptp(tasks[positions]):
                _check_pooling_of_tasks(selection, name)
            if len(meanings) > 1:
                pooled = [meanings[code] for code in np.unique(codes[positions])]
                _check_directions(pooled)
                metric = self.metric(name, selection, pooled)
            own = set(series[positions])
            origin = int(tasks[positions[0]]), own <= self._given, own <= self._fixed
            if cells is not None:
                positions = positions[_complete(seeds[positions], cells[positions])]
            distinct, pooled_values = per_seed(
                seeds[positions], values[positions], selection.pool or "mean"
            )
            scores[key] = Scores(metric, distinct, pooled_values, None, interval, *origin)
        return scores

    def _row_meanings(self, rows: pd.DataFrame, name: str) -> tuple[list[Metric], np.ndarray]:
        """The meanings that a metric has among the curves, and the index of each row's."""
        codes = np.zeros(len(rows), int)
        if len(self._meanings.get(name, ())) <= 1:
            return [self.metric(name)], codes
        found: dict[Metric, int] = {}
        for key, positions in groups(rows, self.cell_keys).items():
            own = self.record.meaning(name, self.curves[key]) if key in self.curves else None
            codes[positions] = found.setdefault(own or self.metric(name), len(found))
        return list(found), codes

    def _task_numbers(self, rows: pd.DataFrame) -> np.ndarray:
        """For each row, a number for what its curve was scored on."""
        numbers = np.zeros(len(rows), int)
        if len(set(self._tasks.values())) > 1:
            for key, positions in groups(rows, self.curve_keys).items():
                numbers[positions] = self._tasks.get(key, -1)
        return numbers

    @cached_property
    def _tasks(self) -> dict[tuple, int]:
        found: dict[str, int] = {}
        return {self.key_of(c): found.setdefault(c.task, len(found)) for c in self.record.curves}

    def _cell_numbers(self, rows: pd.DataFrame) -> np.ndarray:
        """For each row, a number for its curve and size."""
        return rows.groupby(self.cell_keys, dropna=False, observed=True).ngroup().to_numpy()

    @cached_property
    def progress(self) -> pd.DataFrame:
        """For each curve and size: its `cell_keys`, its `_seeds`, and how many are `_missing`."""
        seeds = self.frame["seed"].to_numpy()
        done = {k: len(set(seeds[rows])) for k, rows in groups(self.frame, self.cell_keys).items()}
        rows = [(*key, c.seeds, c.seeds - done.get(key, 0)) for key, c in self.curves.items()]
        return pd.DataFrame(rows, columns=[*self.cell_keys, "_seeds", "_missing"])

    def missing(self, selection: Selection) -> int:
        """How many of the cells that `selection` covers have failed, or have not been run."""
        if not self.record.missing or selection.table == "tuning":
            return 0
        sides = [selection]
        if selection.versus is not None:
            sides.append(self._baseline(selection, ())[0])
        covered: set[int] = set()
        for side in sides:
            where = {k: wanted for k, wanted in side.where.items() if k in self.cell_keys}
            cells = select(self.progress, where)
            if self.size in side.last:
                ends = groups(cells, self.curve_keys).values()
                cells = cells.loc[[cells[self.size].iloc[rows].idxmax() for rows in ends]]
            covered.update(cells.index)
        return int(self.progress["_missing"].iloc[list(covered)].sum())

    def pooled(self, selection: Selection, by: Sequence[str]) -> str:
        """Sentences on what `selection` pools over or leaves out, beyond the columns `by`."""
        rows = self.rows(selection, by)
        ends = [c for c in self._last(selection, by) if c not in by and rows[c].notna().any()]
        sentences = [f"Scores are those of the last {column}." for column in ends]
        if spans := self.spans(selection, by).values():
            pool = POOLS[selection.pool or "mean"]
            sentences.append(f"A seed's score is its {pool} over {' and '.join(spans)}.")
        if missing := self.missing(selection):
            sentences.append(f"It leaves out {text.count(missing, 'cell')} without a result.")
        return " ".join(sentences)

    def spans(self, selection: Selection, by: Sequence[str]) -> dict[str, str]:
        """Each key column that either side of `selection` pools, with its values in words."""
        sides = [(selection, by)]
        if selection.versus is not None:
            baseline, free = self._baseline(selection, by)
            sides.append((baseline, [column for column in by if column not in free]))
        spans: dict[str, str] = {}
        for side, split_by in sides:
            rows = self.rows(side, by)
            shown = groups(rows, split_by).values()
            for column in self.keys:
                if column in rows and column not in (*spans, *self._last(side, by)):
                    codes = pd.factorize(rows[column])[0]
                    if any(np.ptp(codes[positions]) for positions in shown):
                        spans[column] = self._span(rows, column)
        return spans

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
    better = first.metric.better or second.metric.better
    metric = Metric(first.metric.label, (min(floors), max(ceilings)), better)
    paired = first._replace(metric=metric, seeds=seeds, fixed=first.fixed and second.fixed)
    return paired._replace(values=first.values[own], baseline=second.values[other])


def opposed(metrics: Iterable[Metric]) -> bool:
    """Whether more is better for some and worse for others."""
    return {"higher", "lower"} <= {metric.better for metric in metrics}


def _check_directions(metrics: Iterable[Metric]) -> None:
    """Refuse to pool or subtract scores whose directions are opposed."""
    if opposed(metrics):
        raise NoData(
            "it mixes curves for which a higher value is better with curves for which a lower one "
            "is. Take them one at a time, with `where`, `each`, `rows` or `panels`"
        )


def _check_pooling_of_tasks(selection: Selection, metric: str) -> None:
    """Refuse a statistic that a seed's pool over several tasks would falsify."""
    if metric != NORMALISED:
        raise NoData(
            "it pools the scores of different tasks or domains, whose scales differ. Take them one "
            f"at a time, with `where`, `each`, `rows` or `panels`, or give each task a `reference` "
            f"and use `{NORMALISED}`"
        )
    if selection.asked & {"wins", "iqm"}:
        raise NoData(
            "over several tasks, `wins` and `iqm` are not statistics of each seed's mean. The "
            "leaderboard has them"
        )


def _covered(rows: pd.DataFrame, by: Sequence[str], columns: list[str]) -> dict[tuple, dict]:
    """For each value of `by`, the values of `columns` that it has rows for, as ordered keys."""
    covered: dict[tuple, dict] = {}
    for key in groups(rows, [*by, *columns]):
        covered.setdefault(key[: len(by)], {})[key[len(by) :]] = None
    return covered


def per_seed(seeds: np.ndarray, values: np.ndarray, pool: str) -> tuple[np.ndarray, np.ndarray]:
    """The distinct seeds, and the pool of each one's values."""
    distinct, first = np.unique(seeds, return_index=True)
    if len(distinct) == len(seeds):
        return distinct, values[first]
    with np.errstate(all="ignore"):
        if pool == "geometric":
            return distinct, np.exp(per_seed(seeds, np.log(values), "mean")[1])
        grouped = pd.Series(values).groupby(seeds)
        pooled = grouped.sum(min_count=1) if pool == "sum" else grouped.agg(pool)
    return distinct, pooled.to_numpy()


def _complete(seeds: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Which rows belong to a seed that has all of these cells.

    The mean of a seed that lacks some would be a mean of something else.
    """
    done = np.bincount(np.unique([seeds, cells], axis=1)[0])
    return done[seeds] == len(np.unique(cells))

"""From rows to estimates: select, split, pool within each seed, then summarise over seeds."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from ..common.errors import blaming, nearest
from ..common.text import setting_text
from ..common.validation import validate
from ..core.metrics import Metric
from . import text
from .results import Results
from .spec import Claim, Range, ReportSpec, Selection, Statistic, Where
from .statistics import Summary, estimate

STATISTICS = {
    "mean": "mean",
    "median": "median",
    "iqm": "interquartile mean",
    "min": "lowest",
    "max": "highest",
    "lowest_tenth": "mean of the lowest tenth",
    "wins": "probability of improvement",
}

# The statuses of a fit that failed, each with the words for it.
FAILED = {"diverged": "diverged", "unsolved": "stopped at a solve that did not converge"}


class NoData(Exception):
    """A selection is empty. The message says why, and stands in the report."""


class _Asked(BaseModel):
    """The keys of a suite that say what its report holds."""

    report: ReportSpec = Field(default_factory=ReportSpec)
    claims: list[Claim] = Field(default_factory=list)


class Measures:
    """A run's results, read as its suite asks."""

    def __init__(self, results: Results) -> None:
        self.record = record = results.record
        with blaming(str(results.directory / "run.json")):
            asked = validate(_Asked, {key: value for key, value in record.suite.items() if value})
        self.spec, self.claims = asked.report, asked.claims
        self.title = record.suite.get("title") or record.name
        self.size = record.size_column
        self.curve_keys = ["series", *record.swept]
        self.frame = self._ordered(results.frame)
        self._tables = {name: self._ordered(table) for name, table in results.tables.items()}
        directed = [n for n, m in record.metrics.items() if m.better and n in self.frame]
        others = [n for n in record.metrics if n in self.frame and n not in self.keys]
        self.headline = self.spec.headline or (directed or others)[:2]

    @property
    def keys(self) -> list[str]:
        """The columns that, with the seed, identify a row of results."""
        return list(dict.fromkeys([*self.curve_keys, *self.record.keys, self.size]))

    def _ordered(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Make text sort in the order of the suite, or else of its first appearance."""
        orders = {"series": self.record.series}
        for path in self.record.swept:
            curves = self.record.curves
            orders[path] = [setting_text(c.sweep[path]) for c in curves if path in c.sweep]
        columns = {}
        for name in frame.select_dtypes("str"):
            order = dict.fromkeys([*orders.get(name, []), *frame[name].dropna().unique()])
            columns[name] = pd.Categorical(frame[name], categories=list(order))
        return frame.assign(**columns)

    def metric(self, name: str, selection: Selection | None = None) -> Metric:
        """What a column means, once `selection` has transformed it."""
        stored = self.record.metrics.get(name)
        metric = Metric(stored.label, stored.bounds, stored.better) if stored else Metric(name)
        metric = metric._replace(label=text.one_line(self.spec.labels.get(name, metric.label)))
        if selection and selection.share:
            return Metric(f"Share with {name} {describe(selection.share)}", (0, 1))
        if selection and selection.pool == "sum":
            counts = metric.bounds and metric.bounds[0] >= 0
            return metric._replace(bounds=(0, np.inf) if counts else None)
        return metric

    def label(self, column: str) -> str:
        """The title of a column."""
        return self.metric(column).label if column != "series" else "Series"

    def word(self, value: Any) -> str:
        """A value of a key column, as it is shown."""
        return text.key(self.spec.labels.get(value, value))

    def name(self, columns: Iterable[str], values: Iterable[Any]) -> str:
        """Values of key columns in a phrase, such as "lspi, Discount 0.9"."""
        parts = []
        for column, value in zip(columns, values, strict=True):
            if column == "metric":
                parts.append(self.label(value))
            elif isinstance(value, str) and value not in ("true", "false"):
                parts.append(self.word(value))
            elif word := self.word(value):
                parts.append(
                    self.spec.labels.get(f"{column} = {word}", f"{self.label(column)} = {word}")
                )
        return text.one_line(", ".join(parts))

    def rows(self, table: str | None, where: Where, columns: Iterable[str] = ()) -> pd.DataFrame:
        """The rows that `where` selects. They must have `columns`."""
        if table is not None and table not in self._tables:
            raise NoData(f"there is no table '{table}'")
        rows = self.frame if table is None else self._tables[table]
        if rows.empty:
            raise NoData("there are no results yet")
        rows = select(rows, where)
        require(rows, columns)
        return rows

    def per_seed(self, selection: Selection, metric: str, by: Sequence[str]) -> pd.DataFrame:
        """The columns `by`, seed and `_value`, and `_baseline` if the selection is paired."""
        rows = self.rows(selection.table, selection.where, [*by, metric])
        scores = self._pool(rows, selection, metric, by)
        if selection.versus is None:
            return scores
        rows = self.rows(selection.table, selection.versus)
        # A baseline that does not sweep a setting stands for every value of it.
        free = {*selection.versus, *(c for c in self.record.swept if rows[c].isna().all())}
        rows = select(rows, {k: v for k, v in selection.where.items() if k not in free})
        common = [column for column in by if column not in free]
        baseline = self._pool(rows, selection, metric, common)[
            [*dict.fromkeys([*common, "seed"]), "_value"]
        ]
        paired = scores.merge(baseline.rename(columns={"_value": "_baseline"}))
        if paired.empty:
            raise NoData("the two selections have no seed in common")
        return paired

    def _pool(
        self, rows: pd.DataFrame, selection: Selection, metric: str, by: Sequence[str]
    ) -> pd.DataFrame:
        values = self.values(rows, metric)
        if selection.share:
            values = _within(values, selection.share).astype(float).where(values.notna())
        keys = [rows[column] for column in dict.fromkeys([*by, "seed"])]
        with np.errstate(all="ignore"):
            if selection.pool == "geometric":
                pooled = np.exp(np.log(values).groupby(keys, dropna=False).mean())
            else:
                pooled = values.groupby(keys, dropna=False).agg(selection.pool)
        scores = pooled.rename("_value").reset_index()
        if not selection.share and selection.pool != "sum":
            scores = scores.assign(**self._bounds(rows, metric, keys))
        if self.record.missing:
            # A seed that lacks some of its cells would be an average of something else.
            cells = rows.groupby([*self.curve_keys, self.size], dropna=False).ngroup()
            done = cells.groupby(keys, dropna=False).nunique().rename("_done").reset_index()
            most = done.groupby(list(by) or np.zeros(len(done)), dropna=False)["_done"]
            scores = scores[done["_done"] == most.transform("max")]
        return scores

    def _bounds(self, rows: pd.DataFrame, metric: str, keys: list[pd.Series]) -> dict[str, Any]:
        """Each group's own bounds as the columns `_floor` and `_ceiling`, if they are recorded."""
        curves = [curve for curve in self.record.curves if metric in curve.bounds]
        ends = pd.DataFrame([c.bounds[metric] for c in curves], [c.series for c in curves], [0, 1])
        return {
            name: rows["series"]
            .astype(str)
            .map(ends[side].groupby(level=0).agg(outermost))
            .groupby(keys, dropna=False)
            .agg(outermost)
            .to_numpy()
            for side, (name, outermost) in enumerate([("_floor", "min"), ("_ceiling", "max")])
            if curves
        }

    def values(self, rows: pd.DataFrame, metric: str) -> pd.Series:
        """A column of numbers, in which a diverged row without one has the worst."""
        if not pd.api.types.is_numeric_dtype(rows[metric]):
            raise NoData(f"column '{metric}' holds text")
        values = rows[metric].astype(float)
        if "status" not in rows:
            return values
        _, bounds, better = self.metric(metric)
        worst = (bounds or (-np.inf, np.inf))[better != "higher"]
        return values.mask(values.isna() & rows["status"].isin(FAILED), worst)

    def pooled(self, selection: Selection, by: Sequence[str]) -> str:
        """A sentence on what `selection` pools over, if anything."""
        rows = self.rows(selection.table, selection.where, by)
        groups = rows.groupby([*by, "seed"], dropna=False)
        hidden = [k for k in self.keys if k in rows and groups[k].nunique().max() > 1]
        if not hidden:
            return ""
        pool = {"geometric": "geometric mean"}.get(selection.pool, selection.pool)
        return f"Each seed is first reduced to its {pool} over {', '.join(hidden)}."


def summarise(
    scores: pd.DataFrame, statistic: Statistic, metric: Metric, *, interval: bool = True
) -> Summary:
    """A statistic of one group of `Measures.per_seed`."""
    if "_floor" in scores:
        metric = metric._replace(bounds=(scores["_floor"].min(), scores["_ceiling"].max()))
    baseline = scores["_baseline"].to_numpy() if "_baseline" in scores else None
    return estimate(scores["_value"].to_numpy(), statistic, metric, baseline, interval=interval)


def split(frame: pd.DataFrame, by: Sequence[str]) -> Iterator[tuple[tuple, pd.DataFrame]]:
    """The groups of rows, in order. Blanks are all the one NaN object, so keys can be looked up."""
    if not by:
        yield (), frame
        return
    for key, rows in frame.groupby(list(by), dropna=False):
        yield tuple(np.nan if pd.isna(value) else value for value in key), rows


def require(rows: pd.DataFrame, columns: Iterable[str]) -> None:
    """Raise `NoData` unless there are these columns."""
    for column in columns:
        if column not in rows:
            raise NoData(f"there is no column '{column}'. {nearest(column, rows.columns)}")


def select(rows: pd.DataFrame, where: Where) -> pd.DataFrame:
    """The rows that meet every condition. Raises `NoData` if there are none."""
    require(rows, where)
    for column, wanted in where.items():
        values = rows[column]
        numeric = pd.api.types.is_numeric_dtype(values)
        if isinstance(wanted, Range):
            rows = rows[_within(pd.to_numeric(values.astype(object), errors="coerce"), wanted)]
        else:
            listed = wanted if isinstance(wanted, list) else [wanted]
            rows = rows[values.isin(listed if numeric else [setting_text(v) for v in listed])]
        if rows.empty:
            raise NoData(f"there are no results with {column} {describe(wanted)}")
    return rows


def _within(values: pd.Series, limits: Range) -> pd.Series:
    return values.notna() & ~limits.too_low(values) & ~limits.too_high(values)


def describe(wanted: Any) -> str:
    """A condition in words, such as "at least 4 and at most 5"."""
    if isinstance(wanted, Range):
        limits = {name: getattr(wanted, name) for name in Range.model_fields}
        return " and ".join(
            f"{name.replace('_', ' ')} {text.key(limit)}"
            for name, limit in limits.items()
            if limit is not None
        )
    return ", ".join(map(setting_text, wanted if isinstance(wanted, list) else [wanted]))

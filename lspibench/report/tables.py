"""The tables of numbers: those that a suite declares, and those that every report has."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from math import isfinite, isnan
from statistics import multimode
from typing import Any

from ..core.metrics import Metric
from . import text
from .blocks import Entry, Sheet
from .markup import slug
from .measures import STATISTICS, Measures
from .selecting import NoData, groups
from .spec import Selection, Statistic, TableSpec
from .statistics import Scores, Summary

LONG = 24  # A table with more rows starts folded.
_WIDE = "An interval with a median or a count beside it is wide to allow for outcomes not yet seen."


def tabulate(measures: Measures, table: TableSpec) -> Sheet:
    """A declared table."""
    keys = row_keys(measures, table)
    by = [*keys, *table.columns]
    if table.best and table.best not in by:
        raise NoData(f"`best` must name one of {', '.join(by)}")
    scores = {name: measures.scores(table, name, by) for name in table.metrics or measures.headline}
    if not scores:
        raise NoData("the study has no metrics")
    found = dict.fromkeys(key for cells in scores.values() for key in cells)
    counts = [len(cell.seeds) for cells in scores.values() for cell in cells.values()]
    seeds = max(multimode(counts))
    shown = list(dict.fromkeys(key[: len(keys)] for key in found))
    present = {key[len(keys) :] for key in found}
    column_keys = [key for key in groups(measures.rows(table, by), table.columns) if key in present]
    header: list[str] = []
    rows: list[list[Entry]] = [[] for _ in shown]
    for name, statistic in product(scores, table.statistics):
        metric = measures.metric(name, table)
        values = [cell.point(each) for cell in scores[name].values() for each in table.statistics]
        largest = max(filter(isfinite, map(abs, values)), default=0)
        entries = {
            k: _entry(table, s, statistic, seeds, [largest]) for k, s in scores[name].items()
        }
        if table.best:
            directions = {
                key: "higher" if statistic == "wins" else cell.metric.better
                for key, cell in scores[name].items()
            }
            _mark_best(entries, by.index(table.best), directions)
        for across in column_keys:
            parts = [measures.name(table.columns, across)]
            if len(scores) > 1 or not (table.columns or len(table.statistics) > 1):
                parts.append(metric.label)
            if table.statistics != ["mean"]:
                parts.append(_statistic(statistic, metric, table).capitalize())
            header.append(": ".join(filter(None, parts)))
            for row, key in zip(rows, shown, strict=True):
                row.append(entries.get(key + across, Entry("")))
    notes = [table.caption, _method(measures, table, counts), measures.pooled(table, by)]
    if any(" in " in entry.remark or "median" in entry.remark for row in rows for entry in row):
        notes.append(_WIDE)
    if any(entry.best for row in rows for entry in row):
        notes.append("The best value is bold, whether or not its lead is significant.")
    title = table.title or ", ".join(measures.metric(name, table).label for name in scores)
    sheet = Sheet(title, " ".join(filter(None, notes)), header, rows, keys=0, name=table.name or "")
    return with_row_names(measures, keys, shown, sheet)


def row_keys(measures: Measures, table: TableSpec) -> list[str]:
    if table.rows is not None:
        return table.rows
    return [key for key in measures.cell_keys if key not in table.columns]


def _method(measures: Measures, table: TableSpec, counts: list[int]) -> str:
    if max(counts) == 1:
        return "One seed."
    means = "Means" if table.versus is None else "Mean paired differences"
    over = f"{means} over" if table.statistics == ["mean"] else "Over"
    kind = measures.interval(table)
    return f"{over} {text.seeds(counts)}, with 95% intervals{kind}."


def _statistic(statistic: Statistic, metric: Metric, selection: Selection) -> str:
    if statistic in ("min", "max") and metric.better and selection.versus is None:
        return "best" if (statistic == "max") == (metric.better == "higher") else "worst"
    paired = selection.versus is not None and statistic != "wins"
    return STATISTICS[statistic] + (" paired difference" if paired else "")


def _entry(
    table: TableSpec, scores: Scores, statistic: Statistic, seeds: int, among: list[float]
) -> Entry:
    """An entry, which gives its number of seeds if that is not the table's usual one."""
    entry = text.entry(scores, statistic, among, typical="median" not in table.statistics)
    if (own := len(scores.observed)) not in (0, seeds):
        remarks = filter(None, [text.count(own, "seed"), entry.remark])
        return entry._replace(remark=", ".join(remarks))
    return entry


def _mark_best(entries: dict[tuple, Entry], place: int, directions: Mapping[tuple, Any]) -> None:
    """Mark the best of the entries whose keys differ only at `place`, if they share a direction."""
    contests: dict[tuple, dict[tuple, float]] = defaultdict(dict)
    for key, entry in entries.items():
        if entry.estimate and not isnan(entry.estimate.value):
            contests[key[:place] + key[place + 1 :]][key] = entry.estimate.value
    for values in contests.values():
        better, *others = {directions[key] for key in values}
        if others or not better:
            continue
        best = (max if better == "higher" else min)(values.values())
        for key, value in values.items():
            entries[key] = entries[key]._replace(best=text.is_tie(value, best) and len(values) > 1)


def with_row_names(
    measures: Measures, columns: Sequence[str], keys: Sequence[tuple], sheet: Sheet
) -> Sheet:
    """The sheet with each row's key in front. Settings that only some rows have share a column."""
    words = {c: [measures.word(key[i], c) for key in keys] for i, c in enumerate(columns)}
    words = {column: shown for column, shown in words.items() if any(shown)}
    sparse = [i for i, column in enumerate(columns) if not all(words.get(column, []))]
    if len(sparse) > 1:
        names = [columns[i] for i in sparse]
        words[names[0]] = [measures.name(names, [key[i] for i in sparse]) for key in keys]
        words = {
            "Setting" if c == names[0] else c: w for c, w in words.items() if c not in names[1:]
        }
    rows = [[*(Entry(w[i]) for w in words.values()), *row] for i, row in enumerate(sheet.rows)]
    header, count = [*map(measures.label, words), *sheet.header], len(words) + sheet.keys
    return sheet._replace(header=header, rows=rows, keys=count, folded=len(rows) > LONG)


def defaults(measures: Measures) -> Iterator[TableSpec]:
    """Every statistic of each headline metric."""
    statistics: list[Statistic] = ["mean", "median", "iqm", "min", "max"]
    for name in measures.headline:
        yield TableSpec(
            title=measures.label(name),
            name=slug(name) or None,
            metrics=[name],
            statistics=statistics,
        )


def pairs(measures: Measures) -> Iterator[TableSpec]:
    """Series against series, seed by seed."""
    first, *others = measures.record.series
    usual = [] if measures.is_ranked else [(other, first) for other in others]
    for one, other in usual if measures.spec.pairs is None else measures.spec.pairs:
        yield TableSpec(
            title=f"{measures.word(one)} against {measures.word(other)}",
            name=slug(f"{one} against {other}"),
            caption="Differences are first less second, seed by seed. The probability of "
            "improvement is the share of seeds on which the first is better, ties counting half.",
            where={"series": one},
            versus={"series": other},
            rows=[*measures.record.swept, measures.size],
            statistics=["mean", "wins"],
        )


def levels(measures: Measures) -> Sheet:
    """The smallest size at which each curve reaches the suite's levels."""
    keys: list[tuple] = []
    rows = []
    for name, level in measures.spec.levels.items():
        curves: dict[tuple, dict[int, Scores]] = defaultdict(dict)
        for key, scores in measures.scores(Selection(), name, measures.cell_keys).items():
            curves[key[:-1]][key[-1]] = scores
        for key, by_size in curves.items():
            metric = by_size[max(by_size)].metric
            sign, goal = (-1, "at most") if metric.better == "lower" else (1, "at least")
            points = {size: scores.estimate("mean") for size, scores in by_size.items()}
            reached = [s for s, e in points.items() if sign * e.value >= sign * level]
            sure = [
                s for s, e in points.items() if min(sign * e.low, sign * e.high) >= sign * level
            ]
            keys.append(key)
            sizes = [Entry(text.key(found[0]) if found else "never") for found in (reached, sure)]
            rows.append([Entry(f"{metric.label} {goal} {text.key(level)}"), *sizes])
    rule = (
        "The smallest size in the grid at which the mean, or its whole interval, is at the level."
    )
    title = f"{measures.label(measures.size)} needed"
    caption = f"{rule} {measures.pooled(Selection(), measures.cell_keys)}".strip()
    header = ["Level", "By the mean", "By the interval"]
    sheet = Sheet(title, caption, header, rows, name="sizes-needed")
    return with_row_names(measures, measures.curve_keys, keys, sheet)


def statuses(measures: Measures) -> Sheet:
    """How many fits of each curve ended in which way."""
    frame = measures.frame.dropna(subset="status")
    kinds = list(frame["status"].unique())
    curves = list(groups(frame, measures.curve_keys))
    ended = groups(frame, [*measures.curve_keys, "status"])
    counts = [[len(ended.get((*curve, kind), ())) for kind in kinds] for curve in curves]
    rows = [[Entry(f"{count:,}", estimate=Summary(count)) for count in row] for row in counts]
    note = "Rows of results.csv, over all sizes and seeds. All of them count, however they ended."
    sheet = Sheet("Fits by status", note, [*map(measures.word, kinds)], rows, keys=0)
    return with_row_names(measures, measures.curve_keys, curves, sheet)

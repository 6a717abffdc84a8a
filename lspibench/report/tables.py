"""The tables of numbers: those that a suite declares, and those that every report has."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import pandas as pd

from ..core.metrics import Metric
from . import text
from .blocks import Entry, Sheet
from .measures import STATISTICS, Measures, NoData, split, summarise
from .spec import Selection, Statistic, TableSpec

LONG = 24  # A table with more rows starts folded.


def tabulate(measures: Measures, table: TableSpec) -> Sheet:
    """A declared table."""
    keys = table.rows
    if keys is None:
        keys = [k for k in (*measures.curve_keys, measures.size) if k not in table.columns]
    metrics = table.metrics or measures.headline
    by = [*keys, *table.columns]
    scores = {name: measures.per_seed(table, name, by) for name in metrics}
    return _grid(measures, table, keys, scores, measures.pooled(table, by))


def _grid(
    measures: Measures,
    table: TableSpec,
    keys: Sequence[str],
    scores: dict[str, pd.DataFrame],
    pooled: str,
) -> Sheet:
    if not scores:
        raise NoData("the study has no metrics")
    first = next(iter(scores.values()))
    seeds = {key: rows["seed"].nunique() for key, rows in split(first, keys)}
    columns: dict[tuple[str, str, str], dict[tuple, Entry]] = {}
    for name, statistic in product(scores, table.statistics):
        metric = measures.metric(name, table)
        for across, part in split(scores[name], table.columns):
            title = (
                measures.name(table.columns, across),
                metric.label if len(scores) > 1 or len(table.statistics) == 1 else "",
                _statistic(statistic, metric, table).capitalize()
                if table.statistics != ["mean"]
                else "",
            )
            columns[title] = {
                key: _cell(rows, statistic, metric, max(seeds.values()))
                for key, rows in split(part, keys)
            }
    header = [": ".join(filter(None, title)) for title in columns]
    if table.columns and len(scores) == len(table.statistics) == 1:
        header = [title[0] for title in columns]
    names, cells = _keys(measures, keys, list(seeds))
    rows = [
        [*named, *(column.get(key, Entry("")) for column in columns.values())]
        for named, key in zip(cells, seeds, strict=True)
    ]
    header = [*names, *header]
    most = max(seeds.values())
    method = "Means over" if table.statistics == ["mean"] else "Over"
    method += f" {most:,} seeds, with 95% intervals."
    caption = " ".join(filter(None, [table.caption, method if most > 1 else "", pooled]))
    return Sheet(table.title, caption, header, rows, len(names), folded=len(rows) > LONG)


def _statistic(statistic: Statistic, metric: Metric, selection: Selection) -> str:
    if statistic in ("min", "max") and metric.better and selection.versus is None:
        return "best" if (statistic == "max") == (metric.better == "higher") else "worst"
    paired = selection.versus is not None and statistic != "wins"
    return STATISTICS[statistic] + (" difference" if paired else "")


def _cell(scores: pd.DataFrame, statistic: Statistic, metric: Metric, seeds: int) -> Entry:
    estimate = summarise(scores, statistic, metric)
    value, note = text.value_and_interval(estimate)
    if 0 < estimate.seeds < seeds:
        note += f" ({text.count(estimate.seeds, 'seed')})"
    if infinite := (scores["_value"].abs() == float("inf")).sum():
        note += f" ({infinite} infinite)"
    return Entry(value, note.strip())


def _keys(
    measures: Measures, columns: Sequence[str], keys: Sequence[tuple]
) -> tuple[list[str], list[list[Entry]]]:
    """The header and cells that name rows. Settings that only some rows have share one column."""
    words = {c: [measures.word(key[i]) for key in keys] for i, c in enumerate(columns)}
    words = {column: shown for column, shown in words.items() if any(shown)}
    sparse = [i for i, column in enumerate(columns) if not all(words.get(column, []))]
    if len(sparse) > 1:
        names = [columns[i] for i in sparse]
        words[names[0]] = [measures.name(names, [key[i] for i in sparse]) for key in keys]
        words = {
            "Setting" if c == names[0] else c: w for c, w in words.items() if c not in names[1:]
        }
    cells = [[Entry(shown[row]) for shown in words.values()] for row in range(len(keys))]
    return [measures.label(column) for column in words], cells


def opening(measures: Measures) -> Sheet:
    """The suite's own summary, or else the headline metrics of each curve at its largest size."""
    if measures.spec.summary:
        return tabulate(measures, measures.spec.summary)._replace(folded=False)
    by = [*measures.curve_keys, measures.size]
    scores = {name: measures.per_seed(Selection(), name, by) for name in measures.headline}
    for name, rows in scores.items():
        largest = rows.groupby(measures.curve_keys, dropna=False)[measures.size].transform("max")
        scores[name] = rows[rows[measures.size] == largest]
    return _grid(measures, TableSpec(), by, scores, measures.pooled(Selection(), by))._replace(
        folded=False
    )


def defaults(measures: Measures) -> Iterator[TableSpec]:
    """Every statistic of each headline metric."""
    for name in measures.headline:
        statistics: list[Statistic] = ["mean", "median", "iqm", "min", "max"]
        yield TableSpec(title=measures.label(name), metrics=[name], statistics=statistics)


def pairs(measures: Measures) -> Iterator[TableSpec]:
    """Series against series, seed by seed."""
    first, *others = measures.record.series
    chosen = measures.spec.pairs
    for one, other in [(other, first) for other in others] if chosen is None else chosen:
        yield TableSpec(
            title=f"{measures.word(one)} against {measures.word(other)}",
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
        metric = measures.metric(name)
        sign, goal = (-1, "at most") if metric.better == "lower" else (1, "at least")
        scores = measures.per_seed(Selection(), name, [*measures.curve_keys, measures.size])
        for key, curve in split(scores, measures.curve_keys):
            points = {s: summarise(r, "mean", metric) for (s,), r in split(curve, [measures.size])}
            reached = [s for s, e in points.items() if sign * e.value >= sign * level]
            sure = [
                s for s, e in points.items() if min(sign * e.low, sign * e.high) >= sign * level
            ]
            keys.append(key)
            sizes = [Entry(text.key(found[0]) if found else "never") for found in (reached, sure)]
            rows.append([Entry(f"{metric.label} {goal} {text.number(level)}"), *sizes])
    names, cells = _keys(measures, measures.curve_keys, keys)
    return Sheet(
        f"{measures.label(measures.size)} needed",
        "The smallest size in the grid at which the mean, or its whole interval, is at the level.",
        [*names, "Level", "By the mean", "By the interval"],
        [[*named, *row] for named, row in zip(cells, rows, strict=True)],
        len(names) + 1,
    )


def statuses(measures: Measures) -> Sheet:
    """How many fits of each curve ended in which way."""
    rows = measures.rows(None, {}, ["status"])
    kinds: list[Any] = list(rows["status"].dropna().unique())
    counts = {key: part["status"].value_counts() for key, part in split(rows, measures.curve_keys)}
    names, cells = _keys(measures, measures.curve_keys, list(counts))
    return Sheet(
        "",
        "Rows of results.csv by status, over all sizes and seeds. Every one of them counts in the "
        "statistics, however it ended.",
        [*names, *map(measures.word, kinds)],
        [
            [*named, *(Entry(f"{count.get(kind, 0):,}") for kind in kinds)]
            for named, count in zip(cells, counts.values(), strict=True)
        ],
        len(names),
    )

"""The ranking of a run's series over its tasks, by their normalised scores."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..run_directory import NORMALISED, TASK
from . import aggregates, pictures, text
from .blocks import Entry, Picture, Sheet, Statement
from .kinds import ESTIMATE, Plot
from .measures import Measures
from .selecting import NoData, split
from .spec import Figure, Selection, TableSpec
from .statistics import Summary

_AGGREGATES = {
    "Mean": aggregates.mean,
    "Interquartile mean": aggregates.interquartile_mean,
    "Optimality gap": aggregates.optimality_gap,
}
_PROFILE_LEVELS = np.linspace(-0.2, 1.2, 29).round(2)
_INTERVALS = "with 95% stratified bootstrap intervals"


class _Entrant(NamedTuple):
    """A curve on all tasks: its scores by seed and task, and the mean CPU time of its fits."""

    name: str
    scores: np.ndarray
    seconds: float | None


class Leaderboard:
    """Each task counts by its largest size. A seed counts if it has a result on every task."""

    def __init__(self, measures: Measures) -> None:
        self._measures = measures
        self._keys = [key for key in measures.curve_keys if key != TASK]
        self._tasks = list(dict.fromkeys(curve.sweep[TASK] for curve in measures.record.curves))
        self._unranked: list[str] = []

    def sheet(self) -> Sheet:
        """The aggregates of each curve, the best first."""
        rows = [[Entry(entrant.name)] for entrant in self._entrants]
        for title, estimates in self._aggregates.items():
            best = (min if title == "Optimality gap" else max)(e.value for e in estimates)
            for row, estimate in zip(rows, estimates, strict=True):
                row.append(_entry(estimate)._replace(best=len(rows) > 1 and estimate.value == best))
        for row, (_, _, seconds) in zip(rows, self._entrants, strict=True):
            shown = Summary(float("nan") if seconds is None else 1000 * seconds)
            row.append(Entry("" if seconds is None else text.number(shown.value), estimate=shown))
        caption = (
            f"Normalised scores {self._extent}, {_INTERVALS}. A task's reference returns count as "
            "0 and 1, and the optimality gap is the mean shortfall from 1. The time is the mean "
            "over the tasks of the median fit."
        )
        if self._unranked:
            caption += f" Not ranked, for lack of results: {'; '.join(self._unranked)}."
        header = ["Series", *_AGGREGATES, "CPU ms per fit"]
        return Sheet("Leaderboard", caption, header, rows, name="leaderboard")

    def leader(self) -> Iterator[Statement]:
        """The first of the ranking, and its lead over the second."""
        with suppress(NoData):
            first, *others = self._entrants
            words = f"{first.name} is the best of {len(self._entrants)}."
            for second in others[:1]:
                lead = text.number(first.scores.mean() - second.scores.mean())
                wins = aggregates.improvement(first.scores, second.scores)
                words += f" It leads {second.name} by {lead}, and beats it {wins:.0%} of the time."
            detail = f"Normalised score: the mean {self._extent}."
            yield Statement(words, Entry(""), _entry(self._aggregates["Mean"][0]), detail)

    def improvements(self) -> Sheet:
        """The probability of improvement of each curve over each other one."""
        names = [entrant.name for entrant in self._entrants]
        rows = [[Entry(name), *(Entry("") for _ in names)] for name in names]
        for i, first in enumerate(self._entrants):
            for j, second in enumerate(self._entrants[:i]):
                found = aggregates.with_interval(
                    aggregates.improvement, first.scores, second.scores
                )
                opposite = Summary(1 - found.value, 1 - found.high, 1 - found.low, found.seeds)
                rows[i][j + 1], rows[j][i + 1] = _entry(found), _entry(opposite)
        caption = (
            "The chance that a random seed of the row's series beats a random seed of the column's "
            f"on a random task, ties counting half, {_INTERVALS}."
        )
        title = "Probability of improvement"
        return Sheet(title, caption, ["Series", *names], rows, name="improvement")

    def by_task(self) -> TableSpec:
        return TableSpec(
            title="Normalised score on each task",
            name="tasks",
            rows=[TASK, *self._keys[1:]],
            columns=["series"],
            best="series",
            metrics=[NORMALISED],
            last=[self._measures.size],
        )

    def intervals(self, number: int) -> Picture:
        """The aggregates as a figure."""
        points = [
            (entrant.name, title, entrant.name, *estimate)
            for title, estimates in self._aggregates.items()
            for entrant, estimate in zip(self._entrants, estimates, strict=True)
        ]
        figure = Figure(title="Aggregates", x="Series", y=list(_AGGREGATES), colour=["Series"])
        return self._picture(figure, points, number, "A lower optimality gap is better.")

    def profiles(self, number: int) -> Picture:
        """The share of all scores that are above each level."""
        share = "Share of scores above it"
        points = [
            (name, share, level, *aggregates.with_interval(above, scores))
            for name, scores, _ in self._entrants
            for level in _PROFILE_LEVELS
            for above in [partial(aggregates.share_above, level=level)]
        ]
        figure = Figure(title="Performance profiles", x=NORMALISED, y=[share], colour=["Series"])
        return self._picture(figure, points, number, "A curve that lies higher is better.")

    def _picture(self, figure: Figure, rows: list[tuple], number: int, advice: str) -> Picture:
        points = pd.DataFrame(rows, columns=["Series", "metric", "_x", *ESTIMATE])
        for column in ("Series", "metric"):
            points[column] = pd.Categorical(points[column], list(dict.fromkeys(points[column])))
        points[figure.x] = points["_x"] = points["Series" if figure.x == "Series" else "_x"]
        plot = Plot(figure, points, [("", rows) for _, rows in split(points, ["metric"])])
        caption = f"Normalised scores {self._extent}, {_INTERVALS}. {advice}"
        return pictures.of_plot(self._measures, plot, ["Series", str(figure.x)], caption, number)

    @property
    def _extent(self) -> str:
        seeds = text.seeds(len(entrant.scores) for entrant in self._entrants)
        return f"over {text.count(len(self._tasks), 'task')} and {seeds}"

    @cached_property
    def _aggregates(self) -> dict[str, list[Summary]]:
        return {
            title: [aggregates.with_interval(statistic, each.scores) for each in self._entrants]
            for title, statistic in _AGGREGATES.items()
        }

    @cached_property
    def _entrants(self) -> list[_Entrant]:
        if not (entrants := sorted(self._complete(), key=lambda each: -each.scores.mean())):
            raise NoData("no series has a seed with a result on every task")
        return entrants

    def _complete(self) -> Iterator[_Entrant]:
        """The curves that have some seed with a result on every task. The others are noted."""
        measures, place = self._measures, self._measures.curve_keys.index(TASK)
        found = measures.scores(Selection(), NORMALISED, measures.cell_keys)
        ends = {key[:-1]: key for key in sorted(measures.curves, key=lambda key: key[-1])}
        cells = defaultdict(list)
        for curve in dict.fromkeys(key[:-1] for key in measures.curves):
            cells[curve[:place] + curve[place + 1 :]].append(ends[curve])
        self._unranked = []
        for curve, keys in cells.items():
            name = measures.name(self._keys, curve)
            columns = [found[key] for key in keys if key in found]
            whole = len(columns) == len(self._tasks)
            seeds = reduce(np.intersect1d, [c.seeds for c in columns]) if whole else np.zeros(0)
            if not len(seeds):
                self._unranked.append(name)
                continue
            scores = np.column_stack([c.values[np.isin(c.seeds, seeds)] for c in columns])
            times = [t for key in keys if (t := measures.curves[key].fit_seconds) is not None]
            yield _Entrant(name, scores, float(np.mean(times)) if len(times) == len(keys) else None)


def _entry(estimate: Summary) -> Entry:
    value, low, high, _ = estimate
    interval = f"[{low:z.3f}, {high:z.3f}]" if low < high else ""
    return Entry(f"{value:z.3f}", interval, estimate=estimate)

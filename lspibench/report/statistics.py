"""Statistics of one score per seed, with their intervals."""

import warnings
from collections.abc import Callable
from functools import lru_cache
from math import inf, isclose, isfinite, isinf, nan
from typing import NamedTuple

import numpy as np

from ..core.metrics import UNBOUNDED, Metric
from . import intervals
from .intervals import Ends
from .spec import Interval, Statistic

WITHOUT_INTERVAL = ("min", "max", "lowest_tenth")
ROUNDING = 1e-9  # A score may pass its bound by this share of the largest score, or of 1.
ENOUGH = 6  # So many seeds that agree give a fact. It is the fewest that settle a median.

_TRIMS = {"mean": 0.0, "iqm": 0.25}
_POINTS: dict[str, Callable] = {
    "mean": np.mean,
    "median": np.median,
    "iqm": lambda scores: intervals.trimmed(scores, _TRIMS["iqm"]).mean(),
    "min": np.min,
    "max": np.max,
    "lowest_tenth": lambda scores: np.sort(scores)[: -(-len(scores) // 10)].mean(),
}


class Summary(NamedTuple):
    """A statistic of `seeds` numbers. `low` and `high` are NaN if it has no interval."""

    value: float
    low: float = nan
    high: float = nan
    seeds: int = 0


class Scores(NamedTuple):
    """A metric's value for each of `seeds`, and that seed's `baseline` if they are paired.

    `task` numbers what they were scored on. They may be those of a `given` policy, and not of a
    learner. They are `fixed` if that policy's results have no randomness.
    """

    metric: Metric
    seeds: np.ndarray
    values: np.ndarray
    baseline: np.ndarray | None = None
    interval: Interval = "gaffke"
    task: int = 0
    given: bool = False
    fixed: bool = False

    @property
    def observed(self) -> np.ndarray:
        """The values, or their differences from the baseline, where they are defined."""
        scores = self.values if self.baseline is None else difference(self.values, self.baseline)
        return scores[~np.isnan(scores)]

    def estimate(self, statistic: Statistic, interval: bool = True) -> Summary:
        kind = self.interval if interval else None
        found = estimate(self.values, statistic, self.metric, self.baseline, interval=kind)
        if interval and found.seeds > 1 and statistic not in WITHOUT_INTERVAL:
            # A metric with no good direction describes the experiment, as its number of samples
            # does. A score is never taken for a fact, since a rare failure is what is in question.
            describes = self.metric.better is None and isinf(found.high - found.low)
            if self.fixed or (
                describes and found.seeds >= ENOUGH and intervals.agree(self.observed)
            ):
                return found._replace(low=found.value, high=found.value)
        return found

    def point(self, statistic: Statistic) -> float:
        return self.estimate(statistic, interval=False).value

    def sides(self, statistic: Statistic) -> list[float]:
        """The statistic of the values alone, and then of any baseline alone."""
        sides = [side for side in (self.values, self.baseline) if side is not None]
        return [estimate(side, statistic, self.metric, interval=None).value for side in sides]


def estimate(
    values: np.ndarray,
    statistic: Statistic,
    metric: Metric,
    baseline: np.ndarray | None = None,
    *,
    interval: Interval | None = "gaffke",
) -> Summary:
    """A statistic of one number per seed, less that seed's `baseline` if there is one."""
    scores = values if baseline is None else difference(values, baseline)
    scores = scores[~np.isnan(scores)].astype(float)
    if not (count := len(scores)):
        return Summary(nan)
    floor, ceiling = metric.bounds or UNBOUNDED
    if baseline is not None:
        floor, ceiling = floor - ceiling, ceiling - floor
    if statistic == "wins":
        scores = (1 + np.sign(-scores if metric.better == "lower" else scores)) / 2
        # However many trials a seed holds, it wins or loses once.
        statistic, floor, ceiling, interval = "mean", 0, 1, "gaffke" if interval else None
    # Diverged seeds overflow: that is a result, not a fault.
    with warnings.catch_warnings(action="ignore"):
        value = float(_POINTS[statistic](scores))
        if not interval or count == 1 or statistic in WITHOUT_INTERVAL:
            return Summary(value, seeds=count)
        low, high = _interval(scores.tobytes(), value, statistic, (floor, ceiling), interval)
    return Summary(value, float(low), float(high), count)


def difference(values: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """Paired differences. Two seeds that both diverged tie."""
    with np.errstate(all="ignore"):
        return np.where(values == baseline, 0.0, values - baseline)


@lru_cache(maxsize=1024)  # A figure, a table and a claim often show the same estimate.
def _interval(
    content: bytes, value: float, statistic: Statistic, bounds: Ends, interval: Interval
) -> Ends:
    scores = np.frombuffer(content)
    if statistic == "median":
        return intervals.of_median(scores)
    if not isfinite(value):
        return value, value
    floor, ceiling = _respected(bounds, scores)
    trim = _TRIMS[statistic]
    if interval == "gaffke":
        low, high = intervals.gaffke(scores, trim, (floor, ceiling))
    else:
        low, high = getattr(intervals, interval)(scores, trim)
    low, high = _tidy(low, value), _tidy(high, value)
    return np.maximum(np.minimum(low, value), floor), np.minimum(np.maximum(high, value), ceiling)


def _tidy(end: float, value: float) -> float:
    """An end without the last digits, in which processors differ."""
    return value if isclose(end, value, rel_tol=1e-12) else float(f"{end:.12g}")


def _respected(bounds: Ends, scores: np.ndarray) -> Ends:
    """The declared bounds, less any that the scores show to be wrong."""
    slack = ROUNDING * np.abs(scores[np.isfinite(scores)]).max(initial=1)
    floor, ceiling = bounds
    return (
        floor if scores.min() >= floor - slack else -inf,
        ceiling if scores.max() <= ceiling + slack else inf,
    )

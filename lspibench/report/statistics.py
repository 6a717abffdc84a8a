"""Estimates over seeds, with 95% intervals. docs/reports.md says which kind is used where."""

import warnings
from collections.abc import Callable
from math import hypot, nan
from typing import NamedTuple

import numpy as np
from scipy import stats

from ..core.metrics import Metric
from .spec import Statistic

CONFIDENCE = 0.95
RESAMPLES = 2000
NEAR = 0.02  # A score within this share of its range from a bound is "all" or "nothing".
# The fewest seeds whose extremes enclose the median with that confidence: 2 / 2**6 < 0.05.
FEWEST = 6
MANY = 1000  # Past this many seeds, resampling adds nothing to Student's interval but time.


class Summary(NamedTuple):
    """A statistic of `seeds` numbers. `low` and `high` are NaN if it has no interval."""

    value: float
    low: float = nan
    high: float = nan
    seeds: int = 0


def estimate(
    values: np.ndarray,
    statistic: Statistic,
    metric: Metric,
    baseline: np.ndarray | None = None,
    *,
    interval: bool = True,
) -> Summary:
    """A statistic of one number per seed, less that seed's `baseline` if there is one."""
    scores = values if baseline is None else difference(values, baseline)
    defined = ~np.isnan(scores)
    scores = scores[defined]
    if not (count := len(scores)):
        return Summary(nan)
    if statistic == "wins":
        wins = (1 + np.sign(-scores if metric.better == "lower" else scores)) / 2
        return Summary(wins.mean(), *(_binomial(wins) if count > 1 else (nan, nan)), count)
    # Diverged seeds overflow, and BCa then has no answer: those are results, not faults.
    with warnings.catch_warnings(action="ignore"):
        value = float(_POINTS[statistic](scores))
        if not interval or count == 1 or statistic in ("min", "max", "lowest_tenth"):
            return Summary(value, seeds=count)
        if statistic == "median":
            ends = stats.quantile_test(scores).confidence_interval(CONFIDENCE)
            return Summary(value, ends.low, ends.high, count)
        sides = [side[defined] for side in (values, baseline) if side is not None]
        low, high = _interval(scores, value, statistic, sides, metric.bounds)
    return Summary(value, float(low), float(high), count)


def difference(values: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """Paired differences. Two seeds that both diverged tie."""
    with np.errstate(all="ignore"):
        return np.where(values == baseline, 0.0, values - baseline)


def _iqm(scores: np.ndarray, axis: int = -1) -> np.ndarray:
    return stats.trim_mean(scores, 0.25, axis=axis)


_POINTS: dict[str, Callable] = {
    "mean": np.mean,
    "median": np.median,
    "iqm": _iqm,
    "min": np.min,
    "max": np.max,
    "lowest_tenth": lambda scores: np.sort(scores)[: -(-len(scores) // 10)].mean(),
}


def _interval(
    scores: np.ndarray,
    value: float,
    statistic: Statistic,
    sides: list[np.ndarray],
    bounds: tuple[float, float] | None,
) -> tuple[float, float]:
    """The interval of a mean or an interquartile mean. `sides` are the scores before pairing."""
    floor, ceiling = -np.inf, np.inf
    if bounds and all(bounds[0] <= side.min() and side.max() <= bounds[1] for side in sides):
        span = bounds[1] - bounds[0]
        floor, ceiling = bounds if len(sides) == 1 else (-span, span)
        if statistic == "mean" and 0 < span < np.inf:
            shares = (np.concatenate(sides) - bounds[0]) / span
            if np.mean(np.minimum(shares, 1 - shares) <= NEAR) >= 0.5:
                if len(sides) == 1:
                    low, high = _binomial(shares)
                    return floor + span * low, floor + span * high
                low, high = _paired_binomial(scores / span)
                return span * low, span * high
    if scores.min() == scores.max() or not np.isfinite(value):
        return (value, value) if len(scores) >= FEWEST else (nan, nan)
    low, high = _student(scores, statistic)
    if len(scores) <= MANY:
        ends = stats.bootstrap(
            (scores,),
            _POINTS[statistic],
            n_resamples=RESAMPLES,
            confidence_level=CONFIDENCE,
            method="BCa" if statistic == "mean" else "percentile",
            rng=np.random.default_rng(0),
        ).confidence_interval
        # The bootstrap follows skew but is too narrow on few seeds; Student's is the reverse.
        low, high = np.fmin(low, ends.low), np.fmax(high, ends.high)
    return np.clip(low, floor, ceiling), np.clip(high, floor, ceiling)


def _student(scores: np.ndarray, statistic: Statistic) -> tuple[float, float]:
    """Student's interval, in Tukey and McLaughlin's form if the mean is trimmed."""
    if statistic == "iqm" and len(scores) >= 4:
        return tuple(stats.mstats.trimmed_mean_ci(scores, (0.25, 0.25), alpha=1 - CONFIDENCE))
    error = scores.std(ddof=1) / len(scores) ** 0.5
    return stats.t.interval(CONFIDENCE, len(scores) - 1, scores.mean(), error)


def _binomial(shares: np.ndarray) -> tuple[float, float]:
    """Clopper and Pearson's interval, for a number of successes that need not be whole."""
    hits, misses, tail = shares.sum(), (1 - shares).sum(), (1 - CONFIDENCE) / 2
    low = stats.beta.ppf(tail, hits, misses + 1) if hits > 1e-9 else 0.0
    high = stats.beta.isf(tail, hits + 1, misses) if misses > 1e-9 else 1.0
    return low, high


def _paired_binomial(differences: np.ndarray) -> tuple[float, float]:
    """The mean gain less the mean loss, their intervals joined by squaring and adding."""
    gains, losses = np.maximum(differences, 0), np.maximum(-differences, 0)
    gain, loss = gains.mean(), losses.mean()
    (gain_low, gain_high), (loss_low, loss_high) = _binomial(gains), _binomial(losses)
    # A seed cannot both gain and lose, so the two means are negatively correlated.
    spread = gains.std() * losses.std()
    cross = 2 * gain * loss / spread if spread else 0.0

    def join(a: float, b: float) -> float:
        return hypot(a, b, abs(cross * a * b) ** 0.5)

    low = gain - loss - join(gain - gain_low, loss_high - loss)
    high = gain - loss + join(gain_high - gain, loss - loss_low)
    return max(low, -1.0), min(high, 1.0)

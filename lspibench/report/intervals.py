"""95% intervals for a statistic of independent scores. docs/reports.md has their coverage.

Gaffke's interval (Gaffke 2005; Learned-Miller and Thomas 2019) adds a bound of the metric to the
scores, as one more seed, and weights them all at random by a flat Dirichlet law. Its upper end is
a quantile of the weighted statistic with the upper bound added, and its lower end likewise. On
scores of 0 and 1 it is Clopper and Pearson's interval.

SciPy is imported where it is used, since a run of one seed needs none of it.
"""

from functools import lru_cache
from math import inf, isfinite, nan

import numpy as np

TAIL = 0.025
RESAMPLES = 2000
MANY = 1000  # Seeds. Past this, the time of an exact or resampled interval would be felt.

Ends = tuple[float, float]


def gaffke(scores: np.ndarray, trim: float, bounds: Ends) -> Ends:
    """The interval of a mean that leaves out the share `trim` of the scores at either end."""
    if trim and len(scores) > MANY:
        return student(scores, trim)
    floor, ceiling = bounds
    return -_upper_end(-scores, trim, -floor), _upper_end(scores, trim, ceiling)


def student(scores: np.ndarray, trim: float) -> Ends:
    """Student's interval, in Tukey and McLaughlin's form if the mean is trimmed."""
    from scipy.special import stdtrit

    if agree(scores):
        return -inf, inf
    kept = trimmed(scores, trim)
    winsorised = scores.clip(kept[0], kept[-1])
    error = winsorised.std(ddof=1) / len(scores) ** 0.5
    if len(kept) < len(scores):
        error /= 1 - 2 * trim
    reach = stdtrit(len(kept) - 1, 1 - TAIL) * error
    return kept.mean() - reach, kept.mean() + reach


def bootstrap(scores: np.ndarray, trim: float) -> Ends:
    """The BCa bootstrap of a mean, or the percentile bootstrap of a trimmed one."""
    from scipy import stats

    if agree(scores) or len(scores) > MANY:
        return student(scores, trim)
    result = stats.bootstrap(
        (scores,),
        lambda sample, axis: stats.trim_mean(sample, trim, axis=axis),
        n_resamples=RESAMPLES,
        confidence_level=1 - 2 * TAIL,
        method="percentile" if trim else "BCa",
        random_state=np.random.default_rng(0),  # SciPy has its newer name, rng, from 1.15.
    )
    return tuple(result.confidence_interval)


def of_median(scores: np.ndarray) -> Ends:
    """The order statistics that enclose the median. Fewer than six seeds have none."""
    from scipy.special import bdtr

    count, ordered = len(scores), np.sort(scores)
    rank = np.count_nonzero(bdtr(np.arange(count), count, 0.5) <= TAIL)
    return (ordered[rank - 1], ordered[-rank]) if rank else (nan, nan)


def agree(scores: np.ndarray) -> bool:
    """Whether the scores are equal but for rounding. They then say nothing of their spread."""
    return bool(np.allclose(scores, scores[0], rtol=1e-12, atol=0))


def trimmed(scores: np.ndarray, trim: float) -> np.ndarray:
    """The scores of the last axis in order, without the share `trim` of them at either end."""
    cut = int(trim * scores.shape[-1])
    return np.sort(scores)[..., cut : scores.shape[-1] - cut]


def _upper_end(scores: np.ndarray, trim: float, ceiling: float) -> float:
    if len(scores) > MANY:  # Means of separate groups of seeds are scores of the same metric.
        scores = np.array([scores[first::MANY].mean() for first in range(MANY)])
    # With no ceiling, no finite end is certain. The highest score stands in for it, which follows
    # skew, and Student's end covers the few seeds on which that is too short.
    points = np.sort(np.append(scores, ceiling if isfinite(ceiling) else scores.max()))
    end = _quantile_of_trimmed_mean(points, trim) if trim else _quantile_of_mean(points)
    return end if isfinite(ceiling) else np.fmax(end, student(scores, trim)[1])


def _quantile_of_mean(points: np.ndarray) -> float:
    """The upper quantile of the weighted mean of sorted points, exactly.

    Its density is the B-spline whose knots are the points (Curry and Schoenberg 1966), so its
    distribution function is a sum of B-splines of one degree more.
    """
    from scipy.interpolate import BSpline
    from scipy.optimize import brentq

    count, lowest, span = len(points), points[0], points[-1] - points[0]
    if not 0 < span < inf:
        return points[-1]
    shares = np.round((points - lowest) / span, 15)  # Closer knots would overflow.
    knots = np.concatenate([np.full(count, -1.0), shares, np.full(count, 2.0)])
    below = BSpline.construct_fast(knots, np.repeat([0.0, 1.0], count), count - 1)
    return lowest + span * brentq(lambda share: below(share) - (1 - TAIL), 0, 1)


def _quantile_of_trimmed_mean(points: np.ndarray, trim: float) -> float:
    """The upper quantile of the weighted trimmed mean of sorted points, from seeded draws."""
    weights, finite = _trimmed_weights(len(points), trim), np.isfinite(points)
    means = weights @ np.where(finite, points, 0)
    for infinite in np.flatnonzero(~finite):
        means[weights[:, infinite] > 0] = points[infinite]
    return np.sort(means)[-int(TAIL * RESAMPLES)]


@lru_cache(maxsize=4)
def _trimmed_weights(count: int, trim: float) -> np.ndarray:
    """Dirichlet weights, a draw to a row, less what lies in the outer shares `trim` of a row."""
    # NumPy never changes the stream of RandomState, so a report keeps its numbers.
    weights = np.random.RandomState(0).dirichlet(np.ones(count), RESAMPLES)
    return np.diff(weights.cumsum(axis=1).clip(trim, 1 - trim), prepend=trim) / (1 - 2 * trim)

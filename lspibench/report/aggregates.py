"""Statistics of normalised scores over many tasks (Agarwal et al. 2021, and their rliable).

`scores` has a row for each seed and a column for each task. Any axes before those two hold
resamples, and are kept.
"""

from collections.abc import Callable

import numpy as np

from .intervals import RESAMPLES, TAIL, trimmed
from .statistics import Summary

_NUMBERS = 2**22  # The most numbers that a batch of resamples may need.


def mean(scores: np.ndarray) -> np.ndarray:
    return scores.mean(axis=(-2, -1))


def interquartile_mean(scores: np.ndarray) -> np.ndarray:
    """The mean of the middle half of all scores."""
    return trimmed(scores.reshape(*scores.shape[:-2], -1), 0.25).mean(axis=-1)


def optimality_gap(scores: np.ndarray) -> np.ndarray:
    """The mean amount by which a score falls short of 1."""
    return 1 - mean(np.minimum(scores, 1))


def share_above(scores: np.ndarray, level: float) -> np.ndarray:
    """One point of the performance profile."""
    return mean(scores > level)


def improvement(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The chance that one of `scores` beats one of `others` on a random task. Ties count half."""
    own, theirs = scores[..., :, None, :], others[..., None, :, :]
    return ((own > theirs).mean(axis=(-3, -2, -1)) + (own >= theirs).mean(axis=(-3, -2, -1))) / 2


def with_interval(statistic: Callable[..., np.ndarray], *matrices: np.ndarray) -> Summary:
    """A statistic with its stratified bootstrap interval: each task's seeds are drawn anew."""
    value, seeds = float(statistic(*matrices)), min(map(len, matrices))
    if seeds == 1:
        return Summary(value, seeds=1)
    rng, tasks = np.random.default_rng(0), np.arange(matrices[0].shape[1])
    batch = max(1, _NUMBERS // (len(tasks) * int(np.prod(list(map(len, matrices))))))
    values = []
    for start in range(0, RESAMPLES, batch):
        count = min(batch, RESAMPLES - start)
        drawn = [m[rng.integers(len(m), size=(count, *m.shape)), tasks] for m in matrices]
        values.append(statistic(*drawn))
    low, high = np.quantile(np.concatenate(values), [TAIL, 1 - TAIL])
    return Summary(value, float(low), float(high), seeds)

"""The aggregates over tasks, against the numbers that rliable 1.2.0 gives for the same scores."""

from functools import partial

import numpy as np
import pytest

from lspibench.report import aggregates

# A row for each seed, and a column for each task.
X = (
    np.array(
        [
            [5, 6, 2, 9, 10],
            [7, 8, 1, 10, 12],
            [8, 6, 0, 13, 8],
            [2, 10, 0, 6, 6],
            [5, 12, 3, 6, 8],
            [9, 5, 2, 5, 6],
        ]
    )
    / 10
)
Y = (
    np.array(
        [
            [3, 6, 6, 5, 4],
            [5, 4, 3, 6, 4],
            [8, 7, 2, 7, 4],
            [6, 6, 2, 6, 5],
            [8, 4, 7, 4, 5],
            [4, 9, 7, 11, 7],
            [8, 8, 5, 6, 9],
        ]
    )
    / 10
)


@pytest.mark.parametrize(
    ("statistic", "matrices", "value", "interval"),
    [
        (aggregates.mean, [X], 0.63333333, (0.5533, 0.7167)),
        (aggregates.interquartile_mean, [X], 0.65, (0.5625, 0.7563)),
        (aggregates.optimality_gap, [X], 0.39, (0.3233, 0.4567)),
        (aggregates.improvement, [X, Y], 0.55714286, (0.4286, 0.6690)),
        (partial(aggregates.share_above, level=0.3), [X], 0.76666667, (0.7, 0.8)),
        (partial(aggregates.share_above, level=0.7), [X], 0.4, (0.2333, 0.5667)),
        (partial(aggregates.share_above, level=1.0), [X], 0.1, (0.0, 0.2)),
    ],
)
def test_against_rliable(statistic, matrices, value, interval):
    found = aggregates.with_interval(statistic, *matrices)
    assert found.value == pytest.approx(value, abs=1e-8)
    assert (found.low, found.high) == pytest.approx(interval, abs=0.012)  # Both resample.


def test_tasks_are_not_resampled():
    found = aggregates.with_interval(aggregates.mean, np.tile([0.0, 1.0, 5.0], (4, 1)))
    assert found == (2, 2, 2, 4)

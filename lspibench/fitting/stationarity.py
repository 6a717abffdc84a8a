"""Whether a table's episodes go the same way at every step, so that the steps can be pooled."""

import numpy as np

from ..core.states import number_rows
from .tabulation import Tabulation

# Standard deviations. A false alarm costs only precision, since the steps then stay apart.
_SURPRISE = 3.0


def is_stationary(table: Tabulation, rewards: np.ndarray, steps: np.ndarray) -> bool:
    """Whether the step tells nothing more about a row's action, reward, end or next state.

    At the last step every episode ends, so that step says nothing about ends and next states.
    """
    every, early = slice(None), steps < steps.max()
    return all(
        _dependence(outcomes[rows], given[rows], steps[rows]) < _SURPRISE
        for outcomes, given, rows in [
            (table.pair % table.shape[1], table.here, every),
            (rewards, table.pair, every),
            (table.there == len(table.state), table.pair, early),
            (table.there, table.pair, early),
        ]
    )


def _dependence(outcomes: np.ndarray, given: np.ndarray, steps: np.ndarray) -> float:
    """By how many standard deviations the outcomes of one step resemble each other.

    A residual is an outcome less the mean of those with the same `given`. If the step plays no
    part, the product of two residuals has a mean of 0 or just below. The products are added up
    within each step, and within each step and `given`, which shows effects of opposite signs.
    """
    means = np.bincount(given, outcomes) / np.bincount(given).clip(1)
    residuals = np.round((outcomes - means[given]) / (np.abs(outcomes).max() or 1), 9)
    found = []
    for cells in (steps, number_rows(np.column_stack([given, steps]))):
        sums, squares, fourths = (np.bincount(cells, residuals**power) for power in (1, 2, 4))
        variance = 2 * np.sum(squares**2 - fourths)
        found.append(np.sum(sums**2 - squares) / np.sqrt(variance) if variance > 1e-30 else 0.0)
    return float(max(found))

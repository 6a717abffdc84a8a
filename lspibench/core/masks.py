"""Maxima over the actions that may be taken.

`q` has a row for each state and a column for each action. `legal` has a flag for each of its
entries, or one row of flags for all states. None means that every action is legal.
"""

import numpy as np


def masked(q: np.ndarray, legal: np.ndarray | None) -> np.ndarray:
    """`q` with minus infinity wherever an action is not legal, so that no maximum picks it."""
    return q if legal is None else np.where(legal, q, -np.inf)


def best_actions(q: np.ndarray, legal: np.ndarray | None) -> np.ndarray:
    """The legal action of the largest Q in each state. A tie goes to the lowest action.

    A legal action whose Q is minus infinity, as for one that was never sampled, is still preferred
    to an illegal one.
    """
    return masked(np.maximum(q, -np.finfo(float).max), legal).argmax(axis=-1)


def best_values(
    q: np.ndarray, legal: np.ndarray | None, otherwise: np.ndarray | float = 0.0
) -> np.ndarray:
    """The largest Q of a legal action in each state, or `otherwise` where none has a finite Q."""
    best = masked(q, legal).max(axis=-1)
    return np.where(best > -np.inf, best, otherwise)

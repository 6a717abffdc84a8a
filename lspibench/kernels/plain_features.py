"""Rows of features from ordinary Python, for a basis that is not compiled."""

from collections.abc import Callable, Sequence

import numpy as np

_KEPT_NUMBERS = 2**25  # Features that are kept for one set of states: 256 MB.


class PlainRows:
    """Stands in for the kernel that fills rows of features. It is called like that kernel.

    `compute(states, actions)` gives `width` numbers for each state. A learner asks for the same
    states in every iteration, so the rows of the arrays in `kept` are computed only once. Those
    rows must not depend on the action.
    """

    def __init__(
        self, compute: Callable[..., np.ndarray], width: int, kept: Sequence[np.ndarray]
    ) -> None:
        self._compute, self._width = compute, width
        self._kept = [
            (states, np.empty((len(states), width)), np.zeros(len(states), bool))
            for states in kept
            if len(states) * width <= _KEPT_NUMBERS
        ]

    def __call__(
        self, states: np.ndarray, actions: np.ndarray, rows: np.ndarray, _: object, out: np.ndarray
    ) -> int:
        if len(rows):
            out[:, : self._width] = self.rows(states, actions, rows)
        return -1  # No row is faulty, because Python has raised its own error if one was.

    def rows(self, states: np.ndarray, actions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        for known, table, filled in self._kept:
            if known is states:
                # Only the rows that are asked for: a basis may be undefined in a terminal state.
                if (missing := ~filled[rows]).any():
                    new = rows[missing]
                    table[new], filled[new] = self._compute(states[new], actions[missing]), True
                return table[rows]
        return np.ascontiguousarray(self._compute(states.take(rows, axis=0), actions))

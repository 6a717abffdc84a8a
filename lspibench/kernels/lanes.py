"""Lanes: many states side by side in one table, a column for each, so that a loop vectorises."""

from collections.abc import Callable

import numpy as np

from ..jit.primitives import BLOCK

LANES = 128
PITCH = LANES + 8  # Rows a power of two apart would compete for the same cache sets.


def whole_blocks(count: int) -> int:
    """The lanes that vector code may read when `count` are in use."""
    return -(-count // BLOCK) * BLOCK


def make_gather(dimension: int) -> Callable[..., int]:
    def gather(z: np.ndarray, states: np.ndarray, rows: np.ndarray, base: int) -> int:
        """Put the next rows of `states` in lanes, and count them. Spare lanes repeat the last."""
        count = min(LANES, rows.size - base)
        for i in range(whole_blocks(count)):
            # With an unsigned index, Numba does not test whether it counts from the end.
            row = np.uint64(rows[base + min(i, count - 1)])
            for d in range(dimension):
                z[d, i] = states[row, d]
        return count

    return gather

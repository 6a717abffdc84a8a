"""Lanes: many states side by side in one table, a column for each, so that a loop vectorises."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..jit.primitives import BLOCK, each_lane, from_bits, table, to_bits

LANES = 128
PITCH = LANES + 8  # Rows a power of two apart would compete for the same cache sets.


def in_lanes(fill: Callable[..., None], dimension: int, width: int, keyed: bool) -> Any:
    """`narrow(states, keys, rows, shared, out)` fills a row of `out` for each of `states[rows]`.

    `fill(state, key, values, shared)` writes `width` values. If it is `keyed`, each of `rows` has a
    whole number among the `keys`. The result is the first position with a value that is not finite,
    or else -1.
    """
    KEY, CHECK, VALUES = range(dimension, dimension + 3)
    height = VALUES + width

    def lane(i: int, z: np.ndarray, shared: Any) -> None:
        values, check = table(1, width)[0], 0.0
        fill(z[:, i], to_bits(z[KEY, i] if keyed else 0.0), values, shared)
        for j in range(width):
            z[VALUES + j, i] = values[j]
            check += values[j]
        z[CHECK, i] = check

    def narrow(states: np.ndarray, keys: Any, rows: np.ndarray, shared: Any, out: Any) -> int:
        z = table(height, PITCH)
        for base in range(0, rows.size, LANES):
            count = min(LANES, rows.size - base)
            for i in range(-(-count // BLOCK) * BLOCK):  # Spare lanes repeat the last state.
                # With an unsigned index, Numba does not test whether it counts from the end.
                position = np.uint64(base + min(i, count - 1))
                for d in range(dimension):
                    z[d, i] = states[np.uint64(rows[position]), d]
                if keyed:
                    z[KEY, i] = from_bits(keys[position])
            each_lane(lane, count, (z, shared))
            for i in range(count):
                if not math.isfinite(z[CHECK, i]):
                    return base + i
                for j in range(width):
                    out[np.uint64(base + i), j] = z[VALUES + j, i]
        return -1

    return narrow

"""Counter-based random numbers: a draw is a pure function of a key and its position.

So a result cannot depend on the lanes, workers or other cells that it was computed beside.
"""

import math
from enum import IntEnum
from typing import Any

import numpy as np

from .errors import InputError

Seed = int | np.random.SeedSequence
_INCREMENT = np.uint64(0x9E3779B97F4A7C15)  # What SplitMix64 adds to its state for each draw.


class Purpose(IntEnum):
    """The independent uses of one seed: SAMPLING, LEARNING, EVALUATION, and a random PROBLEM."""

    SAMPLING = 0
    LEARNING = 1
    EVALUATION = 2
    PROBLEM = 3


def stream(root: int, *identity: int) -> np.random.SeedSequence:
    """The stream that `identity` names."""
    # It is a spawn key, because as entropy NumPy would take [7, 1] and [7, 1, 0] for the same.
    return np.random.SeedSequence(root, spawn_key=tuple(map(int, identity)))


def keys(seed: Seed, purpose: Purpose, count: int) -> np.ndarray:
    """One key for each of `count` episodes. Fewer keys are a prefix of more.

    A plain number stands for seed 0 of a suite with that root seed.
    """
    if not isinstance(seed, np.random.SeedSequence):
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise InputError(f"seed must be a whole number, 0 or more, not {seed!r}.")
        seed = stream(seed, 0, purpose)
    return mix(seed.generate_state(1, np.uint64), np.arange(count, dtype=np.uint64))


def mix(key: Any, counter: Any) -> Any:
    """SplitMix64 (Steele, Lea and Flood 2014), on unsigned 64-bit scalars or arrays."""
    z = key + (counter + np.uint64(1)) * _INCREMENT
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def delayed(key: np.uint64, count: int) -> Any:
    """The key of a stream that has each of this one's draws `count` positions later."""
    return key - np.uint64(count) * _INCREMENT


def uniform(key: np.uint64, counter: int) -> float:
    """Draw number `counter` of the stream `key`, in [0, 1). For use in kernels."""
    # Setting the mantissa of a number in [1, 2) needs no conversion, which AVX2 lacks.
    bits = mix(key, np.uint64(counter)) >> np.uint64(12) | np.uint64(0x3FF0000000000000)
    return np.uint64(bits).view(np.float64) - 1.0


def gaussian(u: float, v: float) -> float:
    """A standard normal number from two uniform ones in [0, 1), by Box and Muller's method."""
    return math.sqrt(-2.0 * math.log(1.0 - u)) * math.cos(2.0 * math.pi * v)

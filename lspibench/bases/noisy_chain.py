"""The features of the problem `noisy_chain`: a few useful ones, and many that are irrelevant."""

import math

import numpy as np

from ..common.arguments import Whole
from ..common.streams import gaussian, uniform
from ..jit.primitives import to_bits
from .basis import Basis, built_in, check_size

_BUMPS, _SPACING = 5, 5.0


@built_in
def noisy_chain(noise: Whole = 800) -> Basis:
    """A constant, five bumps over a chain's position that sum to 1, and `noise` standard normals.

    Parameters
    ----------
    noise
        How many normals there are. The second variable of the state seeds them.
    """
    size = 1 + _BUMPS + noise
    check_size(size, "noise")

    def features(state: tuple[float, ...], out: np.ndarray) -> None:
        out[0], total = 1.0, 0.0
        for j in range(_BUMPS):
            out[1 + j] = math.exp(-0.5 * ((state[0] - 1) / _SPACING - j) ** 2)
            total += out[1 + j]
        for j in range(_BUMPS):
            out[1 + j] /= total
        key = np.uint64(to_bits(abs(state[1])))
        for j in range(noise):
            out[1 + _BUMPS + j] = gaussian(uniform(key, 2 * j), uniform(key, 2 * j + 1))

    return Basis(features, size, dimension=2)

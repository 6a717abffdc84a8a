"""Which draws of an episode's stream serve what.

Every use has fixed positions, so that an option that draws more changes no other draw.
"""

from collections.abc import Callable

import numpy as np

from ..common.streams import uniform
from ..core.domain import State
from ..jit.primitives import load, table

BEHAVIOUR, SECOND, BOX = (n << 60 for n in (1, 2, 3))  # Offsets; the dynamics begin at 0.


def make_noise(draws: int) -> Callable[[np.uint64, int, int], State]:
    """`noise(key, t, offset)`: the tuple `u` of the reset (t = 0) or of step t."""

    def noise(key: np.uint64, t: int, offset: int) -> State:
        u = table(1, draws)[0]
        for k in range(draws):
            u[k] = uniform(key, offset + t * draws + k)
        return load(u, draws)

    return noise

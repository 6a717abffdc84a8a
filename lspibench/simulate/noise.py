"""Which draws of an episode's stream serve what.

Every use has fixed positions, so that an option that draws more changes no other draw, and every
kind of policy meets the same noise.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..common.streams import uniform
from ..core.simulator import State
from ..jit.primitives import load, table
from ..kernels.choice import make_pick

# The positions in a stream at which the draws for exploring, for a second successor and for a start
# in a box begin. Those of `reset` and `step` begin at 0.
BEHAVIOUR, SECOND, BOX = (n << 60 for n in (1, 2, 3))
EXPLORING_DRAWS = 2  # Of each step.
Explore = Callable[[np.uint64, int, int, np.ndarray, float], tuple[int, float]]


def make_noise(draws: int) -> Callable[[np.uint64, int, int], State]:
    """`noise(key, t, offset)`: the tuple `u` of the reset (t = 0) or of step t."""

    def noise(key: np.uint64, t: int, offset: int) -> State:
        u = table(1, draws)[0]
        for k in range(draws):
            u[k] = uniform(key, offset + t * draws + k)
        return load(u, draws)

    return noise


def noise_in_python(draws: int, key: np.uint64, t: int, offset: int = 0) -> State:
    """The same tuple, without compiling."""
    counters: Any = offset + t * draws + np.arange(draws)
    return tuple(np.ravel(uniform(key, counters)).tolist())


def make_explore(n_actions: int, masked: bool, always: bool = False) -> Explore:
    """`explore(key, t, chosen, legal, epsilon)`: the epsilon-greedy action, and its chance.

    If it is `always` random, as under an epsilon of 1, it spares a draw.
    """
    pick = make_pick(n_actions, masked)

    def explore(
        key: np.uint64, t: int, chosen: int, legal: np.ndarray, epsilon: float
    ) -> tuple[int, float]:
        position = BEHAVIOUR + EXPLORING_DRAWS * t
        drawn, count = pick(uniform(key, position), legal)
        if always:
            return drawn, 1 / count
        action = chosen if uniform(key, position + 1) >= epsilon else drawn
        return action, min(epsilon / count + (1 - epsilon if action == chosen else 0.0), 1.0)

    return explore

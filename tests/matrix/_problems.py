"""Batches of every shape for the learners' rows, from one smooth problem."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

import lspibench as lb

DISCOUNT, RIDGE, LENGTH = 0.9, 1e-2, 20


class Batch(NamedTuple):
    basis: Callable
    samples: int
    actions: int
    dimension: int = 2
    length: int = LENGTH

    def make(self, scale, actions=None):
        """The samples and the basis."""
        episodes = max(int(self.samples * scale), 2000) // self.length
        samples = drift(episodes, self.length, actions or self.actions, self.dimension)
        return samples, self.basis([(0, 1)] * self.dimension)


def _fourier(order):
    return lambda bounds: lb.bases.fourier(order, bounds)


def _tiles(tiles, tilings):
    return lambda bounds: lb.bases.tiles(tiles, tilings, bounds)


def _own(bounds):
    """A user's basis whose features are dear: 12 Bessel functions, each summed as a series."""

    def features(state, out):
        for j in range(12):
            x = (1 + j // 2) * (state[0] + (j % 2 - 0.5) * state[1])
            term = out[j] = 1.0
            k = 0
            while abs(term) > 1e-17:
                k += 1
                term *= -x * x / (k * k)
                out[j] += term

    return lb.Basis(features, 12)


BATCHES = {
    "small": Batch(_fourier(2), 2000, 3),
    "long": Batch(lambda bounds: lb.bases.polynomial(3, bounds), 200_000, 3, 3),
    "medium": Batch(_fourier(7), 40_000, 4),
    "wide": Batch(lambda bounds: lb.bases.radial(None, 0.8, 20, bounds), 16_000, 2),
    "ill-conditioned": Batch(_fourier(24), 6000, 2),
    "many actions": Batch(_fourier(4), 40_000, 40),
    "own basis": Batch(_own, 40_000, 3),
    "small table": Batch(_tiles(8, 1), 5000, 3),
    "table": Batch(_tiles(40, 1), 100_000, 4),
    "small tiles": Batch(_tiles(9, 4), 20_000, 3),
    "tiles": Batch(_tiles(12, 8), 30_000, 3),
}
DENSE = ["small", "long", "medium", "wide", "many actions", "own basis"]
SPARSE = ["small table", "table", "small tiles", "tiles"]


def batches(*names):
    return {name: BATCHES[name] for name in names}


@cache
def drift(episodes, length, n_actions, dimension):
    """Random walks on a torus. Each action has a direction, and the reward peaks at one point."""
    rng = np.random.default_rng(0)
    pushes = 0.1 * rng.standard_normal((n_actions, dimension))
    actions = rng.integers(n_actions, size=(episodes, length))
    moves = pushes[actions] + 0.03 * rng.standard_normal((episodes, length, dimension))
    path = np.concatenate([rng.random((episodes, 1, dimension)), moves], axis=1).cumsum(axis=1) % 1
    states, following = (part.reshape(-1, dimension) for part in (path[:, :-1], path[:, 1:]))
    rewards = np.cos(2 * np.pi * (following - 0.4)).sum(axis=1) + rng.normal(0, 0.1, len(states))
    ends = np.tile(np.arange(length) == length - 1, episodes)
    return lb.Samples(states, actions.ravel(), rewards, following, ends)

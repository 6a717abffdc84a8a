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

    def make(self, scale, actions=None):
        """The samples and the basis."""
        episodes = max(int(self.samples * scale) // LENGTH, 100)
        samples = drift(episodes, actions or self.actions, self.dimension)
        return samples, self.basis([(0, 1)] * self.dimension)


def _fourier(order):
    return lambda bounds: lb.bases.fourier(order, bounds)


def _tiles(tiles, tilings):
    return lambda bounds: lb.bases.tiles(tiles, tilings, bounds)


BATCHES = {
    "small": Batch(_fourier(2), 2000, 3),
    "long": Batch(lambda bounds: lb.bases.polynomial(3, bounds), 200_000, 3, 3),
    "medium": Batch(_fourier(7), 40_000, 4),
    "wide": Batch(lambda bounds: lb.bases.radial(None, 0.8, 20, bounds), 16_000, 2),
    "ill-conditioned": Batch(_fourier(24), 6000, 2),
    "many actions": Batch(_fourier(4), 40_000, 40),
    "small table": Batch(_tiles(8, 1), 5000, 3),
    "table": Batch(_tiles(40, 1), 100_000, 4),
    "small tiles": Batch(_tiles(9, 4), 20_000, 3),
    "tiles": Batch(_tiles(12, 8), 30_000, 3),
}
DENSE = ["small", "long", "medium", "wide", "many actions"]
SPARSE = ["small table", "table", "small tiles", "tiles"]


def batches(*names):
    return {name: BATCHES[name] for name in names}


@cache
def drift(episodes, n_actions, dimension):
    """Random walks on a torus. Each action has a direction, and the reward peaks at one point."""
    rng = np.random.default_rng(0)
    pushes = 0.1 * rng.standard_normal((n_actions, dimension))
    actions = rng.integers(n_actions, size=(episodes, LENGTH))
    moves = pushes[actions] + 0.03 * rng.standard_normal((episodes, LENGTH, dimension))
    path = np.concatenate([rng.random((episodes, 1, dimension)), moves], axis=1).cumsum(axis=1) % 1
    states, following = (part.reshape(-1, dimension) for part in (path[:, :-1], path[:, 1:]))
    rewards = np.cos(2 * np.pi * (following - 0.4)).sum(axis=1) + rng.normal(0, 0.1, len(states))
    ends = np.tile(np.arange(LENGTH) == LENGTH - 1, episodes)
    return lb.Samples(states, actions.ravel(), rewards, following, ends)

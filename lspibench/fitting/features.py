"""Bases for a log that comes with none, and a way to use them without compiling each anew.

A basis is compiled with its bounds, which differ from log to log. So the work is done by its
*twin* over the unit box, on states that are moved into that box. The weights are the same.
"""

import math
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from .. import bases
from ..bases.basis import Basis, extent
from ..core.samples import Samples
from .evidence import Evidence

_FOURIER_FEATURES, _FOURIER_ORDER = 36, 9
_RICH_FEATURES = 100
_MOST_FEATURES = 250
_LEVELS = 64
_SAMPLES_PER_WEIGHT = 3
_CHUNK = 2**14


class Twin(NamedTuple):
    """A `basis` that gives the features of another for states less `low`, over `width`."""

    basis: Basis
    low: np.ndarray | float = 0.0
    width: np.ndarray | float = 1.0

    @classmethod
    def of(cls, basis: Basis) -> Self:
        """The twin of a Fourier or polynomial basis. Any other is its own."""
        recipe = basis.recipe or {}
        bounded = recipe.get("bounds") and not recipe.get("scale")
        if recipe.get("use") not in ("fourier", "polynomial") or not bounded:
            return cls(basis)
        unit = [(0.0, 1.0)] * len(recipe["bounds"])
        return cls(bases.from_recipe({**recipe, "bounds": unit}), *extent(recipe["bounds"]))

    def move(self, states: np.ndarray) -> np.ndarray:
        return (states - self.low) / self.width

    def moved(self, samples: Samples) -> Samples:
        if not np.ndim(self.low):
            return samples
        return replace(
            samples,
            states=self.move(samples.states),
            next_states=self.move(samples.next_states),
            second_states=None,
            state_labels=(),
            form=None,
            symmetry=None,
            model=None,
        )

    def q(self, states: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The features of each state times each row of `weights`."""
        chunks = np.array_split(states, 1 + len(states) // _CHUNK)
        return np.vstack([self.basis(self.move(chunk)) @ weights.T for chunk in chunks])


def smooth_bases(log: Evidence, rows: int) -> dict[str, Basis]:
    """The bases worth trying on so many `rows` of quantities, by name, the likeliest first."""
    bounds = log.samples.bounds().tolist()
    levels, varies = _levels(log), ~log.categorical & (np.ptp(bounds, axis=1) > 0)
    count, copies = int(varies.sum()), 1 + sum(map(len, levels))
    afforded = rows / (_SAMPLES_PER_WEIGHT * log.samples.n_actions * copies)

    def highest_order(features: float) -> int:
        most = min(features, afforded)
        return max(n for n in range(_FOURIER_ORDER + 1) if not n or (n + 1) ** count <= most)

    usual = highest_order(min(_FOURIER_FEATURES, _MOST_FEATURES / copies))
    orders = [usual, round(0.6 * usual), highest_order(_RICH_FEATURES / copies)] if count else [1]
    found = {f"fourier {n}": bases.fourier((n * varies).tolist(), bounds) for n in orders if n}
    if math.comb(len(bounds) + 2, 2) <= min(_MOST_FEATURES / copies, afforded):
        found["polynomial 2"] = bases.polynomial(2, bounds)
    found["polynomial 1"] = bases.polynomial(1, bounds)
    if copies == 1:
        return found
    return {
        f"{name} by category": bases.by_category(dict(basis.recipe or {}), levels)
        for name, basis in found.items()
    }


def _levels(log: Evidence) -> list[list[float]]:
    """For each variable, the values that get features of their own: its most frequent ones.

    The shared features stand for the most frequent of all, and for those that are too rare.
    """
    most = max(2, _LEVELS // max(log.categorical.sum(), 1))
    return [
        sorted(pd.Series(column).value_counts().index[1:most].tolist()) if is_category else []
        for column, is_category in zip(log.samples.states.T, log.categorical, strict=True)
    ]

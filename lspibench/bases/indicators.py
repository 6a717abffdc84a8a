"""Sparse features that are 1 inside a box and 0 outside: tables and tile codings."""

import math
from typing import Any

import numpy as np

from ..common import limits
from ..common.arguments import Bounds, Count, Points
from ..common.errors import InputError
from ..core.simulator import State
from .basis import Basis, built_in, check_size, extent, per_variable

_LOW, _DENSITY, _EDGES = range(3)  # Where each begins in a row of a tile coding's parameters.


@built_in
def tabular(
    states: Count | Points | None = None, bounds: Bounds | None = None, other: bool = False
) -> Basis:
    """One feature for each state.

    Parameters
    ----------
    states
        A list of them, one in each row, or a count of states that are numbered from 0.
    bounds
        Without `states`, they are the whole-number points within these.
    other
        States that are not listed share one last feature. Otherwise they have none.
    """
    if isinstance(states, list):
        check_size(len(states), "the number of states", sparse=True)
        return _listed(np.array(states), other)
    if other:
        raise InputError("other needs a list of states.")
    ends = [(0.0, states - 1.0)] if states else bounds
    extent(ends)
    axes = [range(math.ceil(low), math.floor(high) + 1) for low, high in ends or ()]
    if not all(axes):
        raise InputError(f"There is no whole-number state within the bounds {ends}.")
    size, dimension = math.prod(axis.stop - axis.start for axis in axes), len(axes)
    check_size(size, "the range of bounds", sparse=True)
    first, counts = np.array([axis.start for axis in axes], float), np.array([*map(len, axes)])
    message = f"A state lies outside the tabular basis, which covers {ends}. Give it wider bounds."

    def features(state: State, indices: np.ndarray, values: np.ndarray) -> None:
        index = 0
        for d in range(dimension):
            position = state[d] - first[d] + 0.5
            if not 0 <= position < counts[d]:
                raise InputError(message)
            index = index * counts[d] + int(position)
        indices[0], values[0] = index, 1.0

    return Basis(features, size, active=1, dimension=dimension)


def _listed(points: np.ndarray, other: bool) -> Basis:
    """A table that finds a state by bisection. One that is listed twice has both features."""
    (size, dimension), order = points.shape, np.lexsort(points.T[::-1])
    active = int(np.unique(points, axis=0, return_counts=True)[1].max())

    def compare(listed: np.ndarray, row: int, state: State) -> int:
        """-1, 0 or 1 as that row comes before the state, equals it, or comes after it."""
        for d in range(dimension):
            if listed[row, d] != state[d]:
                return -1 if listed[row, d] < state[d] else 1
        return 0

    def features(state: State, indices: np.ndarray, values: np.ndarray, parameters: Any) -> None:
        """`parameters` has the states in order, each followed by the index of its feature."""
        low, high = 0, size
        while low < high:
            middle = (low + high) // 2
            before = compare(parameters, middle, state) < 0
            low, high = (middle + 1, high) if before else (low, middle)
        for k in range(active):
            found = low + k < size and compare(parameters, low + k, state) == 0
            indices[k], values[k] = (
                (int(parameters[low + k, dimension]), 1.0) if found else (0, 0.0)
            )
        if other and values[0] == 0:
            indices[0], values[0] = size, 1.0

    return Basis(
        features,
        size + other,
        active=active,
        dimension=dimension,
        parameters=np.column_stack([points[order], order]),
        fallback=size if other else None,
    )


@built_in
def tiles(tiles: Count | list[Count], tilings: Count = 1, bounds: Bounds | None = None) -> Basis:
    """Tile coding: shifted grids over the `bounds`. Edge tiles are endless.

    Parameters
    ----------
    tiles
        How many a grid has along each variable: one count for all, or a list.
    tilings
        How many grids there are. Their shifts are odd multiples of a tile's width over `tilings`
        (Sutton and Barto 2018, 9.5.4).
    bounds
        A (low, high) for each state variable. A suite passes the domain's.
    """
    low, width = extent(bounds)
    sizes, dimension = per_variable(tiles, len(low), "tiles"), len(low)
    check_size(math.prod(sizes) * tilings, "tiles or tilings", sparse=True)
    limits.check(tilings, limits.ACTIVE, "tilings", "Lower tilings.")
    counts = np.array(sizes)
    steps = np.outer(range(tilings), 2 * np.arange(dimension) + 1) % tilings
    shifts, density = (steps + 0.5) / tilings - 0.5, counts / width
    # edges[tiling, variable, i] is where tile i begins.
    cells = np.arange(counts.max() + 1)
    edges = low[:, None] + width[:, None] * (cells + shifts[..., None]) / counts[:, None]
    edges = np.where(cells == 0, -np.inf, np.where(cells >= counts[:, None], np.inf, edges))
    scales = np.broadcast_to(np.column_stack([low, density]), (tilings, dimension, _EDGES))

    def features(state: State, indices: np.ndarray, values: np.ndarray, parameters: Any) -> None:
        for tiling in range(tilings):
            index = tiling
            for d in range(dimension):
                # The first tiling's scale serves them all, so it is applied only once.
                scaled = (state[d] - parameters[0, d, _LOW]) * parameters[0, d, _DENSITY]
                position = scaled - shifts[tiling, d]
                cell = int(min(position, counts[d] - 1.0)) if position > 0 else 0
                # Rounding can put a state that lies on an edge in the tile next to its own.
                above = state[d] >= parameters[tiling, d, np.uint64(_EDGES + cell + 1)]
                below = state[d] < parameters[tiling, d, np.uint64(_EDGES + cell)]
                index = index * counts[d] + cell + int(above) - int(below)
            indices[tiling], values[tiling] = index, 1.0

    size, parameters = math.prod(sizes) * tilings, np.concatenate([scales, edges], axis=2)
    return Basis(features, size, active=tilings, dimension=dimension, parameters=parameters)

"""Features that are 1 inside a box and 0 outside: tables and tile codings."""

import math
from itertools import product

import numpy as np

from ..common.arguments import Bounds, Count, Points
from ..common.errors import InputError
from ..core.basis import Basis, built_in, check_size, extent, per_variable


@built_in
def tabular(states: Count | Points | None = None, bounds: Bounds | None = None) -> Basis:
    """One feature for each state.

    `states` lists them, one per row, and any other state has no feature. Or it counts states that
    are numbered from 0. By default they are the whole-number points within `bounds`.
    """
    if isinstance(states, list):
        check_size(len(states), "the number of states")
        points = np.array(states)
        return _boxes(points, np.nextafter(points, np.inf))
    ends = [(0.0, states - 1.0)] if states else bounds
    extent(ends)
    axes = [range(math.ceil(low), math.floor(high) + 1) for low, high in ends or ()]
    check_size(math.prod(axis.stop - axis.start for axis in axes), "the range of bounds")
    if not all(axes):
        raise InputError(f"There is no whole-number state within the bounds {ends}.")
    points = np.array(list(product(*axes)), float)
    boxes, dimension = _boxes(points - 0.5, points + 0.5), len(axes)
    indicate, first, last = boxes.features, points[0] - 0.5, points[-1] + 0.5
    message = f"A state lies outside the tabular basis, which covers {ends}. Give it wider bounds."

    def features(state: tuple[float, ...], out: np.ndarray) -> None:
        for d in range(dimension):
            if not first[d] <= state[d] < last[d]:
                raise InputError(message)
        indicate(state, out)

    return Basis(features, boxes.size, dimension=dimension)


@built_in
def tiles(tiles: Count | list[Count], tilings: Count = 1, bounds: Bounds | None = None) -> Basis:
    """`tilings` shifted grids of `tiles` per variable over the `bounds`. Edge tiles are endless.

    The shifts are odd multiples of a tile's width over `tilings` (Sutton and Barto 2018, 9.5.4).
    """
    low, width = extent(bounds)
    counts = np.array(per_variable(tiles, len(low), "tiles"))
    check_size(math.prod(counts.tolist()) * tilings, "tiles or tilings")
    cells = np.array(list(np.ndindex(*counts)))
    steps = np.outer(range(tilings), 2 * np.arange(len(low)) + 1) % tilings
    shifts = (steps[:, None] + 0.5) / tilings - 0.5

    def edges(cells: np.ndarray) -> np.ndarray:
        inner = low + width * (cells + shifts) / counts
        endless = np.where(cells == 0, -np.inf, np.where(cells == counts, np.inf, inner))
        return endless.reshape(-1, len(low))

    return _boxes(edges(cells), edges(cells + 1))


def _boxes(lows: np.ndarray, highs: np.ndarray) -> Basis:
    """Comparing with every box needs no computed index, so it vectorises."""
    (size, dimension), low, high = lows.shape, lows.T.copy(), highs.T.copy()

    def features(state: tuple[float, ...], out: np.ndarray) -> None:
        for j in range(size):
            inside = True
            for d in range(dimension):
                inside &= (low[d, j] <= state[d]) & (state[d] < high[d, j])
            out[j] = 1.0 if inside else 0.0

    return Basis(features, size, dimension=dimension)

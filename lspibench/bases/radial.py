"""Gaussian bumps (Lagoudakis and Parr 2003, 9.1 and 9.2)."""

import math
from itertools import product

import numpy as np

from ..common.arguments import Bounds, Count, Points, Positive
from ..common.errors import InputError
from ..jit.primitives import UNROLL, fma, table
from .basis import Basis, built_in, check_size, extent, per_variable


@built_in
def radial(
    centres: Points | None = None,
    sigma: Positive = 1.0,
    grid: Count | list[Count] | None = None,
    bounds: Bounds | None = None,
) -> Basis:
    """A constant, then `exp(-|s - c|^2 / (2 sigma^2))` for each centre c.

    Parameters
    ----------
    centres
        One in each row. Give these or `grid`.
    sigma
        The width. On a grid it is in units of the spacing.
    grid
        So many centres per variable, spanning the `bounds`, the last variable changing fastest.
    bounds
        A (low, high) for each state variable. A suite passes the domain's.
    """
    if (centres is None) == (grid is None):
        raise InputError("radial needs either centres or grid.")
    if grid is None:
        check_size(len(centres or ()) + 1, "the number of centres")
        points = np.array(centres)
        widths = np.full(points.shape[1], sigma)
    else:
        low, width = extent(bounds)
        counts = per_variable(grid, len(low), "grid")
        check_size(math.prod(counts) + 1, "grid")
        axes = [np.linspace(0, 1, n) if n > 1 else [0.5] for n in counts]
        points = low + width * np.array(list(product(*axes)))
        widths = sigma * width / np.maximum(np.array(counts) - 1, 1)
    counts = [len(set(axis)) for axis in points.T]
    on_grid = math.prod(counts) == len(points) and sum(counts) < len(points) < UNROLL
    return (_separable if on_grid else _direct)(points, -0.5 / widths**2)


def _direct(points: np.ndarray, rates: np.ndarray) -> Basis:
    size, dimension = len(points) + 1, points.shape[1]

    def features(state: tuple[float, ...], out: np.ndarray, parameters: np.ndarray) -> None:
        """`parameters` has a row for each variable: the centres' coordinates, and then its rate."""
        for j in range(size):
            exponent = 0.0
            for d in range(dimension):
                gap = state[d] - parameters[d, j]
                exponent = fma(gap * parameters[d, size], gap, exponent)
            out[j] = math.exp(exponent)
        out[0] = 1.0

    # The constant has a dummy centre, so that the loop's vectors line up with those of `out`.
    parameters = np.vstack([points[:1], points, rates]).T
    return Basis(features, size, dimension=dimension, parameters=parameters)


def _separable(points: np.ndarray, rates: np.ndarray) -> Basis:
    """On a grid, a bump is a product of one factor for each coordinate, and centres share those."""
    count, dimension = points.shape
    pairs = sorted({pair for point in points.tolist() for pair in enumerate(point)})
    variable, coordinate = (np.array(column) for column in zip(*pairs, strict=True))
    factor = np.array([[pairs.index(pair) for pair in enumerate(point)] for point in points])
    n_factors = len(pairs)

    def features(state: tuple[float, ...], out: np.ndarray, parameters: np.ndarray) -> None:
        """`parameters` has the coordinate of each factor, and then the rate of each variable."""
        bumps = table(1, n_factors)[0]
        for f in range(n_factors):
            gap = state[variable[f]] - parameters[f]
            bumps[f] = math.exp(gap * parameters[n_factors + variable[f]] * gap)
        out[0] = 1.0
        for j in range(count):
            out[j + 1] = bumps[factor[j, 0]]
            for d in range(1, dimension):
                out[j + 1] *= bumps[factor[j, d]]

    return Basis(features, count + 1, dimension=dimension, parameters=[*coordinate, *rates])

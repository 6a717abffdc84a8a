"""Monomials."""

import math
from itertools import combinations_with_replacement

import numpy as np

from ..common.arguments import Bounds, Count, Positive, Whole
from ..jit.primitives import table
from .basis import Basis, built_in, check_size, extent

_CENTRE, _FACTOR = range(2)  # The rows of the parameters.


@built_in
def polynomial(
    degree: Whole,
    bounds: Bounds | None = None,
    dimension: Count | None = None,
    scale: Positive | None = None,
) -> Basis:
    """Every product of up to `degree` state variables, lowest degree first.

    Parameters
    ----------
    degree
        0 is the constant alone.
    bounds
        A (low, high) for each state variable, which is mapped onto [-1, 1].
    dimension
        How many variables a state has, if there are no bounds. By default 1.
    scale
        Multiply each variable by this, in place of the mapping from its bounds.
    """
    count = dimension or (len(bounds) if bounds else 1)
    check_size(max(count, degree), "degree")
    check_size(math.comb(count + degree, degree), "degree")
    centre, factor = np.zeros(count), np.full(count, scale or 1.0)
    if bounds and not scale:
        low, width = extent(bounds)
        count, centre, factor = len(low), low + width / 2, 2 / width
    terms = [t for n in range(degree + 1) for t in combinations_with_replacement(range(count), n)]
    # Each monomial is an earlier one times one variable.
    position, size = {term: j for j, term in enumerate(terms)}, len(terms)
    parent = np.array([position[term[:-1]] for term in terms])
    variable = np.array([term[-1] if term else 0 for term in terms])

    def features(state: tuple[float, ...], out: np.ndarray, parameters: np.ndarray) -> None:
        x = table(1, count)[0]
        for d in range(count):
            x[d] = (state[d] - parameters[_CENTRE, d]) * parameters[_FACTOR, d]
        out[0] = 1.0
        for j in range(1, size):
            out[j] = out[parent[j]] * x[variable[j]]

    return Basis(features, size, dimension=count, parameters=[centre, factor])

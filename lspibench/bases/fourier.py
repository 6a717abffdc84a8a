"""The Fourier basis (Konidaris, Osentoski and Thomas 2011)."""

import math

import numpy as np

from ..common.arguments import Bounds, Whole
from ..jit.primitives import fma
from ..math import sincos_fast
from .basis import Basis, built_in, check_size, extent, per_variable


@built_in
def fourier(order: Whole | list[Whole], bounds: Bounds | None = None) -> Basis:
    """cos(pi c . z) for each c in {0..order}^d, where z is the state with `bounds` at 0 and 1.

    Parameters
    ----------
    order
        The highest frequency: one for all state variables, or a list.
    bounds
        A (low, high) for each state variable. A suite passes the domain's.
    """
    low, width = extent(bounds)
    shape = [n + 1 for n in per_variable(order, len(low), "order")]
    size, dimension = math.prod(shape), len(low)
    check_size(size, "order")
    frequencies = math.pi * np.array(list(np.ndindex(*shape))) / width

    def features(state: tuple[float, ...], out: np.ndarray, parameters: np.ndarray) -> None:
        """`parameters` has a row for each variable: its frequencies, and then its lower bound."""
        for j in range(size):
            angle = 0.0
            for d in range(dimension):
                angle = fma(parameters[d, j], state[d] - parameters[d, size], angle)
            out[j] = sincos_fast(angle)[1]

    return Basis(features, size, dimension=dimension, parameters=np.vstack([frequencies, low]).T)

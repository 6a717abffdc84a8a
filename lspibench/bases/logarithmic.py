"""A basis for positive state variables that span orders of magnitude."""

import inspect
import math
from typing import Any

import numpy as np

from ..common.arguments import Bounds
from ..common.errors import InputError
from ..core.simulator import State
from ..jit.primitives import load, table
from ..kernels.passing import flat, passing
from .basis import Basis, built_in


@built_in
def logarithmic(part: dict[str, Any], bounds: Bounds | None = None) -> Basis:
    """The features of another basis, on the state's logarithms to base 10.

    Parameters
    ----------
    part
        The table of a built-in basis.
    bounds
        In the state's own units. Their logarithms go to `part`, if it has none.
    """
    from . import CATALOGUE, from_recipe

    factory = CATALOGUE.get(str(part.get("use")))
    takes_bounds = factory and "bounds" in inspect.signature(factory).parameters
    if bounds and takes_bounds and not part.get("bounds"):
        if np.min(bounds) <= 0:
            raise InputError("logarithmic needs bounds above 0.")
        part = part | {"bounds": np.log10(bounds).tolist()}
    inner = from_recipe(part)
    if inner.n_actions or not inner.dimension:
        raise InputError("logarithmic needs a basis of the state.")
    write = passing(inner.features, 3 if inner.active else 2, inner.parameters)
    dimension, parameters = inner.dimension, flat(inner.parameters)

    def logarithms(state: State) -> State:
        out = table(1, dimension)[0]
        for d in range(dimension):
            out[d] = math.log(state[d]) / math.log(10)
        return load(out, dimension)

    def dense(state: State, out: np.ndarray, parameters: np.ndarray) -> None:
        write(logarithms(state), out, parameters)

    def sparse(state: State, indices: np.ndarray, values: np.ndarray, parameters: Any) -> None:
        write(logarithms(state), indices, values, parameters)

    features: Any = sparse if inner.active else dense
    return Basis(
        features, inner.size, dimension=dimension, active=inner.active, parameters=parameters
    )

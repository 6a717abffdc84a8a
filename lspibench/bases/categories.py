"""A basis for states that mix quantities with categories."""

from typing import Any

import numpy as np

from ..common.errors import InputError
from ..core.simulator import State
from ..kernels.passing import flat, passing
from .basis import Basis, built_in, check_size


@built_in
def by_category(part: dict[str, Any], levels: list[list[float]]) -> Basis:
    """The features of `part`, then a copy of them for each level, which is zero off that level.

    The first features hold what all categories share.

    Parameters
    ----------
    part
        The table of a dense built-in basis.
    levels
        A list of values for each state variable. That of a quantity is empty.
    """
    from . import from_recipe

    shared = from_recipe(part)
    if shared.n_actions or shared.active:
        raise InputError("by_category needs a dense basis of the state.")
    if shared.dimension not in (None, len(levels)) or not any(levels):
        raise InputError("levels must have a list for each state variable, and not all empty.")
    variable = np.array([d for d, values in enumerate(levels) for _ in values])
    level = np.concatenate(levels)
    inner, size, copies = passing(shared.features, 2, shared.parameters), shared.size, len(level)
    check_size(size * (1 + copies), "the size of part")

    def features(state: State, out: np.ndarray, parameters: np.ndarray) -> None:
        inner(state, out[:size], parameters)
        for j in range(size, size * (1 + copies)):
            out[j] = 0.0
        for copy in range(copies):
            if state[variable[copy]] == level[copy]:
                for j in range(size):
                    out[(copy + 1) * size + j] = out[j]

    return Basis(
        features, size * (1 + copies), dimension=len(levels), parameters=flat(shared.parameters)
    )

"""A basis with features of its own for each stage of an episode."""

from typing import Any

import numpy as np

from ..common.errors import InputError
from ..jit import kernel
from .basis import Basis


def by_stage(parts: list[Any], clock: int, stages: list[float]) -> Basis:
    """The features of each stage's basis, one after another. They are zero at the other stages.

    Parameters
    ----------
    parts
        For each stage, a basis of the state or the table of a built-in one.
    clock
        The state variable that tells the stage. -1 stands for one more variable at the end of the
        state, which the parts do not see.
    stages
        Its value at each stage. Any other value counts as the nearest of them.
    """
    from . import from_recipe

    if not all(isinstance(each, list | tuple) for each in (parts, stages)) or not parts:
        raise InputError("by_stage needs a list of parts, and a list of as many stages.")
    bases = [part if isinstance(part, Basis) else from_recipe(part) for part in parts]
    own, edges = bases[0].dimension, np.cumsum([0, *(basis.size for basis in bases)])
    if len(stages) != len(bases) or any(basis.n_actions for basis in bases):
        raise InputError("by_stage needs a basis of the state alone for each of the stages.")
    if not isinstance(clock, int) or not -1 <= clock < (own or np.inf):
        raise InputError(f"clock must be the number of a state variable, or -1, not {clock!r}.")

    values, distinct = np.array(stages, float), {basis.key: basis for basis in bases}
    uses = [np.array([basis.key == key for basis in bases]) for key in distinct]

    def features(states: np.ndarray) -> np.ndarray:
        stage, phi = np.empty(len(states), np.int64), np.zeros((len(states), edges[-1]))
        _nearest(states, clock, values, stage)
        seen = states[:, :-1] if clock < 0 else states
        for basis, is_used in zip(distinct.values(), uses, strict=True):
            if (rows := is_used[stage].nonzero()[0]).size:
                own = basis(seen if len(rows) == len(seen) else seen.take(rows, axis=0))
                _place(own, rows, stage, edges, phi)
        return phi

    joined = Basis(features, int(edges[-1]), dimension=own and own + (clock < 0), batched=True)
    recipes = [basis.recipe for basis in bases]
    recipe = {"use": "by_stage", "parts": recipes, "clock": clock, "stages": [*map(float, stages)]}
    return joined.as_built_in(recipe) if all(basis.built_in for basis in bases) else joined


@kernel
def _nearest(states: np.ndarray, clock: int, values: np.ndarray, stage: np.ndarray) -> None:
    for i in range(len(states)):
        time, least, stage[i] = states[i, clock], np.inf, 0
        for k in range(len(values)):
            gap = abs(time - values[k])
            least, stage[i] = (gap, k) if gap < least else (least, stage[i])


@kernel
def _place(own: np.ndarray, rows: np.ndarray, stage: Any, edges: Any, phi: np.ndarray) -> None:
    for i, row in enumerate(rows):
        for j in range(own.shape[1]):
            phi[row, edges[stage[row]] + j] = own[i, j]

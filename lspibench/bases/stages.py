"""A basis with features of its own for each stage of an episode."""

from typing import Any

import numpy as np

from ..common.errors import InputError
from ..jit import kernel
from ..kernels.features import feature_map
from .basis import Basis


def by_stage(parts: list[Any], clock: int, stages: list[float]) -> Basis:
    """The features of each stage's basis, one after another. They are zero at the other stages.

    It is sparse, so a state costs only as much as the widest of the parts.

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
    active = max(basis.active or basis.size for basis in bases)

    def features(states: np.ndarray) -> np.ndarray:
        stage, phi = np.empty(len(states), np.int64), np.empty((len(states), 2 * active))
        _nearest(states, clock, values, stage)
        seen = np.ascontiguousarray(states[:, :-1]) if clock < 0 else states
        for basis, is_used in zip(distinct.values(), uses, strict=True):
            if (rows := is_used[stage].nonzero()[0]).size:
                actions = np.zeros(len(rows), np.int64)
                mine = seen if len(rows) == len(seen) else seen.take(rows, axis=0)
                own = feature_map(basis, mine, actions).unpadded(mine, actions)
                _place(own, basis.active or basis.size, bool(basis.active), rows, stage, edges, phi)
        return phi

    dimension = own and own + (clock < 0)
    joined = Basis(features, int(edges[-1]), active=active, dimension=dimension, batched=True)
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
def _place(
    own: Any, count: int, sparse: bool, rows: Any, stage: Any, edges: Any, phi: np.ndarray
) -> None:
    """Write a part's rows of `count` values to the sparse rows `phi`, which zeros fill up."""
    active = phi.shape[1] // 2
    for i in range(len(rows)):
        row, first = phi[rows[i]], edges[stage[rows[i]]]
        for k in range(active):
            row[k] = own[i, k] if k < count else 0.0
            row[active + k] = first + (0 if k >= count else own[i, count + k] if sparse else k)

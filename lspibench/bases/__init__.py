"""Bases. Each is a function of its settings, written as a user's own would be."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from ..common.arguments import Bounds
from ..common.errors import InputError
from ..kernels.passing import flat, passing
from ..plugins.components import Use, resolve
from .basis import Basis
from .bicycle import bicycle
from .categories import by_category
from .fourier import fourier
from .indicators import tabular, tiles
from .logarithmic import logarithmic
from .noisy_chain import noisy_chain
from .polynomial import polynomial
from .products import products
from .radial import radial
from .rarity import rarity
from .stages import by_stage
from .tetris import tetris
from .transformed import transformed

__all__ = [
    "bicycle",
    "by_category",
    "by_stage",
    "concatenate",
    "fourier",
    "logarithmic",
    "noisy_chain",
    "polynomial",
    "products",
    "radial",
    "rarity",
    "tabular",
    "tetris",
    "tiles",
    "transformed",
]

CATALOGUE: dict[str, Callable[..., Basis]] = {
    f.__name__: f
    for f in (
        bicycle,
        polynomial,
        radial,
        fourier,
        tiles,
        tabular,
        by_category,
        by_stage,
        products,
        rarity,
        logarithmic,
        noisy_chain,
        tetris,
    )
}


def concatenate(parts: list[Annotated[Any, Use(CATALOGUE)]], bounds: Bounds | None = None) -> Basis:
    """The features of several bases, one after another. It is sparse if any of them is.

    Parameters
    ----------
    parts
        A table for each basis, such as `{"use": "fourier", "order": 3}`.
    bounds
        They go to the parts that have none.
    """
    if not isinstance(parts, list | tuple):
        raise InputError(f"concatenate needs a list of bases, not {parts!r:.60}.")
    named = [resolve(part, CATALOGUE) for part in parts]
    bases = [build(part.function, part.settings, bounds) for part in named]
    dimensions = {basis.dimension for basis in bases if basis.dimension}
    if not bases or len(dimensions) > 1 or any(basis.n_actions for basis in bases):
        raise InputError("concatenate needs one or more bases of the state, all of one dimension.")
    if any(basis.batched for basis in bases):
        joined = _joined_batches(bases)
    elif any(basis.active for basis in bases):
        joined = functools.reduce(_joined_sparse, map(_as_sparse, bases))
    else:
        joined = functools.reduce(_joined, bases)
    joined = replace(joined, dimension=max(dimensions, default=None))
    recipe = {"use": "concatenate", "parts": [basis.recipe for basis in bases]}
    return joined.as_built_in(recipe) if all(basis.built_in for basis in bases) else joined


CATALOGUE["concatenate"] = concatenate


def _joined(left: Basis, right: Basis) -> Basis:
    first, second = (passing(part.features, 2, part.parameters) for part in (left, right))
    split, (both, middle) = left.size, _joined_parameters(left, right)

    def features(state: Any, out: np.ndarray, parameters: np.ndarray) -> None:
        first(state, out[:split], parameters)
        second(state, out[split:], parameters[middle:])

    return Basis(features, left.size + right.size, parameters=both)


def _joined_sparse(left: Basis, right: Basis) -> Basis:
    first, second = (passing(part.features, 3, part.parameters) for part in (left, right))
    split, offset, (both, middle) = left.active or 0, left.size, _joined_parameters(left, right)
    active, size = split + (right.active or 0), left.size + right.size

    def features(state: Any, indices: np.ndarray, values: np.ndarray, parameters: Any) -> None:
        first(state, indices[:split], values[:split], parameters)
        second(state, indices[split:], values[split:], parameters[middle:])
        # An index that is out of its own part's range must not land in the other's.
        for k in range(split):
            indices[k] += size - offset if indices[k] >= offset else 0
        for k in range(split, active):
            indices[k] += offset if indices[k] >= 0 else 0

    return Basis(features, size, active=active, parameters=both)


def _joined_batches(bases: list[Basis]) -> Basis:
    def features(states: np.ndarray) -> np.ndarray:
        return np.hstack([basis(states) for basis in bases])

    return transformed(features, sum(basis.size for basis in bases))


def _joined_parameters(left: Basis, right: Basis) -> tuple[np.ndarray, int]:
    """The flat parameters of both, and the position at which those of the second begin."""
    first = flat(left.parameters)
    return np.concatenate([first, flat(right.parameters)]), len(first)


def _as_sparse(basis: Basis) -> Basis:
    dense, size = passing(basis.features, 2, basis.parameters), basis.size

    def features(state: Any, indices: np.ndarray, values: np.ndarray, parameters: Any) -> None:
        dense(state, values, parameters)
        for j in range(size):
            indices[j] = j

    if basis.active:
        return basis
    return Basis(features, size, active=size, parameters=flat(basis.parameters))


def build(factory: Callable[..., Any], settings: Mapping[str, Any], bounds: Any) -> Basis:
    """Call a factory, passing on a domain's `bounds` if it takes them and has none."""
    wanted = "bounds" in inspect.signature(factory).parameters and settings.get("bounds") is None
    basis = factory(**{**settings, **({"bounds": bounds} if wanted else {})})
    if not isinstance(basis, Basis):
        raise InputError(f"A basis's function must return an lb.Basis, not {basis!r:.60}.")
    return basis


def from_recipe(recipe: Mapping[str, Any]) -> Basis:
    """The built-in basis that `Basis.recipe` describes. It never loads a plug-in."""
    settings = dict(recipe)
    name = settings.pop("use", None)
    if not isinstance(name, str) or name not in CATALOGUE:
        raise InputError(f"{name!r} is not a built-in basis.")
    if name == "concatenate":
        return concatenate([from_recipe(part) for part in settings.get("parts", ())])
    return CATALOGUE[name](**settings)

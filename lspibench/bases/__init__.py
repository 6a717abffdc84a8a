"""Bases. Each is a function of its settings, written as a user's own would be."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from ..common.arguments import Bounds
from ..common.errors import InputError
from ..core.basis import Basis
from ..plugins.components import Component, Use, resolve
from .bicycle import bicycle
from .fourier import fourier
from .indicators import tabular, tiles
from .polynomial import polynomial
from .radial import radial

__all__ = ["bicycle", "concatenate", "fourier", "polynomial", "radial", "tabular", "tiles"]

CATALOGUE: dict[str, Callable[..., Basis]] = {
    f.__name__: f for f in (bicycle, polynomial, radial, fourier, tiles, tabular)
}


def concatenate(
    parts: list[Annotated[Component, Use(CATALOGUE)]], bounds: Bounds | None = None
) -> Basis:
    """The features of several bases, one after another. `bounds` go to those that have none."""
    named = [resolve(part, CATALOGUE) for part in parts]
    bases = [build(part.function, part.settings, bounds) for part in named]
    dimensions = {basis.dimension for basis in bases} - {None}
    if not bases or len(dimensions) > 1 or any(basis.n_actions for basis in bases):
        raise InputError("concatenate needs one or more bases of the state, all of one dimension.")
    recipes = [basis.recipe for basis in bases]
    return replace(
        functools.reduce(_joined, bases),
        dimension=max(dimensions, default=None),  # type: ignore[type-var]
        recipe={"use": "concatenate", "parts": recipes} if all(recipes) else None,
    )


CATALOGUE["concatenate"] = concatenate


def _joined(left: Basis, right: Basis) -> Basis:
    first, second, split = left.features, right.features, left.size

    def features(state: tuple[float, ...], out: np.ndarray) -> None:
        first(state, out[:split])
        second(state, out[split:])

    return Basis(features, left.size + right.size)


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
        return concatenate([from_recipe(part) for part in settings.get("parts", ())])  # type: ignore[misc]
    return CATALOGUE[name](**settings)

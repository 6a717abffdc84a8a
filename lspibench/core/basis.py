"""A linear architecture: Q(s, a) = phi(s, a) . w (Lagoudakis and Parr 2003, 5)."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ParamSpec

import numpy as np
from numpy.typing import ArrayLike
from pydantic_core import to_jsonable_python

from ..common import limits
from ..common.arguments import checked
from ..common.errors import InputError
from ..plugins import checks

P = ParamSpec("P")
_UNWRITTEN = np.uint64(0x7FF8_0000_0BAD_F00D)  # A NaN that arithmetic does not make.


@dataclass(frozen=True, eq=False)
class Basis:
    """Features of a state, repeated in one block of weights for each action.

    Parameters
    ----------
    features : `(state, out)`, a plain function that fills all `size` items of `out`
    size : the number of features
    dimension : the length of the states that it is for, if it must be a certain length
    n_actions : if given, it is a general basis `features(state, action, out)` of this many
        actions, which share one block of weights
    recipe : the name and settings of a built-in basis
    """

    features: Callable[..., None]
    size: int
    _: KW_ONLY
    dimension: int | None = None
    n_actions: int | None = None
    recipe: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        checks.check_function("features", self.features)
        for name in ("size", "n_actions"):
            if (value := getattr(self, name)) is not None or name == "size":
                if not isinstance(value, int | np.integer) or value < 1:
                    raise InputError(f"{name} must be a whole number from 1, not {value!r}.")
                limits.check(int(value), limits.WEIGHTS, f"as a basis's {name}", f"Lower {name}.")
                vars(self)[name] = int(value)

    def __call__(self, states: ArrayLike, actions: ArrayLike = 0) -> np.ndarray:
        """The features, one row per state. Only a general basis reads `actions`."""
        from ..kernels.features import FeatureMap

        states = self.as_states(states)
        actions = np.broadcast_to(actions, len(states))
        return FeatureMap(self, states)(states, actions)[:, : self.size]

    def __repr__(self) -> str:
        name = self.recipe["use"] if self.recipe else getattr(self.features, "__qualname__", "")
        return f"Basis({name.partition('.')[0]}, {self.size} features)"

    def blocks(self, n_actions: int) -> int:
        """The number of rows of weights."""
        if self.n_actions not in (None, n_actions):
            raise InputError(f"The basis is for {self.n_actions} actions, not {n_actions}.")
        blocks = 1 if self.n_actions else n_actions
        limits.check(blocks * self.size, limits.WEIGHTS, "weights", "Choose a smaller basis.")
        return blocks

    def as_states(self, states: ArrayLike, dimension: int | None = None) -> np.ndarray:
        """One row per state. A flat list is one state, unless states are single numbers."""
        try:
            array = np.array(states, float, copy=None, order="C", ndmin=1)
        except (TypeError, ValueError):
            raise InputError("States must be a rectangular array of numbers.") from None
        if array.ndim == 1:
            array = array[:, None] if (dimension or self.dimension) == 1 else array[None]
        if array.ndim != 2 or not array.size:
            raise InputError(f"States have shape {array.shape}, but must be one row per state.")
        if dimension not in (None, array.shape[1]):
            raise InputError(f"These states have {array.shape[1]} variables, not {dimension}.")
        return array

    def check(self, state: tuple[float, ...]) -> list[np.ndarray]:
        """Try the basis on a state in plain Python. Returns a plug-in's features, by action."""
        if self.dimension not in (None, len(state)):
            raise InputError(
                f"The basis is for states of dimension {self.dimension}, but these have dimension "
                f"{len(state)}. Give it centres or bounds with one entry per state variable."
            )
        if not checks.are_numbers(state):
            raise InputError(f"The state {state} is not finite.")
        tried: list[np.ndarray] = []
        if self.recipe:  # Built-in features are tested already, and slow in plain Python.
            return tried
        for action in np.ndindex(self.n_actions or ()):
            out = np.full(self.size, _UNWRITTEN).view(float)
            checks.call(self.features, state, *action, out)
            for j in np.flatnonzero(~np.isfinite(out))[:1]:
                what = "never written" if out.view(np.uint64)[j] == _UNWRITTEN else out[j]
                problem = f"out[{j}] of {self.size} features is {what} for the state {state}."
                raise checks.fault(self.features, (state, *action, out), problem)
            tried.append(out)
        return tried


def built_in(factory: Callable[P, Basis]) -> Callable[P, Basis]:
    """Validate a factory's arguments, and keep them as the recipe that a policy file stores."""

    @functools.wraps(factory)
    def make(*args: P.args, **kwargs: P.kwargs) -> Basis:
        call = inspect.signature(factory).bind(*args, **kwargs)
        call.apply_defaults()
        recipe = {"use": factory.__name__, **to_jsonable_python(call.arguments)}
        basis = factory(*args, **kwargs)
        # A plug-in that calls these features is signed with the recipe, which outlasts their code.
        vars(basis.features)["recipe"] = recipe
        return replace(basis, recipe=recipe)

    return checked(make)


def check_size(size: float, setting: str) -> None:
    """Refuse a basis before its tables are made."""
    count = f"{size:,.0f}" if size < 1e15 else "over 1e15"
    if size > limits.WEIGHTS:
        raise InputError(
            f"The basis would have {count} features, past the limit of {limits.WEIGHTS:,} "
            f"weights: A alone would take {8e-9 * min(size, 1e15) ** 2:,.0f} GB or more. "
            f"Lower {setting}."
        )


def extent(bounds: list[tuple[float, float]] | None) -> tuple[np.ndarray, np.ndarray]:
    """The low end and the width of each state variable. A constant one counts as 1 wide."""
    if bounds is None:
        raise InputError(
            "This basis needs bounds, a (low, high) for each state variable. Give them to the "
            "basis, or declare them in the domain."
        )
    low, high = np.array(bounds, float).T
    return low.copy(), np.where(high > low, high - low, 1.0)


def per_variable(counts: int | list[int], dimension: int, setting: str) -> list[int]:
    """One count for each state variable, from one for all or from a list."""
    if isinstance(counts, list) and len(counts) != dimension:
        raise InputError(f"{setting} has {len(counts)} entries, but states have {dimension}.")
    return counts if isinstance(counts, list) else [counts] * dimension

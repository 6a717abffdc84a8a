"""A linear architecture: Q(s, a) = phi(s, a) . w (Lagoudakis and Parr 2003, 5)."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Hashable, Mapping
from copy import copy
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ParamSpec

import numpy as np
from numpy.typing import ArrayLike
from pydantic_core import to_jsonable_python

from ..common import limits
from ..common.arguments import as_count, check_types, checked
from ..common.arrays import as_array
from ..common.compiling import is_compiling
from ..common.errors import InputError
from ..core.forms import Form, are_whole
from ..core.states import as_states
from ..jit import Memo, packs
from ..kernels.features import feature_map, row_width
from ..plugins import checks
from ..plugins.bytecode import digest
from ..plugins.fingerprint import kernel_fingerprint
from ..plugins.parameters import as_parameters, bind

P = ParamSpec("P")
# The bits of a NaN that no arithmetic produces, which mark a feature that was never written.
_UNWRITTEN = np.uint64(0x7FF8_0000_0BAD_F00D)
_NO_INDEX = np.iinfo(np.int64).min
# A library is asked for about _BATCH features at once. Its calls are slow to start, so each has at
# least _FEWEST states.
_BATCH, _FEWEST = 2**17, 256


@dataclass(frozen=True, eq=False)
class Basis:
    """Features of a state, repeated in one block of weights for each action.

    Parameters
    ----------
    features
        A plain function `(state, out)` that fills all `size` items of `out`.
    size
        The number of features.
    active
        If given, it is a sparse basis `features(state, indices, values)`, which writes this many
        pairs. All other features are zero, and values with the same index add up.
    dimension
        The length of the states that it is for, if it must be a certain length.
    n_actions
        If given, it is a general basis `features(state, action, ...)` of this many actions, which
        share one block of weights.
    together
        A general basis whose actions share work is `features(state, wanted, out)`. It fills the
        column `out[:, action]` wherever `wanted[action]` is not 0, and may write to the others.
    known
        Weights that need no learning, by feature of a general basis. Learners hold them
        fixed: 1 for a feature that is the reward, and 0 for one that flags the end.
    parameters
        An array of numbers, which `features` is passed if its last parameter has this name. Other
        values of the same shape need no new compilation.
    batched
        `features` is ordinary Python from many states to a row of features for each, as in
        `lb.bases.transformed`. It is never compiled. With `active`, a row has that many values and
        then their indices.
    fallback
        The feature of a sparse basis that stands for every state that it does not know. A policy
        warns when it acts in such a state.
    form
        How it takes a state. By default as the domain gives it.
    """

    features: Callable[..., Any]
    size: int
    _: KW_ONLY
    active: int | None = None
    dimension: int | None = None
    n_actions: int | None = None
    together: bool = False
    known: Mapping[int, float] = field(default_factory=dict)
    parameters: Any = None
    batched: bool = False
    fallback: int | None = None
    form: Form | None = None
    # These two are not arguments, so a changed copy of a built-in basis does not pass for it.
    built_in: bool = field(default=False, init=False)  # It is tested, so kernels need not check it.
    recipe: Mapping[str, Any] | None = field(default=None, init=False)  # For a policy file.

    def __post_init__(self) -> None:
        if not (self.batched and callable(self.features)):
            checks.check_function("features", self.features)
        parameters = as_parameters(self.parameters, [self.features])
        vars(self).update(features=bind(self.features, parameters), parameters=parameters)
        vars(self)["size"] = as_count("size", self.size)
        for name in ("active", "dimension", "n_actions"):
            if getattr(self, name) is not None:
                vars(self)[name] = as_count(name, getattr(self, name))
        check_types(
            form=(self.form, Form), together=(self.together, bool), batched=(self.batched, bool)
        )
        if self.batched and self.n_actions:
            raise InputError("A batched basis is of the state alone.")
        if self.fallback is not None and not (self.active and self.fallback in range(self.size)):
            raise InputError(f"fallback must be a feature below {self.size}, of a sparse basis.")
        check_size(self.size, "size", sparse=bool(self.active))
        limits.check(self.active or 0, limits.ACTIVE, "active features", "Lower active.")
        limits.check(self.n_actions or 0, limits.ACTIONS, "actions", "Lower n_actions.")
        self._check_general_settings()

    def _check_general_settings(self) -> None:
        if self.together:
            if self.active or not self.n_actions:
                raise InputError("together is for a dense basis with n_actions.")
            numbers = self.size * packs.padded(self.n_actions)
            limits.check(numbers, limits.TOGETHER, "features of all actions", "Drop together.")
        indices = range(self.size if self.n_actions else 0)
        if not isinstance(self.known, Mapping) or not all(j in indices for j in self.known):
            raise InputError(
                f"known maps features below {self.size} to weights, and needs n_actions."
            )
        weights = as_array("known", list(self.known.values()), (len(self.known),))
        vars(self)["known"] = dict(zip(map(int, self.known), weights.tolist(), strict=True))

    def __call__(self, states: ArrayLike, actions: ArrayLike | None = None) -> np.ndarray:
        """The features, one row per state.

        Parameters
        ----------
        states
            (n, dimension)
        actions
            One for each state, or one for all. Only a general basis needs them.
        """
        rows, chosen = self._arguments(states, actions)
        if self.active:
            remedy = "Use basis.matrix(states)."
            limits.check(len(rows) * self.size, limits.STORED_FEATURES, "features", remedy)
        phi = feature_map(self, rows, chosen).unpadded(rows, chosen)
        if not (active := self.active):
            return phi[:, : self.size]
        places = phi[:, active : 2 * active].astype(int) + self.size * np.arange(len(phi))[:, None]
        sums = np.bincount(places.ravel(), phi[:, :active].ravel(), len(phi) * self.size)
        return sums.reshape(-1, self.size)

    def matrix(self, states: ArrayLike, actions: ArrayLike | None = None) -> Any:
        """The features of `states` and `actions`, as a SciPy `csr_array` if the basis is sparse."""
        if not self.active:
            return self(states, actions)
        rows, chosen = self._arguments(states, actions)
        return feature_map(self, rows, chosen).matrix(rows, chosen)

    def _arguments(
        self, states: ArrayLike, actions: ArrayLike | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The states as rows, and an action for each."""
        rows = as_states(states, 1 if self.dimension == 1 else None)
        if not self.n_actions:
            return rows, np.zeros(len(rows), np.int64)
        if actions is None:
            raise InputError(
                "The features of a general basis depend on the action. Pass actions too, as in "
                "basis(states, actions)."
            )
        chosen = np.asarray(actions)
        known = chosen.size and chosen.dtype.kind in "biuf" and are_whole(chosen.astype(float))
        known = known and chosen.min() >= 0 and chosen.max() < self.n_actions
        if not known or chosen.shape not in ((), (1,), (len(rows),)):
            raise InputError(f"actions must be one for each state, each below {self.n_actions}.")
        return rows, np.full(len(rows), chosen, np.int64)

    @functools.cached_property
    def key(self) -> Hashable:
        """Two bases share it only if they are one, or are built in with the same settings."""
        return digest(self.recipe) if self.built_in else self.memo

    @functools.cached_property
    def memo(self) -> Memo:
        """Its kernels."""
        return Memo()

    def __repr__(self) -> str:
        name = self.recipe["use"] if self.recipe else getattr(self.features, "__qualname__", "")
        active = f", {self.active} active" if self.active else ""
        return f"Basis({name.partition('.')[0]}, {self.size} features{active})"

    @property
    def is_compiled(self) -> bool:
        """Whether it runs inside kernels now. A built-in basis does even while debugging."""
        return not self.batched and (self.built_in or is_compiling())

    def blocks(self, n_actions: int) -> int:
        """The number of rows of weights."""
        if self.n_actions not in (None, n_actions):
            raise InputError(f"The basis is for {self.n_actions} actions, not {n_actions}.")
        blocks = 1 if self.n_actions else n_actions
        limit = limits.SPARSE_WEIGHTS if self.active else limits.WEIGHTS
        limits.check(blocks * self.size, limit, "weights", "Choose a smaller basis.")
        return blocks

    def taking(self, form: Form | None) -> Basis:
        """This basis, remembering the form of a domain's states for calls that have no domain."""
        if self.built_in or self.batched or self.form or form in (None, Form()):
            return self
        return replace(self, form=form)

    def is_same(self, other: Basis) -> bool:
        """Whether the two have the same features, even if each was made by a call of its own."""
        mine, theirs = (kernel_fingerprint((basis.features, basis.size)) for basis in (self, other))
        return mine == theirs

    def as_built_in(self, recipe: Mapping[str, Any]) -> Basis:
        """This basis as the built-in one that `recipe` names, with its settings."""
        basis = copy(self)
        vars(basis).update(built_in=True, recipe=recipe, memo=Memo())
        vars(basis).pop("key", None)
        return basis

    def check_dimension(self, dimension: int) -> None:
        if self.dimension not in (None, dimension):
            raise InputError(
                f"The basis is for states of dimension {self.dimension}, but these have dimension "
                f"{dimension}. Give it centres or bounds with one entry per state variable."
            )

    def rows_in_python(self, states: np.ndarray, actions: np.ndarray, form: Form) -> np.ndarray:
        """`in_python` for many states, each with its action."""
        if not self.batched:
            return np.array(
                [self.in_python(*row, form) for row in zip(states, actions, strict=True)]
            )
        if self.built_in:  # It leaves the states alone, and gives a new array of finite numbers.
            phi: np.ndarray = self.features(states)
            return phi
        # A library may write to its argument or reuse its result, so both are copied. That costs
        # little while they are in the cache.
        width = row_width(self)
        if len(states) > (length := max(_BATCH // width, _FEWEST)):
            out = np.empty((len(states), width))
            for part in (slice(first, first + length) for first in range(0, len(states), length)):
                out[part] = self.rows_in_python(states[part], actions[part], form)
            return out
        result = checks.call(self.features, states.copy())
        dense = result.toarray() if hasattr(result, "toarray") else result
        try:
            out = as_array("its result", dense, (len(states), width))
        except InputError as error:
            place = f"{checks.start_of(self.features):.150}, for {len(states):,} states"
            raise InputError(f"{place}: {error}") from None
        indices = out[:, self.active :]
        if self.active and not (
            are_whole(indices) and 0 <= indices.min() <= indices.max() < self.size
        ):
            raise InputError(f"The basis must give indices from 0 to {self.size - 1}.")
        return out

    def in_python(self, state: np.ndarray, action: int, form: Form) -> np.ndarray:
        """One row of features as kernels hold it, from plain Python, or an error with the line."""
        if self.batched:
            return self.rows_in_python(state[None], np.array([action]), form)[0]
        columns = packs.padded(self.n_actions or 0) if self.together else 1
        out = np.full((self.active or self.size, columns), _UNWRITTEN).view(float)
        values = out[:, action if self.together else 0]
        indices = np.full(self.active or 0, _NO_INDEX)

        def arguments() -> tuple[Any, ...]:
            if self.together:
                return form.spell(state), (np.arange(columns) == action).astype(float), out
            given = (form.spell(state), int(action)) if self.n_actions else (form.spell(state),)
            return (*given, indices, values) if self.active else (*given, values)

        checks.call(self.features, *arguments())
        outside = (indices < 0) | (indices >= self.size)
        if not np.isfinite(values).all():
            j, name = np.isfinite(values).argmin(), "values" if self.active else "out"
            what = "never written" if values.view(np.uint64)[j] == _UNWRITTEN else values[j]
            place = f"{j}, {action}" if self.together else j
            problem = f"{name}[{place}] of {len(values)} features is {what}"
        elif outside.any():
            j = outside.argmax()
            what = "never written" if indices[j] == _NO_INDEX else indices[j]
            problem = f"indices[{j}] must be from 0 to {self.size - 1}, but is {what}"
        else:
            return np.concatenate([values, indices])
        problem += f" for the state {form.spell(state)}."
        raise checks.fault(self.features, arguments(), problem)


def built_in(factory: Callable[P, Basis]) -> Callable[P, Basis]:
    """Validate a factory's arguments, and keep them as the recipe that a policy file stores."""

    @functools.wraps(factory)
    def make(*args: P.args, **kwargs: P.kwargs) -> Basis:
        call = inspect.signature(factory).bind(*args, **kwargs)
        call.apply_defaults()
        recipe = {"use": factory.__name__, **to_jsonable_python(call.arguments)}
        return factory(*args, **kwargs).as_built_in(recipe)

    return checked(make)


def check_size(size: float, setting: str, sparse: bool = False) -> None:
    """Refuse a basis before its tables are made."""
    if sparse:
        limits.check(size, limits.SPARSE_WEIGHTS, "features", f"Lower {setting}.")
    else:
        remedy = f"Lower {setting}, or use a sparse basis, such as tiles."
        limits.check(size, limits.WEIGHTS, "features", remedy)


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

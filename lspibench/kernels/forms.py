"""The forms in which a user's functions take a state.

Kernels and `Samples` hold every state as a row of floats. It is converted at each call of a user's
function, and the state that the function returns is converted back.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..common import limits
from ..common.errors import InputError
from ..jit.primitives import load, store
from ..plugins.checks import WrongType

T = TypeVar("T")
_WHOLE = float(limits.WHOLE)


class Form(NamedTuple):
    """A state is a tuple or an `array`, of floats or of `whole` numbers."""

    array: bool = False
    whole: bool = False

    def spell(self, state: Iterable[float]) -> Any:
        """A row of floats in this form, for a call in plain Python."""
        values = np.array(state, np.int64 if self.whole else float)
        return values if self.array else tuple(values.tolist())

    def show(self, state: Iterable[float]) -> tuple[float, ...]:
        """A state for a message: a tuple, which prints every digit."""
        return tuple(int(x) if self.whole and x % 1 == 0 else float(x) for x in state)


def form_of(state: Any) -> Form:
    """The form of a state that a user's function returned."""
    return Form(isinstance(state, np.ndarray), np.asarray(state).dtype.kind in "biu")


def are_whole(states: np.ndarray) -> bool:
    return bool((states == np.floor(states)).all()) and max(states.max(), -states.min()) <= _WHOLE


def in_first_form(attempt: Callable[[Form], T], *states: np.ndarray) -> T:
    """`attempt(form)` for the first form that works, where no domain says which is meant."""
    errors = []
    for form in (Form(), Form(whole=True), Form(array=True), Form(array=True, whole=True)):
        if not form.whole or all(map(are_whole, states)):
            try:
                return attempt(form)
            except InputError as error:
                errors.append(error)
    # A function that fails on the type of its state was written for another form.
    raise next((error for error in errors if not isinstance(error, WrongType)), errors[0])


def make_spell(form: Form, dimension: int) -> Callable[[np.ndarray, np.ndarray], Any]:
    """`spell(row, scratch)`: the row in this form. An array is a copy that lives in `scratch`."""

    def float_tuple(row: np.ndarray, scratch: np.ndarray) -> tuple[float, ...]:
        return load(row, dimension)

    def float_array(row: np.ndarray, scratch: np.ndarray) -> np.ndarray:
        for d in range(dimension):
            scratch[d] = row[d]
        return scratch

    def whole_array(row: np.ndarray, scratch: np.ndarray) -> np.ndarray:
        state = scratch.view(np.int64)
        for d in range(dimension):
            state[d] = int(row[d])
        return state

    def whole_tuple(row: np.ndarray, scratch: np.ndarray) -> tuple[float, ...]:
        return load(whole_array(row, scratch), dimension)

    if form.array:
        return whole_array if form.whole else float_array
    return whole_tuple if form.whole else float_tuple


def make_keep(form: Form, dimension: int) -> Callable[[np.ndarray, Any], None]:
    """`keep(row, state)` writes a state to a row. One that does not fit the form becomes NaN."""

    def keep_array(row: np.ndarray, state: np.ndarray) -> None:
        for d in range(dimension):
            row[d] = state[d] if len(state) == dimension else math.nan

    copy: Callable[[np.ndarray, Any], None] = keep_array if form.array else store

    def keep_whole(row: np.ndarray, state: Any) -> None:
        copy(row, state)
        for d in range(dimension):
            exact = (abs(row[d]) < _WHOLE) & (row[d] == np.floor(row[d]))
            row[d] = row[d] if exact else math.nan

    return keep_whole if form.whole else copy

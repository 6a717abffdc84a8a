"""Converting a row of floats to the form that a user's function takes, and its result back."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..common import limits
from ..common.errors import InputError
from ..core.forms import Form, are_whole
from ..jit.primitives import load, store
from ..plugins.checks import WrongType

T = TypeVar("T")
_WHOLE = float(limits.WHOLE)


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

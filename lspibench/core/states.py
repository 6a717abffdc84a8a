"""States as arrays of numbers, whatever they were given as."""

from collections.abc import Sequence
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import ArrayLike

from ..common.errors import InputError

# For each state variable, the labels that its values 0, 1, ... stand for. A quantity has none.
StateLabels = Sequence[Sequence[str]]


def as_states(
    states: ArrayLike, dimension: int | None = None, labels: StateLabels = ()
) -> np.ndarray:
    """One row of floats per state. A flat list is one state, unless `dimension` is 1.

    A variable that has `labels` may be given by its label, or by that label's number.
    """
    dimension = len(labels) or dimension
    try:
        array = np.array(states, object if any(labels) else float, copy=None, order="C", ndmin=1)
        if array.ndim == 1:
            array = array[:, None] if dimension == 1 else array[None]
        if array.ndim != 2 or not array.size:
            raise InputError(f"States have shape {array.shape}, but must be one row per state.")
        if dimension not in (None, array.shape[1]):
            raise InputError(f"These states have {array.shape[1]} variables, not {dimension}.")
        if any(labels):
            array = np.column_stack([*map(_numbered, array.T, labels)])
    except InputError:
        raise
    except (TypeError, ValueError):
        raise InputError("States must be a rectangular array of numbers.") from None
    if np.count_nonzero(np.isfinite(array)) < array.size:  # For one state, `all` is slower.
        row = np.isfinite(array).all(axis=1).argmin()
        raise InputError(f"The state {tuple(array[row].tolist())} is not finite.")
    return array


def as_legal(legal: ArrayLike | None, count: int, n_actions: int) -> np.ndarray | None:
    """A row of flags for each of `count` states, each with a legal action."""
    if legal is None:
        return None
    try:
        flags = np.array(legal, copy=None, ndmin=2)
    except ValueError:
        flags = np.empty(0)
    are_flags = flags.dtype == bool or ((flags == 0) | (flags == 1)).all()
    if flags.shape != (count, n_actions) or not are_flags:
        raise InputError(f"legal must have {n_actions} flags for each of the {count} states.")
    flags = np.ascontiguousarray(flags, bool)
    some = flags @ np.ones(n_actions, bool)  # Along short rows, `any` is several times slower.
    if np.count_nonzero(some) < count:
        raise InputError(f"legal[{some.argmin()}] has no legal action.")
    return flags


def check_labels(labels: StateLabels) -> tuple[tuple[str, ...], ...]:
    """The labels as tuples, or none at all if no variable has any."""
    for known in labels if np.iterable(labels) else [None]:
        listed = np.iterable(known) and not isinstance(known, str)
        texts = listed and all(isinstance(label, str) for label in known)
        if not texts or len(set(known)) < len(known):
            raise InputError("state_labels must hold a list of distinct texts for each variable.")
    checked = tuple(tuple(map(str, known)) for known in labels)
    return checked if any(checked) else ()


def _numbered(values: np.ndarray, known: Sequence[str]) -> np.ndarray:
    """One variable's values as floats, with each label replaced by its number."""
    if not known:
        return values.astype(float)
    numbers: dict[Any, int] = {number: number for number in range(len(known))}
    # A text may be spelt with composed or with combining accents, and is the same label.
    for form in ("NFD", "NFC"):
        numbers.update({normalize(form, label): number for number, label in enumerate(known)})
    numbers.update({label: number for number, label in enumerate(known)})
    try:
        return np.array([numbers[value] for value in values], float)
    except KeyError as error:
        examples = ", ".join(map(repr, known[:5]))
        raise InputError(
            f"The state {error} is not among the {len(known):,} known labels, such as {examples}."
        ) from None


def number_rows(array: np.ndarray) -> np.ndarray:
    """A number from 0 for each row, equal for equal rows and in their sorted order."""
    numbers = _ranks(array[:, 0])
    for column in array.T[1:]:
        ranks = _ranks(column)
        numbers = _ranks(numbers * (ranks.max() + 1) + ranks) if numbers.any() else ranks
    return numbers


def first_of_each(numbers: np.ndarray) -> np.ndarray:
    """Where each of the numbers 0, 1, ... first occurs."""
    firsts = np.full(numbers.max() + 1, len(numbers))
    np.minimum.at(firsts, numbers, np.arange(len(numbers)))
    return firsts


def _ranks(values: np.ndarray) -> np.ndarray:
    """Each value's position among the distinct ones. Ids are counted, which beats sorting them."""
    low, high = float(values.min()), float(values.max())
    if max(-low, high) <= 4 * len(values) and ((ids := values.astype(np.int64)) == values).all():
        ids -= int(low)
        return (np.cumsum(np.bincount(ids) > 0) - 1).take(ids)
    return np.unique(values, return_inverse=True)[1]

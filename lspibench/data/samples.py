"""A batch of transitions."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import limits
from ..errors import InputError

_FLAGS = ("terminated", "second_terminated")
_STATES = ("states", "next_states", "second_states")
_COLUMNS = (*_STATES, *_FLAGS, "actions", "rewards", "episodes", "weights")


@dataclass(eq=False, repr=False)
class Samples:
    """Transitions (s, a, r, s'), one per row.

    Parameters
    ----------
    states, next_states : (n, dimension), or (n,) for states of one number
    actions : (n,) indices from 0
    rewards : (n,)
    terminated : (n,) flags. Only these stop the bootstrap; a time limit does not.
    episodes : (n,) whole numbers that are equal within an episode, whose rows are in order
    weights : (n,) how much each row counts
    second_states, second_terminated : an independent second successor of each (s, a)
    action_labels : what each action is called. Its length is the number of actions.
    state_names : what each column of a state is called
    symmetry, model : the `Symmetry` and the `MDP` of the samples' domain, if it declares them
    reading : sentences that say how a log was read, and which of its rows could not be used
    """

    states: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_states: np.ndarray
    terminated: np.ndarray
    _: KW_ONLY
    episodes: np.ndarray | None = None
    weights: np.ndarray | None = None
    second_states: np.ndarray | None = None
    second_terminated: np.ndarray | None = None
    action_labels: Sequence[Any] = field(default=())
    state_names: Sequence[str] = field(default=())
    symmetry: Any = None
    model: Any = None
    reading: Sequence[str] = field(default=())

    def __post_init__(self) -> None:
        for name, values in self._columns().items():
            setattr(self, name, _column(name, values))
        if not len(self):
            raise InputError("There are no samples.")
        for name, values in self._columns().items():
            shape = self.states.shape if name in _STATES else (len(self),)
            if values.shape != shape:
                raise InputError(f"{name} has shape {values.shape}, but states call for {shape}.")
        if self.second_states is not None and self.second_terminated is None:
            raise InputError("second_states need second_terminated.")
        used = int(self.actions.max()) + 1
        limits.check(used, limits.WEIGHTS, "actions", "Actions are indices from 0.")
        self.action_labels = tuple(self.action_labels) or tuple(range(used))
        if used > self.n_actions:
            raise InputError(f"actions holds {used - 1}, but there are {self.n_actions} labels.")
        self.state_names = tuple(self.state_names)
        if len(self.state_names) not in (0, self.states.shape[1]):
            raise InputError(f"state_names must name all {self.states.shape[1]} state variables.")

    @property
    def n_actions(self) -> int:
        return len(self.action_labels)

    def __len__(self) -> int:
        return len(self.states)

    def __getitem__(self, rows: slice | ArrayLike) -> "Samples":
        """The samples in a slice, an index array or a mask."""
        return replace(self, **{name: values[rows] for name, values in self._columns().items()})

    def __repr__(self) -> str:
        return (
            f"Samples({len(self):,} transitions, {self.terminated.sum():,} terminal, "
            f"{self.states.shape[1]} state variables, {self.n_actions} actions)"
        )

    def counts(self, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        """How much each of `rows` counts: its weight, or 1."""
        weights = np.broadcast_to(1.0, len(self)) if self.weights is None else self.weights
        return np.array(weights[rows])

    def bounds(self) -> np.ndarray:
        """The lowest and highest value of each state variable, one pair per row."""
        both = self.states, self.next_states
        low, high = np.minimum(*(s.min(0) for s in both)), np.maximum(*(s.max(0) for s in both))
        return np.column_stack([low, high])

    def continues(self) -> np.ndarray:
        """For each row, whether it takes up where the row before it ended."""
        joined = (self.states[1:] == self.next_states[:-1]).all(axis=1) & ~self.terminated[:-1]
        if self.episodes is not None:
            joined &= self.episodes[1:] == self.episodes[:-1]
        return np.concatenate([[False], joined])

    def episode_index(self) -> np.ndarray:
        """Each row's episode, counted from 0. Without `episodes`, an unbroken run is one."""
        if self.episodes is None:
            return np.cumsum(~self.continues()) - 1
        steps = np.diff(self.episodes, prepend=self.episodes[0])
        if steps.min() >= 0:  # In order, as they nearly always are: no sort is needed.
            return np.cumsum(steps > 0)
        return np.unique(self.episodes, return_inverse=True)[1]

    def _columns(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _COLUMNS if getattr(self, name) is not None}


def _column(name: str, values: ArrayLike) -> np.ndarray:
    """Convert one column, refusing what the conversion would change."""
    try:
        array = np.atleast_1d(values)
        array = array if array.dtype.kind in "biuf" else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}") from None
    if name in _FLAGS:
        good, rule, dtype = (array == 0) | (array == 1), "true or false", "?"
    elif name in ("actions", "episodes"):
        good = np.isfinite(array) & (array >= 0) & (array == np.floor(array))
        rule, dtype = "a whole number from 0", "i8"
    elif name == "weights":
        good, rule, dtype = np.isfinite(array) & (array >= 0), "finite and not negative", "f8"
    else:
        good, rule, dtype = np.isfinite(array), "finite", "f8"
    if not good.all():
        row = np.argwhere(~good)[0][0]
        raise InputError(f"{name}[{row}] is {array[row]}, but must be {rule}.")
    if name in _STATES and array.ndim > 2:
        raise InputError(f"{name} has shape {array.shape}, but must have one row per sample.")
    return np.ascontiguousarray(
        array[:, None] if name in _STATES and array.ndim == 1 else array, dtype
    )

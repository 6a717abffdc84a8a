"""A batch of transitions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..common import limits
from ..common.arguments import check_types
from ..common.errors import InputError
from .forms import Form, are_whole
from .mdp import MDP
from .states import StateLabels, check_labels
from .symmetry import Symmetry

_FOLD = 128  # `bounds` reduces this many rows of states at a time.
_STATES = ("states", "next_states", "second_states")
_FLAGS = ("terminated", "second_terminated")
_MASKS = ("legal", "next_legal", "second_legal")
_NUMBERS = ("actions", "rewards", "episodes", "weights", "probabilities")
_COLUMNS = (*_STATES, *_FLAGS, *_MASKS, *_NUMBERS)


@dataclass(eq=False, repr=False, init=False)
class Samples:
    """Transitions (s, a, r, s'), one per row.

    Parameters
    ----------
    states, next_states
        (n, dimension), or (n,) for states of one number. Held as floats.
    actions
        (n,) indices from 0.
    rewards
        (n,)
    terminated
        (n,) flags. Only these stop the bootstrap; a time limit does not.
    episodes
        (n,) whole numbers that are equal within an episode, whose rows are in order.
    weights
        (n,) how much each row counts.
    legal, next_legal
        (n, actions) flags of the actions that may be taken in each state and next state. `legal`
        needs `next_legal`, whose rows after a terminal step are never read.
    probabilities
        (n,) the chance with which the behaviour took each action.
    second_states, second_terminated, second_legal
        An independent second successor of each (s, a).
    action_labels
        What each action is called. Its length is the number of actions.
    state_names
        What each column of a state is called.
    state_labels
        For each column of a state, the texts that its values 0, 1, ... stand for, or nothing if it
        is a quantity.
    form, symmetry, model
        How the samples' domain spells a state, its `Symmetry` and its `MDP`.
    costs
        Whether the rewards are costs with their sign turned, so that values are shown as costs.
    reading
        Sentences that say how a log was read, and which of its rows could not be used.
    """

    states: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_states: np.ndarray
    terminated: np.ndarray
    episodes: np.ndarray | None
    weights: np.ndarray | None
    legal: np.ndarray | None
    next_legal: np.ndarray | None
    probabilities: np.ndarray | None
    second_states: np.ndarray | None
    second_terminated: np.ndarray | None
    second_legal: np.ndarray | None
    action_labels: Sequence[Any]
    state_names: Sequence[str]
    state_labels: StateLabels
    form: Form | None
    symmetry: Symmetry | None
    model: MDP | None
    costs: bool
    reading: Sequence[str]

    # Written out, so that type checkers accept array-likes here and see arrays afterwards.
    def __init__(
        self,
        states: ArrayLike,
        actions: ArrayLike,
        rewards: ArrayLike,
        next_states: ArrayLike,
        terminated: ArrayLike,
        *,
        episodes: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        legal: ArrayLike | None = None,
        next_legal: ArrayLike | None = None,
        probabilities: ArrayLike | None = None,
        second_states: ArrayLike | None = None,
        second_terminated: ArrayLike | None = None,
        second_legal: ArrayLike | None = None,
        action_labels: Iterable[Any] = (),
        state_names: Iterable[str] = (),
        state_labels: StateLabels = (),
        form: Form | None = None,
        symmetry: Symmetry | None = None,
        model: MDP | None = None,
        costs: bool = False,
        reading: Sequence[str] = (),
    ) -> None:
        given = locals()
        required = ("states", "actions", "rewards", "next_states", "terminated")
        for name in _COLUMNS:
            present = name in required or given[name] is not None
            setattr(self, name, _column(name, given[name]) if present else None)
        if not len(self):
            raise InputError("There are no samples.")
        try:
            self.action_labels, self.state_names = tuple(action_labels), tuple(state_names)
            self.state_labels = check_labels(state_labels)
        except TypeError:
            raise InputError("action_labels, state_names and state_labels must be lists.") from None
        check_types(form=(form, Form), symmetry=(symmetry, Symmetry), model=(model, MDP))
        self.form, self.symmetry, self.model, self.reading = form, symmetry, model, reading
        check_types(costs=(costs, bool))
        self.costs = costs
        self._count_actions()
        self._check_shapes()
        self._check_legality()
        if form and form.whole and not all(map(are_whole, self._state_columns())):
            self.form = form._replace(whole=False)  # The states have been changed since.

    @property
    def n_actions(self) -> int:
        return len(self.action_labels)

    def __len__(self) -> int:
        return len(self.states)

    def __getitem__(self, rows: int | slice | ArrayLike) -> Self:
        """The samples at an index, or in a slice, an index array or a mask."""
        chosen: Any = [rows] if isinstance(rows, int | np.integer) else rows
        if (rewards := self.rewards[chosen]).ndim != 1 or not rewards.size:
            raise InputError(
                "There are no samples. Choose them by a flat list of indices or flags."
            )
        if not isinstance(chosen, slice) and np.asarray(chosen).dtype == bool:
            chosen = np.flatnonzero(chosen)
        # Some rows of valid samples are valid, so they are not checked again.
        part = object.__new__(type(self))
        vars(part).update({field.name: getattr(self, field.name) for field in fields(self)})
        for name, values in self._columns().items():
            some = values[chosen] if isinstance(chosen, slice) else values.take(chosen, axis=0)
            setattr(part, name, np.ascontiguousarray(some))
        return part

    def __repr__(self) -> str:
        return (
            f"Samples({len(self):,} transitions, {self.terminated.sum():,} terminal, "
            f"{self.states.shape[1]} state variables, {self.n_actions} actions)"
        )

    @staticmethod
    def concat(sets: Iterable[Samples]) -> Samples:
        """Join sets of one problem. Their episodes are numbered anew, and so kept apart.

        A set without weights counts 1 a row. Probabilities and second successors are kept if every
        set has them.

        Parameters
        ----------
        sets
            A list of `Samples`.
        """
        parts = list(sets) if isinstance(sets, Iterable) and not isinstance(sets, Samples) else []
        if not parts or not all(isinstance(part, Samples) for part in parts):
            raise InputError("concat takes a list of one or more lb.Samples.")
        widest = max(parts, key=lambda part: part.n_actions)
        for part in parts:
            _check_joinable(part, widest)
        tables = [part._columns() for part in parts]
        columns: dict[str, Any] = {
            name: np.concatenate([table[name] for table in tables])
            if all(name in table for table in tables)
            else None
            for name in _COLUMNS
        }
        if any(part.weights is not None for part in parts):
            columns["weights"] = np.concatenate([part.counts() for part in parts])
        episodes = [part.episode_index() for part in parts]
        firsts = np.cumsum([0, *(numbers.max() + 1 for numbers in episodes[:-1])])
        columns["episodes"] = np.concatenate([*map(np.add, episodes, firsts)])
        for name in ("symmetry", "model"):
            same = all(getattr(part, name) is getattr(widest, name) for part in parts)
            columns[name] = getattr(widest, name) if same else None
        facts = {field.name: getattr(widest, field.name) for field in fields(Samples)}
        facts.update(columns, reading=())
        return Samples(**facts)

    def counts(self, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        """How much each of `rows` counts: its weight, or 1."""
        if self.weights is None:
            return np.ones(self.rewards[rows].shape)
        return self.weights[rows].copy()

    def bounds(self) -> np.ndarray:
        """The lowest and highest value of each state variable, one pair per row."""
        whole, parts = len(self) - len(self) % _FOLD, []
        for states in (self.states, self.next_states):
            # NumPy is slow to reduce short rows, so many of them are taken as one.
            folded = states[:whole].reshape(-1, _FOLD, states.shape[1])
            parts += [states[whole:], *([folded.min(axis=0), folded.max(axis=0)] if whole else [])]
        extremes = np.concatenate(parts)
        return np.column_stack([extremes.min(axis=0), extremes.max(axis=0)])

    def continues(self) -> np.ndarray:
        """For each row, whether it takes up where the row before it ended."""
        # NumPy's einsum reduces short rows many times faster than its `any`.
        differ = np.einsum("sv->s", self.states[1:] != self.next_states[:-1])
        joined = ~differ & ~self.terminated[:-1]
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

    def episode_order(self) -> slice | np.ndarray:
        """The rows in an order that has each episode's together. A slice if they are so already."""
        if self.episodes is None or (np.diff(self.episodes) >= 0).all():
            return slice(None)
        _, firsts, index = np.unique(self.episodes, return_index=True, return_inverse=True)
        return np.argsort(firsts[index], kind="stable")

    def by_episode(self) -> Self:
        """The samples in that order, as eligibility traces need them."""
        order = self.episode_order()
        return self if isinstance(order, slice) else self[order]

    def _columns(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in _COLUMNS if getattr(self, name) is not None}

    def _state_columns(self) -> list[np.ndarray]:
        return [values for name, values in self._columns().items() if name in _STATES]

    def _count_actions(self) -> None:
        used = int(self.actions.max()) + 1
        limits.check(used, limits.ACTIONS, "actions", "Actions are indices from 0.")
        if not self.action_labels:
            count = used if self.next_legal is None else max(used, self.next_legal.shape[-1])
            self.action_labels = tuple(range(count))
        if used > self.n_actions:
            raise InputError(f"actions holds {used - 1}, but there are {self.n_actions} labels.")

    def _check_shapes(self) -> None:
        for name, values in self._columns().items():
            shape: tuple[int, ...] = (len(self),)
            if name in _STATES:
                shape = self.states.shape
            elif name in _MASKS:
                shape = len(self), self.n_actions
            if values.shape != shape:
                raise InputError(f"{name} has shape {values.shape}, but must have shape {shape}.")
        if self.second_states is not None and self.second_terminated is None:
            raise InputError("second_states need second_terminated.")
        dimension = self.states.shape[1]
        for name in ("state_names", "state_labels"):
            if len(getattr(self, name)) not in (0, dimension):
                raise InputError(f"{name} must name all {dimension} state variables.")

    def _check_legality(self) -> None:
        if self.next_legal is None:
            if self.legal is not None:
                raise InputError("legal needs next_legal: learners maximise over next states.")
            return
        if self.legal is not None:
            illegal = ~self.legal[np.arange(len(self)), self.actions]
            if illegal.any():
                row = illegal.argmax()
                raise InputError(f"actions[{row}] is {self.actions[row]}, which is not legal.")
        if self.second_states is not None and self.second_legal is None:
            raise InputError("With next_legal, second_states need second_legal.")
        for name, ended in (
            ("next_legal", self.terminated),
            ("second_legal", self.second_terminated),
        ):
            if (mask := getattr(self, name)) is not None and ended is not None:
                stuck = ~mask.any(axis=1) & ~ended
                if stuck.any():
                    raise InputError(
                        f"{name}[{stuck.argmax()}] has no legal action, but is not terminal."
                    )


def _check_joinable(part: Samples, widest: Samples) -> None:
    """Refuse a set whose states or actions mean something else than those of `widest`."""
    differences = {
        "number of state variables": part.states.shape[1] != widest.states.shape[1],
        "state_names": part.state_names and widest.state_names not in ((), part.state_names),
        "costs": part.costs != widest.costs,
        "state_labels": part.state_labels != widest.state_labels,
        "action_labels": part.action_labels != widest.action_labels[: part.n_actions],
        "legal actions": len({s.next_legal is not None and s.n_actions for s in (part, widest)})
        > 1,
    }
    for what, differs in differences.items():
        if differs:
            raise InputError(
                f"These sets of samples cannot be joined: they differ in their {what}."
            )


def _column(name: str, values: ArrayLike) -> np.ndarray:
    """Convert one column, refusing what the conversion would change."""
    try:
        array = np.atleast_1d(values)
        array = array if array.dtype.kind in "biuf" else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}") from None
    if name in (*_FLAGS, *_MASKS):
        good, rule, dtype = (array == 0) | (array == 1), "true or false", "?"
    elif name in ("actions", "episodes"):
        good = np.isfinite(array) & (array >= 0) & (array == np.floor(array))
        rule, dtype = "a whole number from 0", "i8"
    elif name == "weights":
        good, rule, dtype = np.isfinite(array) & (array >= 0), "finite and not negative", "f8"
    elif name == "probabilities":
        good, rule, dtype = (array > 0) & (array <= 1), "above 0 and at most 1", "f8"
    elif name in _STATES and array.dtype.kind in "iu" and array.itemsize == 8:
        good = (array <= limits.WHOLE) & (array >= -limits.WHOLE)
        rule, dtype = "within 2**53 either way, to be held exactly", "f8"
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

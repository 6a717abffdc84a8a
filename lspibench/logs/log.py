"""A log while it is read, and the operations on its rows that several steps share."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ..common.errors import InputError
from .columns import Columns
from .options import LogOptions
from .table import LogTable

ENDS = ("terminated", "truncated", "done")


@dataclass
class Log:
    """A log's table with its cells parsed. Every array has an entry for each row of the table."""

    table: LogTable
    columns: Columns
    options: LogOptions
    layout: str  # The layout's title.
    states: np.ndarray
    next_states: np.ndarray | None  # Those that were logged.
    actions: np.ndarray  # An index in `labels`, or -1 in a closing row, which holds just a state.
    labels: list[Any]
    rewards: np.ndarray
    flags: dict[str, np.ndarray]  # By role.

    stops: np.ndarray  # An environment's record stops after this row.
    last: np.ndarray  # This is the last row of its episode, as far as is known.
    cut_short: np.ndarray  # Logging may have stopped here, in mid-episode.
    gaps: np.ndarray  # The row of the following step is missing.
    environments: np.ndarray | None = None  # Their numbers, if arrays have an axis for them.
    counter: np.ndarray | None = None  # Step numbers that count by one, if a time limit needs them.
    numbered: bool = False  # Ids, step numbers or the like mark the start of every episode.
    overwritten: bool = False  # An episode's last row has the next episode's start as next state.
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.states)

    @property
    def has_next(self) -> bool:
        """Whether the rows bring their own next states."""
        return self.next_states is not None

    @property
    def closing(self) -> np.ndarray:
        return self.actions < 0

    @property
    def ended(self) -> np.ndarray:
        """The rows in which any flag ends the episode."""
        ended = np.zeros(len(self), bool)
        for role in self.flags.keys() & ENDS:
            ended |= self.flags[role]
        return ended

    def breaks(self, lag: int = 1) -> np.ndarray:
        """The rows whose logged next state is not the state of the row `lag` further on."""
        differs = np.zeros(len(self), bool)
        if self.next_states is not None:
            differs[:-lag] = ~equal(self.next_states[:-lag], self.states[lag:])
        return differs

    def take(self, rows: np.ndarray) -> None:
        """Keep only `rows`, in their order."""
        self.table.frame = self.table.frame.iloc[rows]
        self.flags = {role: flag[rows] for role, flag in self.flags.items()}
        for name in [name for name, value in vars(self).items() if isinstance(value, np.ndarray)]:
            setattr(self, name, getattr(self, name)[rows])

    def leave_out(self, what: str, rows: np.ndarray) -> None:
        """Remove the flagged rows. An episode or record that ended in them ends just before."""
        if rows.all():
            raise InputError(f"it has only {what.lower()}.")
        if rows.any():
            self.note(f"{what}, left out", rows)
            kept = np.flatnonzero(~rows)
            stops, last = (np.logical_or.reduceat(ends, kept) for ends in (self.stops, self.last))
            self.take(kept)
            self.stops, self.last = stops, last

    def refuse(self, bad: np.ndarray, cause: str) -> None:
        """Raise `InputError` at the first row that is `bad`, if there is one."""
        if bad.any():
            raise InputError(f"row {self.table.frame.index[bad.argmax()]}: {cause}")

    def note(self, what: str, rows: np.ndarray) -> None:
        """Say how many `rows` are `what`, and which are the first."""
        if rows.any():
            # The steps of an episode in JSON share its number.
            numbers = self.table.frame.index[np.flatnonzero(rows)].unique()[:9]
            shown = [*map(str, numbers[:8]), "..."][: len(numbers)]
            self.notes.append(f"{what}: {rows.sum():,} ({', '.join(shown)}).")

    def relabel(self, labels: list[Any]) -> None:
        """Number the actions by other `labels`. One that is not among them becomes -1."""
        if labels != self.labels:
            index = {label: number for number, label in enumerate(labels)}
            self.actions = np.array([*(index.get(x, -1) for x in self.labels), -1])[self.actions]
        self.labels = labels


def keys(*columns: np.ndarray) -> np.ndarray:
    """A hash of each row of some arrays side by side."""
    rows = np.column_stack(columns) + 0.0  # This makes -0.0 equal to 0.0 in its bits too.
    return pd.util.hash_pandas_object(pd.DataFrame(rows, copy=False), index=False).to_numpy()


def among(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which of `rows` are also rows of `others`."""
    return pd.Series(keys(rows)).isin(keys(others)).to_numpy()


def equal(states: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Row by row, whether two arrays of states are equal. NumPy reduces short rows slowly."""
    same = np.ones(len(states), bool)
    for values, other_values in zip(states.T, others.T, strict=True):
        same &= values == other_values
    return same


def before(flags: np.ndarray, last: bool = False) -> np.ndarray:
    """The rows that come just before the flagged ones."""
    return np.r_[flags[1:], last]


def after(flags: np.ndarray, first: bool = False) -> np.ndarray:
    """The rows that come just after the flagged ones."""
    return np.r_[first, flags[:-1]]


def count_steps(last: np.ndarray, counter: np.ndarray | None = None) -> np.ndarray:
    """Each row's step, from 1, in episodes that end at `last`: by a `counter`, or else by rows."""
    counter = np.arange(len(last), dtype=np.int32) if counter is None else counter
    firsts = np.flatnonzero(after(last, first=True))
    return counter - np.repeat(counter[firsts] - 1, np.diff(firsts, append=len(last)))

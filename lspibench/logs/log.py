"""A log while it is read, and the measures of its states that several stages share."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from ..common.errors import InputError
from .columns import Columns
from .layouts import LAYOUTS
from .options import LogOptions
from .parsing import LogTable

# What is true of a whole log shows in this many rows. Looking no further keeps long logs quick.
SAMPLE = 200_000


@dataclass
class Log:
    """A log's table, with its states parsed. Every array has one row for each of the table's.

    Without next-state columns, `next_states` holds each row's following state once the rows are in
    order. `stops` marks the rows after which an environment's record stops, and `cut_short` those
    after which logging may have stopped in mid-episode. `undecided` lists the rows that may or may
    not be terminal, and are left out.
    """

    table: LogTable
    columns: Columns
    options: LogOptions
    states: np.ndarray
    next_states: np.ndarray
    stops: np.ndarray
    cut_short: np.ndarray
    undecided: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.states)

    def take(self, rows: np.ndarray) -> None:
        """Keep only `rows`, in their order."""
        self.table.frame = self.table.frame.iloc[rows]
        self.states = self.states[rows]
        self.next_states = self.next_states[rows] if self.has_next else self.states
        self.stops, self.cut_short = self.stops[rows], self.cut_short[rows]

    def refuse(self, bad: np.ndarray, cause: str) -> None:
        """Raise `InputError` at the first row that is `bad`, if there is one."""
        if bad.any():
            raise InputError(f"row {self.table.frame.index[bad.argmax()]}: {cause}")

    def note(self, what: str, rows: np.ndarray) -> None:
        """Say how many `rows` are `what`, and which are the first."""
        if rows.any():
            numbers = self.table.frame.index[np.flatnonzero(rows)[:9]]
            shown = [*map(str, numbers[:8]), "..."][: len(numbers)]
            self.notes.append(f"{what}: {rows.sum():,} ({', '.join(shown)}).")

    def flag(self, rows: np.ndarray) -> np.ndarray:
        """A flag for each row, which is set at the positions `rows`."""
        flags = np.zeros(len(self), bool)
        flags[rows] = True
        return flags

    @property
    def has_next(self) -> bool:
        """Whether the rows bring their own next states."""
        return bool(self.columns.next_state)

    @property
    def is_exact(self) -> bool:
        """Whether `write_samples` wrote the log, so that its rows need no repair."""
        complete = self.has_next and "terminated" in self.columns.single
        return complete and self.columns.layout is LAYOUTS["lspibench"]

    @cached_property
    def recurring(self) -> bool:
        """Whether the same states come up again and again, as in a finite task."""
        some = self.states[:SAMPLE]
        return len(pd.unique(keys(some))) <= len(some) / 2

    @cached_property
    def fractional(self) -> bool:
        """Whether any state has a variable that is no whole number."""
        some = self.states[:SAMPLE]
        return bool((some != np.floor(some)).any())

    @cached_property
    def continuous(self) -> bool:
        """Whether the states are measurements, so that two are never equal by chance."""
        return self.fractional and not self.recurring

    @cached_property
    def _scale(self) -> np.ndarray:
        spread = np.array([values.std() for values in self.states[:SAMPLE].T])
        return np.where(spread > 0, spread, 1)

    def distance(self, states: np.ndarray, others: np.ndarray) -> np.ndarray:
        """How far apart states are, row by row, in standard deviations of the log's states."""
        return (np.abs(states - others) / self._scale).mean(axis=1)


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


def within(states: np.ndarray, examples: np.ndarray) -> np.ndarray:
    """Which states lie in the box round some `examples`, with a margin for those not seen."""
    low, high = examples.min(axis=0), examples.max(axis=0)
    margin = (high - low) * 4 / len(examples)
    inside = np.ones(len(states), bool)
    for values, least, most in zip(states.T, low - margin, high + margin, strict=True):
        inside &= (values >= least) & (values <= most)
    return inside


def before(flags: np.ndarray, last: bool = False) -> np.ndarray:
    """The rows that come just before the flagged ones."""
    return np.r_[flags[1:], last]


def after(flags: np.ndarray, first: bool = False) -> np.ndarray:
    """The rows that come just after the flagged ones."""
    return np.r_[first, flags[:-1]]


def mostly(flags: np.ndarray, share: float = 0.5) -> bool:
    """Whether more than a `share` of some flags are set. Of none, that is false."""
    return bool(np.count_nonzero(flags) > share * len(flags))

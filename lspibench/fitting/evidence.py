"""A log as evidence: its independent parts, where its episodes start, and its kind of states."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..common.errors import InputError
from ..core.samples import Samples
from ..logs import read_samples
from .values import UNDISCOUNTED_STEPS, Returns, Valuation

LogSource = Samples | str | PathLike[str] | pd.DataFrame | Mapping[str, Any]

_FEWEST_STARTS = 5  # Fewer episodes are long walks, which are valued in all their states.
_FEWEST_GROUPS = 20
_LONGEST_STRETCH = 1000
_PROBES = 200_000  # Rows that show what kind of variable a column is.
_FEW_VALUES = 10  # A variable with no more whole values than this is a category.
_ROWS_PER_CATEGORY = 50
_SMALL_TABLE = 100
_NOVEL = 0.05  # Measurements make a table only if at most this share of them occurs just once.


class Runs(NamedTuple):
    """The `rows` of each episode up to its first gap, with their `episode` and their `step`."""

    rows: np.ndarray
    episode: np.ndarray
    step: np.ndarray

    @property
    def last(self) -> np.ndarray:
        """Where in `rows` each run ends."""
        return np.flatnonzero(np.append(self.step[1:] == 0, True))


class Evidence:
    """Samples with what every estimator needs to know about them.

    Attributes
    ----------
    starts : the rows in whose states a policy is valued
    groups : for each row, its episode, or its stretch in a log of few episodes. Groups count as
        independent of each other.
    """

    def __init__(self, samples: Samples, discount: float) -> None:
        if samples.weights is not None and not samples.weights.all():
            if not samples.weights.any():
                raise InputError("Every sample has weight 0.")
            samples = samples[samples.weights > 0]
        self.samples = samples = _with_legal(samples.by_episode())
        self.returns = Returns.of(samples, discount)
        episode = samples.episode_index()
        self.firsts = np.flatnonzero(np.diff(episode, prepend=-1))
        self.walks = len(self.firsts) < _FEWEST_STARTS
        self.starts = np.arange(len(samples)) if self.walks else self.firsts
        if len(self.firsts) < _FEWEST_GROUPS:
            stretch = np.clip(len(samples) // _FEWEST_GROUPS, 1, _LONGEST_STRETCH)
            episode = np.arange(len(samples)) // stretch
        self.groups = episode

    @cached_property
    def categorical(self) -> np.ndarray:
        """A flag for each state variable: whether its values are categories, not quantities.

        Labels always are. So are a few whole numbers, unless they split the log too finely.
        """
        probes, labels = self._probes, self.samples.state_labels
        labelled = np.array([*map(bool, labels)] if labels else [False] * probes.shape[1])
        few = labelled | [_are_few_whole_numbers(column) for column in probes.T]
        if few.any() and number_rows(probes[:, few]).max() < len(probes) / _ROWS_PER_CATEGORY:
            return few
        return labelled

    @cached_property
    def finite(self) -> bool:
        """Whether the states are ids, labels or values that recur, so that a table suits them."""
        states, probes = self.samples.states, self._probes
        if (probes != np.round(probes)).any():
            return bool(np.sum(np.bincount(number_rows(probes)) == 1) <= _NOVEL * len(probes))
        distinct = number_rows(states).max() + 1
        if states.shape[1] == 1:  # An id, unless it is hardly ever the same twice.
            return bool(
                self.samples.state_labels or distinct <= max(0.9 * len(states), _SMALL_TABLE)
            )
        return bool(distinct <= max(len(states) / 2, _FEW_VALUES))

    @property
    def _probes(self) -> np.ndarray:
        return self.samples.states[:: 1 + len(self.samples) // _PROBES]

    @cached_property
    def runs(self) -> Runs:
        begins = ~self.samples.continues()
        begins[self.firsts] = True
        run = np.cumsum(begins) - 1
        opens_episode = np.zeros(run[-1] + 1, bool)
        opens_episode[run[self.firsts]] = True
        rows = np.flatnonzero(opens_episode[run])
        episode = np.cumsum(begins[rows]) - 1
        return Runs(rows, episode, rows - self.firsts[episode])

    @property
    def meaning(self) -> str:
        """What a value is, in words."""
        where = "all logged states" if self.walks else "the first states of the episodes"
        step, total = ("cost", "cost") if self.samples.costs else ("reward", "return")
        if self.returns.discount == 1:
            return f"mean total {step} in up to {UNDISCOUNTED_STEPS:,} steps from {where}"
        return f"mean {total} at discount {self.returns.discount:g} from {where}"

    def shown(self, value: Valuation) -> Valuation:
        """A return as the user sees it: a log of costs has its values as costs."""
        return -value if self.samples.costs else value

    def legal(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.samples.legal is None else self.samples.legal[rows]

    def split(
        self, shares: Sequence[float], rng: np.random.Generator, rows: np.ndarray | None = None
    ) -> list[np.ndarray]:
        """Deal the groups of `rows`, or of all rows, into random parts of about these `shares`."""
        groups = self.groups if rows is None else np.unique(self.groups[rows], False, True)[1]
        count = int(groups.max()) + 1
        edges = np.cumsum(shares)[:-1] / np.sum(shares)
        part = np.searchsorted(edges, (rng.permutation(count) + 0.5) / count).astype(np.int8)
        chosen = [np.flatnonzero(part[groups] == number) for number in range(len(shares))]
        return chosen if rows is None else [rows[positions] for positions in chosen]

    def some(
        self, most: int, rng: np.random.Generator, rows: np.ndarray | None = None
    ) -> np.ndarray:
        """About `most` of `rows`, or of all rows, in whole groups where those are short."""
        count = len(self.samples) if rows is None else len(rows)
        if count <= most:
            return np.arange(count) if rows is None else rows
        groups = np.count_nonzero(np.diff(self.groups if rows is None else self.groups[rows])) + 1
        share = min(1.0, max(most / count, _FEWEST_GROUPS / groups))
        chosen = self.split([share, 1 - share], rng, rows)[0]
        return np.sort(rng.choice(chosen, most, replace=False)) if len(chosen) > most else chosen


def as_samples(log: Any, options: dict[str, Any], caller: str) -> Samples:
    """`log` itself if it is `Samples`, and otherwise what `read_samples` reads from it."""
    if not isinstance(log, Samples):
        return read_samples(log, **options)
    if options:
        raise InputError(f"'{min(options)}' is no option of {caller}, unless it reads the log.")
    return log


def number_rows(array: np.ndarray) -> np.ndarray:
    """A number from 0 for each row, equal for equal rows and in their sorted order."""
    return pd.DataFrame(array).groupby(list(range(array.shape[1]))).ngroup().to_numpy()


def first_of_each(numbers: np.ndarray) -> np.ndarray:
    """Where each of the numbers 0, 1, ... first occurs."""
    firsts = np.full(numbers.max() + 1, len(numbers))
    np.minimum.at(firsts, numbers, np.arange(len(numbers)))
    return firsts


def _are_few_whole_numbers(column: np.ndarray) -> bool:
    return bool((column == np.round(column)).all() and len(pd.unique(column)) <= _FEW_VALUES)


def _with_legal(samples: Samples) -> Samples:
    """Where only next states have legal actions, take a state's from a step that led to it."""
    if samples.next_legal is None or samples.legal is not None:
        return samples
    ongoing = np.flatnonzero(~samples.terminated)
    numbers = number_rows(np.vstack([samples.states, samples.next_states[ongoing]]))
    by_state = np.ones((numbers.max() + 1, samples.n_actions), bool)
    by_state[numbers[len(samples) :]] = samples.next_legal[ongoing]
    legal = by_state[numbers[: len(samples)]]
    follows = np.flatnonzero(samples.continues())
    legal[follows] = samples.next_legal[follows - 1]
    legal[np.arange(len(samples)), samples.actions] = True
    return replace(samples, legal=legal)

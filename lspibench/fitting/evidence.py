"""A log as evidence: its independent parts, where its episodes start, and its kind of states."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from ..common.errors import InputError
from ..core.samples import Samples
from ..core.states import number_rows
from ..learners.episodes import STEP, Episodes
from ..learners.relevance import MOST_STAGES, Selection
from ..logs import read_samples
from ..policies.policy import Policy
from .neighbours import Neighbours
from .stationarity import is_stationary
from .tabulation import Tabulation
from .values import UNDISCOUNTED_STEPS, Returns, Valuation

LogSource: TypeAlias = Samples | str | PathLike[str] | pd.DataFrame | Mapping[str, Any]
Over = Literal["starts", "states"]

_FEWEST_STARTS = 5  # Fewer episodes are long walks, which are valued in all their states.
_FEWEST_GROUPS = 20
_LONGEST_STRETCH = 1000
_PROBES = 200_000  # Rows that show what kind of variable a column is.
_FEW_VALUES = 10  # A variable with no more whole values than this is a category.
_ROWS_PER_CATEGORY = 50
_SMALL_TABLE = 100
_NOVEL = 0.05  # Measurements make a table only if at most this share of them occurs just once.
_SHOWN = 2000  # Rows in whose states a policy is looked at.
_NEAR_VARIABLES = 10  # With more, no logged state has a near neighbour.
# In control, a neighbour misses a step's outcomes by less than this share of their spread. Logs of
# LunarLander, which the doubly robust estimate gets wrong, have 0.3 to 0.42. Pure noise has 1.4.
_DETERMINISTIC = 0.5
_NEIGHBOUR_ROWS = 20_000
_NOISY_ROWS = 200_000  # Their features take about a gigabyte.


class Evidence:
    """Samples with what every estimator needs to know about them.

    Attributes
    ----------
    plain : the samples in the order of their `episodes`. `samples` are the same, but have the step
        as one more state variable if the log `adds_step`.
    length : the number of steps after which every episode ends, if there is one
    weights : how much each row counts in a table's model, or None if all count alike
    starts : the rows in whose states a policy is valued. In `walks` they are all the rows.
    group_firsts : the first row of each group. A group is an episode, or a stretch of rows in a log
        of few episodes. Groups count as independent of each other.
    notes : what was found out about the log, as sentences to follow its reading
    """

    def __init__(
        self,
        samples: Samples,
        discount: float,
        over: Over = "starts",
        step: bool | None = None,
        *,
        keeps_table: bool = False,
    ) -> None:
        """By default the `step` is added where a fixed end calls for it.

        With the step, a table's states may hardly recur. Unless it `keeps_table`, they then count
        as quantities, from which a learner can generalise.
        """
        self._tabulate = Tabulation if keeps_table else _tabulated
        if samples.weights is not None and not samples.weights.all():
            if not samples.weights.any():
                raise InputError("Every sample has weight 0.")
            samples = samples[samples.weights > 0]
        self.plain = samples = _with_legal(samples.by_episode())
        self.episodes = episodes = Episodes(samples)
        self.firsts = self.group_firsts = episodes.firsts
        self.walks = over == "states" or len(self.firsts) < _FEWEST_STARTS
        self.starts = np.arange(len(samples)) if self.walks else self.firsts
        if len(self.firsts) < _FEWEST_GROUPS:
            stretch = np.clip(len(samples) // _FEWEST_GROUPS, 1, _LONGEST_STRETCH)
            self.group_firsts = np.arange(0, len(samples), stretch)
        self.length = episodes.fixed_length if discount else None
        self.adds_step, self.weights = bool(step), samples.weights
        is_hidden = (self.length or 0) > 1 and not (step or episodes.clock)
        if is_hidden and self._states_tell_end():
            self.length, is_hidden = None, False
        self.returns = Returns.of(samples, discount, self.length)
        self.notes: tuple[str, ...] = ()
        if is_hidden and step is None:
            self.adds_step = True
            self.notes = (
                f"Every episode that lasts {self.length:,} steps ends there, so the step is part "
                f"of the state: its last variable, {STEP!r}, counts from 0.",
            )
        elif is_hidden and self.length:
            # The last step's rows do not show where they would have led, and the others do.
            self.weights = samples.counts() * (episodes.steps < self.length - 1)
            self.returns = self.returns._replace(horizon=min(self.length, self.returns.horizon))
            self.notes = (
                f"Every episode that lasts {self.length:,} steps ends there, and so does a value. "
                "Nothing else depends on the step, so all steps share one table.",
            )

    def readings(self) -> list["Evidence"]:
        """This log, and the same without the added step if its table allows that.

        With the step, each state's rows are spread over all steps, and few are left at each.
        """
        table, steps = self.adds_step and self.length and self._plain_table, self.episodes
        if not table or self.walks or not is_stationary(table, self.plain.rewards, steps.steps):
            return [self]
        return [self, Evidence(self.plain, self.returns.discount, step=False)]

    @cached_property
    def samples(self) -> Samples:
        return self.episodes.with_step() if self.adds_step else self.plain

    @cached_property
    def groups(self) -> np.ndarray:
        """Each row's group."""
        sizes = np.diff(self.group_firsts, append=len(self.plain))
        return np.arange(len(sizes)).repeat(sizes)

    @cached_property
    def modelled(self) -> np.ndarray | None:
        """The rows of some random episodes, if the log is noisy and too large to model whole."""
        share = _NOISY_ROWS / len(self.plain)
        if share >= 1 or self.finite or self.is_control:
            return None
        rows = self.split([share, 1 - share], np.random.default_rng(0))[0]
        # In a log of few episodes the groups are stretches, and the starts must stay.
        return np.union1d(rows, self.firsts) if len(self.firsts) < _FEWEST_GROUPS else rows

    def affordable(self) -> "Evidence":
        """This log, or its `modelled` part."""
        if (rows := self.modelled) is None:
            return self
        over: Over = "states" if self.walks else "starts"
        part = Evidence(self.plain[rows], self.returns.discount, over, self.adds_step or None)
        part.notes = (
            *self.notes,
            f"A random {len(rows):,} rows are used, since the log is large.",
        )
        return part

    @property
    def finite(self) -> bool:
        return self._table is not None

    @cached_property
    def is_control(self) -> bool:
        """Whether the states are a few quantities, and near states have nearly the same outcome."""
        samples, is_short = self.samples, 0 < (self.length or 0) <= MOST_STAGES
        if self.finite or is_short or samples.state_labels or not self.returns.discount:
            return False
        if samples.states.shape[1] > _NEAR_VARIABLES:
            return False
        rng = np.random.default_rng(0)
        some = samples[self.some(_NEIGHBOUR_ROWS, rng)]
        return Neighbours(some, self.categorical, rng).noise < _DETERMINISTIC

    @property
    def table(self) -> Tabulation:
        assert self._table is not None
        return self._table

    @cached_property
    def _table(self) -> Tabulation | None:
        if self._plain_table and self.adds_step:
            return self._tabulate(self.samples, self.episodes.continues, self.starts)
        return self._plain_table

    @cached_property
    def _plain_table(self) -> Tabulation | None:
        return _tabulated(self.plain, self.episodes.continues, self.starts)

    def _states_tell_end(self) -> bool:
        """Whether, in a table, no state and action that end a longest episode ever go on."""
        if not (table := self._plain_table):
            return False
        last = self.episodes.steps == self.episodes.sizes.max() - 1
        return not np.isin(table.pair[last], table.pair[~self.plain.terminated]).any()

    @cached_property
    def selection(self) -> Selection:
        return Selection(self.samples, self.returns.discount)

    @cached_property
    def behaviour(self) -> np.ndarray:
        """The behaviour's chance of each action in each row: by counts in a table, or modelled."""
        if not self.finite:
            return self.selection.behaviour()
        shape = len(self.table.state), self.plain.n_actions
        taken = self.table.here * shape[1] + self.plain.actions
        counts = np.bincount(taken, self.plain.weights, shape[0] * shape[1]).reshape(shape)
        return (counts / counts.sum(axis=1, keepdims=True).clip(1e-300))[self.table.here]

    @cached_property
    def extent(self) -> np.ndarray:
        """Rows of each variable's least and greatest value, its mean, and its deviation or 1."""
        columns = np.ascontiguousarray(self.samples.states.T)
        low, high = columns.min(axis=1), columns.max(axis=1)
        return np.array([low, high, columns.mean(axis=1), np.where(low < high, columns.std(1), 1)])

    @cached_property
    def probes(self) -> np.ndarray:
        """The rows in whose states a policy is looked at."""
        return np.random.default_rng(0).permutation(len(self.samples))[:_SHOWN]

    def seen_by(self, policy: Policy) -> Samples:
        """The samples with the step in their states if `policy` takes it, and else without."""
        dimension = len(policy.state_names) or policy.basis.dimension
        return self.samples if dimension == self.plain.states.shape[1] + 1 else self.plain

    def episode_returns(self) -> np.ndarray:
        """The discounted return of each episode, up to its first gap."""
        episodes, discount = self.episodes, self.returns.discount
        counted = episodes.steps < episodes.unbroken.repeat(episodes.sizes)
        counted &= (discount < 1) | (episodes.steps < UNDISCOUNTED_STEPS)
        return np.add.reduceat(discount**episodes.steps * self.plain.rewards * counted, self.firsts)

    @cached_property
    def categorical(self) -> np.ndarray:
        """A flag for each state variable: whether its values are categories, not quantities.

        Labels always are. So are a few whole numbers, unless they split the log too finely.
        """
        probes, labels = _spaced(self.samples.states), self.samples.state_labels
        labelled = np.array([*map(bool, labels)] if labels else [False] * probes.shape[1])
        few = labelled | [_are_few_whole_numbers(column) for column in probes.T]
        if few.any() and number_rows(probes[:, few]).max() < len(probes) / _ROWS_PER_CATEGORY:
            return few
        return labelled

    @property
    def meaning(self) -> str:
        """What a value is, in words."""
        where = "all logged states" if self.walks else "the first states of the episodes"
        step, total = ("cost", "cost") if self.plain.costs else ("reward", "return")
        if self.returns.discount == 1:
            return f"mean total {step} in up to {UNDISCOUNTED_STEPS:,} steps from {where}"
        return f"mean {total} at discount {self.returns.discount:g} from {where}"

    def shown(self, value: Valuation) -> Valuation:
        """A return as the user sees it: a log of costs has its values as costs."""
        return -value if self.plain.costs else value

    def legal(self, rows: np.ndarray | slice) -> np.ndarray | None:
        return None if self.plain.legal is None else self.plain.legal[rows]

    def folds(self, count: int, rng: np.random.Generator) -> list[np.ndarray]:
        """The rows of up to `count` parts of equal size."""
        if len(self.samples) < 2:
            raise InputError("One row is too few: each is valued by what the others teach.")
        return [rows for rows in self.split([1] * count, rng) if len(rows)]

    def without(self, rows: np.ndarray) -> np.ndarray:
        return np.delete(np.arange(len(self.samples)), rows)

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


def _tabulated(samples: Samples, continues: np.ndarray, starts: np.ndarray) -> Tabulation | None:
    """The table, if the states are ids, labels or values that recur, so that one suits them."""
    probes, count = _spaced(samples.states), len(samples)
    measured = next((column for column in probes.T if (column != np.rint(column)).any()), None)
    if measured is not None:
        # Rows are at least as novel as any one variable, which is far quicker to count.
        if _novel(measured) > _NOVEL or _novel(number_rows(probes)) > _NOVEL:
            return None
        return Tabulation(samples, continues, starts)
    table = Tabulation(samples, continues, starts)
    most = max(count / 2, _FEW_VALUES)
    if probes.shape[1] == 1:  # An id, unless it is hardly ever the same twice.
        most = count if samples.state_labels else max(0.9 * count, _SMALL_TABLE)
    return table if len(table.states) <= most or len(table.acted_in) <= most else None


def _novel(values: np.ndarray) -> float:
    """The share of `values` that occur just once."""
    ordered = np.sort(values)
    changes = np.concatenate([[True], ordered[1:] != ordered[:-1], [True]])
    return np.count_nonzero(changes[1:] & changes[:-1]) / len(values)


def _spaced(states: np.ndarray) -> np.ndarray:
    return states[:: 1 + len(states) // _PROBES]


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

"""A log of ids or labels, with its states and actions numbered.

A *situation* is a state with its legal actions, which is all that a policy sees. A *pair* is a
state with an action, whose outcomes are counted.
"""

from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import sparse

from ..core.masks import best_actions
from ..core.samples import Samples
from ..core.states import first_of_each, number_rows

Matrix: TypeAlias = np.ndarray | sparse.csr_array

_DENSE = 2**15  # Up to so many situations times pairs, dense matrices are faster than sparse ones.


class Tabulation:
    """A log's states, situations and pairs, numbered from 0.

    Attributes
    ----------
    states : the distinct states, in order
    state, legal : of each situation, the number of its state, and its legal actions or None
    here, pair, there : of each row, its situation, its pair and its next situation. After a
        terminal step that is the number of situations.
    starts : each situation's share of the rows `first`, in which a policy is valued
    """

    def __init__(self, samples: Samples, continues: np.ndarray, first: np.ndarray) -> None:
        """Where a row `continues` the one before, it has that row's next situation."""
        count, follows, masks = len(samples), np.append(continues[1:], False), samples.next_legal
        if samples.legal is not None and masks is not None:
            follows[:-1] &= (samples.legal[1:] == masks[:-1]).all(axis=1)
        cut = np.flatnonzero(~(follows | samples.terminated))
        states = np.concatenate([samples.states, samples.next_states[cut]])
        state = situation = number_rows(states)
        self.states = states[first_of_each(state)]
        self.state, self.legal = np.arange(len(self.states)), None
        if samples.legal is not None and masks is not None:
            legal = np.concatenate([samples.legal, masks[cut]])
            situation = number_rows(np.column_stack([state, np.packbits(legal, axis=1)]))
            rows = first_of_each(situation)
            self.state, self.legal = state[rows], legal[rows]
        self.here, self.there = situation[:count], np.roll(situation[:count], -1)
        self.there[np.flatnonzero(samples.terminated)] = len(self.state)
        self.there[cut] = situation[count:]
        self.pair = state[:count] * samples.n_actions + samples.actions
        self.shape = len(self.states), samples.n_actions
        starts = np.bincount(self.here[first], samples.counts(first), len(self.state))
        self.starts = starts / starts.sum()

    @cached_property
    def acted_in(self) -> np.ndarray:
        """The numbers of the states that some row starts from."""
        return np.flatnonzero(np.bincount(self.state[self.here]))

    def greedy(self, q: np.ndarray) -> np.ndarray:
        """The chances of a policy that takes the best legal action by `q`, a row per state."""
        return np.arange(self.shape[1]) == best_actions(q[self.state], self.legal)[:, None]

    def policy(self, chances: np.ndarray) -> Matrix:
        """The matrix of a policy that has these `chances` of each action in each situation."""
        situation, action = np.nonzero(chances)
        pair = self.state[situation] * self.shape[1] + action
        shape = len(self.state), self.shape[0] * self.shape[1]
        return self.matrix(chances[situation, action].astype(float), situation, pair, shape)

    def matrix(
        self, values: np.ndarray, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
    ) -> Matrix:
        """The sums of the `values` at each position. It is dense just if the table is small."""
        if len(self.state) * self.shape[0] * self.shape[1] <= _DENSE:
            flat = np.bincount(rows * shape[1] + columns, values, shape[0] * shape[1])
            return flat.reshape(shape)
        return sparse.csr_array((values, (rows, columns)), shape=shape)

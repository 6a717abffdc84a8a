"""A log of ids or labels, with its states and actions numbered.

A *situation* is a state with its legal actions, which is all that a policy sees. A *pair* is a
state with an action, whose outcomes are counted.
"""

import numpy as np
import pandas as pd
from scipy import sparse

from ..core.masks import best_actions
from ..core.samples import Samples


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

    def __init__(self, samples: Samples, first: np.ndarray) -> None:
        count, ongoing = len(samples), ~samples.terminated
        states = np.vstack([samples.states, samples.next_states[ongoing]])
        state = situation = number_rows(states)
        self.states = states[first_of_each(state)]
        self.legal = None
        if samples.legal is not None and samples.next_legal is not None:
            legal = np.vstack([samples.legal, samples.next_legal[ongoing]])
            situation = number_rows(np.column_stack([state, np.packbits(legal, axis=1)]))
            self.legal = legal[first_of_each(situation)]
        self.state = state[first_of_each(situation)]
        self.here, self.there = situation[:count], np.full(count, len(self.state))
        self.there[ongoing] = situation[count:]
        self.pair = state[:count] * samples.n_actions + samples.actions
        self.shape = len(self.states), samples.n_actions
        starts = np.bincount(self.here[first], samples.counts(first), len(self.state))
        self.starts = starts / starts.sum()

    def greedy(self, q: np.ndarray) -> np.ndarray:
        """The chances of a policy that takes the best legal action by `q`, a row per state."""
        return np.arange(self.shape[1]) == best_actions(q[self.state], self.legal)[:, None]

    def policy(self, chances: np.ndarray) -> sparse.csr_array:
        """The matrix of a policy that has these `chances` of each action in each situation."""
        situation, action = np.nonzero(chances)
        pair = self.state[situation] * self.shape[1] + action
        shape = len(self.state), self.shape[0] * self.shape[1]
        return sparse.csr_array(
            (chances[situation, action].astype(float), (situation, pair)), shape=shape
        )


def number_rows(array: np.ndarray) -> np.ndarray:
    """A number from 0 for each row, equal for equal rows and in their sorted order."""
    return pd.DataFrame(array).groupby(list(range(array.shape[1]))).ngroup().to_numpy()


def first_of_each(numbers: np.ndarray) -> np.ndarray:
    """Where each of the numbers 0, 1, ... first occurs."""
    firsts = np.full(numbers.max() + 1, len(numbers))
    np.minimum.at(firsts, numbers, np.arange(len(numbers)))
    return firsts

"""The value of a policy in the model that counting a log's transitions gives.

A *situation* is a state with its legal actions, which is all that a policy sees. A *pair* is a
state with an action, whose outcomes are counted. A policy is a matrix of the chance of each pair
in each situation, and what its rows lack of 1 is the chance of an action that the log never has.
Values have a column for each of `Returns.cases`.
"""

import numpy as np
from scipy import sparse

from .evidence import Evidence, first_of_each, number_rows
from .values import Valuation, margin, margin_of_mean

_REMAINDER, _MOST_STEPS = 1e-8, 1_000_000


class Tabulation:
    """A log's states, situations and pairs, numbered from 0.

    Attributes
    ----------
    states : the distinct states, in order
    state, legal : of each situation, the number of its state, and its legal actions or None
    here, pair, there : of each row, its situation, its pair and its next situation. After a
        terminal step that is the number of situations.
    """

    def __init__(self, log: Evidence) -> None:
        samples, count = log.samples, len(log.samples)
        ongoing = ~samples.terminated
        states = np.vstack([samples.states, samples.next_states[ongoing]])
        state = situation = number_rows(states)
        self.log, self.states = log, states[first_of_each(state)]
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
        starts = np.bincount(self.here[log.starts], samples.counts(log.starts), len(self.state))
        self.starts = starts / starts.sum()

    def greedy(self, q: np.ndarray) -> np.ndarray:
        """The chances of a policy that takes the best legal action by `q`, a row per state."""
        q = q[self.state] if self.legal is None else np.where(self.legal, q[self.state], -np.inf)
        return np.arange(self.shape[1]) == q.argmax(axis=1)[:, None]

    def policy(self, chances: np.ndarray) -> sparse.csr_array:
        """The matrix of a policy that has these `chances` of each action in each situation."""
        situation, action = np.nonzero(chances)
        pair = self.state[situation] * self.shape[1] + action
        shape = len(self.state), self.shape[0] * self.shape[1]
        return sparse.csr_array(
            (chances[situation, action].astype(float), (situation, pair)), shape=shape
        )

    def targets(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """r + discount V(s') of `rows`."""
        following = self.log.returns.discount * values[self.there[rows]]
        return self.log.samples.rewards[rows, None] + following


class CountedModel:
    """The mean reward and the shares of the successors of each pair, over some `rows` of a log.

    With `merged`, a pair is a situation with whatever action the log took in it.
    """

    def __init__(self, table: Tabulation, rows: np.ndarray, merged: bool = False) -> None:
        samples, situations = table.log.samples, len(table.state)
        self.table, self.rows, self.returns = table, rows, table.log.returns
        self.pair = (table.here if merged else table.pair)[rows]
        size = situations if merged else table.shape[0] * table.shape[1]
        weights = samples.counts(rows)
        self.total = np.bincount(self.pair, weights, size)
        self.tried = self.total > 0
        self.share = weights / self.total[self.pair]
        # Kish's effective number of samples, which is their number if all weigh the same.
        self.count = self.tried / np.maximum(self.mean(self.share), 1e-300)
        self.rewards = self.mean(samples.rewards[rows])
        entries = self.share, (self.pair, table.there[rows])
        self.successors = sparse.csr_array(entries, shape=(size, situations + 1))[:, :-1]

    def mean(self, values: np.ndarray) -> np.ndarray:
        """For each pair, the mean of the `values` of its rows."""
        return np.bincount(self.pair, self.share * values, len(self.total))

    def values(self, policy: sparse.csr_array) -> tuple[np.ndarray, float]:
        """The values of the situations and of the end, and the starts' share outside the data."""
        leaving = np.maximum(1 - policy @ self.tried.astype(float), 0)
        leaving[leaving < _REMAINDER] = 0  # Shares that add up to 1 do so only to rounding.
        first = np.column_stack([policy @ self.rewards, leaving])
        known, outside = self._series(policy @ self.successors, first).T
        values = known[:, None] + outside[:, None] * self.returns.cases
        return np.vstack([values, np.zeros(3)]), float(self.table.starts @ outside)

    def q(self, values: np.ndarray) -> np.ndarray:
        """The value of each pair, one step ahead of `values`."""
        q = self.rewards[:, None] + self.returns.discount * (self.successors @ values[:-1])
        return np.where(self.tried[:, None], q, self.returns.cases)

    def visits(self, policy: sparse.csr_array) -> np.ndarray:
        """The discounted number of times that each situation is met, from the starts."""
        return self._series((policy @ self.successors).T.tocsr(), self.table.starts)

    def errors(self, values: np.ndarray) -> np.ndarray:
        """How much better each of the model's rows turned out than the mean of its pair."""
        return self.table.targets(values, self.rows) - self.q(values)[self.pair]

    def variances(self, errors: np.ndarray, importance: np.ndarray) -> np.ndarray:
        """The variance of each pair's outcome, from one column of `errors` of the model's rows.

        Few samples may agree by chance, so each pair also gets one sample's worth of the variance
        that is usual among pairs, weighted by their `importance`.
        """
        squares, freedom = self.count * self.mean(errors**2), np.maximum(self.count - 1, 0)
        repeated = importance * (freedom >= 0.5) / np.maximum(freedom, 0.5)
        if not (repeated @ freedom):
            repeated = (freedom >= 0.5).astype(float)
        unknown = (self.returns.best - self.returns.worst) ** 2 / 4
        usual = repeated @ squares / (repeated @ freedom) if repeated.any() else unknown
        return (squares + usual) / (freedom + 1)

    def estimate(self, policy: sparse.csr_array) -> Valuation:
        """The value of a policy that does not depend on these rows, by the delta method."""
        (values, outside), use = self.values(policy), policy.T @ self.visits(policy)
        errors, leverage = self.errors(values), self.tried * use**2 / np.maximum(self.count, 1)
        variance = np.array([leverage @ self.variances(column, use) for column in errors.T])
        influence = (use[self.pair] * self.share)[:, None] * errors
        return conclude(self.table, values, variance, influence, outside)

    def _series(self, chain: sparse.csr_array, term: np.ndarray) -> np.ndarray:
        """The sum over steps t of discount^t chain^t term.

        A factorisation would fill in where states are well connected. This costs the same per
        transition at any size.
        """
        discount, steps = self.returns.discount, self.returns.steps(_REMAINDER, _MOST_STEPS)
        total, tolerance = np.zeros_like(term), _REMAINDER * np.abs(term).max(axis=0) / 10
        for step in range(steps):
            total += discount**step * term
            before, term = term, chain @ term
            if step % 8 == 0 and (np.abs(term - before) <= tolerance).all():
                rest = (
                    steps - step - 1 if discount == 1 else discount ** (step + 1) / (1 - discount)
                )
                return total + rest * term
        return total


def conclude(
    table: Tabulation,
    values: np.ndarray,
    variance: np.ndarray,
    influence: np.ndarray,
    outside: float,
) -> Valuation:
    """The estimate from the situations' `values`, and the `variance` that the transitions cause.

    `influence` is what each row adds to the value. Where a few rare outcomes carry a value, its
    error is skewed, so the margin also has room for one more row like the most influential, and
    for one with an outcome that was never seen.
    """
    log = table.log
    at_starts = values[table.here[log.starts]]
    of_starts = margin_of_mean(at_starts, log.samples.counts(log.starts))
    cases = table.starts @ values[:-1]
    unseen = log.returns.stake(cases[1]) / len(log.samples)
    squares = influence[:, 1] ** 2  # Satterthwaite's degrees of freedom.
    freedom = 2 * squares.sum() ** 2 / (squares @ squares) if squares @ squares else np.inf
    room = (
        np.hypot(margin(variance, freedom), of_starts)
        + np.abs(influence).max(axis=0, initial=0)
        + unseen
    )
    return log.returns.estimate(cases, room, outside)


def behaviour_estimate(table: Tabulation) -> Valuation:
    """The value of doing in each situation what the log did there."""
    model = CountedModel(table, np.arange(len(table.here)), merged=True)
    return model.estimate(sparse.eye_array(len(table.state), format="csr"))

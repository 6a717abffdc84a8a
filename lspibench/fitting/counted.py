"""The value of a policy in the model that counting a log's transitions gives.

A policy is a matrix of the chance of each pair in each situation. What its rows lack of 1 is the
chance of an action that the log never has.

A policy can leave the data in two ways. An action that was never tried in a state may do anything.
A *dead end* is a state in which the log never acted, because its episode was cut off there. That is
an accident of logging, so such a state is taken to be much like those that the log did act in.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .evidence import Evidence
from .inference import Scores
from .target import Target

_REMAINDER, _MOST_STEPS = 1e-8, 1_000_000


class Values(NamedTuple):
    """The value of each situation, and then 0 for the end.

    The share `outside` of the starts' value is a guess, which may be off by `below` and `above`.
    """

    each: np.ndarray
    outside: float
    below: float
    above: float


class CountedModel:
    """The mean reward and the shares of the successors of each pair, over some `rows` of a log.

    With `merged`, a pair is a situation with whatever action the log took in it.
    """

    def __init__(self, log: Evidence, rows: np.ndarray, merged: bool = False) -> None:
        samples, table, situations = log.samples, log.table, len(log.table.state)
        self.log, self.table, self.rows, self.returns = log, table, rows, log.returns
        self.dead_ends = ~np.isin(table.state, table.state[table.here[rows]])
        if merged:
            self.dead_ends = np.bincount(table.here[rows], minlength=situations) == 0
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

    def values(self, policy: sparse.csr_array) -> Values:
        returns, table = self.returns, self.table
        untried = np.maximum(1 - policy @ self.tried.astype(float), 0) * ~self.dead_ends
        untried[untried < _REMAINDER] = 0  # Shares that add up to 1 do so only to rounding.
        first = np.column_stack([policy @ self.rewards, untried, self.dead_ends])
        known, untried, stuck = self._series(policy @ self.successors, first).T
        values = known + untried * returns.neutral
        # A dead end is guessed to be worth the mean of the situations that lead to one.
        before = table.here[self.rows[np.append(self.dead_ends, False)[table.there[self.rows]]]]
        rest = np.sum(1 - stuck[before])
        guess = values[before].sum() / rest if rest > _REMAINDER else returns.neutral
        guess = np.clip(guess, returns.worst, returns.best)
        values += stuck * guess
        untried, stuck = table.starts @ untried, table.starts @ stuck
        # It may lie beyond the values of the other situations by as much as those differ.
        reach = np.ptp(values) + np.array([guess - values.min(), values.max() - guess])
        reach = np.minimum(reach, [guess - returns.worst, returns.best - guess])
        below = untried * (returns.neutral - returns.worst) + stuck * reach[0]
        above = untried * (returns.best - returns.neutral) + stuck * reach[1]
        return Values(np.append(values, 0.0), untried + stuck, below, above)

    def q(self, values: np.ndarray) -> np.ndarray:
        """The value of each pair, one step ahead of `values`."""
        q = self.rewards + self.returns.discount * (self.successors @ values[:-1])
        return np.where(self.tried, q, self.returns.neutral)

    def targets(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """r + discount V(s') of `rows`."""
        following = self.returns.discount * values[self.table.there[rows]]
        return self.log.samples.rewards[rows] + following

    def visits(self, policy: sparse.csr_array) -> np.ndarray:
        """The discounted number of times that each situation is met, from the starts."""
        return self._series((policy @ self.successors).T.tocsr(), self.table.starts)

    def variances(self, errors: np.ndarray, importance: np.ndarray) -> np.ndarray:
        """The variance of each pair's outcome, from the `errors` of the model's rows.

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

    def scores(self, policy: sparse.csr_array) -> tuple[Scores, float]:
        """The value of a policy that does not depend on the rows, and the variance that they cause.

        This is the delta method. It equals the doubly robust estimate with the model's own visits.
        """
        values, use = self.values(policy), policy.T @ self.visits(policy)
        errors = self.targets(values.each, self.rows) - self.q(values.each)[self.pair]
        variance = self.tried * use**2 / np.maximum(self.count, 1) @ self.variances(errors, use)
        influence = use[self.pair] * self.share * errors
        return conclude(self.log, values, influence, variance), variance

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


def conclude(log: Evidence, values: Values, influence: np.ndarray, variance: float) -> Scores:
    """The scores from the situations' `values`, and the `influence` that each row adds to them.

    Those are known to cause this `variance`. Where a few rare outcomes carry a value, its error is
    skewed, so there is room for one more row like the most influential, and for one with an outcome
    that was never seen.
    """
    at_starts = values.each[log.table.here[log.starts]]
    scores = Scores.of(log, log.starts, at_starts, influence)
    room = np.abs(influence).max() + log.returns.stake(np.array(scores.value)) / len(influence)
    unshown = max(variance - influence @ influence, 0)
    scores = scores.widened(values.below + room, values.above + room, unshown)
    return replace(scores, outside=values.outside)


def counted(target: Target) -> Scores:
    """The value of a fixed policy, or of doing in each situation what the log did there."""
    log, merged = target.log, target.policy is None
    model = CountedModel(log, np.arange(len(log.samples)), merged)
    if merged:
        return model.scores(sparse.eye_array(len(log.table.state), format="csr"))[0]
    return model.scores(log.table.policy(target.by_situation))[0]

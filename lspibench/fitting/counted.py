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

from .evidence import Evidence
from .inference import Scores
from .tabulation import Matrix
from .target import Target

_REMAINDER, _ROUNDING, _MOST_STEPS = 1e-8, 1e-16, 1_000_000
Rows = np.ndarray | slice


class Values(NamedTuple):
    """The value of each situation, and then 0 for the end.

    `ahead` is the same after one more step of the model, which differs if there is a horizon.
    The share `outside` of the starts' value is a guess, which may be off by `below` and `above`.
    """

    each: np.ndarray
    ahead: np.ndarray
    outside: float
    below: float
    above: float


class CountedModel:
    """The mean reward and the shares of the successors of each pair, over some `rows` of a log.

    With `merged`, a pair is a situation with whatever action the log took in it.
    """

    def __init__(self, log: Evidence, rows: Rows = slice(None), merged: bool = False) -> None:
        samples, table, situations = log.plain, log.table, len(log.table.state)
        self.log, self.table, self.rows, self.returns = log, table, rows, log.returns
        self.pair = (table.here if merged else table.pair)[rows]
        size = situations if merged else table.shape[0] * table.shape[1]
        weights = None if log.weights is None else log.weights[rows]
        self.total = self.count = np.bincount(self.pair, weights, size).astype(float)
        self.tried = self.total > 0
        acted = self.tried if merged else np.any(self.tried.reshape(table.shape), 1)[table.state]
        self.dead_ends = ~acted
        self.share = (1 / self.total.clip(1e-300)).take(self.pair)
        if weights is not None:
            self.share *= weights
            # Kish's effective number of samples, which is their number if all weigh the same.
            self.count = self.tried / np.maximum(self.mean(self.share), 1e-300)
        self.rewards = self.mean(samples.rewards[rows])
        moves = table.matrix(self.share, self.pair, table.there[rows], (size, situations + 1))
        self.successors = moves[:, :-1]

    def mean(self, values: np.ndarray) -> np.ndarray:
        """For each pair, the mean of the `values` of its rows."""
        return np.bincount(self.pair, self.share * values, len(self.total))

    def values(self, policy: Matrix) -> Values:
        returns, table, chain = self.returns, self.table, policy @ self.successors
        untried = np.maximum(1 - policy @ self.tried.astype(float), 0) * ~self.dead_ends
        untried[untried < _REMAINDER] = 0  # Shares that add up to 1 do so only to rounding.
        firsts = policy @ self.rewards, untried, 1.0 * self.dead_ends
        known, untried, stuck = (self._series(chain, first) for first in firsts)
        values, guess = known + untried * returns.neutral, returns.neutral
        if stuck.any():  # A dead end is guessed to be worth the mean of the situations before one.
            before = table.here[self.rows][np.append(self.dead_ends, False)[table.there[self.rows]]]
            if (rest := np.sum(1 - stuck[before])) > _REMAINDER:
                guess = np.clip(values[before].sum() / rest, returns.worst, returns.best)
        values += stuck * guess
        ahead = np.dot([1, returns.neutral, guess], firsts) + returns.discount * (chain @ values)
        untried, stuck = table.starts @ untried, table.starts @ stuck
        # It may lie beyond the values of the other situations by as much as those differ.
        reach = np.ptp(values) + np.array([guess - values.min(), values.max() - guess])
        reach = np.minimum(reach, [guess - returns.worst, returns.best - guess])
        below = untried * (returns.neutral - returns.worst) + stuck * reach[0]
        above = untried * (returns.best - returns.neutral) + stuck * reach[1]
        return Values(np.append(values, 0.0), ahead, untried + stuck, below, above)

    def q(self, values: np.ndarray) -> np.ndarray:
        """The value of each pair, one step ahead of `values`."""
        q = self.rewards + self.returns.discount * (self.successors @ values[:-1])
        return np.where(self.tried, q, self.returns.neutral)

    def targets(self, values: np.ndarray, rows: Rows) -> np.ndarray:
        """r + discount V(s') of `rows`."""
        following = (self.returns.discount * values).take(self.table.there[rows])
        return np.add(following, self.log.plain.rewards[rows], out=following)

    def visits(self, policy: Matrix) -> np.ndarray:
        """The discounted number of times that each situation is met, from the starts."""
        return self._series((policy @ self.successors).T, self.table.starts)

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

    def scores(self, policy: Matrix) -> tuple[Scores, float]:
        """The value of a policy that does not depend on the rows, and the variance that they cause.

        This is the delta method. It equals the doubly robust estimate with the model's own visits.
        """
        values, use = self.values(policy), policy.T @ self.visits(policy)
        errors = self.targets(values.each, self.rows) - self.q(values.each).take(self.pair)
        variance = self.tried * use**2 / np.maximum(self.count, 1) @ self.variances(errors, use)
        influence = use.take(self.pair) * self.share * errors
        return conclude(self.log, values, influence, variance), variance

    def _series(self, chain: Matrix, term: np.ndarray) -> np.ndarray:
        """The sum over steps t of discount^t chain^t term.

        A factorisation would fill in where states are well connected. This costs the same per
        transition at any size.
        """
        if not term.any():
            return term
        returns, discount = self.returns, self.returns.discount
        if isinstance(chain, np.ndarray):  # One step is an affine map, whose powers take squarings.
            affine = np.eye(len(term) + 1)
            affine[:-1, :-1], affine[:-1, -1] = discount * chain, term
            return np.linalg.matrix_power(affine, returns.steps(_ROUNDING, _MOST_STEPS**2))[:-1, -1]
        total, tolerance = np.zeros_like(term), _REMAINDER * np.abs(term).max() / 10
        for step in range(returns.steps(_REMAINDER, _MOST_STEPS)):
            total += discount**step * term
            before, term = term, chain @ term
            if step % 8 == 0 and (np.abs(term - before) <= tolerance).all():
                if discount == 1:
                    return total + (returns.horizon - step - 1) * term
                rest = discount ** (step + 1) - discount**returns.horizon
                return total + rest / (1 - discount) * term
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
    model, table = CountedModel(log, merged=merged), log.table
    if merged:
        each = np.arange(count := len(table.state))
        return model.scores(table.matrix(np.ones(count), each, each, (count, count)))[0]
    return model.scores(table.policy(target.by_situation))[0]

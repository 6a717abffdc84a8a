"""Policy improvement in a counted model that leaves the log's habits only on evidence.

An action competes with its Q less a penalty: `caution` times the amount by which its standard
error exceeds that of the state's most frequent action. So the log's usual action is never
penalised, a deterministic problem has no penalty at all, and with infinite caution the policy
imitates the log. An action that a state never saw is chosen only if no other is legal.
"""

from functools import cached_property

import numpy as np

from .counted import CountedModel

_PRECISION, _MOST_SWEEPS = 1e-5, 5000
# At discount 1, going round in circles for free ties with reaching the goal.
_HIGHEST_DISCOUNT = 0.9999
_STEP = 1e-9  # As a share of the largest value: the gap that settles the order of two actions.


class Planner:
    """Plans in one model, with any caution. Arrays have a row per state, a column per action."""

    def __init__(self, model: CountedModel) -> None:
        self.model, self.table, self.returns = model, model.table, model.returns
        self.discount = min(self.returns.discount, _HIGHEST_DISCOUNT)
        self.tried = model.tried.reshape(self.table.shape)
        self.count = model.count.reshape(self.table.shape)
        # Ties go to the action that is the more frequent in the state, and then in the whole log.
        self.overall = self.count.sum(axis=0) / self.count.sum()
        self.habit = self.count + self.overall / 2

    def weights(self, caution: float) -> np.ndarray:
        """Q of the cautious policy, lowered where needed so that the greedy action is its own."""
        if caution == np.inf:
            preference = self.habit
        else:
            q = self._iterate(caution * self._excess_error)
            preference = np.round(q / (_STEP * (np.abs(q[self.tried]).max() or 1.0)))
            preference[~self.tried] = -np.inf
        order = np.lexsort((-self.habit, -preference))
        chosen = self.table.greedy(-np.argsort(order))
        values = self.model.values(self.table.policy(chosen)).each
        q = self.model.q(values).reshape(self.table.shape)
        return self._in_order(np.where(self.tried, q, self.returns.floor), order)

    @property
    def without_evidence(self) -> np.ndarray:
        """Q for a state in which nothing was tried: the log's most frequent action comes first."""
        floor = np.full((1, len(self.overall)), self.returns.floor)
        return self._in_order(floor, np.argsort(-self.overall, stable=True)[None])[0]

    def _in_order(self, q: np.ndarray, order: np.ndarray) -> np.ndarray:
        """Lower `q` just enough that each row falls strictly along its `order`."""
        ranked = np.take_along_axis(q, order, axis=1)
        steps = _STEP * np.abs(q).max() * np.arange(q.shape[1])
        np.put_along_axis(q, order, np.minimum.accumulate(ranked + steps, axis=1) - steps, axis=1)
        return q

    def _iterate(self, penalty: np.ndarray | float) -> np.ndarray:
        """Value iteration. A dead end is worth as little as the worst other situation."""
        rewards = self.model.rewards.reshape(self.tried.shape) - penalty
        rewards[~self.tried] = -np.inf
        values = np.zeros(len(self.table.state))
        for _ in range(_MOST_SWEEPS):
            q = rewards + self.discount * (self.model.successors @ values).reshape(rewards.shape)
            before, values = values, self._best(q)
            change = values - before
            # Without ends, a change that all states share alters no choice.
            moved = np.abs(change).max() if self._ends else np.ptp(change)
            if moved <= _PRECISION * self.returns.largest_reward:
                break
        return q

    def _best(self, q: np.ndarray) -> np.ndarray:
        legal = self.table.legal
        options = q if legal is None else np.where(legal, q[self.table.state], -np.inf)
        best = np.asfortranarray(options).max(axis=1)  # NumPy is slow along short rows.
        known = np.isfinite(best)
        unknown = np.where(self.model.dead_ends, best[known].min(), self.returns.worst)
        return np.where(known, best, unknown)

    @cached_property
    def _ends(self) -> bool:
        return bool(self.model.share @ self.model.log.plain.terminated[self.model.rows])

    @cached_property
    def _excess_error(self) -> np.ndarray:
        """Each pair's standard error, less that of its state's most frequent action."""
        model = self.model
        values = self._best(self._iterate(0.0))
        # A dead end's low value is in Q already, and must not count again as noise.
        is_known = (values > self.returns.worst) & ~model.dead_ends
        values = np.append(np.where(is_known, values, np.median(values)), 0.0)
        targets = model.targets(values, model.rows)
        errors = targets - model.mean(targets)[model.pair]
        variance = model.variances(errors, model.tried.astype(float)).reshape(self.tried.shape)
        # One noise for all of a state's actions, as a rare action shows too little of its own.
        noise = np.sum(variance * self.count, axis=1) / self.count.sum(axis=1).clip(1)
        error = np.sqrt(noise[:, None] / self.count.clip(1))
        return error - error.min(axis=1, keepdims=True)

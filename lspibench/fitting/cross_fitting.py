"""The value of a way to learn in a counted model, from rows that its policies did not see.

A policy looks too good on the rows that it learnt from, because it has picked the actions that
were lucky there. So each of several policies learns without one *fold* of the episodes, whose TD
errors then correct its value. Each error is weighted by how often the policy takes the row's pair
over how often the log does: the doubly robust estimate with marginal ratios (Kallus and Uehara
2020).

A rare pair may have no held-out row to correct its luck. So the value that is corrected is that of
the *tempered* policy, which takes a pair with the chance n / (n + m), and otherwise does what the
log did. That is the posterior mean when a state's actions are alike to within m rows. n counts the
pair's rows but one, which may be the luck that it was picked for.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .counted import CountedModel, Tabulation, conclude
from .values import Valuation, less_optimism, spanning

FOLDS = 10
# The folds' errors are correlated, as each fold's rows teach the other folds' policies. That
# can double the variance, when the policies follow mostly noise.
_DEPENDENCE = 2.0
_LONE_ROW = 0.01  # What a pair's only row counts: enough only if outcomes have no noise.


class Fold(NamedTuple):
    """A policy's values in its own model, and the weights and TD errors of the rows held out."""

    values: np.ndarray
    outside: float
    use: float
    weights: np.ndarray
    errors: np.ndarray
    score: float


class CrossFit:
    """Values policies, given as their chances of each action in each situation of `table`."""

    def __init__(self, table: Tabulation) -> None:
        self.table, self.returns = table, table.log.returns
        self.whole = CountedModel(table, np.arange(len(table.here)))
        self.prior_rows = self._prior_rows()

    def fold(self, chances: np.ndarray, model: CountedModel, held_out: np.ndarray) -> Fold:
        """Try a policy that was learnt in `model` on the rows `held_out` of it."""
        table, whole = self.table, self.whole
        values, outside = model.values(self._tempered(chances, model))
        # A lucky loop in the smaller model would multiply the visits, and with them the noise.
        visits, policy = whole.visits(self._tempered(chances, whole)), table.policy(chances)
        use = (policy.T @ visits) * model.tried
        held_out = held_out[use[table.pair[held_out]] > 0]
        pairs = table.pair[held_out]
        expected = (policy.T @ (visits[:, None] * values[:-1]))[pairs] / use[pairs, None]
        weights, errors = (
            use[pairs] * whole.share[held_out],
            table.targets(values, held_out) - expected,
        )
        score = table.starts @ values[:-1, 1] + FOLDS * weights @ errors[:, 1]
        return Fold(values, outside, float(use.sum()), weights, errors, float(score))

    def estimate(self, chances: np.ndarray, folds: list[Fold]) -> Valuation:
        """The value of a policy that was learnt from every row, as those of the `folds` were.

        Those learnt from less, so they are a little worse, and a little more optimistic. The two
        ways of using them err in opposite directions, and the interval spans both.
        """
        values = np.mean([fold.values for fold in folds], axis=0)
        outside = float(np.mean([fold.outside for fold in folds]))
        weights = np.concatenate([fold.weights for fold in folds])
        if weights.any():  # A pair that is held out is rarer in the rest, and so less often chosen.
            weights *= np.mean([fold.use for fold in folds]) / weights.sum()
        influence = weights[:, None] * np.vstack([fold.errors for fold in folds])
        variance = _DEPENDENCE * np.sum(influence**2, axis=0)
        unseen = conclude(self.table, values + influence.sum(axis=0), variance, influence, outside)
        in_sample = self.whole.estimate(self.table.policy(chances))
        tempered, _ = self.whole.values(self._tempered(chances, self.whole))
        corrected = self.table.starts @ tempered[:-1, 1] + influence[:, 1].sum()
        optimism = in_sample.value - corrected
        return spanning(unseen, less_optimism(in_sample, optimism, unseen, self.returns))

    def _habits(self, model: CountedModel) -> np.ndarray:
        """The log's chances of the legal actions in each situation."""
        counts = model.total.reshape(self.table.shape)[self.table.state]
        if self.table.legal is not None:
            counts = counts * self.table.legal
        return counts / counts.sum(axis=1, keepdims=True).clip(1e-300)

    def _tempered(self, chances: np.ndarray, model: CountedModel) -> sparse.csr_array:
        count = model.count.reshape(self.table.shape)[self.table.state]
        # An action that was never tried stays, so that it counts as leaving the data.
        evidence = np.maximum(count - 1, _LONE_ROW)
        given_up = chances * (count > 0) * self.prior_rows / (evidence + self.prior_rows)
        habits = given_up.sum(axis=1, keepdims=True) * self._habits(model)
        return self.table.policy(chances - given_up + habits)

    def _prior_rows(self) -> float:
        """m: the variance of an outcome over the variance among a state's actions.

        Both come from a one-way analysis of variance of the behaviour's own TD targets.
        """
        model, table = self.whole, self.table
        values, _ = model.values(table.policy(self._habits(model)))
        targets = table.targets(values, model.rows)[:, 1]
        q, pairs = model.mean(targets), model.tried.sum()
        if pairs == len(targets):  # No pair recurs, so nothing shows that its outcome is reliable.
            return 1.0
        within = np.sum((targets - q[model.pair]) ** 2) / (len(targets) - pairs)
        count, q = model.count.reshape(table.shape), q.reshape(table.shape)
        share = count / count.sum(axis=1, keepdims=True).clip(1)
        squares = np.sum(count * (q - np.sum(share * q, axis=1, keepdims=True)) ** 2)
        beyond_noise = squares - within * (pairs - count.any(axis=1).sum())
        between = beyond_noise / max(np.sum(count * (1 - share)), 1)
        return float(within / max(between, within / len(targets), 1e-300))

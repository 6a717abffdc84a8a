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

from dataclasses import replace

import numpy as np

from .counted import CountedModel, Values, conclude
from .inference import Scores
from .tabulation import Matrix
from .target import Target

FOLDS = 10
# The folds' errors are correlated, as each fold's rows teach the other folds' policies. That
# can double the variance, when the policies follow mostly noise.
_DEPENDENCE = 2.0
_LONE_ROW = 0.01  # What a pair's only row counts: enough only if outcomes have no noise.


def cross_fitted(target: Target) -> Scores:
    """The value of a policy that was learnt from every row, as its rehearsals were from most.

    Those learnt from less, so they are a little worse, and a little more optimistic. Their own
    corrected value is therefore low, and the policy's value with their correction high. The
    estimate lies halfway, and its interval spans both.
    """
    log, table = target.log, target.log.table
    whole = CountedModel(log)
    prior_rows = _prior_rows(whole)
    final = whole.values(_tempered(target.by_situation, whole, prior_rows))
    (weights, errors), values, uses = np.zeros((2, len(log.samples))), [], []
    for rehearsal, held_out in target.rehearsals:
        model, chances = CountedModel(log, log.without(held_out)), rehearsal.by_situation
        values.append(own := model.values(_tempered(chances, model, prior_rows)))
        # A lucky loop in the smaller model would multiply the visits, and with them the noise.
        visits, policy = whole.visits(_tempered(chances, whole, prior_rows)), table.policy(chances)
        use = (policy.T @ visits) * model.tried
        rows = held_out[use[table.pair[held_out]] > 0]
        expected = (policy.T @ (visits * own.ahead))[table.pair[rows]] / use[table.pair[rows]]
        weights[rows] = use[table.pair[rows]] * whole.share[rows]
        # A held-out row may lead to a state of which only the held-out episodes know anything.
        later = np.where(np.append(model.dead_ends, False), final.each, own.each)
        errors[rows] = model.targets(later, rows) - expected
        uses.append(use.sum())
    if weights.any():  # A pair that is held out is rarer in the rest, and so less often chosen.
        weights *= np.mean(uses) / weights.sum()
    influence = weights * errors
    mean = Values(*(np.mean(field, axis=0) for field in zip(*values, strict=True)))
    in_sample = whole.scores(table.policy(target.by_situation))[1]
    variance = max(_DEPENDENCE * float(influence @ influence), in_sample)
    scores = conclude(log, mean, influence, variance)
    half = table.starts @ (final.each - mean.each)[:-1] / 2
    return replace(scores, values=scores.values + half).widened(abs(half), abs(half))


def _habits(model: CountedModel) -> np.ndarray:
    """The log's chances of the legal actions in each situation."""
    table = model.table
    counts = model.total.reshape(table.shape)[table.state]
    if table.legal is not None:
        counts = counts * table.legal
    return counts / counts.sum(axis=1, keepdims=True).clip(1e-300)


def _tempered(chances: np.ndarray, model: CountedModel, prior_rows: float) -> Matrix:
    count = model.count.reshape(model.table.shape)[model.table.state]
    # An action that was never tried stays, so that it counts as leaving the data.
    evidence = np.maximum(count - 1, _LONE_ROW)
    given_up = chances * (count > 0) * prior_rows / (evidence + prior_rows)
    habits = given_up.sum(axis=1, keepdims=True) * _habits(model)
    return model.table.policy(chances - given_up + habits)


def _prior_rows(model: CountedModel) -> float:
    """m: the variance of an outcome over the variance among a state's actions.

    Both come from a one-way analysis of variance of the behaviour's own TD targets.
    """
    table = model.table
    values = model.values(table.policy(_habits(model))).each
    targets = model.targets(values, model.rows)
    q, pairs, rows = model.mean(targets), model.tried.sum(), np.count_nonzero(model.share)
    if pairs == rows:  # No pair recurs, so nothing shows that its outcome is reliable.
        return 1.0
    within = np.sum((targets - q[model.pair]) ** 2, where=model.share > 0) / (rows - pairs)
    count, q = model.count.reshape(table.shape), q.reshape(table.shape)
    share = count / count.sum(axis=1, keepdims=True).clip(1)
    squares = np.sum(count * (q - np.sum(share * q, axis=1, keepdims=True)) ** 2)
    beyond_noise = squares - within * (pairs - count.any(axis=1).sum())
    between = beyond_noise / max(np.sum(count * (1 - share)), 1)
    return float(within / max(between, within / rows, 1e-300))

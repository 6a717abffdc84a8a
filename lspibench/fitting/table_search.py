"""Choosing a policy for states that are ids or labels. The final one learns from every row."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .. import bases
from ..bases.basis import Basis
from ..core.samples import Samples
from ..policies.policy import Policy
from .acting import chances
from .cautious import Planner
from .counted import CountedModel, Tabulation
from .cross_fitting import FOLDS, CrossFit, Fold
from .evidence import Evidence
from .methods import IMITATION, Candidate, Found, Learner, Progress, Rehearsal

_CAUTIONS = (2.0, 0.5, 8.0, np.inf)  # The first stands unless another is shown to be better.


class _Learnt(NamedTuple):
    """A policy, and its chance of each action in each situation."""

    policy: Policy
    chances: np.ndarray


def search(
    log: Evidence,
    basis: Basis | None,
    learner: Learner | None,
    rng: np.random.Generator,
    progress: Progress,
) -> Found:
    """The table of the best caution, or else the `basis` and the `learner` that are given."""
    table, everything = Tabulation(log), np.arange(len(log.samples))
    words = "as given" if basis else "table"
    listed = np.unique(table.state[table.here])
    basis = basis or bases.tabular(table.states[listed].tolist(), other=True)
    ways: dict[str, Callable[[Planner], _Learnt]]
    if learner:
        ways = {str(learner): partial(_learn, basis, learner)}
    else:
        ways = {_name(caution): partial(_plan, basis, listed, caution) for caution in _CAUTIONS}

    judge = CrossFit(table)
    folds = {name: list[Fold]() for name in ways}
    rehearsals = {name: list[Rehearsal]() for name in ways}
    parts = [rows for rows in log.split([1] * FOLDS, rng) if len(rows)]
    for number, held_out in enumerate(parts, 1):
        progress(f"Learning without part {number} of {len(parts)}")
        planner = Planner(CountedModel(table, np.delete(everything, held_out)))
        for name, way in ways.items():
            policy, its_chances = way(planner)
            folds[name].append(judge.fold(its_chances, planner.model, held_out))
            rehearsals[name].append(Rehearsal(policy, held_out))

    names, scores = list(ways), np.array([[fold.score for fold in folds[name]] for name in ways])
    best = names[_choose(scores)]
    progress("Learning from the whole log")
    policy, its_chances = ways[best](Planner(judge.whole))
    # So that the choice cannot flatter the value, each fold tries what the other folds choose.
    nested = [folds[names[_choose(np.delete(scores, k, axis=1))]][k] for k in range(len(parts))]
    means = scores.mean(axis=1).clip(log.returns.worst, log.returns.best)
    candidates = [
        Candidate(words, name, float(mean), name == best)
        for name, mean in zip(names, means, strict=True)
    ]
    actions = its_chances.argmax(axis=1)[table.here]
    estimate = judge.estimate(its_chances, nested)
    return Found(policy, estimate, candidates, rehearsals[best], actions.__getitem__)


def _name(caution: float) -> str:
    return IMITATION if caution == np.inf else f"value iteration, caution {caution:g}"


def _plan(basis: Basis, listed: np.ndarray, caution: float, planner: Planner) -> _Learnt:
    q = planner.weights(caution)
    weights = np.vstack([q[listed], planner.without_evidence]).T
    allowed, discount = planner.tried.sum(axis=0) > 0, planner.returns.discount
    policy = Policy(basis, weights, status="converged", allowed=allowed, discount=discount)
    return _Learnt(policy, planner.table.greedy(q))


def _learn(basis: Basis, learner: Learner, planner: Planner) -> _Learnt:
    table, samples = planner.table, planner.table.log.samples
    if basis.recipe and basis.recipe["use"] == "tabular" and basis.active == 1:
        policy = _with_floor(learner(_only_tried(planner), basis), planner)
    else:
        policy = learner(samples[planner.model.rows], basis)
    return _Learnt(policy, chances(policy, samples, table.states[table.state], table.legal))


def _only_tried(planner: Planner) -> Samples:
    """The samples, with every action ruled out whose Q in a table would stay at 0.

    A step to a state in which nothing was tried ends there, with the worst possible value.
    """
    table, rows, returns = planner.table, planner.model.rows, planner.returns
    samples = table.log.samples[rows]
    tried = planner.tried[table.state] & (True if table.legal is None else table.legal)
    following = np.vstack([tried, np.ones(samples.n_actions, bool)])[table.there[rows]]
    stuck = ~following.any(axis=1)
    return replace(
        samples,
        rewards=samples.rewards + stuck * returns.discount * returns.worst,
        terminated=samples.terminated | stuck,
        next_legal=following,
        second_legal=np.ones_like(following)
        if samples.second_legal is None
        else samples.second_legal,
    )


def _with_floor(policy: Policy, planner: Planner) -> Policy:
    """A table's policy, with the weights that had no sample put below all others."""
    numbered = Policy(policy.basis, np.arange(1.0, policy.basis.size + 1))
    feature = numbered.q(planner.table.states)[:, 0].astype(int) - 1
    state, action = np.nonzero(planner.tried & (feature >= 0)[:, None])
    weights = np.tile(planner.without_evidence[:, None], policy.basis.size)
    weights[action, feature[state]] = policy.weights[action, feature[state]]
    return replace(policy, weights=weights)


def _choose(values: np.ndarray) -> int:
    """The candidate whose lead over the first is largest after three standard errors are taken."""
    leads = values - values[0]
    lower = leads.mean(axis=1) - 3 * leads.std(axis=1) / np.sqrt(max(leads.shape[1] - 1, 1))
    return int(np.argmax(lower * (lower > 1e-6 * np.abs(values).max())))

"""Ways to learn from a log whose states are ids or labels."""

from dataclasses import replace
from functools import partial

import numpy as np

from .. import bases
from ..bases.basis import Basis
from ..core.samples import Samples
from ..policies.policy import Policy
from .cautious import Planner
from .counted import CountedModel
from .evidence import Evidence
from .methods import IMITATION, Learner, Way
from .target import Target

_CAUTION = 2.0


def ways(log: Evidence, basis: Basis | None, learner: Learner | None) -> list[Way]:
    """Cautious value iteration and then imitation, or else the `learner` that is given."""
    listed = log.table.acted_in
    table = basis or bases.tabular(log.table.states[listed].tolist(), other=True)
    if learner:
        name, samples = ("as given", log.plain) if basis else ("table", log.samples)
        return [Way(name, str(learner), partial(_learn, log, samples, table, learner))]
    return [
        Way("table", name, partial(_plan, log, table, listed, caution))
        for name, caution in (("cautious value iteration", _CAUTION), (IMITATION, np.inf))
    ]


def _plan(
    log: Evidence, basis: Basis, listed: np.ndarray, caution: float, rows: np.ndarray
) -> Target:
    planner = Planner(CountedModel(log, rows))
    q = planner.weights(caution)
    weights = np.vstack([q[listed], planner.without_evidence]).T
    allowed, discount = planner.tried.sum(axis=0) > 0, planner.returns.discount
    policy = Policy(basis, weights, status="converged", allowed=allowed, discount=discount)
    return Target(log, policy, planned=log.table.greedy(q))


def _learn(
    log: Evidence, samples: Samples, basis: Basis, learner: Learner, rows: np.ndarray
) -> Target:
    # With one feature for each state, a weight that has no sample would stay at 0.
    if basis.active == 1 and not basis.n_actions and samples is log.samples:
        planner = Planner(CountedModel(log, rows))
        return Target(log, _with_floor(learner(_only_tried(planner), basis), planner))
    return Target(log, learner(samples[rows], basis))


def _only_tried(planner: Planner) -> Samples:
    """The samples, with every action ruled out whose Q in a table would stay at 0.

    A step to a state in which nothing was tried ends there, with the worst possible value.
    """
    table, rows, returns = planner.table, planner.model.rows, planner.returns
    samples = planner.model.log.samples[rows]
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
    phi = policy.basis.matrix(planner.table.states)
    feature, (state, action) = phi.indices, np.nonzero(planner.tried & (phi.data != 0)[:, None])
    weights = np.tile(planner.without_evidence[:, None], policy.basis.size)
    weights[action, feature[state]] = policy.weights[action, feature[state]]
    return replace(policy, weights=weights)

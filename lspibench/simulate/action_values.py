"""Q of a policy, estimated by rollouts."""

import numpy as np
from numpy.typing import ArrayLike

from ..common import streams
from ..common.arguments import Count, Share, Unchecked, checked
from ..common.compiling import compiling
from ..domains.domain import Domain
from ..policies.acting import AnyPolicy, check_policy
from .evaluation import as_starts, check_evaluation, roll_out
from .plan import EpisodePlan, check_domain
from .stepping import DomainStepper


@checked
def action_values(
    domain: Unchecked[Domain],
    policy: Unchecked[AnyPolicy],
    states: Unchecked[ArrayLike],
    discount: Share,
    rollouts: Count = 100,
    horizon: Count | None = None,
    seed: Unchecked[streams.Seed] = 0,
    *,
    compiled: bool = True,
) -> np.ndarray:
    """The mean discounted return of taking each action first, and then following a policy.

    The result has a row for each state and a column for each action, with minus infinity where the
    action is not legal. The actions of a state meet the same noise, so their differences are far
    more precise than their values.

    Parameters
    ----------
    domain, policy, seed, compiled
        As in `evaluate`. The domain must be an `lb.Domain`, which can be put in any state.
    states
        A row for each state.
    discount
        That of the return.
    rollouts
        How many are run for each state and action.
    horizon
        Their time limit, which counts the first step. By default the domain's.
    """
    check_domain(domain)
    check_policy(policy, domain.n_actions)
    given, horizon = as_starts(domain, states), horizon or domain.horizon
    count = len(given) * rollouts
    check_evaluation(count, horizon)
    # The first step and the rest of a rollout each have a key, so that they share no draw.
    first, later = streams.keys(seed, streams.Purpose.EVALUATION, 2 * count).reshape(count, 2).T
    starts, q = np.repeat(given, rollouts, axis=0), np.full((len(given), domain.n_actions), -np.inf)
    with compiling(compiled):
        stepper = DomainStepper(domain, EpisodePlan(first, horizon, policy, 0.0, starts=starts))
        legal = stepper.begin(np.arange(count))[1]
        for action in range(domain.n_actions):
            rows = np.arange(count) if legal is None else np.flatnonzero(legal[:, action])
            if not rows.size:
                continue
            step = stepper.step(rows, starts[rows], np.full(len(rows), action), 1).columns
            returns, live = step["rewards"], ~step["terminated"]
            if horizon > 1 and live.any():
                keys, following = later[rows[live]], step["next_states"][live]
                rest = EpisodePlan(
                    keys, horizon - 1, policy, 0.0, starts=following, discount=discount
                )
                returns[live] += discount * roll_out(domain, rest, {}).discounted
            q[rows[::rollouts] // rollouts, action] = returns.reshape(-1, rollouts).mean(axis=1)
    return q

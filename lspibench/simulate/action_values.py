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

_NUMBERS = 2**18  # In the states and the flags of the rollouts that run together.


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
    q = np.full((len(given), domain.n_actions), -np.inf)
    with compiling(compiled):
        starts = np.repeat(given, rollouts, axis=0)
        stepper = DomainStepper(domain, EpisodePlan(first, horizon, policy, 0.0, starts=starts))
        legal = stepper.begin(np.arange(0, count, rollouts))[1]
        pairs = np.argwhere(np.ones(q.shape, bool) if legal is None else legal)
        length = max(
            _NUMBERS // (rollouts * (given.shape[1] + domain.n_actions * domain.masked)), 1
        )
        for begin in range(0, len(pairs), length):
            places, actions = pairs[begin : begin + length].T
            rows = (places[:, None] * rollouts + np.arange(rollouts)).ravel()
            step = stepper.step(rows, starts[rows], actions.repeat(rollouts), 1)[0]
            returns, live = step["rewards"], ~step["terminated"]
            if horizon > 1 and live.any():
                keys, following = later[rows[live]], step["next_states"][live]
                rest = EpisodePlan(
                    keys, horizon - 1, None, 0.0, starts=following, discount=discount
                )
                returns[live] += discount * roll_out(domain, rest, [policy]).discounted
            q[places, actions] = returns.reshape(-1, rollouts).mean(axis=1)
    return q

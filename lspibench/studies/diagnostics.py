"""What a control study can tell of a policy besides the scores of its rollouts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..common.errors import InputError
from ..common.streams import Seed
from ..core.acting import Random, as_actor
from ..core.mdp import MDP
from ..core.metrics import NON_NEGATIVE, UNBOUNDED, Metric
from ..core.policy import Policy
from ..core.samples import Samples
from ..kernels.forms import Form
from ..simulate.sampling import collect
from .study import Row

_WRONG = 1e-9  # On the 50-state chain, two actions differ by 1e-10 in the rewarded states.
_PATH_POINTS = 150

HELD_OUT = {
    "bellman_error": Metric("RMS Bellman error on the other episodes", NON_NEGATIVE, "lower"),
    "start_value": Metric("Estimated value at the episodes' starts", UNBOUNDED),
}


def model_metrics(model: MDP) -> dict[str, Metric]:
    return {
        "optimal": Metric("Share of policies that are optimal", (0, 1), "higher"),
        "wrong_actions": Metric("States with a wrong action", (0, len(model.states)), "lower"),
        "loss": Metric("Mean loss of value against the optimum", NON_NEGATIVE, "lower"),
    }


def against_model(model: MDP, policy: Any, discount: float, form: Form | None = None) -> Row:
    """The policy's exact shortfall."""
    legal, n_actions = model.legal_pairs, model.rewards.shape[1]
    if isinstance(policy, Random):
        chances = legal / legal.sum(axis=1, keepdims=True)
    else:
        actor = as_actor(policy, n_actions, form)
        chances = np.eye(n_actions)[actor.act(model.states, model.legal)]
        if not actor.repeats(model.states, model.legal, chances.argmax(axis=1)):
            return dict.fromkeys(model_metrics(model), np.nan)  # Its chances are unknown.
    best = model.solve(discount)[1]
    worse = model.q(best, discount) < best[:, None] - _WRONG
    wrong = int(np.sum((worse & (chances > 0)).any(axis=1)))
    loss = float(np.mean(best - model.values(chances, discount))) if wrong else 0.0
    return {"optimal": int(not wrong), "wrong_actions": wrong, "loss": loss}


def against_log(samples: Samples, used: np.ndarray, policy: Any, discount: float) -> Row:
    """What a log alone says of a policy that was fitted to its rows `used`."""
    if not isinstance(policy, Policy) or not policy.is_linear:
        raise InputError("A log alone scores only a linear lb.Policy. Name a 'domain' too.")
    starts = np.unique(samples.episode_index(), return_index=True)[1]
    legal = None if samples.legal is None else samples.legal[starts]
    row = {"start_value": float(policy.q(samples.states[starts], legal).max(axis=1).mean())}
    held = ~used & policy.allowed[samples.actions]
    errors = policy.bellman_errors(samples[held], discount) if held.any() else np.array([np.nan])
    return row | {"bellman_error": float(np.sqrt(np.mean(errors**2)))}


def values_by_iteration(model: MDP, policy: Policy, discount: float) -> Iterator[Row]:
    """Each iteration's Q beside the exact Q of the policy that it evaluated.

    The first policy is that of zero weights. `chosen` marks the action that is greedy for a kind.
    """
    evaluated = model.first_policy()
    legal = model.legal_pairs
    for iteration, iterate in _iterates(policy):
        exact = model.q(model.values(evaluated, discount), discount)
        evaluated = iterate.act(model.states, model.legal)
        kinds = (
            ("approximate", iterate.q(model.states, model.legal), evaluated),
            ("exact", exact, np.where(legal, exact, -np.inf).argmax(axis=1)),
        )
        for kind, q, chosen in kinds:
            for s, action in np.argwhere(legal).tolist():
                yield {
                    "iteration": iteration,
                    "state": float(model.states[s, 0]) if model.states.shape[1] == 1 else s,
                    "action": action,
                    "kind": kind,
                    "value": float(f"{q[s, action]:.5g}"),
                    "chosen": int(chosen[s] == action),
                }


def paths_by_iteration(
    domain: Any, policy: Any, variables: Sequence[str], horizon: int | None, seed: Seed
) -> Iterator[Row]:
    """One greedy episode of each iteration's policy, thinned for drawing."""
    for iteration, iterate in _iterates(policy):
        ride = collect(domain, 1, horizon, seed, start="reset", behaviour=iterate, epsilon=0)
        states = np.vstack([ride.states[:1], ride.next_states])
        for step in np.unique(np.linspace(0, len(ride), _PATH_POINTS).astype(int)).tolist():
            state = dict(zip(domain.state_names, states[step], strict=True))
            shown = {name: float(f"{state[name]:.6g}") for name in variables}
            yield {"iteration": iteration, "step": step, **shown}


def _iterates(policy: Any) -> Iterator[tuple[int, Any]]:
    if not isinstance(policy, Policy) or not policy.is_linear or not policy.history:
        yield getattr(policy, "iterations", None) or 1, policy
        return
    for iteration, weights in enumerate(policy.history, start=1):
        yield iteration, replace(policy, weights=weights)

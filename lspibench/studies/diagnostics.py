"""What a control study can tell of a policy besides the scores of its rollouts."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..common.errors import InputError
from ..core.forms import Form
from ..core.mdp import MDP
from ..core.metrics import NON_NEGATIVE, UNBOUNDED, Metric
from ..core.samples import Samples
from ..policies.acting import Acting
from ..policies.policy import Policy
from .study import Row

# An action is wrong if its optimal Q is below the best by this share of the state's value. In the
# rewarded states of the 50-state chain the two actions differ by 1e-10, and both count as right.
_WRONG = 1e-9

HELD_OUT = {
    "bellman_error": Metric("RMS Bellman error on the other episodes", NON_NEGATIVE, "lower"),
    "start_value": Metric("Value at the other episodes' starts", UNBOUNDED),
}


def model_metrics(model: MDP) -> dict[str, Metric]:
    return {
        "optimal": Metric("Share of policies that are optimal", (0, 1), "higher"),
        "wrong_actions": Metric("States with a wrong action", (0, len(model.states)), "lower"),
        "loss": Metric("Mean loss of value against the optimum", NON_NEGATIVE, "lower"),
    }


def against_model(model: MDP, policy: Any, discount: float, form: Form | None = None) -> Row:
    """How far the policy is from the optimum, by the domain's model."""
    acting = Acting(policy, model.rewards.shape[1], form)
    chances = acting.chances(model.states, model.legal)
    if not (acting.is_known or acting.repeats(model.states, model.legal, chances.argmax(axis=1))):
        return dict.fromkeys(model_metrics(model), np.nan)  # It acts at random, by unknown chances.
    actions, best = model.solve(discount)
    # A value that is the difference of larger terms has their rounding errors.
    P, r = model.chain(actions)
    size = np.abs(r) + discount * P @ np.abs(best)
    worse = model.q(best, discount) < (best - _WRONG * size)[:, None]
    wrong = int(np.sum((worse & (chances > 0)).any(axis=1)))
    loss = float(np.mean(best - model.values(chances, discount))) if wrong else 0.0
    return {"optimal": int(not wrong), "wrong_actions": wrong, "loss": loss}


def against_log(samples: Samples, used: np.ndarray, policy: Any, discount: float) -> Row:
    """What a log alone says of a policy that was fitted to its rows `used`."""
    if not isinstance(policy, Policy) or not policy.is_linear:
        raise InputError("A log alone scores only a linear lb.Policy. Name a 'domain' too.")
    from ..fitting import estimate  # It loads pandas, which other suites do without.

    row = {"start_value": np.nan}
    if not used.all():
        # These rows were held out, even where they repeat those that it learnt from.
        value = estimate(samples[~used], replace(policy, learnt_from=None), discount).value
        row["start_value"] = -value if samples.costs else value
    held = ~used & policy.allowed[samples.actions]
    errors = policy.bellman_errors(samples[held], discount) if held.any() else np.array([np.nan])
    return row | {"bellman_error": float(np.sqrt(np.mean(errors**2)))}

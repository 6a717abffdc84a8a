"""What a log says that a policy is worth."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from threadpoolctl import threadpool_limits

from ..common.arguments import Share, Unchecked, Whole, checked
from ..policies.acting import AnyPolicy
from . import counted, stitched
from .acting import as_act, chances
from .comparison import Improvement
from .evidence import Evidence, LogSource, as_samples
from .importance import importance_estimate
from .linear import Critic, lstdq
from .values import Valuation, spanning

Method = Literal["model", "lstdq", "wis", "dr"]


@checked
def estimate(
    log: Unchecked[LogSource],
    policy: Unchecked[AnyPolicy | None],
    discount: Share = 0.95,
    *,
    method: Method = "model",
    seed: Whole = 0,
    **options: Any,
) -> Valuation:
    """The value of a policy from the starts of a log's episodes, with a 95% interval.

    Parameters
    ----------
    log
        `Samples`, or anything that `read_samples` reads.
    policy
        A `Policy`, a plain function `rule(state) -> action`, an object with `act(states)`, or None
        for the behaviour that made the log.
    discount
        It defines the value.
    method
        A "model" made of the log's transitions; "lstdq"; weighted per-decision importance sampling
        ("wis"); or weighted doubly robust ("dr").
    seed
        The seed of the model's rollouts.
    options
        Those of `read_samples`.
    """
    evidence = Evidence(as_samples(log, options, "estimate"), discount)
    with threadpool_limits(1):
        return evidence.shown(estimate_from(evidence, policy, method, np.random.default_rng(seed)))


@checked
def compare(
    samples: Any, policy: Any, discount: Share, *, method: Method, seed: Whole
) -> Improvement:
    """The `estimate` of a policy beside that of the behaviour."""
    policy_value = estimate(samples, policy, discount, method=method, seed=seed)
    behaviour = estimate(samples, None, discount, seed=seed)
    return Improvement(policy_value, behaviour, Evidence(samples, discount).meaning, samples.costs)


def estimate_from(
    log: Evidence, policy: Any, method: Method, rng: np.random.Generator
) -> Valuation:
    """`estimate` for a log that is prepared, as a return even in a log of costs."""
    samples, rows = log.samples, np.arange(len(log.samples))
    if policy is None:
        if log.finite:
            return counted.behaviour_estimate(counted.Tabulation(log))
        return stitched.behaviour_estimate(log, rng)
    if method == "wis":
        return importance_estimate(log, as_act(policy, samples))
    if log.finite:  # With a table for its basis, LSTDQ solves the counted model.
        table = counted.Tabulation(log)
        model = counted.CountedModel(table, rows)
        matrix = table.policy(chances(policy, samples, table.states[table.state], table.legal))
        if method != "dr":
            return model.estimate(matrix)
        values, _ = model.values(matrix)
        critic = Critic(values[table.here[log.starts], 1], model.errors(values)[:, 1])
        return importance_estimate(log, as_act(policy, samples), critic)
    act = as_act(policy, samples)
    if method == "model":
        return stitched.stitched_estimate(log, rows, act, rng)
    direct, critic = lstdq(log, act)
    if method == "dr":
        return importance_estimate(log, act, critic)
    # LSTDQ cannot see the error of its basis, nor that a policy leaves the data. The model can.
    return replace(
        spanning(direct, stitched.stitched_estimate(log, rows, act, rng)), value=direct.value
    )

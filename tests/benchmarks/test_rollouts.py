"""The generic rollout kernel against code written by hand for one domain."""

import numpy as np
import pytest
from racing import problem, scalar_pendulum
from reference import plugin_pendulum

import lspibench as lb
from lspibench.common import streams

pytestmark = pytest.mark.usefixtures("only_in_full")


def test_the_bicycle_against_a_fused_kernel(versus, record):
    from fused import fused_bicycle

    (domain, policy), keys = problem("bicycle"), streams.keys(0, streams.Purpose.EVALUATION, 128)
    # Rides are chaotic, so the two agree only early on. A random policy makes them fall.
    for weights in (policy.weights, np.random.default_rng(0).normal(size=policy.weights.shape)):
        early = lb.evaluate(domain, lb.Policy(policy.basis, weights), 128, 100)
        steps, closest, _ = fused_bicycle(weights, keys, 100)
        np.testing.assert_array_equal(early.steps, steps)
        np.testing.assert_allclose(early.closest, closest, atol=1e-7)
    assert not lb.evaluate(domain, policy, 128, 20_000).terminated.any()
    assert (fused_bicycle(policy.weights, keys, 20_000)[0] == 20_000).all()
    ours, theirs = versus(
        lambda: lb.evaluate(domain, policy, 128, 20_000),
        lambda: fused_bicycle(policy.weights, keys, 20_000),
    )
    record("Time of bicycle rollouts over a kernel fused by hand", ours / theirs)


def test_one_rollout_of_a_plugin_against_a_scalar_loop(versus, record):
    domain, policy = plugin_pendulum(), problem("pendulum")[1]
    key, horizon = streams.keys(0, streams.Purpose.EVALUATION, 1), 1_000_000
    assert lb.evaluate(domain, policy, 1, horizon).returns == 0
    assert scalar_pendulum(policy.weights, key, horizon) == 0
    ours, theirs = versus(
        lambda: lb.evaluate(domain, policy, 1, horizon),
        lambda: scalar_pendulum(policy.weights, key, horizon),
    )
    record("Time of one rollout of a plug-in pendulum over a scalar Numba loop", ours / theirs)

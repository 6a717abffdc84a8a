import numpy as np
import pytest
from reference import CENTRES, assert_close

import lspibench as lb

RADIAL = lb.bases.radial(CENTRES)


@pytest.mark.parametrize(("passes", "normalise"), [(1, False), (3, False), (2, True)])
def test_against_a_plain_loop(passes, normalise):
    samples = lb.collect(lb.domains.pendulum(), episodes=40, horizon=8)
    here, there = RADIAL(samples.states), RADIAL(samples.next_states)
    scale = np.vstack([here, there[~samples.terminated]]).max(axis=0) if normalise else 1
    here, there, w = here / scale, there / scale, np.zeros((3, 10))
    n0 = (passes * len(samples) - 50) / 49
    for t, i in enumerate([*range(len(samples))] * passes, start=1):
        target = samples.rewards[i] + (0 if samples.terminated[i] else 0.95 * (w @ there[i]).max())
        row = w[samples.actions[i]]
        row += 0.5 * (n0 + 1) / (n0 + t) * (target - row @ here[i]) * here[i]
    policy = lb.q_learning(samples, RADIAL, 0.95, passes, normalise=normalise)
    assert_close(policy.weights, w / scale, 1e-9)
    assert (policy.status, len(policy.history)) == ("capped", passes)


def test_divergence_keeps_the_last_finite_weights():
    domain = lb.domains.pendulum()
    policy = lb.q_learning(lb.collect(domain, 200), RADIAL, 0.95, 50, first_step=50, last_step=50)
    assert policy.status == "diverged"
    assert 1e200 < np.abs(policy.weights).max() < np.inf
    assert lb.evaluate(domain, policy, 16).steps.max() < 100

import numpy as np
import pytest
from reference import CENTRES, assert_close

import lspibench as lb
from lspibench.learners.q_learning import on_prefixes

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


def action_features(state, action, out):
    out[0], out[1], out[2] = 1.0, state[0] * (action - 1), state[1] * (action - 1)


@pytest.mark.parametrize("basis", [RADIAL, lb.Basis(action_features, 3, n_actions=3)])
@pytest.mark.parametrize("step", [0.5, 5.0])
def test_prefixes_side_by_side_give_the_bits_of_single_fits(basis, step):
    samples = lb.collect(lb.domains.pendulum(), steps=1000)
    # Two packs and a single fit. The shortest sets lack an action, and a large step diverges.
    lengths = [1000, 990, 900, 700, 500, 300, 200, 100, 50, 45, 40, 35, 30, 20, 3, 2, 1]
    sets = [samples[:length] for length in lengths]
    settings = 0.95, 20, step, step / 2, True
    together = on_prefixes(sets, basis, *settings)
    for each, policy in zip(sets, together, strict=True):
        alone = lb.q_learning(each, basis, *settings)
        np.testing.assert_array_equal(policy.history, alone.history)
        assert (policy.status, policy.iterations) == (alone.status, alone.iterations)
    assert step < 1 or len({policy.iterations for policy in together}) > 2

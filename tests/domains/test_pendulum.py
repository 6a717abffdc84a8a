import numpy as np
import pandas as pd
import pytest
from reference import CENTRES, DATA, plugin_pendulum
from scipy import stats

import lspibench as lb


def test_reference_transitions():
    step = lb.domains.pendulum().step
    for row in pd.read_csv(DATA / "lspi" / "pendulum_transitions.csv").itertuples():
        u = row.noise / 20 + 0.5, 0.0
        (theta, rate), reward, fallen = step((row.theta, row.theta_dot), row.action, u)
        assert theta == pytest.approx(row.next_theta, abs=2e-4)
        assert rate == pytest.approx(row.next_theta_dot, abs=2e-3)
        assert (reward, fallen) == (row.reward, row.absorbing)


def test_agrees_with_a_plain_transcription():
    ours, plain = (lb.collect(d, 50, 100) for d in (lb.domains.pendulum(), plugin_pendulum()))
    np.testing.assert_allclose(ours.next_states, plain.next_states, atol=1e-10)


@pytest.mark.parametrize(
    ("noise", "law"), [("uniform", stats.uniform(-10, 20)), ("gaussian", stats.norm(0, 10))]
)
def test_noise(noise, law):
    samples = lb.collect(lb.domains.pendulum(noise, start=0), episodes=30_000, horizon=1)
    per_newton = plugin_pendulum().step((0.0, 0.0), 1, (0.55, 0.0))[0][1]
    force = samples.next_states[samples.actions == 1, 1] / per_newton
    assert stats.kstest(force, law.cdf).pvalue > 0.001


def test_the_three_learners_at_1000_episodes(full):
    domain, basis, steps = lb.domains.pendulum(), lb.bases.radial(CENTRES), []
    for seed in range(100 if full else 20):
        samples = lb.collect(domain, episodes=1000, horizon=100, seed=seed)
        fits = (
            lb.lspi(samples, basis, 0.95),
            *(lb.q_learning(samples, basis, 0.95, n) for n in (100, 1)),
        )
        steps.append([lb.evaluate(domain, fit, 32, seed=seed).steps.mean() for fit in fits])
    lspi, replay, plain = np.mean(steps, axis=0)
    assert lspi >= 2800
    assert replay >= 2900
    assert 12 < plain < 60

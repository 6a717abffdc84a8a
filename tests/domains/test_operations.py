"""Inventory and maintenance, against the means that their definitions give."""

import numpy as np
import pytest
from scipy import stats

import lspibench as lb


def steps_from(domain, state, action):
    box = [(x, x + 1e-12) for x in state]
    policy = lb.policies.constant(action)
    return lb.collect(domain, steps=200_000, box=box, behaviour=policy, epsilon=0)


def assert_mean(values, expected):
    assert abs(values.mean() - expected) <= 4 * stats.sem(values) + 1e-9


def test_a_day_of_the_shop():
    samples = steps_from(lb.domains.inventory(), (3, 9), 1)
    sold = stats.poisson(9).sf(np.arange(8)).sum()
    assert_mean(samples.next_states[:, 0], 8 - sold)
    assert_mean(samples.rewards, 4 * sold - 10 - 8 - 0.25 * (8 - sold))
    assert np.median(samples.next_states[:, 1]) == pytest.approx(6 * 1.5**0.8, rel=0.005)


def test_an_order_must_fit():
    samples = lb.collect(lb.domains.inventory(capacity=17), steps=2000)
    np.testing.assert_array_equal(samples.legal, samples.states[:, :1] + 5 * np.arange(5) <= 17)
    with pytest.raises(lb.InputError, match="one case"):
        lb.domains.inventory(capacity=4)


def test_a_week_of_the_machine():
    domain, hazard = lb.domains.maintenance(), 0.5 * 0.6**3
    run, serviced, replaced = (steps_from(domain, (0.6, 0.5), action) for action in range(3))
    assert_mean(run.rewards, (1 - hazard) * 0.7 - 10 * hazard)
    assert_mean(run.next_states[:, 0], (1 - hazard) * (0.6 + 0.06 * (1 - np.exp(-0.4 / 0.06))))
    assert_mean(run.next_states[:, 1], 0.5)
    for samples, wear, reward in ((serviced, 0.3, -0.5), (replaced, 0, -2.5)):
        assert_mean(samples.next_states[:, 0], wear)
        assert_mean(samples.rewards, reward)

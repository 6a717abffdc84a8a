import math

import numpy as np
import pandas as pd
import pytest
from reference import DATA

import lspibench as lb
from lspibench.jit import kernel

ROWS = pd.read_csv(DATA / "bicycle" / "transitions.csv")


def replay(domain, step, actions):
    states = ROWS[list(domain.state_names)].astype(float).itertuples(index=False)
    noises = [(noise / 0.04 + 0.5, 0.0, 0.0, 0.0, 0.0) for noise in ROWS.noise]
    results = map(step, map(tuple, states), actions, noises)
    return np.array([(*state, reward, crashed) for state, reward, crashed in results])


@pytest.mark.parametrize("compile_", [lambda f: f, kernel], ids=["plain", "compiled"])
def test_reference_transitions(compile_):
    domain = lb.domains.bicycle()
    got = replay(domain, compile_(domain.step), ROWS.action.tolist())
    columns = [f"next_{name}" for name in domain.state_names] + ["reward", "crash"]
    np.testing.assert_allclose(got, ROWS[columns], rtol=0, atol=1e-10)
    phi = lb.bases.bicycle()(got[:, :10])
    np.testing.assert_allclose(phi, ROWS.filter(regex=r"^phi\d"), rtol=0, atol=1e-10)


def test_nine_actions_and_radians():
    domain = lb.domains.bicycle(actions=9, angle="radians")
    actions = (3 * (ROWS.torque / 2 + 1) + ROWS.displacement / 0.02 + 1).round().astype(int)
    got = replay(domain, domain.step, actions.tolist())
    columns = [f"next_{name}".replace("psi", "psi_radians") for name in domain.state_names]
    np.testing.assert_allclose(got[:, :10], ROWS[columns], rtol=0, atol=1e-10)
    start, u = domain.start(), (0.5,) * 5
    both = domain.step(start, 8, u)[0]
    assert both[1] == domain.step(start, 7, u)[0][1] > 0
    assert both[3] == domain.step(start, 5, u)[0][3] > 0


def test_starts():
    assert lb.domains.bicycle().start()[4:6] == pytest.approx((-1.0011099993161852, 999.95061483))
    assert lb.domains.bicycle(angle="radians").start()[4] == pytest.approx(math.pi / 2)
    starts = lb.collect(lb.domains.bicycle(), episodes=5000, horizon=1).states
    spread = np.column_stack([starts[:, :4], np.arctan2(starts[:, 9], starts[:, 8])])
    widths = np.array([math.pi / 100, 0.1, math.pi / 1200, 0.05, math.pi])
    np.testing.assert_allclose([spread.min(0), spread.max(0)], [-widths, widths], rtol=0.01)


def ride(seed, discount):
    domain = lb.domains.bicycle()
    samples = lb.collect(domain, episodes=5000, horizon=20, seed=seed)
    policy = lb.lspi(samples, lb.bases.bicycle(), discount, ridge=1e-6, max_iterations=15)
    return lb.evaluate(domain, policy, rollouts=16, seed=seed).means()


def test_lspi_rides_to_the_goal(full):
    means = pd.DataFrame([ride(seed, 0.8) for seed in range(100 if full else 20)]).mean()
    # With 20 seeds, a fair run falls below these less than once in a hundred.
    assert means.success >= (0.88 if full else 0.80)
    assert means.steps >= (68_000 if full else 66_000)
    assert 36_000 < means.arrival < 45_000


def test_discount_zero_crashes_at_once():
    means = ride(0, 0.0)
    assert means["steps"] < 150
    assert means["success"] == 0


def test_a_fault_of_built_in_parts_names_the_state_before_the_step():
    start = [1.5, 0.25, 0, 0, 0, 1000, 0, 0, 0, 1.11]  # The handlebar is past its stop.
    policy = lb.Policy(lb.bases.bicycle(), np.zeros((5, 20)))
    with pytest.raises(lb.InputError, match=r"\(1\.5, 0\.25, "):
        lb.evaluate(lb.domains.bicycle(), policy, 2, 10, starts=[start])

from dataclasses import replace

import numpy as np
import pytest
from reference import CENTRES, assert_close, drift, in_blocks, next_phi
from scipy import stats

import lspibench as lb
from lspibench.learners import fitted_q, lambda_pi

RADIAL, PENDULUM = lb.bases.radial(CENTRES), lb.domains.pendulum()
SAMPLES = lb.collect(PENDULUM, episodes=300)
START = np.random.default_rng(0).normal(size=(3, 10))
PHI = in_blocks(RADIAL(SAMPLES.states), SAMPLES.actions, 3)
NEXT = next_phi(RADIAL(SAMPLES.next_states), SAMPLES.terminated, START)


@pytest.mark.parametrize(("lam", "shrink"), [(0, 0), (0.6, 0), (1, 2.0)])
def test_one_iteration(lam, shrink):
    power = np.mean(RADIAL(SAMPLES.states) ** 2, axis=0)
    A = PHI.T @ (PHI - 0.9 * lam * NEXT) + shrink * np.kron(np.eye(3) - 1 / 3, np.diag(power))
    b = PHI.T @ (SAMPLES.rewards + 0.9 * (1 - lam) * NEXT @ START.ravel())
    policy = lambda_pi(SAMPLES, RADIAL, 0.9, lam, shrink=shrink, max_iterations=1, initial=START)
    assert_close(policy.weights.ravel(), np.linalg.solve(A, b), 1e-7)


def test_it_spans_fitted_q_and_lspi():
    assert_close(
        lambda_pi(SAMPLES, RADIAL, 0.95, 1).weights, lb.lspi(SAMPLES, RADIAL, 0.95).weights, 1e-9
    )
    domain = lb.domains.chain()
    policy = fitted_q(
        lb.collect(domain, steps=100_000), lb.bases.tabular(bounds=domain.bounds), 0.9
    )
    assert policy.status == "converged"
    assert_close(policy.q([1, 2, 3, 4]).max(axis=1), [8.1, 9.1, 9.1, 8.1], 0.005)


def test_a_weight_of_two_is_two_copies():
    counts = np.random.default_rng(1).integers(3, size=len(SAMPLES))
    copies = SAMPLES[np.repeat(np.arange(len(SAMPLES)), counts)]
    weighted = fitted_q(replace(SAMPLES, weights=counts), RADIAL, 0.9, max_iterations=5)
    assert_close(weighted.weights, fitted_q(copies, RADIAL, 0.9, max_iterations=5).weights, 1e-7)


def test_mirror_images_make_q_symmetric():
    policy = lb.lspi_plus(SAMPLES, RADIAL, 0.95)
    assert_close(policy.q(-SAMPLES.states)[:, ::-1], policy.q(SAMPLES.states), 1e-6)


def test_the_evidence_keeps_real_differences_and_drops_noise():
    rng = np.random.default_rng(0)
    x, actions = rng.normal(size=(2000, 8)), rng.integers(2, size=2000)
    rewards = x.sum(axis=1) + actions * x[:, 0] + rng.normal(size=2000)
    samples, basis = (
        lb.Samples(x, actions, rewards, x, [True] * 2000),
        lb.bases.polynomial(1, dimension=8),
    )
    plain, plus = (
        np.diff(f(samples, basis, 0.9).weights, axis=0)[0] for f in (lb.lspi, lb.lspi_plus)
    )
    assert plus[1] == pytest.approx(1, abs=0.15)
    assert np.linalg.norm(np.delete(plus, 1)) < np.linalg.norm(np.delete(plain, 1))


def test_units_do_not_matter():
    samples = replace(SAMPLES, symmetry=None)
    fits = (
        lb.lspi_plus(
            replace(samples, rewards=samples.rewards * unit),
            lb.bases.polynomial(2, dimension=2, scale=unit),
            0.9,
        )
        for unit in (1.0, 1024.0)
    )
    plain, scaled = (fit.q(samples.states) for fit in fits)
    assert_close(scaled / 1024, plain, 1e-6)


@pytest.mark.parametrize(
    ("domain", "basis", "discount", "ridge", "episodes", "horizon"),
    [
        (PENDULUM, RADIAL, 0.95, 0, 50, 100),
        (lb.domains.bicycle(), lb.bases.bicycle(), 0.8, 1e-6, 250, 20),
    ],
)
def test_it_beats_lspi_on_little_data(full, domain, basis, discount, ridge, episodes, horizon):
    success = []
    for seed in range(100 if full else 20):
        samples = lb.collect(domain, episodes, horizon, seed)
        fits = lb.lspi_plus(samples, basis, discount), lb.lspi(samples, basis, discount, ridge)
        success.append([lb.evaluate(domain, fit, 16, seed=seed).success.mean() for fit in fits])
    assert stats.ttest_rel(*np.transpose(success), alternative="greater").pvalue < 0.01


@pytest.mark.parametrize(
    ("symmetry", "message"),
    [
        (lb.Symmetry(lambda s: (-s[0],), (0, 1, 2)), "does not hold.*action 0"),
        (lb.Symmetry(lambda s: (1e-6 - s[0],), (2, 1, 0)), "does not hold.*reward"),
        (lb.Symmetry(lambda s: (-s[0],), (2, 1, 0), noise=lambda u: u), "does not hold"),
        (lb.Symmetry(lambda s: (-s[0],), (1, 0)), "each of 3 actions"),
        (lb.Symmetry(lambda s: -s[0], (2, 1, 0)), "must be a state"),
    ],
)
def test_a_false_symmetry_is_refused(symmetry, message):
    replace(drift(), symmetry=lb.Symmetry(lambda s: (-s[0],), (2, 1, 0)))
    with pytest.raises(ValueError, match=message):
        replace(drift(), symmetry=symmetry)


@pytest.mark.parametrize("settings", [{}, {"actions": 9, "angle": "radians"}])
def test_how_symmetric_the_bicycle_is(settings):
    domain = lb.domains.bicycle(**settings)
    with pytest.raises(ValueError, match="does not hold"):
        replace(domain, symmetry=replace(domain.symmetry, tolerance=1e-6))
    mirror, samples, errors = domain.symmetry, lb.collect(domain, 200, 20), []
    for state, action in zip(map(tuple, samples.states[::5]), samples.actions[::5], strict=True):
        after, reward, _ = domain.step(state, action, (0.3,) * 5)
        image, mirrored, _ = domain.step(mirror.state(state), mirror.actions[action], (0.7,) * 5)
        errors.append(np.abs(np.subtract((*mirror.state(after), reward), (*image, mirrored))))
    worst = dict(zip((*domain.state_names, "reward"), np.max(errors, axis=0), strict=True))
    print(worst, "RMS reward", np.sqrt(np.mean(samples.rewards**2)))
    assert max(worst[name] for name in domain.state_names[:4]) < 1e-15
    assert max(worst.values()) < mirror.tolerance

from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lspibench as lb
from lspibench.studies.diagnostics import against_model

RADIAL = lb.bases.radial(np.linspace(1, 50, 10), sigma=4)


def runs(actions):
    return " ".join(f"{'LR'[a]}{len([*run])}" for a, run in groupby(actions))


def polynomial(states):
    return lb.bases.polynomial(2 if states == 4 else 4, bounds=[(1, states)])


@pytest.mark.parametrize(
    ("states", "policy", "mean"),
    [(4, "R2 L2", 8.6), (20, "L10 R10", 5.4212296530), (50, "R9 L16 R16 L9", 2.3523585668)],
)
def test_exact_solution(states, policy, mean):
    actions, values = lb.domains.chain(states).model.solve(0.9)
    assert runs(actions) == policy
    assert values.mean() == pytest.approx(mean, abs=1e-9)


def test_the_walk_follows_the_model():
    domain = lb.domains.chain(5, rewarded=[2], slip=0.25)
    samples = lb.collect(domain, steps=300_000)
    s, following = (
        states[:, 0].astype(int) - 1 for states in (samples.states, samples.next_states)
    )
    counts = np.zeros((5, 2, 5))
    np.add.at(counts, (s, samples.actions, following), 1)
    np.testing.assert_allclose(
        counts / counts.sum(2, keepdims=True), domain.model.transitions, atol=0.01
    )
    np.testing.assert_array_equal(samples.rewards, s == 1)
    assert samples.continues()[1:].all()


def every_pair(domain):
    states = np.repeat(domain.model.states, 2, axis=0)
    zeros = np.zeros(len(states))
    return lb.Samples(states, np.arange(len(states)) % 2, zeros, states, zeros, model=domain.model)


@pytest.mark.parametrize(
    ("states", "radial", "method", "policy", "iterations", "loss"),
    [
        (4, False, "td", "R2 L2", 4, 0),
        (20, False, "td", "L10 R10", 6, 0),
        (20, False, "br", "L17 R3", 3, 0.8974),
        (50, False, "td", "R6 L19 R19 L6", 5, 2.0013),
        (50, True, "td", "R10 L15 R15 L10", 6, 0),
        (50, True, "br", "R10 L10 R5 L5 R10 L10", 6, 0.1839),
    ],
)
def test_with_the_model(states, radial, method, policy, iterations, loss):
    domain, basis = lb.domains.chain(states), RADIAL if radial else polynomial(states)
    figure_7 = lb.lspi(every_pair(domain), basis, 0.9, method=method, model=True)
    projected = lb.learners.projected_q(every_pair(domain), basis, 0.9, method)
    for fit in (figure_7, projected):
        assert (fit.status, len(fit.history)) == ("converged", iterations)
        assert runs(fit.act(domain.model.states)) == policy
        assert against_model(domain.model, fit, 0.9)["loss"] == pytest.approx(loss, abs=5e-5)
    np.testing.assert_allclose(figure_7.history, projected.history, atol=1e-8)


@pytest.mark.parametrize("states", [4, 50])
def test_the_residual_does_not_converge(states):
    domain, basis = lb.domains.chain(states), polynomial(states)
    fit = lb.lspi(every_pair(domain), basis, 0.9, method="br", model=True)
    assert fit.status in ("cycling", "capped")
    last = [runs(lb.Policy(basis, w).act(domain.model.states)) for w in fit.history[-2:]]
    assert states == 50 or last == ["R3 L1", "R1 L3"]


def test_state_values_oscillate():
    domain = lb.domains.chain()
    fit = lb.learners.projected_v(every_pair(domain), polynomial(4), 0.9, first_action=1)
    assert fit.status == "cycling"
    assert [runs(weights.argmax(0)) for weights in fit.history] == ["L4", "R4"]


def test_either_of_two_actions_that_tie_is_optimal():
    model = lb.MDP(np.ones((1, 2, 1)), [[1, 1 + 1e-15]])
    for weights in ([[1], [0]], [[0], [1]]):
        assert against_model(model, lb.Policy(lb.bases.polynomial(0), weights), 0)["optimal"]
    assert model.solve(0.9)[0] == [0]


@given(st.sampled_from([4, 20, 50]), st.floats(0.05, 0.95), st.integers(0, 999))
def test_theorem_7_1(states, discount, seed):
    domain, basis = lb.domains.chain(states), lb.bases.polynomial(3, scale=0.1)
    model = domain.model
    fit = lb.lspi(
        lb.collect(domain, steps=100 * states, seed=seed), basis, discount, max_iterations=60
    )
    estimates = [lb.Policy(basis, weights).q(model.states) for weights in fit.history]
    policies = [np.zeros(states, int), *(q.argmax(1) for q in estimates[:-1])]
    exact = [model.q(model.values(policy, discount), discount) for policy in policies]
    epsilon = np.abs(np.subtract(estimates, exact)).max()
    # As the proof has it, for the true Q of the last policy. Its estimate is up to epsilon further.
    gap = np.abs(exact[-1] - model.q(model.solve(discount)[1], discount)).max()
    assert gap <= 2 * discount * epsilon / (1 - discount) ** 2 + 1e-12


def test_theorem_7_1_with_exact_evaluation():
    """With no error of evaluation the bound is 0, so LSPI must end on the optimal Q."""
    domain = lb.domains.chain(20)
    model, table = domain.model, lb.bases.tabular(bounds=domain.bounds)
    fit = lb.lspi(lb.collect(domain, steps=20_000), table, 0.9, model=True, max_iterations=60)
    np.testing.assert_allclose(fit.q(model.states), model.q(model.solve(0.9)[1], 0.9), atol=1e-9)

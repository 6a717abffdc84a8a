"""Policy evaluation on domains, against closed forms."""

from dataclasses import replace

import numpy as np
import pytest

import lspibench as lb
from lspibench.learners import prediction
from lspibench.learners.prediction_walk import walk
from lspibench.problems import DomainProblem, linear_cartpole
from lspibench.problems.linear_cartpole import SYSTEM

CHAIN, TABLE = lb.domains.chain(), lb.bases.tabular(bounds=[(1, 4)])
UNKNOWN = replace(CHAIN, model=None)
LEANING = lb.policies.stochastic([0.2, 0.8])
STATES = np.repeat([1, 2, 3, 4], 250)


def rightwards(state):
    return 1


def test_the_closed_form_of_the_cartpole():
    assert SYSTEM.gain() == pytest.approx([24.9016176, 5.5243174, 0.8576217, 1.7219036])
    (P, on), (_, off) = SYSTEM.value(0.0), SYSTEM.value(0.001)
    assert P.diagonal() == pytest.approx([-675.05292, -16.715037, -12.982626, -14.374233])
    assert [on, off] == pytest.approx([-2.7311043, -2.7406450])


# From the moments of the Gaussian stationary law, without quadrature.
@pytest.mark.parametrize(
    ("on_policy", "expected"),
    [(True, [6.067, 2.152, 2.634, 3.902]), (False, [6.094, 2.174, 2.736, 4.041])],
)
def test_the_limits_of_the_cartpole(on_policy, expected):
    truth = linear_cartpole(features="impoverished", on_policy=on_policy).truth
    weights = np.zeros(4), truth.fit(truth.values), truth.limit("td"), truth.limit("br")
    assert [truth.errors(w)["rmse"] for w in weights] == pytest.approx(expected, abs=5e-4)
    assert truth.errors(truth.limit("td"))["rmspbe"] < 1e-10
    assert truth.limit("td", 1.0) == pytest.approx(weights[1])
    assert truth.L @ truth.values == pytest.approx(truth.r)


def test_samples_of_the_cartpole_lead_to_its_limits():
    problem = linear_cartpole(features="impoverished", on_policy=False)
    samples, truth = walk(problem, 100_000), problem.truth
    for estimate in (
        prediction.lstd(samples),
        prediction.lstd(samples, lam=0.3),
        prediction.brm(samples, double=False),
    ):
        limit = truth.features @ truth.limit(estimate.objective, estimate.lam)
        assert truth.norm(truth.features @ estimate.weights - limit) < 0.1 * truth.norm(limit)
    # The simulator has the closed form's value too.
    sampled = replace(problem, exact=None, states=200).truth
    P, c = SYSTEM.value(0.001)
    gaps = sampled.values - np.einsum("si,ij,sj->s", sampled.states, P, sampled.states) - c
    assert abs(gaps.mean()) < 4 * gaps.std() / np.sqrt(200) < 0.2


@pytest.mark.parametrize("lam", [0, 0.6])
def test_ratios_on_the_successor_alone(lam):
    samples = walk(lb.problems.garnet_problem(np.random.default_rng(0)), 200)
    F, following = (
        samples.features[s[:, 0].astype(int)] for s in (samples.states, samples.next_states)
    )
    A, b, z, before = 0, 0, 0, 0
    for phi, phi1, r, rho in zip(F, following, samples.rewards, samples.ratios, strict=True):
        z, before = 0.9 * lam * before * z + phi, rho
        A, b = A + np.outer(z, phi - 0.9 * rho * phi1), b + z * rho * r
    estimate = prediction.lstd(samples, lam=lam, reweight="successor")
    assert estimate.weights == pytest.approx(np.linalg.solve(A, b))


@pytest.mark.parametrize(
    ("policies", "chances"),
    [
        ({}, [0.5, 0.5]),
        ({"target": rightwards, "target_epsilon": 0.4}, [0.2, 0.8]),
        ({"target": rightwards, "epsilon": 0.8}, [0, 1]),
        ({"target": LEANING, "behaviour": lb.policies.random()}, [0.2, 0.8]),
        ({"behaviour": LEANING, "horizon": 100}, [0.5, 0.5]),
    ],
)
def test_learners_and_both_kinds_of_truth_agree_with_the_model(policies, chances):
    values = CHAIN.model.values(np.tile(chances, (4, 1)), 0.5)
    problem = DomainProblem(CHAIN, TABLE, 0.5, states=STATES, **policies)
    assert problem.errors(values)["rmse"] < 1e-12
    samples = walk(problem, 50_000)
    for learner in (prediction.lstd, prediction.brm):
        assert learner(samples).weights == pytest.approx(values, abs=0.05)
    # With two rollouts a state, their noise is far larger than this error.
    errors = replace(problem, domain=UNKNOWN, rollouts=2).errors(values + 0.2)
    assert abs(errors["rmse"] - 0.2) < 4 * errors["rmse_se"] < 0.1


def test_the_noise_of_the_truth_does_not_count_as_error():
    problem = DomainProblem(UNKNOWN, TABLE, 0.9, states=np.repeat(STATES, 20), rollouts=2)
    P, r = CHAIN.model.chain(np.full((4, 2), 0.5))
    values, weights = np.linalg.solve(np.eye(4) - 0.9 * P, r), np.array([4.0, 5.5, 5, 4.5])
    errors = problem.errors(weights)
    assert errors["rmse"] == pytest.approx(np.sqrt(np.mean((weights - values) ** 2)), rel=0.08)
    residuals = r + 0.9 * P @ weights - weights
    assert errors["rmsbe"] == pytest.approx(np.sqrt(np.mean(residuals**2)), rel=0.03)
    assert 0 < problem.errors(values)["rmse"] < 0.2


def test_errors_are_measured_where_the_behaviour_goes():
    problem = DomainProblem(CHAIN, TABLE, 0.5, behaviour=rightwards, epsilon=0.2)
    shares = np.bincount(problem.truth.states[:, 0].astype(int))[1:] / 1000
    P, _ = CHAIN.model.chain(np.tile([0.1, 0.9], (4, 1)))
    assert shares == pytest.approx(lb.exact.stationary(P), abs=0.04)


def test_episodes_that_end_need_no_discount():
    def step(state, action, u):
        return (state[0] - 1.0,), -1.0, state[0] == 1

    countdown = lb.Domain(lambda u: (4.0,), step, n_actions=1, horizon=4)
    problem = DomainProblem(countdown, TABLE, 1, states=20)
    weights = prediction.lstd(walk(problem, 8)).weights
    assert weights == pytest.approx([-1, -2, -3, -4])
    assert [*problem.errors(weights).values()] == pytest.approx([0, 0, 0], abs=1e-9)
    with pytest.raises(lb.InputError, match="terminal state"):
        DomainProblem(CHAIN, TABLE, 1, states=2).errors(weights)


def test_the_values_of_the_noisy_chain():
    truth = lb.problems.noisy_chain().truth
    values = dict(zip(truth.states[:, 0], truth.values, strict=True))
    assert [values[1], values[10]] == pytest.approx([9.022624, 2.882027])
    noise = truth.features[:, 6:]
    assert np.abs(noise.mean(axis=0)).max() < 0.1
    assert np.abs(np.cov(noise.T) - np.eye(800)).max() < 0.15


def test_a_stochastic_policy_keeps_to_the_legal_actions():
    policy = lb.policies.stochastic(lambda states: np.tile([0.5, 0.1, 0.4], (len(states), 1)))
    actions = policy.act(np.zeros(10_000), np.tile([False, True, True], (10_000, 1)))
    assert np.bincount(actions) / 10_000 == pytest.approx([0, 0.2, 0.8], abs=0.015)


class Dice:
    rng = np.random.default_rng(0)

    def act(self, states):
        return self.rng.integers(2, size=len(states))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"behaviour": rightwards, "epsilon": 0}, "never does"),
        ({"behaviour": Dice()}, "by itself"),
        ({"target": lb.policies.stochastic([1.0]), "epsilon": 1}, "2 actions"),
        ({"values": lambda states: 1.0}, "shape"),
        ({"states": 1e3}, "whole number"),
        ({"rollouts": 10**6}, "Lower states or rollouts"),
    ],
)
def test_a_bad_problem_names_its_cause(settings, cause):
    def evaluate():
        problem = DomainProblem(CHAIN, TABLE, 0.5, **settings)
        problem.errors(prediction.lstd(walk(problem, 50)).weights)

    with pytest.raises(lb.InputError, match=cause):
        evaluate()

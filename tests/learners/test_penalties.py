"""Each penalised learner against its optimality condition, computed in plain NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lspibench as lb
from lspibench.exact import garnet
from lspibench.kernels.solvers import Unsolved
from lspibench.learners import prediction
from lspibench.learners.l1_path import l1_fixed_point
from lspibench.learners.penalties import l2_fixed_point
from lspibench.learners.prediction_walk import numbers, walk
from lspibench.problems import Problem

LEARNERS = ["lstd_l2", "lars_td", "lstd_l1"]
seeds = st.integers(0, 2**32)


def assert_l1_condition(gradient, weights, penalty):
    assert np.abs(gradient).max() <= penalty * (1 + 1e-6)
    active = weights != 0
    assert gradient[active] == pytest.approx(penalty * np.sign(weights[active]), rel=1e-6)


def assert_optimal(learner, samples, penalty, weights):
    """With an intercept in the first column, if that is constant."""
    table = samples.problem.features if isinstance(samples.problem, Problem) else None
    F, following = (
        samples.basis(states) if table is None else table[numbers(states)]
        for states in (samples.states, samples.next_states)
    )
    shares = samples.ratios / samples.ratios.sum()
    difference = F - samples.discount * following
    residuals = samples.rewards - difference @ weights
    if np.ptp(F[:, 0]) == 0:
        assert shares @ residuals == pytest.approx(0, abs=1e-9)
        F, difference, weights = F[:, 1:] - shares @ F[:, 1:], difference[:, 1:], weights[1:]
    deviations = np.sqrt(shares @ F**2)
    weighted, weights = (F / deviations).T * shares, weights * deviations
    errors, H = weighted @ residuals, weighted @ difference / deviations
    if learner == "lstd_l2":
        assert errors == pytest.approx(penalty * weights, abs=1e-9)
    else:
        assert_l1_condition(errors if learner == "lars_td" else H.T @ errors, weights, penalty)


@pytest.mark.parametrize("learner", LEARNERS)
@given(seeds, st.booleans(), st.booleans(), st.sampled_from([15, 300]), st.floats(-4, 0))
def test_optimality_on_random_problems(learner, seed, constant, on_policy, steps, exponent):
    rng = np.random.default_rng(seed)
    features = rng.normal(1, 1, (25, 20)) * 10 ** rng.uniform(-3, 3, 20)
    features[:, -1] = -2 * features[:, -2]
    features[:, 0] = 3.0 if constant else features[:, 0]
    target = rng.dirichlet([3, 3], 25)
    behaviour = target if on_policy else np.full((25, 2), 0.5)
    problem = Problem(garnet(rng, 25, 2, 8), features, 0.8, target=target, behaviour=behaviour)
    samples, penalty = walk(problem, steps, seed), 10**exponent
    estimate = prediction.CATALOGUE[learner](samples, penalty=penalty)
    if estimate.status == "unsolved":
        # A short or off-policy walk need not give a P-matrix.
        assert learner == "lars_td"
        assert steps == 15 or not on_policy
        assert not estimate.weights.any()
    else:
        assert_optimal(learner, samples, penalty, estimate.weights)


def test_optimality_and_order_with_800_irrelevant_features():
    problem = lb.problems.noisy_chain()
    samples, errors = walk(problem, 1000), {}
    for learner, penalty in zip(LEARNERS, [0.1, 0.01, 0.003], strict=True):
        weights = prediction.CATALOGUE[learner](samples, penalty=penalty).weights
        assert_optimal(learner, samples, penalty, weights)
        errors[learner] = problem.errors(weights)["rmse"]
    plain = problem.errors(prediction.lstd(samples).weights)["rmse"]
    assert max(errors["lars_td"], errors["lstd_l1"]) < errors["lstd_l2"] < plain


@settings(max_examples=200)
@given(seeds, st.integers(1, 8), st.sampled_from([0.01, 0.5, 1.0]))
def test_the_path_of_a_p_matrix_always_ends_even_with_ties(seed, size, penalty):
    rng = np.random.default_rng(seed)
    X, skew = rng.integers(-1, 2, (2, size, size))
    H, b = X.T @ X + np.eye(size) + skew - skew.T, rng.integers(-2, 3, size).astype(float)
    weights = l1_fixed_point(H, b, penalty)
    assert_l1_condition(b - H @ weights, weights, penalty)


def test_the_path_of_any_matrix_gives_a_fixed_point_or_an_error():
    rng, solved = np.random.default_rng(0), []
    for trial in range(300):
        H, b = rng.normal(size=(5, 5)) + np.eye(5), rng.normal(size=5)
        H, b = (H.round(), b.round()) if trial % 2 else (H, b)
        try:
            weights = l1_fixed_point(H, b, 0.1)
        except Unsolved:
            continue
        assert_l1_condition(b - H @ weights, weights, 0.1)
        solved.append(H.diagonal().min() < 0)
    assert 0 < sum(solved) < len(solved) < 300


def test_soft_thresholding():
    weights = l1_fixed_point(np.diag([1.0, 2, 4]), np.array([3.0, -2, 0.5]), 1.0)
    assert weights.tolist() == [2, -0.5, 0]


def test_a_failed_path_is_a_status(caplog):
    # The target goes from a feature of 1 to one of 2, where the behaviour seldom is. So H < 0.
    mdp = lb.MDP(np.tile(np.eye(2), (2, 1, 1)), np.ones((2, 2)))
    policies = {"target": [[0, 1]] * 2, "behaviour": [[0.95, 0.05]] * 2}
    samples = walk(Problem(mdp, [[1], [2]], 0.9, **policies), 5000)
    assert prediction.lars_td(samples).status == "unsolved"
    assert "P-matrix" in caplog.text
    assert prediction.lstd_l1(samples).status == "ok"
    with pytest.raises(Unsolved, match="singular"):
        l2_fixed_point(np.array([[-0.5]]), np.ones(1), 0.5)
    # Undiscounted loops with a reward have no value.
    loops = lb.Samples([1, 2, 3], [0, 1, 1], [1, 1, 1], [1, 2, 3], [False, False, True])
    assert lb.lspi(loops, lb.bases.tabular(bounds=[(1, 4)]), 1, l1=0.01).status == "unsolved"


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_small_penalty_gives_lstd_and_a_large_one_the_intercept(learner):
    boyan = lb.problems.boyan()
    features = np.column_stack([np.ones(13), boyan.features[:, :3]])
    samples = walk(replace(boyan, features=features), 2000)
    small, large = (prediction.CATALOGUE[learner](samples, penalty=t) for t in (1e-11, 1e11))
    assert small.weights == pytest.approx(prediction.lstd(samples).weights, rel=1e-5)
    mean_return = samples.rewards.sum() / samples.terminated.sum()
    assert large.weights == pytest.approx([mean_return, 0, 0, 0], abs=1e-8)


def test_lars_td_as_the_evaluation_step_of_lspi():
    problem = lb.problems.noisy_chain()
    samples, basis = walk(replace(problem, epsilon=1), 1000), problem.basis
    policy = lb.lspi(samples, basis, 0.9, l1=0.02, max_iterations=2)
    assert policy.iterations == 2
    before, weights = policy.history
    F, following = basis(samples.states), basis(samples.next_states)
    backup = (following @ weights.T)[range(1000), (following @ before.T).argmax(axis=1)]
    residuals = samples.rewards + 0.9 * backup - (F @ weights.T)[range(1000), samples.actions]
    for action in range(2):
        rows = samples.actions == action
        assert residuals[rows].sum() == pytest.approx(0, abs=1e-8)
        deviations = F[rows, 1:].std(axis=0) * np.sqrt(rows.mean())
        gradient = residuals[rows] @ F[rows, 1:] / deviations / 1000
        assert_l1_condition(gradient, weights[action, 1:], 0.02)
    assert 0 < np.count_nonzero(weights[:, 1:]) < 200


def test_l1_combines_with_no_other_solver():
    samples = lb.Samples([1], [0], [1], [2], [False])
    with pytest.raises(lb.InputError, match="l1"):
        lb.lspi(samples, lb.bases.tabular(4), 0.9, l1=0.1, solver="pinv")

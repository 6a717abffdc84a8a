"""Episodes that end: in a model, and under a discount of 1."""

from dataclasses import replace

import numpy as np
import pytest

import lspibench as lb
from lspibench import learners
from lspibench.learners import prediction
from lspibench.learners.prediction_walk import walk

N = 5  # The goal, which the model makes absorbing.


def step(state, action, u):
    x = max(state[0] + 2 * action - 1, 0)
    return (x,), 10.0 if x == N else -1.0, x == N


def corridor():
    transitions, rewards = np.zeros((N + 1, 2, N + 1)), np.zeros((N + 1, 2))
    for s, a in np.ndindex(N, 2):
        (x,), rewards[s, a], _ = step((s,), a, ())
        transitions[s, a, x] = 1
    transitions[N, :, N] = 1
    return lb.Domain(lambda u: (0,), step, 2, bounds=[(0, N)], model=lb.MDP(transitions, rewards))


def test_a_deterministic_model_changes_nothing():
    samples, basis = lb.collect(corridor(), 100), lb.bases.polynomial(2, [(0, N)])
    plain, modelled = (lb.lspi(samples, basis, 0.9, model=model) for model in (False, True))
    np.testing.assert_allclose(modelled.weights, plain.weights)
    # The exact projection is LSPI on one sample of each state and action.
    once = samples[np.unique(2 * samples.states[:, 0] + samples.actions, return_index=True)[1]]
    projected = learners.projected_q(samples, basis, 0.9)
    np.testing.assert_allclose(projected.history, lb.lspi(once, basis, 0.9).history[:3], atol=1e-9)


def test_a_model_that_goes_on_after_the_end_is_refused():
    samples = lb.collect(corridor(), 100)
    transitions = samples.model.transitions.copy()
    transitions[N] = np.eye(N + 1)[0]
    samples = replace(samples, model=replace(samples.model, transitions=transitions))
    with pytest.raises(lb.InputError, match="the model goes on"):
        lb.lspi(samples, lb.bases.tabular(N + 1), 0.9, model=True)


@pytest.fixture(scope="module")
def cliff():
    return lb.collect(lb.domains.gymnasium("CliffWalking-v1"), steps=40_000, horizon=1000)


@pytest.mark.parametrize("size", [48, 300])
@pytest.mark.parametrize("learner", [lb.lspi, lb.lspi_plus, learners.fitted_q])
def test_the_cliff_takes_13_steps(cliff, learner, size):
    policy = learner(cliff, lb.bases.tabular(size), 1.0)
    assert (policy.status, policy.q([36]).max()) == ("converged", pytest.approx(-13))


@pytest.mark.parametrize("seed", range(5))
def test_idling_ties_with_the_best_action_but_is_not_chosen(seed):
    """Action 0 stays for free. Action 1 moves on, but drops out with a chance."""
    stays = np.random.default_rng(seed).uniform(0.5, 1, N)
    s = np.tile(np.arange(N), 3)
    kind = np.repeat([0, 1, 2], N)
    won, weights = (kind == 1) & (s == N - 1), np.concatenate([np.ones(N), stays, 1 - stays])
    samples = lb.Samples(s, kind > 0, won, s + (kind == 1), won | (kind == 2), weights=weights)
    policy = lb.lspi(samples, lb.bases.tabular(N + 1), 1.0)
    assert (policy.status, policy.act(np.arange(N)).tolist()) == ("converged", [1] * N)
    chances = np.cumprod(stays[::-1])[::-1]
    np.testing.assert_allclose(policy.q(np.arange(N))[:, 1], chances, rtol=1e-5)


@pytest.mark.parametrize("method", ["td", "br-single"])
@pytest.mark.parametrize("size", [2, 2000])
def test_a_state_with_no_way_out_has_no_value(size, method):
    samples, table = lb.Samples([0, 1], [0, 0], [-1, -1], [0, 1], [0, 1]), lb.bases.tabular(size)
    assert lb.lspi(samples, table, 1.0, method=method).status == "unsolved"
    assert prediction.lstd(samples, table, 1.0).status == "unsolved"
    assert prediction.brm(samples, table, 1.0, double=False).status == "unsolved"


def test_a_system_without_a_solution_is_not_given_one():
    # A state worth w leads to one worth 2w, so at a discount of 1/2 the equation is 0 w = 1.
    samples = lb.Samples([1.0], [0], [1.0], [2.0], [False])
    basis = lb.Basis(lambda state, out: out.fill(state[0]), 1)
    assert lb.lspi(samples, basis, 0.5).status == "unsolved"
    assert prediction.lstd(samples, basis, 0.5).status == "unsolved"


def test_a_finite_problem_learns_the_same_through_its_basis():
    samples = walk(lb.problems.boyan(), 500)
    for learner in (prediction.td, prediction.lstd, prediction.brm):
        np.testing.assert_allclose(
            learner(samples, samples.basis).weights, learner(samples).weights
        )


def test_a_finite_problem_keeps_to_the_legal_actions():
    mdp = lb.MDP(np.ones((1, 2, 1)), [[1.0, -9.0]], legal=[[True, False]])
    assert lb.problems.Problem(mdp, [[1.0]], 0.5).values == pytest.approx([2])
    with pytest.raises(lb.InputError, match="illegal action in state 0"):
        mdp.values([[0.5, 0.5]], 0.5)

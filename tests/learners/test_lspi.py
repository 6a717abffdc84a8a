from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import CENTRES, assert_close, dense_lspi, golden, in_blocks, next_phi

import lspibench as lb

RADIAL, CONSTANT = lb.bases.radial(CENTRES), lb.bases.polynomial(0)
PENDULUM = lb.collect(lb.domains.pendulum(), episodes=300, doubled=True)
START = np.random.default_rng(0).normal(size=(3, 10))
PHI = in_blocks(RADIAL(PENDULUM.states), PENDULUM.actions, 3)
FIRST = PHI - 0.9 * next_phi(RADIAL(PENDULUM.next_states), PENDULUM.terminated, START)
SECOND = PHI - 0.9 * next_phi(RADIAL(PENDULUM.second_states), PENDULUM.second_terminated, START)


def identity(size):
    def features(state, out):
        for j in range(size):
            out[j] = state[j]

    return lb.Basis(features, size)


def through(samples, basis, factors=1):
    """Samples whose states are their features."""
    states, following = (basis(s) * factors for s in (samples.states, samples.next_states))
    return replace(
        samples, states=states, next_states=following, second_states=None, state_names=()
    )


@pytest.mark.parametrize("settings", [{}, {"solver": "pinv", "tolerance": 1e-5}])
@pytest.mark.parametrize(
    "name", ["chain20_poly", "chain50_rbf", "pendulum_rbf", "pendulum_rbf_cycle"]
)
def test_every_reference_iterate(name, settings):
    samples, basis, discount, iterates = golden(name)
    policy = lb.lspi(samples, basis, discount, **settings)
    assert policy.status in (("cycling", "capped") if "cycle" in name else ("converged",))
    for got, expected in zip(policy.history, iterates, strict=True):
        assert_close(got, expected, 1e-6)


def test_the_bicycle_against_dense_numpy():
    samples, basis = lb.collect(lb.domains.bicycle(), 1000, 20), lb.bases.bicycle()
    policy = lb.lspi(samples, basis, 0.8, ridge=1e-6)
    for got, expected in zip(policy.history, dense_lspi(samples, basis, 0.8, 1e-6), strict=True):
        assert_close(got, expected, 1e-6)


@given(
    st.integers(1, 6), st.sampled_from([1, 9, 70]), st.sampled_from([0.05, 1]), st.integers(0, 99)
)
def test_any_shape_and_sparsity(n_actions, size, density, seed):
    rng = np.random.default_rng(seed)
    states, following = rng.normal(size=(2, 900, size)) * (rng.random((2, 900, size)) < density)
    actions, ended = rng.integers(n_actions, size=900), rng.random(900) < 0.2
    samples = lb.Samples(states, actions, rng.normal(size=900), following, ended)
    policy = lb.lspi(samples, identity(size), 0.5, ridge=1, max_iterations=3)
    assert_close(policy.weights, dense_lspi(samples, np.asarray, 0.5, 1, 3)[-1], 1e-9)


@given(st.lists(st.sampled_from([0.0, -6, 6]) | st.floats(-6, 6), min_size=10, max_size=10))
def test_rescaling_features_leaves_q_unchanged(exponents):
    scaled = through(PENDULUM, RADIAL, 10.0 ** np.array(exponents))
    policy, expected = lb.lspi(scaled, identity(10), 0.95), lb.lspi(PENDULUM, RADIAL, 0.95)
    assert (policy.status, len(policy.history)) == (expected.status, len(expected.history))
    assert_close(policy.q(scaled.states), expected.q(PENDULUM.states), 1e-6)


def test_the_authors_rule_is_not_scale_free():
    scaled = through(PENDULUM, RADIAL, 10.0 ** np.tile([-6, 6], 5))
    assert lb.lspi(scaled, identity(10), 0.95, solver="pinv").rank < 30


def once(samples=PENDULUM, **settings):
    return lb.lspi(
        samples, RADIAL, 0.9, initial=START, max_iterations=1, **settings
    ).weights.ravel()


@pytest.mark.parametrize(("method", "left"), [("td", PHI), ("br", SECOND), ("br-single", FIRST)])
def test_one_weighted_evaluation(method, left):
    weights = np.random.default_rng(1).random(len(PHI))
    left = left.T * weights
    expected = np.linalg.solve(left @ FIRST, left @ PENDULUM.rewards)
    assert_close(once(replace(PENDULUM, weights=weights), method=method), expected, 1e-7)


def test_traces():
    greedy, z = (RADIAL(PENDULUM.states) @ START.T).argmax(1), PHI.copy()
    for i in range(1, len(z)):
        if PENDULUM.episodes[i] == PENDULUM.episodes[i - 1] and PENDULUM.actions[i] == greedy[i]:
            z[i] += 0.9 * 0.7 * z[i - 1]
    assert_close(once(lam=0.7), np.linalg.solve(z.T @ FIRST, z.T @ PENDULUM.rewards), 1e-7)


def test_figures_5_and_6_agree():
    direct, recursive = (
        lb.lspi(PENDULUM, RADIAL, 0.95, 1e-3, solver=s) for s in ("scaled", "recursive")
    )
    assert_close(recursive.history, direct.history, 1e-6)
    growing = lb.learners.RecursiveLSTDQ(lb.Policy(RADIAL, START), discount=0.9, ridge=1e-3)
    growing.add(PENDULUM[:1])
    assert_close(growing.add(PENDULUM[1:500]).ravel(), once(PENDULUM[:500], ridge=1e-3), 1e-6)
    assert_close(growing.add(PENDULUM[500:]).ravel(), once(ridge=1e-3), 1e-6)


def test_a_general_basis_that_spells_out_the_blocks():
    block = RADIAL.features

    def features(state, action, out):
        out[:] = 0.0
        block(state, out[10 * action : 10 * action + 10])

    general, domain = lb.Basis(features, 30, n_actions=3), lb.domains.pendulum()
    for learner in (lb.lspi, lb.q_learning):
        ours, blocks = (learner(PENDULUM, basis, 0.95) for basis in (general, RADIAL))
        assert_close(ours.q(PENDULUM.states), blocks.q(PENDULUM.states), 1e-6)
    np.testing.assert_array_equal(*(lb.evaluate(domain, p, 20, 10).steps for p in (ours, blocks)))


def test_new_samples_between_iterations():
    domain, basis, seen = lb.domains.chain(), lb.bases.polynomial(2), []

    def resample(policy):
        seen.append(lb.collect(domain, steps=2000, seed=len(seen), behaviour=policy, epsilon=0.8))
        return seen[-1]

    policy = lb.lspi(lb.collect(domain, steps=2000, seed=99), basis, 0.9, resample=resample)
    assert (policy.status, len(policy.history)) == ("converged", len(seen) + 1)
    assert policy.act([1, 2, 3, 4]).tolist() == [1, 1, 0, 0]
    assert_close(policy.weights, lb.lspi(seen[-1], basis, 0.9).weights, 1e-9)


@pytest.mark.parametrize(("terminated", "q"), [(True, 1), (False, 10)])
def test_only_termination_stops_the_bootstrap(terminated, q):
    policy = lb.lspi(lb.Samples([0], [0], [1], [0], [terminated]), CONSTANT, 0.9)
    assert policy.q([0]) == pytest.approx(q)


def test_the_papers_chain_features():
    policy = lb.lspi(lb.collect(lb.domains.chain(), steps=1000), lb.bases.polynomial(2), 0.9)
    assert (policy.weights.size, policy.act([1, 2, 3, 4]).tolist()) == (6, [1, 1, 0, 0])


def test_dependent_features():
    policy = lb.lspi(lb.Samples([[1, 1]], [0], [1], [[1, 1]], [True]), identity(2), 0.9)
    assert policy.weights == pytest.approx(np.array([[0.5, 0.5]]))
    assert "rank 1 of 2" in repr(policy)
    twice = lb.lspi(PENDULUM, lb.bases.concatenate([RADIAL, RADIAL]), 0.95)
    assert twice.rank == 30
    assert_close(twice.q(PENDULUM.states), lb.lspi(PENDULUM, RADIAL, 0.95).q(PENDULUM.states), 1e-6)


@pytest.mark.parametrize("learner", [lb.lspi, lb.q_learning])
def test_an_action_without_samples_is_never_chosen(learner):
    samples = lb.Samples([0] * 3000, [1, 3, 4] * 1000, [-2, -1, -3] * 1000, [0] * 3000, [0] * 3000)
    policy = learner(samples, CONSTANT, 0.5)
    assert policy.act([0]) == [3]
    assert policy.q([0])[0, 3] == pytest.approx(-2, abs=0.1)


def test_ties_that_rounding_decides_are_no_cycle():
    samples = lb.collect(lb.domains.chain(20, rewarded=[*range(1, 21)]), steps=2000)
    policy = lb.lspi(samples, lb.bases.polynomial(4, scale=0.5), 0.9)
    assert policy.status == "converged"
    assert policy.q(np.arange(1, 21)) == pytest.approx(10)


def test_every_small_fit_ends_with_a_status():
    sets = (lb.collect(lb.domains.pendulum(), 50, 100, seed) for seed in range(30))
    fits = [lb.lspi(samples, RADIAL, 0.95) for samples in sets]
    assert (
        {"converged", "cycling"}
        <= {fit.status for fit in fits}
        <= {"converged", "cycling", "capped"}
    )
    assert all(len(fit.history) == 20 for fit in fits if fit.status != "converged")


def test_overflow_is_divergence():
    policy = lb.lspi(lb.Samples([0], [0], [1e308], [0], [False]), CONSTANT, 0.99)
    assert (policy.status, policy.weights.tolist()) == ("diverged", [[0]])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"discount": 1.5}, "discount"),
        ({"ridge": -1}, "ridge"),
        ({"ridge": np.nan}, "ridge"),
        ({"method": "br"}, "doubled"),
        ({"model": True}, "declares its model"),
        ({"solver": "recursive"}, "needs a ridge"),
        ({"lam": 0.5, "method": "br-single"}, "lam"),
        ({"initial": [[1, 2]]}, "initial has shape"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        lb.lspi(lb.Samples([0], [0], [1], [0], [False]), CONSTANT, **{"discount": 0.9} | settings)

"""Sparse bases give what dense ones do, and take far more weights."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_close, drift
from scipy import sparse

import lspibench as lb
from lspibench.kernels import sparse_solver
from lspibench.learners import design, prediction

CAR = lb.domains.mountain_car()


def hats(state, indices, values):
    """Linear interpolation between nine points, with the first half-weight written twice."""
    position = 4 * (min(max(state[0], -1.0), 0.999) + 1)
    left = int(position)
    indices[0], indices[1], indices[2] = left, left + 1, left
    values[0], values[1], values[2] = 0.5, position - left, 0.5 - (position - left)


def dense_hats(state, out):
    position = 4 * (min(max(state[0], -1.0), 0.999) + 1)
    for j in range(9):
        out[j] = max(0.0, 1 - abs(position - j))


SPARSE, DENSE = lb.Basis(hats, 9, active=3), lb.Basis(dense_hats, 9)
CONTROL = {
    "lspi": lambda *given: lb.lspi(*given),
    "ridge": lambda *given: lb.lspi(*given, ridge=0.5),
    "traces": lambda *given: lb.lspi(*given, ridge=0.5, lam=0.8),
    "residual": lambda *given: lb.lspi(*given, method="br"),
    "shrunk": lambda *given: lb.learners.lambda_pi(*given, 0.5, shrink=3.0),
    "replay": lambda *given: lb.q_learning(*given, passes=3),
}


@pytest.fixture(scope="module")
def samples():
    return lb.collect(drift(), 300, 12, start="box", box=[(-1, 1)], doubled=True)


@pytest.fixture(params=["dense solve", "sparse solve"])
def either_solve(request, monkeypatch):
    if request.param == "sparse solve":
        monkeypatch.setattr(design, "SOLVED_DENSELY", 0)


@pytest.mark.parametrize("name", CONTROL)
def test_control_learners_agree(samples, either_solve, name):
    expected, got = (CONTROL[name](samples, basis, 0.9) for basis in (DENSE, SPARSE))
    assert_close(got.weights, expected.weights, 1e-7)
    assert (got.status, got.iterations) == (expected.status, expected.iterations)


@pytest.mark.parametrize("name", prediction.CATALOGUE)
def test_prediction_learners_agree(samples, either_solve, name):
    learner, settings = prediction.CATALOGUE[name], {"target": lambda state: int(state[0] < 0)}
    settings |= {"lam": 0.3} if name in ("td", "lstd", "lspe") else {}
    expected, got = (learner(samples, basis, 0.9, **settings) for basis in (DENSE, SPARSE))
    assert got.status == "ok"
    assert_close(got.weights, expected.weights, 1e-7)


def test_sweeps_reach_the_fixed_point_of_fitted_q(samples, monkeypatch):
    monkeypatch.setattr(design, "SOLVED_DENSELY", 0)
    expected = lb.lspi(samples, DENSE, 0.5, ridge=2.0)
    assert_close(lb.learners.fitted_q(samples, SPARSE, 0.5, 2.0).weights, expected.weights, 5e-3)


def test_rollouts_agree(samples):
    weights = lb.lspi(samples, DENSE, 0.9).weights
    expected, got = (lb.evaluate(drift(), lb.Policy(b, weights), 50, 50) for b in (DENSE, SPARSE))
    np.testing.assert_array_equal(got.returns, expected.returns)


def test_a_large_table_equals_value_iteration_on_the_counted_model(full):
    states, count = (20_000, 10**6) if full else (3_000, 10**5)
    rng = np.random.default_rng(0)
    s, a = rng.integers(states, size=count), rng.integers(4, size=count)
    following = rng.integers(states, size=(states, 4, 3))[s, a, rng.integers(3, size=count)]
    rewards, ended = rng.normal(size=(states, 4))[s, a], rng.random(count) < 0.001
    policy = lb.lspi(lb.Samples(s, a, rewards, following, ended), lb.bases.tabular(states), 0.95)
    pair = 4 * s + a
    share = 1 / np.bincount(pair)[pair]
    P = sparse.csr_array((share * ~ended, (pair, following)), (4 * states, states))
    r, q = np.bincount(pair, share * rewards, 4 * states), np.zeros((states, 4))
    for _ in range(600):
        q = (r + 0.95 * P @ q.max(axis=1)).reshape(states, 4)
    assert policy.status == "converged"
    assert_close(policy.weights.T, q, 1e-8)


def test_a_long_undiscounted_corridor():
    s = np.arange(5000)
    corridor = lb.Samples(s, 0 * s, -np.ones(5000), np.minimum(s + 1, 4999), s == 4999)
    assert_close(lb.lspi(corridor, lb.bases.tabular(5000), 1.0).weights[0], s - 5000.0, 1e-9)


def test_dependent_tiles_have_the_values_of_the_dense_solve(monkeypatch):
    samples, basis = lb.collect(CAR, steps=20_000, start="box"), lb.bases.tiles(6, 4, CAR.bounds)
    expected = lb.lspi(samples, basis, 0.95, max_iterations=3)
    monkeypatch.setattr(design, "SOLVED_DENSELY", 0)
    got = lb.lspi(samples, basis, 0.95, max_iterations=3)
    assert expected.rank < expected.weights.size
    assert_close(got.q(samples.next_states), expected.q(samples.next_states), 1e-6)


def test_later_iterations_reuse_the_factors_and_give_the_same_weights(monkeypatch):
    samples, basis = lb.collect(CAR, steps=20_000, start="box"), lb.bases.tiles(6, 4, CAR.bounds)
    settings = {"discount": 0.95, "lam": 0.5, "max_iterations": 10}
    expected, made = lb.learners.lambda_pi(samples, basis, **settings), []
    splu = sparse.linalg.splu
    monkeypatch.setattr(design, "SOLVED_DENSELY", 0)
    monkeypatch.setattr(sparse.linalg, "splu", lambda *a, **k: made.append(1) or splu(*a, **k))
    got = lb.learners.lambda_pi(samples, basis, **settings)
    assert 0 < len(made) < got.iterations / 2
    assert_close(got.q(samples.states), expected.q(samples.states), 1e-8)


def test_a_solve_that_fails_says_so(caplog):
    s = np.arange(2000)
    endless = lb.Samples(s, 0 * s, -np.ones(2000), (s + 1) % 1999, s == 1999)
    policy = lb.lspi(endless, lb.bases.tabular(2000), discount=1.0)
    assert policy.status == "unsolved"
    assert "does not reach a terminal step" in caplog.text
    assert prediction.lstd(endless, lb.bases.tabular(2000), 1.0).status == "unsolved"


@given(st.integers(0, 2**32), st.sampled_from([0.5, 0.99, 0.9999]), st.integers(-8, 8))
def test_a_sparse_solution_is_that_of_numpy(seed, discount, exponent):
    rng = np.random.default_rng(seed)
    P = sparse.csr_array((np.ones(200), (np.arange(200), rng.integers(200, size=200))), (200, 200))
    units = 10.0 ** rng.uniform(-3, 3, 200)
    A, b = np.eye(200) - discount * P, 10.0**exponent * rng.normal(size=200)
    x = sparse_solver.solve(sparse.csr_array(A * units * units[:, None]), b * units, units)[0]
    assert_close(x * units, np.linalg.solve(A, b), 1e-6)


def test_fine_tiles_solve_mountain_car(full):
    tiles, steps = ((32, 16), 200_000) if full else ((16, 8), 50_000)
    samples = lb.collect(CAR, steps=steps, start="box")
    policy = lb.learners.fitted_q(samples, lb.bases.tiles(*tiles, CAR.bounds), 0.99)
    assert lb.evaluate(CAR, policy).returns.mean() >= -120


def own_tiles(state, indices, values):
    for tiling in range(4):
        indices[tiling], values[tiling] = 100 * tiling + int(10 * state[0] + 15 + tiling / 4), 1.0


def own_dense_tiles(state, out):
    out[:] = 0.0
    for tiling in range(4):
        out[100 * tiling + int(10 * state[0] + 15 + tiling / 4)] = 1.0


def test_any_tile_coding_is_smoothed_and_nothing_else(samples):
    def weights(basis, **settings):
        return lb.learners.fitted_q(samples, basis, 0.9, max_iterations=10, **settings).weights

    tiles, hats_of_many = lb.Basis(own_tiles, 400, active=4), lb.Basis(hats, 400, active=3)
    smoothed = weights(tiles, smoothing=0.05)
    assert not np.allclose(smoothed, weights(tiles, smoothing=0))
    for basis in (tiles, lb.Basis(own_dense_tiles, 400)):
        assert_close(weights(basis), smoothed, 1e-12)
    assert_close(weights(hats_of_many), weights(hats_of_many, smoothing=0), 1e-12)


def test_a_million_weights(tmp_path):
    domain = lb.domains.cartpole()
    basis, samples = lb.bases.tiles(16, 8, domain.bounds), lb.collect(domain, steps=5000)
    swept = lb.learners.fitted_q(samples, basis, 0.9, max_iterations=20)
    for policy in (swept, lb.q_learning(samples, basis, 0.9, first_step=0.1)):
        assert policy.weights.size > 10**6
        assert np.count_nonzero(policy.weights) > 1000
        assert (policy.act(samples.states) == policy.q(samples.states).argmax(axis=1)).mean() > 0.99
        from_python = lb.evaluate(domain, SimpleNamespace(act=policy.act), 10)
        np.testing.assert_array_equal(lb.evaluate(domain, policy, 10).steps, from_python.steps)
    assert (swept.history, swept.iterations) == ((), 20)
    swept.save(tmp_path / "policy.json")
    assert (lb.load_policy(tmp_path / "policy.json").weights == swept.weights).all()


def test_a_sparse_part_makes_a_concatenation_sparse():
    line, states = lb.bases.polynomial(1, [(-1, 1)]), np.linspace(-1, 1, 7)[:, None]
    joined = lb.bases.concatenate([line, SPARSE, lb.bases.tiles(3, 2, [(-1, 1)])])
    assert (joined.size, joined.active) == (17, 7)
    parts = line(states), DENSE(states), lb.bases.tiles(3, 2, [(-1, 1)])(states)
    np.testing.assert_allclose(joined(states), np.hstack(parts), atol=1e-12)


def late_index(state, indices, values):
    indices[0], values[0] = int(abs(state[0]) * 2.002), 1.0


def late_unwritten(state, indices, values):
    values[0] = 1.0
    if abs(state[0]) < 0.999:
        indices[0] = 0


@pytest.mark.parametrize(
    ("features", "message"),
    [(late_index, "must be from 0 to 1, but is 2"), (late_unwritten, "is never written")],
)
def test_a_faulty_sparse_basis(samples, features, message):
    with pytest.raises(lb.InputError, match=rf"test_sparse\.py, line .*indices\[0\].*{message}"):
        lb.lspi(samples, lb.Basis(features, 2, active=1), 0.9)


@pytest.mark.parametrize("learner", [lb.learners.fitted_q, lb.q_learning])
def test_growth_without_bound_is_divergence(learner):
    # The example of Tsitsiklis and Van Roy (1996): a state worth w leads to one worth 2w.
    samples = lb.Samples([1.0], [0], [1.0], [2.0], [False])
    basis = lb.Basis(lambda state, out: out.fill(state[0]), 1)
    settings = {"passes": 200, "last_step": 0.5} if learner is lb.q_learning else {}
    assert learner(samples, basis, 0.6, **settings).status == "diverged"
    assert learner(samples, basis, 0.4, **settings).status != "diverged"

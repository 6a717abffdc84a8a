"""Stored features, features made by chunks, and the solvers for blocks and dependent features."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag

import lspibench as lb
from lspibench.kernels import solvers
from lspibench.learners import design, prediction

SEEDS = st.integers(0, 2**32)
BOX = [(0, 1)] * 2


def shifted(state, action, out):
    out[0], out[1], out[2] = 1.0, state[0] + 0.1 * action, state[1] * state[0] * action


BASES = {
    "dense": lb.bases.radial(grid=4, sigma=0.6, bounds=BOX),
    "wide": lb.bases.radial(grid=12, sigma=0.6, bounds=BOX),
    "tiles": lb.bases.tiles(3, 2, BOX),
    "general": lb.Basis(shifted, 3, n_actions=11),
}
LEARNERS = {
    "lspi": lambda *given: lb.lspi(*given, 1.0, max_iterations=3),
    "br": lambda *given: lb.lspi(*given, 1.0, method="br-single", max_iterations=3),
    "fitted_q": lambda *given: lb.learners.fitted_q(*given, 1.0, 3),
}


def batch(n_actions, count=900):
    """Broken trajectories, with weights, terminal steps, masks and an untried action."""
    rng = np.random.default_rng(n_actions)
    path = rng.random((count + 1, 2))
    following = np.where(rng.random((count, 1)) < 0.8, path[1:], rng.random((count, 2)))
    legal = rng.random((count, n_actions)) < 0.5
    legal[np.arange(count), rng.integers(n_actions, size=count)] = True
    return lb.Samples(
        path[:-1],
        rng.integers(n_actions - 1, size=count),
        rng.normal(size=count),
        following,
        rng.random(count) < 0.1,
        next_legal=legal,
        weights=rng.random(count),
    )


def by_numpy(samples, basis, learner):
    """Three iterations on the whole design matrix."""
    n, actions, every = len(samples), range(samples.n_actions), np.arange(len(samples))

    def pairs(states):
        if basis.n_actions:
            return np.stack([basis(states, a) for a in actions], axis=1)
        return np.einsum("sk,ab->sabk", basis(states), np.eye(len(actions))).reshape(
            n, len(actions), -1
        )

    X, Y = pairs(samples.states)[every, samples.actions], pairs(samples.next_states)
    untried = 0 if basis.n_actions else -1e9 * ~np.isin(actions, samples.actions)
    w = np.zeros(X.shape[1])
    for _ in range(3):
        greedy = np.where(samples.next_legal, Y @ w + untried, -np.inf).argmax(axis=1)
        later = 0.8 * ~samples.terminated[:, None] * Y[every, greedy]
        left = (X - later if learner == "br" else X).T * samples.weights
        if learner == "fitted_q":
            w = np.linalg.solve(left @ X + np.eye(len(w)), left @ (samples.rewards + later @ w))
        else:
            w = np.linalg.solve(left @ (X - later) + np.eye(len(w)), left @ samples.rewards)
    return w


@pytest.mark.parametrize("room", [True, False], ids=["stored", "by chunks"])
@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("name", BASES)
def test_a_fit_is_the_same_with_and_without_room(name, learner, room, monkeypatch):
    monkeypatch.setattr(design, "_MOST_NUMBERS", 2**14)
    monkeypatch.setattr(design, "STORED_NUMBERS", 2**25 * room)
    samples = batch(3 if name == "wide" else 11)
    found = LEARNERS[learner](samples, BASES[name], 0.8).weights.ravel()
    np.testing.assert_allclose(found, by_numpy(samples, BASES[name], learner), 0, 1e-10)


@given(SEEDS, st.integers(1, 30))
def test_spare_features_give_the_solution_of_least_norm_without_an_svd(seed, extra):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(600, 140))
    X = np.column_stack([X, X @ rng.normal(size=(140, extra))])[:, rng.permutation(140 + extra)]
    X *= 10.0 ** rng.integers(-6, 6, X.shape[1])
    scale = np.linalg.norm(X, axis=0)
    # The successors' features are not dependent, so A's two null spaces differ.
    A, b = X.T @ (X - 0.02 * scale * rng.normal(size=X.shape)), rng.normal(size=600) @ X
    spare = solvers.spare_features(X.T @ X, np.ones(len(b), bool))
    expected = np.linalg.pinv(A / scale / scale[:, None], 1e-11) @ (b / scale)
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(np.linalg, "lstsq")
        found, rank = solvers.solve(A, b, scale, spare)
    assert rank == 140 == len(b) - spare.sum()
    np.testing.assert_allclose(found * scale, expected, 0, 1e-9 * abs(expected).max())


@given(SEEDS)
def test_features_that_are_wrongly_called_spare_change_nothing(seed):
    rng = np.random.default_rng(seed)
    A, b = rng.normal(size=(9, 9)), rng.normal(size=9)
    found, rank = solvers.solve(A, b, np.ones(9), np.arange(9) == rng.integers(9))
    assert rank == 9
    np.testing.assert_allclose(found, np.linalg.solve(A, b), 1e-9)


@given(SEEDS)
def test_a_regression_by_blocks_is_that_of_the_whole_matrix(seed):
    rng = np.random.default_rng(seed)
    parts = [rng.normal(size=(count, 5)) * 10.0 ** rng.integers(-8, 8, 5) for count in (0, 3, 40)]
    X, free = block_diag(*parts), rng.random(15) < 0.9
    y, scale = rng.normal(size=len(X)), np.maximum(np.linalg.norm(X, axis=0), 1e-300)
    expected, _, expected_rank, _ = np.linalg.lstsq(X / scale * free, y)
    fit, rank = solvers.regression(np.array([x.T @ x for x in parts]), free)
    assert rank == expected_rank
    np.testing.assert_allclose(fit(y @ X) * scale, expected, 0, 1e-8 * abs(expected).max())


@pytest.mark.parametrize("name", ["dense", "tiles"])
@given(SEEDS, st.sampled_from([0.1, 0.9, 1.0]), st.booleans())
def test_td_with_long_traces_is_the_textbook_loop(name, seed, lam, off_policy):
    rng, basis, n = np.random.default_rng(seed), BASES[name], 1500
    path, ends = rng.random((n + 1, 2)), rng.random(n) < 0.001
    samples = lb.Samples(path[:-1], np.zeros(n), rng.normal(size=n), path[1:], ends)
    samples = replace(samples, probabilities=np.full(n, 0.5))
    chances = rng.choice([0, 0.3, 0.5, 0.7], n, p=[0.002, 0.4, 0.2, 0.398]) if off_policy else None
    ratios = 2 * chances if off_policy else np.ones(n)
    phi, (w, z) = basis(path), np.zeros((2, basis.size))
    for t in range(n):
        z = ratios[t] * (0.999 * lam * z * ~ends[t - 1] + phi[t])
        w += 1e-7 * (samples.rewards[t] + (0.999 * ~ends[t] * phi[t + 1] - phi[t]) @ w) * z
    found = prediction.td(samples, basis, 0.999, chances, lam=lam, step=1e-7, decay=0)
    np.testing.assert_allclose(found.weights, w, 0, 1e-10 * abs(w).max())


def test_backward_names_the_step_whose_sparse_solve_fails(monkeypatch):
    def fail(*arguments, **options):
        raise solvers.Unsolved("Add a ridge.")

    monkeypatch.setattr("lspibench.kernels.sparse_solver.solve", fail)
    path = np.random.default_rng(0).random((601, 2))
    steps = np.arange(600)
    samples = lb.Samples(path[:-1], steps % 2, path[1:, 0], path[1:], steps % 3 == 2)
    with pytest.raises(lb.InputError, match=r"Step 2 .* Add a ridge"):
        lb.learners.backward(samples, lb.bases.tiles(20, 2, BOX), 0.9)


@pytest.mark.parametrize("room", [True, False], ids=["stored", "by chunks"])
@pytest.mark.parametrize("name", BASES)
def test_traces_carry_over_from_chunk_to_chunk(name, room, monkeypatch):
    monkeypatch.setattr(design, "_MOST_NUMBERS", 2**11)
    monkeypatch.setattr(design, "STORED_NUMBERS", 2**25 * room)
    basis, samples = BASES[name], replace(batch(11), next_legal=None)
    n, actions = len(samples), samples.actions * (samples.rewards > 1) % 2
    samples = replace(samples, actions=actions, action_labels=range(basis.n_actions or 2))

    def in_blocks(states, actions):
        if basis.n_actions:
            return basis(states, actions)
        return np.hstack([basis(states) * (actions == a)[:, None] for a in range(2)])

    # The first policy always takes action 0, so its traces end at each other action.
    z = in_blocks(samples.states, actions)
    later = 0.8 * ~samples.terminated[:, None] * in_blocks(samples.next_states, 0 * actions)
    differences, continues = z - later, samples.continues()
    z *= samples.weights[:, None]
    for t in range(1, n):
        z[t] += 0.8 * 0.9 * (continues[t] and actions[t] == 0) * z[t - 1]
    expected = np.linalg.solve(z.T @ differences + np.eye(z.shape[1]), samples.rewards @ z)
    found = lb.lspi(samples, basis, 0.8, 1.0, lam=0.9, max_iterations=1).weights
    np.testing.assert_allclose(found.ravel(), expected, 0, 1e-10)

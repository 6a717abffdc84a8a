"""Bases from other libraries, and bases that are made from a cell's samples."""

import numpy as np
import pytest
from sklearn.kernel_approximation import Nystroem

import lspibench as lb

PENDULUM = lb.domains.pendulum()
SAMPLES = lb.collect(PENDULUM, 100, 50)
FOURIER = lb.bases.fourier(2, PENDULUM.bounds)


def cosines(states):
    """The features of FOURIER, in NumPy."""
    low, high = np.array(PENDULUM.bounds).T
    return np.cos(np.pi * (states - low) / (high - low) @ np.array([*np.ndindex(3, 3)]).T)


@pytest.mark.parametrize("learner", [lb.lspi, lb.lspi_plus, lb.q_learning, lb.learners.fitted_q])
def test_it_learns_and_scores_as_the_same_features_compiled(learner):
    bases = FOURIER, lb.bases.transformed(cosines, 9)
    compiled, plain = (learner(SAMPLES, basis, 0.9) for basis in bases)
    np.testing.assert_allclose(plain.weights, compiled.weights, rtol=1e-5, atol=1e-7)
    steps = [lb.evaluate(PENDULUM, policy, 20, 40).steps for policy in (compiled, plain)]
    np.testing.assert_array_equal(*steps)


def test_a_fit_transforms_each_state_once():
    counts = []
    basis = lb.bases.transformed(lambda states: counts.append(len(states)) or cosines(states), 9)
    assert lb.lspi(SAMPLES, basis, 0.9).iterations > 2
    assert sum(counts) <= 2 * len(SAMPLES) + 1


def test_it_joins_other_bases_and_honours_masks():
    basis = lb.bases.concatenate(
        [lb.bases.transformed(np.sin, 2), {"use": "polynomial", "degree": 1, "dimension": 2}]
    )
    policy = lb.Policy(basis, [[1, 0, 0, 0, 0], [0, 0, 0, 0, 1], [0, 0, -9, 0, 0]])
    np.testing.assert_allclose(policy.q([[1, 2]]), [[np.sin(1), 2, -9]])
    assert policy.act([[1, 2]] * 3, [[1, 1, 1], [1, 0, 1], [0, 0, 1]]).tolist() == [1, 0, 2]


@pytest.mark.parametrize(
    ("function", "problem"),
    [(np.sin, r"must have shape \(\d+, 3\)"), (lambda s: s[:, [0, 1, 1]] * np.inf, "finite")],
)
def test_a_wrong_result_is_refused(function, problem):
    with pytest.raises(lb.InputError, match=problem):
        lb.lspi(SAMPLES, lb.bases.transformed(function, 3), 0.9)


def first_states(samples, count=6):
    return lb.bases.radial(samples.states[:count])


def nystroem(samples, seed):
    model = Nystroem(gamma=0.5, n_components=10, random_state=seed).fit(samples.states)
    return lb.bases.transformed(model.transform, 10)


def run(basis, out, **more):
    suite = {
        "domain": "pendulum",
        "basis": {"use": basis},
        "learner": {"use": "lspi", "discount": 0.9, "ridge": 1e-3},
        "grid": {"seeds": 2, "sizes": [20, 40]},
        "evaluation": {"rollouts": 4, "horizon": 30},
    }
    result = lb.run(suite | more, out, jobs=1, report=False, quiet=True)
    assert not result.failures
    return result


@pytest.mark.parametrize("learner", [{"use": "lspi"}, {"use": "q_learning"}], ids=str)
def test_a_built_in_basis_of_the_samples_exports_to_a_file(learner, tmp_path):
    policy, samples = run(first_states, tmp_path, learner=learner | {"discount": 0.9}).export(
        seed=1
    )
    policy.save(tmp_path / "policy.json")
    loaded = lb.load_policy(tmp_path / "policy.json")
    np.testing.assert_array_equal(
        loaded.basis(SAMPLES.states), first_states(samples)(SAMPLES.states)
    )


def test_each_round_makes_its_basis_anew(tmp_path):
    sampling = {"rounds": 2, "keep": "new", "horizon": 20}
    policy, samples = run(first_states, tmp_path, sampling=sampling).export()
    np.testing.assert_array_equal(policy.basis.recipe["centres"], samples.states[:6])


def test_a_transformed_basis_of_the_samples_is_made_again_for_export(tmp_path):
    policy, samples = run(nystroem, tmp_path).export(size=20, seed=1)
    again = lb.lspi(samples, policy.basis, 0.9, ridge=1e-3)
    np.testing.assert_allclose(again.weights, policy.weights)
    assert run(nystroem, tmp_path).computed == 0


def test_a_general_basis_needs_its_actions():
    def features(state, action, out):
        out[0], out[1] = state[0], action

    basis = lb.Basis(features, 2, n_actions=3)
    assert basis([[1.0], [2.0]], [2, 1]).tolist() == [[1, 2], [2, 1]]
    for call in (basis, basis.matrix):
        with pytest.raises(lb.InputError, match="Pass actions too"):
            call([[1.0], [2.0]])


def test_by_stage_places_dense_sparse_and_batched_parts():
    rng, box = np.random.default_rng(0), [(0, 1)] * 2
    waves = lb.bases.fourier(8, box)
    parts = [waves, lb.bases.tiles(3, 2, box), lb.bases.transformed(np.sqrt, 2), waves]
    states, stage = rng.random((200, 2)), rng.integers(4, size=200)
    basis = lb.bases.by_stage(parts, -1, [5, 0, 1, 9])
    times = np.array([5, 0, 1, 9])[stage] + rng.uniform(-0.4, 0.4, 200)
    expected = np.hstack([part(states) * (stage == k)[:, None] for k, part in enumerate(parts)])
    np.testing.assert_array_equal(basis(np.column_stack([states, times])), expected)


def test_backward_with_more_weights_than_a_dense_basis_may_have():
    rng, (stages, size) = np.random.default_rng(0), (30, 200)
    # Each action permutes the states, so every pair is sampled at every stage.
    rewards, moves, episodes = rng.normal(size=(size, 4)), rng.random((size, 4)).argsort(0), 15_000
    path, actions = [np.arange(episodes) % size], rng.integers(4, size=(stages, episodes))
    for taken in actions:
        path.append(moves[path[-1], taken])
    here, there, taken = (np.ravel(x, "F") for x in (path[:-1], path[1:], actions))
    step = np.tile(np.arange(stages), episodes)
    samples = lb.Samples(here, taken, rewards[here, taken], there, step == stages - 1)
    policy, values = lb.learners.backward(samples, lb.bases.tabular(size), 0.9), np.zeros(size)
    assert policy.weights.size > 20_000
    for stage in reversed(range(stages)):
        q, seen = rewards + 0.9 * values[moves], np.zeros((size, 4), bool)
        seen[path[stage], actions[stage]] = True
        assert seen.all()
        np.testing.assert_allclose(policy.q([[s, stage] for s in range(size)]), q, atol=1e-9)
        values = q.max(axis=1)


def test_the_indices_of_a_sparse_batched_basis_are_checked():
    basis = lb.Basis(lambda s: np.column_stack([np.ones(len(s)), s]), 3, active=1, batched=True)
    assert basis([[2], [0]]).tolist() == [[0, 0, 1], [1, 0, 0]]
    for index in (3, -1, 0.5):
        with pytest.raises(lb.InputError, match="indices from 0 to 2"):
            basis([[index]])

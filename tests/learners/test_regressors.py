import json
import sys

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import lspibench as lb
from lspibench.learners import fitted_q_sklearn

SUITE = {
    "domain": "chain",
    "learner": {"use": "fitted_q_sklearn", "discount": 0.8, "max_iterations": 3},
    "evaluation": {"rollouts": 2, "horizon": 5},
    "grid": {"seeds": 1, "sizes": [500]},
}


def noise(seed=0, count=60, **columns):
    rng = np.random.default_rng(seed)
    states, following = rng.normal(size=(2, count, 2))
    ends = rng.random(count) < 0.2
    return lb.Samples(
        states, np.arange(count) % 2, rng.normal(size=count), following, ends, **columns
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_tree_does_value_iteration_over_the_legal_actions(seed):
    rng = np.random.default_rng(seed)
    legal = rng.random((6, 3)) < 0.6
    legal[np.arange(6), np.arange(6) % 3] = True
    following, rewards = rng.integers(6, size=(6, 3)), rng.normal(size=(6, 3))
    ends = rng.random((6, 3)) < 0.2
    q = np.zeros((6, 3))
    for _ in range(7):
        q = np.where(legal, rewards + 0.9 * np.where(ends, 0, q.max(axis=1)[following]), -np.inf)
    states, actions = np.nonzero(legal)
    after = following[legal]
    samples = lb.Samples(
        states, actions, rewards[legal], after, ends[legal], next_legal=legal[after]
    )
    policy = fitted_q_sklearn(samples, 0.9, DecisionTreeRegressor(), 7)
    np.testing.assert_allclose(policy.q(np.arange(6), legal), q, atol=1e-3)
    assert policy.act(np.arange(6), legal).tolist() == q.argmax(axis=1).tolist()


def test_linear_regression_with_weights_is_least_squares():
    samples = noise(weights=np.arange(60) % 5)
    phi, next_phi = (np.c_[np.ones(60), s] for s in (samples.states, samples.next_states))
    root, weights = np.sqrt(samples.weights), np.zeros((3, 2))
    for _ in range(3):
        targets = samples.rewards + 0.9 * ~samples.terminated * (next_phi @ weights).max(axis=1)
        for action in range(2):
            scale = root * (samples.actions == action)
            weights[:, action] = np.linalg.lstsq(scale[:, None] * phi, scale * targets)[0]
    policy = fitted_q_sklearn(samples, 0.9, LinearRegression(), 3)
    np.testing.assert_allclose(policy.q(samples.states), phi @ weights)
    assert (policy.iterations, policy.status) == (3, "capped")


def test_it_is_seeded_and_on_one_thread_inside_a_pipeline():
    given = make_pipeline(StandardScaler(), ExtraTreesRegressor(2, n_jobs=-1))
    first, again, other = (fitted_q_sklearn(noise(), 0.9, given, 2, seed) for seed in (1, 1, 2))
    states = noise(1).states
    assert (first.q(states) == again.q(states)).all()
    assert (first.q(states) != other.q(states)).any()
    assert first.regressors[0][-1].n_jobs == 1
    assert (given[-1].n_jobs, given[-1].random_state) == (-1, None)


def test_an_unsampled_action_is_the_last_resort():
    samples = lb.Samples([0, 1], [1, 1], [-1, -1], [1, 0], [False, False], action_labels="abc")
    policy = fitted_q_sklearn(samples, 0.5, DecisionTreeRegressor())
    assert policy.act([0, 0], [[1, 1, 1], [0, 0, 1]]).tolist() == [1, 2]
    assert (policy.status, policy.q([0])[0, 1]) == ("converged", pytest.approx(-2, abs=1e-3))


@pytest.mark.parametrize("iterations", [20, 500])
def test_divergence_is_a_status(iterations):
    samples = lb.Samples([0, 1], [0, 0], [0, 1], [0, 10], [False, False])
    assert fitted_q_sklearn(samples, 0.9, LinearRegression(), iterations).status == "diverged"


@pytest.mark.parametrize(
    ("regressor", "weights", "message"),
    [
        (DecisionTreeClassifier(), None, "must be a scikit-learn regressor"),
        (KNeighborsRegressor(), np.ones(60), "have weights"),
        (DecisionTreeRegressor(max_depth=-1), None, "max_depth"),
    ],
)
def test_bad_regressors_are_refused(regressor, weights, message):
    with pytest.raises(lb.InputError, match=message):
        fitted_q_sklearn(noise(weights=weights), 0.9, regressor)


def test_in_a_suite(tmp_path):
    named = {"use": "sklearn.ensemble:RandomForestRegressor", "n_estimators": 3}
    series = {"default": {}, "named": {"learner": {"regressor": named}}}
    run = lb.run(SUITE | {"series": series}, tmp_path, 1, report=False, quiet=True)
    assert run.frame.optimal.tolist() == [1, 1]
    assert len(run.export("default")[0].regressors[0].parts[0][0].estimators_) == 50
    curves = json.loads((tmp_path / "run.json").read_text())["curves"]
    assert curves[1]["settings"]["learner"]["regressor"]["n_estimators"] == 3
    assert all("sklearn" in job.code.packages for job in run.plan.jobs.values())


def test_without_the_extra_a_suite_stops_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.ensemble", None)
    with pytest.raises(lb.InputError, match=r"needs scikit-learn: pip install '\.\[sklearn\]'"):
        lb.run(SUITE, tmp_path, dry_run=True)

import functools
from dataclasses import replace

import numpy as np
import pytest

import lspibench as lb
from lspibench.exact import MDP, problems
from lspibench.learners import prediction
from lspibench.learners.prediction_walk import numbers, walk

FOUR_STATES = MDP(
    np.array(
        [
            [[2, 2, 0, 0], [0, 0, 2, 2]],
            [[0, 1, 3, 0], [2, 0, 0, 2]],
            [[0, 0, 1, 3], [3, 1, 0, 0]],
            [[2, 0, 0, 2], [0, 2, 2, 0]],
        ]
    )
    / 4,
    [[1, 0], [0, -1], [2, 0], [-1, 1]],
)
FEATURES = np.array([[1, 0], [1, 1], [0, 1], [-1, 0.5]])
TARGET = np.tile([0.75, 0.25], (4, 1))
PROBLEMS = {
    "on": problems.Problem(FOUR_STATES, FEATURES, 0.9, target=TARGET),
    "off": problems.Problem(
        FOUR_STATES, FEATURES, 0.9, target=TARGET, behaviour=np.full((4, 2), 0.5)
    ),
    "boyan": problems.boyan(),
}
# From the normal equations, and for the TD error from a sum over all transitions.
LIMITS = {
    ("td", 0): {
        "on": [0.694429, 0.930568],
        "off": [0.705155, 0.997941],
        "boyan": [-24, -16, -8, 0],
    },
    ("td", 0.5): {
        "on": [0.796675, 1.622692],
        "off": [0.803843, 1.658149],
        "boyan": [-24, -16, -8, 0],
    },
    ("br", 0): {
        "on": [0.557431, 0.335022],
        "off": [0.571389, 0.421026],
        "boyan": [-24, -16, -8, 0],
    },
    ("tde", 0): {
        "on": [0.275853, -0.208450],
        "off": [0.299312, -0.137775],
        "boyan": [-21.668139, -14.348157, -7.147806, 0.074100],
    },
}
INCREMENTAL = [
    ("td", {}, ("td", 0)),
    ("td", {"lam": 0.5}, ("td", 0.5)),
    ("gtd2", {}, ("td", 0)),
    ("tdc", {}, ("td", 0)),
    ("residual_gradient", {}, ("br", 0)),
    ("residual_gradient", {"double": False}, ("tde", 0)),
]
LEAST_SQUARES = [
    ("lstd", {}, ("td", 0)),
    ("lstd", {"lam": 0.5}, ("td", 0.5)),
    ("lspe", {"lam": 0.5}, ("td", 0.5)),
    ("brm", {}, ("br", 0)),
    ("brm", {"double": False}, ("tde", 0)),
]


@functools.lru_cache(1)
def long_walk(name):
    return walk(PROBLEMS[name], 10**6)


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("limit", LIMITS)
def test_limits_from_the_model(name, limit):
    assert PROBLEMS[name].limit(*limit) == pytest.approx(LIMITS[limit][name], abs=1e-6)


@pytest.mark.parametrize(("learner", "settings", "limit"), INCREMENTAL + LEAST_SQUARES)
@pytest.mark.parametrize("name", PROBLEMS)
def test_each_method_reaches_its_own_limit(name, learner, settings, limit):
    incremental = (learner, settings, limit) in INCREMENTAL
    tolerance = 0.06 if incremental else 0.03
    if name == "boyan":
        tolerance = 0.7 if incremental else 0.05
        settings = settings | ({"step": 0.5, "decay": 1e4} if incremental else {})
    estimate = prediction.CATALOGUE[learner](long_walk(name), **settings)
    assert (estimate.objective, estimate.lam, estimate.status) == (*limit, "ok")
    assert estimate.weights == pytest.approx(LIMITS[limit][name], abs=tolerance)


@pytest.mark.parametrize("learner", ["td", "gtd2", "tdc", "residual_gradient"])
def test_updates_are_the_published_rules(learner):
    samples, w, h, z = walk(PROBLEMS["off"], 50), np.zeros(2), np.zeros(2), np.zeros(2)
    states = [
        numbers(s) for s in (samples.states, samples.next_states, samples.redrawn.next_states)
    ]
    columns = *states, samples.rewards, samples.ratios, samples.second_ratios
    for t, (s, s1, s2, r, rho, rho2) in enumerate(zip(*columns, strict=True)):
        phi, phi1, phi2, fall = FEATURES[s], FEATURES[s1], FEATURES[s2], 20 / (20 + t)
        delta, z = r + 0.9 * phi1 @ w - phi @ w, rho * (0.9 * 0.6 * z + phi)
        change = {
            "td": delta * z,
            "gtd2": rho * (phi - 0.9 * phi1) * (phi @ h),
            "tdc": rho * (delta * phi - 0.9 * (phi @ h) * phi1),
            "residual_gradient": rho * delta * (phi - 0.9 * rho2 * phi2),
        }[learner]
        w, h = w + 0.1 * fall * change, h + 0.2 * fall ** (2 / 3) * (rho * delta - phi @ h) * phi
    settings = {"td": {"lam": 0.6}, "residual_gradient": {}}.get(learner, {"aux_ratio": 2})
    estimate = prediction.CATALOGUE[learner](samples, step=0.1, decay=20, **settings)
    assert estimate.weights == pytest.approx(w, rel=1e-10)


def test_error_measures():
    errors = PROBLEMS["on"].errors(np.array(LIMITS["br", 0]["on"]))
    assert np.square([*errors.values()]) == pytest.approx([10.762008, 0.563149, 0.028367], abs=1e-5)
    star = problems.baird()
    assert [*star.errors(star.first_weights).values()] == pytest.approx(
        [5.318432, 8.221408, 8.221408]
    )


def test_boyans_episodes_restart_and_clear_the_trace():
    samples = long_walk("boyan")
    states, following, ends = (
        numbers(samples.states),
        numbers(samples.next_states),
        samples.terminated,
    )
    assert (ends == (following == 0)).all()
    assert (states[1:] == np.where(ends, 12, following)[:-1]).all()
    assert 1 / ends.mean() == pytest.approx(8.222168, abs=0.02)
    assert np.bincount(states) / 10**6 == pytest.approx(PROBLEMS["boyan"].xi, abs=1e-3)
    # On whole episodes, LSTD(1) is regression on the returns.
    whole = walk(PROBLEMS["boyan"], np.flatnonzero(ends)[9] + 1)
    episodes = np.split(whole.rewards, np.flatnonzero(ends)[:9] + 1)
    returns = np.concatenate([rewards[::-1].cumsum()[::-1] for rewards in episodes])
    expected = np.linalg.lstsq(whole.features[numbers(whole.states)], returns)[0]
    assert prediction.lstd(whole, lam=1).weights == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_bairds_star(seed):
    star = problems.baird()
    samples = walk(star, 10**5, seed)
    diverged = prediction.td(samples, step=0.01, decay=0)
    assert diverged.status == "diverged"
    assert 1e6 < star.errors(diverged.weights)["rmse"] < np.inf
    for estimate, most in [
        (prediction.gtd2(samples, step=0.005, aux_ratio=10, decay=0), 0.01),
        (prediction.residual_gradient(samples, double=False, step=0.005, decay=0), 0.01),
        (prediction.lspe(samples, step=0.1), 1e-6),
        (prediction.lstd(samples), 1e-12),
        (prediction.brm(samples), 1e-12),
    ]:
        assert estimate.status == "ok"
        assert star.errors(estimate.weights)["rmspbe"] < most


def test_dependent_features_give_the_same_values():
    doubled = problems.Problem(FOUR_STATES, FEATURES[:, [0, 1, 1]], 0.9, target=TARGET)
    for learner in (prediction.lstd, prediction.brm):
        expected = FEATURES @ learner(walk(PROBLEMS["on"], 500)).weights
        assert doubled.features @ learner(walk(doubled, 500)).weights == pytest.approx(expected)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"discount": 1}, "discount"),
        ({"terminal": [4]}, "terminal"),
        ({"target": np.ones((4, 2))}, "sum of target"),
        ({"behaviour": np.tile([1, 0], (4, 1))}, "every action"),
        ({"terminal": [0], "start": [1, 0, 0, 0]}, "start"),
        ({"first_weights": [1]}, "first_weights"),
        (
            {"mdp": MDP(np.eye(4)[:, None], np.ones((4, 1))), "terminal": [0], "discount": 1},
            "reach",
        ),
    ],
)
def test_a_bad_problem_names_its_cause(settings, cause):
    with pytest.raises(lb.InputError, match=cause):
        problems.Problem(**{"mdp": FOUR_STATES, "features": FEATURES, "discount": 0.9} | settings)


def test_a_bad_setting_is_named():
    with pytest.raises(ValueError, match="step"):
        prediction.td(walk(PROBLEMS["on"], 5), step=-1)


CHAIN, TABLE = lb.domains.chain(), lb.bases.tabular(bounds=[(1, 4)])


def rightwards(state):
    return 1


@pytest.mark.parametrize("learner", prediction.CATALOGUE)
@pytest.mark.parametrize("off_policy", [False, True])
def test_samples_of_a_domain_give_its_values(learner, off_policy):
    samples = lb.collect(CHAIN, steps=200_000, doubled=True)
    chances = np.tile([0, 1] if off_policy else [0.5, 0.5], (4, 1))
    settings = {"lam": 0.5} if learner in ("td", "lstd", "lspe") else {}
    settings |= {"penalty": 1e-6} if learner in ("lstd_l2", "lars_td", "lstd_l1") else {}
    settings |= {"step": 0.2} if learner in ("gtd2", "residual_gradient") else {}
    target = rightwards if off_policy else None
    call = functools.partial(prediction.CATALOGUE[learner], samples, TABLE, 0.5, target, **settings)
    if learner in ("brm", "residual_gradient") and not off_policy:
        with pytest.raises(lb.InputError, match="deterministic target"):
            call()
    else:
        assert call().weights == pytest.approx(CHAIN.model.values(chances, 0.5), abs=0.06)


@pytest.mark.parametrize("learner", ["td", "lstd"])
def test_traces_follow_the_episodes(learner):
    samples = lb.collect(CHAIN, episodes=30, horizon=5)
    expected = prediction.CATALOGUE[learner](samples, TABLE, 0.9, lam=1).weights
    # As from parallel environments: first every episode's first step, then every second one.
    interleaved = samples[np.arange(150).reshape(30, 5).T.ravel()]
    got = prediction.CATALOGUE[learner](interleaved, TABLE, 0.9, lam=1).weights
    assert got == pytest.approx(expected)


def test_lstd_1_stops_at_an_episode_that_begins_where_the_last_one_was_cut():
    samples = lb.Samples([1, 2], [0, 0], [1, 10], [2, 3], [False, True], episodes=[0, 1])
    assert prediction.td(samples, TABLE, 1, lam=1, step=1, decay=0).weights[:2].tolist() == [1, 10]
    joined = replace(samples, episodes=[0, 0])
    assert prediction.td(joined, TABLE, 1, lam=1, step=1, decay=0).weights[:2].tolist() == [11, 10]


def test_a_walk_is_samples():
    samples = walk(PROBLEMS["off"], 2000)
    assert lb.lspi(samples, lb.bases.tabular(4), 0.9).act(range(4)).tolist() == [
        *FOUR_STATES.solve(0.9)[0]
    ]
    for learner in (prediction.brm, prediction.residual_gradient):
        expected = learner(walk(PROBLEMS["off"], 500)).weights
        assert learner(samples[:500]).weights == pytest.approx(expected)
        assert learner(samples[:500], samples.basis).weights == pytest.approx(expected)


def test_another_policy_needs_the_behaviours_probabilities():
    samples = replace(lb.collect(CHAIN, steps=10), probabilities=None)
    with pytest.raises(lb.InputError, match="probabilities"):
        prediction.lstd(samples, TABLE, 0.9, rightwards)

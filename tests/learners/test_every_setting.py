"""Every learner on every kind of samples, basis and task: the answer is NumPy's, or a refusal.

The refusals are listed, so that a learner cannot pass by refusing everything.
"""

from dataclasses import replace
from functools import cache, partial
from itertools import product

import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

import lspibench as lb
from lspibench import learners
from lspibench.learners import prediction

STATES, ACTIONS = 5, 3
# The basis may know Q of this state and action. No sample then takes it, like an option that the
# behaviour never exercises.
KNOWN, KNOWN_Q = (2, 2), -0.25
TASKS = [(True, 0.8), (False, 0.8), (True, 1.0), (False, 1.0)]  # (episodic, discount)


def dense(state, out):
    for j in range(STATES + 1):
        out[j] = 1.0 if state[0] == j else 0.0


def pairs(state, action, out):
    out[:] = 0.0
    out[ACTIONS * int(state[0]) + action] = 1.0


def sparse_pairs(state, action, indices, values):
    indices[0], values[0] = ACTIONS * int(state[0]) + action, 1.0


_known = {ACTIONS * KNOWN[0] + KNOWN[1]: KNOWN_Q}
BASES = {
    "dense": lb.Basis(dense, STATES + 1),
    "sparse": lb.bases.tabular(1001),
    "general": lb.Basis(pairs, 18, n_actions=ACTIONS),
    "known": lb.Basis(pairs, 18, n_actions=ACTIONS, known=_known),
    "sparse known": lb.Basis(sparse_pairs, 1001, active=1, n_actions=ACTIONS, known=_known),
}


@cache
def world(episodic, masks):
    """Successors, rewards and legal flags. State 5 is the end, which only episodes reach.

    Action 0 stays in place, so the policy of zero weights never ends.
    """
    rng, s = np.random.default_rng(0), np.arange(STATES)
    following = np.column_stack([s, s + 1, s + 2])
    following = np.minimum(following, STATES) if episodic else following % STATES
    legal = np.ones((STATES, ACTIONS), bool)
    legal[[0, 1, 3], [2, 1, 2]] = not masks
    return following, -rng.uniform(0.5, 2, legal.shape), legal


def samples_of(episodic, masks, weights, known):
    following, rewards, legal = world(episodic, masks)
    ending = np.vstack([following, [STATES] * ACTIONS])
    flags = np.vstack([legal, [True] * ACTIONS])
    model = lb.MDP(
        np.eye(STATES + 1)[ending],
        np.vstack([rewards, [0] * ACTIONS]),
        None,
        flags if masks else None,
    )
    sampled = legal.copy()
    sampled[KNOWN] = not known
    s, a = np.tile(np.nonzero(sampled), 2)
    after, first = following[s, a], np.arange(len(s)) < len(s) / 2
    # The two rows of a pair have the right mean reward only if their weights are honoured.
    offsets = np.where(first, 0.7, -2.1) * weights
    return lb.Samples(
        *(s, a, rewards[s, a] + offsets, after, after == STATES),
        episodes=np.arange(len(s)),
        weights=np.where(first, 0.3, 0.1) if weights else None,
        next_legal=flags[after] if masks else None,
        second_states=after,
        second_terminated=after == STATES,
        second_legal=flags[after] if masks else None,
        model=model,
    )


def value_iteration(episodic, masks, discount, known, backups):
    following, rewards, legal = world(episodic, masks)
    q, pinned = np.zeros(legal.shape), np.zeros(legal.shape, bool)
    pinned[KNOWN] = known
    for _ in range(backups):
        values = np.where(pinned, KNOWN_Q, q).max(axis=1, where=legal, initial=-np.inf)
        q = rewards + discount * np.append(values, 0)[following]
    return np.where(legal, np.where(pinned, KNOWN_Q, q), -np.inf)


def two_rounds(samples, basis, discount):
    first = learners.afterstate_pi(samples, basis, discount, 0.5)
    return learners.afterstate_pi(samples, basis, discount, 0.5, first)


def trees(samples, basis, discount):
    return learners.fitted_q_sklearn(samples, discount, DecisionTreeRegressor(), 100)


def lspi(**settings):
    return partial(lb.lspi, **settings)


# Each with the error that it may have.
CONTROL = {
    "lspi": (lb.lspi, 1e-9),
    "lspi br": (lspi(method="br"), 1e-7),
    "lspi br-single": (lspi(method="br-single"), 1e-7),
    "lspi model": (lspi(model=True), 1e-9),
    "lspi lam": (lspi(lam=0.7), 1e-9),
    "lspi l1": (lspi(l1=1e-9), 1e-5),
    "lspi pinv": (lspi(solver="pinv"), 1e-9),
    "lspi recursive": (lspi(solver="recursive", ridge=1e-7), 1e-4),
    "lspi_plus": (lb.lspi_plus, 1e-9),
    "lambda_pi": (partial(learners.lambda_pi, lam=0.5), 3e-3),
    "fitted_q": (learners.fitted_q, 3e-3),
    "pessimistic": (partial(learners.pessimistic, bonus=0, ridge=1e-9), 3e-3),
    "q_learning": (partial(lb.q_learning, passes=150, last_step=0.2), 1e-3),
    "afterstate_pi": (two_rounds, 1e-9),
    "projected_q": (learners.projected_q, 1e-9),
    "projected_v": (partial(learners.projected_v, weighting="uniform"), 1e-9),
    "fitted_q_sklearn": (trees, 3e-3),
}
DENSE_SOLVERS = {
    "lspi l1",
    "lspi pinv",
    "lspi recursive",
    "projected_q",
    "projected_v",
    "pessimistic",
}


def refusal(name, basis, weights, episodic, discount):
    """Words of the error that this case must raise, if any."""
    reasons = {
        "state alone": name == "projected_v" and basis.n_actions,
        "known weights": name == "projected_q" and basis.known,
        "discount": name.startswith("projected") and discount == 1,
        # One round of afterstate_pi is a finite sum, whether or not episodes end.
        "no sample is terminal": discount == 1 and not episodic and name != "afterstate_pi",
        "no weights": name == "q_learning" and weights,
    }
    return next((words for words, applies in reasons.items() if applies), None)


def cases():
    for name, kind in product(CONTROL, BASES):
        repeated = name == "fitted_q_sklearn" and kind != "dense"  # It takes no basis.
        if not repeated and not (name in DENSE_SOLVERS and "sparse" in kind):
            yield name, kind


def test_the_tables_name_every_learner():
    every = learners.CATALOGUE.keys() | learners.WITHOUT_BASIS.keys()
    # Cloning learns no Q. The other two need whole episodes, which test_staged_settings.py gives.
    assert every - {"cloning", "backward", "lspi_ard"} <= CONTROL.keys()


@pytest.mark.parametrize(("name", "kind"), list(cases()))
def test_control(name, kind):
    (learner, error), basis = CONTROL[name], BASES[kind]
    for (episodic, discount), masks, weights in product(TASKS, (False, True), (False, True)):
        case = f"{episodic=} {discount=} {masks=} {weights=}"
        samples = samples_of(episodic, masks, weights, bool(basis.known))
        if words := refusal(name, basis, weights, episodic, discount):
            with pytest.raises(lb.InputError, match=words):
                learner(samples, basis, discount)
            continue
        policy, legal = learner(samples, basis, discount), world(episodic, masks)[2]
        backups = 2 if name == "afterstate_pi" else 200
        expected = value_iteration(episodic, masks, discount, bool(basis.known), backups)
        got = policy.q(np.arange(STATES)[:, None], legal)
        np.testing.assert_allclose(got, expected, rtol=error, err_msg=case)
        assert policy.status == (
            "capped" if name in ("afterstate_pi", "q_learning") else "converged"
        )


@pytest.mark.parametrize("name", ["lspi", "lspi_plus", "fitted_q", "lspi pinv", "q_learning"])
def test_a_known_weight_stays_although_the_samples_disagree(name):
    samples = samples_of(True, False, False, known=False)
    policy = CONTROL[name][0](samples, BASES["known"], 0.8)
    expected = value_iteration(True, False, 0.8, True, 200)
    np.testing.assert_allclose(policy.q(np.arange(STATES)[:, None]), expected, rtol=3e-3)


def test_the_recursive_estimate_holds_known_weights():
    samples = samples_of(True, False, False, known=True)
    policy = lb.lspi(samples, BASES["known"], 0.8)
    estimate = learners.RecursiveLSTDQ(policy, 0.8, 1e-7)
    np.testing.assert_allclose(estimate.add(samples), policy.weights, atol=1e-5)


INCREMENTAL = {"td", "gtd2", "tdc", "residual_gradient", "lspe"}


@pytest.mark.parametrize("kind", ["dense", "sparse", "general", "known"])
@pytest.mark.parametrize("name", prediction.CATALOGUE)
def test_prediction(name, kind):
    """The target takes the highest legal action, and the behaviour any legal one."""
    dense_only = name in ("lspe", "lstd_l2", "lars_td", "lstd_l1")
    basis = lb.bases.tabular(STATES + 1) if kind == "sparse" and dense_only else BASES[kind]
    settings = {"step": 0.1, "decay": 0} if name in INCREMENTAL - {"lspe"} else {}
    settings |= {"penalty": 1e-9} if dense_only and name != "lspe" else {}
    for (episodic, discount), masks, weights in product(TASKS, (False, True), (False, True)):
        following, rewards, legal = world(episodic, masks)
        samples, chosen = samples_of(episodic, masks, weights, False), 2 - legal[:, ::-1].argmax(1)
        s = samples.states[:, 0].astype(int)
        samples = replace(samples, probabilities=1 / legal.sum(axis=1)[s], episodes=None)
        rows = np.tile(np.arange(len(s)), 3000 if name in INCREMENTAL else 1)
        target = (samples.actions == chosen[s])[rows] * 1.0
        learn = partial(prediction.CATALOGUE[name], samples[rows], basis, discount, target)
        reasons = {
            "state alone": basis.n_actions,
            "no sample is terminal": discount == 1 and not episodic,
            "no weights": weights and name in INCREMENTAL,
        }
        if words := next((words for words, applies in reasons.items() if applies), None):
            with pytest.raises(lb.InputError, match=words):
                learn(**settings)
            continue
        taken = np.arange(STATES), chosen
        P = np.eye(STATES + 1)[following[taken]][:, :STATES]
        expected = np.linalg.solve(np.eye(STATES) - discount * P, rewards[taken])
        estimate = learn(**settings)
        assert estimate.status == "ok"
        np.testing.assert_allclose(estimate.weights[:STATES], expected, rtol=1e-3)

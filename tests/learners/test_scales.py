"""One large number must not hide the rest, and units must not matter."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import CENTRES, assert_close
from sklearn.tree import DecisionTreeRegressor

import lspibench as lb
from lspibench import learners
from lspibench.studies.diagnostics import against_model

STATES, DISCOUNT = 8, 0.7


def played_out(samples, basis, discount):
    policy = None
    for _ in range(40):
        policy = learners.afterstate_pi(samples, basis, discount, 0.0, policy)
    return policy


def trees(samples, basis, discount):
    return learners.fitted_q_sklearn(samples, discount, DecisionTreeRegressor(), 100)


LEARNERS = {
    "lspi": lb.lspi,
    "lspi_plus": lb.lspi_plus,
    "lambda_pi": partial(learners.lambda_pi, lam=0.5),
    "afterstate_pi": played_out,
    "fitted_q": learners.fitted_q,
    "pessimistic": partial(learners.pessimistic, bonus=0, ridge=1e-9),
    "q_learning": partial(lb.q_learning, passes=200, last_step=0.3),
    "projected_q": learners.projected_q,
    "projected_v": partial(learners.projected_v, weighting="uniform"),
    "fitted_q_sklearn": trees,
}


def samples_of(following, rewards):
    """Each state and action once, of a deterministic problem."""
    s, a = np.nonzero(np.ones(rewards.shape))
    model = lb.MDP(np.eye(len(rewards))[following], rewards)
    columns = s, a, rewards[s, a], following[s, a], s < 0
    return lb.Samples(*columns, episodes=np.arange(len(s)), model=model)


def optimal_q(following, rewards, discount=DISCOUNT):
    q = np.zeros(rewards.shape)
    for _ in range(2000):
        q = rewards + discount * q.max(axis=1)[following]
    return q


def variants(rng, following, rewards, exponent):
    """The same problem with other rewards or a part that does not matter.

    Each comes with the numbers that its states and actions have there.
    """
    states, actions, penalty = np.arange(STATES), np.arange(3), -(10.0**exponent)
    yield following, rewards * 10.0 ** rng.uniform(-exponent, exponent), states, actions
    place, elsewhere = rng.integers(4), rng.integers(STATES, size=STATES)
    more = np.insert(following, place, elsewhere, 1), np.insert(rewards, place, penalty, 1)
    yield *more, states, actions + (actions >= place)
    # Nothing leads to the far-off state, which leads to the others.
    place = rng.integers(STATES + 1)
    moved = states + (states >= place)
    following = np.insert(moved[following], place, rng.choice(moved, 3), 0)
    yield following, np.insert(rewards, place, penalty * rng.uniform(1, 2, 3), 0), moved, actions


def test_the_table_names_every_learner():
    every = learners.CATALOGUE.keys() | learners.WITHOUT_BASIS.keys()
    # Cloning learns no Q. The other two need whole episodes, which test_staged_settings.py gives.
    assert every - {"cloning", "backward", "lspi_ard"} <= LEARNERS.keys()


@pytest.mark.parametrize("name", LEARNERS)
@settings(max_examples=8)
@given(st.integers(0, 2**32), st.sampled_from([4, 9, 12, 20]), st.booleans())
def test_the_policy_ignores_units_and_huge_penalties(name, seed, exponent, large):
    rng = np.random.default_rng(seed)
    following, rewards = rng.integers(STATES, size=(STATES, 3)), rng.normal(size=(STATES, 3))
    best = optimal_q(following, rewards).argmax(axis=1)
    table = lb.bases.tabular(
        400 if large and not name.startswith(("projected", "pessimistic")) else STATES + 1
    )
    for *problem, states, actions in variants(rng, following, rewards, exponent):
        policy = LEARNERS[name](samples_of(*problem), table, DISCOUNT)
        assert policy.act(states).tolist() == actions[best].tolist()
        assert policy.status == (
            "capped" if name in ("afterstate_pi", "q_learning") else "converged"
        )


def corridor(length, step, penalty):
    """Action 1 leads on to a goal worth 1, action 0 leads back, and action 2 ends in a pit."""
    s, a = np.repeat(np.arange(length), 3), np.tile(np.arange(3), length)
    following = np.clip(s + np.array([-1, 1, 0])[a], 0, length - 1)
    goal = (s == length - 1) & (a == 1)
    rewards = np.where(a == 2, penalty, goal + step)
    return lb.Samples(s, a, rewards, following, goal | (a == 2))


@pytest.mark.parametrize("size", [60, 400])
@pytest.mark.parametrize(("step", "discount"), [(0, 0.95), (0, 0.3), (-1, 0.75)])
@pytest.mark.parametrize("name", ["lspi", "lspi_plus", "lambda_pi", "fitted_q"])
def test_a_reward_spreads_to_the_far_end_before_a_fit_converges(name, step, discount, size):
    """At 0.3 the first state is worth 1e-31, and with a cost its actions differ by 1e-8 of Q."""
    more = {} if name == "lspi_plus" else {"max_iterations": 500}
    policy = LEARNERS[name](corridor(60, step, -1e4), lb.bases.tabular(size), discount, **more)
    assert (policy.status, policy.act(np.arange(60)).tolist()) == ("converged", [1] * 60)


@pytest.mark.parametrize("name", ["lambda_pi", "fitted_q"])
def test_the_same_with_features_that_overlap(name):
    basis = lb.bases.concatenate([lb.bases.tabular(30), lb.bases.polynomial(0)])
    policy = LEARNERS[name](corridor(30, 0, -1e6), basis, 0.95)
    assert (policy.status, policy.act(np.arange(30)).tolist()) == ("converged", [1] * 30)


def test_an_action_with_a_huge_penalty_is_not_pooled_with_the_others():
    basis = lb.bases.radial(CENTRES)
    samples = replace(lb.collect(lb.domains.pendulum(), 300), symmetry=None, action_labels=range(4))

    def fit(penalty):
        more = replace(samples[:800], actions=np.full(800, 3), rewards=np.full(800, penalty))
        return lb.lspi_plus(lb.Samples.concat([samples, more]), basis, 0.95).q(samples.states)

    assert_close(fit(-1e9)[:, :3], fit(-1e2)[:, :3], 1e-3)


def test_values_that_decay_to_zero_settle():
    samples = samples_of(np.array([[0, 0, 0]]), np.array([[-1.0, 0, 0]]))
    policy = learners.lambda_pi(samples, lb.bases.tabular(1), 0.8, 0.5)
    assert policy.status == "converged"
    np.testing.assert_allclose(policy.q([0]), [[-1, 0, 0]], atol=1e-3)


@given(st.integers(0, 2**32), st.sampled_from([9, 15, 100]))
def test_an_exact_solution_is_accurate_in_every_state(seed, exponent):
    rng = np.random.default_rng(seed)
    following, rewards = rng.integers(STATES, size=(STATES, 3)), rng.normal(size=(STATES, 3))
    for problem in variants(rng, following, rewards, exponent):
        q, model = optimal_q(*problem[:2]), samples_of(*problem[:2]).model
        actions, values = model.solve(DISCOUNT)
        assert actions.tolist() == q.argmax(axis=1).tolist()
        np.testing.assert_allclose(values, q.max(axis=1), rtol=1e-10)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_wrong_actions_are_counted_in_any_units(unit):
    model = lb.domains.chain().model
    model = replace(model, rewards=unit * model.rewards)
    policies = (lambda state: 0), (lambda state: int(state[0] < 3))
    assert [against_model(model, p, 0.9)["wrong_actions"] for p in policies] == [2, 0]


def test_trees_take_rewards_of_every_size():
    x = np.linspace(0, 26, 500)
    samples = lb.Samples(x, 0 * x, np.exp(-x * x), x, x >= 0)
    policy = learners.fitted_q_sklearn(samples, 0.9, DecisionTreeRegressor())
    np.testing.assert_allclose(policy.q(x)[:, 0], samples.rewards, atol=1e-7)


@pytest.mark.parametrize(
    ("offset", "scale", "unit"), [(0, 1e-8, 1), (1.7e9, 1, 1), (-3e40, 1e33, 1e-12), (0, 1, 1e60)]
)
def test_trees_give_the_same_q_in_any_units(offset, scale, unit):
    plain = corridor(4, 0, -1)
    samples = replace(
        plain,
        states=offset + scale * plain.states,
        next_states=offset + scale * plain.next_states,
        rewards=unit * plain.rewards,
    )
    policy = learners.fitted_q_sklearn(samples, 0.9, {"use": "extra_trees", "trees": 3})
    np.testing.assert_allclose(policy.q(samples.states[::3])[:, 1] / unit, [0.729, 0.81, 0.9, 1])

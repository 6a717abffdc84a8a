"""Any policy can be evaluated and followed, and means the same however it is written."""

from dataclasses import replace

import numpy as np
import pytest
from boards import heaps
from reference import drift
from scipy import stats

import lspibench as lb

PENDULUM = replace(
    lb.domains.pendulum(), tracked=(0.0,), track=lambda most, s, t: (max(most[0], abs(s[0])),)
)
GAINS = np.array([1.0, 0.06])  # Poor enough for rollouts to end at different times.
LINEAR = lb.Policy(lb.bases.polynomial(1, dimension=2), [[0, *-GAINS], [-9, 0, 0], [0, *GAINS]])


def rule(state):
    return 2 if state[0] + 0.06 * state[1] > 0 else 0


class Controller:
    def __init__(self):
        self.calls = []

    def act(self, states):
        self.calls.append(len(states))
        return np.where(states @ GAINS > 0, 2, 0)


class OwnAct(lb.Policy):
    def act(self, states):
        return Controller().act(states)


class OwnQ(lb.Policy):
    def q(self, states):
        return LINEAR.q(states)


def overriding(kind):
    return kind(LINEAR.basis, np.zeros((3, 3)))


KINDS = {"rule": rule, "object": Controller(), "act": overriding(OwnAct), "q": overriding(OwnQ)}


@pytest.mark.parametrize("kind", KINDS)
def test_one_rule_scores_the_same_in_every_form(kind):
    settings = {"rollouts": 140, "horizon": 40, "seed": 1, "discount": 0.9, "epsilon": 0.2}
    expected, got = (lb.evaluate(PENDULUM, policy, **settings) for policy in (LINEAR, KINDS[kind]))
    assert len(set(expected.steps)) > 5
    for name in ("steps", "returns", "discounted", "terminated", "tracked", "success"):
        np.testing.assert_array_equal(getattr(got, name), getattr(expected, name), name)


@pytest.mark.parametrize("kind", ["rule", "object"])
@pytest.mark.parametrize("size", [{"episodes": 30}, {"steps": 333}], ids=["episodes", "steps"])
def test_one_rule_collects_the_same_in_every_form(kind, size):
    settings = {"horizon": 20, "epsilon": 0.3, "doubled": True} | size
    expected, got = (lb.collect(PENDULUM, behaviour=p, **settings) for p in (LINEAR, KINDS[kind]))
    for name, column in expected._columns().items():
        np.testing.assert_array_equal(getattr(got, name), column, name)
    greedy = got.actions == Controller().act(got.states)
    np.testing.assert_allclose(got.probabilities, np.where(greedy, 0.8, 0.1))


def test_an_object_is_called_once_a_step_with_the_live_rollouts():
    controller = Controller()
    steps = lb.evaluate(PENDULUM, controller, 50, 30, epsilon=0.3).steps
    assert controller.calls == [np.sum(steps > t) for t in range(steps.max())]


def test_a_random_object_has_unknown_probabilities():
    class Dice:
        rng = np.random.default_rng(0)

        def act(self, states):
            return self.rng.integers(3, size=len(states))

    assert lb.collect(PENDULUM, 5, behaviour=Dice()).probabilities is None


@pytest.mark.parametrize("policy", [rule, Controller()], ids=["rule", "object"])
def test_discounted_returns_from_given_starts(policy):
    scores = lb.evaluate(PENDULUM, policy, 3, 40, starts=[[1.56, 9], [0, 0]], discount=0.5)
    assert scores.steps[:3].tolist() == [1, 1, 1]
    assert (scores.steps[3:] > 1).all()
    assert scores.tracked[0, :3].tolist() == [1.56] * 3
    np.testing.assert_allclose(scores.discounted, scores.terminated * -(0.5 ** (scores.steps - 1)))
    with pytest.raises(AttributeError, match="Give evaluate a discount"):
        _ = lb.evaluate(PENDULUM, policy, 3, 4, starts=[0, 0], discount=None, epsilon=0).discounted


def test_discounted_returns_estimate_the_exact_values():
    chain, epsilon = lb.domains.chain(), 0.4
    right = lb.Policy(lb.bases.tabular(bounds=chain.bounds), [[0] * 4, [1] * 4])
    starts = chain.model.states
    scores = lb.evaluate(chain, right, 4000, 150, starts=starts, discount=0.9, epsilon=epsilon)
    exact = chain.model.values(np.tile([epsilon / 2, 1 - epsilon / 2], (4, 1)), 0.9)
    for returns, value in zip(scores.discounted.reshape(4, -1), exact, strict=True):
        assert stats.ttest_1samp(returns, value).pvalue > 0.001


class First:
    def act(self, states, legal):
        assert states.dtype == np.int64
        return legal.argmax(axis=1)


class Stubborn:
    def act(self, states):
        return np.ones(len(states))


def stubborn(state):
    return 1


def test_legal_actions_reach_an_object():
    scores = lb.evaluate(heaps(), First(), 20)
    lowest = lb.Policy(lb.bases.polynomial(0, dimension=2), np.zeros((4, 1)))
    np.testing.assert_array_equal(scores.returns, lb.evaluate(heaps(), lowest, 20).returns)


@pytest.mark.parametrize("policy", [stubborn, Stubborn()], ids=["rule", "object"])
def test_an_illegal_choice_names_the_state(policy):
    message = (
        r"illegal action 1 in the state \([01], 5\)\. The legal actions there are \[(0, )?2, 3\]"
    )
    with pytest.raises(lb.InputError, match=message):
        lb.evaluate(heaps(), policy, 20)
    with pytest.raises(lb.InputError, match=message):
        lb.collect(heaps(), 20, behaviour=policy, epsilon=0)


class Scalar:
    def act(self, states):
        return 0


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (lambda state: 3, "illegal action 3.*0 to 2"),
        (lambda state: 0.5, "illegal action 0.5"),
        (Scalar(), "one action's index for each of its 100 states"),
        (Scalar, "must be an lb.Policy"),
        ("policy.json", "must be an lb.Policy"),
    ],
)
def test_what_is_no_policy(policy, message):
    with pytest.raises(lb.InputError, match=message):
        lb.evaluate(drift(), policy)


def test_a_subclass_is_not_saved_as_its_weights(tmp_path):
    with pytest.raises(lb.InputError, match="OwnAct has an `act`"):
        overriding(OwnAct).save(tmp_path / "policy.json")
    assert not any(tmp_path.iterdir())


def test_a_changed_built_in_basis_is_a_plug_in(tmp_path):
    def features(state, out):
        out[0], out[1], out[2] = 1.0, state[1], state[0]

    changed = replace(LINEAR.basis, features=features, parameters=None)
    replace(LINEAR, basis=changed).save(tmp_path / "policy.json")
    with pytest.raises(lb.InputError, match="plug-in"):
        lb.load_policy(tmp_path / "policy.json")


@pytest.mark.parametrize(
    "basis",
    [lb.bases.fourier(3, [(0, 9)]), lb.bases.fourier(99, [(0, 9)]), lb.bases.tabular(10)],
    ids=["narrow", "wide", "sparse"],
)
def test_act_is_the_best_of_q_whatever_the_size_of_one_weight(basis):
    rng, states = np.random.default_rng(0), np.arange(10.0)[:, None]
    for huge in (-1e16, -1e300, 1e16):
        for action in range(3):
            weights = 1e-12 * rng.normal(size=(3, basis.size))
            weights[action, 0] = huge
            policy = lb.Policy(basis, weights)
            assert (policy.act(states) == policy.q(states).argmax(axis=1)).all()

"""States as tuples or arrays, of floats or whole numbers, with legal actions."""

import numpy as np
import pytest
from boards import FORMS, HEAP, heaps, legal, optimal_q
from scipy import stats

import lspibench as lb
from lspibench.core.forms import Form

TABLE = lb.bases.tabular(bounds=[(0, HEAP)] * 2)


def flags(states):
    return np.array([[legal(state, action) for action in range(4)] for state in states])


def test_sampling_is_uniform_over_the_legal_actions():
    samples = lb.collect(heaps(), 3000, doubled=True)
    assert (samples.legal == flags(samples.states)).all()
    for states, ended, mask in (
        (samples.next_states, samples.terminated, samples.next_legal),
        (samples.second_states, samples.second_terminated, samples.second_legal),
    ):
        assert (mask[~ended] == flags(states[~ended])).all()
    np.testing.assert_allclose(samples.probabilities, 1 / samples.legal.sum(axis=1))
    three = (samples.legal == [True, False, True, True]).all(axis=1)
    assert stats.chisquare(np.bincount(samples.actions[three])[[0, 2, 3]]).pvalue > 0.001


@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_the_same_domain(form):
    domain, q = heaps(form), optimal_q(1.0)
    assert domain.form == Form("array" in form, "whole" in form)
    expected, got = (lb.collect(either, 50, doubled=True) for either in (heaps(), domain))
    for name, column in expected._columns().items():
        np.testing.assert_array_equal(getattr(got, name), column, name)
    # Illegal actions look best, so that a rollout that saw one would take it.
    policy = lb.Policy(TABLE, np.where(np.isinf(q), 99, q).reshape(-1, 4).T)
    returns = lb.evaluate(domain, policy, 3000).returns
    assert stats.ttest_1samp(returns, q[1:, HEAP].max(axis=1).mean()).pvalue > 0.001


def test_a_basis_takes_states_as_the_domain_gives_them(tmp_path):
    def features(state, out):
        out[0], out[1] = 1.0, (state & 1).sum()

    basis, samples = lb.Basis(features, 2), lb.collect(heaps("whole array"), 50)
    expected = np.column_stack([np.ones(len(samples)), (samples.states % 2).sum(axis=1)])
    np.testing.assert_array_equal(basis(samples.states), expected)
    lb.lspi(samples, basis, 0.9).save(tmp_path / "policy.json")
    policy = lb.load_policy(tmp_path / "policy.json", basis)
    assert policy.basis.form == Form(array=True, whole=True)
    np.testing.assert_allclose(policy.q(samples.states), expected @ policy.weights.T)
    with pytest.raises(lb.InputError, match="TypeError"):
        policy.q([0.5, 1])


def test_a_whole_start_of_a_domain_of_floats():
    domain = lb.Domain(lambda u: (0, 0), lambda s, a, u: ((s[0] + 0.5, s[1]), 0.0, False), 1)
    assert domain.form == Form()
    assert lb.collect(domain, 1, 3).next_states[:, 0].tolist() == [0.5, 1, 1.5]


def test_a_box_of_whole_numbers():
    states = lb.collect(heaps(), steps=3000, box=[(0.5, 3.5), (2, 2)]).states
    assert set(map(tuple, states)) == {(1, 2), (2, 2), (3, 2)}
    assert stats.chisquare(np.bincount(states[:, 0].astype(int))[1:]).pvalue > 0.001


def halving(state, action, u):
    return (state[0] + 1 if state[0] < 99 else state[0] / 2,), 0.0, False


def doubling(state, action, u):
    return (2 * state[0] + 1,), 0.0, False


def growing(state, action, u):
    return np.full(1 if state[0] < 99 else 2, state[0] + 1), 0.0, False


def counting(state, action, u):
    return (state[0] + 1,), 0.0, False


@pytest.mark.parametrize(
    ("domain", "message"),
    [
        (lb.Domain(lambda u: (0,), halving, 1), "must be whole"),
        (lb.Domain(lambda u: (0,), doubling, 1), r"below 2\*\*53"),
        (lb.Domain(lambda u: np.zeros(1), growing, 1), "must have length 1"),
        (
            lb.Domain(lambda u: (0,), counting, 1, legal=lambda state, action: state[0] < 99),
            r"no action is legal in the state \(99,\)",
        ),
    ],
    ids=["fraction", "too large", "longer", "stuck"],
)
def test_a_late_state_that_does_not_fit(domain, message):
    with pytest.raises(lb.InputError, match=message):
        lb.collect(domain, 1, 200)
    with pytest.raises(lb.InputError, match=message):
        lb.evaluate(domain, lb.policies.random(), 1, 200)

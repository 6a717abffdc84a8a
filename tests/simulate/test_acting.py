"""`q` is the product that NumPy gives, and `act` is its best, whichever kernel computes them."""

import numpy as np
import pytest

import lspibench as lb

BOX = [(0, 1)] * 2


def general(state, action, out):
    out[0], out[1], out[2] = state[0] * (action % 3), state[1], (action % 3) ** 2 / 9


def together(state, wanted, out):
    for action in range(6):
        for j in range(70):
            out[j, action] = state[j % 2] * (action % 3 - j / 35)


CENTRES = np.random.default_rng(0).random((74, 2))
CASES = {
    "narrow": (lb.bases.polynomial(2, BOX), 3),
    "many actions": (lb.bases.polynomial(1, BOX), 77),
    "wide": (lb.bases.radial(CENTRES), 5),
    "sparse": (lb.bases.tiles(4, 3, BOX), 4),
    "general": (lb.Basis(general, 3, n_actions=6), 6),
    "together": (lb.Basis(together, 70, n_actions=6, together=True), 6),
    "transformed": (lb.bases.transformed(lambda s: np.cos(s @ CENTRES.T), 74), 9),
}


@pytest.mark.parametrize("name", CASES)
def test_act_is_the_best_of_q_in_a_batch_of_any_size(name):
    (basis, n_actions), rng = CASES[name], np.random.default_rng(1)
    # The actions' weights differ by a few last bits or not at all, so rounding picks the best.
    weights = rng.normal(size=basis.size) * np.ones((basis.blocks(n_actions), 1))
    weights *= 1 + 2e-16 * rng.integers(2, size=weights.shape)
    allowed = np.arange(n_actions) != 1
    policy, states = lb.Policy(basis, weights, allowed=allowed), rng.random((2001, 2))
    legal = rng.random((len(states), n_actions)) < 0.3
    legal[:, 1] = True
    rows = np.broadcast_to(weights, (n_actions, basis.size))
    expected = np.column_stack([basis(states, a) @ rows[a] for a in range(n_actions)])
    q = policy.q(states, legal)
    np.testing.assert_allclose(q, np.where(legal & allowed, expected, -np.inf), 0, 1e-12)
    best = np.where(np.isfinite(q).any(axis=1), q.argmax(axis=1), 1)
    assert len(set(best)) > 2
    np.testing.assert_array_equal(policy.act(states, legal), best)
    if not basis.batched:  # A library's features may depend on the size of the batch.
        for i in range(40):
            np.testing.assert_array_equal(policy.q(states[i], legal[i])[0], q[i])
            assert policy.act(states[i], legal[i]) == best[i]


@pytest.mark.parametrize("count", [1, 50])
def test_act_follows_every_edit_of_a_policy(count):
    policy, states = lb.Policy(lb.bases.tabular(4), np.eye(3, 4)), np.full((count, 1), 2)
    assert (policy.act(states) == 2).all()
    policy.weights[1, 2] = 5
    assert (policy.act(states) == 1).all()
    policy.allowed[1] = False
    assert (policy.act(states) == 2).all()
    policy.weights = np.array([[0, 0, 0]] * 2 + [[7, 0, 0]] * 2).T
    assert (policy.act(states) == 0).all()
    policy.weights = np.ones((3, 2))
    for call in (policy.act, policy.q):
        with pytest.raises(lb.InputError, match="weights has shape"):
            call(states)


def test_one_state_is_chosen_right_where_q_overflows():
    policy = lb.Policy(lb.bases.polynomial(1, dimension=1), [[0, 1e300], [0, 2e300], [0, -1]])
    assert policy.act([1e20]) == 1

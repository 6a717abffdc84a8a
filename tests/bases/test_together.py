"""A general basis that writes the features of many actions at once."""

import numpy as np
import pytest

import lspibench as lb


def together(state, wanted, out):
    for action in range(11):
        if wanted[action]:
            out[0, action], out[1, action] = action // 2 * state[0], (action // 2) ** 2
            if state[0] < 50:
                out[2, action] = 1.0


BASIS = lb.Basis(together, 3, n_actions=11, together=True)


def test_it_acts_on_the_features_that_it_writes():
    rng = np.random.default_rng(0)
    states, legal = rng.uniform(-2, 12, (200, 1)), rng.random((200, 11)) < 0.3
    legal[np.arange(200), rng.integers(11, size=200)] = True
    half = np.arange(11) // 2  # Pairs of actions tie.
    q = np.where(legal, half * states - half**2 + 3, -np.inf)
    policy = lb.Policy(BASIS, [1, -1, 3])
    np.testing.assert_allclose(policy.q(states, legal), q)
    np.testing.assert_array_equal(policy.act(states, legal), q.argmax(axis=1))
    legal = np.arange(11) == 4
    with pytest.raises(lb.InputError, match=r"out\[2, 4\] of 3 features is never written"):
        policy.act([[1.0]] * 500 + [[60.0]] + [[1.0]] * 500, [legal] * 1001)
    fussy = lb.Policy(BASIS, [1, -1, 3], allowed=np.arange(11) > 8)
    assert fussy.act([[0.0], [0.0]], [[True] * 11, legal]).tolist() == [9, 4]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"together": True}, "with n_actions"),
        ({"together": True, "n_actions": 2, "active": 1}, "dense"),
        ({"together": True, "n_actions": 20_000}, "past the limit"),
        ({"known": {0: 1}}, "needs n_actions"),
        ({"known": {4: 1}, "n_actions": 2}, "below 4"),
        ({"known": {0: np.nan}, "n_actions": 2}, "finite"),
    ],
)
def test_settings_that_do_not_fit(settings, message):
    with pytest.raises(lb.InputError, match=message):
        lb.Basis(together, 4, **settings)

"""The learners that need whole episodes honour or refuse every setting, in any units."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lspibench as lb
from lspibench.learners import backward, lspi_ard

STATES, ACTIONS, STAGES, EPISODES = 4, 3, 3, 600


def episodes(rng, rewards, masked=False, weighted=False, noise=1.0):
    """Random play of a problem whose next state is random, and in which action 1 may be illegal."""
    s = rng.integers(STATES, size=(EPISODES, STAGES + 1))
    legal = ~(masked & (s[..., None] == 0) & (np.arange(rewards.shape[1]) == 1))
    a = (rng.random(legal.shape) * legal).argmax(axis=2)[:, :-1]
    r = rewards[s[:, :-1], a] + noise * rng.normal(size=a.shape)
    return lb.Samples(
        *(column.ravel() for column in (s[:, :-1], a, r, s[:, 1:])),
        np.tile(np.arange(STAGES) == STAGES - 1, EPISODES),
        episodes=np.repeat(np.arange(EPISODES), STAGES),
        weights=rng.uniform(0.5, 2, a.size) if weighted else None,
        legal=legal[:, :-1].reshape(a.size, -1) if masked else None,
        next_legal=legal[:, 1:].reshape(a.size, -1) if masked else None,
    )


def by_numpy(samples, discount):
    """Q[stage, state, action], as weighted means. It is -inf for a pair without samples."""
    s, following = (x[:, 0].astype(int) for x in (samples.states, samples.next_states))
    q, values = np.full((STAGES, STATES, ACTIONS), -np.inf), np.zeros(STATES)
    for stage in reversed(range(STAGES)):
        targets = samples.rewards + discount * values[following]
        for state, action in np.ndindex(STATES, ACTIONS):
            rows = (
                (np.arange(len(s)) % STAGES == stage) & (s == state) & (samples.actions == action)
            )
            if rows.any():
                q[stage, state, action] = np.average(targets[rows], weights=samples.counts()[rows])
        values = q[stage].max(axis=1)
    return q


def everywhere():
    return np.array([(state, stage) for stage, state in np.ndindex(STAGES, STATES)])


def one_hot(state, out):
    for j in range(STATES):
        out[j] = state[0] == j


@pytest.mark.parametrize("discount", [0.7, 1])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("basis", [lb.Basis(one_hot, STATES), lb.bases.tabular(STATES)], ids=repr)
def test_backward_equals_numpy(basis, masked, weighted, discount):
    rng = np.random.default_rng(0)
    samples = episodes(rng, rng.normal(size=(STATES, ACTIONS)) - 3, masked, weighted)
    expected = by_numpy(samples, discount).reshape(-1, ACTIONS)
    q = backward(samples, basis, discount).q(everywhere(), np.isfinite(expected))
    np.testing.assert_allclose(q, expected)


def test_backward_refuses_what_it_cannot_honour():
    samples = episodes(np.random.default_rng(0), np.zeros((STATES, ACTIONS)))
    with pytest.raises(lb.InputError, match="fixed number of steps"):
        backward(replace(samples, terminated=0 * samples.terminated), lb.bases.tabular(STATES), 0.9)
    general = lb.Basis(lambda s, a, out: out.fill(a), 1, n_actions=ACTIONS, known={0: 1.0})
    with pytest.raises(lb.InputError, match="state"):
        backward(samples, general, 0.9)


@settings(max_examples=5)
@given(st.integers(0, 2**32), st.sampled_from([4, 9, 12, 20]))
def test_backward_ignores_units_and_huge_penalties(seed, exponent):
    rng = np.random.default_rng(seed)
    rewards = rng.normal(size=(STATES, ACTIONS))
    best, place = np.tile(rewards.argmax(axis=1), STAGES), rng.integers(ACTIONS + 1)
    for changed, expected in (
        (rewards * 10.0 ** rng.uniform(-exponent, exponent), best),
        (np.insert(rewards, place, -(10.0**exponent), 1), best + (best >= place)),
    ):
        # With a larger discount the sampled successors would blur the differences between actions.
        policy = backward(episodes(rng, changed, noise=0), lb.bases.tabular(STATES), 1e-9)
        assert (policy.act(everywhere()) == expected).all()


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_lspi_ard_ignores_units_and_keeps_to_legal_actions(unit):
    rewards = np.array([[0, 9, 3], [3, 0, 0], [0, 3, 0], [0, 0, 3]])
    samples = episodes(np.random.default_rng(0), rewards, masked=True, weighted=True)
    policy = lspi_ard(replace(samples, rewards=unit * samples.rewards), 1)
    legal = ~((everywhere()[:, :1] == 0) & (np.arange(ACTIONS) == 1))
    assert policy.act(everywhere(), legal).tolist() == [2, 0, 1, 2] * STAGES

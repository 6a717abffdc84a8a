from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import CENTRES, drift, golden, quadratic
from scipy import stats

import lspibench as lb
from lspibench.common import streams
from lspibench.simulate import episodes

PENDULUM = lb.domains.pendulum()
# Good enough to last a while, and poor enough for lanes to finish at different times.
POOR = lb.Policy(
    lb.bases.radial(CENTRES),
    golden("pendulum_rbf")[3][-1] + 0.3 * np.random.default_rng(13).normal(size=(3, 10)),
)


def splitmix(key, counter):
    z = (key + (counter + 1) * 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def test_rollouts_match_a_plain_loop():
    assert splitmix(0, 0) == 0xE220A8397B1DCDAF  # The generator's published first output.
    domain = replace(drift(0.9), tracked=(0.0, 0.0), track=lambda m, s, t: (max(m[0], s[0]), t))
    weights = np.array([[0, 1, -1], [0.1, 0, 0], [0, -1, 2]])
    scores = lb.evaluate(domain, lb.Policy(quadratic(), weights), rollouts=150, horizon=50, seed=3)
    assert 10 < scores.terminated.sum() < 140
    for i, key in enumerate(streams.keys(3, streams.Purpose.EVALUATION, 150).tolist()):
        u = [((splitmix(key, t) >> 12) / 2**52,) for t in range(51)]
        state, total, highest, t, ended = domain.reset(u[0]), 0, 0, 0, False
        while t < 50 and not ended:
            highest, t = max(highest, state[0]), t + 1
            action = np.argmax(weights @ state[0] ** np.arange(3))
            state, reward, ended = domain.step(state, action, u[t])
            total += reward
        assert (scores.steps[i], scores.returns[i], scores.terminated[i]) == (t, total, ended)
        assert tuple(scores.tracked[:, i]) == (highest, t - 1)


@given(st.integers(1, 300))
def test_a_rollout_does_not_depend_on_its_neighbours(count):
    whole, part = (lb.evaluate(PENDULUM, POOR, n, 500).steps for n in (300, count))
    assert len(set(whole)) > 20
    np.testing.assert_array_equal(part, whole[:count])


@given(st.integers(1, 40), st.integers(0, 2**64), st.booleans())
def test_smaller_samples_are_a_prefix(count, seed, by_steps):
    whole = lb.collect(PENDULUM, episodes=40, horizon=8, seed=seed, doubled=True)
    part = lb.collect(
        PENDULUM, horizon=8, seed=seed, **{"steps" if by_steps else "episodes": count}
    )
    assert (len(part) if by_steps else part.episodes[-1] + 1) == count
    for name in ("states", "actions", "rewards", "next_states", "terminated"):
        np.testing.assert_array_equal(getattr(part, name), getattr(whole, name)[: len(part)])


def test_chunks_join_up(monkeypatch):
    whole = lb.collect(PENDULUM, episodes=50)
    monkeypatch.setattr(episodes, "_FIRST_BYTES", 600)
    monkeypatch.setattr(episodes, "_ROWS_PER_CALL", 7)
    np.testing.assert_array_equal(lb.collect(PENDULUM, episodes=50).next_states, whole.next_states)


def test_only_a_fall_terminates():
    samples = lb.collect(PENDULUM, episodes=500, horizon=8)
    np.testing.assert_array_equal(samples.terminated, abs(samples.next_states[:, 0]) > np.pi / 2)
    assert np.bincount(samples.episodes).max() == 8
    np.testing.assert_array_equal(replace(samples, episodes=None).episode_index(), samples.episodes)
    assert stats.chisquare(np.bincount(samples.actions)).pvalue > 0.001


def test_second_successors_are_independent():
    samples = lb.collect(drift(), steps=20_000, doubled=True)
    mean = samples.states[:, 0] + 0.1 * (samples.actions - 1)
    first, second = samples.next_states[:, 0] - mean, samples.second_states[:, 0] - mean
    assert stats.pearsonr(first, second).pvalue > 0.001
    assert stats.kstest(second, stats.uniform(-0.05, 0.1).cdf).pvalue > 0.001


def test_box_and_epsilon_greedy():
    samples = lb.collect(
        PENDULUM, steps=20_000, box=[(0, 1), (-3, -2)], behaviour=POOR, epsilon=0.3
    )
    assert not samples.continues().any()
    for column in (samples.states - (0, -3)).T:
        assert stats.kstest(column, "uniform").pvalue > 0.001
    assert np.mean(samples.actions == POOR.act(samples.states)) == pytest.approx(0.8, abs=0.01)


def test_huge_weights_act_as_their_direction():
    huge = replace(POOR, weights=POOR.weights * 2.0**1015)
    np.testing.assert_array_equal(*(lb.evaluate(PENDULUM, p, 20, 200).steps for p in (POOR, huge)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lb.collect(PENDULUM), "episodes or steps"),
        (lambda: lb.collect(PENDULUM, episodes=0), "episodes"),
        (lambda: lb.collect(PENDULUM, episodes=10**12), "past the limit"),
        (lambda: lb.collect(PENDULUM, episodes=1, seed=-1), "seed"),
        (lambda: lb.collect(drift(), steps=1, start="box"), "box must be"),
        (lambda: lb.evaluate(PENDULUM, POOR, rollouts=10**10), "past the limit"),
        (lambda: lb.evaluate(lb.domains.chain(), POOR), "3 actions.*has 2"),
        (lambda: lb.evaluate(drift(), POOR), "dimension 2.*dimension 1"),
        (lambda: lb.Samples([0, 1], [0, 0.5], [0, 0], [0, 0], [0, 0]), r"actions\[1\]"),
        (lambda: lb.Samples([0, 1], [0, 0], [0, np.nan], [0, 0], [0, 0]), r"rewards\[1\]"),
        (lambda: lb.Samples([0, 1], [0, 0], [0], [0, 0], [0, 0]), "rewards has shape"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()

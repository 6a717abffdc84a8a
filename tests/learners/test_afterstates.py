import numpy as np
import pytest
from reference import CENTRES, assert_close, in_blocks

import lspibench as lb
from lspibench.learners import afterstate_pi

RADIAL = lb.bases.radial(CENTRES)
SAMPLES = lb.collect(lb.domains.pendulum(), episodes=200, horizon=9)
START = lb.Policy(RADIAL, np.random.default_rng(0).normal(size=(3, 10)))


@pytest.mark.parametrize("lam", [0, 0.6, 1])
def test_it_fits_the_weighted_mean_of_n_step_returns(lam):
    taken, targets = START.q(SAMPLES.states)[np.arange(len(SAMPLES)), SAMPLES.actions], []
    for episode in range(200):
        rows = np.flatnonzero(SAMPLES.episodes == episode)
        end = 0 if SAMPLES.terminated[rows[-1]] else START.q(SAMPLES.next_states[rows[-1]]).max()
        following = np.append(taken[rows[1:]], end)
        for t in range(len(rows)):
            n = np.arange(len(rows) - t)
            returns = np.cumsum(0.9**n * SAMPLES.rewards[rows[t:]]) + 0.9 ** (n + 1) * following[t:]
            targets.append(np.append((1 - lam) * lam ** n[:-1], lam ** n[-1]) @ returns)
    assert 0 < SAMPLES.terminated.sum() < 200  # Both kinds of end occur.
    phi = in_blocks(RADIAL(SAMPLES.states), SAMPLES.actions, 3)
    policy = afterstate_pi(SAMPLES, lb.bases.radial(CENTRES), 0.9, lam, START)
    assert_close(policy.weights.ravel(), np.linalg.lstsq(phi, targets, rcond=None)[0], 1e-6)


def test_rounds_reach_the_optimal_values_of_a_chain():
    chain = lb.domains.chain()
    table = lb.bases.tabular(bounds=chain.bounds)

    def learner(samples, previous):
        return afterstate_pi(samples, table, 0.9, 0.9, previous)

    *_, last = lb.grow(chain, learner, 10, steps=20_000, keep="new", epsilon=0)
    assert_close(last.policy.q([1, 2, 3, 4]).max(axis=1), [8.1, 9.1, 9.1, 8.1], 0.02)


def test_the_weights_of_another_basis_are_not_taken_over():
    other = lb.Policy(lb.bases.radial(np.multiply(CENTRES, 2)), START.weights)
    fits = [afterstate_pi(SAMPLES, RADIAL, 0.9, 0.5, p) for p in (None, other, lambda state: 0)]
    assert all((fit.weights == fits[0].weights).all() for fit in fits)


def test_on_tetris_it_fits_the_values_of_boards():
    """The recipe in terms of V alone, where the board of a lost game is worth 0."""
    samples, basis = lb.collect(lb.domains.tetris(), 300, start="reset"), lb.bases.tetris("dt")
    controller = lb.policies.tetris()  # Its weights of the lines and of a loss must not count.
    boards = basis(samples.states, samples.actions)[:, :10]
    values, targets, carried = boards @ controller.weights[0, :10], np.zeros(len(samples)), 0.0
    for t in np.flatnonzero(~samples.terminated)[::-1]:
        carried = 0.0 if samples.terminated[t + 1] else 0.6 * carried
        carried += samples.rewards[t + 1] + values[t + 1] - values[t]
        targets[t] = values[t] + carried
    live = ~samples.terminated
    expected = np.linalg.lstsq(boards[live], targets[live], rcond=None)[0]
    policy = afterstate_pi(samples, basis, 1, 0.6, controller)
    assert_close(policy.weights[0], [*expected, 1, 0], 1e-8)
    assert policy.rank == 12


def test_it_learns_to_clear_about_320_lines(full):
    if not full:
        pytest.skip("it plays ten million moves, so it needs --full")
    domain, basis = lb.domains.tetris(), lb.bases.tetris("bertsekas")
    first, lines = lb.policies.tetris("bertsekas-initial"), []

    def learner(samples, previous):
        return afterstate_pi(samples, basis, 1, 0.6, previous)

    for seed in range(10):
        rounds = lb.grow(
            domain, learner, 30, 100, None, seed, keep="new", behaviour=first, epsilon=0
        )
        lines.append(np.mean([each.samples.rewards.sum() / 100 for each in rounds][-5:]))
    # A separate implementation gave 318 +- 7. The median, since an occasional seed stalls.
    assert np.median(lines) == pytest.approx(320, rel=0.1)


def test_the_returns_bootstrap_from_q_and_not_from_an_anchor():
    anchored = lb.Policy(RADIAL, START.weights + 5, anchor=np.full((3, 10), 5.0))
    found, expected = (afterstate_pi(SAMPLES, RADIAL, 0.9, 0.5, p) for p in (anchored, START))
    assert_close(found.weights, expected.weights, 1e-9)

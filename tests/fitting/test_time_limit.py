"""Tables whose episodes all end at some step, against values by backward induction."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from logged import Table, covers, toy_log, walk

import lspibench as lb
from lspibench.exact.random_problems import garnet
from lspibench.fitting.evidence import Evidence

STATES = 20


def limited(seed, episodes, length, hazard, states=STATES):
    """A log in which each step ends with the chance `hazard`, and the last one always does."""
    rng = np.random.default_rng(seed)
    mdp = garnet(rng, states, 3, 4)
    log, steps = walk(mdp, rng, episodes, length), np.tile(np.arange(length), episodes)
    sizes = (rng.geometric(hazard or 1e-12, episodes).clip(max=length)).repeat(length)
    log = replace(log, rewards=rng.normal(log.rewards + 1, 0.3), terminated=steps == sizes - 1)
    return log[steps < sizes], mdp


def worth(mdp, actions_at, length, discount):
    values = np.zeros(len(mdp.rewards))
    for step in reversed(range(length)):
        chain, rewards = mdp.chain(actions_at(step))
        values = rewards + 1 + discount * chain @ values
    return values.mean()


@pytest.mark.parametrize(
    ("episodes", "length", "hazard", "discount", "states"),
    [
        (2000, 50, 0.08, 1, 20),
        (3000, 10, 0.3, 1, 20),
        (200, 200, 0, 0.99, 20),
        (900, 40, 0, 1, 150),
    ],
)
def test_the_steps_share_their_rows(episodes, length, hazard, discount, states):
    log, mdp = limited(0, episodes, length, hazard, states)
    greedy = mdp.rewards.argmax(axis=1)
    truth = worth(mdp, lambda step: greedy, length, discount * (1 - hazard))
    found = lb.estimate(log, Table(greedy), discount)
    assert covers(found, truth)
    assert found.outside == 0
    assert np.ptp(found.interval) < 0.2 * truth

    result = lb.fit(log, discount=discount)
    assert "all steps share one table" in result.samples.reading[-1]
    learnt = result.policy.act(np.arange(states))
    value = worth(mdp, lambda step: learnt, length, discount * (1 - hazard))
    assert covers(result.account.estimate, value)
    assert value > 0.9 * truth


def test_a_pooled_value_is_that_of_the_counted_model_up_to_the_limit():
    log, _ = limited(0, 300, 15, 0)
    early = log[~log.terminated & (log.actions == 0)]
    here, there = early.states[:, 0].astype(int), early.next_states[:, 0].astype(int)
    chain, counts = np.zeros((STATES, STATES)), np.bincount(here)
    np.add.at(chain, (here, there), 1 / counts[here])
    powers = sum(np.linalg.matrix_power(chain, step) for step in range(15))
    values = powers @ (np.bincount(here, early.rewards) / counts)
    expected = values[log.states[::15, 0].astype(int)].mean()
    assert lb.estimate(log, Table([0] * STATES), 1).value == pytest.approx(expected, rel=1e-9)


@given(st.integers(0, 1000), st.sampled_from(["last", "signs", "moves", "behaviour"]))
def test_steps_that_differ_are_kept_apart(seed, kind):
    log, _ = limited(seed, 400, 6, 0, states=5)
    steps = np.arange(len(log)) % 6
    if kind == "last":
        log.rewards[steps == 5] += 1
    elif kind == "signs":
        log.rewards += (-1.0) ** steps * (log.actions - 1)
    elif kind == "moves":
        log.next_states[steps == 2] = log.states[steps == 3] = 0
    else:
        log = log[np.repeat(log.actions[steps == 1] == 0, 6)]
    assert len(Evidence(log, 1).readings()) == 1


def test_ids_stay_ids_where_the_step_leaves_them_few_rows():
    log, mdp, starts = toy_log("Taxi", 0, 100, 200)
    is_last = np.arange(len(log)) - np.searchsorted(log.episodes, log.episodes) == 199
    log = replace(log, terminated=log.terminated | is_last, rewards=log.rewards - 30 * is_last)
    best, values = mdp.solve(0.95)
    assert covers(lb.estimate(log, Table(best), 0.95), starts @ values)


def test_an_endless_total_is_not_corrected_for_its_own_horizon():
    """Rewards average 0 in the log, and 1 under the best policy, which is worth 1,000."""
    rng = np.random.default_rng(0)
    states, actions = rng.integers(3, size=3001), rng.integers(2, size=3000)
    log = lb.Samples(states[:-1], actions, rng.normal(2 * actions - 1), states[1:], 0 * actions)
    assert lb.fit(log, discount=1).account.value == pytest.approx(1000, rel=0.1)

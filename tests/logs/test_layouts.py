"""One true set of episodes reads back from every layout as itself, and never as another."""

import episode_logs as logs
import numpy as np
import pytest
from episode_logs import difference, frame, side_by_side, taking_turns, without
from hypothesis import given, settings
from hypothesis import strategies as st

import lspibench as lb

# How each log is written, what the reading calls it, and whether it keeps the state that a time
# limit cuts an episode at.
LAYOUTS = {
    "gymnasium": (logs.gymnasium, "Gymnasium", True),
    "shuffled": (lambda e: logs.shuffled(logs.gymnasium(e)), "Gymnasium", True),
    "terminated alone": (lambda e: without(logs.gymnasium(e), "truncated"), "no particular", True),
    "vector": (logs.vector, "vector", True),
    "vector, states alone": (lambda e: without(logs.vector(e), "next_obs"), "vector", True),
    "same step": (logs.same_step, "Gymnasium", False),
    "d4rl": (logs.d4rl, "D4RL", False),
    "sb3": (logs.sb3, "Stable-Baselines3", True),
    "sb3, unfilled": (lambda e: logs.unfilled(logs.sb3(e)), "Stable-Baselines3", True),
    "scope-rl": (logs.scope_rl, "SCOPE-RL", False),
    "rlds": (logs.rlds, "RLDS", True),
    "arrivals": (logs.arrivals, "arrivals", True),
    "minari": (logs.minari, "Minari", True),
    "rllib": (logs.rllib, "RLlib", True),
}
SIDE_BY_SIDE = {
    "sb3": lambda e: side_by_side(logs.sb3, e),
    "sb3, unfilled": lambda e: logs.unfilled(side_by_side(logs.sb3, e)),
    "vector": lambda e: side_by_side(logs.vector, e),
    "time last": lambda e: {k: x.swapaxes(0, 1) for k, x in side_by_side(logs.vector, e).items()},
    "taking turns": lambda e: frame(taking_turns(side_by_side(logs.vector, e))),
    "with ids": lambda e: frame(
        without(taking_turns(side_by_side(logs.vector, e)), "next_obs")
    ).assign(env_id=lambda log: log.index % 3),
}


@st.composite
def tasks(draw, least=40):
    """Episodes of which some end in a terminal state, some at the time limit, and none in both."""
    task = draw(st.sampled_from([logs.drift, logs.corridor]))
    rng, limit = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.integers(9, 16))
    episodes = task(rng, draw(st.integers(least, 80)), limit, sparse=draw(st.booleans()))
    return [e for e in episodes if not (e.terminal and len(e.actions) == limit)]


def expect(samples, episodes, keeps_cut_states=True, copies=1):
    false, lacking = difference(samples, episodes, copies)
    cut = sum(not episode.terminal for episode in episodes)
    assert false == 0
    assert lacking <= copies * (0 if keeps_cut_states else cut)


@pytest.mark.parametrize("layout", LAYOUTS)
@given(episodes=tasks())
def test_every_layout_reads_back(layout, episodes):
    write, title, keeps_cut_states = LAYOUTS[layout]
    samples = lb.read_samples(write(episodes))
    expect(samples, episodes, keeps_cut_states)
    assert title in samples.reading[0]


@pytest.mark.parametrize("layout", SIDE_BY_SIDE)
@settings(max_examples=10)
@given(episodes=tasks())
def test_environments_side_by_side_read_back(layout, episodes):
    expect(lb.read_samples(SIDE_BY_SIDE[layout](episodes)), episodes, copies=3)


def done_alone(episodes):
    log = logs.sb3(episodes)
    return without(log, "timeouts")


def terminal_at_limits(episodes):
    log = done_alone(episodes)
    return without(log, "dones") | {"terminals": log["dones"]}


# Logs that lack a fact. Each is refused until an option supplies it.
WITH_LIMIT = {
    "done alone": done_alone,
    "terminal at limits": terminal_at_limits,
    "unmarked limits": lambda e: without(logs.d4rl(e), "timeouts"),
    "ids alone": lambda e: logs.pick(logs.steps(e), "episode", "obs", "action", "reward"),
}


@pytest.mark.parametrize("layout", WITH_LIMIT)
@given(episodes=tasks(least=70))
def test_a_time_limit_that_the_log_hides_is_asked_for(layout, episodes):
    log, limit = WITH_LIMIT[layout](episodes), max(len(e.actions) for e in episodes)
    with pytest.raises(lb.InputError, match=rf"--time-limit ({limit}|N)\b"):
        lb.read_samples(log)
    false, lacking = difference(lb.read_samples(log, time_limit=limit), episodes)
    assert false == 0
    assert lacking <= sum(not episode.terminal for episode in episodes) + 1


@given(episodes=tasks())
def test_padded_trajectories_of_scope_rl(episodes):
    expect(lb.read_samples(logs.scope_rl_padded(episodes)), episodes, keeps_cut_states=False)


def shipped(domain, count, horizon):
    samples = lb.collect(domain, episodes=count, horizon=horizon)
    for number in range(count):
        part = samples[samples.episodes == number]
        states = np.vstack([part.states, part.next_states[-1:]])
        yield logs.Episode(states, part.actions, part.rewards, bool(part.terminated[-1]))


def cliff_expert(state):
    return 0 if state == 36 else 2 if state == 35 else 1


CLEAN = {
    **{
        name: lambda scale, name=name: shipped(getattr(lb.domains, name)(), 40 * scale, 60)
        for name in (
            "acrobot",
            "bicycle",
            "car_on_hill",
            "cartpole",
            "chain",
            "hiv",
            "mountain_car",
            "pendulum",
        )
    },
    "tetris": lambda scale: shipped(lb.domains.tetris(), 40 * scale, 60),
    "CartPole, balanced": lambda scale: logs.play(
        "CartPole-v1", 15 * scale, 100, policy=lambda state: int(state[2] + state[3] / 2 > 0)
    ),
    "FrozenLake": lambda scale: logs.play("FrozenLake-v1", 300 * scale, 20),
    "FrozenLake, one policy": lambda scale: logs.play(
        "FrozenLake-v1", 100 * scale, policy=lambda state: int("0333000031000210"[state])
    ),
    "Taxi": lambda scale: logs.play("Taxi", 25 * scale),
    "Blackjack": lambda scale: logs.play("Blackjack-v1", 500 * scale),
    "Blackjack, one policy": lambda scale: logs.play(
        "Blackjack-v1", 500 * scale, policy=lambda state: int(state[0] < 17)
    ),
    "CliffWalking": lambda scale: logs.play("CliffWalking", 20 * scale, 100),
    "CliffWalking, expert": lambda scale: logs.play("CliffWalking", 50, policy=cliff_expert),
}


@pytest.mark.parametrize("task", CLEAN)
def test_clean_logs_are_never_refused(full, task):
    pytest.importorskip("gymnasium")
    episodes = list(CLEAN[task](20 if full else 1))
    for name, (write, _, keeps_cut_states) in LAYOUTS.items():
        # With one kind of end, nothing tells SCOPE-RL's `terminal` from anyone else's.
        if name == "scope-rl" and len({episode.terminal for episode in episodes}) == 1:
            samples = lb.read_samples(write(episodes), layout="scope-rl")
        else:
            samples = lb.read_samples(write(episodes))
        expect(samples, episodes, keeps_cut_states)

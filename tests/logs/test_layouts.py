"""One true set of episodes reads back from every layout as itself, and never as another."""

import json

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
    "terminated alone": (lambda e: without(logs.gymnasium(e), "truncated"), "steps", True),
    "vector": (logs.vector, "vector", True),
    "vector, states alone": (lambda e: without(logs.vector(e), "next_obs"), "vector", True),
    "same step": (logs.same_step, "same-step", False),
    "d3rlpy 1": (logs.d3rlpy_1, "d3rlpy", False),
    "torchrl": (logs.torchrl, "TorchRL", True),
    "d4rl": (logs.d4rl, "D4RL", False),
    "sb3": (logs.sb3, "Stable-Baselines3", True),
    "sb3, unfilled": (lambda e: logs.unfilled(logs.sb3(e)), "Stable-Baselines3", True),
    "scope-rl": (logs.scope_rl, "SCOPE-RL", False),
    "rlds": (logs.rlds, "RLDS", True),
    "arrivals": (logs.arrivals, "arrivals", True),
    "minari": (logs.minari, "Minari", True),
    "rllib": (logs.rllib, "RLlib", True),
}
# What the owner of a log has to say, where its rows alone may not settle it.
DECLARED = {
    "vector": {"layout": "gymnasium-vector"},
    "vector, states alone": {"layout": "gymnasium-vector"},
    "same step": {"layout": "same-step"},
    "sb3, unfilled": {"zeros": "drop"},
    "time last": {"layout": "gymnasium-vector", "time_axis": 1},
    "taking turns": {"layout": "gymnasium-vector"},
    "with ids": {"layout": "gymnasium-vector"},
}
SIDE_BY_SIDE = {
    "sb3": lambda e: side_by_side(logs.sb3, e),
    "sb3, unfilled": lambda e: logs.unfilled(side_by_side(logs.sb3, e)),
    "vector": lambda e: side_by_side(logs.vector, e),
    "time last": lambda e: {k: x.swapaxes(0, 1) for k, x in side_by_side(logs.vector, e).items()},
    "torchrl": lambda e: {k: x.swapaxes(0, 1) for k, x in side_by_side(logs.torchrl, e).items()},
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
    samples = lb.read_samples(write(episodes), **DECLARED.get(layout, {}))
    expect(samples, episodes, keeps_cut_states)
    assert title in samples.reading[0]


@pytest.mark.parametrize("layout", SIDE_BY_SIDE)
@settings(max_examples=10)
@given(episodes=tasks())
def test_environments_side_by_side_read_back(layout, episodes):
    samples = lb.read_samples(SIDE_BY_SIDE[layout](episodes), **DECLARED.get(layout, {}))
    expect(samples, episodes, copies=3)


def done_alone(episodes):
    log = logs.sb3(episodes)
    return without(log, "timeouts")


def terminal_at_limits(episodes):
    log = done_alone(episodes)
    return without(log, "dones") | {"terminals": log["dones"]}


# Logs that lack a fact. Each is refused until an option supplies it.
WITH_LIMIT = {
    "done alone": done_alone,
    "ids alone": lambda e: logs.pick(logs.steps(e), "episode", "obs", "action", "reward"),
}


@pytest.mark.parametrize("layout", WITH_LIMIT)
@given(episodes=tasks(least=70))
def test_a_time_limit_that_the_log_hides_is_asked_for(layout, episodes):
    log, limit = WITH_LIMIT[layout](episodes), max(len(e.actions) for e in episodes)
    with pytest.raises(lb.InputError, match=rf"time_limit={limit}\b"):
        lb.read_samples(log)
    false, lacking = difference(lb.read_samples(log, time_limit=limit), episodes)
    assert false == 0
    assert lacking <= sum(not episode.terminal for episode in episodes) + 1


@given(episodes=tasks())
def test_a_terminal_flag_that_is_also_set_at_the_time_limit(episodes):
    limit = max(len(e.actions) for e in episodes)
    expect(lb.read_samples(terminal_at_limits(episodes), time_limit=limit), episodes)


@pytest.mark.parametrize("stays_done", [True, False])
@given(episodes=tasks())
def test_padded_trajectories_of_scope_rl(stays_done, episodes):
    log = logs.scope_rl_padded(episodes, stays_done)
    expect(lb.read_samples(log), episodes, keeps_cut_states=False)


EPISODES = list(logs.drift(np.random.default_rng(0), 60, 12))
CUT = [episode for episode in EPISODES if not episode.terminal]


def test_what_the_rows_alone_make_certain():
    for log in (logs.vector(EPISODES), logs.unfilled(without_last_step(logs.sb3(EPISODES)))):
        false, lacking = difference(lb.read_samples(log), EPISODES)
        assert (false, lacking) == (0, "dones" in log)
    log = logs.gymnasium(EPISODES)
    time_last = {k: x.swapaxes(0, 1) for k, x in side_by_side(logs.gymnasium, EPISODES).items()}
    samples = lb.read_samples(time_last)
    assert samples.states[: len(log["obs"])].tolist() == log["obs"].tolist()


def without_last_step(log):
    return {name: values[:-1] for name, values in log.items()}


def test_a_vector_environment_with_terminated_alone():
    log = without(logs.vector(EPISODES), "truncated")
    expect(lb.read_samples(log, layout="gymnasium-vector", time_limit=12), EPISODES)


def test_a_ring_buffer_is_read_from_its_oldest_row():
    log = {name: np.roll(values, 5, axis=0) for name, values in logs.d4rl(EPISODES).items()}
    expect(lb.read_samples(log | {"pos": 5, "full": True}), EPISODES, keeps_cut_states=False)


@pytest.mark.parametrize("environments", [1, 2])
def test_a_wrapped_buffer_that_sb3_has_optimised_for_memory(environments):
    log, size = logs.sb3(CUT), 12 * (len(CUT) - 2) + 7
    ring = {name: np.zeros((size, *values.shape[1:])) for name, values in log.items()}
    for step in range(12 * len(CUT) - 3):  # As ReplayBuffer.add does it.
        for name in ("observations", "actions", "rewards", "dones"):
            ring[name][step % size] = log[name][step]
        ring["observations"][(step + 1) % size] = log["next_observations"][step]
    ring = {name: np.stack([values] * environments, axis=1) for name, values in ring.items()}
    ring = without(ring, "next_observations") | {"pos": (step + 1) % size, "full": True}
    with pytest.raises(lb.InputError, match="time_limit=12"):
        lb.read_samples(ring)
    samples = lb.read_samples(ring, time_limit=12)
    assert difference(samples, CUT, environments)[0] == 0
    # The row at `pos`, the newest one and the ends of episodes have no next state.
    assert len(samples) == environments * (size - 2 - ring["dones"][:, 0].sum())


def test_episodes_of_rlds_as_json(tmp_path):
    episodes = [{"steps": frame(logs.rlds([e])).to_dict("records")} for e in EPISODES]
    episodes[3]["invalid"], episodes[4]["invalid"] = True, False
    (tmp_path / "log.json").write_text(json.dumps(episodes))
    assert difference(lb.read_samples(tmp_path / "log.json"), EPISODES[:3] + EPISODES[4:]) == (0, 0)


def test_rllib_writes_the_agents_of_a_policy_in_one_batch(tmp_path):
    log = logs.rllib(EPISODES)
    log |= {"eps_id": log["eps_id"] // 2 + 2**60, "agent_index": log["eps_id"] % 2}
    batches = [
        {"shared": {name: values[rows].tolist() for name, values in log.items()}}
        for rows in (slice(100), slice(100, None))
    ]

    def read():
        records = ({"type": "MultiAgentBatch", "count": 50, "policy_batches": b} for b in batches)
        (tmp_path / "log.json").write_text("\n".join(map(json.dumps, records)))
        return lb.read_samples(tmp_path / "log.json")

    expect(read(), EPISODES)
    assert read().episodes.tolist() == logs.steps(EPISODES)["episode"].tolist()
    batches[1]["other"] = batches[1]["shared"]
    with pytest.raises(lb.InputError, match="policies 'other', 'shared'"):
        read()


def test_a_key_of_an_observation_may_be_called_next():
    log = logs.minari(EPISODES)
    log["observations"] = dict(zip(["piece", "next_piece"], log["observations"].T, strict=True))
    expect(lb.read_samples(log), EPISODES)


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
        if name == "sb3, unfilled":  # In a finite task, true steps may be rows of zeros too.
            continue
        # With one kind of end, nothing tells SCOPE-RL's `terminal` from anyone else's.
        if name == "scope-rl" and len({episode.terminal for episode in episodes}) == 1:
            samples = lb.read_samples(write(episodes), layout="scope-rl")
        else:
            samples = lb.read_samples(write(episodes), **DECLARED.get(name, {}))
        expect(samples, episodes, keeps_cut_states)

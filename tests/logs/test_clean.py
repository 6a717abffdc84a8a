"""Clean logs of any length: every true row is read, at once or by a remedy that is offered."""

import re

import episode_logs as logs
import numpy as np
import pytest
from episode_logs import difference, pick, without

import lspibench as lb


def machine(rng):
    """Wear that starts at 0, stays there for long, and is repaired by action 1."""
    wears, fails = rng.choice([0.005, 0.05, 0.5]), rng.choice([0, 0.3])

    def step(state, action):
        wear = state[0]
        following = 0 if action else min(wear + (rng.random() < (0.4 if wear else wears)), 3)
        return [following], -wear - 2 * action, wear == 3 and rng.random() < fails

    return lambda: [0], step


def garnet(rng):
    """A random finite task with sparse rewards. Some are deterministic, and so run in cycles."""
    count, branches = rng.integers(2, 30), rng.integers(1, 4)
    successors = rng.integers(count, size=(count, 2, branches))
    rewards, ends = rng.random((count, 2)) < rng.choice([0.1, 0.9]), rng.random(count) < 0.05

    def step(state, action):
        following = rng.choice(successors[int(state[0]), action])
        return [following], float(rewards[int(state[0]), action]), ends[following]

    starts = rng.choice([1, count])
    return lambda: [rng.integers(starts)], step


def shop(rng):
    """A stock that action 1 refills, beside the day of the week, whose last day clears it."""
    clears = rng.integers(2)

    def step(state, action):
        day, stock = state
        following = 0.0 if clears and day == 6 else 5.0 if action else stock - rng.random()
        return [(day + 1) % 7, following], float(stock > 0), stock < -3

    return lambda: [0, 5.0], step


def ball(rng):
    """A ball that is dropped from much the same height, and so bounces at regular steps."""

    def step(state, action):
        height, speed = state
        speed = -speed if height < 0 and speed < 0 else speed - 0.1 + 0.001 * action
        return [height + speed, speed], height, rng.random() < 0.02

    return lambda: [1 + 0.01 * rng.random(), 0.0], step


def behaviour(kind, rng):
    stays, period = rng.choice([0.9, 0.99]), rng.integers(2, 12)
    return {
        "random": lambda state, previous, t: rng.integers(2),
        "reactive": lambda state, previous, t: int(state[-1] > 0 and rng.random() < 0.7),
        "sticky": lambda state, previous, t: previous if rng.random() < stays else 1 - previous,
        "scheduled": lambda state, previous, t: int(t % period == period - 1),
    }[kind]


def run(task, kind, rng):
    (start, step), act = task(rng), behaviour(kind, rng)
    total, limit = (int(np.exp(rng.uniform(1, np.log(most)))) for most in (3000, 3000))
    episodes = []
    while total > 0:
        states, actions, rewards, terminal = [start()], [], [], False
        while not terminal and len(actions) < min(limit, total):
            actions.append(act(states[-1], actions[-1] if actions else 0, len(actions)))
            state, reward, terminal = step(states[-1], actions[-1])
            states.append(state)
            rewards.append(reward)
        columns = np.array(states, float), np.array(actions), np.array(rewards, float)
        episodes.append(logs.Episode(*columns, bool(terminal)))
        total -= len(actions)
    return episodes


def forms(episodes):
    """The logs that people would keep of some episodes."""
    log, gymnasium = logs.steps(episodes), logs.gymnasium(episodes)
    alone = pick(log, "obs", "action", "reward", "terminated")
    yield from (gymnasium, logs.shuffled(gymnasium), without(gymnasium, "truncated"))
    yield from (logs.d4rl(episodes), logs.sb3(episodes), logs.rlds(episodes))
    yield alone | pick(log, "episode")
    yield alone | pick(log, "next_obs", env_id="episode")
    yield logs.shuffled(alone | pick(log, "episode", step="t"))
    if all(episode.terminal for episode in episodes[:-1]):
        yield alone


def answered(log):
    """The samples and the number of questions, to each of which the answer is that all is true."""
    options = {}
    for count in range(4):
        try:
            return lb.read_samples(log, **options), count
        except lb.InputError as error:
            message = str(error)
        if "none of its" in message:  # No row has a next state.
            return None, count
        answers = re.findall(r"(accept|ignore|zeros)='((?!drop)[^']*)'", message)
        assert answers, message
        assert "jumps" not in message  # The statistical test must spare every clean log.
        options |= dict(answers)
    raise AssertionError("The remedies go round in circles.")


@pytest.mark.parametrize("kind", ["random", "reactive", "sticky", "scheduled"])
@pytest.mark.parametrize("task", [machine, garnet, shop, ball])
def test_every_true_row_is_read(full, task, kind):
    questions = []
    for seed in range(150 if full else 5):
        rng = np.random.default_rng([seed, *kind.encode()])
        episodes = run(task, kind, rng)
        cut = sum(not episode.terminal for episode in episodes)
        for log in forms(episodes):
            rows = len(next(iter(log.values())))
            spare = {f"flag_{n}": rng.random(rows) < p for n, p in enumerate([0.02, 0.5, 0.98])}
            samples, asked = answered(log | spare)
            lost = 0 if {"next_obs", "next_observations", "is_last"} & log.keys() else cut
            found = difference(samples, episodes) if samples else (0, rows)
            assert found == (0, lost), (seed, list(log))
            questions.append(asked)
    print(f"{np.count_nonzero(questions)} of {len(questions)} logs met a question")
    assert np.mean(questions) < 0.2


def test_machines_that_stay_healthy_are_no_unfilled_buffer():
    states = np.zeros((50, 101))
    states[::5, 40] = 1
    log = {"obs": states[:, :-1], "next_obs": states[:, 1:], "action": states[:, :-1]}
    log |= {"reward": -states[:, :-1], "terminated": np.zeros((50, 100), bool)}
    log = {name: values.ravel() for name, values in log.items()}
    assert len(lb.read_samples(log | {"env_id": np.arange(5000) // 100})) == 5000


def test_a_last_episode_that_stays_in_state_0_is_not_dropped_unasked():
    log = {"obs": [0, 1, 0, 0, 0], "next_obs": [1, 2, 0, 0, 0], "action": [1, 1, 0, 0, 0]}
    samples, questions = answered(log | {"reward": [0] * 5, "terminated": [0] * 5})
    assert (len(samples), questions) == (5, 1)


def test_episodes_that_take_up_where_the_last_one_stopped():
    walk = np.random.default_rng(0).normal(size=2001).cumsum()
    log = {"obs": walk[:-1], "next_obs": walk[1:], "action": 0 * walk[1:], "reward": walk[1:]}
    log |= {"terminated": np.zeros(2000, bool), "truncated": np.arange(2000) % 20 == 19}
    assert lb.read_samples(log).episodes.tolist() == (np.arange(2000) // 20).tolist()
    assert len(lb.read_samples(without(log, "next_obs"))) == 1900

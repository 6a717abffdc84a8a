"""True episodes, and the logs that each tool would make of them."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd


class Episode(NamedTuple):
    states: np.ndarray  # One more than there are steps.
    actions: np.ndarray
    rewards: np.ndarray
    terminal: bool


def drift(rng, count, limit, sparse=False):
    """A pushed point that starts near the origin, and ends once it is far from there."""
    for _ in range(count):
        states, actions = [rng.uniform(-0.05, 0.05, 2)], []
        while abs(states[-1][0]) < 0.25 and len(actions) < limit:
            actions.append(rng.integers(2))
            x, v = states[-1]
            states.append(
                np.array([x + 0.2 * v, v + (actions[-1] - 0.5) / 5 + rng.normal(0, 0.01)])
            )
        terminal = bool(abs(states[-1][0]) >= 0.25)
        rewards = np.zeros(len(actions)) if sparse else np.ones(len(actions))
        rewards[-1] -= 3 * terminal
        yield Episode(np.array(states), np.array(actions), rewards, terminal)


def corridor(rng, count, limit, sparse=False):
    """A slippery walk from cell 4 that ends in cell 0 or 7."""
    for _ in range(count):
        states, actions = [4], []
        while 0 < states[-1] < 7 and len(actions) < limit:
            actions.append(rng.integers(2))
            states.append(states[-1] + (2 * actions[-1] - 1) * (rng.random() < 0.8))
        rewards = 5.0 * (np.array(states[1:]) == 7) - (not sparse)
        yield Episode(np.array(states)[:, None], np.array(actions), rewards, states[-1] in (0, 7))


def newest(name):
    """The id of a Gymnasium environment, in its highest version if `name` has none."""
    from gymnasium.envs.registration import find_highest_version

    return name if "-v" in name else f"{name}-v{find_highest_version(None, name)}"


def play(environment, count, limit=None, seed=0, policy=None):
    """Episodes of a Gymnasium environment, by default with random actions."""
    import gymnasium

    env = gymnasium.make(newest(environment), **({"max_episode_steps": limit} if limit else {}))
    env.action_space.seed(seed)
    for number in range(count):
        states, actions, rewards, ends = [env.reset(seed=seed + number)[0]], [], [], [False]
        while not any(ends):
            actions.append(policy(states[-1]) if policy else env.action_space.sample())
            state, reward, *ends, _ = env.step(actions[-1])
            states.append(state)
            rewards.append(reward)
        states = np.array(states, float).reshape(len(states), -1)
        yield Episode(states, np.array(actions), np.array(rewards, float), bool(ends[0]))


def steps(episodes):
    """Gymnasium's columns, with the episode and the step."""
    lengths = np.array([len(e.actions) for e in episodes])
    last = np.isin(np.arange(lengths.sum()), lengths.cumsum() - 1)
    terminal = np.repeat([e.terminal for e in episodes], lengths)
    return {
        "obs": np.concatenate([e.states[:-1] for e in episodes]),
        "action": np.concatenate([e.actions for e in episodes]),
        "reward": np.concatenate([e.rewards for e in episodes]),
        "next_obs": np.concatenate([e.states[1:] for e in episodes]),
        "terminated": last & terminal,
        "truncated": last & ~terminal,
        "episode": np.repeat(np.arange(len(episodes)), lengths),
        "t": np.concatenate([np.arange(n) for n in lengths]),
    }


def pick(log, *same, **renamed):
    return {name: log[name] for name in same} | {new: log[old] for new, old in renamed.items()}


def with_final_states(episodes):
    """The same with one more row for each final state, whose action and reward are 0."""
    return steps(
        [
            Episode(
                np.vstack([e.states, following.states[:1]]),
                np.r_[e.actions, 0],
                np.r_[e.rewards, 0],
                e.terminal,
            )
            for e, following in zip(episodes, episodes[1:] + episodes[:1], strict=True)
        ]
    )


def gymnasium(episodes):
    return pick(steps(episodes), "obs", "action", "reward", "next_obs", "terminated", "truncated")


def shuffled(log):
    order = np.random.default_rng(0).permutation(len(log["reward"]))
    return {name: values[order] for name, values in log.items()}


def vector(episodes):
    log = pick(with_final_states(episodes), *gymnasium(episodes))
    return log | {name: np.roll(log[name], -1) for name in ("terminated", "truncated")}


def same_step(episodes):
    log = gymnasium(episodes)
    return log | {"next_obs": np.roll(log["obs"], -1, axis=0)}


def without(log, *names):
    return {name: values for name, values in log.items() if name not in names}


def side_by_side(write, episodes, count=3):
    """Arrays of shape (time, environment, ...). Each environment plays all episodes, in turn."""
    logs = [write(episodes[i * 5 :] + episodes[: i * 5]) for i in range(count)]
    return {name: np.stack([log[name] for log in logs], axis=1) for name in logs[0]}


def taking_turns(log):
    return {name: values.reshape(-1, *values.shape[2:]) for name, values in log.items()}


def d4rl(episodes):
    names = {"observations": "obs", "actions": "action", "rewards": "reward"}
    return pick(steps(episodes), **names, terminals="terminated", timeouts="truncated")


def d3rlpy_1(episodes):
    log = d4rl(episodes)
    return without(log, "timeouts") | {"episode_terminals": log["terminals"] | log["timeouts"]}


def torchrl(episodes):
    log = steps(episodes)
    log["done"] = log["terminated"] | log["truncated"]
    after = {f"next.{name}": log[name][:, None] for name in ("done", "terminated", "truncated")}
    return {
        "observation": log["obs"],
        "action": np.eye(max(2, log["action"].max() + 1), dtype=int)[log["action"]],
        **{name.removeprefix("next."): np.zeros_like(flags) for name, flags in after.items()},
        "next.observation": log["next_obs"],
        "next.reward": log["reward"][:, None],
        "collector.traj_ids": log["episode"],
        **after,
    }


def sb3(episodes):
    log = d4rl(episodes) | {"next_observations": steps(episodes)["next_obs"]}
    return without(log, "terminals") | {"dones": log["terminals"] | log["timeouts"]}


def unfilled(log):
    return {k: np.concatenate([x, np.zeros((40, *x.shape[1:]), x.dtype)]) for k, x in log.items()}


def scope_rl(episodes):
    log = steps(episodes)
    done = log["terminated"] | log["truncated"]
    return pick(log, "action", "reward", state="obs", terminal="truncated") | {"done": done}


def scope_rl_padded(episodes, stays_done):
    limit = max(len(e.actions) for e in episodes)
    blocks = []
    for e in episodes:
        rows = np.minimum(np.arange(limit), len(e.actions))
        block = {"state": e.states[rows], "action": np.r_[e.actions, 1][rows]}
        block |= {"reward": np.r_[e.rewards, 0][rows], "done": rows >= len(e.actions) - 1}
        if not stays_done:  # The environment goes on, and ends again now and then.
            block["done"] &= (np.arange(limit) - len(e.actions) + 1) % 3 == 0
            block["done"][-1] = True
        blocks.append(block | {"terminal": np.arange(limit) == limit - 1})
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def rlds(episodes):
    log = with_final_states(episodes)
    ends = {"is_first": log["t"] == 0, "is_last": log["terminated"] | log["truncated"]}
    return pick(log, "action", "reward", observation="obs", is_terminal="terminated") | ends


def arrivals(episodes):
    log = pick(with_final_states(episodes), "obs", "action", "reward", "terminated", "t")
    first = log.pop("t") == 0
    return log | {k: np.where(first, np.nan, np.roll(log[k], 1)) for k in ("action", "reward")}


def minari(episodes):
    names = {"actions": "action", "rewards": "reward", "terminations": "terminated"}
    return pick(steps(episodes), **names, truncations="truncated") | {
        "observations": np.concatenate([e.states for e in episodes]),
        "indices": np.cumsum([len(e.actions) for e in episodes])[:-1],
    }


def rllib(episodes):
    names = {"new_obs": "next_obs", "actions": "action", "rewards": "reward", "eps_id": "episode"}
    log = pick(steps(episodes), "obs", "t", **names, terminateds="terminated")
    return log | {
        "truncateds": steps(episodes)["truncated"],
        "prev_actions": np.roll(log["actions"], 1),
    }


def frame(log):
    """Arrays as columns, a vector's numbers side by side."""
    columns = {}
    for name, values in log.items():
        parts = {f"{name}_{i}": x for i, x in enumerate(values.T)} if values.ndim > 1 else None
        columns |= parts or {name: values}
    return pd.DataFrame(columns)


def counted(states, actions, rewards, next_states, terminated):
    """Transitions in any order. A terminal row's next state does not count."""
    next_states = np.where(terminated[:, None], 0, next_states)
    rows = np.column_stack([states, actions, rewards, next_states, terminated])
    return Counter(map(tuple, rows.tolist()))


def difference(samples, episodes, copies=1):
    """How many transitions of `samples` are false, and how many true ones it lacks."""
    truth = counted(*without(gymnasium(episodes * copies), "truncated").values())
    actions = np.take(samples.action_labels, samples.actions)
    read = counted(
        samples.states, actions, samples.rewards, samples.next_states, samples.terminated
    )
    return (read - truth).total(), (truth - read).total()

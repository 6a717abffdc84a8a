"""Small logs whose true values are known."""

import gymnasium
import numpy as np

import lspibench as lb

CARTPOLE = lb.domains.cartpole()
BALANCER = lb.Policy(lb.bases.polynomial(1, dimension=4), [[0] * 5, [0, 0.1, 0.5, 10, 2]])


class Table:
    """A policy that looks its action up by the state's number."""

    def __init__(self, actions):
        self.actions = np.asarray(actions)

    def act(self, states):
        return self.actions[np.asarray(states)[:, 0].astype(int)]


def covers(estimate, truth):
    return estimate.interval[0] - 1e-9 <= truth <= estimate.interval[1] + 1e-9


def bandit(seed, count=400, finite=True, gain=1.0):
    """One step, from one state or from U(0, 1). Action 1 pays `gain` more than action 0."""
    rng = np.random.default_rng(seed)
    actions = rng.integers(2, size=count)
    rewards, states = rng.normal(gain * actions), np.zeros(count) if finite else rng.random(count)
    return lb.Samples(states, actions, rewards, states, np.ones(count))


def walk(mdp, rng, episodes, steps, chances=None, starts=None):
    """Episodes of a finite problem, by default of random play from uniform starts."""
    n_states, n_actions = mdp.rewards.shape
    chances = np.full(mdp.rewards.shape, 1 / n_actions) if chances is None else chances
    state, rows = rng.integers(n_states, size=episodes) if starts is None else starts, []
    for _ in range(steps):
        action = rng.multinomial(1, chances[state]).argmax(axis=1)
        following = rng.multinomial(1, mdp.transitions[state, action]).argmax(axis=1)
        rows.append((state, action, mdp.rewards[state, action], following))
        state = following
    columns = np.transpose(rows, (1, 2, 0)).reshape(4, -1)
    episode = np.repeat(np.arange(episodes), steps)
    return lb.Samples(*columns, 0 * episode, episodes=episode, action_labels=range(n_actions))


def lake(seed, episodes):
    """Random play on FrozenLake, the true value of a list of actions, and the best such list."""
    env = gymnasium.make("FrozenLake-v1").unwrapped
    transitions, rewards = np.zeros((16, 4, 16)), np.zeros((16, 4))
    for state, action in np.ndindex(16, 4):
        for chance, following, reward, _ in env.P[state][action]:
            transitions[state, action, following] += chance
            rewards[state, action] += chance * reward
    mdp, ends = lb.MDP(transitions, rewards), np.isin(env.desc.ravel(), [b"H", b"G"])
    log = walk(mdp, np.random.default_rng(seed), episodes, 60, starts=np.zeros(episodes, int))
    log = log[~ends[log.states[:, 0].astype(int)]]
    there = log.next_states[:, 0].astype(int)
    log = lb.Samples(
        log.states, log.actions, there == 15, there, ends[there], episodes=log.episodes
    )
    return log, lambda actions: mdp.values(actions, 0.95)[0], mdp.solve(0.95)[0]


def slide(seed, episodes, steps):
    """Random pushes on a line between walls. A step earns its starting position."""
    rng = np.random.default_rng(seed)
    x, rows = rng.uniform(0, 1, episodes), []
    for _ in range(steps):
        action = rng.integers(2, size=episodes)
        following = np.clip(x + 0.3 * action - 0.1 + rng.normal(0, 0.02, episodes), 0, 1)
        rows.append((x, action, x, following))
        x = following
    episode = np.repeat(np.arange(episodes), steps)
    return lb.Samples(*np.transpose(rows, (1, 2, 0)).reshape(4, -1), 0 * episode, episodes=episode)

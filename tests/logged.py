"""Small logs whose true values are known."""

import gymnasium
import numpy as np
from episode_logs import newest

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


def toy_log(name, seed, episodes, steps):
    """Random play in one of Gymnasium's tables, its MDP, and its start's chances.

    The MDP has one more state, in which every episode ends.
    """
    env = gymnasium.make(newest(name))
    env, rng = env.unwrapped, np.random.default_rng(seed)
    end, n_actions = len(env.P), len(env.P[0])
    transitions, rewards = np.zeros((end + 1, n_actions, end + 1)), np.zeros((end + 1, n_actions))
    transitions[end, :, end] = 1
    for state, action in np.ndindex(end, n_actions):
        for chance, following, reward, ended in env.P[state][action]:
            transitions[state, action, end if ended else following] += chance
            rewards[state, action] += chance * reward
    starts, rows = np.append(env.initial_state_distrib, 0), []
    for episode, state in enumerate(rng.choice(end + 1, episodes, p=starts)):
        for action, draw in zip(
            rng.integers(n_actions, size=steps), rng.random(steps), strict=True
        ):
            outcomes = env.P[state][action]  # They are equally likely.
            _, following, reward, ended = outcomes[int(draw * len(outcomes))]
            rows.append((state, action, reward, following, ended, episode))
            if ended:
                break
            state = following
    *columns, episode = np.transpose(rows)
    return lb.Samples(*columns, episodes=episode), lb.MDP(transitions, rewards), starts


def table_actions(policy, count):
    """What a table from `fit` does in the states from 0, read off without compiling its basis."""
    *listed, other = policy.weights.argmax(axis=0)
    actions = np.full(count, other)
    actions[np.ravel(policy.basis.recipe["states"]).astype(int)] = listed
    return actions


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

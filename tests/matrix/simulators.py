"""Sampling and rollouts, beside a scalar Numba loop, NumPy over rollouts, or a Gymnasium loop.

Both sides draw the package's random numbers, so that their answers can be compared.
"""

import math
from functools import cache

import gymnasium
import numba
import numpy as np

import lspibench as lb
from lspibench.common import streams
from lspibench.simulate.noise import BEHAVIOUR, BOX, SECOND

from . import rows

mix = numba.njit(streams.mix)
SAMPLING, EVALUATION = streams.Purpose.SAMPLING, streams.Purpose.EVALUATION


@numba.njit
def uniform(key, counter):
    return (mix(key, np.uint64(counter)) >> np.uint64(12)) * 2.0**-52


def uniforms(keys, counter):
    return (streams.mix(keys, np.full(1, counter, np.uint64)) >> np.uint64(12)) * 2.0**-52


def reset(u):
    return u[0] - 0.5, 0.0


def spring(n_actions):
    """The step of a damped spring that is pushed, and that breaks if it is stretched too far."""

    def step(state, action, u):
        x, v = state
        v = (
            0.9 * v
            - 0.2 * math.sin(x)
            + 0.1 * (action / (n_actions - 1) - 0.5)
            + 0.5 * (u[0] - 0.5)
        )
        return (x + 0.2 * v, v), -x * x, abs(x) > 0.9

    return step


@cache
def cart():
    """The built-in cart and pole."""

    def start(u):
        return 0.1 * u[0] - 0.05, 0.1 * u[1] - 0.05, 0.1 * u[2] - 0.05, 0.1 * u[3] - 0.05

    def step(state, action, u):
        x, v, angle, spin = state
        sine, cosine = math.sin(angle), math.cos(angle)
        push = (20.0 * action - 10.0 + 0.05 * spin * spin * sine) / 1.1
        turn = (9.8 * sine - cosine * push) / (0.5 * (4 / 3 - 0.1 * cosine * cosine / 1.1))
        x, v = x + 0.02 * v, v + 0.02 * (push - 0.05 * turn * cosine / 1.1)
        angle, spin = angle + 0.02 * spin, spin + 0.02 * turn
        return (x, v, angle, spin), 1.0, abs(x) > 2.4 or abs(angle) > math.pi / 15

    @numba.njit
    def noise(key, t):
        return uniform(key, 0), uniform(key, 1), uniform(key, 2), uniform(key, 3)

    return lb.domains.cartpole(), loops(start, step, noise, 2, 4)


@cache
def plug_in(n_actions):
    step, noise = spring(n_actions), numba.njit(lambda key, t: (uniform(key, t),))
    return lb.Domain(reset, step, n_actions, 1), loops(reset, step, noise, n_actions, 2)


def loops(reset, step, noise, n_actions, dimension):
    """Scalar loops that sample, at random or epsilon-greedily, and that follow a linear policy."""
    reset, step = numba.njit(reset), numba.njit(step)

    @numba.njit
    def greedy(w, state):
        best, action = -np.inf, 0
        for a in range(n_actions):
            q = w[a, 0]
            for d in range(dimension):
                q += w[a, 1 + d] * state[d]
            if q > best:
                best, action = q, a
        return action

    @numba.njit
    def collect(keys, horizon, w=None, epsilon=1.0):
        most, n = len(keys) * horizon, 0
        states, following = np.empty((most, dimension)), np.empty((most, dimension))
        actions, rewards, ends = np.empty(most, np.int64), np.empty(most), np.empty(most, np.bool_)
        episodes, chances = np.empty(most, np.int64), np.empty(most)
        for episode, key in enumerate(keys):
            state = reset(noise(key, 0))
            for t in range(1, horizon + 1):
                episodes[n], chances[n] = episode, 1 / n_actions
                states[n], actions[n] = state, int(n_actions * uniform(key, BEHAVIOUR + 2 * t))
                if w is not None:
                    best = greedy(w, state)
                    if uniform(key, BEHAVIOUR + 2 * t + 1) >= epsilon:
                        actions[n] = best
                    chances[n] = epsilon / n_actions + (1 - epsilon) * (actions[n] == best)
                state, rewards[n], ends[n] = step(state, actions[n], noise(key, t))
                following[n], n = state, n + 1
                if ends[n - 1]:
                    break
        return (
            states[:n],
            actions[:n],
            rewards[:n],
            following[:n],
            ends[:n],
            episodes[:n],
            chances[:n],
        )

    @numba.njit
    def follow(w, state, key, horizon, discount):
        total, weight = 0.0, 1.0
        for t in range(1, horizon + 1):
            state, reward, ended = step(state, greedy(w, state), noise(key, t))
            total, weight = total + weight * reward, weight * discount
            if ended:
                break
        return total

    @numba.njit
    def evaluate(weights, keys, horizon):
        returns = np.empty((len(weights), len(keys)))
        for p, w in enumerate(weights):
            for i, key in enumerate(keys):
                returns[p, i] = follow(w, reset(noise(key, 0)), key, horizon, 1.0)
        return returns

    @numba.njit
    def action_values(w, states, keys, horizon, discount):
        q = np.zeros((len(states), n_actions))
        for i, (x, v) in enumerate(states):
            for a in range(n_actions):
                for first, later in keys[i]:
                    state, reward, ended = step((x, v), a, noise(first, 1))
                    rest = 0.0 if ended else follow(w, state, later, horizon - 1, discount)
                    q[i, a] += reward + discount * rest
        return q / keys.shape[1]

    return {"collect": collect, "evaluate": evaluate, "action_values": action_values}


def linear_policies(domain, count):
    dimension = len(domain.state_names)
    weights = np.random.default_rng(0).normal(size=(count, domain.n_actions, 1 + dimension))
    weights[:, :, 0] *= 0.1
    basis = lb.bases.polynomial(1, dimension=dimension)
    return weights, [lb.Policy(basis, w) for w in weights]


def few(count, scale):
    return min(count, max(int(count * scale), 2))


# The domain with its loops, the number of episodes, and their horizon.
EPISODES = {
    "built-in, small": (cart, 100, 200),
    "built-in": (cart, 20_000, 200),
    "plug-in, small": (lambda: plug_in(3), 20, 100),
    "plug-in": (lambda: plug_in(3), 3000, 300),
    "plug-in, one step each": (lambda: plug_in(3), 300_000, 1),
    "plug-in, many actions": (lambda: plug_in(200), 300, 300),
}


@rows(EPISODES)
def collect(case, scale):
    """`collect`"""
    (domain, plain), count, horizon = case[0](), few(case[1], scale), case[2]
    return (
        lambda: lb.collect(domain, count, horizon).next_states,
        lambda: plain["collect"](streams.keys(0, SAMPLING, count), horizon)[3],
    )


@rows(EPISODES)
def evaluate(case, scale):
    """`evaluate`"""
    (domain, plain), count, horizon = case[0](), few(case[1], scale), case[2]
    weights, (policy,) = linear_policies(domain, 1)
    return (
        lambda: lb.evaluate(domain, policy, count, horizon).returns,
        lambda: plain["evaluate"](weights, streams.keys(0, EVALUATION, count), horizon)[0],
    )


FOLLOWED = {name: EPISODES[name] for name in ("plug-in, small", "plug-in", "built-in")}


@rows(FOLLOWED)
def collect_linear(case, scale):
    """`collect` under a linear policy"""
    (domain, plain), count, horizon = case[0](), few(case[1], scale), case[2]
    (w,), (policy,) = linear_policies(domain, 1)
    return (
        lambda: lb.collect(domain, count, horizon, behaviour=policy).probabilities,
        lambda: plain["collect"](streams.keys(0, SAMPLING, count), horizon, w, 0.1)[-1],
    )


@rows(FOLLOWED)
def evaluate_recorded(case, scale):
    """`evaluate` with `record`"""
    (domain, plain), count, horizon = case[0](), few(case[1], scale), case[2]
    (w,), (policy,) = linear_policies(domain, 1)

    def recorded():
        *_, rewards, _, _, episodes, _ = plain["collect"](
            streams.keys(0, EVALUATION, count), horizon, w, 0.0
        )
        return np.bincount(episodes, rewards)

    return lambda: lb.evaluate(domain, policy, count, horizon, record=True).returns, recorded


def opposing(state):
    return 0 if state[0] + state[1] > 0 else 2


@rows({"small": (20, 100), "large": (3000, 300)})
def evaluate_rule(case, scale):
    """`evaluate` of a rule"""
    (domain, plain), count = plug_in(3), few(case[0], scale)
    same = np.array([[[0, 1, 1], [-9, 0, 0], [0, -1, -1.0]]])
    return (
        lambda: lb.evaluate(domain, opposing, count, case[1]).returns,
        lambda: plain["evaluate"](same, streams.keys(0, EVALUATION, count), case[1])[0],
    )


def may_push(state, action):
    return action != 1 or abs(state[0]) < 0.2


@rows({"small": 1000, "large": 300_000})
def collect_from_box(count, scale):
    """`collect` from a box, doubled, with legal actions"""
    step, count = spring(3), few(count, scale)
    domain = lb.Domain(reset, step, 3, 1, legal=may_push, bounds=[(-1, 1)] * 2)
    step = numba.njit(step)

    @numba.njit
    def plain(keys):
        n = len(keys)
        states, legal = np.empty((3, n, 2)), np.ones((3, n, 3), np.bool_)
        actions, rewards, chances = np.empty(n, np.int64), np.empty(n), np.empty(n)
        ends, episodes = np.empty((2, n), np.bool_), np.arange(n)
        for i, key in enumerate(keys):
            state = 2 * uniform(key, BOX) - 1, 2 * uniform(key, BOX + 1) - 1
            states[0, i], legal[0, i, 1] = state, abs(state[0]) < 0.2
            u, chances[i] = uniform(key, BEHAVIOUR + 2), 1 / (2 + legal[0, i, 1])
            actions[i] = int(3 * u) if legal[0, i, 1] else 2 * int(2 * u)
            for k, position in enumerate((1, SECOND + 1)):
                after, rewards[i], ends[k, i] = step(state, actions[i], (uniform(key, position),))
                states[k + 1, i], legal[k + 1, i, 1] = after, ends[k, i] or abs(after[0]) < 0.2
        return states, legal, actions, rewards, chances, ends, episodes

    return (
        lambda: lb.collect(domain, count, start="box", doubled=True).second_states,
        lambda: plain(streams.keys(0, SAMPLING, count))[0][2],
    )


@rows({"1 rollout each": 1, "10 rollouts each": 10, "200 rollouts each": 200})
def evaluate_many(rollouts, scale):
    """`evaluate` of 1,500 policies"""
    domain, plain = plug_in(3)
    weights, policies = linear_policies(domain, few(1500, scale))
    horizon = 2000 // rollouts + 100
    return (
        lambda: [scores.returns for scores in lb.evaluate(domain, policies, rollouts, horizon)],
        lambda: plain["evaluate"](weights, streams.keys(0, EVALUATION, rollouts), horizon),
    )


@rows({"small": (3, 5, 20), "large": (3, 100, 50), "many actions": (200, 2, 10)})
def action_values(case, scale):
    """`action_values`"""
    (domain, plain), count, rollouts = plug_in(case[0]), few(case[1], scale), case[2]
    weights, (policy,) = linear_policies(domain, 1)
    states = np.random.default_rng(1).random((count, 2)) - 0.5
    keys = streams.keys(0, EVALUATION, 2 * count * rollouts).reshape(count, rollouts, 2)
    return (
        lambda: lb.action_values(domain, policy, states, 0.95, rollouts, 50),
        lambda: plain["action_values"](weights[0], states, keys, 50, 0.95),
    )


class Network:
    """A policy object with one hidden layer."""

    def __init__(self, inputs, n_actions):
        rng = np.random.default_rng(0)
        self.hidden, self.weights = rng.normal(size=(inputs, 16)), rng.normal(size=(n_actions, 16))

    def features(self, states):
        return np.tanh(states @ self.hidden)

    def act(self, states):
        return (self.features(states) @ self.weights.T).argmax(axis=1)


def spring_in_numpy(act, keys, horizon, steps=None):
    """The returns of the spring with three actions. `steps` gets the columns of each step."""
    live, returns = np.arange(len(keys)), np.zeros(len(keys))
    states = np.column_stack([uniforms(keys, 0) - 0.5, np.zeros(len(keys))])
    for t in range(1, horizon + 1):
        (x, v), actions = states.T, act(states)
        v = 0.9 * v - 0.2 * np.sin(x) + 0.1 * (actions / 2 - 0.5)
        v += 0.5 * (uniforms(keys[live], t) - 0.5)
        following, rewards, going = np.column_stack([x + 0.2 * v, v]), -x * x, np.abs(x) <= 0.9
        returns[live] += rewards
        if steps is not None:
            steps.append((live, states, actions, rewards, following, ~going))
        live, states = live[going], following[going]
        if not len(live):
            break
    return returns


STEPPED = {"few": (10, 300), "many": (3000, 100)}


@rows(STEPPED)
def evaluate_object(case, scale):
    """`evaluate` of a policy object"""
    domain, policy, count = plug_in(3)[0], Network(2, 3), few(case[0], scale)
    return (
        lambda: lb.evaluate(domain, policy, count, case[1]).returns,
        lambda: spring_in_numpy(policy.act, streams.keys(0, EVALUATION, count), case[1]),
    )


@rows(STEPPED)
def evaluate_transformed(case, scale):
    """`evaluate` on a transformed basis"""
    domain, network, count = plug_in(3)[0], Network(2, 3), few(case[0], scale)
    policy = lb.Policy(lb.bases.transformed(network.features, 16), network.weights)
    return (
        lambda: lb.evaluate(domain, policy, count, case[1]).returns,
        lambda: spring_in_numpy(network.act, streams.keys(0, EVALUATION, count), case[1]),
    )


@rows(STEPPED)
def collect_object(case, scale):
    """`collect` under a policy object"""
    domain, policy, count = plug_in(3)[0], Network(2, 3), few(case[0], scale)

    def plain():
        keys = streams.keys(0, SAMPLING, count)
        spring_in_numpy(policy.act, keys, case[1], steps := [])
        episodes, *columns = map(np.concatenate, zip(*steps, strict=True))
        order = np.argsort(episodes, kind="stable")
        return [column[order] for column in columns][3]

    return (
        lambda: lb.collect(domain, count, case[1], behaviour=policy, epsilon=0).next_states,
        plain,
    )


@rows({"one": 1, "many": 60})
def evaluate_gymnasium(count, scale):
    """`evaluate` in Gymnasium"""
    domain, count = lb.domains.gymnasium("CartPole-v1"), few(count, scale)
    weights = np.array([[0, 0, 0, 0, 0], [0, 0.1, 0.5, 10, 2]])
    policy = lb.Policy(lb.bases.polynomial(1, dimension=4), weights)

    def plain():
        returns = np.zeros(count)
        with gymnasium.make("CartPole-v1") as env:
            for i, key in enumerate(streams.keys(0, EVALUATION, count).tolist()):
                state, ended, cut = env.reset(seed=key >> 32)[0], False, False
                while not (ended or cut):
                    action = (weights[:, 0] + weights[:, 1:] @ state).argmax()
                    state, reward, ended, cut, _ = env.step(action)
                    returns[i] += reward
        return returns

    return lambda: lb.evaluate(domain, policy, count).returns, plain


@rows({"few": 10, "many": 1000})
def collect_gymnasium(count, scale):
    """`collect` in Gymnasium"""
    domain, count = lb.domains.gymnasium("CartPole-v1"), few(count, scale)

    def plain():
        steps = []
        with gymnasium.make("CartPole-v1") as env:
            for episode, key in enumerate(streams.keys(0, SAMPLING, count)):
                state, ended, cut, t = env.reset(seed=int(key) >> 32)[0], False, False, 1
                while not (ended or cut):
                    action = int(2 * uniform(key, BEHAVIOUR + 2 * t))
                    following, reward, ended, cut, _ = env.step(action)
                    steps.append((state, action, reward, following, ended, episode))
                    state, t = following, t + 1
        return [np.array(column) for column in zip(*steps, strict=True)][3]

    return lambda: lb.collect(domain, count).next_states, plain

"""Values from logs. The plain side gives the estimate and its standard error.

The estimators that select features are in `selected`.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree

import lspibench as lb

from . import rows

DISCOUNT, STEPS = 0.9, 10


@rows({"1,000 episodes": 1000, "50,000 episodes": 50_000})
def weighted_importance(episodes, scale):
    """`estimate`, weighted importance sampling"""
    rng, n = np.random.default_rng(0), max(int(episodes * scale), 1000)
    path, actions = rng.standard_normal((n, STEPS + 1, 3)), rng.integers(2, size=n * STEPS)
    states, following = path[:, :-1].reshape(-1, 3), path[:, 1:].reshape(-1, 3)
    rewards = actions * states[:, 0] + rng.standard_normal(len(states))
    ends, halves = np.arange(len(states)) % STEPS == STEPS - 1, np.full(len(states), 0.5)
    samples = lb.Samples(states, actions, rewards, following, ends, probabilities=halves)

    def leaning(states):
        return 0.5 + np.outer(np.sign(states[:, 0]), [-0.1, 0.1])

    def plain():
        chances = leaning(states)[np.arange(len(states)), actions]
        weights = (chances / halves).reshape(n, STEPS).cumprod(axis=1)
        weights /= weights.sum(axis=0)
        terms = rewards.reshape(n, STEPS) * DISCOUNT ** np.arange(STEPS)
        means = (weights * terms).sum(axis=0)
        assert np.linalg.norm((weights * (terms - means)).sum(axis=1)) > 0
        return means.sum()

    policy = lb.policies.stochastic(leaning)
    return lambda: lb.estimate(samples, policy, DISCOUNT, method="wis").value, plain


@rows({"50 states": (50, 1000), "2,000 states": (2000, 50_000)})
def counted(size, scale):
    """`estimate`, table"""
    count, n = size if scale == 1 else (50, 1000)
    rng = np.random.default_rng(0)
    actions, going = rng.integers(2, size=(n, 40)), rng.random((n, 40)) < 0.85
    moves = 2 * actions - 1 + rng.integers(-2, 3, actions.shape)
    path = np.column_stack([rng.integers(count, size=n), moves]).cumsum(axis=1) % count
    taken = np.column_stack([np.ones(n, bool), going.cumprod(axis=1)[:, :-1] > 0])
    s, a, following, ends = path[:, :-1][taken], actions[taken], path[:, 1:][taken], ~going[taken]
    rewards = np.sin(s) * a + rng.standard_normal(len(s))
    samples = lb.Samples(s, a, rewards, following, ends)
    policy = lb.Policy(lb.bases.tabular(count), [np.zeros(count), np.sin(np.arange(count))])

    def plain():
        own = a == (np.sin(s) > 0)
        here, there, goes_on = s[own], following[own], DISCOUNT * ~ends[own]
        shares = 1 / np.bincount(here)[here]
        P = sparse.csc_array((shares * goes_on, (here, there)), (count, count))
        factors = splu(sparse.eye_array(count, format="csc") - P)
        v = factors.solve(np.bincount(here, shares * rewards[own]))
        visits = factors.solve(np.bincount(path[:, 0], minlength=count) / n, "T")
        errors = visits[here] * shares * (rewards[own] + goes_on * v[there] - v[here])
        assert np.hypot(np.linalg.norm(errors), v[path[:, 0]].std() / np.sqrt(n)) > 0
        return v[path[:, 0]].mean()

    return lambda: lb.estimate(samples, policy, DISCOUNT).value, plain


@rows({"3,000 rows": 100, "90,000 rows": 3000}, tolerance=0.02)
def stitched(episodes, scale):
    """`estimate`, stitched rollouts"""
    rng, n, steps = np.random.default_rng(0), max(int(episodes * scale), 100), 30
    actions, path = rng.integers(3, size=(n, steps)), np.zeros((n, steps + 1, 2))
    path[:, 0] = rng.uniform(-1, 1, (n, 2))
    for t in range(steps):
        angle, rate = path[:, t].T
        rate = 0.9 * rate - 0.3 * np.sin(angle) + 0.2 * (actions[:, t] - 1)
        path[:, t + 1] = np.column_stack([angle + 0.3 * rate, rate])
    s, following, a = path[:, :-1].reshape(-1, 2), path[:, 1:].reshape(-1, 2), actions.ravel()
    samples = lb.Samples(s, a, np.cos(s[:, 0]), following, np.zeros(len(s), bool))
    policy = lb.Policy(lb.bases.polynomial(1, dimension=2), [[0, 0, 1], [0.2, 0, 0], [0, 0, -1]])
    spread, length = s.std(axis=0), 66  # After so many steps, a thousandth of the value is left.

    def roll_out(chosen, states):
        """Each step moves as a near neighbour did, corrected along slopes that fit 16 others."""
        x = np.column_stack([s[chosen] / spread, 1e3 * a[chosen]])
        y = np.column_stack([(following - s)[chosen], samples.rewards[chosen]])
        tree, total = KDTree(x, balanced_tree=False), 0
        slopes, is_new = np.zeros((len(x), 2, 3)), np.ones(len(x), bool)
        for t in range(length):
            taken = (states @ policy.weights[:, 1:].T + policy.weights[:, 0]).argmax(axis=1)
            points = np.column_stack([states / spread, 1e3 * taken])
            near = tree.query(points, 4, eps=0.5)[1]
            near = near[np.arange(len(near)), rng.integers(4, size=len(near))]
            if len(new := np.unique(near[is_new[near]])):
                others = tree.query(x[new], 16, eps=0.5)[1]
                z = x[others, :2] - x[others, :2].mean(axis=1, keepdims=True)
                slopes[new] = np.linalg.solve(z.mT @ z + 1e-9 * np.eye(2), z.mT @ y[others])
                is_new[new] = False
            outcome = y[near] + np.einsum("ni,nio->no", (points - x[near])[:, :2], slopes[near])
            states, total = states + outcome[:, :2], total + DISCOUNT**t * outcome[:, 2]
        return total

    def plain():
        """As many rollouts as ours, and for their error, the same in twelve quarters of the log."""
        count = min(50_000, 6 * len(s)) // length
        starts = path[np.resize(rng.permutation(n), count), 0]
        values, quarters = roll_out(slice(None), starts), []
        for some in np.split(starts[: count // 6 * 3], 3):
            part = (rng.permutation(n) % 4).repeat(steps)
            quarters += [roll_out(part == number, some).mean() for number in range(4)]
        assert np.hypot(np.std(quarters) / 2, values.std() / np.sqrt(count)) > 0
        return values.mean()

    return lambda: lb.estimate(samples, policy, DISCOUNT, method="model").value, plain

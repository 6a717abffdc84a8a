"""Values from logs. The plain side gives the estimate, and its standard error by the delta method.

The estimators that learn a model of Q have no short plain form, so `test_fit_time.py` times them.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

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

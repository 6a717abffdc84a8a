"""Q and the greedy action in a batch of states."""

import math

import numpy as np

import lspibench as lb

from . import rows


def _radial(size, dimension):
    centres = np.random.default_rng(1).random((size - 1, dimension))

    def plain(states):
        phi = np.ones((len(states), size))
        exponents = states @ centres.T
        exponents -= (states**2).sum(axis=1, keepdims=True) / 2
        exponents -= (centres**2).sum(axis=1) / 2
        np.exp(exponents, out=phi[:, 1:])
        return phi

    return lb.bases.radial(centres), plain, dimension


def _linear(dimension):
    def plain(states):
        return np.column_stack([np.ones(len(states)), states])

    return lb.bases.polynomial(1, dimension=dimension), plain, dimension


def _waves(states):
    x, y = states.T
    return np.column_stack([np.ones(len(x)), x, np.sin(3 * y), x * np.cos(y)])


def _own(state, out):
    x, y = state
    out[0], out[1], out[2], out[3] = 1.0, x, math.sin(3 * y), x * math.cos(y)


# What makes the basis, its NumPy and its dimension; the number of actions; and that of states.
CASES = {
    "small": (lambda: _radial(10, 2), 3, 1000),
    "long": (lambda: _radial(10, 2), 3, 300_000),
    "linear": (lambda: _linear(29), 5, 100_000),
    "wide": (lambda: _radial(500, 4), 4, 10_000),
    "many actions": (lambda: _radial(20, 2), 200, 20_000),
    "wide, many actions": (lambda: _radial(100, 4), 100, 20_000),
    "plug-in": (lambda: (lb.Basis(_own, 4), _waves, 2), 3, 300_000),
    "transformed": (lambda: (lb.bases.transformed(_waves, 4), _waves, 2), 3, 300_000),
    "table": (lambda: (lb.bases.tabular(10**6), None, 1), 6, 300_000),
}


def problem(case, count):
    """A policy, some states, and a function that gives their Q with NumPy."""
    (basis, features, dimension), rng = case[0](), np.random.default_rng(0)
    weights = rng.normal(size=(case[1], basis.size))
    if features is None:
        states = rng.integers(basis.size, size=(count, 1))
        return lb.Policy(basis, weights), states, lambda: weights.take(states[:, 0], axis=1).T
    states = rng.random((count, dimension))
    return lb.Policy(basis, weights), states, lambda: features(states) @ weights.T


@rows(CASES)
def q(case, scale):
    """`Policy.q`"""
    policy, states, plain = problem(case, math.ceil(case[2] * scale))
    return lambda: policy.q(states), plain


@rows(CASES)
def act(case, scale):
    """`Policy.act`"""
    policy, states, plain = problem(case, math.ceil(case[2] * scale))
    return lambda: 1 + policy.act(states), lambda: 1 + plain().argmax(axis=1)


@rows({name: CASES[name] for name in ("long", "many actions", "table")})
def act_with_masks(case, scale):
    """`Policy.act` with `legal`"""
    policy, states, plain = problem(case, math.ceil(case[2] * scale))
    legal = np.random.default_rng(2).random((len(states), policy.n_actions)) < 0.7
    legal[:, 1] = True
    return lambda: policy.act(states, legal), lambda: np.where(legal, plain(), -np.inf).argmax(1)

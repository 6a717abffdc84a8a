"""Learners for control that read the domain's model, on chain walks."""

from functools import cache

import numpy as np

import lspibench as lb

from . import rows
from ._problems import DISCOUNT, RIDGE
from .control import ITERATIONS, with_iterations

# The states, the features of each action, and the samples.
CHAINS = {"50 states": (50, 10, 5000), "1,000 states": (1000, 40, 200_000)}


@cache
def chain(size, scale):
    """Samples, a basis and the model."""
    states, order, steps = size if scale == 1 else CHAINS["50 states"]
    domain = lb.domains.chain(states, rewarded=[states // 5, states // 2 + 3], slip=0.2)
    basis = lb.bases.fourier(order - 1, domain.bounds)
    return lb.collect(domain, episodes=steps, horizon=1), basis, domain.model


def projections(model, phi, counts, ridge, count):
    """Policy iteration on Q, where each pair (s, a) has the weight in `counts`."""
    (n, size), actions = phi.shape, counts.shape[1]
    X = np.einsum("sa,sk,ab->sabk", counts, phi, np.eye(actions)).reshape(n * actions, -1)
    pairs = np.einsum("sk,ab->sabk", phi, np.eye(actions)).reshape(n, actions, -1)
    gram = X.T @ pairs.reshape(len(X), -1) + ridge * np.eye(actions * size)
    onwards, b = X.T @ model.transitions.reshape(-1, n), model.rewards.ravel() @ X
    w = np.zeros(len(b))
    for _ in range(count):
        following = pairs[np.arange(n), (pairs @ w).argmax(axis=1)]
        w = np.linalg.solve(gram - DISCOUNT * onwards @ following, b)
    return w.reshape(actions, size)


@rows(CHAINS)
def projected_q(size, scale):
    """`projected_q`"""
    samples, basis, model = chain(size, scale)
    return with_iterations(
        lambda: lb.learners.projected_q(samples, basis, DISCOUNT, max_iterations=ITERATIONS),
        lambda count: projections(model, basis(model.states), 1 + 0 * model.rewards, 0, count),
    )


@rows(CHAINS)
def projected_v(size, scale):
    """`projected_v`"""
    samples, basis, model = chain(size, scale)

    def plain(count):
        phi, policy = basis(model.states), np.zeros(len(model.states), int)
        for _ in range(count):
            chosen = np.arange(len(phi)), policy
            A = phi.T @ (phi - DISCOUNT * (model.transitions[chosen] @ phi))
            values = phi @ np.linalg.solve(A, model.rewards[chosen] @ phi)
            q = model.rewards + DISCOUNT * (model.transitions @ values)
            policy = q.argmax(axis=1)
        return q.T

    settings = {"weighting": "uniform", "max_iterations": ITERATIONS}
    return with_iterations(
        lambda: lb.learners.projected_v(samples, basis, DISCOUNT, **settings), plain
    )


@rows(CHAINS)
def lspi_with_model(size, scale):
    """`lspi` with the model"""
    samples, basis, model = chain(size, scale)

    def plain(count):
        pairs = 2 * (samples.states[:, 0].astype(int) - 1) + samples.actions
        counts = np.bincount(pairs, minlength=model.rewards.size).reshape(-1, 2)
        return projections(model, basis(model.states), counts, RIDGE, count)

    settings = {"model": True, "max_iterations": ITERATIONS}
    return with_iterations(lambda: lb.lspi(samples, basis, DISCOUNT, RIDGE, **settings), plain)

"""Exact solvers, on random models."""

from functools import cache

import numpy as np

import lspibench as lb

from . import rows

SIZES = {"100 states": (100, 10), "1,000 states": (1000, 50)}
DISCOUNT, ACTIONS = 0.95, 4


@cache
def model(size, scale):
    """An MDP, the chain of its first action, features and weights of the states."""
    rng, (n, k) = np.random.default_rng(0), size
    n = max(int(n * scale), 2 * k)
    transitions = rng.random((n, ACTIONS, n)) ** 20
    transitions /= transitions.sum(axis=2, keepdims=True)
    mdp = lb.MDP(transitions, rng.standard_normal((n, ACTIONS)))
    return mdp, *mdp.chain(np.zeros(n, int)), rng.standard_normal((n, k)), rng.dirichlet([5] * n)


def values_of(mdp, policy):
    chosen = np.arange(len(policy)), policy
    L = np.eye(len(policy)) - DISCOUNT * mdp.transitions[chosen]
    return np.linalg.solve(L, mdp.rewards[chosen])


@rows(SIZES)
def values(size, scale):
    """`MDP.values`"""
    mdp = model(size, scale)[0]
    policy = np.arange(len(mdp.rewards)) % ACTIONS
    return lambda: mdp.values(policy, DISCOUNT), lambda: values_of(mdp, policy)


@rows(SIZES)
def solve(size, scale):
    """`MDP.solve`"""
    mdp = model(size, scale)[0]

    def plain():
        policy, before = np.zeros(len(mdp.rewards), int), None
        while not np.array_equal(policy, before):
            v = values_of(mdp, before := policy)
            policy = (mdp.rewards + DISCOUNT * (mdp.transitions @ v)).argmax(axis=1)
        return v

    return lambda: mdp.solve(DISCOUNT)[1], plain


@rows(SIZES)
def stationary(size, scale):
    """`stationary`"""
    P = model(size, scale)[1]

    def plain():
        A = P.T - np.eye(len(P))
        A[0] = 1
        return np.linalg.solve(A, np.arange(len(P)) == 0)

    return lambda: lb.exact.stationary(P), plain


def projection(size, scale, method):
    """The weights, their error, the least error and the bound, as `project` gives them."""
    _, P, r, Phi, xi = model(size, scale)

    def ours():
        found = lb.exact.project(P, r, Phi, xi, DISCOUNT, method)
        return [*found.weights, found.error, found.best_error, found.bound]

    def plain():
        L = np.eye(len(P)) - DISCOUNT * P
        v, weighted = np.linalg.solve(L, r), xi[:, None] * Phi
        X = weighted if method == "td" else xi[:, None] * (L @ Phi)
        left, gram = X.T @ L, weighted.T @ Phi
        projector = np.linalg.solve(left @ Phi, left)
        fits = projector @ v, np.linalg.solve(gram, weighted.T @ v)
        errors = [np.sqrt(xi @ (Phi @ w - v) ** 2) for w in fits]
        bound = np.sqrt(np.linalg.eigvals(gram @ (projector / xi @ projector.T)).real.max())
        return [*fits[0], *errors, bound]

    return ours, plain


@rows(SIZES)
def project_td(size, scale):
    """`project`, TD"""
    return projection(size, scale, "td")


@rows(SIZES)
def project_br(size, scale):
    """`project`, Bellman residual"""
    return projection(size, scale, "br")


@rows({"100 states": (100, 10), "500 states": (500, 20)})
def iterate(size, scale):
    """`iterate` on Q, which `projected_q` runs"""
    mdp, _, r, Phi, xi = model(size, scale)
    features, first = lb.exact.per_action(Phi, ACTIONS), np.zeros(len(r), int)

    def ours():
        return lb.exact.iterate(mdp, features, xi, first, DISCOUNT, iterations=10).weights

    def plain():
        flat, policy, found = features.reshape(-1, features.shape[2]), first, []
        X = np.repeat(xi, ACTIONS)[:, None] * flat
        for _ in range(count):
            following = mdp.transitions.reshape(-1, len(r)) @ features[np.arange(len(r)), policy]
            A = X.T @ (flat - DISCOUNT * following)
            found.append(np.linalg.solve(A, mdp.rewards.ravel() @ X))
            policy = (features @ found[-1]).argmax(axis=1)
        return found

    count = len(ours())
    return ours, plain


@rows(SIZES)
def munos(size, scale):
    """`munos`, whose work `williams_baird` shares"""
    _, P, r, Phi, xi = model(size, scale)

    def plain():
        v, guess = np.linalg.solve(np.eye(len(P)) - DISCOUNT * P, r), Phi[:, 0]
        residual = r + DISCOUNT * (P @ guess) - guess
        bound = np.sqrt((P.max(axis=0) / xi).max() * (xi @ residual**2)) / (1 - DISCOUNT)
        return np.sqrt(xi @ (v - guess) ** 2), bound

    return lambda: lb.exact.munos(P, r, Phi[:, 0], xi, DISCOUNT)[:2], plain


@rows(SIZES)
def kolter(size, scale):
    """`kolter`, whose work includes that of `tsitsiklis_van_roy`"""
    _, P, r, Phi, xi = model(size, scale)

    def plain():
        v, X = np.linalg.solve(np.eye(len(P)) - DISCOUNT * P, r), xi[:, None] * Phi
        gram, onwards = X.T @ Phi, X.T @ (P @ Phi)
        fits = np.linalg.solve(gram - DISCOUNT * onwards, r @ X), np.linalg.solve(gram, v @ X)
        error, least = (np.sqrt(xi @ (Phi @ w - v) ** 2) for w in fits)
        A = P.T - np.eye(len(P))
        A[0] = 1
        ratios = np.linalg.solve(A, np.arange(len(P)) == 0) / xi
        bound = least * (1 + DISCOUNT * np.sqrt(ratios.max() / ratios.min())) / (1 - DISCOUNT)
        return (
            error,
            bound,
            np.linalg.eigvalsh(np.block([[gram, onwards], [onwards.T, gram]]))[0] > 0,
        )

    return lambda: lb.exact.kolter(P, r, Phi, xi, DISCOUNT), plain

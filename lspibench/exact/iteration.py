"""Approximate policy iteration with a model: project the policy's values, then act greedily."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..common.arguments import as_count
from ..common.arrays import as_array
from ..common.errors import InputError
from ..core.mdp import MDP, as_mdp
from ..core.repeats import Repeats
from .projection import Projection, project

# Fixed weights, or a function of the current policy's transition matrix, such as `stationary`.
Weighting = ArrayLike | Callable[[np.ndarray], np.ndarray]


class Iteration(NamedTuple):
    """The course of `iterate`.

    Attributes
    ----------
    policies, weights
        `weights[i]` approximate `policies[i]`, and `policies[i + 1]` is greedy for them.
    period
        The last policy repeats the one so many before it. It is 0 if none repeated.
    status
        "converged", "cycling", "capped" or "singular".
    """

    policies: list[np.ndarray]
    weights: list[np.ndarray]
    period: int
    status: Literal["converged", "cycling", "capped", "singular"]


def iterate(
    mdp: MDP,
    features: ArrayLike,
    weighting: Weighting,
    first: ArrayLike,
    discount: float,
    method: str = "td",
    lam: float = 0.0,
    iterations: int = 200,
) -> Iteration:
    """Approximate policy iteration with exact projections, until a policy repeats.

    Parameters
    ----------
    mdp, features, weighting, discount, method, lam
        As in `project_policy`.
    first
        The first policy: one action for each state.
    iterations
        The most that are made.
    """
    as_mdp(mdp).chain(first)  # Refuses what is no policy.
    features, policy = as_array("features", features), np.asarray(first)
    policies, seen = [policy], Repeats()
    seen.period(policy.astype(np.int64))
    weights: list[np.ndarray] = []
    for _ in range(as_count("iterations", iterations, 0)):
        fit = project_policy(mdp, policy, features, weighting, discount, method, lam)
        if fit.status == "singular":
            return Iteration(policies, weights, 0, "singular")
        policy = mdp.greedy(fit.values if features.ndim == 3 else mdp.q(fit.values, discount))
        policies.append(policy)
        weights.append(fit.weights)
        if period := seen.period(policy.astype(np.int64)):
            return Iteration(policies, weights, period, "converged" if period == 1 else "cycling")
    return Iteration(policies, weights, 0, "capped")


def project_policy(
    mdp: MDP,
    policy: ArrayLike,
    features: ArrayLike,
    weighting: Weighting,
    discount: float,
    method: str = "td",
    lam: float = 0.0,
) -> Projection:
    """Project a policy's state values, or its Q, on some features.

    Parameters
    ----------
    mdp
        An `MDP`.
    policy
        One action for each state.
    features
        `[s, k]` for the state values, or `[s, a, k]` for Q.
    weighting
        `[s]`, for Q also `[s, a]`, or a function from the policy's P to one of those.
    discount, method, lam
        As in `project`.
    """
    features, shape = as_array("features", features), as_mdp(mdp).rewards.shape
    P, r = mdp.chain(policy)
    if np.ndim(policy) != 1:
        raise InputError("A policy has one action for each state here, not probabilities.")
    policy = np.asarray(policy, int)
    xi = as_array("weighting", weighting(P) if callable(weighting) else weighting)
    if features.ndim != 3:
        return project(P, r, features, xi, discount, method, lam)
    if features.shape[:2] != shape or xi.shape not in (shape, shape[:1]):
        raise InputError(
            f"Features of shape {features.shape} and weights of shape {xi.shape} "
            f"do not suit {shape[0]} states and {shape[1]} actions."
        )
    # Q is the value function of the chain whose states are the pairs (s, a).
    pairs, xi = mdp.rewards.size, np.broadcast_to(xi.T, shape[::-1]).T
    P = (mdp.transitions[..., None] * np.eye(shape[1])[policy]).reshape(pairs, pairs)
    Phi = features.reshape(pairs, -1)
    fit = project(P, mdp.rewards.ravel(), Phi, xi.ravel(), discount, method, lam)
    return fit._replace(values=fit.values.reshape(shape))


def per_action(features: ArrayLike, actions: int) -> np.ndarray:
    """Features [s, a, k] of Q that give each of so many `actions` its own copy of `features`."""
    features, actions = as_array("features", features), as_count("actions", actions)
    if features.ndim != 2:
        raise InputError(f"features has shape {features.shape}, but must have a row per state.")
    blocks = np.einsum("sk,ab->sabk", features, np.eye(actions))
    return blocks.reshape(len(blocks), actions, -1)

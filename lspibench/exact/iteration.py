"""Approximate policy iteration with a model: project the policy's values, then act greedily."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..common.arguments import as_count
from ..common.arrays import as_array, as_share, as_weights
from ..common.errors import InputError
from ..core.mdp import MDP, as_mdp
from ..core.repeats import Repeats
from .projection import Chain, Projection, Projector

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
    features, policy = as_array("features", features), as_mdp(mdp).as_actions(first)
    policies, seen = [policy], Repeats()
    seen.period(policy)
    weights: list[np.ndarray] = []
    for _ in range(as_count("iterations", iterations, 0)):
        if callable(weighting) or not weights:  # Fixed weights need their QR only once.
            projector = _projector(mdp, policy, features, weighting, method, lam)
        found = projector.weights(_chain(mdp, policy, features, discount))
        if found is None:
            return Iteration(policies, weights, 0, "singular")
        values = features @ found
        policy = mdp.greedy(values if features.ndim == 3 else mdp.q(values, discount))
        policies.append(policy)
        weights.append(found)
        if period := seen.period(policy):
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
    features, policy = as_array("features", features), as_mdp(mdp).as_actions(policy)
    projector = _projector(mdp, policy, features, weighting, method, lam)
    fit = projector.project(_chain(mdp, policy, features, discount))
    return fit._replace(values=fit.values.reshape(features.shape[:-1]))


def _projector(
    mdp: MDP,
    policy: np.ndarray,
    features: np.ndarray,
    weighting: Weighting,
    method: str,
    lam: float,
) -> Projector:
    shape = mdp.rewards.shape
    xi = as_array(
        "weighting", weighting(mdp.chain(policy)[0]) if callable(weighting) else weighting
    )
    if features.ndim != 3:
        return Projector(features, as_weights(xi, shape[0]), method, lam)
    if features.shape[:2] != shape or xi.shape not in (shape, shape[:1]):
        raise InputError(
            f"Features of shape {features.shape} and weights of shape {xi.shape} "
            f"do not suit {shape[0]} states and {shape[1]} actions."
        )
    xi = np.broadcast_to(xi.T, shape[::-1]).T.ravel()
    return Projector(features.reshape(len(xi), -1), as_weights(xi, len(xi)), method, lam)


def _chain(mdp: MDP, policy: np.ndarray, features: np.ndarray, discount: float) -> Chain:
    """The policy's chain of states. Q is the value function of its chain of pairs (s, a)."""
    discount, (states, actions) = as_share("discount", discount, below_one=True), mdp.rewards.shape
    if features.ndim != 3:
        return Chain(*mdp.chain(policy), discount)
    reached = np.arange(states) * actions + policy
    return Chain(mdp.transitions, mdp.rewards.ravel(), discount, reached)


def per_action(features: ArrayLike, actions: int) -> np.ndarray:
    """Features [s, a, k] of Q that give each of so many `actions` its own copy of `features`."""
    features, actions = as_array("features", features), as_count("actions", actions)
    if features.ndim != 2:
        raise InputError(f"features has shape {features.shape}, but must have a row per state.")
    blocks = np.einsum("sk,ab->sabk", features, np.eye(actions))
    return blocks.reshape(len(blocks), actions, -1)

"""Approximate policy iteration that reads the domain's model and ignores the samples."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from .. import exact
from ..bases import tabular
from ..common.arguments import Share, Whole, checked
from ..common.errors import InputError
from ..core.policy import Policy
from .lspi import Iterations


@checked
def projected_q(
    samples: Any,
    basis: Any,
    discount: Share,
    method: Literal["td", "br"] = "td",
    max_iterations: Iterations = 20,
) -> Policy:
    """LSPI's limit: exact projections of Q, with equal weight on every state and action."""
    model = _model(samples)
    n, n_actions = model.rewards.shape
    if basis.n_actions:
        features = np.stack([basis(model.states, a) for a in range(n_actions)], axis=1)
    else:
        features = exact.per_action(basis(model.states), n_actions)
    fit = exact.iterate(
        model, features, np.ones(n), np.zeros(n, int), discount, method, iterations=max_iterations
    )
    history = [weights.reshape(-1, basis.size) for weights in fit.weights]
    return _policy(basis, history, fit, discount)


@checked
def projected_v(
    samples: Any,
    basis: Any,
    discount: Share,
    weighting: Literal["stationary", "uniform"] = "stationary",
    first_action: Whole = 0,
    max_iterations: Iterations = 20,
) -> Policy:
    """LSTD on state values, with improvement by the model (Koller and Parr 2000).

    States are weighted by the stationary distribution of the policy being evaluated, or equally.
    The first policy takes `first_action` everywhere. The result is a table of Q.
    """
    model = _model(samples)
    n, features = len(model.states), basis(model.states)
    xi = exact.stationary if weighting == "stationary" else np.ones(n)
    first = np.full(n, first_action)
    fit = exact.iterate(model, features, xi, first, discount, iterations=max_iterations)
    history = [model.q(features @ weights, discount).T for weights in fit.weights]
    return _policy(tabular(model.states.tolist()), history, fit, discount)


def _model(samples: Any) -> exact.MDP:
    if samples.model is None:
        raise InputError("This learner needs a domain that declares its model.")
    return samples.model


def _policy(
    basis: Any, history: Sequence[np.ndarray], fit: exact.Iteration, discount: float
) -> Policy:
    if not history:
        raise InputError("The first policy has no fixed point in this basis.")
    if fit.status == "converged":  # As in LSPI, the solve that would confirm it is an iteration.
        history = [*history, history[-1]]
    status = "diverged" if fit.status == "singular" else fit.status
    return Policy(basis, history[-1], history=history, status=status, discount=discount)

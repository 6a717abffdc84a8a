"""Approximate policy iteration that reads the domain's model and ignores the samples."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import scipy

from .. import exact
from ..bases import tabular
from ..common import limits
from ..common.arguments import Share, Unchecked, Whole, checked
from ..common.errors import InputError
from ..core.basis import Basis
from ..core.policy import Policy
from ..core.samples import Samples
from .design import check_arguments
from .lspi import Iterations
from .transforms import model_of


@checked
def projected_q(
    samples: Unchecked[Samples],
    basis: Unchecked[Basis],
    discount: Share,
    method: Literal["td", "br"] = "td",
    max_iterations: Iterations = 20,
) -> Policy:
    """LSPI's limit: exact projections of Q, with equal weight on every state and legal action.

    Parameters
    ----------
    samples
        Only their domain's model is used.
    basis, discount, max_iterations
        As in `lspi`.
    method
        The TD fixed point ("td"), or the least Bellman residual ("br").
    """
    model, basis = _model(samples, basis), basis.taking(samples.form)
    n, n_actions = model.rewards.shape
    legal = model.legal_pairs
    limits.check(basis.blocks(n_actions) * basis.size, limits.WEIGHTS, "weights", "Use lspi.")
    if basis.n_actions:
        features, (states, actions) = np.zeros((n, n_actions, basis.size)), np.nonzero(legal)
        features[states, actions] = basis(model.states[states], actions)
    else:
        features = exact.per_action(basis(model.states), n_actions)
    # What only an illegal action tells apart has no weight to learn, and stays at 0.
    kept = slice(None) if model.legal is None else _independent(features[legal])
    first, rounds = model.first_policy(), max_iterations
    fit = exact.iterate(model, features[..., kept], legal, first, discount, method, 0.0, rounds)
    history = np.zeros((len(fit.weights), features.shape[-1]))
    for full, weights in zip(history, fit.weights, strict=True):
        full[kept] = weights
    return _policy(basis, [w.reshape(-1, basis.size) for w in history], fit, discount)


@checked
def projected_v(
    samples: Unchecked[Samples],
    basis: Unchecked[Basis],
    discount: Share,
    weighting: Literal["stationary", "uniform"] = "stationary",
    first_action: Whole = 0,
    max_iterations: Iterations = 20,
) -> Policy:
    """LSTD on state values, with improvement by the model (Koller and Parr 2000).

    The result is a table of Q.

    Parameters
    ----------
    samples
        Only their domain's model is used.
    basis
        The features of V.
    discount, max_iterations
        As in `lspi`.
    weighting
        States count by the "stationary" distribution of the policy being evaluated, or are
        "uniform".
    first_action
        The first policy takes it wherever it may.
    """
    model = _model(samples, basis)
    n, features = len(model.states), basis.taking(samples.form)(model.states)
    xi = exact.stationary if weighting == "stationary" else np.ones(n)
    first = model.first_policy(first_action)
    fit = exact.iterate(model, features, xi, first, discount, iterations=max_iterations)
    history = [model.q(features @ weights, discount).T for weights in fit.weights]
    return _policy(tabular(model.states.tolist()), history, fit, discount)


def _model(samples: Samples, basis: Basis) -> exact.MDP:
    check_arguments(samples, basis)
    return model_of(samples, "This learner")


def _independent(features: np.ndarray) -> np.ndarray:
    """Columns that span all the others."""
    scaled = features / np.maximum(np.linalg.norm(features, axis=0), np.finfo(float).tiny)
    order = scipy.linalg.qr(scaled, mode="r", pivoting=True)[1]
    return np.sort(order[: np.linalg.matrix_rank(scaled)])


def _policy(
    basis: Basis, history: Sequence[np.ndarray], fit: exact.Iteration, discount: float
) -> Policy:
    if not history:
        raise InputError("The first policy has no fixed point in this basis.")
    if fit.status == "converged":  # As in LSPI, the solve that would confirm it is an iteration.
        history = [*history, history[-1]]
    status = "diverged" if fit.status == "singular" else fit.status
    return Policy(basis, history[-1], history=history, status=status, discount=discount)

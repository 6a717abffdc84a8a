"""Approximate policy iteration that reads the domain's model and ignores the samples."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

import numpy as np
import scipy

from .. import exact
from ..bases import tabular
from ..bases.basis import Basis
from ..common import limits
from ..common.arguments import Share, Unchecked, Whole, checked
from ..common.errors import InputError
from ..core.samples import Samples
from ..exact.iteration import Weighting
from ..exact.projection import Dependent
from ..policies.policy import Policy
from .design import check_arguments
from .iteration import Iterations
from .transforms import model_of, terminal_states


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
    if basis.known:
        raise InputError(
            "projected_q cannot hold known weights. Use lspi, which can use the model."
        )
    n, n_actions = model.rewards.shape
    # Q is zero once an episode has ended, so only these pairs have features.
    live = model.legal_pairs & ~terminal_states(samples)[:, None]
    limits.check(basis.blocks(n_actions) * basis.size, limits.WEIGHTS, "weights", "Use lspi.")
    if basis.n_actions:
        features, (states, actions) = np.zeros((n, n_actions, basis.size)), np.nonzero(live)
        features[states, actions] = basis(model.states[states], actions)
    else:
        features = exact.per_action(basis(model.states), n_actions) * live[..., None]
    first = model.first_policy()
    fit = _iterate(model, features, live, first, discount, method, max_iterations)
    return _policy(basis, [w.reshape(-1, basis.size) for w in fit.weights], fit, discount)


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
    if basis.n_actions:
        raise InputError("projected_v needs a basis of the state alone. Use projected_q.")
    live = ~terminal_states(samples)
    if weighting == "stationary" and not live.all():
        raise InputError(
            'Episodes end, so no policy has stationary weights. Use weighting = "uniform".'
        )
    features = basis.taking(samples.form)(model.states) * live[:, None]
    xi = exact.stationary if weighting == "stationary" else live
    fit = _iterate(
        model, features, xi, model.first_policy(first_action), discount, "td", max_iterations
    )
    values = np.reshape(fit.weights, (-1, basis.size)) @ features.T
    later = np.tensordot(values, model.transitions, (1, 2))
    history = [(model.rewards + discount * each).T for each in later]
    return _policy(tabular(model.states.tolist()), history, fit, discount)


def _iterate(
    model: exact.MDP,
    features: np.ndarray,
    weighting: Weighting,
    first: np.ndarray,
    discount: float,
    method: str,
    iterations: int,
) -> exact.Iteration:
    """`exact.iterate` for features that may be dependent. The weights of the spare ones are 0."""
    settings = weighting, first, discount, method, 0.0, iterations
    with suppress(Dependent):
        return exact.iterate(model, features, *settings)
    kept = _independent(features.reshape(-1, features.shape[-1]))
    fit = exact.iterate(model, features[..., kept], *settings)
    weights = np.zeros((len(fit.weights), features.shape[-1]))
    weights[:, kept] = np.reshape(fit.weights, (-1, len(kept)))
    return fit._replace(weights=list(weights))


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

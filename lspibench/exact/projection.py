"""Linear policy evaluation with a model, as an oblique projection (Scherrer 2010).

With L = I - discount P and values v = L^-1 r, each method is w = (X' L Phi)^-1 X' r for some X.
That formula squares the condition number of Phi, so the work is done in coordinates scaled by
sqrt(xi), where the xi-norm is Euclidean, and in a basis that QR has made orthonormal.
"""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..common.arrays import as_array, as_chain, as_features, as_share
from ..common.errors import InputError, nearest
from ..core.mdp import chain_values

METHODS = ("td", "br", "best")
# A system is singular if its least singular value is below this, relative to its terms.
SINGULAR = 1e-13
# Two errors within this relative gap are a tie.
TIE = 1e-9


class Projection(NamedTuple):
    """The result of `project`.

    Attributes
    ----------
    weights, values
        The solution w, and Phi w.
    error
        Its distance from the true values, in the xi-norm.
    best_error
        The least error that any weights have.
    bound
        `error <= bound * best_error`, whatever the rewards.
    status
        "ok", or "singular", with NaN weights and an infinite error and bound.
    """

    weights: np.ndarray
    values: np.ndarray
    error: float
    best_error: float
    bound: float
    status: Literal["ok", "singular"]


def project(
    P: ArrayLike,
    r: ArrayLike,
    Phi: ArrayLike,
    xi: ArrayLike,
    discount: float,
    method: str = "td",
    lam: float = 0.0,
    *,
    X: ArrayLike | None = None,
) -> Projection:
    """Approximate the values of a Markov chain in the span of some features.

    Parameters
    ----------
    P, r
        (n, n) transition probabilities, and (n,) expected rewards.
    Phi
        (n, k) independent features.
    xi
        (n,) weights of the states, used as given. Some may be zero.
    discount
        In [0, 1).
    method
        "td" for the fixed point of TD(`lam`), "br" for the least Bellman residual, or "best" for
        the orthogonal projection of the true values.
    lam
        The decay of TD's traces, in [0, 1].
    X
        (n, k), in place of `method`: the Bellman residual is made orthogonal to its columns.
    """
    P, r, xi, discount = as_chain(P, r, xi, discount)
    Phi, lam = as_features(Phi, len(r)), as_share("lam", lam)
    if method not in METHODS:
        raise InputError(f"Unknown method {method!r}. {nearest(str(method), METHODS)}")
    if lam and method != "td":
        raise InputError(f"lam is for method 'td', not {method!r}.")
    if X is not None and (lam or method != "td"):
        raise InputError("X defines the projection, so give neither method nor lam with it.")

    seen, identity = xi > 0, np.eye(len(r))
    scale = np.sqrt(np.where(seen, xi, 1.0))
    Q, R = orthonormalise(Phi, xi)
    basis = Q.copy()
    if not seen.all():
        basis[~seen] = np.linalg.solve(R.T, Phi[~seen].T).T
    v = scale * chain_values(P, r, discount)
    best = Q.T @ v
    miss = v - basis @ best
    best_error = float(np.linalg.norm(miss[seen]))

    K = discount * scale[:, None] * P / scale
    if X is not None:
        test = orthonormalise(as_array("X", X, Phi.shape) / scale[:, None], scale**0, "X")[0]
    elif method == "br":
        test = np.linalg.qr(seen[:, None] * (basis - K @ basis)).Q
    else:
        test = Q
    if method == "best":
        left = Q.T
    elif lam:
        # L commutes with (I - lam discount P)^-1. Solved unscaled, where it is well conditioned.
        left = np.linalg.solve((identity - lam * discount * P).T, scale[:, None] * Q).T / scale
        left = left - left @ K
    else:
        left = test.T - test.T @ K
    system = left @ basis

    margin = np.linalg.svd(system, compute_uv=False)[-1]
    if margin < SINGULAR * (1 + np.linalg.norm(test.T @ basis - system, 2)):
        unknown = np.full(len(R), np.nan)
        return Projection(unknown, Phi @ unknown, np.inf, best_error, np.inf, "singular")
    projector = np.linalg.solve(system, left)
    shift = projector @ miss
    weights = np.linalg.solve(R, best + shift)
    error = float(np.hypot(best_error, np.linalg.norm(shift)))
    # If a state of weight 0 affects the solution, the xi-norm, which ignores it, gives no bound.
    unbounded = np.abs(projector[:, ~seen]).max(initial=0.0) > SINGULAR
    bound = np.inf if unbounded else max(1.0, float(np.linalg.norm(projector, 2)))
    return Projection(weights, Phi @ weights, error, best_error, bound, "ok")


def orthonormalise(
    Phi: np.ndarray, xi: np.ndarray, name: str = "Phi"
) -> tuple[np.ndarray, np.ndarray]:
    """Q and R of sqrt(xi) Phi, whose columns must be independent."""
    # Householder QR keeps small rows accurate if they come last.
    rows = np.argsort(-xi, kind="stable")[: np.count_nonzero(xi)]
    factors = np.linalg.qr(np.sqrt(xi[rows, None]) * Phi[rows])
    sizes = np.abs(factors.R).max(axis=0)
    spectrum = np.linalg.svd(factors.R / np.where(sizes > 0, sizes, 1.0), compute_uv=False)
    rank = np.count_nonzero(spectrum > spectrum[0] * max(Phi.shape) * np.finfo(float).eps)
    if rank < Phi.shape[1]:
        where = "" if xi.all() else " on the states of positive weight"
        raise InputError(
            f"The columns of {name} are linearly dependent{where}: "
            f"{Phi.shape[1]} features have rank {rank}. Drop those that the others span."
        )
    Q = np.zeros(Phi.shape)
    Q[rows] = factors.Q
    return Q, factors.R


def td_wins(td: Any, br: Any) -> Any:
    """Where TD's error, or bound, is below BR's by more than rounding."""
    return td < br * (1 - TIE)

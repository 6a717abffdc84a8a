"""Linear policy evaluation with a model, as an oblique projection (Scherrer 2010).

With L = I - discount P and values v = L^-1 r, each method is w = (X' L Phi)^-1 X' r for some X.
That formula squares the condition number of Phi, so the work is done in coordinates scaled by
sqrt(xi), where the xi-norm is Euclidean, and in a basis that QR has made orthonormal.
"""

from __future__ import annotations

from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..common.arrays import as_array, as_chain, as_features, as_share
from ..common.errors import InputError, nearest
from ..core.mdp import chain_values
from ..kernels.solvers import polished

METHODS = ("td", "br", "best")
# A system is singular if its least singular value is below this, relative to its terms.
SINGULAR = 1e-13
# Two errors within this relative gap are a tie.
TIE = 1e-9


class Dependent(InputError):
    """Some features are combinations of the others."""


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
    if X is not None and (lam or method != "td"):
        raise InputError("X defines the projection, so give neither method nor lam with it.")
    return Projector(Phi, xi, method, lam, X).project(Chain(P, r, discount))


class Chain(NamedTuple):
    """A Markov chain with rewards, whose steps lead only to the states in `reached`.

    The last axis of `transitions` runs over those. That spares the chain of the pairs (s, a) under
    a policy from ever having a matrix of all pairs by all pairs.
    """

    transitions: np.ndarray
    r: np.ndarray
    discount: float
    reached: np.ndarray | slice = slice(None)

    @property
    def P(self) -> np.ndarray:
        return self.transitions.reshape(len(self.r), -1)

    def values(self) -> np.ndarray:
        later = chain_values(self.P[self.reached], self.r[self.reached], self.discount)
        values = self.r + self.discount * (self.P @ later)
        values[self.reached] = later
        return values

    def ahead(self, features: np.ndarray) -> np.ndarray:
        """The discounted expectation of each column, one step later."""
        return self.discount * (self.P @ features[self.reached])


class Projector:
    """Features, weights of the states and a method, as `project` takes them, for any chain."""

    def __init__(
        self, Phi: ArrayLike, xi: np.ndarray, method: str, lam: float, X: ArrayLike | None = None
    ) -> None:
        self.Phi, self.lam = as_features(Phi, len(xi)), as_share("lam", lam)
        if method not in METHODS:
            raise InputError(f"Unknown method {method!r}. {nearest(str(method), METHODS)}")
        if lam and method != "td":
            raise InputError(f"lam is for method 'td', not {method!r}.")
        self.method, self.seen = method, xi > 0
        self.scale = np.sqrt(np.where(self.seen, xi, 1.0))[:, None]
        self.Q, self.R = orthonormalise(self.Phi, xi)
        self.basis, self.test = self.Q.copy(), self.Q
        if not self.seen.all():
            self.basis[~self.seen] = np.linalg.solve(self.R.T, self.Phi[~self.seen].T).T
        if X is not None:
            scaled = as_array("X", X, self.Phi.shape) / self.scale
            self.test = orthonormalise(scaled, np.ones(len(xi)), "X")[0]
        self._own, self._unscaled = self.test.T @ self.basis, self.basis / self.scale
        self._last: tuple[Any, Any, Any] = None, None, None

    def weights(self, chain: Chain) -> np.ndarray | None:
        """The solution alone, or None if the system is singular."""
        if self.method == "best":
            return np.linalg.solve(self.R, (self.scale[:, 0] * chain.values()) @ self.Q)
        test, system = self._equations(chain)
        if system is None:
            return None
        b, solve = (self.scale[:, 0] * chain.r) @ test, partial(np.linalg.solve, system)
        return np.linalg.solve(self.R, polished(system, abs(system), b, solve(b), solve))

    def project(self, chain: Chain) -> Projection:
        """The solution, with its error and the bound on that."""
        Phi, seen, scale = self.Phi, self.seen, self.scale
        v = scale[:, 0] * chain.values()
        best = v @ self.Q
        miss = v - self.basis @ best
        best_error, projector = float(np.linalg.norm(miss[seen])), self.Q.T
        if self.method != "best":
            test, system = self._equations(chain)
            if system is None:
                unknown = np.full(len(best), np.nan)
                return Projection(unknown, Phi @ unknown, np.inf, best_error, np.inf, "singular")
            left = test.copy()
            left[chain.reached] -= self._carried(chain, test) / scale[chain.reached]
            projector = np.linalg.solve(system, left.T)
        shift = projector @ miss
        weights = np.linalg.solve(self.R, best + shift)
        error = float(np.hypot(best_error, np.linalg.norm(shift)))
        # The xi-norm ignores a state of weight 0. If one affects the solution, there is no bound.
        unbounded = np.abs(projector[:, ~seen]).max(initial=0.0) > SINGULAR
        bound = np.inf if unbounded else max(1.0, float(np.linalg.norm(projector, 2)))
        return Projection(weights, Phi @ weights, error, best_error, bound, "ok")

    def _equations(self, chain: Chain) -> tuple[np.ndarray, np.ndarray | None]:
        """X, and the matrix X' L Phi unless that is singular, both in the scaled coordinates."""
        scale, test, own, reached = self.scale, self.test, self._own, chain.reached
        if self.method == "br":
            residuals = self.basis - scale * chain.ahead(self._unscaled)
            test = np.linalg.qr(self.seen[:, None] * residuals).Q
            own, system = test.T @ self.basis, test.T @ residuals
        else:
            carried = self._carried(chain, test)
            if self.lam:  # It is solved unscaled, where it is well conditioned.
                fading = self.lam * chain.discount * chain.P[reached].T
                carried, test = np.linalg.solve(np.eye(len(fading)) - fading, carried), test.copy()
                test[reached] += self.lam * carried / scale[reached]
            system = own - (1 - self.lam) * (carried.T @ self._unscaled[reached])
        margin = np.linalg.svd(system, compute_uv=False)[-1]
        return test, system if margin >= SINGULAR * (1 + np.linalg.norm(own - system)) else None

    def _carried(self, chain: Chain, test: np.ndarray) -> np.ndarray:
        """Each unscaled column of `test`, carried one discounted step on to the reached states.

        The last product is kept, since the chains of pairs under all policies share it.
        """
        if self._last[0] is not chain.transitions or self._last[1] is not test:
            self._last = chain.transitions, test, chain.P.T @ (self.scale * test)
        return np.asarray(chain.discount * self._last[2])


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
        raise Dependent(
            f"The columns of {name} are linearly dependent{where}: "
            f"{Phi.shape[1]} features have rank {rank}. Drop those that the others span."
        )
    Q = np.zeros(Phi.shape)
    Q[rows] = factors.Q
    return Q, factors.R


def td_wins(td: Any, br: Any) -> Any:
    """Where TD's error, or bound, is below BR's by more than rounding."""
    return td < br * (1 - TIE)

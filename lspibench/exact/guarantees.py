"""Published bounds on the error of approximate values, each with a test of its condition."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..common.arrays import as_array, as_chain, as_features, as_share
from ..core.masks import masked
from ..core.mdp import MDP, as_mdp, chain_values, stationary
from .projection import Chain, Projector, orthonormalise, project
from .random_problems import irreducible


class Guarantee(NamedTuple):
    """If `condition` holds, `error` <= `bound`. Otherwise the bound promises nothing."""

    error: float
    bound: float
    condition: bool


def tsitsiklis_van_roy(
    P: ArrayLike,
    r: ArrayLike,
    Phi: ArrayLike,
    xi: ArrayLike,
    discount: float,
    lam: float = 0.0,
    *,
    sharp: bool = False,
) -> Guarantee:
    """TD(lam)'s error against the best, if xi is stationary (Tsitsiklis and Van Roy 1996).

    Parameters
    ----------
    P, r, Phi, xi, discount, lam
        As in `project`.
    sharp
        Bound the ratio of the errors by `1 / sqrt(1 - k^2)` in place of `1 / (1 - k)`, where k is
        the contraction of TD(lam).
    """
    P, r, xi, discount = as_chain(P, r, xi, discount)
    td = project(P, r, Phi, xi, discount, lam=lam)
    contraction = discount * (1 - lam) / (1 - discount * lam)
    slack = (1 - contraction**2) ** 0.5 if sharp else 1 - contraction
    on_policy = np.allclose(xi @ P, xi, rtol=1e-9, atol=1e-15 * xi.sum())
    return Guarantee(td.error, td.best_error / slack, on_policy)


def williams_baird(P: ArrayLike, r: ArrayLike, values: ArrayLike, discount: float) -> Guarantee:
    """The largest error of any values, from their largest residual (Williams and Baird 1993).

    Parameters
    ----------
    P, r, discount
        As in `project`.
    values
        (n,) any estimate of the states' values.
    """
    P, r, _, discount = as_chain(P, r, np.ones_like(as_array("r", r)), discount)
    errors, residuals = _misses(P, r, values, discount)
    return Guarantee(float(errors.max()), float(residuals.max()) / (1 - discount), True)


def williams_baird_greedy(mdp: MDP, values: ArrayLike, discount: float) -> Guarantee:
    """The largest loss of the policy that is greedy for any values (Williams and Baird 1993).

    Parameters
    ----------
    mdp
        An `MDP`.
    values
        (n,) any estimate of the states' optimal values.
    discount
        In [0, 1).
    """
    values = as_array("values", values, as_mdp(mdp).rewards.shape[:1])
    discount = as_share("discount", discount, below_one=True)
    q = masked(mdp.q(values, discount), mdp.legal)
    loss = mdp.solve(discount)[1] - mdp.values(q.argmax(axis=1), discount)
    residual = float(np.abs(q.max(axis=1) - values).max())
    return Guarantee(float(loss.max()), 2 * discount * residual / (1 - discount), True)


def munos(
    P: ArrayLike, r: ArrayLike, values: ArrayLike, xi: ArrayLike, discount: float
) -> Guarantee:
    """The xi-norm error of any values, from their residual, if xi is positive (Munos 2003).

    Parameters
    ----------
    P, r, xi, discount
        As in `project`.
    values
        (n,) any estimate of the states' values.
    """
    P, r, xi, discount = as_chain(P, r, xi, discount)
    error, residual = np.sqrt(np.square(_misses(P, r, values, discount)) @ xi).tolist()
    if not xi.all():
        return Guarantee(error, np.inf, False)
    concentration = float((P.max(axis=0) * xi.sum() / xi).max())
    return Guarantee(error, concentration**0.5 * residual / (1 - discount), True)


def kolter(P: ArrayLike, r: ArrayLike, Phi: ArrayLike, xi: ArrayLike, discount: float) -> Guarantee:
    """TD(0)'s error off policy, if the projected chain expands no features (Kolter 2011).

    Parameters
    ----------
    P, r, Phi, xi, discount
        As in `project`.
    """
    P, r, xi, discount = as_chain(P, r, xi, discount)
    td = Projector(Phi, xi, "td", 0.0).project(Chain(P, r, discount))
    if not (xi.all() and irreducible(P)):
        return Guarantee(td.error, np.inf, False)
    mismatch = stationary(P) / xi
    spread = float(mismatch.max() / mismatch.min()) ** 0.5
    bound = td.best_error * (1 + discount * spread) / (1 - discount)
    return Guarantee(td.error, bound, non_expansive(P, as_features(Phi, len(P)), xi))


def non_expansive(P: np.ndarray, Phi: np.ndarray, xi: np.ndarray) -> bool:
    """Kolter's condition for positive xi. With a constant feature the norm is at least 1."""
    Q, scale = orthonormalise(Phi, xi)[0], np.sqrt(xi[:, None])
    return bool(np.linalg.norm((scale * Q).T @ P @ (Q / scale), 2) <= 1 + 1e-12)


def _misses(
    P: np.ndarray, r: np.ndarray, values: ArrayLike, discount: float
) -> tuple[np.ndarray, np.ndarray]:
    """The size of the error, and of the Bellman residual, in each state."""
    values = as_array("values", values, r.shape)
    residuals = r + discount * (P @ values) - values
    return np.abs(chain_values(P, residuals, discount)), np.abs(residuals)

"""Ways to solve A w = b. Each returns the weights and the rank that it found."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

# Summing millions of samples leaves about 1e-14 in a direction that should be singular.
_DEPENDENT = 1e-12
_SURELY_REGULAR = 1e-9  # The reciprocal condition number above which LU is relied on.
TOLERANCE = 1e-11  # An equation holds once its residual is below this share of its terms.
REFINEMENTS = 30
# NumPy cannot keep an LU, so it repeats one for each solve. Up to this many unknowns that costs
# less than importing SciPy's LAPACK, which would add a seventh to the time of a short run.
_SMALL = 128


class Unsolved(ArithmeticError):
    """A solve found no solution, or did not converge."""


class Singular(Unsolved):
    """The equations of a policy do not determine its values."""


def solve(A: np.ndarray, b: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, int]:
    """Solve in units of `scale`, each feature's norm, so that rescaling features changes nothing.

    Where features are dependent, it is the solution of least norm in those units.
    """
    return factorise(A, scale)(b)


def factorise(A: np.ndarray, scale: np.ndarray) -> Callable[[np.ndarray], tuple[np.ndarray, int]]:
    """`solve` as a function of b, with the work that depends only on A done once."""
    used = np.flatnonzero(scale)
    if not used.size:
        return lambda b: (np.zeros(len(b)), 0)
    unit = 1 / scale[used]
    A = A[np.ix_(used, used)] * unit * unit[:, None]
    if not np.isfinite(A).all():
        return lambda b: (np.full(len(b), np.nan), 0)
    inverse, rank = _inverse(A)

    def solve_for(b: np.ndarray) -> tuple[np.ndarray, int]:
        weights, scaled = np.zeros(len(b)), b[used] * unit
        if not np.isfinite(scaled).all():
            return weights + np.nan, 0
        weights[used] = inverse(scaled) * unit
        return weights, rank

    return solve_for


def _inverse(A: np.ndarray) -> tuple[Callable[[np.ndarray], np.ndarray], int]:
    """The product with the pseudo-inverse of a scaled A, and its rank."""
    magnitudes = np.abs(A)
    # The Gram matrix has a unit diagonal. If A is far smaller, that is because its terms cancel.
    if by_lu := _lu_if_regular(A, max(1.0, magnitudes.sum(axis=0).max())):
        return lambda b: polished(A, magnitudes, b, by_lu(b), by_lu), len(A)
    U, singular, Vt = np.linalg.svd(A)
    rank = int(np.sum(singular > _DEPENDENT * max(1.0, singular[0])))
    return lambda b: (b @ U[:, :rank] / singular[:rank]) @ Vt[:rank], rank


def _lu_if_regular(A: np.ndarray, size: float) -> Callable[[np.ndarray], np.ndarray] | None:
    """Solving by LU, unless A, whose 1-norm is taken as `size`, is too near to singular for it."""
    if len(A) <= _SMALL:
        try:
            regular = np.abs(np.linalg.inv(A)).sum(axis=0).max() * size < 1 / _SURELY_REGULAR
        except np.linalg.LinAlgError:
            return None
        return (lambda b: np.linalg.solve(A, b)) if regular else None
    lapack = scipy.linalg.lapack
    lu, pivots, zero_pivot = lapack.dgetrf(A)
    regular = not zero_pivot and lapack.dgecon(lu, size)[0] > _SURELY_REGULAR
    return (lambda b: lapack.dgetrs(lu, pivots, b)[0]) if regular else None


def polished(
    A: Any, magnitudes: Any, b: np.ndarray, x: np.ndarray, solve: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Refine a solution `x` until each equation holds to within the size of its own terms.

    A solve is accurate only relative to its largest unknown, so in a table one huge value leaves
    errors that swamp the small ones. `magnitudes` is |A|, and `solve` gives a correction.
    """
    best, least = x, np.inf
    for _ in range(REFINEMENTS):
        residual = b - A @ x
        residual[np.abs(residual) <= TOLERANCE * (magnitudes @ np.abs(x) + np.abs(b))] = 0
        worst = np.abs(residual).max()
        if not worst < least:
            break
        best, least = x, worst / 2
        if not worst:
            break
        correction = solve(residual)
        x = x + correction
        # What is left below the correction's own accuracy is noise. If a true value was that
        # small, the next round finds it.
        x[np.abs(x) < TOLERANCE * np.abs(correction).max()] = 0
    return best


def solve_as_authors(A: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, int]:
    """The rule of Lagoudakis and Parr's program: LU at full rank, or else the pseudo-inverse.

    Its result depends on the units of the features.
    """
    if not np.isfinite(A).all():
        return b * np.nan, 0
    x, _, rank, _ = np.linalg.lstsq(A, b)
    return np.linalg.solve(A, b) if rank == len(b) else x, int(rank)

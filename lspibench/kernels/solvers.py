"""Ways to solve A w = b. Each returns the weights and the rank that it found."""

from collections.abc import Callable

import numpy as np
import scipy

# Summing millions of samples leaves about 1e-14 in a direction that should be singular.
_DEPENDENT = 1e-12
_SURELY_REGULAR = 1e-9
_SMALL = 128  # Inverting a thousand such matrices takes about as long as importing SciPy's LAPACK.


class Unsolved(ArithmeticError):
    """A solve found no solution, or did not converge."""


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
    if by_lu := _inverse_if_regular(A):
        return by_lu, len(A)
    U, singular, Vt = np.linalg.svd(A)
    rank = int(np.sum(singular > _DEPENDENT * max(1.0, singular[0])))
    return lambda b: (b @ U[:, :rank] / singular[:rank]) @ Vt[:rank], rank


def _inverse_if_regular(A: np.ndarray) -> Callable[[np.ndarray], np.ndarray] | None:
    """Solving by LU, unless the condition number is too large to rely on it."""
    # Against the unit diagonal of the Gram matrix too, which A is not when its terms cancel.
    size = max(1.0, _norm(A))
    if len(A) <= _SMALL:
        try:
            regular = _norm(np.linalg.inv(A)) < 1 / (_SURELY_REGULAR * size)
        except np.linalg.LinAlgError:
            return None
        return (lambda b: np.linalg.solve(A, b)) if regular else None
    lapack = scipy.linalg.lapack
    lu, pivots, zero_pivot = lapack.dgetrf(A)
    regular = not zero_pivot and lapack.dgecon(lu, size)[0] > _SURELY_REGULAR
    return (lambda b: lapack.dgetrs(lu, pivots, b)[0]) if regular else None


def _norm(A: np.ndarray) -> float:
    """The 1-norm, without the overhead of `np.linalg.norm`."""
    return np.abs(A).sum(axis=0).max()


def solve_as_authors(A: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, int]:
    """The rule of Lagoudakis and Parr's program: LU at full rank, or else the pseudo-inverse.

    Its result depends on the units of the features.
    """
    if not np.isfinite(A).all():
        return b * np.nan, 0
    x, _, rank, _ = np.linalg.lstsq(A, b)
    return np.linalg.solve(A, b) if rank == len(b) else x, int(rank)

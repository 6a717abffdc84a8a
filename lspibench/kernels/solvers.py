"""Ways to solve A w = b. Each returns the weights and the rank that it found."""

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
    weights, used = np.zeros(len(b)), np.flatnonzero(scale)
    if not used.size:
        return weights, 0
    unit = 1 / scale[used]
    A, b = A[np.ix_(used, used)] * unit * unit[:, None], b[used] * unit
    if not (np.isfinite(A).all() and np.isfinite(b).all()):
        return weights + np.nan, 0
    x, rank = _solve_if_regular(A, b), len(b)
    if x is None:
        U, singular, Vt = np.linalg.svd(A)
        rank = int(np.sum(singular > _DEPENDENT * max(1.0, singular[0])))
        x = (b @ U[:, :rank] / singular[:rank]) @ Vt[:rank]
    weights[used] = x * unit
    return weights, rank


def _solve_if_regular(A: np.ndarray, b: np.ndarray) -> np.ndarray | None:
    """The solution by LU, unless the condition number is too large to rely on it."""
    # Against the unit diagonal of the Gram matrix too, which A is not when its terms cancel.
    size = max(1.0, _norm(A))
    if len(b) <= _SMALL:
        try:
            regular = _norm(np.linalg.inv(A)) < 1 / (_SURELY_REGULAR * size)
        except np.linalg.LinAlgError:
            return None
        return np.linalg.solve(A, b) if regular else None
    lapack = scipy.linalg.lapack
    lu, pivots, zero_pivot = lapack.dgetrf(A)
    regular = not zero_pivot and lapack.dgecon(lu, size)[0] > _SURELY_REGULAR
    return lapack.dgetrs(lu, pivots, b)[0] if regular else None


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

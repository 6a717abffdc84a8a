"""Ways to solve A w = b. Each returns the weights and the rank that it found.

They work in units of `scale`, each feature's norm, so that rescaling features changes nothing. A
feature of scale 0 is left out. Where features are dependent, the solution is the one of least norm
in those units.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

Solver = Callable[[np.ndarray], np.ndarray]

# Summing millions of samples leaves about 1e-14 in a direction that should be singular.
_DEPENDENT = 1e-12
TOLERANCE = 1e-11  # An equation holds once its residual is below this share of its terms.
REFINEMENTS = 30
_SMALL = 128  # Up to this many unknowns, an SVD is quick.


class Unsolved(ArithmeticError):
    """A solve found no solution, or did not converge."""


class Singular(Unsolved):
    """The equations of a policy do not determine its values."""


@dataclass
class Shared:
    """What the systems of one fit have in common, since they differ only in the policy.

    Attributes
    ----------
    spare : flags for `spare_features`, which save a dense singular system its SVD
    factors : the last LU of a sparse system
    """

    spare: np.ndarray | None = None
    factors: Any = None


def times(matrix: Any, x: np.ndarray) -> np.ndarray:
    """`matrix @ x`, for use between LUs.

    NumPy and SciPy may each have a BLAS of their own. After a product in NumPy's, its threads spin
    for a while, and an LU in SciPy's then takes twice as long.
    """
    is_dense = isinstance(matrix, np.ndarray)
    return np.asarray(
        scipy.linalg.blas.dgemv(1.0, matrix.T, x, trans=1) if is_dense else matrix @ x
    )


def units(squares: np.ndarray) -> np.ndarray:
    """One over each feature's norm, from its sum of squares. It is 0 where that sum is 0."""
    return np.where(squares > 0, squares, np.inf) ** -0.5


def solve(
    A: np.ndarray, b: np.ndarray, scale: np.ndarray, spare: np.ndarray | None = None
) -> tuple[np.ndarray, int]:
    """Solve one system. `spare` may flag `spare_features`, which saves a singular one its SVD."""
    used, weights = scale.nonzero()[0], np.zeros(len(b))
    if not used.size:
        return weights, 0
    unit = 1 / scale[used]
    A = (A if used.size == len(b) else A[used][:, used]) * unit
    A *= unit[:, None]
    b, magnitudes = b[used] * unit, np.abs(A)
    # The Gram matrix has a unit diagonal. If A is far smaller, that is because its terms cancel.
    size = float(magnitudes.sum(axis=0).max(initial=1.0))
    if not (math.isfinite(size) and np.isfinite(b).all()):
        return weights + np.nan, 0
    found = None
    if spare is not None and spare[used].any():
        found = _without_spare(A, b, spare[used], size)
    if not found and (by_lu := _lu_if_regular(A, size)):
        found = polished(A, magnitudes, b, by_lu(b), by_lu), len(b)
    x, rank = found or _by_svd(A, b)
    weights[used] = x * unit
    return weights, rank


def spare_features(gram: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Flags for features that the other `free` ones span, found by a Cholesky with pivoting.

    It flags none in a small system, whose SVD is quick.
    """
    spare, used = np.zeros(len(gram), bool), np.flatnonzero(gram.diagonal() * free)
    if len(used) > _SMALL and np.isfinite(gram).all():
        unit = gram.diagonal()[used] ** -0.5
        scaled = gram[used][:, used] * unit * unit[:, None]
        _, order, rank, _ = scipy.linalg.lapack.dpstrf(scaled.T, _DEPENDENT, overwrite_a=True)
        spare[used[order[rank:] - 1]] = True
    return spare


def _without_spare(
    A: np.ndarray, b: np.ndarray, spare: np.ndarray, size: float
) -> tuple[np.ndarray, int] | None:
    """The solution by an LU of the other features, if the spare equations follow from theirs."""
    rows, left_out = A[~spare], A[spare]
    if not (by_lu := _lu_if_regular(rows[:, ~spare], size)):
        return None
    # The first column is one solution. The others span what may be added to it.
    solved = np.zeros((len(b), 1 + len(left_out)))
    solved[~spare] = by_lu(np.column_stack([b[~spare], -rows[:, spare]]))
    solved[spare, 1:] = np.eye(len(left_out))
    x, null = solved[:, 0], np.linalg.qr(solved[:, 1:]).Q
    unmet = np.abs(left_out @ x - b[spare]).max() > TOLERANCE * size * np.abs(x).max()
    if unmet or np.abs(left_out @ null).max() > _DEPENDENT * size:
        return None
    return x - null @ (x @ null), len(rows)


def _by_svd(A: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, int]:
    """Singular values count as 0 below a share of the largest, or of 1 if that is more."""
    x, _, rank, singular = np.linalg.lstsq(A, b, _DEPENDENT)
    if singular[0] <= _DEPENDENT:
        return 0 * x, 0
    if singular[rank - 1] <= _DEPENDENT:
        x, _, rank, _ = np.linalg.lstsq(A, b, _DEPENDENT / singular[0])
    return x, int(rank)


def _lu_if_regular(A: np.ndarray, size: float) -> Solver | None:
    """Solving by LU, unless A, whose 1-norm is taken as `size`, is too near to singular for it."""
    # The transpose is already in LAPACK's order of memory.
    lapack = scipy.linalg.lapack
    lu, pivots, zero_pivot = lapack.dgetrf(A.T)
    regular = not zero_pivot and lapack.dgecon(lu, size, "I")[0] > _DEPENDENT
    return (lambda b: lapack.dgetrs(lu, pivots, b, trans=1)[0]) if regular else None


def inverse_roots(grams: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, int]:
    """For each symmetric block, a matrix W such that W^T W is its inverse. Also the total rank.

    Only the weights that are flagged as `free` take part. A singular block gets a pseudo-inverse.
    """
    squares, lapack = np.einsum("ajj->aj", grams), scipy.linalg.lapack
    used = (squares > 0) & free.reshape(squares.shape)
    unit = units(squares * used)
    A = grams * unit[:, None] * unit[..., None]
    np.einsum("ajj->aj", A)[~used] = 1.0
    sizes = np.abs(A).sum(axis=1).max(axis=1)
    if not np.isfinite(sizes).all():
        return A + np.nan, 0
    roots, rank = np.full(A.shape, np.inf), np.count_nonzero(used)
    for block, root in zip(A, roots, strict=True):
        upper, failed = lapack.dpotrf(block.T)
        if not failed:
            root[:] = lapack.dtrtri(upper, overwrite_c=True)[0].T
    # The sum of W's squares is the inverse's trace, which is at least its largest eigenvalue.
    dependent = ~(np.einsum("ajk,ajk->a", roots, roots) < 1 / (_DEPENDENT * sizes))
    if dependent.any():
        powers, axes = np.linalg.eigh(A[dependent])
        kept = powers > _DEPENDENT * powers[:, -1:]
        roots[dependent] = axes.mT / np.sqrt(np.where(kept, powers, np.inf))[..., None]
        rank -= np.count_nonzero(~kept)
    return roots * unit[:, None], int(rank)


def regression(grams: np.ndarray, free: np.ndarray) -> tuple[Solver, int]:
    """A solver for the matrix with these blocks on its diagonal, and that matrix's rank."""
    roots, rank = inverse_roots(grams, free)
    return lambda b: ((roots @ b.reshape(len(roots), -1, 1)).mT @ roots).ravel(), rank


def polished(A: Any, magnitudes: Any, b: np.ndarray, x: np.ndarray, solve: Solver) -> np.ndarray:
    """Refine a solution `x` until each equation holds to within the size of its own terms.

    A solve is accurate only relative to its largest unknown, so in a table one huge value leaves
    errors that swamp the small ones. `magnitudes` is |A|, and `solve` gives a correction.
    """
    best, least = x, np.inf
    for _ in range(REFINEMENTS):
        residual = b - times(A, x)
        residual[np.abs(residual) <= TOLERANCE * (times(magnitudes, np.abs(x)) + np.abs(b))] = 0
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

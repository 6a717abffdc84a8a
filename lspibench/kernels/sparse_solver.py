"""Solving a large sparse A w = b, or saying that it could not be done."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from .solvers import REFINEMENTS, TOLERANCE, Shared, Unsolved, polished

_KRYLOV_STEPS = 1000
_FACTOR_NUMBERS = 60_000_000  # The most that an LU factorisation may hold: under a gigabyte.
# A new LU takes as long as about 50 steps that an old LU preconditions. So the old one is tried in
# rounds of 6 steps, and is given up once a round leaves more than 2% of the residual.
_ROUND_STEPS, _ROUND_PROGRESS = 6, 0.02
_SHIFT = 1e-8  # Makes a system with dependent features regular. Refinement removes its effect.
_WORST_RESIDUAL = 1e-6  # Relative to b. A singular system can have huge weights that leave more.


def solve(
    A: Any, b: np.ndarray, scale: np.ndarray, table: bool = True, shared: Shared | None = None
) -> tuple[np.ndarray, None]:
    """As `solvers.solve`, for a sparse matrix or a `LinearOperator`. It finds no rank.

    A `table` is well conditioned, but its factors may fill in, so BiCGSTAB is tried before sparse
    LU. Features that overlap are the other way round. Before a new LU, that of an earlier system of
    the fit is tried as a preconditioner. Each method starts from zero, so all give dependent
    features the same weights, and a result counts only if its true residual is small.
    """
    weights, used = np.zeros(len(b)), np.flatnonzero(scale)
    if not (np.isfinite(b).all() and np.isfinite(scale).all()):
        return weights + np.nan, None
    if not b[used].any():
        return weights, None
    unit = 1 / scale[used]
    A, b = _scaled(A, used, unit), b[used] * unit
    solution = partial(_solution, A, table=table, shared=shared or Shared())
    x = solution(b)
    if table:
        magnitudes = abs(A) if sparse.issparse(A) else sparse.eye_array(len(b))
        x = polished(A, magnitudes, b, x, solution)
    weights[used] = x * unit
    return weights, None


def _scaled(A: Any, used: np.ndarray, unit: np.ndarray) -> Any:
    """The `used` rows and columns of A, each multiplied by its `unit`."""
    if not sparse.issparse(A):
        units = sparse.csr_array((unit, (used, np.arange(len(used)))), (A.shape[0], len(used)))
        return linalg.aslinearoperator(units.T) @ A @ linalg.aslinearoperator(units)
    A = A.tocsr()[used][:, used] if len(used) < A.shape[0] else A.tocsr()
    data = A.data * unit[A.indices] * unit.repeat(np.diff(A.indptr))
    return sparse.csr_array((data, A.indices.copy(), A.indptr.copy()), A.shape)


def _solution(A: Any, b: np.ndarray, table: bool, shared: Shared) -> np.ndarray:
    size, least = np.abs(b).max(), np.inf
    size *= np.linalg.norm(b / size)  # In two steps, since the squares of a tiny b would vanish.
    b = b / size  # SciPy's tests for a breakdown are absolute.
    by_krylov, by_factors = _by_krylov(A, b), _by_factors(A, b, shared)
    for x in chain(by_krylov, by_factors) if table else chain(by_factors, by_krylov):
        residual = float(np.linalg.norm(b - A @ x))
        if residual <= min(TOLERANCE * (1 + np.linalg.norm(x)), _WORST_RESIDUAL):
            return size * x
        least = min(least, residual)
    raise Unsolved(
        f"The sparse solve of {len(b):,} weights did not converge: its relative residual is "
        f"{least:.1g}. Add a ridge, use fewer features, or learn with fitted_q."
    )


def _bicgstab(A: Any, steps: int, b: np.ndarray, factors: Any = None) -> np.ndarray:
    """An approximate solution. The LU `factors` of a similar matrix may precondition it."""
    size = np.linalg.norm(b)
    inverse = factors and linalg.LinearOperator(A.shape, factors.solve, dtype=float)
    return size * linalg.bicgstab(A, b / size, rtol=1e-13, maxiter=steps, M=inverse)[0]


def _by_krylov(A: Any, b: np.ndarray) -> Iterator[np.ndarray]:
    if not sparse.issparse(A):  # An operator cannot be factorised, so a sturdier method follows.
        yield from _refined(A, b, partial(_bicgstab, A, _KRYLOV_STEPS), 0.1)
        yield linalg.gcrotmk(A, b, rtol=1e-12, maxiter=100)[0]
        return
    # In a table, no other equation holds the Q of an action that the policy does not take. Such
    # unknowns are left out, and each then follows from its own equation.
    diagonal = A.diagonal()
    is_coupled = (np.bincount(A.indices, minlength=len(b)) > 1) | (np.abs(diagonal) < _SHIFT)
    coupled, shares = A[is_coupled][:, is_coupled], 1 / np.where(is_coupled, np.inf, diagonal)

    def approximate(residual: np.ndarray) -> np.ndarray:
        x = np.zeros(len(b))
        if residual[is_coupled].any():
            x[is_coupled] = _bicgstab(coupled, _KRYLOV_STEPS, residual[is_coupled])
        return x + shares * (residual - A @ x)

    yield from _refined(A, b, approximate, 0.1)


def _by_factors(A: Any, b: np.ndarray, shared: Shared) -> Iterator[np.ndarray]:
    if not sparse.issparse(A):
        return
    if shared.factors and shared.factors.shape == A.shape:
        yield from _refined(
            A, b, partial(_bicgstab, A, _ROUND_STEPS, factors=shared.factors), _ROUND_PROGRESS
        )
    shared.factors = None  # The old factors are freed before the new ones are made.
    shifted = (A + _SHIFT * sparse.eye_array(len(b))).tocsc()
    if _envelope(shifted) > _FACTOR_NUMBERS:
        return
    try:
        # Pivoting on the diagonal keeps the ordering that was chosen to limit fill-in.
        shared.factors = linalg.splu(shifted, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    except RuntimeError:  # A pivot was zero.
        return
    yield from _refined(A, b, shared.factors.solve, 0.7)


def _envelope(A: Any) -> int:
    """How many numbers banded factors of A would have, which `splu` seldom exceeds.

    SuperLU cannot be stopped once it has begun, so its memory is estimated beforehand.
    """
    pattern = (abs(A) + abs(A).T).tocsr()
    order = csgraph.reverse_cuthill_mckee(pattern, symmetric_mode=True)
    pattern = pattern[order][:, order]
    firsts = np.minimum.reduceat(pattern.indices, pattern.indptr[:-1])
    return 2 * int(np.sum(np.arange(len(order)) - firsts))


def _refined(
    A: Any, b: np.ndarray, solve: Callable[[np.ndarray], np.ndarray], progress: float
) -> Iterator[np.ndarray]:
    """Iterative refinement, for as long as each round shrinks the residual by `progress`."""
    x, residual = np.zeros(len(b)), b
    for _ in range(REFINEMENTS):
        x = x + solve(residual)
        yield x
        before, residual = residual, b - A @ x
        if not np.linalg.norm(residual) < progress * np.linalg.norm(before):
            return

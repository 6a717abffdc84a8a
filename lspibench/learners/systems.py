"""Estimates of the system A w = b whose solution is Q of a policy (Lagoudakis and Parr 2003, 6).

Below, phi is phi(s, a), and phi' is phi(s', pi(s')), which is zero after a terminal step. Each
system is a function of the successors with the policy's actions.
"""

from collections.abc import Callable

import numpy as np
import scipy

from ..jit import kernel
from ..kernels import solvers
from .design import Design, Matrix, Side, as_dense

System = Callable[[tuple[Side, ...]], tuple[Matrix, np.ndarray]]


def solve(
    design: Design, A: Matrix, b: np.ndarray, squares: np.ndarray
) -> tuple[np.ndarray, int | None]:
    """The weights and the rank, in units in which the features have these sums of `squares`."""
    if design.sparse:
        from ..kernels import sparse_solver  # SciPy's sparse solvers are slow to import.

        return sparse_solver.solve(A, b, np.sqrt(squares), table=design.basis.active == 1)
    return solvers.solve(A, b, np.sqrt(squares))


def with_ridge(design: Design, A: Matrix, ridge: float) -> Matrix:
    if not ridge:
        return A
    added = design.diagonal(ridge)
    if design.sparse and isinstance(A, scipy.sparse.linalg.LinearOperator):
        added = scipy.sparse.linalg.aslinearoperator(added)
    return A + added


def fixed_point(design: Design, discount: float) -> System:
    """LSTDQ (Figure 5): A = sum of phi (phi - discount phi')^T, and b = sum of phi r."""
    cross, known = np.zeros(0), None

    def system(successors: tuple[Side, ...]) -> tuple[Matrix, np.ndarray]:
        nonlocal cross, known
        (new,) = successors
        moved = np.flatnonzero(new.actions != known.actions) if known else None
        if known is None or moved is None or 2 * len(moved) > len(new.actions):
            cross = design.outer(design.taken, new)
        elif len(moved):  # Late iterations change few actions.
            cross += design.outer(design.taken, new, moved)
            cross -= design.outer(design.taken, known, moved)
        known = new
        return design.gram - discount * cross, design.b

    return system


def bellman_residual(design: Design, discount: float) -> System:
    """A = sum of (phi - discount phi'')(phi - discount phi')^T, and b likewise with r (9.1).

    Without a second successor phi'' is phi', which also penalises the variance of the successor.
    """

    def system(successors: tuple[Side, ...]) -> tuple[Matrix, np.ndarray]:
        first, second = successors[0], successors[-1]
        back, rewarded = design.sums(second, design.taken, targets=design.samples.rewards)
        cross = design.outer(design.taken, first) + back
        A = design.gram - discount * cross + discount**2 * design.outer(second, first)
        return A, design.b - discount * rewarded

    return system


def watkins(design: Design, discount: float, lam: float) -> System:
    """LSTDQ(lambda), from the samples of any behaviour.

    The trace starts afresh with each episode, and at each action that the policy would not have
    taken (Watkins's rule).
    """
    samples, continues = design.samples, design.samples.continues()

    def system(successors: tuple[Side, ...]) -> tuple[Matrix, np.ndarray]:
        (following,) = successors
        on_policy = continues & (samples.actions == np.roll(following.actions, 1))
        return traced(design, following, discount, discount * lam * on_policy)

    return system


def traced(
    design: Design, following: Side, discount: float, decay: np.ndarray
) -> tuple[Matrix, np.ndarray]:
    """A and b in which the first phi is a trace: z = phi + decay z, with each sample's `decay`."""
    samples = design.samples
    if design.sparse:
        # A trace fills up as it goes, so A is never formed: its product with a vector is cheap.
        phi, counts = design.matrix(design.taken), samples.counts()
        difference = phi - discount * design.matrix(following)

        def weighted_sum(values: np.ndarray) -> np.ndarray:
            returns = np.array(values, float).ravel()
            sum_backwards(returns, decay)
            return (counts * returns) @ phi

        shape = design.size, design.size
        product = scipy.sparse.linalg.LinearOperator(
            shape, lambda w: weighted_sum(difference @ w), dtype=float
        )
        return product, weighted_sum(samples.rewards)
    A, b, carried = np.zeros((design.size,) * 2), np.zeros(design.size), np.zeros(design.size)
    for rows in design.chunks(np.arange(len(samples)), design.size):
        z, difference = temporal_differences(design, following, discount, rows)
        _trace(z, decay[rows], carried)
        A += z.T @ difference
        b += samples.rewards[rows] @ z
    return A, b


def temporal_differences(
    design: Design, following: Side, discount: float, rows: np.ndarray
) -> tuple[np.ndarray, Matrix]:
    """The weighted phi written out densely, and phi - discount phi', for one chunk of rows."""
    phi = design.matrix(design.taken, rows)
    difference = phi - discount * design.matrix(following, rows)
    return as_dense(phi) * design.samples.counts(rows)[:, None], difference


@kernel
def _trace(phi: np.ndarray, decay: np.ndarray, z: np.ndarray) -> None:
    for i in range(len(phi)):
        for j in range(len(z)):
            phi[i, j] = z[j] = phi[i, j] + decay[i] * z[j]


@kernel
def sum_backwards(values: np.ndarray, decay: np.ndarray) -> None:
    """The sum of z_i values_i is that of phi_i times what this leaves in values_i."""
    for i in range(len(values) - 1, 0, -1):
        values[i - 1] += decay[i] * values[i]

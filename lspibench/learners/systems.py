"""Estimates of the system A w = b whose solution is Q of a policy (Lagoudakis and Parr 2003, 6).

Below, phi is phi(s, a), and phi' is phi(s', pi(s')), which is zero after a terminal step. Each
system is a function of the successors with the policy's actions.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import scipy

from ..jit import kernel
from ..kernels import solvers
from ..kernels.solvers import Singular, Unsolved
from .design import Design, Matrix, Side, as_dense

System = Callable[[tuple[Side, ...]], tuple[Matrix, np.ndarray]]

_UNMET = 1e-6  # A least-squares answer that leaves this share of b is no solution.
_CANCELLED = 1e-13  # The share of a sum that rounding may leave once all its terms are taken out.


def solve(
    design: Design, A: Matrix, b: np.ndarray, squares: np.ndarray
) -> tuple[np.ndarray, int | None]:
    """The weights and the rank, in units in which the features have these sums of `squares`."""
    if design.sparse:
        from ..kernels import sparse_solver  # SciPy's sparse solvers are slow to import.

        return sparse_solver.solve(A, b, np.sqrt(squares), table=design.basis.active == 1)
    return solvers.solve(A, b, np.sqrt(squares))


def evaluate(
    design: Design, A: Matrix, b: np.ndarray, squares: np.ndarray, discount: float
) -> tuple[np.ndarray, int | None]:
    """`solve` for the values of a policy. It raises `Singular` if they are not determined.

    The basis's known weights are held fixed, and their own equations are left out.
    """
    b, squares = less_known(design, A, b), squares * design.free
    try:
        weights, rank = solve(design, A, b, squares)
    except Unsolved:
        if discount == 1:
            check_determined(design, A, squares)
        raise
    deficient = rank != np.count_nonzero(squares)
    if deficient and (discount == 1 or (rank is not None and _is_unmet(A, b, weights, squares))):
        check_determined(design, A, squares)
    return weights + design.known.ravel(), rank and rank + len(design.basis.known)


def check_determined(design: Design, A: Matrix, squares: np.ndarray) -> None:
    """Raise `Singular` unless the equations of a policy have a solution, whatever the rewards.

    Dependent features make A singular too, but harmlessly: all solutions then have the same Q. To
    tell the two cases apart, the rewards are replaced by an arbitrary sum of the features.
    """
    arbitrary = np.random.default_rng(0).uniform(1, 2, design.size) * _units(squares)
    b = design.gram @ arbitrary
    with suppress(Unsolved):
        if not _is_unmet(A, b, solve(design, A, b, squares)[0], squares):
            return
    raise Singular(
        "The policy's values are not determined: its system is singular, as it is under a discount "
        "of 1 if the policy does not reach a terminal step from every state. Lower the discount."
    )


def less_known(design: Design, A: Matrix, b: np.ndarray) -> np.ndarray:
    """The right-hand side for the free weights, once the known ones have been moved there."""
    return b - A @ design.known.ravel() if design.basis.known else b


def _is_unmet(A: Matrix, b: np.ndarray, weights: np.ndarray, squares: np.ndarray) -> bool:
    units = _units(squares)
    return bool(np.abs(units * (b - A @ weights)).max() > _UNMET * np.abs(units * b).max())


def _units(squares: np.ndarray) -> np.ndarray:
    """One over each feature's norm, or 0 for a feature that is left out."""
    return np.divide(1, np.sqrt(squares), out=np.zeros(len(squares)), where=squares > 0)


def with_ridge(design: Design, A: Matrix, ridge: float | np.ndarray) -> Matrix:
    if not np.any(ridge):
        return A
    added = design.diagonal(ridge)
    if design.sparse and isinstance(A, scipy.sparse.linalg.LinearOperator):
        added = scipy.sparse.linalg.aslinearoperator(added)
    return A + added


def fixed_point(design: Design, discount: float) -> System:
    """LSTDQ (Figure 5): A = sum of phi (phi - discount phi')^T, and b = sum of phi r."""
    cross, last = np.zeros(0), None

    def system(successors: tuple[Side, ...]) -> tuple[Matrix, np.ndarray]:
        nonlocal cross, last
        new = successors[0]
        moved = np.flatnonzero(new.actions != last.actions) if last else None
        if last is None or moved is None or 2 * len(moved) > len(new.actions):
            cross = design.outer(design.taken, new)
        elif len(moved):  # Late iterations change few actions, so only their terms are replaced.
            removed = design.outer(design.taken, last, moved)
            cross += design.outer(design.taken, new, moved)
            cross -= removed
            # Left in place, a rounding error would tie a state to an action that it no longer
            # takes, whose value may be huge.
            if design.is_table:
                cross = cross * (abs(cross) > _CANCELLED * abs(removed))
        last = new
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
        # Traces would make A nearly dense, so only its product with a vector is computed.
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
    """Add to each value, in place, the decayed sum of those that follow it.

    With traces z of this `decay`, the sum of z_i values_i is the sum of phi_i times the result.
    """
    for i in range(len(values) - 1, 0, -1):
        values[i - 1] += decay[i] * values[i]

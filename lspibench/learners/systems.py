"""Estimates of the system A w = b whose solution is Q of a policy (Lagoudakis and Parr 2003, 6).

Below, phi is phi(s, a), and phi' is phi(s', pi(s')), which is zero after a terminal step. Each
system is a function of the successors with the policy's actions.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import scipy

from ..jit import kernel, packs
from ..kernels import products, solvers
from ..kernels.rows import Rows, add_rows, add_squares
from ..kernels.solvers import Shared, Singular, Unsolved
from .design import Design, Matrix, Side

System = Callable[[tuple[Side, ...]], tuple[Matrix, np.ndarray]]

_UNMET = 1e-6  # A least-squares answer that leaves this share of b is no solution.
_CANCELLED = 1e-13  # The share of a sum that rounding may leave once all its terms are taken out.


def solve(
    design: Design, A: Matrix, b: np.ndarray, squares: np.ndarray, shared: Shared | None = None
) -> tuple[np.ndarray, int | None]:
    """The weights and the rank, in units in which the features have these sums of `squares`."""
    if design.sparse:
        from ..kernels import sparse_solver  # SciPy's sparse solvers are slow to import.

        return sparse_solver.solve(A, b, np.sqrt(squares), design.basis.active == 1, shared)
    return solvers.solve(A, b, np.sqrt(squares), shared.spare if shared else None)


def evaluate(
    design: Design,
    A: Matrix,
    b: np.ndarray,
    squares: np.ndarray,
    discount: float,
    shared: Shared | None = None,
) -> tuple[np.ndarray, int | None]:
    """`solve` for the values of a policy. It raises `Singular` if they are not determined.

    The basis's known weights are held fixed, and their own equations are left out.
    """
    b, squares = less_known(design, A, b), squares * design.free
    try:
        weights, rank = solve(design, A, b, squares, shared)
    except Unsolved:
        if discount == 1:
            check_determined(design, A, squares)
        raise
    deficient = rank != np.count_nonzero(squares)
    if deficient and (discount == 1 or (rank is not None and _is_unmet(A, b, weights, squares))):
        check_determined(design, A, squares)
    return weights + design.known.ravel(), rank and rank + len(design.basis.known)


def shared_by(design: Design, gram: Matrix, ridge: float = 0.0) -> Shared:
    """What the systems of a fit share at its start. `gram` has any penalties in it."""
    may_be_dependent = not (ridge or design.sparse or design.is_table)
    return Shared(solvers.spare_features(gram, design.free) if may_be_dependent else None)


def regression(design: Design, ridge: float) -> Callable[[np.ndarray], tuple[np.ndarray, Any]]:
    """Least squares, as a function from the sum of phi times the targets to weights and a rank.

    The weights that the basis knows are left at 0.
    """
    if design.sparse:
        gram = with_ridge(design, design.gram, ridge)
        return lambda b: solve(design, gram, b, gram.diagonal() * design.free)
    fit, rank = solvers.regression(design.grams + ridge * np.eye(design.basis.size), design.free)
    return lambda b: (fit(b), rank)


def check_determined(design: Design, A: Matrix, squares: np.ndarray) -> None:
    """Raise `Singular` unless the equations of a policy have a solution, whatever the rewards.

    Dependent features make A singular too, but harmlessly: all solutions then have the same Q. To
    tell the two cases apart, the rewards are replaced by an arbitrary sum of the features.
    """
    arbitrary = np.random.default_rng(0).uniform(1, 2, design.size) * solvers.units(squares)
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
    units = solvers.units(squares)
    return bool(np.abs(units * (b - A @ weights)).max() > _UNMET * np.abs(units * b).max())


def with_ridge(design: Design, A: Matrix, ridge: float | np.ndarray) -> Matrix:
    """A with a ridge on its diagonal. A dense A is changed in place."""
    if not design.sparse:
        A.flat[:: len(A) + 1] += ridge
        return A
    if not np.any(ridge):
        return A
    added = scipy.sparse.diags_array(np.full(design.size, ridge, float), format="csr")
    return A + (added if scipy.sparse.issparse(A) else scipy.sparse.linalg.aslinearoperator(added))


class RunningSum:
    """`design.outer` of two sides whose actions change from call to call.

    Late iterations change few actions, so only the terms of those samples are replaced.
    """

    def __init__(self, design: Design) -> None:
        self._design = design
        self._last: tuple[Side, Side] | None = None
        self._total: Matrix = None

    def __call__(self, left: Side, right: Side) -> Matrix:
        design, last, self._last = self._design, self._last, (left, right)
        moved = np.zeros(len(left.actions), bool)
        for old, new in zip(last or (), (left, right), strict=False):
            if new is not old:
                moved |= new.actions != old.actions
        rows = moved.nonzero()[0]
        if last is None or 2 * len(rows) > len(moved):
            self._total = design.outer(left, right)
        elif len(rows):
            change = design.outer(left, right, rows, less=last)
            self._total += change
            # Left in place, a rounding error would tie a state to an action that it no longer
            # takes, whose value may be huge.
            if design.is_table:
                self._total = self._total * (abs(self._total) > _CANCELLED * abs(change))
        return self._total


def fixed_point(design: Design, discount: float) -> System:
    """LSTDQ (Figure 5): A = sum of phi (phi - discount phi')^T, and b = sum of phi r."""
    cross = RunningSum(design)

    def system(successors: tuple[Side, ...]) -> tuple[Matrix, np.ndarray]:
        A = -discount * cross(design.taken, successors[0])
        A += design.gram
        return A, design.b

    return system


def bellman_residual(design: Design, discount: float) -> System:
    """A = sum of (phi - discount phi'')(phi - discount phi')^T, and b likewise with r (9.1).

    Without a second successor phi'' is phi', which also penalises the variance of the successor.
    """
    forward, backward, later = (RunningSum(design) for _ in range(3))

    def system(successors: tuple[Side, ...]) -> tuple[Matrix, np.ndarray]:
        first, second = successors[0], successors[-1]
        cross = forward(design.taken, first)
        back = cross.T if second is first else backward(second, design.taken)
        A = design.gram - discount * (cross + back - discount * later(second, first))
        return A, design.b - discount * design.project(second, design.samples.rewards)

    return system


def watkins(design: Design, discount: float, lam: float) -> System:
    """LSTDQ(lambda), from the samples of any behaviour.

    The trace starts afresh with each episode, and at each action that the policy would not have
    taken (Watkins's rule).
    """
    samples, continues = design.samples, design.samples.continues()

    def system(successors: tuple[Side, ...]) -> tuple[Matrix, np.ndarray]:
        (following,) = successors
        on_policy = continues.copy()
        on_policy[1:] &= samples.actions[1:] == following.actions[:-1]
        return traced(design, following, discount, discount * lam * on_policy)

    return system


def traced(
    design: Design, following: Side, discount: float, decay: np.ndarray
) -> tuple[Matrix, np.ndarray]:
    """A and b in which the first phi is a trace: z = phi + decay z, with each sample's `decay`.

    The sum of z times anything is also the sum of phi times its `sum_backwards`. That is the
    cheaper, since phi lies in one block, where a trace spreads over them all.
    """
    samples = design.samples
    if not design.sparse:
        return _times_differences(design, following, discount, decay)
    # Traces would make A nearly dense, so only its product with a vector is computed.
    phi, counts = design.matrix(design.taken), samples.counts()
    difference = phi - discount * design.matrix(following)

    def weighted_sum(values: np.ndarray) -> np.ndarray:
        returns = np.array(values, float).reshape(-1, 1)
        sum_backwards(returns, decay)
        return (counts * returns[:, 0]) @ phi

    shape = design.size, design.size
    product = scipy.sparse.linalg.LinearOperator(
        shape, lambda w: weighted_sum(difference @ w), dtype=float
    )
    return product, weighted_sum(samples.rewards)


def one_step(design: Design, following: Side, discount: float) -> tuple[Matrix, np.ndarray]:
    """`fixed_point` for a single policy. For dense features it takes one product, and not two."""
    if design.basis.active:
        return fixed_point(design, discount)((following,))
    return _times_differences(design, following, discount)


def one_residual(
    design: Design, first: Side, second: Side, discount: float
) -> tuple[Matrix, np.ndarray]:
    """`bellman_residual` for a single policy and one block. Dense features take one product."""
    if design.basis.active:
        return bellman_residual(design, discount)((first, second))
    return _times_differences(design, first, discount, second=second)


def _times_differences(
    design: Design,
    following: Side,
    discount: float,
    decay: np.ndarray | None = None,
    second: Side | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted sums of z (phi - discount phi')^T and of z r.

    z is phi, or its trace with this `decay`, or phi - discount phi'' for a `second` successor.
    """
    samples, (blocks, size), carried = design.samples, design.shape, np.zeros(1)
    A, returns = products.blank(blocks, size, design.size), samples.rewards.copy()
    (b, squares), counts = packs.zeros(2, blocks, packs.padded(size)), samples.counts()
    # The solve needs the features' squares, and summing them here saves making the features again.
    sums_squares = not (design.basis.active or "squares" in vars(design))
    if decay is not None:
        sum_backwards(returns[:, None], decay)
    for rows in reversed([*design.chunks(np.arange(len(samples)), design.size)]):
        z, block, difference = design.differences(following, discount, rows)
        right, firsts, weights = (
            Rows(difference, rows - rows[0], 0),
            block * b.shape[1],
            counts[rows],
        )
        if sums_squares:
            add_squares(z, firsts, weights, squares)
        if decay is not None:
            difference[-1] += carried
            sum_backwards(difference, decay[rows])
            carried = decay[rows[0]] * difference[0]
        if second is following:
            z = right
        elif second is not None:
            z = right._replace(table=design.differences(second, discount, rows)[2])
        products.accumulate(A, z, right, block, weights)
        add_rows(z, firsts, weights * returns[rows], b)
    if sums_squares:
        design.squares = squares[:, :size].ravel()
    return A[:, :size, : design.size].reshape(design.size, -1), b[:, :size].ravel()


@kernel
def sum_backwards(rows: np.ndarray, decay: np.ndarray) -> None:
    """Add to each row, in place, the decayed sum of those that follow it."""
    for i in range(len(rows) - 1, 0, -1):
        if decay[i]:
            for j in range(rows.shape[1]):
                rows[i - 1, j] += decay[i] * rows[i, j]

"""Linear fitted Q iteration."""

from collections.abc import Callable, Iterator

import numpy as np
import scipy

from ..bases.basis import Basis
from ..common.arguments import NotNegative, Share, Unchecked, checked
from ..core.samples import Samples
from ..policies.policy import Policy
from .design import SOLVED_DENSELY, Design, Matrix, Side
from .iteration import Evaluator, Iterations, iterate
from .plus import damped
from .remembering import remembers
from .settling import PRECISION

# Without smoothing, fine tiles learn MountainCar in 125 iterations and diverge within 200. From
# 0.01 to 0.25 they stay at the same score.
_TILE_SMOOTHING = 0.05


@checked
@remembers
def fitted_q(
    samples: Unchecked[Samples],
    basis: Unchecked[Basis],
    discount: Share,
    ridge: NotNegative = 0.0,
    max_iterations: Iterations = 200,
    *,
    smoothing: Share | None = None,
) -> Policy:
    """Linear fitted Q iteration: regress r + discount max Q(s') on the features, over and over.

    With over 1,000 weights of a sparse basis or a tile coding, or with `smoothing`, an iteration
    takes one step of that regression, whose cost follows the active features. For a table the step
    is exact.

    Parameters
    ----------
    samples, basis, discount, ridge, max_iterations
        As in `lspi`.
    smoothing
        For tile codings, how strongly the weights that a sample has active are drawn to their mean.
        By default it is 0.05 for over 1,000 weights if the features are a tile coding: every sample
        has several that are not 0, and those are all equal. Otherwise it is 0.
    """
    design = Design(samples, basis)
    if smoothing is None:
        smoothing = _TILE_SMOOTHING if design.size > SOLVED_DENSELY and _is_tiled(design) else 0.0
    if smoothing or design.sparse:
        evaluation = _sweeps(design, ridge, smoothing)
    else:
        evaluation = damped(design, discount, 0.0, ridge)
    return iterate(evaluation, discount, max_iterations, precision=PRECISION)


def _is_tiled(design: Design) -> bool:
    """Whether every sample has several features that are not 0, all of the same value."""
    if design.basis.active == 1:
        return False
    for phi in _features_in_chunks(design, design.taken):
        phi.eliminate_zeros()
        counts = np.diff(phi.indptr)
        if counts.min() < 2 or (phi.data != np.repeat(phi.data[phi.indptr[:-1]], counts)).any():
            return False
    return True


def _features_in_chunks(design: Design, side: Side) -> Iterator[Matrix]:
    """phi(side) as sparse matrices, even if the basis writes its zeros out."""
    width = 0 if design.basis.active else design.size
    for rows in design.chunks(np.arange(len(design.samples)), width):
        yield scipy.sparse.csr_array(design.matrix(side, rows))


def _sweeps(design: Design, ridge: float, smoothing: float) -> Evaluator:
    """Steps down |y - Xw|^2 + smoothing w'(D - X'X)w + ridge |w|^2, for the current targets y.

    D is diagonal, and bounds X'X by how much each feature overlaps with all the others, so a step
    of 1 / D is stable. For tiles it is the visits times the tilings, and w'(D - X'X)w is the spread
    of the weights within each sample, which is zero for a table and for a constant Q.
    """
    samples, counts = design.samples, design.samples.counts()
    phi = scipy.sparse.vstack(list(_features_in_chunks(design, design.taken)), "csr")
    overlaps = (counts * abs(phi).sum(axis=1)) @ abs(phi)
    moving = (overlaps > 0) & design.free
    steps = np.divide(1, overlaps + ridge, out=np.zeros(design.size), where=moving)
    next_values = _next_values(design)

    def sweep(
        successors: tuple[Side, ...], weights: np.ndarray, discount: float
    ) -> tuple[np.ndarray, None]:
        targets = samples.rewards + discount * next_values(successors[0], weights)
        errors = counts * (targets - (1 - smoothing) * (phi @ weights))
        return weights + steps * (errors @ phi - (smoothing * overlaps + ridge) * weights), None

    return Evaluator(design, sweep, exact=False)


def _next_values(design: Design) -> Callable[[Side, np.ndarray], np.ndarray]:
    """A function for Q at the successors, which keeps their features from call to call."""
    following: Matrix = None
    actions = np.zeros(0)

    def next_values(side: Side, weights: np.ndarray) -> np.ndarray:
        nonlocal following, actions
        if not design.basis.active:
            return design.values(side, weights, np.arange(len(side.actions)))
        if following is None:
            following = design.matrix(side)
        elif len(moved := np.flatnonzero(side.actions != actions)):
            # Late iterations change few greedy actions, so only those rows are made again.
            new = design.matrix(side, moved)
            at = (following.indptr[moved, None] + np.arange(design.basis.active)).ravel()
            following.indices[at], following.data[at] = new.indices, new.data
        actions = side.actions
        return following @ weights

    return next_values

"""Linear fitted Q iteration."""

import numpy as np

from ..common.arguments import NotNegative, Share, Unchecked, checked
from ..common.errors import InputError
from ..core.basis import Basis
from ..core.policy import Policy
from ..core.samples import Samples
from .design import Design, Side, check_arguments, is_sparse
from .iteration import Evaluator, iterate
from .lspi import Iterations
from .plus import PRECISION, lambda_pi

# Without smoothing, fine tiles learn MountainCar in 125 iterations and diverge within 200. From
# 0.01 to 0.25 they stay at the same score.
_TILE_SMOOTHING = 0.05


@checked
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

    With a sparse basis of over 1,000 weights, or with `smoothing`, an iteration takes one step of
    that regression, whose cost follows the active features. For a table the step is exact.

    Parameters
    ----------
    samples, basis, discount, ridge, max_iterations
        As in `lspi`.
    smoothing
        For tile codings, how strongly the weights that a sample has active are drawn to their mean.
        By default 0.05 for such a large `tiles` basis, and otherwise 0.
    """
    check_arguments(samples, basis)
    if not smoothing and not is_sparse(basis, samples.n_actions):
        return lambda_pi(samples, basis, discount, 0.0, ridge, max_iterations=max_iterations)
    if not basis.active:
        raise InputError("smoothing is for a sparse basis, such as tiles.")
    if smoothing is None:
        smoothing = _TILE_SMOOTHING if basis.recipe and basis.recipe["use"] == "tiles" else 0.0
    sweeps = _sweeps(Design(samples, basis), discount, ridge, smoothing)
    return iterate(sweeps, discount, max_iterations, relative=PRECISION)


def _sweeps(design: Design, discount: float, ridge: float, smoothing: float) -> Evaluator:
    """Steps down |y - Xw|^2 + smoothing w'(D - X'X)w + ridge |w|^2, for the current targets y.

    D is diagonal, and bounds X'X by how much each feature overlaps with all the others, so a step
    of 1 / D is stable. For tiles it is the visits times the tilings, and w'(D - X'X)w is the spread
    of the weights within each sample, which is zero for a table and for a constant Q.
    """
    samples, phi = design.samples, design.matrix(design.taken)
    counts, rows = samples.counts(), np.arange(len(samples))
    overlaps = (counts * abs(phi).sum(axis=1)) @ abs(phi)
    steps = np.divide(1, overlaps + ridge, out=np.zeros(design.size), where=overlaps > 0)
    # Late iterations change few greedy actions, so only those rows of phi' are made again.
    following, known = phi, None

    def sweep(successors: tuple[Side, ...], weights: np.ndarray) -> tuple[np.ndarray, None]:
        nonlocal following, known
        (side,) = successors
        if known is None:
            following = design.matrix(side, rows)
        elif len(moved := np.flatnonzero(side.actions != known)):
            new = design.matrix(side, moved)
            at = (following.indptr[moved, None] + np.arange(design.basis.active or 0)).ravel()
            following.indices[at], following.data[at] = new.indices, new.data
        known = side.actions
        targets = samples.rewards + discount * (following @ weights)
        errors = counts * (targets - (1 - smoothing) * (phi @ weights))
        return weights + steps * (errors @ phi - (smoothing * overlaps + ridge) * weights), None

    return Evaluator(design, sweep, exact=False)

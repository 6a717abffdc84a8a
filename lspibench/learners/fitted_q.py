"""Linear fitted Q iteration."""

import numpy as np
import scipy

from ..bases.basis import Basis
from ..common.arguments import NotNegative, Share, Unchecked, checked
from ..core.samples import Samples
from ..policies.policy import Policy
from . import systems
from .design import SOLVED_DENSELY, Design
from .iteration import Evaluator, Iterations, iterate
from .remembering import remembers
from .settling import PRECISION
from .value_iteration import is_tabular, value_iteration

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
    takes one step of that regression, whose cost follows the active features. A table gets exact
    value iteration.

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
    if (smoothing or design.sparse) and not is_tabular(design):
        evaluation = _sweeps(design, ridge, smoothing)
    else:
        evaluation = regressions(design, ridge)
    return iterate(evaluation, discount, max_iterations, precision=PRECISION)


def regressions(design: Design, ridge: float) -> Evaluator:
    """The step of fitted Q iteration, whose matrix is factorised only once."""
    if is_tabular(design):
        return value_iteration(design, ridge)
    design.store_if_it_pays()
    fit, cross = systems.regression(design, ridge), systems.RunningSum(design)
    known = design.known.ravel()
    fixed = design.gram @ known if design.basis.known else 0.0

    def regress(_: object, weights: np.ndarray, discount: float) -> tuple[np.ndarray, int | None]:
        if design.stored:
            b = design.backup(weights, discount)
        else:  # This makes phi only for the samples whose action has changed.
            b = design.b + discount * (cross(design.taken, design.greedy(weights)) @ weights)
        fitted, rank = fit(b - fixed)
        return fitted + known, rank and rank + len(design.basis.known)

    return Evaluator(design, regress, sides=0, exact=False)


def _is_tiled(design: Design) -> bool:
    """Whether every sample has several features that are not 0, all of the same value."""
    if design.basis.active == 1:
        return False
    samples, basis = design.samples, design.basis
    for rows in design.chunks(np.arange(len(samples))):
        phi = design.features(samples.states, samples.actions[rows], rows)
        values = phi[:, : basis.active or basis.size]
        is_active = values != 0
        first = np.take_along_axis(values, is_active.argmax(axis=1)[:, None], axis=1)
        if is_active.sum(axis=1).min() < 2 or (is_active & (values != first)).any():
            return False
    return True


def _sweeps(design: Design, ridge: float, smoothing: float) -> Evaluator:
    """Steps down |y - Xw|^2 + smoothing w'(D - X'X)w + ridge |w|^2, for the current targets y.

    D is diagonal, and bounds X'X by how much each feature overlaps with all the others, so a step
    of 1 / D is stable. For tiles it is the visits times the tilings, and w'(D - X'X)w is the spread
    of the weights within each sample, which is zero for a table and for a constant Q.
    """
    samples, overlaps = design.samples, np.zeros(design.size)
    design.store_if_it_pays()
    for rows in design.chunks(np.arange(len(samples)), 0 if design.basis.active else design.size):
        phi = scipy.sparse.csr_array(design.matrix(design.taken, rows))
        np.abs(phi.data, out=phi.data)
        overlaps += (samples.counts(rows) * (phi @ np.ones(design.size))) @ phi
    moving = (overlaps > 0) & design.free
    steps = np.divide(1, overlaps + ridge, out=np.zeros(design.size), where=moving)

    def sweep(_: object, weights: np.ndarray, discount: float) -> tuple[np.ndarray, None]:
        # Separate passes keep only one large array of weights in the cache at a time.
        errors = samples.rewards + discount * design.greedy_values(weights)
        errors -= (1 - smoothing) * design.values(design.taken, weights)
        pull = design.project(design.taken, errors)
        return weights + steps * (pull - (smoothing * overlaps + ridge) * weights), None

    return Evaluator(design, sweep, sides=0, exact=False)

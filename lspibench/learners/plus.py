"""Lambda policy iteration, which spans fitted Q iteration and LSPI, and lspi-plus built on it."""

from functools import cache, lru_cache
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ..bases.basis import Basis
from ..common.arguments import NotNegative, Share, Unchecked, checked
from ..core.samples import Samples
from ..kernels.solvers import Shared, times
from ..policies.policy import Policy
from . import systems
from .anchoring import anchored
from .behaviour import is_random, modelled_rows
from .design import Design, Matrix, Side, check_arguments
from .fitted_q import regressions
from .iteration import Evaluator, Iterations, iterate
from .remembering import remembers
from .settling import PRECISION, ROUNDING
from .shrinkage import Shrinkage, contenders
from .transforms import mirrored

_CONTRACTION = 0.85  # An iteration of lspi-plus leaves at most this share of the evaluation error.
_LEAST_LAM = 0.5
_PLUS_ITERATIONS = 60
_TESTED = 4096  # The most samples on which the actions are tested for randomness.
_TABLE_ITERATIONS = 1000  # On a table policy iteration always ends, but a long path takes many.


@checked
@remembers
def lambda_pi(
    samples: Unchecked[Samples],
    basis: Unchecked[Basis],
    discount: Share,
    lam: Share,
    ridge: NotNegative = 0.0,
    *,
    shrink: NotNegative | Literal["evidence"] = 0.0,
    mirror: bool = False,
    precision: NotNegative = PRECISION,
    max_iterations: Iterations = 200,
    initial: Unchecked[ArrayLike | None] = None,
) -> Policy:
    """Least-squares lambda policy iteration (Thiery and Scherrer 2010).

    Parameters
    ----------
    samples, basis, discount, ridge, max_iterations, initial
        As in `lspi`.
    lam
        Each iteration solves for this share of the bootstrap, and takes the rest from the current
        weights. At 1 it is LSPI, and at 0 fitted Q iteration.
    shrink
        How strongly each action's weights are drawn to their mean over the actions, counted in
        samples; or "evidence", to let the data choose a strength for each feature.
    mirror
        Add each sample's image under the domain's symmetry.
    precision
        Stop when the greedy actions have settled, and an iteration changes no sample's Q by more
        than this share of its size.
    """
    check_arguments(samples, basis)
    dense_for = 'shrink = "evidence"' if shrink == "evidence" else ""
    design = Design(mirrored(samples) if mirror else samples, basis, dense_for)
    evaluation = damped(design, discount, lam, ridge, shrink)
    return iterate(evaluation, discount, max_iterations, initial, precision=precision)


def damped(
    design: Design,
    discount: float,
    lam: float,
    ridge: float = 0.0,
    shrink: float | Literal["evidence"] = 0.0,
) -> Evaluator:
    """The step of `lambda_pi`, which has the same settings."""
    if not lam and not shrink:
        return regressions(design, ridge)
    adaptive = shrink == "evidence"
    shrinkage = None
    if shrink == "evidence":
        shrinkage = Shrinkage(design, 1.0, contenders(design, discount))
    elif shrink:
        shrinkage = Shrinkage(design, shrink, design.allowed)
    cross = systems.RunningSum(design)

    @lru_cache(1)  # An adaptive shrinkage clears it.
    def penalised_gram() -> Matrix:
        gram = systems.with_ridge(design, design.gram.copy(), ridge)
        return shrinkage.added_to(gram) if shrinkage else gram

    @cache
    def shared() -> Shared:
        return systems.shared_by(design, penalised_gram(), ridge)

    def evaluate(
        successors: tuple[Side, ...], weights: np.ndarray, discount: float
    ) -> tuple[np.ndarray, int | None]:
        bootstrap = cross(design.taken, successors[0])
        carried = discount * times(bootstrap, weights)
        if shrinkage and adaptive and weights.any():
            shrinkage.adapt(weights, design.b + carried, discount)
            penalised_gram.cache_clear()
        gram, A = penalised_gram(), -lam * discount * bootstrap
        A += gram
        b = design.b + (1 - lam) * carried
        return systems.evaluate(design, A, b, gram.diagonal(), lam * discount, shared())

    return Evaluator(design, evaluate, exact=lam == 1 and not adaptive)


@checked
@remembers
def lspi_plus(
    samples: Unchecked[Samples], basis: Unchecked[Basis], discount: Share, symmetry: bool = True
) -> Policy:
    """The recommended learner: LSPI in damped steps, with what actions have in common pooled.

    If the sampled actions are not random, it follows their behaviour where the samples cannot
    support leaving it. The policy then has an `anchor`, a penalty on actions that were unlikely.

    A sparse basis of over 1,000 weights gets only the damped steps, since the rest needs dense
    matrices. A table is solved exactly by policy iteration.

    Parameters
    ----------
    samples, basis, discount
        As in `lspi`.
    symmetry
        Also learn from mirror images, if the samples declare a symmetry.
    """
    check_arguments(samples, basis)
    design = Design(mirrored(samples) if symmetry and samples.symmetry else samples, basis)
    design.store_if_it_pays()
    if design.is_table:
        return iterate(
            damped(design, discount, 1.0), discount, _TABLE_ITERATIONS, precision=ROUNDING
        )
    pooled = not basis.n_actions and not design.sparse
    evaluation = damped(design, discount, steady_lam(discount), shrink="evidence" if pooled else 0)
    free = iterate(evaluation, discount, _PLUS_ITERATIONS, precision=PRECISION)
    if design.sparse or not _has_a_behaviour(design, samples):
        return free
    return anchored(evaluation, discount, free)


def steady_lam(discount: float) -> float:
    """The `lam` under which each iteration shrinks the error of evaluation by 15% or more."""
    # An iteration multiplies a fixed policy's error by discount (1 - lam) / (1 - discount lam).
    # This lam makes that factor the contraction that is wanted.
    lam = (discount - _CONTRACTION) / (discount * (1 - _CONTRACTION)) if discount else 0.0
    return min(max(lam, _LEAST_LAM), 1.0)


def _has_a_behaviour(design: Design, samples: Samples) -> bool:
    """Whether the `samples`, with which the design begins, show a preference among the actions."""
    if samples.legal is None and samples.next_legal is not None:
        return False  # An action that was not legal would look like one that was avoided.
    rows = modelled_rows(design, _TESTED)
    rows = rows[rows < len(samples)]  # A mirror image is not independent of its sample.
    return len(rows) > 0 and not is_random(design, rows)

"""Lambda policy iteration, which spans fitted Q iteration and LSPI, and lspi-plus built on it."""

from collections.abc import Callable
from functools import cache
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ..common.arguments import NotNegative, Share, Unchecked, checked
from ..core.basis import Basis
from ..core.policy import Policy
from ..core.samples import Samples
from ..kernels import solvers
from . import systems
from .design import Design, Matrix, Side, check_arguments, is_sparse
from .iteration import Evaluator, iterate
from .lspi import Iterations
from .shrinkage import Shrinkage
from .transforms import mirrored

PRECISION = 1e-4
_CONTRACTION = 0.85  # What one iteration of lspi-plus leaves of a fixed policy's error, at most.


@checked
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
        Stop when an iteration changes Q by less than this share of it.
    """
    check_arguments(samples, basis)
    adaptive = shrink == "evidence"
    dense_for = 'shrink = "evidence"' if adaptive else ""
    design = Design(mirrored(samples) if mirror else samples, basis, dense_for)
    system = systems.fixed_point(design, discount)
    shrinkage = Shrinkage(design, 1.0 if isinstance(shrink, str) else shrink) if shrink else None

    def damped_gram() -> Matrix:
        damped = systems.with_ridge(design, design.gram, ridge)
        return damped + shrinkage.penalty() if shrinkage else damped

    @cache
    def regression() -> Callable[[np.ndarray], tuple[np.ndarray, int]]:
        damped = damped_gram()
        return solvers.factorise(damped, np.sqrt(damped.diagonal()))

    def evaluate(
        successors: tuple[Side, ...], weights: np.ndarray
    ) -> tuple[np.ndarray, int | None]:
        A, b = system(successors)
        bootstrap = design.gram - A
        carried = bootstrap @ weights
        if lam == 0 and not adaptive and not design.sparse:  # Every iteration has the same matrix.
            return regression()(b + carried)
        if shrinkage and adaptive and weights.any():
            shrinkage.adapt(weights, b + carried, discount)
        damped = damped_gram()
        A, b = damped - lam * bootstrap, b + (1 - lam) * carried
        return systems.solve(design, A, b, damped.diagonal())

    evaluation = Evaluator(design, evaluate, exact=lam == 1 and not adaptive)
    return iterate(evaluation, discount, max_iterations, initial, relative=precision)


@checked
def lspi_plus(
    samples: Unchecked[Samples], basis: Unchecked[Basis], discount: Share, symmetry: bool = True
) -> Policy:
    """The recommended learner: LSPI in damped steps, with what actions have in common pooled.

    Pooling needs dense matrices, so a sparse basis of over 1,000 weights goes without it.

    Parameters
    ----------
    samples, basis, discount
        As in `lspi`.
    symmetry
        Also learn from mirror images, if the samples declare a symmetry.
    """
    check_arguments(samples, basis)
    pooled = not basis.n_actions and not is_sparse(basis, samples.n_actions)
    # Then a fixed policy's error shrinks by discount (1 - lam) / (1 - discount lam) per iteration.
    lam = (discount - _CONTRACTION) / (discount * (1 - _CONTRACTION)) if discount else 0.0
    return lambda_pi(
        samples,
        basis,
        discount,
        min(max(lam, 0.5), 1.0),
        shrink="evidence" if pooled else 0.0,
        mirror=symmetry and samples.symmetry is not None,
        max_iterations=60,
    )

"""Least-squares policy iteration (Lagoudakis and Parr 2003, 7)."""

from collections.abc import Callable
from functools import cache
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ..bases.basis import Basis
from ..common.arguments import NotNegative, Share, Unchecked, checked
from ..common.errors import InputError
from ..core.samples import Samples
from ..kernels import solvers
from ..policies.policy import Policy
from . import systems
from .design import Design, Side, check_arguments
from .iteration import Evaluator, Iterations, iterate
from .l1_path import l1_fixed_point
from .penalties import Standardised
from .recursive import Inverse
from .remembering import remembers
from .transforms import expected


@checked
@remembers
def lspi(
    samples: Unchecked[Samples],
    basis: Unchecked[Basis],
    discount: Share,
    ridge: NotNegative = 0.0,
    *,
    method: Literal["td", "br", "br-single"] = "td",
    model: bool = False,
    lam: Share = 0.0,
    l1: NotNegative = 0.0,
    solver: Literal["scaled", "pinv", "recursive"] = "scaled",
    tolerance: NotNegative = 0.0,
    max_iterations: Iterations = 20,
    initial: Unchecked[ArrayLike | None] = None,
    resample: Callable[[Policy], Samples] | None = None,
) -> Policy:
    """Least-squares policy iteration.

    Parameters
    ----------
    samples
        The transitions to learn from.
    basis
        The features of Q.
    discount
        In [0, 1]. A discount of 1 needs terminal samples.
    ridge
        Added to the diagonal of the summed A. At 0, rescaling features does not change Q.
    method
        The TD fixed point of LSTDQ ("td"), or the least Bellman residual from doubled samples
        ("br") or from single ones ("br-single", which is biased unless the domain is
        deterministic).
    model
        Take expectations over the successors from the domain's model.
    lam
        The decay of the traces of LSTDQ(lambda).
    l1
        Evaluate each policy by LARS-TD, with this penalty on the standardised weights.
    solver
        Scale-free ("scaled"); the authors' pseudo-inverse rule ("pinv"); or Sherman-Morrison
        ("recursive"), which needs a ridge. Only the first is sparse for a large sparse basis.
    tolerance
        Also stop when the weights move by less than this in norm, as the authors do.
    max_iterations
        A fit that has neither converged nor cycled by then is `capped`.
    initial
        The weights to start from. By default zeros.
    resample
        `(policy) -> Samples`, the samples for the next iteration.
    """
    if (lam and (model or method != "td")) or (solver == "recursive" and (lam or method != "td")):
        raise InputError(
            'lam and solver = "recursive" are for method = "td" and do not combine, and lam '
            "needs trajectories, not the model."
        )
    if l1 and (solver != "scaled" or method != "td"):
        raise InputError('l1 is for method = "td", and has a solver of its own.')
    dense_for = "l1" if l1 else ""
    if solver != "scaled":
        dense_for = f'solver = "{solver}"'
    doubled = method == "br" or (model and method == "br-single")

    def evaluation(samples: Samples) -> Evaluator:
        check_arguments(samples, basis)
        if model:
            samples = expected(samples, doubled)
        elif lam:
            samples = samples.by_episode()
        design = Design(samples, basis, dense_for)
        standardised = Standardised(design) if l1 else None

        @cache
        def system(gamma: float) -> systems.System:
            # A gamma other than the discount only serves to find a policy that ends. It is so near
            # 1 that the Bellman residual, which squares the condition number, could not be solved.
            if method != "td" and gamma == discount:
                return systems.bellman_residual(design, gamma)
            if lam:
                return systems.watkins(design, gamma, lam)
            return systems.fixed_point(design, gamma)

        @cache
        def shared() -> solvers.Shared:
            return systems.shared_by(design, design.gram, ridge)

        def evaluate(
            successors: tuple[Side, ...], _: np.ndarray, gamma: float
        ) -> tuple[np.ndarray, int | None]:
            if solver == "recursive":
                return Inverse(design.size, ridge).add(design, successors[0], gamma), None
            A, b = system(gamma)(successors)
            A, squares = systems.with_ridge(design, A, ridge), design.squares + ridge
            if solver == "scaled" and not standardised:
                return systems.evaluate(design, A, b, squares, gamma, shared())
            if gamma == 1:
                systems.check_determined(design, A, squares * design.free)
            b, free = systems.less_known(design, A, b), design.free
            weights, rank = design.known.flatten(), None
            if standardised:
                weights += standardised.solve(A, b, l1_fixed_point, l1)
            else:
                weights[free], rank = solvers.solve_as_authors(A[np.ix_(free, free)], b[free])
            return weights, rank and rank + len(basis.known)

        return Evaluator(design, evaluate, 1 + doubled)

    renew = (lambda policy: evaluation(resample(policy))) if resample else None
    first = evaluation(samples)
    return iterate(first, discount, max_iterations, initial, tolerance=tolerance, renew=renew)

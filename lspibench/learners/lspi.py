"""Least-squares policy iteration (Lagoudakis and Parr 2003, 7)."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from ..common.arguments import NotNegative, Share, Unchecked, checked
from ..common.errors import InputError
from ..core.basis import Basis
from ..core.policy import Policy
from ..core.samples import Samples
from ..kernels import solvers
from . import systems
from .design import Design, Side, check_arguments
from .iteration import Evaluator, iterate
from .l1_path import l1_fixed_point
from .penalties import Standardised
from .recursive import Inverse
from .transforms import expected

Iterations = Annotated[int, Field(ge=1, le=100_000)]


@checked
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
        In [0, 1].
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
        Also stop when the weights move by at most this in norm, as the authors do.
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
        if solver == "recursive":
            return Evaluator(design, partial(_recursive, design, discount, ridge))
        if method != "td":
            system = systems.bellman_residual(design, discount)
        elif lam:
            system = systems.watkins(design, discount, lam)
        else:
            system = systems.fixed_point(design, discount)
        standardised = Standardised(design) if l1 else None

        def evaluate(successors: tuple[Side, ...], _: np.ndarray) -> tuple[np.ndarray, int | None]:
            A, b = system(successors)
            A = systems.with_ridge(design, A, ridge)
            if standardised:
                return standardised.solve(A, b, l1_fixed_point, l1), None
            if solver == "pinv":
                return solvers.solve_as_authors(A, b)
            return systems.solve(design, A, b, design.squares + ridge)

        return Evaluator(design, evaluate, doubled)

    renew = (lambda policy: evaluation(resample(policy))) if resample else None
    first = evaluation(samples)
    return iterate(first, discount, max_iterations, initial, absolute=tolerance, renew=renew)


def _recursive(
    design: Design, discount: float, ridge: float, successors: tuple[Side, ...], _: np.ndarray
) -> tuple[np.ndarray, None]:
    return Inverse(design.size, ridge).add(design, successors[0], discount), None

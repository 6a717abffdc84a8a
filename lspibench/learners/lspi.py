"""Least-squares policy iteration (Lagoudakis and Parr 2003, 7)."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from ..common.arguments import NotNegative, Share, checked
from ..common.errors import InputError
from ..core.policy import Policy
from ..core.samples import Samples
from ..kernels import solvers
from . import systems
from .iteration import Evaluation, iterate
from .moments import Design, Side
from .recursive import Inverse

Iterations = Annotated[int, Field(ge=1, le=100_000)]


@checked
def lspi(
    samples: Any,
    basis: Any,
    discount: Share,
    ridge: NotNegative = 0.0,
    *,
    method: Literal["td", "br", "br-single"] = "td",
    model: bool = False,
    lam: Share = 0.0,
    solver: Literal["scaled", "pinv", "recursive"] = "scaled",
    tolerance: NotNegative = 0.0,
    max_iterations: Iterations = 20,
    initial: Any = None,
    resample: Callable[..., Any] | None = None,
) -> Policy:
    """Least-squares policy iteration.

    Parameters
    ----------
    samples, basis : `Samples` and a `Basis`
    ridge : added to the diagonal of the summed A. At 0, rescaling features does not change Q.
    method : the TD fixed point (LSTDQ), or the least Bellman residual from doubled samples ("br")
        or from single ones ("br-single", which is biased unless the domain is deterministic)
    model : take expectations over the successors from the domain's model
    lam : the decay of the traces of LSTDQ(lambda)
    solver : scale-free; the authors' pseudo-inverse rule; or Sherman-Morrison, which needs a ridge
    tolerance : also stop when the weights move by at most this in norm, as the authors do
    initial : the weights to start from. By default zeros.
    resample : `(policy) -> Samples`, the samples for the next iteration
    """
    if (lam and (model or method != "td")) or (solver == "recursive" and (lam or method != "td")):
        raise InputError(
            'lam and solver = "recursive" are for method = "td" and do not combine, and lam '
            "needs trajectories, not the model."
        )
    doubled = method == "br" or (model and method == "br-single")

    def evaluation(samples: Samples) -> Evaluation:
        design = Design(systems.expected(samples, doubled) if model else samples, basis)
        if solver == "recursive":
            return Evaluation(
                design,
                lambda sides, _: (
                    Inverse(design.size, ridge).add(design, sides[0], discount),
                    None,
                ),
            )
        if method != "td":
            system = systems.bellman_residual(design, discount)
        elif lam:
            system = systems.traced(design, discount, lam)
        else:
            system = systems.fixed_point(design, discount)
        solve = solvers.solve if solver == "scaled" else solvers.solve_as_authors

        def evaluate(successors: tuple[Side, ...], _: np.ndarray) -> tuple[np.ndarray, int]:
            A, b = system(successors)
            A.flat[:: design.size + 1] += ridge
            return solve(A, b, np.sqrt(np.diag(design.gram) + ridge))

        return Evaluation(design, evaluate, doubled)

    renew = (lambda policy: evaluation(resample(policy))) if resample else None
    first = evaluation(samples)
    return iterate(first, discount, max_iterations, initial, absolute=tolerance, renew=renew)

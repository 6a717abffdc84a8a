"""Lambda policy iteration, which spans fitted Q iteration and LSPI, and lspi-plus built on it."""

from typing import Any, Literal

import numpy as np

from ..common.arguments import NotNegative, Share, checked
from ..common.errors import InputError
from ..core.policy import Policy
from ..kernels import solvers
from . import systems
from .iteration import Evaluation, iterate
from .lspi import Iterations
from .moments import Design, Side
from .shrinkage import Shrinkage

_CONTRACTION = 0.85  # What one iteration of lspi-plus leaves of a fixed policy's error, at most.


@checked
def lambda_pi(
    samples: Any,
    basis: Any,
    discount: Share,
    lam: Share,
    ridge: NotNegative = 0.0,
    *,
    shrink: NotNegative | Literal["evidence"] = 0.0,
    mirror: bool = False,
    precision: NotNegative = 1e-4,
    max_iterations: Iterations = 200,
    initial: Any = None,
) -> Policy:
    """Least-squares lambda policy iteration (Thiery and Scherrer 2010).

    Each iteration solves for the share `lam` of the bootstrap, and takes the rest from the current
    weights. At 1 it is LSPI, and at 0 fitted Q iteration.

    Parameters
    ----------
    shrink : how strongly each action's weights are drawn to their mean over the actions, counted
        in samples; or "evidence", to let the data choose a strength for each feature
    mirror : add each sample's image under the domain's symmetry
    precision : stop when an iteration changes Q by less than this share of it
    """
    if mirror and getattr(samples, "symmetry", None) is None:
        raise InputError("mirror needs samples from a domain that declares a symmetry.")
    design = Design(systems.mirrored(samples) if mirror else samples, basis)
    system, adaptive = systems.fixed_point(design, discount), shrink == "evidence"
    shrinkage = Shrinkage(design, 1.0 if isinstance(shrink, str) else shrink) if shrink else None

    def evaluate(successors: tuple[Side, ...], weights: np.ndarray) -> tuple[np.ndarray, int]:
        A, b = system(successors)
        bootstrap = design.gram - A
        carried = bootstrap @ weights
        if shrinkage and adaptive and weights.any():
            shrinkage.adapt(weights, b + carried, discount)
        damped = (
            design.gram + ridge * np.eye(design.size) + (shrinkage.penalty() if shrinkage else 0)
        )
        return solvers.solve(
            damped - lam * bootstrap, b + (1 - lam) * carried, np.sqrt(np.diag(damped))
        )

    evaluation = Evaluation(design, evaluate, exact=lam == 1 and not adaptive)
    return iterate(evaluation, discount, max_iterations, initial, relative=precision)


@checked
def fitted_q(
    samples: Any,
    basis: Any,
    discount: Share,
    ridge: NotNegative = 0.0,
    max_iterations: Iterations = 200,
) -> Policy:
    """Linear fitted Q iteration: regress r + discount max Q(s') on the features, over and over."""
    return lambda_pi(samples, basis, discount, 0.0, ridge, max_iterations=max_iterations)


@checked
def lspi_plus(samples: Any, basis: Any, discount: Share, symmetry: bool = True) -> Policy:
    """The recommended learner: LSPI in damped steps, with what actions have in common pooled.

    It also learns from mirror images, if the samples declare a symmetry and `symmetry` is true.
    """
    # Then a fixed policy's error shrinks by discount (1 - lam) / (1 - discount lam) per iteration.
    lam = (discount - _CONTRACTION) / (discount * (1 - _CONTRACTION)) if discount else 0.0
    return lambda_pi(
        samples,
        basis,
        discount,
        min(max(lam, 0.5), 1.0),
        shrink=0.0 if getattr(basis, "n_actions", None) else "evidence",
        mirror=symmetry and getattr(samples, "symmetry", None) is not None,
        max_iterations=60,
    )

"""Learners. One for control is a function `(samples, basis, **settings) -> Policy`."""

from collections.abc import Callable
from typing import Any

import lazy_loader

from ..policies.policy import Policy
from .afterstates import afterstate_pi
from .backward import backward
from .behaviour import cloning
from .fitted_q import fitted_q
from .lspi import lspi
from .model_based import projected_q, projected_v
from .pessimistic import pessimistic
from .plus import lambda_pi, lspi_plus
from .q_learning import q_learning
from .recursive import RecursiveLSTDQ
from .regressors import extra_trees, fitted_q_sklearn
from .relevance import lspi_ard
from .traits import traits

# These are imported on first use, as in `lb.learners.prediction.lstd`.
__getattr__ = lazy_loader.attach(__name__, submodules=["prediction", "prediction_walk"])[0]

__all__ = [
    "RecursiveLSTDQ",
    "afterstate_pi",
    "backward",
    "cloning",
    "extra_trees",
    "fitted_q",
    "fitted_q_sklearn",
    "lambda_pi",
    "lspi",
    "lspi_ard",
    "lspi_plus",
    "pessimistic",
    "projected_q",
    "projected_v",
    "q_learning",
]

_ALL: list[Callable[..., Any]] = [
    lspi,
    lspi_plus,
    lambda_pi,
    afterstate_pi,
    fitted_q,
    q_learning,
    cloning,
    pessimistic,
    projected_q,
    projected_v,
    fitted_q_sklearn,
    backward,
    lspi_ard,
]

CATALOGUE: dict[str, Callable[..., Policy]] = {f.__name__: f for f in _ALL if traits(f).needs_basis}
WITHOUT_BASIS = {f.__name__: f for f in _ALL if not traits(f).needs_basis}

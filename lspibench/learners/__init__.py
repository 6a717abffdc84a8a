"""Learners. One for control is a function `(samples, basis, **settings) -> Policy`."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..core.policy import Policy
from .afterstates import afterstate_pi
from .fitted_q import fitted_q
from .lspi import lspi
from .model_based import projected_q, projected_v
from .plus import lambda_pi, lspi_plus
from .q_learning import on_prefixes, q_learning
from .recursive import RecursiveLSTDQ
from .regressors import extra_trees, fitted_q_sklearn, scikit_learn

__all__ = [
    "RecursiveLSTDQ",
    "afterstate_pi",
    "extra_trees",
    "fitted_q",
    "fitted_q_sklearn",
    "lambda_pi",
    "lspi",
    "lspi_plus",
    "projected_q",
    "projected_v",
    "q_learning",
]

CATALOGUE: dict[str, Callable[..., Policy]] = {
    f.__name__: f
    for f in (
        lspi,
        lspi_plus,
        lambda_pi,
        afterstate_pi,
        fitted_q,
        q_learning,
        projected_q,
        projected_v,
    )
}

WITHOUT_BASIS: dict[str, Callable[..., Any]] = {"fitted_q_sklearn": fitted_q_sklearn}

# The learners that need an optional package, each with the function that imports it.
EXTRAS: dict[Callable[..., Any], Callable[[], ModuleType]] = {fitted_q_sklearn: scikit_learn}

# The learners that can fit a set of samples and its prefixes at once, faster than one by one.
ON_PREFIXES: dict[Callable[..., Policy], Callable[..., list[Policy]]] = {q_learning: on_prefixes}

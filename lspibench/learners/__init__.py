"""Learners. One for control is a function `(samples, basis, **settings) -> Policy`."""

from collections.abc import Callable

from ..core.policy import Policy
from .afterstates import afterstate_pi
from .fitted_q import fitted_q
from .lspi import lspi
from .model_based import projected_q, projected_v
from .plus import lambda_pi, lspi_plus
from .q_learning import on_prefixes, q_learning
from .recursive import RecursiveLSTDQ

__all__ = [
    "RecursiveLSTDQ",
    "afterstate_pi",
    "fitted_q",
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

# The learners that can fit a set of samples and its prefixes at once, faster than one by one.
ON_PREFIXES: dict[Callable[..., Policy], Callable[..., list[Policy]]] = {q_learning: on_prefixes}

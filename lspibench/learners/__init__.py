"""Learners. One for control is a function `(samples, basis, **settings) -> Policy`."""

from collections.abc import Callable

from ..data.policy import Policy
from .lspi import lspi
from .model_based import projected_q, projected_v
from .q_learning import q_learning
from .recursive import RecursiveLSTDQ

__all__ = ["RecursiveLSTDQ", "lspi", "projected_q", "projected_v", "q_learning"]

CATALOGUE: dict[str, Callable[..., Policy]] = {
    f.__name__: f for f in (lspi, q_learning, projected_q, projected_v)
}

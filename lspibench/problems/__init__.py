"""Problems of policy evaluation: finite ones with a model, and those on any `Domain`.

An entry of the catalogue is a function `(rng, **settings)`, written as a user's own would be.
"""

from collections.abc import Callable

from ..exact.problems import Problem, baird, boyan, garnet_problem
from .domain import DomainProblem
from .linear_cartpole import linear_cartpole
from .noisy_chain import noisy_chain

__all__ = [
    "DomainProblem",
    "Problem",
    "baird",
    "boyan",
    "garnet_problem",
    "linear_cartpole",
    "noisy_chain",
]

AnyProblem = Problem | DomainProblem

CATALOGUE: dict[str, Callable[..., AnyProblem]] = {
    "boyan": boyan,
    "baird": baird,
    "garnet": garnet_problem,
    "linear_cartpole": linear_cartpole,
    "noisy_chain": noisy_chain,
}

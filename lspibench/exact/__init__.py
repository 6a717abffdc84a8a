"""What a model gives exactly: values, projections, their guarantees, and policy iteration."""

from ..core.mdp import MDP, greedy, stationary
from .guarantees import (
    Guarantee,
    kolter,
    munos,
    tsitsiklis_van_roy,
    williams_baird,
    williams_baird_greedy,
)
from .iteration import Iteration, iterate, per_action, project_policy
from .projection import Projection, project
from .random_problems import garnet

__all__ = [
    "MDP",
    "Guarantee",
    "Iteration",
    "Projection",
    "garnet",
    "greedy",
    "iterate",
    "kolter",
    "munos",
    "per_action",
    "project",
    "project_policy",
    "stationary",
    "tsitsiklis_van_roy",
    "williams_baird",
    "williams_baird_greedy",
]

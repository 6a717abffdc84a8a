"""Control problems. Each is a function of its settings, written as a user's own would be."""

from collections.abc import Callable
from typing import Any

import lazy_loader

from .acrobot import acrobot
from .bicycle import bicycle
from .car_on_hill import car_on_hill
from .cartpole import cartpole
from .chain import chain
from .environments import gymnasium
from .hiv import hiv
from .inventory import inventory
from .maintenance import maintenance
from .mountain_car import mountain_car
from .pendulum import pendulum
from .tetris import tetris
from .trials import prompts, treatment

# These are imported on first use, as in `lb.domains.registration.DomainEnv`.
__getattr__ = lazy_loader.attach(__name__, submodules=["registration"])[0]

CATALOGUE: dict[str, Callable[..., Any]] = {
    f.__name__: f
    for f in (
        bicycle,
        pendulum,
        chain,
        cartpole,
        mountain_car,
        acrobot,
        car_on_hill,
        hiv,
        inventory,
        maintenance,
        treatment,
        prompts,
        tetris,
        gymnasium,
    )
}

__all__ = [
    "acrobot",
    "bicycle",
    "car_on_hill",
    "cartpole",
    "chain",
    "gymnasium",
    "hiv",
    "inventory",
    "maintenance",
    "mountain_car",
    "pendulum",
    "prompts",
    "tetris",
    "treatment",
]

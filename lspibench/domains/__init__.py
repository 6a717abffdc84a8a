"""Control problems. Each is a function of its settings, written as a user's own would be."""

from collections.abc import Callable
from typing import Any

from .acrobot import acrobot
from .bicycle import bicycle
from .cartpole import cartpole
from .chain import chain
from .environments import gymnasium
from .mountain_car import mountain_car
from .pendulum import pendulum
from .tetris import tetris

CATALOGUE: dict[str, Callable[..., Any]] = {
    f.__name__: f
    for f in (bicycle, pendulum, chain, cartpole, mountain_car, acrobot, tetris, gymnasium)
}

__all__ = [
    "acrobot",
    "bicycle",
    "cartpole",
    "chain",
    "gymnasium",
    "mountain_car",
    "pendulum",
    "tetris",
]

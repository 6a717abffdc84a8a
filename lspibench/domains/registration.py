"""Our domains as Gymnasium environments. Importing this module registers them."""

from typing import Any

import gymnasium as gym
import numpy as np

from ..core.simulator import State
from . import CATALOGUE
from .domain import Domain


class DomainEnv(gym.Env):
    """A domain as a Gymnasium environment, stepped in plain Python.

    Parameters
    ----------
    domain
        A `Domain`, or the name of a built-in one.
    render_mode
        Always None, as nothing is drawn.
    settings
        Those of the built-in domain.
    """

    def __init__(self, domain: Domain | str, render_mode: None = None, **settings: Any) -> None:
        self.domain = CATALOGUE[domain](**settings) if isinstance(domain, str) else domain
        self.action_space = gym.spaces.Discrete(self.domain.n_actions)
        # A domain's bounds only scale bases: a last state may lie outside them.
        largest, shape = float(np.finfo(np.float32).max), (len(self.domain.state_names),)
        self.observation_space = gym.spaces.Box(-largest, largest, shape, np.float64)
        self.state: State = ()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        """`options={"sampling": True}` starts as a sampled episode does."""
        super().reset(seed=seed)
        sampling = bool(options and options.get("sampling"))
        self.state = self.domain.start(self._noise(), sampling=sampling)
        return np.array(self.state), self._info(False)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, Any]:
        if not self.action_space.contains(action):
            raise gym.error.InvalidAction(f"{action!r} is not in {self.action_space}.")
        if not self.domain.legal_flags(self.state)[action]:
            raise gym.error.InvalidAction(f"{action!r} is not legal in the state {self.state}.")
        self.state, reward, terminated = self.domain.advance(self.state, int(action), self._noise())
        return np.array(self.state), reward, terminated, False, self._info(terminated)

    def _info(self, terminated: bool) -> dict[str, Any]:
        if not self.domain.masked:
            return {}
        none = np.zeros(self.domain.n_actions)
        legal = none if terminated else self.domain.legal_flags(self.state)
        return {"action_mask": legal.astype(np.int8)}

    def _noise(self) -> State:
        return tuple(self.np_random.random(self.domain.draws).tolist())


for _name in ("bicycle", "pendulum", "chain"):
    gym.register(
        f"lspibench/{_name.title()}-v0",
        f"{__name__}:DomainEnv",
        max_episode_steps=CATALOGUE[_name]().horizon,
        kwargs={"domain": _name},
    )

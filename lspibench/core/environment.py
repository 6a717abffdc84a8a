"""A Gymnasium environment as a domain, stepped by Gymnasium itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..common.arguments import checked
from ..common.errors import InputError
from .domain import Simulator, State

_UNBOUNDED = 1e30  # Some environments spell infinity as the largest float32.


@dataclass(frozen=True, eq=False)
class Environment(Simulator):
    """`make()` gives a new environment, whose actions count from `first_action`."""

    make: Callable[[], Any]
    n_actions: int
    first_action: int
    examples: list[State]
    classes: list[type]  # The environment's and its wrappers', so that an edit to one is seen.


def as_state(observation: Any) -> np.ndarray:
    """An observation as a flat array of its own."""
    if isinstance(observation, tuple):
        return np.concatenate([as_state(part) for part in observation])
    return np.array(observation, float, ndmin=1)


@checked
def gymnasium(id: str | Callable[..., Any], options: dict[str, Any] | None = None) -> Environment:
    """Any Gymnasium environment with discrete actions. `options` go to `gymnasium.make`.

    In Python, `id` may also be a function or class that makes the environment.
    """
    try:
        import gymnasium as gym
    except ImportError:
        raise InputError(
            "Gymnasium is not installed. Install lspibench with its extra: "
            'pip install ".[gymnasium]" in its folder.'
        ) from None
    from ..domains import registration  # noqa: F401 (so that our own ids are known)

    # The specification reaches workers on which the user's environment was never registered.
    try:
        with gym.make(id, **options or {}) if isinstance(id, str) else id(**options or {}) as env:
            spec, actions, observations = env.spec, env.action_space, env.observation_space
            first, layers = env.reset(seed=0)[0], [env]
            while isinstance(layers[-1], gym.Wrapper):
                layers.append(layers[-1].env)
    except (gym.error.Error, ImportError, TypeError) as error:
        raise InputError(
            f"Cannot make the environment {id!r}: {str(error)[:300]} "
            "`gymnasium.pprint_registry()` lists the ids."
        ) from None
    if not isinstance(actions, gym.spaces.Discrete):
        raise InputError(
            f"{id} has the actions {actions}, but LSPI needs discrete ones. Wrap it in a "
            "gymnasium.ActionWrapper that maps a Discrete space onto a few of them."
        )
    bounds = _bounds(observations)
    return Environment(
        lambda: gym.make(spec or id) if isinstance(id, str) else id(**options or {}),
        int(actions.n),
        int(actions.start),
        [tuple(as_state(first).tolist())],
        [type(layer) for layer in layers],
        state_names=tuple(f"state_{i}" for i in range(len(bounds))),
        bounds=bounds.tolist() if (np.abs(bounds) < _UNBOUNDED).all() else None,
        horizon=getattr(spec, "max_episode_steps", None) or Simulator.horizon,
    )


def _bounds(space: Any) -> np.ndarray:
    """A (low, high) for each number of an observation."""
    from gymnasium import spaces

    match space:
        case spaces.Discrete():
            return np.array([(space.start, space.start + space.n - 1)], float)
        case spaces.MultiDiscrete() if space.nvec.ndim == 1:
            return np.column_stack([space.start, space.start + space.nvec - 1]).astype(float)
        case spaces.Box() if len(space.shape) <= 1:
            return np.column_stack([space.low, space.high]).astype(float)
        case spaces.Tuple():
            return np.vstack([_bounds(part) for part in space])
    raise InputError(
        f"The observations are {space!s:.80}, but a linear basis needs a few numbers, not an "
        "image or a structure. Wrap the environment in a gymnasium.ObservationWrapper that "
        "extracts them."
    )

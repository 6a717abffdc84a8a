"""Any Gymnasium environment as a domain."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ..common import limits
from ..common.arguments import checked
from ..common.errors import InputError
from ..core.forms import Form
from ..core.simulator import Environment, Simulator

_UNBOUNDED = 1e30  # Some environments spell infinity as the largest float32.


@checked
def gymnasium(id: str | Callable[..., Any], options: dict[str, Any] | None = None) -> Environment:
    """Any Gymnasium environment with discrete actions.

    Parameters
    ----------
    id
        Its name. In Python it may also be a function or class that makes the environment.
    options
        Keywords for `gymnasium.make`, or for that function.
    """
    try:
        import gymnasium as gym
    except ImportError:
        raise InputError(
            "Gymnasium is not installed. Install lspibench with its extra: "
            'pip install ".[gymnasium]" in its folder.'
        ) from None
    from . import registration  # noqa: F401 (so that our own ids are known)

    try:
        with gym.make(id, **options or {}) if isinstance(id, str) else id(**options or {}) as env:
            spec, actions, observations = env.spec, env.action_space, env.observation_space
            first, info = env.reset(seed=0)
            classes, limit = [type(layer) for layer in _layers(env)], _lift_time_limit(env)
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

    def make() -> Any:
        # The specification reaches workers on which the user's environment was never registered.
        env = gym.make(spec or id) if isinstance(id, str) else id(**options or {})
        _lift_time_limit(env)
        return env

    parts = list(_parts(observations))
    bounds = np.vstack([_bounds(part) for part in parts])
    limits.check(len(bounds), limits.VARIABLES, "numbers in an observation", "Extract fewer.")
    flatten = partial(_flatten, _layout(observations))
    return Environment(
        make,
        flatten,
        range(int(actions.start), int(actions.start) + int(actions.n)),
        "action_mask" in info,
        Form(whole=True) if all(part.dtype.kind in "biu" for part in parts) else None,
        [tuple(flatten(first).tolist())],
        classes,
        state_names=tuple(f"state_{i}" for i in range(len(bounds))),
        bounds=bounds.tolist() if (np.abs(bounds) < _UNBOUNDED).all() else None,
        horizon=limit or Simulator.horizon,
    )


def _layers(env: Any) -> Iterator[Any]:
    from gymnasium import Wrapper

    yield env
    if isinstance(env, Wrapper):
        yield from _layers(env.env)


def _lift_time_limit(env: Any) -> int | None:
    """Remove the environment's time limit, so that `horizon` alone decides. Returns what it was."""
    from gymnasium.wrappers import TimeLimit

    found = []
    for layer in _layers(env):
        if isinstance(layer, TimeLimit):
            # The wrapper has no public way to change its limit, and a user's function made it.
            found.append(layer._max_episode_steps)
            layer._max_episode_steps = limits.HORIZON + 1
    return min(found, default=None)


def _layout(space: Any) -> Any:
    """The keys or positions of a structured observation, each with its own layout, or None."""
    from gymnasium import spaces

    match space:
        case spaces.Dict():
            return [(key, _layout(part)) for key, part in space.spaces.items()]
        case spaces.Tuple():
            return [(index, _layout(part)) for index, part in enumerate(space.spaces)]
    return None


def _parts(space: Any) -> Iterator[Any]:
    if (layout := _layout(space)) is None:
        yield space
    for key, _ in layout or ():
        yield from _parts(space[key])


def _flatten(layout: Any, observation: Any) -> np.ndarray:
    """An observation as a flat array of its own, in the order of its space."""
    if layout is None:
        return np.array(observation, float).ravel()
    return np.concatenate([_flatten(inner, observation[key]) for key, inner in layout])


def _bounds(space: Any) -> np.ndarray:
    """A (low, high) for each number of an observation that has no parts."""
    from gymnasium import spaces

    low: Any
    high: Any
    match space:
        case spaces.Discrete():
            low, high = int(space.start), int(space.start) + int(space.n) - 1
        case spaces.MultiDiscrete():
            low, high = space.start, space.start + space.nvec - 1
        case spaces.MultiBinary():
            low, high = np.zeros(space.shape), np.ones(space.shape)
        case spaces.Box() if len(space.shape) <= 2 and math.prod(space.shape) <= limits.VARIABLES:
            low, high = space.low, space.high
        case _:
            raise InputError(
                f"The observations are {space!s:.80}, but a linear basis needs a few numbers, not "
                "an image or a text. Wrap the environment in a gymnasium.ObservationWrapper that "
                "extracts them."
            )
    return np.column_stack([np.ravel(low), np.ravel(high)]).astype(float)

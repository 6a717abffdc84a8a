"""The mountain car of Moore (1990), as Gymnasium's MountainCar-v0 has it."""

from ..core.simulator import State, Transition
from ..math import clip, sincos_fast
from .domain import Domain, between

WALL, GOAL, END, TOP_SPEED, FORCE, GRAVITY = -1.2, 0.5, 0.6, 0.07, 0.001, 0.0025


def mountain_car() -> Domain:
    """Rock a weak car out of a valley: reverse, coast or forward. Each step costs 1."""
    return Domain(
        _reset,
        _step,
        n_actions=3,
        draws=1,
        state_names=("position", "velocity"),
        bounds=((WALL, GOAL), (-TOP_SPEED, TOP_SPEED)),
        horizon=200,
        longer_is_better=False,
        return_bounds=lambda horizon: (-horizon, 0),
    )


def _reset(u: State) -> State:
    return between(-0.6, -0.4, u[0]), 0.0


def _step(state: State, action: int, u: State) -> Transition:
    position, velocity = state
    velocity += (action - 1) * FORCE - GRAVITY * sincos_fast(3 * position)[1]
    velocity = clip(velocity, -TOP_SPEED, TOP_SPEED)
    position = clip(position + velocity, WALL, END)
    velocity = 0.0 if (position == WALL) & (velocity < 0) else velocity
    return (position, velocity), -1.0, (position >= GOAL) & (velocity >= 0)

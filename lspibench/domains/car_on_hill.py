"""The car on the hill of Ernst, Geurts and Wehenkel (2005)."""

import math

from ..core.metrics import Metric
from ..core.simulator import Measure, State, Transition
from ..math import runge_kutta
from .domain import Domain

FORCE, GRAVITY, DT, TOP_SPEED = 4.0, 9.81, 0.1, 3.0
SUBSTEPS = 100  # The curvature jumps at position 0, and a step across it converges slowly.


def car_on_hill() -> Domain:
    """Push a car left or right. Over the top pays 1; off the left edge or too fast costs 1."""
    integrate = runge_kutta(_derivative, DT, SUBSTEPS)

    def step(state: State, action: int, u: State) -> Transition:
        position, speed = integrate(state, FORCE if action == 1 else -FORCE)
        lost = (position < -1) | (abs(speed) > TOP_SPEED)
        over = position > 1
        reward = -1.0 if lost else 1.0 if over else 0.0
        return (position, speed), reward, lost | over

    success = Metric("Share of rollouts that reach the top", (0, 1), "higher")
    return Domain(
        lambda u: (-0.5, 0.0),
        step,
        n_actions=2,
        state_names=("position", "speed"),
        bounds=((-1.0, 1.0), (-TOP_SPEED, TOP_SPEED)),
        horizon=1000,
        return_bounds=lambda horizon: (-1, 1),
        measures={"success": Measure(lambda scores: scores.returns > 0, success)},
    )


def _derivative(state: State, force: float) -> State:
    """The hill's height is p^2 + p left of p = 0, and p / sqrt(1 + 5 p^2) right of it."""
    position, speed = state
    flattening = 1 / (1 + 5 * position**2)
    slope = 2 * position + 1 if position < 0 else flattening * math.sqrt(flattening)
    curvature = 2.0 if position < 0 else -15 * position * slope * flattening
    return speed, (force - GRAVITY * slope - speed**2 * slope * curvature) / (1 + slope**2)

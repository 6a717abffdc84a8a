"""The inverted pendulum on a cart (Lagoudakis and Parr 2003, 9.2)."""

import math
from typing import Literal

from ..common.arguments import NotNegative, checked
from ..core.metrics import Metric
from ..core.simulator import Measure, State, Transition
from ..core.symmetry import Symmetry
from ..jit.primitives import fma
from ..math import runge_kutta, sincos_fast
from .domain import Domain, between

GRAVITY, POLE_MASS, CART_MASS, LENGTH, DT = 9.8, 2.0, 8.0, 0.5, 0.1
FORCE, NOISE = 50.0, 10.0
ALPHA = 1 / (POLE_MASS + CART_MASS)

_SUCCESS = Measure(
    lambda scores: ~scores.terminated, Metric("Share of rollouts that last", (0, 1), "higher")
)


@checked
def pendulum(noise: Literal["uniform", "gaussian"] = "uniform", start: NotNegative = 0.2) -> Domain:
    """Keep a pendulum above the horizontal with forces of -50, 0 and +50 N.

    Parameters
    ----------
    noise
        The paper's "uniform" noise of up to 10 N, or the "gaussian" noise of its authors' program,
        with a standard deviation of 10 N.
    start
        The angle and its rate begin uniformly within plus or minus this.
    """
    disturbance = _uniform if noise == "uniform" else _gaussian
    integrate = runge_kutta(_derivative, DT)

    def reset(u: State) -> State:
        return between(-start, start, u[0]), between(-start, start, u[1])

    def step(state: State, action: int, u: State) -> Transition:
        force = -FORCE if action == 0 else FORCE if action == 2 else 0.0
        following = integrate(state, force + disturbance(u))
        fallen = abs(following[0]) > math.pi / 2
        return following, -1.0 if fallen else 0.0, fallen

    return Domain(
        reset,
        step,
        n_actions=3,
        draws=2,
        state_names=("theta", "theta_dot"),
        bounds=((-math.pi / 2, math.pi / 2), (-6.0, 6.0)),
        horizon=3000,
        longer_is_better=True,
        return_bounds=lambda horizon: (-1, 0),
        measures={"success": _SUCCESS},
        symmetry=Symmetry(_mirror, (2, 1, 0), None if noise == "uniform" else _half_turn),
    )


def _derivative(state: State, force: float) -> State:
    theta, rate = state
    sine, cosine = sincos_fast(theta)
    push = fma(POLE_MASS * LENGTH * rate * rate, sine, force)
    inertia = fma(-ALPHA * POLE_MASS * LENGTH * cosine, cosine, 4 / 3 * LENGTH)
    return rate, fma(-ALPHA * cosine, push, GRAVITY * sine) / inertia


def _uniform(u: State) -> float:
    return between(-NOISE, NOISE, u[0])


def _gaussian(u: State) -> float:
    """The Box-Muller transform."""
    return NOISE * math.sqrt(-2 * math.log(1 - u[1])) * sincos_fast(math.tau * u[0])[1]


def _mirror(state: State) -> State:
    return -state[0], -state[1]


def _half_turn(u: State) -> State:
    return (u[0] + 0.5) % 1, u[1]

"""The cart and pole of Barto, Sutton and Anderson (1983), as Gymnasium's CartPole-v1 has it."""

import math

from ..core.simulator import State, Transition
from ..core.symmetry import Symmetry
from ..jit.primitives import fma
from ..math import sincos_fast
from .domain import Domain, between

GRAVITY, CART_MASS, POLE_MASS, HALF_LENGTH, FORCE, DT = 9.8, 1.0, 0.1, 0.5, 10.0, 0.02
MASS = CART_MASS + POLE_MASS
LEVER = POLE_MASS * HALF_LENGTH / MASS
TRACK, FALL = 2.4, 12 * 2 * math.pi / 360


def cartpole() -> Domain:
    """Push a cart left or right to keep its pole upright. Each step pays 1."""
    return Domain(
        _reset,
        _step,
        n_actions=2,
        draws=4,
        state_names=("x", "x_dot", "theta", "theta_dot"),
        bounds=((-TRACK, TRACK), (-3.0, 3.0), (-0.21, 0.21), (-3.5, 3.5)),
        horizon=500,
        longer_is_better=True,
        return_bounds=lambda horizon: (0, horizon),
        symmetry=Symmetry(lambda s: (-s[0], -s[1], -s[2], -s[3]), (1, 0)),
    )


def _nudge(u: float) -> float:
    return between(-0.05, 0.05, u)


def _reset(u: State) -> State:
    return _nudge(u[0]), _nudge(u[1]), _nudge(u[2]), _nudge(u[3])


def _step(state: State, action: int, u: State) -> Transition:
    x, x_dot, theta, theta_dot = state
    sine, cosine = sincos_fast(theta)
    push = fma(LEVER * theta_dot * theta_dot, sine, FORCE / MASS if action else -FORCE / MASS)
    inertia = fma(-LEVER * cosine, cosine, 4 / 3 * HALF_LENGTH)
    theta_ddot = fma(GRAVITY, sine, -cosine * push) / inertia
    x_ddot = fma(-LEVER * cosine, theta_ddot, push)
    x, theta = fma(DT, x_dot, x), fma(DT, theta_dot, theta)
    following = x, fma(DT, x_ddot, x_dot), theta, fma(DT, theta_ddot, theta_dot)
    return following, 1.0, (abs(x) > TRACK) | (abs(theta) > FALL)

"""Balancing and riding a bicycle (Randlov and Alstrom 1998; Lagoudakis and Parr 2003, 9.3).

theta is the handlebar's angle, omega the lean, psi the angle to the goal and dist the distance to
it. B = (xb, yb) and F = (xf, yf) are where the tyres touch the ground. docs/models.md has the
equations; here directions are unit vectors, which spares the inverse trigonometry.
"""

import math
from typing import Literal

import numpy as np

from ..common.arguments import NotNegative, checked
from ..core.metrics import NON_NEGATIVE, Metric
from ..core.simulator import Measure, State, Transition
from ..core.symmetry import Symmetry
from ..jit.primitives import fma, horner
from ..math import clip, sincos_fast, sincos_near
from .domain import Domain, between

DT, SPEED, GRAVITY = 0.01, 10 / 3.6, 9.82
HEIGHT, RIDER_HEIGHT, WHEELBASE, FRONT_TO_CENTRE, RADIUS = 0.94, 0.3, 1.11, 0.66, 0.34
FRAME_MASS, RIDER_MASS, TYRE_MASS = 15.0, 60.0, 1.7
MASS = FRAME_MASS + RIDER_MASS
ROLL_INERTIA = 13 / 3 * FRAME_MASS * HEIGHT**2 + RIDER_MASS * (HEIGHT + RIDER_HEIGHT) ** 2
TYRE_INERTIA = TYRE_MASS * RADIUS**2
SPIN, STRIDE = SPEED / RADIUS, SPEED * DT
HANDLEBAR_LIMIT, FALL, STRAIGHT = 1.3963, math.pi / 15, 1 / 9999999
GOAL, GOAL_RADIUS = 1000.0, 10.0
TORQUE, SHIFT, NOISE = 2.0, 0.02, 0.02
STATE_NAMES = ("theta", "theta_dot", "omega", "omega_dot", "psi", "dist", "xb", "yb", "xf", "yf")

_OFFSET_SQUARED = (WHEELBASE - FRONT_TO_CENTRE) ** 2  # From the back tyre to the centre.

# Exact to rounding for the arguments that they get: slopes up to 0.043 and sines up to 0.072.
_ARCTANGENT = (1 / 9, -1 / 7, 1 / 5, -1 / 3, 1.0)
_COSINE_OF_SINE = (-7 / 256, -5 / 128, -1 / 16, -1 / 8, -1 / 2, 1.0)

# Paths bend by the sign of the heading, which a reflection keeps. docs/lspi-plus.md measures it.
_ASYMMETRY = 1e-2

_MEASURES = {
    "success": Measure(
        lambda scores: np.isfinite(scores.tracked[1]),
        Metric("Share of rides that reach the goal", (0, 1), "higher"),
    ),
    "closest": Measure(
        lambda scores: scores.tracked[0],
        Metric("Closest distance to the goal (m)", NON_NEGATIVE, "lower"),
    ),
    "arrival": Measure(
        lambda scores: np.where(np.isfinite(scores.tracked[1]), scores.tracked[1], np.nan),
        Metric("Steps to the goal, where reached", NON_NEGATIVE, "lower"),
    ),
}


@checked
def bicycle(
    actions: Literal[5, 9] = 5,
    angle: Literal["pseudo", "radians"] = "pseudo",
    lean: NotNegative = FALL**-2,
) -> Domain:
    """Ride a bicycle to a goal 1 km away, starting at a right angle to it.

    Parameters
    ----------
    actions
        Torque or a shift of the rider (5), or both (9).
    angle
        The angle to the goal is the cosine "pseudo" angle of the authors' program, or the paper's
        "radians".
    lean
        The weight of the reward for leaning less.
    """
    controls = _five_controls if actions == 5 else _nine_controls
    angle_to_goal = _pseudo_angle if angle == "pseudo" else _radian_angle

    def placed(pose: State, xb: float, yb: float, xf: float, yf: float) -> State:
        beyond = _squared(GOAL - xf, yf) - GOAL_RADIUS * GOAL_RADIUS
        dist = math.sqrt(0.0 if beyond < 0 else beyond)
        return pose + (angle_to_goal(xb, yb, xf, yf), dist, xb, yb, xf, yf)  # noqa: RUF005

    def heading(pose: State, direction: float) -> State:
        sine, cosine = sincos_fast(direction)
        return placed(pose, 0.0, 0.0, WHEELBASE * cosine, WHEELBASE * sine)

    def reset(u: State) -> State:
        return heading((0.0, 0.0, 0.0, 0.0), math.pi / 2)

    def sampling_reset(u: State) -> State:
        pose = (
            between(-math.pi / 100, math.pi / 100, u[0]),
            between(-0.1, 0.1, u[1]),
            between(-math.pi / 1200, math.pi / 1200, u[2]),
            between(-0.05, 0.05, u[3]),
        )
        return heading(pose, between(-math.pi, math.pi, u[4]))

    def step(state: State, action: int, u: State) -> Transition:
        theta, _, omega, _, _, dist, xb, yb, xf, yf = state
        torque, shift = controls(action)
        # The signed curvatures of the paths of the front tyre, the back tyre and the centre.
        sine, cosine = sincos_near(theta)
        front = sine * (1 / WHEELBASE)
        back = front / cosine
        centre = back / math.sqrt(fma(_OFFSET_SQUARED * back, back, 1.0))
        turning = fma(TYRE_MASS * RADIUS, front + back, MASS * HEIGHT * centre)
        pose = _balance(state, torque, fma(2 * NOISE, u[0], shift - NOISE), turning)
        front, back = (STRAIGHT, STRAIGHT) if theta == 0 else (abs(front), abs(back))
        xb, yb, xf, yf = _roll(xb, yb, xf, yf, pose[0], front, back)
        following = placed(pose, xb, yb, xf, yf)
        crashed = abs(pose[2]) > FALL
        progress = 0.0 if crashed else 0.01 * (dist - following[5])
        return following, fma(lean, omega * omega - pose[2] * pose[2], progress), crashed

    return Domain(
        reset,
        step,
        n_actions=actions,
        draws=5,
        sampling_reset=sampling_reset,
        state_names=STATE_NAMES,
        horizon=72_000,
        longer_is_better=True,
        tracked=(math.inf, math.inf),
        track=_track,
        measures=_MEASURES,
        symmetry=Symmetry(
            _mirror, (2, 1, 0, 4, 3) if actions == 5 else range(8, -1, -1), tolerance=_ASYMMETRY
        ),
    )


def _five_controls(action: int) -> tuple[float, float]:
    torque = TORQUE if action == 3 else -TORQUE if action == 4 else 0.0
    return torque, -SHIFT if action == 0 else SHIFT if action == 2 else 0.0


def _nine_controls(action: int) -> tuple[float, float]:
    row = -1.0 if action < 3 else 0.0 if action < 6 else 1.0
    return TORQUE * row, SHIFT * (action - 4 - 3 * row)


def _balance(state: State, torque: float, shift: float, turning: float) -> State:
    """The next theta, omega and their rates."""
    theta, theta_dot, omega, omega_dot = state[:4]
    slope = shift * (1 / HEIGHT)
    sine, cosine = sincos_near(fma(slope, horner(slope * slope, _ARCTANGENT), omega))
    sideways = fma(TYRE_INERTIA * SPIN, theta_dot, SPEED * SPEED * turning)
    toppling = fma(MASS * HEIGHT * GRAVITY, sine, -cosine * sideways)
    steering = fma(-1.5 * TYRE_INERTIA * SPIN, omega_dot, torque)
    theta_dot = fma(DT / (0.5 * TYRE_INERTIA), steering, theta_dot)
    omega_dot = fma(DT / ROLL_INERTIA, toppling, omega_dot)
    theta = clip(fma(DT, theta_dot, theta), -HANDLEBAR_LIMIT, HANDLEBAR_LIMIT)
    return theta, theta_dot, fma(DT, omega_dot, omega), omega_dot


def _roll(
    xb: float, yb: float, xf: float, yf: float, theta: float, front: float, back: float
) -> State:
    """Move both tyres one stride, then pull the back one to a wheelbase behind the front one."""
    scale = STRIDE / math.sqrt(_squared(xf - xb, yf - yb))
    bx, by = (xf - xb) * scale, (yf - yb) * scale
    sine, cosine = sincos_near(theta)
    fx, fy = _rotate(bx, by, sine, cosine)
    # The model bends each path by the sign of its heading from +y, not by the steering.
    back_side = 1.0 if (bx == 0) & (by < 0) else _sign(-bx)
    front_side = _sign(-fx) if by > 0 else back_side
    xf, yf = _chord(xf, yf, fx, fy, front_side * front)
    xb, yb = _chord(xb, yb, bx, by, back_side * back)
    span = math.sqrt(_squared(xf - xb, yf - yb))
    pull = (WHEELBASE - span) / span if abs(span - WHEELBASE) > 0.001 else 0.0
    return fma(xb - xf, pull, xb), fma(yb - yf, pull, yb), xf, yf


def _chord(x: float, y: float, dx: float, dy: float, curvature: float) -> tuple[float, float]:
    """The end of an arc that sets out along (dx, dy)."""
    sine = STRIDE / 2 * curvature
    dx, dy = _rotate(dx, dy, sine, horner(sine * sine, _COSINE_OF_SINE))
    return x + dx, y + dy


def _pseudo_angle(xb: float, yb: float, xf: float, yf: float) -> float:
    along, across = _rotate(xf - xb, yf - yb, yf, GOAL - xf)
    gap = along / (WHEELBASE * math.sqrt(_squared(GOAL - xf, yf))) - 1
    return gap if across >= 0 else abs(gap)


def _radian_angle(xb: float, yb: float, xf: float, yf: float) -> float:
    along, across = _rotate(xf - xb, yf - yb, yb, GOAL - xb)
    return math.atan2(across, along)


def _track(tracked: State, state: State, t: float) -> State:
    """The closest distance, and the first step at the goal."""
    closest, arrival = tracked
    dist = state[5]
    return dist if dist < closest else closest, t if (dist == 0) & (t < arrival) else arrival


def _mirror(state: State) -> State:
    """The reflection in the line from the start to the goal."""
    theta, theta_dot, omega, omega_dot, psi, dist, xb, yb, xf, yf = state
    return -theta, -theta_dot, -omega, -omega_dot, -psi, dist, xb, -yb, xf, -yf


def _rotate(x: float, y: float, sine: float, cosine: float) -> tuple[float, float]:
    return fma(x, cosine, -y * sine), fma(x, sine, y * cosine)


def _squared(x: float, y: float) -> float:
    return fma(x, x, y * y)


def _sign(x: float) -> float:
    return 1.0 if x > 0 else -1.0 if x < 0 else 0.0

"""The acrobot of Sutton and Barto's book, as Gymnasium's Acrobot-v1 has it.

The state is Gymnasium's observation, so that a policy learnt on either runs on the other.
"""

import math

from ..common.arguments import NotNegative, checked
from ..core.simulator import State, Transition
from ..core.symmetry import Symmetry
from ..math import clip, runge_kutta, sincos_fast
from .domain import Domain, between

# Both links are alike.
GRAVITY, MASS, LENGTH, TO_CENTRE, INERTIA, DT = 9.8, 1.0, 1.0, 0.5, 1.0, 0.2
TOP_SPEED_1, TOP_SPEED_2 = 4 * math.pi, 9 * math.pi
_START = (0.1, 0.1, 0.1, 0.1)

Spread = tuple[NotNegative, NotNegative, NotNegative, NotNegative]


@checked
def acrobot(sampling_start: Spread = _START) -> Domain:
    """Swing a two-link arm's tip above the bar, with a torque of -1, 0 or +1 at the elbow.

    Parameters
    ----------
    sampling_start
        Sampled episodes begin with the two angles and the two speeds within plus or minus these
        four numbers.
    """
    integrate = runge_kutta(_derivative, DT)

    def step(state: State, action: int, u: State) -> Transition:
        angles = math.atan2(state[1], state[0]), math.atan2(state[3], state[2])
        following = _observe(integrate(angles + state[4:], action - 1.0))
        cos1, sin1, cos2, sin2 = following[:4]
        raised = sin1 * sin2 - cos1 * cos2 - cos1 > 1.0
        return following, 0.0 if raised else -1.0, raised

    return Domain(
        lambda u: _start(_START, u),
        step,
        n_actions=3,
        draws=4,
        sampling_reset=lambda u: _start(sampling_start, u),
        state_names=("cos1", "sin1", "cos2", "sin2", "speed1", "speed2"),
        bounds=(*[(-1.0, 1.0)] * 4, (-TOP_SPEED_1, TOP_SPEED_1), (-TOP_SPEED_2, TOP_SPEED_2)),
        horizon=500,
        longer_is_better=False,
        return_bounds=lambda horizon: (-horizon, 0),
        symmetry=Symmetry(lambda s: (s[0], -s[1], s[2], -s[3], -s[4], -s[5]), (2, 1, 0)),
    )


def _start(spread: State, u: State) -> State:
    a, b, c, d = spread
    return _observe(
        (between(-a, a, u[0]), between(-b, b, u[1]), between(-c, c, u[2]), between(-d, d, u[3]))
    )


def _observe(joints: State) -> State:
    (sin1, cos1), (sin2, cos2) = sincos_fast(joints[0]), sincos_fast(joints[1])
    speed1 = clip(joints[2], -TOP_SPEED_1, TOP_SPEED_1)
    return cos1, sin1, cos2, sin2, speed1, clip(joints[3], -TOP_SPEED_2, TOP_SPEED_2)


def _derivative(joints: State, torque: float) -> State:
    angle1, angle2, speed1, speed2 = joints
    (sin1, cos1), (sin2, cos2) = sincos_fast(angle1), sincos_fast(angle2)
    link, coupling = MASS * TO_CENTRE**2 + INERTIA, MASS * LENGTH * TO_CENTRE
    d1 = 2 * link + MASS * LENGTH**2 + 2 * coupling * cos2
    d2 = link + coupling * cos2
    phi2 = MASS * TO_CENTRE * GRAVITY * (sin1 * cos2 + cos1 * sin2)
    phi1 = MASS * (TO_CENTRE + LENGTH) * GRAVITY * sin1 + phi2
    phi1 -= coupling * sin2 * speed2 * (speed2 + 2 * speed1)
    turn2 = (torque + d2 / d1 * phi1 - coupling * speed1**2 * sin2 - phi2) / (link - d2 / d1 * d2)
    return speed1, speed2, -(d2 * turn2 + phi1) / d1, turn2

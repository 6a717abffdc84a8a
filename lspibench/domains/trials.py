"""Two problems of the kind that clinical trials log: much noise, and covariates that do little."""

import math

from ..core.simulator import State, Transition
from ..math import normal
from .domain import Domain

STAGES = 3


def treatment() -> Domain:
    """Treat (action 1) or not at each of three stages. Only the final outcome is rewarded."""
    names = ("stage", "severity", "marker_0", "marker_1", "marker_2", "age", "lab_0", "lab_1")
    bounds = ((0.0, float(STAGES)), *[(-4.0, 4.0)] * 7)
    return Domain(_admit, _treat, n_actions=2, draws=7, state_names=names, bounds=bounds, horizon=3)


def prompts() -> Domain:
    """Send a prompt (action 1) or not, as in a mobile-health trial that goes on without end."""
    return Domain(
        _enrol,
        _prompt,
        n_actions=2,
        draws=6,
        state_names=("activity", "mood", "context_0", "context_1", "context_2", "context_3"),
        bounds=[(-4.0, 4.0)] * 6,
        horizon=100,
        continuing=True,
    )


def _drift(x: float, memory: float, u: float) -> float:
    """One step of a standard normal variable that has this autocorrelation."""
    return memory * x + math.sqrt(1 - memory * memory) * normal(u)


def _admit(u: State) -> State:
    return (
        0.0,
        normal(u[0]),
        normal(u[1]),
        normal(u[2]),
        normal(u[3]),
        normal(u[4]),
        normal(u[5]),
        normal(u[6]),
    )


def _treat(state: State, action: int, u: State) -> Transition:
    stage, severity, first, second, third, age, lab_0, lab_1 = state
    # Another marker decides who benefits at each stage, and the last does so in no linear way.
    benefit = 0.2 + 0.8 * first if stage == 0 else -0.7 * second if stage == 1 else abs(third) - 0.8
    severity = _drift(severity, 0.8, u[0]) - (action - 0.5) * benefit
    following = (
        stage + 1,
        severity,
        _drift(first, 0.8, u[1]),
        _drift(second, 0.8, u[2]),
        _drift(third, 0.8, u[3]),
        age,
        _drift(lab_0, 0.8, u[4]),
        _drift(lab_1, 0.8, u[5]),
    )
    is_last = stage == STAGES - 1
    return following, 5 - severity - 0.5 * age + 0.5 * normal(u[6]) if is_last else 0.0, is_last


def _enrol(u: State) -> State:
    return normal(u[0]), normal(u[1]), normal(u[2]), normal(u[3]), normal(u[4]), normal(u[5])


def _prompt(state: State, action: int, u: State) -> Transition:
    sign = 2.0 * action - 1
    activity = 0.75 * sign * state[0] + 0.5 * normal(u[0])
    mood = -0.75 * sign * state[1] + 0.5 * normal(u[1])
    following = (
        activity,
        mood,
        _drift(state[2], 0.5, u[2]),
        _drift(state[3], 0.5, u[3]),
        _drift(state[4], 0.5, u[4]),
        _drift(state[5], 0.5, u[5]),
    )
    return following, 2 * activity + mood - 0.25 * sign, False

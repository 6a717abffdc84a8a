"""Deciding when to service or replace a machine that wears out."""

from ..common.arguments import NotNegative, checked
from ..core.simulator import State, Transition
from ..math import clip, exponential, normal
from .domain import Domain, between

RUN, SERVICE, REPLACE = range(3)
REVENUE = 2.0  # Of a new machine, for a week at full load.
WEAR_RATE, HAZARD = 0.12, 0.5
# The load is an autoregression around a half, with this memory and this noise in each step.
MEMORY, SHOCK = 0.7, 0.2


@checked
def maintenance(
    service: NotNegative = 0.5, replacement: NotNegative = 2.5, breakdown: NotNegative = 10.0
) -> Domain:
    """Each week run a machine (action 0), or stop to halve its wear (1) or to replace it (2).

    Parameters
    ----------
    service, replacement
        What those actions cost, beside the week's revenue.
    breakdown
        What a breakdown costs. The machine is then as good as new.
    """

    def reset(u: State) -> State:
        return between(0.0, 0.5, u[0]), u[1]

    def step(state: State, action: int, u: State) -> Transition:
        wear, load = state
        if action == SERVICE:
            wear, reward = wear / 2, -service
        elif action == REPLACE:
            wear, reward = 0.0, -replacement
        elif u[0] < HAZARD * wear**3:
            wear, reward = 0.0, -breakdown
        else:
            reward = REVENUE * load * (1 - wear / 2)
            wear = min(wear + WEAR_RATE * load * exponential(u[1]), 1.0)
        load = clip(0.5 + MEMORY * (load - 0.5) + SHOCK * normal(u[2]), 0.0, 1.0)
        return (wear, load), reward, False

    worst = max(service, replacement, breakdown)
    return Domain(
        reset,
        step,
        n_actions=3,
        draws=3,
        state_names=("wear", "load"),
        bounds=((0.0, 1.0), (0.0, 1.0)),
        horizon=100,
        continuing=True,
        return_bounds=lambda horizon: (-worst * horizon, REVENUE * horizon),
    )

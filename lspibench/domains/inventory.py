"""Ordering stock for a shop whose demand is random."""

import math

from ..common.arguments import Count, NotNegative, checked
from ..common.errors import InputError
from ..core.simulator import State, Transition
from ..math import clip, normal, poisson
from .domain import Domain, between

CASE, MOST_CASES = 5, 4
PRICE, UNIT_COST = 4.0, 2.0
LOWEST_FORECAST, USUAL_FORECAST, HIGHEST_FORECAST = 2.0, 6.0, 14.0
# The logarithm of the forecast is an autoregression, with this memory and this noise in each step.
MEMORY, SHOCK = 0.8, 0.18


@checked
def inventory(
    capacity: Count = 30, delivery: NotNegative = 8.0, holding: NotNegative = 0.25
) -> Domain:
    """Order 0 to 4 cases of five units each day. An order is legal only if it fits on the shelf.

    Parameters
    ----------
    capacity
        How many units the shelf holds.
    delivery
        The fixed cost of any order.
    holding
        The cost of keeping one unit overnight.
    """
    if capacity < CASE:
        raise InputError(f"capacity must be at least {CASE}, to hold one case.")

    def reset(u: State) -> State:
        return float(math.floor((capacity + 1) * u[0])), between(4.0, 8.0, u[1])

    def legal(state: State, action: int) -> bool:
        return (action == 0) | (state[0] + CASE * action <= capacity)

    def step(state: State, action: int, u: State) -> Transition:
        stock, forecast = state[0] + CASE * action, state[1]
        sold = min(stock, float(poisson(u[0], forecast)))
        ordering = UNIT_COST * CASE * action + (delivery if action > 0 else 0.0)
        reward = PRICE * sold - ordering - holding * (stock - sold)
        level = MEMORY * math.log(forecast / USUAL_FORECAST) + SHOCK * normal(u[1])
        forecast = clip(USUAL_FORECAST * math.exp(level), LOWEST_FORECAST, HIGHEST_FORECAST)
        return (stock - sold, forecast), reward, False

    return Domain(
        reset,
        step,
        n_actions=MOST_CASES + 1,
        draws=2,
        legal=legal,
        state_names=("stock", "forecast"),
        bounds=((0.0, float(capacity)), (LOWEST_FORECAST, HIGHEST_FORECAST)),
        horizon=100,
        continuing=True,
    )

"""The chain walk (Lagoudakis and Parr 2003, 9.1)."""

import math

import numpy as np

from ..common import limits
from ..common.arguments import Count, Share, checked
from ..common.errors import InputError
from ..core.mdp import MDP
from ..core.simulator import State, Transition
from ..core.symmetry import Symmetry
from ..math import clip
from .domain import Domain


@checked
def chain(states: Count = 4, rewarded: list[Count] | None = None, slip: Share = 0.1) -> Domain:
    """Walk left (action 0) or right along states numbered from 1, between two walls.

    Parameters
    ----------
    states
        How many there are.
    rewarded
        Leaving one of these states pays 1. By default they are the paper's: 2 and 3 of 4, 10 and 41
        of 50, and otherwise both ends.
    slip
        The probability that a move goes the opposite way.
    """
    limits.check(states, limits.STATES, "states", "Lower states.")
    if rewarded is None:
        rewarded = {4: [2, 3], 50: [10, 41]}.get(states, [1, states])
    if max(rewarded, default=1) > states:
        raise InputError(f"rewarded holds {max(rewarded)}, but the states are 1 to {states}.")
    numbers = np.arange(1, states + 1)
    rewards = np.isin(numbers, rewarded).astype(float)

    def reset(u: State) -> State:
        return (1.0 + math.floor(states * u[0]),)

    def step(state: State, action: int, u: State) -> Transition:
        here = clip(state[0], 1.0, float(states))
        move = 1.0 if (action == 1) != (u[0] < slip) else -1.0
        return (clip(here + move, 1.0, float(states)),), rewards[int(here) - 1], False

    transitions, here = np.zeros((states, 2, states)), numbers - 1
    for action, move in enumerate((-1, 1)):
        transitions[here, action, np.clip(here + move, 0, states - 1)] += 1 - slip
        transitions[here, action, np.clip(here - move, 0, states - 1)] += slip
    mirror = Symmetry(lambda state: (states + 1 - state[0],), (1, 0))
    return Domain(
        reset,
        step,
        n_actions=2,
        draws=1,
        state_names=("state",),
        bounds=((1.0, float(states)),),
        horizon=100,
        continuing=True,
        model=MDP(transitions, np.column_stack([rewards, rewards]), numbers),
        symmetry=mirror if (rewards == rewards[::-1]).all() else None,
    )

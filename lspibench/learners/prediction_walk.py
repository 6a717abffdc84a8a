"""Samples for policy evaluation: one walk of a problem's behaviour policy."""

from typing import NamedTuple

import numpy as np

from ..common import limits
from ..common.errors import InputError
from ..common.streams import Purpose, Seed, keys, uniform
from ..exact.problems import Problem
from ..jit import kernel


class Walk(NamedTuple):
    """Transitions in order, whose states are rows of `features`.

    `ratios` are the target's probability of each action over the behaviour's. `second_states` and
    `second_ratios` come from a second action and successor, drawn independently from the same
    state. The features of a terminal state are zero.
    """

    features: np.ndarray
    discount: float
    first_weights: np.ndarray
    states: np.ndarray
    rewards: np.ndarray
    next_states: np.ndarray
    ratios: np.ndarray
    second_states: np.ndarray
    second_ratios: np.ndarray


def walk(problem: Problem, steps: int, seed: Seed = 0) -> Walk:
    """Follow the behaviour policy for `steps` steps. A shorter walk is a prefix of a longer one."""
    check_steps(steps)
    # A whole outcome (action, successor) is drawn at once.
    outcomes = problem.behaviour[..., None] * problem.mdp.transitions
    drawn = np.empty((5, steps), np.int32)
    key = keys(seed, Purpose.SAMPLING, 1)[0]
    outcomes = outcomes.reshape(len(outcomes), -1)
    _walk(_cumulative(problem.start), _cumulative(outcomes), problem.live, key, drawn)
    states, actions, next_states, second_actions, second_states = drawn
    ratios = problem.target / np.where(problem.behaviour > 0, problem.behaviour, 1.0)
    return Walk(
        np.ascontiguousarray(problem.features),
        problem.discount,
        problem.first_weights,
        states,
        problem.mdp.rewards[states, actions],
        next_states,
        ratios[states, actions],
        second_states,
        ratios[states, second_actions],
    )


def check_steps(steps: int) -> None:
    """Refuse a walk that is empty or too long."""
    if not isinstance(steps, int | np.integer) or steps < 1:
        raise InputError(f"steps must be a whole number, 1 or more, not {steps!r}.")
    limits.check(steps, limits.SAMPLES, "samples", "Lower the size.")


def _cumulative(shares: np.ndarray) -> np.ndarray:
    """Running sums that end at exactly 1, so that no draw falls past them."""
    sums = shares.cumsum(axis=-1)
    return np.ascontiguousarray(sums / sums[..., -1:])


def _pick(cumulative: np.ndarray, draw: float) -> int:
    """The first entry above `draw`. Arithmetic spares a mispredicted branch per halving."""
    low, size = 0, len(cumulative)
    while size > 1:
        half = size // 2
        low += half * (cumulative[low + half - 1] <= draw)
        size -= half
    return low


@kernel
def _walk(
    start: np.ndarray, outcomes: np.ndarray, live: np.ndarray, key: np.uint64, out: np.ndarray
) -> None:
    state = 0
    for t in range(out.shape[1]):
        if t == 0 or not live[state]:
            state = _pick(start, uniform(key, 3 * t))
        out[0, t] = state
        out[1, t], out[2, t] = divmod(_pick(outcomes[state], uniform(key, 3 * t + 1)), len(live))
        out[3, t], out[4, t] = divmod(_pick(outcomes[state], uniform(key, 3 * t + 2)), len(live))
        state = out[2, t]

"""Weighted per-decision importance sampling, alone and as the correction of a critic.

With the weight w of an episode after step t, normalised over the episodes, the weighted doubly
robust estimate (Thomas and Brunskill 2016) is

    mean V(start) + sum over t of discount^t sum over episodes of w (r + discount V(s') - Q(s, a)).

With Q = V = 0 it is weighted per-decision importance sampling (Precup, Sutton and Singh 2000).
"""

import numpy as np
import pandas as pd

from ..common.errors import InputError
from .acting import Act
from .behaviour import probabilities
from .evidence import Evidence
from .linear import Critic
from .values import UNDISCOUNTED_STEPS, Valuation, margin

_REMAINDER, _MOST_STEPS = 1e-6, 100_000
_FEWEST_EPISODES = 5  # Steps at which the weights amount to fewer are outside the data.
_LARGEST_LOG = 300.0


def importance_estimate(log: Evidence, act: Act, critic: Critic | None = None) -> Valuation:
    """Reweight the log's episodes as if `act` had chosen their actions."""
    if log.walks:
        raise InputError(
            f"Importance sampling compares episodes, and the log has only {len(log.firsts)}. "
            "Use the default method."
        )
    samples, returns = log.samples, log.returns
    steps = min(returns.steps(_REMAINDER, _MOST_STEPS), log.runs.step.max() + 1)
    rows, episode, step = (column[log.runs.step < steps] for column in log.runs)
    last = np.append(step[1:] == 0, True)

    agrees = act(samples.states[rows], log.legal(rows)) == samples.actions[rows]
    ratios = pd.DataFrame({"log": -np.log(probabilities(log)[rows]), "differs": ~agrees})
    so_far = ratios.groupby(episode).cumsum()
    weight = np.exp(so_far["log"].to_numpy().clip(max=_LARGEST_LOG)) * (so_far["differs"] == 0)
    first_weight = samples.counts(log.firsts)
    weight = weight.to_numpy() * first_weight[episode]

    def over_episodes(values: np.ndarray) -> np.ndarray:
        """A sum for each step, in which an episode that is over keeps its last value."""
        over = np.bincount(step[last] + 1, values[last], steps + 1)[:steps].cumsum()
        return np.bincount(step, values, steps) + over

    total = np.maximum(over_episodes(weight), 1e-150)
    share, discounts = weight / total[step], returns.discount ** np.arange(steps + 1)
    gains = samples.rewards[rows] if critic is None else critic.errors[rows]
    by_step = np.bincount(step, share * gains, steps)
    at_starts = np.zeros(len(first_weight)) if critic is None else critic.at_starts
    start_value = np.average(at_starts, weights=first_weight)

    # The evidence ends where few episodes still follow the policy, and where episodes were cut.
    effective = total**2 / np.maximum(over_episodes(weight**2), 1e-200)
    end = int(np.argmax(np.append(effective < _FEWEST_EPISODES, True)))
    ending, ended = share * last * (step < end), samples.terminated[rows]
    cut = ending * ~ended * ((returns.discount < 1) | (step + 1 < UNDISCOUNTED_STEPS))
    ongoing = share * ~last * (step == end - 1) if end else np.ones(1)
    outside = cut @ discounts[step + 1] + discounts[end] * ongoing.sum()
    value = start_value + discounts[:steps] @ by_step
    if critic is None:
        cases = discounts[:end] @ by_step[:end] + outside * returns.cases
    else:  # The critic has filled in what lies outside, and may be wrong by the whole range.
        cases = value + outside * (np.array([returns.worst, value, returns.best]) - value)

    # Each episode's influence on the ratios of sums, for the delta method.
    by_step[end:] = 0
    later = np.append((discounts[:steps] * by_step / total)[::-1].cumsum()[::-1], 0)
    each = discounts[step] * share * (gains - by_step[step]) * (step < end)
    influence = np.bincount(episode, each - last * weight * later[step + 1])
    influence += first_weight / first_weight.sum() * (at_starts - start_value)
    fewest = effective[:end].min(initial=len(first_weight))
    room = margin(influence @ influence, fewest - 1) + returns.stake(value) / len(first_weight)
    return returns.estimate(cases, room, outside)

"""Weighted per-decision importance sampling (Precup, Sutton and Singh 2000).

With w the product of an episode's ratios up to step t, normalised over the episodes, the estimate
is the sum over t of discount^t times the sum over episodes of w r.
"""

import numpy as np

from ..common.errors import InputError
from ..jit import kernel
from .inference import Scores
from .target import Target
from .values import UNDISCOUNTED_STEPS

_REMAINDER, _MOST_STEPS = 1e-6, 100_000
_FEWEST_EPISODES = 5  # Steps at which the weights of the running episodes amount to fewer are lost.
_LARGEST_WEIGHT = 1e130  # Its square is still finite.


def weighted_importance(target: Target) -> Scores:
    """Reweight the log's episodes as if the policy had chosen their actions."""
    log, samples, returns = target.log, target.log.plain, target.log.returns
    if log.walks and returns.discount:
        raise InputError(
            "Importance sampling values the starts of five or more episodes, and not all states "
            f"of {len(log.firsts):,}. Use the default method."
        )
    firsts, sizes = log.starts, np.ones_like(log.starts) if log.walks else log.episodes.unbroken
    steps = min(returns.steps(_REMAINDER, _MOST_STEPS), int(sizes.max()))
    sizes, sums = np.minimum(sizes, steps), np.zeros((3, steps))
    weights, last = np.zeros(len(samples)), samples.counts(firsts)
    _weigh(firsts, sizes, target.ratios, samples.rewards, weights, last, sums)
    running, squares, earned = sums

    # An episode that is over keeps its last weight in each later total, but is no evidence there.
    over = np.bincount(sizes, last, steps + 1)
    total = np.maximum(running + over[:-1].cumsum(), 1e-150)
    effective = running**2 / np.maximum(squares, 1e-200)
    end = int(np.argmax(np.append(effective < _FEWEST_EPISODES, True)))
    discounts, counted = returns.discount ** np.arange(steps + 1), np.arange(steps) < end
    means = earned / total * counted

    # The evidence ends where few episodes still follow the policy, and where episodes were cut.
    cut = np.bincount(sizes - 1, last * ~samples.terminated[firsts + sizes - 1], steps) / total
    cut *= counted & ((returns.discount < 1) | (np.arange(steps) + 1 < UNDISCOUNTED_STEPS))
    ongoing = max(running[end - 1] - over[end], 0) / total[end - 1] if 0 < end < steps else not end
    outside = float(cut @ discounts[1:] + discounts[end] * ongoing)
    # What lies outside is guessed to be worth as much as the start.
    value = discounts[:steps] @ means / (1 - outside) if outside < 1 - 1e-9 else returns.neutral
    value = np.clip(value, returns.worst, returns.best)

    # Each row's influence on the ratios of sums, for the delta method.
    factors = discounts[:steps] / total * counted
    later = np.append((factors * means)[::-1].cumsum()[::-1], 0)
    _influence(firsts, sizes, samples.rewards, means, factors, later, weights)
    totals = np.add.reduceat(weights, log.group_firsts)
    rare = returns.stake(np.array(value)) / len(firsts)
    scores = Scores(value + len(totals) * (totals - totals.mean()), below=rare, above=rare)
    return scores.leaving(outside, log)


@kernel
def _weigh(
    firsts: np.ndarray,
    sizes: np.ndarray,
    ratios: np.ndarray,
    rewards: np.ndarray,
    weights: np.ndarray,
    last: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Write each row's weight, and turn each episode's own weight into that of its `last` row.

    For each step, `sums` gets those of the weights, of their squares and of the weighted rewards.
    """
    for episode in range(len(firsts)):
        weight = last[episode]
        for step in range(sizes[episode]):
            row = firsts[episode] + step
            weights[row] = weight = min(weight * ratios[row], _LARGEST_WEIGHT)
            sums[0, step] += weight
            sums[1, step] += weight * weight
            sums[2, step] += weight * rewards[row]
        last[episode] = weight


@kernel
def _influence(
    firsts: np.ndarray,
    sizes: np.ndarray,
    rewards: np.ndarray,
    means: np.ndarray,
    factors: np.ndarray,
    later: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Turn each row's weight into its influence. A last row also dilutes the `later` steps."""
    for episode in range(len(firsts)):
        for step in range(sizes[episode]):
            row = firsts[episode] + step
            dilution = later[step + 1] if step + 1 == sizes[episode] else 0.0
            weights[row] *= factors[step] * (rewards[row] - means[step]) - dilution

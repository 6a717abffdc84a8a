"""Weighted per-decision importance sampling (Precup, Sutton and Singh 2000).

With w the product of an episode's ratios up to step t, normalised over the episodes, the estimate
is the sum over t of discount^t times the sum over episodes of w r.
"""

import numpy as np
import pandas as pd

from ..common.errors import InputError
from .inference import Scores
from .target import Target
from .values import UNDISCOUNTED_STEPS

_REMAINDER, _MOST_STEPS = 1e-6, 100_000
_FEWEST_EPISODES = 5  # Steps at which the weights of the running episodes amount to fewer are lost.
_LARGEST_LOG = 300.0


def weighted_importance(target: Target) -> Scores:
    """Reweight the log's episodes as if the policy had chosen their actions."""
    log, samples, returns = target.log, target.samples, target.log.returns
    if log.walks and returns.discount:
        raise InputError(
            "Importance sampling values the starts of five or more episodes, and not all states "
            f"of {len(log.firsts):,}. Use the default method."
        )
    steps = min(returns.steps(_REMAINDER, _MOST_STEPS), log.runs.step.max() + 1)
    rows, episode, step = (column[log.runs.step < steps] for column in log.runs)
    if log.walks:  # At discount 0, every row is an episode of one decision.
        rows, episode, step, steps = log.starts, log.starts, 0 * log.starts, 1
    last, ratios = np.append(step[1:] == 0, True), target.ratios[rows]
    each = pd.DataFrame({"log": np.log(np.where(ratios > 0, ratios, 1)), "differs": ratios == 0})
    so_far = each.groupby(episode).cumsum()
    weight = np.exp(so_far["log"].to_numpy().clip(max=_LARGEST_LOG)) * (so_far["differs"] == 0)
    weight = weight.to_numpy() * samples.counts(log.starts)[episode]

    # An episode that is over keeps its last weight in each later total, but is no evidence there.
    running = np.bincount(step, weight, steps)
    total = running + np.bincount(step[last] + 1, weight[last], steps + 1)[:steps].cumsum()
    total = np.maximum(total, 1e-150)
    effective = running**2 / np.maximum(np.bincount(step, weight**2, steps), 1e-200)
    end = int(np.argmax(np.append(effective < _FEWEST_EPISODES, True)))
    share, discounts = weight / total[step], returns.discount ** np.arange(steps + 1)
    by_step = np.bincount(step, share * samples.rewards[rows] * (step < end), steps)

    # The evidence ends where few episodes still follow the policy, and where episodes were cut.
    cut = share * last * (step < end) * ~samples.terminated[rows]
    cut *= (returns.discount < 1) | (step + 1 < UNDISCOUNTED_STEPS)
    ongoing = share @ (~last & (step == end - 1)) if end else 1.0
    outside = float(cut @ discounts[step + 1] + discounts[end] * ongoing)
    # What lies outside is guessed to be worth as much as the start.
    value = discounts[:steps] @ by_step / (1 - outside) if outside < 1 - 1e-9 else returns.neutral

    # Each row's influence on the ratios of sums, for the delta method.
    later = np.append((discounts[:steps] * by_step / total)[::-1].cumsum()[::-1], 0)
    own = discounts[step] * share * (samples.rewards[rows] - by_step[step]) * (step < end)
    influence = np.bincount(rows, own - last * weight * later[step + 1], len(samples))
    at_starts = np.full(len(log.starts), np.clip(value, returns.worst, returns.best))
    rare = returns.stake(at_starts) / len(at_starts)
    scores = Scores.of(log, log.starts, at_starts, influence - influence.mean())
    return scores.widened(rare, rare).leaving(outside, log)

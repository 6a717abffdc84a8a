"""The value of a policy from rollouts that are stitched together out of a log's transitions."""

from typing import NamedTuple

import numpy as np

from .acting import Act
from .evidence import Evidence
from .inference import Scores
from .neighbours import LOST, Neighbours, Parts
from .target import Target
from .values import UNDISCOUNTED_STEPS, Returns

MODEL_ROWS = 100_000  # A larger log is modelled by a random part.
_REMAINDER, _MOST_STEPS = 1e-3, 5000
_PILOT = 24  # Rollouts that show how long one is.
_BUDGET, _PER_ROW = 50_000, 6  # Steps for all rollouts. A small log's own error needs fewer.
_FEWEST, _MOST = 96, 12_000  # Rollouts.
_DEALS, _PARTS = 3, 4  # The log is dealt into so many parts, so many times.
_WHOLE = 0.01  # Episodes are whole if their cuts leave out at most this share of a value.


class Rollouts(NamedTuple):
    """`rewards` has a row per step. The rest are numbers of steps, infinite if it never happens."""

    rewards: np.ndarray
    left: np.ndarray  # Until the rollout first left the data.
    lost: np.ndarray  # Until it was too far out to go on, or out of time.

    def outside(self, returns: Returns) -> np.ndarray:
        return _weight(returns.discount, self.left)

    def values(self, returns: Returns) -> np.ndarray:
        """Each rollout's return, in three columns: at worst, as a guess, and at best."""
        # The average of an expert says nothing about the states that the expert avoids.
        guess = min(returns.neutral, (returns.worst + returns.best) / 2)
        cases = (self.left, returns.worst), (self.lost, guess), (self.left, returns.best)
        steps = np.arange(len(self.rewards))[:, None]
        discounted = returns.discount**steps * self.rewards
        columns = [
            np.sum(discounted, axis=0, where=steps < end) + _weight(returns.discount, end) * rest
            for end, rest in cases
        ]
        return np.column_stack(columns)


def roll_out(
    log: Evidence,
    model: Neighbours,
    act: Act | None,
    starts: np.ndarray,
    steps: int,
    rng: np.random.Generator,
    parts: Parts = 0,
) -> Rollouts:
    """Follow `act`, or the behaviour in a merged model, from the states of the rows `starts`.

    Each rollout stays within its one of the model's `parts`.
    """
    states, legal = log.samples.states[starts], log.legal(starts)
    live, rewards, parts = np.arange(len(starts)), [], np.broadcast_to(parts, len(starts))
    left, lost = np.full((2, len(starts)), np.inf)
    for number in range(steps):
        actions = act(states, legal) if act else np.zeros(len(live))
        step = model.step(states, actions, parts[live], rng)
        leaving, too_far = live[step.gap > 1], step.gap > LOST
        left[leaving] = np.minimum(left[leaving], number)
        lost[live[too_far]] = number
        rewards.append(np.bincount(live, step.rewards, len(starts)))
        going = ~too_far & ~model.samples.terminated[step.rows]
        live, states = live[going], step.next_states.compress(going, axis=0)
        if legal is not None and model.samples.next_legal is not None:
            legal = model.samples.next_legal[step.rows[going]]
        if not len(live):
            break
    if log.returns.discount < 1:
        lost[live] = steps
    return Rollouts(np.array(rewards), np.minimum(left, lost), lost)


def draw_starts(log: Evidence, count: int, rng: np.random.Generator) -> np.ndarray:
    """Rows to start from: each as often as its weight asks, as nearly as `count` allows."""
    order = rng.permutation(log.starts)
    total = np.cumsum(log.samples.counts(order))
    marks = (np.arange(count) + rng.random()) * total[-1] / count
    return rng.permutation(order[np.searchsorted(total, marks)])


def stitched(target: Target) -> Scores:
    """The value of a policy, or of the behaviour, in the model of the log.

    The rollouts are repeated in models of a quarter of the rows. How those differ from each other
    shows the sampling error, and how they differ from the whole shows the bias of taking a
    neighbour for the state itself.
    """
    log, returns, rng = target.log, target.log.returns, target.rng()
    act = None if target.policy is None else target.acting.act
    if act is None and not log.walks and (cut := _cut_off(log)) <= _WHOLE:
        totals = log.episode_returns()
        rare = returns.stake(totals) / len(totals)
        return Scores.of(log, log.firsts, totals).widened(rare, rare).leaving(cut, log)

    def model_of(rows: np.ndarray, parts: Parts = 0) -> Neighbours:
        return Neighbours(log.samples[rows], log.categorical, rng, act is None, parts)

    rows, steps = log.some(MODEL_ROWS, rng), returns.steps(_REMAINDER, _MOST_STEPS)
    model = model_of(rows)
    length = len(roll_out(log, model, act, draw_starts(log, _PILOT, rng), steps, rng).rewards)
    budget = min(_BUDGET, _PER_ROW * len(rows))
    starts = draw_starts(log, int(np.clip(budget / length, _FEWEST, _MOST)), rng)
    rollouts = roll_out(log, model, act, starts, steps, rng)
    worst, values, best = rollouts.values(returns).T

    dealt = [part for _ in range(_DEALS) for part in log.split([1] * _PARTS, rng, rows)]
    numbers, each = np.arange(len(dealt)), len(starts) // (2 * _DEALS)
    smaller = model_of(np.concatenate(dealt), numbers.repeat([*map(len, dealt)]))
    again = np.arange(_DEALS * each).reshape(_DEALS, each).repeat(_PARTS, axis=0).ravel()
    repeated = roll_out(log, smaller, act, starts[again], steps, rng, numbers.repeat(each))
    quarters = repeated.values(returns)[:, 1].reshape(_DEALS, _PARTS, each).mean(axis=2)
    # Smoothing errs by the square of the distance to a neighbour, which goes as rows^(-1 / d).
    growth = _PARTS ** (2 / max(model.quantities.sum(), 2))
    bias = abs(quarters.mean() - values[again].mean()) / min(growth - 1, 1)
    # The rule of three, for outcomes too rare for the rollouts or for the log to show.
    rare = 3 / len(starts) + min(length, 1 / max(1 - returns.discount, 1 / steps)) / len(rows)
    room = bias + rare * returns.stake(values)
    # A policy that was learnt from this log may have been fitted to its luck. The rehearsal shows
    # by how much: it looks better in the model of its own rows than in that of the others.
    optimism = 0.0
    for rehearsal, held_out in target.rehearsals:
        seen, unseen = (
            roll_out(
                log,
                model_of(log.some(MODEL_ROWS, rng, part)),
                rehearsal.acting.act,
                starts,
                steps,
                rng,
            )
            .values(returns)[:, 1]
            .mean()
            for part in (log.without(held_out), held_out)
        )
        optimism = max(seen - unseen, 0.0)
    return Scores(
        Scores.of(log, starts, values, shares=np.ones(len(starts))).values,
        variance=quarters.var(axis=1, ddof=1).mean() / _PARTS,
        below=room + optimism + max(np.mean(values - worst), 0),
        above=room + max(np.mean(best - values), 0),
        outside=rollouts.outside(returns).mean(),
    )


def _cut_off(log: Evidence) -> float:
    """The share of the behaviour's value that lies after the ends of the logged episodes."""
    steps, discount = log.episodes.unbroken, log.returns.discount
    ended = log.episodes.terminated | (discount == 1) & (steps >= UNDISCOUNTED_STEPS)
    return float(np.average(~ended * discount**steps, weights=log.samples.counts(log.firsts)))


def _weight(discount: float, steps: np.ndarray) -> np.ndarray:
    """What the future counts after so many steps: nothing if they are infinite, even at 1."""
    return np.where(np.isfinite(steps), discount**steps, 0.0)

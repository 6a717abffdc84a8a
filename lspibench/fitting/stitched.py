"""The value of a policy from rollouts that are stitched together out of a log's transitions."""

from typing import NamedTuple

import numpy as np

from .acting import Act
from .evidence import Evidence
from .neighbours import LOST, Neighbours
from .values import Returns, Valuation, margin, margin_of_mean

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
        """Each rollout's return, with a column for each of `returns.cases`."""
        steps = np.arange(len(self.rewards))[:, None]
        discounted = returns.discount**steps * self.rewards
        columns = [
            np.sum(discounted, axis=0, where=steps < end) + _weight(returns.discount, end) * rest
            for end, rest in zip((self.left, self.lost, self.left), returns.cases, strict=True)
        ]
        return np.column_stack(columns)


def roll_out(
    model: Neighbours, act: Act | None, starts: np.ndarray, steps: int, rng: np.random.Generator
) -> Rollouts:
    """Follow `act`, or the behaviour in a merged model, from the states of the rows `starts`."""
    states, legal = model.log.samples.states[starts], model.log.legal(starts)
    live, rewards = np.arange(len(starts)), []
    left, lost = np.full((2, len(starts)), np.inf)
    for number in range(steps):
        step = model.step(states, act(states, legal) if act else np.zeros(len(live)), rng)
        leaving, too_far = live[step.gap > 1], step.gap > LOST
        left[leaving] = np.minimum(left[leaving], number)
        lost[live[too_far]] = number
        rewards.append(np.bincount(live, step.rewards, len(starts)))
        going = ~too_far & ~model.samples.terminated[step.rows]
        live, states = live[going], step.next_states[going]
        if legal is not None and model.samples.next_legal is not None:
            legal = model.samples.next_legal[step.rows[going]]
        if not len(live):
            break
    if model.log.returns.discount < 1:
        lost[live] = steps
    return Rollouts(np.array(rewards), np.minimum(left, lost), lost)


def draw_starts(log: Evidence, count: int, rng: np.random.Generator) -> np.ndarray:
    """Rows to start from: each as often as its weight asks, as nearly as `count` allows."""
    order = rng.permutation(log.starts)
    total = np.cumsum(log.samples.counts(order))
    marks = (np.arange(count) + rng.random()) * total[-1] / count
    return rng.permutation(order[np.searchsorted(total, marks)])


def stitched_estimate(
    log: Evidence, rows: np.ndarray, act: Act | None, rng: np.random.Generator
) -> Valuation:
    """The value of `act`, or of the behaviour, in the model of `rows`.

    The rollouts are repeated in models of a quarter of the rows. How those differ from each other
    shows the sampling error, and how they differ from the whole shows the bias of taking a
    neighbour for the state itself.
    """
    returns, rows = log.returns, log.some(MODEL_ROWS, rng, rows)
    model = Neighbours(log, rows, rng, merged=act is None)
    steps = returns.steps(_REMAINDER, _MOST_STEPS)
    length = len(roll_out(model, act, draw_starts(log, _PILOT, rng), steps, rng).rewards)
    budget = min(_BUDGET, _PER_ROW * len(rows))
    starts = draw_starts(log, int(np.clip(budget / length, _FEWEST, _MOST)), rng)
    rollouts = roll_out(model, act, starts, steps, rng)
    values = rollouts.values(returns)

    quarters = np.full((_DEALS, _PARTS), returns.neutral)
    repeated_starts = np.arange(_DEALS * (len(starts) // (2 * _DEALS)))
    for deal, some_starts in enumerate(np.split(starts[repeated_starts], _DEALS)):
        for number, part in enumerate(log.split([1] * _PARTS, rng, rows)):
            if len(part):
                smaller = Neighbours(log, part, rng, merged=act is None)
                repeated = roll_out(smaller, act, some_starts, steps, rng)
                quarters[deal, number] = repeated.values(returns)[:, 1].mean()
    of_sampling = margin(quarters.var(axis=1, ddof=1).mean() / _PARTS, _DEALS * (_PARTS - 1))
    # Smoothing errs by the square of the distance to a neighbour, which goes as rows^(-1 / d).
    growth = _PARTS ** (2 / max(model.quantities.sum(), 2))
    bias = abs(quarters.mean() - values[repeated_starts, 1].mean()) / min(growth - 1, 1)

    _, start, times = np.unique(starts, return_inverse=True, return_counts=True)
    by_start = np.column_stack([np.bincount(start, column) / times for column in values.T])
    of_starts = margin_of_mean(by_start, times)
    # The rule of three, for outcomes too rare for the rollouts or for the log to show.
    rare = 3 / len(starts) + min(length, 1 / max(1 - returns.discount, 1 / steps)) / len(rows)
    room = np.hypot(of_sampling, of_starts) + bias + rare * returns.stake(values[:, 1])
    return returns.estimate(values.mean(axis=0), room, rollouts.outside(returns).mean())


def behaviour_estimate(log: Evidence, rng: np.random.Generator) -> Valuation:
    """The mean return of the log's own episodes, or of stitched ones if those are cut short."""
    samples, returns, runs = log.samples, log.returns, log.runs
    last, weights = runs.last, samples.counts(log.firsts)
    cut = np.where(samples.terminated[runs.rows[last]], np.inf, runs.step[last] + 1)
    steps = returns.steps(_REMAINDER, _MOST_STEPS) if returns.discount == 1 else np.inf
    missing = _weight(returns.discount, np.where(cut < steps, cut, np.inf))
    outside = float(np.average(missing, weights=weights))
    if log.walks or outside > _WHOLE:
        return stitched_estimate(log, np.arange(len(samples)), None, rng)
    discounted = returns.discount**runs.step * samples.rewards[runs.rows] * (runs.step < steps)
    values = np.bincount(runs.episode, discounted)[:, None] + missing[:, None] * returns.cases
    room = margin_of_mean(values, weights) + returns.stake(values[:, 1]) / len(values)
    return returns.estimate(np.average(values, axis=0, weights=weights), room, outside)


def _weight(discount: float, steps: np.ndarray) -> np.ndarray:
    """What the future counts after so many steps: nothing if they are infinite, even at 1."""
    return np.where(np.isfinite(steps), discount**steps, 0.0)

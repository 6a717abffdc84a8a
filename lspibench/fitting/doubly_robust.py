"""The cross-fitted doubly robust value with marginal ratios (Kallus and Uehara 2020).

    value = mean V(start) + sum over rows of w (r + discount V(s') - Q(s, a))

Q is a *critic* that was learnt without the row's episode, and w is the row's share of the policy's
discounted visits. The error is the product of the errors of the two, so either may be rough.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..learners.propensity import MODELLED_ROWS
from ..learners.relevance import Learnt, Selection
from .evidence import Evidence
from .inference import Scores
from .target import Target
from .values import UNDISCOUNTED_STEPS

FOLDS = 5
# An action is unsupported where the behaviour takes it less often than the first of these, unless
# the log is so large that it would still hold the second number of such rows.
_LEAST_CHANCE, _FEWEST_ROWS = 0.005, 10
_ROWS_PER_CELL, _MOST_CELLS = 20, 300
_APART = 10.0  # The distance between two stages, where a variable that matters most spreads by 1.
_BALANCE_RIDGE = 10.0
_FEWEST_EPISODES = 1  # Weights that amount to fewer episodes of the policy are no evidence.
# The weights are rough, so the correction that they make to the critic may be off by this share.
_ROUGHNESS = 0.5
_CHUNK = 2**14
_UNMASKED: dict = dict.fromkeys(("legal", "next_legal", "second_legal", "probabilities"))


class _Rows(NamedTuple):
    """For each row: V(s), its TD error, the weight of that, and its weight outside the log."""

    values: np.ndarray
    errors: np.ndarray
    weights: np.ndarray
    outside: np.ndarray


def doubly_robust(target: Target) -> Scores:
    """The value of a policy, of those that each left out a fold, or of the behaviour."""
    log, samples = target.log, target.log.samples
    selection, behaviour = log.selection, log.behaviour
    if target.policy is None:
        are_whole = samples.terminated[log.runs.rows[log.runs.last]].all()
        if log.length and are_whole and not log.walks:  # They show their own returns.
            return Scores.of(log, log.firsts, log.episode_returns())
        # The behaviour is the only policy of a log in which all actions count as one.
        merged = replace(samples, actions=0 * samples.actions, action_labels=[0], **_UNMASKED)
        selection, behaviour = Selection(merged, log.returns.discount), np.ones((len(samples), 1))
    parts = target.rehearsals or [(target, rows) for rows in log.folds(FOLDS, target.rng())]
    found, typical = np.zeros((4, len(samples))), []
    for each, held_out in parts:
        here, there = (behaviour,) * 2 if each.policy is None else (each.chances, each.next_chances)
        critic = each.critic or selection.learn(log.without(held_out), there)
        rows = _weigh(log, selection, critic, here, there, behaviour)
        found[:, held_out] = np.array(rows)[:, held_out]
        typical.append(_typical(rows.weights))
    scores = _scores(log, _Rows(*found), is_learnt=bool(target.rehearsals))
    # A fold's held-out rows may by chance hold none of its weights, so all its rows count too.
    if max(_typical(_Rows(*found).weights), float(np.median(typical))) > 1 / _FEWEST_EPISODES:
        return scores.leaving(1.0, log)
    # Each fold helps to choose the other folds' policies. Where those differ, the choice follows
    # noise, and the folds' errors are correlated, which can double the variance.
    return scores.widened(variance=target.disagreement * scores.values.var() / len(scores.values))


def lstdq(target: Target) -> Scores:
    """The value by LSTDQ in the critic's features, with each row's influence on it."""
    log, samples = target.log, target.log.samples
    critic = log.selection.learn(np.arange(len(samples)), target.next_chances)
    rows = _weigh(log, log.selection, critic, target.chances, target.next_chances, log.behaviour)
    influence = rows.weights * rows.errors
    return Scores.of(log, log.starts, rows.values[log.starts], influence - influence.mean())


def _typical(weights: np.ndarray) -> float:
    """The typical weight of a row.

    The log holds as much evidence as 1 / this many episodes of the policy itself would.
    """
    return float(weights @ weights / (np.abs(weights).sum() or 1.0))


def _scores(log: Evidence, rows: _Rows, is_learnt: bool) -> Scores:
    corrections = rows.weights * rows.errors
    scores = Scores.of(log, log.starts, rows.values[log.starts], corrections)
    # By the rule of three, the log may have missed three rows as bad as the worst that it holds.
    unseen = 3 * _typical(rows.weights) * np.abs(rows.errors).max()
    bias = _ROUGHNESS * abs(corrections.sum())
    # For a fixed policy that is one more source of noise, with a margin of two standard errors. A
    # learnt one is drawn to thinly logged states that look too good, so its lower end falls too.
    scores = scores.widened(bias + is_learnt * unseen, bias, (unseen / 2) ** 2)
    return scores.leaving(rows.outside.sum(), log)


def _weigh(
    log: Evidence,
    selection: Selection,
    critic: Learnt,
    here: np.ndarray,
    there: np.ndarray,
    behaviour: np.ndarray,
) -> _Rows:
    """The terms of the value of a policy that has the chances `here` and in next states `there`."""
    samples, returns = selection.samples, log.returns
    taken = np.arange(len(samples)), samples.actions
    going = returns.discount * ~samples.terminated
    x, after = critic.q.basis(samples.states), critic.q.basis(samples.next_states)
    q, next_q = (
        (each @ critic.q.weights.T).clip(returns.worst, returns.best) for each in (x, after)
    )
    errors = samples.rewards + going * np.sum(there * next_q, axis=1) - q[taken]

    # Where the behaviour never takes the policy's action, the critic's guess ends the episode.
    least = min(_LEAST_CHANCE, 0.1 / samples.n_actions, _FEWEST_ROWS / min(len(x), MODELLED_ROWS))
    supported = here * (behaviour >= least)
    unseen = np.round(1 - supported.sum(axis=1), 9)
    chances = behaviour[taken] if samples.probabilities is None else samples.probabilities
    counts = samples.counts() / samples.counts().mean()
    ratios = counts * supported[taken] / chances.clip(1e-12)
    visits, endless = _visits(log, critic.relevance, ratios, counts * unseen, going)
    weights, outside = visits * ratios, visits * counts * unseen
    # The critic may have dropped a variable that matters a little, so every one is balanced.
    x = np.hstack([x, _scored(log, samples.states)])
    after = np.hstack([after, _scored(log, samples.next_states)])
    starts = np.average(x[log.starts], axis=0, weights=counts[log.starts]) - outside @ x
    if weights.any():
        weights = _balanced(weights, x, x - going[:, None] * after, starts, len(log.starts))
    return _Rows(
        np.sum(here * q, axis=1), errors * (ratios > 0), weights, outside + endless / len(x)
    )


def _scored(log: Evidence, states: np.ndarray) -> np.ndarray:
    """The standard score of each variable, in columns of its own for each stage."""
    logged, clock = log.samples.states, log.selection.clock
    spread = np.where(np.ptp(logged, axis=0) > 0, logged.std(axis=0), 1)
    scores = (states.clip(logged.min(axis=0), logged.max(axis=0)) - logged.mean(axis=0)) / spread
    if not clock:
        return scores
    return np.hstack([scores * (states[:, [clock.variable]] == stage) for stage in clock.stages])


def _visits(
    log: Evidence, relevance: np.ndarray, ratios: np.ndarray, unseen: np.ndarray, going: np.ndarray
) -> tuple[np.ndarray, float]:
    """For each row, the policy's discounted visits to its cell over the weight of the cell's rows.

    The cells surround rows that are drawn at random, in a metric that stretches the variables that
    matter. The policy moves among them as a Markov chain, so visits never diverge or turn negative.

    The second result is the chance that an undiscounted episode never ends. No Q can value that.
    """
    samples, own = log.samples, ratios + unseen
    rows = np.flatnonzero(own)
    if not len(rows):
        return own, 0.0
    own, spread, mean = own[rows], samples.states.std(axis=0), samples.states.mean(axis=0)
    scale = np.sqrt(relevance / (relevance.max() or 1)) / np.where(spread > 0, spread, 1)
    if clock := log.selection.clock:
        scale[clock.variable] = _APART / np.diff(np.sort(clock.stages)).min()
    count = int(np.clip(own.sum() ** 2 / (own @ own) / _ROWS_PER_CELL, 1, _MOST_CELLS))
    drawn = np.random.default_rng(0).choice(rows, count, replace=False, p=own / own.sum())
    centres = ((samples.states[drawn] - mean) * scale).astype(np.float32)

    def cell(states: np.ndarray) -> np.ndarray:
        points, halves = ((states - mean) * scale).astype(np.float32), (centres**2).sum(axis=1) / 2
        chunks = np.array_split(points, 1 + len(points) // _CHUNK)
        return np.concatenate([(chunk @ centres.T - halves).argmax(axis=1) for chunk in chunks])

    origins, targets = cell(samples.states[rows]), cell(samples.next_states[rows])
    sizes = np.bincount(origins, own, count) + 1e-9
    moves = np.bincount(origins * count + targets, (ratios * going)[rows], count**2)
    starts = np.bincount(cell(samples.states[log.starts]), samples.counts(log.starts), count)
    chain, starts = moves.reshape(count, count) / sizes[:, None], starts / starts.sum()
    endless = 0.0
    if log.returns.discount == 1:
        if not log.length:
            endless = float(starts @ np.linalg.matrix_power(chain, UNDISCOUNTED_STEPS).sum(axis=1))
        # A small cell may lead only to itself. A tenth of the log's rate of ending lets it drain.
        chain *= 1 - len(log.firsts) / len(samples) / 10
    visits = np.zeros(len(samples))
    visits[rows] = (np.linalg.solve(np.eye(count) - chain.T, starts) / sizes)[origins]
    return visits, endless


def _balanced(
    weights: np.ndarray, x: np.ndarray, flow: np.ndarray, starts: np.ndarray, count: int
) -> np.ndarray:
    """`weights`, tilted so that each feature's net `flow` nearly equals its mean at the `starts`.

    True visits satisfy that equation for every function. Cells blur them, and this undoes the blur
    in the directions in which the critic can err. The first feature is a constant, and is matched
    almost exactly. `count` is the number of starts, which sets the scale of the ridge.
    """
    weighted, trust = count * x * weights[:, None], np.append(1e4, np.ones(x.shape[1] - 1))
    system = weighted.T @ flow
    normal = (system * trust) @ system.T + _BALANCE_RIDGE * weighted.T @ weighted
    gap = (system * trust) @ (starts - weights @ flow)
    return weights + weighted @ np.linalg.lstsq(normal, gap, rcond=1e-14)[0]

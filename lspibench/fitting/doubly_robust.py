"""The cross-fitted doubly robust value with marginal ratios (Kallus and Uehara 2020).

    value = mean V(start) + sum over rows of w (r + discount V(s') - Q(s, a))

Q is a *critic* that was learnt without the row's episode, and w is the row's share of the policy's
discounted visits. The error is the product of the errors of the two, so either may be rough.
"""

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from ..core.samples import Samples
from ..learners.propensity import MODELLED_ROWS
from ..learners.relevance import Selection
from ..policies.policy import Policy
from .evidence import Evidence
from .inference import Scores
from .target import Target
from .values import UNDISCOUNTED_STEPS

FOLDS = 5
_BEHAVIOUR_FOLDS = 2  # Every row is the behaviour's own, so half of them teach its critic enough.
# An action is unsupported where the behaviour takes it less often than the first of these, unless
# the log is so large that it would still hold the second number of such rows.
_LEAST_CHANCE, _FEWEST_ROWS = 0.005, 10
_ROWS_PER_CELL, _MOST_CELLS, _PARTITIONS = 10, 300, 4
_APART = 10.0  # The distance between two stages, where a variable that matters most spreads by 1.
_BALANCE_RIDGE = 10.0
_SQUARED = 3  # The variables whose second moments are balanced too.
_FEWEST_EPISODES = 1  # Weights that amount to fewer episodes of the policy are no evidence.
_UNSEEN = 3.7  # The upper end of the 95% interval of a Poisson mean, if no event was seen.
_CHUNK = 512  # Points whose distances to all centres fit in the processor's cache.
_UNMASKED: dict = dict.fromkeys(("legal", "next_legal", "second_legal", "probabilities"))


def doubly_robust(target: Target) -> Scores:
    """The value of a policy, of those that each left out a fold, or of the behaviour."""
    log, samples = target.log, target.log.samples
    selection, behaviour, count = log.selection, log.behaviour, FOLDS
    if target.policy is None:
        # Whole episodes show their own returns.
        if log.length and log.episodes.terminated.all() and not log.walks:
            return Scores.of(log, log.firsts, log.episode_returns())
        # The behaviour is the only policy of a log in which all actions count as one.
        samples = replace(samples, actions=0 * samples.actions, action_labels=[0], **_UNMASKED)
        selection, behaviour = Selection(samples, log.returns.discount), np.ones((len(samples), 1))
        count = _BEHAVIOUR_FOLDS
    parts = target.rehearsals or [(target, rows) for rows in log.folds(count, target.rng())]
    values, errors, weights, outside = np.zeros((4, len(samples)))
    typical: list[float] = []
    for each, rows in parts:
        here, there = (behaviour,) * 2 if each.policy is None else (each.chances, each.next_chances)
        critic = each.critic or selection.learn(log.without(rows), there)
        if target.rehearsals or not typical:  # Otherwise this fold has the policy of the last.
            shares = _weights(log, samples, critic.relevance, here, behaviour)
            typical.append(_typical(shares[0]))
        weights[rows], outside[rows] = shares[:, rows]
        values[rows], errors[rows] = _judge(log, samples[rows], critic.q, here[rows], there[rows])
    scores = Scores.of(log, log.starts, values[log.starts], weights * errors)
    # Each fold helps to choose the other folds' policies. Where those disagree, the choice follows
    # noise, and the folds' errors are correlated, which can double the variance.
    totals = np.bincount(log.groups, weights * errors)
    scores = scores.widened(variance=target.disagreement * len(totals) * totals.var())
    # If few rows carry the weight, they may by chance hold none of a rare outcome such as a
    # breakdown. So each end of the interval allows for a few more of the most extreme errors on
    # its side, as a source of error that is independent of the rest.
    extremes = np.array([np.max(side * errors[weights != 0], initial=0) for side in (-1, 1)])
    unseen = _UNSEEN * _typical(weights) * extremes
    scores = scores.widened(*(np.hypot(scores.margin, unseen) - scores.margin))
    # A fold's held-out rows may by chance hold none of its weights, so all its rows count too.
    is_thin = max(_typical(weights), float(np.median(typical))) > 1 / _FEWEST_EPISODES
    return scores.leaving(1.0 if is_thin else outside.sum(), log)


def lstdq(target: Target) -> Scores:
    """The value by LSTDQ in the critic's features, with each row's influence on it."""
    log, samples = target.log, target.log.samples
    critic = log.selection.learn(np.arange(len(samples)), target.next_chances)
    values, errors = _judge(log, samples, critic.q, target.chances, target.next_chances)
    influence = errors * _weights(log, samples, critic.relevance, target.chances, log.behaviour)[0]
    return Scores.of(log, log.starts, values[log.starts], influence - influence.mean())


def _typical(weights: np.ndarray) -> float:
    """The typical weight of a row.

    The log holds as much evidence as 1 / this many episodes of the policy itself would.
    """
    return float(weights @ weights / (np.abs(weights).sum() or 1.0))


def _judge(
    log: Evidence, samples: Samples, critic: Policy, here: np.ndarray, there: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """V(s) and the TD errors, for a policy with the chances `here` and in next states `there`."""
    q, next_q = (
        critic.q(states).clip(log.returns.worst, log.returns.best)
        for states in (samples.states, samples.next_states)
    )
    later = log.returns.discount * ~samples.terminated * np.sum(there * next_q, axis=1)
    return np.sum(here * q, axis=1), samples.rewards + later - q[np.arange(len(q)), samples.actions]


def _weights(
    log: Evidence, samples: Samples, relevance: np.ndarray, here: np.ndarray, behaviour: np.ndarray
) -> np.ndarray:
    """Each row's share of the visits of a policy that has the chances `here`, in two parts.

    The first is with the row's own action. The second lies outside the log: it is with an action
    that the `behaviour` never takes there, or in an undiscounted episode that never ends.
    """
    taken, modelled = (np.arange(len(samples)), samples.actions), min(len(samples), MODELLED_ROWS)
    # Where the behaviour never takes the policy's action, the critic's guess ends the episode.
    least = min(_LEAST_CHANCE, 0.1 / samples.n_actions, _FEWEST_ROWS / modelled)
    supported, counts = here * (behaviour >= least), samples.counts() / samples.counts().mean()
    unseen = counts * np.round(1 - supported.sum(axis=1), 9)
    chances = behaviour[taken] if samples.probabilities is None else samples.probabilities
    ratios = counts * supported[taken] / chances.clip(1e-12)
    visits, endless = _visits(log, relevance, ratios, unseen)
    weights, outside = visits * ratios, visits * unseen
    return np.array([_balanced(log, relevance, weights, outside), outside + endless / len(samples)])


def _visits(
    log: Evidence, relevance: np.ndarray, ratios: np.ndarray, unseen: np.ndarray
) -> tuple[np.ndarray, float]:
    """For each row, the policy's discounted visits to its cell over the weight of the cell's rows.

    The cells surround rows that are drawn at random, in a metric that stretches the variables that
    matter. The policy moves among them as a Markov chain, so visits never diverge or turn negative.

    A large cell blurs its states, most of all in a corner that the policy visits often and the log
    rarely, and a small cell is noisy. So the cells are small, and several partitions are averaged.
    Crowding them where the policy goes would leave a few rows with nearly all the weight.

    Each row's visits are those of the chain without that row. Otherwise a row that ends its episode
    would lower its own weight, and a rare end would count for too little.

    The second result is the chance that an undiscounted episode never ends.
    """
    samples, own = log.samples, ratios + unseen
    rows = np.flatnonzero(own)
    if not len(rows):
        return own, 0.0
    own, (_, _, mean, spread) = own[rows], log.extent
    scale = np.sqrt(relevance / (relevance.max() or 1)) / spread
    if clock := log.selection.clock:
        scale[clock.variable] = _APART / np.diff(np.sort(clock.stages)).min()
    states = np.vstack(
        [samples.states[rows], samples.next_states[rows], samples.states[log.starts]]
    )
    points = ((states - mean) * scale).astype(np.float32)
    count = int(np.clip(own.sum() ** 2 / (own @ own) / _ROWS_PER_CELL, 1, _MOST_CELLS))
    onward = (ratios * log.returns.discount * ~samples.terminated)[rows]
    # A small cell may lead only to itself. Undiscounted, a tenth of the rate of ending drains it.
    drained = 1 - (log.returns.discount == 1) * len(log.firsts) / len(samples) / 10
    rng, visits, endless = np.random.default_rng(0), np.zeros(len(samples)), 0.0
    for _ in range(_PARTITIONS):
        centres = points[rng.choice(len(rows), count, replace=False, p=own / own.sum())]
        origins, targets, firsts = np.split(_nearest(points, centres), [len(rows), 2 * len(rows)])
        sizes = np.bincount(origins, own, count) + 1e-9
        moves = np.bincount(origins * count + targets, onward, count**2)
        chain = moves.reshape(count, count) / sizes[:, None]
        starts = np.bincount(firsts, samples.counts(log.starts), count)
        starts = starts / starts.sum()
        if log.returns.discount == 1 and not log.length:
            endless += starts @ np.linalg.matrix_power(chain, UNDISCOUNTED_STEPS).sum(axis=1)
        later = np.linalg.inv(np.eye(count) - drained * chain)  # From each cell, visits to each.
        again, size = later[origins, origins], sizes[origins]
        # The visits that follow the cell's other rows give the Sherman-Morrison update.
        others = size * (again - 1) - drained * onward * later[targets, origins]
        others = others.clip(0) / np.maximum(size - own, 1e-9 * size)
        visits[rows] += (starts @ later)[origins] / size / (again - others)
    return visits / _PARTITIONS, endless / _PARTITIONS


def _nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The number of each point's nearest centre."""
    halves = (centres**2).sum(axis=1) / 2
    chunks = np.array_split(points, 1 + len(points) // _CHUNK)
    return np.concatenate([(chunk @ centres.T - halves).argmax(axis=1) for chunk in chunks])


def _balanced(
    log: Evidence, relevance: np.ndarray, weights: np.ndarray, outside: np.ndarray
) -> np.ndarray:
    """`weights`, tilted so that each feature's net flow nearly equals its mean at the starts.

    True visits satisfy that equation for every function of the state. Cells ignore a variable that
    the critic has dropped because it matters only a little, and would leave its effect out of the
    estimate. They also spread the visits of a policy that holds the state in a narrow band. The
    first feature is a constant, and is matched almost exactly.
    """
    samples, going = log.samples, log.returns.discount * ~log.samples.terminated
    x, after = (_moments(log, relevance, each) for each in (samples.states, samples.next_states))
    starts = np.average(x[:, log.starts], axis=1, weights=samples.counts(log.starts)) - x @ outside
    weighted, flow = x * (len(log.starts) * weights), x - going * after
    system, trust = weighted @ flow.T, np.append(1e4, np.ones(len(x) - 1))
    normal = (system * trust) @ system.T + _BALANCE_RIDGE * (weighted @ weighted.T)
    gap = (system * trust) @ (starts - flow @ weights)
    return weights + np.linalg.lstsq(normal, gap, rcond=1e-14)[0] @ weighted


def _moments(log: Evidence, relevance: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Features with a column for each state, in three groups.

    They are a constant and each variable's standard score, the same again for each later stage, and
    the products of two scores of the variables that matter most. Those are bounded by a tanh.
    """
    (low, high, mean, spread), clock = log.extent[..., None], log.selection.clock
    scores = (np.ascontiguousarray(states.T).clip(low, high) - mean) / spread
    x = np.vstack([np.ones(len(states)), scores])
    stages = [x * (states[:, clock.variable] == t) for t in clock.stages[1:]] if clock else []
    bounded = 2 * np.tanh(scores[np.argsort(-relevance, stable=True)[:_SQUARED]] / 2)
    return np.vstack([x, *stages, *(a * b for a, b in combinations_with_replacement(bounded, 2))])

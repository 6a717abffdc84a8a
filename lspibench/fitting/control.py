"""Learning from a log of near-deterministic control.

There the best basis and learner vary from task to task, and rollouts in a model of the log can
tell them apart. So several candidates learn from most episodes, and are compared in a model of the
rest. Bellman error plays no part: on the pendulum it is lowest for bases that fall within 20 steps.
"""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .. import bases
from ..bases.basis import Basis
from ..learners.plus import steady_lam
from .evidence import Evidence
from .methods import IMITATION, Candidate, Learner, Progress, Way
from .neighbours import Neighbours
from .stitched import MODEL_ROWS, draw_starts, roll_out
from .target import Target
from .values import Returns

_LEARN, _COMPARE = 2, 1  # The parts of the episodes.
_SEARCH_ROWS, _FINAL_ROWS = 30_000, 1_000_000
_FOURIER_FEATURES, _RICH_FEATURES, _HIGHEST_ORDER = 36, 100, 9
_SAMPLES_PER_WEIGHT = 3
_WIDE = 50  # Features. A wider basis is slow, and gets fewer learners.
_HABIT = 0.05  # The behaviour is worth copying if its usual action beats an even share by this.
_ROLLOUTS, _SHORT_ROLLOUTS = 192, 2000
_FARTHER = 10  # The far-sighted discount looks so many times as far as the user's.
_FAR_REMAINDER, _FAR_STEPS, _MOST_STEPS = 0.22, 500, 1000
_WORST_SHARE = 0.1
# Values tie if they differ by these shares of what is at stake, or of a return's deviation.
_NEGLIGIBLE, _SMALL_EFFECT = 0.02, 0.1


class _Score(NamedTuple):
    """A policy's return from each start, at the user's discount and at a far-sighted one."""

    near: np.ndarray
    far: np.ndarray


def best_of_several(
    log: Evidence, learner: Learner | None, seed: int, progress: Progress
) -> tuple[Target, list[Candidate]]:
    """The best of several bases, and of several learners unless `learner` is given."""
    rng = np.random.default_rng(seed)
    learning, comparing = log.split([_LEARN, _COMPARE], rng)
    first, comparing = log.some(_SEARCH_ROWS, rng, learning), log.some(MODEL_ROWS, rng, comparing)
    ways, score = [*_imitation(log), *_learning(log, first, learner)], _scorer(log, comparing, rng)
    targets, scores = [], []
    for number, way in enumerate(ways, 1):
        progress(f"Trying candidate {number} of {len(ways)}: {way.basis}, {way.learner}")
        targets.append(way.learn(first))
        scores.append(score(targets[-1]))
    best = _choose(scores, log.returns)
    if ways[0].learner == IMITATION and _is_unbeaten(0, scores, log.returns):
        best = 0

    progress("Learning again from the whole log")
    target = ways[best].learn(log.some(_FINAL_ROWS, rng))
    # Policy iteration can end somewhere else with more data, and not always somewhere better.
    if _choose([score(target), scores[best]], log.returns):
        target = targets[best]
    sign = -1 if log.samples.costs else 1
    candidates = [
        Candidate(way.basis, way.learner, sign * float(scored.near.mean()), number == best)
        for number, (way, scored) in enumerate(zip(ways, scores, strict=True))
    ]
    return replace(target, rehearsals=[(targets[best], comparing)], seed=seed), candidates


def _imitation(log: Evidence) -> Iterator[Way]:
    """The copy of the behaviour, unless that is random play."""
    legal = log.samples.legal
    even = 1 / log.samples.n_actions if legal is None else np.mean(1 / legal.sum(axis=1))
    if log.behaviour.max(axis=1).mean() > even + _HABIT:
        target = Target(log, log.selection.imitation())
        yield Way("single variables", IMITATION, lambda rows: target)


def _learning(log: Evidence, first: np.ndarray, given: Learner | None) -> Iterator[Way]:
    """Each basis with each learner, the likeliest first."""
    own = log.returns.discount
    # A far goal needs a longer view than the user's, and a discount near 1 learns unsteadily.
    other = 0.95 if own >= 0.99 else round(1 - (1 - own) / 5, 6)
    # The corners of the data's range hold few samples, and unchecked weights run wild there.
    ridge = float(log.samples.counts(first).mean())

    def damped(discount: float) -> Learner:
        """The damped steps of lspi-plus, with the actions pooled."""
        table = {"use": "lambda_pi", "shrink": "evidence", "max_iterations": 60}
        lam = round(steady_lam(discount), 2)
        return replace(Learner.of(table | {"lam": lam}), fixed=("lam",)).fill(discount=discount)

    plain = given or Learner.of("lspi")
    learners = [
        plain.fill(discount=own, ridge=ridge),
        given.fill(discount=other, ridge=ridge) if given else damped(other),
        given.fill(discount=own, ridge=ridge / 1000) if given else damped(own),
        plain.fill(discount=other, ridge=ridge / 1000),
    ]
    distinct = list({str(learner): learner for learner in learners}.values())

    def learn(basis: Basis, learner: Learner, rows: np.ndarray) -> Target:
        # Some candidates are expected to fail, and the result shows the status of the winner.
        logger = logging.getLogger("lspibench")
        logger.addFilter(silent := lambda record: False)
        try:
            return Target(log, learner(log.samples[rows], basis))
        finally:
            logger.removeFilter(silent)

    for position, (name, basis) in enumerate(smooth_bases(log, len(first)).items()):
        afforded = len(distinct) if basis.size <= _WIDE else 1 if position else 2
        for learner in distinct[:afforded]:
            yield Way(name, str(learner), partial(learn, basis, learner))


def smooth_bases(log: Evidence, rows: int) -> dict[str, Basis]:
    """The bases worth trying on so many `rows`, by name, the likeliest first."""
    bounds = log.samples.bounds().tolist()
    varies = np.ptp(bounds, axis=1) > 0
    afforded = rows / (_SAMPLES_PER_WEIGHT * log.samples.n_actions)

    def highest_order(features: float) -> int:
        most, count = min(features, afforded), int(varies.sum())
        return max(n for n in range(_HIGHEST_ORDER + 1) if not n or (n + 1) ** count <= most)

    usual = highest_order(_FOURIER_FEATURES)
    orders = [usual, round(0.6 * usual), highest_order(_RICH_FEATURES)]
    found = {f"fourier {n}": bases.fourier((n * varies).tolist(), bounds) for n in orders if n}
    if math.comb(len(bounds) + 2, 2) <= afforded:
        found["polynomial 2"] = bases.polynomial(2, bounds)
    return found | {"polynomial 1": bases.polynomial(1, bounds)}


def _scorer(
    log: Evidence, rows: np.ndarray, rng: np.random.Generator
) -> Callable[[Target], _Score]:
    """Scores policies in the model of `rows`, all from the same starts and random numbers."""
    near = log.returns
    far = Returns.of(log.samples, 1 - (1 - near.discount) / _FARTHER, log.length)
    short = log.samples.terminated.mean() > 0.3
    model, seed = Neighbours(log.samples[rows], log.categorical, rng), rng.integers(2**63)
    starts = draw_starts(log, _SHORT_ROLLOUTS if short else _ROLLOUTS, rng)
    steps = max(far.steps(_FAR_REMAINDER, _FAR_STEPS), near.steps(0.01, _MOST_STEPS))

    def score(target: Target) -> _Score:
        rollouts = roll_out(
            log, model, target.acting.act, starts, steps, np.random.default_rng(seed)
        )
        # Halfway between the estimate and the worst case, so that leaving the data has a price.
        return _Score(*(rollouts.values(returns)[:, :2].mean(axis=1) for returns in (near, far)))

    return score


def _choose(scores: list[_Score], returns: Returns) -> int:
    """The first candidate that no other beats: in value, or else in its worst long rollouts.

    At a discount of 0.95, a pole that falls after 150 steps is worth as much as one that stays up.
    """
    near, far = np.array([s.near for s in scores]), np.array([s.far for s in scores])
    if np.abs(far - near).mean() <= _NEGLIGIBLE * np.abs(near).mean():
        return int(_tied_with_best(near, 0.0)[0])
    spread = near[near.mean(axis=1).argmax()].std()
    tied = _tied_with_best(near, max(_negligible(near, returns), _SMALL_EFFECT * spread))
    worst = np.sort(far[tied])[:, : int(_WORST_SHARE * far.shape[1])]
    return int(tied[_tied_with_best(worst, 0.0)[0]])


def _is_unbeaten(number: int, scores: list[_Score], returns: Returns) -> bool:
    near = np.array([score.near for score in scores])
    return number in _tied_with_best(near, _negligible(near, returns))


def _negligible(values: np.ndarray, returns: Returns) -> float:
    return _NEGLIGIBLE * returns.stake(values.mean(axis=1))


def _tied_with_best(values: np.ndarray, negligible: float) -> np.ndarray:
    """The rows whose mean is below the best by no more than noise, or by a `negligible` amount."""
    gaps = values[values.mean(axis=1).argmax()] - values
    noise = 2 * gaps.std(axis=1) / np.sqrt(gaps.shape[1])
    return np.flatnonzero(gaps.mean(axis=1) <= np.maximum(noise, negligible))

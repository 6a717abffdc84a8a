"""Choosing and judging a policy for states that are quantities.

The episodes are dealt into three parts. Candidates learn from the first, and are compared in a
model of the second. The third has no say in either, and values the policy that comes out.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..bases.basis import Basis
from ..common.errors import InputError
from ..core.samples import Samples
from ..policies.policy import Policy
from .acting import as_act
from .behaviour import imitate
from .evidence import Evidence
from .features import Twin, smooth_bases
from .methods import IMITATION, Candidate, Found, Learner, Progress, Rehearsal
from .neighbours import Neighbours
from .stitched import MODEL_ROWS, draw_starts, roll_out, stitched_estimate
from .support import with_untried_actions
from .values import Returns, less_optimism

_LEARN, _COMPARE, _JUDGE = 45, 25, 30  # Per cent of the episodes.
_SEARCH_ROWS, _FINAL_ROWS = 30_000, 1_000_000
_FEWEST_ROWS = 10
_WIDE = 50  # Features. A wider basis is slow, and gets fewer learners.
_ROLLOUTS, _SHORT_ROLLOUTS = 192, 2000
_FARTHER = 10  # The far-sighted discount looks so many times as far as the user's.
_FAR_REMAINDER, _FAR_STEPS, _MOST_STEPS = 0.22, 500, 1000
_WORST_SHARE = 0.1
# Values tie if they differ by these shares of what is at stake, or of a return's deviation.
_NEGLIGIBLE, _SMALL_EFFECT = 0.02, 0.1


class _Way(NamedTuple):
    """A candidate before it has learnt. `learn` takes the rows of the log."""

    basis: str
    learner: str
    learn: Callable[[np.ndarray], Policy]


class _Score(NamedTuple):
    """A policy's return from each start, at the user's discount and at a far-sighted one."""

    near: np.ndarray
    far: np.ndarray


def search(
    log: Evidence, learner: Learner | None, rng: np.random.Generator, progress: Progress
) -> Found:
    """The best of several bases, and of several learners unless `learner` is given."""
    learning, comparing, judging = _deal(log, [_LEARN, _COMPARE, _JUDGE], rng)
    comparing, judging = (log.some(MODEL_ROWS, rng, rows) for rows in (comparing, judging))
    first = log.some(_SEARCH_ROWS, rng, learning)
    ways = [*_imitation(log, first, comparing), *_learning(log, first, learner, rng)]
    score = _scorer(log, comparing, rng)
    policies, scores = [], []
    for number, way in enumerate(ways, 1):
        progress(f"Trying candidate {number} of {len(ways)}: {way.basis}, {way.learner}")
        policies.append(way.learn(first))
        scores.append(score(policies[-1]))
    best = _choose(scores, log.returns)
    if ways[0].learner == IMITATION and _is_unbeaten(0, scores, log.returns):
        best = 0

    progress("Learning again from more of the log")
    unjudged = np.ones(len(log.samples), bool)
    unjudged[judging] = False
    policy = ways[best].learn(log.some(_FINAL_ROWS, rng, np.flatnonzero(unjudged)))
    # Policy iteration can end somewhere else with more data, and not always somewhere better.
    if _choose([score(policy), scores[best]], log.returns):
        policy = policies[best]

    progress("Valuing the policy on episodes that had no part in it")
    estimate = stitched_estimate(log, judging, as_act(policy, log.samples), rng)
    candidates = [
        Candidate(way.basis, way.learner, float(scored.near.mean()), number == best)
        for number, (way, scored) in enumerate(zip(ways, scores, strict=True))
    ]
    rehearsals = [Rehearsal(policies[best], judging)]
    return Found(policy, estimate, candidates, rehearsals, partial(_actions, log, policy))


def learn_as_given(
    log: Evidence, basis: Basis, learner: Learner, rng: np.random.Generator, progress: Progress
) -> Found:
    """Learn from the whole log, and take from its value what a rehearsal shows to be optimism."""
    progress("Learning")
    policy = learner(log.samples, basis)
    parts = _deal(log, [_LEARN + _COMPARE, _JUDGE], rng)
    seen, unseen = (log.some(MODEL_ROWS, rng, rows) for rows in parts)
    progress("Valuing the policy")
    rehearsal = learner(log.samples[seen], basis)
    act = as_act(rehearsal, log.samples)
    held_out = stitched_estimate(log, unseen, act, rng)
    optimism = max(stitched_estimate(log, seen, act, rng).value - held_out.value, 0.0)
    everything = np.arange(len(log.samples))
    in_sample = stitched_estimate(log, everything, as_act(policy, log.samples), rng)
    estimate = less_optimism(in_sample, optimism, held_out, log.returns)
    candidates = [Candidate("as given", str(learner), held_out.value, True)]
    rehearsals = [Rehearsal(rehearsal, unseen)]
    return Found(policy, estimate, candidates, rehearsals, partial(_actions, log, policy))


def _deal(log: Evidence, shares: list[float], rng: np.random.Generator) -> list[np.ndarray]:
    if len(log.samples) < _FEWEST_ROWS:
        raise InputError(
            f"The log has {len(log.samples)} rows. With states that do not recur, learning a "
            f"policy and checking it takes at least {_FEWEST_ROWS}."
        )
    return log.split(shares, rng)


def _actions(log: Evidence, policy: Policy, rows: np.ndarray) -> np.ndarray:
    return as_act(policy, log.samples)(log.samples.states[rows], log.legal(rows))


def _imitation(log: Evidence, learning: np.ndarray, comparing: np.ndarray) -> Iterator[_Way]:
    """The copy of the behaviour that predicts it best, unless the behaviour is random play."""

    def learn(basis: Basis, rows: np.ndarray) -> Policy:
        taken = np.bincount(log.samples.actions[rows], minlength=log.samples.n_actions) > 0
        return Policy(basis, imitate(log, rows, Twin.of(basis)), allowed=taken)

    def agreement(basis: Basis) -> float:
        chosen = _actions(log, learn(basis, learning), comparing)
        return float(np.mean(chosen == log.samples.actions[comparing]))

    bases = smooth_bases(log, len(learning))
    # The plainest come first, and win ties.
    agreements = {name: agreement(basis) for name, basis in reversed(bases.items())}
    name = max(agreements, key=agreements.__getitem__)
    legal = log.legal(comparing)
    by_chance = 1 / log.samples.n_actions if legal is None else np.mean(1 / legal.sum(axis=1))
    if agreements[name] > by_chance + 0.02 + 1.5 / np.sqrt(len(comparing)):
        yield _Way(name, IMITATION, partial(learn, bases[name]))


def _learning(
    log: Evidence, first: np.ndarray, given: Learner | None, rng: np.random.Generator
) -> Iterator[_Way]:
    """Each basis with each learner, the likeliest first."""
    own = log.returns.discount
    # A far goal needs a longer view than the user's, and a discount near 1 learns unsteadily.
    other = 0.95 if own >= 0.99 else round(1 - (1 - own) / 5, 6)
    # The corners of the data's range hold few samples, and unchecked weights run wild there.
    ridge = float(log.samples.counts(first).mean())
    plain, plus = given or Learner.of("lspi"), given or Learner.of("lspi_plus")
    learners = [
        plain.fill(discount=own, ridge=ridge),
        plus.fill(discount=other, ridge=ridge),
        plus.fill(discount=own, ridge=ridge / 1000),
        plain.fill(discount=other, ridge=ridge / 1000),
    ]
    distinct = list({str(learner): learner for learner in learners}.values())

    def prepare(rows: np.ndarray) -> Samples:
        return log.samples[rows] if given else with_untried_actions(log, rows, rng)

    prepared = prepare(first)

    def learn(basis: Basis, learner: Learner, rows: np.ndarray) -> Policy:
        samples = prepared if rows is first else prepare(rows)
        if given:  # It may rely on the units of the states, or on their symmetry.
            return learner(samples, basis)
        twin = Twin.of(basis)
        return replace(learner(twin.moved(samples), twin.basis), basis=basis)

    for position, (name, basis) in enumerate(smooth_bases(log, len(first)).items()):
        afforded = len(distinct) if basis.size <= _WIDE else 1 if position else 2
        for learner in distinct[:afforded]:
            yield _Way(name, str(learner), partial(learn, basis, learner))


def _scorer(
    log: Evidence, rows: np.ndarray, rng: np.random.Generator
) -> Callable[[Policy], _Score]:
    """Scores policies in the model of `rows`, all from the same starts and random numbers."""
    near = log.returns
    far = Returns.of(log.samples, 1 - (1 - near.discount) / _FARTHER)
    short = log.samples.terminated.mean() > 0.3
    model, seed = Neighbours(log, rows, rng), rng.integers(2**63)
    starts = draw_starts(log, _SHORT_ROLLOUTS if short else _ROLLOUTS, rng)
    steps = max(far.steps(_FAR_REMAINDER, _FAR_STEPS), near.steps(0.01, _MOST_STEPS))

    def score(policy: Policy) -> _Score:
        act = as_act(policy, log.samples)
        rollouts = roll_out(model, act, starts, steps, np.random.default_rng(seed))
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

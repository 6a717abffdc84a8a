"""How `fit` learns from each kind of log, and values what it has learnt."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from ..bases.basis import Basis
from ..common.errors import InputError
from . import control, cross_fitting, doubly_robust, tables
from .comparison import Improvement
from .estimators import auto
from .evidence import Evidence
from .methods import IMITATION, Candidate, Found, Learner, Progress, Way
from .target import Target


def search(
    logs: list[Evidence],
    basis: Basis | None,
    learner: Learner | None,
    seed: int,
    progress: Progress,
) -> Found:
    """Learn from each reading of a log, and keep the policy whose gain is the surest."""
    found = [_search(logs[0].affordable(), basis, learner, seed, progress)]
    for log in logs[1:]:
        progress("Pooling the steps")
        with suppress(InputError):  # A learner such as `backward` insists on the step.
            found.append(_search(log, basis, learner, seed, progress))
    return max(found, key=lambda each: each.comparison.gain.interval[0])


def _search(
    log: Evidence, basis: Basis | None, learner: Learner | None, seed: int, progress: Progress
) -> Found:
    """Learn a policy. If the log shows it to be worse, or cannot value it, try imitation.

    If that fares no better, the one with the higher estimate stands.
    """
    progress("Valuing the logged behaviour")
    behaviour = auto(Target(log, None, seed))

    def judge(target: Target) -> Improvement:
        progress("Valuing the policy")
        return Improvement.of(log, auto(target), behaviour)

    if log.is_control and basis is None:
        target, candidates = control.best_of_several(log, learner, seed, progress)
        return Found(target, judge(target), candidates)
    candidates, tried = [], []
    for way in tables.ways(log, basis, learner) if log.finite else _ways(log, basis, learner):
        target = _rehearsed(log, way.learn, seed, progress)
        tried.append((target, comparison := judge(target)))
        candidates.append(Candidate(way.basis, way.learner, comparison.policy.value, False))
        if comparison.outcome != "worse" and comparison.policy.outside < 1:
            best = len(tried) - 1
            break
    else:
        best = int(np.argmax([comparison.gain.value for _, comparison in tried]))
    candidates[best] = candidates[best]._replace(chosen=True)
    return Found(*tried[best], candidates)


def _rehearsed(
    log: Evidence, learn: Callable[[np.ndarray], Target], seed: int, progress: Progress
) -> Target:
    """The policy from the whole log, with those that each leave out one fold."""
    count = cross_fitting.FOLDS if log.finite else doubly_robust.FOLDS
    folds, rehearsals = log.folds(count, np.random.default_rng(seed)), []
    for number, held_out in enumerate(folds[:1] if log.is_control else folds, 1):
        progress(f"Learning without part {number} of {len(folds)}")
        rehearsals.append((learn(log.without(held_out)), held_out))
    progress("Learning from the whole log")
    return replace(learn(np.arange(len(log.samples))), rehearsals=rehearsals, seed=seed)


def _ways(log: Evidence, basis: Basis | None, learner: Learner | None) -> list[Way]:
    """For states that are quantities."""
    if learner:
        name = "as given" if basis else "selected products"
        return [Way(name, str(learner), partial(_as_given, log, basis, learner))]

    def learn(rows: np.ndarray) -> Target:
        learnt = log.selection.learn(rows)
        return Target(log, replace(learnt.policy, discount=log.returns.discount), critic=learnt)

    imitation = Target(log, log.selection.imitation())
    return [
        Way("selected products", "lspi_ard", learn),
        Way("single variables", IMITATION, lambda rows: imitation),
    ]


def _as_given(log: Evidence, basis: Basis | None, learner: Learner, rows: np.ndarray) -> Target:
    if basis:
        return Target(log, learner(log.plain[rows], basis))
    return Target(log, learner(log.samples[rows], log.selection.learn(rows).q.basis))

"""The catalogue of estimators. Each is a function from a `Target` to `Scores`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..common.arrays import as_array
from ..common.errors import InputError, blaming
from ..core.states import first_of_each
from ..plugins import checks
from ..plugins.components import resolve
from . import doubly_robust
from .counted import counted
from .cross_fitting import cross_fitted
from .importance import weighted_importance
from .inference import Scores
from .stitched import stitched
from .target import Target


def auto(target: Target) -> Scores:
    """The estimator that suits the log."""
    if target.log.finite:
        suited = cross_fitted if target.rehearsals else counted
    else:
        suited = stitched if target.log.is_control else doubly_robust.doubly_robust
    target.scores = target.scores or suited(target)
    return target.scores


# In a table the next three are one estimator, whose Q and visits solve the counted model. Elsewhere
# each has errors that it cannot see on a log that does not suit it, so it takes on those of `auto`.


def model(target: Target) -> Scores:
    """Rollouts in a model that is made of the log's transitions."""
    if target.log.finite or target.log.is_control:
        return auto(target)
    return stitched(target).holding(auto(target))


def dr(target: Target) -> Scores:
    """Cross-fitted doubly robust, with marginal ratios."""
    if not target.log.is_control:
        return auto(target)
    return doubly_robust.doubly_robust(target).holding(auto(target))


def lstdq(target: Target) -> Scores:
    """LSTDQ in features that `lspi_ard` selects."""
    if target.log.finite:
        return auto(target)
    return doubly_robust.lstdq(target).holding(auto(target))


def wis(target: Target) -> Scores:
    """Weighted per-decision importance sampling."""
    return _with_overlap(weighted_importance(target), target)


CATALOGUE: dict[str, Callable[[Target], Any]] = {
    f.__name__: f for f in (auto, model, lstdq, wis, dr)
}


def estimator(method: Any) -> Callable[[Target], Scores]:
    """An estimator from its name, or from a user's function that gives a score per episode."""
    with blaming("method"):
        part = resolve(method, CATALOGUE, supplied=1)

    def scores(target: Target) -> Scores:
        log = target.log
        if target.policy is None:
            return _affordably(auto, target)
        if part.built_in:
            return wis(target) if part.function is wis else _affordably(part, target)
        if log.walks:
            raise InputError("An estimator of your own values the starts of five or more episodes.")
        result = checks.call(part, target)
        with blaming(f"The estimator {part.name} must return a score for each episode"):
            values: np.ndarray = as_array("its result", result, log.firsts.shape)
        return _with_overlap(Scores.of(log, log.firsts, values), target)

    return scores


def _affordably(estimator: Callable[[Target], Scores], target: Target) -> Scores:
    """The scores of an estimator that needs a model, which a very large log gets of a part only."""
    log = target.log
    if log.modelled is None:
        return estimator(target)
    part = log.affordable()
    scores = estimator(Target(part, target.policy, target.seed))
    # The other groups have no influence. They are still listed, so that scores can be paired.
    groups, count = log.groups[log.modelled[first_of_each(part.groups)]], log.groups[-1] + 1
    influence = np.bincount(groups, scores.values - scores.value, count) / len(groups)
    return replace(scores, values=scores.value + count * influence)


def _with_overlap(scores: Scores, target: Target) -> Scores:
    """The `scores` of an estimator that cannot see where the policy leaves the log."""
    log = target.log
    if log.plain.probabilities is not None:
        # The true ratios average 1 just if the behaviour might take all that the policy does.
        excess = target.ratios - 1
        excess = excess if log.plain.weights is None else excess * log.plain.weights
        if Scores(np.add.reduceat(excess, log.group_firsts)).interval[1] >= -1e-9:
            return scores
    return scores.leaving(_affordably(auto, target).outside, log)

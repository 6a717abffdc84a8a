"""Holding compiled plug-ins to their Python, on steps that a run really took."""

from typing import Any, NamedTuple, NoReturn

import numpy as np

from ..common.compiling import is_compiling
from ..common.errors import InputError, at_step
from ..domains.domain import Domain
from ..plugins import checks
from ..plugins.checks import Audits
from ..policies.compiled import Compiled
from ..policies.policy import Policy
from .batches import Batches, batches_of
from .columns import Columns
from .noise import SECOND, noise_in_python
from .plan import EpisodePlan, for_kernels, runs_in_kernels


class Visits(NamedTuple):
    """Steps that were taken: each one's state and action, its episode's key, and its number from 1.

    `tracked` has a row for each, or is None where nothing was tracked.
    """

    states: np.ndarray
    actions: np.ndarray
    keys: np.ndarray
    times: np.ndarray
    tracked: np.ndarray | None = None


def audit(domain: Domain, plan: EpisodePlan, visits: Visits) -> None:
    """Refuse a plug-in that gives other numbers compiled than it gives in plain Python."""
    if not is_compiling():
        return
    batches = batches_of(domain, plan.start)
    legal = batches.mask(visits.states, visits.times)
    if not domain.built_in:
        if plan.start != "box" and plan.starts is None:
            _compare_resets(batches, np.unique(visits.keys), plan)
        _compare_steps(batches, visits, legal)
    if policy := _in_kernel(domain, plan):
        policy.verify(visits.states, legal)


def audit_samples(domain: Domain, plan: EpisodePlan, columns: Columns, audits: Audits) -> None:
    """If it is due, audit steps from all over the samples, and the last of the longest episode."""
    if is_built_in(domain, plan.policy):
        return
    episodes = columns["episodes"]
    size = len(episodes), len(episodes) // int(episodes[-1] + 1)
    if not audits.are_due(*size):
        return
    longest = np.searchsorted(episodes, np.bincount(episodes).argmax(), side="right") - 1
    rows = np.union1d(checks.representatives(columns["states"]), [longest])
    times, keys = rows - np.searchsorted(episodes, episodes[rows]) + 1, plan.keys[episodes[rows]]
    audit(domain, plan, Visits(columns["states"][rows], columns["actions"][rows], keys, times))
    audits.passed(*size)


def is_built_in(domain: Domain, policy: Any) -> bool:
    """Whether all the code in a kernel of the two is tested already, and so needs no audit."""
    has_plug_in = not policy.basis.built_in if isinstance(policy, Policy) else callable(policy)
    return domain.built_in and not has_plug_in


def _in_kernel(domain: Domain, plan: EpisodePlan) -> Compiled | None:
    return for_kernels(domain, plan) if runs_in_kernels(domain, plan.policy) else None


def explain_failure(
    domain: Domain,
    plan: EpisodePlan,
    state: np.ndarray,
    action: int,
    key: np.uint64,
    t: int,
    tracked: np.ndarray | None = None,
) -> NoReturn:
    """Take step `t` of an episode again in plain Python, to say which line was at fault."""
    if plan.start != "box" and plan.starts is None:
        domain.start(noise_in_python(domain.draws, key, 0), sampling=plan.start == "sampling")
    here, policy = tuple(state.tolist()), _in_kernel(domain, plan)
    with at_step(t, domain.form.show(state)):
        if tracked is not None:
            domain.tracked_after(tuple(tracked.tolist()), here, t - 1)
        legal = domain.legal_flags(here)
        if policy:
            policy.explain(state, legal if domain.masked else None)
    for offset in (0, SECOND) if plan.doubled else (0,):
        u = noise_in_python(domain.draws, key, t, offset)
        following, _, terminated = domain.advance(here, action, u, t)
        if not terminated:
            with at_step(t + 1, domain.form.show(following)):
                domain.legal_flags(following)
    raise InputError(
        f"{checks.start_of(domain.step)}: step {t}, from the state {here} with action {action}, "
        "gave NaN or a number too large to hold when compiled, but not in plain Python."
    )


def _compare_resets(batches: Batches, keys: np.ndarray, plan: EpisodePlan) -> None:
    domain, sampling = batches.domain, plan.start == "sampling"
    for key, state in zip(keys, batches.begin(keys, plan.box), strict=True):
        u = noise_in_python(domain.draws, key, 0)
        expected = domain.start(u, sampling=sampling)
        checks.check_agreement(domain.reset_for(sampling), f"u = {u}", expected, state)


def _compare_steps(batches: Batches, visits: Visits, legal: np.ndarray | None) -> None:
    domain = batches.domain
    outcomes = np.column_stack(batches.step(*visits[:4]))
    for i, (row, action, key, t) in enumerate(zip(*visits[:4], strict=True)):
        state, u = tuple(row.tolist()), noise_in_python(domain.draws, key, int(t))
        following, reward, terminated = domain.advance(state, int(action), u, int(t))
        given = f"the state {domain.form.spell(state)}"
        checks.check_agreement(domain.step, given, (*following, reward, terminated), outcomes[i])
        if domain.legal and legal is not None:
            checks.check_agreement(domain.legal, given, domain.legal_flags(state), legal[i])
        if domain.tracked and visits.tracked is not None:
            tracked = visits.tracked[i : i + 1].copy()
            expected = domain.tracked_after(tuple(tracked[0].tolist()), state, int(t) - 1)
            batches.track(tracked, visits.states[i : i + 1], t)
            checks.check_agreement(domain.track, given, expected, tracked)

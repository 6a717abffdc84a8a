"""Collecting samples."""

from copy import copy
from typing import Any, Literal

import numpy as np

from ..common import limits, streams
from ..common.arguments import Bounds, Count, Share, Unchecked, checked
from ..common.compiling import compiling
from ..common.errors import InputError
from ..core.samples import Samples
from ..core.simulator import Environment
from ..domains.domain import Domain
from ..policies.acting import Acting, AnyPolicy, Random, check_policy
from ..policies.chances import Stochastic
from . import stepwise
from .columns import check_samples
from .episodes import sample
from .plan import EpisodePlan, check_domain, runs_in_kernels

Start = Literal["sampling", "reset", "box"]


@checked
def collect(
    domain: Unchecked[Domain | Environment],
    episodes: Count | None = None,
    horizon: Count | None = None,
    seed: Unchecked[streams.Seed] = 0,
    *,
    steps: Count | None = None,
    start: Start = "sampling",
    box: Bounds | None = None,
    behaviour: Unchecked[AnyPolicy | None] = None,
    epsilon: Share = 0.1,
    doubled: bool = False,
    compiled: bool = True,
) -> Samples:
    """Sample transitions. With one seed, a smaller set is a prefix of a larger one.

    Parameters
    ----------
    domain
        The simulator.
    episodes, steps
        How many episodes to run, or how many transitions to stop at.
    horizon
        An episode's time limit. By default the domain's own; one step from a box; and none for the
        steps of a continuing domain.
    seed
        A whole number or a `numpy.random.SeedSequence`.
    start
        The domain's start for "sampling", the "reset" of evaluation, or uniformly in a "box".
    box
        A (low, high) for each state variable. By default the domain's bounds.
    behaviour
        Any policy. By default every action is drawn uniformly from the legal ones.
    epsilon
        The chance, at each step, of a random legal action in place of the behaviour's.
    doubled
        Also draw an independent second successor of every state and action.
    compiled
        If false, the functions of the domain and the behaviour are called as plain Python, with the
        same random numbers. Use it to debug them.
    """
    check_domain(domain)
    if (episodes is None) == (steps is None):
        raise InputError("collect needs either episodes or steps.")
    start = "box" if box else start
    corners = check_sampling(domain, start, box, behaviour, doubled)
    count = episodes or steps or 0
    check_samples(count)
    horizon = episode_limit(domain, horizon, start, bool(steps)) or count
    limits.check(horizon, limits.HORIZON, "steps per episode", "Lower horizon.")
    keys = streams.keys(seed, streams.Purpose.SAMPLING, count)
    policy, most = Random() if behaviour is None else behaviour, steps or count * horizon
    plan = EpisodePlan(keys, horizon, policy, epsilon, start, corners, steps=most, doubled=doubled)
    with compiling(compiled):
        return _sampled(domain, plan)


def step_from(
    domain: Domain, states: np.ndarray, policy: AnyPolicy, epsilon: float, seed: streams.Seed
) -> Samples:
    """One transition from each of `states`, under a policy that is followed `epsilon`-greedily."""
    keys = streams.keys(seed, streams.Purpose.SAMPLING, len(states))
    plan = EpisodePlan(keys, 1, policy, epsilon, starts=states, steps=len(states))
    return _sampled(domain, plan)


def _sampled(domain: Domain | Environment, plan: EpisodePlan) -> Samples:
    if runs_in_kernels(domain, plan.policy):
        return as_samples(domain, plan, sample(domain, plan))
    return as_samples(domain, plan, stepwise.sample(domain, plan))


def as_samples(domain: Domain | Environment, plan: EpisodePlan, columns: dict[str, Any]) -> Samples:
    """The `columns` that the episodes of a plan gave, with what their domain declares."""

    def checked(given: dict[str, Any]) -> Samples:
        declared = "action_labels", "form", "state_names", "symmetry", "model"
        return Samples(**given, **{name: getattr(domain, name) for name in declared})

    def first_row() -> Samples:
        return checked({name: column[:1].copy() for name, column in columns.items()})

    if isinstance(domain, Domain):
        # Its steps were checked as they were taken, and checking the columns again would take about
        # as long as drawing them.
        samples = copy(domain.memo.get(tuple(columns), None, first_row))
        vars(samples).update(columns)
    else:
        samples = checked(columns)
    if isinstance(plan.policy, Stochastic):
        acting = Acting(plan.policy, domain.n_actions, samples.form, plan.epsilon)
        samples.probabilities = acting.chances_of(samples)
    return samples


def episode_limit(domain: Any, horizon: int | None, start: Start, by_steps: bool) -> int | None:
    """The time limit of a sampled episode, or None for one unbroken walk."""
    if horizon or start == "box":
        return horizon or 1
    return None if by_steps and domain.continuing else domain.horizon


def check_sampling(
    domain: Domain | Environment, start: Start, box: Any, behaviour: Any, doubled: bool
) -> np.ndarray:
    """Refuse what the domain cannot do. Returns the box."""
    if isinstance(domain, Environment) and (start == "box" or doubled):
        raise InputError("Gymnasium cannot be put in a state, so it has no box or doubled samples.")
    if behaviour is not None:
        check_policy(behaviour, domain.n_actions, "behaviour")
    if start != "box":
        return np.empty((0, 2))
    if domain.model:
        raise InputError("A finite domain has no box: its states are not every point in a range.")
    corners, dimension = domain.bounds if box is None else box, len(domain.state_names)
    if np.array(corners).shape != (dimension, 2):
        raise InputError(f"box must be a (low, high) for each of {dimension} state variables.")
    low, high = np.array(corners, float).T
    if domain.form and domain.form.whole:
        low, high = np.ceil(low), np.floor(high)
        if (low > high).any():
            raise InputError("The domain's states are whole numbers, and the box holds none.")
    return np.column_stack([low, high])

"""Collecting samples."""

from typing import Any, Literal

import numpy as np

from ..common import limits, streams
from ..common.arguments import Bounds, Count, Share, checked
from ..common.errors import InputError
from ..core.domain import Domain
from ..core.environment import Environment
from ..core.policy import Policy
from ..core.samples import Samples
from . import gymnasium
from .episodes import Plan, check_samples, sample
from .evaluation import check_policy

Start = Literal["sampling", "reset", "box"]


@checked
def collect(
    domain: Any,
    episodes: Count | None = None,
    horizon: Count | None = None,
    seed: Any = 0,
    *,
    steps: Count | None = None,
    start: Start = "sampling",
    box: Bounds | None = None,
    behaviour: Any = None,
    epsilon: Share = 0.1,
    doubled: bool = False,
) -> Samples:
    """Sample transitions. With one seed, a smaller set is a prefix of a larger one.

    Parameters
    ----------
    episodes, steps : how many episodes to run, or how many transitions to stop at
    horizon : an episode's time limit. By default the domain's own; one step from a box; and none
        for the steps of a continuing domain.
    start : the domain's start for sampling, the `reset` of evaluation, or uniformly in a `box`
    box : a (low, high) for each state variable. By default the domain's bounds.
    behaviour : a `Policy` that is followed `epsilon`-greedily. By default all actions are random.
    doubled : also draw an independent second successor of every state and action
    """
    if not isinstance(domain, Domain | Environment):
        raise InputError(f"domain must be an lb.Domain, not {domain!r:.60}.")
    if (episodes is None) == (steps is None):
        raise InputError("collect needs either episodes or steps.")
    start = "box" if box else start
    corners = check_sampling(domain, start, box, behaviour, doubled)
    count = episodes or steps or 0
    check_samples(count)
    horizon = episode_limit(domain, horizon, start, bool(steps)) or count
    limits.check(horizon, limits.HORIZON, "steps per episode", "Lower horizon.")
    keys = streams.keys(seed, streams.Purpose.SAMPLING, count)
    plan = Plan(
        keys, steps or count * horizon, horizon, start, corners, behaviour, epsilon, doubled
    )
    columns = sample(domain, plan) if isinstance(domain, Domain) else gymnasium.sample(domain, plan)
    return Samples(
        **columns,
        action_labels=range(domain.n_actions),
        state_names=domain.state_names,
        symmetry=domain.symmetry,
        model=domain.model,
    )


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
        if not isinstance(behaviour, Policy):
            raise InputError(f"behaviour must be an lb.Policy, not {behaviour!r:.60}.")
        check_policy(domain, behaviour)
    if start != "box":
        return np.empty((0, 2))
    if domain.model:
        raise InputError("A finite domain has no box: its states are not every point in a range.")
    corners, dimension = domain.bounds if box is None else box, len(domain.state_names)
    if np.array(corners).shape != (dimension, 2):
        raise InputError(f"box must be a (low, high) for each of {dimension} state variables.")
    return np.array(corners, float)

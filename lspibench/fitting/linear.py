"""The value of a fixed policy by LSTDQ, which is where linear fitted Q evaluation converges."""

from typing import NamedTuple

import numpy as np

from ..common.errors import InputError
from ..learners import systems
from ..learners.design import Design, Side
from .acting import Act
from .evidence import Evidence
from .features import Twin, smooth_bases
from .values import Valuation, margin, margin_of_mean

_RIDGE = 1e-3


class Critic(NamedTuple):
    """A policy's estimated value in each of a log's starts, and each row's TD error under it."""

    at_starts: np.ndarray
    errors: np.ndarray


def lstdq(log: Evidence, act: Act) -> tuple[Valuation, Critic]:
    """Evaluate `act` in the log's likeliest basis. The interval is of the sampling error only."""
    samples, discount, starts = log.samples, log.returns.discount, log.starts
    twin = Twin.of(next(iter(smooth_bases(log, len(samples)).values())))
    design = Design(twin.moved(samples), twin.basis)
    first, ongoing = act(samples.states[starts], log.legal(starts)), ~samples.terminated
    following = np.full(len(samples), -1, np.int16)
    if ongoing.any():
        legal = None if samples.next_legal is None else samples.next_legal[ongoing]
        following[ongoing] = act(samples.next_states[ongoing], legal)
    if not np.append(design.allowed, False)[np.append(first, following[ongoing])].all():
        raise InputError(
            "The policy takes an action that the log never has, which this method cannot value. "
            "The default method can bound it."
        )
    rows, successors = np.arange(len(samples)), Side(design.samples.next_states, following)
    A, b = systems.fixed_point(design, discount)((successors,))
    ridge = _RIDGE * samples.counts().mean()
    A, squares = systems.with_ridge(design, A, ridge), design.squares + ridge
    weights = systems.solve(design, A, b, squares)[0]
    errors = samples.rewards - design.values(design.taken, weights, rows)
    errors[ongoing] += discount * design.values(successors, weights, rows[ongoing])

    opening = Side(design.samples.states, np.full(len(samples), -1))
    opening.actions[starts] = first
    at_starts = design.values(opening, weights, starts)
    shares = samples.counts(starts) / samples.counts(starts).sum()
    # The value is mean_phi . weights, so each row's TD error reaches it through A^-T mean_phi.
    parts = design.chunks(np.arange(len(starts)), design.size)
    mean_phi = np.sum([shares[part] @ design.matrix(opening, starts[part]) for part in parts], 0)
    reach = design.values(design.taken, systems.solve(design, A.T, mean_phi, squares)[0], rows)
    influence = np.bincount(log.groups, samples.counts() * reach * errors)
    room = np.hypot(
        margin(influence @ influence, len(influence) - 1), margin_of_mean(at_starts, shares)
    )
    estimate = log.returns.estimate(np.full(3, shares @ at_starts), room, 0.0)
    return estimate, Critic(at_starts, errors)

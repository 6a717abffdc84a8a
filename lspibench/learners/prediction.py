"""Policy evaluation from samples, on or off policy (surveyed by Dann, Neumann and Peters 2014).

With importance ratio rho, each method has the trace z <- rho (discount lam z + phi) and the TD
error delta = r + discount w.phi' - w.phi. After t samples, a step size has fallen by the factor
decay / (decay + t), and that of the auxiliary weights h by that factor to the power 2/3.
A `decay` of 0 keeps them constant.
"""

from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import ConfigDict, Field, validate_call

from ..exact.problems import Objective
from ..jit import kernel
from ..kernels.solvers import solve
from .prediction_walk import Walk

# A run has diverged once a TD error is this many times the largest reward plus first value.
DIVERGED = 1e8

Positive = Annotated[float, Field(gt=0)]
Decay = Annotated[float, Field(ge=0)]
Lambda = Annotated[float, Field(ge=0, le=1)]
_checked = validate_call(config=ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False))
_TD, _GTD2, _TDC, _RESIDUAL = range(4)


class Estimate(NamedTuple):
    """Learnt weights, and the `objective` and `lam` of the limit that their method has."""

    weights: np.ndarray
    objective: Objective
    lam: float = 0.0
    status: Literal["ok", "diverged"] = "ok"


@_checked
def td(walk: Walk, lam: Lambda = 0.0, step: Positive = 0.05, decay: Decay = 1e3) -> Estimate:
    """TD(lam): w += step delta z. It can diverge off policy."""
    return _incremental(walk, _TD, "td", lam, step, 0.0, decay)


@_checked
def gtd2(
    walk: Walk, step: Positive = 0.05, aux_ratio: Positive = 1.0, decay: Decay = 1e3
) -> Estimate:
    """GTD2, which descends the projected residual. h takes steps of `aux_ratio` times `step`."""
    return _incremental(walk, _GTD2, "td", 0.0, step, aux_ratio, decay)


@_checked
def tdc(
    walk: Walk, step: Positive = 0.05, aux_ratio: Positive = 1.0, decay: Decay = 1e3
) -> Estimate:
    """TD(0) with gradient correction. h takes steps of `aux_ratio` times `step`."""
    return _incremental(walk, _TDC, "td", 0.0, step, aux_ratio, decay)


@_checked
def residual_gradient(
    walk: Walk, double: bool = True, step: Positive = 0.05, decay: Decay = 1e3
) -> Estimate:
    """Descend the Bellman residual. Without double samples, the limit is the least TD error."""
    return _incremental(walk, _RESIDUAL, "br" if double else "tde", 0.0, step, 0.0, decay)


@_checked
def lstd(walk: Walk, lam: Lambda = 0.0) -> Estimate:
    """LSTD(lam): solve the sampled fixed-point equations."""
    return _least_squares(walk, "td", lam)


@_checked
def brm(walk: Walk, double: bool = True) -> Estimate:
    """Solve for the least Bellman residual. Without double samples, for the least TD error."""
    return _least_squares(walk, "br" if double else "tde", 0.0)


@_checked
def lspe(walk: Walk, lam: Lambda = 0.0, step: Positive = 1.0, ridge: Positive = 1.0) -> Estimate:
    """LSPE(lam): after each sample, w += step (ridge I + sum phi phi')^-1 (b - A w)."""
    weights = walk.first_weights.copy()
    stable = _lspe(walk, lam, step, np.eye(len(weights)) / ridge, _ceiling(walk), weights)
    return Estimate(weights, "td", lam, "ok" if stable else "diverged")


CATALOGUE = {f.__name__: f for f in (td, gtd2, tdc, residual_gradient, lstd, brm, lspe)}


def _incremental(
    walk: Walk,
    rule: int,
    objective: Objective,
    lam: float,
    step: float,
    aux_ratio: float,
    decay: float,
) -> Estimate:
    weights, slowing = walk.first_weights.copy(), 1 / decay if decay else 0.0
    double, ceiling = objective == "br", _ceiling(walk)
    stable = _descend(walk, rule, double, lam, step, step * aux_ratio, slowing, ceiling, weights)
    return Estimate(weights, objective, lam, "ok" if stable else "diverged")


def _least_squares(walk: Walk, objective: Objective, lam: float) -> Estimate:
    size = walk.features.shape[1]
    A, b = np.zeros((size, size)), np.zeros(size)
    _moments(walk, objective != "td", objective == "br", lam, A, b)
    if not (np.isfinite(A).all() and np.isfinite(b).all()):
        return Estimate(walk.first_weights, objective, lam, "diverged")
    visits = np.bincount(walk.states, minlength=len(walk.features))
    return Estimate(solve(A, b, np.sqrt(visits @ walk.features**2))[0], objective, lam)


def _ceiling(walk: Walk) -> float:
    return DIVERGED * (
        np.abs(walk.rewards).max() + np.abs(walk.features @ walk.first_weights).max()
    )


def _value(walk: Walk, state: int, weights: np.ndarray) -> float:
    total = 0.0
    for j in range(len(weights)):
        total += walk.features[state, j] * weights[j]
    return total


def _td_error(walk: Walk, t: int, weights: np.ndarray) -> float:
    following = walk.discount * _value(walk, walk.next_states[t], weights)
    return walk.rewards[t] + following - _value(walk, walk.states[t], weights)


def _update_trace(walk: Walk, t: int, lam: float, trace: np.ndarray) -> None:
    state = walk.states[t]
    kept = walk.discount * lam if t > 0 and walk.next_states[t - 1] == state else 0.0
    for j in range(len(trace)):
        trace[j] = walk.ratios[t] * (kept * trace[j] + walk.features[state, j])


def _successor(walk: Walk, t: int, double: bool) -> tuple[int, float]:
    """The successor that a gradient uses, and its features' weight against the trace."""
    weight = walk.discount * walk.ratios[t]
    if double:
        return walk.second_states[t], weight * walk.second_ratios[t]
    return walk.next_states[t], weight


def _accumulate(walk: Walk, t: int, direction: np.ndarray, A: np.ndarray, b: np.ndarray) -> None:
    state, following = walk.states[t], walk.next_states[t]
    for j in range(len(b)):
        change = walk.features[state, j] - walk.discount * walk.features[following, j]
        b[j] += direction[j] * walk.rewards[t]
        for i in range(len(b)):
            A[i, j] += direction[i] * change


@kernel
def _descend(
    walk: Walk,
    rule: int,
    double: bool,
    lam: float,
    step: float,
    aux_step: float,
    slowing: float,
    ceiling: float,
    weights: np.ndarray,
) -> bool:
    """The four rules differ only in what multiplies the trace, and the successor's features."""
    trace, aux = np.zeros(len(weights)), np.zeros(len(weights))
    for t in range(len(walk.states)):
        state, delta = walk.states[t], _td_error(walk, t, weights)
        if not abs(delta) <= ceiling:
            return False
        _update_trace(walk, t, lam, trace)
        fall = 1 / (1 + slowing * t)
        along, against = delta, delta if rule == _RESIDUAL else 0.0
        if aux_step > 0:
            guess = _value(walk, state, aux)
            along, against = guess if rule == _GTD2 else delta, guess
            pull = aux_step * fall ** (2 / 3) * (walk.ratios[t] * delta - guess)
            for j in range(len(aux)):
                aux[j] += pull * walk.features[state, j]
        other, weight = _successor(walk, t, double)
        for j in range(len(weights)):
            weights[j] += (
                step * fall * (along * trace[j] - against * weight * walk.features[other, j])
            )
    return abs(_td_error(walk, len(walk.states) - 1, weights)) <= ceiling


@kernel
def _moments(
    walk: Walk, residual: bool, double: bool, lam: float, A: np.ndarray, b: np.ndarray
) -> None:
    direction = np.zeros(len(b))
    for t in range(len(walk.states)):
        _update_trace(walk, t, lam, direction)
        if residual:
            other, weight = _successor(walk, t, double)
            for j in range(len(b)):
                direction[j] -= weight * walk.features[other, j]
        _accumulate(walk, t, direction, A, b)


@kernel
def _lspe(
    walk: Walk, lam: float, step: float, inverse: np.ndarray, ceiling: float, weights: np.ndarray
) -> bool:
    size = len(weights)
    A, b = np.zeros((size, size)), np.zeros(size)
    trace, gain, gap = np.zeros(size), np.zeros(size), np.zeros(size)
    for t in range(len(walk.states)):
        _update_trace(walk, t, lam, trace)
        _accumulate(walk, t, trace, A, b)
        for i in range(size):
            gain[i], gap[i] = _value(walk, walk.states[t], inverse[i]), b[i]
            for j in range(size):
                gap[i] -= A[i, j] * weights[j]
        shrink = 1 / (1 + _value(walk, walk.states[t], gain))
        for i in range(size):
            move = 0.0
            for j in range(size):
                inverse[i, j] -= gain[i] * gain[j] * shrink  # Sherman-Morrison.
                move += inverse[i, j] * gap[j]
            weights[i] += step * move
        if not abs(_td_error(walk, t, weights)) <= ceiling:
            return False
    return True

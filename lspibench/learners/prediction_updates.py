"""The kernels of the incremental methods of policy evaluation. Their weights are padded."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from ..jit import Kernel, kernel
from ..kernels.rows import Rows, make_add, make_dot

TD, GTD2, TDC, RESIDUAL = range(4)
_FADED = 1e-17  # A feature whose share of a trace is below this is dropped from it.
_DRIFT = 1e3  # How far a trace's scale may move from 1. Rounding errors grow by this factor.


class Ordered(NamedTuple):
    """Samples in order. `phi` has their states' features, and other states are rows of its table.

    A terminal state is -1. `there` are the successors, and `others` are those whose features a
    gradient method subtracts, each multiplied by its entry of `factors`. `kept` is the trace's
    decay at each sample, or 0 at an episode's start. A TD error beyond `ceiling` means that the run
    has diverged.
    """

    phi: Rows
    there: np.ndarray
    rewards: np.ndarray
    ratios: np.ndarray
    kept: np.ndarray
    others: np.ndarray
    factors: np.ndarray
    discount: float
    ceiling: float


def _make_change(sparse: bool) -> Callable[[Ordered, int, np.ndarray], float]:
    dot = make_dot(sparse)

    def change(steps: Ordered, t: int, w: np.ndarray) -> float:
        """(discount phi' - phi) . w, which is the TD error less the reward."""
        following = dot(steps.phi, steps.there[t], w, 0) if steps.there[t] >= 0 else 0.0
        return steps.discount * following - dot(steps.phi, steps.phi.places[t], w, 0)

    return change


@cache
def descend(sparse: bool, traced: bool) -> Kernel:
    """The kernel `(steps, rule, step, aux_step, slowing, w)`. It returns whether w is stable."""
    return kernel(_make_traced(sparse) if traced else _make_one_step(sparse))


def _make_one_step(sparse: bool) -> Callable[..., bool]:
    dot, add, change = make_dot(sparse), make_add(sparse), _make_change(sparse)

    def one_step(
        steps: Ordered, rule: int, step: float, aux_step: float, slowing: float, w: np.ndarray
    ) -> bool:
        """The four rules differ only in what multiplies phi, and the successor's features."""
        phi, count, aux = steps.phi, len(steps.there), np.zeros(len(w))
        for t in range(count):
            delta, fall = steps.rewards[t] + change(steps, t, w), 1 / (1 + slowing * t)
            if not abs(delta) <= steps.ceiling:
                return False
            along, against = delta, delta if rule == RESIDUAL else 0.0
            if aux_step > 0:
                guess = dot(phi, phi.places[t], aux, 0)
                along, against = guess if rule == GTD2 else delta, guess
                pull = aux_step * fall ** (2 / 3) * (steps.ratios[t] * delta - guess)
                add(phi, phi.places[t], pull, aux, 0)
            add(phi, phi.places[t], step * fall * along * steps.ratios[t], w, 0)
            if rule != TD and steps.others[t] >= 0:
                add(phi, steps.others[t], -step * fall * against * steps.factors[t], w, 0)
        return abs(steps.rewards[-1] + change(steps, count - 1, w)) <= steps.ceiling

    return one_step


def _make_traced(sparse: bool) -> Callable[..., bool]:
    add, change = make_add(sparse), _make_change(sparse)

    def traced(
        steps: Ordered, rule: int, step: float, aux_step: float, slowing: float, w: np.ndarray
    ) -> bool:
        """TD(lam), at a cost per sample that does not depend on the length of the trace.

        The trace is `scale` times z, and the weights are w plus `owed` times z. So a step changes
        those two numbers, and only the active features of w and z. Whenever the scale has drifted
        far from 1, both are multiplied out, for the features that are `listed` as in the trace.
        """
        phi, count, scale, owed = steps.phi, len(steps.there), 1.0, 0.0
        z, shares, listed = np.zeros(len(w)), np.zeros(len(w)), np.arange(len(w))
        length = 0 if sparse else len(w)
        for t in range(count):
            scale *= steps.ratios[t] * steps.kept[t]
            if not 1 / _DRIFT < scale < _DRIFT:
                length = _multiply_out(w, z, owed, scale, shares, listed, length, sparse)
                scale, owed = 1.0, 0.0
            delta = steps.rewards[t] + change(steps, t, w) + owed * change(steps, t, z)
            if not abs(delta) <= steps.ceiling:
                _multiply_out(w, z, owed, scale, shares, listed, length, sparse)
                return False
            share = steps.ratios[t] / scale
            for k in range(phi.active if share else 0):
                j = int(phi.table[phi.places[t], phi.active + k])
                if not shares[j]:
                    listed[length], length = j, length + 1
                shares[j] += share
            add(phi, phi.places[t], share, z, 0)
            add(phi, phi.places[t], -owed * share, w, 0)
            owed += step / (1 + slowing * t) * delta * scale
        _multiply_out(w, z, owed, scale, shares, listed, length, sparse)
        return abs(steps.rewards[-1] + change(steps, count - 1, w)) <= steps.ceiling

    return traced


def _multiply_out(
    w: np.ndarray,
    z: np.ndarray,
    owed: float,
    scale: float,
    shares: np.ndarray,
    listed: np.ndarray,
    length: int,
    sparse: bool,
) -> int:
    """Add what is owed to w, and rescale z. Returns how many features are still listed."""
    if not sparse:
        for j in range(length):
            w[j], z[j] = w[j] + owed * z[j], scale * z[j]
        return length
    kept = 0
    for j in listed[:length]:
        w[j], z[j], shares[j] = w[j] + owed * z[j], scale * z[j], scale * shares[j]
        if shares[j] < _FADED:
            z[j] = shares[j] = 0.0
        else:
            listed[kept], kept = j, kept + 1
    return kept


@cache
def lspe(sparse: bool) -> Kernel:
    """The kernel `(steps, step, inverse, w)`. It returns whether w is stable."""
    dot, add, change = make_dot(sparse), make_add(sparse), _make_change(sparse)
    dense_dot, dense_add = make_dot(False), make_add(False)

    def lspe(steps: Ordered, step: float, inverse: np.ndarray, w: np.ndarray) -> bool:
        phi, (size, pitch) = steps.phi, inverse.shape
        A, b, trace, gap = (
            np.zeros((size, pitch)),
            np.zeros(pitch),
            np.zeros(pitch),
            np.zeros(pitch),
        )
        gain, difference = np.zeros((1, pitch)), np.zeros((1, pitch))
        gains, differences = Rows(gain, phi.places, 0), Rows(difference, phi.places, 0)
        system, inverted = Rows(A, phi.places, 0), Rows(inverse, phi.places, 0)
        for t in range(len(steps.there)):
            for j in range(pitch):
                trace[j], difference[0, j] = trace[j] * steps.ratios[t] * steps.kept[t], 0.0
            add(phi, phi.places[t], steps.ratios[t], trace, 0)
            add(phi, phi.places[t], 1.0, difference, 0)
            if steps.there[t] >= 0:
                add(phi, steps.there[t], -steps.discount, difference, 0)
            for i in range(size):
                dense_add(differences, 0, trace[i], A, i * pitch)
                b[i] += steps.rewards[t] * trace[i]
                gain[0, i] = dot(phi, phi.places[t], inverse, i * pitch)
                gap[i] = b[i] - dense_dot(system, i, w, 0)
            shrink = 1 / (1 + dot(phi, phi.places[t], gain, 0))
            for i in range(size):
                dense_add(gains, 0, -shrink * gain[0, i], inverse, i * pitch)  # Sherman-Morrison.
                w[i] += step * dense_dot(inverted, i, gap, 0)
            if not abs(steps.rewards[t] + change(steps, t, w)) <= steps.ceiling:
                return False
        return True

    return kernel(lspe)

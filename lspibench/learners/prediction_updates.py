"""The kernels of the incremental methods of policy evaluation."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

TD, GTD2, TDC, RESIDUAL = range(4)
_FADED = 1e-17  # A state whose share of a sparse trace is below this is dropped from it.


class Ordered(NamedTuple):
    """Samples in order. A state is a row of `table`, or -1 if it is terminal.

    `others` are the successors whose features a gradient method subtracts, each multiplied by its
    entry of `factors`. `kept` is the trace's decay at each sample, or 0 at an episode's start.
    A TD error beyond `ceiling` means that the run has diverged.
    """

    table: np.ndarray
    here: np.ndarray
    there: np.ndarray
    rewards: np.ndarray
    ratios: np.ndarray
    kept: np.ndarray
    others: np.ndarray
    factors: np.ndarray
    discount: float
    ceiling: float


def _make_rows(active: int) -> tuple[Callable[..., float], Callable[..., None]]:
    """`value(steps, state, w)` is phi . w, and `add(steps, state, factor, w)` adds phi to w."""

    def value(steps: Ordered, state: int, w: np.ndarray) -> float:
        total = 0.0
        if state >= 0:
            phi = steps.table[state, 0]
            for k in range(active or len(w)):
                total += phi[k] * w[int(phi[active + k]) if active else k]
        return total

    def add(steps: Ordered, state: int, factor: float, w: np.ndarray) -> None:
        if state >= 0:
            phi = steps.table[state, 0]
            for k in range(active or len(w)):
                w[int(phi[active + k]) if active else k] += factor * phi[k]

    return value, add


def _make_error(value: Callable[..., float]) -> Callable[[Ordered, int, np.ndarray], float]:
    def td_error(steps: Ordered, t: int, w: np.ndarray) -> float:
        following = steps.discount * value(steps, steps.there[t], w)
        return steps.rewards[t] + following - value(steps, steps.here[t], w)

    return td_error


def _make_dense_trace(add: Callable[..., None]) -> Callable[..., int]:
    def follow(
        steps: Ordered, t: int, z: np.ndarray, oldest: int, step: float, w: np.ndarray
    ) -> int:
        """Take sample `t` into the trace z, and add `step` times the trace to w."""
        decay = steps.ratios[t] * steps.kept[t]
        for j in range(len(z)):
            z[j] *= decay
        add(steps, steps.here[t], steps.ratios[t], z)
        for j in range(len(z)):
            w[j] += step * z[j]
        return oldest

    return follow


def _make_sparse_trace(add: Callable[..., None]) -> Callable[..., int]:
    def follow(
        steps: Ordered, t: int, z: np.ndarray, oldest: int, step: float, w: np.ndarray
    ) -> int:
        """The same, but z holds each sample's share of the trace, from the `oldest` on."""
        decay = steps.ratios[t] * steps.kept[t]
        for i in range(oldest, t):
            z[i] *= decay
        z[t] = steps.ratios[t]
        while oldest < t and z[oldest] < _FADED:
            oldest += 1
        for i in range(oldest, t + 1):
            add(steps, steps.here[i], step * z[i], w)
        return oldest

    return follow


def make_descend(active: int) -> Callable[..., bool]:
    value, add = _make_rows(active)
    td_error = _make_error(value)
    follow = _make_sparse_trace(add) if active else _make_dense_trace(add)

    def descend(
        steps: Ordered, rule: int, step: float, aux_step: float, slowing: float, w: np.ndarray
    ) -> bool:
        """The four rules differ only in what multiplies the trace, and the successor's features."""
        count, oldest = len(steps.here), 0
        trace, aux = np.zeros(count if active else len(w)), np.zeros(len(w))
        for t in range(count):
            delta, fall = td_error(steps, t, w), 1 / (1 + slowing * t)
            if not abs(delta) <= steps.ceiling:
                return False
            along, against = delta, delta if rule == RESIDUAL else 0.0
            if aux_step > 0:
                guess = value(steps, steps.here[t], aux)
                along, against = guess if rule == GTD2 else delta, guess
                pull = aux_step * fall ** (2 / 3) * (steps.ratios[t] * delta - guess)
                add(steps, steps.here[t], pull, aux)
            oldest = follow(steps, t, trace, oldest, step * fall * along, w)
            if rule != TD:
                add(steps, steps.others[t], -step * fall * against * steps.factors[t], w)
        return abs(td_error(steps, count - 1, w)) <= steps.ceiling

    return descend


def make_lspe(active: int) -> Callable[..., bool]:
    value, add = _make_rows(active)
    td_error, follow = _make_error(value), _make_dense_trace(add)

    def lspe(steps: Ordered, step: float, inverse: np.ndarray, w: np.ndarray) -> bool:
        size = len(w)
        A, b = np.zeros((size, size)), np.zeros(size)
        trace, gain, gap = np.zeros(size), np.zeros(size), np.zeros(size)
        for t in range(len(steps.here)):
            here = steps.here[t]
            follow(steps, t, trace, 0, steps.rewards[t], b)
            for i in range(size):
                add(steps, here, trace[i], A[i])
                add(steps, steps.there[t], -steps.discount * trace[i], A[i])
                gain[i], gap[i] = value(steps, here, inverse[i]), b[i]
                for j in range(size):
                    gap[i] -= A[i, j] * w[j]
            shrink = 1 / (1 + value(steps, here, gain))
            for i in range(size):
                move = 0.0
                for j in range(size):
                    inverse[i, j] -= gain[i] * gain[j] * shrink  # Sherman-Morrison.
                    move += inverse[i, j] * gap[j]
                w[i] += step * move
            if not abs(td_error(steps, t, w)) <= steps.ceiling:
                return False
        return True

    return lspe

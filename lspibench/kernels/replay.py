"""The kernel of Q-learning: one pass through stored features, for one fit or for a pack of fits.

One fit is vectorised along its features. Fits to prefixes of the same samples run side by side
instead, each in one place of a pack: they share the features and the action, and need no sum across
a vector. Both ways do the same arithmetic in the same order, so they give the same bits.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..jit import packs
from ..jit.primitives import fma
from .choice import make_is_legal
from .features import Features, row_width

# Replay overshoots to 1e22 and recovers, so it stops only for a step that is about to overflow.
_OVERFLOW = 1e290
Number = Any  # A float for one fit, or a pack with a place for each fit.


class Fits(NamedTuple):
    """The last axis of each array has a place for each fit.

    Parameters
    ----------
    weights : by block and feature. A pass updates them.
    gains : for each feature, a factor of its step size
    offsets : for each action, 0, or minus infinity if no maximum may choose it
    lengths : how many samples a pass takes. It sets that of a fit that overflows to 0.
    start, slowing : the step size of sample i is 1 / (start + slowing i)
    """

    weights: np.ndarray
    gains: np.ndarray
    offsets: np.ndarray
    lengths: np.ndarray
    start: np.ndarray
    slowing: np.ndarray


def make_pass(basis: Features, n_actions: int, masked: bool, places: int) -> Callable[..., None]:
    """`run(fits, stored, outcomes, discount)` makes one pass for `places` fits: 1, or a pack.

    `stored` has the samples' features, and `outcomes` their actions, rewards and next legal flags.
    """
    pitch, is_legal = packs.padded(row_width(basis)), make_is_legal(masked)
    load: Callable[..., Number] = packs.item
    store: Callable[..., None] = _store_item
    multiply_add: Callable[..., Number] = fma
    select_less: Callable[..., Number] = _select_less
    number: Callable[[float], Number] = float
    if places > 1:
        load, store, number = packs.load, packs.store, packs.splat
        multiply_add, select_less = packs.fma, packs.select_less
        q, update = _side_by_side(basis.size)
    else:
        q, update = _sparse(basis.active) if basis.active else _dense(pitch)
    # An action picks its block of weights, or else its own row of features.
    block, variant, stride = packs.padded(basis.size) * places, 0, pitch
    if basis.n_actions:
        block, variant, stride = 0, pitch, n_actions * pitch

    def run(fits: Fits, stored: Any, outcomes: Any, discount: float) -> None:
        (table, here, there), (actions, rewards, legal) = stored, outcomes
        w, length = fits.weights, load(fits.lengths, 0)
        start, slowing = load(fits.start, 0), load(fits.slowing, 0)
        for i in range(len(actions)):
            best = number(0.0)
            if there[i] >= 0:
                best = number(-math.inf)
                for a in range(n_actions):
                    if is_legal(legal[i], a):
                        value = q(w, a * block, table, there[i] * stride + a * variant)
                        value += load(fits.offsets, a * places)
                        best = select_less(best, value, value, best)
                if masked:  # If no legal action has a sample, Q is still 0.
                    best = select_less(-math.inf, best, best, 0.0)
            weights, phi = actions[i] * block, here[i] * stride + actions[i] * variant
            error = multiply_add(discount, best, rewards[i] - q(w, weights, table, phi))
            step = select_less(i, length, error * (1 / multiply_add(slowing, i, start)), 0.0)
            size = select_less(0.0, step, step, -step)
            length = select_less(size, _OVERFLOW, length, 0.0)
            update(w, weights, table, phi, fits.gains, select_less(size, _OVERFLOW, step, 0.0))
        store(fits.lengths, 0, length)

    return run


def _store_item(array: np.ndarray, index: int, value: float) -> None:
    array[index] = value


def _select_less(a: float, b: float, x: float, y: float) -> float:
    return x if a < b else y


def _dense(pitch: int) -> tuple[Callable[..., Number], Callable[..., None]]:
    """`q` and `update` of one fit. `block` and `phi` say where its weights and features begin."""

    def q(w: np.ndarray, block: int, table: np.ndarray, phi: int) -> Number:
        total = packs.load(w, block) * packs.load(table, phi)
        for k in range(packs.WIDTH, pitch, packs.WIDTH):
            total = packs.fma(packs.load(w, block + k), packs.load(table, phi + k), total)
        return packs.total(total)

    def update(
        w: np.ndarray, block: int, table: np.ndarray, phi: int, gains: np.ndarray, step: Number
    ) -> None:
        for k in range(0, pitch, packs.WIDTH):
            direction = packs.load(gains, k) * packs.load(table, phi + k)
            packs.store(w, block + k, packs.fma(step, direction, packs.load(w, block + k)))

    return q, update


def _side_by_side(size: int) -> tuple[Callable[..., Number], Callable[..., None]]:
    """`q` and `update` of a pack of fits, whose sums follow the order of `_dense`."""
    pitch = packs.padded(size)

    def part(w: np.ndarray, block: int, table: np.ndarray, phi: int, first: int) -> Number:
        """The sum over every eighth feature from `first` on."""
        if first >= size:
            return packs.splat(-0.0)  # Adding this costs nothing.
        total = packs.load(w, block + first * packs.WIDTH) * packs.item(table, phi + first)
        for skipped in range(packs.WIDTH, pitch, packs.WIDTH):
            j = first + skipped
            if j < size:
                weight = packs.load(w, block + j * packs.WIDTH)
                total = packs.fma(weight, packs.item(table, phi + j), total)
        return total

    def half(w: np.ndarray, block: int, table: np.ndarray, phi: int, first: int) -> Number:
        low = part(w, block, table, phi, first) + part(w, block, table, phi, first + 4)
        return low + (part(w, block, table, phi, first + 2) + part(w, block, table, phi, first + 6))

    def q(w: np.ndarray, block: int, table: np.ndarray, phi: int) -> Number:
        return half(w, block, table, phi, 0) + half(w, block, table, phi, 1)

    def update(
        w: np.ndarray, block: int, table: np.ndarray, phi: int, gains: np.ndarray, step: Number
    ) -> None:
        for j in range(size):
            direction = packs.load(gains, j * packs.WIDTH) * packs.item(table, phi + j)
            index = block + j * packs.WIDTH
            packs.store(w, index, packs.fma(step, direction, packs.load(w, index)))

    return q, update


def _sparse(active: int) -> tuple[Callable[..., Number], Callable[..., None]]:
    """`q` and `update` of one fit to sparse features."""

    def q(w: np.ndarray, block: int, table: np.ndarray, phi: int) -> Number:
        total = 0.0
        for k in range(active):
            weight = packs.item(w, block + int(packs.item(table, phi + active + k)))
            total = fma(weight, packs.item(table, phi + k), total)
        return total

    def update(
        w: np.ndarray, block: int, table: np.ndarray, phi: int, gains: np.ndarray, step: Number
    ) -> None:
        for k in range(active):
            j = int(packs.item(table, phi + active + k))
            direction = packs.item(gains, j) * packs.item(table, phi + k)
            w.flat[block + j] = fma(step, direction, w.flat[block + j])

    return q, update

"""The kernel of Q-learning: one pass through stored features, for one fit or for several.

With a narrow basis, fits to prefixes of the same samples run side by side, each in one place of a
pack. They share the features and the action, and nothing is summed across a pack, so a fit does not
depend on the others. Once the shorter half of them has ended, the rest of a pass takes a pack of
half the width. A wide basis, or one with many actions, takes one fit at a time, vectorised along
its features.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..jit import Kernel, kernel, packs
from ..jit.primitives import fma, table
from .choice import make_is_legal
from .features import Features, row_pitch

# Weights can overshoot to 1e22 and still recover, so a fit stops only when about to overflow.
_OVERFLOW = 1e290
_NARROW = 32  # With more features than this, a fit is quicker when vectorised along them.
_TOGETHER = 8  # The most actions whose sums fit in the registers at once.
# Both take the weights and the stored features, each with the index at which an action's begin.
# `q` writes to its last argument. `update` also takes the gains, and a pack of steps.
Q = Callable[..., None]
Update = Callable[..., None]


class _Layout(NamedTuple):
    """The strides of the arrays that a pass reads.

    `block` separates the weights of two actions, and `variant` their features. Each row of `Fits`
    has `places` numbers, one for each fit, of which the first `width` are computed.
    """

    block: int
    variant: int
    places: int
    width: int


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


def is_narrow(basis: Features, n_actions: int) -> bool:
    """Whether fits to this basis can run side by side."""
    return not basis.active and basis.size <= _NARROW and n_actions <= _TOGETHER


def replay_pass(basis: Features, n_actions: int, masked: bool, places: int, width: int) -> Kernel:
    """`run(fits, stored, outcomes, discount, first, end)` takes the samples from `first` to `end`.

    It does so for the first `width` of the fits' `places`. `stored` has the samples' features, and
    `outcomes` their actions, rewards and next legal flags.
    """
    shape = basis.size, basis.active, bool(basis.n_actions), row_pitch(basis)
    return _pass(shape, is_narrow(basis, n_actions), n_actions, masked, places, width)


@cache
def _pass(
    shape: Any, narrow: bool, n_actions: int, masked: bool, places: int, width: int
) -> Kernel:
    (size, active, general, pitch), is_legal = shape, make_is_legal(masked)
    # An action picks its block of weights, or else its own row of features.
    block, variant = (0, pitch) if general else (packs.padded(size) * places, 0)
    layout = _Layout(block, variant, places, width)
    # A sparse Q is computed sooner than the processor recovers from a wrongly guessed branch.
    reuses = not (masked or general or active)
    # Narrow weights are still in the registers after their update, so their Q is soon renewed.
    refreshes = reuses and narrow
    # Few actions are valued together, so that each feature is loaded once.
    batch = n_actions if narrow and not masked else 1
    if active:
        one_q, update = _sparse_q(active), _sparse_update(active)
    else:
        one_q = _narrow_q(size, 1, layout) if narrow else _wide_q(pitch)
        update = _update_of_one(pitch) if places == 1 else _update_of_many(size, layout)
    batch_q = one_q if batch == 1 else _narrow_q(size, batch, layout)

    def load(array: np.ndarray, row: int) -> packs.Pack:
        return packs.load_part(array, row * places, width)

    def run(fits: Fits, stored: Any, outcomes: Any, discount: float, first: int, end: int) -> None:
        (features, here, there), (actions, rewards, legal) = stored, outcomes
        w, length, start, slowing = fits.weights, load(fits.lengths, 0), fits.start, fits.slowing
        q, zero = table(n_actions, places), length * 0.0
        valued, updated = -1, -1
        # Without `max`, Numba would test at each index whether it counts from the end.
        for i in range(max(first, 0), end):
            action = actions[i]
            weights, phi = action * block, here[i] * pitch + action * variant
            # `q` has the values of the last next state. If that is this state, they hold for every
            # action whose weights the last update left alone.
            if (not reuses) | (here[i] != valued) | (action == updated):
                one_q(w, weights, features, phi, q[action])
            valued, updated = there[i], -1 if refreshes else action
            error, best = rewards[i] - load(q, action), zero
            if there[i] >= 0:
                best = zero - math.inf
                for a in range(0, n_actions, batch):
                    if is_legal(legal[i], a):
                        batch_q(w, a * block, features, there[i] * pitch + a * variant, q[a])
                for a in range(n_actions):
                    if is_legal(legal[i], a):
                        best = packs.maximum(load(q, a) + load(fits.offsets, a), best)
                if masked:  # If no legal action has a sample, Q is still 0.
                    best = packs.select_less(-math.inf, best, best, 0.0)
            rate = 1 / packs.fma(load(slowing, 0), i, load(start, 0))
            step = packs.fma(discount, best, error) * packs.select_less(i, length, rate, 0.0)
            # The next sample waits for this step, but not for a branch that is seldom taken.
            if not packs.total(packs.abs(step)) < _OVERFLOW:
                step = packs.select_less(i, length, step, 0.0)
                length = packs.select_less(packs.abs(step), _OVERFLOW, length, 0.0)
                step = packs.select_less(packs.abs(step), _OVERFLOW, step, 0.0)
                packs.store(fits.lengths, 0, length)
            update(w, weights, features, phi, fits.gains, step)
            if refreshes and there[i] >= 0:
                one_q(w, weights, features, there[i] * pitch, q[action])

    return kernel(run)


def _narrow_q(size: int, count: int, layout: _Layout) -> Q:
    """Q of `count` consecutive actions. Even and odd features have sums that run in parallel."""
    block, variant, places, width = layout
    length = count * width

    def add(
        w: np.ndarray, weight: int, features: np.ndarray, feature: int, sums: np.ndarray
    ) -> None:
        for a in range(count):
            term = packs.load_part(w, weight + a * block, width)
            total = packs.load_part(sums, a * width, width)
            total = packs.fma(term, packs.item(features, feature + a * variant), total)
            packs.store(sums, a * width, total)

    def q(w: np.ndarray, weights: int, features: np.ndarray, phi: int, out: np.ndarray) -> None:
        sums = table(2, length)
        for k in range(length):
            sums[0, k] = sums[1, k] = -0.0  # LLVM drops an addition to -0.0, but not to 0.0.
        for j in range(0, size, 2):  # For an odd size, the last term is of padding zeros.
            add(w, weights + j * places, features, phi + j, sums[0])
            add(w, weights + (j + 1) * places, features, phi + j + 1, sums[1])
        for a in range(count):
            even = packs.load_part(sums, a * width, width)
            packs.store(out, a * places, even + packs.load_part(sums, length + a * width, width))

    return q


def _wide_q(pitch: int) -> Q:
    def q(w: np.ndarray, weights: int, features: np.ndarray, phi: int, out: np.ndarray) -> None:
        total = packs.load(w, weights) * packs.load(features, phi)
        for k in range(packs.WIDTH, pitch, packs.WIDTH):
            total = packs.fma(packs.load(w, weights + k), packs.load(features, phi + k), total)
        out[0] = packs.total(total)

    return q


def _update_of_one(pitch: int) -> Update:
    def update(
        w: np.ndarray, weights: int, features: np.ndarray, phi: int, gains: np.ndarray, step: Any
    ) -> None:
        for k in range(0, pitch, packs.WIDTH):
            direction = packs.load(gains, k) * packs.load(features, phi + k)
            moved = packs.fma(packs.total(step), direction, packs.load(w, weights + k))
            packs.store(w, weights + k, moved)

    return update


def _update_of_many(size: int, layout: _Layout) -> Update:
    places, width = layout.places, layout.width

    def update(
        w: np.ndarray, weights: int, features: np.ndarray, phi: int, gains: np.ndarray, step: Any
    ) -> None:
        for j in range(size):
            direction = packs.load_part(gains, j * places, width) * packs.item(features, phi + j)
            weight = packs.load_part(w, weights + j * places, width)
            packs.store(w, weights + j * places, packs.fma(step, direction, weight))

    return update


def _sparse_q(active: int) -> Q:
    def q(w: np.ndarray, weights: int, features: np.ndarray, phi: int, out: np.ndarray) -> None:
        total = 0.0
        for k in range(active):
            weight = packs.item(w, weights + int(packs.item(features, phi + active + k)))
            total = fma(weight, packs.item(features, phi + k), total)
        out[0] = total

    return q


def _sparse_update(active: int) -> Update:
    def update(
        w: np.ndarray, weights: int, features: np.ndarray, phi: int, gains: np.ndarray, step: Any
    ) -> None:
        for k in range(active):
            j = int(packs.item(features, phi + active + k))
            direction = packs.item(gains, j) * packs.item(features, phi + k)
            w.flat[weights + j] = fma(packs.total(step), direction, w.flat[weights + j])

    return update

"""Linear Q-learning, with and without experience replay (Lagoudakis and Parr 2003, 9.2)."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..common.arguments import Positive, Share, Unchecked, checked
from ..common.errors import InputError
from ..core.basis import Basis
from ..core.policy import Policy
from ..core.samples import Samples
from ..jit import kernel, packs
from ..jit.primitives import fma
from ..kernels.choice import make_is_legal
from .design import Design
from .iteration import Iterates
from .lspi import Iterations
from .stored import store_features

# Replay overshoots to 1e22 and recovers, so it stops only for a step that is about to overflow.
_OVERFLOW = 1e290
Update = tuple[float, int, int]  # A step, and where its weights and its features begin.


@checked
def q_learning(
    samples: Unchecked[Samples],
    basis: Unchecked[Basis],
    discount: Share,
    passes: Iterations = 1,
    first_step: Positive = 0.5,
    last_step: Positive = 0.01,
    normalise: bool = False,
) -> Policy:
    """Q-learning from zero weights, through the samples in order. More `passes` are replay.

    The step size falls as 1 / (n0 + t) from `first_step` to `last_step` over all the passes.
    `normalise` divides each feature by its largest magnitude while learning. An iteration is a
    pass, and a fit that makes them all is `capped`, unless its Q is far beyond any return.
    """
    design = Design(samples, basis)
    if samples.weights is not None:
        raise InputError("Q-learning takes no weights on samples.")
    table, here, there = store_features(design)
    scale = _normalise(table, basis) if normalise else 1.0
    legal = np.empty((len(samples), 0), bool) if samples.next_legal is None else samples.next_legal
    sweep = kernel(_make_sweep(basis, samples.n_actions, table.shape[-1], bool(legal.size)))
    w = packs.zeros(design.shape[0], packs.padded(basis.size))
    iterates = Iterates(design, np.zeros(design.shape), passes)
    slowing = (1 / last_step - 1 / first_step) / max(passes * len(samples) - 1, 1)
    data = table, here, there, samples.actions, samples.rewards, legal
    offsets = np.where(design.allowed, 0.0, -np.inf)
    for done in range(passes):
        start = 1 / first_step + slowing * done * len(samples)
        finite = sweep(w, data, offsets, discount, start, slowing)
        with np.errstate(over="ignore"):
            weights = w[:, : basis.size] / scale
        if np.isfinite(weights).all():
            iterates.add(weights)
        if not finite or iterates.count <= done:
            return iterates.policy(design, discount, "diverged")
    return iterates.policy(design, discount, iterates.status_at_cap(design, discount))


def _normalise(table: np.ndarray, basis: Basis) -> np.ndarray:
    """Divide each feature by its largest magnitude, in place. Returns the divisors."""
    values = table[..., : basis.active or basis.size]
    columns: Any = slice(None)
    if basis.active:
        scale = np.zeros(basis.size)
        columns = table[..., basis.active : 2 * basis.active].astype(np.int32)
        np.maximum.at(scale, columns, np.abs(values))
    else:
        scale = np.maximum(values.max(axis=(0, 1)), -values.min(axis=(0, 1)))
    scale[scale == 0] = 1
    values /= scale[columns]
    return scale


def _dense_updates(pitch: int) -> tuple[Callable[..., float], Callable[..., Update]]:
    """`q` and `apply` for dense features, which keep each update pending for one sample.

    A sample's dot products then need not wait for the step before it. Only the rounding differs.
    """

    def dot(x: np.ndarray, i: int, y: np.ndarray, j: int) -> float:
        total = packs.load(x, i) * packs.load(y, j)
        for k in range(packs.WIDTH, pitch, packs.WIDTH):
            total = packs.fma(packs.load(x, i + k), packs.load(y, j + k), total)
        return packs.total(total)

    def q(w: np.ndarray, table: np.ndarray, pending: Update, block: int, phi: int) -> float:
        step, weights, last = pending
        return fma(
            step, dot(table, last, table, phi) * (weights == block), dot(w, block, table, phi)
        )

    def apply(w: np.ndarray, table: np.ndarray, pending: Update, new: Update) -> Update:
        step, weights, phi = pending
        for k in range(0, pitch, packs.WIDTH):
            moved = packs.fma(step, packs.load(table, phi + k), packs.load(w, weights + k))
            packs.store(w, weights + k, moved)
        return new

    return q, apply


def _sparse_updates(active: int) -> tuple[Callable[..., float], Callable[..., Update]]:
    """`q` and `apply` for sparse features, which apply each update at once."""

    def q(w: np.ndarray, table: np.ndarray, pending: Update, block: int, phi: int) -> float:
        total = 0.0
        for k in range(active):
            weight = packs.item(w, block + int(packs.item(table, phi + active + k)))
            total = fma(weight, packs.item(table, phi + k), total)
        return total

    def apply(w: np.ndarray, table: np.ndarray, pending: Update, new: Update) -> Update:
        step, weights, phi = new
        for k in range(active):
            j = weights + int(packs.item(table, phi + active + k))
            w.flat[j] = fma(step, packs.item(table, phi + k), w.flat[j])
        return pending

    return q, apply


def _make_sweep(basis: Basis, n_actions: int, pitch: int, masked: bool) -> Callable[..., bool]:
    q, apply = _sparse_updates(basis.active) if basis.active else _dense_updates(pitch)
    is_legal = make_is_legal(masked)
    # An action picks its block of weights, or else its own row of features.
    block, variant, stride = packs.padded(basis.size), 0, pitch
    if basis.n_actions:
        block, variant, stride = 0, pitch, n_actions * pitch

    def sweep(
        w: np.ndarray, data: Any, offsets: np.ndarray, discount: float, start: float, slowing: float
    ) -> bool:
        table, here, there, actions, rewards, legal = data
        pending, finite = (0.0, 0, 0), True
        for i in range(len(actions)):
            best = 0.0
            if there[i] >= 0:
                best = -math.inf
                for a in range(n_actions):
                    if is_legal(legal[i], a):
                        value = q(w, table, pending, a * block, there[i] * stride + a * variant)
                        best = value + offsets[a] if value + offsets[a] > best else best
                if masked and best == -math.inf:  # No legal action has a sample, so Q is still 0.
                    best = 0.0
            weights, phi = actions[i] * block, here[i] * stride + actions[i] * variant
            error = fma(discount, best, rewards[i] - q(w, table, pending, weights, phi))
            step = error * (1 / fma(slowing, i, start))
            if not abs(step) < _OVERFLOW:
                finite = False
                break
            pending = apply(w, table, pending, (step, weights, phi))
        apply(w, table, pending, (0.0, 0, 0))
        return finite

    return sweep

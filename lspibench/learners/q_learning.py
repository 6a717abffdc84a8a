"""Linear Q-learning, with and without experience replay (Lagoudakis and Parr 2003, 9.2)."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..common import limits
from ..common.arguments import Positive, Share, checked
from ..common.errors import InputError
from ..core.policy import Policy
from ..jit import kernel, packs
from ..jit.primitives import fma
from .iteration import fitted
from .lspi import Iterations
from .moments import Design

# Replay overshoots to 1e22 and recovers, so only a step that is about to overflow is divergence.
_OVERFLOW = 1e290
Update = tuple[float, int, int]  # A step, and where its weights and its features begin.


@checked
def q_learning(
    samples: Any,
    basis: Any,
    discount: Share,
    passes: Iterations = 1,
    first_step: Positive = 0.5,
    last_step: Positive = 0.01,
    normalise: bool = False,
) -> Policy:
    """Q-learning from zero weights, through the samples in order. More `passes` are replay.

    The step size falls as 1 / (n0 + t) from `first_step` to `last_step` over all the passes.
    `normalise` divides each feature by its largest magnitude while learning. An iteration is a
    pass, and a fit that makes them all is `capped`.
    """
    design = Design(samples, basis)
    if samples.weights is not None:
        raise InputError("Q-learning takes no weights on samples.")
    table, here, there = _features(design)
    scale = np.ones(table.shape[-1])
    if normalise:
        scale = np.maximum(table.max(axis=(0, 1)), -table.min(axis=(0, 1)))
        scale[scale == 0] = 1
        table /= scale
    sweep = _make_sweep(samples.n_actions, table.shape[-1], bool(basis.n_actions))
    w, history = packs.zeros(design.shape[0], table.shape[-1]), []
    slowing = (1 / last_step - 1 / first_step) / max(passes * len(samples) - 1, 1)
    data = table, here, there, samples.actions, samples.rewards
    offsets = np.where(design.allowed, 0.0, -np.inf)
    for done in range(passes):
        start = 1 / first_step + slowing * done * len(samples)
        finite = sweep(w, data, offsets, discount, start, slowing)
        with np.errstate(over="ignore"):
            weights = (w / scale)[:, : basis.size]
        if np.isfinite(weights).all():
            history.append(weights)
        if not finite or len(history) <= done:
            return fitted(design, discount, history or [np.zeros(design.shape)], "diverged")
    return fitted(design, discount, history, "capped")


def _features(design: Design) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A table [state, action of a general basis, feature], and each sample's two rows in it.

    Replay is bound by memory, so a next state that the next sample starts from is held once. The
    row of a terminal state is -1.
    """
    samples, variants = design.samples, design.basis.n_actions or 1
    joined = np.append(samples.continues()[1:], False)
    extra = ~joined & ~samples.terminated
    here = np.arange(len(samples)) + np.cumsum(extra) - extra
    count = len(samples) + int(extra.sum())
    limits.check(
        count * variants * design.features.pitch,
        limits.STORED_FEATURES,
        "stored features",
        "Use fewer samples, or lspi, which stores none.",
    )
    states = np.empty((count, samples.states.shape[1]))
    states[here], states[here[extra] + 1] = samples.states, samples.next_states[extra]
    rows, actions = np.divmod(np.arange(count * variants), variants)
    table = design.features(states, actions, rows).reshape(count, variants, -1)
    return table, here, np.where(samples.terminated, -1, here + 1)


@cache
def _make_sweep(n_actions: int, pitch: int, general: bool) -> Callable[..., bool]:
    # An action picks its block of weights, or else its own row of features.
    block, variant, stride = (0, pitch, n_actions * pitch) if general else (pitch, 0, pitch)

    def dot(x: np.ndarray, i: int, y: np.ndarray, j: int) -> float:
        total = packs.load(x, i) * packs.load(y, j)
        for k in range(packs.WIDTH, pitch, packs.WIDTH):
            total = packs.fma(packs.load(x, i + k), packs.load(y, j + k), total)
        return packs.total(total)

    def q(w: np.ndarray, table: np.ndarray, update: Update, row: int, action: int) -> float:
        """Q as it will be once `update` is applied."""
        step, weights, last = update
        phi = row * stride + action * variant
        overlap = dot(table, last, table, phi) * (weights == action * block)
        return fma(step, overlap, dot(w, action * block, table, phi))

    def apply(w: np.ndarray, table: np.ndarray, update: Update) -> None:
        step, weights, phi = update
        for k in range(0, pitch, packs.WIDTH):
            moved = packs.fma(step, packs.load(table, phi + k), packs.load(w, weights + k))
            packs.store(w, weights + k, moved)

    def sweep(
        w: np.ndarray, data: Any, offsets: np.ndarray, discount: float, start: float, slowing: float
    ) -> bool:
        table, here, there, actions, rewards = data
        # Each update is applied one sample late, so that a sample's dot products need not wait
        # for the step before it. Only the rounding differs.
        update, finite = (0.0, 0, 0), True
        for i in range(len(actions)):
            best = 0.0
            if there[i] >= 0:
                best = -math.inf
                for a in range(n_actions):
                    value = q(w, table, update, there[i], a) + offsets[a]
                    best = value if value > best else best
            error = fma(discount, best, rewards[i] - q(w, table, update, here[i], actions[i]))
            step = error * (1 / fma(slowing, i, start))
            if not abs(step) < _OVERFLOW:
                finite = False
                break
            apply(w, table, update)
            update = step, actions[i] * block, here[i] * stride + actions[i] * variant
        apply(w, table, update)
        return finite

    return kernel(sweep)

"""Q and the greedy action, from rows of features that have been written out.

Each sum is taken in the same order as in `choice.make_greedy`, so the two give the same bits. BLAS
would not: it can even give different values to two actions whose weights are equal.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..core.masks import best_actions, masked
from ..jit import Kernel, kernel, packs, vector_width
from ..jit.packs import WIDTH
from ..jit.primitives import UNROLL, fma, table
from .features import FeatureMap
from .rows import UNTRIED, Rows, make_add, padded

# `multiply(rows, w, size, blocks, q)` writes each row's product with each block of the weights to
# the flat array q. It may overwrite `_SPARE` more rows of q, and one more pack.
Multiply = Callable[[Rows, np.ndarray, int, int, np.ndarray], None]

# The features and values that are held at once. Compiled ones should stay in the cache, whereas a
# library's `transform` is best called seldom.
_COMPILED_CHUNK, _PLAIN_CHUNK = 2**17, 2**22
_TILE = 32  # So many rows stay in the cache while they are used several times.
_SPARE = 8  # Rows are multiplied in groups of up to this many, and the last group is written whole.
# Fewer multiplications than this are done with the weights where they lie, since rearranging even
# a few weights would take as long.
_FEW_PRODUCTS = 2048


def q_of(
    features: FeatureMap,
    states: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    legal: np.ndarray | None,
) -> tuple[np.ndarray, bool]:
    """phi . w in each of `states[rows]`, and whether none of it overflowed.

    `legal` has flags for each of `rows`. Q is minus infinity for an action that is not legal.
    """
    basis, (blocks, size) = features.basis, weights.shape
    active, general = basis.active or 0, basis.n_actions or 0
    if not general:
        actions = np.zeros(len(rows), np.int64)
    elif legal is None:
        rows, actions = rows.repeat(general), np.arange(general)[None].repeat(len(rows), 0).ravel()
    else:  # Such a basis may be undefined for an illegal action.
        places, actions = legal.nonzero()
        rows = rows[places]
    multiply: Multiply
    is_in_order = active or basis.together or size <= UNROLL
    if is_in_order and len(rows) * (active or size) * blocks < max(weights.size, _FEW_PRODUCTS):
        multiply, w = _in_place, weights
    else:
        multiply, w = _arranged(weights, active, basis.together)
    values, check, length = _room(len(rows), blocks), 0.0, _chunk(features, weights)
    for first in range(0, len(rows), length):
        part = slice(first, first + length)
        phi = features.unpadded(states, actions[part], rows[part])
        phi = _padded(phi) if multiply is _along_features else phi
        out = values[first * blocks :] if first else values
        check += _checked(multiply)(phi, np.arange(len(phi)), active, w, size, blocks, out)
    values = values[: len(rows) * blocks]
    if general and legal is not None:
        q = np.full(legal.shape, -np.inf)
        q[legal] = values
        return q, check == 0
    return masked(values.reshape(-1, general or blocks), legal), check == 0


def best_of_q(
    features: FeatureMap,
    states: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    allowed: np.ndarray,
    legal: np.ndarray | None,
) -> tuple[np.ndarray, bool]:
    """The same, reduced to the best action. It is one that is `allowed`, if any such is legal."""
    actions, all_finite = np.empty(len(rows), np.int64), True
    length, all_allowed = _chunk(features, weights), np.count_nonzero(allowed) == len(allowed)
    for first in range(0, len(rows), length):
        part = slice(first, first + length)
        flags = None if legal is None else legal[part]
        q, is_finite = q_of(features, states, rows[part], weights, flags)
        actions[part] = q.argmax(axis=1) if all_allowed else best_actions(masked(q, allowed), flags)
        all_finite &= is_finite
    return actions, all_finite


class Backup(NamedTuple):
    """For each sample, the `padded` sums in `out` gain phi times count (reward + discount max Q').

    phi is the table's row at `places`, and belongs to the block in `blocks`.
    """

    places: np.ndarray
    blocks: np.ndarray
    rewards: np.ndarray
    counts: np.ndarray
    discount: float
    out: np.ndarray


class Greedy:
    """The legal action of the largest Q in fixed states, for any weights. Ties go to the lowest.

    `rows` are the states' features, and a state whose place is negative is terminal. If the basis
    is `general`, the table has a row for each action, from the state's place on.
    """

    def __init__(
        self, rows: Rows, allowed: np.ndarray, legal: np.ndarray | None, general: bool
    ) -> None:
        count, n_actions = len(rows.places), len(allowed)
        # Each action has a column of three numbers: its index, what is added to its Q in every
        # state, and what is added in the current state (minus infinity if it is illegal there).
        by_action = np.full((3, packs.padded(n_actions)), -np.inf)
        by_action[0, :n_actions] = np.arange(n_actions)
        by_action[1:, :n_actions] = np.where(allowed, 0.0, UNTRIED)
        variants = n_actions if general else 1
        self._rows, self._legal = rows, np.empty((count, 0), bool) if legal is None else legal
        self._scratch = by_action, np.empty(_TILE * variants, np.int64), _room(_TILE, n_actions)

    def __call__(
        self, weights: np.ndarray, backup: Backup | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The actions and their Q, which are -1 and 0 in a terminal state.

        A `backup` is made in the same pass, so the features are read from memory only once.
        """
        rows, count = self._rows, len(self._legal)
        actions, values = np.empty(count, np.int16), np.empty(count)
        multiply, w = _arranged(weights, rows.active)
        choose = _chooser(multiply, rows.active > 0, backup is not None)
        choose(rows, w, *weights.shape, self._legal, self._scratch, actions, values, backup or 0)
        return actions, values


def _chunk(features: FeatureMap, weights: np.ndarray) -> int:
    """How many states to take at a time. Each chunk may have to read all the weights."""
    numbers = max(_COMPILED_CHUNK if features.compiled else _PLAIN_CHUNK, weights.size)
    return max(numbers // (features.pitch + (features.basis.n_actions or len(weights))), _TILE)


def _padded(matrix: np.ndarray) -> np.ndarray:
    """The rows in whole packs. Unlike `padded`, it makes no copy where none is needed."""
    return padded(matrix) if matrix.shape[1] % WIDTH else np.ascontiguousarray(matrix)


def _room(count: int, blocks: int) -> np.ndarray:
    return np.empty((count + _SPARE) * blocks + WIDTH)


def _arranged(
    weights: np.ndarray, active: int, together: bool = False
) -> tuple[Multiply, np.ndarray]:
    """The way to multiply by these weights, and the weights as it reads them."""
    blocks, size = weights.shape
    if size > UNROLL and not (active or together):
        return _along_features, _padded(weights)
    # Padding aligns the packs, but would multiply the memory of a large sparse basis. Without it a
    # pack may pass the end of the last row, so there are some spare rows.
    w = packs.zeros(size + WIDTH, blocks if active else packs.padded(blocks))
    w[:size, :blocks] = weights.T
    return _make_across_actions(active > 0, vector_width()), w


@cache
def _make_across_actions(sparse: bool, group: int) -> Multiply:
    def across_actions(rows: Rows, w: np.ndarray, size: int, blocks: int, q: np.ndarray) -> None:
        """An action in each place of a pack. A `group` of rows keeps the multipliers busy."""
        pitch, stride, last = rows.table.shape[1], w.shape[1], len(rows.places) - 1
        sums, starts = table(group, WIDTH), table(1, group)[0].view(np.int64)
        for i in range(0, last + 1, group):
            for n in range(group):
                starts[n] = rows.places[np.uint64(min(i + n, last))] * pitch
            # The last pack comes first, since it may spill into the values of the next row.
            for first in range((blocks - 1) // WIDTH * WIDTH, -1, -WIDTH):
                for n in range(group):
                    packs.store(sums, n * WIDTH, packs.splat(0.0))
                for k in range(rows.active if sparse else size):
                    for n in range(group):
                        at = starts[n] + k
                        j = int(packs.item(rows.table, at + rows.active)) if sparse else k
                        phi, total = packs.item(rows.table, at), packs.load(sums, n * WIDTH)
                        total = packs.fma(packs.load(w, j * stride + first), phi, total)
                        packs.store(sums, n * WIDTH, total)
                for n in range(group):
                    packs.store(q, (i + n) * blocks + first, packs.load(sums, n * WIDTH))

    return across_actions


def _along_features(rows: Rows, w: np.ndarray, size: int, blocks: int, q: np.ndarray) -> None:
    """Four sums in rotation, each with a feature in each place of a pack."""
    pitch = w.shape[1]
    for first in range(0, len(rows.places), _TILE):
        for block in range(blocks):
            for i in range(first, min(first + _TILE, len(rows.places))):
                start = rows.places[np.uint64(i)] * pitch
                a = b = c = d = packs.splat(0.0)
                for j in range(0, pitch, WIDTH):
                    phi = packs.load(rows.table, start + j)
                    a, b, c, d = b, c, d, packs.fma(packs.load(w, block * pitch + j), phi, a)
                q[np.uint64(i * blocks + block)] = packs.total((a + b) + (c + d))


def _in_place(rows: Rows, w: np.ndarray, size: int, blocks: int, q: np.ndarray) -> None:
    """One product at a time, for rows in the order of their table and weights as they lie."""
    phi, active = rows.table, rows.active
    for a in range(blocks):
        for k in range(active or size):
            # In so short a loop, many reads of a large table are under way at once.
            for i in range(len(phi)):
                at, j = np.uint64(i * blocks + a), np.uint64(phi[i, active + k] if active else k)
                q[at] = fma(w[a, j], phi[i, k], q[at] if k else 0.0)


@cache
def _checked(multiply: Multiply) -> Kernel:
    """The kernel of `multiply`. It returns 0 if all the products are finite, and otherwise NaN."""

    def products(
        phi: np.ndarray, places: Any, active: int, w: np.ndarray, size: int, blocks: int, q: Any
    ) -> float:
        multiply(Rows(phi, places, active), w, size, blocks, q)
        count, check = len(places) * blocks, packs.splat(0.0)
        packs.store(q, count, check)
        for j in range(0, count, WIDTH):
            check += packs.load(q, j) - packs.load(q, j)
        return packs.total(check)

    return kernel(products)


def _best(q: np.ndarray, start: int, by_action: np.ndarray) -> int:
    """The best action of the state whose values begin at `start`."""
    columns, best, chosen = by_action.shape[1], packs.splat(-math.inf), packs.splat(0.0)
    for first in range(0, columns, WIDTH):
        score = packs.load(q, start + first) + packs.load(by_action, 2 * columns + first)
        chosen = packs.select_less(best, score, packs.load(by_action, first), chosen)
        best = packs.maximum(score, best)
    return int(-packs.largest(-packs.select_less(best, packs.largest(best), math.inf, chosen)))


@cache
def _chooser(multiply: Multiply, sparse: bool, backs_up: bool) -> Kernel:
    add = make_add(sparse)

    def back_up(rows: Rows, i: np.uint64, later: float, backup: Backup) -> None:
        amount = backup.counts[i] * (backup.rewards[i] + backup.discount * later)
        add(rows, backup.places[i], amount, backup.out, backup.blocks[i] * backup.out.shape[1])

    def choose(
        rows: Rows,
        w: np.ndarray,
        blocks: int,
        size: int,
        legal: np.ndarray,
        scratch: tuple[np.ndarray, ...],
        actions: np.ndarray,
        values: np.ndarray,
        backup: Backup,
    ) -> None:
        by_action, places, q = scratch
        variants = len(places) // _TILE
        for base in range(0, len(actions), _TILE):
            count = min(_TILE, len(actions) - base)
            for n in range(count):
                for a in range(variants):
                    places[n * variants + a] = max(rows.places[np.uint64(base + n)], 0) + a
            multiply(Rows(rows.table, places[: count * variants], rows.active), w, size, blocks, q)
            for n in range(count):
                i, start = np.uint64(base + n), n * variants * blocks
                for a in range(legal.shape[1]):
                    by_action[2, a] = by_action[1, a] if legal[i, a] else -math.inf
                action, is_live = _best(q, start, by_action), rows.places[i] >= 0
                actions[i] = action if is_live else -1
                values[i] = packs.item(q, start + action) if is_live else 0.0
            if backs_up:
                for n in range(count):
                    back_up(rows, np.uint64(base + n), values[np.uint64(base + n)], backup)

    return kernel(choose)

"""Q from rows of features, with the weights read where they lie.

Each sum is taken in the same order as in `choice.make_greedy`, so the two give the same bits. BLAS
would not: it can even give different values to two actions whose weights are equal.

A kernel fills `q[state, block]` for the rows of `phi` and of `w`. It returns 0 if they are all
finite, and otherwise NaN.
"""

import numpy as np

from ..core.masks import best_actions, masked
from ..jit import kernel, packs
from ..jit.primitives import UNROLL, fma, table
from .features import FeatureMap
from .rows import padded

# The features and values that are held at once. Compiled ones should stay in the cache, whereas a
# library's `transform` is best called seldom.
_COMPILED_CHUNK, _PLAIN_CHUNK = 2**17, 2**22
_WIDTH = packs.WIDTH
_TILE = 16  # Wide rows of features that meet each row of weights while it is in the first cache.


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
    basis = features.basis
    active, general = basis.active or 0, basis.n_actions or 0
    if active or (basis.together and basis.size > UNROLL):
        products = _in_order
    elif basis.size <= UNROLL:
        products, weights = _narrow, np.ascontiguousarray(weights)
    else:
        products, weights = _wide, _padded(weights)
    if not general:
        actions = np.zeros(len(rows), np.int64)
    elif legal is None:
        rows, actions = rows.repeat(general), np.arange(general)[None].repeat(len(rows), 0).ravel()
    else:  # Such a basis may be undefined for an illegal action.
        places, actions = legal.nonzero()
        rows = rows[places]
    values, check = np.empty((len(rows), len(weights))), 0.0
    length = _chunk(features, weights)
    for first in range(0, len(rows), length):
        part = slice(first, first + length)
        phi = features.unpadded(states, actions[part], rows[part])
        check += products(_padded(phi) if products is _wide else phi, active, weights, values[part])
    if not general:
        return masked(values, legal), check == 0
    if legal is None:
        return values.reshape(-1, general), check == 0
    q = np.full(legal.shape, -np.inf)
    q[legal] = values[:, 0]
    return q, check == 0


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


def _chunk(features: FeatureMap, weights: np.ndarray) -> int:
    """How many states to take at a time. Each chunk may have to read all the weights."""
    numbers = max(_COMPILED_CHUNK if features.compiled else _PLAIN_CHUNK, weights.size)
    return max(numbers // (features.pitch + (features.basis.n_actions or len(weights))), _TILE)


def _padded(matrix: np.ndarray) -> np.ndarray:
    """The rows in whole packs. Unlike `padded`, it makes no copy where none is needed."""
    return padded(matrix) if matrix.shape[1] % _WIDTH else np.ascontiguousarray(matrix)


@kernel
def _in_order(phi: np.ndarray, active: int, w: np.ndarray, q: np.ndarray) -> float:
    """One product at a time. A row of `active` values is followed by their indices."""
    check = 0.0
    for a in range(len(w)):
        for k in range(active or w.shape[1]):
            # In so short a loop, many reads of a large table are under way at once.
            for i in range(len(phi)):
                j = np.uint64(phi[i, active + k] if active else k)
                q[i, a] = fma(w[a, j], phi[i, k], q[i, a] if k else 0.0)
    for value in q.flat:
        check += value - value
    return check


@kernel
def _narrow(phi: np.ndarray, active: int, w: np.ndarray, q: np.ndarray) -> float:
    """The same order, with an action in each place of a pack, and four states at a time."""
    (blocks, size), last = w.shape, len(phi) - 1
    columns, rest, check = table(UNROLL, _WIDTH), table(1, _WIDTH)[0], packs.splat(0.0)
    for first in range(0, blocks, _WIDTH):
        count = min(_WIDTH, blocks - first)
        for place in range(_WIDTH):
            for j in range(size):
                columns[j, place] = w[np.uint64(first + min(place, count - 1)), j]
        for i in range(0, len(phi), 4):
            rows = i, min(i + 1, last), min(i + 2, last), min(i + 3, last)
            a = b = c = d = packs.splat(0.0)
            for j in range(size):
                column = packs.load(columns, j * _WIDTH)
                a = packs.fma(column, packs.item(phi, rows[0] * phi.shape[1] + j), a)
                b = packs.fma(column, packs.item(phi, rows[1] * phi.shape[1] + j), b)
                c = packs.fma(column, packs.item(phi, rows[2] * phi.shape[1] + j), c)
                d = packs.fma(column, packs.item(phi, rows[3] * phi.shape[1] + j), d)
            check += ((a - a) + (b - b)) + ((c - c) + (d - d))
            for k, values in enumerate((a, b, c, d)):
                if count == _WIDTH:
                    packs.store(q, rows[k] * blocks + first, values)
                else:
                    packs.store(rest, 0, values)
                    for place in range(count):
                        q[np.uint64(rows[k]), np.uint64(first + place)] = rest[place]
    return packs.total(check)


@kernel
def _wide(phi: np.ndarray, active: int, w: np.ndarray, q: np.ndarray) -> float:
    """Four sums in rotation, each with a feature in each place of a pack."""
    (blocks, size), check = w.shape, 0.0
    for first in range(0, len(phi), _TILE):
        for block in range(blocks):
            for i in range(first, min(first + _TILE, len(phi))):
                a = b = c = d = packs.splat(0.0)
                for j in range(0, size, _WIDTH):
                    x, y = packs.load(w, block * size + j), packs.load(phi, i * size + j)
                    a, b, c, d = b, c, d, packs.fma(x, y, a)
                q[i, block] = total = packs.total((a + b) + (c + d))
                check += total - total
    return check

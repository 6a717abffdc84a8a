"""Arithmetic on rows of features that have been written out, as `FeatureMap` writes them.

A dense row is padded with zeros to whole packs, and so is each block of the weights. A sparse row
holds its active values, and then their indices. No size is compiled in, so all dense bases share
one kernel for each job, and so do all sparse ones.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from ..jit import Kernel, kernel, packs
from ..jit.packs import WIDTH
from ..jit.primitives import fma

# This is added to Q of an action that was never sampled, so that it is chosen only if no other is
# legal. It is finite, so a Q that is not finite always means faulty features.
UNTRIED = -1e300


class Rows(NamedTuple):
    """The i-th of these rows is `table[places[i]]`. If they are dense, `active` is 0."""

    table: np.ndarray
    places: np.ndarray
    active: int


def make_dot(sparse: bool) -> Callable[[Rows, int, np.ndarray, int], float]:
    """`dot(rows, place, w, first)` is a row of the table times the weights from `first` on."""

    def dense_dot(rows: Rows, place: int, w: np.ndarray, first: int) -> float:
        pitch = rows.table.shape[1]
        a = b = packs.splat(0.0)  # Two sums in rotation hide each other's latency.
        for j in range(0, pitch, WIDTH):
            phi = packs.load(rows.table, place * pitch + j)
            a, b = b, packs.fma(phi, packs.load(w, first + j), a)
        return packs.total(a + b)

    def sparse_dot(rows: Rows, place: int, w: np.ndarray, first: int) -> float:
        total, start = 0.0, place * rows.table.shape[1]
        for k in range(start, start + rows.active):
            weight = packs.item(w, first + int(packs.item(rows.table, k + rows.active)))
            total = fma(packs.item(rows.table, k), weight, total)
        return total

    return sparse_dot if sparse else dense_dot


def make_add(sparse: bool) -> Callable[[Rows, int, float, np.ndarray, int], None]:
    """`add(rows, place, factor, w, first)` adds a multiple of a row to those weights."""

    def dense_add(rows: Rows, place: int, factor: float, w: np.ndarray, first: int) -> None:
        pitch = rows.table.shape[1]
        for j in range(0, pitch, WIDTH):
            phi = packs.load(rows.table, place * pitch + j)
            packs.store(w, first + j, packs.fma(factor, phi, packs.load(w, first + j)))

    def sparse_add(rows: Rows, place: int, factor: float, w: np.ndarray, first: int) -> None:
        start = place * rows.table.shape[1]
        for k in range(start, start + rows.active):
            j = np.uint64(first + int(packs.item(rows.table, k + rows.active)))
            w.flat[j] = fma(factor, packs.item(rows.table, k), w.flat[j])

    return sparse_add if sparse else dense_add


def padded(weights: np.ndarray) -> np.ndarray:
    """A copy of a matrix, with zeros that fill each of its rows up to whole packs."""
    out = packs.zeros(len(weights), packs.padded(weights.shape[1]))
    out[:, : weights.shape[1]] = weights
    return out


def dots(rows: Rows, firsts: np.ndarray, w: np.ndarray) -> np.ndarray:
    """Each row times the `padded` weights that begin at its flat index in `firsts`."""
    out = np.empty(len(firsts))
    _dots(rows.active > 0)(rows, firsts, w, out)
    return out


def add_rows(rows: Rows, firsts: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    """Add each row, with its padding and times its factor, to `out` from its flat index on."""
    _add_rows(rows.active > 0)(rows, firsts, factors, out)


def best_rows(
    rows: Rows, weights: np.ndarray, allowed: np.ndarray, legal: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The legal action of the largest Q for each row, and that Q. A tie goes to the lowest.

    `weights` has a block for each action. If it has one for them all, the table has a row for each
    action, from the state's place on. A state whose place is negative is terminal, and gets the
    action -1 and the value 0.
    """
    count, n_actions, (blocks, size) = len(rows.places), len(allowed), weights.shape
    actions, values = np.empty(count, np.int16), np.empty(count)
    general = blocks < n_actions
    # The weights of one feature lie side by side, so that a pack holds the sums of eight actions.
    # Padding aligns those packs, but would multiply the memory of a large sparse basis. Without it
    # a pack may pass the end of the last row, so there are some spare rows.
    columns = blocks if rows.active or general else packs.padded(blocks)
    w = packs.zeros(packs.padded(size) + WIDTH, columns)
    w[:size, :blocks] = weights.T
    flags = np.empty((count, 0), bool) if legal is None else legal
    # Each action has a column of four numbers: its index, what is added to its Q in every state,
    # what is added in the current state (minus infinity if it is illegal there), and its Q there.
    by_action = np.full((4, packs.padded(n_actions)), -np.inf)
    by_action[0, :n_actions] = np.arange(n_actions)
    by_action[1:3, :n_actions] = np.where(allowed, 0.0, UNTRIED)
    _best_rows(rows.active > 0, general)(rows, w, flags, by_action, actions, values)
    return actions, values


@cache
def _dots(sparse: bool) -> Kernel:
    dot = make_dot(sparse)

    def dots(rows: Rows, firsts: np.ndarray, w: np.ndarray, out: np.ndarray) -> None:
        for i in range(len(out)):
            out[i] = dot(rows, rows.places[i], w, firsts[i])

    return kernel(dots)


@cache
def _add_rows(sparse: bool) -> Kernel:
    add = make_add(sparse)

    def add_rows(rows: Rows, firsts: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
        for i in range(len(factors)):
            add(rows, rows.places[i], factors[i], out, firsts[i])

    return kernel(add_rows)


@cache
def _best_rows(sparse: bool, general: bool) -> Kernel:
    dot = make_dot(sparse)

    def dense_q(rows: Rows, place: int, w: np.ndarray, first: int) -> packs.Pack:
        pitch, stride = rows.table.shape[1], w.shape[1]
        a = b = c = d = packs.splat(0.0)
        for start in range(0, pitch, WIDTH):
            for k in range(WIDTH):
                phi = packs.item(rows.table, place * pitch + start + k)
                a, b, c, d = b, c, d, packs.fma(phi, packs.load(w, (start + k) * stride + first), a)
        return (a + b) + (c + d)

    def sparse_q(rows: Rows, place: int, w: np.ndarray, first: int) -> packs.Pack:
        total, start = packs.splat(0.0), place * rows.table.shape[1]
        for k in range(start, start + rows.active):
            feature = int(packs.item(rows.table, k + rows.active))
            weights = packs.load(w, feature * w.shape[1] + first)
            total = packs.fma(packs.item(rows.table, k), weights, total)
        return total

    pack_of_q = sparse_q if sparse else dense_q

    def best_rows(
        rows: Rows,
        w: np.ndarray,
        legal: np.ndarray,
        by_action: np.ndarray,
        actions: np.ndarray,
        values: np.ndarray,
    ) -> None:
        numbers, usual, offsets, q = by_action[0], by_action[1], by_action[2], by_action[3]
        for i in range(len(actions)):
            actions[i], values[i] = -1, 0.0
            if rows.places[i] < 0:
                continue
            for a in range(legal.shape[1]):
                offsets[a] = usual[a] if legal[i, a] else -math.inf
            if general:
                for a in range(len(q)):
                    if offsets[a] > -math.inf:
                        q[a] = dot(rows, rows.places[i] + a, w, 0)
            best, chosen = packs.splat(-math.inf), packs.splat(0.0)
            for first in range(0, len(q), WIDTH):
                pack = (
                    packs.load(q, first) if general else pack_of_q(rows, rows.places[i], w, first)
                )
                packs.store(q, first, pack)
                score = pack + packs.load(offsets, first)
                chosen = packs.select_less(best, score, packs.load(numbers, first), chosen)
                best = packs.maximum(score, best)
            tied = packs.select_less(best, packs.largest(best), math.inf, chosen)
            action = int(-packs.largest(-tied))
            actions[i], values[i] = action, packs.item(q, action)

    return kernel(best_rows)

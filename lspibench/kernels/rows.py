"""Arithmetic on rows of features that have been written out, as `FeatureMap` writes them.

A dense row is padded with zeros to whole packs, and so is each block of the weights. A sparse row
holds its active values, and then their indices. No size is compiled in, so all dense bases share
one kernel for each job, and so do all sparse ones.
"""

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


@kernel
def add_squares(rows: Rows, firsts: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    """`add_rows` for the squares of dense rows."""
    pitch = rows.table.shape[1]
    for i in range(len(factors)):
        for j in range(0, pitch, WIDTH):
            phi, at = packs.load(rows.table, rows.places[i] * pitch + j), firsts[i] + j
            packs.store(out, at, packs.fma(factors[i] * phi, phi, packs.load(out, at)))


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

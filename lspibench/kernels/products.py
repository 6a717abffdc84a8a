"""Sums of outer products of features, the matrices that least squares is made of."""

from collections.abc import Callable
from functools import cache

import numpy as np

from ..jit import Kernel, kernel, packs, vector_width
from ..jit.packs import WIDTH
from ..jit.primitives import table
from .rows import Rows, make_add

RUN = 64  # Samples whose products are summed in registers.
NARROW = 448  # BLAS is the faster for rows of more features.
_ZEROS = np.zeros(WIDTH)


def blank(count: int, height: int, width: int) -> np.ndarray:
    """Room for `count` sums of this shape, with the padding that the kernels need."""
    return packs.zeros(count, -(-height // 4) * 4, packs.padded(width))


def accumulate(
    out: np.ndarray, left: Rows, right: Rows, block: np.ndarray, weight: np.ndarray
) -> None:
    """out[block[i]] += weight[i] * outer(left row i, right row i), where `out` began `blank`.

    The left rows may be narrower than the right ones, and may be sparse where those are dense. If
    `left` is `right`, only half of the products are computed, so `out` must be symmetric already.
    """
    if left.active:
        _scatter(right.active > 0)(out, left, right, block, weight)
    elif out.shape[2] > NARROW:
        _by_blas(out, left, right, block, weight)
    else:
        # The scratch arrays are made here, since allocating in a kernel adds 0.5 s of compiling.
        ends, order = np.zeros(len(out) + 1, np.int64), np.empty(block.size, np.int64)
        # Rows of the run lie a pack further apart than in `out`, so as not to share cache sets.
        places, run = vector_width(), packs.zeros(2, RUN, out.shape[2] + WIDTH)
        vectors = 2 if out.shape[2] // places % 3 else 3
        _accumulator(places, vectors)(
            out, left, right, block, weight, left is right, (ends, order, run)
        )


def _by_blas(
    out: np.ndarray, left: Rows, right: Rows, block: np.ndarray, weight: np.ndarray
) -> None:
    order, height = np.argsort(block, kind="stable"), out.shape[1]
    for part in np.split(order, np.flatnonzero(np.diff(block[order])) + 1):
        x, factors = _picked(left, part), weight[part, None]
        y = x if left is right else _picked(right, part)
        # NumPy sees a product of a matrix with itself, and then computes only one triangle.
        if left is right and factors.min() >= 0:
            y = x = _scaled(x, np.sqrt(factors))
        else:
            x = _scaled(x, factors)
        out[block[part[0]]] += (x.T @ y)[:height]


def _picked(rows: Rows, part: np.ndarray) -> np.ndarray:
    """Some of the rows. They are copied only if they do not follow each other in the table."""
    places = rows.places[part]
    return (
        rows.table[places[0] : places[-1] + 1]
        if (np.diff(places) == 1).all()
        else rows.table[places]
    )


def _scaled(x: np.ndarray, factors: np.ndarray) -> np.ndarray:
    return x if (factors == 1).all() else x * factors


@cache
def _scatter(both_sparse: bool) -> Kernel:
    add = make_add(both_sparse)

    def scatter(
        out: np.ndarray, left: Rows, right: Rows, block: np.ndarray, weight: np.ndarray
    ) -> None:
        for i in range(len(block)):
            phi = left.table[left.places[i]]
            for k in range(left.active):
                row = block[i] * out.shape[1] + int(phi[left.active + k])
                add(right, right.places[i], weight[i] * phi[k], out, row * out.shape[2])

    return kernel(scatter)


@cache
def _accumulator(places: int, vectors: int) -> Kernel:
    """The kernel for tiles of some `vectors` of so many `places`. All give the same result."""
    add_run = _make_add_run(places, vectors)

    def accumulate(
        out: np.ndarray,
        left: Rows,
        right: Rows,
        block: np.ndarray,
        weight: np.ndarray,
        symmetric: bool,
        scratch: tuple[np.ndarray, ...],
    ) -> None:
        left_pitch, pitch, (ends, order, run) = left.table.shape[1], out.shape[2], scratch
        x, y, stride = run[0], run[1], run.shape[2]
        # A counting sort brings the samples of each block together.
        for i in range(block.size):
            ends[block[i] + 1] += 1
        for b in range(len(out)):
            ends[b + 1] += ends[b]
        for i in range(block.size):
            order[ends[block[i]]] = i
            ends[block[i]] += 1
        first = 0
        for b in range(len(out)):
            for start in range(first, ends[b], RUN):
                count = min(RUN, ends[b] - start)
                for n in range(count):
                    i = order[start + n]
                    here, there = left.places[i] * left_pitch, right.places[i] * pitch
                    factor = weight[i]
                    for j in range(0, left_pitch, WIDTH):
                        packs.store(x, n * stride + j, packs.load(left.table, here + j) * factor)
                    for j in range(0, pitch, WIDTH):
                        packs.store(y, n * stride + j, packs.load(right.table, there + j))
                add_run(out[b], x, y, count, symmetric)
            for row in range(out.shape[1] if symmetric and first < ends[b] else 0):
                for column in range(row):
                    out[b, row, column] = out[b, column, row]
            first = ends[b]

    return kernel(accumulate)


def _make_add_run(places: int, vectors: int) -> Callable[..., None]:
    n_sums = 4 * vectors

    def add_run(out: np.ndarray, x: np.ndarray, y: np.ndarray, count: int, upper: bool) -> None:
        """Add the products of `count` samples, in tiles of four rows by some `vectors`.

        Eight or twelve sums keep the multipliers busy. A tile that passes the end of the rows
        computes their last vector again, and throws it away. With `upper`, tiles that lie wholly
        below the diagonal are left out.
        """
        (height, pitch), stride, sums = out.shape, x.shape[1], table(n_sums, places)
        for row in range(0, height, 4):
            for column in range(row // places * places if upper else 0, pitch, vectors * places):
                for k in range(n_sums):
                    packs.store(sums, k * places, packs.load_part(_ZEROS, 0, places))
                for n in range(count):
                    for k in range(n_sums):
                        at = n * stride + min(column + k // 4 * places, pitch - places)
                        factor = packs.item(x, n * stride + row + k % 4)
                        total = packs.load_part(sums, k * places, places)
                        total = packs.fma(factor, packs.load_part(y, at, places), total)
                        packs.store(sums, k * places, total)
                for k in range(n_sums):
                    if column + k // 4 * places < pitch:
                        at = (row + k % 4) * pitch + column + k // 4 * places
                        total = packs.load_part(sums, k * places, places)
                        packs.store(out, at, packs.load_part(out, at, places) + total)

    return add_run

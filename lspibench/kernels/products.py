"""Sums of outer products of dense features, the matrices that least squares is made of."""

from collections.abc import Callable
from functools import cache

import numpy as np

from ..jit import Kernel, kernel, packs, vector_width
from ..jit.packs import WIDTH
from ..jit.primitives import table

RUN = 64  # Samples whose products are summed in registers.
_ZEROS = np.zeros(WIDTH)


def accumulate(
    out: np.ndarray, left: np.ndarray, right: np.ndarray, block: np.ndarray, weight: np.ndarray
) -> None:
    """out[block[i]] += weight[i] * outer(left[i], right[i]), over rows padded to whole packs."""
    # The scratch arrays are made here, since allocating in a kernel adds 0.5 s of compiling.
    ends, order = np.zeros(len(out) + 1, np.int64), np.empty(block.size, np.int64)
    x, y = packs.zeros(RUN * left.shape[1]), packs.zeros(RUN * out.shape[2])
    _accumulator(vector_width())(out, left, right, block, weight, (ends, order, x, y))


@cache
def _accumulator(places: int) -> Kernel:
    """The kernel for vectors of this many numbers. Every width gives the same result."""
    add_dense = _make_add_dense(places)

    def accumulate(
        out: np.ndarray,
        left: np.ndarray,
        right: np.ndarray,
        block: np.ndarray,
        weight: np.ndarray,
        scratch: tuple[np.ndarray, ...],
    ) -> None:
        (blocks, height, width), pitch = out.shape, left.shape[1]
        ends, order, x, y = scratch
        # A counting sort brings the samples of each block together.
        for i in range(block.size):
            ends[block[i] + 1] += 1
        for b in range(blocks):
            ends[b + 1] += ends[b]
        for i in range(block.size):
            order[ends[block[i]]] = i
            ends[block[i]] += 1
        first = 0
        for b in range(blocks):
            for start in range(first, ends[b], RUN):
                count, filled = min(RUN, ends[b] - start), packs.splat(0.0)
                for n in range(count):
                    i = order[start + n]
                    for j in range(0, pitch, WIDTH):
                        pack = packs.load(left, i * pitch + j)
                        filled += packs.select_less(0.0, packs.abs(pack), 1.0, 0.0)
                        packs.store(x, n * pitch + j, pack * weight[i])
                    for j in range(0, width, WIDTH):
                        packs.store(y, n * width + j, packs.load(right, i * width + j))
                if 4 * packs.total(filled) < count * height:
                    _add_sparse(out[b], x, y, count, pitch)
                else:
                    add_dense(out[b], x, y, count, pitch)
            first = ends[b]

    return kernel(accumulate)


def _make_add_dense(places: int) -> Callable[..., None]:
    def add_dense(out: np.ndarray, x: np.ndarray, y: np.ndarray, count: int, pitch: int) -> None:
        """Add the products of `count` samples, in tiles of four rows by one vector.

        Odd and even samples are summed separately, so that their multiplications can overlap.
        """
        (height, width), sums = out.shape, table(8, places)
        if count % 2:
            _clear_row(x, count, pitch)
            _clear_row(y, count, width)
        for row in range(0, height, 4):
            for column in range(0, width, places):
                for k in range(8):
                    packs.store(sums, k * places, packs.load_part(_ZEROS, 0, places))
                for pair in range(0, count, 2):
                    for k in range(8):
                        n, at = pair + k // 4, k * places
                        factor = packs.item(x, n * pitch + row + k % 4)
                        pack = packs.load_part(y, n * width + column, places)
                        total = packs.load_part(sums, at, places)
                        packs.store(sums, at, packs.fma(factor, pack, total))
                for k in range(4):
                    even = packs.load_part(sums, k * places, places)
                    odd = packs.load_part(sums, (k + 4) * places, places)
                    at = (row + k) * width + column
                    packs.store(out, at, packs.load_part(out, at, places) + (even + odd))

    return add_dense


def _add_sparse(out: np.ndarray, x: np.ndarray, y: np.ndarray, count: int, pitch: int) -> None:
    """The same for features that are mostly zeros, such as indicators. It skips their rows."""
    height, width = out.shape
    for n in range(count):
        for row in range(height):
            value = packs.item(x, n * pitch + row)
            if value != 0:
                for column in range(0, width, WIDTH):
                    at, term = row * width + column, value * packs.load(y, n * width + column)
                    packs.store(out, at, packs.load(out, at) + term)


def _clear_row(rows: np.ndarray, row: int, width: int) -> None:
    for j in range(0, width, WIDTH):
        packs.store(rows, row * width + j, packs.splat(0.0))


@kernel
def add_rows(out: np.ndarray, x: np.ndarray, block: np.ndarray, weight: np.ndarray) -> None:
    """out[block[i]] += weight[i] * x[i]."""
    for i in range(len(block)):
        row, factor = out[block[i]], weight[i]
        for j in range(len(row)):
            row[j] += factor * x[i, j]

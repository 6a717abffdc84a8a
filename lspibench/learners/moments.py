"""Sums over samples of outer products of features, the matrices that least squares is made of.

phi(s, a) is zero outside action a's block, so a sample touches one block of such a matrix.
Features are made a chunk at a time, and never kept.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..common.errors import InputError
from ..core.basis import Basis
from ..core.samples import Samples
from ..jit import kernel, packs
from ..jit.packs import WIDTH
from ..jit.primitives import table
from ..kernels.features import FeatureMap, contrasts

_RUN = 64  # Samples whose products are summed in registers.
_CHUNK_NUMBERS = 2**15  # Features per chunk, to stay in the second-level cache.


class Side(NamedTuple):
    """phi(states[i], actions[i]) for each sample i. It is zero where the action is -1."""

    states: np.ndarray
    actions: np.ndarray


@kernel
def accumulate(
    out: np.ndarray, left: np.ndarray, right: np.ndarray, block: np.ndarray, weight: np.ndarray
) -> None:
    """out[block[i]] += weight[i] * outer(left[i], right[i]), over rows padded to whole packs."""
    (blocks, height, width), pitch = out.shape, left.shape[1]
    # A counting sort brings the samples of each block together.
    ends, order = np.zeros(blocks + 1, np.int64), np.empty(block.size, np.int64)
    for b in block:
        ends[b + 1] += 1
    for b in range(blocks):
        ends[b + 1] += ends[b]
    for i in range(block.size):
        order[ends[block[i]]] = i
        ends[block[i]] += 1
    x, y, first = np.empty(_RUN * pitch), np.empty(_RUN * width), 0
    for b in range(blocks):
        for start in range(first, ends[b], _RUN):
            count, filled = min(_RUN, ends[b] - start), packs.splat(0.0)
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
                _add_dense(out[b], x, y, count, pitch)
        first = ends[b]


def _add_dense(out: np.ndarray, x: np.ndarray, y: np.ndarray, count: int, pitch: int) -> None:
    """Four rows by one pack at a time. Odd and even samples sum apart, to hide the latency."""
    (height, width), sums = out.shape, table(8, WIDTH)
    if count % 2:
        x[count * pitch : (count + 1) * pitch], y[count * width : (count + 1) * width] = 0.0, 0.0
    for row in range(0, height, 4):
        for column in range(0, width, WIDTH):
            for k in range(8):
                packs.store(sums, k * WIDTH, packs.splat(0.0))
            for pair in range(0, count, 2):
                for k in range(8):
                    n, at = pair + k // 4, k * WIDTH
                    factor = packs.item(x, n * pitch + row + k % 4)
                    pack = packs.load(y, n * width + column)
                    packs.store(sums, at, packs.fma(factor, pack, packs.load(sums, at)))
            for k in range(4):
                both = packs.load(sums, k * WIDTH) + packs.load(sums, (k + 4) * WIDTH)
                _add(out, (row + k) * width + column, both)


def _add_sparse(out: np.ndarray, x: np.ndarray, y: np.ndarray, count: int, pitch: int) -> None:
    """Tables and tile codings are mostly zeros, whose rows need no work."""
    height, width = out.shape
    for n in range(count):
        for row in range(height):
            value = packs.item(x, n * pitch + row)
            if value != 0:
                for column in range(0, width, WIDTH):
                    _add(out, row * width + column, value * packs.load(y, n * width + column))


def _add(out: np.ndarray, at: int, pack: packs.Pack) -> None:
    packs.store(out, at, packs.load(out, at) + pack)


@kernel
def _add_rows(out: np.ndarray, x: np.ndarray, block: np.ndarray, weight: np.ndarray) -> None:
    for i in range(len(block)):
        row, factor = out[block[i]], weight[i]
        for j in range(len(row)):
            row[j] += factor * x[i, j]


class Design:
    """Samples seen through a basis. Matrices are over the flattened weights."""

    def __init__(self, samples: Samples, basis: Basis) -> None:
        if not isinstance(samples, Samples) or not isinstance(basis, Basis):
            raise InputError("A learner takes lb.Samples and then an lb.Basis.")
        self.samples, self.basis = samples, basis
        self.shape = basis.blocks(samples.n_actions), basis.size
        self.size = self.shape[0] * basis.size
        self.features = FeatureMap(basis, samples.states, samples.n_actions)
        self.taken = Side(samples.states, samples.actions)
        counts = np.bincount(samples.actions, samples.weights, samples.n_actions)
        if not counts.any():
            raise InputError("Every sample has weight 0.")
        # With blocks, the zero weights of an action that was never tried mean nothing.
        self.allowed = (counts > 0) | bool(basis.n_actions)
        self.chunk = max(_CHUNK_NUMBERS // self.features.pitch, _RUN * self.shape[0] ** 2 // 4, 256)
        self.chunk = min(self.chunk, 2**23 // self.features.pitch, len(samples))
        self._left, self._right = (packs.zeros(self.chunk, self.features.pitch) for _ in range(2))

    def greedy(self, weights: np.ndarray, second: bool = False) -> Side:
        """The next states, or the second ones, with the greedy action in each."""
        states, rows = self._second if second else self._next
        w = contrasts(weights.reshape(self.shape), self.allowed, self.basis)
        return Side(states, self.features.greedy(states, w, rows))

    def sums(
        self, left: Side, right: Side, rows: np.ndarray | None = None, rewards: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The weighted sums of phi(left) phi(right)^T and, if wanted, of phi(left) r.

        They are over `rows`, or over all samples in which neither side is zero.
        """
        if rows is None:
            rows = np.flatnonzero((left.actions >= 0) & (right.actions >= 0))
        blocks, size = self.shape
        out, b = (
            packs.zeros(blocks**2, -(-size // 4) * 4, self.features.pitch),
            np.zeros(self.shape),
        )
        for part in self.chunks(rows):
            (x, block), counts = self._phi(left, part, self._left), self.samples.counts(part)
            y, column = (x, block) if right is left else self._phi(right, part, self._right)
            accumulate(out, x, y, block * blocks + column, counts)
            if rewards:
                _add_rows(b, x, block, counts * self.samples.rewards[part])
        out = out[:, :size, :size].reshape(blocks, blocks, size, size)
        return out.transpose(0, 2, 1, 3).reshape(self.size, self.size), b.ravel()

    def outer(self, left: Side, right: Side, rows: np.ndarray | None = None) -> np.ndarray:
        return self.sums(left, right, rows)[0]

    def dense(self, side: Side, rows: np.ndarray) -> np.ndarray:
        """phi(side) for one chunk of rows, with its zeros written out."""
        out, live = np.zeros((len(rows), *self.shape)), np.flatnonzero(side.actions[rows] >= 0)
        x, block = self._phi(side, rows[live], self._left)
        out[live, block] = x[:, : self.basis.size]
        return out.reshape(len(rows), -1)

    def chunks(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        return (rows[start : start + self.chunk] for start in range(0, len(rows), self.chunk))

    @property
    def gram(self) -> np.ndarray:
        return self._own[0]

    @property
    def b(self) -> np.ndarray:
        return self._own[1]

    @cached_property
    def _own(self) -> tuple[np.ndarray, np.ndarray]:
        return self.sums(self.taken, self.taken, rewards=True)

    @cached_property
    def _next(self) -> tuple[np.ndarray, np.ndarray]:
        return self.samples.next_states, np.flatnonzero(~self.samples.terminated)

    @cached_property
    def _second(self) -> tuple[np.ndarray, np.ndarray]:
        states, terminated = self.samples.second_states, self.samples.second_terminated
        if states is None or terminated is None:
            raise InputError(
                'method "br" needs a second successor of each sample. Sample with doubled = true, '
                'use the model, or accept the bias of method "br-single".'
            )
        return states, np.flatnonzero(~terminated)

    def _phi(self, side: Side, rows: np.ndarray, out: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        actions = side.actions[rows].astype(np.int64)
        return self.features(side.states, actions, rows, out), actions * (self.shape[0] > 1)

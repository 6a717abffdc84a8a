"""Samples seen through a basis: the design matrix, and the sums that least squares needs of it.

phi(s, a) is zero outside action a's block, so a sample touches one block of such a sum. Features
are made a chunk at a time, so that memory does not grow with their number.
"""

import math
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy  # It loads scipy.sparse on first use, so a dense fit does not wait for that.

from ..bases.basis import Basis
from ..common import limits
from ..common.errors import InputError
from ..core.masks import masked
from ..core.samples import Samples
from ..jit import packs
from ..kernels import choice, products
from ..kernels.features import FeatureMap

Matrix = Any  # A NumPy array, or a SciPy sparse array.
SOLVED_DENSELY = 1000  # Up to this many weights, a dense solve is quicker even for a sparse basis.
_CHUNK_NUMBERS = 2**15  # Dense features per chunk, to stay in the second-level cache.
_KEPT_NUMBERS = 2**23  # The most features of next states that are kept for a general basis.
_MOST_NUMBERS = 2**22  # The most numbers in any array that is made for one chunk.
_PROBED = 4096  # Samples on which the size of Q is measured.


class Side(NamedTuple):
    """phi(states[i], actions[i]) for each sample i. It is zero where the action is -1.

    If there are `factors`, each row is multiplied by its own.
    """

    states: np.ndarray
    actions: np.ndarray
    factors: np.ndarray | None = None


def check_arguments(samples: object, basis: object) -> None:
    if not isinstance(samples, Samples) or not isinstance(basis, Basis):
        raise InputError("A learner takes lb.Samples and then an lb.Basis.")


def check_episodic(samples: Samples, discount: float) -> None:
    """Refuse a discount of 1 for samples that never end, whose returns have no finite sum."""
    if discount == 1 and not samples.counts(samples.terminated).any():
        raise InputError(
            "A discount of 1 needs episodes that end, but no sample is terminal, so the values "
            "are not defined. Lower the discount, or mark the steps that end an episode as "
            "terminated."
        )


def is_sparse(basis: Basis, n_actions: int) -> bool:
    """Whether the systems of this basis are held, and solved, as sparse matrices."""
    return bool(basis.active) and basis.blocks(n_actions) * basis.size > SOLVED_DENSELY


class Design:
    """The features of some samples, and sums over them.

    Matrices have a row and a column for each weight, block after block. They are SciPy's if the
    design is `sparse`. `dense_for` names a setting that needs dense matrices, whatever the basis.
    `features` is the compiled basis, if the caller has it already.
    """

    def __init__(
        self, samples: Samples, basis: Basis, dense_for: str = "", features: Any = None
    ) -> None:
        check_arguments(samples, basis)
        self.shape = basis.blocks(samples.n_actions), basis.size
        self.size = self.shape[0] * basis.size
        if dense_for:
            remedy = f"That limit is for {dense_for}, which needs dense matrices."
            limits.check(self.size, limits.WEIGHTS, "weights", remedy)
        self.sparse = not dense_for and is_sparse(basis, samples.n_actions)
        self.samples, self.taken = samples, Side(samples.states, samples.actions)
        later = [s for s in (samples.next_states, samples.second_states) if s is not None]
        self.features = features or FeatureMap(basis, *self.taken[:2], samples.form, later)
        self.basis = basis.taking(self.features.form)
        counts = np.bincount(samples.actions, samples.weights, samples.n_actions)
        if not counts.any():
            raise InputError("Every sample has weight 0.")
        # With blocks, the zero weights of an action that was never tried mean nothing.
        self.allowed = (counts > 0) | bool(basis.n_actions)
        # The basis's `known` weights, with zeros for the others, and flags for those others.
        self.known, self.free = np.zeros(self.shape), np.ones(self.size, bool)
        for feature, weight in basis.known.items():
            self.known[0, feature], self.free[feature] = weight, False

    def reweighted(self, weights: np.ndarray) -> "Design":
        """The same features, with other weights on the samples. Here they may all be 0."""
        design = copy(self)
        design.samples = replace(self.samples, weights=weights)
        for name in ("_own", "squares", "is_table"):
            vars(design).pop(name, None)
        return design

    def greedy(self, weights: np.ndarray, second: bool = False) -> Side:
        """The next states, or the second ones, with the greedy legal action in each."""
        states, rows, legal = self._second if second else self._next
        w = choice.packed_weights(weights.reshape(self.shape), self.allowed)
        if second or self._next_features is None:
            return Side(states, self._choices(states, w, legal, rows))
        # Unlike BLAS, einsum gives equal features equal values, so a tie goes to the lowest action.
        q = np.einsum("sak,k->sa", self._next_features, w[: self.basis.size])
        actions = np.full(len(states), -1, np.int16)
        actions[rows] = masked(q, None if legal is None else legal[rows]).argmax(axis=1)
        return Side(states, actions)

    def sums(
        self,
        left: Side,
        right: Side,
        rows: np.ndarray | None = None,
        targets: np.ndarray | None = None,
    ) -> tuple[Matrix, np.ndarray]:
        """The weighted sums of phi(left) phi(right)^T and of phi(left) times any `targets`.

        They are over `rows`, or over all samples. The first leaves out rows in which a side is 0.
        """
        if rows is None:
            rows = np.flatnonzero((left.actions >= 0) & (right.actions >= 0))
        if self.basis.active:
            return self._sparse_sums(left, right, rows, targets)
        blocks, size = self.shape
        out = packs.zeros(blocks**2, -(-size // 4) * 4, self.features.pitch)
        b = np.zeros(self.shape)
        for part in self.chunks(rows):
            counts = self.samples.counts(part)
            x, block = self._dense_rows(left, part, self._buffers[0])
            y, column = x, block
            if right is not left:
                y, column = self._dense_rows(right, part, self._buffers[1])
            products.accumulate(out, x, y, block * blocks + column, counts)
            if targets is not None:
                products.add_rows(b, x, block, counts * targets[part])
        out = out[:, :size, :size].reshape(blocks, blocks, size, size)
        return out.transpose(0, 2, 1, 3).reshape(self.size, self.size), b.ravel()

    def outer(self, left: Side, right: Side, rows: np.ndarray | None = None) -> Matrix:
        return self.sums(left, right, rows)[0]

    def matrix(self, side: Side, rows: np.ndarray | None = None) -> Matrix:
        """phi(side) with a row for each of `rows`, or of all samples. Sparse if the basis is."""
        rows = np.arange(len(self.samples)) if rows is None else rows
        live = side.actions[rows] >= 0
        actions = side.actions[rows[live]].astype(np.int64)
        phi, block = self.features.matrix(side.states, actions, rows[live]), self._block(actions)
        factors = None if side.factors is None else side.factors[rows[live]]
        if not self.basis.active:
            out = np.zeros((len(rows), *self.shape))
            out[live, block] = phi if factors is None else phi * factors[:, None]
            return out.reshape(len(rows), -1)
        active = self.basis.active
        columns = phi.indices.reshape(-1, active)
        columns += (block * self.basis.size).astype(columns.dtype)[:, None]
        values = phi.data if factors is None else phi.data * np.repeat(factors, active)
        starts = np.concatenate([[0], active * np.cumsum(live)]).astype(phi.indptr.dtype)
        return scipy.sparse.csr_array((values, columns.ravel(), starts), (len(rows), self.size))

    def values(
        self, side: Side, weights: np.ndarray, rows: np.ndarray, magnitudes: bool = False
    ) -> np.ndarray:
        """phi(side) . weights for each of `rows`, or with `magnitudes`, |phi(side)| . |weights|.

        The side must have no factors.
        """
        weights = (abs(weights) if magnitudes else weights).reshape(self.shape)
        values = np.zeros(len(rows))
        for places in self.chunks(np.flatnonzero(side.actions[rows] >= 0)):
            actions = side.actions[rows[places]].astype(np.int64)
            phi = self.features.matrix(side.states, actions, rows[places])
            q = (abs(phi) if magnitudes else phi) @ weights.T
            values[places] = q[np.arange(len(places)), self._block(actions)]
        return values

    def probed_values(self, weights: np.ndarray) -> np.ndarray:
        """Q of a few thousand evenly spaced samples, which is enough to tell its size."""
        rows = np.unique(np.linspace(0, len(self.samples) - 1, _PROBED).astype(np.int64))
        return self.values(self.taken, weights, rows)

    def chunks(self, rows: np.ndarray, width: int = 0) -> Iterator[np.ndarray]:
        """`rows` in pieces, each small enough for its features and for `width` numbers a row."""
        length = max(1, min(self._chunk, _MOST_NUMBERS // max(width, 1)))
        return (rows[start : start + length] for start in range(0, len(rows), length))

    def diagonal(self, value: float | np.ndarray) -> Matrix:
        """The diagonal matrix of one `value`, or of one for each weight."""
        values = np.full(self.size, value, float)
        return scipy.sparse.diags_array(values, format="csr") if self.sparse else np.diag(values)

    @property
    def gram(self) -> Matrix:
        return self._own[0]

    @property
    def b(self) -> np.ndarray:
        return self._own[1]

    @cached_property
    def squares(self) -> np.ndarray:
        """The diagonal of `gram`, which a sparse design finds without the rest."""
        if not self.sparse:
            return self.gram.diagonal()
        total = np.zeros(self.size)
        for part in self.chunks(np.arange(len(self.samples))):
            total += self.samples.counts(part) @ self.matrix(self.taken, part).power(2)
        return total

    @cached_property
    def is_table(self) -> bool:
        """Whether no two features overlap, so that each weight is the Q of a group of samples."""
        if (self.basis.active or 0) > 1:
            return False
        return bool((self.gram != 0).sum() == np.count_nonzero(self.squares))

    def _sparse_sums(
        self, left: Side, right: Side, rows: np.ndarray, targets: np.ndarray | None
    ) -> tuple[Matrix, np.ndarray]:
        total, b = scipy.sparse.csr_array((self.size, self.size)), np.zeros(self.size)
        for part in self.chunks(rows):
            x = self.matrix(left, part)
            y = x if right is left else self.matrix(right, part)
            weighted = x.T.tocsr()
            weighted.data *= self.samples.counts(part)[weighted.indices]
            total += weighted @ y
            if targets is not None:
                b += weighted @ targets[part]
        return total if self.sparse else total.toarray(), b

    def _dense_rows(
        self, side: Side, rows: np.ndarray, out: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The padded features of one chunk, and the block that each row belongs to."""
        actions = side.actions[rows].astype(np.int64)
        phi = self.features(side.states, actions, rows, out)
        if side.factors is not None:
            phi *= side.factors[rows, None]
        return phi, self._block(actions)

    def _block(self, actions: np.ndarray) -> np.ndarray:
        return actions if self.shape[0] > 1 else np.zeros_like(actions)

    @cached_property
    def _chunk(self) -> int:
        pitch = self.features.pitch
        if self.basis.active:
            return _MOST_NUMBERS // pitch
        # The kernel sums `RUN` samples of one pair of blocks at a time. A chunk needs enough
        # rows to fill a quarter of such a run for every pair.
        wanted = max(_CHUNK_NUMBERS // pitch, products.RUN * self.shape[0] ** 2 // 4, 256)
        return min(wanted, 2 * _MOST_NUMBERS // pitch, len(self.samples))

    @cached_property
    def _buffers(self) -> list[np.ndarray]:
        return [packs.zeros(self._chunk, self.features.pitch) for _ in range(2)]

    @cached_property
    def _choices(self) -> Callable[..., np.ndarray]:
        has_masks = self.samples.next_legal is not None
        return choice.greedy_choices(self.features, self.samples.n_actions, has_masks)

    @cached_property
    def _own(self) -> tuple[Matrix, np.ndarray]:
        return self.sums(self.taken, self.taken, targets=self.samples.rewards)

    @cached_property
    def _next(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        samples = self.samples
        return samples.next_states, np.flatnonzero(~samples.terminated), samples.next_legal

    @cached_property
    def _next_features(self) -> np.ndarray | None:
        """The features of each legal action in each next state, if they are worth keeping.

        A general basis often simulates the action, which is too slow to repeat in each iteration.
        """
        basis, (states, rows, legal) = self.basis, self._next
        shape = len(rows), basis.n_actions or 0, basis.size
        if (
            not basis.n_actions
            or basis.active
            or basis.together
            or math.prod(shape) > _KEPT_NUMBERS
        ):
            return None
        kept = np.zeros(shape)
        wanted = np.ones(shape[:2], bool) if legal is None else legal[rows]
        self.features.by_action(states, rows, wanted, kept)
        return kept

    @cached_property
    def _second(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        states, terminated = self.samples.second_states, self.samples.second_terminated
        if states is None or terminated is None:
            raise InputError(
                'method "br" needs a second successor of each sample. Sample with doubled = true, '
                'use the model, or accept the bias of method "br-single".'
            )
        return states, np.flatnonzero(~terminated), self.samples.second_legal


def as_dense(matrix: Matrix) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()

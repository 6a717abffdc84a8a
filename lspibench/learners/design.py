"""Samples seen through a basis: the design matrix, and the sums that least squares needs of it.

phi(s, a) is zero outside action a's block, so a sample touches one block of such a sum. A learner
that needs the features more than once stores them if they fit in a fixed amount of memory. If they
do not, they are made anew a chunk at a time, so that memory does not grow with their number.
"""

from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy  # It loads scipy.sparse on first use, so a dense fit does not wait for that.

from ..bases.basis import Basis
from ..common import limits
from ..common.errors import InputError
from ..core.samples import Samples
from ..jit import packs
from ..kernels import choice, products
from ..kernels.features import FeatureMap, feature_map, row_pitch
from ..kernels.rows import Rows, add_rows, add_squares, dots, padded
from ..kernels.values import Backup, Greedy
from .stored import Stored, store_features

Part = np.ndarray | slice  # Some of the samples.
Matrix = Any  # A NumPy array, or a SciPy sparse array.
_EVERY = slice(None)
SOLVED_DENSELY = 1000  # Up to this many weights, a dense solve is quicker even for a sparse basis.
_CHUNK_NUMBERS = 2**17  # Dense features per chunk, to stay in the cache.
STORED_NUMBERS = 2**25  # The most features of the samples' states that are stored: 256 MB.
_MOST_NUMBERS = 2**22  # The most numbers in any array that is made for one chunk.
_FEW_WEIGHTS = 128  # Up to this many, work on the matrices is small beside that on the samples.
_PROBED = 4096  # Samples on which the size of Q is measured.


class Side(NamedTuple):
    """phi(states[i], actions[i]) for each sample i. It is zero where the action is -1.

    Attributes
    ----------
    factors
        If given, each row is multiplied by its own.
    places
        Where the states' features are in the design's stored table, if they are there.
    """

    states: np.ndarray
    actions: np.ndarray
    factors: np.ndarray | None = None
    places: np.ndarray | None = None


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
    `features` is the compiled basis or the stored features, if the caller has either already.
    """

    def __init__(
        self,
        samples: Samples,
        basis: Basis,
        dense_for: str = "",
        features: FeatureMap | Stored | None = None,
    ) -> None:
        check_arguments(samples, basis)
        self.shape = basis.blocks(samples.n_actions), basis.size
        self.size = self.shape[0] * basis.size
        if dense_for:
            remedy = f"That limit is for {dense_for}, which needs dense matrices."
            limits.check(self.size, limits.WEIGHTS, "weights", remedy)
        self.sparse = not dense_for and is_sparse(basis, samples.n_actions)
        self.samples, self.taken = samples, Side(samples.states, samples.actions)
        self.basis, self.pitch = basis, row_pitch(basis)
        self._numbers = len(samples) * (basis.n_actions or 1) * self.pitch
        self.stored: Stored | None = None
        if isinstance(features, Stored):
            self._adopt(features)
        else:
            later = [s for s in (samples.next_states, samples.second_states) if s is not None]
            self.features = features or feature_map(basis, *self.taken[:2], samples.form, later)
            self.basis = basis.taking(self.features.form)
        self.counts = np.bincount(samples.actions, samples.weights, samples.n_actions)
        if not self.counts.any():
            raise InputError("Every sample has weight 0.")
        # With blocks, the zero weights of an action that was never tried mean nothing.
        self.allowed = (self.counts > 0) | bool(basis.n_actions)
        # The basis's `known` weights, with zeros for the others, and flags for those others.
        self.known, self.free = np.zeros(self.shape), np.ones(self.size, bool)
        for feature, weight in basis.known.items():
            self.known[0, feature], self.free[feature] = weight, False

    def changed(self, **columns: np.ndarray) -> "Design":
        """The same features, with other rewards or weights. Here the weights may all be 0."""
        design, samples = copy(self), copy(self.samples)
        vars(samples).update(columns)
        design.samples = samples
        design.counts = np.bincount(samples.actions, samples.weights, len(self.counts))
        for name in ("_own", "_counts", "gram", "b", "squares", "is_table"):
            vars(design).pop(name, None)
        return design

    def store(self) -> Stored:
        """Make the features of all states and next states once, and keep them."""
        if self.stored is None:
            self._adopt(store_features(self.features, self.samples))
        assert self.stored is not None
        return self.stored

    def store_if_it_pays(self) -> None:
        """Store the features, unless they are too many or are quicker to make again.

        They are quicker to make if a basis writes all actions together. So are those of a built-in
        basis with few weights, which never leave the registers, once they would overflow the cache.
        """
        basis, is_narrow = self.basis, self.size <= _FEW_WEIGHTS and self._numbers > _CHUNK_NUMBERS
        is_quick = basis.together or (is_narrow and basis.built_in and not basis.active)
        if self._numbers <= STORED_NUMBERS and not is_quick:
            self.store()

    def greedy(self, weights: np.ndarray, second: bool = False) -> Side:
        """The next states, or the second ones, with the greedy legal action in each."""
        states, rows, legal = self._second if second else self._next
        weights = weights.reshape(self.shape)
        self.store_if_it_pays()
        if second or self.stored is None:
            w = choice.packed_weights(weights, self.allowed)
            return Side(states, self._choices(states, w, legal, rows))
        return Side(states, self._greedy(weights)[0], places=self.stored.there)

    def greedy_values(self, weights: np.ndarray) -> np.ndarray:
        """Q of the greedy action in each next state, or 0 if that is terminal."""
        if self.stored is None:
            return self.values(self.greedy(weights), weights)
        return self._greedy(weights.reshape(self.shape))[1]

    def backup(self, weights: np.ndarray, discount: float) -> np.ndarray:
        """`project` of r + discount max Q(s') on phi, in one pass through the stored features."""
        assert self.stored is not None
        (blocks, size), (phi, block) = self.shape, self._rows(self.taken, _EVERY)
        out = packs.zeros(blocks, packs.padded(size))
        backup = Backup(phi.places, block, self.samples.rewards, self._counts, discount, out)
        self._greedy(weights.reshape(self.shape), backup)
        return out[:, :size].ravel()

    def greedy_after(self, rows: np.ndarray, allowed: np.ndarray) -> Greedy:
        """The choice in the next states of `rows`, for a basis of the state alone."""
        samples, live = self.samples, ~self.samples.terminated[rows]
        table = self.features(samples.next_states, samples.actions[rows[live]], rows[live])
        there = Rows(table, np.where(live, np.cumsum(live) - 1, -1), self.basis.active or 0)
        legal = None if samples.next_legal is None else samples.next_legal[rows]
        return Greedy(there, allowed, legal, False)

    def values(
        self, side: Side, weights: np.ndarray, rows: Any = None, magnitudes: bool = False
    ) -> np.ndarray:
        """phi(side) . weights for each of `rows`, or with `magnitudes`, |phi(side)| . |weights|.

        Without `rows` it is for all samples. The side must have no factors.
        """
        w = padded((abs(weights) if magnitudes else weights).reshape(self.shape))
        values = np.zeros(len(self.samples))
        for part in self._parts(rows, side):
            phi, blocks = self._rows(side, part)
            if magnitudes:
                phi = Rows(abs(phi.table[phi.places]), np.arange(len(blocks)), phi.active)
            values[part] = dots(phi, blocks * w.shape[1], w)
        return values if rows is None else values[rows]

    def probed_values(self, weights: np.ndarray) -> np.ndarray:
        """Q of a few thousand evenly spaced samples, which is enough to tell its size."""
        rows = np.linspace(0, len(self.samples) - 1, min(_PROBED, len(self.samples)))
        return self.values(self.taken, weights, rows.astype(np.int64))

    def project(self, side: Side, amounts: np.ndarray, rows: Any = None) -> np.ndarray:
        """The weighted sum of phi(side) times each sample's amount, over `rows` or all samples."""
        (blocks, size), total = self.shape, np.zeros(self.shape)
        for part in self._parts(rows, side):
            # Each chunk has a sum of its own, so that rounding errors do not build up.
            (phi, block), out = self._rows(side, part), packs.zeros(blocks, packs.padded(size))
            add_rows(phi, block * out.shape[1], self._weights(part, side) * amounts[part], out)
            total += out[:, :size]
        return total.ravel()

    def outer(
        self, left: Side, right: Side, rows: Any = None, less: tuple[Side, Side] | None = None
    ) -> Matrix:
        """The weighted sum of phi(left) phi(right)^T, over `rows` or all samples.

        `less` is the same pair of sides with other actions. Its sum is subtracted.
        """
        if self.sparse:
            total = self._sparse_outer(left, right, rows)
            return total - self._sparse_outer(*less, rows) if less else total
        blocks, size = self.shape
        out = products.blank(blocks**2, size, size)
        for part in self._parts(rows, left, right):
            weights = self._weights(part, left, right)
            phi, other, pairs = self._pairs(left, right, part)
            products.accumulate(out, phi, other, pairs, weights)
            if less:
                if self.basis.n_actions:
                    phi, other, pairs = self._pairs(*less, part)
                else:  # The features are the same, and belong to other blocks.
                    pairs = less[0].actions[part] * np.int64(blocks) + less[1].actions[part]
                products.accumulate(out, phi, other, pairs, -weights)
        out = out.reshape(blocks, blocks, *out.shape[1:])[..., :size, :size]
        return out.transpose(0, 2, 1, 3).reshape(self.size, self.size)

    def differences(
        self, following: Side, discount: float, rows: np.ndarray
    ) -> tuple[Rows, np.ndarray, np.ndarray]:
        """For one chunk: phi, its blocks, and phi - discount phi' written out in padded rows."""
        out, (phi, blocks) = self.written(following, rows, -discount), self._rows(self.taken, rows)
        firsts = self._all[: len(rows)] * out.shape[1] + blocks * self.basis.size
        add_rows(phi, firsts, np.ones(len(rows)), out)
        return phi, blocks, out

    def matrix(self, side: Side, rows: Part = _EVERY) -> Matrix:
        """phi(side) with a row for each of `rows`, or of all samples. Sparse if the basis is."""
        rows = rows if isinstance(rows, np.ndarray) else self._all[rows]
        if not (active := self.basis.active):
            return self.written(side, rows)[:, : self.size]
        is_live = side.actions[rows] >= 0
        phi, blocks = self._rows(side, live := rows[is_live], buffer=None)
        pairs = phi.table.take(phi.places, axis=0)
        values = pairs[:, :active] * (1.0 if side.factors is None else side.factors[live, None])
        index: Any = np.int32 if values.size < 2**31 else np.int64
        columns = (pairs[:, active : 2 * active] + self.basis.size * blocks[:, None]).astype(index)
        starts = np.concatenate([[0], active * np.cumsum(is_live)]).astype(index)
        entries = values.ravel(), columns.ravel(), starts
        return scipy.sparse.csr_array(entries, (len(rows), self.size))

    def written(self, side: Side, rows: np.ndarray, factor: float = 1.0) -> np.ndarray:
        """`factor` times phi(side), with its zeros, in a padded row for each of `rows`."""
        pitch = packs.padded(self.size)
        out = packs.zeros(len(rows) + 1, pitch)  # The last block's padding may pass its row's end.
        for live in self.chunks((side.actions[rows] >= 0).nonzero()[0]):
            phi, blocks = self._rows(side, part := rows[live])
            factors = factor * (np.ones(len(part)) if side.factors is None else side.factors[part])
            add_rows(phi, live * pitch + blocks * self.basis.size, factors, out)
        return out[:-1]

    def chunks(self, rows: np.ndarray, width: int = 0) -> Iterator[np.ndarray]:
        """`rows` in pieces, each small enough for its features and for `width` numbers a row."""
        length = max(1, min(self._chunk, _MOST_NUMBERS // max(width, 1)))
        return (rows[start : start + length] for start in range(0, len(rows), length))

    @property
    def grams(self) -> np.ndarray:
        """The blocks on the diagonal of a dense `gram`, outside which it is zero."""
        return self._own[0]

    @cached_property
    def gram(self) -> Matrix:
        """The weighted sum of phi phi^T."""
        if self.sparse:
            return self.outer(self.taken, self.taken)
        gram, blocks = np.zeros(2 * self.shape), np.arange(self.shape[0])
        gram[blocks, :, blocks] = self.grams
        return gram.reshape(self.size, self.size)

    @cached_property
    def b(self) -> np.ndarray:
        """The weighted sum of phi times the reward."""
        return self.project(self.taken, self.samples.rewards) if self.sparse else self._own[1]

    @cached_property
    def squares(self) -> np.ndarray:
        """The diagonal of `gram`. It is found without the rest, unless that is at hand or cheap."""
        if "_own" in vars(self) or (self.basis.active and not self.sparse):
            return np.einsum("ajj->aj", self.grams).ravel()
        if self.sparse:
            total = np.zeros(self.size)
            for part in self._parts(None):
                total += self._counts[part] @ self.matrix(self.taken, part).power(2)
            return total
        out = packs.zeros(self.shape[0], self.pitch)
        for part in self._parts(None):
            phi, blocks = self._rows(self.taken, part)
            add_squares(phi, blocks * self.pitch, self._counts[part], out)
        return out[:, : self.basis.size].ravel()

    @cached_property
    def is_table(self) -> bool:
        """Whether no two features overlap, so that each weight is the Q of a group of samples."""
        if self.basis.active:
            return self.basis.active == 1
        return np.count_nonzero(self.grams) == np.count_nonzero(self.squares)

    def overlapping(self, amounts: np.ndarray) -> np.ndarray:
        """For each weight, the sum of the `amounts` of those that share a sample with it."""
        if self.sparse:
            return (self.gram != 0) @ amounts
        return np.einsum("ajk,ak->aj", self.grams != 0, amounts.reshape(self.shape)).ravel()

    def _adopt(self, stored: Stored) -> None:
        self.stored, self.taken = stored, self.taken._replace(places=stored.here)

    def _parts(self, rows: np.ndarray | None, *sides: Side) -> Iterator[Part]:
        """In chunks, those of `rows`, or of all samples, in which none of the `sides` is zero."""
        for side in sides:
            if side is not self.taken:
                live = side.actions >= 0 if rows is None else side.actions[rows] >= 0
                rows = live.nonzero()[0] if rows is None else rows[live]
        if rows is None:  # A slice of an array is no copy.
            return (slice(i, i + self._chunk) for i in range(0, len(self.samples), self._chunk))
        return self.chunks(rows)

    def _rows(self, side: Side, rows: Part, buffer: int | None = 0) -> tuple[Rows, np.ndarray]:
        """The features of some samples, and the block that each belongs to.

        Features that are not stored are written to one of two buffers, which hold a chunk.
        """
        actions, active = side.actions[rows].astype(np.int64, copy=False), self.basis.active or 0
        if self.stored is None or side.places is None:
            out = None if buffer is None else self._buffers[buffer]
            rows = self._all[rows] if isinstance(rows, slice) else rows
            table, places = self.features(side.states, actions, rows, out), np.arange(len(rows))
        else:
            table, places = self.stored.table, side.places[rows]
            if self.basis.n_actions:
                places = places + actions
        return Rows(table, places, active), actions if self.shape[0] > 1 else 0 * actions

    def _pairs(self, left: Side, right: Side, rows: Part) -> tuple[Rows, Rows, np.ndarray]:
        """The features of two sides, and the pair of blocks that each sample belongs to."""
        phi, block = self._rows(left, rows)
        other, column = (phi, block) if right is left else self._rows(right, rows, buffer=1)
        return phi, other, block * self.shape[0] + column

    def _weights(self, rows: Part, *sides: Side) -> np.ndarray:
        """How much each of `rows` counts in a sum of products of these sides."""
        weights = self._counts[rows]
        for side in sides:
            if side.factors is not None:
                weights = weights * side.factors[rows]
        return weights

    def _sparse_outer(self, left: Side, right: Side, rows: np.ndarray | None) -> Matrix:
        total = scipy.sparse.csr_array((self.size, self.size))
        for part in self._parts(rows, left, right):
            x = self.matrix(left, part)
            y = x if right is left else self.matrix(right, part)
            weighted = x.T.tocsr()
            weighted.data *= self._weights(part)[weighted.indices]
            total += weighted @ y
        return total

    @cached_property
    def _chunk(self) -> int:
        if self.sparse:
            return min(_MOST_NUMBERS // self.pitch, len(self.samples))
        # Each chunk reads and writes the whole sum, so each pair of blocks needs enough rows.
        per_pair = max(products.RUN // 4, min(self.pitch**2 // 128, 1024))
        wanted = max(_CHUNK_NUMBERS // self.pitch, per_pair * self.shape[0] ** 2)
        return min(wanted, _MOST_NUMBERS // self.pitch, len(self.samples))

    @cached_property
    def _own(self) -> tuple[np.ndarray, np.ndarray]:
        """`grams` and `b`, from one pass through the features."""
        blocks, size = self.shape
        out, b = products.blank(blocks, size, size), packs.zeros(blocks, packs.padded(size))
        for part in self._parts(None):
            (phi, block), weights = self._rows(self.taken, part), self._weights(part)
            products.accumulate(out, phi, phi, block, weights)
            add_rows(phi, block * b.shape[1], weights * self.samples.rewards[part], b)
        return out[:, :size, :size], b[:, :size].ravel()

    @cached_property
    def _all(self) -> np.ndarray:
        return np.arange(len(self.samples))

    @cached_property
    def _counts(self) -> np.ndarray:
        return self.samples.counts()

    @cached_property
    def _greedy(self) -> Greedy:
        table, _, there = self.store()
        rows, general = Rows(table, there, self.basis.active or 0), bool(self.basis.n_actions)
        return Greedy(rows, self.allowed, self.samples.next_legal, general)

    @cached_property
    def _buffers(self) -> list[np.ndarray]:
        return [packs.zeros(self._chunk, self.pitch) for _ in range(2)]

    @cached_property
    def _choices(self) -> Callable[..., np.ndarray]:
        has_masks = self.samples.next_legal is not None
        return choice.greedy_choices(self.features, self.samples.n_actions, has_masks)

    @cached_property
    def _next(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        samples = self.samples
        return samples.next_states, np.flatnonzero(~samples.terminated), samples.next_legal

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

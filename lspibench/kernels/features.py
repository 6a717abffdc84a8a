"""The features of many states at once.

A narrow basis is unrolled, and vectorised across states. A wide one would take too long to
compile that way, so it is vectorised along its features.

A row of features holds all the values of a dense basis. For a sparse basis it holds the active
values, and then their indices.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, Protocol

import numpy as np

from ..common import limits
from ..common.errors import InputError
from ..jit import kernel, packs
from ..jit.primitives import UNROLL, each_lane, from_bits, table, to_bits
from ..plugins import checks
from .forms import Form, are_whole, in_first_form, make_spell
from .lanes import LANES, PITCH, make_gather

Fill = Callable[[np.ndarray, int, np.ndarray], None]
FillTogether = Callable[[np.ndarray, np.ndarray, np.ndarray], None]


class Features(Protocol):
    """What kernels need to know of a `Basis`."""

    @property
    def features(self) -> Callable[..., None]: ...
    @property
    def size(self) -> int: ...
    @property
    def active(self) -> int | None: ...
    @property
    def n_actions(self) -> int | None: ...
    @property
    def together(self) -> bool: ...
    @property
    def form(self) -> Form | None: ...
    @property
    def recipe(self) -> Mapping[str, Any] | None: ...
    def check_dimension(self, dimension: int) -> None: ...
    def in_python(self, state: np.ndarray, action: int, form: Form) -> np.ndarray: ...


def row_width(basis: Features) -> int:
    return 2 * basis.active if basis.active else basis.size


def make_fill_together(basis: Features, form: Form, dimension: int) -> FillTogether:
    """`fill(state, wanted, out)` writes a column for each wanted action. A fault leaves a NaN."""
    features, spell = basis.features, make_spell(form, dimension)
    doubted = 0 if basis.recipe else basis.size * packs.padded(basis.n_actions or 0)

    def fill_together(state: np.ndarray, wanted: np.ndarray, out: np.ndarray) -> None:
        for index in range(0, doubted, packs.WIDTH):
            packs.store(out, index, packs.splat(math.nan))
        features(spell(state, table(1, dimension)[0]), wanted, out)

    return fill_together


def _make_fill_from_column(basis: Features, form: Form, dimension: int) -> Fill:
    fill_together = make_fill_together(basis, form, dimension)
    size, columns = basis.size, packs.padded(basis.n_actions or 0)

    def fill(state: np.ndarray, action: int, out: np.ndarray) -> None:
        wanted, phi = table(1, columns)[0], table(size, columns)
        for a in range(columns):
            wanted[a] = a == action
        fill_together(state, wanted, phi)
        for j in range(size):
            out[j] = phi[j, action]

    return fill


def _make_fill(basis: Features, form: Form, dimension: int) -> Fill:
    """`fill(state, action, out)` writes one row. A fault of the basis leaves a NaN in it."""
    if basis.together:
        return _make_fill_from_column(basis, form, dimension)
    features, size, active = basis.features, basis.size, basis.active or 0
    spell = make_spell(form, dimension)
    # A plug-in's values start as NaN, which shows up any that it leaves unwritten.
    doubted = 0 if basis.recipe else active or size

    def dense_of_state(state: Any, action: int, values: np.ndarray) -> None:
        features(state, values)

    def sparse_of_state(state: Any, action: int, indices: np.ndarray, values: np.ndarray) -> None:
        features(state, indices, values)

    write: Callable[..., None] = features
    if not basis.n_actions:
        write = sparse_of_state if active else dense_of_state

    def dense(state: np.ndarray, action: int, out: np.ndarray) -> None:
        for j in range(doubted):
            out[j] = math.nan
        write(spell(state, table(1, dimension)[0]), action, out[:size])

    def sparse(state: np.ndarray, action: int, out: np.ndarray) -> None:
        indices = table(1, active)[0].view(np.int64)
        for k in range(doubted):
            indices[k], out[k] = -1, math.nan
        write(spell(state, table(1, dimension)[0]), action, indices, out[:active])
        for k in range(active):
            inside = (indices[k] >= 0) & (indices[k] < size)
            out[k] = out[k] if inside else math.nan
            out[active + k] = indices[k] if inside else 0

    return sparse if active else dense


def _make_rows(fill: Fill, width: int, dimension: int) -> Callable[..., int]:
    """A kernel that fills a row of `out` for each of `rows`. It returns a faulty row, or -1."""
    gather = make_gather(dimension)
    ACTION, CHECK, PHI = range(dimension, dimension + 3)
    height = PHI + width

    def lane(i: int, z: np.ndarray) -> None:
        phi, check = table(1, width)[0], 0.0
        fill(z[:, i], to_bits(z[ACTION, i]), phi)
        for j in range(width):
            z[PHI + j, i] = phi[j]
            check += phi[j]
        z[CHECK, i] = check

    def narrow(states: np.ndarray, actions: np.ndarray, rows: np.ndarray, out: np.ndarray) -> int:
        z = table(height, PITCH)
        for base in range(0, rows.size, LANES):
            count = gather(z, states, rows, base)
            for i in range(LANES):
                z[ACTION, i] = from_bits(actions[base + min(i, count - 1)])
            each_lane(lane, count, (z,))
            for i in range(count):
                if not math.isfinite(z[CHECK, i]):
                    return base + i
                for j in range(width):
                    out[np.uint64(base + i), j] = z[PHI + j, i]
        return -1

    def wide(states: np.ndarray, actions: np.ndarray, rows: np.ndarray, out: np.ndarray) -> int:
        for i in range(rows.size):
            fill(states[rows[i]], actions[i], out[i])
            check = packs.splat(0.0)
            for j in range(0, width, packs.WIDTH):
                check += packs.load(out[i], j)
            if not math.isfinite(packs.total(check)):
                return i
        return -1

    return narrow if width <= UNROLL else wide


class FeatureMap:
    """A basis, compiled for states like `states`, and compared with plain Python on some of them.

    `actions` has one that may be taken in each state, and `form` is that of the states' domain.
    `others` are further states that it will be given.
    """

    def __init__(
        self,
        basis: Features,
        states: np.ndarray,
        actions: np.ndarray,
        form: Form | None = None,
        others: Sequence[np.ndarray] = (),
    ) -> None:
        self.basis, self.dimension = basis, states.shape[1]
        self.pitch = packs.padded(row_width(basis))
        basis.check_dimension(self.dimension)
        limits.check(self.dimension, limits.VARIABLES, "state variables", "Use fewer.")

        def prepare(chosen: Form) -> None:
            self.form, self.fill = chosen, _make_fill(basis, chosen, self.dimension)
            self._rows = kernel(_make_rows(self.fill, row_width(basis), self.dimension))
            self.verify(states, actions)

        if basis.recipe:  # Built-in features take any form, and a long tuple is slow to compile.
            prepare(Form(array=self.dimension > UNROLL))
        elif known := basis.form or form:
            whole = known.whole and (form.whole if form else all(map(are_whole, [states, *others])))
            prepare(known._replace(whole=whole))
        else:
            in_first_form(prepare, states, *others)

    def __call__(
        self, states: np.ndarray, actions: np.ndarray, rows: Any = None, out: Any = None
    ) -> np.ndarray:
        """The features of `states[rows]` with one of `actions` each, padded to whole packs."""
        rows = np.arange(len(states)) if rows is None else rows
        out = packs.zeros(len(rows), self.pitch) if out is None else out[: len(rows)]
        faulty = self._rows(states, actions.astype(np.int64), rows, out)
        if faulty >= 0:
            self.explain_failure(states[rows[faulty]], [actions[faulty]])
        return out

    def by_action(
        self, states: np.ndarray, rows: np.ndarray, wanted: np.ndarray, out: np.ndarray
    ) -> None:
        """Write the features of `states[rows[i]]` and action a to `out[i, a]`, where `wanted`.

        A general basis may be undefined for an illegal action, so the rest are left alone.
        """
        for action in range(wanted.shape[1]):
            chosen = np.flatnonzero(wanted[:, action])
            phi = self(states, np.full(len(chosen), action), rows[chosen])
            out[chosen, action] = phi[:, : out.shape[-1]]

    def matrix(self, states: np.ndarray, actions: np.ndarray, rows: Any = None) -> Any:
        """The same as a matrix with a column for each feature: SciPy's, if the basis is sparse."""
        phi, size, active = self(states, actions, rows), self.basis.size, self.basis.active
        if not active:
            return phi[:, :size]
        from scipy.sparse import csr_array

        values, indices = phi[:, :active].ravel(), phi[:, active : 2 * active].astype(np.int32)
        index: Any = np.int32 if values.size < 2**31 else np.int64
        starts = np.arange(0, values.size + 1, active, dtype=index)
        return csr_array((values, indices.ravel(), starts), (len(phi), size))

    def verify(self, states: np.ndarray, actions: np.ndarray) -> None:
        """Compare a plug-in's compiled features with its Python, on some of these states."""
        if self.basis.recipe:
            return
        rows = checks.representatives(states)
        python = [self.basis.in_python(states[row], actions[row], self.form) for row in rows]
        compiled = self(states, actions[rows], rows)
        for row, expected, got in zip(rows, python, compiled, strict=True):
            given = f"the state {self.form.spell(states[row])}"
            checks.check_agreement(self.basis.features, given, expected, got[: len(expected)])

    def explain_failure(self, state: np.ndarray, actions: Any) -> NoReturn:
        """Say which line made the features of a state faulty, with one of `actions`."""
        for action in actions if self.basis.n_actions else [0]:
            self.basis.in_python(state, action, self.form)
        raise InputError(
            f"The compiled features of the state {self.form.spell(state)} are NaN, or too large "
            "to add up."
        )

"""The features of many states at once.

A narrow basis is unrolled, and vectorised across states. A wide one would take too long to
compile that way, so it is vectorised along its features.

A row of features holds all the values of a dense basis. For a sparse basis it holds the active
values, and then their indices. Throughout, `p` is the basis's flat `parameters`.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Protocol

import numpy as np

from ..common import limits
from ..common.errors import InputError
from ..core.forms import Form, are_whole
from ..jit import Memo, kernel, packs
from ..jit.primitives import UNROLL, table
from ..plugins import checks
from .forms import in_first_form, make_spell
from .lanes import in_lanes
from .passing import called, flat, passing

Fill = Callable[[np.ndarray, int, np.ndarray, np.ndarray], None]
FillTogether = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], None]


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
    def parameters(self) -> np.ndarray | None: ...
    @property
    def built_in(self) -> bool: ...
    @property
    def batched(self) -> bool: ...
    @property
    def is_compiled(self) -> bool: ...
    @property
    def memo(self) -> Memo: ...
    def check_dimension(self, dimension: int) -> None: ...
    def rows_in_python(self, states: np.ndarray, actions: np.ndarray, form: Form) -> np.ndarray: ...


def row_width(basis: Features) -> int:
    return 2 * basis.active if basis.active else basis.size


def row_pitch(basis: Features) -> int:
    """The distance between rows. All but the short rows of a sparse basis are read in packs."""
    width = row_width(basis)
    return width if basis.active and width <= UNROLL else packs.padded(width)


def make_fill_together(basis: Features, form: Form, dimension: int) -> FillTogether:
    """`fill(state, wanted, out, p)` writes a column per wanted action. A fault leaves a NaN."""
    features, spell = passing(basis.features, 3, basis.parameters), make_spell(form, dimension)
    preset = 0 if basis.built_in else basis.size * packs.padded(basis.n_actions or 0)

    def fill_together(state: np.ndarray, wanted: np.ndarray, out: np.ndarray, p: Any) -> None:
        for index in range(0, preset, packs.WIDTH):
            packs.store(out, index, packs.splat(math.nan))
        features(spell(state, table(1, dimension)[0]), wanted, out, p)

    return fill_together


def _make_fill_from_column(basis: Features, form: Form, dimension: int) -> Fill:
    fill_together = make_fill_together(basis, form, dimension)
    size, columns = basis.size, packs.padded(basis.n_actions or 0)

    def fill(state: np.ndarray, action: int, out: np.ndarray, p: np.ndarray) -> None:
        wanted, phi = table(1, columns)[0], table(size, columns)
        for a in range(columns):
            wanted[a] = a == action
        fill_together(state, wanted, phi, p)
        for j in range(size):
            out[j] = phi[j, action]

    return fill


def _make_fill(basis: Features, form: Form, dimension: int) -> Fill:
    """`fill(state, action, out, p)` writes one row. A fault of the basis leaves a NaN in it."""
    if basis.together:
        return _make_fill_from_column(basis, form, dimension)
    size, active, general = basis.size, basis.active or 0, bool(basis.n_actions)
    write = passing(basis.features, 2 + general + bool(active), basis.parameters)
    spell = make_spell(form, dimension)
    # A plug-in's values are preset to NaN, which shows up any that it leaves unwritten.
    preset = 0 if basis.built_in else active or size

    def dense(state: np.ndarray, action: int, out: np.ndarray, p: np.ndarray) -> None:
        for j in range(preset):
            out[j] = math.nan
        given = spell(state, table(1, dimension)[0])
        if general:
            write(given, action, out[:size], p)
        else:
            write(given, out[:size], p)

    def sparse(state: np.ndarray, action: int, out: np.ndarray, p: np.ndarray) -> None:
        indices = table(1, active)[0].view(np.int64)
        for k in range(preset):
            indices[k], out[k] = -1, math.nan
        given = spell(state, table(1, dimension)[0])
        if general:
            write(given, action, indices, out[:active], p)
        else:
            write(given, indices, out[:active], p)
        for k in range(active):
            inside = (indices[k] >= 0) & (indices[k] < size)
            out[k] = out[k] if inside else math.nan
            out[active + k] = indices[k] if inside else 0

    return sparse if active else dense


def _make_rows(fill: Fill, basis: Features, dimension: int) -> Any:
    """A kernel that fills a row of `out` for each of `rows`. It returns a faulty row, or -1."""
    width, pitch = row_width(basis), packs.padded(row_width(basis))
    if width <= UNROLL:
        return in_lanes(fill, dimension, width, bool(basis.n_actions))

    def wide(
        states: np.ndarray, actions: np.ndarray, rows: np.ndarray, p: np.ndarray, out: np.ndarray
    ) -> int:
        for i in range(rows.size):
            fill(states[rows[i]], actions[i], out[i], p)
            for j in range(width, pitch):
                out[i, j] = 0.0
            check = packs.splat(0.0)
            for j in range(0, width, packs.WIDTH):
                check += packs.load(out[i], j)
            if not math.isfinite(packs.total(check)):
                return i
        return -1

    return wide


class FeatureMap:
    """A basis, made ready for states like `states`.

    If it is `compiled`, that is done here, and it is compared with plain Python on some of them.
    `feature_map` keeps it for later calls.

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
        self.pitch = row_pitch(basis)
        basis.check_dimension(self.dimension)
        limits.check(self.dimension, limits.VARIABLES, "state variables", "Use fewer.")

        self.compiled, self.parameters = basis.is_compiled, flat(basis.parameters)
        self.code = code_of(basis)
        self.memo, self.audits = Memo(), checks.Audits()

        def prepare(chosen: Form) -> None:
            self.form = chosen
            if self.compiled:
                self.fill = _make_fill(basis, chosen, self.dimension)
                self._rows = kernel(_make_rows(self.fill, basis, self.dimension))
                self.audit(states, actions)

        def try_out(guess: Form) -> None:
            basis.rows_in_python(states[:1], actions[:1], guess)
            prepare(guess)

        if basis.built_in:  # Built-in features take any form, and a long tuple is slow to compile.
            prepare(Form(array=self.dimension > UNROLL))
        elif known := basis.form or form:
            whole = known.whole and (form.whole if form else all(map(are_whole, [states, *others])))
            prepare(known._replace(whole=whole))
        else:
            in_first_form(try_out, states, *others)

    def __call__(
        self, states: np.ndarray, actions: np.ndarray, rows: Any = None, out: Any = None
    ) -> np.ndarray:
        """The features of `states[rows]` with one of `actions` each, padded to whole packs."""
        count = len(states if rows is None else rows)
        out = packs.zeros(count, self.pitch) if out is None else out[:count]
        if not self.compiled:
            if count:
                out[:, : row_width(self.basis)] = self.unpadded(states, actions, rows)
            return out
        rows = np.arange(count) if rows is None else rows
        actions = np.ascontiguousarray(actions, np.int64)
        faulty = self._rows(states, actions, rows, self.parameters, out)
        if faulty >= 0:
            self.explain_failure(states[rows[faulty]], [actions[faulty]])
        return out

    def unpadded(self, states: np.ndarray, actions: np.ndarray, rows: Any = None) -> np.ndarray:
        """The same for a caller that reads no padding, in whatever layout is the quickest made."""
        if not self.compiled and len(actions):
            chosen = states if rows is None else states.take(rows, axis=0)
            phi = self.basis.rows_in_python(chosen, actions, self.form)
            return phi if rows is None else np.ascontiguousarray(phi)
        width = row_width(self.basis)
        out = np.empty((len(actions), width if width <= UNROLL else self.pitch))
        return self(states, actions, rows, out)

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
        size, active = self.basis.size, self.basis.active
        if not active:
            return self(states, actions, rows)[:, :size]
        from scipy.sparse import csr_array

        phi = self.unpadded(states, actions, rows)
        values, indices = phi[:, :active].flatten(), phi[:, active : 2 * active].astype(np.int32)
        index: Any = np.int32 if values.size < 2**31 else np.int64
        starts = np.arange(0, values.size + 1, active, dtype=index)
        return csr_array((values, indices.ravel(), starts), (len(phi), size))

    def audit(self, states: np.ndarray, actions: np.ndarray) -> None:
        """`verify`, if that is due."""
        if self.audits.are_due(len(states)):
            self.verify(states, actions)
            self.audits.passed(len(states))

    def verify(self, states: np.ndarray, actions: np.ndarray) -> None:
        """Compare a plug-in's compiled features with its Python, on some of these states."""
        if self.basis.built_in or not self.compiled:
            return
        rows = checks.representatives(states)
        python = self.basis.rows_in_python(states[rows], actions[rows], self.form)
        compiled = self(states, actions[rows], rows)
        for row, expected, got in zip(rows, python, compiled, strict=True):
            given = f"the state {self.form.spell(states[row])}"
            checks.check_agreement(self.basis.features, given, expected, got[: len(expected)])

    def raise_python_error(self, state: np.ndarray, actions: Any) -> None:
        """Raise the error that the basis gives in plain Python with one of `actions`, if any."""
        tried = np.array(actions if self.basis.n_actions else [0])
        self.basis.rows_in_python(np.tile(state, (len(tried), 1)), tried, self.form)

    def explain_failure(self, state: np.ndarray, actions: Any) -> NoReturn:
        """Say which line made the features of a state faulty, with one of `actions`."""
        self.raise_python_error(state, actions)
        raise InputError(
            f"The compiled features of the state {self.form.spell(state)} are NaN, or too large "
            "to add up."
        )


def code_of(basis: Features) -> object:
    """What a user may edit of the code that kernels hold for a basis, if anything."""
    return None if basis.built_in or basis.batched else called(basis.features, basis.parameters)


def feature_map(
    basis: Features,
    states: np.ndarray,
    actions: np.ndarray,
    form: Form | None = None,
    others: Sequence[np.ndarray] = (),
) -> FeatureMap:
    """A `FeatureMap`. That of an earlier call serves, unless the basis has been edited since."""

    def make() -> FeatureMap:
        return FeatureMap(basis, states, actions, form, others)

    code = code_of(basis)
    if code and not basis.is_compiled:  # It is being debugged, so there is no kernel to keep.
        return make()
    if code is None:
        return basis.memo.get(states.shape[1], None, make)
    # Unless the form is known to be of floats, it depends on whether the states are whole numbers.
    known = basis.form or form
    whole = (known is None or known.whole) and all(map(are_whole, [states, *others]))
    features = basis.memo.get((states.shape[1], form, whole), code, make)
    features.audit(states, actions)
    return features

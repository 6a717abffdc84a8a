"""How a policy file knows its plug-in basis again: by its features in some stored states.

A file holds no code, and a hash of code would not outlast a new version of Python. Features do.
The states are made up, so that saving a policy gives away none of its samples. Their sizes span
many powers of ten, since the units of a state are unknown, and those that the basis cannot take are
left out. An edit that changes the features in none of these states goes unnoticed.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator

from ..common.compiling import compiling
from .fingerprint import identify

_FRACTIONAL_SIZES = np.geomspace(0.01, 10_000, 16)
_WHOLE_SIZES = np.geomspace(1, 1000, 16)
_MOST_TABLE_ROWS = 16
_MOST_VARIABLES = 64  # The longest state that is tried where nothing gives the length.
_TOLERANCE = 1e-6  # Relative. It allows for other processors, and for features in single precision.
_REMEMBERED = 16


class Probes(BaseModel):
    """Some `states` and `actions`, and for each feature a checksum of its values in them."""

    model_config = ConfigDict(allow_inf_nan=False)

    states: list[list[float]]
    actions: list[int]
    checksums: list[float]

    @model_validator(mode="after")
    def _aligned(self) -> Self:
        if len(self.actions) != len(self.states) or len(set(map(len, self.states))) != 1:
            raise ValueError("Must have states of one length, and an action for each.")
        return self

    def match(self, basis: Any) -> bool:
        """Whether `basis` has the features that were stored."""
        if basis.size != len(self.checksums):
            return False
        rows, sums, sizes = _checksums(basis, np.array(self.states), np.array(self.actions))
        close = np.abs(sums - self.checksums) <= _TOLERANCE * sizes + np.finfo(float).tiny
        return len(rows) == len(self.states) and bool(close.all())


_taken: dict[tuple[str, int | None], Probes | None] = {}


def probe(basis: Any, dimension: int | None) -> Probes | None:
    """The probes of a basis, or None if it takes none of the states that are tried."""
    found = identify(basis)
    key = found.digest, dimension
    if found.unknown or key not in _taken:  # Every cell of a curve asks for the same.
        if len(_taken) >= _REMEMBERED:
            _taken.clear()
        _taken[key] = _probe(basis, dimension or _shortest_state(basis), found.arrays)
    return _taken[key]


def _probe(basis: Any, dimension: int, tables: Iterable[np.ndarray]) -> Probes | None:
    whole = bool(basis.form and basis.form.whole)
    states = np.concatenate([_made_up(dimension, whole), _rows_of(tables, dimension)])
    if whole:
        states = np.abs(states).round()
    actions = np.arange(len(states)) % (basis.n_actions or 1)
    rows, sums, _ = _checksums(basis, states, actions)
    if not rows:
        return None
    return Probes(
        states=states[rows].tolist(), actions=actions[rows].tolist(), checksums=sums.tolist()
    )


def _made_up(dimension: int, whole: bool) -> np.ndarray:
    """States of whole numbers, as an index needs, then positive ones, then ones of any sign."""
    uniform = np.random.default_rng(0).random((3, len(_WHOLE_SIZES), dimension))
    counts = (uniform[0] * _WHOLE_SIZES[:, None]).round()
    if whole:
        return counts
    fractions = np.stack([uniform[1], 2 * uniform[2] - 1]) * _FRACTIONAL_SIZES[:, None]
    return np.concatenate([counts, *fractions.round(6)])


def _rows_of(tables: Iterable[np.ndarray], dimension: int) -> np.ndarray:
    """Rows of the basis's own arrays that are as long as a state.

    They are often centres, and a narrow feature is zero everywhere but near its centre.
    """
    shaped = [
        table.reshape(-1, dimension)
        for table in tables
        if table.dtype.kind in "iuf" and (dimension == 1 or table.shape[-1:] == (dimension,))
    ]
    rows = np.concatenate([np.empty((0, dimension)), *shaped])
    rows = rows[np.isfinite(rows).all(axis=1)]
    chosen = rows[np.linspace(0, len(rows) - 1, min(len(rows), _MOST_TABLE_ROWS)).astype(int)]
    # Exactly on a centre or on a tile's edge, a feature could turn on the last bit of a constant.
    return chosen * (1 + np.pi * 1e-5)


def _shortest_state(basis: Any) -> int:
    """The fewest state variables that the basis can do with."""
    for dimension in range(1, _MOST_VARIABLES):
        for level in (0, 1):
            if any(_blocks(basis, np.full((1, dimension), level, float), np.zeros(1, int), [0])):
                return dimension
    return _MOST_VARIABLES


def _checksums(
    basis: Any, states: np.ndarray, actions: np.ndarray
) -> tuple[list[int], np.ndarray, np.ndarray]:
    """The rows that the basis takes, each feature's weighted sum over them, and that of its sizes.

    Values pass through arcsinh, which grows like a logarithm, so that the large states do not hide
    the small ones. The weights 1, 2, 3, ... make it matter which state has which value.
    """
    taken: list[int] = []
    sums, sizes = np.zeros((2, basis.size))
    for rows, phi in _blocks(basis, states, actions, list(range(len(states)))):
        squeezed = np.arcsinh(phi) if isinstance(phi, np.ndarray) else phi.arcsinh()
        weights = 1.0 + len(taken) + np.arange(len(rows))
        sums += weights @ squeezed
        sizes += weights @ abs(squeezed)
        taken += rows
    return taken, sums, sizes


def _blocks(
    basis: Any, states: np.ndarray, actions: np.ndarray, rows: list[int]
) -> Iterator[tuple[list[int], Any]]:
    """The features of those `rows` that the basis can take, found by halving where it fails."""
    phi = None
    # The user's code can raise anything. For so few states, plain Python is quicker than compiling.
    with suppress(Exception), np.errstate(all="ignore"), compiling(False):
        phi = basis.matrix(states[rows], actions[rows])
    if phi is not None:
        if not isinstance(phi, np.ndarray):
            phi.sum_duplicates()
        yield rows, phi
    elif len(rows) > 1:
        for half in (rows[: len(rows) // 2], rows[len(rows) // 2 :]):
            yield from _blocks(basis, states, actions, half)

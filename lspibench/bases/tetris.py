"""Features of the board that a move of Tetris leaves, which is its afterstate.

Here a board is a mask for each column, in which bit r is row r. Eight actions are tried at once, so
a column is a pack, and `board` holds ten packs end to end.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from ..domains.tetris import N_ACTIONS, TALLEST_PIECE, WIDTH, check_state, placements
from ..jit import packs
from ..jit.packs import Pack, bit_count, bit_length
from ..jit.primitives import table
from .basis import Basis, built_in

_ACTIONS, _COLUMNS = packs.padded(N_ACTIONS), packs.padded(WIDTH)
# The compiler needs a table's shape as plain constants, not as attributes of a module.
_PACK, _BOARD = packs.WIDTH, WIDTH * packs.WIDTH
_COLUMN_NUMBERS = np.arange(_COLUMNS, dtype=np.int32)
# The row given to a piece in a column that it does not cover. It is so high that nothing in that
# column stops the piece.
_FAR_ABOVE = 100


def _piece_tables() -> tuple[np.ndarray, np.ndarray]:
    """By piece, column and action: the mask of the piece's cells, and the row of the lowest."""
    filled = placements(_ACTIONS)[:, None] >> np.arange(WIDTH)[:, None, None] & 1
    cells = filled @ 2 ** np.arange(TALLEST_PIECE)
    lowest = np.where(cells, filled.argmax(axis=-1), _FAR_ABOVE)
    return cells.astype(np.int32), lowest.astype(np.int32)


_CELLS, _LOWEST = _piece_tables()


class Moves(NamedTuple):
    """What eight actions do, besides the board that they leave. `lost` is 1 or 0."""

    landing_height: Pack
    lines: Pack
    eroded: Pack
    lost: Pack


@built_in
def tetris(kind: Literal["dt", "bertsekas"] = "dt", lenient: bool = False) -> Basis:
    """Features of the board after a move of Tetris, for boards of any height.

    The last two are the lines that the move clears, and whether it loses. For a losing move all the
    others are 0.

    Parameters
    ----------
    kind
        Dellacherie and Thiery's nine and a constant ("dt"), or Bertsekas and Ioffe's 22
        ("bertsekas").
    lenient
        As in the domain.
    """
    describe, count = KINDS[kind]

    def features(state: Any, wanted: np.ndarray, out: np.ndarray) -> None:
        check_state(state)
        before = table(1, _COLUMNS)[0].view(np.int32)
        board = table(1, _BOARD)[0].view(np.int32)
        phi = table(count, _PACK)
        height, piece = len(state) - 1, int(state[-1])
        as_columns(state, before)
        for first in range(0, len(wanted), _PACK):
            if packs.largest(packs.load(wanted, first)) > 0:
                moves = play(before, height, piece, first, lenient, board)
                describe(board, height, moves, phi)
                lost = packs.as_floats(moves.lost)
                for j in range(count):
                    value = packs.select_less(0.0, lost, 0.0, packs.load(phi, j * _PACK))
                    packs.store(out, j * _ACTIONS + first, value)
                packs.store(out, count * _ACTIONS + first, packs.as_floats(moves.lines))
                packs.store(out, (count + 1) * _ACTIONS + first, lost)

    known = {count: 1.0, count + 1: 0.0}
    return Basis(features, count + 2, n_actions=N_ACTIONS, together=True, known=known)


def as_columns(state: Any, out: np.ndarray) -> None:
    """Write a mask for each column of a state's board."""
    for first in range(0, _COLUMNS, _PACK):
        numbers, columns = packs.load(_COLUMN_NUMBERS, first), packs.whole(0)
        for r in range(len(state) - 1):
            columns |= (int(state[r]) >> numbers & 1) << r
        packs.store(out, first, columns)


def play(
    before: np.ndarray, height: int, piece: int, first: int, lenient: bool, board: np.ndarray
) -> Moves:
    """Try the eight actions from `first` on the columns `before`, and write the `board` after."""
    start = piece * WIDTH * _ACTIONS + first
    landing = packs.whole(0)
    for j in range(WIDTH):
        lowest = packs.load(_LOWEST, start + j * _ACTIONS)
        landing = packs.maximum(landing, bit_length(packs.whole(before[j])) - lowest)
    full, reached = packs.whole(-1), packs.whole(0)
    for j in range(WIDTH):
        cells = packs.load(_CELLS, start + j * _ACTIONS) << landing
        packs.store(board, j * _PACK, cells | before[j])
        full &= cells | before[j]
        reached |= cells
    top = bit_length(reached)
    if not lenient:
        full = packs.select_less(height, top, 0, full)

    lines, own_cells = packs.whole(0), packs.whole(0)
    if packs.any_set(full):
        lines = bit_count(full)
        for j in range(WIDTH):
            own_cells += bit_count(_column(board, j) & ~before[j] & full)
        _remove_rows(board, full)
    landing_height = packs.as_floats(landing + top - 1) * 0.5
    lost = packs.select_less(height, top - lines, 1, 0)
    return Moves(landing_height, lines, lines * own_cells, lost)


def _remove_rows(board: np.ndarray, rows: Pack) -> None:
    while packs.any_set(rows):
        below = (rows & -rows) - 1  # The rows under the lowest of them. With none, that is all.
        for j in range(WIDTH):
            column = _column(board, j)
            packs.store(board, j * _PACK, (column & below) | (column >> 1 & ~below))
        rows = rows >> 1 & ~below


def _bertsekas(board: np.ndarray, height: int, moves: Moves, phi: np.ndarray) -> None:
    """1, each column's height, each difference between neighbours, the largest height, holes."""
    highest, holes = packs.whole(0), packs.whole(0)
    _put(phi, 0, packs.whole(1))
    for j in range(WIDTH):
        top = bit_length(_column(board, j))
        highest = packs.maximum(highest, top)
        holes += top - bit_count(_column(board, j))
        _put(phi, 1 + j, top)
        if j:
            _put(phi, WIDTH + j, packs.abs(top - bit_length(_column(board, j - 1))))
    _put(phi, 2 * WIDTH, highest)
    _put(phi, 2 * WIDTH + 1, holes)


def _dellacherie_thiery(board: np.ndarray, height: int, moves: Moves, phi: np.ndarray) -> None:
    """The nine features that docs/tetris.md defines, and 1."""
    occupied = packs.whole(0)
    for j in range(WIDTH):
        occupied |= _column(board, j)
    highest = bit_length(occupied)
    wall = (1 << highest) - 1
    row_transitions = 2 * (height - highest) + bit_count(wall ^ _column(board, 0))
    column_transitions, holes, wells = packs.whole(0), packs.whole(0), packs.whole(0)
    hole_depth, rows_with_holes, slopes = packs.whole(0), packs.whole(0), packs.whole(0)
    for j in range(WIDTH):
        column = _column(board, j)
        left = _column(board, j - 1) if j else wall
        right = _column(board, j + 1) if j < WIDTH - 1 else wall
        covered = ((1 << bit_length(column)) - 1) & ~column
        row_transitions += bit_count(column ^ right)
        column_transitions += bit_count(column ^ (column << 1 | 1))
        holes += bit_count(covered)
        hole_depth += bit_count(column & (column + 1))
        rows_with_holes |= covered
        well = left & right & ~column
        while packs.any_set(well):  # Each well cell counts once more for each row that it can fall.
            wells += bit_count(well)
            well = well >> 1 & ~column
        if j:  # Bits 1 to 5 stand for the slopes -2 to 2, and bits 0 and 6 for any steeper.
            slope = bit_length(column) - bit_length(left)
            slopes |= 1 << packs.minimum(packs.maximum(slope + 3, 0), 6)
    packs.store(phi, 0, moves.landing_height)
    _put(phi, 1, moves.eroded)
    _put(phi, 2, row_transitions)
    _put(phi, 3, column_transitions)
    _put(phi, 4, holes)
    _put(phi, 5, wells)
    _put(phi, 6, hole_depth)
    _put(phi, 7, bit_count(rows_with_holes))
    _put(phi, 8, bit_count(slopes & 0b0111110))
    _put(phi, 9, packs.whole(1))


# For each kind, the function that writes its features, and their number.
KINDS: dict[str, tuple[Callable[..., None], int]] = {
    "dt": (_dellacherie_thiery, 10),
    "bertsekas": (_bertsekas, 22),
}


def _column(board: np.ndarray, j: int) -> Pack:
    return packs.load(board, j * _PACK)


def _put(phi: np.ndarray, j: int, values: Pack) -> None:
    """Write feature j of eight actions."""
    packs.store(phi, j * _PACK, packs.as_floats(values))

"""Tetris as Thiery and Scherrer's simulator, mdptetris, plays it.

A state is a mask for each row from the floor up, and then the piece. Bit j of a mask is column j
from the left. An action is an orientation and the column of its left edge, numbered in that order.
"""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ..common.arguments import checked
from ..common.errors import InputError
from ..core.metrics import NON_NEGATIVE, Metric
from ..core.simulator import Measure, State
from ..jit.primitives import load, table
from .domain import Domain

WIDTH, TALLEST_PIECE, TALLEST_BOARD = 10, 4, 20
FULL = 2**WIDTH - 1

# The orientations of each piece, as row masks from the lowest row up.
PIECES = {
    "I": ((1, 1, 1, 1), (15,)),
    "O": ((3, 3),),
    "T": ((1, 3, 1), (7, 2), (2, 3, 2), (2, 7)),
    "Z": ((1, 3, 2), (6, 3)),
    "S": ((2, 3, 1), (3, 6)),
    "J": ((7, 1), (3, 2, 2), (4, 7), (1, 1, 3)),
    "L": ((1, 7), (3, 1, 1), (7, 4), (2, 2, 3)),
}
N_PIECES = len(PIECES)


def placements(actions: int) -> np.ndarray:
    """The row masks of a piece, by piece, action and row. Past its last action they repeat."""
    rows = np.zeros((N_PIECES, actions, TALLEST_PIECE), np.int64)
    for piece, orientations in enumerate(PIECES.values()):
        own = _placements_of(orientations)
        for action in range(actions):
            masks = own[action % len(own)]
            rows[piece, action, : len(masks)] = masks
    return rows


def _placements_of(orientations: tuple[tuple[int, ...], ...]) -> list[list[int]]:
    return [
        [mask << column for mask in masks]
        for masks in orientations
        for column in range(WIDTH + 1 - max(masks).bit_length())
    ]


_COUNTS = np.array([len(_placements_of(orientations)) for orientations in PIECES.values()])
N_ACTIONS = int(_COUNTS.max())
_ROWS = placements(N_ACTIONS)


@checked
def tetris(
    height: Annotated[int, Field(ge=TALLEST_PIECE, le=TALLEST_BOARD)] = 10, lenient: bool = False
) -> Domain:
    """Drop pieces on a board 10 wide. The reward is the number of full rows, which vanish.

    Parameters
    ----------
    height
        The rows of the board, from 4 to 20.
    lenient
        The game ends only if the stack is still too high after full rows vanish.
    """
    rows, dimension = height + TALLEST_PIECE, height + 1

    def with_new_piece(board: np.ndarray, u: State) -> Any:
        board[height] = int(N_PIECES * u[0])
        return load(board, dimension)

    def reset(u: State) -> Any:
        board = table(1, rows)[0].view(np.int64)
        for r in range(height):
            board[r] = 0
        return with_new_piece(board, u)

    def step(state: Any, action: int, u: State) -> tuple[Any, float, bool]:
        board = table(1, rows)[0].view(np.int64)
        lines, lost = drop(state, action, lenient, board)
        return with_new_piece(board, u), float(lines), lost

    return Domain(
        reset,
        step,
        n_actions=N_ACTIONS,
        draws=1,
        legal=_is_legal,
        state_names=(*(f"row_{r}" for r in range(height)), "piece"),
        horizon=1_000_000,
        longer_is_better=True,
        # The return has no useful upper bound: the one that follows from the horizon is far too
        # high to narrow an interval.
        return_bounds=lambda horizon: NON_NEGATIVE,
        measures={
            "finished": Measure(
                lambda scores: scores.terminated, Metric("Share of games played out", (0, 1))
            )
        },
    )


def check_state(state: Any) -> None:
    """Tables are indexed by a state's numbers, and a user may pass any."""
    sound = _is_below(state[-1], N_PIECES) & (TALLEST_PIECE <= len(state) - 1 <= TALLEST_BOARD)
    for r in range(len(state) - 1):
        sound &= _is_below(state[r], FULL + 1)
    if not sound:
        raise InputError(
            "A state of Tetris is 4 to 20 row masks, each a whole number from 0 to 1023, and then "
            "the piece, from 0 to 6."
        )


def _is_below(x: float, limit: int) -> bool:
    return min(max(np.floor(x), 0), limit - 1) == x


def drop(state: Any, action: int, lenient: bool, board: np.ndarray) -> tuple[int, bool]:
    """Write the rows after a move to `board`, which has room for a piece above the top row.

    Returns the number of rows that vanished, and whether the game is lost.
    """
    check_state(state)
    height, piece = len(state) - 1, _ROWS[state[-1], action]
    for r in range(len(state) - 1):
        board[r] = state[r]
    for r in range(TALLEST_PIECE):
        board[height + r] = 0

    # `shape` and `window` each hold rows end to end, so that one AND finds any overlap.
    shape, window, landing = 0, 0, 0
    for r in range(TALLEST_PIECE):
        shape |= int(piece[r]) << (WIDTH * r)
    for r in range(len(state) - 2, -1, -1):
        window = (window << WIDTH) | state[r]
        landing = max(landing, r + 1 if window & shape else 0)
    for r in range(TALLEST_PIECE):
        board[landing + r] |= piece[r]
    if board[height] and not lenient:
        return 0, True

    kept = 0
    for r in range(len(state) - 1 + TALLEST_PIECE):
        row, board[r] = board[r], 0
        board[kept] = row if row != FULL else 0
        kept += row != FULL
    return height + TALLEST_PIECE - kept, board[height] != 0


def _is_legal(state: Any, action: int) -> bool:
    return action < _COUNTS[min(max(state[-1], 0), N_PIECES - 1)]

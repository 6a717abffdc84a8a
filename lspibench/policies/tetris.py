"""Published controllers for Tetris. Each takes the best move that does not lose."""

from typing import Literal

import numpy as np

from .. import bases
from ..common.arguments import checked
from .policy import Policy

_LOSS = -1e6  # Far below what the other features of any move add up to.

# Each one's basis, and the weights of all its features but the last.
_CONTROLLERS: dict[str, tuple[Literal["dt", "bertsekas"], list[float]]] = {
    "dellacherie": ("dt", [-1, 1, -1, -1, -4, -1, 0, 0, 0, 0, 0]),
    "thiery-scherrer": (
        "dt",
        [-12.63, 6.60, -9.22, -19.77, -13.08, -10.49, -1.61, -24.04, 0, 0, 0],
    ),
    "dt-10": ("dt", [-2.18, 2.42, -2.17, -3.31, 0.95, -2.22, -0.81, -9.65, 1.27, 0, 0]),
    "dt-20": ("dt", [-2.68, 1.38, -2.41, -6.32, 2.03, -2.71, -0.43, -9.48, 0.89, 0, 0]),
    "bertsekas-initial": ("bertsekas", [*[0] * 20, -10, -1, 1]),
}


@checked
def tetris(
    controller: Literal[
        "dellacherie", "thiery-scherrer", "dt-10", "dt-20", "bertsekas-initial"
    ] = "dellacherie",
    lenient: bool = False,
) -> Policy:
    """A published controller for Tetris, on a board of any height.

    Parameters
    ----------
    controller
        "dellacherie", "thiery-scherrer", "dt-10", "dt-20" or "bertsekas-initial".
    lenient
        As in the domain.
    """
    kind, weights = _CONTROLLERS[controller]
    return Policy(bases.tetris(kind, lenient), np.array([*weights, _LOSS]))

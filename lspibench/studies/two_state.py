"""Small chains on which TD and the Bellman residual can be worked out by hand."""

from typing import ClassVar, Literal

import numpy as np

from ..common import limits
from ..common.errors import InputError
from ..core.metrics import Metric
from ..exact.projection import project, td_wins
from .ratios import ERROR_RATIO
from .study import Cell, Outcome, Row, Study

# Each state's successor, its reward and its features. All states have the same weight.
EXAMPLES = {
    "two-state": ([1, 1], [1, 0], [[1], [2]]),
    # States 0 and 1 look alike, and only the first leads to the reward.
    "aliased": (
        [2, 3, 4, 4, 4],
        [0, 0, 1, 0, 0],
        [[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 0]],
    ),
}


class TwoState(Study):
    """Both errors over the best, at the discounts i / `points` between 0 and 1."""

    size_column: ClassVar[str] = "points"
    row_keys: ClassVar[tuple[str, ...]] = ("discount",)

    example: Literal["two-state", "aliased"] = "two-state"

    def run(self, cell: Cell) -> Outcome:
        successors, r, Phi = EXAMPLES[self.example]
        P, xi = np.eye(len(r))[successors], np.full(len(r), 1 / len(r))
        rows: list[Row] = []
        for discount in (i / cell.size for i in range(1, cell.size)):
            td, br = (project(P, r, Phi, xi, discount, method) for method in ("td", "br"))
            rows.append(
                {
                    "discount": discount,
                    "td_ratio": td.error / td.best_error,
                    "br_ratio": br.error / br.best_error,
                    "td_wins": int(td_wins(td.error, br.error)),
                    "status": td.status,
                }
            )
        return Outcome(rows)

    def metrics(self) -> dict[str, Metric]:
        return {
            "points": Metric("Points"),
            "discount": Metric("Discount"),
            "td_ratio": Metric("TD error / best", ERROR_RATIO, "lower"),
            "br_ratio": Metric("BR error / best", ERROR_RATIO, "lower"),
            "td_wins": Metric("TD has the lower error", (0, 1)),
        }

    def check(self, size: int) -> None:
        if size < 2:
            raise InputError("A size is the number of points that divide the discounts: 2 or more.")
        limits.check(size, limits.CELLS, "points", "Lower the size.")

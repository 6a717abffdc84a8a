"""Summaries of many trials of TD against the Bellman residual."""

from typing import Annotated, TypeVar

import numpy as np
from pydantic import AfterValidator, Field

from ..common.errors import InputError
from ..core.metrics import NON_NEGATIVE, Metric
from ..exact.projection import td_wins

_T = TypeVar("_T")


def _row_keys(values: tuple[_T, ...]) -> tuple[_T, ...]:
    if not values or len(set(values)) < len(values):
        raise InputError("Must list at least one value, and none twice.")
    return values


Several = Annotated[tuple[_T, ...], AfterValidator(_row_keys)]
Discount = Annotated[float, Field(ge=0, lt=1)]

ERROR_RATIO = (1, np.inf)  # The range of an error over the least possible.
METRICS = {
    "td_win_ratio": Metric("TD win ratio", (0, 1)),
    "ties": Metric("Ties", NON_NEGATIVE),
    "singular": Metric("Singular TD systems", NON_NEGATIVE),
    "td_br": Metric("TD error / BR error, geometric mean", NON_NEGATIVE),
    "td_median": Metric("TD error / best, median", ERROR_RATIO, "lower"),
    "br_median": Metric("BR error / best, median", ERROR_RATIO, "lower"),
    "td_p99": Metric("TD error / best, 99th percentile", ERROR_RATIO, "lower"),
    "br_p99": Metric("BR error / best, 99th percentile", ERROR_RATIO, "lower"),
}


def summarise(td: np.ndarray, br: np.ndarray) -> dict[str, float]:
    """The columns of `METRICS`, from each trial's errors over the best.

    A singular trial has an infinite error, so it is a loss, and only the geometric mean leaves it
    out. TD's ratio has too heavy a tail to have an arithmetic mean. Five digits, which is well
    inside the sampling error, halve the size of results.csv.
    """
    wins, losses, solved = td_wins(td, br), td_wins(br, td), np.isfinite(td)
    logs = np.log(td[solved] / br[solved])
    row = {
        "td_win_ratio": np.count_nonzero(wins) / len(td),
        "ties": int(np.count_nonzero(~wins & ~losses)),
        "singular": int(np.count_nonzero(~solved)),
        "td_br": float(f"{np.exp(logs.mean()):.5g}") if len(logs) else np.inf,
    }
    # Order statistics, because interpolating between infinities gives NaN.
    td, br = np.sort(td), np.sort(br)
    for name, percent in (("median", 50), ("p99", 99)):
        rank = (len(td) * percent - 1) // 100
        row |= {f"td_{name}": float(f"{td[rank]:.5g}"), f"br_{name}": float(f"{br[rank]:.5g}")}
    return row

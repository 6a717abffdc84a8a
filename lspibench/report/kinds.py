"""The kinds of figure: how each turns rows into a tidy frame, and what draws that frame.

A new kind is an entry of `KINDS`, a function that draws it, and its name in `spec.Figure`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import pandas as pd

from .measures import Measures
from .spec import Figure

ESTIMATE = ["_value", "_low", "_high", "_seeds"]


class Plot(NamedTuple):
    """All that is drawn.

    `points` has a row for each point, with the columns that the figure names, `metric`, `_x` and
    `_value`. A statistic also has the rest of `ESTIMATE`, and each seed's score in `_scores`.
    `panels` splits the points by title. `baselines` has a row like them for each level line.
    """

    figure: Figure
    points: pd.DataFrame
    panels: Sequence[tuple[str, pd.DataFrame]]
    baselines: Sequence[dict] = ()


class Kind(NamedTuple):
    """`tidy` gives the points of one metric, whose `exported` columns go into the CSV file.

    `painter` is named and not imported, as seaborn takes longer to load than a small run takes.
    """

    tidy: Callable[[Measures, Figure, str, list[str]], pd.DataFrame]
    exported: list[str]
    painter: str


def estimates(measures: Measures, figure: Figure, metric: str, by: list[str]) -> pd.DataFrame:
    """The figure's statistic over the seeds, for each value of the columns `by`."""
    scores = measures.scores(figure, metric, by)
    keys = pd.DataFrame(list(scores), columns=by).astype(measures.rows(figure).dtypes[by].to_dict())
    interval = "_low" in KINDS[figure.kind].exported
    values = [cell.estimate(figure.statistic, interval) for cell in scores.values()]
    observed = pd.Series([cell.observed for cell in scores.values()], dtype=object)
    return keys.join(pd.DataFrame(values, columns=ESTIMATE)).assign(_scores=observed)


def _rows(measures: Measures, figure: Figure, metric: str, by: list[str]) -> pd.DataFrame:
    rows, x = measures.rows(figure, [*by, metric]), figure.x or measures.size
    return rows.assign(_value=measures.values(rows, metric), **{x: measures.values(rows, x)})


KINDS = {
    "curve": Kind(estimates, ESTIMATE, "curves:draw_curves"),
    "lines": Kind(_rows, ["seed", "_value"], "curves:draw_lines"),
    "heatmap": Kind(estimates, ["_value", "_seeds"], "heatmaps:draw_heatmaps"),
}

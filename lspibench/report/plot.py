"""The numbers of a figure. `figures` computes them, and `drawing` draws them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from .spec import Figure
from .statistics import Summary


class Level(NamedTuple):
    """A baseline's `estimate` of a `metric`. `curve` has its series, and its swept settings."""

    curve: dict[str, Any]
    metric: str
    estimate: Summary


class Plot(NamedTuple):
    """All that is drawn.

    `points` has the columns that the figure names, `metric`, `_x` and `_value`. Those of a curve
    also have `_low`, `_high`, and each seed's score in `_scores`. `panels` splits them by title.
    """

    figure: Figure
    points: pd.DataFrame
    panels: Sequence[tuple[str, pd.DataFrame]]
    baselines: Sequence[Level]

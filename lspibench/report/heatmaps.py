"""Heat maps of a statistic over two columns."""

import matplotlib as mpl
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, LogNorm, Normalize, SymLogNorm
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import MaxNLocator

from . import text
from .kinds import Plot
from .measures import Measures
from .selecting import groups, split
from .spec import Figure
from .style import (
    HUGE,
    axis_title,
    format_ticks,
    linear_below,
    quantity,
    title_axes,
    wrapped,
)

TWO_SIDED = "RdYlBu_r"  # Its middle is not white, so a cell without data stands out.
SMALL = 8  # A map with at most this many rows and columns shows its numbers.


def draw_heatmaps(measures: Measures, plot: Plot, canvas: Canvas) -> None:
    """Heat maps, with a colour scale for each metric, or one for all if `y_label` names it."""
    figure, y, grid = plot.figure, plot.figure.y[0], canvas.axes
    ys, xs = ([key for (key,) in groups(plot.points, [column])] for column in (y, "_x"))
    scales = list(split(plot.points, [] if figure.y_label else ["metric"]))
    for metric, points in scales:
        values = points["_value"].dropna().to_numpy()
        binary = set(values) == {0, 1} and figure.centre in (None, 0.5)
        colours = mpl.colormaps[mpl.rcParams["image.cmap"] if figure.centre is None else TWO_SIDED]
        colours = (colours.resampled(2) if binary else colours).with_extremes(over="grey")
        scale, panels = {"cmap": colours, "norm": _norm(figure, values)}, []
        for axes, (_, rows) in zip(grid, plot.panels, strict=True):
            if rows.index[0] in points.index:
                cells = rows.pivot_table("_value", y, "_x", "first").reindex(ys, columns=xs)
                _heatmap(axes, measures, cells, None if binary else figure.centre, scale)
                panels.append(axes)
        extend = "max" if (values > HUGE).any() else "neither"
        bar = canvas.colorbar(panels[0].collections[0], ax=panels, extend=extend, aspect=30)
        format_ticks(bar.ax.yaxis)
        if binary:
            bar.set_ticks([0.25, 0.75], labels=["0", "1"])
        if len(scales) == 1:  # Otherwise the panels' titles name the metrics.
            bar.set_label(wrapped(quantity(measures, figure, metric), 36))
        bar.outline.set_visible(False)
    title_axes(canvas, grid, "x", [axis_title(measures, figure.x or measures.size)] * len(grid))
    title_axes(canvas, grid, "y", [axis_title(measures, y)] * len(grid))


def _norm(figure: Figure, values: np.ndarray) -> Normalize:
    """The scale of the colours. With a `centre`, it reaches equally far to either side."""
    values = values[np.abs(values) <= HUGE]
    norm = Normalize() if figure.centre is None else CenteredNorm(figure.centre)
    if figure.log_value and (linear := linear_below(values)):
        norm = SymLogNorm(linear)
    elif figure.log_value:
        norm = LogNorm()
        if figure.centre and figure.centre > 0:
            values = np.append(values, figure.centre**2 / values)
    norm.autoscale(values if len(values) else np.ones(1))
    return norm


def _heatmap(
    axes: Axes, measures: Measures, cells: pd.DataFrame, centre: float | None, scale: dict
) -> None:
    """A matrix of values, with its first row at the bottom and a contour at its `centre`."""
    values = cells.to_numpy(float).clip(-HUGE, HUGE)
    numbers = cells.map(text.number) if max(cells.shape) <= SMALL else False
    # Unless it is rasterized, each of thousands of cells is a path in the file.
    look = {"annot": numbers, "fmt": "", "annot_kws": {"size": "small"}, "rasterized": True}
    sns.heatmap(values, ax=axes, cbar=False, xticklabels=False, yticklabels=False, **look | scale)
    axes.invert_yaxis()
    axes.grid(False)
    if centre is not None and numbers is False and min(cells.shape) > 1:
        middles = [np.arange(count) + 0.5 for count in reversed(cells.shape)]
        axes.contour(*middles, values, levels=[centre], colors="black", linewidths=1)
    bins = 6 if axes.bbox.width > 2 * axes.figure.dpi else 3
    for axis, index in ((axes.xaxis, cells.columns), (axes.yaxis, cells.index)):
        shown = np.arange(len(index))
        if len(index) > SMALL and pd.api.types.is_numeric_dtype(index):
            ticks = MaxNLocator(bins, steps=[1, 2, 5, 10]).tick_values(index.min(), index.max())
            round_ones = shown[index.isin(ticks)]
            shown = round_ones if len(round_ones) > 2 else shown[:: len(index) // (bins - 1)]
        axis.set_ticks(shown + 0.5, [wrapped(measures.word(value)) for value in index[shown]])

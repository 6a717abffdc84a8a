"""Heat maps of a statistic over two columns."""

from collections.abc import Sequence

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import CenteredNorm, Colormap, ListedColormap, LogNorm, Normalize
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import MaxNLocator

from . import text
from .measures import Measures
from .plot import Plot
from .selecting import groups
from .style import HUGE, format_ticks, quantity, title_axes, wrapped
from .svg import FAINT

# Neither scale reaches white or black, so that a cell without data stands out on either page.
RISING = ListedColormap(mpl.colormaps["YlGnBu"](np.linspace(0.1, 0.9, 256)))
TWO_SIDED = ListedColormap(mpl.colormaps["RdYlBu_r"](np.linspace(0.04, 0.96, 256)))
_ON_DARK, _ON_LIGHT = "#fafafa", "#111111"  # Not the page's colours, which dark mode would swap.


def draw_heatmaps(measures: Measures, plot: Plot, canvas: Canvas, grid: Sequence[Axes]) -> None:
    """Heat maps, with a colour scale for each metric, or one for all if `y_label` names it."""
    scales: dict[str, dict[Axes, pd.DataFrame]] = {}
    figure, y = plot.figure, plot.figure.y[0]
    ys, xs = ([key for (key,) in groups(plot.points, [column])] for column in (y, "_x"))
    for axes, (_, rows) in zip(grid, plot.panels, strict=True):
        cells = rows.pivot_table("_value", y, "_x", "first").reindex(ys, columns=xs)
        scales.setdefault(figure.y_label or rows["metric"].iloc[0], {})[axes] = cells
    for name, maps in scales.items():
        values = np.concatenate([cells.to_numpy().ravel() for cells in maps.values()])
        usable = values[(np.abs(values) <= HUGE) & ((values > 1 / HUGE) | (not figure.log_value))]
        norm = LogNorm() if figure.log_value else Normalize()
        if figure.centre is not None and not figure.log_value:
            norm = CenteredNorm(figure.centre)
        norm.autoscale(usable if len(usable) else np.ones(1))
        if figure.log_value and figure.centre and figure.centre > 0 and len(usable):
            reach = np.exp(np.abs(np.log(usable / figure.centre)).max())
            norm = LogNorm(figure.centre / reach, figure.centre * reach)
        colours = RISING if figure.centre is None else TWO_SIDED
        binary = set(usable) == {0, 1} and figure.centre in (None, 0.5)
        scale = (colours.resampled(2) if binary else colours).with_extremes(over=FAINT)
        for axes, cells in maps.items():
            mesh = _heatmap(axes, measures, cells, scale, norm)
        extend = "max" if (values > HUGE).any() else "neither"
        bar = canvas.colorbar(mesh, ax=list(maps), extend=extend, aspect=30)
        format_ticks(bar.ax.yaxis)
        if binary:
            bar.set_ticks([0.25, 0.75], labels=["0", "1"])
        if len(scales) == 1:  # Otherwise the panels' titles name the metrics.
            bar.set_label(wrapped(quantity(measures, figure, [name]), 36))
        bar.outline.set_visible(False)
    title_axes(canvas, grid, "x", [measures.label(figure.x or measures.size)])
    title_axes(canvas, grid, "y", [measures.label(y)])


def _heatmap(
    axes: Axes, measures: Measures, cells: pd.DataFrame, colours: Colormap, norm: Normalize
) -> QuadMesh:
    """A matrix of values, with its first row at the bottom. A small one shows its numbers."""
    values = cells.to_numpy(dtype=float)
    edges = [np.arange(count + 1) - 0.5 for count in reversed(values.shape)]
    mesh = axes.pcolormesh(*edges, values.clip(-HUGE, HUGE), cmap=colours, norm=norm)
    mesh.set_rasterized(True)  # Thousands of cells would each be a path in the file.
    axes.grid(False)
    for axis, index in ((axes.xaxis, cells.columns), (axes.yaxis, cells.index)):
        shown = np.arange(len(index))
        if len(index) > 8 and pd.api.types.is_numeric_dtype(index):
            ticks = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(index.min(), index.max())
            round_ones = shown[index.isin(ticks)]
            shown = round_ones if len(round_ones) > 2 else shown[:: len(index) // 5]
        axis.set_ticks(shown, [wrapped(measures.word(value)) for value in index[shown]])
    if max(values.shape) <= 8:
        for row, column in np.argwhere(~np.isnan(values)):
            value = values[row, column]
            *rgb, opacity = colours(norm(np.clip([value], -HUGE, HUGE)))[0]
            dark = opacity and np.dot(rgb, (0.3, 0.59, 0.11)) < 0.5
            style: dict = {"ha": "center", "va": "center", "color": _ON_DARK if dark else _ON_LIGHT}
            axes.text(column, row, text.number(value), size=8, **style)
    return mesh

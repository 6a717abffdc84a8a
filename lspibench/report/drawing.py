"""A plot on a canvas, and a canvas as files."""

from collections.abc import Collection
from io import BytesIO, StringIO
from math import ceil

import matplotlib as mpl
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure as Canvas

from .curves import draw_curves
from .heatmaps import draw_heatmaps
from .measures import Measures
from .plot import Plot
from .selecting import numeric
from .style import DPI, LETTERS_PER_INCH, NARROW, STYLE, WIDTH, columns_of, wrapped
from .svg import compact


def draw(measures: Measures, plot: Plot, suffixes: Collection[str]) -> dict[str, bytes]:
    """The plot's file for each suffix."""
    with mpl.style.context(["default", STYLE]):
        return save(paint(measures, plot), suffixes)


def paint(measures: Measures, plot: Plot) -> Canvas:
    canvas, grid = _blank(plot)
    letters = LETTERS_PER_INCH * canvas.get_figwidth() / columns_of(grid[0])
    for axes, (title, _) in zip(grid, plot.panels, strict=True):
        # A given height spares Matplotlib from measuring the ticks to find one.
        axes.set_title(wrapped(title, letters), y=1)
    painter = draw_heatmaps if plot.figure.kind == "heatmap" else draw_curves
    painter(measures, plot, canvas, grid)
    return canvas


def save(canvas: Canvas, suffixes: Collection[str]) -> dict[str, bytes]:
    """The canvas as SVG, and as PDF or PNG if `suffixes` asks. Those have a paper's width."""
    # Unlike savefig, this lays the figure out and draws it in one pass.
    FigureCanvasSVG(canvas).print_svg(
        svg := StringIO(), metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
    )
    files = {"svg": compact(svg.getvalue()).encode()}
    canvas.set_figwidth(WIDTH)
    for suffix, metadata in {"pdf": {"CreationDate": None}, "png": {}}.items():
        if suffix in suffixes:
            canvas.savefig(file := BytesIO(), format=suffix, metadata=metadata, dpi=DPI)
            files[suffix] = file.getvalue()
    return files


def _blank(plot: Plot) -> tuple[Canvas, list[Axes]]:
    """An empty canvas, and its panels."""
    figure, points, count = plot.figure, plot.points, len(plot.panels)
    rows = ceil(count / (figure.columns or 3))
    columns = ceil(count / rows)
    width = NARROW if columns == 1 else WIDTH
    height = 2.5 if count == 1 else 2.2 if count <= 4 else 1.5
    if figure.kind == "curve" and not numeric(points["_x"]):
        height = 0.3 + 0.36 * min(points["_x"].nunique(), 60)
    if figure.equal and (extent := points["_x"].max() - points["_x"].min()) > 0:
        shape = (points["_value"].max() - points["_value"].min()) / extent
        height = np.clip(0.3 + 0.9 * width / columns * np.nan_to_num(shape), 1.2, height)
    canvas = Canvas(
        figsize=(width, rows * height + 0.6),
        dpi=DPI,
        layout="compressed" if figure.equal else "constrained",
    )
    return canvas, [canvas.add_subplot(rows, columns, i + 1) for i in range(count)]

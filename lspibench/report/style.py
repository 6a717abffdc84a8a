"""The one look of all figures: style, colours, layout, axis titles and ticks."""

from collections.abc import Sequence
from io import BytesIO
from math import ceil, log10
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import LogLocator, NullLocator
from PIL import Image

from . import text
from .measures import Measures
from .spec import Figure

WIDTH = 6.75  # Inches: the text width of a two-column paper.
INK = "#22272e"
HUGE = 1e100  # Matplotlib's axes overflow not far above this.
STYLE = sns.axes_style("whitegrid") | {
    "font.family": "DejaVu Sans",  # It ships with Matplotlib, so every machine draws the same.
    "font.size": 10,
    "axes.titlesize": 10,
    "figure.labelsize": 10,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.7,
    "lines.markersize": 5,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "grid.color": "#e6e8eb",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,  # A $ in a name is a dollar.
    "pdf.fonttype": 42,  # Publishers refuse Type 3.
}
# Seaborn's colour-blind palette, with the colours that are hardest to tell apart last, and dark
# ones in place of the two that vanish on white.
PALETTE = [sns.color_palette("colorblind")[i] for i in (0, 1, 2, 4, 3, 9, 5, 7)]
PALETTE += [sns.color_palette("dark")[i] for i in (0, 5)]


def numeric(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column)


def columns_of(axes: Any) -> int:
    """How many panels stand side by side."""
    return axes.get_gridspec().ncols


def blank(figure: Figure, data: pd.DataFrame, count: int) -> tuple[Canvas, list[Axes]]:
    """An empty canvas, and its `count` panels."""
    rows = ceil(count / (figure.columns or 3))
    columns = ceil(count / rows)
    height = 3.0 if count == 1 else 2.2 if count <= 4 else 1.5
    if figure.kind == "curve" and not numeric(data["_x"]):
        height = 0.3 + 0.33 * min(data["_x"].nunique(), 60)
    if figure.equal and (width := data["_x"].max() - data["_x"].min()) > 0:
        shape = (data["_value"].max() - data["_value"].min()) / width
        height = np.clip(0.3 + 0.9 * WIDTH / columns * np.nan_to_num(shape), 1.2, height)
    canvas = Canvas(
        figsize=(WIDTH, rows * height + 0.6),
        dpi=150,
        layout="compressed" if figure.equal else "constrained",
    )
    return canvas, [canvas.add_subplot(rows, columns, i + 1) for i in range(count)]


def quantity(measures: Measures, figure: Figure, metrics: Sequence[str]) -> str:
    """The title of the axis or colour bar that shows `metrics`."""
    if figure.y_label is not None:
        return text.one_line(figure.y_label)
    label = ", ".join(measures.metric(name, figure).label for name in metrics)
    if figure.statistic == "wins":
        return f"{label}: probability of improvement"
    return label if figure.versus is None else f"{label}: difference"


def title_axes(canvas: Canvas, grid: Sequence[Axes], axis: str, labels: Sequence[str]) -> None:
    """Title an axis of each panel, or of all at once if the titles agree."""
    inches = 0.7 * WIDTH if axis == "x" else canvas.get_figheight() - 0.6
    if len(grid) > 1 and len(set(labels)) == 1:
        getattr(canvas, f"sup{axis}label")(fill(labels[0], int(13 * inches)))
        return
    columns = columns_of(grid[0])
    inches /= columns if axis == "x" else ceil(len(grid) / columns)
    for axes, label in zip(grid, labels, strict=True):
        axes.set(**{f"{axis}label": fill(label, int(12 * inches) + 1)})


def format_ticks(axis: Axis) -> None:
    """Round numbers in plain text, since mathtext is off."""
    log = axis.get_scale() == "log"

    def tick(value: float, _: Any) -> str:
        if log and value > 0 and not 1e-3 < value < 1e4 and (power := log10(value)) % 1 == 0:
            return "10" + f"{power:.0f}".translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
        return f"{value:z,.6g}"

    axis.set_major_formatter(tick)
    axis.set_minor_locator(NullLocator())
    if log:
        low, high = sorted(axis.get_view_interval())
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 50 * low else (1,)))


def png(canvas: Canvas) -> bytes:
    """The picture with a palette, which is a third of the size and looks the same."""
    canvas.savefig(raw := BytesIO(), format="tiff")
    pixels = Image.open(raw).convert("RGB")
    image = pixels.quantize(128, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    # Pillow picks each entry from the rim of its cluster, which tints grey. Use the mean instead.
    entries, colours = np.asarray(image).ravel(), np.asarray(pixels).reshape(-1, 3)
    means = [np.bincount(entries, band) / np.bincount(entries).clip(1) for band in colours.T]
    image.putpalette(np.round(means).T.astype(np.uint8).tobytes())
    image.save(packed := BytesIO(), format="png", optimize=True)
    return packed.getvalue()

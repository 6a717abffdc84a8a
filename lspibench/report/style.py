"""The one look of all figures: style, colours, words, axis titles and ticks."""

from collections.abc import Sequence
from functools import cache
from math import ceil, log10
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure as Canvas
from matplotlib.mathtext import MathTextParser
from matplotlib.ticker import LogLocator, NullLocator

from ..common.errors import InputError
from . import markup
from .measures import Measures
from .spec import Figure
from .svg import GRID, INK, PAPER, RULE

WIDTH = 6.75  # Inches: the text width of a two-column paper.
NARROW = 4.5  # A figure of one column of panels is this wide, so that a phone shows it whole.
DPI = 150
LETTERS_PER_INCH = 12.5
HUGE = 1e100  # Matplotlib's axes overflow not far above this.
STYLE: dict[Any, Any] = {
    # The first ships with Matplotlib, so every machine lays out the same. The second is as wide.
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 10,
    "axes.titlesize": 10,
    "figure.labelsize": 10,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "lines.linewidth": 1.7,
    "lines.markersize": 5,
    "lines.solid_capstyle": "round",
    "xtick.bottom": False,
    "ytick.left": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.facecolor": PAPER,
    "axes.facecolor": PAPER,
    "axes.edgecolor": RULE,
    "grid.color": GRID,
    "text.color": INK,
    "axes.labelcolor": INK,
    "xtick.color": INK,
    "ytick.color": INK,
    "path.simplify": False,  # It would drop the dots of seeds, which are very short lines.
    "pdf.fonttype": 42,  # Publishers refuse Type 3.
    "svg.fonttype": "none",
    "svg.hashsalt": "lspibench",  # The same figure gives the same bytes.
}
# Colours that the colour-blind can tell apart and that show on white and on black, with those
# that are hardest to tell apart last.
PALETTE = ["#1a80bd", "#de8f05", "#029e73", "#cc78bc", "#d55e00", "#56b4e9", "#ca9161", "#949494"]
PALETTE += ["#7a68d8", "#8a9a1c"]


def wrapped(words: Any, letters: float = np.inf) -> str:
    """Words for Matplotlib, in lines of at most `letters`. Only a label's formula is math."""
    words = markup.one_line(words)
    if len(markup.plain(words)) > letters:
        whole = words == markup.plain(words)
        words = fill(words, max(int(letters), 1), break_long_words=whole, break_on_hyphens=whole)
    return markup.spelt(words, lambda text: text.replace("$", r"\$"), _formula)


@cache
def _formula(source: str) -> str:
    try:
        MathTextParser("path").parse(f"${source}$")
    except ValueError as error:
        reason = markup.one_line(str(error).rpartition("Exception: ")[2])
        raise InputError(f"report.labels: ${source}$ cannot be drawn. {reason}") from None
    return f"${source}$"


def columns_of(axes: Any) -> int:
    """How many panels stand side by side."""
    return axes.get_gridspec().ncols


def quantity(measures: Measures, figure: Figure, metrics: Sequence[str]) -> str:
    """The title of the axis or colour bar that shows `metrics`."""
    if figure.y_label is not None:
        return figure.y_label
    label = ", ".join(measures.metric(name, figure).label for name in metrics)
    if figure.statistic == "wins":
        return f"{label}: probability of improvement"
    return label if figure.versus is None else f"{label}: difference"


def title_axes(canvas: Canvas, grid: Sequence[Axes], axis: str, labels: Sequence[str]) -> None:
    """Title an axis of each panel, or of all at once if the titles agree."""
    inches = 0.7 * canvas.get_figwidth() if axis == "x" else canvas.get_figheight() - 0.6
    if len(grid) > 1 and len(set(labels)) == 1:
        getattr(canvas, f"sup{axis}label")(wrapped(labels[0], LETTERS_PER_INCH * inches))
        return
    columns = columns_of(grid[0])
    inches /= columns if axis == "x" else ceil(len(grid) / columns)
    for axes, label in zip(grid, labels, strict=True):
        getattr(axes, f"set_{axis}label")(wrapped(label, LETTERS_PER_INCH * inches))


def format_ticks(axis: Axis) -> None:
    """Round numbers in plain text, which is much quicker to draw than math."""
    log = axis.get_scale() == "log"
    low, high = sorted(axis.get_view_interval())
    narrow = high < 50 * low
    powers = log and (low < 1e-3 or high > 1e5) and not narrow

    def tick(value: float, _: Any) -> str:
        if powers and value > 0 and (power := round(log10(value), 9)) % 1 == 0:
            return "10" + f"{power:.0f}".translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
        return f"{value:z,.6g}"

    axis.set_major_formatter(tick)
    axis.set_minor_locator(NullLocator())
    if log:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if narrow else (1,)))

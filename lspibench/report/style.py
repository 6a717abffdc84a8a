"""The look of a report's figures, and the words, axis titles and ticks that all of them share.

Only `STYLE` names a font, a size or a colour. All drawing reads them from Matplotlib's `rcParams`,
so that a caller's own style can take its place.
"""

from collections.abc import Sequence
from functools import cache
from math import ceil, log10
from textwrap import fill
from typing import Any, cast

import matplotlib as mpl
import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure as Canvas
from matplotlib.font_manager import FontProperties
from matplotlib.mathtext import MathTextParser
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, SymmetricalLogLocator

from ..common.errors import InputError
from . import markup
from .measures import Measures
from .spec import Figure
from .svg import GRID, INK, PAPER, RULE

WIDTH = 6.75  # Inches: the text width of a two-column paper.
NARROW = 4.5  # A figure of one column of panels is this wide, so that a phone shows it whole.
HUGE = 1e100  # Matplotlib's axes overflow not far above this.
# Colours that the colour-blind can tell apart and that show on white and on black, with those
# that are hardest to tell apart last.
PALETTE = ["#1a80bd", "#de8f05", "#029e73", "#cc78bc", "#d55e00", "#56b4e9", "#ca9161", "#949494"]
PALETTE += ["#7a68d8", "#8a9a1c"]
STYLE: dict[Any, Any] = {
    **sns.axes_style("whitegrid"),
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], INK),
    **dict.fromkeys(["figure.facecolor", "axes.facecolor"], PAPER),
    **dict.fromkeys(["xtick.labelsize", "ytick.labelsize", "legend.fontsize"], 9),
    **dict.fromkeys(["font.size", "axes.titlesize", "figure.labelsize"], 10),
    **dict.fromkeys(["axes.spines.top", "axes.spines.right", "legend.frameon"], False),
    # The first ships with Matplotlib, so every machine lays out the same. The second is as wide.
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.prop_cycle": f"cycler(color={PALETTE})",
    "image.cmap": "viridis_r",
    "axes.edgecolor": RULE,
    "grid.color": GRID,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 2.8,
    "lines.markersize": 5,
    "figure.dpi": 150,
    "pdf.fonttype": 42,  # Publishers refuse Type 3.
    "svg.fonttype": "none",
    "svg.hashsalt": "lspibench",  # The same figure gives the same bytes.
}
# For a given width, the type is that of a paper's captions.
IN_PRINT = {key: 8 for key in STYLE if key.endswith("size")} | {"lines.markersize": 4}


def ink() -> Any:
    """The colour of marks that belong to no series."""
    return mpl.rcParams["text.color"]


def letters(inches: float, size: Any = "axes.labelsize") -> float:
    """About how many letters fit in a length, in the type that this key of `rcParams` sets."""
    return 125 * inches / FontProperties(size=mpl.rcParams[size]).get_size_in_points()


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


def axis_title(measures: Measures, column: str) -> str:
    """A column's label. A setting without one, such as learner.step, is put into words."""
    label = measures.label(column)
    part, _, setting = label.rpartition(".")
    if not (part and column.endswith(label)):
        return label
    return f"{setting.capitalize()} of the {part.replace('.', ' ')}".replace("_", " ")


def title_axes(canvas: Canvas, grid: Sequence[Axes], axis: str, labels: Sequence[str]) -> None:
    """Title an axis of each panel, or of all at once if the titles agree."""
    inches = 0.7 * canvas.get_figwidth() if axis == "x" else canvas.get_figheight() - 0.6
    if len(grid) > 1 and len(set(labels)) == 1:
        title = wrapped(labels[0], letters(inches, "figure.labelsize"))
        getattr(canvas, f"sup{axis}label")(title)
        labels = [""] * len(grid)
    columns = columns_of(grid[0])
    inches /= columns if axis == "x" else ceil(len(grid) / columns)
    for axes, label in zip(grid, labels, strict=True):
        getattr(axes, f"set_{axis}label")(wrapped(label, letters(inches)), visible=True)


def linear_below(values: Any) -> float | None:
    """Where a logarithmic scale must turn linear to hold zero or negative `values`, if any."""
    sizes = np.abs(values[np.abs(values) <= HUGE])
    least = sizes[sizes > 1 / HUGE].min() if (sizes > 1 / HUGE).any() else 1
    return 10 ** np.floor(log10(least)) if (values <= 1 / HUGE).any() or not len(sizes) else None


def format_ticks(axis: Axis, whole: bool = False, room: float = np.inf) -> None:
    """Round numbers in plain text, which is much quicker to draw than math.

    `room` is how many letters fit along a horizontal axis.
    """
    scale, (low, high) = axis.get_scale(), sorted(axis.get_view_interval())
    narrow = high < 100 * low  # Powers of ten alone might give it a single tick.
    powers = scale.endswith("log") and not narrow and (low < 1e-3 or high > 2e4)

    def tick(value: float, _: Any) -> str:
        if powers and value > 0 and (power := round(log10(value), 9)) % 1 == 0:
            return "10" + f"{power:.0f}".translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
        return f"{value:z,.6g}"

    axis.set_major_formatter(tick)
    axis.set_minor_locator(NullLocator())
    fitting = room / (max(len(tick(float(f"{end:.2g}"), None)) for end in (low, high)) + 1)
    if scale == "symlog":
        cast(SymmetricalLogLocator, axis.get_major_locator()).set_params(numticks=7)
    elif scale != "log":
        bins: Any = "auto" if fitting > 9 else max(2, round(fitting))
        axis.set_major_locator(MaxNLocator(bins, steps=[1, 2, 5, 10], integer=whole))
    elif narrow:
        steps = (1, 2, 5) if fitting > 3.5 * log10(high / low) else (1, 3)
        axis.set_major_locator(LogLocator(subs=steps, numticks=99))

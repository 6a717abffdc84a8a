"""A plot on a canvas, and a picture as files."""

from collections.abc import Collection
from io import BytesIO, StringIO
from math import ceil
from pkgutil import resolve_name
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from .blocks import Picture
from .kinds import KINDS, Plot
from .measures import Measures
from .selecting import numeric
from .style import HUGE, IN_PRINT, NARROW, STYLE, WIDTH, letters, wrapped
from .svg import compact

NARROWEST_PANEL = 1.5  # Inches.


class Canvas(Figure):
    """A figure that a notebook shows, although pyplot does not keep it."""

    def _repr_png_(self) -> bytes:
        self.savefig(file := BytesIO(), format="png")
        return file.getvalue()


def paint(measures: Measures, plot: Plot, width: float | None) -> Canvas:
    """The plot, in the style of the current `rcParams`."""
    figure, x, y, count = plot.figure, plot.points["_x"], plot.points["_value"], len(plot.panels)
    across = figure.kind == "curve" and not numeric(x)  # The rows' names need room.
    fitting = max(1, int((width or WIDTH) / NARROWEST_PANEL) - across)
    rows = ceil(count / min(figure.columns or 3, fitting))
    columns = ceil(count / rows)
    width = width or (NARROW if columns == 1 else WIDTH)
    height = min(2.5 if count == 1 else 2.2 if count <= 4 else 1.6, 0.6 + 0.7 * width / columns)
    if across:
        height = 0.3 + 0.36 * min(x.nunique(), 60)
    if figure.equal and numeric(x) and (extent := x.max() - x.min()) > 0:
        shape = np.fmin((y.max() - y.min()) / extent, HUGE)
        height = np.clip(0.3 + 0.9 * width / columns * shape, 1.2, height)
    height *= max(1, matplotlib.rcParams["font.size"] / STYLE["font.size"])
    layout: Any = "compressed" if figure.equal else "constrained"
    canvas = Canvas(figsize=(width, rows * height + 0.6), layout=layout)
    room = letters(0.9 * (width - across) / columns, "axes.titlesize")
    for place, (title, _) in enumerate(plot.panels, 1):
        # A given height spares Matplotlib from measuring the ticks to find one.
        canvas.add_subplot(rows, columns, place).set_title(wrapped(title, room), y=1)
    resolve_name(f"{__package__}.{KINDS[figure.kind].painter}")(measures, plot, canvas)
    return canvas


def files(picture: Picture, suffixes: Collection[str], width: float | None) -> dict[str, Any]:
    """The picture in the report's style, as SVG, and as PDF or PNG if `suffixes` asks."""
    with matplotlib.style.context(["default", STYLE, IN_PRINT if width else {}]):
        canvas = picture.paint(width)
        # Unlike savefig, this lays the figure out and draws it in one pass.
        FigureCanvasSVG(canvas).print_svg(
            svg := StringIO(), metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
        contents: dict[str, Any] = {"svg": compact(svg.getvalue())}
        canvas.set_figwidth(width or WIDTH)
        for suffix, metadata in {"pdf": {"CreationDate": None}, "png": {}}.items():
            if suffix in suffixes:
                dpi = 300 if width else "figure"
                canvas.savefig(file := BytesIO(), format=suffix, metadata=metadata, dpi=dpi)
                contents[suffix] = file.getvalue()
    return {f"figures/figure-{picture.number}.{key}": value for key, value in contents.items()}

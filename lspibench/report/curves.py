"""Curves with their intervals and seeds, and plain lines."""

from collections.abc import Sequence
from contextlib import suppress
from math import ceil
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from . import markup
from .measures import Measures
from .plot import Plot
from .selecting import NoData, groups, numeric, select, split
from .spec import Figure, Mark
from .style import (
    HUGE,
    LETTERS_PER_INCH,
    PALETTE,
    columns_of,
    format_ticks,
    quantity,
    title_axes,
    wrapped,
)
from .svg import FAINT, INK, PAPER

Look = dict[str, Any]  # Keywords of a line.

MARKERS = "os^Dv<P>"
DASHES = ["-", (0, (3, 1.5)), (0, (1, 1.2)), "-."]
EXTREMES: Look = {"lw": 0.9, "ls": (0, (1, 1.5))}
BASELINE: Look = {"lw": 1.3, "ls": (0, (5, 2)), "marker": ""}


def draw_curves(measures: Measures, plot: Plot, canvas: Canvas, grid: Sequence[Axes]) -> None:
    """Curves or lines, with their axes and legend."""
    painter = _Painter(measures, plot)
    figure, across = painter.figure, painter.across
    firsts: dict[tuple, Axes] = {}
    labels = []
    for index, (axes, (_, rows)) in enumerate(zip(grid, plot.panels, strict=True)):
        painter.panel(axes, rows)
        shown = tuple(rows["metric"].unique())
        labels.append(quantity(measures, figure, shown))
        if figure.same_y and (first := firsts.setdefault(shown, axes)) is not axes:
            (axes.sharex if across else axes.sharey)(first)
        painter.scale(axes, rows)
        if index % columns_of(axes) and (across or (figure.same_y and len(figure.y) == 1)):
            axes.tick_params(labelleft=False)
    for axes in grid:
        axes.autoscale(axis="x" if across else "y")
        if figure.y_limits:
            (axes.set_xlim if across else axes.set_ylim)(figure.y_limits)
    title_axes(canvas, grid, "x" if across else "y", labels)
    if not across:
        title_axes(canvas, grid, "x", [measures.label(painter.x)])
    _legend(canvas, {name: look for name, look in painter.legend.items() if name})


class _Painter:
    """Draws the panels of one figure, and notes in `legend` what it drew.

    If x holds text, the figure lies `across`: each value of x has a row, at its entry of `places`.
    """

    def __init__(self, measures: Measures, plot: Plot) -> None:
        figure, points = plot.figure, plot.points
        self.measures, self.baselines = measures, plot.baselines
        self.x = figure.x or measures.size
        self.across = not numeric(points["_x"])
        self.places = {key: i for i, (key,) in enumerate(groups(points, ["_x"]))}
        possible = {
            "log_x": figure.log_x and not self.across,
            "log_y": figure.log_y and points["_value"].between(0, HUGE, "right").any(),
        }
        self.figure = figure.model_copy(update=possible)
        self.dashed = [figure.dashes] if figure.dashes else []
        self.looks = _looks(measures, figure, points)
        names = [level.curve["series"] for level in plot.baselines]
        self.levels = _levels(measures, names, self.looks)
        self.dashes = {
            key: {"ls": DASHES[i % len(DASHES)]}
            for i, key in enumerate(groups(points, self.dashed))
        }
        self.legend: dict[str, Look] = {}
        several = len(self.looks) > 1 or self.baselines
        if several and not set(figure.colour) <= {self.x, *figure.panels}:
            for key, look in self.looks.items():
                self.legend[measures.name(figure.colour, key)] = look
        for key, look in self.dashes.items() if len(self.dashes) > 1 else ():
            self.legend[measures.name(self.dashed, key)] = look | {"color": FAINT}
        if figure.extremes:
            self.legend["worst and best seed"] = EXTREMES | {"color": FAINT}

    def panel(self, axes: Axes, rows: pd.DataFrame) -> None:
        figure = self.figure
        if figure.log_x:
            axes.set_xscale("log")
        if figure.log_y:
            (axes.set_xscale if self.across else axes.set_yscale)("log")
        if self.across:
            rows = rows.assign(_x=rows["_x"].astype(object).map(self.places))
        coloured = list(split(rows, figure.colour))
        for i, (colour, part) in enumerate(coloured):
            # Colours share the room round each x, unless each has an x of its own.
            width, offset = 0.75, 0.0
            if figure.colour != [self.x]:
                width = 0.75 / len(coloured)
                offset = width * (i + 0.5) - 0.375
            for dash, line in split(part, self.dashed):
                look = self.looks[colour] | self.dashes[dash]
                if figure.kind == "lines":
                    self._lines(axes, line, look)
                else:
                    self._curve(axes, line, look, offset, 0.9 * width)
                self._infinities(axes, line, look)
        for curve, metric, level in self.baselines:
            if _belongs(curve | {"metric": metric}, rows) and abs(level.value) <= HUGE:
                look = self.levels[curve["series"]]
                (axes.axvline if self.across else axes.axhline)(level.value, **look)
                self.legend[self.measures.word(curve["series"])] = look
        for mark in figure.marks:
            with suppress(NoData):
                select(rows, mark.where)
                self._mark(axes, mark)

    def scale(self, axes: Axes, rows: pd.DataFrame) -> None:
        for axis in (axes.xaxis, axes.yaxis):
            whole = axis is axes.xaxis and not self.across and (rows["_x"] % 1 == 0).all()
            axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=bool(whole)))
            format_ticks(axis)
        if self.across:
            names = [wrapped(self.measures.word(key), 26) for key in self.places]
            axes.set_yticks(range(len(names)), names)
            axes.set_ylim(len(names) - 0.5, -0.5)
        elif self.figure.x_limits:
            axes.set_xlim(self.figure.x_limits)
        if self.figure.equal:
            axes.set_aspect("equal", adjustable="box")

    def _plot(self, axes: Axes, x: Any, y: Any, **look: Any) -> None:
        axes.plot(*((_drawable(y), x) if self.across else (x, _drawable(y))), **look)

    def _curve(
        self, axes: Axes, points: pd.DataFrame, look: Look, offset: float, width: float
    ) -> None:
        """One curve. Its seeds take up `width` of the gap between two x, round `offset`."""
        figure, colour = self.figure, look["color"]
        x, value, low, high = (points[c].to_numpy(float) for c in ("_x", "_value", "_low", "_high"))
        order = np.argsort(x, stable=True)
        x, value, low, high = x[order], value[order], low[order], high[order]
        scores = points["_scores"].to_numpy()[order]
        seeds, seeds_x = np.concatenate(list(scores)), np.repeat(x, list(map(len, scores)))
        if figure.log_y:  # An end near zero would stretch the axis; zero itself runs off its foot.
            value = np.where(value <= 0, np.nan, value)
            low = np.where(low < seeds[seeds > 0].min(initial=np.inf) / 2, 0, low)
        if figure.seeds and len(seeds):
            gaps = np.diff(np.unique(np.log(x) if figure.log_x else x))
            gap = gaps.min() if len(gaps) else 1.0
            shift = gap * (offset + width * _swarm(seeds_x, seeds, figure.log_y))
            # Dots are very short strokes of one line: as markers they would fill most of the file.
            shifts = shift[:, None] + [0, 1e-9 * gap, np.nan]
            at = seeds_x[:, None] * np.exp(shifts) if figure.log_x else seeds_x[:, None] + shifts
            heights = np.repeat(np.where(figure.log_y & (seeds <= 0), np.nan, seeds), 3)
            dots = {"color": colour, "lw": 2.4, "alpha": 0.5, "zorder": 2, "snap": False}
            self._plot(axes, at.ravel(), heights, **dots)
        if figure.extremes:
            ends = [(s.min(), s.max()) if len(s) else (np.nan, np.nan) for s in scores]
            self._plot(axes, x, np.array(ends), color=colour, **EXTREMES)
        low, high = _drawable(low), _drawable(high)
        if self.across:
            axes.hlines(x + offset, low, high, color=colour, lw=2, zorder=3)
            dot = {"ls": "", "ms": 7, "mec": PAPER, "zorder": 4}
            self._plot(axes, x + offset, value, **look | dot)
            return
        if len(x) > 1:
            shade = min(0.18, 0.7 * width)  # Many bands together must not hide the lines.
            axes.fill_between(x, low, high, color=colour, alpha=shade, lw=0)
        else:
            axes.vlines(x, low, high, color=colour)
        self._plot(axes, x, value, **look | _markers(len(x) <= 25) | {"zorder": 3})

    def _lines(self, axes: Axes, rows: pd.DataFrame, look: Look) -> None:
        """The rows in their order, a line for each curve, size, seed and metric."""
        keys = (*self.measures.curve_keys, self.measures.size, "seed", "metric")
        x, y = _drawable(rows["_x"]), _drawable(rows["_value"])
        for line in groups(rows, [key for key in keys if key != self.x]).values():
            axes.plot(x[line], y[line], **look | _markers(len(line) <= 12), lw=1.4)

    def _infinities(self, axes: Axes, points: pd.DataFrame, look: Look) -> None:
        """A cross on the edge of the panel for each value that no axis could hold."""
        values = points["_value"].to_numpy()
        if (off := np.abs(values) > HUGE).any():
            edge = axes.get_yaxis_transform() if self.across else axes.get_xaxis_transform()
            cross: Look = {"color": look["color"], "ls": "", "marker": "X"}
            x, side = points["_x"].to_numpy()[off], (values[off] > 0) * 1.0
            self._plot(axes, x, side, **cross, transform=edge, clip_on=False)
            self.legend["infinite"] = cross | {"color": FAINT}

    def _mark(self, axes: Axes, mark: Mark) -> None:
        """A value to compare with: a star at a point, or a dotted line."""
        x = self.places.get(mark.x) if self.across else mark.x
        if isinstance(x, str) or (x is None) != (mark.x is None):
            return  # The figure has no such x.
        first, second = (mark.y, x) if self.across else (x, mark.y)
        look: Look = {"color": INK, "lw": 1, "ls": (0, (4, 3))}
        if first is not None and second is not None:
            look = {"color": INK, "ls": "", "marker": "*", "ms": 12, "mec": PAPER, "mew": 0.6}
            axes.plot(first, second, **look, zorder=5, clip_on=False)
        elif first is not None:
            axes.axvline(first, **look)
        elif second is not None:
            axes.axhline(second, **look)
        self.legend[mark.label] = look


def _belongs(level: dict[str, Any], panel: pd.DataFrame) -> bool:
    """Whether a panel shows the metric and the swept settings that a baseline's level is for."""
    shown = [c for c in level if c != "series" and c in panel and panel[c].notna().any()]
    return all((panel[column] == level[column]).any() for column in shown)


def _levels(measures: Measures, names: Sequence[str], curves: dict[Any, Look]) -> dict[str, Look]:
    """The look of each baseline: that of its series, unless a curve has taken the colour."""
    taken = [look["color"] for look in curves.values()]
    looks = {}
    for name in dict.fromkeys(names):
        look = _look_of_series(measures, name) | BASELINE
        if look["color"] in taken:
            look["color"] = next((colour for colour in PALETTE if colour not in taken), INK)
        taken.append(look["color"])
        looks[name] = look
    return looks


def _looks(measures: Measures, figure: Figure, points: pd.DataFrame) -> dict[tuple, Look]:
    """The colour and marker of each value of `colour`. A series has its own in every figure."""
    keys = list(groups(points, figure.colour))
    if figure.colour == ["series"]:
        return {key: _look_of_series(measures, key[0]) for key in keys}
    if len(figure.colour) == 1 and numeric(points[figure.colour[0]]) and len(keys) > 2:
        shades = mpl.colormaps["viridis"](np.linspace(0.88, 0.15, len(keys)))
        return {k: {"color": tuple(c), "marker": "o"} for k, c in zip(keys, shades, strict=True)}
    return {key: _look(place) for place, key in enumerate(keys)}


def _look_of_series(measures: Measures, series: str) -> Look:
    return _look(measures.frame["series"].cat.categories.get_loc(series))


def _look(place: int) -> Look:
    return {"color": PALETTE[place % len(PALETTE)], "marker": MARKERS[place % len(MARKERS)]}


def _markers(shown: bool) -> Look:
    return {"ms": 4} if shown else {"marker": ""}


def _legend(canvas: Canvas, looks: dict[str, Look]) -> None:
    if not looks:
        return
    letters = int(1.1 * LETTERS_PER_INCH * canvas.get_figwidth())  # Its type is smaller.
    longest = max(len(markup.plain(name)) for name in looks)
    lines = ceil(len(looks) / max(1, letters // (longest + 6)))
    handles = [Line2D([], [], **look) for look in looks.values()]
    names = [wrapped(name, letters - 6) for name in looks]
    canvas.legend(handles, names, loc="outside upper left", ncols=ceil(len(names) / lines))
    canvas.set_figheight(canvas.get_figheight() + 0.2 * lines)


def _swarm(x: np.ndarray, values: np.ndarray, log: bool) -> np.ndarray:
    """Offsets within a half either way that set close values side by side, so crowds look wide."""
    with np.errstate(all="ignore"):
        heights = pd.Series(_drawable(np.log(values) if log else values))
    bins = (50 * (heights - heights.min()) / (heights.max() - heights.min())).fillna(0).round()
    crowds = bins.groupby([x, bins])
    sizes = crowds.transform("size").to_numpy()
    return (crowds.cumcount().to_numpy() - (sizes - 1) / 2) / max(sizes.max(), 10)


def _drawable(values: Any) -> np.ndarray:
    return np.where(np.abs(values) > HUGE, np.nan, values)

"""Curves with their intervals and seeds, and plain lines.

seaborn draws the lines and the dots from the plot's tidy frames. The intervals are those of the
tables, which it cannot compute, so they are shaded from the same frames.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import cycle
from math import ceil
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D

from . import markup
from .kinds import Plot
from .measures import Measures
from .selecting import NoData, groups, numeric, select, split
from .spec import Mark
from .style import (
    HUGE,
    axis_title,
    columns_of,
    format_ticks,
    ink,
    letters,
    linear_below,
    quantity,
    title_axes,
    wrapped,
)

# Curves that coincide still show through each other, as their dashes and open markers differ.
MARKERS = "os^Dv<P>"
DASHES = [(), (4, 1.5), (1, 1.5), (5, 1.5, 1, 1.5), (2, 3), (8, 2), (1, 3.5)]
MOST_MARKERS = 25  # A curve with more points is drawn without markers.
SPREAD = 0.75  # The share of the gap between two x that the seeds of all curves take up.


def draw_curves(measures: Measures, plot: Plot, canvas: Canvas) -> None:
    _Painter(measures, plot, canvas).paint(_Painter.curves)


def draw_lines(measures: Measures, plot: Plot, canvas: Canvas) -> None:
    _Painter(measures, plot, canvas).paint(_Painter.lines)


class _Painter:
    """Draws the panels of one figure, and notes in `legend` what it drew.

    Each pair of a colour and a kind of dash is a `_look`, by which seaborn tells the curves apart.
    If x holds text, the figure lies `across`: each value of x has a row, at its entry of `places`.
    """

    def __init__(self, measures: Measures, plot: Plot, canvas: Canvas) -> None:
        self.measures, self.plot, self.canvas = measures, plot, canvas
        self.figure = figure = plot.figure
        self.x = figure.x or measures.size
        self.across = not numeric(plot.points["_x"])
        self.places = {key: i for i, (key,) in enumerate(groups(plot.points, ["_x"]))}
        self.legend: dict[str, dict[str, Any]] = {}
        self.looks: list[dict[str, Any]] = []
        self.numbers = pd.Series(0, plot.points.index)
        colours, dashed = self._colours(), [figure.dashes] if figure.dashes else []
        dashes = dict(zip(groups(plot.points, dashed), cycle(DASHES), strict=False))
        several = len(colours) > 1 or plot.baselines
        named = several and not set(figure.colour) <= {self.x, *figure.panels}
        for key, rows in groups(plot.points, [*figure.colour, *dashed]).items():
            colour, dash = key[: len(figure.colour)], key[len(figure.colour) :]
            look = colours[colour]
            if dashed or figure.kind == "lines" or not named:
                look = look | {"dashes": ()}
            if named:
                self.legend[measures.name(figure.colour, colour)] = look
            self.numbers.iloc[rows] = len(self.looks)
            self.looks.append(look | {"dashes": dashes[dash]} if dashed else look)
        for key, pattern in dashes.items() if len(dashes) > 1 else ():
            self.legend[measures.name(dashed, key)] = {"color": ink(), "dashes": pattern}

    def _colours(self) -> dict[tuple, dict[str, Any]]:
        """The look of each value of `colour`. A series has the same one in every figure."""
        colour, points = self.figure.colour, self.plot.points
        keys = list(groups(points, colour))
        if colour == ["series"]:
            return {key: _look(self.measures.record.series.index(key[0])) for key in keys}
        if len(colour) == 1 and numeric(points[colour[0]]) and len(keys) > 2:
            shades = sns.color_palette(mpl.rcParams["image.cmap"], len(keys))
            return {key: _look(i) | {"color": shades[i]} for i, key in enumerate(keys)}
        return {key: _look(place) for place, key in enumerate(keys)}

    def paint(self, draw: Callable[["_Painter", Axes, pd.DataFrame], None]) -> None:
        """Fill each panel with `draw`, and add the axes, the marks and the legend."""
        figure, grid = self.figure, self.canvas.axes
        along, up = "yx" if self.across else "xy"
        metrics = [tuple(rows["metric"].unique()) for _, rows in self.plot.panels]
        for axes, (_, rows), shown in zip(grid, self.plot.panels, metrics, strict=True):
            alike = [i for i, other in enumerate(metrics) if other == shown and figure.same_y]
            if figure.log_x and not self.across:
                _logarithmic(axes, "x", rows["_x"].to_numpy(float))
            if figure.log_y:
                sharing = pd.concat([rows, *(self.plot.panels[i][1] for i in alike)])
                seeds = sharing.get("_scores", ()) if figure.seeds or figure.extremes else ()
                _logarithmic(axes, up, np.concatenate([sharing["_value"], *seeds]))
            if alike and axes is not grid[alike[0]]:
                getattr(axes, f"share{up}")(grid[alike[0]])
            axes.set(xlabel=" ", ylabel=" ")  # Or seaborn lays out the ticks to decide on titles.
            x = rows["_x"].astype(object).map(self.places) if self.across else rows["_x"]
            rows = rows.assign(_x=x.astype(float), _look=self.numbers[rows.index])
            draw(self, axes, rows)
            self._references(axes, rows)
        for index, (axes, (_, rows)) in enumerate(zip(grid, self.plot.panels, strict=True)):
            self._frame(axes, rows)
            if index % columns_of(axes) and (self.across or (figure.same_y and len(figure.y) == 1)):
                axes.tick_params(labelleft=False)
        title_axes(self.canvas, grid, up, [quantity(self.measures, figure, m) for m in metrics])
        title = "" if self.across else axis_title(self.measures, self.x)
        title_axes(self.canvas, grid, along, [title] * len(grid))
        _legend(self.canvas, {name: look for name, look in self.legend.items() if name})

    def curves(self, axes: Axes, rows: pd.DataFrame) -> None:
        """Each curve's statistic, with its interval and whatever is asked for of its seeds."""
        rows = rows.sort_values(["_look", "_x"])
        # Colours share the room round each x, unless each has an x of its own.
        lanes = rows["_look"].rank(method="dense") - 1
        lanes *= self.figure.colour != [self.x]
        width = SPREAD / (lanes.max() + 1)
        rows["_lane"] = width * (lanes + 0.5) - SPREAD / 2
        if self.figure.seeds:
            self._seeds(axes, rows, 0.9 * width)
        if self.figure.extremes:
            seeds = rows["_scores"].explode().astype(float).groupby(level=0)
            ends = pd.concat([rows.assign(_value=seeds.min()), rows.assign(_value=seeds.max())])
            thin = {"lw": 0.7 * mpl.rcParams["lines.linewidth"], "ls": ":"}
            self._draw(axes, ends, np.repeat([0, 1], len(rows)), **thin)
            self.legend["worst and best seed"] = thin | {"color": ink()}
        if self.across:
            rows["_x"] += rows["_lane"]
        for (number,), curve in split(rows, ["_look"]):
            x, low, high = (_drawable(curve[column]) for column in ("_x", "_low", "_high"))
            colour = self.looks[number]["color"]
            if self.figure.log_y:  # An end near zero would stretch the axis. It runs off its foot.
                least = curve["_scores"].explode().min()
                low = np.where(low < least / 2, np.minimum(low, 0), low)
            if self.across or len(x) == 1:
                (axes.hlines if self.across else axes.vlines)(x, low, high, color=colour, zorder=3)
            else:  # Many bands together must not hide the lines.
                axes.fill_between(x, low, high, color=colour, alpha=min(0.18, 0.7 * width), lw=0)
        self._styled(axes, rows, rows["_x"].nunique() <= MOST_MARKERS or self.across)

    def lines(self, axes: Axes, rows: pd.DataFrame) -> None:
        """The rows in their order, a line for each curve, size, seed and metric."""
        keys = (*self.measures.curve_keys, self.measures.size, "seed", "metric", "_look")
        lines = list(groups(rows, [key for key in keys if key != self.x]).values())
        lengths = list(map(len, lines))
        rows = rows.take(np.concatenate(lines))
        self._styled(axes, rows, max(lengths) <= 12, np.repeat(range(len(lines)), lengths))

    def _styled(self, axes: Axes, rows: pd.DataFrame, marked: bool, lines: Any = 0) -> None:
        markers, dashes = (
            {number: look[key] for number, look in enumerate(self.looks)}
            for key in ("marker", "dashes")
        )
        look: dict = {"dashes": dashes, "mfc": "none", "mew": 1.1}
        if self.across:  # Each marker must stand out from the dots of its seeds.
            size, paper = 1.5 * mpl.rcParams["lines.markersize"], mpl.rcParams["axes.facecolor"]
            look = {"dashes": False, "ls": "", "ms": size, "mec": paper}
        self._draw(axes, rows, lines, **look, style="_look", markers=marked and markers, zorder=4)
        for name, entry in self.legend.items() if not marked else ():
            self.legend[name] = entry | {"marker": ""} if "dashes" in entry else entry

    def _draw(self, axes: Axes, rows: pd.DataFrame, lines: Any = 0, **look: Any) -> None:
        """Rows as lines that break where there is no value, each in the colour of its `_look`."""
        values = _drawable(rows["_value"])
        tidy = {"_x": rows["_x"].to_numpy(), "_look": rows["_look"].to_numpy(), "_value": values}
        rows = pd.DataFrame(tidy | {"_line": lines + np.isnan(values).cumsum()})
        x, y = ("_value", "_x") if self.across else ("_x", "_value")
        palette = {number: each["color"] for number, each in enumerate(self.looks)}
        if not np.isnan(values).all():
            look = {"estimator": None, "sort": False, "legend": False, "mec": "auto"} | look
            sns.lineplot(
                rows, x=x, y=y, hue="_look", units="_line", palette=palette, ax=axes, **look
            )

    def _seeds(self, axes: Axes, rows: pd.DataFrame, width: float) -> None:
        """A dot for each seed. Close ones stand side by side, so that a crowd looks wide."""
        dots = rows[["_x", "_look", "_lane", "_scores"]].explode("_scores", ignore_index=True)
        dots["_value"] = _drawable(dots["_scores"].astype(float))
        along, up = (axes.yaxis, axes.xaxis) if self.across else (axes.xaxis, axes.yaxis)
        x = along.get_transform().transform(dots["_x"].to_numpy())
        heights = pd.Series(up.get_transform().transform(dots["_value"].to_numpy()))
        bins = (50 * (heights - heights.min()) / (heights.max() - heights.min())).fillna(0).round()
        crowds = bins.groupby([dots["_look"], x, bins])
        sizes = crowds.transform("size")
        offsets = (crowds.cumcount() - (sizes - 1) / 2) / max(sizes.max(), 10)
        gap = min(np.diff(np.unique(x)), default=1.0)
        moved = x + gap * (dots["_lane"] + width * offsets).to_numpy()
        dots["_x"] = along.get_transform().inverted().transform(moved)
        size = 0.55 * mpl.rcParams["lines.markersize"]
        self._draw(axes, dots.dropna(), ls="", marker="o", ms=size, mew=0, alpha=0.45)

    def _references(self, axes: Axes, rows: pd.DataFrame) -> None:
        """The baselines and the marks that belong in a panel, and its infinite values."""
        levels = [level for level in self.plot.baselines if _belongs(level, rows)]
        names = list(dict.fromkeys(level["series"] for level in self.plot.baselines))
        for level in levels:
            place = self.measures.record.series.index(level["series"])
            if self.figure.colour != ["series"]:  # Its own colour may be taken.
                place = len(self.looks) + names.index(level["series"])
            look: dict = _look(place) | {"marker": ""}
            name = self.measures.word(level["series"])
            if abs(level["_value"]) <= HUGE:
                (axes.axvline if self.across else axes.axhline)(level["_value"], **look)
            else:
                name += " (not finite, so not drawn)"
            self.legend[name] = look
        for mark in self.figure.marks:
            with suppress(NoData):
                select(rows, mark.where)
                self._mark(axes, mark)
        # No axis could hold these, so each is a cross on the edge of the panel.
        for (number,), off in split(rows[rows["_value"].abs() > HUGE], ["_look"]):
            cross: dict = {"color": self.looks[number]["color"], "ls": "", "marker": "X"}
            edge = axes.get_yaxis_transform() if self.across else axes.get_xaxis_transform()
            at = [off["_x"], (off["_value"] > 0) * 1.0][:: -1 if self.across else 1]
            axes.plot(*at, **cross, transform=edge, clip_on=False)
            self.legend["infinite"] = cross | {"color": ink()}

    def _mark(self, axes: Axes, mark: Mark) -> None:
        """A value to compare with: a star at a point, or a thin line."""
        x = self.places.get(mark.x) if self.across else mark.x
        if isinstance(x, str) or (x is None) != (mark.x is None):
            return  # The figure has no such x.
        first, second = (mark.y, x) if self.across else (x, mark.y)
        look: dict = {"color": ink(), "lw": 0.6 * mpl.rcParams["lines.linewidth"], "ls": "--"}
        if first is not None and second is not None:
            size = 1.8 * mpl.rcParams["lines.markersize"]
            look = {"color": ink(), "ls": "", "marker": "*", "ms": size, "mew": 0}
            axes.plot(first, second, **look, zorder=5, clip_on=False)
        elif first is not None:
            axes.axvline(first, **look)
        elif second is not None:
            axes.axhline(second, **look)
        self.legend[mark.label] = look

    def _frame(self, axes: Axes, rows: pd.DataFrame) -> None:
        """The limits and the ticks of a panel."""
        figure, inches = self.figure, self.canvas.get_figwidth() / columns_of(axes)
        if self.across:
            inches *= 0.75
            room = min(26, letters(0.45 * self.canvas.get_figwidth(), "ytick.labelsize"))
            names = [wrapped(self.measures.word(key), room) for key in self.places]
            axes.set_yticks(range(len(names)), names)
            axes.set_ylim(len(names) - 0.5, -0.5)
        elif figure.x_limits:
            axes.set_xlim(figure.x_limits)
        if figure.y_limits:
            (axes.set_xlim if self.across else axes.set_ylim)(figure.y_limits)
        whole = not self.across and bool((rows["_x"] % 1 == 0).all())
        beside = 12  # The letters that the other axis takes up.
        format_ticks(axes.xaxis, whole, letters(inches, "xtick.labelsize") - beside)
        if not self.across:
            format_ticks(axes.yaxis)
        if figure.equal:
            axes.set_aspect("equal", adjustable="box")


def _logarithmic(axes: Axes, axis: str, values: np.ndarray) -> None:
    """Make an axis logarithmic. If some of its values are 0 or less, it is linear near 0."""
    if linear := linear_below(values):
        getattr(axes, f"set_{axis}scale")("symlog", linthresh=linear)
        return
    getattr(axes, f"set_{axis}scale")("log")
    # Matplotlib cannot find limits for a single value, so the axis is given two that lie round it.
    least = np.nanmin(values)
    axes.update_datalim([[least / 1.01] * 2, [least * 1.01] * 2], axis == "x", axis == "y")


def _belongs(level: dict[str, Any], panel: pd.DataFrame) -> bool:
    """Whether a panel shows the metric and the swept settings that a baseline's level is for."""
    keys = [key for key in level if key != "series" and not key.startswith("_")]
    shown = [key for key in keys if key in panel and panel[key].notna().any()]
    return all((panel[key] == level[key]).any() for key in shown)


def _look(place: int) -> dict[str, Any]:
    options: dict[str, Sequence] = {"color": sns.color_palette(), "marker": MARKERS}
    options["dashes"] = DASHES
    return {key: values[place % len(values)] for key, values in options.items()}


def _legend(canvas: Canvas, looks: dict[str, dict[str, Any]]) -> None:
    if not looks:
        return
    room = int(letters(canvas.get_figwidth(), "legend.fontsize"))
    handle = 7  # The letters that a sample of the line and the gap to the next entry take up.
    longest = max(len(markup.plain(name)) for name in looks)
    lines = ceil(len(looks) / max(1, room // (longest + handle)))
    open_markers: list = [{"mfc": "none"} if "dashes" in look else {} for look in looks.values()]
    handles = [Line2D([], [], **a | b) for a, b in zip(looks.values(), open_markers, strict=True)]
    names = [wrapped(name, room - handle) for name in looks]
    canvas.legend(handles, names, loc="outside upper left", ncols=ceil(len(names) / lines))
    canvas.set_figheight(canvas.get_figheight() + lines * 2 / letters(1, "legend.fontsize") * 1.3)


def _drawable(values: Any) -> np.ndarray:
    return np.where(np.abs(values) > HUGE, np.nan, values)

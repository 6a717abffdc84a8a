"""Curves with their intervals and seeds, and plain lines."""

from collections.abc import Sequence
from contextlib import suppress
from math import ceil
from textwrap import fill
from typing import Any

import matplotlib as mpl
import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ..core.metrics import Metric
from . import text
from .measures import Measures, NoData, select, split, summarise
from .spec import Figure, Mark
from .statistics import difference
from .style import HUGE, INK, PALETTE, columns_of, format_ticks, numeric, quantity, title_axes

MARKERS = "os^Dv<P>"
DASHES = ["-", (0, (3, 1.5)), (0, (1, 1.2)), "-."]


def draw_curves(
    measures: Measures,
    figure: Figure,
    canvas: Canvas,
    data: pd.DataFrame,
    parts: Sequence[tuple[Axes, pd.DataFrame]],
) -> None:
    """Curves or lines, with their axes and legend."""
    x, dashed = figure.x or measures.size, [figure.dashes] if figure.dashes else []
    looks = _looks(measures, figure, data)
    dashes = {k: {"ls": DASHES[i % len(DASHES)]} for i, (k, _) in enumerate(split(data, dashed))}
    legend = {}
    if len(looks) > 1 and not set(figure.colour) <= {x, *figure.panels}:
        legend = {measures.name(figure.colour, key): look for key, look in looks.items()}
    if len(dashes) > 1:
        legend |= {measures.name(dashed, key): {"color": "0.3"} | s for key, s in dashes.items()}
    if figure.extremes:
        legend["worst and best seed"] = {"color": "0.3", "lw": 0.9, "ls": (0, (1, 1.5))}
    across = not numeric(data["_x"])
    logs = {"log_x": not across, "log_y": data["_value"].between(0, HUGE, "right").any()}
    figure = figure.model_copy(update={k: False for k, possible in logs.items() if not possible})
    places = {key: i for i, ((key,), _) in enumerate(split(data, ["_x"]))} if across else {}
    firsts: dict[tuple, Axes] = {}
    labels = []
    for index, (axes, rows) in enumerate(parts):
        axes.set(xscale="log" if figure.log_x else "linear")
        axes.set(**{"xscale" if across else "yscale": "log" if figure.log_y else "linear"})
        rows = rows.assign(_x=rows["_x"].astype(object).map(places)) if across else rows
        coloured = list(split(rows, figure.colour))
        for i, (colour, part) in enumerate(coloured):
            width = 0.75 / len(coloured) if figure.colour != [x] else 0.75
            slot = (width * (i + 0.5) - 0.375 if figure.colour != [x] else 0, 0.9 * width)
            for dash, line in split(part, dashed):
                look = looks[colour] | dashes[dash]
                if figure.kind == "lines":
                    keys = [k for k in (*measures.curve_keys, measures.size, "seed") if k != x]
                    off = _lines(axes, line, look, [*keys, "metric"])
                else:
                    metric = measures.metric(line["metric"].iloc[0], figure)
                    off = _curve(axes, figure, line, metric, look, slot, across)
                if off:
                    legend["infinite"] = {"color": "0.3", "ls": "", "marker": "X"}
        for mark in figure.marks:
            with suppress(NoData):
                select(rows, mark.where)
                at = places.get(mark.x) if across else mark.x
                if not isinstance(at, str) and (at is None) == (mark.x is None):
                    _published(axes, mark, at, across)
                    legend[text.one_line(mark.label)] = _look_of(mark)
        shown = tuple(rows["metric"].unique())
        labels.append(quantity(measures, figure, shown))
        if figure.same_y and (first := firsts.setdefault(shown, axes)) is not axes:
            (axes.sharex if across else axes.sharey)(first)
        _scale(axes, figure, rows, across)
        if across:
            names = [fill(measures.word(key), 32) for key in places]
            axes.set_yticks(range(len(places)), names)
            axes.set_ylim(len(places) - 0.5, -0.5)
        if index % columns_of(axes) and (across or (figure.same_y and len(figure.y) == 1)):
            axes.tick_params(labelleft=False)
    for axes, _ in parts:
        axes.autoscale(axis="x" if across else "y")
        if figure.y_limits:
            (axes.set_xlim if across else axes.set_ylim)(figure.y_limits)
    grid = [axes for axes, _ in parts]
    title_axes(canvas, grid, "x" if across else "y", labels)
    if not across:
        title_axes(canvas, grid, "x", [measures.label(x)])
    if legend := {name: look for name, look in legend.items() if name}:
        columns = max(1, min(len(legend), 84 // (max(map(len, legend)) + 7)))
        lines = ceil(len(legend) / columns)
        handles = [Line2D([], [], **look) for look in legend.values()]
        names = [fill(name, 80) for name in legend]
        canvas.legend(handles, names, loc="outside upper center", ncols=ceil(len(names) / lines))
        canvas.set_figheight(canvas.get_figheight() + 0.22 * lines)


def _looks(measures: Measures, figure: Figure, data: pd.DataFrame) -> dict[tuple, dict]:
    """The colour and marker of each value of `colour`. A series has its own in every figure."""
    keys = [key for key, _ in split(data, figure.colour)]
    if len(figure.colour) == 1 and numeric(data[figure.colour[0]]) and len(keys) > 2:
        shades = mpl.colormaps["viridis"](np.linspace(0.85, 0, len(keys)))
        return {k: {"color": tuple(c), "marker": "o"} for k, c in zip(keys, shades, strict=True)}
    places: Sequence[int] = range(len(keys))
    if figure.colour == ["series"]:
        places = [data["series"].cat.categories.get_loc(series) for (series,) in keys]
    return {
        key: {"color": PALETTE[i % len(PALETTE)], "marker": MARKERS[i % len(MARKERS)]}
        for key, i in zip(keys, places, strict=True)
    }


def _scale(axes: Axes, figure: Figure, rows: pd.DataFrame, across: bool) -> None:
    for axis in (axes.xaxis, axes.yaxis):
        whole = axis is axes.xaxis and not across and (rows["_x"] % 1 == 0).all()
        axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=bool(whole)))
        format_ticks(axis)
    if figure.x_limits and not across:
        axes.set_xlim(figure.x_limits)
    if figure.equal:
        axes.set_aspect("equal", adjustable="box")


def _curve(
    axes: Axes,
    figure: Figure,
    scores: pd.DataFrame,
    metric: Metric,
    look: dict,
    room: tuple[float, float],
    across: bool,
) -> bool:
    """One curve, with its seeds in `room` (offset, width). True if it leaves the scale."""
    slot, width = room
    shade = min(0.18, 0.7 * width)  # Many bands together must not hide the lines.
    groups = [(x, rows) for (x,), rows in split(scores, ["_x"])]
    x = np.array([x for x, _ in groups], dtype=float)
    value, low, high, _ = np.array([summarise(r, figure.statistic, metric) for _, r in groups]).T
    value = np.where(figure.log_y & (value <= 0), np.nan, value)
    colour = look["color"]
    seeds = scores["_value"].to_numpy()
    if "_baseline" in scores:
        seeds = difference(seeds, scores["_baseline"].to_numpy())
    if figure.log_y:  # An end near zero would stretch the axis; zero itself runs off its foot.
        low = np.where(low < seeds[seeds > 0].min(initial=np.inf) / 2, 0, low)

    def plot(x: Any, y: Any, **style: Any) -> None:
        axes.plot(*((_drawable(y), x) if across else (x, _drawable(y))), **style)

    if figure.seeds:
        scale = np.log if figure.log_x else np.asarray
        gap = np.diff(scale(x)).min() if len(x) > 1 else 1.0
        shift = gap * (slot + width * _swarm(scores["_x"], seeds, figure.log_y))
        spread = scores["_x"] * np.exp(shift) if figure.log_x else scores["_x"] + shift
        plot(spread, seeds, color=colour, ls="", marker="o", ms=2.6, mew=0, alpha=0.45, zorder=2)
    if figure.extremes:
        ends = pd.Series(seeds).groupby(scores["_x"].to_numpy()).agg(["min", "max"]).to_numpy()
        plot(x, ends, color=colour, lw=0.9, ls=(0, (1, 1.5)))
    if across:
        axes.hlines(x + slot, _drawable(low), _drawable(high), color=colour, lw=2, zorder=3)
        plot(x + slot, value, **look | {"ls": "", "ms": 7, "mec": "white", "zorder": 4})
    else:
        if len(x) > 1:
            axes.fill_between(x, _drawable(low), _drawable(high), color=colour, alpha=shade, lw=0)
        else:
            axes.vlines(x, _drawable(low), _drawable(high), color=colour)
        plot(x, value, **look | {"ms": 4 if len(x) <= 25 else 0, "zorder": 3})
    off = np.abs(value) > HUGE
    edge = axes.get_yaxis_transform() if across else axes.get_xaxis_transform()
    if off.any():
        side = (value[off] > 0) * 1.0
        plot(x[off], side, color=colour, ls="", marker="X", transform=edge, clip_on=False)
    return bool(off.any())


def _swarm(x: pd.Series, values: np.ndarray, log: bool) -> np.ndarray:
    """Offsets within a half either way that set close values side by side, so crowds look wide."""
    with np.errstate(all="ignore"):
        heights = pd.Series(_drawable(np.log(values) if log else values))
    bins = (50 * (heights - heights.min()) / (heights.max() - heights.min())).fillna(0).round()
    crowds = bins.groupby([x.to_numpy(), bins])
    sizes = crowds.transform("size").to_numpy()
    return (crowds.cumcount().to_numpy() - (sizes - 1) / 2) / max(sizes.max(), 10)


def _lines(axes: Axes, rows: pd.DataFrame, look: dict, keys: list[str]) -> bool:
    """The rows in their order, a line for each value of `keys`. True if one leaves the scale."""
    for _, line in split(rows, keys):
        points = _drawable(line["_x"]), _drawable(line["_value"])
        axes.plot(*points, **look, ms=4 if len(line) <= 12 else 0, lw=1.4)
    off = rows[rows["_value"].abs() > HUGE]
    if len(off):
        place: dict = {"transform": axes.get_xaxis_transform(), "clip_on": False}
        axes.plot(off["_x"], (off["_value"] > 0) * 1.0, "X", color=look["color"], **place)
    return bool(len(off))


def _published(axes: Axes, mark: Mark, x: Any, across: bool) -> None:
    """A value to compare with: a star at a point, or a dotted line."""
    point = (mark.y, x) if across else (x, mark.y)
    if None not in point:
        axes.plot(*point, **_look_of(mark), zorder=5, clip_on=False)
    elif point[0] is not None:
        axes.axvline(point[0], **_look_of(mark))
    elif point[1] is not None:
        axes.axhline(point[1], **_look_of(mark))


def _look_of(mark: Mark) -> dict:
    """How a mark is drawn, in a panel and in the legend."""
    if mark.x is None or mark.y is None:
        return {"color": INK, "lw": 1, "ls": (0, (4, 3))}
    return {"color": INK, "ls": "", "marker": "*", "ms": 12, "mec": "white", "mew": 0.6}


def _drawable(values: Any) -> np.ndarray:
    return np.where(np.abs(values) > HUGE, np.nan, values)

"""A declared figure as a picture: its data, its panels, its caption and its files."""

from collections.abc import Iterator, Sequence
from io import BytesIO
from textwrap import fill
from typing import Any

import matplotlib as mpl
import matplotlib.style
import pandas as pd

from .blocks import Picture
from .curves import draw_curves
from .heatmaps import draw_heatmaps
from .measures import STATISTICS, Measures, NoData, split
from .spec import Figure
from .style import STYLE, blank, columns_of, numeric, png

MOST_PANELS = 30


def defaults(measures: Measures) -> Iterator[Figure]:
    """Learning curves of the headline metrics, and a figure for each series with a sweep."""
    curves, size = measures.record.curves, measures.size
    sweeps = {curve.series: list(curve.sweep) for curve in curves}
    if plain := [series for series, swept in sweeps.items() if not swept]:
        one_size = len({s for curve in curves if not curve.sweep for s in curve.sizes}) == 1
        for name in measures.headline:
            common: dict[str, Any] = {"title": measures.label(name), "y": name}
            x = "series" if one_size else size
            yield Figure(**common, where={"series": list(plain)}, x=x, seeds=len(plain) <= 3)
    for series, swept in sweeps.items():
        sizes = {s for curve in curves if curve.series == series for s in curve.sizes}
        for name in measures.headline if swept else []:
            title = f"{measures.label(name)}: {measures.word(series)}"
            common = {"title": title, "where": {"series": series}}
            x, *rest = swept if len(sizes) == 1 else [size, *swept]
            if not rest:
                yield Figure(**common, x=x, y=[name], seeds=True)
            elif x == size:
                yield Figure(**common, y=[name], colour=rest[:1], panels=rest[1:])
            else:
                yield Figure(
                    **common, kind="heatmap", x=x, y=rest[:1], value=[name], panels=rest[1:]
                )


def draw(measures: Measures, figure: Figure, number: int, pdf: bool) -> Picture:
    """Draw a figure. Raises `NoData` if the run has nothing for it."""
    x = figure.x or measures.size
    dashes = [figure.dashes] if figure.dashes else []
    marks = figure.y if figure.kind == "heatmap" else [*figure.colour, *dashes]
    facets = figure.panels
    if len(figure.metrics) > 1 and "metric" not in (*marks, *facets):
        facets = ["metric", *facets]
    by = [column for column in dict.fromkeys([*facets, *marks, x]) if column != "metric"]
    data = _data(measures, figure, by, x)
    parts = list(split(data, facets))
    notes = [figure.caption]
    if figure.kind != "lines" and (seeds := data["seed"].nunique()) > 1:
        notes += [_method(figure, seeds), measures.pooled(figure, by)]
    if len(parts) > MOST_PANELS:
        notes.append(f"Only the first {MOST_PANELS} of {len(parts)} panels are shown.")
        parts = parts[:MOST_PANELS]
    with mpl.style.context(["default", STYLE]):
        canvas, grid = blank(figure, data, len(parts))
        for axes, (key, _) in zip(grid, parts, strict=True):
            named = {
                c: v for c, v in zip(facets, key, strict=True) if c != "metric" or figure.value
            }
            axes.set_title(fill(measures.name(named, named.values()), 84 // columns_of(axes)))
        paint = draw_heatmaps if figure.kind == "heatmap" else draw_curves
        paint(measures, figure, canvas, data, list(zip(grid, (r for _, r in parts), strict=True)))
        files = {"png": png(canvas)}
        if pdf:
            canvas.savefig(buffer := BytesIO(), format="pdf", metadata={"CreationDate": None})
            files["pdf"] = buffer.getvalue()
    return Picture(number, figure.title, " ".join(filter(None, notes)), files)


def _data(measures: Measures, figure: Figure, by: Sequence[str], x: str) -> pd.DataFrame:
    """The rows to draw, with the columns `metric`, `_x` and `_value`."""
    frames = []
    for name in figure.metrics:
        if figure.kind == "lines":
            rows = measures.rows(figure.table, figure.where, [*by, name])
            rows = rows.assign(_value=measures.values(rows, name), _x=measures.values(rows, x))
        else:
            rows = measures.per_seed(figure, name, by)
            rows = rows.assign(_x=rows[x])
        frames.append(rows.assign(metric=name))
    data = pd.concat(frames, ignore_index=True).dropna(subset=["_x"])
    if figure.log_x and numeric(data["_x"]):
        data = data[data["_x"] > 0]
    if figure.kind == "heatmap":
        data = data.dropna(subset=figure.y)
    if data["_value"].isna().all():
        raise NoData(f"there are no values of {', '.join(figure.metrics)} against {x}")
    return data.assign(metric=pd.Categorical(data["metric"], list(dict.fromkeys(figure.metrics))))


def _method(figure: Figure, seeds: int) -> str:
    words = f"{STATISTICS[figure.statistic].capitalize()} over {seeds:,} seeds"
    if figure.kind == "curve" and figure.statistic not in ("min", "max", "lowest_tenth"):
        words += ", with its 95% interval"
    return words + ("; each dot is one seed." if figure.seeds else ".")

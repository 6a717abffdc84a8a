"""A declared figure as a picture: its points, its panels and its caption. `drawing` draws it."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..run_directory import NORMALISED, TASK
from .blocks import Picture
from .measures import STATISTICS, Measures
from .plot import Level, Plot
from .selecting import NoData, numeric, split
from .spec import Figure, Selection
from .statistics import WITHOUT_INTERVAL, Summary

MOST_PANELS = 30
ESTIMATE = ["_value", "_low", "_high", "_seeds"]


def defaults(measures: Measures) -> Iterator[Figure]:
    """The figures of a suite that declares none. Each task has panels of its own."""
    for figure in _of_one_task(measures):
        apart = {"panels": [TASK, *figure.panels], "same_y": figure.metrics == [NORMALISED]}
        yield figure.model_copy(update=apart) if TASK in measures.record.swept else figure


def _of_one_task(measures: Measures) -> Iterator[Figure]:
    """Learning curves of the headline metrics, and a figure for each series with a sweep."""
    curves, size = measures.record.curves, measures.size
    sweeps = {curve.series: [path for path in curve.sweep if path != TASK] for curve in curves}
    if plain := [series for series, swept in sweeps.items() if not swept]:
        one_size = len({s for curve in curves if curve.series in plain for s in curve.sizes}) == 1
        for name in measures.headline:
            common: dict[str, Any] = {"y": name, "where": {"series": plain}}
            title, few = measures.label(name), len(plain) <= 3
            if measures.rounds:
                panels = [] if one_size else [size]
                yield Figure(**common, title=f"{title} by round", x="round", panels=panels)
            x = "series" if one_size else size
            yield Figure(**common, title=title, x=x, seeds=few)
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


def picture(measures: Measures, figure: Figure, number: int) -> Picture:
    """A figure, ready to be drawn. Raises `NoData` if the run has nothing for it."""
    x = figure.x or measures.size
    dashes = [figure.dashes] if figure.dashes else []
    marks = figure.y if figure.kind == "heatmap" else [*figure.colour, *dashes]
    facets = figure.panels
    if len(figure.metrics) > 1 and "metric" not in (*marks, *facets):
        facets = ["metric", *facets]
    by = [column for column in dict.fromkeys([*facets, *marks, x]) if column != "metric"]
    points = _points(measures, figure, by, x)
    panels = []
    for key, rows in split(points, facets):
        named = {c: v for c, v in zip(facets, key, strict=True) if c != "metric" or figure.value}
        panels.append((measures.name(named, named.values()), rows))
    notes = [figure.caption]
    if figure.kind == "heatmap":
        notes.append(_colour_key(measures, figure))
    if figure.kind != "lines":
        notes += [_method(measures, figure, points["_seeds"].max()), measures.pooled(figure, by)]
    if len(panels) > MOST_PANELS:
        notes.append(f"Only the first {MOST_PANELS} of {len(panels)} panels are shown.")
    plot = Plot(figure, points, panels[:MOST_PANELS], _baselines(measures, figure, x))
    return of_plot(measures, plot, by, " ".join(filter(None, notes)), number)


def of_plot(
    measures: Measures, plot: Plot, by: Sequence[str], caption: str, number: int
) -> Picture:
    """The picture of points that the columns `by` tell apart."""
    draw = partial(_draw, measures, plot)
    return Picture(number, plot.figure.title, caption, draw, _data(plot, by))


def _draw(measures: Measures, plot: Plot, suffixes: Collection[str]) -> dict[str, bytes]:
    from . import drawing  # Matplotlib takes longer to import than a small run takes.

    return drawing.draw(measures, plot, suffixes)


def _points(measures: Measures, figure: Figure, by: Sequence[str], x: str) -> pd.DataFrame:
    frames = []
    for name in figure.metrics:
        rows = measures.rows(figure, [*by, name])
        if figure.kind == "lines":
            rows = rows.assign(_value=measures.values(rows, name), _x=measures.values(rows, x))
        else:
            scores = measures.scores(figure, name, by)
            estimates = [
                cell.estimate(figure.statistic)
                if figure.kind == "curve"
                else Summary(cell.point(figure.statistic), seeds=len(cell.observed))
                for cell in scores.values()
            ]
            keys = pd.DataFrame(list(scores), columns=by).astype(rows.dtypes[by].to_dict())
            observed = pd.Series([cell.observed for cell in scores.values()], dtype=object)
            rows = keys.join(pd.DataFrame(estimates, columns=ESTIMATE))
            rows = rows.assign(_x=rows[x], _scores=observed)
        frames.append(rows.assign(metric=name))
    points = pd.concat(frames, ignore_index=True).dropna(subset=["_x"])
    if figure.baselines and "series" in points:
        points = points[~points["series"].isin(figure.baselines)]
    if figure.log_x and numeric(points["_x"]):
        points = points[points["_x"] > 0]
    if figure.kind == "heatmap":
        points = points.dropna(subset=figure.y)
    if points["_value"].isna().all():
        raise NoData(f"there are no values of {', '.join(figure.metrics)} against {x}")
    if figure.kind == "curve" and points["_x"].nunique() == points["_seeds"].max() == 1:
        raise NoData("with one seed, each curve would be a single point")
    order = list(dict.fromkeys(figure.metrics))
    return points.assign(metric=pd.Categorical(points["metric"], order))


def _baselines(measures: Measures, figure: Figure, x: str) -> list[Level]:
    """A level for each curve of each baseline, so that each domain of a sweep has its own."""
    levels = []
    for series in figure.baselines if figure.kind != "heatmap" else ():
        own = (path for c in measures.record.curves if c.series == series for path in c.sweep)
        by = ["series", *(path for path in dict.fromkeys(own) if path != x)]
        where = {path: figure.where[path] for path in by if path in figure.where}
        selection = Selection(
            where=where | {"series": series}, share=figure.share, interval=figure.interval
        )
        for name in figure.metrics:
            try:
                curves = measures.scores(selection, name, by)
            except NoData:  # The run left that series out.
                continue
            for key, scores in curves.items():
                curve = dict(zip(by, key, strict=True))
                levels.append(Level(curve, name, scores.estimate(figure.statistic)))
    return levels


def _data(plot: Plot, by: Sequence[str]) -> list[Sequence[Any]]:
    """What is drawn, as rows under a header."""
    kinds = {"curve": ESTIMATE, "heatmap": ["_value", "_seeds"], "lines": ["seed", "_value"]}
    columns = list(dict.fromkeys([*by, "metric", *kinds[plot.figure.kind]]))
    rows = plot.points[columns].to_numpy(object).tolist()
    for curve, metric, estimate in plot.baselines:
        row = curve | {"metric": metric} | dict(zip(ESTIMATE, estimate, strict=True))
        rows.append([row.get(column, np.nan) for column in columns])
    return [[column.removeprefix("_") for column in columns], *rows]


def _colour_key(measures: Measures, figure: Figure) -> str:
    labels = figure.y_label or "; ".join(measures.metric(n, figure).label for n in figure.value)
    scale = "darker is higher"
    if figure.centre is not None:
        scale = f"blue is under {figure.centre:g}, and red is over it"
    return f"Colour shows {labels} ({scale}). A blank cell has no data."


def _method(measures: Measures, figure: Figure, seeds: int) -> str:
    if seeds == 1:
        return "One seed."
    words = f"{STATISTICS[figure.statistic].capitalize()} over {seeds:,} seeds"
    if figure.kind == "curve" and figure.statistic not in WITHOUT_INTERVAL:
        words += ", with its 95% interval"
        words += measures.interval(figure) if figure.statistic in ("mean", "iqm") else ""
    return words + ("; each dot is one seed." if figure.seeds else ".")

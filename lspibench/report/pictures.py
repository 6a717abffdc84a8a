"""A declared figure as a picture: its points, its panels and its caption. `drawing` draws it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..run_directory import NORMALISED, TASK
from . import text
from .blocks import Picture
from .kinds import KINDS, Plot, estimates
from .measures import STATISTICS, Measures
from .selecting import NoData, groups, numeric, split
from .spec import Figure
from .statistics import WITHOUT_INTERVAL

MOST_PANELS = 30
CLOSE = 0.01  # Of a panel's height: about the width of a line.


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
    facets = figure.panels
    if len(figure.metrics) > 1 and "metric" not in (*figure.within_panels, *facets):
        facets = ["metric", *facets]
    by = [c for c in dict.fromkeys([*facets, *figure.within_panels, x]) if c != "metric"]
    points = _points(measures, figure, by, x)
    panels = []
    for key, rows in split(points, facets):
        named = {c: v for c, v in zip(facets, key, strict=True) if c != "metric" or figure.value}
        panels.append((measures.name(named, named.values()), rows))
    notes = [figure.caption, *_cautions(figure, points)]
    if figure.kind == "curve" and numeric(points["_x"]):
        found = Counter(n for _, rows in panels for n in _overlaps(measures, figure, rows))
        for names, count in found.items():
            where = f" in {text.count(count, 'panel')}" if count < len(panels) else ""
            notes.append(f"These curves coincide{where}: {names}.")
    if "_seeds" in points:
        notes += [_method(measures, figure, points), measures.pooled(figure, by)]
    if len(panels) > MOST_PANELS:
        notes.append(f"Only the first {MOST_PANELS} of {len(panels)} panels are shown.")
    plot = Plot(figure, points, panels[:MOST_PANELS], list(_baselines(measures, figure, x)))
    return of_plot(measures, plot, by, " ".join(filter(None, notes)), number)


def of_plot(
    measures: Measures, plot: Plot, by: Sequence[str], caption: str, number: int
) -> Picture:
    """The picture of points that the columns `by` tell apart."""
    columns = list(dict.fromkeys([*by, "metric", *KINDS[plot.figure.kind].exported]))
    data = [[column.removeprefix("_") for column in columns]]
    data += plot.points[columns].to_numpy(object).tolist()
    data += [[level.get(column, np.nan) for column in columns] for level in plot.baselines]
    return Picture(number, plot.figure.title, caption, partial(_paint, measures, plot), data)


def _paint(measures: Measures, plot: Plot, width: float | None) -> Any:
    from . import drawing  # A report without figures does not load seaborn.

    return drawing.paint(measures, plot, width)


def _points(measures: Measures, figure: Figure, by: list[str], x: str) -> pd.DataFrame:
    tidy, metrics = KINDS[figure.kind].tidy, list(dict.fromkeys(figure.metrics))
    frames = [tidy(measures, figure, name, by).assign(metric=name) for name in metrics]
    points = pd.concat(frames, ignore_index=True)
    points = points.dropna(subset=[x, *(figure.y if figure.kind == "heatmap" else [])])
    if figure.baselines and "series" in points:
        points = points[~points["series"].isin(figure.baselines)]
    if points["_value"].isna().all():
        raise NoData(f"there are no values of {', '.join(metrics)} against {x}")
    if figure.kind == "curve" and points[x].nunique() == points["_seeds"].max() == 1:
        raise NoData("with one seed, each curve would be a single point")
    return points.assign(_x=points[x], metric=pd.Categorical(points["metric"], metrics))


def _baselines(measures: Measures, figure: Figure, x: str) -> Iterator[dict]:
    """A level for each curve of each baseline, so that each domain of a sweep has its own."""
    for series in figure.baselines:
        own = (path for c in measures.record.curves if c.series == series for path in c.sweep)
        by = ["series", *(path for path in dict.fromkeys(own) if path != x)]
        where = {path: figure.where[path] for path in by if path in figure.where}
        own_rows = {"where": where | {"series": series}, "last": []}
        whole = figure.model_copy(update=own_rows | dict.fromkeys(["table", "versus", "pool"]))
        for name in figure.metrics:
            with suppress(NoData):  # The run left that series out.
                levels = estimates(measures, whole, name, by).assign(metric=name)
                yield from levels.to_dict("records")


def _cautions(figure: Figure, points: pd.DataFrame) -> Iterator[str]:
    """Sentences on how to read the colours, and on any point that is not where one would look."""
    if figure.centre is not None:
        yield f"Blue is under {figure.centre:g}, and red is over it."
    values = np.concatenate(
        [points["_value"], *(points.get("_scores", ()) if figure.seeds else ())]
    )
    if (figure.log_y or figure.log_value) and (values <= 0).any():
        yield "The logarithmic scale is linear near 0, so that 0 has a place on it."
    hidden = points["_value"].isna()
    for column, limits in (("_x", figure.x_limits), ("_value", figure.y_limits)):
        if limits and numeric(points[column]):
            hidden |= ~points[column].between(*sorted(limits))
    if hidden.any():
        number = text.count(hidden.sum(), "point")
        yield f"It leaves out {number} with no value, or beyond the limits of its axes."


def _overlaps(measures: Measures, figure: Figure, panel: pd.DataFrame) -> Iterator[str]:
    """The names of each set of curves in a panel that are too close to be told apart."""
    with np.errstate(all="ignore"):
        heights = np.log(panel["_value"].to_numpy()) if figure.log_y else panel["_value"].to_numpy()
    finite = heights[np.isfinite(heights)]
    close = CLOSE * np.ptp(finite) if len(finite) else 0
    x, by = panel["_x"].to_numpy(), figure.within_panels
    bundles: dict[tuple, list[str]] = {}
    for key, own in groups(panel, by).items():
        alike = (
            other
            for other in bundles
            if np.array_equal(x[own], x[[*other]])
            if np.allclose(heights[own], heights[[*other]], rtol=0, atol=close)
        )
        bundles.setdefault(next(alike, tuple(own)), []).append(measures.name(by, key))
    yield from ("; ".join(names) for names in bundles.values() if names[1:])


def _method(measures: Measures, figure: Figure, points: pd.DataFrame) -> str:
    if points["_seeds"].max() == 1:
        return "One seed."
    seeds = text.seeds(points["_seeds"])
    words = f"{STATISTICS[figure.statistic].capitalize()} over {seeds}"
    if "_low" in KINDS[figure.kind].exported and figure.statistic not in WITHOUT_INTERVAL:
        words += f", with its 95% interval{measures.interval(figure)}"
    return words + ("; each dot is one seed." if figure.seeds else ".")

"""A suite, validated and expanded into curves: each series at each point of its sweep."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from ..common import limits
from ..common.errors import InputError, blaming, nearest
from ..common.text import setting_text
from ..common.validation import Location, dotted, validate
from ..core.metrics import Metric
from ..plugins import loading
from ..plugins.components import as_json
from ..plugins.watching import Inputs, Journal, watch
from ..report.spec import Claim, ReportSpec, check_names
from ..studies import STUDIES
from ..studies.study import Study, Table
from .source import find, flatten, merge, nest, read


class Header(Table):
    """The keys that hold for a whole suite."""

    title: str = ""
    description: str = ""
    study: Any = "control"
    seed: Annotated[int, Field(ge=0)] = 0
    series: dict[str, dict[str, Any]] = Field(default_factory=dict)
    report: ReportSpec = Field(default_factory=ReportSpec)
    claims: list[Claim] = Field(default_factory=list)


class Grid(Table):
    seeds: Annotated[int, Field(ge=1)]
    sizes: Annotated[list[Annotated[int, Field(ge=1, lt=2**63)]], Field(min_length=1)]


class Extent(Table):
    """The keys of a series that say which cells it has."""

    grid: Grid
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)


@dataclass(frozen=True)
class Curve:
    """A series at one point of its sweep.

    `table` is what the suite gave for `study`, and `inputs` is what was read to make it.
    """

    series: str
    sweep: dict[str, Any]
    seeds: int
    sizes: tuple[int, ...]
    table: dict[str, Any]
    study: Study
    inputs: Inputs

    @property
    def cells(self) -> int:
        return self.seeds * len(self.sizes)


@dataclass(frozen=True)
class Suite:
    name: str
    folder: Path
    header: Header
    curves: tuple[Curve, ...]
    journal: Journal


def load(
    source: str | Path | Mapping[str, Any],
    overrides: Mapping[str, Any] | None = None,
    only: Sequence[str] = (),
) -> Suite:
    """Validate a suite. `overrides`, by dotted path, win over every series and sweep."""
    with blaming("suite" if isinstance(source, Mapping) else str(source)):
        if isinstance(source, Mapping):
            return _expand("suite", Path.cwd(), source, nest(overrides or {}), only)
        path = find(source)
        return _expand(path.stem, path.resolve().parent, read(path), nest(overrides or {}), only)


def title(series: str, sweep: Mapping[str, Any]) -> str:
    """How messages name a curve."""
    return ", ".join([f"series {series}", *(f"{key} = {value}" for key, value in sweep.items())])


def label(value: Any) -> Any:
    """A swept value as it stands in results.csv: a number, or text."""
    value = as_json(value)
    if isinstance(value, dict) and "use" in value:
        settings = ", ".join(f"{key}={label(item)}" for key, item in value.items() if key != "use")
        return f"{value['use']}({settings})" if settings else value["use"]
    return value if type(value) in (int, float) else setting_text(value)


def metrics(curves: Sequence[Curve]) -> dict[str, Metric]:
    return {name: metric for curve in curves for name, metric in curve.study.metrics().items()}


def study_class(name: Any, context: dict[str, Any]) -> type[Study]:
    kind = name
    if isinstance(name, str):
        if name not in STUDIES and ":" not in name:
            raise InputError(f"study: Unknown name '{name}'. {nearest(name, STUDIES)}")
        kind = loading.load(STUDIES.get(name, name), context["folder"], context.get("loaded"))
    if not (isinstance(kind, type) and issubclass(kind, Study)):
        raise InputError(f"study: {name!r} is not a subclass of Study.")
    return kind


def _expand(
    name: str, folder: Path, table: Mapping[str, Any], forced: dict[str, Any], only: Sequence[str]
) -> Suite:
    context = {"folder": folder, "loaded": {}}
    (head, common), (forced_head, forced) = _split(table, Header), _split(forced, Header)
    header = validate(Header, merge(head, forced_head), context)
    journal = Journal()
    with watch() as common_reads:
        kind = study_class(header.study, context)
    journal.add(common_reads)
    keys = {*Extent.model_fields, *(f.alias or key for key, f in kind.model_fields.items())}
    _known([*common, *forced], keys | set(Header.model_fields), "{}: Unknown key.")
    every = header.series or {name: {}}
    _known(only, every, "There is no series '{}'.")
    _known(forced_head.get("series", ()), head.get("series") or every, "There is no series '{}'.")

    plans = []
    for series, own in every.items():
        if not series.strip() or not series.isprintable():
            raise InputError(f"series: The name {series!r} must be printable text.")
        if not only or series in only:
            _known(own, keys, f"series.{series}.{{}}: Unknown key.")
            mine = merge(forced, forced_head.get("series", {}).get(series, {}))
            displaced = {key for name in own for key in kind.displaces.get(name, ())}
            layers = _without(common, displaced), own, _without(mine, displaced)
            plans.append(_Series(series, own, *_extent(series, *layers)))
    points = [math.prod(map(len, plan.extent.sweep.values())) for plan in plans]
    grids = [plan.extent.grid.seeds * len(plan.extent.grid.sizes) for plan in plans]
    cells = sum(map(math.prod, zip(points, grids, strict=True)))
    limits.check(cells, limits.CELLS, "cells", "Lower grid.seeds, or shorten grid.sizes or sweep.")
    limits.check(sum(points), limits.CURVES, "curves", "Shorten sweep.")
    curves = tuple(
        replace(curve, inputs=common_reads.inputs | curve.inputs)
        for plan in plans
        for curve in _curves(plan, kind, context, journal)
    )
    if not only:  # A series that is left out may have metrics of its own.
        check_names(header.report, header.claims, metrics(curves), every)
    header = header.model_copy(update={"title": header.title or name})
    return Suite(name, folder, header, curves, journal)


@dataclass(frozen=True)
class _Series:
    name: str
    own: Mapping[str, Any]
    extent: Extent
    table: dict[str, Any]


def _without(table: dict[str, Any], keys: set[str]) -> dict[str, Any]:
    """`table` without some of its keys, and without its sweeps of them."""
    kept = {key: value for key, value in table.items() if key not in keys}
    if keys and isinstance(kept.get("sweep"), Mapping):
        swept = flatten(kept["sweep"]).items()
        kept["sweep"] = {path: v for path, v in swept if path.partition(".")[0] not in keys}
    return kept


def _extent(
    series: str, common: dict[str, Any], own: dict[str, Any], forced: dict[str, Any]
) -> tuple[Extent, dict[str, Any]]:
    """A series' grid and sweep, and its other keys."""
    layers = [
        {**layer, "sweep": flatten(layer["sweep"])}
        if isinstance(layer.get("sweep"), Mapping)
        else layer
        for layer in (common, own, forced)
    ]
    keys, table = _split(merge(merge(layers[0], layers[1]), layers[2]), Extent)
    extent = validate(Extent, {"grid": {}, **keys}, name=lambda at: _key(series, own, at))
    fixed = flatten(forced)
    sweep = {
        path: values
        for path, values in extent.sweep.items()
        if path not in fixed and f"{path}.use" not in fixed
    }
    for path, values in sweep.items():
        if path.partition(".")[0] in {*Header.model_fields, *Extent.model_fields}:
            raise InputError(f"sweep: '{path}' cannot be swept. Only a study's settings can.")
        if len(set(map(label, values))) < len(values):
            raise InputError(f"sweep: '{path}' lists a value twice.")
    # A setting that is forced inside a swept table still wins.
    for path in sweep:
        inner = {key[len(path) + 1 :]: fixed[key] for key in fixed if key.startswith(f"{path}.")}
        sweep[path] = [merge(value, nest(inner)) if inner else value for value in sweep[path]]
    return extent.model_copy(update={"sweep": sweep}), table


def _curves(
    series: _Series, kind: type[Study], context: dict[str, Any], journal: Journal
) -> Iterator[Curve]:
    grid, sweep = series.extent.grid, series.extent.sweep
    sizes = tuple(sorted(set(grid.sizes)))
    for values in product(*sweep.values()):
        point = dict(zip(sweep, values, strict=True))
        table = merge(series.table, nest(dict(sorted(point.items()))))
        labels = {path: label(value) for path, value in point.items()}
        try:
            with watch() as seen:
                study = validate(kind, table, context, partial(_key, series.name, series.own))
                with blaming(title(series.name, labels)):
                    for size in reversed(sizes):
                        study.check(size)
        except InputError:
            raise
        except Exception as error:  # Validating and checking call the user's factories.
            raise InputError(f"{title(series.name, labels)}: {loading.describe(error)}") from error
        journal.add(seen)
        yield Curve(series.name, labels, grid.seeds, sizes, table, study, seen.inputs)


def _key(series: str, own: Mapping[str, Any], location: Location) -> str:
    """A key's dotted path, under its series if that is where its table is."""
    return dotted(("series", series, *location) if location and location[0] in own else location)


def _split(table: Mapping[str, Any], model: type[Table]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keys of `table` that `model` has, and the others."""
    others = {key: value for key, value in table.items() if key not in model.model_fields}
    return {key: value for key, value in table.items() if key not in others}, others


def _known(names: Any, choices: Any, complaint: str) -> None:
    for name in names:
        if name not in choices:
            raise InputError(f"{complaint.replace('{}', str(name))} {nearest(str(name), choices)}")

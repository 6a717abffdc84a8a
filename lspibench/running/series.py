"""A series' keys, gathered from the suite, a task, its own table and the command's overrides."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field

from ..common.arguments import Count
from ..common.errors import InputError, nearest
from ..common.text import setting_text
from ..common.validation import Location, dotted, validate
from ..plugins.components import as_json
from ..studies.study import Table
from .source import flatten, merge, nest

_LISTS = ("sweep", "tune")  # The keys whose tables list values by dotted path.


def _by_path(table: Any) -> Any:
    if not isinstance(table, Mapping):
        raise ValueError(
            'Must name each setting with its values, as { "learner.step" = [0.1, 1] }.'
        )
    return table


Lists = Annotated[dict[str, Annotated[list[Any], Field(min_length=1)]], BeforeValidator(_by_path)]


def _rising(returns: tuple[float, float]) -> tuple[float, float]:
    if returns[0] >= returns[1]:
        raise ValueError(
            "Must be [low, high]: the return that counts as 0, and a higher one for 1."
        )
    return returns


class Grid(Table):
    seeds: Count
    sizes: Annotated[list[Annotated[int, Field(ge=1, lt=2**63)]], Field(min_length=1)]


class Tuning(Table):
    """How the candidates of `tune` are judged. `metric` defaults to the study's criterion."""

    seeds: Count = 5
    metric: str | None = None
    statistic: Literal["mean", "median"] = "mean"


class Extent(Table):
    """The keys of a series that are the runner's, and not its study's."""

    grid: Grid
    sweep: Lists = Field(default_factory=dict)
    tune: Lists = Field(default_factory=dict)
    tuning: Tuning = Tuning()
    inputs: list[str] | None = None
    reference: Annotated[tuple[float, float], AfterValidator(_rising)] | None = None

    @property
    def points(self) -> int:
        return math.prod(map(len, self.sweep.values()))

    @property
    def candidates(self) -> int:
        return math.prod(map(len, self.tune.values())) if self.tune else 0

    @property
    def cells(self) -> int:
        seeds = self.grid.seeds + self.candidates * self.tuning.seeds
        return self.points * seeds * len(self.grid.sizes)


class Layer(NamedTuple):
    """The table of a series or of a task, as it was written."""

    name: str
    own: dict[str, Any]


@dataclass(frozen=True)
class Series:
    """A series on one `task`, if the suite has tasks. `table` has all of its study's keys."""

    name: str
    task: str | None
    key: Callable[[Location], str]  # Spells the place of a key for an error.
    extent: Extent
    table: dict[str, Any]


def gather(
    series: Layer,
    task: Layer | None,
    common: dict[str, Any],
    forced: dict[str, Any],
    displaced: Collection[str],
    reserved: Collection[str],
) -> Series:
    """Lay over the `common` keys those of the task, then the series' own, then the `forced`.

    The keys in `displaced` are not inherited, as a baseline inherits no learner. The keys in
    `reserved` hold for the whole suite, and so cannot be swept or tuned.
    """
    (name, own), place = series, partial(_key, series, task)
    common = merge(_with_paths(common), _with_paths(task.own)) if task else common
    if task and "tune" in task.own:
        common["tune"] = task.own["tune"]
    common, forced = _without(common, displaced), _without(forced, displaced)
    merged: dict[str, Any] = {"grid": {}}
    for layer in map(_with_paths, (common, own, forced)):
        merged = merge(merged, layer)
    # Another learner has other settings to tune, so a series' own table replaces the suite's.
    if "tune" in own:
        merged["tune"] = merge(_with_paths(own)["tune"], _with_paths(forced).get("tune", {}))
    if forced.get("tune") == {}:
        merged["tune"] = {}
    keys, table = split(merged, Extent)
    extent = validate(Extent, keys, name=place)
    fixed = flatten(forced)
    lists = {key: _left_to_vary(key, getattr(extent, key), fixed, reserved) for key in _LISTS}
    if both := sorted(lists["sweep"].keys() & lists["tune"].keys()):
        raise InputError(f"series {name}: '{both[0]}' is both swept and tuned. Choose one.")
    return Series(name, task.name if task else None, place, extent.model_copy(update=lists), table)


def task_tables(tasks: Mapping[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """Each task's table, laid over that of the earlier task that it `extends`."""
    tables: dict[str, dict[str, Any]] = {}
    for name, table in tasks.items():
        own = _with_paths(table)
        if (base := own.pop("extends", None)) is not None and str(base) not in tables:
            hint = nearest(str(base), tables) if tables else ""
            raise InputError(f"tasks.{name}.extends: There is no earlier task '{base}'. {hint}")
        tables[name] = merge(tables.get(str(base), {}), own)
    return tables


def label(value: Any) -> Any:
    """A swept or tuned value as it stands in results.csv: a number, or text."""
    value = as_json(value)
    if isinstance(value, dict) and "use" in value:
        settings = ", ".join(f"{key}={label(item)}" for key, item in value.items() if key != "use")
        return f"{value['use']}({settings})" if settings else value["use"]
    return value if type(value) in (int, float) else setting_text(value)


def split(table: Mapping[str, Any], model: type[Table]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keys of `table` that `model` has, and the others."""
    others = {key: value for key, value in table.items() if key not in model.model_fields}
    return {key: value for key, value in table.items() if key not in others}, others


def _with_paths(table: Mapping[str, Any]) -> dict[str, Any]:
    """`table` with its lists by dotted path, which TOML nests unless the path is quoted."""
    return {
        key: flatten(value) if key in _LISTS and isinstance(value, Mapping) else value
        for key, value in table.items()
    }


def _without(table: dict[str, Any], keys: Collection[str]) -> dict[str, Any]:
    """`table` without some of its keys, and without its lists of values for them."""
    kept = {key: value for key, value in _with_paths(table).items() if key not in keys}
    for key in _LISTS:
        if kept.get(key) and isinstance(kept[key], Mapping):
            lists = {path: v for path, v in kept.pop(key).items() if _head(path) not in keys}
            kept |= {key: lists} if lists else {}
    return kept


def _left_to_vary(
    key: str, lists: dict[str, list[Any]], fixed: dict[str, Any], reserved: Collection[str]
) -> dict[str, list[Any]]:
    """The lists of `sweep` or `tune`, without the settings that an override has `fixed`."""
    left = {}
    for path, values in lists.items():
        if path in fixed or f"{path}.use" in fixed:
            continue
        if _head(path) in {*reserved, *Extent.model_fields}:
            verb = "swept" if key == "sweep" else "tuned"
            raise InputError(f"{key}: '{path}' cannot be {verb}. Only a study's settings can.")
        if len(set(map(label, values))) < len(values):
            raise InputError(f"{key}: '{path}' lists a value twice.")
        # If whole tables are swept, an override of one of their keys applies to each of them.
        prefix = f"{path}."
        inner = {at.removeprefix(prefix): v for at, v in fixed.items() if at.startswith(prefix)}
        left[path] = [merge(value, nest(inner)) if inner else value for value in values]
    return left


def _head(path: str) -> str:
    return path.partition(".")[0]


def _key(series: Layer, task: Layer | None, location: Location) -> str:
    """A key's dotted path, under its series or its task if that is where its table is."""
    for kind, layer in (("series", series), ("tasks", task)):
        if layer and location and location[0] in layer.own:
            return dotted((kind, layer.name, *location))
    return dotted(location)

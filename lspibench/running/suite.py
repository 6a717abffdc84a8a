"""A suite, validated and expanded into curves: each series at each point of its sweep."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from ..common import limits
from ..common.errors import InputError, blaming, nearest
from ..common.validation import validate
from ..core.metrics import UNBOUNDED, Metric
from ..plugins import loading
from ..plugins.inputs import Input
from ..plugins.watching import Inputs, Journal, watch
from ..report.spec import Claim, ReportSpec, check_names
from ..run_directory import NORMALISED, TASK, common_meaning
from ..studies import STUDIES
from ..studies.study import Study, Table
from .declared import declared_inputs
from .paths import relocated
from .series import Extent, Layer, Series, Tuning, gather, label, split, task_tables
from .source import extended, find, merge, nest, read


class Header(Table):
    """The keys that hold for a whole suite."""

    title: str = ""
    description: str = ""
    study: Any = "control"
    seed: Annotated[int, Field(ge=0)] = 0
    series: dict[str, dict[str, Any]] = Field(default_factory=dict)
    tasks: dict[str, dict[str, Any]] = Field(default_factory=dict)
    report: ReportSpec = Field(default_factory=ReportSpec)
    claims: list[Claim] = Field(default_factory=list)


@dataclass(frozen=True)
class Curve:
    """A series at one point of its sweep, which includes the task.

    `table` has the settings from which `study` was made, and `inputs` is what was read while making
    it. `declared` has the suite's own list of inputs, or is None if the suite has no such list.
    A curve with settings to tune has `candidates`, each a curve with its own `tuned` values. Until
    one is chosen, its other fields are those of the first candidate.
    """

    series: str
    sweep: dict[str, Any]
    seeds: int
    sizes: tuple[int, ...]
    table: dict[str, Any]
    study: Study
    inputs: Inputs
    declared: dict[str, Input] | None
    tuning: Tuning
    reference: tuple[float, float] | None = None
    tuned: dict[str, Any] = field(default_factory=dict)
    candidates: "tuple[Curve, ...]" = ()

    @property
    def cells(self) -> int:
        return self.seeds * len(self.sizes)

    def metrics(self) -> dict[str, Metric]:
        """The study's metrics, and the normalised return if there is a reference."""
        found = self.study.metrics()
        if not isinstance(found, dict) or not all(isinstance(m, Metric) for m in found.values()):
            raise InputError("A study's metrics must return a dict of lb.Metric by column.")
        if self.reference is None:
            return found
        low, high = (self._scaled(end) for end in found["return"].bounds or UNBOUNDED)
        return found | {NORMALISED: Metric("Normalised score", (low, high), "higher")}

    def normalised(self, row: Mapping[str, Any]) -> dict[str, float]:
        """The column that the reference adds to a row. It is no part of the stored cell."""
        return {NORMALISED: self._scaled(row["return"])} if self.reference else {}

    def _scaled(self, value: float) -> float:
        low, high = self.reference or (0, 1)
        return (value - low) / (high - low)

    def columns(self, size: int, seed: int) -> dict[str, Any]:
        """The columns that say which cell a row comes from."""
        cell = {"series": self.series, **self.sweep, self.study.size_column: size, "seed": seed}
        return cell | {f"tuned.{path}": value for path, value in self.tuned.items()}


@dataclass(frozen=True)
class Suite:
    """`first_seed` is added to each cell's seed number. It is 0 except in the trials of tuning."""

    name: str
    folder: Path
    header: Header
    curves: tuple[Curve, ...]
    journal: Journal
    first_seed: int = 0


def load(
    source: str | Path | Mapping[str, Any],
    overrides: Mapping[str, Any] | None = None,
    only: Sequence[str] = (),
) -> Suite:
    """Validate a suite. `overrides`, by dotted path, win over every series and sweep.

    Their paths are relative to the working directory. `only` names series, tasks or both.
    """
    with blaming("suite" if isinstance(source, Mapping) else str(source)):
        if isinstance(source, Mapping):
            name, folder, table = "suite", Path.cwd(), source
        else:
            path = find(source)
            name, folder, table = path.stem, path.resolve().parent, read(path)
        forced = relocated(nest(overrides or {}), Path.cwd(), folder)
        return _expand(name, folder, extended(table, folder), forced, only)


def title(series: str, sweep: Mapping[str, Any]) -> str:
    """How messages name a curve."""
    return ", ".join([f"series {series}", *(f"{key} = {value}" for key, value in sweep.items())])


def metrics(curves: Sequence[Curve]) -> dict[str, Metric]:
    """The metrics of any of the curves, each with the meaning that those curves have in common."""
    meanings = defaultdict(list)
    for curve in curves:
        for name, metric in curve.metrics().items():
            meanings[name].append(metric)
    return {name: common_meaning(name, found) for name, found in meanings.items()}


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
    if "extends" in forced:
        raise InputError("extends cannot be overridden. Write it in a suite.")
    context = {"folder": folder, "loaded": {}}
    (head, common), (forced_head, forced) = split(table, Header), split(forced, Header)
    head["series"] = head.get("series") or {name: {}}
    header = validate(Header, merge(head, forced_head), context)
    journal = Journal()
    with watch() as common_reads:
        kind = study_class(header.study, context)
    journal.add(common_reads)
    keys = {*Extent.model_fields, *(f.alias or key for key, f in kind.model_fields.items())}
    _known([*common, *forced], keys | {"extends", *Header.model_fields}, "{}: Unknown key.")
    every, tasks = header.series, task_tables(header.tasks)
    _known(only, [*every, *tasks], f"There is no series {'or task ' if tasks else ''}'{{}}'.")
    forced_series, forced_tasks = (forced_head.get(key, {}) for key in ("series", "tasks"))
    changed = [series for series, own in forced_series.items() if not _names_a_method(own)]
    _known(changed, head["series"], "There is no series '{}'.")
    _known(forced_tasks, head.get("tasks", ()), "There is no task '{}'.")

    plans = []
    on_tasks: Sequence[Layer | None] = _layers("tasks", tasks, only, keys)
    for series, task in product(_layers("series", every, only, keys), on_tasks or [None]):
        mine = merge(forced, forced_tasks.get(task.name, {}) if task else {})
        mine = merge(mine, forced_series.get(series.name, {}))
        displaced = {key for name in series.own for key in kind.displaces.get(name, ())}
        plans.append(gather(series, task, common, mine, displaced, Header.model_fields))
    cells = sum(plan.extent.cells for plan in plans)
    studies = sum(plan.extent.points * max(plan.extent.candidates, 1) for plan in plans)
    limits.check(
        cells, limits.CELLS, "cells", "Lower grid.seeds, or shorten grid.sizes, sweep or tune."
    )
    limits.check(studies, limits.CURVES, "curves", "Shorten sweep or tune.")
    maker = _CurveMaker(kind, context, journal, common_reads.inputs)
    curves = tuple(curve for plan in plans for curve in maker.curves(plan))
    if not only:  # A series that is left out may have metrics of its own.
        check_names(header.report, header.claims, metrics(curves), every)
    header = header.model_copy(update={"title": header.title or name})
    return Suite(name, folder, header, curves, journal)


def _layers(
    kind: str, tables: Mapping[str, dict[str, Any]], only: Sequence[str], keys: set[str]
) -> list[Layer]:
    """The series or the tasks that `only` names, or all of them if it names none."""
    for name in tables:
        if not name.strip() or not name.isprintable():
            raise InputError(f"{kind}: The name {name!r} must be printable text.")
    chosen = [name for name in tables if name in only] or list(tables)
    for name in chosen:
        _known(tables[name], keys, f"{kind}.{name}.{{}}: Unknown key.")
    return [Layer(name, tables[name]) for name in chosen]


def _names_a_method(table: Mapping[str, Any]) -> bool:
    """Whether an override may add a series. With only a setting, the name is a misspelling."""
    given = [table[key] for key in ("learner", "policy") if key in table]
    return any(not isinstance(value, Mapping) or "use" in value for value in given)


@dataclass(frozen=True)
class _CurveMaker:
    """Validates the studies of one suite. `inputs` is what was read to load their class."""

    kind: type[Study]
    context: dict[str, Any]
    journal: Journal
    inputs: Inputs

    def curves(self, series: Series) -> Iterator[Curve]:
        listed = series.extent.inputs
        declared = None if listed is None else declared_inputs(listed, self.context["folder"])
        for swept in _crossed(series.extent.sweep):
            if not series.extent.tune:
                yield self._curve(series, declared, swept, {})
                continue
            candidates = []
            for tuned in _crossed(series.extent.tune):
                with blaming(f"{title(series.name, _labels(swept | tuned))} (from tune)"):
                    candidate = self._curve(series, declared, swept, tuned)
                    candidates.append(replace(candidate, tuning=_with_metric(candidate)))
            _check_scored_alike(candidates)
            yield replace(candidates[0], candidates=tuple(candidates))

    def _curve(
        self,
        series: Series,
        declared: dict[str, Input] | None,
        swept: dict[str, Any],
        tuned: dict[str, Any],
    ) -> Curve:
        sweep = ({TASK: series.task} if series.task else {}) | _labels(swept)
        grid, name = series.extent.grid, title(series.name, sweep)
        sizes = tuple(sorted(set(grid.sizes)))
        table = merge(series.table, nest(dict(sorted((swept | tuned).items()))))
        try:
            with watch() as seen:
                study = validate(self.kind, table, self.context, series.key)
                with blaming(name):
                    for size in reversed(sizes):
                        study.check(size)
        except InputError:
            raise
        except Exception as error:  # Validating and checking call the user's factories.
            raise InputError(f"{name}: {loading.describe(error)}") from error
        self.journal.add(seen)
        if series.extent.reference and "return" not in study.metrics():
            raise InputError(f"{name}: 'reference' normalises returns, and this study has none.")
        return Curve(
            series=series.name,
            sweep=sweep,
            seeds=grid.seeds,
            sizes=sizes,
            table=table,
            study=study,
            inputs=self.inputs | seen.inputs,
            declared=declared,
            tuning=series.extent.tuning,
            reference=series.extent.reference,
            tuned=_labels(tuned),
        )


def _crossed(lists: Mapping[str, list[Any]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(lists, values, strict=True)) for values in product(*lists.values()))


def _labels(point: Mapping[str, Any]) -> dict[str, Any]:
    return {path: label(value) for path, value in point.items()}


def _with_metric(curve: Curve) -> Tuning:
    """A candidate's `tuning`, with a metric by which it can be ranked."""
    ranked = [name for name, metric in curve.study.metrics().items() if metric.better]
    name = curve.tuning.metric or curve.study.criterion()
    if name is None:
        raise InputError(f"tuning.metric: Missing. {nearest('', ranked)}")
    if name not in ranked:
        raise InputError(
            f"tuning.metric: '{name}' is no metric with a better direction. {nearest(name, ranked)}"
        )
    return curve.tuning.model_copy(update={"metric": name})


def _check_scored_alike(candidates: Sequence[Curve]) -> None:
    """Refuse to rank scores that mean different things, such as returns at two discounts."""
    scales: dict[str, None] = {}
    for candidate in candidates:
        label, _, better = candidate.study.metrics()[candidate.tuning.metric or ""]
        scales[f"{label} ({better} is better)"] = None
    if len(scales) > 1:
        first, second, *_ = scales
        raise InputError(
            f"{title(candidates[0].series, candidates[0].sweep)}: tune would rank {first} against "
            f"{second}. Sweep the setting that changes the score, or name another tuning.metric."
        )


def _known(names: Any, choices: Any, complaint: str) -> None:
    for name in names:
        if name not in choices:
            raise InputError(f"{complaint.replace('{}', str(name))} {nearest(str(name), choices)}")

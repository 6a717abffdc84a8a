"""The format of a run directory, which `running` writes and `report` reads.

It consists of results.csv, tables/ and run.json. docs/runs.md describes each.
"""

import io
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from .common.errors import InputError, blaming
from .common.files import check_format
from .common.text import setting_text
from .common.validation import validate
from .core.metrics import UNBOUNDED, Metric

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1

# A suite's tasks are recorded as a sweep of this column. Of a task's scores, only the normalised
# one may be pooled with those of other tasks.
TASK, NORMALISED = "task", "normalised"

# The values of the column `status` that mean that a fit failed, each with the words for it.
FAILED = {"diverged": "diverged", "unsolved": "stopped at a solve that did not converge"}

# In JSON, a side that has no bound is null.
Bounds = tuple[
    Annotated[float, BeforeValidator(lambda end: -inf if end is None else end)],
    Annotated[float, BeforeValidator(lambda end: inf if end is None else end)],
]


class _Record(BaseModel):
    model_config = ConfigDict(defer_build=True)  # A run without a report reads no record.


class MetricRecord(_Record):
    """A `Metric`, as it is stored."""

    label: str
    bounds: Bounds | None = None
    better: Literal["higher", "lower"] | None = None


class TuningRecord(_Record):
    """How the settings at `paths` were chosen."""

    seeds: int
    metric: str
    statistic: Literal["mean", "median"]
    paths: list[str]
    chosen: dict[str, Any]


class CurveRecord(_Record):
    """A series at one point of its sweep."""

    series: str
    sweep: dict[str, Any] = {}
    seeds: int
    sizes: list[int]
    settings: dict[str, Any] = {}
    code: str = ""
    # What the metrics mean for this curve. `better` names each metric that the curve has, and is
    # absent from older records. `labels` has those that differ from the run's.
    bounds: dict[str, Bounds] = {}
    better: dict[str, Literal["higher", "lower"] | None] | None = None
    labels: dict[str, str] = {}
    tuning: TuningRecord | None = None
    # With a reference: the median CPU time of a fit at the largest size.
    fit_seconds: float | None = None

    @property
    def task(self) -> str:
        """What the curve is scored on, as text. Only curves with the same task can be ranked."""
        parts = [self.settings.get(key) for key in ("domain", "problem")]
        return json.dumps([self.sweep.get(TASK), *parts], sort_keys=True)

    @property
    def is_baseline(self) -> bool:
        """Whether it scores a given policy, so that its results do not depend on the size."""
        return self.settings.get("policy") is not None

    @property
    def varied(self) -> dict[str, Any]:
        """The value of each swept or tuned setting, by its column."""
        chosen = self.tuning.chosen if self.tuning else {}
        return self.sweep | {f"tuned.{path}": value for path, value in chosen.items()}


class TimingRecord(_Record):
    """The time of all cells, over every command that computed some, and the last one's machine."""

    seconds: float
    started: str
    workers: int | str
    cpu: str


class RunRecord(_Record):
    """The contents of run.json."""

    format: int
    name: str
    command: str = ""
    suite: dict[str, Any]
    curves: list[CurveRecord] = Field(min_length=1)
    size_column: str
    keys: list[str]
    metrics: dict[str, MetricRecord]
    tables: list[str] = []
    rows: dict[str, int] = {}  # Of each CSV file. The first release did not record them.
    cells: dict[str, int]
    failures: list[dict[str, Any]] = []
    versions: dict[str, str] = {}
    cpu: str = ""
    blas_threads: int | None = None
    timing: TimingRecord | None = None

    @property
    def series(self) -> list[str]:
        """The names of the series, in the suite's order."""
        return list(dict.fromkeys(curve.series for curve in self.curves))

    @property
    def swept(self) -> list[str]:
        """The settings that any series sweeps."""
        return list(dict.fromkeys(path for curve in self.curves for path in curve.sweep))

    @property
    def missing(self) -> int:
        """How many cells have no result."""
        return self.cells.get("expected", 0) - self.cells.get("done", 0)

    @property
    def failed_trials(self) -> int:
        """How many cells of tuning failed. `missing` does not count them."""
        return sum(bool(failure.get("tuning")) for failure in self.failures)

    def meaning(self, name: str, curve: CurveRecord) -> Metric | None:
        """What a metric means for one curve, or None if the curve has no such metric."""
        stored = self.metrics.get(name)
        if stored is None or (curve.better is not None and name not in curve.better):
            return None
        label = curve.labels.get(name, stored.label)
        if curve.better is not None:
            return Metric(label, curve.bounds.get(name), curve.better[name])
        # An older record has only the directions of its last curve. Whether more steps are better
        # depends on the domain, so that is unknown for a curve on another domain.
        known = name != "steps" or _domain_name(curve) == _domain_name(self.curves[-1])
        bounds = curve.bounds.get(name) if curve.bounds else stored.bounds
        return Metric(label, bounds, stored.better if known else None)

    def settings(self) -> dict[str, dict[str, str]]:
        """Each series' settings and grid as text, by dotted path. A swept one lists its values."""
        found: dict[str, dict[str, dict[str, None]]] = {name: {} for name in self.series}
        for curve in self.curves:
            grid = {"grid": {"seeds": curve.seeds, "sizes": curve.sizes}}
            for path, value in _flatten(curve.settings | grid).items():
                found[curve.series].setdefault(path, {})[value] = None
        return {name: {k: "; ".join(v) for k, v in paths.items()} for name, paths in found.items()}


@dataclass(frozen=True)
class Results:
    """A run directory: `frame` is results.csv, `tables` is tables/, and `record` is run.json."""

    directory: Path
    record: RunRecord
    frame: "pd.DataFrame"
    tables: Mapping[str, "pd.DataFrame"]


def read_run(directory: str | Path) -> Results:
    """Read a run directory, without its store. Raises `InputError` if it is not one."""
    directory = Path(directory)
    record = _read_record(directory / "run.json")
    frame = _read_table(directory, "results.csv", record)
    if not record.rows:
        _check_cells(directory / "results.csv", frame, record)
    if strays := [name for name in record.tables if Path(name).name != name]:
        raise InputError(f"{directory / 'run.json'}: {strays[0]!r} is not the name of a table.")
    tables = {name: _read_table(directory, f"tables/{name}.csv", record) for name in record.tables}
    return Results(directory, record, frame, tables)


def common_meaning(name: str, meanings: Iterable[Metric]) -> Metric:
    """What holds of a metric for all of several curves.

    Its range holds all of theirs. It has a label or a direction only if they agree on one.
    """
    labels, ranges, directions = map(set, zip(*meanings, strict=True))
    floors, ceilings = zip(*(bounds or UNBOUNDED for bounds in ranges), strict=True)
    return Metric(
        labels.pop() if len(labels) == 1 else name,
        (min(floors), max(ceilings)) if any(ranges) else None,
        directions.pop() if len(directions) == 1 else None,
    )


def _domain_name(curve: CurveRecord) -> Any:
    domain = curve.settings.get("domain")
    return domain.get("use") if isinstance(domain, dict) else domain


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """Nested settings by their dotted paths, as text."""
    flat: dict[str, str] = {}
    for name, value in settings.items():
        if isinstance(value, dict):
            flat |= _flatten(value, f"{prefix}{name}.")
        elif value is not None:
            flat[f"{prefix}{name}"] = setting_text(value)
    return flat


def _read_record(path: Path) -> RunRecord:
    if not path.is_file():
        raise InputError(
            f"{path.parent} is not a run directory: it has no run.json. "
            "`lspibench run SUITE --out DIR` makes one."
        )
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    with blaming(str(path)):
        check_format(content, FORMAT)
    with blaming(f"{path} is not the record of a run"):
        return validate(RunRecord, content)


def _read_table(directory: Path, file: str, record: RunRecord) -> "pd.DataFrame":
    from .common.frames import TEXT, is_text, read_csv

    path = directory / file
    # A series called "1" or "nan" is still a name, and so is a swept "true".
    text = {"series"} | {
        name
        for curve in record.curves
        for name, value in curve.varied.items()
        if type(value) not in (int, float)
    }
    try:
        content = path.read_bytes()
        columns = read_csv(io.BytesIO(content), nrows=0).columns
        frame = read_csv(
            io.BytesIO(content),
            dtype=dict.fromkeys(text, TEXT),
            keep_default_na=False,
            na_values={name: [""] if name in text else ["", "nan", "NaN"] for name in columns},
            low_memory=False,
        )
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    if not content.endswith((b"\n", b"\r")):
        raise _not_whole(path, "it ends in the middle of a row")
    if len(frame) != record.rows.get(file, len(frame)):
        raise _not_whole(
            path, f"it has {len(frame):,} rows, and the run wrote {record.rows[file]:,}"
        )
    frame.columns = frame.columns.str.removeprefix("'")
    for name in ("series", record.size_column, "seed"):
        if name not in frame:
            raise InputError(f"{path} has no column '{name}'. Run the suite again to restore it.")
    for name in [name for name in frame if is_text(frame[name])]:
        if name in (*record.metrics, "seed") and name not in text:
            raise InputError(f"{path}: column '{name}' holds text where numbers belong.")
        frame[name] = frame[name].str.removeprefix("'")
    return frame


def _check_cells(path: Path, frame: "pd.DataFrame", record: RunRecord) -> None:
    """Refuse results that lack cells which the run computed, where no count of rows can tell."""
    curve = [name for name in ("series", *record.swept, record.size_column) if name in frame]
    rows = frame.groupby([*curve, "seed"], dropna=False, sort=False).size()
    done, last = record.cells.get("done", 0), record.curves[-1]
    # A cell of a plug-in study may have any number of rows, or none, so only its end is checked.
    plug_in = not re.fullmatch(r"[a-z_-]+", str(record.suite.get("study", "control")))
    end = frame[["series", record.size_column, "seed"]].tail(1).to_numpy().tolist()
    ends_well = end == [[last.series, max(last.sizes), last.seeds - 1]]
    if len(rows) < done and not (plug_in and ends_well):
        raise _not_whole(path, f"it has {len(rows):,} of the {done:,} cells that the run computed")
    follows_a_seed = len(rows) > 1 and rows.index[-1][-1] > rows.index[-2][-1]
    if not plug_in and follows_a_seed and rows.iloc[-1] < rows.iloc[-2]:
        raise _not_whole(path, "its last seed has fewer rows than the seed before")


def _not_whole(path: Path, sign: str) -> InputError:
    return InputError(
        f"{path} was cut short or edited: {sign}. Restore it from a copy, or run the suite again, "
        "which writes it anew."
    )

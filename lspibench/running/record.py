"""run.json: what was run, on what, and how it went."""

import math
import platform
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

from ..common.compiling import is_compiling
from ..common.files import relative
from ..core.metrics import Metric
from ..plugins.components import as_json
from ..plugins.origin import NUMERICAL_STACK
from ..run_directory import FORMAT
from . import identity
from .compute import Plan
from .directory import previous, row_keys, swept
from .store import Store
from .suite import Curve, Suite, metrics


def describe(
    plan: Plan,
    tried: Plan,
    store: Store,
    command: str,
    rows: dict[str, int],
    workers: int,
    started: datetime,
    reused: int,
) -> dict[str, Any]:
    """The contents of run.json.

    `plan` has the cells that are reported, and `tried` those of tuning. `reused` counts the cells
    of either that were already stored when the run `started`.
    """
    suite, study, directory = plan.suite, plan.suite.curves[0].study, store.directory
    shared = meanings(suite)
    record = {
        "format": FORMAT,
        "name": suite.name,
        "command": command,
        "folder": relative(suite.folder, directory.resolve()),  # So the two can be moved together.
        "suite": header(suite),
        "curves": [
            {
                "series": curve.series,
                "sweep": curve.sweep,
                "seeds": curve.seeds,
                "sizes": curve.sizes,
                "settings": identity.settings(curve.study),
                "given": as_json(curve.table),
                **own_meanings(curve, shared),
                "code": plan.jobs[key].code.digest,
                "key": key,
            }
            | _choice(curve)
            | _for_leaderboard(curve, key, store)
            for curve, key in zip(suite.curves, plan.keys, strict=True)
        ],
        "size_column": study.size_column,
        "keys": list(dict.fromkeys([*swept(suite.curves), *row_keys(suite.curves)])),
        "metrics": shared,
        "tables": [Path(file).stem for file in rows if file.startswith("tables/")],
        "rows": rows,
        "cells": {"expected": plan.expected, "done": sum(plan.done())},
        "failures": [each | {"tuning": True} for each in tried.failures()] + plan.failures(),
        "versions": {"python": platform.python_version()}
        | {name: version(name) for name in ("lspibench", *NUMERICAL_STACK, "joblib")},
        "cpu": "; ".join(store.processors([*tried.keys, *plan.keys])),
        "compiled": is_compiling(),
        "workers": workers,
        "blas_threads": 1,
        "started": started.isoformat(timespec="seconds"),
        "seconds": round((datetime.now(UTC) - started).total_seconds(), 2),
    }
    done = sum(tried.done() + plan.done())
    return record | {"timing": _timing(record, previous(directory), reused, done)}


def _for_leaderboard(curve: Curve, key: str, store: Store) -> dict[str, Any]:
    """A curve's reference, if it has one, and the median CPU time of its largest fits.

    The median leaves out the first fit of a process, which loads or compiles its kernels.
    """
    if not curve.reference:
        return {}
    cells = store.results(key, curve.sizes[-1], curve.seeds)
    times = [t for _, cell in cells if (t := cell.get("fit_seconds")) is not None]
    return {"reference": curve.reference, "fit_seconds": round(median(times), 6) if times else None}


def header(suite: Suite) -> dict[str, Any]:
    """The keys that hold for the whole suite, its report and claims among them."""
    keys = suite.header.model_dump(mode="json", exclude={"series", "tasks", "study"}, by_alias=True)
    return keys | {"study": as_json(suite.header.study)}


def meanings(suite: Suite) -> dict[str, Any]:
    """Each column's label, bounds and better direction, as far as all curves agree on them."""
    return {
        name: metric._asdict() | {"bounds": _ends(metric)}
        for name, metric in metrics(suite.curves).items()
    }


def own_meanings(curve: Curve, shared: dict[str, Any]) -> dict[str, Any]:
    """What the metrics mean for one curve, since its domain or its horizon may be its own."""
    own = curve.metrics()
    return {
        "bounds": {name: _ends(metric) for name, metric in own.items() if metric.bounds},
        "better": {name: metric.better for name, metric in own.items()},
        "labels": {name: m.label for name, m in own.items() if m.label != shared[name]["label"]},
    }


def _timing(
    record: dict[str, Any], earlier: dict[str, Any], reused: int, done: int
) -> dict[str, Any] | None:
    """The time that all cells took, in this run and in the earlier runs that it continues.

    It is known only if the reused cells are exactly those that the earlier record timed. After a
    run was killed, or when the grid has shrunk, they are not, and the result is None.
    """
    own = {key: record[key] for key in ("seconds", "started", "workers", "cpu")} | {"cells": done}
    if not reused:
        return own
    before, keys = earlier.get("timing"), {curve["key"] for curve in record["curves"]}
    if not before or before["cells"] != reused:
        return None
    if any(curve["key"] not in keys for curve in earlier["curves"]):
        return None
    if done == reused:
        return before
    seconds = round(before["seconds"] + own["seconds"], 2)
    return own | {"seconds": seconds, "started": before["started"]}


def _choice(curve: Curve) -> dict[str, Any]:
    if not curve.tuned:
        return {}
    return {"tuning": dict(curve.tuning) | {"paths": list(curve.tuned), "chosen": curve.tuned}}


def _ends(metric: Metric) -> list[float | None] | None:
    """A metric's bounds, with null for an open side, as JSON has no infinity."""
    return [end if math.isfinite(end) else None for end in metric.bounds] if metric.bounds else None

"""Run directories with made-up results, for testing whatever reads them."""

import json

import numpy as np
import pandas as pd

from lspibench.common.text import escape_cell

METRICS = {
    "size": {"label": "Training episodes"},
    "steps": {"label": "Balancing steps", "bounds": [0, 3000], "better": "higher"},
    "error": {"label": "Error", "better": "lower"},
}


def write_run(
    directory,
    rows,
    *,
    tables=None,
    swept=(),
    row_keys=(),
    missing=0,
    failed=(),
    bounds=None,
    curve=None,
    **suite,
):
    """A run directory that holds `rows`, with `suite` as its title, report, claims and so on.

    `failed` has the rows of cells that were planned and have no result. `curve` gives further keys
    of a curve's record, from its series and its swept values.
    """
    frame, planned = pd.DataFrame(rows), pd.DataFrame([*rows, *failed])
    curves = []
    for (series, *point), part in planned.groupby(["series", *swept], dropna=False, sort=False):
        sweep = {path: value for path, value in zip(swept, point, strict=True) if value == value}
        seeds, sizes = int(part["seed"].max()) + 1, sorted(set(part["size"]))
        curves.append({"series": series, "sweep": sweep, "seeds": seeds, "sizes": sizes})
        curves[-1]["bounds"] = (bounds or {}).get(series, {})
        curves[-1] |= curve(series, *point) if curve else {}
    done = len(frame.drop_duplicates(["series", *swept, "size", "seed"]))
    record = {
        "format": 1,
        "name": "made-up",
        "command": "lspibench run made-up",
        "suite": {"title": "Made up", "seed": 0} | suite,
        "curves": curves,
        "size_column": "size",
        "keys": [*swept, *row_keys],
        "metrics": METRICS,
        "tables": list(tables or {}),
        "cells": {"expected": done + missing + len(failed), "done": done},
    }
    (directory / "tables").mkdir(parents=True, exist_ok=True)
    (directory / "run.json").write_text(json.dumps(record, default=lambda value: value.item()))
    files = {"results": frame} | {f"tables/{name}": t for name, t in (tables or {}).items()}
    for name, table in files.items():
        table = pd.DataFrame(table).map(lambda v: escape_cell(v) if isinstance(v, str) else v)
        table.to_csv(directory / f"{name}.csv", index=False)
    return directory


def learning(series=("lspi", "other"), sizes=(100, 200, 400), seeds=20, root=0):
    """All-or-nothing steps and a skewed error, which improve with size and fall with the series."""
    rng = np.random.default_rng(root)
    return [
        {
            "series": name,
            "size": size,
            "seed": seed,
            "steps": 3000.0 if luck < 1 - 40 * (1 + place) / size else 6.0,
            "error": rng.exponential(100 * (1 + place) / size),
            "status": "converged" if luck < 0.8 else "capped",
        }
        for place, name in enumerate(series)
        for seed, luck in enumerate(rng.random(seeds))
        for size in sizes
    ]


def scores(values, series="lspi", size=100, metric="error", **columns):
    """One row for each seed's value."""
    common = {"series": series, "size": size, **columns}
    return [common | {"seed": seed, metric: value} for seed, value in enumerate(values)]

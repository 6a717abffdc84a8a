"""Refresh the shipped reports.

python reports/refresh.py [SUITE ...]            Run the suites from nothing, one after another.
python reports/refresh.py --rebuild [SUITE ...]  Keep the results, and only write the reports.

Without names, it takes every suite. A rebuild is enough after a change to a suite's title,
description, [report] or [[claims]], to a metric's label or bounds, or to the report's code.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lspibench.plugins.components import as_json
from lspibench.report import write_index, write_report
from lspibench.running import record
from lspibench.running.source import shipped
from lspibench.running.suite import Suite, load

ROOT = Path(__file__).resolve().parents[1]
REPORTS = ROOT / "reports"


def run(name: str, jobs: int | None) -> None:
    """Compute a suite in an empty directory. Its old results stay until the new ones are whole."""
    (ROOT / "runs").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ROOT / "runs") as fresh:
        # The report shows this command, so the suite goes by its name, which needs no clone.
        command = [sys.executable, "-m", "lspibench", "run", name, "--out", fresh, "--no-report"]
        subprocess.run([*command, *(["--jobs", str(jobs)] if jobs else [])], cwd=ROOT, check=True)
        shutil.rmtree(REPORTS / name, ignore_errors=True)
        shutil.copytree(fresh, REPORTS / name, ignore=shutil.ignore_patterns("*.sqlite*", ".*"))
    (REPORTS / name).chmod(REPORTS.stat().st_mode)


def reworded(stored: dict[str, Any], suite: Suite) -> dict[str, Any]:
    """A run's record, with what the suite says today. Exits if that asks for other results."""
    header = record.header(suite)
    asked = _cells(
        (option.series, option.sweep, option.seeds, curve.sizes, as_json(option.table))
        for curve in suite.curves
        for option in curve.candidates or [curve]
    )
    found = _cells(
        (c["series"], c["sweep"], c["seeds"], c["sizes"], c["given"]) for c in stored["curves"]
    )
    same_header = all(header[key] == stored["suite"][key] for key in ("seed", "study"))
    same_cells = asked.keys() == found.keys() and all(found[key] <= asked[key] for key in found)
    if not (same_header and same_cells):
        sys.exit(f"The results of {suite.name} are not of today's suite. Run it again.")
    shared = record.meanings(suite)
    own = {(c.series, json.dumps(c.sweep)): record.own_meanings(c, shared) for c in suite.curves}
    curves = [c | own[c["series"], json.dumps(c["sweep"])] for c in stored["curves"]]
    return stored | {"suite": header, "metrics": shared, "curves": curves}


def _cells(curves: Iterable[tuple]) -> dict[str, set[str]]:
    """For each series, sweep point and size, the settings that it has or that tuning may choose."""
    cells: dict[str, set[str]] = {}
    for series, sweep, seeds, sizes, settings in curves:
        for size in sizes:
            key = json.dumps([series, sweep, seeds, size])
            cells.setdefault(key, set()).add(json.dumps(settings, sort_keys=True))
    return cells


def reword(name: str) -> None:
    path = REPORTS / name / "run.json"
    if not path.exists():
        sys.exit(f"There are no results of {name} to rebuild from. Run it first.")
    content = reworded(json.loads(path.read_text()), load(shipped()[name]))
    path.write_text(json.dumps(content, indent=1) + "\n")


def write(names: list[str]) -> None:
    """Write the index, these reports, and any that links to one of them or quotes it."""
    runs = sorted(path.parent for path in REPORTS.glob("*/run.json"))
    write_index(REPORTS, runs)
    for directory in runs:
        text = (directory / "run.json").read_text()
        if directory.name in names or any(f'"run": "{name}"' in text for name in names):
            write_report(directory)
            shutil.rmtree(directory / "csv")  # The page holds them too.
            print(directory / "report.html")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("suites", nargs="*")
    parser.add_argument("--rebuild", action="store_true")
    parser.add_argument("--jobs", type=int, help="workers; by default the usable cores")
    options = parser.parse_args()
    names = options.suites or sorted(shipped())
    if unknown := [name for name in names if name not in shipped()]:
        parser.error(f"there is no shipped suite {unknown[0]}")
    for name in names:
        if options.rebuild:
            reword(name)
        else:
            run(name, options.jobs)
    write(names)


if __name__ == "__main__":
    main()

"""Claiming a run directory, and writing its results."""

import csv
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from filelock import FileLock, Timeout

from ..common.errors import InputError
from ..common.files import write_atomically
from ..common.options import option
from ..common.text import escape_cell
from ..run_directory import FORMAT
from . import store
from .locks import check_locks
from .suite import Curve

_LOCK = ".lspibench.lock"
_FOLDERS = ("tables", "figures", "csv", "latex")
_REPORT = ("claims.csv", "report.md", "report.html", "width.txt")
_OUTPUTS = ("results.csv", "run.json", *_REPORT, *_FOLDERS)


@contextmanager
def claim(directory: Path) -> Iterator[None]:
    """Hold a directory for one run. The system frees the lock however the run ends."""
    elsewhere = f"choose another {option('out')}."
    if previous(directory).get("format", FORMAT) > FORMAT:
        raise InputError(f"{directory} is from a later release. Upgrade, or {elsewhere}")
    if not (directory / store.NAME).exists() and not previous(directory):
        for name in _OUTPUTS:
            if (directory / name).exists():
                raise InputError(
                    f"{directory / name} was not written by a run, and would be overwritten. "
                    f"Move it, or {elsewhere}"
                )
    try:
        directory.mkdir(parents=True, exist_ok=True)
        check_locks(directory)
        with FileLock(directory / _LOCK, blocking=False):
            for folder in ("", *_FOLDERS):
                # A run that was killed may have left the temporary files of an atomic write.
                for draft in (directory / folder).glob(".*.[0-9]*.draft"):
                    draft.unlink()
            yield
    except Timeout:
        raise InputError(f"Another run is using {directory}. Wait for it, or {elsewhere}") from None
    except OSError as error:
        raise InputError(
            f"Cannot write to {directory}: {error}. Any finished cells are kept."
        ) from error


def is_output(file: Path, directory: Path) -> bool:
    """Whether a file is one of those that a run in `directory` writes."""
    file, directory = file.resolve(), directory.resolve()
    if directory not in file.parents:
        return False
    name = file.relative_to(directory).parts[0]
    return name in (*_OUTPUTS, _LOCK) or name.startswith(store.NAME)


def previous(directory: Path) -> dict[str, Any]:
    """The run.json that an earlier run wrote, or nothing."""
    with suppress(OSError, ValueError):
        match json.loads((directory / "run.json").read_bytes()):
            case {"format": int(), "curves": list()} as record:
                return record
    return {}


def write_results(
    directory: Path,
    curves: Sequence[Curve],
    keys: Sequence[str],
    cells: store.Store,
    tuning: Sequence[Mapping[str, Any]],
) -> dict[str, int]:
    """Write results.csv and tables/ from the store and from the rows of the `tuning` table.

    Returns the number of rows of each file.
    """
    study = curves[0].study
    leading = ["series", *swept(curves)]
    results = _Sheet([*leading, *row_keys(curves), study.size_column, "seed"])
    tables: dict[str, _Sheet] = defaultdict(lambda: _Sheet([*leading, study.size_column, "seed"]))
    for curve, key in zip(curves, keys, strict=True):
        for size in curve.sizes:
            for seed, found in cells.results(key, size, curve.seeds):
                cell = curve.columns(size, seed)
                for row in found["rows"]:
                    results.add(row | curve.normalised(row) | cell)
                for name, rows in found["tables"].items():
                    for row in rows:
                        tables[name].add(row | cell)
    for row in tuning:
        tables["tuning"].add(row)
    files = {"results.csv": results} | {
        f"tables/{name}.csv": tables[name] for name in sorted(tables)
    }
    for file, sheet in files.items():
        (directory / file).parent.mkdir(exist_ok=True)
        write_atomically(directory / file, sheet.text())
    for path in (directory / "tables").glob("*.csv"):
        if path.stem not in tables and path.stem in previous(directory).get("tables", ()):
            path.unlink()
    return {file: sheet.rows for file, sheet in files.items()}


def swept(curves: Sequence[Curve]) -> list[str]:
    return list(dict.fromkeys(path for curve in curves for path in curve.sweep))


def row_keys(curves: Sequence[Curve]) -> list[str]:
    return list(dict.fromkeys(key for curve in curves for key in curve.study.row_keys))


class _Sheet:
    """A CSV file whose columns grow as rows bring new ones. Rows are held as compact text."""

    def __init__(self, columns: Sequence[str]) -> None:
        self.rows = 0
        self._columns = dict.fromkeys(columns)
        self._lines: list[str] = []
        self._widths: list[int] = []
        self._writer = csv.writer(SimpleNamespace(write=self._lines.append))

    def add(self, row: Mapping[str, Any]) -> None:
        self.rows += 1
        self._columns.update(dict.fromkeys(row))
        self._write(map(row.get, self._columns))

    def text(self) -> str:
        self._write(self._columns)
        lines = [
            line.removesuffix("\r\n") + "," * (len(self._columns) - width)
            for line, width in zip(self._lines, self._widths, strict=True)
        ]
        return "\n".join([lines.pop(), *lines, ""])

    def _write(self, values: Any) -> None:
        self._writer.writerow([escape_cell(v) if isinstance(v, str) else v for v in values])
        self._widths.append(len(self._columns))

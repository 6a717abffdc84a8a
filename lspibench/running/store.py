"""Finished cells, in one SQLite file that only the parent process writes."""

import io
import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..common.errors import InputError
from ..common.options import option
from ..studies.study import Outcome
from .locks import check_locks

NAME = "store.sqlite"
FORMAT = 1
_APPLICATION = int.from_bytes(b"LSPI")
_SCHEMA = f"""
    BEGIN;
    PRAGMA application_id = {_APPLICATION};
    PRAGMA user_version = {FORMAT};
    CREATE TABLE cells (
        curve TEXT, size INTEGER, seed INTEGER, checksum INTEGER, results BLOB, arrays BLOB,
        PRIMARY KEY (curve, size, seed)
    );
    COMMIT;
"""

_BUSY_SECONDS = 60  # A reader and the writer wait for each other.

# These tables are created when their first row is added, so older stores need no migration.
_PROCESSORS = """CREATE TABLE IF NOT EXISTS processors (
    curve TEXT, name TEXT, PRIMARY KEY (curve, name)
)"""
_INPUTS = """CREATE TABLE IF NOT EXISTS inputs (
    curve TEXT, kind TEXT, name TEXT, value TEXT, PRIMARY KEY (curve, kind, name, value)
)"""

StoredCell = tuple[str, int, int, int, bytes, bytes]
StoredInput = tuple[str, str, str, str]


def record(curve: str, size: int, seed: int, outcome: Outcome) -> StoredCell:
    """A cell as it is stored. Rows are JSON, since SQLite would turn a NaN into NULL."""
    content = {"rows": outcome.rows, "tables": outcome.tables, "fit_seconds": outcome.fit_seconds}
    results = json.dumps(content, default=_scalar).encode()
    file = io.BytesIO()
    if outcome.arrays:
        np.savez(file, allow_pickle=False, **outcome.arrays)
    arrays = file.getvalue()
    return curve, size, seed, _checksum(curve, size, seed, results), results, arrays


class Store:
    """Cells by curve, size and seed. None is ever changed or removed."""

    def __init__(self, connection: sqlite3.Connection, directory: Path) -> None:
        self.directory = directory
        self._connection = connection

    def add(
        self, records: Sequence[StoredCell], inputs: Sequence[StoredInput] = (), processor: str = ""
    ) -> None:
        """Store cells with their inputs and their type of CPU, in one transaction."""
        with self._connection as database:
            if records:
                database.execute(_PROCESSORS)
                rows = {(curve, processor) for curve, *_ in records}
                database.executemany("INSERT OR IGNORE INTO processors VALUES (?, ?)", rows)
            if inputs:
                database.execute(_INPUTS)
                database.executemany("INSERT OR IGNORE INTO inputs VALUES (?, ?, ?, ?)", inputs)
            database.executemany("INSERT INTO cells VALUES (?, ?, ?, ?, ?, ?)", records)

    def has(self, curve: str) -> bool:
        """Whether any cell of a curve is stored."""
        query = "SELECT 1 FROM cells WHERE curve = ? LIMIT 1"
        return self._connection.execute(query, (curve,)).fetchone() is not None

    def inputs(self, curve: str) -> list[tuple[Any, str, str]]:
        """The kind, name and value of all that the cells of a curve read."""
        if not self._has_table("inputs"):
            return []
        query = "SELECT kind, name, value FROM inputs WHERE curve = ? ORDER BY kind DESC, name"
        return self._connection.execute(query, (curve,)).fetchall()

    def processors(self, curves: Iterable[str]) -> list[str]:
        """The types of CPU that computed the cells of some curves."""
        if not self._has_table("processors"):
            return []
        wanted, rows = set(curves), self._connection.execute("SELECT curve, name FROM processors")
        return sorted({name for curve, name in rows if curve in wanted})

    def done(self, curve: str, sizes: Iterable[int], seeds: int) -> set[tuple[int, int]]:
        """The (size, seed) of each stored cell of a grid."""
        wanted = set(sizes)
        query = "SELECT size, seed FROM cells WHERE curve = ? AND seed < ?"
        cells = self._connection.execute(query, (curve, seeds))
        return {cell for cell in cells if cell[0] in wanted}

    def results(self, curve: str, size: int, seeds: int) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each stored seed of one size, in order, with its rows and tables."""
        query = """SELECT seed, checksum, CAST(results AS BLOB) FROM cells
            WHERE curve = ? AND size = ? AND seed < ? ORDER BY seed"""
        for seed, checksum, results in self._connection.execute(query, (curve, size, seeds)):
            # SQLite notices damage to its structure, but not to a value.
            if checksum != _checksum(curve, size, seed, results or b""):
                raise sqlite3.DatabaseError(f"size {size}, seed {seed} fails its checksum")
            yield seed, json.loads(results)

    def arrays(self, curve: str, size: int, seed: int) -> dict[str, np.ndarray] | None:
        """A cell's arrays, or None if it is not stored."""
        query = "SELECT arrays FROM cells WHERE curve = ? AND size = ? AND seed = ?"
        if (found := self._connection.execute(query, (curve, size, seed)).fetchone()) is None:
            return None
        try:
            return dict(np.load(io.BytesIO(found[0]))) if found[0] else {}
        except Exception as error:  # A damaged archive fails its own checksums, in many ways.
            raise sqlite3.DatabaseError(f"size {size}, seed {seed}: {error}") from error

    def _has_table(self, name: str) -> bool:
        return bool(self._connection.execute(f"PRAGMA table_info({name})").fetchall())


@contextmanager
def open_store(directory: Path, *, create: bool = True) -> Iterator[Store]:
    """The store of a run directory. Without `create`, a missing one reads as empty."""
    path = directory / NAME
    source = path if create or path.exists() else ":memory:"
    try:
        with closing(sqlite3.connect(source, timeout=_BUSY_SECONDS)) as database:
            _prepare(database, path, writing=create)
            yield Store(database, directory)
    except sqlite3.OperationalError as error:
        check_locks(directory)
        busy = "locked" in str(error)
        cause = "Does another program have it open?" if busy else "Is the disk full or read-only?"
        raise InputError(
            f"Cannot use {path}: {error}. {cause} "
            "The stored cells are kept: mend that, and run the same command again."
        ) from None
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"{path} is damaged ({error}). Restore it from a copy, or move it away and run the "
            "same command to compute its cells again."
        ) from None


def _prepare(database: sqlite3.Connection, path: Path, *, writing: bool) -> None:
    """Check that the database is a store, or make it one, and give it a rollback journal.

    Earlier releases used a write-ahead log, whose shared memory does not work on a network file
    system. Under an exclusive lock, SQLite reads such a log without it.
    """
    database.execute("PRAGMA locking_mode = EXCLUSIVE")
    application, version, used = database.execute(
        """SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)
        FROM pragma_application_id, pragma_user_version"""
    ).fetchone()
    if used and application != _APPLICATION:
        raise InputError(f"{path} is another program's database. Choose another {option('out')}.")
    if version > FORMAT:
        raise InputError(f"{path} has format {version}. Upgrade lspibench to read it.")
    if writing:
        database.execute("PRAGMA journal_mode = DELETE")
    if not used:
        database.executescript(_SCHEMA)
    # SQLite gives up an exclusive lock only at the next read.
    database.executescript("PRAGMA locking_mode = NORMAL; SELECT count(*) FROM sqlite_master")


def _checksum(curve: str, size: int, seed: int, results: bytes) -> int:
    return zlib.crc32(results, zlib.crc32(f"{curve} {size} {seed}".encode()))


def _scalar(value: Any) -> Any:
    if not isinstance(value, np.generic):
        raise TypeError(f"A row holds numbers and text, not {type(value).__name__}.")
    return value.item()

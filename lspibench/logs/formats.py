"""Each format of log, read into one kind of table."""

import csv
import io
import json
import re
import warnings
import zlib
from contextlib import suppress
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from ..common import limits
from ..common.errors import InputError
from .columns import role_of
from .options import LogOptions
from .parsing import NUMBER, LogTable

_HEAD = 2**18  # Characters in which a CSV's header is looked for.
_FORMATS = "Logs are CSV, Parquet, JSON Lines or NPZ files, Minari folders or DataFrames."


def read_table(source: Any, options: LogOptions) -> LogTable:
    """The cells of a log, under its own column names."""
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, "a DataFrame", options)
    if not isinstance(source, str | PathLike):
        raise InputError(f"this is not a log. {_FORMATS}")
    path = Path(source).expanduser()
    suffix = Path(re.sub(r"\.(gz|bz2|zst)$", "", path.name.lower())).suffix
    if suffix in (".pkl", ".pickle", ".npy", ".xlsx", ".xls", ".h5", ".hdf5", ".mat", ".zip"):
        raise InputError(f"{suffix} files are not read. {_FORMATS}")
    try:
        limits.check(path.stat().st_size, limits.LOG_BYTES, "bytes", "Use a part of the log.")
        return (_minari if path.is_dir() else _READERS.get(suffix, _csv))(path, options)
    except InputError:
        raise
    except UnicodeError:
        raise InputError(
            f"the text is not {options.encoding.removesuffix('-sig')}. Save it as UTF-8, or name "
            f"its encoding, as in --encoding utf-16. {_FORMATS}"
        ) from None
    except (OSError, ValueError, LookupError, EOFError, BadZipFile, zlib.error, csv.Error) as error:
        cause = getattr(error, "strerror", None) or str(error).strip().rstrip(".")
        raise InputError(f"it cannot be read: {cause}.") from None


def _text(path: Path, options: LogOptions) -> io.TextIOWrapper:
    return io.TextIOWrapper(pa.input_stream(path), options.encoding)


def _csv(path: Path, options: LogOptions) -> LogTable:
    with _text(path, options) as file:
        lines = file.read(_HEAD).split("\n")
    top = [_split(line, options) for line in lines[:50]]
    if not any(any(cells) for _, cells in top):
        raise InputError("it is empty.")
    # The header is the line that names most parts of a transition, whatever stands above it.
    named = [len({role_of(cell, options) for cell in cells} - {None}) for _, cells in top]
    start = int(np.argmax(named if max(named) > 1 else [len(c) * any(c) for _, c in top]))
    delimiter, names = top[start]
    positions = [str(i) for i in range(len(names))]
    numeric = any(re.fullmatch(NUMBER, name.replace(",", ".")) for name in names)
    # A DataFrame with no column names is saved under the header 0, 1, 2, ...
    if numeric and max(named) < 2 and names not in (positions, ["", *positions[:-1]]):
        names, header = positions, "no header"
    else:
        start += 1
        header = f"the header in row {start}"
    decimal = options.decimal or _decimal(lines[start : start + 500], delimiter)
    with _text(path, options) as file, warnings.catch_warnings():
        # pandas only warns when it cuts long rows short.
        warnings.simplefilter("error", pd.errors.ParserWarning)
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        for _ in range(start):
            file.readline()
        try:
            frame = pd.read_csv(
                file,
                sep=r"\s+" if delimiter == " " else delimiter,
                decimal=decimal,
                names=positions,
                index_col=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=[""],
                nrows=limits.SAMPLES + 1,
            )
        except (pd.errors.ParserWarning, pd.errors.ParserError) as error:
            if "EOF inside" in str(error):
                raise InputError("a quotation mark is never closed.") from None
            line = re.search(r"in line (\d+)", str(error))
            raise InputError(
                f"row {start + int(line[1] if line else 1)} has more than the {len(names)} cells "
                f"of the first row. A cell that holds {delimiter!r} must be in quotes."
            ) from None
    frame.columns, frame.index = names, frame.index + start + 1
    comma = ", decimal commas" * (decimal == ",")
    return LogTable(frame, f"CSV with {delimiter!r} between cells{comma} and {header}", decimal)


def _split(line: str, options: LogOptions) -> tuple[str, list[str]]:
    """A line's delimiter and cells. One line at a time, so that a title cannot mislead."""
    line, sniffer = line.removeprefix("#").strip(" "), csv.Sniffer()
    # Commas and spaces also occur inside cells, so the others come first.
    sniffer.preferred = list("\t;|, ")
    delimiter = options.delimiter or ","
    with suppress(csv.Error):
        unquoted = re.sub(r'"[^"]*"', "x", line)[:4096]
        delimiter = options.delimiter or sniffer.sniff(unquoted, "\t;|, ").delimiter
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return delimiter, [cell.strip() for cell in cells]


def _decimal(lines: list[str], delimiter: str) -> str:
    """The decimal mark. A number that has the other one is refused when its column is read."""
    cells = [cell.strip() for row in csv.reader(lines, delimiter=delimiter) for cell in row]
    # 1,234 may be a thousand, and "3,4" among commas may be a pair: neither is evidence.
    comma = re.compile(r"[-+]?(?![1-9]\d{0,2},\d{3}$)\d+,\d+(e[-+]?\d+)?", re.IGNORECASE)
    return "," if delimiter != "," and any(map(comma.fullmatch, cells)) else "."


def _json_lines(path: Path, options: LogOptions) -> LogTable:
    parts = []
    with _text(path, options) as file:
        lines = ((row, line) for row, line in enumerate(file, 1) if line.strip())
        while chunk := list(islice(lines, 50_000)):
            records = [_record(row, line) for row, line in chunk]
            parts.append(pd.DataFrame(records, index=[row for row, _ in chunk]))
    frame = pd.concat(parts) if parts else pd.DataFrame()
    rewards = next((frame[name] for name in frame if role_of(name, options) == "reward"), None)
    if rewards is not None and isinstance(rewards.iloc[0], list):  # A line is a batch of rows.
        counts = frame.map(lambda cell: len(cell) if isinstance(cell, list) else None)
        frame = frame.explode([name for name in frame if counts[name].equals(counts[rewards.name])])
    return LogTable(frame, "JSON Lines", options.decimal or ".")


def _record(row: int, line: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(record := json.loads(line), dict):
            return record
    raise InputError(f"row {row} is not a JSON object. JSON Lines has one whole object on a line.")


def _parquet(path: Path, options: LogOptions) -> LogTable:
    # Buffering and threads would each hold on to another copy of the log.
    with ParquetFile(path, pre_buffer=False) as file:
        frame = file.read(use_threads=False).to_pandas(split_blocks=True, use_threads=False)
    return _from_frame(frame, "Parquet", options)


def _from_frame(frame: pd.DataFrame, kind: str, options: LogOptions) -> LogTable:
    """A named index, such as episode and step, counts among the columns."""
    levels = [name for name in frame.index.names if name and name not in frame]
    frame = (frame.reset_index(levels) if levels else frame).reset_index(drop=True)
    return LogTable(frame, f"{kind} (rows count from 0)", options.decimal or ".")


def _npz(path: Path, options: LogOptions) -> LogTable:
    arrays, skipped = {}, []
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        for name in archive:
            try:
                arrays[name] = np.atleast_1d(archive[name])
            except ValueError:
                if role_of(name, options):
                    raise InputError(
                        f"array '{name}' holds pickled objects, which could run code. "
                        "Save it as an array of numbers or strings."
                    ) from None
                skipped.append(name)
    unread = f", without unpickling {', '.join(skipped)}" if skipped else ""
    splits = arrays.pop("indices", np.zeros(0, int))
    return LogTable(_from_arrays(arrays, splits, options), f"NPZ (rows count from 0){unread}")


def _minari(path: Path, options: LogOptions) -> LogTable:
    data = path / "data" if (path / "data").is_dir() else path
    if not (data / "metadata.json").is_file():
        raise InputError(f"this folder is not a Minari data set. {_FORMATS}")
    # Where the spaces are missing, Minari imports and runs the environment that the file names.
    spaces = {"observation_space", "action_space"}
    if not spaces <= set(json.loads((data / "metadata.json").read_bytes())):
        raise InputError("its metadata lack the spaces. Save it again with a recent Minari.")
    try:
        from minari import MinariDataset

        episodes = list(MinariDataset(data).iterate_episodes())
    except ImportError as error:
        raise InputError(f"Minari data sets need the extra lspibench[minari]: {error}") from None
    if not episodes or isinstance(episodes[0].observations, dict | tuple):
        raise InputError("it needs episodes whose observations are a Box or a Discrete space.")
    names = ("observations", "actions", "rewards", "terminations", "truncations")
    arrays = {name: np.concatenate([getattr(e, name) for e in episodes]) for name in names}
    splits = np.cumsum([len(episode) for episode in episodes])[:-1]
    return LogTable(_from_arrays(arrays, splits, options), "a Minari data set (rows count from 0)")


def _from_arrays(arrays: dict[str, Any], splits: np.ndarray, options: LogOptions) -> pd.DataFrame:
    """Arrays as columns. If each episode has one more state than steps, it gets a closing row."""
    roles = {name: role_of(name, options) for name in arrays}
    sizes = {role: len(arrays[name]) for name, role in roles.items()}
    steps = sizes.get("action", max(sizes.values(), default=0))
    rows, episodes = sizes.get("state", steps), len(splits) + 1
    columns, index = {}, pd.RangeIndex(steps)
    if rows == steps + episodes:
        lengths = np.diff(splits, prepend=0, append=steps)
        if splits.dtype.kind not in "iu" or (lengths < 1).any():
            raise InputError("array 'indices' must hold the steps at which episodes start.")
        index = index + np.repeat(np.arange(episodes), lengths)
        last = index[np.cumsum(lengths) - 1]
        if "episode" not in sizes:
            columns["episode"] = pd.Series(np.repeat(np.arange(episodes), lengths + 1))
    for name, array in arrays.items():
        if rows == steps + episodes and len(array) == episodes != steps and array.dtype == bool:
            # A flag for a whole episode is often set at time limits too, whatever it is called.
            done = pd.Series(array, last).reindex(index, fill_value=False)
            columns["done" if roles[name] == "terminated" else name] = done
        elif len(array) in (steps, rows) and array.ndim <= 2 and rows - steps in (0, episodes):
            where = index if len(array) == steps else None
            vectors = array.reshape(len(array), -1).T if array.size else ()
            for i, values in enumerate(vectors):
                columns[f"{name}.{i}" if len(vectors) > 1 else name] = pd.Series(
                    values.astype(str) if values.dtype.kind == "S" else values, where, copy=False
                )
        elif roles[name]:
            raise InputError(
                f"array '{name}' has shape {array.shape}, but there are {steps:,} steps. "
                "Each array needs one number or one vector for each step."
            )
    return pd.DataFrame(columns, copy=False).sort_index()


_READERS = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), _json_lines),
    **dict.fromkeys((".parquet", ".pq"), _parquet),
    ".npz": _npz,
}

"""Each format of log, read by its library into one kind of table."""

import csv
import json
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, TextIO
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from ..common import limits
from ..common.errors import InputError
from ..common.options import option
from .arrays import from_arrays, needed_roles, read_minari, read_npz
from .columns import role_of
from .log import ENDS
from .messages import RECIPES, listing
from .options import LogOptions
from .sheets import open_text, read_csv, read_workbook
from .table import LogTable, flattened, truth

_FORMATS = (
    "Logs are CSV, Excel (.xlsx), Parquet, JSON or NPZ files, Minari data sets, DataFrames or "
    "dicts of arrays."
)
_UNREAD = {
    **dict.fromkeys(
        (".pkl", ".pickle", ".pt", ".pth"),
        "Unpickling could run code. If you trust the file, load it and save its arrays, "
        f"as under {RECIPES}.",
    ),
    **dict.fromkeys(
        (".h5", ".hdf5"),
        "Each library arranges them in its own way. For Minari, give the data set's folder. For "
        f"d3rlpy or D4RL, save the arrays as under {RECIPES}.",
    ),
    **dict.fromkeys((".npy", ".xls", ".ods", ".mat", ".zip"), _FORMATS),
}
_POLICY = "policy_batches"  # The key of RLlib's batches, and then a column of their policies.
_DAMAGE = (
    OSError,
    ValueError,
    LookupError,
    EOFError,
    BadZipFile,
    zlib.error,
    csv.Error,
    ParseError,
)


def read_table(source: Any, options: LogOptions) -> LogTable:
    """The cells of a log, under its own column names."""
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, "a DataFrame", options)
    if isinstance(source, Mapping):
        return from_arrays(source, "arrays", options)
    if not isinstance(source, str | PathLike):
        raise InputError(f"this is not a log. {_FORMATS}")
    path = Path(source).expanduser()
    suffix = Path(re.sub(r"\.(gz|bz2|zst)$", "", path.name.lower())).suffix
    if suffix in _UNREAD:
        raise InputError(f"{suffix} files are not read. {_UNREAD[suffix]}")
    try:
        if path.is_dir() or (re.search(r"-v\d+$", path.name) and not path.exists()):
            return read_minari(path, options)
        limits.check(path.stat().st_size, limits.LOG_BYTES, "bytes", "Use a part of the log.")
        return _READERS.get(suffix, read_csv)(path, options)
    except InputError:
        raise
    except UnicodeError:
        raise InputError(
            f"the text is not {options.encoding.removesuffix('-sig')}. Save it as UTF-8, or name "
            f"its encoding, as in {option('encoding', 'utf-16')}. {_FORMATS}"
        ) from None
    except (*_DAMAGE, RecursionError) as error:
        cause = getattr(error, "strerror", None) or str(error).strip().rstrip(".")
        raise InputError(f"it cannot be read: {cause}.") from None


def _read_json(path: Path, options: LogOptions) -> LogTable:
    parts = []
    with open_text(path, options) as file:
        records = _records(file)
        while chunk := list(islice(records, 50_000)):
            rows = [(n, inner) for n, record in chunk for inner in _unwrapped(n, record, options)]
            parts.append(pd.DataFrame([inner for _, inner in rows], [n for n, _ in rows]))
    frame = flattened(pd.concat(parts)) if parts else pd.DataFrame()
    if _POLICY in frame and len(policies := frame.pop(_POLICY).dropna().unique()) > 1:
        raise InputError(
            f"it holds the batches of the policies {listing(sorted(policies))}, whose tasks may "
            "differ. Keep one of them in 'policy_batches'."
        )
    return LogTable(_unbatched(frame, options), "JSON", options.decimal or ".")


def _unbatched(frame: pd.DataFrame, options: LogOptions) -> pd.DataFrame:
    """A row for each step, if a record's reward is a list, and so the record is a batch of rows."""
    roles = needed_roles(list(frame), options)
    rewards = next((name for name in frame if roles[name] in ("reward", "cost")), None)
    if not (rewards and isinstance(frame[rewards].iloc[0], list)):
        return frame
    counts = frame.map(lambda cell: len(cell) if isinstance(cell, list) else None)
    batched = [name for name in frame if counts[name].equals(counts[rewards])]
    # Any other entry is repeated in each row. That is right for an id, but it would make one long
    # vector of an episode's states, or an end of each of its steps.
    for name in [name for name in frame if name not in batched and counts[rewards].max() > 1]:
        is_list = roles[name] in ("state", "next_state", "action") and counts[name].notna().any()
        if is_list or (roles[name] in (*ENDS, "start") and np.nan_to_num(truth(frame[name])).any()):
            raise InputError(
                f"in a batch of rows, {name!r} must be a list that is as long as {rewards!r}. "
                "If an episode has one more state than steps, write all but the last as the "
                "states, and all but the first as the next states."
            )
    return frame.explode(batched).infer_objects()


def _records(file: TextIO) -> Iterator[tuple[int, dict[str, Any]]]:
    """The numbered objects of JSON Lines, or of one document that is an array or an object."""
    for row, line in enumerate(file, 1):
        text = line.strip()
        if text.startswith("[") or text == "{":
            document = json.loads(line + file.read())
            for number, record in enumerate(document if text != "{" else [document], 1):
                if not isinstance(record, dict):
                    raise InputError(f"item {number} of the array is not a JSON object.")
                yield number, record
        elif text:
            yield row, _record(row, text)


def _unwrapped(row: int, record: dict[str, Any], options: LogOptions) -> list[dict[str, Any]]:
    """A record itself, the batches in RLlib's MultiAgentBatch, or the steps of RLDS's episode."""
    batches = record.get(_POLICY)
    if isinstance(batches, dict) and all(isinstance(batch, dict) for batch in batches.values()):
        return [batch | {_POLICY: policy} for policy, batch in batches.items()]
    steps = record.get("steps")
    if not (steps and isinstance(steps, list) and all(isinstance(step, dict) for step in steps)):
        return [] if steps == [] else [record]
    shared = {"invalid": record["invalid"]} if "invalid" in record else {}
    if not any(role_of(name, options) == "episode" for name in steps[0]):
        shared["episode"] = row
    return [shared | step for step in steps]


def _record(row: int, line: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(record := json.loads(line), dict):
            return record
    raise InputError(f"row {row} is not a JSON object. JSON Lines has one whole object on a line.")


def _read_parquet(path: Path, options: LogOptions) -> LogTable:
    # Buffering and threads would each hold on to another copy of the log.
    with ParquetFile(path, pre_buffer=False) as file:
        table = file.read(use_threads=False)
    for number, field in enumerate(table.schema):
        if isinstance(field.type, pa.FixedShapeTensorType):  # pandas has no type for a tensor.
            table = table.set_column(
                number, field.name, table[number].cast(field.type.storage_type)
            )
    frame = table.to_pandas(split_blocks=True, use_threads=False)
    del table
    return _from_frame(frame, "Parquet", options)


def _from_frame(frame: pd.DataFrame, kind: str, options: LogOptions) -> LogTable:
    """A named index, such as episode and step, counts among the columns."""
    levels = [name for name in frame.index.names if name and name not in frame]
    frame = (frame.reset_index(levels) if levels else frame).reset_index(drop=True)
    return LogTable(frame, f"{kind} (rows count from 0)", options.decimal or ".")


_READERS = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), _read_json),
    **dict.fromkeys((".parquet", ".pq"), _read_parquet),
    **dict.fromkeys((".xlsx", ".xlsm"), read_workbook),
    ".npz": read_npz,
}

"""Logs that are a grid of cells under a header: delimited text and Excel workbooks."""

import csv
import io
import re
import warnings
from functools import partial
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa

from ..common import frames, limits
from ..common.errors import InputError, nearest
from ..common.options import option
from .columns import role_of
from .messages import listing
from .options import LogOptions
from .table import NUMBER, LogTable, as_text

# The header is looked for within this many characters, and this many rows.
_HEAD, _TOP = 2**18, 50
_DELIMITERS = "\t;|, "  # Commas and spaces also occur inside cells, so the others win a tie.

Rows = list[list[str]]


def open_text(path: Path, options: LogOptions) -> io.TextIOWrapper:
    """A text file, which may be compressed."""
    return io.TextIOWrapper(pa.input_stream(path), options.encoding)


def read_csv(path: Path, options: LogOptions) -> LogTable:
    """Delimited text, with its delimiter, header and decimal mark found out."""
    with open_text(path, options) as file:
        lines = [line[: csv.field_size_limit()] for line in file.read(_HEAD).split("\n")]
    if not "".join(lines).strip():
        raise InputError("it is empty.")
    tops = {d: _split(lines[:_TOP], d) for d in options.delimiter or _DELIMITERS}
    delimiter = max(tops, key=lambda d: _merit(tops[d], options))
    start, names, header = _header(tops[delimiter], options)
    if _has_row_names(tops[delimiter][start:], len(names)):
        names = ["", *names]
    decimal = options.decimal or _decimal(lines[start : start + 500], delimiter)
    parse = partial(_parse, path, options, start, len(names), delimiter, decimal=decimal)
    comma = ", decimal commas" if decimal == "," else ""
    kind = f"CSV with {delimiter!r} between cells{comma} and {header}"
    frame = parse()
    frame.columns = names
    table = LogTable(frame, kind, decimal)
    places = {normalize("NFC", name): str(place) for place, name in enumerate(names)}
    # All columns are parsed, since `usecols` fails if the rows are shorter than the header.
    table.reread = lambda name: (
        parse(dtype={places[name]: frames.TEXT})[places[name]] if name in places else None
    )
    return table


def _parse(
    path: Path, options: LogOptions, start: int, width: int, delimiter: str, **more: Any
) -> pd.DataFrame:
    """The rows after the first `start`, under their numbers in the file."""
    with open_text(path, options) as file, warnings.catch_warnings():
        # pandas only warns when it cuts long rows short.
        warnings.simplefilter("error", pd.errors.ParserWarning)
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        for _ in range(start):
            file.readline()
        try:
            frame = frames.read_csv(
                file,
                sep=r"\s+" if delimiter == " " else delimiter,
                names=[str(i) for i in range(width)],
                index_col=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=[""],
                nrows=limits.SAMPLES + 1,
                **more,
            )
        except (pd.errors.ParserWarning, pd.errors.ParserError) as error:
            if "EOF inside" in str(error):
                raise InputError("a quotation mark is never closed.") from None
            line = re.search(r"in line (\d+)", str(error))
            raise InputError(
                f"row {start + int(line[1] if line else 1)} has more than the {width} cells "
                f"of the first row. A cell that holds {delimiter!r} must be in quotes."
            ) from None
    frame.index += start + 1
    return frame


def read_workbook(path: Path, options: LogOptions) -> LogTable:
    """The sheet of an Excel workbook that holds the log."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # About styles and charts.
        sheets = pd.read_excel(
            path, None, header=None, keep_default_na=False, na_values=[""], engine="openpyxl"
        )
    tops = {name: sheet[:_TOP].apply(as_text).to_numpy().tolist() for name, sheet in sheets.items()}
    if options.sheet and options.sheet not in sheets:
        raise InputError(f"there is no sheet {options.sheet!r}. {nearest(options.sheet, sheets)}")
    filled = [name for name, top in tops.items() if top and options.sheet in (None, name)]
    if not filled:
        raise InputError("it is empty.")
    logs = [name for name in filled if max(_named(tops[name], options)) > 2] or filled
    if len(logs) > 1:
        raise InputError(
            f"the sheets {listing(logs)} could each be the log. Choose with {option('sheet')}."
        )
    start, names, header = _header(tops[logs[0]], options)
    frame = sheets[logs[0]][start:].infer_objects()
    frame.columns, frame.index = names, frame.index + 1
    return LogTable(frame, f"sheet {logs[0]!r} with {header}", options.decimal or ".")


def _split(lines: list[str], delimiter: str) -> Rows:
    """The cells of each line. One line at a time, so that a quote in a title cannot mislead."""
    bare = (line.removeprefix("#").strip(" ") for line in lines)
    rows = (next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) for line in bare)
    return [[cell.strip() for cell in row] for row in rows]


def _named(rows: Rows, options: LogOptions) -> list[int]:
    """How many parts of a transition each row names."""
    return [len({role_of(cell[:200], options) for cell in row} - {None}) for row in rows]


def _merit(rows: Rows, options: LogOptions) -> tuple[int, bool]:
    """The right delimiter gives a header that names most parts, or else rows of several cells."""
    named = max(_named(rows, options))
    return named if named > 1 else 0, bool(np.median([len(row) for row in rows if row]) > 2)


def _header(rows: Rows, options: LogOptions) -> tuple[int, list[str], str]:
    """How many rows stand above the data, the names of the columns, and that in words."""
    named = _named(rows, options)
    row = int(np.argmax(named if max(named) > 1 else [len(cells) * any(cells) for cells in rows]))
    names, positions = rows[row], [str(i) for i in range(len(rows[row]))]
    numeric = any(re.fullmatch(NUMBER, name.replace(",", ".")) for name in names)
    # A DataFrame with no column names is saved under the header 0, 1, 2, ...
    if numeric and max(named) < 2 and names not in (positions, ["", *positions[:-1]]):
        return row, positions, "no header"
    return row + 1, names, f"the header in row {row + 1}"


def _has_row_names(rows: Rows, width: int) -> bool:
    """Whether each row starts with its own name, for which R's write.table writes no header."""
    rows = [row for row in rows if any(row)]
    longer = all(len(row) == width + 1 for row in rows) and any(row[-1] for row in rows)
    return longer and len({row[0] for row in rows}) == len(rows) > 1


def _decimal(lines: list[str], delimiter: str) -> str:
    """The decimal mark. A number that has the other one is refused when its column is read."""
    cells = [cell.strip() for row in csv.reader(lines, delimiter=delimiter) for cell in row]
    # 1,234 may be a thousand, and "3,4" among commas may be a pair: neither is evidence.
    comma = re.compile(r"[-+]?(?![1-9]\d{0,2},\d{3}$)\d+,\d+(e[-+]?\d+)?", re.IGNORECASE)
    return "," if delimiter != "," and any(map(comma.fullmatch, cells)) else "."

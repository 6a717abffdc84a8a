"""A log's cells, parsed as numbers, vectors, flags, ids or times. Nothing is run as code."""

import ast
import json
import re
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn
from unicodedata import normalize

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from ..common import limits
from ..common.errors import InputError
from ..common.frames import TEXT, is_text
from ..common.options import option

# Each pattern is one group, because pandas 2.2 would anchor only the first and last alternatives.
NUMBER = r"(?i:[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|nan|inf|infinity))"
MISSING = r"(?i:|na|nan|#?n/a|null)"
EXACT = 2**53  # A float holds every whole number up to this one.
# What Python, NumPy and PyTorch print around the numbers of a vector.
WRAPPING = r",\s*(?:dtype|device|grad_fn|requires_grad)=[^\s,)]+|[A-Za-z_][\w.]*\(|[][()]"
_BRACKETED = r"\([^][(),\s]*\)"  # To an accountant (5) is -5, and Python never prints it.
_TRUTH = {"true": "1", "yes": "1", "t": "1", "false": "0", "no": "0", "f": "0"}
# The parts of a printed dict that are no literals, such as `array` and `dtype=int8`. Quoted text
# is matched first, so that it stays as it is.
_NOT_LITERAL = re.compile(r"""('[^']*'|"[^"]*")|,\s*dtype=[\w.]+|[A-Za-z_][\w.]*(?=\()|\bnp\.""")
_ITEM = r"""'[^']*'|"[^"]*"|[^\s,;|]+"""
# pandas does not guess these formats: years of two digits, and times of day.
_TIME_FORMATS = ("%m/%d/%y", "%d/%m/%y", "%d.%m.%y", "%H:%M", "%H:%M:%S")


class LogTable:
    """A log's non-empty rows. The index of `frame` holds their numbers in the log.

    Some formats declare more: `actions` has the labels of all actions, `environments` numbers
    each row's environment, and `wrapped` says that a ring buffer has overwritten its oldest rows.
    `reread` gives a column of a text file as it is spelt there.
    """

    def __init__(self, frame: pd.DataFrame, kind: str, decimal: str = ".") -> None:
        limits.check(len(frame), limits.SAMPLES, "rows", "Use a part of the log.")
        self.frame, self.kind, self.decimal = flattened(frame), kind, decimal
        self.actions: Sequence[Any] = ()
        self.environments: np.ndarray | None = None
        self.wrapped = False
        self.reread: Callable[[str], pd.Series | None] = lambda name: None
        self._moved: set[str] = set()
        empty = np.ones(len(frame), bool)
        for _, cells in self.frame.items():
            if empty.any():
                empty &= blank(cells)
        if empty.all():
            raise InputError("it has no rows of data.")
        if empty.any():
            self.frame = self.frame[~empty]

    def refuse(self, name: str, bad: np.ndarray, cause: str) -> None:
        """Raise `InputError` at the first cell of a column that is `bad`, if there is one."""
        if bad.any():
            self._fail(name, int(bad.argmax()), cause)

    def _fail(self, name: str, position: int, cause: str) -> NoReturn:
        cell = self.frame[name].iloc[position : position + 1]
        shown = "a blank or NaN" if blank(cell)[0] else repr(str(cell.iloc[0])[:60])
        row = self.frame.index[position + (name in self._moved)]
        raise InputError(f"row {row}, column {name!r}: {shown} {cause}")

    def fill(self, name: str, value: str) -> None:
        """Put `value` in the missing cells of a column."""
        cells, is_number = self.frame[name], re.fullmatch(NUMBER, value)
        if cells.dtype.kind == "f" and is_number:
            self.frame[name] = cells.fillna(float(value))
        elif (holes := missing(cells)).any():
            text = value.replace(".", self.decimal) if is_number else value
            self.frame[name] = self.labels(name).mask(holes, text)

    def labels(self, name: str) -> pd.Series:
        """A column as text. Whole numbers lose the `.0` that pandas adds beside blanks."""
        cells, plain = self.frame[name], r"-?\d+(\.\d+)?"
        if cells.dtype.kind == "f":
            values = cells.dropna().to_numpy(float)
            if (np.abs(values) <= EXACT).all() and (values % 1 == 0).all():
                cells, plain = cells.astype("Int64"), r"\d+"
        if cells.dtype == TEXT or (spelt := self.reread(name)) is None:
            return spelt_out(cells)
        # Codes such as 038 and 38, or 250.1 and 250.10, are one number but two labels.
        spelt = as_text(spelt.loc[cells.index])
        return spelt.where(spelt.str.fullmatch(plain), cells.astype(TEXT))

    def move_up(self, name: str) -> None:
        """Move a column up by one row. Messages still give the row in which a cell was logged."""
        self.frame[name] = self.frame[name].shift(-1)
        self._moved.add(name)

    def numbers(self, name: str, remedy: str = "") -> np.ndarray:
        """A column as floats, with NaN for missing cells."""
        cells = self.frame[name]
        if cells.dtype.kind in "biuf":
            return cells.to_numpy(np.float64, na_value=np.nan)
        text = as_text(cells)
        if text.iloc[:100].str.fullmatch("(?i:true|false)").any():
            text = text.str.lower().replace({"true": "1", "false": "0"})
        if self.decimal == ",":
            text = text.str.translate(str.maketrans(",.", ".,"))
        values, bad = _parse(text)
        if bad.any() and re.fullmatch(r"[-+]?\d[\d.,'\s]*(e[-+]?\d+)?", text.iloc[bad.argmax()]):
            remedy = (
                f"The decimal mark was taken to be '{self.decimal}'. Set it with "
                f"{option('decimal')}, and write numbers with no mark between thousands."
            )
        self.refuse(name, bad, f"is not a number. {remedy}".strip())
        return values

    def vectors(self, name: str, remedy: str = "") -> np.ndarray:
        """A column of numbers or of vectors as (rows, width), with NaN for blanks."""
        cells = self.frame[name]
        if cells.dtype.kind in "biuf":
            return self.numbers(name)[:, None]
        filled = ~(missing(cells) if cells.dtype == TEXT else blank(cells))
        first = cells.iloc[filled.argmax()]
        if not re.search(r"[\[(]", str(first)) or re.fullmatch(_BRACKETED, str(first).strip()):
            return self.numbers(name, remedy)[:, None]
        values = None
        if not isinstance(first, str):
            rows = cells[filled].tolist()
            if isinstance(first, np.ndarray) and first.dtype == object:
                rows = [*map(_as_list, rows)]
            with suppress(TypeError, ValueError):  # The text below finds the row at fault.
                values = np.array(rows, np.float64).reshape(len(rows), -1)
        if values is None:
            text = as_text(cells[filled].map(_as_list) if cells.dtype == object else cells[filled])
            values = self._printed(name, text, np.flatnonzero(filled))
        result = np.full((len(cells), values.shape[1]), np.nan)
        result[filled] = values
        return result

    def _printed(self, name: str, text: pd.Series, positions: np.ndarray) -> np.ndarray:
        bare = text.str.replace(WRAPPING, "", regex=True).str.strip().str.removesuffix(",")
        mixed = bare.str.contains(r"\d,\d") & bare.str.contains(r"\d;?\s+[-+]?\d|;")
        items = bare.reset_index(drop=True).str.split(r"\s*[,;]\s*|\s+", regex=True)
        widths, items = items.str.len().to_numpy(), as_text(items.explode())
        values, bad = _parse(items)
        width = np.bincount(widths).argmax()
        for rows, cause in (
            (np.flatnonzero(mixed), "has decimal commas. Use decimal points inside a vector."),
            (items.index[bad | (items == "")], "is not a vector of numbers."),
            (np.flatnonzero(widths != width), f"is ragged: other rows have {width} numbers."),
        ):
            if len(rows):
                self._fail(name, positions[rows[0]], cause)
        return values.reshape(-1, width)

    def flags(self, name: str, needed: np.ndarray | bool) -> np.ndarray:
        """A column as true or false. It may be blank where it is not `needed`."""
        cells = self.frame[name]
        if cells.dtype == bool:
            return cells.to_numpy(copy=True)
        values = truth(cells)
        bad = (values != 0) & (values != 1) & (needed | ~np.isnan(values))
        cause = "is not a flag: true or false, 1 or 0."
        if np.isnan(values[bad.argmax()]):
            cause += f" If it means false, say so with {option('fill')}."
        self.refuse(name, bad, cause)
        return values == 1

    def ids(self, names: Sequence[str]) -> np.ndarray:
        """A number for each distinct row of some columns, in the order that they first occur."""
        cells = self.frame[names[-1]]
        self.refuse(names[-1], blank(cells), "is not an id.")
        if cells.dtype.kind in "iu" and cells.is_monotonic_increasing:  # No hashing is needed.
            values = cells.to_numpy()
            ids = np.cumsum(np.r_[False, values[1:] != values[:-1]])
        elif cells.dtype.kind in "biufM":
            ids = pd.factorize(cells)[0]
        else:
            codes, distinct = pd.factorize(as_text(cells))
            ids = pd.factorize(distinct.str.normalize("NFC"))[0][codes]
        return pd.factorize(self.ids(names[:-1]) * len(ids) + ids)[0] if names[:-1] else ids


def dates(cells: pd.Series) -> list[np.ndarray]:
    """A column as days since 1970, once for each format of dates or times that fits all of it."""
    if cells.dtype.kind in "biuf":
        return []
    if cells.dtype.kind in "mM":
        epoch = pd.Timestamp(0, tz="UTC")
        spans = cells if cells.dtype.kind == "m" else pd.to_datetime(cells, utc=True) - epoch
        return [(spans / pd.Timedelta(days=1)).to_numpy(float, na_value=np.nan)]
    first = next(iter(as_text(first_filled(cells, 1))), "")
    if not re.search(r"\d", first) or re.fullmatch(NUMBER, first.replace(",", ".")):
        return []
    with warnings.catch_warnings(action="ignore"):  # pandas warns if the day must come first.
        guesses = [guess_datetime_format(first, dayfirst) for dayfirst in (False, True)]
    forms = ["ISO8601"] if re.match(r"\d{4}-", first) else dict.fromkeys([*guesses, *_TIME_FORMATS])
    text, readings = as_text(cells).mask(missing(cells)), []
    for form in filter(None, forms):
        with suppress(ValueError):
            readings += dates(pd.to_datetime(text, format=form, utc=True))
    return readings


def flattened(frame: pd.DataFrame, prefix: str = "") -> pd.DataFrame:
    """A frame with a column `a.b` for each entry `b` of a column `a` of dicts, at any depth."""
    parts = []
    for key, cells in frame.items():
        name = prefix + normalize("NFC", str(key).strip())
        cells = cells.astype(TEXT) if is_text(cells) else cells
        first = None if cells.dtype.kind in "biuf" else next(iter(first_filled(cells, 1)), None)
        entries = None
        if isinstance(first, dict):
            entries = pd.DataFrame([c if isinstance(c, dict) else {} for c in cells])
        elif isinstance(first, str) and re.match(r"""\s*{\s*['"}]""", first):
            codes, distinct = pd.factorize(as_text(cells))
            entries = pd.DataFrame([*map(_as_dict, distinct)]).iloc[codes]
        if entries is None:
            parts.append(cells.rename(name))
        else:
            parts.append(flattened(entries.set_axis(cells.index), f"{name}."))
    return pd.concat(parts, axis=1) if parts else frame


def _as_dict(text: str) -> dict[str, Any]:
    """A dict that JSON or Python has printed. Other text becomes the entry `unreadable`."""
    with suppress(ValueError, TypeError, RecursionError):  # JSON's parser is much the quicker.
        return dict(json.loads(text if '"' in text else text.replace("'", '"')))
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        literal = _NOT_LITERAL.sub(r"\1", text).replace("True_", "True").replace("False_", "False")
        return dict(ast.literal_eval(re.sub(r"-?\b(nan|inf)\b(?=[,\])}])", "None", literal)))
    return {"unreadable": text} if text else {}


def _as_list(cell: Any) -> Any:
    """A vector as nested lists. Arrow gives arrays of arrays, which NumPy prints rounded."""
    if isinstance(cell, np.ndarray):
        return [*map(_as_list, cell)] if cell.dtype == object else cell.tolist()
    return cell


def first_filled(cells: pd.Series, count: int) -> pd.Series:
    """The first cells that have a value, without a pass over a long column that has them early."""
    head = cells.iloc[:count]
    return cells[~missing(cells)].iloc[:count] if missing(head).all() else head[~missing(head)]


def truth(cells: pd.Series) -> np.ndarray:
    """Flags as 1 and 0, blanks as NaN, and anything else as another number."""
    if cells.dtype.kind in "biuf":
        return cells.to_numpy(np.float64, na_value=np.nan)
    codes, distinct = pd.factorize(as_text(cells).str.lower())
    bare = pd.Series(distinct, dtype=TEXT).str.replace(WRAPPING, "", regex=True)
    values, bad = _parse(bare.replace(_TRUTH))
    return np.where(bad, np.inf, values)[codes]


def is_flag(cells: pd.Series) -> bool:
    """Whether a column holds one flag in each row, or none."""
    if cells.dtype.kind not in "biuf" and as_text(first_filled(cells, 100)).str.match(r"\W").any():
        return False  # Such as [1], which lists an action.
    # The first rows rule out most columns.
    return all(
        np.isin(np.nan_to_num(truth(part)), (0, 1)).all() for part in (cells.iloc[:100], cells)
    )


def lists(cells: pd.Series) -> tuple[np.ndarray, list[list[Any]]]:
    """The distinct cells of a column, each as a list of labels, and which of them each row has."""
    if cells.dtype == object:
        cells = cells.map(_as_list)
    codes, distinct = pd.factorize(as_text(cells))
    items = [re.findall(_ITEM, re.sub(WRAPPING, "", cell)) for cell in distinct]
    return codes, [[label_of(item.strip("'\""), ".") for item in cell] for cell in items]


def spelt_out(cells: pd.Series) -> pd.Series:
    """Cells as text. NumPy's arrays are printed in full, so that no two of them look alike."""
    with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
        return cells.astype(TEXT)


def as_text(cells: pd.Series) -> pd.Series:
    """Cells as text, without the spaces around it."""
    return spelt_out(cells).fillna("").str.strip().str.replace("\N{MINUS SIGN}", "-")


def blank(cells: pd.Series) -> np.ndarray:
    """Which cells are empty."""
    empty = cells.isna().to_numpy()
    return empty | (cells.str.strip() == "").to_numpy() if cells.dtype == TEXT else empty


def missing(cells: pd.Series) -> np.ndarray:
    """Which cells are empty, or say so as R and spreadsheets do."""
    if cells.dtype == object:  # Only the text among numbers and vectors is looked at.
        is_text_cell = np.array([isinstance(cell, str) for cell in cells], bool)
        found = blank(cells).copy()
        found[is_text_cell] = missing(cells[is_text_cell].astype(TEXT))
        return found
    if cells.dtype.kind in "biufmM":
        return blank(cells)
    return as_text(cells).str.fullmatch(MISSING).to_numpy(bool)


def _parse(text: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """The numbers that some text spells, and where it is neither a number nor missing."""
    good = text.str.fullmatch(NUMBER).to_numpy(bool)
    values = text.where(good, "nan").astype("float64[pyarrow]")
    bad = ~good
    bad[~good] = ~text[~good].str.fullmatch(MISSING).to_numpy(bool)
    return values.to_numpy(np.float64, na_value=np.nan), bad


def label_of(text: str, decimal: str) -> Any:
    """The label that a cell spells: 1, 1.0 and [1] are the same, and a blank or NaN is None."""
    bare = text if re.fullmatch(_BRACKETED, text) else re.sub(WRAPPING, "", text)
    number = bare.replace(decimal, ".")
    if re.fullmatch(r"[-+]?[0-9]{1,30}", number):
        return int(number)
    if re.fullmatch(NUMBER, number):
        value = float(number)
        return None if np.isnan(value) else int(value) if value.is_integer() else value
    return {"": None, "True": True, "False": False}.get(text, plain_text(text))


def respelt(labels: Sequence[str]) -> np.ndarray:
    """Which labels differ from another only in letter case, width or a full stop."""
    folded = {label: normalize("NFKC", label).casefold().removesuffix(".") for label in labels}
    spellings = Counter(folded.values())
    return np.array(
        [bool(folded[label]) and spellings[folded[label]] > 1 for label in labels], bool
    )


def plain_text(text: str) -> str:
    """Text in one Unicode form, less the apostrophe that keeps a spreadsheet from running it."""
    return normalize("NFC", re.sub(r"^'(?=[-=+@'\t\r])", "", text))

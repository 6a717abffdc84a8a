"""A log's cells, parsed as numbers, vectors, flags or labels. Nothing is evaluated."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn
from unicodedata import normalize

import numpy as np
import pandas as pd

from ..common import limits
from ..common.errors import InputError
from ..common.frames import TEXT, is_text

# Each pattern is one group, because pandas 2.2 would anchor only the first and last alternatives.
NUMBER = r"(?i:[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|nan|inf|infinity))"
# What Python, NumPy and PyTorch print around the numbers of a vector.
_WRAPPING = r",\s*dtype=[\w.]+|[A-Za-z_][\w.]*\(|[][()]"
_BRACKETED = r"\([^][(),\s]*\)"  # To an accountant (5) is -5, and Python never prints it.
_TRUTH = {"true": "1", "yes": "1", "t": "1", "false": "0", "no": "0", "f": "0"}
# An entry of a dict that Python or JSON has printed: a vector, quoted text or a bare value.
_ENTRY = r"""['"]([^'"]+)['"]:\s*(?:[\w.]+\()?(\[[^]]*\]|\([^)]*\)|'[^']*'|"[^"]*"|[^\s,{})]+)"""
_ITEM = r"""'[^']*'|"[^"]*"|[^\s,;|]+"""


class LogTable:
    """A log's non-empty rows. The index of `frame` holds their numbers in the log.

    `actions` has the labels of all actions, where the log declares them.
    """

    def __init__(self, frame: pd.DataFrame, kind: str, decimal: str = ".") -> None:
        limits.check(len(frame), limits.SAMPLES, "rows", "Use a part of the log.")
        self.frame, self.kind, self.decimal = flattened(frame), kind, decimal
        self.actions: Sequence[Any] = ()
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
        raise InputError(f"row {cell.index[0]}, column {name!r}: {shown} {cause}")

    def numbers(self, name: str, remedy: str = "") -> np.ndarray:
        """A column as floats, with NaN for blanks."""
        cells = self.frame[name]
        if cells.dtype.kind in "biuf":
            return cells.to_numpy(np.float64, na_value=np.nan)
        text = as_text(cells)
        if text.iloc[:100].str.fullmatch("(?i:true|false)").any():
            text = text.str.lower().replace({"true": "1", "false": "0"})
        if self.decimal == ",":
            text = text.str.translate(str.maketrans(",.", ".,"))
        values, bad = _parse(text)
        if bad.any() and re.fullmatch(NUMBER, text.iloc[bad.argmax()].replace(",", ".")):
            remedy = (
                f"The decimal mark was taken to be '{self.decimal}'. Set it with --decimal, "
                "and write numbers with no mark between thousands."
            )
        self.refuse(name, bad, f"is not a number. {remedy}".strip())
        return values

    def vectors(self, name: str, remedy: str = "") -> np.ndarray:
        """A column of numbers or of vectors as (rows, width), with NaN for blanks."""
        cells = self.frame[name]
        if cells.dtype.kind in "biuf":
            return self.numbers(name)[:, None]
        filled = ~blank(cells)
        first = cells.iloc[filled.argmax()]
        if not re.search(r"[\[(]", str(first)) or re.fullmatch(_BRACKETED, str(first).strip()):
            return self.numbers(name, remedy)[:, None]
        values = None
        if not isinstance(first, str):
            with suppress(TypeError, ValueError):  # The text below finds the row at fault.
                values = np.array(cells[filled].tolist(), np.float64).reshape(filled.sum(), -1)
            if values is None:
                cells = cells.map(lambda c: c.tolist() if isinstance(c, np.ndarray) else c)
        if values is None:
            values = self._printed(name, as_text(cells[filled]), np.flatnonzero(filled))
        result = np.full((len(cells), values.shape[1]), np.nan)
        result[filled] = values
        return result

    def _printed(self, name: str, text: pd.Series, positions: np.ndarray) -> np.ndarray:
        bare = text.str.replace(_WRAPPING, "", regex=True).str.strip().str.removesuffix(",")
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
        self.refuse(name, bad, "is not a flag: true or false, 1 or 0.")
        return values == 1

    def ids(self, name: str) -> np.ndarray:
        """A number for each distinct cell of a column, in the order that they first occur."""
        cells = self.frame[name]
        self.refuse(name, blank(cells), "is not an id.")
        if cells.dtype.kind in "iu" and cells.is_monotonic_increasing:  # No hashing is needed.
            values = cells.to_numpy()
            return np.cumsum(np.r_[False, values[1:] != values[:-1]])
        return pd.factorize(cells.astype(TEXT) if cells.dtype == object else cells)[0]


def flattened(frame: pd.DataFrame, prefix: str = "") -> pd.DataFrame:
    """A frame with a column `a.b` for each entry `b` of a column `a` of dicts, at any depth."""
    parts = []
    for key, cells in frame.items():
        name = prefix + str(key).strip()
        cells = cells.astype(TEXT) if is_text(cells) else cells
        first = None if cells.dtype.kind in "biuf" else next(iter(first_filled(cells, 1)), None)
        if isinstance(first, dict):
            entries = pd.DataFrame([c if isinstance(c, dict) else {} for c in cells], cells.index)
            parts.append(flattened(entries, f"{name}."))
        elif isinstance(first, str) and re.match(r"""\s*{\s*['"}]""", first):
            codes, distinct = pd.factorize(as_text(cells))
            printed = [{k: v.strip("'\"") for k, v in re.findall(_ENTRY, c)} for c in distinct]
            entries = pd.DataFrame(printed).replace(["None", "null"], None).iloc[codes]
            parts.append(entries.astype(TEXT).set_axis(cells.index).add_prefix(f"{name}."))
        else:
            parts.append(cells.rename(name))
    return pd.concat(parts, axis=1) if parts else frame


def first_filled(cells: pd.Series, count: int) -> pd.Series:
    """The first cells that are not blank, without a pass over a long column that has them early."""
    head = cells.iloc[:count]
    return cells[~blank(cells)].iloc[:count] if blank(head).all() else head[~blank(head)]


def truth(cells: pd.Series) -> np.ndarray:
    """Flags as 1 and 0, blanks as NaN, and anything else as another number."""
    if cells.dtype.kind in "biuf":
        return cells.to_numpy(np.float64, na_value=np.nan)
    codes, distinct = pd.factorize(as_text(cells).str.lower())
    bare = pd.Series(distinct, dtype=TEXT).str.replace(_WRAPPING, "", regex=True)
    values, bad = _parse(bare.replace(_TRUTH))
    return np.where(bad, np.inf, values)[codes]


def lists(cells: pd.Series) -> tuple[np.ndarray, list[list[Any]]]:
    """The distinct cells of a column, each as a list of labels, and which of them each row has."""
    if cells.dtype == object:
        cells = cells.map(lambda cell: cell.tolist() if isinstance(cell, np.ndarray) else cell)
    codes, distinct = pd.factorize(as_text(cells))
    items = [re.findall(_ITEM, re.sub(_WRAPPING, "", cell)) for cell in distinct]
    return codes, [[label_of(item.strip("'\""), ".") for item in cell] for cell in items]


def as_text(cells: pd.Series) -> pd.Series:
    """Cells as text, without the spaces around it."""
    return cells.astype(TEXT).fillna("").str.strip().str.replace("\N{MINUS SIGN}", "-")


def blank(cells: pd.Series) -> np.ndarray:
    """Which cells are empty."""
    missing = cells.isna().to_numpy()
    return missing | (cells.str.strip() == "").to_numpy() if cells.dtype == TEXT else missing


def _parse(text: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """The numbers that some text spells, and where it is neither a number nor blank."""
    good = text.str.fullmatch(NUMBER)
    values = text.where(good, "nan").astype("float64[pyarrow]")
    return values.to_numpy(np.float64, na_value=np.nan), (~good & (text != "")).to_numpy(copy=True)


def label_of(text: str, decimal: str) -> Any:
    """The label that a cell spells: 1, 1.0 and [1] are the same, and a blank or NaN is None."""
    bare = text if re.fullmatch(_BRACKETED, text) else re.sub(_WRAPPING, "", text)
    number = bare.replace(decimal, ".")
    if re.fullmatch(r"[-+]?[0-9]{1,30}", number):
        return int(number)
    if re.fullmatch(NUMBER, number):
        value = float(number)
        return None if np.isnan(value) else int(value) if value.is_integer() else value
    return {"": None, "True": True, "False": False}.get(text, unescaped(text))


def respelt(labels: Sequence[str]) -> np.ndarray:
    """Which labels differ from another only in letter case, Unicode form or a full stop."""
    folded = {label: normalize("NFKC", label).casefold().removesuffix(".") for label in labels}
    spellings = Counter(folded.values())
    return np.array(
        [bool(folded[label]) and spellings[folded[label]] > 1 for label in labels], bool
    )


def unescaped(text: str) -> str:
    """Text without the apostrophe that keeps a spreadsheet from running it as a formula."""
    return re.sub(r"^'(?=[-=+@'\t\r])", "", text)

"""A log's cells, parsed as numbers, vectors, flags or labels. Nothing is evaluated."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from ..common import limits
from ..common.errors import InputError

NUMBER = r"(?i)[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|nan|inf|infinity)"
# What Python, NumPy and PyTorch print around the numbers of a vector.
_WRAPPING = r",\s*dtype=[\w.]+|[A-Za-z_][\w.]*\(|[][()]"
_BRACKETED = r"\([^][(),\s]*\)"  # To an accountant (5) is -5, and Python never prints it.
_TRUTH = {"true": "1", "yes": "1", "t": "1", "false": "0", "no": "0", "f": "0"}
_AS_NUMBERS = (
    "Write states as numbers, or choose their columns with --state. If the legal actions depend "
    "on the state, as on a board, the log cannot be used: a policy has no mask."
)


class LogTable:
    """A log's non-empty rows. The index of `frame` holds their numbers in the log."""

    def __init__(self, frame: pd.DataFrame, kind: str, decimal: str = ".") -> None:
        limits.check(len(frame), limits.SAMPLES, "rows", "Use a part of the log.")
        self.kind, self.decimal = kind, decimal
        columns = []
        for name, cells in frame.items():
            name, first = str(name).strip(), cells.iloc[0] if len(cells) else None
            if isinstance(first, dict):
                parts = pd.DataFrame([c if isinstance(c, dict) else {} for c in cells], cells.index)
                columns += [parts[key].rename(f"{name}.{key}") for key in parts]
            else:
                columns.append(cells.rename(name))
        self.frame = pd.concat(columns, axis=1) if columns else frame
        empty = np.ones(len(frame), bool)
        for cells in columns:
            empty[empty] = _blank(cells[empty]) if empty.any() else []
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
        shown = "a blank or NaN" if _blank(cell)[0] else repr(str(cell.iloc[0])[:60])
        raise InputError(f"row {cell.index[0]}, column {name!r}: {shown} {cause}")

    def blank(self, name: str) -> np.ndarray:
        """Which cells of a column are empty."""
        return _blank(self.frame[name])

    def numbers(self, name: str, remedy: str = "") -> np.ndarray:
        """A column as floats, with NaN for blanks."""
        cells = self.frame[name]
        if cells.dtype.kind in "biuf":
            return cells.to_numpy(np.float64, na_value=np.nan)
        text = _text(cells)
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

    def vectors(self, name: str) -> np.ndarray:
        """A column of numbers or of vectors as (rows, width), with NaN for blanks."""
        cells = self.frame[name]
        if cells.dtype.kind in "biuf":
            return self.numbers(name)[:, None]
        filled = ~_blank(cells)
        first = cells.iloc[filled.argmax()]
        if not re.search(r"[\[(]", str(first)) or re.fullmatch(_BRACKETED, str(first).strip()):
            some = _text(cells.iloc[:100]).str.fullmatch(NUMBER).any()
            return self.numbers(name, "" if some else _AS_NUMBERS)[:, None]
        values = None
        if not isinstance(first, str):
            with suppress(TypeError, ValueError):  # The text below finds the row at fault.
                values = np.array(cells[filled].tolist(), np.float64).reshape(filled.sum(), -1)
            if values is None:
                cells = cells.map(lambda c: c.tolist() if isinstance(c, np.ndarray) else c)
        if values is None:
            values = self._printed(name, _text(cells[filled]), np.flatnonzero(filled))
        result = np.full((len(cells), values.shape[1]), np.nan)
        result[filled] = values
        return result

    def _printed(self, name: str, text: pd.Series, positions: np.ndarray) -> np.ndarray:
        bare = text.str.replace(_WRAPPING, "", regex=True).str.strip().str.removesuffix(",")
        mixed = bare.str.contains(r"\d,\d") & bare.str.contains(r"\d;?\s+[-+]?\d|;")
        items = bare.reset_index(drop=True).str.split(r"\s*[,;]\s*|\s+", regex=True)
        widths, items = items.str.len().to_numpy(), _text(items.explode())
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

    def flags(self, name: str, needed: np.ndarray) -> np.ndarray:
        """A column as true or false. It may be blank where it is not `needed`."""
        cells = self.frame[name]
        if cells.dtype.kind in "biuf":
            values, bad = self.numbers(name), np.zeros(len(cells), bool)
        else:
            codes, distinct = pd.factorize(_text(cells).str.lower())
            values, bad = (x[codes] for x in _parse(pd.Series(distinct).replace(_TRUTH)))
        bad |= (values != 0) & (values != 1) & (needed | ~np.isnan(values))
        self.refuse(name, bad, "is not a flag: true or false, 1 or 0.")
        return values == 1

    def labels(self, name: str, listed: Sequence[str] = ()) -> tuple[np.ndarray, list[Any]]:
        """Each cell's index, or -1 for a blank, in the labels: those `listed`, or else sorted."""
        cells = self.frame[name]
        codes, distinct = pd.factorize(cells if cells.dtype.kind in "biuf" else _text(cells))
        found = [_label(str(cell), self.decimal) for cell in distinct.to_numpy()]
        labels = sorted(set(found) - {None}, key=lambda label: (isinstance(label, str), label))
        if listed:
            labels = list(dict.fromkeys(_label(label, ".") for label in listed))
        index = {label: i for i, label in enumerate(labels)} | {None: -1}
        indices = np.array([*(index.get(label, -2) for label in found), -1])[codes]
        self.refuse(name, indices == -2, "is not among the labels of --actions.")
        return indices, labels


def _text(cells: pd.Series) -> pd.Series:
    return cells.astype("str").fillna("").str.strip().str.replace("\N{MINUS SIGN}", "-")


def _blank(cells: pd.Series) -> np.ndarray:
    blank = cells.isna().to_numpy()
    return blank | (_text(cells) == "").to_numpy() if cells.dtype == "str" else blank


def _parse(text: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """The numbers that some text spells, and where it is neither a number nor blank."""
    good = text.str.fullmatch(NUMBER)
    values = text.where(good, "nan").astype("float64[pyarrow]")
    return values.to_numpy(np.float64, na_value=np.nan), (~good & (text != "")).to_numpy(copy=True)


def _label(text: str, decimal: str) -> Any:
    """The label that a cell spells: 1, 1.0 and [1] are the same, and a blank or NaN is None."""
    bare = text if re.fullmatch(_BRACKETED, text) else re.sub(_WRAPPING, "", text)
    number = bare.replace(decimal, ".")
    if re.fullmatch(r"[-+]?[0-9]{1,30}", number):
        return int(number)
    if re.fullmatch(NUMBER, number):
        value = float(number)
        return None if np.isnan(value) else int(value) if value.is_integer() else value
    # An apostrophe keeps a spreadsheet from running a label as a formula.
    text = re.sub(r"^'(?=[-=+@'\t\r])", "", text)
    return {"": None, "True": True, "False": False}.get(text, text)

"""A log's state columns as numbers. A column of text becomes the numbers of its labels."""

import re
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..common.errors import InputError
from ..common.frames import TEXT
from ..common.options import option
from .columns import Columns, select
from .options import LogOptions
from .table import (
    EXACT,
    MISSING,
    NUMBER,
    WRAPPING,
    LogTable,
    as_text,
    blank,
    dates,
    first_filled,
    plain_text,
    respelt,
)

# Text that is a measurement, such as $3.50, 0.5 m, 1,234 or 12:30, but not the range 0.5..1.
_MEASURED = r"\W?[-+]?\d[\d,' ]*[.,:]\d+(?:$|[^\d.]|\.$|\.[^.])"
_PACKED = "BCJNG"  # The start of an LZ4 frame in Base64, as RLlib writes arrays.


class Variables(NamedTuple):
    """For each variable of the state, the column that holds it, and its labels if it has any."""

    owners: list[str]
    labels: list[Sequence[str]]

    @property
    def names(self) -> list[str]:
        """A name for each variable, or none if the log only numbers them."""
        names = [name.removeprefix("state.") for name in self.owners]
        return [] if len(set(names)) < len(names) or all(map(str.isdigit, names)) else names


def read_states(
    table: LogTable, columns: Columns, options: LogOptions, known: dict[str, Sequence[str]]
) -> tuple[np.ndarray, np.ndarray | None, Variables]:
    """The states and any next states, with NaN where missing. `known` has described labels."""
    state, next_state = columns["state"], columns["next_state"]
    chosen = set(select(options.labels, list(table.frame.columns)))
    if strays := chosen - {*state, *next_state}:
        raise InputError(f"{option('labels', min(strays))} names no column of the state.")
    numbered: dict[str, np.ndarray] = {}
    labels: dict[str, Sequence[str]] = {}
    for position, name in enumerate(state):
        pair = [name, *next_state[position : position + 1]]
        if name in known:
            labels[name] = known[name]
            numbered |= {column: described(table, column, known[name]) for column in pair}
        elif name in columns["step"] and (days := dates(table.frame[name])):
            numbered[name] = days[0]
        elif chosen & set(pair) or _holds_labels(table, name):
            labels[name], numbers = _labelled(table, pair, bool(chosen & set(pair)), options)
            numbered |= numbers

    def parse(name: str) -> np.ndarray:
        if name in numbered:
            return numbered[name][:, None]
        remedy = (
            f"Correct it, or if the column holds labels, pass {options.adding('labels', name)}."
        )
        values, cells = table.vectors(name, remedy), table.frame[name]
        if cells.dtype.kind not in "bf" and (np.abs(values) >= EXACT).any():
            # Such numbers, as of a packed board, may differ and yet become the same float.
            merged = pd.DataFrame(values, cells.index).duplicated() & ~as_text(cells).duplicated()
            cause = f"has too many digits to be told from another state. {remedy}"
            table.refuse(name, merged.to_numpy() & (np.abs(values) >= EXACT).any(axis=1), cause)
        return values

    now = [*map(parse, state)]
    owners = [name for name, part in zip(state, now, strict=True) for _ in part.T]
    following = np.hstack([*map(parse, next_state)]) if next_state else None
    if following is not None and following.shape[1] != len(owners):
        raise InputError(
            f"the state has {len(owners)} numbers, and the next state {following.shape[1]}."
        )
    return np.hstack(now), following, Variables(owners, [labels.get(name, ()) for name in owners])


def _holds_labels(table: LogTable, name: str) -> bool:
    """Whether a column is text that is no attempt at numbers or vectors of numbers."""
    cells = table.frame[name]
    if cells.dtype.kind in "biuf":
        return False
    some = as_text(first_filled(cells, 1000))
    if name.endswith(".unreadable"):
        table.refuse(name, ~blank(cells), "is not a dict of numbers and text.")
    table.refuse(
        name,
        some.str.startswith(_PACKED).to_numpy(),
        "is compressed and pickled, and unpickling could run code. Write the log again with "
        "RLlib's output_compress_columns=[].",
    )
    numbers = some.str.fullmatch(f"(?:{NUMBER}|true|false)")
    quoted = some.str.replace(WRAPPING, "", regex=True).str.contains(r"""['"]""")
    vectors = some.str.match(r"[\w.]*[\[(]") & ~quoted
    decimals = some.str.contains(r"^[\[(].*\d\.\d") | some.str.match(_MEASURED)
    return not (numbers.any() or vectors.mean() > 0.5 or decimals.mean() > 0.5)


def _labelled(
    table: LogTable, names: list[str], exact: bool, options: LogOptions
) -> tuple[list[str], dict[str, np.ndarray]]:
    """The sorted labels of a variable, and each cell's number among them.

    Unless the labels are `exact`, spaces around them do not count, NA is a blank, and two that
    differ only in case are taken for a slip.
    """
    found = {name: _distinct(table.labels(name)) for name in names}
    # If all texts have one length they may be boards, on which a space is an empty square.
    is_board = len({len(text) for _, texts in found.values() for text in texts}) == 1
    if not exact:
        found = {name: (codes, _tidied(texts, is_board)) for name, (codes, texts) in found.items()}
    labels = sorted({text for _, texts in found.values() for text in texts} - {""}, key=_natural)
    slips = set() if exact else set(compress(labels, respelt(labels)))
    for name, (codes, texts) in found.items():
        is_slip = np.array([*(text in slips for text in texts), False])[codes]
        remedy = f"Correct it, or pass {options.adding('labels', names[0])} if both are meant."
        table.refuse(name, is_slip, f"also occurs in another letter case or spelling. {remedy}")
    numbers = {label: float(number) for number, label in enumerate(labels)}
    return labels, {
        name: np.array([*(numbers.get(text, np.nan) for text in texts), np.nan])[codes]
        for name, (codes, texts) in found.items()
    }


def _tidied(texts: list[str], is_board: bool) -> list[str]:
    """A column's distinct texts as labels, or "" for a blank."""
    stripped = [text.strip() for text in texts]
    # A board in a CSV has lost its leading spaces, and differs in how many are left at its end.
    counts_spaces = any(text.endswith("  ") for text in texts) and len(set(stripped)) < len(texts)
    texts = texts if is_board or counts_spaces else stripped
    return ["" if re.fullmatch(MISSING, text) else text for text in texts]


def _distinct(cells: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Which of a column's distinct texts each cell has, or -1, and those texts."""
    codes, distinct = pd.factorize(cells)
    return codes, [plain_text(text) for text in distinct]


def described(table: LogTable, name: str, labels: Sequence[str]) -> np.ndarray:
    """Each cell's number among the `labels` that `write_samples` listed."""
    numbers = pd.Index(labels).get_indexer(table.frame[name].astype(TEXT).str.removeprefix("'"))
    table.refuse(name, numbers < 0, "is not among the labels in the column 'description'.")
    return numbers.astype(float)


def _natural(label: str) -> tuple[list[str], str]:
    """A key that sorts s2 before s10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", label)], label

"""A log's actions: the label that each cell spells, and the numbering of the labels."""

import re
from typing import Any

import numpy as np
import pandas as pd

from ..common.options import option
from .log import Log
from .table import EXACT, MISSING, LogTable, as_text, label_of, respelt, spelt_out

_FEW_LABELS = 64  # With more labels than this, one that occurs just once may be a measurement.
_LISTED_LABELS = 12  # A message lists at most this many labels.


def read_actions(table: LogTable, names: list[str], keeps_na: bool) -> tuple[np.ndarray, list[Any]]:
    """Each row's action, or -1 for none, and the sorted labels. NA is one only if `keeps_na`."""

    def label(cell: Any) -> Any:
        is_na = not keeps_na and re.fullmatch(MISSING, str(cell))
        return None if is_na else label_of(str(cell), table.decimal)

    def exactly(name: str) -> pd.Series:
        """Beside blanks, pandas reads whole numbers as floats, in which large ones merge."""
        column = table.frame[name]
        return (
            table.labels(name)
            if column.dtype.kind == "f" and (column.abs() >= EXACT).any()
            else column
        )

    cells = pd.DataFrame({name: exactly(name) for name in names})
    if len(names) == 1:
        column = cells.iloc[:, 0]
        codes, distinct = pd.factorize(column if column.dtype.kind in "biuf" else as_text(column))
        found = [*map(label, distinct.to_numpy()), None]
    else:
        groups = cells.apply(spelt_out).groupby(names, dropna=False, sort=False)
        vectors = [[*map(label, row)] for row in groups.head(1).values]
        codes, found = groups.ngroup().to_numpy(), [None if None in v else str(v) for v in vectors]
    labels = sorted(set(found) - {None}, key=lambda x: (isinstance(x, str), x))
    index = {x: number for number, x in enumerate(labels)}
    return np.array([index.get(x, -1) for x in found])[codes], labels


def number_actions(log: Log) -> None:
    """Number the actions as they are listed, or else those that steps take in sorted order."""
    name, steps = log.columns.name("action"), ~log.closing
    listed = [label_of(label, ".") for label in log.options.actions] or log.table.actions
    if listed:
        log.relabel(list(dict.fromkeys(listed)))
        cause = f"is not among the actions {list(listed)!r:.100}."
        log.table.refuse(name, steps & log.closing, cause)
        return
    counts = np.bincount(log.actions + 1, minlength=len(log.labels) + 1)[1:]
    log.relabel([label for label, count in zip(log.labels, counts, strict=True) if count])
    _refuse_slips(log, counts[counts > 0])


def _refuse_slips(log: Log, counts: np.ndarray) -> None:
    """Ask about labels that look like mistakes. The user can list them."""
    labels = log.labels
    text = np.array([isinstance(label, str) for label in labels], bool)
    squeezed = ["".join(str(label).split()) for label in labels]
    fraction = re.compile(r"\w*[\[(].*\.\d*[1-9]|[-+]?\d+,\d+$")  # As in [0.3, 1] or 0,3.
    discrete = "looks like a continuous action, and LSPI needs a few discrete ones."
    can_list = len(labels) <= _LISTED_LABELS and "," not in "".join(squeezed)
    listed = option("actions", [*map(str, labels)] if can_list else None)
    for bad, cause in (
        ([isinstance(x, float) or bool(fraction.match(str(x))) for x in labels], discrete),
        ((counts == 1) & (len(labels) > max(_FEW_LABELS, len(log) ** 0.5)), discrete),
        (text & (counts[text].sum() <= counts[~text].sum()), "is text among numbers."),
        (~text & text.any(), "is a number among text."),
        (
            respelt(squeezed) | pd.Index(squeezed).duplicated(keep=False),
            "also occurs in another letter case or spelling.",
        ),
    ):
        if np.any(bad):
            cause += f" If it is meant as a label, list them all with {listed}."
            log.table.refuse(log.columns.name("action"), np.r_[bad, False][log.actions], cause)

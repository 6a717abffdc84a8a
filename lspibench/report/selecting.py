"""Picking and grouping rows of results."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..common.errors import nearest
from ..common.text import setting_text
from . import text
from .spec import Range, Where


class NoData(Exception):
    """A selection is empty. The message says why, and stands in the report."""


def numeric(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column)


def groups(frame: pd.DataFrame, by: Sequence[str]) -> dict[tuple, np.ndarray]:
    """The positions of each group's rows, in order of the groups.

    Blanks come last, and are all the one NaN object, so that keys can be looked up.
    """
    if not by:
        return {(): np.arange(len(frame))}
    if frame.empty:
        return {}
    columns = [pd.factorize(frame[name], sort=True) for name in by]
    codes = np.array([codes % (len(values) + 1) for codes, values in columns])
    order = np.lexsort(codes[::-1])
    starts = np.flatnonzero(np.diff(codes[:, order], prepend=-1).any(axis=0))
    values = [[*values.tolist(), np.nan] for _, values in columns]
    keys = [tuple(map(list.__getitem__, values, key)) for key in codes[:, order[starts]].T]
    return dict(zip(keys, np.split(order, starts[1:]), strict=True))


def split(frame: pd.DataFrame, by: Sequence[str]) -> Iterator[tuple[tuple, pd.DataFrame]]:
    """Each group's key and rows."""
    for key, positions in groups(frame, by).items():
        yield key, frame.take(positions) if len(positions) < len(frame) else frame


def require(rows: pd.DataFrame, columns: Iterable[str]) -> None:
    """Raise `NoData` unless there are these columns."""
    for column in columns:
        if column not in rows:
            raise NoData(f"there is no column '{column}'. {nearest(column, rows.columns)}")


def select(rows: pd.DataFrame, where: Where) -> pd.DataFrame:
    """The rows that meet every condition. Raises `NoData` if there are none."""
    require(rows, where)
    kept = np.ones(len(rows), bool)
    for column, wanted in where.items():
        values = rows[column]
        if isinstance(wanted, Range):
            numbers = pd.to_numeric(values.astype(object), errors="coerce")
            kept &= within(numbers.to_numpy(float), wanted)
        else:
            choices = listed(wanted) if numeric(values) else map(setting_text, listed(wanted))
            kept &= values.isin(list(choices)).to_numpy()
        if not kept.any():
            raise NoData(f"there are no results with {column} {describe(wanted)}")
    return rows if kept.all() else rows[kept]


def within(values: np.ndarray, limits: Range) -> np.ndarray:
    return ~(np.isnan(values) | limits.too_low(values) | limits.too_high(values))


def listed(wanted: Any) -> list[Any]:
    return wanted if isinstance(wanted, list) else [wanted]


def describe(wanted: Any) -> str:
    """A condition in words, such as "at least 4 and at most 5"."""
    if isinstance(wanted, Range):
        limits = {name: getattr(wanted, name) for name in Range.model_fields}
        return " and ".join(
            f"{name.replace('_', ' ')} {text.key(limit)}"
            for name, limit in limits.items()
            if limit is not None
        )
    return ", ".join(map(setting_text, listed(wanted)))

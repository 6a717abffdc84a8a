"""Tables and figures' data as CSV."""

import csv
import re
from collections.abc import Iterable, Sequence
from io import StringIO
from math import isnan
from typing import Any

from ..common.text import escape_cell
from .blocks import Sheet
from .findings import Findings
from .markup import plain
from .selecting import describe
from .statistics import Summary

_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]\d+)?")
_BLANK = Summary(float("nan"))


def as_csv(rows: Iterable[Sequence[Any]]) -> str:
    """Rows in which numbers stay numbers and text stays text, in a spreadsheet too."""
    writer = csv.writer(content := StringIO(), lineterminator="\n")
    writer.writerows(map(_cell, row) for row in rows)
    return content.getvalue()


def sheet_csv(sheet: Sheet) -> str:
    """A table with each number in a column of its own: a value, its interval and its seeds."""
    columns: list[list[Any]] = []
    for index, title in enumerate(sheet.header):
        entries = [row[index] for row in sheet.rows]
        estimates = [entry.estimate or _BLANK for entry in entries]
        numbers = any(entry.estimate for entry in entries)
        if numbers:
            columns.append([title, *(estimate.value for estimate in estimates)])
        else:
            columns.append([title, *(entry.text for entry in entries)])
        extras: dict[str, list[Any]] = {
            "low": [estimate.low for estimate in estimates],
            "high": [estimate.high for estimate in estimates],
            "seeds": [estimate.seeds or "" for estimate in estimates],
            "note": [entry.note if sheet.prose else entry.remark for entry in entries],
        }
        for part, values in extras.items():
            if any(map(_cell, values)):
                columns.append([f"{title} ({part})", *values])
    return as_csv(zip(*columns, strict=True))


def claims_csv(findings: Findings) -> str:
    rows = [["claim", "source", "expected", "measured", "verdict", "test", "basis"]]
    for claim, judgement in findings.claims:
        test, outcome = describe(claim), [judgement.measured, judgement.verdict]
        basis = judgement.account
        rows.append([claim.text, claim.source, claim.expected or test, *outcome, test, basis])
    return as_csv(rows)


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return value if _NUMBER.fullmatch(value) else escape_cell(plain(value))
    if isinstance(value, float):
        return "" if isnan(value) else f"{value:z.7g}"
    return str(value)

"""Showing the user's text in a terminal or a spreadsheet, so that it stays text."""

import json
from typing import Any

_FORMULA_STARTS = ("=", "+", "-", "@", "'", "\t", "\r")


def printable(text: str) -> str:
    """Text with the control characters spelt out, so that a terminal does not obey them."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def escape_cell(text: str) -> str:
    """Text as a CSV holds it: an apostrophe keeps a spreadsheet from running it as a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def setting_text(value: Any) -> str:
    """A setting as its column spells it, before escaping: text as it is, the rest as JSON."""
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)

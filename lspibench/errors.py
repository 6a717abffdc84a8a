"""Errors that are the user's to mend."""

import linecache
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path


class InputError(ValueError):
    """Bad input. The command line prints the message alone and exits with status 2."""


def nearest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the valid choice closest to `word`, or else all of them."""
    choices = sorted(choices)
    if close := get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(choices)}."


def is_plugin(filename: str) -> bool:
    """Whether code from this file is the user's, rather than ours or the numerical stack's."""
    path = Path(filename)
    return not (
        path.name.startswith("<intrinsic")
        or path.is_relative_to(Path(__file__).parent)
        or {"numba", "numpy"} & set(path.parts)
    )


def place(filename: str, line: int) -> str:
    """Point at a line of the user's code."""
    source = linecache.getline(filename, line).strip()
    return f"{Path(filename).name}, line {line}" + (f" (`{source}`)" if source else "")

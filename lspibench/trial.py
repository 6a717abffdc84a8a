"""Trying a plug-in in plain Python, where a fault can be traced to the user's own line."""

import math
import sys
import traceback
from collections.abc import Callable
from numbers import Real
from types import FrameType
from typing import Any

import numpy as np

from .errors import InputError, is_plugin, place
from .fingerprint import plain


def call(function: Callable[..., Any], *args: Any) -> Any:
    """Call a plug-in. Whatever it raises becomes a short message."""
    try:
        with np.errstate(all="ignore"):
            return plain(function)(*args)
    except InputError:
        raise
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if is_plugin(f.filename)]
        where = place(frames[-1].filename, frames[-1].lineno or 0) if frames else _start(function)
        raise InputError(f"{where}: {type(error).__name__}: {error}") from None


def fault(function: Callable[..., Any], args: tuple[Any, ...], problem: str) -> InputError:
    """An error at the line where `function(*args)` first makes a NaN, or else where it returns."""
    lines: dict[FrameType, int] = {}
    suspects: list[str] = []
    last = _start(function)

    def trace(frame: FrameType, event: str, value: Any) -> Any:
        nonlocal last
        if not is_plugin(frame.f_code.co_filename):
            return None
        if frame in lines:
            last = place(frame.f_code.co_filename, lines[frame])
            if any(isinstance(x, float) and math.isnan(x) for x in frame.f_locals.values()):
                suspects.append(last)
        lines[frame] = frame.f_lineno
        return trace

    debugger = sys.gettrace()
    sys.settrace(trace)
    try:
        call(function, *args)
    finally:
        sys.settrace(debugger)
    return InputError(f"{suspects[0] if suspects else last}: {problem}")


def are_numbers(values: object) -> bool:
    """Whether `values` is a tuple of finite numbers."""
    return isinstance(values, tuple) and all(
        isinstance(x, Real | np.bool_) and math.isfinite(x) for x in values
    )


def _start(function: Callable[..., Any]) -> str:
    code = getattr(plain(function), "__code__", None)
    return place(code.co_filename, code.co_firstlineno) if code else repr(function)

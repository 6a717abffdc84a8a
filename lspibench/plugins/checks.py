"""Trying a plug-in in plain Python, where a fault can be traced to the user's own line."""

import math
import random
import sys
import traceback
from bdb import BdbQuit
from collections.abc import Callable
from numbers import Real
from types import FrameType, FunctionType
from typing import Any

import numpy as np

from ..common.errors import InputError
from .bytecode import globals_of, operands, python_function
from .origin import is_plugin, place

_COMPARED = 12  # States on which one call compares compiled code with its Python.
_AUDIT_SPACING = 32
DRAWS = (
    "Draw from `u` with lb.math.normal, exponential, poisson or categorical, as in "
    "lb.math.poisson(u[0], mean), and give the Domain as many `draws` as it needs."
)


class WrongType(InputError):
    """A plug-in failed on the type of a value. It may expect another form of state."""


def call(function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    """Call a plug-in. Whatever it raises becomes a short message."""
    try:
        with np.errstate(all="ignore"):
            return python_function(function)(*args, **keywords)
    except InputError:
        raise
    except BdbQuit:  # The user has quit the debugger, which should end the whole run.
        raise KeyboardInterrupt from None
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if is_plugin(f.filename)]
        where = place(frames[-1].filename, frames[-1].lineno or 0) if frames else start_of(function)
        floats = isinstance(error, IndexError | TypeError) and "integers" in str(error)
        hint = ". An index must be a whole number: write int(x)." if floats else ""
        kind = WrongType if floats or isinstance(error, TypeError | AttributeError) else InputError
        raise kind(f"{where}: {type(error).__name__}: {error}{hint}") from None


def fault(function: Callable[..., Any], args: tuple[Any, ...], problem: str) -> InputError:
    """An error at the line where `function(*args)` first makes a NaN, or else where it returns."""
    lines: dict[FrameType, int] = {}
    suspects: list[str] = []
    last = start_of(function)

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


def check_function(name: str, function: object) -> None:
    if not isinstance(python_function(function), FunctionType):
        raise InputError(
            f"{name} must be a plain function, not {function!r:.60}. A method or an object cannot "
            "be compiled: write a def inside your factory, which can read its variables."
        )


def check_pure(function: FunctionType) -> None:
    """Refuse hidden state, which a kernel would freeze or could not repeat."""
    code = function.__code__
    if operands(code, "STORE_GLOBAL") or operands(code, "STORE_DEREF") & set(code.co_freevars):
        raise InputError(
            f"{start_of(function)}: it assigns to an outer variable. Rollouts run side by side, so "
            "keep whatever changes in the state."
        )
    used = [*globals_of(function).values(), *(c.cell_contents for c in function.__closure__ or ())]
    generators = random.Random, np.random.RandomState, np.random.Generator
    for value in used:
        module = (
            value is random or value is np.random or (value is np and "random" in code.co_names)
        )
        if module or isinstance(getattr(value, "__self__", value), generators):
            raise InputError(
                f"{start_of(function)}: it draws its own random numbers, which no seed could "
                f"repeat. {DRAWS}"
            )


class Audits:
    """When compiled code that has not changed is due to be compared with its Python again.

    It is due after a call that goes further than any that was audited, since a difference may show
    only late in a rollout or in one state of many. It is also due each time that the number of
    calls has grown `_AUDIT_SPACING` times, which costs next to nothing.
    """

    def __init__(self) -> None:
        self._calls = self._due = self._count = self._length = 0

    def are_due(self, count: int, length: int = 1) -> bool:
        """Count a call on `count` states, or on `count` episodes of up to `length` steps."""
        self._calls += 1
        return self._calls >= self._due or count > self._count or length > self._length

    def passed(self, count: int, length: int = 1) -> None:
        self._due = _AUDIT_SPACING * self._calls
        self._count, self._length = max(self._count, count), max(self._length, length)


def representatives(states: np.ndarray) -> np.ndarray:
    """The indices of a few states to test: evenly spaced ones, and the two most extreme."""
    if len(states) <= _COMPARED:
        return np.arange(len(states))
    spread = np.linspace(0, len(states) - 1, _COMPARED - 2).astype(np.int64)
    extremes = np.array([states.argmin(), states.argmax()]) // states.shape[1]
    return np.union1d(spread, extremes)


def check_agreement(function: Callable[..., Any], given: str, python: Any, compiled: Any) -> None:
    """Refuse code whose meaning changes when it is compiled. `given` names its input."""
    python, compiled = np.asarray(python, float).ravel(), np.asarray(compiled, float).ravel()
    # Compiled sines and exponentials differ in the last bit, which cancellation can magnify.
    slack = 1e-9 * np.abs(python[np.isfinite(python)]).max(initial=0.0)
    differs = ~np.isclose(compiled, python, 1e-6, slack, equal_nan=True)
    # Whole numbers below 1e12 are exact in a float, so any difference between two is real.
    whole = (python == np.floor(python)) & (compiled == np.floor(compiled))
    differs |= whole & (np.abs(python) < 1e12) & (python != compiled)
    if differs.any():
        j = differs.argmax()
        raise InputError(
            f"{start_of(function)}: for {given:.150}, its result number {j} is {python[j]} in "
            f"Python but {compiled[j]} compiled. Compiled whole numbers have 64 bits."
        )


def are_numbers(values: object) -> bool:
    """Whether `values` is a tuple, or a flat array, of finite numbers."""
    if isinstance(values, np.ndarray):
        return values.ndim == 1 and values.dtype.kind in "iuf" and bool(np.isfinite(values).all())
    return isinstance(values, tuple) and all(
        isinstance(x, Real | np.bool_) and math.isfinite(x) for x in values
    )


def source_file(function: Callable[..., Any]) -> str:
    return str(python_function(function).__code__.co_filename)


def start_of(function: Callable[..., Any]) -> str:
    """The file and line at which a function is defined."""
    code = getattr(python_function(function), "__code__", None)
    return place(code.co_filename, code.co_firstlineno) if code else repr(function)

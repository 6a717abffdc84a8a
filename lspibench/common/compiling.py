"""Whether the user's functions are compiled, or called as plain Python for debugging."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_wanted = ContextVar("compiled", default=True)


def is_compiling() -> bool:
    """False inside `compiling(False)`, and under Numba's own switch for debugging."""
    return _wanted.get() and os.environ.get("NUMBA_DISABLE_JIT", "").strip() in ("", "0")


@contextmanager
def compiling(compiled: bool) -> Iterator[None]:
    """Call the user's functions as plain Python inside, unless `compiled`.

    A call inside cannot turn compiling on again, so a suite's choice holds for all its plug-ins.
    """
    token = _wanted.set(compiled and _wanted.get())
    try:
        yield
    finally:
        _wanted.reset(token)

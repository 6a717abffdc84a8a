"""Clones a function and its callees into one kernel, and names its cache entry after them.

Numba's own cache key covers only a function's file and pickled closure, so it serves stale code
when a callee changes, and its index can be raced by two writers. A name that is unique to the
code, signature and processor leaves one entry per index, which cures both.
"""

import functools
import logging
import multiprocessing
import os
import re
import warnings
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path
from textwrap import shorten
from types import CellType, FunctionType, ModuleType
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from numba.core import caching
from numba.core.errors import NumbaError, NumbaWarning, UnsupportedBytecodeError

from ..common.errors import InputError
from ..plugins import checks
from ..plugins.fingerprint import (
    digest,
    globals_of,
    in_runtime,
    kernel_fingerprint,
    members,
    names_in,
    python_function,
)
from ..plugins.origin import is_plugin, place
from . import Kernel, intrinsics, pack_intrinsics
from .elementary import REPLACEMENTS
from .intrinsics import borrowed
from .lowering import Pipeline

# Python's error model puts a raising branch before every division, which stops vectorisation.
# There is no fastmath, so that vector and scalar code round alike and NaN is seen.
_OPTIONS = {
    "error_model": "numpy",
    "nogil": True,
    "no_cfunc_wrapper": True,
    "pipeline_class": Pipeline,
}
_INTRINSICS = intrinsics.INTRINSICS | pack_intrinsics.INTRINSICS
_dispatchers: dict[Any, Any] = {}
_callees: dict[Any, Any] = {}


def dispatcher(function: Callable[..., Any], code: str, args: tuple[Any, ...]) -> Any:
    """The compiled form of `function`, whose fingerprint is `code`. It takes `args` as a tuple."""
    key = code, *map(_kind, args)
    if key not in _dispatchers:
        entry = _entry_point(function, digest((code, str(numba.typeof(args)), _toolchain())))
        try:
            entry._cache = _Cache(entry.py_func)
        except RuntimeError:
            _report_no_cache()
        _dispatchers[key] = _compile(entry, args)
    return _dispatchers[key]


def assembly(function: Callable[..., Any], args: tuple[Any, ...]) -> str:
    entry = _compile(_entry_point(function, "assembly"), args)
    return str(entry.inspect_asm(entry.signatures[0]))


def _kind(value: Any) -> Any:
    """Tells Numba's types apart, many times faster than `numba.typeof`."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.num & ~4  # Not whether it owns its data.
    return (type(value), *map(_kind, value)) if isinstance(value, tuple) else type(value)


@functools.cache
def _toolchain() -> str:
    """Everything but the kernel itself that shapes its machine code."""
    config, here = numba.config, Path(__file__).parent
    cpu = config.CPU_NAME or llvm.get_host_cpu_name()
    features = config.CPU_FEATURES or llvm.get_host_cpu_features().flatten()
    sources = [file.read_bytes() for file in sorted(here.glob("*.py"))]
    return digest((numba.__version__, config.BOUNDSCHECK, config.OPT, cpu, features, sources))


class _Cache(caching.FunctionCache):
    """A damaged entry or a full disk costs a compilation, never the run."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling a damaged file can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


@functools.cache
def _report_no_cache() -> None:
    if multiprocessing.current_process().name != "MainProcess":  # Its parent has said so.
        return
    logging.getLogger("lspibench").warning(
        "No cache folder is writable, so kernels are compiled anew. Set NUMBA_CACHE_DIR to one."
    )


def _entry(args: tuple[Any, ...]) -> Any:
    return _body(*borrowed(args))  # type: ignore[name-defined]  # noqa: F821 (_entry_point's)


def _entry_point(function: Callable[..., Any], tag: str) -> Any:
    namespace = {"__name__": __name__, "_body": _clone(function), "borrowed": borrowed}
    entry = FunctionType(_entry.__code__, namespace)
    entry.__qualname__ = f"{function.__name__}_{tag}"
    return numba.njit(entry, **_OPTIONS)


def _compile(entry: Any, args: tuple[Any, ...]) -> Any:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", NumbaWarning)
            entry.compile((numba.typeof(args),))
    except (NumbaError, UnsupportedBytecodeError) as error:
        raise _explained(error) from error
    return entry


def _explained(error: Exception) -> InputError:
    """Cut Numba's page of typing errors down to the innermost cause and the plug-in's line."""
    text, where = re.sub(r"\x1b\[[\d;]*m| at 0x[0-9a-f]+", "", str(error)), "A plug-in"
    for match in re.finditer(r'File "(.+?)", line ([1-9]\d*)|(?:from|at) (\S+) \((\d+)', text):
        file, line = (group for group in match.groups() if group)
        if is_plugin(os.path.abspath(file)) and "unknown location" not in file:
            text, where = text[: match.start()], place(file, int(line))
            break
    # Each enclosing call wraps the message again.
    parts = re.split(r"Failed in nopython mode pipeline.*\n", text)
    cause = re.split(r"There are \d+ cand|During:|Raised ", parts[-1])[0]
    cause = shorten(cause, 220, placeholder="").rstrip(".")
    return InputError(
        f"{where}: this cannot be compiled: {cause}. Keep to numbers, tuples of one type, "
        "NumPy arrays, `math` and other plain functions."
    )


def _clone(value: Any, names: frozenset[str] = frozenset(), callers: tuple[Any, ...] = ()) -> Any:
    """Copy `value`, with every function it reaches swapped for its compiled form or inlined."""
    value = value.__wrapped__ if isinstance(value, Kernel) else python_function(value)
    if isinstance(value, ModuleType):
        if value in callers:
            return value
        module = ModuleType(value.__name__)
        vars(module).update(vars(value))
        for name, member in members(vars(value), names).items():
            if not (isinstance(member, ModuleType) and in_runtime(member) and in_runtime(value)):
                setattr(module, name, _clone(member, names, (*callers, value)))
        return module
    if isinstance(value, list):  # Numba freezes tuples and arrays, but refuses a list.
        mixed = {type(item) for item in value} == {int, float}
        return tuple(float(item) if mixed else _clone(item, names, callers) for item in value)
    if isinstance(value, np.ndarray):  # Numba keeps only a pointer to a large or strided one.
        return np.array(value, order="C")
    if not callable(value) or not isinstance(value, Hashable):
        return value
    if value in _INTRINSICS:
        return _INTRINSICS[value]
    if value in REPLACEMENTS:
        return _replacement(value)
    if not isinstance(value, FunctionType) or in_runtime(value):
        return value
    return _inlined(value, tuple(c for c in callers if not isinstance(c, ModuleType)))


@functools.cache
def _replacement(original: Any) -> Any:
    return intrinsics.for_scalars(_clone(REPLACEMENTS[original]), original)


def _inlined(function: FunctionType, callers: tuple[Any, ...]) -> Any:
    code = function.__code__
    if function in callers:
        where = place(code.co_filename, code.co_firstlineno)
        raise InputError(f"{where}: a recursive function cannot be compiled. Use a loop.")
    if is_plugin(code.co_filename):
        checks.check_pure(function)
    tag = kernel_fingerprint(function)
    key = tag, code.co_filename, code.co_firstlineno
    if key not in _callees:
        visit = functools.partial(_clone, names=names_in(code), callers=(*callers, function))
        used = globals_of(function)
        namespace = {name: visit(member) for name, member in used.items()} | {"__name__": __name__}
        cells = tuple(CellType(visit(cell.cell_contents)) for cell in function.__closure__ or ())
        clone = FunctionType(code, namespace, None, function.__defaults__, cells)
        clone.__qualname__ = f"{function.__name__}_{tag}"
        _callees[key] = numba.njit(
            clone,
            forceinline=True,
            no_cpython_wrapper=True,
            boundscheck=is_plugin(code.co_filename),
            **_OPTIONS,
        )
    return _callees[key]

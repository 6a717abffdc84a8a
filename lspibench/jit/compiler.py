"""Compiles a kernel for the types of its arguments, and puts its errors in the user's terms."""

import gc
import logging
import os
import re
import threading
import time
import warnings
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from textwrap import shorten
from types import FunctionType
from typing import Any

import numba
from numba.core import cgutils, errors
from numba.core.compiler_lock import global_compiler_lock

from ..common.errors import InputError
from ..common.options import switch
from ..plugins.checks import DRAWS
from ..plugins.fingerprint import kernel_fingerprint
from ..plugins.origin import is_plugin, place
from . import KernelError, addresses, cache, locations
from .cloning import Cloner
from .guards.faults import Fault
from .intrinsics import borrowed
from .pipeline import compiled

_PATIENCE = 15.0  # Seconds of compiling one kernel, after which the user is told.
# Numba's errors for code that it cannot compile. From Numba 0.61, the one for unsupported bytecode
# is no longer a NumbaError.
_REFUSALS = errors.NumbaError, getattr(errors, "UnsupportedBytecodeError", errors.NumbaError)
_WHAT_COMPILES = "Keep to numbers, tuples of one type, NumPy arrays, `math` and plain functions."
_dispatchers: dict[Any, Any] = {}
_fingerprint = numba._dispatcher.compute_fingerprint


def kind_of(values: tuple[Any, ...]) -> Hashable:
    """Tells Numba's types apart, many times faster than `numba.typeof`.

    Numba's fingerprint takes tuples too, but in Numba 0.60 a long one begins with arbitrary bytes.
    """
    return tuple(
        [(type(v), kind_of(v)) if isinstance(v, tuple) else _fingerprint(v) for v in values]
    )


def load(function: Callable[..., Any], kinds: Hashable, args: tuple[Any, ...]) -> Any:
    """The compiled form of `function` as it is now, for `args` of these `kinds`."""
    code = kernel_fingerprint(function)
    if (code, kinds) not in _dispatchers:
        entry = _entry_point(function, cache.entry_name(code, numba.typeof(args)), cached=True)
        _dispatchers[code, kinds] = _compile(entry, args)
    return _dispatchers[code, kinds]


def run(dispatcher: Any, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    """Call what `load` gave for `function`."""
    try:
        return dispatcher(args)
    except Fault as fault:
        raise _located(fault, function) from None
    except MemoryError:
        raise
    except Exception as error:
        # Our own loops never raise, so this is an error of a built-in domain or basis about its
        # input.
        raise KernelError(str(error)) from None


def assembly(function: Callable[..., Any], args: tuple[Any, ...]) -> str:
    entry = _compile(_entry_point(function, "assembly"), args)
    return str(entry.inspect_asm(entry.signatures[0]))


def labelled_code(function: Callable[..., Any], args: tuple[Any, ...]) -> str:
    """LLVM's optimised code, with `locations`."""
    token = locations.wanted.set(True)
    try:
        entry = _compile(_entry_point(function, "labelled"), args)
    finally:
        locations.wanted.reset(token)
    return str(entry.inspect_llvm(entry.signatures[0]))


def _entry(args: tuple[Any, ...]) -> Any:
    """The template of every kernel's entry. `_entry_point` gives each copy its own `_body`."""
    return _body(*borrowed(args))  # type: ignore[name-defined]  # noqa: F821


def _entry_point(function: Callable[..., Any], name: str, *, cached: bool = False) -> Any:
    """A dispatcher that calls `function`, which is cloned only if it must be compiled."""
    namespace: dict[str, Any] = {"__name__": __name__, "borrowed": borrowed}

    def clone() -> None:
        namespace["_body"] = Cloner().clone(function)

    entry = FunctionType(_entry.__code__, namespace)
    entry.__qualname__ = f"{function.__name__}_{name}"
    dispatcher = compiled(entry, inlined=False)
    if cached:
        cache.enable(dispatcher, clone)
    else:
        clone()
    return dispatcher


def _compile(entry: Any, args: tuple[Any, ...]) -> Any:
    try:
        with warnings.catch_warnings(), _notice_if_slow(), _no_collection(), _own_settings():
            warnings.simplefilter("ignore", errors.NumbaWarning)
            entry.compile((numba.typeof(args),))
    except _REFUSALS as error:
        raise _explained(error) from error
    _connect_to_python(*entry.overloads.values())
    return entry


def _connect_to_python(result: Any) -> None:
    """Give the inlined functions the link to the interpreter that `print` needs.

    Numba does this only for a function that it assembles alone. Without the link, `print` would
    fail while it holds the interpreter's lock, and the process would hang.
    """
    if result.metadata is None:  # It came from the cache, and loading has made the links.
        return
    for environment in result._find_referenced_environments():
        result.library.codegen.set_env(environment.env_name, environment)


@contextmanager
def _own_settings() -> Iterator[None]:
    """Compile under this package's settings. Other users of Numba keep theirs.

    NUMBA_BOUNDSCHECK=0 would drop the checks of a plug-in's indices. NUMBA_DISABLE_JIT=1 would
    break Numba's own library, and is honoured by never giving the compiler a user's function.
    """
    config = numba.config
    with global_compiler_lock:
        theirs = config.BOUNDSCHECK, config.DISABLE_JIT, cgutils.pointer_add
        config.BOUNDSCHECK, config.DISABLE_JIT, cgutils.pointer_add = None, 0, addresses.pointer_add
        try:
            yield
        finally:
            config.BOUNDSCHECK, config.DISABLE_JIT, cgutils.pointer_add = theirs


@contextmanager
def _no_collection() -> Iterator[None]:
    """Numba makes millions of objects, which Python would search for cycles again and again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@contextmanager
def _notice_if_slow() -> Iterator[None]:
    """Say what the wait is for. It counts CPU time, so a busy machine does not set it off."""
    start, done = time.process_time(), threading.Event()

    def watch() -> None:
        while not done.wait(_PATIENCE / 10):
            if time.process_time() - start > _PATIENCE:
                logging.getLogger("lspibench").warning(
                    "Still compiling, because the domain or basis is large. The result is cached."
                )
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _located(fault: Fault, function: Callable[..., Any]) -> InputError:
    """Find the line of a fault in the kernel's code as it is now."""
    tag, index, problem = fault.args
    cloner = Cloner()
    cloner.clone(function)
    # The function is not found if it has been edited since the kernel was compiled.
    source = cloner.sources.get(tag)
    return KernelError(f"{source.place_of(index) if source else 'A plug-in'}: {problem}")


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
    remedy = DRAWS if re.search(r"scipy\.s(tats|pecial)|statistics", cause) else _WHAT_COMPILES
    plain = switch("compiled=False", "run --no-compile")
    return InputError(
        f"{where}: this cannot be compiled: {cause}. {remedy} To call it as plain Python, set "
        f"NUMBA_DISABLE_JIT=1 or use {plain}."
    )

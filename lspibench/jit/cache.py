"""The disk cache of compiled kernels.

Numba's own key covers only a function's file and pickled closure, so it serves stale code when a
callee changes, and its index can be raced by two writers. A name that is unique to the code,
signature and processor leaves one entry per index, which cures both.
"""

import functools
import logging
import multiprocessing
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core import caching
from numba.core.runtime import rtsys

from ..plugins.bytecode import digest

# The most bytes that the cache holds, which is enough for over a thousand kernels.
LIMIT = 256 * 2**20


def entry_name(code: str, signature: Any) -> str:
    """What tells a kernel with the fingerprint `code` from every other in the cache."""
    return digest((code, str(signature), _toolchain()))


def enable(dispatcher: Any, prepare: Callable[[], None]) -> None:
    """Cache a dispatcher's code. `prepare` is called before any has to be compiled."""
    try:
        dispatcher._cache = _Cache(dispatcher.py_func, prepare)
    except RuntimeError:
        _report_no_cache()
        prepare()


@functools.cache
def _toolchain() -> str:
    """Everything but the kernel itself that shapes its machine code."""
    config, here = numba.config, Path(__file__).parent
    cpu = config.CPU_NAME or llvm.get_host_cpu_name()
    features = config.CPU_FEATURES or llvm.get_host_cpu_features().flatten()
    sources = [file.read_bytes() for file in sorted(here.rglob("*.py"))]
    return digest((numba.__version__, config.OPT, cpu, features, sources))


class _Cache(caching.FunctionCache):
    """A damaged entry or a full disk costs a compilation, never the run."""

    def __init__(self, function: Callable[..., Any], prepare: Callable[[], None]) -> None:
        super().__init__(function)
        self._prepare = prepare

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if (found := self._load(sig, target_context)) is None:
            self._prepare()
        return found

    def _load(self, sig: Any, target_context: Any) -> Any:
        # Numba's own method first imports all that it can compile, which takes longer than the
        # rest of a short run's loading. Machine code needs only the symbols of these two.
        rtsys.initialize(target_context)
        import_module("numba.cpython.hashing")
        try:
            return self._load_overload(sig, target_context)
        except Exception:  # Unpickling a damaged file can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)
            prune(Path(self.cache_path), LIMIT)


def prune(folder: Path, limit: int) -> None:
    """Delete the files of the kernels that were used longest ago, down to `limit` bytes.

    A kernel that has lost either of its two files is compiled again.
    """
    files = {file: file.stat() for file in folder.glob("compiler.*.nb[ci]")}
    excess = sum(status.st_size for status in files.values()) - limit
    for file in sorted(files, key=lambda file: max(files[file].st_atime, files[file].st_mtime)):
        if excess <= 0:
            break
        file.unlink(missing_ok=True)
        excess -= files[file].st_size


@functools.cache
def _report_no_cache() -> None:
    # A worker stays quiet, because the process that started it has already given this warning.
    if multiprocessing.current_process().name != "MainProcess":
        return
    logging.getLogger("lspibench").warning(
        "No cache folder is writable, so kernels are compiled anew. Set NUMBA_CACHE_DIR to one."
    )

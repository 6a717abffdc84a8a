"""Loading the user's code, named as `file.py:name` or `package.module:name`."""

import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module, invalidate_caches
from pathlib import Path
from typing import Any

from ..common.errors import InputError, nearest
from .origin import is_own, place
from .watching import read_again, watch


def load(reference: str, folder: Path, loaded: dict[str, Any] | None = None) -> Any:
    """The object that `reference` names. Files already in `loaded` are not run again."""
    source, _, name = reference.rpartition(":")
    loaded = {} if loaded is None else loaded
    if source not in loaded:
        with watch() as seen:
            namespace = _namespace(source, folder)
        loaded[source] = namespace, seen.inputs
    namespace, inputs = loaded[source]
    read_again(inputs)
    if name not in namespace:
        names = [key for key, value in namespace.items() if callable(value)]
        raise InputError(f"{source} has no '{name}'. {nearest(name, names) if names else ''}")
    return namespace[name]


def _namespace(source: str, folder: Path) -> dict[str, Any]:
    path = (folder / source).resolve()
    if source.endswith(".py") and not path.is_file():
        files = [file.name for file in path.parent.glob("*.py")]
        raise InputError(f"There is no file {path}. {nearest(path.name, files) if files else ''}")
    try:
        if not source.endswith(".py"):
            with _neighbours(folder.resolve()):
                return vars(import_module(source))
        with _neighbours(path.parent):
            return runpy.run_path(str(path))
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot load {source}: {describe(error)}") from error


def describe(error: BaseException) -> str:
    """An exception in one line, with the last line of the user's own code that it passed."""
    own = [
        f", at {place(frame.filename, frame.lineno or 0)}"
        for frame in traceback.extract_tb(error.__traceback__)
        if is_own(frame.filename)
    ]
    return f"{type(error).__name__}: {error}{own[-1] if own else ''}"


@contextmanager
def _neighbours(folder: Path) -> Iterator[None]:
    """Let code import the modules in `folder`, then forget them.

    A forgotten module is read afresh next time, so a notebook sees edits, and it pickles by
    value, so workers need no copy of it.
    """
    known, no_bytecode = set(sys.modules), sys.dont_write_bytecode
    # Cached bytecode would miss an edit of the same length made within the same second.
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(folder))
    invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = no_bytecode
        new = set(sys.modules) - known
        local = {name for name in new if "." not in name and _is_in(sys.modules[name], folder)}
        for name in new:
            if name.partition(".")[0] in local:
                del sys.modules[name]


def _is_in(module: Any, folder: Path) -> bool:
    paths = [*vars(module).get("__path__", ()), vars(module).get("__file__")]
    return any(path and Path(path).parent == folder for path in paths)

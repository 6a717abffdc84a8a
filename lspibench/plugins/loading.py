"""Loading the user's code, named as `file.py:name` or `package.module:name`."""

import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from typing import Any, NoReturn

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
    """Let code import the modules in `folder`, then take them out of `sys.modules` again.

    The next run then reads them afresh, so a notebook sees edits. Cloudpickle also sends such a
    module's functions by value, so workers need no copy of the file.
    """
    is_own(__file__)  # Its first call looks for packages, which must not go through the finder.
    known, finder = set(sys.modules), _OwnFromSource()
    sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
    sys.path.insert(0, str(folder))
    invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        sys.meta_path.remove(finder)
        new = set(sys.modules) - known
        local = {name for name in new if "." not in name and _is_in(sys.modules[name], folder)}
        for name in new:
            if name.partition(".")[0] in local:
                del sys.modules[name]


class _OwnFromSource:
    """Finds modules as Python does, but never loads the user's own from cached bytecode.

    That cache would miss an edit of the same length made within the same second. Libraries keep
    theirs, without which they take several times as long to import.
    """

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec and isinstance(spec.loader, SourceFileLoader) and is_own(spec.loader.path):
            spec.loader = _Uncached(name, spec.loader.path)
        return spec


class _Uncached(SourceFileLoader):
    def path_stats(self, path: str) -> NoReturn:
        raise OSError  # With no time of modification, bytecode is neither read nor written.


def _is_in(module: Any, folder: Path) -> bool:
    paths = [*vars(module).get("__path__", ()), vars(module).get("__file__")]
    return any(path and Path(path).parent == folder for path in paths)

"""The ways in which a plug-in can depend on a file without Python opening it.

`watching` hears of every file that Python opens. It hears nothing of a file that compiled code
opens, or of a test for whether a file exists. A plug-in that may do either is computed again in
each run, until its suite lists what it reads under `inputs`.
"""

import sys
from collections.abc import Iterator, Set
from functools import cache
from pathlib import Path
from types import ModuleType

from .origin import Origin, origin_of, package_of

_COMPILED = (".so", ".pyd", ".dll", ".dylib")
# These have no compiled code of their own, but call code that opens files.
_CALLING_C = {"_ctypes", "cffi", "ctypes", "duckdb", "polars", "xarray"}
# These have compiled code, but leave it to Python to open files, except in `_READERS_IN_C`.
_OPENING_IN_PYTHON = {"matplotlib", "pandas", "PIL", "pydantic_core", "sklearn", "yaml"}
_READERS_IN_C = {"ctypeslib", "HDFStore", "mmread"} | {
    f"read_{kind}" for kind in ("hdf", "iceberg", "orc", "parquet", "spss")
}
_TESTS_OF_FILES = {
    *("access", "exists", "lexists", "isdir", "isfile", "islink", "is_dir", "is_file"),
    *("stat", "lstat", "getctime", "getmtime", "getsize", "is_symlink", "readlink"),
}
# These test for a file before they open it, so a missing one raises an error unseen.
_TESTING_FIRST = {"genfromtxt", "loadtxt"}
_MISSING_FILE_ERRORS = {"Exception", "FileNotFoundError", "IOError", "OSError"}


def in_names(names: Set[str]) -> Iterator[str]:
    """How code that uses these names of functions and attributes may read files unseen."""
    for name in names & _READERS_IN_C:
        yield f"its code uses {name}, which reads files unseen"
    for name in names & _TESTS_OF_FILES:
        yield f"its code calls {name}(), which looks at a file unseen"
    if names & _MISSING_FILE_ERRORS:
        for name in names & _TESTING_FIRST:
            yield f"its code calls {name}(), and may go on without the file"


def in_module(module: ModuleType) -> Iterator[str]:
    """How code that uses this module may read files unseen."""
    package = package_of(module)
    if origin_of(module) is Origin.INSTALLED:
        compiled = package not in _OPENING_IN_PYTHON and _has_compiled_code(package)
    else:
        compiled = origin_of(module) is Origin.OWN and is_compiled(module)
    if compiled or package in _CALLING_C:
        yield f"its code uses {package.lstrip('_')}, which can read files unseen"


def is_compiled(module: ModuleType) -> bool:
    """Whether a module is an extension, and not Python source."""
    return str(vars(module).get("__file__")).endswith(_COMPILED)


@cache
def _has_compiled_code(package: str) -> bool:
    module = sys.modules[package]
    folders = map(Path, vars(module).get("__path__", ()))
    files = (file for folder in folders for file in folder.rglob("*"))
    return is_compiled(module) or any(file.name.endswith(_COMPILED) for file in files)

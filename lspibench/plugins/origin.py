"""Whether code is the user's, an installed package's, the runtime's or lspibench's own."""

import csv
import linecache
import os
import site
import sys
import sysconfig
from enum import Enum, auto
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

NUMERICAL_STACK = ("numpy", "scipy", "numba", "llvmlite")
_HEAP_TYPE = 1 << 9  # The flag that every class made by a `class` statement has.


class Origin(Enum):
    """Where code comes from."""

    LSPIBENCH = auto()
    RUNTIME = auto()  # Python itself, or the numerical stack.
    INSTALLED = auto()  # Any other installed package.
    OWN = auto()  # The user's files, scripts and notebooks.


@lru_cache(8192)
def origin(filename: str) -> Origin:
    """Classify a file by the folders that packages were really imported from, not by its name."""
    if filename.startswith(("<frozen", "<intrinsic")):
        return Origin.RUNTIME
    inside = _as_prefix(filename)
    for prefix, kind in _folders():
        if inside.startswith(prefix):
            return kind
    path = Path(filename)
    # A folder on PYTHONPATH may hold installed distributions beside the user's own modules.
    for folder in path.parents:
        if _is_site(folder) or path.relative_to(folder).as_posix() in _installed_in(folder):
            return Origin.INSTALLED
    return Origin.OWN


def origin_of(value: Any) -> Origin:
    """Classify a module, class or function by its file. Any other object goes by its class."""
    if isinstance(value, FunctionType):
        return origin(value.__code__.co_filename)
    if isinstance(value, ModuleType):
        return _module_origin(value)
    if home := home_of(value):
        return _module_origin(home)
    if not isinstance(value, type):
        return origin_of(type(value))
    return Origin.OWN if value.__flags__ & _HEAP_TYPE else Origin.RUNTIME


def home_of(value: Any) -> ModuleType | None:
    """The loaded module in which `value` is found under its own name, if there is one."""
    home = sys.modules.get(getattr(value, "__module__", None) or "")
    found: Any = home
    for name in str(getattr(value, "__qualname__", "")).split("."):
        found = getattr(found, name, None)
    return home if found is value else None


def package_of(value: object) -> str:
    """The name of the top-level package that a module, function or class says it is from."""
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    return str(name or "").partition(".")[0]


def in_runtime(value: object) -> bool:
    """Whether `value` belongs to Python or the numerical stack, which their versions identify."""
    return isinstance(value, np.ufunc) or origin_of(value) is Origin.RUNTIME


def is_plugin(filename: str) -> bool:
    """Whether code is a plug-in's, installed or not, and so must be checked."""
    return origin(filename) in (Origin.OWN, Origin.INSTALLED)


def is_own(filename: str) -> bool:
    """Whether a source file is the user's own, which nothing has installed."""
    return origin(filename) is Origin.OWN


def place(filename: str, line: int) -> str:
    """Point at a line of the user's code."""
    source = linecache.getline(filename, line).strip()
    return f"{Path(filename).name}, line {line}" + (f" (`{source}`)" if source else "")


def _module_origin(module: ModuleType) -> Origin:
    namespace, name = vars(module), module.__name__
    # A class from the user's script says that it is from __main__. In a worker that module is the
    # worker's program, which is installed, so its file would give the wrong answer.
    if name in ("__main__", "__mp_main__"):
        return Origin.OWN
    if file := namespace.get("__file__") or next(iter(namespace.get("__path__", ())), None):
        return origin(file)
    if parent := sys.modules.get(name.rpartition(".")[0]):  # An extension's inner module.
        return _module_origin(parent)
    return Origin.RUNTIME if name in sys.builtin_module_names else Origin.OWN


@cache
def _folders() -> list[tuple[str, Origin]]:
    """Each folder of known origin.

    Inner folders come first, because site-packages may lie inside the standard library's folder.
    """
    stack = [find_spec(name) for name in NUMERICAL_STACK]
    installed = [*site.getsitepackages(), site.getusersitepackages()]
    folders = [
        (Path(__file__).parents[1], Origin.LSPIBENCH),
        *((Path(spec.origin).parent, Origin.RUNTIME) for spec in stack if spec and spec.origin),
        *((Path(folder), Origin.INSTALLED) for folder in installed),
        (Path(sysconfig.get_path("stdlib")), Origin.RUNTIME),
    ]
    return [(_as_prefix(folder), kind) for folder, kind in folders]


def _as_prefix(path: str | Path) -> str:
    """A path with a final separator, for `str.startswith`, which is far faster than a `Path`."""
    return os.path.join(os.path.normcase(os.path.normpath(path)), "")


@cache
def _is_site(folder: Path) -> bool:
    """Whether a folder is a site-packages that holds installed distributions.

    Those of a cluster's environment modules may have no RECORD that lists their files.
    """
    if folder.name not in ("site-packages", "dist-packages"):
        return False
    return any(any(folder.glob(f"*.{kind}")) for kind in ("dist-info", "egg-info", "egg"))


@cache
def _installed_in(folder: Path) -> frozenset[str]:
    """The files that an installer put into `folder`, by its records."""
    records = [path.read_text("utf-8") for path in folder.glob("*.dist-info/RECORD")]
    return frozenset(row[0] for text in records for row in csv.reader(text.splitlines()) if row)

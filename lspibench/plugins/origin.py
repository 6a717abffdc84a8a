"""Whose code a source file holds, and pointing at a line of it."""

import linecache
import site
import sysconfig
from enum import Enum, auto
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

NUMERICAL_STACK = ("numpy", "scipy", "numba", "llvmlite")


class Origin(Enum):
    """Where code comes from."""

    LSPIBENCH = auto()
    RUNTIME = auto()  # Python itself, or the numerical stack.
    INSTALLED = auto()  # Any other installed package.
    OWN = auto()  # The user's files, scripts and notebooks.


@lru_cache(4096)
def origin(filename: str) -> Origin:
    """Classify a file by the folders that packages were really imported from, not by its name."""
    if filename.startswith(("<frozen", "<intrinsic")):
        return Origin.RUNTIME
    path = Path(filename)
    return next((kind for folder, kind in _folders() if path.is_relative_to(folder)), Origin.OWN)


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


@cache
def _folders() -> list[tuple[Path, Origin]]:
    """Inner folders come first: site-packages may lie inside the standard library's folder."""
    stack = [find_spec(name) for name in NUMERICAL_STACK]
    installed = [*site.getsitepackages(), site.getusersitepackages()]
    return [
        (Path(__file__).parents[1], Origin.LSPIBENCH),
        *((Path(spec.origin).parent, Origin.RUNTIME) for spec in stack if spec and spec.origin),
        *((Path(folder), Origin.INSTALLED) for folder in installed),
        (Path(sysconfig.get_path("stdlib")), Origin.RUNTIME),
    ]

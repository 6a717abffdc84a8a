"""What a stored cell depends on: its curve's settings, and the code that computes it."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ..plugins.components import Component, as_json
from ..plugins.fingerprint import fingerprint
from ..studies.study import Study

LIBRARIES = ("numpy", "scipy", "numba", "llvmlite")
_NOT_NUMERICAL = {"cli", "report", "running", "__main__.py"}


def settings(study: Study) -> dict[str, Any]:
    """A study's settings as JSON data, defaults filled in."""
    return study.model_dump(mode="json", by_alias=True, fallback=as_json)


def code(study: Study) -> str:
    """A hash of this package's numerical code, its libraries, and the study's plug-ins."""
    return _digest(
        [package(), fingerprint([*_members(type(study)), *_functions(study), study.plugins()])]
    )


def key(study: Study, root: int, code: str) -> str:
    """The name of a curve in the store. It leaves out the grid, so a larger one reuses cells."""
    return _digest([root, settings(study), code])


@cache
def package() -> str:
    folder = Path(__file__).parents[1]
    sources = {
        path.relative_to(folder).as_posix(): path.read_text("utf-8")
        for path in folder.rglob("*.py")
        if path.relative_to(folder).parts[0] not in _NOT_NUMERICAL
    }
    return _digest([sources, [version(name) for name in LIBRARIES]])


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def _members(kind: type) -> Iterator[Any]:
    """A plug-in study's methods and constants, by name: unpickling reorders a class."""
    for base in kind.__mro__:
        if base.__module__.partition(".")[0] not in ("lspibench", "pydantic", "builtins"):
            for name, value in sorted(vars(base).items()):
                if not name.startswith(("__", "_abc_", "model_")):
                    yield name, value


def _functions(value: Any) -> Iterator[Any]:
    """The plug-in functions among a study's settings."""
    if isinstance(value, Component):
        if not value.built_in:
            yield value.function
        value = value.settings
    if isinstance(value, BaseModel):
        value = dict(value)
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _functions(item)

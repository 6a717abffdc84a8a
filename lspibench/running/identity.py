"""What a stored cell depends on: its curve's settings, and the code that computes it."""

import hashlib
import json
import os
import sys
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import FunctionType
from typing import Any

from pydantic import BaseModel

from ..common.compiling import is_compiling
from ..plugins.components import Component, as_json
from ..plugins.fingerprint import Identity, identify
from ..plugins.inputs import Input
from ..plugins.origin import NUMERICAL_STACK, Origin, origin_of, package_of
from ..plugins.watching import Inputs
from ..studies.study import Study

_PLAIN = (type(None), int, float, str, Path)
# A wheel holds the suites inside the package and a checkout does not, yet both must hash alike.
_NOT_NUMERICAL = {"cli", "report", "running", "suites", "__main__.py"}


def settings(study: Study) -> dict[str, Any]:
    """A study's settings as JSON data, defaults filled in."""
    return study.model_dump(mode="json", by_alias=True, fallback=as_json)


def code(study: Study) -> Identity:
    """Identify this package's numerical code, its libraries, and the study's plug-ins."""
    found = _identify(study, study.plugins())
    # Plain Python rounds differently from compiled code, so the two never share a cell.
    return replace(found, digest=_digest([package(), found.digest, is_compiling()]))


def named_inputs(study: Study, found: Identity, folder: Path) -> Inputs:
    """The inputs that are known before a curve runs.

    They are its plug-ins' files and packages, and any file that a setting names. The script that
    started the run is left out, because editing the grid there must not make cells stale. The
    functions and constants that the curve takes from the script are in its fingerprint.
    """
    scripts = {frame.f_code.co_filename for frame, _ in traceback.walk_stack(None)}
    paths = [value for value in _values(study) if isinstance(value, str | Path)]
    named = [*(found.files - scripts), *paths, *(folder / path for path in paths)]
    items = {
        *(Input("file", str(file)) for file in named if os.path.isfile(file)),
        *(Input("package", name) for name in found.packages),
        *(Input("unknown", reason) for reason in found.unknown),
        *(Input("unseen", reason) for reason in found.unseen),
    }
    return {item: item.value() for item in sorted(items)}


def clear_caches(study: Study) -> None:
    """Empty the plug-ins' `functools` caches, which may hold a file as an earlier run read it."""
    for function in _identify(study).caches:
        function.cache_clear()


def key(study: Study, seeds: object, code: str, declared: Mapping[str, Input] | None) -> str:
    """The name of a curve in the store. It leaves out the grid, so a larger one reuses cells.

    `seeds` says where its random numbers start. The key also covers the names of the `declared`
    inputs, since cells that were stored before an input was declared have no record of its value.
    """
    return _digest([seeds, settings(study), code, None if declared is None else sorted(declared)])


@cache
def stack() -> dict[str, str]:
    """The versions of Python and of the numerical libraries."""
    python = "{}.{}".format(*sys.version_info)
    return {"Python": python} | {name: version(name) for name in NUMERICAL_STACK}


@cache
def package() -> str:
    """A hash of this package's numerical code, and of the `stack` that it runs on."""
    folder = Path(__file__).parents[1]
    sources = {
        # Line ends count alike, so that a Windows checkout can have Linux workers.
        name: hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
        for path in folder.rglob("*.py")
        if (name := path.relative_to(folder).as_posix()).partition("/")[0] not in _NOT_NUMERICAL
    }
    return _digest([sources, stack()])


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def _identify(study: Study, built: object = None) -> Identity:
    """Identify a study's class, the live objects among its settings, and what it has `built`."""
    live = [value for value in _values(study) if not isinstance(value, _PLAIN)]
    code = [value for value in live if isinstance(value, FunctionType | type)]
    installed = {package_of(value) for value in code if origin_of(value) is Origin.INSTALLED}
    return identify([live, built], installed)


def _values(value: Any) -> Iterator[Any]:
    """Every value in a study's nested settings, including the function of each plug-in."""
    if isinstance(value, Component):
        if not value.built_in:
            yield value.function
        yield from _values(dict(value.settings))
    elif isinstance(value, BaseModel):
        yield type(value)
        yield from _values(dict(value))
    elif type(value) in (dict, list, tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values(item)
    else:
        yield value

"""The fingerprint that policy files of format 1 first stored for a plug-in basis.

It is kept only to check those files, so what it hashes can never change. It covers bytecode, and
so holds under one version of Python alone.
"""

import functools
import hashlib
import importlib
import re
import site
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from .bytecode import closure_of, digest, globals_of, members, names_in, operands, python_function
from .origin import NUMERICAL_STACK

_BOOKKEEPING = re.compile(r"__\w+__$|_abc_|_\w+_$")  # What Python and enums add to a class.
_LITERALS = (int, float, complex, str, bytes, np.generic)


def fingerprint_of_format_1(value: object) -> str:
    return digest(_FormerWalk().describe(value, frozenset()))


def _package(value: object) -> str:
    """The top-level package that defines a module, function or class."""
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    return (name or "").partition(".")[0]


def _in_runtime(value: object) -> bool:
    """Whether `value` belongs to Python or the numerical stack, which their versions identify."""
    package = _package(value)
    if package in sys.stdlib_module_names:
        # A user's own statistics.py or code.py is not the standard library's.
        source = getattr(value, "__code__", None) or sys.modules.get(package, value)
        file = getattr(source, "co_filename", None) or getattr(source, "__file__", None)
        return package in sys.modules if file is None else file.startswith((sys.base_prefix, "<"))
    return package in NUMERICAL_STACK or isinstance(value, np.ufunc)


def _definitions(module: ModuleType) -> frozenset[str]:
    """The constants and functions of a user's module, which can be read without being named."""
    if _package(module) == "lspibench" or _installed(module):
        return frozenset()
    kinds = (*_LITERALS, tuple, list, np.ndarray, FunctionType)
    return frozenset(k for k, v in vars(module).items() if k[0] != "_" and isinstance(v, kinds))


def _code(code: CodeType) -> str:
    constants = [
        _code(c) if isinstance(c, CodeType) else sorted(map(repr, c)) if type(c) is frozenset else c
        for c in code.co_consts
    ]
    return digest((code.co_code, code.co_names, code.co_varnames, code.co_freevars, constants))


def _installed(value: object) -> tuple[Path, ...]:
    """The file of an installed module that defines `value`, if there is one."""
    module = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
    file = getattr(module, "__file__", None) or ""
    # In a worker, the main module of a script's function is the worker's own installed program.
    main = _package(value) in ("__main__", "__mp_main__")
    folders = *site.getsitepackages(), site.getusersitepackages()
    return (Path(file),) if file.startswith(folders) and not main else ()


@functools.cache
def _library(package: str) -> str:
    """Identify an installed package by its version, or by its sources if it states none."""
    module = sys.modules[package]
    if version := getattr(module, "__version__", None):
        return str(version)
    folders = [Path(folder) for folder in getattr(module, "__path__", ())]
    files = [file for folder in folders for file in sorted(folder.rglob("*.py"))]
    return digest([file.read_bytes() for file in files or _installed(module)])


class _Former(NamedTuple):
    """A function of a built-in basis as that release had it: its name, and its closure."""

    name: str
    cells: list[Any]


def _as_it_was(function: FunctionType) -> Any:
    """Tiles, tables and their concatenations are sparse, but were hashed in a dense form."""
    cells = closure_of(function)
    match function.__qualname__.partition(".")[0] if _package(function) == "lspibench" else "":
        case "_joined_sparse":
            return _Former("_joined", [cells["first"], cells["second"], cells["offset"]])
        case "_as_sparse":
            return cells["dense"]
        case "_listed":
            points = np.array(vars(function)["recipe"]["states"], float)
            return _boxes(points, np.nextafter(points, np.inf))
        case "tabular":
            points = cells["first"] + np.array(list(np.ndindex(*cells["counts"])))
            boxes, first, last = _boxes(points - 0.5, points + 0.5), points[0], points[-1]
            closure = cells["dimension"], first - 0.5, boxes, last + 0.5, cells["message"]
            return _Former("tabular", list(closure))
        case "tiles":
            tiles, edges = np.array(list(np.ndindex(*cells["counts"]))), cells["edges"]
            axes = np.arange(cells["dimension"])
            return _boxes(*(edges[:, axes, tiles + end].reshape(-1, len(axes)) for end in (0, 1)))
    return function


def _boxes(lows: np.ndarray, highs: np.ndarray) -> _Former:
    return _Former("_boxes", [lows.shape[1], highs.T.copy(), lows.T.copy(), len(lows)])


class _FormerWalk:
    """Reduces a value to nested builtins with a stable repr."""

    def __init__(self) -> None:
        # Holding each value keeps its id from being used again.
        self.seen: dict[tuple[int, frozenset[str]], tuple[object, str]] = {}

    def describe(self, value: Any, names: frozenset[str]) -> object:
        if value is None or isinstance(value, _LITERALS):
            return value
        value = python_function(value)
        value = _as_it_was(value) if isinstance(value, FunctionType) else value
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
        key = id(value), frozenset() if isinstance(value, FunctionType | type) else names
        if key not in self.seen:
            self.seen[key] = value, "recursion"
            self.seen[key] = value, digest(self.open(value, names))
        return self.seen[key][1]

    def open(self, value: Any, names: frozenset[str]) -> object:
        def each(*items: object) -> list[object]:
            return [self.describe(item, names) for item in items]

        match value:
            case _Former(name, cells):
                return ("lspibench", f"{name}.<locals>.features"), self.describe(cells, names)
            case tuple() | list():
                return type(value).__name__, getattr(value, "_fields", ()), each(*value)
            case Mapping():
                return each(*value.keys(), *value.values())
            case set() | frozenset():
                return sorted(map(repr, each(*value)))
            case np.ndarray():
                return each(value.tolist())
            case MethodType():
                return each(value.__func__, value.__self__)
            case functools.partial():
                return each(value.func, value.args, value.keywords)
            case property():
                return each(value.fget)
            case functools.cached_property():
                return each(value.func)
            case FunctionType():
                return self.function(value)
            case ModuleType() | type():
                if label := self.label(value):
                    return label
                if isinstance(value, ModuleType):
                    return each(members(vars(value), names | _definitions(value)))
                own = sorted(vars(value).items())
                wanted = {
                    k: v for k, v in own if isinstance(v, FunctionType) or not _BOOKKEEPING.match(k)
                }
                return each(value.__bases__, wanted)
        kind = each(type(value))
        if hasattr(value, "__wrapped__"):
            state = {k: v for k, v in getattr(value, "__dict__", {}).items() if k[0] != "_"}
            return kind, each(value.__wrapped__, state)
        if hasattr(value, "__array__") and hasattr(value, "shape"):
            return kind, each(np.asarray(value))
        if hasattr(value, "__dict__") and (
            _package(type(value)) in ("lspibench", "types") or not self.label(type(value))
        ):
            return kind, each(vars(value))
        if slots := getattr(value, "__slots__", ()) if not self.label(type(value)) else ():
            return kind, each(*(getattr(value, slot, None) for slot in slots))
        return kind, re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))

    def label(self, value: Any) -> object:
        """What stands for a library's function, class or module; nothing for the user's own."""
        package, name = _package(value), getattr(value, "__qualname__", value.__name__)
        if _in_runtime(value):
            return package, name
        if package == "lspibench":
            return package, name
        if files := _installed(value):
            return package, name, _library(package), digest(files[0].read_bytes())
        return None

    def function(self, function: FunctionType) -> object:
        code = function.__code__
        names = names_in(code)
        cells = list(closure_of(function).values())
        if label := self.label(function):
            return label, None if _in_runtime(function) else self.describe(cells, names)
        modules = []
        for name in sorted(operands(code, "IMPORT_NAME")):
            with suppress(ImportError, ValueError):  # An optional import, or a relative one.
                modules.append(importlib.import_module(name))
        used = globals_of(function)
        reached = function.__defaults__, function.__kwdefaults__, cells, used, modules
        return _code(code), self.describe(reached, names)

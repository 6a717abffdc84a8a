"""Hashes of live code and data, so that neither compiled kernels nor stored results go stale.

A function counts by its bytecode, defaults and closure, and by whatever it names in its module or
in others, as they are now. A library's function or class counts by its name and its package. Any
other object counts by the state that pickle would save. An object that has none is reported as
unknown, and is never taken to be unchanged. Comments, line numbers and paths do not count.
"""

import _thread
import copyreg
import functools
import hashlib
import os
import random
import re
import sys
import uuid
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from .bytecode import (
    closure_of,
    code_digest,
    constants_in,
    digest,
    globals_of,
    imports_in,
    members,
    names_in,
    operands,
    python_function,
)
from .inputs import EXTENSIONS, has_extensions, package_digest
from .origin import Origin, home_of, in_runtime, origin_of, package_of

_LITERALS = frozenset({type(None), bool, int, float, complex, str, bytes})
_BOOKKEEPING = re.compile(r"__\w+__$|_abc_")  # What Python adds to a class or a module.
_EVALUATORS = frozenset({"eval", "exec", "globals", "__import__"})
_REFLECTION = frozenset({"getattr", "vars", "__dict__", "getmembers", "attrgetter"})
# These open files from C, where no audit hook sees it.
_NATIVE_READERS = frozenset({"duckdb", "h5py", "netCDF4", "polars", "pyarrow", "tables"})
_FOREIGN_CALLS = frozenset({"cffi", "ctypes"})
_PROCESS = uuid.uuid4().hex
_unknown_to_kernels: dict[int, object] = {}  # Holding each keeps its id from being used again.


@dataclass
class Identity:
    """A fingerprint, and what was met on the way to it."""

    digest: str = ""
    files: set[str] = field(default_factory=set)  # The user's own source files.
    packages: set[str] = field(default_factory=set)  # The installed packages.
    # The module and the name of each of the user's objects that pickle would send by name.
    importable: set[tuple[str, str]] = field(default_factory=set)
    unknown: set[str] = field(default_factory=set)  # Why the digest may miss a change.
    caches: list[Any] = field(default_factory=list)  # Plug-in functions under `functools.cache`.
    native: bool = False  # Whether it reaches compiled code, which opens files unseen.
    texts: set[str] = field(default_factory=set)  # Any of them may name a file.

    @property
    def owners(self) -> frozenset[str]:
        """The files and packages whose reading of inputs can bear on the value."""
        return frozenset(self.files | self.packages)


def identify(value: object, plug_ins: Collection[str] = ()) -> Identity:
    """Identify `value`. The installed packages named in `plug_ins` are entered as own code is."""
    return _Walk(plug_ins).identify(value)


def fingerprint(value: object) -> str:
    """A hash of `value` and of all that it reaches. It is the same in every process."""
    return identify(value).digest


def kernel_fingerprint(value: object) -> str:
    """As `fingerprint`, but it also enters the functions of packages, which a kernel inlines."""
    return _KernelWalk().identify(value).digest


def process_wide() -> dict[str, object]:
    """Objects of which each process has its own. They count, and travel, by name."""
    return {
        "environment": os.environ,
        "numpy generator": np.random.random.__self__,  # type: ignore[attr-defined]
        "python generator": random.random.__self__,  # type: ignore[attr-defined]
        "output": sys.stdout,
        "errors": sys.stderr,
    }


class _Walk:
    """Reduces a value to nested builtins with a stable repr."""

    def __init__(self, plug_ins: Collection[str] = ()) -> None:
        self._plug_ins = plug_ins
        self._found = Identity()
        # Holding each value keeps its id from being used again.
        self._seen = {id(value): (value, name) for name, value in process_wide().items()}
        self._modules: list[ModuleType] = []
        self._libraries: list[ModuleType] = []
        self._names: set[str] = set()
        self._path: list[str] = []  # The variables that led to the value in hand.

    def identify(self, value: object) -> Identity:
        described = self._describe(value), self._library_settings()
        # A module may be passed on, so its attributes count wherever they are named.
        attributes: dict[tuple[int, str], object] = {}
        while new := [key for key in self._attributes() if key not in attributes]:
            for number, name in new:
                module = self._modules[number]
                attributes[number, name] = self._variables({name: vars(module)[name]})
                if sys.modules.get(module.__name__) is module:
                    self._note_importable(module, name)
        self._found.digest = digest((described, sorted(attributes.items())))
        return self._found

    def _library_settings(self) -> list[object]:
        """What a script may have put into a library's module: plain data, or its own function."""
        settings: dict[str, object] = {}
        for module in self._libraries:  # The list grows as their inner modules are met.
            for name, value in members(vars(module), frozenset(self._names)).items():
                plain = all(
                    type(x) in _LITERALS for x in (value if type(value) is list else [value])
                )
                own = isinstance(value, FunctionType) and origin_of(value) is Origin.OWN
                if (plain or own) and value is not sys.path and not _BOOKKEEPING.match(name):
                    settings[f"{module.__name__}.{name}"] = value
                elif isinstance(value, ModuleType) and value not in self._libraries:
                    self._libraries.append(value)
        return self._variables(dict(sorted(settings.items())))

    def _attributes(self) -> Iterator[tuple[int, str]]:
        for number, module in enumerate(self._modules):
            names = set(self._names)
            if names & _REFLECTION and origin_of(module) is Origin.OWN:
                names |= {name for name in vars(module) if not _BOOKKEEPING.match(name)}
            for name in members(vars(module), frozenset(names - {"__builtins__"})):
                yield number, name

    def _describe(self, value: Any) -> object:
        self._note_text(value)
        if type(value) in _LITERALS:
            return value
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "recursion"
            try:
                description = digest(self._open(value))
            except Exception:  # Pickling runs the object's own code, which can raise anything.
                description = digest(self._unknown(value))
            self._seen[id(value)] = value, description
        return [self._seen[id(value)][1]]

    def _each(self, *values: object) -> list[object]:
        return [self._describe(value) for value in values]

    def _variables(self, variables: dict[str, Any]) -> list[object]:
        described: list[object] = []
        for name, value in variables.items():
            self._path.append(name)
            described.append((name, self._describe(value)))
            self._path.pop()
        return described

    def _note_text(self, value: object) -> None:
        if type(value) is str or isinstance(value, PurePath):
            self._found.texts.add(str(value))

    def _note_importable(self, home: ModuleType | None, qualified_name: str) -> None:
        if home and origin_of(home) is Origin.OWN:
            self._found.importable.add((home.__name__, qualified_name.partition(".")[0]))

    def _unknown(self, value: object) -> object:
        kind = type(value).__name__
        holder = f"'{self._path[-1]}'" if self._path else "a setting"
        self._found.unknown.add(f"{holder} holds an object that cannot be compared ({kind})")
        return kind

    def _open(self, value: Any) -> object:
        kind = type(value)
        if kind in (tuple, list):
            return kind.__name__, self._each(*value)
        if kind in (dict, MappingProxyType, WeakKeyDictionary, np.lib.npyio.NpzFile):
            return "mapping", self._each(*value.keys(), *value.values())
        if kind in (set, frozenset):
            return "set", sorted(map(repr, self._each(*value)))
        if kind in (np.ndarray, np.memmap) or isinstance(value, np.generic):
            if value.dtype.hasobject:
                return value.shape, self._each(value.tolist())
            content = hashlib.sha256(value.tobytes()).hexdigest()
            return kind.__name__, value.dtype.descr, value.shape, content
        match value:
            case FunctionType():
                return self._function(value)
            case ModuleType():
                return self._module(value)
            case type():
                return self._class(value)
            case CodeType():
                return code_digest(value)
            case MethodType():
                return self._each(value.__func__, value.__self__)
            case BuiltinFunctionType() if isinstance(value.__self__, ModuleType):
                return self._each(value.__self__, value.__name__)
            case property():
                return self._each(value.fget, value.fset)
            case functools.cached_property():
                return self._each(value.func)
            case _thread.LockType() | _thread.RLock():  # type: ignore[misc, unused-ignore]
                return "lock"
        if origin_of(kind) in (Origin.RUNTIME, Origin.LSPIBENCH) and hasattr(value, "__wrapped__"):
            return self._wrapper(value)
        return self._pickled(value)

    def _enters(self, value: Any) -> bool:
        """Whether a function, class or module counts by its contents, and not by its name."""
        return origin_of(value) is Origin.OWN or package_of(value) in self._plug_ins

    def _library(self, module: ModuleType | None, name: str = "") -> object:
        """The name of something in a library. The runner identifies lspibench and the runtime."""
        if module is None:
            return name
        self._found.native |= package_of(module) in _FOREIGN_CALLS
        if origin_of(module) is not Origin.INSTALLED:
            return module.__name__, name
        self._found.packages.add(package := package_of(module))
        # Every study reaches pydantic's compiled core, which opens no file.
        self._found.native |= package != "pydantic_core" and has_extensions(package)
        return module.__name__, name, package_digest(package)

    def _function(self, function: FunctionType) -> object:
        code, home = function.__code__, home_of(function)
        module = sys.modules.get(function.__globals__.get("__name__", ""))
        self._note_importable(home, function.__qualname__)
        carried = function.__defaults__, function.__kwdefaults__, vars(function)
        if not self._enters(function):
            if home and not self._enters(home):
                return self._library(home, function.__qualname__)
            # A library made it while running, perhaps round a function of the user's.
            name = self._library(module, code.co_qualname)
            return name, code_digest(code), self._each(*carried, closure_of(function))
        if origin_of(function) is Origin.OWN:
            self._found.files.add(code.co_filename)
            for constant in constants_in(code):
                self._note_text(constant)
        self._names |= names_in(code)
        in_class_bodies = members(function.__globals__, operands(code, "LOAD_NAME") - {"__name__"})
        variables = globals_of(function) | in_class_bodies | closure_of(function)
        variables |= _imports(function)
        self._note_blind_spots(function, variables)
        if origin_of(function) is Origin.INSTALLED:
            variables["package"] = self._library(module)
        return code_digest(code), self._each(*carried), self._variables(variables)

    def _note_blind_spots(self, function: FunctionType, variables: dict[str, Any]) -> None:
        code = function.__code__
        names = operands(code, "LOAD_GLOBAL") & _EVALUATORS - variables.keys()
        for name in names | names_in(code) & {"import_module"}:
            self._found.unknown.add(
                f"{function.__name__}() calls {name}(), which can read anything"
            )
        for package in _NATIVE_READERS.intersection(map(package_of, variables.values())):
            self._found.unknown.add(
                f"{function.__name__}() uses {package}, whose reading of files cannot be followed"
            )

    def _module(self, module: ModuleType) -> object:
        if not self._enters(module):
            self._libraries.append(module)
            return self._library(module)
        self._modules.append(module)
        file = vars(module).get("__file__") or ""
        if file and origin_of(module) is Origin.OWN:
            self._found.files.add(file)
        extension = Path(file).read_bytes() if file.endswith(EXTENSIONS) else None
        self._found.native |= extension is not None
        return len(self._modules), extension

    def _class(self, kind: type) -> object:
        self._note_importable(home := home_of(kind), kind.__qualname__)
        if origin_of(kind) is not Origin.OWN and package_of(kind) not in self._plug_ins:
            return self._library(home, kind.__qualname__)
        attributes = {
            name: value
            for name, value in sorted(vars(kind).items())
            if (callable(value) and not isinstance(value, type)) or not _BOOKKEEPING.match(name)
            if not isinstance(value, GetSetDescriptorType | MemberDescriptorType)
            if not name.startswith("__annotate")  # From Python 3.14, annotations are a function.
        }
        fields = getattr(kind, "__pydantic_fields__", {})
        defaults = {name: (item.default, item.default_factory) for name, item in fields.items()}
        return self._each(kind.__name__, kind.__bases__, defaults), self._variables(attributes)

    def _wrapper(self, wrapper: Any) -> object:
        """What a decorator such as `functools.cache` or `numba.njit` made, without its memory."""
        if hasattr(wrapper, "cache_clear") and self._enters(wrapper.__wrapped__):
            self._found.caches.append(wrapper)
            self._note_importable(home_of(wrapper), getattr(wrapper, "__qualname__", ""))
        if package_of(type(wrapper)) == "numba":
            options = getattr(wrapper, "targetoptions", {})
            settings = {
                name: options[name] for name in ("fastmath", "error_model") & options.keys()
            }
        elif hasattr(wrapper, "cache_clear"):
            settings = {}
        else:
            settings = {k: v for k, v in getattr(wrapper, "__dict__", {}).items() if k[0] != "_"}
        return self._each(type(wrapper), wrapper.__wrapped__, sorted(settings.items()))

    def _pickled(self, value: Any) -> object:
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(reduced, str):  # Pickle would look it up by this name.
            home = sys.modules.get(getattr(value, "__module__", None) or "")
            if home is None or getattr(home, reduced, None) is not value:
                # `np.frompyfunc` hides the function that it wraps.
                compiled = isinstance(value, np.ufunc) and "(vectorized)" not in reduced
                return (
                    reduced
                    if compiled or value is ... or value is NotImplemented
                    else self._unknown(value)
                )
            return self._each(home, reduced)
        make, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
        if type(state) is dict and all(type(name) is str for name in state):
            state = {name: state[name] for name in sorted(state) if not _is_derived(value, name)}
        return self._each(type(value), make, arguments, state, [*(items or ())], [*(pairs or ())])


class _KernelWalk(_Walk):
    """The walk for compiled code, which inlines the functions of every package but the runtime."""

    def __init__(self, *, within_fixed: bool = False) -> None:
        super().__init__()
        self._within_fixed = within_fixed

    def _enters(self, value: Any) -> bool:
        return not in_runtime(value)

    def _library_settings(self) -> list[object]:
        return []  # Only the runtime is left, and a kernel takes no setting from it.

    def _describe(self, value: Any) -> object:
        return super()._describe(python_function(value))

    def _function(self, function: FunctionType) -> object:
        fixed = origin_of(function) is Origin.LSPIBENCH and "<locals>" not in function.__qualname__
        if self._within_fixed or not fixed:
            return super()._function(function)
        return _fixed_fingerprint(function)

    def _unknown(self, value: object) -> object:
        """Only a kernel that this process compiled with this very object may be used again."""
        _unknown_to_kernels[id(value)] = value
        return _PROCESS, id(value)


@functools.cache
def _fixed_fingerprint(function: FunctionType) -> str:
    """This package's top-level functions do not change while it runs, so each is hashed once."""
    return _KernelWalk(within_fixed=True).identify(function).digest


def _imports(function: FunctionType) -> dict[str, ModuleType]:
    """The modules that `function` imports as it runs."""
    modules = {}
    for name, taken, level in imports_in(function.__code__):
        with suppress(ImportError, KeyError, TypeError):  # Then it fails in the function too.
            module = __import__(name, function.__globals__, None, taken, level)
            modules[f"import {'.' * level}{name}"] = module
    return modules


def _is_derived(value: object, name: str) -> bool:
    """Whether an attribute is one that this package's objects fill in from their others."""
    cached = isinstance(getattr(type(value), name, None), functools.cached_property)
    return cached and origin_of(type(value)) is Origin.LSPIBENCH

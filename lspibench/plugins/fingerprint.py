"""Hashes of live code and data, so that neither compiled kernels nor stored results go stale.

A function counts by its bytecode, defaults and closure, and by whatever it names in its module or
in others, as they are now. A library's function or class counts by its name and its package. Any
other object counts by the state that pickle would save. An object that has none is reported as
unknown, and is never taken to be unchanged. Comments, line numbers and paths do not count.
"""

import _thread
import copyreg
import ctypes
import functools
import hashlib
import os
import random
import re
import sys
import uuid
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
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

from . import blind_spots
from .bytecode import (
    closure_of,
    code_digest,
    digest,
    imports_in,
    members,
    names_in,
    operands,
)
from .inputs import Input, package_digest
from .origin import Origin, home_of, in_runtime, origin_of, package_of
from .snapshot import Snapshot
from .walk import Reads, Walk

_LITERALS = frozenset({type(None), bool, int, float, complex, str, bytes})
_BOOKKEEPING = re.compile(r"__\w+__$|_abc_")  # What Python adds to a class or a module.
_EVALUATORS = frozenset({"eval", "exec", "globals", "__import__"})
# With any of these, code can read a module's attribute without naming it.
_REFLECTION = frozenset({"getattr", "vars", "__dict__", "getmembers", "attrgetter"})
_PROCESS = uuid.uuid4().hex
# Objects that kernels know by their id. Keeping them alive stops Python from reusing the id.
_unknown_to_kernels: dict[int, object] = {}


@dataclass
class Identity:
    """A fingerprint, and what the walk met while taking it.

    Attributes
    ----------
    files, packages
        The user's own source files, and the installed packages.
    importable
        The module and the name of each of the user's objects that pickle would send by name.
    unknown
        Each reason why the digest may miss a change to the code or its objects.
    unseen
        Each way in which the code may read files that no watch would see.
    caches
        The plug-in functions under `functools.cache`.
    arrays
        The NumPy arrays.
    """

    digest: str = ""
    files: set[str] = field(default_factory=set)
    packages: set[str] = field(default_factory=set)
    importable: set[tuple[str, str]] = field(default_factory=set)
    unknown: set[str] = field(default_factory=set)
    unseen: set[str] = field(default_factory=set)
    caches: list[Any] = field(default_factory=list)
    arrays: list[np.ndarray] = field(default_factory=list)

    @property
    def owners(self) -> frozenset[str]:
        """The files and packages of the code. Whatever they read may affect its results."""
        return frozenset(self.files | self.packages)


def identify(value: object, plug_ins: Collection[str] = ()) -> Identity:
    """Identify `value`. The installed packages in `plug_ins` are entered like the user's code."""
    return _Hasher(plug_ins).identify(value)


def fingerprint(value: object) -> str:
    """A hash of `value` and of all that it reaches. It is the same in every process."""
    return identify(value).digest


def kernel_fingerprint(value: object) -> str:
    """As `fingerprint`, but it also enters the functions of packages, which a kernel inlines."""
    return _KernelHasher().identify(value).digest


class Version:
    """Some code, and all that it reads, as it was at one time."""

    def __init__(self, code: object) -> None:
        hasher = _NotingHasher()
        self._code, self._digest = code, hasher.identify(code).digest
        self._snapshot, self._is_current = hasher.snapshot, True

    def is_current(self) -> bool:
        """False from the first time that it finds an edit, even if the edit is undone later."""
        if self._is_current and not (self._snapshot.whole and self._snapshot.holds()):
            now = Version(self._code)
            self._snapshot, self._is_current = now._snapshot, now._digest == self._digest
        return self._is_current


def process_wide() -> dict[str, object]:
    """Objects of which each process has its own. They are hashed, and sent to workers, by name."""
    return {
        "environment": os.environ,
        "numpy generator": np.random.random.__self__,  # type: ignore[attr-defined]
        "python generator": random.random.__self__,  # type: ignore[attr-defined]
        "output": sys.stdout,
        "errors": sys.stderr,
    }


class _Hasher(Walk):
    """Reduces a value to nested builtins with a stable repr, and hashes that."""

    def __init__(self, plug_ins: Collection[str] = ()) -> None:
        super().__init__()
        self._plug_ins = plug_ins
        self._found = Identity()
        # Each visited value with its hash. Keeping the value stops Python from reusing its id.
        self._seen = {id(value): (value, name) for name, value in process_wide().items()}
        self._libraries: list[ModuleType] = []
        self._path: list[str] = []  # The variables that led to the value being visited.

    def identify(self, value: object) -> Identity:
        described = self.visit(value)
        self._visit_attributes()
        settings = self._library_settings()
        self._visit_attributes()  # A function among the settings may have named more.
        for module, attributes in self._modules:
            for name in attributes if sys.modules.get(module.__name__) is module else ():
                self._note_importable(module, name)
        self._found.unseen.update(blind_spots.in_names(self._names))
        modules = [sorted(attributes.items()) for _, attributes in self._modules]
        self._found.digest = digest((described, settings, modules))
        return self._found

    def visit(self, value: Any) -> object:
        if type(value) in _LITERALS:
            return value
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "recursion"
            try:
                description = digest(super().visit(value))
            except Exception:  # Pickling runs the object's own code, which can raise anything.
                description = digest(self._unknown(value))
            self._seen[id(value)] = value, description
        return [self._seen[id(value)][1]]

    def _each(self, *values: object) -> list[object]:
        return [self.visit(value) for value in values]

    def _variables(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        described = {}
        for name, value in variables.items():
            self._path.append(name)
            described[name] = self.visit(value)
            self._path.pop()
        return described

    def _enters(self, value: Any) -> bool:
        return origin_of(value) is Origin.OWN or package_of(value) in self._plug_ins

    def _readable(self, module: ModuleType) -> dict[str, Any]:
        readable = super()._readable(module)
        if self._names & _REFLECTION and origin_of(module) is Origin.OWN:
            defined = {name for name in vars(module) if not _BOOKKEEPING.match(name)}
            readable |= members(vars(module), defined)
        return readable

    def _sequence(self, sequence: tuple[Any, ...] | list[Any], items: list[Any]) -> object:
        if type(sequence) in (tuple, list):
            return type(sequence).__name__, items
        return items, self._pickled(sequence)  # A subclass has a class, and may have attributes.

    def _array(self, array: np.ndarray | np.generic) -> object:
        if isinstance(array, np.ndarray):
            if type(array) not in (np.ndarray, np.memmap):  # Such as a masked array.
                return self._pickled(array)
            self._found.arrays.append(array)
        if array.dtype.hasobject:
            return array.shape, self.visit(array.tolist())
        content = hashlib.sha256(array.tobytes()).hexdigest()
        return type(array).__name__, array.dtype.descr, array.shape, content

    def _module(self, module: ModuleType) -> object:
        if not self._enters(module):
            self._libraries.append(module)
            return self._library(module)
        self._follow(module, {})
        self._note_unseen(module)
        file = vars(module).get("__file__")
        if file and origin_of(module) is Origin.OWN:
            self._found.files.add(file)
        binary = Input("file", file).value() if file and blind_spots.is_compiled(module) else None
        return len(self._modules), binary

    def _function(self, function: FunctionType, reads: Reads) -> object:
        code = function.__code__
        self._note_code(function)
        # Python can also read these, though compiled code cannot.
        in_class_bodies = members(function.__globals__, operands(code, "LOAD_NAME") - {"__name__"})
        others = self._variables(in_class_bodies | _imports(function)), self.visit(vars(function))
        installed = origin_of(function) is Origin.INSTALLED
        package = self._library(_module_of(function)) if installed else None
        return code_digest(code), tuple(reads), others, package

    def _other(self, value: Any) -> object:
        kind = type(value)
        if kind in (dict, MappingProxyType, WeakKeyDictionary, np.lib.npyio.NpzFile):
            return "mapping", self._each(*value.keys(), *value.values())
        if kind in (set, frozenset):
            return "set", sorted(map(repr, self._each(*value)))
        match value:
            case FunctionType():
                return self._library_function(value)
            case type():
                return self._class(value)
            case CodeType():
                return code_digest(value)
            case MethodType():
                return self._each(value.__func__, value.__self__)
            case BuiltinFunctionType() if isinstance(value.__self__, ModuleType):
                self._note_name(value.__name__)
                return self._each(value.__self__, value.__name__)
            case property():
                return self._each(value.fget, value.fset)
            case functools.cached_property():
                return self._each(value.func)
            case _thread.LockType() | _thread.RLock():  # type: ignore[misc, unused-ignore]
                return "lock"
            case ctypes.CDLL():
                return self._library(ctypes), Input("file", str(value._name)).value()
            case ctypes._CFuncPtr():  # type: ignore[attr-defined, unused-ignore]
                return self._foreign_function(value)
        if origin_of(kind) in (Origin.RUNTIME, Origin.LSPIBENCH) and hasattr(value, "__wrapped__"):
            return self._wrapper(value)
        if package_of(kind) == "pandas":
            return self._table(value)
        return self._pickled(value)

    def _library_settings(self) -> object:
        """What a script may have put into a library's module: plain data, or its own function."""
        settings: dict[str, object] = {}
        for module in self._libraries:  # The list grows as their inner modules are met.
            for name, value in members(vars(module), self._names).items():
                if isinstance(value, ModuleType):
                    if value not in self._libraries:
                        self._libraries.append(value)
                elif _is_setting(value) and not _BOOKKEEPING.match(name):
                    settings[f"{module.__name__}.{name}"] = value
        return self._variables(dict(sorted(settings.items())))

    def _library(self, module: ModuleType | None, name: str = "") -> object:
        """Something in a library, by its name and by a hash of the package if that is installed.

        lspibench and the runtime need no hash here, since the runner and the cache record theirs.
        """
        if module is None:
            return name
        self._note_unseen(module)
        if origin_of(module) is not Origin.INSTALLED:
            return module.__name__, name
        self._found.packages.add(package := package_of(module))
        return module.__name__, name, package_digest(package)

    def _library_function(self, function: FunctionType) -> object:
        code, home = function.__code__, home_of(function)
        self._note_importable(home, function.__qualname__)
        self._note_name(function.__name__)
        if home and not self._enters(home):
            return self._library(home, function.__qualname__)
        # The library made this function while running, so it may hold one of the user's.
        held = function.__defaults__, function.__kwdefaults__, vars(function), closure_of(function)
        name = self._library(_module_of(function), code.co_qualname)
        return name, code_digest(code), self._each(*held)

    def _foreign_function(self, function: Any) -> object:
        """A function of a C library. A callback holds an object that cannot be compared."""
        if not hasattr(function, "__name__"):
            return self._unknown(function)
        types = function.restype, function.argtypes
        return function.__name__, repr(types), self.visit(function._objects)

    def _class(self, kind: type) -> object:
        self._note_importable(home := home_of(kind), kind.__qualname__)
        if origin_of(kind) is not Origin.OWN and package_of(kind) not in self._plug_ins:
            self._note_name(kind.__name__)
            return self._library(home, kind.__qualname__)
        if home and blind_spots.is_compiled(home):
            return self._each(home, kind.__qualname__)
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

    def _table(self, table: Any) -> object:
        """An object of pandas. PyArrow may hold its columns, but they are in memory already."""
        unseen = set(self._found.unseen)
        described = self._pickled(table)
        self._found.unseen = unseen
        return described

    def _wrapper(self, wrapper: Any) -> object:
        """A function under `functools.cache`, `numba.njit` or the like, without its cache."""
        if hasattr(wrapper, "cache_clear") and self._enters(wrapper.__wrapped__):
            self._found.caches.append(wrapper)
            self._note_importable(home_of(wrapper), getattr(wrapper, "__qualname__", ""))
        if package_of(type(wrapper)) == "numba":
            options = getattr(wrapper, "targetoptions", {})
            settings = {
                name: options[name] for name in ("fastmath", "error_model") & options.keys()
            }
            # Declared types convert the values. Other signatures only record earlier calls.
            declared = () if getattr(wrapper, "_can_compile", True) else wrapper.signatures
            settings["types"] = repr((declared, getattr(wrapper, "locals", None)))
        elif hasattr(wrapper, "cache_clear"):
            settings = {}
        else:
            settings = {k: v for k, v in getattr(wrapper, "__dict__", {}).items() if k[0] != "_"}
        return self._each(type(wrapper), wrapper.__wrapped__, sorted(settings.items()))

    def _pickled(self, value: Any) -> object:
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(reduced, str):  # Pickle would save only this name, and look it up again.
            home = sys.modules.get(getattr(value, "__module__", None) or "")
            if home is None or getattr(home, reduced, None) is not value:
                # A compiled ufunc is known by its name. One from `np.frompyfunc` wraps a Python
                # function, which it does not show.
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

    def _unknown(self, value: object) -> object:
        kind = type(value).__name__
        holder = f"'{self._path[-1]}'" if self._path else "a setting"
        self._found.unknown.add(f"{holder} holds an object that cannot be compared ({kind})")
        return kind

    def _note_code(self, function: FunctionType) -> None:
        """Note a function's file, and any call by which it could read what the walk cannot find."""
        code = function.__code__
        self._note_importable(home_of(function), function.__qualname__)
        if origin_of(function) is Origin.OWN:
            self._found.files.add(code.co_filename)
        built_in = operands(code, "LOAD_GLOBAL") & _EVALUATORS - function.__globals__.keys()
        for name in built_in | names_in(code) & {"import_module"}:
            self._found.unknown.add(
                f"{function.__name__}() calls {name}(), which can read anything"
            )

    def _note_importable(self, home: ModuleType | None, qualified_name: str) -> None:
        if home and origin_of(home) is Origin.OWN:
            self._found.importable.add((home.__name__, qualified_name.partition(".")[0]))

    def _note_name(self, name: str) -> None:
        """Note the real name of a library's function, which may be imported under another."""
        self._found.unseen.update(blind_spots.in_names({name}))

    def _note_unseen(self, module: ModuleType) -> None:
        self._found.unseen.update(blind_spots.in_module(module))


class _KernelHasher(_Hasher):
    """The hash of a kernel, which inlines the functions of every package but the runtime."""

    def __init__(self, *, within_fixed: bool = False) -> None:
        super().__init__()
        self._within_fixed = within_fixed

    def visit(self, value: Any) -> object:
        if isinstance(value, FunctionType) and not self._within_fixed and _is_fixed(value):
            return [_fixed_fingerprint(value)]
        return super().visit(value)

    def _enters(self, value: Any) -> bool:
        return not in_runtime(value)

    def _unknown(self, value: object) -> object:
        """Only a kernel that this process compiled with this very object may be used again."""
        _unknown_to_kernels[id(value)] = value
        return _PROCESS, id(value)

    # Only the digest of a kernel is used.
    def _note_code(self, function: FunctionType) -> None: ...
    def _note_name(self, name: str) -> None: ...
    def _note_unseen(self, module: ModuleType) -> None: ...


class _NotingHasher(_KernelHasher):
    """Also takes a snapshot of all that it hashes."""

    def __init__(self) -> None:
        super().__init__()
        self.snapshot = Snapshot()

    def identify(self, value: object) -> Identity:
        found = super().identify(value)
        for module, attributes in self._modules:
            self.snapshot.note_variables(vars(module), attributes)
        for module in self._libraries:
            self.snapshot.note_variables(vars(module), vars(module).keys() & self._names)
        return found

    def visit(self, value: Any) -> object:
        is_fixed = isinstance(value, FunctionType) and _is_fixed(value)
        if not (type(value) in _LITERALS or id(value) in self._seen or is_fixed):
            self.snapshot.note(value)
        return super().visit(value)


def _is_fixed(function: FunctionType) -> bool:
    """Whether it is a top-level function of this package, which cannot change while it runs."""
    return origin_of(function) is Origin.LSPIBENCH and "<locals>" not in function.__qualname__


@functools.cache
def _fixed_fingerprint(function: FunctionType) -> str:
    return _KernelHasher(within_fixed=True).identify(function).digest


def _is_setting(value: object) -> bool:
    if isinstance(value, FunctionType):
        return origin_of(value) is Origin.OWN
    if type(value) in (list, tuple):
        return value is not sys.path and all(map(_is_setting, value))  # type: ignore[call-overload]
    return type(value) in _LITERALS or isinstance(value, np.ndarray | np.generic)


def _module_of(function: FunctionType) -> ModuleType | None:
    return sys.modules.get(function.__globals__.get("__name__", ""))


def _imports(function: FunctionType) -> dict[str, ModuleType]:
    """The modules that `function` imports as it runs."""
    modules = {}
    for name, taken, level in imports_in(function.__code__):
        with suppress(ImportError, KeyError, TypeError):  # Then it fails in the function too.
            module = __import__(name, function.__globals__, None, taken, level)
            modules[f"import {'.' * level}{name}"] = module
    return modules


def _is_derived(value: object, name: str) -> bool:
    """Whether an attribute is a cached property of this package, which may be unset as yet."""
    cached = isinstance(getattr(type(value), name, None), functools.cached_property)
    return cached and origin_of(type(value)) is Origin.LSPIBENCH

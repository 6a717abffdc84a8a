"""Copies a function and all that it reaches, with each callee swapped for its compiled form.

So a plug-in's functions need no decorator, and the originals stay plain Python.
"""

import functools
import math
from collections.abc import Callable, Hashable
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ..common.errors import InputError
from ..plugins import checks
from ..plugins.bytecode import members, names_in, python_function
from ..plugins.fingerprint import kernel_fingerprint
from ..plugins.origin import Origin, in_runtime, is_plugin, origin_of
from ..plugins.walk import Reads, Walk
from . import Kernel, intrinsics, locations, pack_intrinsics
from .elementary import REPLACEMENTS
from .frozen_lists import freeze
from .guards import refusals
from .guards.faults import SOURCE, Source
from .pipeline import compiled

_INTRINSICS = intrinsics.INTRINSICS | pack_intrinsics.INTRINSICS
_callees: dict[Any, Any] = {}  # Shared by all kernels, so that each is compiled once.


class Cloner(Walk):
    """Clones what one kernel reaches, and lists in `sources` the plug-ins that it met.

    It takes the same walk as the kernel's fingerprint, and copies every value that can change. So
    the compiled code holds just the values that were hashed.
    """

    def __init__(self) -> None:
        super().__init__()
        self.sources: dict[str, Source] = {}
        self._clones: dict[FunctionType, Any] = {}
        self._callers: list[FunctionType] = []  # The functions being cloned, outermost first.
        self._open_modules: dict[ModuleType, ModuleType] = {}  # Modules may import each other.

    def clone(self, function: Callable[..., Any]) -> Any:
        """A copy of `function` for Numba."""
        return self.visit(function)

    def visit(self, value: Any) -> Any:
        given = value.__wrapped__ if isinstance(value, Kernel) else value
        value = python_function(given)
        if callable(value) and isinstance(value, Hashable):
            if value in _INTRINSICS:
                return _INTRINSICS[value]
            if value in REPLACEMENTS or value is np.clip:
                return _replacement(value)
        if not (isinstance(value, FunctionType) and self._enters(value)):
            return super().visit(value)
        if is_plugin(value.__code__.co_filename):
            refusals.check_function(given)
            checks.check_pure(value)
        if value in self._callers:
            refusals.refuse(value.__code__, "a recursive function cannot be compiled. Use a loop.")
        if value not in self._clones:
            self._callers.append(value)
            self._clones[value] = super().visit(value)
            self._callers.pop()
        return self._clones[value]

    def _enters(self, value: Any) -> bool:
        return not in_runtime(value)

    def _sequence(self, sequence: tuple[Any, ...] | list[Any], items: list[Any]) -> Any:
        if isinstance(sequence, list):
            return freeze(items)
        return getattr(sequence, "_make", tuple)(items)  # A named tuple keeps its class.

    def _array(self, array: np.ndarray | np.generic) -> Any:
        """Of a large or strided array Numba keeps only the address, and would see later edits."""
        if isinstance(array, np.matrix | np.ma.MaskedArray):
            raise InputError(
                f"A plug-in reads a {type(array).__name__}, which compiled code would take for a "
                "plain array. Convert it outside the function, with np.asarray or its method "
                "`filled`."
            )
        return np.array(array, order="C") if isinstance(array, np.ndarray) else array.copy()

    def _module(self, module: ModuleType) -> ModuleType:
        """A copy with clones of the attributes that the function being cloned names.

        The copy of a user's module gets no attribute that the walk has not visited.
        """
        if module in self._open_modules:
            return self._open_modules[module]
        copy = self._open_modules[module] = ModuleType(module.__name__)
        if origin_of(module) in (Origin.RUNTIME, Origin.LSPIBENCH):
            vars(copy).update(vars(module))
        else:
            self._follow(module, vars(copy))
        for name, member in members(vars(module), names_in(self._callers[-1].__code__)).items():
            if not (isinstance(member, ModuleType) and in_runtime(member) and in_runtime(module)):
                setattr(copy, name, self.visit(member))
        del self._open_modules[module]
        return copy

    def _readable(self, module: ModuleType) -> dict[str, Any]:
        """The data that other functions may read, if they are passed the module.

        Its functions are left out. One whose name merely occurs elsewhere might not compile.
        """
        return {
            name: member
            for name, member in super()._readable(module).items()
            if not isinstance(python_function(member), FunctionType | ModuleType)
        }

    def _function(self, function: FunctionType, reads: Reads) -> Any:
        self._visit_attributes()
        code, tag = function.__code__, kernel_fingerprint(function)
        namespace: dict[str, Any] = {"__name__": __name__}
        if is_plugin(code.co_filename):
            namespace[SOURCE] = self.sources[tag] = Source(tag, code)
        cells = tuple(CellType(reads.closure[name]) for name in code.co_freevars)
        code, defaults = _without_keyword_only(code, reads)
        copy = FunctionType(code, namespace | reads.globals, None, defaults, cells)
        copy.__qualname__ = f"{function.__name__}_{tag}"
        key = tag, code.co_filename, tuple(code.co_lines()), locations.wanted.get()
        if key not in _callees:
            _callees[key] = compiled(copy, inlined=True)
        return _callees[key]

    def _other(self, value: Any) -> Any:
        return value


def _without_keyword_only(code: CodeType, reads: Reads) -> tuple[CodeType, tuple[Any, ...]]:
    """The code and defaults, with keyword-only parameters made ordinary: Numba binds them wrong."""
    defaults = tuple(reads.defaults)
    if not code.co_kwonlyargcount:
        return code, defaults
    count, given = code.co_argcount + code.co_kwonlyargcount, reads.keyword_defaults
    defaults += tuple(given.get(name) for name in code.co_varnames[code.co_argcount : count])
    return code.replace(co_argcount=count, co_kwonlyargcount=0), defaults


@functools.cache
def _replacement(original: Any) -> Any:
    """What kernels call in place of a function of `math` or NumPy."""
    if original is np.clip:
        replacement = compiled(_clip, inlined=True)
    else:
        ours = Cloner().clone(REPLACEMENTS[original])
        other = compiled(_log_to_base, inlined=True) if original is math.log else original
        replacement = intrinsics.for_scalars(ours, other, original.__name__)
    replacement.replaces = original  # The guards choose their rule by it.
    return replacement


def _log_to_base(x: float, base: float) -> float:
    """With libm's logarithm, as in Python, so that int(math.log(8, 2)) cannot come out as 2."""
    return math.log(x) / math.log(base)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, min: Any = None, max: Any = None) -> Any:
    """Numba's `np.clip` takes only arrays. Like NumPy's, this has two names for each bound."""
    b = a if a_min is None else np.maximum(a, a_min)
    c = b if min is None else np.maximum(b, min)
    d = c if a_max is None else np.minimum(c, a_max)
    return d if max is None else np.minimum(d, max)

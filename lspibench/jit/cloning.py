"""Copies a function and all that it reaches, with each callee swapped for its compiled form.

So a plug-in's functions need no decorator, and the originals stay plain Python.
"""

import functools
import math
from collections.abc import Hashable
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ..common.errors import InputError
from ..plugins import checks
from ..plugins.bytecode import globals_of, members, names_in, python_function
from ..plugins.fingerprint import kernel_fingerprint
from ..plugins.origin import in_runtime, is_plugin
from . import Kernel, intrinsics, locations, pack_intrinsics
from .elementary import REPLACEMENTS
from .frozen_lists import freeze
from .guards import refusals
from .guards.faults import SOURCE, Source
from .pipeline import compiled

_INTRINSICS = intrinsics.INTRINSICS | pack_intrinsics.INTRINSICS
_callees: dict[Any, Any] = {}  # Shared by all kernels, so that each is compiled once.


class Cloner:
    """Clones what one kernel reaches, and lists in `sources` the plug-ins that it met."""

    def __init__(self) -> None:
        self.sources: dict[str, Source] = {}
        self._clones: dict[FunctionType, Any] = {}

    def clone(
        self, value: Any, names: frozenset[str] = frozenset(), modules: tuple[ModuleType, ...] = ()
    ) -> Any:
        """A copy of `value` for Numba. Of a module, only the members in `names` matter."""
        given = value.__wrapped__ if isinstance(value, Kernel) else value
        value = python_function(given)
        if isinstance(value, ModuleType):
            return value if value in modules else self._module(value, names, (*modules, value))
        if isinstance(value, list | tuple):
            items = [self.clone(item, names, modules) for item in value]
            if isinstance(value, list):
                return freeze(items)
            return getattr(value, "_make", tuple)(items)  # A named tuple keeps its class.
        if isinstance(value, np.ndarray | np.void):
            return _own_copy(value)
        if not callable(value) or not isinstance(value, Hashable):
            return value
        if value in _INTRINSICS:
            return _INTRINSICS[value]
        if value in REPLACEMENTS or value is np.clip:
            return _replacement(value)
        if not isinstance(value, FunctionType) or in_runtime(value):
            return value
        if is_plugin(value.__code__.co_filename):
            refusals.check_function(given)
        if value not in self._clones:
            self._clones[value] = None  # Until it is done.
            self._clones[value] = self._function(value)
        if self._clones[value] is None:
            refusals.refuse(value.__code__, "a recursive function cannot be compiled. Use a loop.")
        return self._clones[value]

    def _module(
        self, module: ModuleType, names: frozenset[str], modules: tuple[ModuleType, ...]
    ) -> ModuleType:
        copy = ModuleType(module.__name__)
        vars(copy).update(vars(module))
        for name, member in members(vars(module), names).items():
            if not (isinstance(member, ModuleType) and in_runtime(member) and in_runtime(module)):
                setattr(copy, name, self.clone(member, names, modules))
        return copy

    def _function(self, function: FunctionType) -> Any:
        code, tag = function.__code__, kernel_fingerprint(function)
        namespace: dict[str, Any] = {"__name__": __name__}
        if is_plugin(code.co_filename):
            checks.check_pure(function)
            namespace[SOURCE] = self.sources[tag] = Source(tag, code)
        clone = functools.partial(self.clone, names=names_in(code))
        namespace |= {name: clone(value) for name, value in globals_of(function).items()}
        cells = tuple(CellType(clone(cell.cell_contents)) for cell in function.__closure__ or ())
        code, defaults = _without_keyword_only(function)
        copy = FunctionType(code, namespace, None, tuple(map(clone, defaults)), cells)
        copy.__qualname__ = f"{function.__name__}_{tag}"
        key = tag, code.co_filename, tuple(code.co_lines()), locations.wanted.get()
        if key not in _callees:
            _callees[key] = compiled(copy, inlined=True)
        return _callees[key]


def _own_copy(array: Any) -> Any:
    """Of a large or strided array Numba keeps only the address, and so would see later edits."""
    if isinstance(array, np.matrix | np.ma.MaskedArray):
        raise InputError(
            f"A plug-in reads a {type(array).__name__}, which compiled code would take for a plain "
            "array. Convert it outside the function, with np.asarray or its method `filled`."
        )
    return np.array(array, order="C") if isinstance(array, np.ndarray) else array.copy()


def _without_keyword_only(function: FunctionType) -> tuple[CodeType, tuple[Any, ...]]:
    """The code and defaults, with keyword-only parameters made ordinary: Numba binds them wrong."""
    code, defaults = function.__code__, function.__defaults__ or ()
    if not code.co_kwonlyargcount:
        return code, defaults
    count, given = code.co_argcount + code.co_kwonlyargcount, function.__kwdefaults__ or {}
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

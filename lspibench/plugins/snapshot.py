"""Telling in a microsecond or two that code has not been edited since it was hashed.

A hash takes milliseconds, because it must find all that a function reads. A snapshot keeps what
that walk found: each variable with the object in it, and a copy of each array. Comparing them again
needs no search.
"""

from collections import namedtuple
from collections.abc import Collection, Iterable
from itertools import chain, repeat
from operator import is_
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from .bytecode import closure_of, operands
from .origin import Origin, origin_of

_UNSET = object()
_FIELD = type(vars(namedtuple("Single", "item"))["item"])  # It reads an item of a named tuple.
_IMMUTABLE = (
    *(tuple, frozenset, range, CodeType, BuiltinFunctionType, MethodType, staticmethod),
    *(classmethod, property, _FIELD, np.ufunc, np.dtype, np.number, np.bool_),
)
_OF_A_FUNCTION = "__code__", "__defaults__", "__kwdefaults__"


class Snapshot:
    """What some objects held when they were noted.

    It is `whole` unless one of them may change in a way that it cannot see.
    """

    def __init__(self) -> None:
        self.whole = True
        # Each check is a few parallel lists, so that `map` can do its loop outside Python.
        self._variables: tuple[list[Any], ...] = [], [], []  # Namespace, name and value.
        self._attributes: tuple[list[Any], ...] = [], [], []  # Owner, name and value.
        self._collections: tuple[list[Any], ...] = [], [], []  # Collection, length and all items.
        self._arrays: list[tuple[np.ndarray, object]] = []

    def note(self, value: Any) -> None:
        """Note what an object holds. Those objects are not entered, so each needs its own note."""
        kind = type(value)
        if kind is FunctionType:
            self._note_function(value)
        elif kind in (list, set):
            self._note_items(value)
        elif kind is dict:
            self._note_items(value.keys(), value.values())
        elif kind is np.ndarray and not value.dtype.hasobject:
            self._arrays.append((value, _contents(value)))
        elif isinstance(value, type):
            if origin_of(value) is not Origin.RUNTIME:
                self._note_items(vars(value).keys(), vars(value).values())
        elif origin_of(kind) in (Origin.RUNTIME, Origin.LSPIBENCH) and hasattr(
            value, "__wrapped__"
        ):
            names = [name for name in ("__wrapped__", "py_func") if hasattr(value, name)]
            self._note_attributes(value, names)
        elif isinstance(value, tuple):
            self.whole &= not hasattr(value, "__dict__")
        else:
            # Only the walk knows which attributes of a module are read: see `note_variables`.
            self.whole &= kind is ModuleType or isinstance(value, _IMMUTABLE)

    def note_variables(self, namespace: dict[str, Any], names: Iterable[str]) -> None:
        """Note some variables. One that is not set counts too, as it may come to hide a builtin."""
        for name in names:
            _append(self._variables, namespace, name, namespace.get(name, _UNSET))

    def holds(self) -> bool:
        """Whether all that was noted is as it was."""
        namespaces, variables, values = self._variables
        owners, attributes, held = self._attributes
        collections, lengths, items = self._collections
        try:
            return (
                all(map(is_, map(dict.get, namespaces, variables, repeat(_UNSET)), values))
                and all(map(is_, map(getattr, owners, attributes), held))
                and list(map(len, collections)) == lengths
                and all(map(is_, chain.from_iterable(collections), items))
                and all(_contents(array) == contents for array, contents in self._arrays)
            )
        except (AttributeError, ValueError):  # An attribute or an outer variable was deleted.
            return False

    def _note_function(self, function: FunctionType) -> None:
        code = function.__code__
        self._note_attributes(function, _OF_A_FUNCTION)
        self.note_variables(function.__globals__, operands(code, "LOAD_GLOBAL"))
        if function.__kwdefaults__:
            self.note(function.__kwdefaults__)
        if len(closure_of(function)) < len(code.co_freevars):  # One has not been assigned yet.
            self.whole = False
            return
        for cell in function.__closure__ or ():
            self._note_attributes(cell, ["cell_contents"])

    def _note_attributes(self, owner: object, names: Iterable[str]) -> None:
        for name in names:
            _append(self._attributes, owner, name, getattr(owner, name))

    def _note_items(self, *collections: Collection[Any]) -> None:
        noted, lengths, items = self._collections
        noted += collections
        lengths += map(len, collections)
        items += chain.from_iterable(collections)


def _append(columns: tuple[list[Any], ...], *row: object) -> None:
    for column, value in zip(columns, row, strict=True):
        column.append(value)


def _contents(array: np.ndarray) -> object:
    return array.shape, array.dtype, array.tobytes()

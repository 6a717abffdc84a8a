"""The one walk over live objects: a function, the values that it reads, and so on.

It has two uses. `fingerprint` reduces what it meets to a hash, and `jit.cloning` copies what it
meets into a kernel. A kernel is cached under its hash, so a value that was copied and not hashed,
or hashed and not copied, would give stale results. For that reason only this module decides what
lies inside a sequence, a function or a module, and a subclass says only what becomes of each.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from .bytecode import closure_of, globals_of, members, names_in


class Reads(NamedTuple):
    """What became of each value that a function reads from outside itself."""

    globals: dict[str, Any]
    closure: dict[str, Any]
    defaults: list[Any]
    keyword_defaults: dict[str, Any]


class Walk(ABC):
    """Turns a value into something else, from the inside out."""

    def __init__(self) -> None:
        self._names: set[str] = set()  # The globals and attributes that any function has named.
        self._modules: list[tuple[ModuleType, dict[str, Any]]] = []

    def visit(self, value: Any) -> Any:
        """What becomes of `value`."""
        if isinstance(value, tuple | list):
            return self._sequence(value, [self.visit(item) for item in value])
        if isinstance(value, np.ndarray | np.generic):
            return self._array(value)
        if isinstance(value, ModuleType):
            return self._module(value)
        if isinstance(value, FunctionType) and self._enters(value):
            return self._function(value, self._reads(value))
        return self._other(value)

    def _reads(self, function: FunctionType) -> Reads:
        self._names |= names_in(function.__code__)
        return Reads(
            self._variables(globals_of(function)),
            self._variables(closure_of(function)),
            [self.visit(value) for value in function.__defaults__ or ()],
            self._variables(function.__kwdefaults__ or {}),
        )

    def _variables(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.visit(value) for name, value in variables.items()}

    def _follow(self, module: ModuleType, attributes: dict[str, Any]) -> None:
        """Have `_visit_attributes` put what becomes of a module's attributes into `attributes`."""
        self._modules.append((module, attributes))

    def _visit_attributes(self) -> None:
        """Visit each attribute of a followed module that any function has named.

        A module can be passed as an argument, so the function that reads an attribute need not be
        the one that names the module. An attribute may lead to more names and more modules, so
        this is repeated until nothing is new.
        """
        while new := [
            (attributes, name, value)
            for module, attributes in self._modules
            for name, value in self._readable(module).items()
            if name not in attributes
        ]:
            for attributes, name, value in new:
                attributes |= self._variables({name: value})

    def _readable(self, module: ModuleType) -> dict[str, Any]:
        """The attributes of a module that the functions met so far could read."""
        return members(vars(module), self._names - {"__builtins__"})

    @abstractmethod
    def _enters(self, value: Any) -> bool:
        """Whether a function, class or module counts by its contents, and not by its name."""

    @abstractmethod
    def _sequence(self, sequence: tuple[Any, ...] | list[Any], items: list[Any]) -> Any:
        """What becomes of a tuple or a list, given what became of its `items`."""

    @abstractmethod
    def _array(self, array: np.ndarray | np.generic) -> Any:
        """What becomes of a NumPy array or scalar."""

    @abstractmethod
    def _module(self, module: ModuleType) -> Any:
        """What becomes of a module. Its attributes are visited only if this calls `_follow`."""

    @abstractmethod
    def _function(self, function: FunctionType, reads: Reads) -> Any:
        """What becomes of a function that the walk enters."""

    @abstractmethod
    def _other(self, value: Any) -> Any:
        """What becomes of anything else."""

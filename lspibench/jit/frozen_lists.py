"""Lists that a plug-in reads from outside its function.

Numba compiles a tuple in as a constant, but refuses a list. So a list is frozen into a tuple. That
tuple is of a class of its own, because in Python no list equals a tuple, and the guards must still
be able to tell the two apart.
"""

import functools
import operator
from collections import namedtuple
from typing import Any

from numba.extending import overload

_NAME = "FrozenList"


def freeze(items: list[Any]) -> tuple[Any, ...]:
    """The items as a tuple. Only a tuple of one type can be indexed by a variable."""
    if {type(item) for item in items} == {int, float} and all(float(x) == x for x in items):
        items = [float(item) for item in items]
    return _class_of_length(len(items))(*items)


def is_frozen(kind: Any) -> bool:
    """Whether one of Numba's types is that of a frozen list."""
    return getattr(getattr(kind, "instance_class", None), "__name__", "") == _NAME


def as_tuple(items: Any) -> Any:
    """Stands in for `tuple` in a plug-in. Numba's own would return a frozen list as it is."""
    return tuple(items)


@overload(as_tuple, strict=False)
def _compiled_as_tuple(items: Any) -> Any:
    return (lambda items: items[:]) if is_frozen(items) else (lambda items: tuple(items))


@overload(operator.add, strict=False)
def _compiled_sum(a: Any, b: Any) -> Any:
    return (lambda a, b: a[:] + b[:]) if is_frozen(a) and is_frozen(b) else None


@functools.cache
def _class_of_length(length: int) -> Any:
    return namedtuple(_NAME, [f"item_{i}" for i in range(length)])

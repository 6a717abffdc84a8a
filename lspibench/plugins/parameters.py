"""Numbers that a user's functions take as data, so that other values need no new compilation.

A function whose last parameter is called `parameters` is bound to the numbers: it is copied, with
them as that parameter's default. Python then calls it like any other function. A kernel calls the
original, and passes it the numbers (see `kernels/passing.py`).
"""

import inspect
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common.errors import InputError
from .bytecode import python_function
from .origin import is_plugin


def as_parameters(values: ArrayLike | None, functions: Iterable[Any]) -> np.ndarray | None:
    """A copy of `values` that cannot be changed, if one of `functions` takes it."""
    if values is None:
        return None
    try:
        array = np.array(values, float, order="C", ndmin=1)
    except (TypeError, ValueError):
        raise InputError(
            f"parameters must be a rectangular array of numbers, not {values!r:.60}."
        ) from None
    if not any(map(takes_parameters, functions)):
        raise InputError(
            "parameters were given, but no function takes them. Call a function's last parameter "
            "`parameters`, or pass parameters=None."
        )
    array.flags.writeable = False
    return array


def takes_parameters(function: object) -> bool:
    plain = python_function(function)
    if not isinstance(plain, FunctionType) or plain.__code__.co_flags & inspect.CO_VARARGS:
        return False
    code = plain.__code__
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount][-1:] == ("parameters",)


def bind(function: Any, parameters: np.ndarray | None) -> Any:
    """`function` with `parameters` as its default, if it takes them."""
    if parameters is None or not takes_parameters(function):
        return function
    original = unbound(python_function(function))
    code, defaults = original.__code__, original.__defaults__ or ()
    # The indices of built-in code are not checked, so it could read past a smaller array.
    before = getattr(function, "parameters", parameters)
    if not is_plugin(code.co_filename) and before.shape != parameters.shape:
        raise InputError(f"The parameters of this built-in function have shape {before.shape}.")
    bound = FunctionType(code, original.__globals__, None, defaults, original.__closure__)
    if code.co_kwonlyargcount:
        bound.__kwdefaults__ = (original.__kwdefaults__ or {}) | {"parameters": parameters}
    else:
        bound.__defaults__ = (*defaults[:-1], parameters)
    bound.__qualname__ = original.__qualname__
    vars(bound).update(unbound=original, parameters=parameters)
    return bound


def unbound(function: Callable[..., Any]) -> Any:
    """The function that `bind` copied, whose fingerprint does not depend on the numbers."""
    return getattr(function, "unbound", function)


def bound_to(function: Callable[..., Any]) -> np.ndarray | None:
    """The numbers that a function is bound to, if it is."""
    return vars(function)["parameters"] if hasattr(function, "unbound") else None

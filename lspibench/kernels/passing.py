"""Passing `parameters` to a user's function inside a kernel.

Every kernel takes them as one flat array, which is empty if there are none. Only their shape is
compiled in.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..jit.primitives import shaped
from ..plugins.parameters import takes_parameters, unbound


def flat(parameters: np.ndarray | None) -> np.ndarray:
    return np.empty(0) if parameters is None else parameters.flatten()


def called(function: Any, parameters: np.ndarray | None) -> Any:
    """The function that `passing` calls. Its fingerprint does not depend on the `parameters`."""
    return function if parameters is None else unbound(function)


def passing(function: Any, count: int, parameters: np.ndarray | None) -> Callable[..., Any]:
    """A function that takes the `count` arguments of `function`, and then the `flat` parameters.

    It hands them on, in the shape of `parameters`, if `function` takes them.
    """
    takes = parameters is not None and takes_parameters(function)
    own, shape = called(function, parameters), getattr(parameters, "shape", ())

    # Numba cannot pass a keyword after *args. It drops the branch that `takes` rules out.
    def one(a: Any, p: np.ndarray) -> Any:
        if takes:
            return own(a, parameters=shaped(p, shape))
        return own(a)

    def two(a: Any, b: Any, p: np.ndarray) -> Any:
        if takes:
            return own(a, b, parameters=shaped(p, shape))
        return own(a, b)

    def three(a: Any, b: Any, c: Any, p: np.ndarray) -> Any:
        if takes:
            return own(a, b, c, parameters=shaped(p, shape))
        return own(a, b, c)

    def four(a: Any, b: Any, c: Any, d: Any, p: np.ndarray) -> Any:
        if takes:
            return own(a, b, c, d, parameters=shaped(p, shape))
        return own(a, b, c, d)

    callers: list[Callable[..., Any]] = [one, two, three, four]
    return callers[count - 1]

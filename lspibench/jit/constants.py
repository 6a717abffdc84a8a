"""Finding the values that are already known while a function is compiled."""

from typing import Any

import numpy as np
from numba import types
from numba.core import ir
from numba.extending import models, register_model

_PURE = (range, len, enumerate, zip, reversed)


class FixedArray(types.Array):
    """The type of an array whose shape is constant and whose numbers are not, as of `parameters`.

    A loop over it has a known length, and so can be unrolled.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        super().__init__(types.float64, len(shape), "C", readonly=True, name=f"parameters{shape}")

    @property
    def key(self) -> tuple[int, ...]:
        return self.shape

    @property
    def mangling_args(self) -> tuple[str, tuple[int, ...]]:
        return "FixedArray", self.shape


register_model(FixedArray)(models.ArrayModel)


def constant(code: Any, typemap: Any, variable: Any) -> Any:
    """The value of a variable in Numba's intermediate `code`, or None if it is not a constant.

    A tuple or an array that is known only by its shape holds `None`s.
    """

    def value_of(variable: Any) -> Any:
        try:
            return evaluate(code.get_definition(variable))
        except (KeyError, TypeError):
            if isinstance(kind := typemap[variable.name], types.BaseTuple):
                return (None,) * len(kind)
            if isinstance(kind, FixedArray):
                return np.broadcast_to(np.array(None), kind.shape)
            raise

    def evaluate(node: Any) -> Any:
        if isinstance(node, ir.Const | ir.Global | ir.FreeVar):
            return node.value
        match getattr(node, "op", None):
            case "getiter" | "exhaust_iter":
                return value_of(node.value)
            case "getattr":
                return getattr(value_of(node.value), node.attr)
            case "static_getitem":
                return value_of(node.value)[node.index]
            case "binop":
                return node.fn(value_of(node.lhs), value_of(node.rhs))
            case "call" if (function := value_of(node.func)) in _PURE:
                return function(*map(value_of, node.args))
        raise KeyError(node)

    try:
        return value_of(variable)
    except (LookupError, ValueError, TypeError, AttributeError, ArithmeticError):
        return None

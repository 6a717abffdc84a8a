"""Finding the values that are already known while a function is compiled."""

from typing import Any

from numba import types
from numba.core import ir

_PURE = (range, len, enumerate, zip, reversed)


def constant(code: Any, typemap: Any, variable: Any) -> Any:
    """The value of a variable in Numba's intermediate `code`, or None if it is not a constant.

    A tuple that is known only by its length holds `None`s.
    """

    def value_of(variable: Any) -> Any:
        try:
            return evaluate(code.get_definition(variable))
        except (KeyError, TypeError):
            if isinstance(kind := typemap[variable.name], types.BaseTuple):
                return (None,) * len(kind)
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

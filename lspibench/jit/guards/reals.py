"""The rules for operations on floats, where Python raises and machine code gives NaN or inf."""

import math
import sys
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from numba import types

from .integers import ZERO_DIVISION, does_not_fit
from .operation import DOUBLE, Operation

_DOMAIN = "ValueError: math domain error"
_RANGE = "OverflowError: the result is too large for a float"
_EXACT = 2.0**53  # Up to here, a float holds every whole number.
_ROUNDED = "a whole number beyond 2**53 is mixed with floats, which lose its last digits"
_EXACT_TENS = 22  # The largest power of ten that a float holds exactly.

# Where a function of `math` is undefined. One comparison each, because they are in hot loops.
UNDEFINED: dict[Any, Callable[[Operation, Any], Any]] = {
    math.sqrt: lambda op, x: op.compare(x, "<", 0),
    **dict.fromkeys((math.log, math.log2, math.log10), lambda op, x: op.compare(x, "<=", 0)),
    **dict.fromkeys((math.asin, math.acos), lambda op, x: op.compare_size(x, ">", 1)),
    **dict.fromkeys(
        (math.sin, math.cos, math.tan), lambda op, x: op.compare_size(x, "==", math.inf)
    ),
}


def partial_function(op: Operation) -> Any:
    """A function in `UNDEFINED`."""
    for position in range(len(op.operands)):
        op.fail_if(UNDEFINED[op.function](op, op.real(position)), _DOMAIN)
    if len(op.operands) == 2:  # A logarithm with its base.
        op.fail_if(op.compare(op.real(1), "==", 1), ZERO_DIVISION)
    return op.unguarded()


def exponential(op: Operation) -> Any:
    x, largest = op.real(0), math.log(sys.float_info.max)
    op.fail_if(op.builder.and_(op.compare(x, ">", largest), op.compare(x, "<", math.inf)), _RANGE)
    return op.unguarded()


def other_function(op: Operation) -> Any:
    """Python raises if NaN or infinity comes out of a function, and none went in."""
    result = op.unguarded()
    value = op.context.cast(op.builder, result, op.kind, types.float64)
    _fail_if_new_nan(op, value, _DOMAIN)
    _fail_if_new_infinity(op, value, "the result is infinite, for which Python raises an error")
    return result


def ldexp(op: Operation) -> Any:
    op.fail_if(does_not_fit(op, 1, types.int32), "the exponent does not fit in 32 bits")
    return other_function(op)


def division(op: Operation) -> Any:
    """/."""
    if not op.is_numpy():
        op.fail_if(op.compare(op.real(1), "==", 0), ZERO_DIVISION)
    return op.unguarded()


def floor_division(op: Operation) -> Any:
    """//, % and divmod. A variable that is a float on any path is a float on all of them."""
    if all(any(issubclass(c, int | np.integer) for c in x.classes) for x in op.operands):
        for position in (0, 1):
            size = op.call("fabs", op.real(position))
            large = op.compare(size, ">=", _EXACT), op.compare(size, "<", math.inf)
            op.fail_if(op.builder.and_(*large), _ROUNDED)
    return division(op)


def power(op: Operation) -> Any:
    """** and math.pow."""
    result = op.unguarded()
    if not op.is_numpy():
        value = op.context.cast(op.builder, result, op.kind, types.float64)
        if isinstance(op.operands[1].kind, types.Float):
            _fail_if_new_nan(op, value, "a fractional power of a negative number is not real")
        _fail_if_new_infinity(op, value, "a power is too large for a float, or divides by zero")
    return result


def comparison(op: Operation) -> Any:
    """Python compares a whole number with a float exactly. Numba first rounds it to a float."""
    if any(isinstance(operand.kind, types.Float) for operand in op.operands):
        for position, operand in enumerate(op.operands):
            exact = operand.constant is not None and float(operand.constant) == operand.constant
            if isinstance(operand.kind, types.Integer) and int in operand.classes and not exact:
                tie = op.builder.fcmp_ordered("==", op.real(0), op.real(1))
                large = op.compare_size(op.real(position), ">=", _EXACT)
                op.fail_if(op.builder.and_(tie, large), _ROUNDED)
    return op.unguarded()


def rounding(op: Operation) -> Any:
    """round(x, digits). Python rounds the exact value of x, so round(0.15, 1) is 0.1.

    NumPy and Numba round x * 10**digits, whose own rounding can make a false tie.
    """
    builder, x, digits = op.builder, op.real(0), op.real(1)
    op.fail_if(op.compare_size(digits, ">", _EXACT_TENS), f"round takes up to {_EXACT_TENS} digits")
    if op.operands[0].classes <= {np.float64, np.float32} or op.kind != types.float64:
        return op.unguarded()
    scale, tens = op.call("pow", DOUBLE(10.0), op.call("fabs", digits)), op.compare(digits, "<", 0)
    scaled = builder.select(tens, builder.fdiv(x, scale), builder.fmul(x, scale))
    error = builder.select(  # Its sign says on which side of `scaled` the exact value lies.
        tens,
        builder.fma(builder.fneg(scaled), scale, x),
        builder.fma(x, scale, builder.fneg(scaled)),
    )
    whole = op.call("rint", scaled)
    tie = op.compare_size(builder.fsub(scaled, whole), "==", 0.5)
    beside = builder.fadd(scaled, op.call("copysign", DOUBLE(0.5), error))
    whole = builder.select(builder.and_(tie, op.compare(error, "!=", 0)), beside, whole)
    result = builder.select(tens, builder.fmul(whole, scale), builder.fdiv(whole, scale))
    return builder.select(op.compare_size(scaled, "<", _EXACT), result, x)


def _fail_if_new_nan(op: Operation, result: Any, problem: str) -> None:
    given = [op.compare_size(x, "<=", math.inf) for x in _reals(op)]
    op.fail_if(
        reduce(op.builder.and_, given, op.builder.fcmp_unordered("uno", result, result)), problem
    )


def _fail_if_new_infinity(op: Operation, result: Any, problem: str) -> None:
    given = [op.compare_size(x, "<", math.inf) for x in _reals(op)]
    op.fail_if(reduce(op.builder.and_, given, op.compare_size(result, "==", math.inf)), problem)


def _reals(op: Operation) -> list[Any]:
    return [op.real(i) for i, x in enumerate(op.operands) if isinstance(x.kind, types.Float)]

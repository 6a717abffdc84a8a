"""The rules for operations that give a whole number, which has 64 bits when it is compiled."""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np.numpy_support import as_dtype

from .operation import DOUBLE, Operation, Refusal

OVERFLOW = (
    "a whole number grew beyond the 64 bits that it has when compiled. Reduce it at each step, "
    "with % or with a mask such as & 0xFFFFFFFF, or use floats"
)
ZERO_DIVISION = "ZeroDivisionError: division by zero"
RELATIONS = {
    operator.lt: "<",
    operator.le: "<=",
    operator.eq: "==",
    operator.ne: "!=",
    operator.ge: ">=",
    operator.gt: ">",
}
NEGATIVE_POWER = "a negative power of a whole number. Write the base as a float, like 2.0"
_ALMOST = 1 - 1e-9  # Leaves room for the rounding of an estimate in floats.


def arithmetic(op: Operation) -> Any:
    """+, - and *."""
    name, (a, b) = op.function.__name__, _operands(op, op.bits)
    if op.classes == {np.bool_} and name == "add":  # NumPy's True + True is True.
        return op.builder.or_(a, b)
    result = getattr(op.builder, name)(a, b)
    if _must_fit(op):
        # LLVM has instructions that report an overflow, but it cannot vectorise them.
        wrapped = _product_wrapped(op, a, b) if name == "mul" else _sum_wrapped(op, a, b, result)
        op.fail_if(wrapped, OVERFLOW)
    return _within_numpy_type(op, result)


def _sum_wrapped(op: Operation, a: Any, b: Any, result: Any) -> Any:
    """A sum or a difference has wrapped round if it moved away from `a` in the wrong direction."""
    builder, direction = op.builder, "<" if op.function is operator.add else ">"
    if not op.kind.signed:
        return builder.icmp_unsigned(direction, result, a)
    return builder.xor(builder.icmp_signed(direction, result, a), cgutils.is_neg_int(builder, b))


def _product_wrapped(op: Operation, a: Any, b: Any) -> Any:
    builder, kind = op.builder, op.kind
    for other, factor in ((a, op.operands[1].constant), (b, op.operands[0].constant)):
        if isinstance(factor, int) and 0 < factor <= kind.maxval:
            return _outside(builder, other, kind, -(-kind.minval // factor), kind.maxval // factor)
    # LLVM drops the estimate where it can tell that both factors are small.
    large = builder.or_(*(_outside(builder, x, kind, -(2**31), 2**31 - 1) for x in (a, b)))
    estimate = builder.fmul(op.real(0), op.real(1))
    return builder.and_(large, op.compare_size(estimate, ">", _ALMOST * kind.maxval))


def bitwise(op: Operation) -> Any:
    """&, | and ^."""
    if op.function is not operator.and_:
        _operands(op, op.bits)
        return _within_numpy_type(op, op.unguarded())
    result = op.unguarded()
    if op.bits > 64 and op.kind.signed and any(x.kind == types.uint64 for x in op.operands):
        op.fail_if(cgutils.is_neg_int(op.builder, result), OVERFLOW)
    return result


def shift(op: Operation) -> Any:
    """<< and >>. In LLVM, a count from 64 has no defined result."""
    builder, a, count = op.builder, op.cast(0, op.kind), op.cast(1, types.int64)
    op.fail_if(cgutils.is_neg_int(builder, count), "ValueError: negative shift count")
    all_out = builder.icmp_unsigned(">", count, count.type(63))
    count = builder.select(all_out, count.type(63), count)
    right = builder.ashr if op.kind.signed else builder.lshr
    if op.function is operator.rshift:
        result = right(a, count)
        return result if op.kind.signed else builder.select(all_out, a.type(0), result)
    result = builder.select(all_out, a.type(0), builder.shl(a, count))
    if _must_fit(op):
        op.fail_if(builder.icmp_signed("!=", right(result, count), a), OVERFLOW)
    return _within_numpy_type(op, result)


def division(op: Operation) -> Any:
    """//, % and divmod."""
    builder, (dividend, divisor) = op.builder, op.operands
    b = op.cast(1, types.int64)
    op.fail_if(cgutils.is_null(builder, b), ZERO_DIVISION)
    if op.function is operator.mod and dividend.kind == types.uint64 and op.kind.signed:
        # This is how a hash usually ends. The dividend may have wrapped round, and Numba would then
        # take its top bit for a sign.
        _refuse_numpy_float(op)
        op.fail_if(cgutils.is_neg_int(builder, b), "an unsigned number has a negative divisor")
        positive = builder.icmp_signed(">", b, b.type(0))
        return builder.urem(dividend.value, builder.select(positive, b, b.type(1)))
    a, b = _operands(op, math.inf)
    if op.function is not operator.mod and all(_is_signed(x.kind) for x in (dividend, divisor)):
        lowest = builder.icmp_signed("==", a, a.type(getattr(dividend.kind, "minval", -1)))
        op.fail_if(builder.and_(lowest, builder.icmp_signed("==", b, b.type(-1))), OVERFLOW)
    return op.unguarded()


def power(op: Operation) -> Any:
    _operands(op, math.inf)
    op.fail_if(op.compare(op.real(1), "<", 0), NEGATIVE_POWER)
    too_large = op.compare_size(op.call("pow", op.real(0), op.real(1)), ">", _ALMOST * 2**63)
    op.fail_if(too_large, OVERFLOW)
    return _within_numpy_type(op, _zero_if(op, too_large, op.unguarded()))


def negation(op: Operation) -> Any:
    """Unary minus and abs."""
    (operand,) = op.operands
    if _is_signed(operand.kind):
        lowest = operand.value.type(operand.kind.minval)
        op.fail_if(op.builder.icmp_signed("==", operand.value, lowest), OVERFLOW)
    elif op.function is operator.neg:
        _refuse_unsigned_python_int(op)
    return op.unguarded()


def inversion(op: Operation) -> Any:
    """~."""
    if isinstance(op.kind, types.Boolean) and op.operands[0].classes != {np.bool_}:
        raise Refusal("in Python, ~True is -2 and ~False is -1, and both are true. Write `not`")
    _refuse_unsigned_python_int(op)
    return op.unguarded()


def comparison(op: Operation) -> Any:
    """Numba would compare a uint64 with a signed integer as floats."""
    if {operand.kind.signed for operand in op.operands} != {True, False}:
        return op.unguarded()
    wide = ir.IntType(65)
    a, b = (
        (op.builder.sext if x.kind.signed else op.builder.zext)(x.value, wide) for x in op.operands
    )
    return op.builder.icmp_signed(RELATIONS[op.function], a, b)


def conversion(op: Operation) -> Any:
    """int, round, math.floor and the like, and NumPy's integer types."""
    (operand,) = op.operands
    if isinstance(operand.kind, types.Float):
        failed = does_not_fit(op, 0, op.kind)
        op.fail_if(failed, "a float is NaN, infinite or too large to become a whole number")
        return _zero_if(op, failed, op.unguarded())
    # NumPy wraps its own integers round when it converts them, but refuses Python's.
    if int in operand.classes or (not op.is_numpy() and op.bits > 64):
        problem = f"OverflowError: a whole number does not fit in {op.kind}"
        op.fail_if(does_not_fit(op, 0, op.kind), problem if op.is_numpy() else OVERFLOW)
    return op.cast(0, op.kind)  # Numba would round a large one to a float on the way.


def common_divisor(op: Operation) -> Any:
    """math.gcd, which is 2**63 for the lowest whole number."""
    result = op.unguarded()
    if op.kind.signed:
        op.fail_if(cgutils.is_neg_int(op.builder, result), OVERFLOW)
    return result


def total(op: Operation) -> Any:
    """sum."""

    def estimate(items: Any) -> float:
        result = 0.0
        for item in items:
            result += item
        return result

    items, start = op.operands[0], op.real(1) if op.operands[1:] else DOUBLE(0.0)
    if isinstance(items.kind, types.UniTuple | types.List | types.RangeType):
        signature = types.float64(items.kind)
        rough = op.context.compile_internal(op.builder, estimate, signature, [items.value])
        op.fail_if(op.compare_size(op.builder.fadd(rough, start), ">", _ALMOST * 2**63), OVERFLOW)
    return _within_numpy_type(op, op.unguarded())


def does_not_fit(op: Operation, position: int, kind: Any) -> Any:
    """Whether an operand, less its fraction, is outside the range of the integer type `kind`."""
    operand = op.operands[position]
    if isinstance(operand.kind, types.Float):
        x = op.real(position)
        above, below = op.compare(x, ">", kind.minval - 1), op.compare(x, "<", kind.maxval + 1)
        return op.builder.not_(op.builder.and_(above, below))
    if isinstance(operand.kind, types.Boolean):
        return cgutils.false_bit
    return _outside(op.builder, operand.value, operand.kind, kind.minval, kind.maxval)


def _outside(builder: Any, value: Any, kind: Any, low: int, high: int) -> Any:
    compare = builder.icmp_signed if kind.signed else builder.icmp_unsigned
    below = compare("<", value, value.type(max(low, kind.minval)))
    return builder.or_(below, compare(">", value, value.type(min(high, kind.maxval))))


def _operands(op: Operation, bits: float) -> list[Any]:
    """Both operands in 64 bits. Numba makes an unsigned one signed if the other is."""
    _refuse_numpy_float(op)
    mixed = len({_is_signed(operand.kind) for operand in op.operands}) > 1
    for position, operand in enumerate(op.operands):
        if mixed and bits > 64 and operand.kind == types.uint64:
            op.fail_if(does_not_fit(op, position, types.int64), OVERFLOW)
    return [op.cast(position, types.int64) for position in (0, 1)]


def _must_fit(op: Operation) -> bool:
    """An overflow is harmless if the high bits are never used, or if NumPy would wrap alike."""
    return op.bits > 64 and op.classes != {as_dtype(op.kind).type}


def _within_numpy_type(op: Operation, result: Any) -> Any:
    """NumPy keeps a result in the type of its operands, where Numba widens it."""
    for each in sorted(op.classes, key=str):
        if issubclass(each, np.integer) and each is not as_dtype(op.kind).type:
            limits = np.iinfo(each)
            if op.bits > limits.bits:
                op.fail_if(
                    _outside(op.builder, result, op.kind, limits.min, limits.max),
                    f"the result does not fit in NumPy's {limits.dtype}. Convert with int() first",
                )
    return result


def _is_signed(kind: Any) -> bool:
    return isinstance(kind, types.Integer) and kind.signed


def _zero_if(op: Operation, failed: Any, result: Any) -> Any:
    """LLVM may assume that an undefined result is never used, so it must be replaced."""
    return op.builder.select(failed, result.type(0), result)


def _refuse_numpy_float(op: Operation) -> None:
    if op.classes == {np.float64}:
        raise Refusal("NumPy makes a float of a uint64 and a signed integer. Give both one type")


def _refuse_unsigned_python_int(op: Operation) -> None:
    if op.kind == types.uint64 and int in op.operands[0].classes:
        raise Refusal(OVERFLOW)

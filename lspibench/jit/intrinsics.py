"""The compiled form of `primitives`.

A Numba intrinsic is called with the types of its arguments. It returns its signature, and a
function that writes its LLVM code.
"""

import math
from typing import Any

from llvmlite import ir
from numba import float64, int64, types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.extending import intrinsic

from . import primitives
from .branching import beyond
from .constants import FixedArray
from .lane_loops import each_lane


@intrinsic
def _fma(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fma(*args)

    return float64(float64, float64, float64), codegen


@intrinsic
def _fma_each(typing_context: Any, a: Any, xs: Any, ys: Any) -> Any:
    if not (isinstance(xs, types.BaseTuple) and isinstance(ys, types.BaseTuple)):
        raise TypingError("the state and its rates must be tuples")
    floats = types.UniTuple(float64, len(ys))

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(*(cgutils.unpack_tuple(builder, arg) for arg in args[1:]), strict=True)
        return context.make_tuple(builder, floats, [builder.fma(args[0], *pair) for pair in pairs])

    return floats(float64, floats, floats), codegen


@intrinsic
def _horner(typing_context: Any, x: Any, coefficients: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total, *rest = cgutils.unpack_tuple(builder, args[1])
        for coefficient in rest:
            total = builder.fma(total, args[0], coefficient)
        return total

    return float64(float64, types.UniTuple(float64, len(coefficients))), codegen


@intrinsic(prefer_literal=True)
def _require(typing_context: Any, condition: Any, problem: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.faults.note(builder.not_(args[0]), f"ValueError: {problem.literal_value}")

    return types.void(types.boolean, problem), codegen


_require.replaces = primitives.require  # The lowering knows by this that its caller may fault.


@intrinsic
def _as_floats(typing_context: Any, numbers: Any) -> Any:
    is_tuple = isinstance(numbers, types.BaseTuple)
    result = types.UniTuple(float64, len(numbers)) if is_tuple else numbers

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if is_tuple:
            items = zip(cgutils.unpack_tuple(builder, args[0]), numbers, strict=True)
            floats = [context.cast(builder, *item, float64) for item in items]
            return context.make_tuple(builder, result, floats)
        context.nrt.incref(builder, numbers, args[0])
        return args[0]

    return result(numbers), codegen


def _bitcast(source: Any, target: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(target))

    return intrinsic(lambda typing_context, x: (target(source), codegen))


@intrinsic(prefer_literal=True)
def _table(typing_context: Any, rows: Any, columns: Any) -> Any:
    shape = rows.literal_value, columns.literal_value
    kind = float64[:, ::1]

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        with builder.goto_entry_block():  # Numba's own helper would also clear the slot.
            slot = builder.alloca(ir.ArrayType(ir.DoubleType(), math.prod(shape)))
        slot.align = 64
        return _array(context, builder, kind, slot, shape)

    return kind(rows, columns), codegen


@intrinsic(prefer_literal=True)
def _shaped(typing_context: Any, flat: Any, lengths: Any) -> Any:
    kind = FixedArray(tuple(length.literal_value for length in lengths))

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(flat)(context, builder, args[0]).data
        return _array(context, builder, kind, data, kind.shape)

    return kind(flat, lengths), codegen


def _array(context: Any, builder: Any, kind: Any, data: Any, shape: tuple[int, ...]) -> Any:
    """A contiguous array of floats at the address `data`, which has no owner."""
    array = context.make_array(kind)(context, builder)
    context.populate_array(
        array,
        data=builder.bitcast(data, array.data.type),
        shape=[cgutils.intp_t(n) for n in shape],
        strides=[cgutils.intp_t(8 * math.prod(shape[axis + 1 :])) for axis in range(len(shape))],
        itemsize=8,
        meminfo=None,
    )
    return array._getvalue()


def _pointers(context: Any, builder: Any, kind: Any, array: Any, count: int) -> list[Any]:
    header = context.make_array(kind)(context, builder, array)
    indices = ([cgutils.intp_t(i)] for i in range(count))
    return [cgutils.get_item_pointer(context, builder, kind, header, i) for i in indices]


@intrinsic(prefer_literal=True)
def _load(typing_context: Any, array: Any, count: Any) -> Any:
    result = types.Tuple([array.dtype] * count.literal_value)

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = _pointers(context, builder, array, args[0], len(result))
        return context.make_tuple(builder, result, [builder.load(p) for p in pointers])

    return result(array, count), codegen


@intrinsic
def _store(typing_context: Any, array: Any, values: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointers = _pointers(context, builder, array, args[0], len(values))
        items = cgutils.unpack_tuple(builder, args[1])
        for pointer, item, kind in zip(pointers, items, values, strict=True):
            builder.store(context.cast(builder, item, kind, array.dtype), pointer)

    return (types.void(array, values), codegen) if isinstance(values, types.BaseTuple) else None


@intrinsic
def borrowed(typing_context: Any, value: Any) -> Any:
    """`value` with its arrays disowned, for as long as the caller keeps them alive.

    Numba counts references to an array wherever it is passed, and one such call that is left in a
    loop keeps it scalar. Those on an array without an owner are always removed.
    """

    def disown(context: Any, builder: Any, kind: Any, item: Any) -> Any:
        if isinstance(kind, types.BaseTuple):
            parts = zip(kind, cgutils.unpack_tuple(builder, item), strict=True)
            return context.make_tuple(builder, kind, [disown(context, builder, *p) for p in parts])
        if not isinstance(kind, types.Array):
            context.nrt.incref(builder, kind, item)
            return item
        array = context.make_array(kind)(context, builder, item)
        array.meminfo = array.meminfo.type(None)
        return array._getvalue()

    return value(value), lambda context, builder, _, args: disown(context, builder, value, args[0])


def for_scalars(ours: Any, other: Any, name: str) -> Any:
    """A function that is `ours` for the real numbers that it takes, and otherwise `other`."""

    def definition(typing_context: Any, *args: Any) -> Any:
        real = all(isinstance(a, types.Boolean | types.Integer | types.Float) for a in args)
        real = real and len(args) == ours.py_func.__code__.co_argcount
        function = typing_context.resolve_value_type(ours if real else other)
        wanted = (float64,) * len(args) if real else args
        call = typing_context.resolve_function_type(function, wanted, {})

        def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            given = zip(cgutils.unpack_tuple(builder, values[0]), args, call.args, strict=True)
            cast = [context.cast(builder, *each) for each in given]
            return context.get_function(function, call)(builder, cast)

        return call.return_type(types.StarArgTuple.from_types(args)), codegen

    definition.__name__ = name  # For Numba's messages.
    return intrinsic(definition)


INTRINSICS: dict[Any, Any] = {
    primitives.fma: _fma,
    primitives.fma_each: _fma_each,
    primitives.horner: _horner,
    primitives.to_bits: _bitcast(float64, int64),
    primitives.from_bits: _bitcast(int64, float64),
    primitives.beyond: beyond,
    primitives.require: _require,
    primitives.as_floats: _as_floats,
    primitives.table: _table,
    primitives.shaped: _shaped,
    primitives.load: _load,
    primitives.store: _store,
    primitives.each_lane: each_lane,
}

"""The compiled form of `packs`: a Numba type that is an LLVM vector."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from . import packs

Emit = Callable[..., Any]


class PackType(types.Type):
    def __init__(self, number: Any, element: Any, width: int = packs.WIDTH) -> None:
        super().__init__(f"Pack({number}, {width})")
        self.number, self.vector = number, ir.VectorType(element, width)

    def of_width(self, width: int) -> "PackType":
        return PackType(self.number, self.vector.element, width)


FLOATS, WHOLE = PackType(types.float64, ir.DoubleType()), PackType(types.int32, cgutils.int32_t)


@register_model(PackType)
class _PackModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: PackType) -> None:
        super().__init__(manager, kind, kind.vector)


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    mask = ir.VectorType(cgutils.int32_t, len(order))(order)
    return builder.shuffle_vector(vector, vector, mask)


def _kind_for(emits: dict[PackType, Emit], args: Any) -> PackType | None:
    """The first kind of pack among `emits` that holds all these packs and numbers."""
    width = next((arg.vector.count for arg in args if isinstance(arg, PackType)), packs.WIDTH)
    for full in emits:
        kind = full.of_width(width)
        numbers = types.Integer if full == WHOLE else types.Number | types.Boolean
        if all(arg == kind or isinstance(arg, numbers) for arg in args):
            return kind
    return None


def _lowered(emits: dict[PackType, Emit]) -> Emit:
    """Numba code generation that widens numbers to packs, and calls `emit(builder, *vectors)`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind: Any = _kind_for(emits, signature.args)

        def widen(value: Any, given: Any) -> Any:
            if given == kind:
                return value
            number = context.cast(builder, value, given, kind.number)
            first = builder.insert_element(kind.vector(None), number, cgutils.int32_t(0))
            return _shuffle(builder, first, [0] * kind.vector.count)

        return emits[kind.of_width(packs.WIDTH)](builder, *map(widen, args, signature.args))

    return codegen


def _operation(emits: dict[PackType, Emit], result: Any = None) -> Any:
    """The intrinsic that `emits` write. By default it gives the kind of pack that it takes."""

    def definition(typing_context: Any, *args: Any) -> Any:
        def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            unpacked = cgutils.unpack_tuple(builder, values[0])
            return _lowered(emits)(context, builder, signature.return_type(*args), unpacked)

        kind = _kind_for(emits, args)
        return kind and ((result or kind)(types.StarArgTuple.from_types(args)), codegen)

    return intrinsic(definition)


def _llvm(name: str) -> Emit:
    def emit(builder: Any, *args: Any) -> Any:
        vector = args[0].type
        kind = ir.FunctionType(vector, [vector] * len(args))
        symbol = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), args)

    return emit


def _select_less(builder: Any, a: Any, b: Any, x: Any, y: Any) -> Any:
    compare = builder.icmp_signed if a.type == WHOLE.vector else builder.fcmp_ordered
    return builder.select(compare("<", a, b), x, y)


def _either(builder: Any, a: Any, b: Any) -> Any:
    bits = ir.VectorType(ir.IntType(64), a.type.count)
    return builder.bitcast(builder.or_(builder.bitcast(a, bits), builder.bitcast(b, bits)), a.type)


def _bit_length(builder: Any, a: Any) -> Any:
    """The exponent of the number as a 32-bit float. AVX2 cannot count leading zeros."""
    singles = builder.sitofp(a, ir.VectorType(ir.FloatType(), packs.WIDTH))
    exponent = builder.lshr(builder.bitcast(singles, WHOLE.vector), WHOLE.vector(23))
    return _llvm("smax")(builder, builder.sub(exponent, WHOLE.vector(126)), WHOLE.vector(0))


def _any_set(builder: Any, a: Any) -> Any:
    joined = ir.IntType(32 * packs.WIDTH)
    return builder.icmp_unsigned("!=", builder.bitcast(a, joined), joined(0))


def _reduction(combine: Emit) -> Emit:
    """Combine the halves of a pack until one number is left."""

    def emit(builder: Any, vector: Any) -> Any:
        while half := vector.type.count // 2:
            low, high = (_shuffle(builder, vector, [*range(i, i + half)]) for i in (0, half))
            vector = combine(builder, low, high)
        return builder.extract_element(vector, cgutils.int32_t(0))

    return emit


def _kind_in(array: Any) -> PackType | None:
    """The kind of pack that a contiguous array holds."""
    if isinstance(array, types.Array) and array.is_c_contig:
        return {kind.number: kind for kind in (FLOATS, WHOLE)}.get(array.dtype)
    return None


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, pointee: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index], inbounds=True), pointee.as_pointer())


def _loading(array: Any, kind: PackType) -> Emit:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, array, args[0], args[1], kind.vector)
        return builder.load(address, align=kind.number.bitwidth // 8)

    return codegen


@intrinsic
def _load(typing_context: Any, array: Any, index: Any) -> Any:
    kind: Any = _kind_in(array)
    return kind and (kind(array, types.intp), _loading(array, kind))


@intrinsic(prefer_literal=True)
def _load_part(typing_context: Any, array: Any, index: Any, width: Any) -> Any:
    if _kind_in(array) != FLOATS or not isinstance(width, types.IntegerLiteral):
        return None
    kind = FLOATS.of_width(width.literal_value)
    return kind(array, types.intp, width), _loading(array, kind)


@intrinsic
def _item(typing_context: Any, array: Any, index: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args[0], args[1], ir.DoubleType()))

    return (types.float64(array, types.intp), codegen) if _kind_in(array) == FLOATS else None


@intrinsic
def _store(typing_context: Any, array: Any, index: Any, pack: Any) -> Any:
    kind: Any = _kind_in(array)
    kind = kind and kind.of_width(pack.vector.count)

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, array, args[0], args[1], kind.vector)
        builder.store(args[2], address, align=kind.number.bitwidth // 8)

    return kind and (types.void(array, types.intp, kind), codegen)


def _define_operator(function: Any, emits: dict[PackType, Emit]) -> None:
    """Teach Numba a binary operator of which at least one side is a pack."""

    @type_callable(function)
    def typing(context: Any) -> Any:
        def typer(a: Any, b: Any) -> Any:
            kind = _kind_for(emits, (a, b))
            return kind if kind in (a, b) else None

        return typer

    for pair in ((PackType, PackType), (PackType, types.Number), (types.Number, PackType)):
        lower_builtin(function, *pair)(_lowered(emits))


def _define_unary(function: Any, emits: dict[PackType, Emit]) -> None:
    type_callable(function)(lambda context: lambda a: a if _kind_for(emits, [a]) == a else None)
    lower_builtin(function, PackType)(_lowered(emits))


_OPERATORS = {
    (operator.add, operator.iadd): {FLOATS: ir.IRBuilder.fadd, WHOLE: ir.IRBuilder.add},
    (operator.sub, operator.isub): {FLOATS: ir.IRBuilder.fsub, WHOLE: ir.IRBuilder.sub},
    (operator.mul, operator.imul): {FLOATS: ir.IRBuilder.fmul, WHOLE: ir.IRBuilder.mul},
    (operator.truediv, operator.itruediv): {FLOATS: ir.IRBuilder.fdiv},
    (operator.and_, operator.iand): {WHOLE: ir.IRBuilder.and_},
    (operator.or_, operator.ior): {WHOLE: ir.IRBuilder.or_},
    (operator.xor, operator.ixor): {WHOLE: ir.IRBuilder.xor},
    (operator.lshift, operator.ilshift): {WHOLE: ir.IRBuilder.shl},
    (operator.rshift, operator.irshift): {WHOLE: ir.IRBuilder.ashr},
}
for _functions, _emits in _OPERATORS.items():
    for _function in _functions:
        _define_operator(_function, _emits)
_define_unary(operator.neg, {FLOATS: ir.IRBuilder.fneg, WHOLE: ir.IRBuilder.neg})
_define_unary(operator.invert, {WHOLE: lambda builder, a: builder.xor(a, WHOLE.vector(-1))})

INTRINSICS: dict[Any, Any] = {
    packs.load: _load,
    packs.load_part: _load_part,
    packs.item: _item,
    packs.store: _store,
    packs.splat: _operation({FLOATS: lambda builder, a: a}),
    packs.fma: _operation({FLOATS: _llvm("fma")}),
    packs.sqrt: _operation({FLOATS: _llvm("sqrt")}),
    packs.abs: _operation(
        {FLOATS: _llvm("fabs"), WHOLE: lambda builder, a: _llvm("smax")(builder, a, builder.neg(a))}
    ),
    packs.select_less: _operation({FLOATS: _select_less, WHOLE: _select_less}),
    packs.either: _operation({FLOATS: _either}),
    packs.total: _operation({FLOATS: _reduction(ir.IRBuilder.fadd)}, types.float64),
    packs.largest: _operation(
        {FLOATS: _reduction(lambda builder, a, b: _select_less(builder, b, a, a, b))}, types.float64
    ),
    packs.whole: _operation({WHOLE: lambda builder, a: a}),
    packs.as_floats: _operation(
        {WHOLE: lambda builder, a: builder.sitofp(a, FLOATS.vector)}, FLOATS
    ),
    packs.bit_count: _operation({WHOLE: _llvm("ctpop")}),
    packs.bit_length: _operation({WHOLE: _bit_length}),
    packs.any_set: _operation({WHOLE: _any_set}, types.boolean),
}

"""The compiled form of `packs`: a Numba type that is an LLVM vector."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from . import packs
from .lean import parts

VECTOR = ir.VectorType(ir.DoubleType(), packs.WIDTH)
Emit = Callable[..., Any]


class PackType(types.Type):
    def __init__(self) -> None:
        super().__init__("Pack")


PACK = PackType()


@register_model(PackType)
class _PackModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: PackType) -> None:
        super().__init__(manager, kind, VECTOR)


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    mask = ir.VectorType(cgutils.int32_t, len(order))(order)
    return builder.shuffle_vector(vector, vector, mask)


def _lowered(emit: Emit) -> Emit:
    """Wrap `emit(builder, *vectors)` as Numba code generation that widens a number to a pack."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def widen(value: Any, kind: Any) -> Any:
            if kind == PACK:
                return value
            number = context.cast(builder, value, kind, types.float64)
            first = builder.insert_element(VECTOR(None), number, cgutils.int32_t(0))
            return _shuffle(builder, first, [0] * packs.WIDTH)

        return emit(builder, *map(widen, args, signature.args))

    return codegen


def _operation(emit: Emit, result: Any = PACK) -> Any:
    """The intrinsic that `emit` writes, for any packs and numbers."""

    def definition(typing_context: Any, *args: Any) -> Any:
        def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            unpacked = cgutils.unpack_tuple(builder, values[0])
            return _lowered(emit)(context, builder, result(*args), unpacked)

        return result(types.StarArgTuple.from_types(args)), codegen

    return intrinsic(definition)


def _llvm(name: str) -> Emit:
    def emit(builder: Any, *args: Any) -> Any:
        kind = ir.FunctionType(VECTOR, [VECTOR] * len(args))
        symbol = f"llvm.{name}.v{packs.WIDTH}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), args)

    return emit


def _select_less(builder: Any, a: Any, b: Any, x: Any, y: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), x, y)


def _reduction(combine: Emit) -> Emit:
    """Combine the halves of a pack until one number is left."""

    def emit(builder: Any, vector: Any) -> Any:
        while half := vector.type.count // 2:
            low, high = (_shuffle(builder, vector, [*range(i, i + half)]) for i in (0, half))
            vector = combine(builder, low, high)
        return builder.extract_element(vector, cgutils.int32_t(0))

    return emit


def _is_flat(array: Any) -> bool:
    return isinstance(array, types.Array) and array.is_c_contig and array.dtype == types.float64


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    data, _, _ = parts(context, builder, kind, array)
    return builder.bitcast(builder.gep(data, [index], inbounds=True), VECTOR.as_pointer())


@intrinsic
def _load(typing_context: Any, array: Any, index: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=8)

    return (PACK(array, types.intp), codegen) if _is_flat(array) else None


@intrinsic
def _item(typing_context: Any, array: Any, index: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data, _, _ = parts(context, builder, array, args[0])
        return builder.load(builder.gep(data, [args[1]], inbounds=True))

    return (types.float64(array, types.intp), codegen) if _is_flat(array) else None


@intrinsic
def _store(typing_context: Any, array: Any, index: Any, pack: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=8)

    return (types.void(array, types.intp, PACK), codegen) if _is_flat(array) else None


def _define_operator(function: Any, emit: Emit) -> None:
    """Teach Numba a binary operator of which at least one side is a pack."""

    @type_callable(function)
    def typing(context: Any) -> Any:
        def typer(a: Any, b: Any) -> Any:
            numeric = all(isinstance(x, PackType | types.Number) for x in (a, b))
            return PACK if numeric and PACK in (a, b) else None

        return typer

    for pair in ((PackType, PackType), (PackType, types.Number), (types.Number, PackType)):
        lower_builtin(function, *pair)(_lowered(emit))


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in ("", "i"):
        _define_operator(getattr(operator, _prefix + _name), getattr(ir.IRBuilder, _instruction))
type_callable(operator.neg)(lambda context: lambda a: PACK if a == PACK else None)
lower_builtin(operator.neg, PackType)(_lowered(ir.IRBuilder.fneg))

INTRINSICS: dict[Any, Any] = {
    packs.load: _load,
    packs.item: _item,
    packs.store: _store,
    packs.splat: _operation(lambda builder, a: a),
    packs.fma: _operation(_llvm("fma")),
    packs.sqrt: _operation(_llvm("sqrt")),
    packs.abs: _operation(_llvm("fabs")),
    packs.select_less: _operation(_select_less),
    packs.total: _operation(_reduction(ir.IRBuilder.fadd), types.float64),
    packs.largest: _operation(
        _reduction(lambda builder, a, b: _select_less(builder, b, a, a, b)), types.float64
    ),
}

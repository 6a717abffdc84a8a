"""The compiled form of `primitives.beyond`: a real branch inside vector code.

LLVM turns every condition in a lane loop into a select, but it can replace a call by a vector
variant of the callee. So the scalar form is a call, whose variants test all their lanes at once.

It lets `sin` and `cos` be right for every angle, while only a huge angle pays for the table that
reduces it.
"""

from typing import Any

from llvmlite import ir
from numba import float64
from numba.core import cgutils
from numba.extending import intrinsic

from .passes import IS_LEGACY

_NO_MEMORY = "readnone" if IS_LEGACY else "memory(none)"
_DOUBLE = ir.DoubleType()
_WIDTHS = (2, 4, 8)  # Doubles in a vector of 128, 256 and 512 bits.


def _function(module: Any, name: str, kind: Any, *attributes: str) -> tuple[Any, Any]:
    function = ir.Function(module, ir.FunctionType(kind, [kind, kind]), name)
    function.linkage = "linkonce_odr"
    for attribute in (_NO_MEMORY, "nounwind", "willreturn", "speculatable", *attributes):
        set.add(function.attributes, attribute)
    return function, ir.IRBuilder(function.append_basic_block())


def _outside(builder: Any, limit: Any, x: Any) -> Any:
    above, below = (
        builder.fcmp_ordered(">", x, limit),
        builder.fcmp_ordered("<", x, builder.fneg(limit)),
    )
    return builder.or_(above, below)


def _define(context: Any, module: Any, name: str, callee: Any) -> Any:
    """Define the scalar form, and a vector variant for each width."""
    scalar, builder = _function(module, name, _DOUBLE, "noinline")
    limit, x = scalar.args
    with cgutils.if_unlikely(builder, _outside(builder, limit, x)):
        _, result = context.call_internal_no_propagate(
            builder, callee.fndesc, callee.signature, [x]
        )
        builder.ret(result)
    builder.ret(x)
    _keep(module, [_define_variant(module, scalar, width) for width in _WIDTHS])
    return scalar


def _define_variant(module: Any, scalar: Any, width: int) -> Any:
    """Only if some lane is outside the limit does it call the scalar form, for every lane."""
    kind = ir.VectorType(_DOUBLE, width)
    vector, builder = _function(module, f"{scalar.name}_{width}", kind, "alwaysinline")
    limits, xs = vector.args
    flags = builder.bitcast(_outside(builder, limits, xs), ir.IntType(width))
    with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, flags)):
        result = xs
        for lane in map(cgutils.int32_t, range(width)):
            value = builder.call(scalar, [builder.extract_element(v, lane) for v in vector.args])
            result = builder.insert_element(result, value, lane)
        builder.ret(result)
    builder.ret(xs)
    return vector


def _keep(module: Any, functions: list[Any]) -> None:
    """Stop LLVM from deleting functions that nothing calls until the vectoriser has run."""
    kind = ir.ArrayType(cgutils.voidptr_t, len(functions))
    used = ir.GlobalVariable(module, kind, "llvm.compiler.used")
    used.linkage, used.section = "appending", "llvm.metadata"
    used.initializer = kind([function.bitcast(cgutils.voidptr_t) for function in functions])


@intrinsic
def beyond(typing_context: Any, limit: Any, x: Any, function: Any) -> Any:
    function.dispatcher.compile((float64,))
    callee = function.dispatcher.overloads[(float64,)]

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        context.add_linking_libs([callee.library])
        name, module = f"beyond{callee.fndesc.qualname}", builder.module
        scalar = module.globals.get(name) or _define(context, module, name, callee)
        call = builder.call(scalar, args[:2])
        variants = ",".join(f"_ZGV_LLVM_N{n}vv_{name}({name}_{n})" for n in _WIDTHS)
        set.add(call.attributes, f'"vector-function-abi-variant"="{variants}"')
        return call

    return float64(float64, float64, function), codegen

"""The compiled form of `primitives.beyond`: a real branch inside vector code.

LLVM turns every condition in a lane loop into a select, but it can replace a call by a vector
variant of the callee. So the scalar form is a call, whose variants test all their lanes at once.
"""

from typing import Any

from llvmlite import ir
from numba import float64
from numba.core import cgutils
from numba.extending import intrinsic

_DOUBLE = ir.DoubleType()
_WIDTHS = (2, 4, 8)


def _function(module: Any, name: str, kind: Any, *attributes: str) -> tuple[Any, Any]:
    function = ir.Function(module, ir.FunctionType(kind, [kind, kind]), name)
    function.linkage = "linkonce_odr"
    for attribute in ("memory(none)", "nounwind", "willreturn", "speculatable", *attributes):
        set.add(function.attributes, attribute)
    return function, ir.IRBuilder(function.append_basic_block())


def _outside(builder: Any, limit: Any, x: Any) -> Any:
    above, below = (
        builder.fcmp_ordered(">", x, limit),
        builder.fcmp_ordered("<", x, builder.fneg(limit)),
    )
    return builder.or_(above, below)


def _define(context: Any, module: Any, name: str, callee: Any) -> Any:
    variants = ",".join(f"_ZGV_LLVM_N{n}vv_{name}({name}_{n})" for n in _WIDTHS)
    mapping = f'"vector-function-abi-variant"="{variants}"'
    scalar, builder = _function(module, name, _DOUBLE, "noinline", mapping)
    limit, x = scalar.args
    with cgutils.if_unlikely(builder, _outside(builder, limit, x)):
        call = callee.fndesc, callee.signature, [x]
        builder.ret(context.call_internal_no_propagate(builder, *call)[1])
    builder.ret(x)
    kept = []
    for n in _WIDTHS:
        vector, builder = _function(
            module, f"{name}_{n}", ir.VectorType(_DOUBLE, n), "alwaysinline"
        )
        limits, xs = vector.args
        flags = builder.bitcast(_outside(builder, limits, xs), ir.IntType(n))
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, flags)):
            result = xs
            for lane in map(cgutils.int32_t, range(n)):
                value = builder.call(
                    scalar, [builder.extract_element(v, lane) for v in vector.args]
                )
                result = builder.insert_element(result, value, lane)
            builder.ret(result)
        builder.ret(xs)
        kept.append(vector.bitcast(cgutils.voidptr_t))
    # Nothing calls the variants until the vectoriser has run, so they must be kept from deletion.
    used = ir.GlobalVariable(
        module, ir.ArrayType(cgutils.voidptr_t, len(kept)), "llvm.compiler.used"
    )
    used.linkage, used.section, used.initializer = (
        "appending",
        "llvm.metadata",
        used.value_type(kept),
    )
    return scalar


@intrinsic
def beyond(typing_context: Any, limit: Any, x: Any, function: Any) -> Any:
    function.dispatcher.compile((float64,))
    callee = function.dispatcher.overloads[(float64,)]

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        context.add_linking_libs([callee.library])
        name, module = f"beyond{callee.fndesc.qualname}", builder.module
        scalar = module.globals.get(name) or _define(context, module, name, callee)
        return builder.call(scalar, args[:2])

    return float64(float64, float64, function), codegen

"""Short cuts that only this package's own kernels take, to be compiled sooner.

Numba writes about ninety instructions for a loop over a range, and a hundred for a view of an
array. Most serve cases that our kernels do without: a step of 0, an end near 2**63, a slice with a
step. It also compiles `int`, `min` and `max` as functions of their own, once for each signature,
and tests every call for an error.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import callconv, cgutils, ir_utils
from numba.core import ir as numba_ir
from numba.extending import intrinsic

from .guards.lowering import CallerLower
from .lean import items, parts
from .loops import compiled_for

_ZERO = cgutils.intp_t(0)
_INFALLIBLE = "lspibench_infallible"  # In the metadata of a function that always returns a value.


class OwnLower(CallerLower):
    """Lowers a function of this package."""

    def pre_lower(self) -> None:
        super().pre_lower()
        has_deletions = any(any(block.find_insts(numba_ir.Del)) for block in self.blocks.values())
        # Where a variable dies matters only if references are counted.
        if self.context.enable_nrt and not has_deletions:
            ir_utils.check_and_legalize_ir(self.func_ir, self.flags)

    def post_lower(self) -> None:
        super().post_lower()
        ends = (block.terminator for block in self.function.blocks)
        codes = (end.return_value for end in ends if isinstance(end, ir.Ret))
        self.metadata[_INFALLIBLE] = all(code is callconv.RETCODE_OK for code in codes)

    def lower_binop(self, result: Any, node: Any, function: Any) -> Any:
        """Numba would type it again for each constant, which matters only to a power."""
        call, given = self.fndesc.calltypes[node], (node.lhs, node.rhs)
        if function is operator.pow or not all(isinstance(k, types.Number) for k in call.args):
            return super().lower_binop(result, node, function)
        operands = [self._cast_var(*each) for each in zip(given, call.args, strict=True)]
        value = self.context.get_function(function, call)(self.builder, operands)
        return self.context.cast(self.builder, value, call.return_type, result)

    def lower_call(self, result: Any, node: Any) -> Any:
        """A call that cannot fail needs no code to pass an error on."""
        context, kind, call = self.context, self.typeof(node.func.name), self.fndesc.calltypes[node]
        callee = compiled_for(kind, call)
        if not (callee and callee.metadata.get(_INFALLIBLE)):
            return super().lower_call(result, node)
        args = self.fold_call_args(kind, call, node.args, node.vararg, node.kws)
        context.add_linking_libs([callee.library])
        function = context.declare_function(self.module, callee.fndesc)
        _, value = context.call_conv.call_function(
            self.builder, function, call.return_type, call.args, args
        )
        return context.cast(self.builder, value, call.return_type, result)

    def lower_expr(self, result: Any, node: Any) -> Any:
        if node.op not in ("getiter", "iternext", "pair_first", "pair_second"):
            return super().lower_expr(result, node)
        kind = self.typeof(node.value.name)
        if kind == types.range_state64_type:
            return self.range_iterator(self.loadvar(node.value.name))
        if kind == types.range_iter64_type and node.op == "iternext":
            return self.next_in_range(result, self.loadvar(node.value.name))
        if kind == types.Pair(types.int64, types.boolean):
            item = self.field(kind, self.loadvar(node.value.name), node.op.removeprefix("pair_"))
            given = kind.first_type if node.op == "pair_first" else kind.second_type
            return self.context.cast(self.builder, item, given, result)
        return super().lower_expr(result, node)

    def range_iterator(self, numbers: Any) -> Any:
        """It holds the address of the next number. Only `next_in_range` can advance it."""
        start, stop, step = cgutils.unpack_tuple(self.builder, numbers, 3)
        counter = cgutils.alloca_once_value(self.builder, start)
        return self.structure(types.range_iter64_type, iter=counter, stop=stop, step=step)

    def next_in_range(self, pair: Any, iterator: Any) -> Any:
        builder, kind = self.builder, types.range_iter64_type
        counter, stop, step = (self.field(kind, iterator, n) for n in ("iter", "stop", "step"))
        number, rising = builder.load(counter), builder.icmp_signed(">", step, _ZERO)
        below, above = (builder.icmp_signed(relation, number, stop) for relation in "<>")
        builder.store(builder.add(number, step, flags=["nsw"]), counter)
        return self.structure(pair, first=number, second=builder.select(rising, below, above))

    def lower_getitem(self, kind: Any, node: Any, container: Any, index: Any, call: Any) -> Any:
        array, kinds = self.typeof(container.name), items(self.typeof(index.name))
        simple = all(isinstance(k, types.Integer) or _is_plain_slice(k) for k in kinds)
        is_view = isinstance(array, types.Array) and isinstance(call.return_type, types.Array)
        if not (is_view and simple) or self.is_counted(container.name):
            return super().lower_getitem(kind, node, container, index, call)
        view = self.view(container, index, call.return_type)
        return self.context.cast(self.builder, view, call.return_type, kind)

    def view(self, container: Any, index: Any, result: Any) -> Any:
        """`container[index]`, where each of the first axes has a number or a plain slice."""
        context, builder = self.context, self.builder
        array, header = self.typeof(container.name), self.loadvar(container.name)
        data, shape, strides = parts(context, builder, array, header)
        corner, lengths, steps = [_ZERO] * array.ndim, list(shape), list(strides)
        for axis, (value, kind) in reversed(list(enumerate(self.indices(index)))):
            if isinstance(kind, types.Integer):
                corner[axis] = self.position(value, kind, shape[axis])
                del lengths[axis], steps[axis]
            else:
                start, stop = (self.field(kind, value, name) for name in ("start", "stop"))
                corner[axis] = self.bound(start, _ZERO, shape[axis])
                end = self.bound(stop, corner[axis], shape[axis])
                lengths[axis] = builder.sub(end, corner[axis])
        first = cgutils.get_item_pointer2(
            context, builder, data, shape, strides, array.layout, corner
        )
        count = lengths[0]
        for length in lengths[1:]:
            count = builder.mul(count, length)
        return self.structure(
            result,
            **{name: self.field(array, header, name) for name in ("meminfo", "parent", "itemsize")},
            nitems=count,
            data=first,
            shape=cgutils.pack_array(builder, lengths),
            strides=cgutils.pack_array(builder, steps),
        )

    def bound(self, given: Any, least: Any, length: Any) -> Any:
        """One end of a slice as a position on the axis, from `least` to `length`."""
        builder, position = self.builder, self.position(given, types.intp, length)
        position = builder.select(builder.icmp_signed("<", position, least), least, position)
        return builder.select(builder.icmp_signed(">", position, length), length, position)

    def field(self, kind: Any, value: Any, name: str) -> Any:
        return self.context.data_model_manager[kind].get(self.builder, value, name)

    def structure(self, kind: Any, **fields: Any) -> Any:
        model = self.context.data_model_manager[kind]
        value = model.get_value_type()(None)
        for name, field in fields.items():
            value = model.set(self.builder, value, field, name)
        return value


def _is_plain_slice(kind: Any) -> bool:
    return isinstance(kind, types.SliceType) and not kind.has_step


def _extreme(beats: Any) -> Any:
    """`min` or `max` of two numbers. As in Python, the first stands unless the second beats it."""

    def definition(typing_context: Any, a: Any, b: Any) -> Any:
        kind = typing_context.unify_types(types.unliteral(a), types.unliteral(b))

        def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            compare = context.get_function(beats, types.boolean(kind, kind))
            return builder.select(compare(builder, args[::-1]), args[1], args[0])

        return kind(kind, kind), codegen

    return intrinsic(definition)


@intrinsic
def _int(typing_context: Any, x: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.cast(builder, args[0], x, types.int64)

    return types.int64(x), codegen


BUILT_INS = {"int": _int, "min": _extreme(operator.lt), "max": _extreme(operator.gt)}

"""Short cuts through Numba's typing and lowering, which give the same machine code sooner.

Much of the time of compiling goes into writing, printing and parsing instructions that LLVM then
deletes: reference counts, and a copy of an array's header on the stack for each item that is used.
More goes into finding the type of the same operation again and again.
"""

import copy
import functools
import operator
from typing import Any

from numba import types
from numba.core import cgutils, ir, lowering, registry

from ..plugins.origin import Origin, origin_of

_OPERATORS = {getattr(operator, name) for name in operator.__all__}


@functools.cache
def with_memory(typing_context: Any) -> Any:
    """A copy of a typing context that works out the signature of each operator only once."""
    resolve = typing_context.resolve_function_type
    remembered = functools.cache(lambda function, args: resolve(function, args, {}))

    def resolve_function_type(function: Any, args: Any, keywords: Any) -> Any:
        if _is_operator(function) and not keywords:
            return remembered(function, tuple(args))
        return resolve(function, args, keywords)

    context = copy.copy(typing_context)
    context.resolve_function_type = resolve_function_type
    return context


def _is_operator(function: Any) -> bool:
    return isinstance(function, types.Function) and function.typing_key in _OPERATORS


_sizes: dict[str, int] = {}


def _size_of(kind: Any) -> int:
    """Bytes of an LLVM type. Numba asks for each variable, and parses a module to find out."""
    if str(kind) not in _sizes:
        _sizes[str(kind)] = registry.cpu_target.target_context.get_abi_sizeof(kind)
    return _sizes[str(kind)]


class LeanLower(lowering.Lower):
    """Numba's lowering, with short cuts."""

    context: Any

    def pre_lower(self) -> None:
        super().pre_lower()
        self.context = self.context.subtarget(get_abi_sizeof=_size_of)
        assignments = (s for block in self.blocks.values() for s in block.find_insts(ir.Assign))
        if not any(map(self.takes_ownership, assignments)):
            self.context = self.context.subtarget(enable_nrt=False, nrt=self.context.nrt)

    def is_counted(self, variable: str) -> bool:
        """Whether a variable holds something whose references this function counts."""
        model = self.context.data_model_manager[self.typeof(variable)]
        return bool(self.context.enable_nrt and model.contains_nrt_meminfo())

    def takes_ownership(self, assignment: Any) -> bool:
        """False if the value is surely kept alive by others: the caller's array, or a table."""
        node = assignment.value
        if not self.is_counted(assignment.target.name):
            return False
        if not _is_arrays(self.typeof(assignment.target.name)) or self.generator_info:
            return True
        if not isinstance(node, ir.Expr):
            return False
        if node.op == "call":
            function = self.typeof(node.func.name)
            built_in = isinstance(function, types.Function)
            return not (built_in and origin_of(function.typing_key) is Origin.LSPIBENCH)
        return node.op not in ("build_tuple", "exhaust_iter") and not self.is_view(node)

    def is_view(self, node: Any) -> bool:
        """Whether an expression is an item of a tuple, or a row or a slice of an array."""
        if node.op not in ("getattr", "getitem", "static_getitem"):
            return False
        if _is_tuple(self.typeof(node.value.name)):
            return True
        signature = self.fndesc.calltypes.get(node)
        basic = types.Integer | types.SliceType
        return bool(signature) and all(isinstance(i, basic) for i in items(signature.args[1]))

    def lower_inst(self, statement: Any) -> None:
        if not isinstance(statement, ir.Del) or self.is_counted(statement.value):
            super().lower_inst(statement)

    def lower_getitem(self, kind: Any, node: Any, container: Any, index: Any, call: Any) -> Any:
        if not self.is_item(container, index):
            return super().lower_getitem(kind, node, container, index, call)
        array, pointer = self.typeof(container.name), self.item_pointer(container, index)
        item = _arrays().load_item(self.context, self.builder, array, pointer)
        return self.context.cast(self.builder, item, array.dtype, kind)

    def lower_setitem(self, target: Any, index: Any, value: Any, call: Any) -> None:
        array, kind = self.typeof(target.name), self.typeof(value.name)
        if not (self.is_item(target, index) and isinstance(kind, types.Number | types.Boolean)):
            super().lower_setitem(target, index, value, call)
            return
        pointer = self.item_pointer(target, index)
        item = self.context.cast(self.builder, self.loadvar(value.name), kind, array.dtype)
        _arrays().store_item(self.context, self.builder, array, item, pointer)

    def is_item(self, container: Any, index: Any) -> bool:
        """Whether `container[index]` is one number of an array."""
        array, indices = self.typeof(container.name), items(self.typeof(index.name))
        return (
            isinstance(array, types.Array)
            and isinstance(array.dtype, types.Number | types.Boolean)
            and len(indices) == array.ndim
            and all(isinstance(kind, types.Integer) for kind in indices)
        )

    def item_pointer(self, container: Any, index: Any) -> Any:
        context, builder = self.context, self.builder
        array, header = self.typeof(container.name), self.loadvar(container.name)
        data, shape, strides = parts(context, builder, array, header)
        indices = []
        for (value, kind), length in zip(self.indices(index), shape, strict=True):
            indices.append(self.position(value, kind, length))
            if context.enable_boundscheck:
                cgutils.do_boundscheck(context, builder, indices[-1], length)
        layout = array.layout
        return cgutils.get_item_pointer2(context, builder, data, shape, strides, layout, indices)

    def indices(self, index: Any) -> list[tuple[Any, Any]]:
        """The value and the type of the index on each axis."""
        kind, value = self.typeof(index.name), self.loadvar(index.name)
        values = cgutils.unpack_tuple(self.builder, value) if _is_tuple(kind) else [value]
        return list(zip(values, items(kind), strict=True))

    def position(self, value: Any, kind: Any, length: Any) -> Any:
        """A whole number as a position on an axis. A negative one counts from the end."""
        wide = types.intp if kind.signed else types.uintp
        value = self.context.cast(self.builder, value, kind, wide)
        return _arrays().fix_integer_index(self.context, self.builder, wide, value, length)


def parts(context: Any, builder: Any, array: Any, header: Any) -> tuple[Any, list[Any], list[Any]]:
    """The data, shape and strides in the header of an array, whose type is `array`."""
    model = context.data_model_manager[array]
    data, shape, strides = (model.get(builder, header, n) for n in ("data", "shape", "strides"))
    return data, cgutils.unpack_tuple(builder, shape), cgutils.unpack_tuple(builder, strides)


def _is_tuple(kind: Any) -> bool:
    return isinstance(kind, types.BaseTuple)


def items(kind: Any) -> tuple[Any, ...]:
    """The types in a tuple, or else the type itself."""
    return tuple(kind) if _is_tuple(kind) else (kind,)


def _is_arrays(kind: Any) -> bool:
    """Whether a type is made only of arrays and numbers."""
    if _is_tuple(kind):
        return all(map(_is_arrays, kind))
    return isinstance(kind, types.Array | types.Number | types.Boolean)


def _arrays() -> Any:
    """Numba's lowering of arrays. It is slow to import, and a cached kernel does not need it."""
    from numba.np import arrayobj

    return arrayobj

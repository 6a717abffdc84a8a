"""Changes to a plug-in's code that must be made before Numba infers its types."""

import operator
from typing import Any

from numba import types
from numba.core import analysis, compiler_machinery, ir, ir_utils
from numba.extending import intrinsic

from ...plugins.bytecode import operands
from ..frozen_lists import as_tuple


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class Rewrites(compiler_machinery.FunctionPass):
    """Applies the rewrites below to Numba's intermediate code."""

    _name = "lspibench_rewrites"

    # Numba's base class declares this method abstract, so it must be written out.
    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        code = state.func_ir
        code._definitions = ir_utils.build_definitions(code.blocks)
        unset = _possibly_unset(code)
        for label, block in code.blocks.items():
            statements, block.body = block.body, []
            if label == min(code.blocks):
                for name in sorted(unset):
                    _assign(block, ir.Const(False, block.loc), _flag(name))
            for statement in statements:
                _check_reads(block, statement, unset)
                if isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Expr):
                    statement.value = _rewritten(code, block, statement.value)
                block.append(statement)
                if isinstance(statement, ir.Assign) and statement.target.name in unset:
                    _assign(block, ir.Const(True, statement.loc), _flag(statement.target.name))
        code._definitions = ir_utils.build_definitions(code.blocks)
        return True


def _assign(block: Any, value: Any, name: str = "") -> Any:
    """Append `name = value` to a block, and return the variable. By default it is a new one."""
    target = ir.Var(block.scope, name or ir_utils.mk_unique_var("$guard"), value.loc)
    if target.name not in block.scope.localvars:
        block.scope.localvars.define(target.name, target)
    block.append(ir.Assign(value, target, value.loc))
    return target


def _flag(name: str) -> str:
    return f"{name}_is_set$"


def _possibly_unset(code: Any) -> set[str]:
    """The variables that some path reads before it sets them. Numba would read them as 0."""
    graph = analysis.compute_cfg_from_blocks(code.blocks)
    access = analysis.compute_use_defs(code.blocks)
    read_first = {label: set(names) for label, names in access.usemap.items()}
    changed = True
    while changed:  # Numba's own analysis of live variables skips the paths that do not set them.
        changed = False
        for label in reversed(graph.topo_order()):
            later = set().union(*(read_first[after] for after, _ in graph.successors(label)))
            new = later - access.defmap[label] - read_first[label]
            read_first[label] |= new
            changed |= bool(new)
    # From Python 3.12, a comprehension saves the old value of its variable, even if there is none.
    saved = operands(code.func_id.code, "LOAD_FAST_AND_CLEAR")
    return {name for name in read_first[min(code.blocks)] if name.partition(".")[0] not in saved}


def _check_reads(block: Any, statement: Any, unset: set[str]) -> None:
    for name in sorted(unset.intersection(reads(statement))):
        where = statement.loc
        check = _assign(block, ir.Global("check_set", _check_set, where))
        written = _assign(block, ir.Const(name.partition(".")[0], where))
        flag = ir.Var(block.scope, _flag(name), where)
        _assign(block, ir.Expr.call(check, [flag, written], (), where))


def reads(statement: Any) -> list[str]:
    """The names of the variables whose values a statement uses."""
    if isinstance(statement, ir.Assign):
        statement = statement.value
    if isinstance(statement, ir.Var):
        return [statement.name]
    return [v.name for v in statement.list_vars()] if isinstance(statement, ir.Inst) else []


@intrinsic(prefer_literal=True)
def _check_set(typing_context: Any, is_set: Any, name: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        problem = f"UnboundLocalError: '{name.literal_value}' is read before it is given a value"
        builder.faults.note(builder.not_(args[0]), problem)

    return types.void(types.boolean, name), codegen


def _rewritten(code: Any, block: Any, node: Any) -> Any:
    where = node.loc
    if node.op == "call" and not (node.kws or node.vararg):
        function = _value(code, node.func)
        if (function is int or function is float) and len(node.args) == 1:
            if not isinstance(_value(code, node.args[0]), str):  # As in float("inf").
                node.func = _assign(block, ir.Global(function.__name__, _CASTS[function], where))
        elif function is tuple:
            node.func = _assign(block, ir.Global("tuple", as_tuple, where))
        elif function is pow and len(node.args) == 2:
            node = ir.Expr.binop(operator.pow, *node.args, where)
    if node.op == "binop" and node.fn is operator.pow and _is_negative(code, node.rhs):
        # In Python, `2 ** -k` is a float. Numba would make it a whole number.
        one = _assign(block, ir.Const(1.0, where))
        node.lhs = _assign(block, ir.Expr.binop(operator.mul, node.lhs, one, where))
    return node


def _value(code: Any, variable: Any) -> Any:
    """The value of a constant or of an outer variable. Otherwise None."""
    node = ir_utils.guard(ir_utils.get_definition, code, variable)
    return node.value if isinstance(node, ir.Const | ir.Global | ir.FreeVar) else None


def _is_negative(code: Any, variable: Any) -> bool:
    """Whether a number is written with a minus sign, or is a negative constant."""
    node = ir_utils.guard(ir_utils.get_definition, code, variable)
    if isinstance(node, ir.Const | ir.Global | ir.FreeVar):
        return isinstance(node.value, int) and node.value < 0
    return isinstance(node, ir.Expr) and node.op == "unary" and node.fn is operator.neg


def _cast(original: type, kind: Any) -> Any:
    def definition(typing_context: Any, x: Any) -> Any:
        def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return context.cast(builder, args[0], x, kind)

        real = isinstance(getattr(x, "type", x), types.Boolean | types.Integer | types.Float)
        return (kind(x), codegen) if real else None

    definition.__name__ = original.__name__  # For Numba's messages.
    cast = intrinsic(definition)
    cast.replaces = original
    return cast


# Numba's own `int` keeps the type of an integer, so an unsigned one could not go below 0. Its
# `float` refuses a truth value.
_CASTS = {int: _cast(int, types.int64), float: _cast(float, types.float64)}

"""Chooses the rule for each operation of a plug-in, as Numba turns it into LLVM's code."""

import math
import operator
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils, ir

from ..constants import constant
from ..locations import Location, labelled
from ..loops import LoopLower
from ..primitives import require
from . import analysis, faults, integers, reals
from .analysis import REAL
from .operation import Operand, Operation, Refusal
from .refusals import Statements, holds_whole_numbers

Rule = Callable[[Operation], Any]


def _rules(*groups: tuple[Rule, list[Any]]) -> dict[Any, Rule]:
    return {function: rule for rule, functions in groups for function in functions}


def _comparison(op: Operation) -> Any:
    whole = all(isinstance(operand.kind, types.Integer) for operand in op.operands)
    return integers.comparison(op) if whole else reals.comparison(op)


_NUMPY_INTEGERS = [np.dtype(code).type for code in np.typecodes["AllInteger"]]
_INTEGER_RULES = _rules(
    (integers.arithmetic, [operator.add, operator.sub, operator.mul]),
    (integers.bitwise, [operator.and_, operator.or_, operator.xor]),
    (integers.shift, [operator.lshift, operator.rshift]),
    (integers.division, [operator.floordiv, operator.mod, divmod]),
    (integers.power, [operator.pow, pow, np.power]),
    (integers.negation, [operator.neg, abs]),
    (integers.inversion, [operator.invert]),
    (integers.conversion, [int, round, math.floor, math.ceil, math.trunc, *_NUMPY_INTEGERS]),
    (integers.common_divisor, [math.gcd]),
    (integers.total, [sum]),
)
_FLOAT_RULES = _rules(
    (reals.division, [operator.truediv]),
    (reals.floor_division, [operator.floordiv, operator.mod, divmod]),
    (reals.power, [operator.pow, pow, math.pow]),
    (reals.rounding, [round]),
    (reals.partial_function, list(reals.UNDEFINED)),
    (reals.exponential, [math.exp]),
    (reals.other_function, [math.exp2, math.expm1, math.log1p, math.gamma]),
    (reals.ldexp, [math.ldexp]),
    (reals.other_function, [math.lgamma, math.sinh, math.cosh, math.acosh, math.atanh]),
)
_BOOLEAN_RULES = _rules(
    (integers.inversion, [operator.invert]),
    (_comparison, list(integers.RELATIONS)),
)


def _rule(function: Any, result: Any) -> Rule | None:
    """The rule of a function, which depends on the type of its result."""
    if function is divmod:
        result = result.dtype
    for family, rules in (
        (types.Integer, _INTEGER_RULES),
        (types.Float, _FLOAT_RULES),
        (types.Boolean, _BOOLEAN_RULES),
    ):
        if isinstance(result, family) and isinstance(function, Hashable):
            return rules.get(function)
    return None


def _may_fault(kind: Any) -> bool:
    """Whether a variable's type is that of a function that may leave an exception pending."""
    if isinstance(kind, types.Dispatcher):
        return faults.may_fault(kind.dispatcher)
    return getattr(getattr(kind, "typing_key", None), "replaces", None) is require


def _copy(array: np.ndarray) -> np.ndarray:
    return np.copy(array)


def _any_negative(numbers: Any) -> bool:
    # Numba 0.60 cannot reduce an array of no dimensions, which a single number would become.
    return bool(np.any(np.asarray(numbers).ravel() < 0))


class CallerLower(LoopLower):
    """Lowers any function. One that reaches a plug-in passes the plug-in's faults on."""

    context: Any

    @cached_property
    def source(self) -> faults.Source | None:
        return self.func_ir.func_id.func.__globals__.get(faults.SOURCE)

    def locate(self) -> tuple[str, int]:
        assert self.source
        return self.source.tag, self.source.index_of(self.loc.line)

    def pre_lower(self) -> None:
        super().pre_lower()
        if self.source or any(map(_may_fault, self.fndesc.typemap.values())):
            self.context = faults.with_convention(self.context)
            # A pending exception would be lost if the caller is not ours. That is so for a kernel's
            # entry, which Python calls, and for a generator, which Numba's own code may resume.
            at_once = not self.flags.forceinline or self.generator_info is not None
            faults.Faults(self.context, self.builder, self.source and self.locate, at_once)

    def lower_block(self, block: Any) -> None:
        if pending := faults.of(self.builder):
            loops = [loop for loop in self.loops if block in loop.blocks]
            if any(block is loop.head and (loop.is_while or loop.only_computes) for loop in loops):
                pending.raise_pending()
            # A wide basis is vectorised along the loop that writes its features. Keeping the first
            # fault would prevent that, so any one of that loop's faults is kept.
            pending.keep_first = not (self.is_plugin and any(loop.fills_array for loop in loops))
        super().lower_block(block)


class PluginLower(CallerLower):
    """Lowers a plug-in's function, with a guard on each operation that needs one."""

    is_plugin = True

    @cached_property
    def classes(self) -> dict[str, analysis.Classes]:
        return analysis.python_classes(self.func_ir, self.fndesc.typemap)

    @cached_property
    def bits(self) -> dict[str, float]:
        return analysis.bits_needed(self.func_ir, self.fndesc.typemap)

    @cached_property
    def statements(self) -> Statements:
        unify = self.context.typing_context.unify_types
        return Statements(self.func_ir, self.fndesc.typemap, self.classes, unify)

    def lower_inst(self, statement: Any) -> None:
        try:
            self.statements.check(statement)
            with labelled(self.builder, Location(self.loc.filename, self.loc.line)):
                super().lower_inst(statement)
        except Refusal as refusal:
            raise Refusal(refusal.msg, loc=self.loc) from None

    def lower_assign(self, kind: Any, statement: Any) -> Any:
        node, name = statement.value, statement.target.name
        function = analysis.function_of(node, self.fndesc.typemap)
        if function is None:
            return super().lower_assign(kind, statement)
        result = self.fndesc.calltypes[node].return_type
        rule = _rule(function, result)
        operands = self.operands(node) if rule else []
        if not rule or not (function is sum or all(isinstance(x.kind, REAL) for x in operands)):
            self.check_array_power(function, node, result)
            with self.copies_of(self.read_while_writing(function, node)):
                return super().lower_assign(kind, statement)
        result, unguarded = types.unliteral(result), partial(self.lower_expr, result, node)
        about = result, self.classes[name], self.bits[name]
        value = rule(Operation(self.context, self.builder, function, operands, *about, unguarded))
        return self.context.cast(self.builder, value, result, kind)

    def check_array_power(self, function: Any, node: Any, result: Any) -> None:
        """NumPy refuses a negative power in an array of whole numbers. Numba would give 0."""
        if function in (operator.pow, np.power) and holds_whole_numbers(result):
            exponent = analysis.operands_of(node)[1].name
            signature = types.boolean(types.unliteral(self.typeof(exponent)))
            negative = self.context.compile_internal(
                self.builder, _any_negative, signature, [self.loadvar(exponent)]
            )
            self.builder.faults.note(negative, integers.NEGATIVE_POWER)

    def read_while_writing(self, function: Any, node: Any) -> set[str]:
        """The arrays that an operation reads while it writes to one that they may overlap.

        In `a[1:] += a[:-1]`, NumPy reads the old items. Numba would read those that it has just
        written, so it is given a copy.
        """
        names = [variable.name for variable in analysis.operands_of(node)]
        if node.op == "inplace_binop":
            written = names[:1]
        else:
            written = names[function.nin :] if isinstance(function, np.ufunc) else []
        arrays = {name for name in names if isinstance(self.typeof(name), types.Array)}
        others = arrays.difference(written) if arrays.intersection(written) else ()
        return {name for name in others if self.typeof(name).mutable}

    @contextmanager
    def copies_of(self, arrays: set[str]) -> Iterator[None]:
        """Have the code that is written inside read copies of these variables."""
        for name in sorted(arrays):
            kind, array = self.typeof(name), self.loadvar(name)
            self.copies[name] = self.context.compile_internal(
                self.builder, _copy, kind(kind), [array]
            )
        yield
        for name in sorted(arrays):
            self.decref(self.typeof(name), self.copies.pop(name))

    @cached_property
    def copies(self) -> dict[str, Any]:
        return {}

    def loadvar(self, name: str) -> Any:
        return self.copies[name] if name in self.copies else super().loadvar(name)

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> Any:
        """NumPy refuses to store a number in an array of integers that cannot hold it."""
        array, item = self.typeof(target.name), self.operand(value)
        whole = isinstance(array, types.Array) and isinstance(array.dtype, types.Integer)
        if whole and isinstance(item.kind, REAL) and item.kind != array.dtype:
            about = array.dtype, frozenset[type](), math.inf
            op = Operation(self.context, self.builder, operator.setitem, [item], *about, list)
            problem = f"the number does not fit in an array of {array.dtype}"
            op.fail_if(integers.does_not_fit(op, 0, array.dtype), problem)
            # A float that does not fit has no defined conversion, so the error cannot wait.
            if isinstance(item.kind, types.Float):
                self.builder.faults.raise_pending()
        return super().lower_setitem(target, index, value, signature)

    def operands(self, node: Any) -> list[Operand]:
        operands = [self.operand(variable) for variable in analysis.operands_of(node)]
        if node.op == "call":
            operands += map(self.operand, dict(node.kws).values())
            if node.vararg:
                kinds, items = self.typeof(node.vararg.name), self.loadvar(node.vararg.name)
                for item, kind in zip(
                    cgutils.unpack_tuple(self.builder, items), kinds, strict=True
                ):
                    classes = analysis.possible_classes(kind)
                    operands.append(Operand(item, types.unliteral(kind), classes, None))
        return operands

    def operand(self, variable: ir.Var) -> Operand:
        given = self.typeof(variable.name)
        kind = types.unliteral(given.type if isinstance(given, types.Optional) else given)
        value = self.loadvar(variable.name)
        if isinstance(kind, REAL):
            value = self.context.cast(self.builder, value, given, kind)
        known = constant(self.func_ir, self.fndesc.typemap, variable)
        return Operand(value, kind, self.classes[variable.name], known)

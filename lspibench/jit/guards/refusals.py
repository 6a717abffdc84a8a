"""Python that Numba accepts but gives another meaning. It is refused, with what to write instead.

`check_function` reads a plug-in's bytecode before it is compiled. `Statements` checks each
statement once its types are known.
"""

import dis
import inspect
import operator
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType
from typing import Any, NoReturn

import numpy as np
from numba import types, version_info
from numba.core import ir, ir_utils
from numba.np.numpy_support import as_dtype

from ...common.errors import InputError
from ...plugins.bytecode import nested, python_function
from ...plugins.origin import Origin, origin_of, place
from ..frozen_lists import is_frozen
from .analysis import REAL, Classes, function_of, operands_of
from .operation import Refusal

_DEFAULTS = 0b11  # The flags with which bytecode makes a function that has default arguments.
_RELATIONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
_SORTS = (np.argsort, "array.argsort")  # The second is Numba's key for the method.
_WITHOUT_ORDER = (len, bool, "set.add", "set.update")  # What may be done with a set, besides `in`.
# Before Numba 0.61, an error is lost if it is raised in a function that a variable holds.
_RAISES_THROUGH_POINTERS = version_info.short >= (0, 61)


def refuse(code: CodeType, problem: str, line: int | None = None) -> NoReturn:
    raise InputError(f"{place(code.co_filename, line or code.co_firstlineno)}: {problem}")


def check_function(function: Any) -> None:
    """Check a plug-in's function, which may have a `@njit` of its own."""
    code = python_function(function).__code__
    # The function is compiled anew without its decorator, so these conversions would be lost.
    if not getattr(function, "_can_compile", True) or getattr(function, "locals", None):
        refuse(code, "the types that `njit` declares would be ignored. Remove the decorator.")
    if code.co_kwonlyargcount and code.co_flags & inspect.CO_VARARGS:
        refuse(code, "a parameter after *args cannot be compiled. Pass a tuple.")
    for inner in nested(code):
        in_handler = False
        for step in dis.get_instructions(inner):
            in_handler |= step.opname == "PUSH_EXC_INFO"
            line = step.positions and step.positions.lineno
            if line and (problem := _problem_of(step, in_handler)):
                refuse(code, problem, line)


def _problem_of(step: dis.Instruction, in_handler: bool) -> str:
    # Compiled code raises later than Python would, so no handler could run in time.
    if in_handler:
        return "`try` and `with` cannot be compiled. Test for the case with `if`."
    # Numba gives such a parameter another's default, or a variable's first value.
    if step.opname in ("MAKE_FUNCTION", "SET_FUNCTION_ATTRIBUTE") and (step.arg or 0) & _DEFAULTS:
        return "an inner function cannot have default arguments. Pass every argument."
    # A compiled variable has one type, even if in Python it is an int here and a float there.
    if step.opname == "LOAD_GLOBAL" and step.argval == "isinstance":
        return "`isinstance` cannot be compiled. Test the type outside this function."
    return ""


@dataclass
class Statements:
    """The checks of one function's statements. They raise `Refusal`.

    Parameters
    ----------
    code : Numba's intermediate code of the function
    typemap : the type of each of its variables
    classes : the classes that each variable may have in Python
    unify : gives the one type that can hold values of several
    """

    code: Any
    typemap: Any
    classes: dict[str, Classes]
    unify: Callable[..., Any]

    def check(self, statement: Any) -> None:
        if isinstance(statement, ir.SetItem | ir.StaticSetItem):
            self._check_indexed(statement.target)
            self._check_stored(self._kind(statement.target), self._kind(statement.value))
        if not isinstance(statement, ir.Assign):
            return
        node, result = statement.value, self._kind(statement.target)
        if isinstance(result, types.FunctionType) and not _RAISES_THROUGH_POINTERS:
            raise Refusal(
                "a choice between functions needs Numba 0.61. Call each in its own branch"
            )
        operation = getattr(node, "op", None)
        if operation in ("getitem", "static_getitem"):
            self._check_indexed(node.value)
        elif operation in ("getiter", "exhaust_iter"):
            _check_ordered(self._kind(node.value))
        elif operation == "build_map":
            for _, value in node.items:
                self._check_stored(result, self._kind(value))
        elif (function := function_of(node, self.typemap)) is not None:
            self._check_comparison(function, node)
            self._check_array_arithmetic(function, operands_of(node), result)
            if node.op == "call":
                self._check_call(function, node, result)

    def _kind(self, variable: Any) -> Any:
        return types.unliteral(self.typemap[variable.name])

    def _check_indexed(self, container: Any) -> None:
        if isinstance(self._kind(container), types.NumpyFlatType):
            raise Refusal("an index of `flat` cannot be checked. Use ravel()")

    def _check_stored(self, container: Any, item: Any) -> None:
        """A list, set or dictionary keeps its first type, so [0, 0] would take 0.5 for 0."""
        if not isinstance(container, types.List | types.Set | types.DictType):
            return
        own = container.value_type if isinstance(container, types.DictType) else container.dtype
        if self.unify(own, item) not in (own, None):
            raise Refusal(
                f"this {item} would be converted to {own}, the type of the other items. Give them "
                "all one type, such as 0.0 in place of 0"
            )

    def _check_call(self, function: Any, call: Any, result: Any) -> None:
        """Refuse a call that would take a number or a function out of the guards' sight."""
        variables = [*call.args, *dict(call.kws).values()]
        kinds = [self._kind(variable) for variable in variables]
        if isinstance(self._kind(call.func), types.Dispatcher):
            for variable, kind in zip(variables, kinds, strict=True):
                if kind == types.uint64 and int in self.classes[variable.name]:
                    raise Refusal("a whole number from 2**63 must be passed as np.uint64(...)")
        elif origin_of(function) is not Origin.LSPIBENCH:
            if function is map or any(isinstance(kind, types.Dispatcher) for kind in kinds):
                raise Refusal("a function is passed to a built-in one. Write a loop")
            if function is range and any(isinstance(kind, types.Float) for kind in kinds):
                raise Refusal("range takes whole numbers, and this one may be a float. Use int()")
            if function is np.fmod and isinstance(getattr(result, "dtype", result), types.Integer):
                raise Refusal("np.fmod of whole numbers would lose their sign. Pass floats")
            texts = [getattr(self.typemap[v.name], "literal_value", None) for v in variables]
            if function in _SORTS and "mergesort" not in texts:
                raise Refusal("argsort would put ties in another order. Pass kind='mergesort'")
            if function not in _WITHOUT_ORDER:
                _check_ordered(*kinds, self._owner(call))

    def _owner(self, node: Any) -> Any:
        """The type of the object whose method is called, or None if it is no call of a method."""
        return getattr(self._kind(node.func), "this", None) if node.op == "call" else None

    def _check_comparison(self, function: Any, node: Any) -> None:
        operands = operands_of(node)
        kinds = [self._kind(variable) for variable in operands]
        if function in (operator.is_, operator.is_not) and all(isinstance(k, REAL) for k in kinds):
            raise Refusal("`is` on numbers or truth values depends on their class. Write `==`")
        if function in _RELATIONS:
            mixed = self._differ(operands[0], kinds[1], self._is_list(operands[1]))
        elif function is operator.contains:
            self._check_stored(kinds[0] if isinstance(kinds[0], types.Set) else None, kinds[1])
            mixed = self._may_miss(operands[1], kinds[0])
        else:
            mixed = any(self._may_miss(variable, self._owner(node)) for variable in operands)
        if mixed:
            raise Refusal(
                "it mixes a tuple with a list, which never equals one. Make tuples of the lists "
                "outside this function"
            )

    def _may_miss(self, wanted: Any, container: Any) -> bool:
        """Whether a tuple is looked for among lists, or a list among tuples."""
        items = container if _are_tuples(container) else [getattr(container, "dtype", None)]
        return any(self._differ(wanted, item, is_frozen(item)) for item in items)

    def _differ(self, variable: Any, other: Any, other_is_list: bool) -> bool:
        """Whether one of two sequences is a list where the other is a tuple, at any depth."""
        kind = self._kind(variable)
        if not _are_tuples(kind, other):
            return False
        return self._is_list(variable) != other_is_list or _items_mix_lists(kind, other)

    def _is_list(self, variable: Any) -> bool:
        """Whether it is a frozen list, or a slice or a sum of such, which Numba makes a tuple."""
        node = ir_utils.guard(ir_utils.get_definition, self.code, variable)
        match getattr(node, "op", None):
            case "static_getitem" if isinstance(node.index, slice):
                return self._is_list(node.value)
            case "binop":
                return self._is_list(node.lhs)
        return is_frozen(self._kind(variable))

    def _check_array_arithmetic(self, function: Any, operands: list[Any], result: Any) -> None:
        """NumPy keeps `small + 100` in the array's own type and wraps round. Numba widens it."""
        from_operator = getattr(function, "__module__", None) == "_operator"
        if not (holds_whole_numbers(result) and (from_operator or isinstance(function, np.ufunc))):
            return
        arrays = [as_dtype(k.dtype) for k in map(self._kind, operands) if holds_whole_numbers(k)]
        if arrays and (own := np.result_type(*arrays)) != as_dtype(result.dtype):
            raise Refusal(f"an array of {own} may overflow here. Convert it with astype(np.int64)")


def _check_ordered(*kinds: Any) -> None:
    if any(isinstance(kind, types.Set) for kind in kinds):
        raise Refusal("the items of a set would come in another order. Use a tuple or a list")


def _are_tuples(*kinds: Any) -> bool:
    return all(isinstance(kind, types.BaseTuple) for kind in kinds)


def _items_mix_lists(a: Any, b: Any) -> bool:
    """Whether, at any depth, one of two tuples holds a list where the other holds a tuple."""
    pairs = zip(a, b, strict=False) if _are_tuples(a, b) else ()
    return any(
        _are_tuples(x, y) and (is_frozen(x) != is_frozen(y) or _items_mix_lists(x, y))
        for x, y in pairs
    )


def holds_whole_numbers(kind: Any) -> bool:
    return isinstance(kind, types.Array) and isinstance(kind.dtype, types.Integer)

"""What Numba's types leave out about a plug-in's numbers.

One is their class in Python: `1 / 0.0` raises for a float and is infinite for a NumPy float, and
only NumPy's integers wrap round. The other is how many of their bits matter: a product that is
masked at once may overflow, as in a hash function, and still give Python's result.
"""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np
from numba import types
from numba.core import ir
from numba.np.numpy_support import as_dtype

from ..constants import constant
from .rewrites import reads

Classes = frozenset[type]
REAL = types.Boolean | types.Integer | types.Float
_BUILT_IN = {types.boolean: bool, types.int64: int, types.float64: float}
_ITEMS = ("getitem", "static_getitem", "getiter", "iternext", "pair_first", "exhaust_iter", "cast")
# The low bits of these results depend only on the low bits of their operands.
_MODULAR = (
    operator.add,
    operator.sub,
    operator.mul,
    operator.and_,
    operator.or_,
    operator.xor,
    operator.neg,
    operator.invert,
    int,
)


def function_of(node: Any, typemap: Any) -> Any:
    """The Python function that an operator or a call stands for, or None."""
    match getattr(node, "op", None):
        case "binop" | "unary":
            return node.fn
        case "inplace_binop":
            return node.immutable_fn
        case "call":
            kind = typemap[node.func.name]
            if isinstance(kind, types.NumberClass):
                return as_dtype(kind.instance_type).type
            function = getattr(kind, "typing_key", None) or getattr(kind, "dispatcher", None)
            return getattr(function, "replaces", function)
    return None


def operands_of(node: Any) -> list[Any]:
    if node.op == "call":
        return list(node.args)
    return [node.value] if node.op == "unary" else [node.lhs, node.rhs]


def possible_classes(kind: Any) -> Classes:
    """The classes that a number or its container's items may have, if only `kind` is known."""
    kind = types.unliteral(kind)
    if isinstance(kind, types.Optional):
        return possible_classes(kind.type)
    if isinstance(kind, types.Array):
        return frozenset({as_dtype(kind.dtype).type})
    if isinstance(kind, types.BaseTuple):
        return frozenset().union(*map(possible_classes, kind.types))
    if not isinstance(kind, REAL):
        return frozenset()
    numpy = as_dtype(kind).type
    return frozenset({numpy, _BUILT_IN.get(kind, numpy)})


def python_classes(code: Any, typemap: Any) -> dict[str, Classes]:
    """For each variable, the classes that it or its items may have when Python runs the code."""
    found: dict[str, Classes] = defaultdict(frozenset)
    assignments = [s for s in _statements(code) if isinstance(s, ir.Assign)]

    def spread() -> None:
        changed = True
        while changed:
            changed = False
            for statement in assignments:
                name = statement.target.name
                new = _classes(statement.value, typemap[name], found, typemap) - found[name]
                found[name] |= new
                changed |= bool(new)

    spread()
    # What cannot be traced, such as an item of a list, may be anything that its type allows.
    for statement in assignments:
        name = statement.target.name
        if not found[name]:
            found[name] = possible_classes(typemap[name])
    spread()
    return found


def _classes(node: Any, kind: Any, found: dict[str, Classes], typemap: Any) -> Classes:
    if isinstance(kind, types.Array):
        return possible_classes(kind)
    if isinstance(node, ir.Var):
        return found[node.name]
    if isinstance(node, ir.Const | ir.Global | ir.FreeVar):
        items = node.value if isinstance(node.value, tuple) else (node.value,)
        return frozenset(type(x) for x in items if type(x) in (bool, int, float)) | frozenset(
            type(x) for x in items if isinstance(x, np.number | np.bool_)
        )
    if getattr(node, "op", None) in _ITEMS:
        held = found[node.value.name]
        whole = frozenset(each for each in held if not issubclass(each, float | np.floating))
        return whole if isinstance(kind, types.Integer) else held
    if (function := function_of(node, typemap)) is None:
        return possible_classes(kind)
    given = [found[variable.name] for variable in operands_of(node)]
    module = getattr(function, "__module__", None) or ""
    if module == "_operator" or function is abs:
        return _results(function, given)
    if function is sum:
        return _results(operator.add, [given[0], given[1] if given[1:] else frozenset({int})])
    if function in (min, max) and given:
        return frozenset().union(*given)
    if function is range:
        return frozenset({int})
    possible = possible_classes(kind)
    numpy = frozenset(each for each in possible if issubclass(each, np.generic))
    if isinstance(function, np.ufunc) or module.startswith("numpy"):
        return numpy
    return possible - numpy if module == "math" or function in (bool, int, float, len) else possible


def _results(function: Callable[..., Any], operands: list[Classes]) -> Classes:
    """The classes that an operation returns, found by trying it on ones."""
    results = set()
    for classes in product(*operands):
        # Some combinations do not exist, such as a shift of a float.
        with suppress(TypeError):
            # The class of `~x` is given without trying it, because Python warns when x is a bool.
            if function is operator.invert:
                results.add(int if classes == (bool,) else classes[0])
            else:
                results.add(type(function(*(each(1) for each in classes))))
    return frozenset(results)


def bits_needed(code: Any, typemap: Any) -> dict[str, float]:
    """For each variable, how many of its low bits are ever used. Infinity stands for its value."""
    needed: dict[str, float] = defaultdict(float)
    statements = [s for s in _statements(code) if not isinstance(s, ir.Del)]
    changed = True
    while changed:
        changed = False
        for statement in reversed(statements):
            for name, bits in _demands(statement, needed, code, typemap):
                if bits > needed[name]:
                    needed[name], changed = bits if bits <= 64 else math.inf, True
    return needed


def _demands(
    statement: Any, needed: dict[str, float], code: Any, typemap: Any
) -> list[tuple[str, float]]:
    """How many bits a statement needs of each variable that it reads."""
    everything = [(name, math.inf) for name in reads(statement)]
    target = statement.target.name if isinstance(statement, ir.Assign) else None
    if target is None or not isinstance(typemap[target], types.Integer):
        return everything
    node, bits = statement.value, needed[target]
    if isinstance(node, ir.Var):
        return [(node.name, bits)]
    function = function_of(node, typemap)
    if function is None or (node.op == "call" and (node.vararg or node.kws)):
        return everything
    names = [variable.name for variable in operands_of(node)]
    known = [constant(code, typemap, variable) for variable in operands_of(node)]
    natural = [int(x) if isinstance(x, int | np.integer) and x >= 0 else None for x in known]
    if function is operator.and_:
        bits = min([bits, *(mask.bit_length() for mask in natural if mask is not None)])
    if function in _MODULAR:
        return [(name, bits) for name in names]
    if function is operator.lshift:
        return [(names[0], bits), (names[1], math.inf)]
    if function is operator.rshift and natural[1] is not None:
        return [(names[0], bits + natural[1]), (names[1], math.inf)]
    if function is operator.mod and natural[1] and natural[1].bit_count() == 1:
        return [(names[0], natural[1].bit_length() - 1), (names[1], math.inf)]
    return everything


def _statements(code: Any) -> Iterator[Any]:
    for _, block in sorted(code.blocks.items()):
        yield from block.body

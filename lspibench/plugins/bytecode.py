"""What a function's compiled code holds and names."""

import dis
import hashlib
import inspect
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

_FIRST_LINE = "__firstlineno__"  # From Python 3.13, the body of a class stores it.


def digest(description: object) -> str:
    """A hash of nested builtins."""
    return hashlib.sha256(repr(description).encode()).hexdigest()[:20]


def python_function(value: Any) -> Any:
    """The Python function behind a user's own `@njit`."""
    return value.py_func if type(value).__module__.startswith("numba.core.registry") else value


def nested(code: CodeType) -> Iterator[CodeType]:
    """`code`, and the functions, classes and comprehensions that it defines, at any depth."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


@lru_cache(4096)
def code_digest(code: CodeType) -> str:
    """A hash of all that `code` does. Its file and its line numbers do not count."""
    names = code.co_names, code.co_varnames, code.co_freevars
    if _FIRST_LINE in code.co_names and not code.co_flags & inspect.CO_NEWLOCALS:
        return digest((_class_body(code), code.co_exceptiontable, names))
    constants = list(map(_constant, code.co_consts))
    signature = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    return digest((code.co_code, code.co_exceptiontable, constants, names, signature))


def _constant(value: Any) -> object:
    if isinstance(value, CodeType):
        return code_digest(value)
    return sorted(map(repr, value)) if type(value) is frozenset else value


def _class_body(code: CodeType) -> list[object]:
    """The instructions of a class, without the one that loads the number of its first line."""
    steps = list(dis.get_instructions(code))
    line = [step.argval for step in steps].index(_FIRST_LINE) - 1
    return [(step.opname, _constant(step.argval)) for step in steps[:line] + steps[line + 1 :]]


@lru_cache(4096)
def names_in(code: CodeType) -> frozenset[str]:
    """The globals and attributes that `code` may read."""
    return frozenset(name for inner in nested(code) for name in inner.co_names)


@lru_cache(4096)
def operands(code: CodeType, operation: str) -> frozenset[str]:
    """The names to which `code` applies an operation, such as STORE_GLOBAL."""
    steps = (step for inner in _using(code, operation) for step in dis.get_instructions(inner))
    return frozenset(step.argval for step in steps if step.opname == operation)


@lru_cache(4096)
def imports_in(code: CodeType) -> list[tuple[str, tuple[str, ...] | None, int]]:
    """The module, the imported names and the leading dots of each import statement in `code`."""
    found = []
    for inner in _using(code, "IMPORT_NAME"):
        steps = [step for step in dis.get_instructions(inner) if step.opname != "EXTENDED_ARG"]
        for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                found.append((step.argval, names.argval, level.argval))
    return found


def _using(code: CodeType, operation: str) -> Iterator[CodeType]:
    """The parts of `code` that have an operation, found without the cost of disassembling."""
    for inner in nested(code):
        if any(dis.opname[opcode] == operation for opcode in set(inner.co_code[::2])):
            yield inner


def members(namespace: Mapping[str, Any], names: Set[str]) -> dict[str, Any]:
    """The entries of `namespace` that are named, in alphabetical order."""
    return {name: namespace[name] for name in sorted(namespace.keys() & names)}


def globals_of(function: FunctionType) -> dict[str, Any]:
    """The globals that `function` reads. Cloudpickle sends just these to a worker."""
    return members(function.__globals__, operands(function.__code__, "LOAD_GLOBAL"))


def closure_of(function: FunctionType) -> dict[str, Any]:
    """The variables of enclosing functions that `function` reads."""
    variables = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # A variable that was never assigned.
            variables[name] = cell.cell_contents
    return variables

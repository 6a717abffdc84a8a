"""The signature by which a policy file knows its plug-in basis again.

A signature is stored, so it must outlast versions of Python, of libraries and of this package.
It covers the syntax tree of each plug-in function and the values that it reads, and only the names
of library functions. Any change to what is hashed here makes stored policies unreadable.
"""

import ast
import linecache
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Set
from enum import Enum
from functools import lru_cache
from numbers import Real
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ..common.errors import InputError
from .bytecode import closure_of, code_digest, digest, globals_of, members, names_in, nested
from .origin import Origin, origin_of
from .signature_format_1 import fingerprint_of_format_1

_PRECISION = 2.0**40  # The last bits of a computed constant differ between machines.
_INERT = {"annotation", "returns", "type_comment", "kind"}
# The fields of a definition that have done their work once the function exists.
_SPENT = {"name", "decorator_list", "defaults", "kw_defaults"}


def sign(features: Callable[..., Any], size: int) -> dict[str, Any]:
    """JSON data that identifies a plug-in basis. `syntax` is None if its source is not at hand."""
    try:
        syntax = _Signer(_syntax).sign((features, size))
    except _NoSource:
        syntax = None
    return {
        "plug_in": getattr(features, "__qualname__", "basis").partition(".<locals>")[0],
        "syntax": syntax,
        "bytecode": _Signer(code_digest).sign((features, size)),
    }


def check_signature(stored: Mapping[str, Any], features: Callable[..., Any], size: int) -> None:
    """Raise `InputError` unless this is the basis for which `sign` gave `stored`."""
    if "fingerprint" in stored:
        if stored["fingerprint"] == fingerprint_of_format_1((features, size)):
            return
        or_else = (
            ", or by an early release under another version of Python (load it there, and save "
            "it again)"
        )
    else:
        given = sign(features, size)
        if any(given[key] and given[key] == stored.get(key) for key in ("syntax", "bytecode")):
            return
        or_else = ""
        if not (given["syntax"] and stored.get("syntax")):
            or_else = ", or under another version of Python with the basis not in a source file"
    raise InputError(
        f"it was saved with other code or settings of the basis {stored['plug_in']!r}{or_else}. "
        "If the features are the same, use lb.Policy(basis, weights) with the file's weights."
    )


class _NoSource(Exception):
    """A function was typed at a prompt, or its file has been edited since it was defined."""


class _Signer:
    """Hashes what compiled code can read: numbers, sequences, arrays, modules and functions."""

    def __init__(self, describe_code: Callable[[CodeType], str]) -> None:
        self._describe_code = describe_code
        self._names: set[str] = set()
        self._modules: list[ModuleType] = []
        self._functions: list[FunctionType] = []

    def sign(self, value: object) -> str:
        described = self._describe(value)
        # A module may be passed on, so its attributes count wherever they are named.
        attributes: dict[tuple[int, str], object] = {}
        while new := [
            (number, name)
            for number, module in enumerate(self._modules)
            for name in members(vars(module), frozenset(self._names))
            if (number, name) not in attributes
        ]:
            for number, name in new:
                attributes[number, name] = self._describe(vars(self._modules[number])[name])
        return digest((described, sorted(attributes.items())))

    def _describe(self, value: Any) -> object:
        if isinstance(value, Real | np.bool_ | np.ndarray):
            return _numbers(value)
        if value is None or isinstance(value, str | bytes | complex | range | slice):
            return str(value)
        if isinstance(value, tuple | list):
            return getattr(value, "_fields", ()), [self._describe(item) for item in value]
        if isinstance(value, Mapping):
            return self._describe(list(value.items()))
        plug_in = origin_of(value) in (Origin.OWN, Origin.INSTALLED)
        if isinstance(value, ModuleType) and plug_in:
            if value not in self._modules:
                self._modules.append(value)
            return "module", self._modules.index(value)
        if isinstance(value, FunctionType) and (plug_in or "<locals>" in value.__qualname__):
            return self._function(value, plug_in)
        if type(value).__module__.startswith("numba.") and hasattr(value, "__wrapped__"):
            return self._describe(value.__wrapped__)
        if isinstance(value, type) and plug_in:  # A named tuple, or an enumeration.
            choices = {name: item.value for name, item in getattr(value, "__members__", {}).items()}
            return self._describe((getattr(value, "_fields", ()), [*choices.items()]))
        if isinstance(value, Enum):
            return self._describe(value.value)
        return getattr(value, "__name__", None) or self._describe(getattr(value, "__dict__", None))

    def _function(self, function: FunctionType, plug_in: bool) -> object:
        if function in self._functions:
            return "function", self._functions.index(function)
        self._functions.append(function)
        if not plug_in:  # A built-in basis, known by its recipe, or several bases joined.
            recipe = getattr(function, "recipe", None)
            return recipe or self._describe(sorted(closure_of(function).items()))
        self._names |= names_in(function.__code__)
        variables = globals_of(function) | closure_of(function) | (function.__kwdefaults__ or {})
        read = function.__defaults__, sorted(variables.items())
        return self._describe_code(function.__code__), self._describe(read)


def _numbers(value: Any) -> object:
    array = np.asarray(value)
    if array.dtype.kind != "f":
        return digest(array.tolist())
    mantissa, exponent = np.frexp(array.astype(float))
    return digest(np.ldexp(np.round(mantissa * _PRECISION) / _PRECISION, exponent).tolist())


def _syntax(code: CodeType) -> str:
    """A hash of the source of `code`, which must still compile to just that code."""
    linecache.checkcache(code.co_filename)
    sources = ["".join(linecache.getlines(code.co_filename))]
    if code.co_filename == "<string>":  # The program of `python -c`.
        sources = sys.orig_argv
    for source in sources:
        if syntax := _definitions(source).get(code_digest(code)):
            return syntax
    raise _NoSource


@lru_cache(16)
def _definitions(source: str) -> dict[str, str]:
    """The hash of the syntax of each function in `source`, by the hash of its bytecode."""
    with warnings.catch_warnings(action="ignore"):
        try:
            tree = ast.parse(source)
            # A notebook compiles each statement alone, which can give other bytecode.
            units = [tree, *(ast.Module([statement], []) for statement in tree.body)]
            programs = [compile(unit, "", "exec", dont_inherit=True) for unit in units]
        except (SyntaxError, ValueError):
            return {}
    nodes = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.Lambda)]
    return {
        code_digest(code): digest(_plain(node, _SPENT))
        for program in programs
        for code in nested(program)
        for node in _defining(code, nodes)
    }


def _defining(code: CodeType, nodes: list[ast.FunctionDef | ast.Lambda]) -> Iterator[ast.AST]:
    """The definition that `code` was compiled from. Several lambdas may share a line."""
    spans = [span for span in code.co_positions() if span[2] or span[3]]
    for node in nodes:
        first = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
        if (first, getattr(node, "name", "<lambda>")) != (code.co_firstlineno, code.co_name):
            continue
        if isinstance(node, ast.FunctionDef):
            yield node
        else:
            body = node.body
            if (body.lineno, body.end_lineno, body.col_offset, body.end_col_offset) in spans:
                yield node


def _plain(node: Any, spent: Set[str] = frozenset()) -> object:
    """A syntax tree as nested builtins, without the empty parts that Python's versions vary."""
    if isinstance(node, list):
        return [_plain(item) for item in node if not _says_nothing(item)]
    if not isinstance(node, ast.AST):
        return node
    kept = [
        (name, _plain(part, spent if name == "args" else frozenset()))
        for name, part in sorted(ast.iter_fields(node))
        if name not in _INERT | spent and part is not None and part != []
    ]
    return type(node).__name__, kept


def _says_nothing(node: Any) -> bool:
    """Whether `node` is a docstring, or an empty piece of an f-string."""
    match node:
        case ast.Expr(ast.Constant()) | ast.Constant(""):
            return True
    return False

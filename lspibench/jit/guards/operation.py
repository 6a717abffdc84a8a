"""One operation of a plug-in on numbers, as the rules in `integers` and `reals` see it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import UnsupportedError

from .analysis import Classes

DOUBLE = ir.DoubleType()


class Refusal(UnsupportedError):
    """Code that cannot be compiled faithfully, for any values. Its message says what to write."""


class Operand(NamedTuple):
    value: Any  # In LLVM.
    kind: Any  # Its type in Numba.
    classes: Classes  # Its possible classes in Python.
    constant: Any  # None if it is not known.


@dataclass
class Operation:
    """A rule takes one of these, notes where it fails, and returns its result in LLVM.

    Parameters
    ----------
    function : the operator or function, as Python knows it
    kind, classes : the type of the result in Numba, and its possible classes in Python
    bits : how many low bits of the result are ever used
    unguarded : writes Numba's own code for the operation, and returns the result
    """

    context: Any
    builder: Any
    function: Any
    operands: list[Operand]
    kind: Any
    classes: Classes
    bits: float
    unguarded: Callable[[], Any]

    def fail_if(self, failed: Any, problem: str) -> None:
        self.builder.faults.note(failed, problem)

    def cast(self, position: int, kind: Any) -> Any:
        operand = self.operands[position]
        return self.context.cast(self.builder, operand.value, operand.kind, kind)

    def real(self, position: int) -> Any:
        return self.cast(position, types.float64)

    def is_numpy(self) -> bool:
        """Whether NumPy surely does the operation, which makes NaN where Python would raise."""
        return bool(self.classes) and all(issubclass(each, np.generic) for each in self.classes)

    def call(self, name: str, *args: Any) -> Any:
        """Call one of LLVM's functions of doubles."""
        kind = ir.FunctionType(DOUBLE, [DOUBLE] * len(args))
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.{name}.f64")
        return self.builder.call(function, args)

    def compare(self, x: Any, relation: str, bound: float) -> Any:
        """Compare a double with a number. NaN gives false."""
        return self.builder.fcmp_ordered(relation, x, DOUBLE(float(bound)))

    def compare_size(self, x: Any, relation: str, bound: float) -> Any:
        return self.compare(self.call("fabs", x), relation, bound)

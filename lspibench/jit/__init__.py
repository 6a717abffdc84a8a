"""Compiles plain functions into vectorised, disk-cached kernels.

This is the only package that imports Numba, and it does so when a kernel is first called.

    primitives, packs, elementary   what kernels are written with, as plain Python
    draws, integration              what simulators are written with, likewise
    intrinsics, pack_intrinsics     the compiled forms of primitives and packs, with `branching`
    lane_loops, fission, listing    the loop over lanes, and moving it inside a long loop
    cloning, frozen_lists           copy a kernel's functions, so that they need no decorator
    pipeline, loops, constants      Numba's compiler, changed so that lane loops vectorise
    scheduling, constant_tables     the order of vector instructions, and their constants
    libraries                       which of LLVM's optimisations run on which code
    passes, addresses               what older versions of Numba and LLVM need otherwise
    guards                          makes a plug-in compute what its Python does
    obstacles, locations            find the lines that kept a lane loop scalar
    x86                             what is particular to those processors
    compiler, cache                 compile a kernel once, and explain its errors
    memo                            keep kernels between calls, until a plug-in is edited
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from typing import Any, NamedTuple

from ..common.errors import InputError
from ..plugins.origin import place
from .memo import Memo, making

__all__ = ["Kernel", "KernelError", "Memo", "Obstacle", "kernel", "recorded_calls", "vector_width"]

_calls: ContextVar[list[Any] | None] = ContextVar("calls", default=None)


class KernelError(InputError):
    """An error that compiled code raised as it ran."""


class Obstacle(NamedTuple):
    """A plug-in's line that keeps a lane loop scalar. If no line does, `file` is empty."""

    file: str
    line: int
    reason: str

    def __str__(self) -> str:
        return f"{place(self.file, self.line) if self.file else 'Part of a step'} {self.reason}"


class Kernel:
    """A function that is compiled, with all that it calls, for each signature it is called with.

    It keeps the code as it was at the first such call: make a new one to see a plug-in's edits.
    It only borrows the arrays passed to it, so it must not return a view of one.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__wrapped__ = function
        self.__doc__ = function.__doc__
        self._compiled: dict[Any, Any] = {}
        self._version = making.get()

    def __call__(self, *args: Any) -> Any:
        if (calls := _calls.get()) is not None:
            calls.append((self, args))
        compiler = _compiler()
        kinds = compiler.kind_of(args)
        if kinds not in self._compiled:
            if self._version:
                # If a plug-in was edited since a memo made this kernel, the edit is compiled in
                # now. Asking lets the memo know, in case the edit is undone before its next use.
                self._version.is_current()
            self._compiled[kinds] = compiler.load(self.__wrapped__, kinds, args)
        return compiler.run(self._compiled[kinds], self.__wrapped__, args)

    def assembly(self, *args: Any) -> str:
        """The machine code for these arguments, compiled afresh."""
        return str(_compiler().assembly(self.__wrapped__, args))

    def obstacles(self, *args: Any) -> list[Obstacle]:
        """What keeps its lane loops from vectorising, read from code that is compiled afresh."""
        from .obstacles import find

        return find(_compiler().labelled_code(self.__wrapped__, args))


@functools.cache
def _compiler() -> Any:
    return import_module(".compiler", __name__)


def kernel(function: Callable[..., Any]) -> Kernel:
    """Compile `function` on its first call. The functions that it calls need no decorator."""
    return Kernel(function)


@contextmanager
def recorded_calls() -> Iterator[list[tuple[Kernel, tuple[Any, ...]]]]:
    """List each kernel that is called inside, with its arguments."""
    calls: list[Any] = []
    token = _calls.set(calls)
    try:
        yield calls
    finally:
        _calls.reset(token)


@functools.cache
def vector_width() -> int:
    """How many doubles the processor works on at once. No result may depend on it."""
    from numba.core.registry import cpu_target

    from . import x86

    return x86.vector_width(cpu_target.target_context)

"""Compiles plain functions into vectorised, disk-cached kernels.

This is the only package that imports Numba, and it does so when a kernel is first called.

    primitives, packs, elementary   what kernels are written with, as plain Python
    intrinsics, pack_intrinsics     the compiled forms of the first two, with `branching`
    lane_loops, fission, listing    the loop over lanes, and moving it inside a long loop
    cloning                         copies a kernel's functions, so that they need no decorator
    pipeline, loops, constants      Numba's compiler, changed so that lane loops vectorise
    lean, libraries                 less work for Numba and LLVM, so that they compile faster
    guards                          makes a plug-in compute what its Python does
    x86                             what is particular to those processors
    compiler, cache                 compile a kernel once, and explain its errors
"""

from collections.abc import Callable
from typing import Any

from ..plugins.fingerprint import kernel_fingerprint

__all__ = ["Kernel", "kernel", "vector_width"]


class Kernel:
    """A function that is compiled, with all that it calls, for each signature it is called with.

    It keeps the code as it was at the first call: make a new one to see a plug-in's edits.
    It only borrows the arrays passed to it, so it must not return a view of one.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__wrapped__ = function
        self.__doc__ = function.__doc__
        self._code = ""

    def __call__(self, *args: Any) -> Any:
        from .compiler import run

        self._code = self._code or kernel_fingerprint(self.__wrapped__)
        return run(self.__wrapped__, self._code, args)

    def assembly(self, *args: Any) -> str:
        """The machine code for these arguments, compiled afresh."""
        from .compiler import assembly

        return assembly(self.__wrapped__, args)


def kernel(function: Callable[..., Any]) -> Kernel:
    """Compile `function` on its first call. The functions that it calls need no decorator."""
    return Kernel(function)


def vector_width() -> int:
    """How many doubles the processor works on at once. No result may depend on it."""
    from numba.core.registry import cpu_target

    from . import x86

    return x86.vector_width(cpu_target.target_context)

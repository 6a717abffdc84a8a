"""Which of LLVM's optimisations run on which code. Numba calls a container of code a library.

A function with a loop is optimised alone before it is inlined, because its loops must be unrolled
by the time that the lane loop is vectorised. Any other function is optimised only inside its
kernel, and none is turned into machine code by itself, which halves the time of compiling. The
finished kernel is then passed to `scheduling`.
"""

from typing import Any

import llvmlite.binding as llvm
from numba.core import codegen

from . import passes, scheduling, x86

_WRAPPER = "_ZN7cpython"  # How the symbol of the function that Python calls begins.


class _Library(codegen.JITCodeLibrary):
    """Numba optimises each function alone, and again once it is inlined. Only loops need both."""

    # The level at which LLVM optimises each function before inlining it. `LoopLower` sets it.
    level = 0

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._final_module.data_layout
        if self.level:
            defined = [function for function in module.functions if not function.is_declaration]
            passes.simplify(self.codegen, module, defined, self.level)
        else:
            cheap = "sroa", "instruction_combine", "simplify_cfg", "refprune"
            passes.run(self.codegen, module, *cheap)


class InlinedLibrary(_Library):
    """Code that only ever runs inlined. Optimising and assembling it alone would be wasted."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelLibrary(_Library):
    """After vectorising, inlines the calls that `branching` has LLVM make, and orders the code."""

    _final_module: Any

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            # The wrapper only unpacks arguments, which is quick as it stands.
            if function.name.startswith(_WRAPPER):
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        passes.run(self.codegen, self._final_module, "always_inliner", "instruction_namer")
        if x86.has_avx2(self.codegen):
            text, name = str(self._final_module), self._final_module.name
            if (ordered := scheduling.scheduled(text, x86.FENCE)) != text:
                self._final_module = llvm.parse_assembly(ordered)
                self._final_module.name = name

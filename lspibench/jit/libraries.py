"""Numba's containers of LLVM code, changed to optimise it no more often than it needs."""

from typing import Any

import llvmlite.binding as llvm
from numba.core import codegen


class _Library(codegen.JITCodeLibrary):
    """Numba optimises each function alone, and again once it is inlined. Only loops need both."""

    level = 0  # Of optimisation, before inlining. The lowering sets it.

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._final_module.data_layout
        if not self.level:
            self.run_passes(module, "sroa", "instruction_combine", "simplify_cfg", "refprune")
            return
        for function in module.functions:
            if not function.is_declaration:
                self.simplify(function, self.level)

    def run_passes(self, module: Any, *names: str) -> None:
        manager = llvm.create_new_module_pass_manager()
        for name in names:
            getattr(manager, f"add_{name}_pass")()
        manager.run(module, self._codegen._pass_builder())

    def simplify(self, function: Any, level: int) -> None:
        """LLVM's passes for one function, which unroll short loops but do not vectorise."""
        manager, builder = self._codegen._function_pass_manager(opt=level)
        manager.run(function, builder)


class InlinedLibrary(_Library):
    """Code that only ever runs inlined. Optimising and assembling it alone would be wasted."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelLibrary(_Library):
    """Inlines once more after vectorising, for the calls that `branching` has LLVM make."""

    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        self.run_passes(self._final_module, "always_inliner")

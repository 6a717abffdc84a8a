"""Running LLVM's passes. Numba has LLVM 20 or later from 0.62, and LLVM 14 or 15 before that."""

from typing import Any

import llvmlite.binding as llvm

IS_LEGACY = llvm.llvm_version_info < (20,)
_LEGACY_NAMES = {
    "instruction_combine": "instruction_combining",
    "register_to_memory": "demote_register_to_memory",
    "simplify_cfg": "cfg_simplification",
    "strip_non_debug_symbols": "strip_nondebug_symbols",
}


def run(codegen: Any, module: Any, *names: str) -> None:
    """Run the passes of these names on a module."""
    if IS_LEGACY:
        manager = llvm.create_module_pass_manager()
        for name in names:
            getattr(manager, f"add_{_LEGACY_NAMES.get(name, name)}_pass")()
        manager.run(module)
    else:
        manager = llvm.create_new_module_pass_manager()
        for name in names:
            getattr(manager, f"add_{name}_pass")()
        manager.run(module, codegen._pass_builder())


def simplify(codegen: Any, module: Any, functions: list[Any], level: int) -> None:
    """Optimise these functions of a module. It unrolls short loops, but does not vectorise."""
    # In the older LLVM only the pass manager for a whole module unrolls loops.
    if IS_LEGACY:
        # The target's analysis passes are left out: for Zen 3 they would unroll long loops too.
        manager = llvm.create_module_pass_manager()
        options = {"opt": level, "loop_vectorize": False, "slp_vectorize": False}
        with codegen._pass_manager_builder(**options) as builder:
            builder.disable_unroll_loops = level < 3  # A loop with a hint is always unrolled.
            builder.populate(manager)
        manager.add_refprune_pass()
        manager.run(module)
    else:
        for function in functions:
            manager, builder = codegen._function_pass_manager(opt=level)
            manager.run(function, builder)

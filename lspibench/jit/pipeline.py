"""Numba's compiler, with this package's lowering in it.

Lowering is the step that turns Numba's typed code into LLVM's. Every function is lowered with the
hints of `loops`, and a plug-in's function also with the `guards`.
"""

from typing import Any

from numba.core import compiler, compiler_machinery, ir, registry, typed_passes, untyped_passes
from numba.core.errors import UnsupportedError

from .guards.faults import SOURCE
from .guards.lowering import CallerLower, PluginLower
from .guards.rewrites import Rewrites
from .libraries import InlinedLibrary, KernelLibrary


def compiled(function: Any, *, inlined: bool) -> Any:
    """Numba's dispatcher of a function: a kernel's entry, or one that is `inlined` into kernels."""
    options = {
        "nopython": True,
        # Python's error model puts a raising branch before every division, which stops
        # vectorisation. There is no fastmath, so that vector and scalar code round alike.
        "error_model": "numpy",
        "boundscheck": SOURCE in function.__globals__,
        "forceinline": inlined,
        "no_cpython_wrapper": inlined,
        "no_cfunc_wrapper": True,
        "nogil": True,
    }
    return registry.CPUDispatcher(function, targetoptions=options, pipeline_class=_Pipeline)


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _OwnLowering(typed_passes.NativeLowering):
    _name = "lspibench_lowering"
    lowering_class = CallerLower


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _PluginLowering(typed_passes.NativeLowering):
    _name = "lspibench_plugin_lowering"
    lowering_class = PluginLower


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _InnerFunctions(untyped_passes.MakeFunctionToJitFunction):
    """Compiles an inner function that a plug-in passes on, such as a lambda, as a plug-in too."""

    _name = "lspibench_inner_functions"

    def run_pass(self, state: Any) -> bool:
        blocks = state.func_ir.blocks.values()
        assignments = [statement for block in blocks for statement in block.find_insts(ir.Assign)]
        inner = [s for s in assignments if getattr(s.value, "op", None) == "make_function"]
        changed = super().run_pass(state)
        for position, statement in enumerate(inner):
            if isinstance(statement.value, ir.Global):
                function = statement.value.value.py_func
                # Its symbol must differ from that of any other code in a cached kernel.
                function.__qualname__ = f"{state.func_id.func_qualname}_{position}"
                statement.value.value = compiled(function, inlined=True)
        return bool(changed)


class _Pipeline(compiler.CompilerBase):
    def compile_extra(self, function: Any) -> Any:
        try:
            return super().compile_extra(function)
        except (NotImplementedError, LookupError, AssertionError, AttributeError) as error:
            # For some Python that it cannot compile, Numba raises one of these errors, which name
            # no line.
            if SOURCE not in function.__globals__:
                raise
            where = ir.Loc(function.__code__.co_filename, function.__code__.co_firstlineno)
            raise UnsupportedError(str(error), loc=where) from error

    def define_pipelines(self) -> list[Any]:
        state = self.state
        if state.flags.forceinline:
            state.library = InlinedLibrary(state.targetctx.codegen(), "inlined")
            state.targetctx = state.targetctx.subtarget()
            # Numba keeps the executable only as a key, but insists on a built-in function.
            state.targetctx.get_executable = lambda *_: object().__sizeof__
        else:
            state.library = KernelLibrary(state.targetctx.codegen(), "kernel")
            state.library.enable_object_caching()
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(state)
        swaps: dict[type, type] = {typed_passes.NativeLowering: _OwnLowering}
        if SOURCE in state.func_id.func.__globals__:
            manager.add_pass_after(Rewrites, untyped_passes.InlineClosureLikes)
            swaps[typed_passes.NativeLowering] = _PluginLowering
            swaps[untyped_passes.MakeFunctionToJitFunction] = _InnerFunctions
            # This pass fuses arithmetic on whole arrays into one loop. That loop reads an array
            # later than Python does, and hides its operations from the guards.
            manager.passes = [
                p for p in manager.passes if p[0] is not typed_passes.NopythonRewrites
            ]
        manager.passes = [(swaps.get(step, step), about) for step, about in manager.passes]
        manager.finalize()
        return [manager]

"""Numba's compiler, with this package's passes in it."""

import inspect
from typing import Any

from numba import types
from numba.core import (
    compiler,
    compiler_machinery,
    ir,
    ir_utils,
    registry,
    ssa,
    typed_passes,
    untyped_passes,
)
from numba.core.errors import UnsupportedError

from .guards.faults import SOURCE
from .guards.lowering import PluginLower
from .guards.rewrites import Rewrites
from .lean import with_memory
from .libraries import InlinedLibrary, KernelLibrary
from .shortcuts import OwnLower

# These passes take a tenth of the time, and serve Python that our own kernels do without.
_FOR_PLUGINS = (
    untyped_passes.IRProcessing,
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.InlineInlinables,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.InlineOverloads,
    typed_passes.NopythonRewrites,
    typed_passes.NoPythonSupportedFeatureValidation,
    typed_passes.IRLegalization,  # `OwnLower` runs it where it is needed.
)


def compiled(function: Any, *, inlined: bool) -> Any:
    """Numba's dispatcher of a function: a kernel's entry, or one that is `inlined` into kernels."""
    is_plugin = SOURCE in function.__globals__
    options = {
        "nopython": True,
        # Python's error model puts a raising branch before every division, which stops
        # vectorisation. There is no fastmath, so that vector and scalar code round alike.
        "error_model": "numpy",
        "boundscheck": is_plugin,
        "forceinline": inlined,
        "no_cpython_wrapper": inlined,
        "no_cfunc_wrapper": True,
        "nogil": True,
    }
    kind = registry.CPUDispatcher if is_plugin else _OwnDispatcher
    return kind(function, targetoptions=options, pipeline_class=_Pipeline)


class _OwnDispatcher(registry.CPUDispatcher):
    """Numba would compile a function again for each constant that it is passed, such as 0."""

    def compile(self, signature: tuple[Any, ...]) -> Any:
        args = tuple(map(types.unliteral, signature))
        if not self.targetoptions["forceinline"]:
            return super().compile(args)
        # Numba's own method adds timers, which each enclosing compilation would make slower.
        if args not in self.overloads:
            self.add_overload(self._compiler.compile(args, None))
        return self.overloads[args].entry_point


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _OwnLowering(typed_passes.NativeLowering):
    _name = "lspibench_lowering"
    lowering_class = OwnLower


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _OwnSSA(untyped_passes.ReconstructSSA):
    """This pass and the next leave out the lifetimes of variables, which only generators need."""

    _name = "lspibench_ssa"

    def run_pass(self, state: Any) -> bool:
        return _go_on_with(ssa.reconstruct_ssa(state.func_ir), state)


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _OwnStripPhis(typed_passes.PreLowerStripPhis):
    _name = "lspibench_strip_phis"

    def run_pass(self, state: Any) -> bool:
        return _go_on_with(self._strip_phi_nodes(state.func_ir), state)


def _go_on_with(function: Any, state: Any) -> bool:
    function._definitions = ir_utils.build_definitions(function.blocks)
    state.func_ir = function
    return True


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
        except (NotImplementedError, LookupError, AssertionError) as error:
            # Numba meets some Python that it lacks with one of these, which names no line.
            if SOURCE not in function.__globals__:
                raise
            where = ir.Loc(function.__code__.co_filename, function.__code__.co_firstlineno)
            raise UnsupportedError(str(error), loc=where) from error

    def define_pipelines(self) -> list[Any]:
        state = self.state
        state.typingctx = with_memory(state.typingctx)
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
        elif _is_plain(state.func_id.func):
            swaps[untyped_passes.ReconstructSSA] = _OwnSSA
            swaps[typed_passes.PreLowerStripPhis] = _OwnStripPhis
            manager.passes = [entry for entry in manager.passes if entry[0] not in _FOR_PLUGINS]
        manager.passes = [(swaps.get(step, step), about) for step, about in manager.passes]
        manager.finalize()
        return [manager]


def _is_plain(function: Any) -> bool:
    """Whether it is no generator, and has no inner functions."""
    has_inner = any(map(inspect.iscode, function.__code__.co_consts))
    return not has_inner and not inspect.isgeneratorfunction(function)

"""Changes to Numba's pipeline that let LLVM vectorise a lane loop round plain scalar code."""

import operator
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import analysis, callconv, cgutils, codegen, compiler, compiler_machinery, lowering
from numba.core import ir as numba_ir
from numba.core.typed_passes import NativeLowering

from ..plugins.origin import place
from .primitives import UNROLL

_UNROLLED_WORK = 8 * UNROLL  # Of a whole nest of loops; beyond it compiling takes too long.
_ATTRIBUTES = (
    '"prefer-vector-width"="512"',  # LLVM settles for 256 bits on Intel processors.
    '"no-jump-tables"="true"',  # A chain of `if action == ...` would become a slow gather.
)
_PURE = (range, len, enumerate, zip, reversed)


def hint_loop(latches: list[Any], *hints: tuple[Any, ...]) -> None:
    """Attach `llvm.loop` metadata to the blocks that jump back to a loop's head."""
    module = latches[0].module
    nodes = [module.add_metadata([f"llvm.loop.{name}", *values]) for name, *values in hints]
    identity = ir.MDValue(module, [], name=str(len(module.metadata)))
    identity.operands = identity, *nodes
    for latch in latches:
        latch.terminator.set_metadata("llvm.loop", identity)


def _no_gathers(target: Any) -> list[str]:
    """LLVM overrates x86's gathers and scatters, which are slower than plain loads and stores."""
    if "+avx2" not in (features := target._tm_features):
        return []
    return [f'"target-features"="{features},+prefer-no-gather,+prefer-no-scatter"']


class _Lower(lowering.Lower):
    """Unrolls short loops, which LLVM would otherwise vectorise in place of the lane loop."""

    context: Any

    def lower_function_body(self) -> Any:
        for attribute in (*_ATTRIBUTES, *_no_gathers(self.context.codegen())):
            set.add(self.function.attributes, attribute)  # llvmlite's own `add` refuses them.
        self.last_blocks: dict[Any, Any] = {}
        if self.context.enable_boundscheck:
            self.context = _naming_lines(self)
        tail = super().lower_function_body()
        graph = analysis.compute_cfg_from_blocks(self.blocks)
        work: dict[int, float] = {}
        for head, loop in sorted(graph.loops().items(), key=lambda item: len(item[1].body)):
            trips = self.trips(self.blocks[head])
            work[head] = trips * max((work[h] for h in work if h in loop.body), default=1)
            if trips <= UNROLL and work[head] <= _UNROLLED_WORK:
                ends = [n for n, _ in graph.predecessors(head) if n in loop.body]
                hint_loop([self.last_blocks[self.blocks[n]] for n in ends], ("unroll.full",))
        return tail

    def lower_binop(self, result: Any, expression: Any, operation: Any) -> Any:
        """Numba makes 2 ** -1 a whole number, 0, where Python has 0.5."""
        if operation in (operator.pow, operator.ipow) and isinstance(result, types.Integer):
            power = self.loadvar(expression.rhs.name)
            with cgutils.if_unlikely(self.builder, cgutils.is_neg_int(self.builder, power)):
                message = "a negative power of a whole number. Write the base as a float, like 2.0"
                self.call_conv.return_user_exc(self.builder, ValueError, (message,))
        return super().lower_binop(result, expression, operation)

    def lower_block(self, block: Any) -> None:
        super().lower_block(block)
        self.last_blocks[block] = self.builder.block

    def trips(self, head: Any) -> float:
        """How often a loop runs, or infinity if that is not a constant."""
        try:
            (advance,) = head.find_exprs("iternext")
            return len(list(zip(range(UNROLL + 1), self.constant(advance.value), strict=False)))
        except (KeyError, ValueError, TypeError, AttributeError, IndexError):
            return np.inf

    def constant(self, variable: Any) -> Any:
        """Evaluate a variable now. A tuple that is known only by its length holds `None`s."""
        if isinstance(kind := self.typeof(variable.name), types.BaseTuple):
            try:
                return self.evaluate(self.func_ir.get_definition(variable))
            except (KeyError, TypeError):
                return (None,) * len(kind)
        return self.evaluate(self.func_ir.get_definition(variable))

    def evaluate(self, node: Any) -> Any:
        if isinstance(node, numba_ir.Const | numba_ir.Global | numba_ir.FreeVar):
            return node.value
        match getattr(node, "op", None):
            case "getiter" | "exhaust_iter":
                return self.constant(node.value)
            case "getattr":
                return getattr(self.constant(node.value), node.attr)
            case "static_getitem":
                return self.constant(node.value)[node.index]
            case "binop":
                return node.fn(self.constant(node.lhs), self.constant(node.rhs))
            case "call" if (function := self.constant(node.func)) in _PURE:
                return function(*map(self.constant, node.args))
        raise KeyError(node)


def _naming_lines(lower: _Lower) -> Any:
    """A target context in which the errors of compiled code name the plug-in's line."""

    class Convention(callconv.CPUCallConv):
        def return_user_exc(
            self, builder: Any, exc: Any, exc_args: Any = None, *rest: Any, **more: Any
        ) -> Any:
            where = place(lower.loc.filename, lower.loc.line)
            message = f"{where}: {exc_args[0] if exc_args else exc.__name__}"
            return super().return_user_exc(builder, exc, (message,), *rest, **more)

        def return_dynamic_user_exc(self, builder: Any, exc: Any, *rest: Any, **more: Any) -> Any:
            return self.return_user_exc(builder, exc)  # A computed message would need the GIL.

    context = lower.context.subtarget()
    context.__class__ = type("Context", (type(context),), {"call_conv": property(Convention)})
    return context


class _InlinedLibrary(codegen.JITCodeLibrary):
    """Code that only ever runs inlined. Optimising and assembling it alone would be wasted."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _KernelLibrary(codegen.JITCodeLibrary):
    """Inlines once more after vectorising, for the calls that `branching` has LLVM make."""

    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        manager = llvm.create_new_module_pass_manager()
        manager.add_always_inliner_pass()
        manager.run(self._final_module, self._codegen._pass_builder())


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):
    _name = "lspibench_lowering"
    lowering_class = _Lower


class Pipeline(compiler.CompilerBase):
    """Numba's nopython pipeline with the lowering above."""

    def define_pipelines(self) -> list[Any]:
        state = self.state
        if state.flags.forceinline:
            state.library = _InlinedLibrary(state.targetctx.codegen(), "inlined")
            state.targetctx = state.targetctx.subtarget()
            # Numba keeps the executable only as a key, but insists on a built-in function.
            state.targetctx.get_executable = lambda *_: object().__sizeof__
        else:
            state.library = _KernelLibrary(state.targetctx.codegen(), "kernel")
            state.library.enable_object_caching()
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(state)
        manager.passes = [(_Lowering if p is NativeLowering else p, d) for p, d in manager.passes]
        manager.finalize()
        return [manager]

"""Telling LLVM what to unroll and inline, so that it vectorises the lane loop round them.

LLVM vectorises only an innermost loop. If a basis has a loop over its 36 features, that loop is the
innermost, and the loop over rollouts stays scalar. So a short loop of constant length is marked to
be unrolled, and every function is inlined. That is what makes rollouts 8 to 12 times as fast as a
scalar loop.

Both multiply the code to be compiled. So neither is forced on a plug-in's function that could not
be vectorised anyway, and a loop is not unrolled if that would make too much code.
"""

import math
from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import analysis, lowering
from numba.core import ir as numba_ir

from . import passes, x86
from .constants import constant
from .pack_intrinsics import PackType
from .primitives import UNROLL

# A nest of loops is unrolled only if it has at most this many turns in all. More would take too
# long to compile.
_UNROLLED_WORK = 8 * UNROLL
# Nor is a loop unrolled if that would make more than this many of a plug-in's operations, counting
# those of the functions that it calls.
_UNROLLED_SIZE = 20_000
# The limit is lower for a loop that uses no arrays, because `fission` can vectorise that without
# unrolling it.
_UNROLLED_ARITHMETIC = 4_000
# Vector code computes both sides of a condition. If a plug-in has this many operations under
# conditions, scalar code may be quicker. A sine or the like counts as _ELEMENTARY operations.
_DEAR, _ELEMENTARY = 200, 25
_OPERATIONS = ("binop", "inplace_binop", "unary", "call", "getitem")


class Loop(NamedTuple):
    """A loop, in blocks of Numba's intermediate code. Its latches jump back to its head."""

    head: Any
    latches: list[Any]
    blocks: list[Any]
    trips: float
    unrolled: bool
    uses_arrays: bool

    @property
    def is_while(self) -> bool:
        return _is_while(self.head)

    @property
    def fills_array(self) -> bool:
        """Whether it stays a loop, and writes items."""
        return not self.unrolled and any(any(b.find_insts(numba_ir.SetItem)) for b in self.blocks)

    @property
    def only_computes(self) -> bool:
        """Whether it is known to be long, and works on numbers alone."""
        return not self.unrolled and self.trips < math.inf and not self.uses_arrays


class Shape(NamedTuple):
    """What the plug-ins in a compiled function mean for its callers.

    Parameters
    ----------
    size : their operations after unrolling. It is infinite if no loop round them is to be unrolled.
    vectorises : False if they, or its own code, keep a lane loop scalar
    long_loops : whether it has a loop for `fission` to try: one on floats that is not unrolled
    work : the operations of one call, the package's own too, if every branch were taken
    optional : how much of that work is under a plug-in's condition
    """

    size: float = 0
    vectorises: bool = True
    long_loops: bool = False
    work: float = 0
    optional: float = 0

    @property
    def is_uneven(self) -> bool:
        """Whether some calls may be far cheaper than others."""
        return self.optional >= _DEAR


def compiled_for(function: Any, call: Any) -> Any:
    """What Numba has compiled, given its type of a function and the signature of a call."""
    if isinstance(function, types.Dispatcher):
        for result in function.dispatcher.overloads.values():
            if result.signature.args == call.args:
                return result
    return None


def shape_of(function: Any, call: Any) -> Shape:
    result = compiled_for(function, call)
    return result.metadata.get(Shape, Shape()) if result else Shape()


def hint_loop(latches: list[Any], *hints: tuple[Any, ...]) -> None:
    """Attach `llvm.loop` metadata to the LLVM blocks that jump back to a loop's head."""
    module = latches[0].module
    nodes = [module.add_metadata([f"llvm.loop.{name}", *values]) for name, *values in hints]
    identity = ir.MDValue(module, [], name=str(len(module.metadata)))
    identity.operands = identity, *nodes
    for latch in latches:
        latch.terminator.set_metadata("llvm.loop", identity)


def keep_blocks(blocks: list[Any]) -> None:
    """Stop LLVM 14 from deleting a block that only jumps, by a call that becomes no code.

    Between two nested loops, that would lose the outer one's hint, or make one loop of both.
    """
    for block in blocks if passes.IS_LEGACY else []:
        builder, kind = ir.IRBuilder(block), ir.FunctionType(ir.VoidType(), [])
        builder.position_before(block.terminator)
        builder.call(block.module.declare_intrinsic("llvm.sideeffect", fnty=kind), [])


class LoopLower(lowering.Lower):
    """Unrolls short loops, which LLVM would otherwise vectorise in place of the lane loop."""

    is_plugin = False

    def lower_function_body(self) -> Any:
        for attribute in x86.attributes(self.context):
            # llvmlite's own `add` refuses attributes that it does not know, so the set's is called.
            set.add(self.function.attributes, attribute)
        if self.stays_scalar:
            self.function.attributes.discard("alwaysinline")
        self.last_blocks: dict[Any, Any] = {}  # Where each of Numba's blocks ends in LLVM.
        tail = super().lower_function_body()
        for loop in self.loops:
            if loop.unrolled:
                self.unroll(loop)
        self.library.level = self.first_level()
        self.metadata[Shape] = self.shape()
        return tail

    def unroll(self, loop: Loop) -> None:
        latches = [self.last_blocks[latch] for latch in loop.latches]
        hint_loop(latches, ("unroll.full",))
        if any(other.head in loop.blocks for other in self.loops if other is not loop):
            keep_blocks(latches)

    def first_level(self) -> int:
        """How hard LLVM must work on this function before it is inlined.

        It needs two rounds to see that a loop's counter is never negative. At a low level it may
        lose the hint to unroll a loop that holds a call or another loop.
        """
        if any(loop.unrolled for loop in self.loops):
            return 3
        return 1 if self.loops else 0

    def lower_block(self, block: Any) -> None:
        super().lower_block(block)
        self.last_blocks[block] = self.builder.block

    @cached_property
    def graph(self) -> Any:
        return analysis.compute_cfg_from_blocks(self.blocks)

    @cached_property
    def loops(self) -> list[Loop]:
        """Inner loops come first."""
        work: dict[int, float] = {}
        loops: list[Loop] = []
        for head, loop in sorted(self.graph.loops().items(), key=lambda item: len(item[1].body)):
            trips, blocks = self.trips(self.blocks[head]), [self.blocks[n] for n in loop.body]
            work[head] = trips * max((work[h] for h in work if h in loop.body), default=1)
            latches = [self.blocks[n] for n, _ in self.graph.predecessors(head) if n in loop.body]
            short = trips <= UNROLL and work[head] <= _UNROLLED_WORK
            uses_arrays = any(isinstance(kind, types.Array) for kind in self.kinds(blocks))
            limit = _UNROLLED_SIZE if uses_arrays else _UNROLLED_ARITHMETIC
            small = trips * self.size(loops, blocks) <= limit
            unrolled = short and small and not self.stays_scalar
            loops.append(Loop(self.blocks[head], latches, blocks, trips, unrolled, uses_arrays))
        return loops

    def kinds(self, blocks: Iterable[Any]) -> set[Any]:
        """The types of the variables that `blocks` use."""
        statements = (statement for block in blocks for statement in block.body)
        return {self.typeof(variable.name) for s in statements for variable in s.list_vars()}

    def trips(self, head: Any) -> float:
        """How often a short loop runs, or infinity if that is not a constant."""
        for advance in head.find_exprs("iternext"):
            items = constant(self.func_ir, self.fndesc.typemap, advance.value)
            if isinstance(items, Iterable):
                return len(list(islice(items, UNROLL + 1)))
        return math.inf

    def size(self, loops: list[Loop], blocks: Iterable[Any]) -> float:
        """How many operations of plug-ins there are in `blocks`, once `loops` are unrolled."""
        total = 0.0
        for block in blocks:
            operations = sum(callee.size for callee in self.callees([block]))
            if self.is_plugin:
                operations += sum(node.op in _OPERATIONS for node in block.find_exprs())
            copies = math.prod(x.trips for x in loops if x.unrolled and block in x.blocks)
            total += max(copies, 1) * operations
        return total

    def callees(self, blocks: Iterable[Any]) -> list[Shape]:
        return [
            shape_of(self.typeof(call.func.name), self.fndesc.calltypes[call])
            for block in blocks
            for call in block.find_exprs("call")
        ]

    @cached_property
    def stays_scalar(self) -> bool:
        """Whether it is a plug-in's, and it or a callee has a `while` loop or makes an array."""
        return self.is_plugin and (
            any(_is_while(self.blocks[head]) for head in self.graph.loops())
            or self.makes_arrays
            or any(callee.size == math.inf for callee in self.callees(self.blocks.values()))
        )

    def shape(self) -> Shape:
        if self.stays_scalar:
            return Shape(math.inf, vectorises=False, long_loops=self.has_long_loops)
        # A loop of unknown length may yet be unrolled, once its function has been inlined.
        kept = [loop for loop in self.loops if not loop.unrolled and loop.trips < math.inf]
        blocked = any(self.size([], loop.blocks) for loop in kept)
        callees = self.callees(self.blocks.values())
        blocked = blocked or self.cannot_widen
        vectorises = not blocked and all(callee.vectorises for callee in callees)
        size = self.size(self.loops, self.blocks.values())
        return Shape(size, vectorises, self.has_long_loops, *self.work())

    def work(self) -> tuple[float, float]:
        """`Shape.work` and `Shape.optional`."""
        work = optional = 0.0
        for label, block in self.blocks.items():
            callees, calls = self.callees([block]), block.find_exprs("call")
            keys = (getattr(self.typeof(call.func.name), "typing_key", None) for call in calls)
            own = sum(node.op in _OPERATIONS for node in block.find_exprs())
            own += _ELEMENTARY * sum(hasattr(key, "replaces") for key in keys)
            whole = own + sum(callee.work for callee in callees)
            skipped = self.is_plugin and not self.is_certain(label)
            copies = math.prod(x.trips for x in self.loops if x.unrolled and block in x.blocks)
            work += copies * whole
            optional += copies * (whole if skipped else sum(callee.optional for callee in callees))
        return work, optional

    def is_certain(self, label: int) -> bool:
        """Whether a block runs in every call, and in every turn of the loops round it."""
        graph = self.graph
        for loop in graph.in_loops(label):  # From the inside out.
            latches = (n for n, _ in graph.predecessors(loop.header) if n in loop.body)
            if not all(label in graph.dominators()[latch] for latch in latches):
                return False
            label = loop.header
        return label in graph.post_dominators().get(graph.entry_point(), ())

    @property
    def has_long_loops(self) -> bool:
        kept = [block for loop in self.loops if not loop.unrolled for block in loop.blocks]
        kinds = self.kinds(kept)
        on_floats = any(types.float64 in (kind, getattr(kind, "dtype", None)) for kind in kinds)
        in_callee = any(callee.long_loops for callee in self.callees(self.blocks.values()))
        return (on_floats or in_callee) and not self.makes_arrays

    @property
    def cannot_widen(self) -> bool:
        """Whether it is vector code already, or raises at once, as only a built-in does."""
        ends = (block.terminator for block in self.blocks.values())
        raises = not self.is_plugin and any(isinstance(end, numba_ir.StaticRaise) for end in ends)
        return raises or any(isinstance(kind, PackType) for kind in self.fndesc.typemap.values())

    @cached_property
    def makes_arrays(self) -> bool:
        calls = (call for block in self.blocks.values() for call in block.find_exprs("call"))
        return any(map(self.makes_array, calls))

    def makes_array(self, call: Any) -> bool:
        function = getattr(self.typeof(call.func.name), "typing_key", None)
        from_numpy = (getattr(function, "__module__", None) or "").startswith("numpy")
        return from_numpy and isinstance(self.fndesc.calltypes[call].return_type, types.Array)


def _is_while(head: Any) -> bool:
    return not any(head.find_exprs("iternext"))

"""Telling LLVM which loops to unroll, so that it vectorises the lane loop round them."""

import math
from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import analysis, lowering
from numba.core import ir as numba_ir

from . import x86
from .constants import constant
from .primitives import UNROLL

_UNROLLED_WORK = 8 * UNROLL  # Of a whole nest of loops; beyond it compiling takes too long.
_NO_JUMP_TABLES = '"no-jump-tables"="true"'  # A chain of `if action == ...` would become a gather.


class Loop(NamedTuple):
    """A loop, in blocks of Numba's intermediate code. Its latches jump back to its head."""

    head: Any
    latches: list[Any]
    blocks: list[Any]
    unrolled: bool

    @property
    def is_while(self) -> bool:
        return not any(self.head.find_exprs("iternext"))

    @property
    def fills_array(self) -> bool:
        """Whether it stays a loop, and writes items."""
        return not self.unrolled and any(any(b.find_insts(numba_ir.SetItem)) for b in self.blocks)


def hint_loop(latches: list[Any], *hints: tuple[Any, ...]) -> None:
    """Attach `llvm.loop` metadata to the LLVM blocks that jump back to a loop's head."""
    module = latches[0].module
    nodes = [module.add_metadata([f"llvm.loop.{name}", *values]) for name, *values in hints]
    identity = ir.MDValue(module, [], name=str(len(module.metadata)))
    identity.operands = identity, *nodes
    for latch in latches:
        latch.terminator.set_metadata("llvm.loop", identity)


class LoopLower(lowering.Lower):
    """Unrolls short loops, which LLVM would otherwise vectorise in place of the lane loop."""

    def lower_function_body(self) -> Any:
        for attribute in (_NO_JUMP_TABLES, *x86.attributes(self.context)):
            set.add(self.function.attributes, attribute)  # llvmlite's own `add` refuses them.
        self.last_blocks: dict[Any, Any] = {}  # Where each of Numba's blocks ends in LLVM.
        tail = super().lower_function_body()
        for loop in self.loops:
            if loop.unrolled:
                hint_loop([self.last_blocks[latch] for latch in loop.latches], ("unroll.full",))
        return tail

    def lower_block(self, block: Any) -> None:
        super().lower_block(block)
        self.last_blocks[block] = self.builder.block

    @cached_property
    def loops(self) -> list[Loop]:
        """Inner loops come first."""
        graph = analysis.compute_cfg_from_blocks(self.blocks)
        work: dict[int, float] = {}
        loops = []
        for head, loop in sorted(graph.loops().items(), key=lambda item: len(item[1].body)):
            trips = self.trips(self.blocks[head])
            work[head] = trips * max((work[h] for h in work if h in loop.body), default=1)
            latches = [self.blocks[n] for n, _ in graph.predecessors(head) if n in loop.body]
            unrolled = trips <= UNROLL and work[head] <= _UNROLLED_WORK
            blocks = [self.blocks[n] for n in loop.body]
            loops.append(Loop(self.blocks[head], latches, blocks, unrolled))
        return loops

    def trips(self, head: Any) -> float:
        """How often a short loop runs, or infinity if that is not a constant."""
        for advance in head.find_exprs("iternext"):
            items = constant(self.func_ir, self.fndesc.typemap, advance.value)
            if isinstance(items, Iterable):
                return len(list(islice(items, UNROLL + 1)))
        return math.inf

"""Ordering long runs of vector instructions so that the processor is kept busy.

A processor looks only some dozens of operations ahead for one whose operands are ready. LLVM
orders them to save registers, so one chain of dependent operations follows another, and nothing
runs beside a division. Here independent chains take turns, by list scheduling.

Only the order changes, so no result does. An instruction stays after those whose values it uses,
and one that may write memory keeps its place among all that touch memory.

Without this pass, the bicycle's rollouts take about 1.2 times as long.
"""

import heapq
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from .constant_tables import with_table
from .listing import NAME, opcode


class _Timing(NamedTuple):
    """Cycles until the next instruction can start, this one's result is ready, and the divider is.

    They are typical of x86, with slack for reloading operands. Figures near them do as well.
    """

    issue: float = 0.6
    latency: float = 1
    divider: float = 0


# These become part of the instruction that uses them, so they go right before it.
_FOLDED = {"load", "getelementptr", "bitcast", "fneg"}
# A comparison also goes right before its use. Any earlier, its result would only hold a register.
_LATE = _FOLDED | {"icmp", "fcmp", "fabs"}
_TIMINGS = dict.fromkeys(_FOLDED, _Timing(0, 0)) | {
    "fadd": _Timing(0.6, 3),
    "fsub": _Timing(0.6, 3),
    "fmul": _Timing(1, 3),
    "fma": _Timing(1, 4),
    "mul": _Timing(6, 8),
    "fdiv": _Timing(0.6, 15, divider=6),
    "sqrt": _Timing(0.6, 20, divider=8),
}
# What neither touches memory nor can trap. Anything else but a load is treated as a store.
_PURE = re.compile(
    r"f?(add|sub|mul|neg)|fdiv|fma|sqrt|f?abs|copysign|floor|ceil|rint|[su](min|max)|[fi]cmp"
    r"|select|freeze|and|x?or|shl|[al]shr|[sz]ext|trunc|bitcast|[su]itofp|fpto[su]i"
    r"|getelementptr|(insert|extract)element|shufflevector"
)
# The lines of a block between those that must begin it and the one that ends it.
_RUN = re.compile(rf"(?m)(?:^  (?! |\]|br |ret |switch |unreachable|%{NAME} = phi ).*\n)+")
_VALUE = re.compile(f"%{NAME}")
_VECTOR_LOAD = re.compile(r"  (%[\w.$-]+) = load <")
_ARITHMETIC = re.compile(r"= f(add|sub|mul|div) <|@llvm\.fma\.v")
# A run with fewer vector operations keeps its order, because the processor sees all of it at once.
_LEAST_ARITHMETIC = 32
_FENCED = 32  # Instructions between two fences. LLVM may still move them among each other.


@dataclass(eq=False)
class _Instruction:
    """`users` must come after it. It waits for `missing` others, and then until cycle `ready`."""

    text: str
    kind: str
    index: int
    users: list["_Instruction"] = field(default_factory=list)
    missing: int = 0
    ready: float = 0

    @property
    def timing(self) -> _Timing:
        return _TIMINGS.get(self.kind, _Timing())

    @property
    def is_late(self) -> bool:
        """Whether it goes right before its first use.

        That is also best for a product that multiply-adds use, such as a feature. Otherwise all
        the features would be computed first, and there would be no registers to hold them.
        """
        is_feature = self.kind == "fmul" and any(user.kind == "fma" for user in self.users)
        return self.kind in _LATE or is_feature

    @property
    def is_urgent(self) -> bool:
        """A division has long to go, and what is folded takes no time."""
        return self.kind in _FOLDED or self.timing.divider > 0


def scheduled(module: str, fence: str) -> str:
    """The text of a module, whose values all have names, with its long runs in a new order.

    `fence` is an instruction across which LLVM moves no other.
    """
    tables: list[str] = []

    def reorder(run: re.Match[str]) -> str:
        if len(_ARITHMETIC.findall(run[0])) < _LEAST_ARITHMETIC:
            return run[0]
        instructions = _graph(_with_reloads(run[0].splitlines(keepends=True)))
        lines = [instruction.text for instruction in _in_order(instructions)]
        lines, table = with_table(lines, f"constants{len(tables)}")
        tables.append(table)
        pieces = ("".join(lines[i : i + _FENCED]) for i in range(0, len(lines), _FENCED))
        return f"  {fence}\n".join(pieces)

    return _RUN.sub(reorder, module) + "".join(tables)


def _with_reloads(lines: list[str]) -> list[str]:
    """Give each use of a loaded vector a copy of the load, right after the original.

    It can then be loaded again where it is needed. Otherwise LLVM would store it on the stack.
    """
    groups: list[list[str]] = []
    loads: dict[str, list[str]] = {}  # By the name of the value: the load, and its copies.

    def reloaded(name: re.Match[str]) -> str:
        if name[0] not in loads:
            return name[0]
        group = loads[name[0]]
        copy = f"{name[0]}.again.{len(group)}"
        group.append(group[0].replace(name[0], copy, 1))
        return copy

    for line in lines:
        groups.append([_VALUE.sub(reloaded, line)])
        if load := _VECTOR_LOAD.match(line):
            loads[load[1]] = groups[-1]
    return [line for group in groups for line in group]


def _kind(text: str) -> str:
    """The opcode, or the name of the intrinsic that is called."""
    if re.search(r"= load (volatile|atomic) ", text):
        return "store"
    intrinsic = re.search(r"@llvm\.(\w+)", text) if opcode(text.strip()) == "call" else None
    return intrinsic[1] if intrinsic else opcode(text.strip())


def _graph(lines: list[str]) -> list[_Instruction]:
    """The instructions of a run, each linked to those that must come after it."""
    instructions = [_Instruction(text, _kind(text), i) for i, text in enumerate(lines)]
    makers: dict[str, _Instruction] = {}
    last_store: list[_Instruction] = []
    # The loads that have come since the last store.
    loads: list[_Instruction] = []
    for instruction in instructions:
        names = _VALUE.findall(instruction.text)
        earlier = [makers[name] for name in names if name in makers]
        if instruction.text.lstrip().startswith("%"):
            makers[names[0]] = instruction
        if instruction.kind == "load":
            earlier += last_store
            loads.append(instruction)
        elif not _PURE.fullmatch(instruction.kind):
            earlier += last_store + loads
            last_store, loads = [instruction], []
        instruction.missing = len(earlier)
        for other in earlier:
            other.users.append(instruction)
    return instructions


def _in_order(instructions: list[_Instruction]) -> list[_Instruction]:
    places: dict[_Instruction, float] = {each: n for n, each in enumerate(_issued(instructions))}
    for each in reversed(instructions):
        if each.is_late:
            places[each] = min((places[user] for user in each.users), default=math.inf)
    return sorted(instructions, key=lambda each: (places[each], each.index))


def _issued(instructions: list[_Instruction]) -> Iterator[_Instruction]:
    """At each cycle, the first instruction that need not wait. The urgent ones come first."""
    waiting = [(0.0, each.index) for each in instructions if not each.missing]
    able: list[tuple[bool, int]] = []
    cycle, divider_free = 0.0, 0.0
    while waiting or able:
        if not able:
            cycle = max(cycle, waiting[0][0])
        while waiting and waiting[0][0] <= cycle:
            _, index = heapq.heappop(waiting)
            heapq.heappush(able, (not instructions[index].is_urgent, index))
        instruction = instructions[heapq.heappop(able)[1]]
        timing = instruction.timing
        if timing.divider:
            if cycle < divider_free:
                heapq.heappush(waiting, (divider_free, instruction.index))
                continue
            divider_free = cycle + timing.divider
        yield instruction
        for user in instruction.users:
            user.missing, user.ready = user.missing - 1, max(user.ready, cycle + timing.latency)
            if not user.missing:
                heapq.heappush(waiting, (user.ready, user.index))
        cycle += timing.issue

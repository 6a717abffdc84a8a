"""Reading from a kernel's optimised code whether its lane loops vectorised, and if not, why."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from . import Obstacle
from .listing import Listing, callee, functions, opcode
from .locations import Location, Locations

_VECTOR = re.compile(r"<\d+ x ")
# The names of the functions that Numba compiles, and those of its runtime, begin with these.
_NUMBA, _RUNTIME = "_ZN", "NRT_"


class _Instruction(NamedTuple):
    """An instruction in the body of a lane loop.

    Parameters
    ----------
    lines : the plug-in's line that it came from, and then those of the calls that led there
    repeats : if it jumps back to the head of a loop, the `lines` of all that loop's instructions
    leaves : whether it jumps out of a loop
    """

    text: str
    lines: tuple[Location, ...]
    repeats: frozenset[tuple[Location, ...]]
    leaves: bool


def find(module: str) -> list[Obstacle]:
    """What keeps the lane loops in the text of a module from vectorising."""
    reader = _Reader(module)
    bodies: dict[Location, list[_Instruction]] = {}
    for function in reader.functions.values():
        for mark, instruction in reader.instructions(function):
            if mark:
                bodies.setdefault(mark, []).append(instruction)
    assert bodies, "The kernel has no lane loop."
    whole = [reader.with_callees(body) for body in bodies.values()]
    # The user asks about the plug-ins, so lane loops without one are left out. One of those, which
    # draws random actions, may stay scalar.
    asked = [body for body in whole if _in_plugins(body)] or whole
    return sorted({obstacle for body in asked for obstacle in _obstacles(body)})


class _Reader:
    def __init__(self, module: str) -> None:
        self.functions, self.locations = functions(module), Locations(module)

    def lines(self, text: str) -> tuple[Location, ...]:
        return tuple(location for location in self.locations.of(text) if not location.is_mark)

    def instructions(self, function: Listing) -> Iterator[tuple[Location | None, _Instruction]]:
        """Each instruction, with the mark of the lane loop whose body it is in."""
        loops = function.loops
        for label, block in function.blocks.items():
            targets = function.successors(label)
            around = [head for head in loops if label in loops[head]]
            closed = [b for head in around if head in targets for b in loops[head]]
            repeats = frozenset(map(self.lines, function.instructions(closed)))
            leaves = any(target not in loops[head] for head in around for target in targets)
            for text in block:
                mark = next((place for place in self.locations.of(text) if place.is_mark), None)
                jumps = (repeats, leaves) if text is block[-1] else (frozenset(), False)
                yield mark, _Instruction(text, self.lines(text), *jumps)

    def with_callees(self, body: list[_Instruction]) -> list[_Instruction]:
        """A body, and the instructions of the functions that were not inlined into it."""
        body, seen = list(body), set()
        # The loop also visits the instructions that it appends.
        for call in body:
            name = callee(call.text)
            visit = name, call.lines[:1]
            if name.startswith(_NUMBA) and visit not in seen:
                seen.add(visit)
                for _, inner in self.instructions(self.functions[name]):
                    body.append(inner._replace(lines=inner.lines + call.lines))
        return body


def _obstacles(body: list[_Instruction]) -> list[Obstacle]:
    """Only those of the first kind that there is, since it brings about the later kinds."""
    vector = {each.lines for each in body if _VECTOR.search(each.text)}
    # Our own vector code round a scalar plug-in does not count.
    has_plugin = any(each.lines and opcode(each.text).startswith("f") for each in body)
    vectorised = any(vector) if has_plugin else bool(vector)
    arrays = [each for each in body if callee(each.text).startswith(f"{_RUNTIME}MemInfo_alloc")]
    calls = [each for each in body if _calls_the_library(each.text)]
    # A loop that has vector code also has a scalar copy, for the turns that are left over.
    loops = [_at_head(each) for each in body if each.repeats and not any(each.repeats & vector)]
    kinds = [
        (arrays, "makes an array. Keep to numbers and tuples."),
        (calls, "calls the C library, one rollout at a time."),
        (_in_plugins(loops), "is a loop that is not unrolled, nor only arithmetic on floats."),
    ]
    if not vectorised:
        exits = _in_plugins(each for each in body if each.leaves)
        items = _in_plugins(each for each in body if opcode(each.text) in ("load", "store"))
        kinds += [
            (exits, "may raise an error, as for an index that is out of range."),
            (items, "uses an item that is not in the same place for every rollout."),
            ([body[0]._replace(lines=())], "stays scalar, through no one line of a plug-in."),
        ]
    for instructions, reason in kinds:
        if instructions:
            places = (each.lines[0] if each.lines else ("", 0) for each in instructions)
            return [Obstacle(*place, reason) for place in places]
    return []


def _at_head(jump: _Instruction) -> _Instruction:
    """The jump that closes a loop, placed at the loop's first line."""
    # Some instructions have lost their own line, and keep only those of the calls round the loop.
    outer = {lines[depth:] for lines in jump.repeats for depth in range(1, len(lines) + 1)}
    paths = [lines[::-1] for lines in jump.repeats - outer if lines]
    if not paths:
        return jump._replace(lines=())
    # A path lists the calls that led to an instruction. All paths are the same down to the function
    # that holds the loop, and there the lowest line is the loop's head.
    first, last = min(paths), max(paths)
    differ = (n for n, (a, b) in enumerate(zip(first, last, strict=False)) if a != b)
    depth = next(differ, len(first) - 1)
    return jump._replace(lines=first[depth::-1])


def _in_plugins(instructions: Iterable[_Instruction]) -> list[_Instruction]:
    return [each for each in instructions if each.lines]


def _calls_the_library(instruction: str) -> bool:
    name = callee(instruction)
    return bool(name) and not name.startswith((_NUMBA, _RUNTIME))

"""Splitting the body of a lane loop at its long loops, such as an integrator's substeps.

LLVM vectorises only innermost loops, so the lane loop must move inside the long one. The body
becomes functions that share a table, in which each lane has a column:

    resume  runs a lane from where it stopped, to the end or until it comes to a long loop. There
            it writes its variables to the table, and stops.
    stride  takes a few turns of that loop on the variables in the table, or none if one of them
            would leave the loop. It is pure arithmetic, so a lane loop round it vectorises.

`resume` takes whatever turns are left, so the result is the same after any number of strides. The
body is split after inlining, so the loop may be at any depth of calls, and under any condition.

Without this pass, a step with a long loop runs at the speed of scalar code. With it, such rollouts
are 2 to 2.9 times as fast.
"""

import re
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from . import passes
from .libraries import InlinedLibrary
from .listing import NAME, Listing, callee, functions, opcode

# Row 0 of the table holds one of these, or the number of the loop at which the lane stopped.
FINISHED, NEW = 0, -1

_ALLOCA = re.compile(f"(%{NAME}) = alloca (.+), align")
_POINTER = r"(?:\bptr|\*)"  # Before LLVM 15 a pointer has a type, as in `double*`.
_ACCESS = re.compile(f"(load|store) .*{_POINTER} (%{NAME}), align")
_SCALAR = re.compile(f"double|i(1|8|16|32|64)|.*{_POINTER}")
# A function's first line, up to its attributes, with the comment that lists them.
_DEFINITION = re.compile(r"(?m)^(; Function Attrs:.*\n)?define .*\)( \w*unnamed_addr)?")
_CONDITIONAL = re.compile(f"br i1 (\\S+), label %({NAME}), label %({NAME})")
# A division of whole numbers can crash the process, unless its divisor is a positive constant.
_MAY_TRAP = re.compile(r"= [su](div|rem) .*, (?![1-9]\d*$)")
_WIDE = ("double", "i64")
_ARITHMETIC = ("fadd", "fsub", "fmul", "fdiv", "call")
# The ids of our loop hints start here, far above those of LLVM, which counts from 0.
_UNUSED_METADATA = 10**8
# Each stride reads and writes the table once. To spread that cost, it takes enough turns to do
# about this many operations, up to a limit.
_STRIDE_ARITHMETIC, _MOST_TURNS = 600, 10
# A loop with fewer operations on floats in a turn, such as one that wraps an angle, is not worth
# splitting.
_LEAST_ARITHMETIC = 2


class Parts(NamedTuple):
    """The symbols of the functions in `library`, and how many rows their table has.

    Each takes the body's arguments, and then the address of the lane's column. A stride returns 1
    if it took its turns, and otherwise 0.
    """

    library: Any
    resume: str
    strides: list[str]
    rows: int


def split(body: Any, columns: int) -> Parts | None:
    """Split a function that Numba has compiled. None if it has no loop that allows it."""
    library = InlinedLibrary(body.library.codegen, "parts")
    library.add_linking_library(body.library)  # This makes Numba link the body with its callees.
    module = llvm.parse_assembly(_always_inlined(body.library.get_llvm_str()))
    name = body.fndesc.mangled_name
    _flatten(module, name, library.codegen)
    text = str(module)
    function = _Body(functions(text)[name], columns)
    if not function.heads:
        return None
    resume, strides = f"{name}_resume", [f"{name}_stride{n}" for n in range(len(function.heads))]
    definitions = [function.resume(resume), *map(function.stride, strides, function.heads)]
    text = text.replace(function.code.text, "".join(definitions))
    library.add_llvm_module(llvm.parse_assembly(text))
    return Parts(library, resume, strides, 1 + max(map(len, function.live.values())))


def _always_inlined(module: str) -> str:
    """Mark each function that may be inlined. Not every llvmlite has a method that does."""

    def mark(match: re.Match[str]) -> str:
        return match[0] if "noinline" in (match[1] or "") else f"{match[0]} alwaysinline"

    return _DEFINITION.sub(mark, module)


def _flatten(module: Any, name: str, codegen: Any) -> None:
    """Inline and simplify, then give a stack slot to each value that passes between blocks."""
    passes.run(codegen, module, "always_inliner")
    passes.simplify(codegen, module, [module.get_function(name)], level=3)
    # With LLVM's own names, none can clash with those that the parts add.
    passes.run(codegen, module, "lower_switch", "strip_non_debug_symbols", "instruction_namer")
    passes.run(codegen, module, "register_to_memory", "instruction_namer")


class _Body:
    """A flattened function, and the text of its parts."""

    def __init__(self, code: Listing, columns: int) -> None:
        self.code, self.columns = code, columns
        self.entry = next(iter(code.blocks))
        allocas = filter(None, map(_ALLOCA.match, code.blocks[self.entry]))
        self.slots = {match[1]: match[2] for match in allocas}  # With their types.
        # An array on the stack would be lost when the function stops.
        only_scalars = all(".reg2mem" in slot for slot in self.slots)
        live = {head: self._live(head) for head in code.loops if self._can_split(head)}
        self.live = {
            head: slots
            for head, slots in live.items()
            if only_scalars and all(_SCALAR.fullmatch(self.slots[slot]) for slot in slots)
        }
        self.heads = list(self.live)

    def _can_split(self, head: str) -> bool:
        """Whether a turn has no effect but on the slots, and is worth doing in vectors."""
        for instruction in self.code.instructions(self.code.loops[head]):
            kind = opcode(instruction)
            passes_pointer = kind == "call" and re.search(f"{_POINTER} ", instruction)
            uses_memory = kind in ("load", "store") or passes_pointer
            if _MAY_TRAP.search(instruction.partition(", !")[0]):
                return False
            if callee(instruction) or (uses_memory and not self._accesses([instruction])):
                return False
        return self._arithmetic(head) >= _LEAST_ARITHMETIC and not self.code.inner_loops(head)

    def _arithmetic(self, head: str) -> int:
        instructions = self.code.instructions(self.code.loops[head])
        return sum(opcode(instruction) in _ARITHMETIC for instruction in instructions)

    def _accesses(self, instructions: list[str]) -> list[tuple[str, str]]:
        """Each "load" or "store" of a slot, with the slot."""
        matches = filter(None, map(_ACCESS.search, instructions))
        return [(match[1], match[2]) for match in matches if match[2] in self.slots]

    def _live(self, head: str) -> list[str]:
        """The slots that some path from the head of a loop reads before it writes them."""
        blocks = self.code.blocks
        accesses = {label: self._accesses(block) for label, block in blocks.items()}
        live: dict[str, set[str]] = {label: set() for label in blocks}
        changed = True
        while changed:
            changed = False
            for label in reversed(blocks):
                slots = set().union(*(live[after] for after in self.code.successors(label)))
                for kind, slot in reversed(accesses[label]):
                    if kind == "load":
                        slots.add(slot)
                    else:
                        slots.discard(slot)
                changed |= slots != live[label]
                live[label] = slots
        return sorted(live[head])

    def resume(self, name: str) -> str:
        blocks = {label: list(block) for label, block in self.code.blocks.items()}
        blocks[self.entry] = [line for line in blocks[self.entry] if not _ALLOCA.match(line)]
        cases = ""
        for number, head in enumerate(self.heads, 1):
            for label in self.code.blocks.keys() - self.code.loops[head]:
                blocks[label][-1] = _retarget(blocks[label][-1], {head: f"stop{number}"})
            stop, go_on = [], []
            for row, slot in enumerate(self.live[head], 1):
                stop += self._slot_as_bits(slot, f"%stop{number}.{row}")
                stop += self._write(row, f"%stop{number}.{row}")
                go_on += self._read(row, slot, f"%resume{number}.{row}")
            blocks[f"stop{number}"] = [*stop, f"store i64 {number}, i64* %column", "ret i32 0"]
            blocks[f"resume{number}"] = [*go_on, f"br label %{head}"]
            cases += f"i64 {number}, label %resume{number} "
        start = [
            f"store i64 {FINISHED}, i64* %column",
            f"switch i64 %place, label %{self.entry} [ {cases}]",
        ]
        return self._definition(name, start, blocks)

    def stride(self, name: str, head: str) -> str:
        """A stride takes all its turns, and keeps them only if none would have left the loop.

        That is far less vector code than a branch out of each turn.
        """
        inside, number = self.code.loops[head], self.heads.index(head) + 1
        # Each way out has a flag of its own, so that LLVM can merge the tests of a counter.
        blocks, flags = {}, []
        for position, label in enumerate(inside):
            *instructions, branch = self.code.blocks[label]
            flags.append(f"%stayed{position}")
            *notes, branch = _staying(branch, inside, flags[-1])
            blocks[label] = [*_harmless(instructions), *notes, _retarget(branch, {head: "again"})]

        turns = min(max(_STRIDE_ARITHMETIC // self._arithmetic(head), 1), _MOST_TURNS)
        hint = f"!{_UNUSED_METADATA + number}"
        unroll = f'{hint} = distinct !{{{hint}, !{{!"llvm.loop.unroll.full"}}}}\n'
        blocks["again"] = [
            "%before = load i64, i64* %turns",
            "%after = add i64 %before, 1",
            "store i64 %after, i64* %turns",
            f"%more = icmp ult i64 %after, {turns}",
            f"br i1 %more, label %{head}, label %end, !llvm.loop {hint}",
        ]

        # A lane that left writes its old values back, by way of a 0 that LLVM cannot see through.
        # It would otherwise use masked stores, which are slow on AMD's AVX2 processors.
        reads, end, taken = [], ["%zero = lshr i64 %place, 63"], "%here"
        for flag in flags:
            end += [f"{flag}.last = load i1, i1* {flag}", f"{flag}.known = freeze i1 {flag}.last"]
            end += [f"{flag}.all = and i1 {taken}, {flag}.known"]
            taken = f"{flag}.all"
        accesses = self._accesses(self.code.instructions(inside))
        for row, slot in enumerate(self.live[head], 1):
            old, same, new, kept = (f"%{role}.{row}" for role in ("old", "same", "new", "kept"))
            reads += self._read(row, slot, old)
            if ("store", slot) in accesses:
                end += self._slot_as_bits(slot, new)
                end += [f"{same} = xor i64 {old}, %zero"]
                end += [f"{kept} = select i1 {taken}, i64 {new}, i64 {same}"]
                end += self._write(row, kept)
        blocks["end"] = [*end, f"%count = zext i1 {taken} to i32", "ret i32 %count"]
        start = [
            "%turns = alloca i64",
            *(f"{flag} = alloca i1" for flag in flags),
            *(f"store i1 true, i1* {flag}" for flag in flags),
            "store i64 0, i64* %turns",
            *reads,
            f"%here = icmp eq i64 %place, {number}",
            f"br label %{head}",
        ]
        return self._definition(name, start, blocks) + unroll

    def _definition(self, name: str, start: list[str], blocks: dict[str, list[str]]) -> str:
        signature = self.code.header.partition("@")[2]
        parameters, _, attributes = signature.partition("(")[2].rpartition(")")
        allocas = [f"{slot} = alloca {kind}" for slot, kind in self.slots.items()]
        blocks = {"start": [*allocas, "%place = load i64, i64* %column", *start], **blocks}
        lines = [f'define i32 @"{name}"({parameters}, i64* %column){attributes}']
        for label, instructions in blocks.items():
            lines += [f"{label}:", *instructions]
        return "\n".join([*lines, "}\n"])

    def _address(self, row: int, name: str) -> str:
        return f"{name}.at = getelementptr inbounds i64, i64* %column, i64 {row * self.columns}"

    def _write(self, row: int, bits: str) -> list[str]:
        return [self._address(row, bits), f"store i64 {bits}, i64* {bits}.at"]

    def _read(self, row: int, slot: str, bits: str) -> list[str]:
        """Load a row of the table as `bits`, and put them in a slot."""
        kind = self.slots[slot]
        cast = "bitcast" if kind in _WIDE else "inttoptr" if _is_pointer(kind) else "trunc"
        return [
            self._address(row, bits),
            f"{bits} = load i64, i64* {bits}.at",
            f"{bits}.value = {cast} i64 {bits} to {kind}",
            f"store {kind} {bits}.value, {_pointer_to(kind)} {slot}",
        ]

    def _slot_as_bits(self, slot: str, bits: str) -> list[str]:
        kind = self.slots[slot]
        cast = "bitcast" if kind in _WIDE else "ptrtoint" if _is_pointer(kind) else "zext"
        return [
            f"{bits}.value = load {kind}, {_pointer_to(kind)} {slot}",
            f"{bits} = {cast} {kind} {bits}.value to i64",
        ]


def _is_pointer(kind: str) -> bool:
    return re.search(f"{_POINTER}$", kind) is not None


def _pointer_to(kind: str) -> str:
    """Every LLVM reads `double*`, but none reads `ptr*`."""
    return kind if kind == "ptr" else f"{kind}*"


def _staying(branch: str, inside: list[str], flag: str) -> list[str]:
    """In place of a branch that may leave a loop, clear the slot `flag` if it does, and stay."""
    if not (conditional := _CONDITIONAL.match(branch)):
        return [branch]
    condition, if_true, if_false = conditional.groups()
    # A condition may be undefined once the lane has left. `freeze` and `select` allow for that.
    if if_true in inside and if_false in inside:
        return [
            f"{flag}.frozen = freeze i1 {condition}",
            f"br i1 {flag}.frozen, label %{if_true}, label %{if_false}",
        ]
    wanted, target = ("true", if_true) if if_true in inside else ("false", if_false)
    return [
        f"{flag}.now = icmp eq i1 {condition}, {wanted}",
        f"{flag}.before = load i1, i1* {flag}",
        f"{flag}.after = select i1 {flag}.before, i1 {flag}.now, i1 false",
        f"store i1 {flag}.after, i1* {flag}",
        f"br label %{target}",
    ]


def _harmless(instructions: list[str]) -> list[str]:
    """Instructions without the promises to LLVM that hold only in the turns that are kept."""
    return [line.replace(" noundef", "") for line in instructions if "@llvm.assume" not in line]


def _retarget(branch: str, targets: dict[str, str]) -> str:
    """A branch with some of its targets replaced. Hints for its loop would no longer fit."""
    branch = re.sub(r", !llvm\.loop !\d+", "", branch)
    return re.sub(f"(?<=label %){NAME}", lambda label: targets.get(label[0], label[0]), branch)

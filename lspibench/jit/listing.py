"""Reading the text of LLVM's functions. llvmlite can neither edit them nor find their loops."""

import re
from functools import cached_property

from numba.core.controlflow import CFGraph

NAME = r'(?:"[^"]*"|[\w.$-]+)'  # Of a value, a block or a function, without its % or @.

# The functions that become instructions of the processor, and the branch of `primitives.beyond`.
_INSTRUCTIONS = re.compile(r"llvm\.|beyond|(sqrt|fabs|floor|ceil|trunc|rint|copysign)f?$")
# LLVM has vector forms of these, but makes them of one call of the C library for each lane.
_DISGUISED_CALLS = re.compile(r"llvm\.(powi?|exp\d*|log\d*|a?(sin|cos|tan)h?|ldexp)\.")


class Listing:
    """One function: its text, its first line, and the instructions of each block, by label."""

    def __init__(self, text: str) -> None:
        self.text = text
        # A switch has a line for each case, and these are joined.
        self.header, *lines = re.sub(r"\n    |\n  (?=\])", " ", text).splitlines()
        self.blocks: dict[str, list[str]] = {}
        block: list[str] = []
        for line in lines:
            if label := re.match(f"({NAME}):", line):
                block = self.blocks[label[1]] = []
            elif line.startswith("  "):
                block.append(line.strip())

    def successors(self, label: str) -> list[str]:
        return re.findall(f"label %({NAME})", self.blocks[label][-1])

    @cached_property
    def loops(self) -> dict[str, list[str]]:
        """The labels of the blocks of each loop, by that of its head."""
        graph = CFGraph()
        for label in self.blocks:
            graph.add_node(label)
        for label in self.blocks:
            for successor in self.successors(label):
                graph.add_edge(label, successor)
        graph.set_entry_point(next(iter(self.blocks)))
        graph.process()
        loops = graph.loops()
        heads = [label for label in self.blocks if label in loops]
        return {head: [b for b in self.blocks if b in loops[head].body] for head in heads}

    def inner_loops(self, head: str) -> list[str]:
        return [label for label in self.loops[head] if label in self.loops and label != head]

    def instructions(self, labels: list[str]) -> list[str]:
        return [instruction for label in labels for instruction in self.blocks[label]]


def functions(module: str) -> dict[str, Listing]:
    """The functions that the text of a module defines, by name."""
    definitions = re.finditer(rf"^define [^@]*@({NAME})\(.*?^}}$", module, re.MULTILINE | re.DOTALL)
    return {match[1].strip('"'): Listing(match[0]) for match in definitions}


def opcode(instruction: str) -> str:
    return re.sub(f"^(%{NAME} = )?(tail )?", "", instruction).split()[0]


def callee(instruction: str) -> str:
    """The function that an instruction will call in machine code, or "" if there is none."""
    kind = opcode(instruction)
    if kind != "call":
        return "fmod" if kind == "frem" else ""
    named = re.search(rf"@({NAME})\(", instruction)
    name = named[1].strip('"') if named else "a pointer"
    return "" if _INSTRUCTIONS.match(name) and not _DISGUISED_CALLS.match(name) else name

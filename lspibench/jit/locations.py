"""Labels on LLVM's instructions, which say where they came from and outlast its optimisations.

They are LLVM's debug locations, so an inlined instruction also has those of the calls that led to
it. They are written only while a kernel is inspected.
"""

import functools
import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from llvmlite import ir

wanted = ContextVar("locations", default=False)
_MARK, _numbers = "<lanes>", itertools.count(1)


class Location(NamedTuple):
    """A line of a plug-in, or the mark of a lane loop."""

    file: str
    line: int

    @property
    def is_mark(self) -> bool:
        return self.file == _MARK


def new_mark() -> Location:
    """A label for the body of one lane loop."""
    return Location(_MARK, next(_numbers))


@contextmanager
def labelled(builder: Any, location: Location) -> Iterator[None]:
    """Label the instructions that are written inside, if locations are wanted."""
    outer = builder.debug_metadata
    if wanted.get():
        about = {"line": location.line, "scope": _scope(builder.module, location.file)}
        builder.debug_metadata = builder.module.add_debug_info("DILocation", about)
    yield
    builder.debug_metadata = outer


@functools.lru_cache(16)
def _scope(module: Any, file: str) -> Any:
    # The file's name is written in hexadecimal, so that no character needs an escape.
    name = file.encode(errors="surrogateescape").hex()
    about = {"name": name, "unit": _unit(module)}
    return module.add_debug_info("DISubprogram", about, is_distinct=True)


def _unit(module: Any) -> Any:
    """What LLVM demands of a module that has debug locations."""
    file = module.add_debug_info("DIFile", {"filename": "kernel", "directory": ""})
    about = {"language": ir.DIToken("DW_LANG_Python"), "file": file}
    unit = module.add_debug_info("DICompileUnit", about, is_distinct=True)
    module.add_named_metadata("llvm.dbg.cu", unit)
    if "llvm.module.flags" not in module.namedmetadata:
        version = [ir.IntType(32)(2), "Debug Info Version", ir.IntType(32)(3)]
        module.add_named_metadata("llvm.module.flags", version)
    return unit


class Locations:
    """The labels in the text of a module."""

    def __init__(self, module: str) -> None:
        names = re.findall(r'^(!\d+) = distinct !DISubprogram\(name: "(\w+)"', module, re.MULTILINE)
        self._files = {
            scope: bytes.fromhex(name).decode(errors="surrogateescape") for scope, name in names
        }
        pattern = r"^(!\d+) = .*!DILocation\(line: (\d+).*scope: (!\d+)(?:, inlinedAt: (!\d+))?"
        self._nodes = {node: rest for node, *rest in re.findall(pattern, module, re.MULTILINE)}

    def of(self, instruction: str) -> tuple[Location, ...]:
        """Where an instruction came from, and then each call that it was inlined through."""
        chain = []
        label = re.search(r"!dbg (!\d+)", instruction)
        node = label[1] if label else ""
        while node:
            line, scope, node = self._nodes[node]
            if line != "0":  # LLVM gives line 0 to an instruction that it has made from several.
                chain.append(Location(self._files[scope], int(line)))
        return tuple(chain)

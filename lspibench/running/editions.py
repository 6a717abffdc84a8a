"""Which stored cells of a curve still hold.

A curve's key covers what is known before it runs. The files and environment variables that its
code reads are known only afterwards, so they are stored beside its cells. Cells that saw the same
inputs form an edition. The first edition has the curve's key, and the others add a number to it.
"""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from ..common.files import relative
from ..plugins.inputs import ABSENT, Input
from ..plugins.watching import Inputs
from .store import Store, StoredInput

RECOMPUTED = Input("unknown", "that was asked for")


@dataclass
class Edition:
    """The cells under one `key`. `reason` says why the edition before it no longer holds."""

    key: str
    folder: Path
    reason: str = ""
    earlier: list[str] = field(default_factory=list)  # The keys of the editions passed over.
    _inputs: Inputs = field(default_factory=dict)

    def add(self, inputs: Inputs) -> list[StoredInput]:
        """Note what a cell read, and return the rows for those inputs that are new."""
        new = {item: value for item, value in inputs.items() if self._inputs.get(item) != value}
        self._inputs |= new
        return [
            (self.key, item.kind, json.dumps(_spellings(item, self.folder)), value)
            for item, value in new.items()
        ]


def current(store: Store, key: str, folder: Path, *, recompute: bool, declared: bool) -> Edition:
    """The first edition whose inputs are all as they were, or else a new one.

    `declared` says whether the suite lists the inputs that its plug-ins read unseen.
    """
    edition = Edition(key, folder)
    for number in count(2):
        if not store.has(edition.key):
            break
        reasons = (RECOMPUTED.name,) if recompute else changes(store, edition.key, folder, declared)
        if (reason := next(iter(reasons), None)) is None:
            edition.reason = ""
            break
        edition = Edition(f"{key}-{number}", folder, reason, [*edition.earlier, edition.key])
    return edition


def retire(store: Store, edition: Edition) -> None:
    """Make sure that no later run goes back to the editions before this one."""
    for key in edition.earlier:
        store.add([], Edition(key, edition.folder).add({RECOMPUTED: ""}))


def changes(store: Store, key: str, folder: Path, declared: bool) -> Iterator[str]:
    """Each reason why the cells under `key` may no longer hold."""
    for kind, spellings, value in store.inputs(key):
        name, *others = json.loads(spellings)
        places = [name, *map(os.path.join, (Path.cwd(), folder), others)]
        if kind == "unknown":
            yield name
        elif kind == "unseen":
            if not declared:
                yield f"{name}. To reuse its cells, list such files in the suite as inputs = [...]"
        elif ({Input(kind, place).value() for place in places} - {ABSENT} or {ABSENT}) != {value}:
            yield _CHANGES[kind if name else "environment"].format(others[0] if others else name)


_CHANGES = {
    "file": "{} has changed",
    "folder": "the folder {} holds other files",
    "variable": "the environment variable {} has changed",
    "environment": "its code reads the whole environment, which has changed",
    "package": "the package {} or one that it requires has changed",
}


def _spellings(item: Input, folder: Path) -> list[str]:
    """An input's name, and an absolute path also relative to the working directory and the suite.

    The code may have built the path from either, and the project may be moved or copied. So the
    file must be unchanged at each of the three places where it exists.
    """
    if item.kind in ("file", "folder") and os.path.isabs(item.name):
        return [item.name, relative(item.name, Path.cwd()), relative(item.name, folder)]
    return [item.name]

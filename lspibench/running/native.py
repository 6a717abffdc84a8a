"""What a plug-in's compiled code may read. Python hears nothing of it, so it is found by name.

The names are the texts in the plug-in, in its compiled libraries, and in any file that they name,
as a model's description names its meshes.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePath

from ..plugins.inputs import EXTENSIONS, Input
from .store import NAME

_DEPTH = 2  # Of the folders in which files are looked for.
_SEARCHED = 2**20  # Bytes at the start of a file of text, in which others may be named.
_LIBRARIES = (*EXTENSIONS, ".dll", ".dylib")
_SOURCES = (".py", ".pyc")  # These count by their code, of which comments are no part.
_FILE_NAME = re.compile(r"[\w./-]*\w\.[A-Za-z]\w{0,5}")
_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]{2,}")


def inputs(texts: set[str], files: Collection[Path], places: set[Path]) -> set[Input]:
    """The files and variables that `texts` and `files` lead to, in and below `places`."""
    nearby, variables = _Nearby(places), set[str]()
    waiting = [*files, *nearby.named_by_code(texts), *nearby.in_folders(texts)]
    found: set[Input] = set()
    searched: set[str] = set()  # Real paths, so that files which name each other come to an end.
    while waiting:
        file = waiting.pop()
        if file.suffix in _SOURCES:
            continue
        found.add(item := Input("file", str(file)))
        if not os.path.isfile(file) or os.path.realpath(file) in searched:
            continue
        searched.add(os.path.realpath(file))
        words = _words(item, item.value())
        if not file.name.endswith(_LIBRARIES):
            waiting += nearby.named(words, file.parent)
            continue
        names = set(filter(_VARIABLE.fullmatch, words)) if "getenv" in words else set()
        variables |= names
        waiting += nearby.named_by_code(words | {os.environ.get(name, "") for name in names})
    return found | {Input("variable", name) for name in variables}


class _Nearby:
    """The files in and below some places."""

    def __init__(self, places: set[Path]) -> None:
        self._places = sorted(places)
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._by_ending: dict[str, list[Path]] = defaultdict(list)
        self._by_folder: dict[str, list[Path]] = defaultdict(list)
        for place in self._places:
            for file in _below(place, _DEPTH):
                self._by_name[file.name].append(file)
                self._by_ending[file.suffix].append(file)
                for folder in file.relative_to(place).parts[:-1]:
                    self._by_folder[folder].append(file)

    def named(self, texts: Collection[str], *more_places: Path) -> Iterator[Path]:
        """The files that have the name of a text, in any folder, or to which it is a path."""
        for text in texts:
            yield from self._by_name.get(os.path.basename(text), ())
            if os.path.dirname(text) or _FILE_NAME.fullmatch(text):
                paths = (place / text for place in (*self._places, *more_places))
                yield from filter(os.path.isfile, paths)

    def named_by_code(self, texts: Collection[str]) -> Iterator[Path]:
        """Code may also look for a file that is missing, or make a name, as by f"{n}.xml"."""
        yield from self.named(texts)
        for text in filter(_FILE_NAME.fullmatch, texts):
            yield from (place / text for place in self._places)
        for ending in {os.path.splitext(f"name{text}")[1] for text in texts} - {"", "."}:
            yield from self._by_ending.get(ending, ())

    def in_folders(self, texts: Collection[str]) -> Iterator[Path]:
        for name in {PurePath(text).name for text in texts}:
            yield from self._by_folder.get(name, ())


def _below(folder: Path, depth: int) -> Iterator[Path]:
    """The files of a folder, and of those inside it that are neither hidden nor run directories."""
    with suppress(OSError):
        for path in sorted(folder.iterdir()):
            if not path.is_dir():
                yield path
            elif depth and path.name[0] != "." and not (path / NAME).exists():
                yield from _below(path, depth - 1)


@lru_cache(4096)
def _words(file: Input, contents: str) -> frozenset[str]:
    """What could be names in a library or a file of text, while it has the hash `contents`."""
    words: list[bytes] = []
    with suppress(OSError), open(file.name, "rb") as stream:
        if file.name.endswith(_LIBRARIES):
            strings = re.findall(rb"[\w./-]+\0?", stream.read())
            words = [word[:-1] for word in strings if word.endswith(b"\0")]
        elif b"\0" not in (start := stream.read(_SEARCHED)):
            words = re.findall(rb"[\w./-]+", start)
    return frozenset(word.decode() for word in set(words) if word.strip(b"0123456789./-eE"))

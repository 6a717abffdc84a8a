"""A suite's `inputs`: the files and variables that its plug-ins read where Python cannot see it."""

import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..common.errors import InputError
from ..plugins.inputs import Input


def declared_inputs(entries: Sequence[str], folder: Path) -> dict[str, Input]:
    """Each file and variable that `entries` stand for, by its name as seen from the suite.

    An entry is a file, a folder, a pattern such as "data/*.h5", or a variable such as "$LEVEL".
    """
    found = {}
    for entry in entries:
        if entry.startswith("$") and entry[1:].isidentifier():
            found[entry] = Input("variable", entry[1:])
            continue
        if entry and (folder / entry).exists():
            matches = [entry]
        elif glob.escape(entry) != entry:
            matches = glob.glob(entry, root_dir=folder, recursive=True)
        else:  # A misspelt name would leave the real file unwatched.
            raise InputError(
                f"inputs: There is no file or folder '{entry}' in {folder}. If it may be missing, "
                "list its folder, or a pattern with a *."
            )
        for name in (name for match in matches for name in _files(Path(match), folder)):
            found[name.as_posix()] = Input("file", str(folder / name))
    return found


def _files(path: Path, folder: Path) -> Iterator[Path]:
    """A file, or all the files below a folder but Python's cached bytecode."""
    if (folder / path).is_dir():
        for name in os.listdir(folder / path):
            yield from _files(path / name, folder)
    elif "__pycache__" not in path.parts:
        yield path

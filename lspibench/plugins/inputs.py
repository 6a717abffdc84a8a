"""What a result can depend on outside the process, and a hash of how each stands now."""

import ast
import hashlib
import os
import re
import stat
import sys
import time
import warnings
from contextlib import suppress
from functools import cache, lru_cache
from importlib import metadata
from pathlib import Path
from typing import Literal, NamedTuple

from .bytecode import digest

ABSENT = "absent"
# A file's hash is remembered under its time of change, but only once it is this old. Some file
# systems keep time so coarsely that two writes within this span get the same time.
_SETTLED_SECONDS = 2


class Input(NamedTuple):
    """A file, a folder's listing, an environment variable, or an installed package's requirements.

    Two more kinds stand for what cannot be checked, and their name is the reason. A cell with an
    `unknown` input is never reused. One with an `unseen` input is reused only if its suite declares
    the files that it reads.
    """

    kind: Literal["file", "folder", "variable", "package", "unknown", "unseen"]
    name: str

    def value(self) -> str:
        """A hash of the input as it is now. A variable may hold a secret, so it is hashed too."""
        match self.kind:
            case "file":
                return _file(self.name)
            case "folder":
                return _listing(self.name)
            case "variable":
                return digest(os.environ.get(self.name) if self.name else sorted(os.environ))
            case "package":
                return _requirements(self.name)
        return ""


@cache
def package_digest(package: str) -> str:
    """Identify an installed package. It may have been reinstalled without a new version."""
    namespace = vars(sys.modules[package])
    folders = [Path(folder) for folder in namespace.get("__path__", ())]
    files = [file for folder in folders for file in sorted(folder.rglob("*.py"))]
    if namespace.get("__file__"):
        files.append(Path(namespace["__file__"]))
    return digest([namespace.get("__version__"), [_file_digest(file) for file in files]])


def _file(name: str) -> str:
    try:
        status = os.stat(name)
        if not stat.S_ISREG(status.st_mode):
            return "folder" if stat.S_ISDIR(status.st_mode) else f"stream {time.time_ns()}"
        if time.time() < status.st_ctime + _SETTLED_SECONDS:
            return _contents.__wrapped__(name, ())
        stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return _contents(name, stamp)
    except (OSError, ValueError):
        return ABSENT


@lru_cache(4096)
def _contents(name: str, stamp: tuple[int, ...]) -> str:
    """A hash of a file, cached under its `stamp`.

    Python source is hashed by its syntax tree, so that comments and layout do not count.
    """
    if name.endswith(".py"):
        with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
            body = ast.parse(Path(name).read_bytes()).body
            return digest([_when_imported(statement) for statement in body])
    return _file_digest(Path(name))


def _when_imported(statement: ast.stmt) -> list[str]:
    """The part of a statement that an import runs.

    A script may call `lb.run` under `if __name__ == "__main__"`. Editing the grid there must not
    make its cells stale.
    """
    if isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'":
        return [ast.dump(other) for other in statement.orelse]
    return [ast.dump(statement)]


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:20]


def _listing(folder: str) -> str:
    try:
        return digest(sorted(set(os.listdir(folder)) - {"__pycache__"}))
    except (OSError, ValueError):
        return ABSENT


@cache
def _requirements(package: str) -> str:
    """A hash of a package's installed files, data included, and of its requirements' versions."""
    listed = re.compile(rf"^{re.escape(package)}[/.].*sha256=.*", re.MULTILINE)
    files = {
        distribution.name: lines
        for distribution in metadata.distributions()
        if (lines := listed.findall(distribution.read_text("RECORD") or ""))
    }
    versions: dict[str, str] = {}
    waiting = list(files)
    while waiting:
        name = waiting.pop()
        if name not in versions:
            with suppress(metadata.PackageNotFoundError):
                versions[name] = metadata.version(name)
                needed = [text for text in metadata.requires(name) or () if "extra" not in text]
                waiting += [re.split(r"[^\w.-]", text)[0] for text in needed]
    return digest((sorted(files.items()), sorted(versions.items())))

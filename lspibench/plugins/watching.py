"""Seeing which files and environment variables the user's code reads.

An audit hook (PEP 578) hears of files that are opened or run, and of folders that are listed.
Python has no such event for `os.environ`, so that gets a subclass while a watch lasts. What the
hook cannot hear of is in `blind_spots`.
"""

import os
import sys
import threading
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, lru_cache
from types import FrameType
from typing import Any

from .inputs import ABSENT, Input
from .origin import Origin, origin

Inputs = dict[Input, str]  # Each with the value that it had when it was read.

_SYSTEM = ("/dev/null", "/dev/tty", "/dev/urandom", "/proc/", "/sys/")
# These modules read only code and caches. Fingerprints and versions already cover those.
_MACHINERY = (
    "importlib._bootstrap",
    "importlib.metadata",
    "_frozen_importlib",
    "inspect",
    "linecache",
    "llvmlite",
    "numba",
    "tempfile",
    "lspibench.jit",
    "lspibench.plugins.blind_spots",
    "lspibench.plugins.fingerprint",
    "lspibench.plugins.inputs",
    "lspibench.plugins.loading",
    "lspibench.plugins.origin",
)
_PROGRAMS = {"subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn", "os.fork"}
_EVENTS = {"open", "exec", "os.listdir", "os.scandir", "sqlite3.connect", "ctypes.dlopen"}
_EVENTS |= {"socket.connect", *_PROGRAMS}


@dataclass(eq=False)
class Watch:
    """What was read in one `with watch()` block. `base` is the frame that has that block."""

    base: FrameType
    inputs: Inputs = field(default_factory=dict)
    # The same inputs by owner. An owner is a file of the user's, or an installed package, that was
    # on the call stack during the read.
    by_owner: dict[str, Inputs] = field(default_factory=lambda: defaultdict(dict))
    opened: set[Input] = field(default_factory=set)
    written: set[Input] = field(default_factory=set)
    thread: int = field(default_factory=threading.get_ident)

    def forget(self, item: Input) -> None:
        for inputs in (self.inputs, *self.by_owner.values()):
            inputs.pop(item, None)


class Journal:
    """What each owner has read in this process during one run.

    Code may read a file once and keep the contents for later cells, of any curve. So a cell is
    taken to depend on all that the code which it reaches has read so far.
    """

    def __init__(self, run: str = "") -> None:
        self._run = run or uuid.uuid4().hex
        self._by_owner: dict[str, Inputs] = defaultdict(dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return _journal_of, (self._run,)  # Each worker keeps its own journal of the run.

    def add(self, seen: Watch, *, failed: bool = False) -> None:
        """Keep what a watch saw.

        If the code `failed`, the files that it found missing are not kept. Otherwise, supplying
        one would make the cells that succeeded stale as well.
        """
        for owner, inputs in seen.by_owner.items():
            self._by_owner[owner] |= {k: v for k, v in inputs.items() if not failed or v != ABSENT}
        for item in seen.written:
            for inputs in self._by_owner.values():
                if item in inputs:
                    del inputs[item]
                    inputs[_rewritten(item)] = ""

    def read_by(self, owners: Iterable[str]) -> Inputs:
        return {k: v for owner in owners for k, v in self._by_owner.get(owner, {}).items()}


@lru_cache(8)
def _journal_of(run: str) -> Journal:
    return Journal(run)


_watches: list[Watch] = []
_lock = threading.Lock()
_inside = threading.local()


@contextmanager
def watch() -> Iterator[Watch]:
    """Record what is read within the block."""
    seen = Watch(sys._getframe(2))  # The caller of contextlib's `__enter__`.
    _listen()
    with _lock:
        _watches.append(seen)
        os.environ.__class__ = _WatchedEnvironment
    try:
        yield seen
    finally:
        with _lock:
            _watches.remove(seen)
            if not _watches:
                os.environ.__class__ = os._Environ


def read_again(inputs: Mapping[Input, str]) -> None:
    """Count earlier reads again, as when a second curve uses a file that is already loaded."""
    for seen in list(_watches):
        if seen.thread == threading.get_ident():
            seen.inputs.update(inputs)


@cache
def _listen() -> None:
    sys.addaudithook(_audit)  # A hook cannot be removed, so it is added only once.


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if _watches and event in _EVENTS:
        _observe(event, *args)


class _WatchedEnvironment(os._Environ):
    def __getitem__(self, name: str) -> Any:
        _observe("variable", name)
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[str]:
        _observe("variable", "")
        return super().__iter__()

    def setdefault(self, name: Any, value: Any = None) -> Any:
        """Record the value that the variable ends up with, as a later check will find it."""
        if self.encodekey(name) not in self._data:  # type: ignore[attr-defined]
            self[name] = value
        return self[name]


def _observe(event: str, *args: Any) -> None:
    if getattr(_inside, "hook", False):  # Hashing a file opens it, which calls the hook again.
        return
    _inside.hook = True
    try:
        if event == "exec" and not _is_users_file(args[0]):
            return  # Every import of a library raises this event, and its stack is slow to search.
        for seen in list(_watches):
            if reader := _reader(sys._getframe(2), seen, running_a_file=event == "exec"):
                _record(seen, reader, event, *args)
    finally:
        _inside.hook = False


@dataclass
class _Reader:
    """The code that was on the call stack during a read.

    `files` are the user's and `packages` are installed. `nearest` is the origin of the innermost
    frame outside Python and the numerical stack. `own` says whether the user's code made the read,
    directly or through a library, and not by calling lspibench.
    """

    files: set[str] = field(default_factory=set)
    packages: set[str] = field(default_factory=set)
    nearest: Origin | None = None
    own: bool = False


def _reader(frame: FrameType | None, seen: Watch, running_a_file: bool) -> _Reader | None:
    """Search the stack from `frame` out to the watch.

    Returns None for a read that no result depends on: one that a library makes while it is being
    imported, or one that Python or the compiler makes to load code.
    """
    reader, through_lspibench = _Reader(), False
    while frame and frame is not seen.base:
        code, module = frame.f_code, str(frame.f_globals.get("__name__"))
        kind = origin(code.co_filename)
        if kind is Origin.OWN:
            reader.own |= not through_lspibench
            reader.files.add(code.co_filename)
        elif not running_a_file:
            library_import = code.co_name == "<module>" and frame.f_back is not None
            machinery = module.startswith(_MACHINERY)
            if library_import or (machinery and kind is not Origin.INSTALLED and not reader.own):
                return None
        if kind is Origin.INSTALLED and not through_lspibench:
            reader.packages.add(module.partition(".")[0])
        through_lspibench |= kind is Origin.LSPIBENCH
        if reader.nearest is None and kind is not Origin.RUNTIME:
            reader.nearest = kind
        frame = frame.f_back
    return reader


def _record(seen: Watch, reader: _Reader, event: str, *args: Any) -> None:
    def note(item: Input) -> None:
        if item in seen.written:
            return
        value = seen.inputs[item] if item in seen.inputs else item.value()
        owners = reader.packages
        # A file that lspibench opens is one that the suite names, so it counts. The folders and
        # variables that lspibench looks at do not affect a result.
        if reader.own or item.kind == "file":
            seen.inputs[item] = value
            owners = owners | reader.files
        for owner in owners:
            seen.by_owner[owner].setdefault(item, value)

    if event == "variable":
        if not str(args[0]).endswith("_THREADS"):  # The runner sets those in its workers.
            note(Input("variable", str(args[0])))
    elif event in _PROGRAMS:
        if reader.nearest is Origin.OWN:  # Libraries start programs to learn about the machine.
            note(Input("unseen", "its code starts another program, which can read files unseen"))
    elif event == "socket.connect":
        note(Input("unknown", "its code uses the network"))
    elif event in ("os.listdir", "os.scandir"):
        if path := _users_path("." if args[0] is None else args[0]):
            note(Input("folder", path))
    elif event == "exec":
        note(Input("file", args[0].co_filename))
    elif path := _users_path(args[0]):
        file, flags = Input("file", path), args[2] if event == "open" else os.O_RDONLY
        reads = not flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL)
        if reads and file not in seen.written:
            note(file)
            seen.opened.add(file)
        if event == "sqlite3.connect":  # Its latest changes may still be in the log beside it.
            note(Input("file", f"{path}-wal"))
        if flags & (os.O_WRONLY | os.O_RDWR):
            # A file that the code writes is output, and no input. If the code read it first, each
            # run may see what the last one wrote, so the cell cannot be reused.
            if file in seen.opened:
                note(_rewritten(file))
            seen.written.add(file)
            seen.forget(file)


def _rewritten(file: Input) -> Input:
    return Input("unknown", f"its code reads and then writes {os.path.basename(file.name)}")


def _is_users_file(code: object) -> bool:
    path = _users_path(getattr(code, "co_filename", None))
    return path is not None and os.path.isfile(path)


def _users_path(path: object) -> str | None:
    """`path` as text, unless it is a descriptor or belongs to the system or to a package."""
    if not isinstance(path, str | bytes | os.PathLike):
        return None
    name = os.fsdecode(path)
    absolute = os.path.abspath(name)
    return name if not absolute.startswith(_SYSTEM) and origin(absolute) is Origin.OWN else None

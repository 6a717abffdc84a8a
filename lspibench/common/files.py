"""Stored files: checking their format, naming them, and writing them whole or not at all."""

import os
from pathlib import Path

from .errors import InputError


def check_format(content: object, newest: int) -> None:
    """Refuse parsed JSON that a later release wrote."""
    version = content.get("format") if isinstance(content, dict) else None
    if isinstance(version, int) and version > newest:
        raise InputError(
            f"it has format {version}, and this release reads up to {newest}. Upgrade lspibench."
        )


def relative(path: str | Path, folder: Path) -> str:
    """A path as seen from `folder`. One on another Windows drive stays as it is."""
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:
        return str(path)


def write_atomically(path: Path, content: bytes | str) -> None:
    """Replace `path` by `content`, or leave it as it was."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        with draft.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)

"""Telling a file system without locks from a lock that is taken."""

import errno
import sys
import tempfile
from pathlib import Path

from ..common.errors import InputError

_UNSUPPORTED = {errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP}


def check_locks(directory: Path) -> None:
    """Refuse a folder in which files cannot be locked, as on some NFS and Lustre mounts.

    Without this check, filelock would claim that another run is using the folder, and SQLite that
    the disk is busy or faulty.
    """
    if sys.platform == "win32":
        return
    import fcntl

    for lock in (fcntl.flock, fcntl.lockf):  # filelock uses the first, and SQLite the second.
        try:
            with tempfile.TemporaryFile(dir=directory) as file:
                lock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno in _UNSUPPORTED:
                raise InputError(
                    f"The file system of {directory} has no file locks ({error.strerror}), "
                    "without which a run's results are not safe. Use a folder on another disk, "
                    "such as the machine's own."
                ) from None

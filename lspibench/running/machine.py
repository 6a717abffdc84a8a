"""What this process has to work with: its memory and its processor."""

import platform
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

import psutil
from threadpoolctl import threadpool_info

_ROOT = Path("/")


def shared_memory() -> int:
    """The bytes that this process and its workers may use together.

    A queue such as SLURM limits memory on the job's own control group, which neither psutil nor
    Dask reads.
    """
    return min([psutil.virtual_memory().total, *_cgroup_limits(), *_ulimits("RSS")])


def process_memory() -> int:
    """The bytes that any one process may use."""
    return min([shared_memory(), *_ulimits("AS", "DATA")])


@cache
def processor() -> str:
    """The processor's name, and the routines that BLAS chose for it, which decide the last bits."""
    # NumPy's BLAS is preferred, because SciPy's is not loaded in every process.
    for library in sorted(threadpool_info(), key=lambda found: "numpy" not in found["filepath"]):
        if routines := library.get("architecture"):
            return f"{_processor_name()} (BLAS for {routines})"
    return _processor_name()


def _processor_name() -> str:
    with suppress(OSError):  # On Linux, `platform.processor` gives only the architecture.
        for line in (_ROOT / "proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _cgroup_limits() -> Iterator[int]:
    """The memory limits of this process's control groups (v1 or v2), and of their parents."""
    memberships = []
    with suppress(OSError):
        memberships = (_ROOT / "proc/self/cgroup").read_text().splitlines()
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        if not controllers:
            mount, name = _ROOT / "sys/fs/cgroup", "memory.max"
        elif "memory" in controllers.split(","):
            mount, name = _ROOT / "sys/fs/cgroup/memory", "memory.limit_in_bytes"
        else:
            continue
        group = PurePosixPath(path.lstrip("/"))
        for level in (group, *group.parents):
            with suppress(OSError, ValueError):  # No limit is spelt "max".
                yield int((mount / level / name).read_text())


def _ulimits(*kinds: str) -> list[int]:
    if sys.platform == "win32":
        return []
    import resource

    limits = [resource.getrlimit(getattr(resource, f"RLIMIT_{kind}"))[0] for kind in kinds]
    return [limit for limit in limits if limit > 0]  # Linux gives no limit as -1.

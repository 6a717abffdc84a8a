"""Logs of transitions: reading them as people keep them (reading.py), and writing them."""

from os import PathLike
from pathlib import Path
from typing import Any

from ..common.errors import InputError, blaming
from ..common.options import option_name
from ..common.validation import dotted, validate
from ..core.samples import Samples
from .options import LogOptions

__all__ = ["LogOptions", "read_samples", "write_samples"]


def read_samples(source: Any, time_limit: int | None = None, **options: Any) -> Samples:
    """Read a log of transitions as `Samples`.

    Their `reading` says how the log was read, and which rows could not be used.

    Parameters
    ----------
    source
        A CSV, Excel, Parquet, JSON or NPZ file, the folder or id of a Minari data set, a DataFrame,
        or a dict of arrays.
    time_limit
        The steps after which an episode was cut off. Shorter ones then ended in a terminal state.
        It is needed only if the log has no `terminated` flag.
    options
        The other fields of `lspibench.logs.LogOptions`.
    """
    # Workers validate `LogOptions`, and must not pay for pandas.
    from pyarrow import default_memory_pool

    from .reading import read_log

    given = {"time_limit": time_limit, **options}
    valid = validate(LogOptions, given, name=lambda key: option_name(dotted(key)) if key else "")
    try:
        with blaming(str(source) if isinstance(source, str | PathLike) else type(source).__name__):
            return read_log(source, valid)
    finally:
        default_memory_pool().release_unused()  # Arrow would keep a table's worth of memory.


def write_samples(samples: Samples, path: str | PathLike[str]) -> None:
    """Write `samples` to a .csv, .parquet, .jsonl or .npz `path`, to be read back exactly."""
    from .writing import write_log

    if not isinstance(samples, Samples) or not isinstance(path, str | PathLike):
        raise InputError("write_samples takes lb.Samples and then a path.")
    write_log(samples, Path(path))

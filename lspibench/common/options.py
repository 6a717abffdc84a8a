"""How a message names an option: as a flag on the command line, and else as a keyword."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

_AS_FLAGS = ContextVar("as_flags", default=False)


@contextmanager
def as_flags() -> Iterator[None]:
    """Within this block, messages name options as the command line spells them."""
    token = _AS_FLAGS.set(True)
    try:
        yield
    finally:
        _AS_FLAGS.reset(token)


def option_name(name: str) -> str:
    """`--time-limit` or `time_limit`."""
    return f"--{name.replace('_', '-')}" if _AS_FLAGS.get() else name


def option(name: str, value: int | str | Sequence[str] | None = None) -> str:
    """An option as the user would type it: `--time-limit 5`, or `time_limit=5`."""
    if value is not None and not isinstance(value, int | str):
        value = ",".join(value)
    if not _AS_FLAGS.get():
        return f"`{name}`" if value is None else f"{name}={value!r}"
    if value is None:
        return option_name(name)
    # After a space, a value such as -1,1 would be taken for another flag.
    return (
        f"{option_name(name)}{'=' if str(value).startswith('-') else ' '}{shlex.quote(str(value))}"
    )


def switch(keyword: str, flag: str) -> str:
    """An option whose two spellings differ, such as `compiled=False` and `--no-compile`."""
    return flag if _AS_FLAGS.get() else keyword

"""Keeping kernels from one call to the next, for as long as their plug-ins are not edited."""

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Any, TypeVar

from ..plugins.fingerprint import Version

T = TypeVar("T")
_ENTRIES = 32
# The version of the plug-ins for which a memo is making something just now.
making: ContextVar[Version | None] = ContextVar("making", default=None)


class Memo:
    """What has been made for its owner, such as a domain. A pickled or deep copy starts empty."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, tuple[Version | None, Any]] = {}

    def get(self, key: Hashable, code: object, make: Callable[[], T]) -> T:
        """`make()`, or its earlier result for this `key` if `code` has not been edited since.

        `code` has the functions that the result depends on, or is None if they cannot change.
        """
        entry = self._entries.get(key)
        if entry is None or not (entry[0] is None or entry[0].is_current()):
            version = None if code is None else Version(code)
            token = making.set(version)
            try:
                entry = version, make()
            finally:
                making.reset(token)
            # The dictionary is replaced and never changed, so threads may share it.
            self._entries = dict([*list(self._entries.items())[1 - _ENTRIES :], (key, entry)])
        return entry[1]

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Memo, ()

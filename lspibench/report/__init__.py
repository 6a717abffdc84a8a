"""Statistics, verdicts, figures and pages, made from a run directory alone.

Suites are validated against `spec`, so pandas and matplotlib load only when a report is made.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "compare": "comparison",
    "summary": "terminal",
    "write_index": "pages",
    "write_report": "pages",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

"""Running suites: validation, the store of finished cells, and the workers that fill it."""

from .exporting import export
from .runs import Run, run

__all__ = ["Run", "export", "run"]

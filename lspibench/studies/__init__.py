"""Kinds of experiment. Each is a `Study` in a module of its own, imported when a suite names it."""

from ..common.streams import Purpose
from .study import Cell, Outcome, Study

__all__ = ["Cell", "Outcome", "Purpose", "Study"]

STUDIES = {
    name: f"{__name__}.{name.replace('-', '_')}:{name.title().replace('-', '')}"
    for name in (
        "control",
        "two-state",
        "random-chain",
        "garnet-projection",
        "garnet-iteration",
        "prediction",
        "off-policy",
    )
}

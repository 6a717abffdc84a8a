"""Parts of the messages about a log."""

from collections.abc import Sequence

RECIPES = "'Recipes' in the manual's page on logs (docs/logs.md)"


def listing(names: Sequence[str]) -> str:
    """Some names, short enough for a message."""
    shown = [repr(name[:40]) for name in names]
    return ", ".join(shown if len(shown) <= 14 else [*shown[:10], "...", *shown[-3:]])

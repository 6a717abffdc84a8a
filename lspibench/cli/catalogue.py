"""The command `list`."""

import inspect
import json
from collections.abc import Callable, Iterable
from typing import Any


def catalogue() -> None:
    """Show the shipped suites, domains, bases and learners, with their settings and defaults."""
    from .. import bases, domains, learners
    from ..running.source import read, shipped
    from ..studies import STUDIES

    _show("Suites", ((name, read(path).get("title", "")) for name, path in shipped().items()))
    _show("Domains", ((name, _entry(part)) for name, part in domains.CATALOGUE.items()))
    _show("Bases", ((name, _entry(part)) for name, part in bases.CATALOGUE.items()))
    _show("Learners", ((name, _entry(part, 2)) for name, part in learners.CATALOGUE.items()))
    _show("Studies", [("", ", ".join(STUDIES))])


def _entry(function: Callable[..., Any], supplied: int = 0) -> str:
    """What a function is for, then its settings. One without a value has no default."""
    from ..plugins.components import as_json, keywords

    settings = [
        name if p.default is p.empty else f"{name}={json.dumps(as_json(p.default))}"
        for name, p in keywords(function, supplied).items()
    ]
    summary = (inspect.getdoc(function) or "").partition("\n\n")[0].replace("\n", " ")
    return "\n".join(filter(None, [summary, ", ".join(settings).replace("=null", "=(optional)")]))


def _show(heading: str, rows: Iterable[tuple[str, str]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(Column(style="cyan", min_width=18), "", box=None, show_header=False)
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, highlight=False)
    console.print(heading, style="bold")
    console.print(table, "")

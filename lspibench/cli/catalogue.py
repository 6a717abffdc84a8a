"""The command `list`."""

import inspect
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, get_args

_REQUIRED = inspect.Parameter.empty


def catalogue() -> None:
    """Show the shipped suites, and all that a suite can name, with its settings and defaults."""
    from .. import bases, domains, learners, policies, problems
    from ..learners import prediction, regressors
    from ..running.source import read, shipped
    from ..running.suite import study_class
    from ..studies import STUDIES

    _show("Suites", ((name, read(path).get("title", "")) for name, path in shipped().items()))
    # Each catalogue comes with the number of leading arguments that the study passes, which are not
    # settings.
    catalogues: dict[str, tuple[Any, int]] = {
        "Domains": (domains.CATALOGUE, 0),
        "Bases": (bases.CATALOGUE, 0),
        "Learners": (learners.CATALOGUE, 2),
        "Learners without a basis": (learners.WITHOUT_BASIS, 1),
        "Regressors": (regressors.REGRESSORS, 0),
        "Baseline policies": (policies.CATALOGUE, 0),
        "Prediction problems": (problems.CATALOGUE, 1),
        "Prediction learners": (prediction.CATALOGUE, 4),
    }
    for heading, (entries, supplied) in catalogues.items():
        _show(heading, ((name, _entry(part, supplied)) for name, part in entries.items()))
    studies = {name: study_class(name, {"folder": Path()}) for name in STUDIES}
    _show("Studies", ((name, _described(kind, _keys(kind))) for name, kind in studies.items()))


def _entry(function: Callable[..., Any], supplied: int) -> str:
    from ..plugins.components import keywords

    parameters = keywords(function, supplied).items()
    return _described(function, ((name, p.default) for name, p in parameters))


def _keys(model: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A study's keys with their defaults. Those of an inner table have dotted paths."""
    for name, field in model.model_fields.items():
        key, kinds = prefix + (field.alias or name), (field.annotation, *get_args(field.annotation))
        if tables := [kind for kind in kinds if hasattr(kind, "model_fields")]:
            yield from _keys(tables[0], f"{key}.")
        else:
            yield (
                key,
                _REQUIRED if field.is_required() else field.get_default(call_default_factory=True),
            )


def _described(part: Any, defaults: Iterable[tuple[str, Any]]) -> str:
    """What something is for, then its settings. One without a value has no default."""
    from ..plugins.components import as_json

    settings = [
        name if default is _REQUIRED else f"{name}={json.dumps(as_json(default))}"
        for name, default in defaults
    ]
    summary = (inspect.getdoc(part) or "").partition("\n\n")[0].replace("\n", " ")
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

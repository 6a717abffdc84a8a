"""The command `fit`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..common.errors import InputError
from ..common.text import printable


def _reading(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="Reading the log")


def _column(what: str) -> Any:
    return _reading("COLUMN", f"The column of {what}.")


def fit(
    log: Annotated[
        Path, Argument(metavar="LOG", help="CSV, Parquet, JSON Lines, NPZ, or a Minari folder.")
    ],
    out: Annotated[Path | None, Option(metavar="POLICY", help="Write the policy here.")] = None,
    basis: Annotated[
        str | None, Option(metavar="NAME", help="A basis.", show_default="chosen from the data")
    ] = None,
    learner: Annotated[str | None, Option(metavar="NAME", help="A learner.")] = None,
    discount: Annotated[float, Option(help="The discount, from 0 to 1.")] = 0.95,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Such as basis.order=3 or learner.ridge=0."),
    ] = None,
    time_limit: Annotated[int | None, _reading("N", "Episodes were cut off at N steps.")] = None,
    episode_end: Annotated[
        str | None, _reading("KIND", "Every unclear end is 'terminal', or 'truncated'.")
    ] = None,
    state: Annotated[str | None, _reading("COLUMNS", "Such as x,v or 'obs_*' or 0-3.")] = None,
    next_state: Annotated[str | None, _reading("COLUMNS", "In the state's order.")] = None,
    action: Annotated[str | None, _column("actions, by name or position from 0")] = None,
    reward: Annotated[str | None, _column("rewards")] = None,
    terminated: Annotated[str | None, _column("flags for a terminal state")] = None,
    truncated: Annotated[str | None, _column("flags for a time limit")] = None,
    done: Annotated[str | None, _column("flags that may mean either")] = None,
    episode: Annotated[str | None, _column("episode ids")] = None,
    step: Annotated[str | None, _column("step numbers")] = None,
    weight: Annotated[str | None, _column("sample weights")] = None,
    ignore: Annotated[str | None, _reading("COLUMNS", "Columns to leave out.")] = None,
    actions: Annotated[str | None, _reading("LABELS", "All action labels, in order.")] = None,
    delimiter: Annotated[str | None, _reading("CHAR", "What separates a CSV's cells.")] = None,
    decimal: Annotated[str | None, _reading("CHAR", "The decimal mark.")] = None,
    encoding: Annotated[str | None, _reading("NAME", "If the text is not UTF-8.")] = None,
) -> None:
    """Learn a policy from logged transitions, and say how far to trust it."""
    given = dict(locals())
    from .. import fitting
    from ..logs import LogOptions, read_samples
    from ..running.source import assignment

    tables: dict[str, dict[str, Any]] = {"basis": {}, "learner": {}}
    for key, value in [
        ("basis.use", basis),
        ("learner.use", learner),
        *map(assignment, settings or ()),
    ]:
        table, _, setting = key.partition(".")
        if table not in tables or not setting:
            raise InputError(f"--set takes basis.NAME=VALUE or learner.NAME=VALUE, not '{key}'.")
        if value is not None:
            tables[table][setting] = value
    if tables["basis"] and not basis:
        raise InputError("Name the basis that the settings are for, with --basis.")
    if out and (out.is_dir() or not out.parent.is_dir() or out.resolve() == log.resolve()):
        raise InputError(f"--out {out} must be a file in a folder that exists, and not the log.")

    options = {name: given[name] for name in LogOptions.model_fields if given[name] is not None}
    samples = read_samples(log, **options)
    print(printable("\n".join(samples.reading)), end="\n\n", flush=True)
    result = fitting.fit(samples, tables["basis"] or None, tables["learner"], discount)
    if out:
        result.policy.save(out)
        print(printable(f"{'Policy':<14} written to {out}"))
    print(printable(repr(result)))

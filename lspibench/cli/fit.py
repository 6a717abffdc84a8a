"""The command `fit`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from ..common.errors import InputError
from ..common.text import printable
from .log_options import Log, read_log, with_log_options


@with_log_options
def fit(
    log: Log,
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
    **log_options: Any,
) -> None:
    """Learn a policy from logged transitions, and say how far to trust it."""
    from .. import fitting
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

    samples = read_log(log, log_options)
    result = fitting.fit(samples, tables["basis"] or None, tables["learner"], discount)
    if out:
        result.policy.save(out)
        print(printable(f"{'Policy':<14} written to {out}"))
    print(printable(repr(result)))

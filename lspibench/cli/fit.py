"""The command `fit`."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, cast

from typer import Option

from ..common.errors import InputError
from ..common.text import printable
from .log_options import Log, Over, read_log, with_log_options

_QUIET_SECONDS = 5


@with_log_options
def fit(
    log: Log,
    out: Annotated[Path | None, Option(metavar="POLICY", help="Write the policy here.")] = None,
    report: Annotated[
        Path | None, Option(metavar="PAGE", help="Write an HTML page on the fit here.")
    ] = None,
    basis: Annotated[
        str | None, Option(metavar="NAME", help="A basis.", show_default="chosen from the data")
    ] = None,
    learner: Annotated[str | None, Option(metavar="NAME", help="A learner.")] = None,
    discount: Annotated[float, Option(help="The discount, from 0 to 1.")] = 0.95,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Such as basis.order=3 or learner.ridge=0."),
    ] = None,
    over: Over = "starts",
    seed: Annotated[int, Option(help="Of which episodes are held out, and of rollouts.")] = 0,
    **log_options: Any,
) -> None:
    """Learn a policy from logged transitions, and compare it with the logged behaviour."""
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
    for option, path in (("--out", out), ("--report", report)):
        if path and (path.is_dir() or not path.parent.is_dir() or path.resolve() == log.resolve()):
            raise InputError(
                f"{option} {path} must be a file in a folder that exists, and not the log."
            )
    if out and report and out.resolve() == report.resolve():
        raise InputError("--out and --report must be two files.")

    samples = read_log(log, log_options)
    with _stages() as progress:
        given = tables["basis"] or None, tables["learner"]
        result = fitting.fit(
            samples, *given, discount, over=cast(Any, over), seed=seed, progress=progress
        )
    for note in result.account.log.notes:
        print(note, end="\n\n")
    if out:
        result.policy.save(out)
    print(printable(repr(result)), flush=True)
    if out:
        print(printable(f"{'Policy':<14} written to {out}"))
    if report:
        from ..report import write_fit_report

        write_fit_report(result, report)
        print(printable(f"{'Report':<14} written to {report}"))


@contextmanager
def _stages() -> Iterator[Callable[[str], None]]:
    """Shows the stage of the work: in place on a terminal, and elsewhere every few seconds."""
    from rich.console import Console
    from rich.text import Text

    console, shown = Console(stderr=True), time.monotonic()

    def show(stage: str) -> None:
        nonlocal shown
        status.update(text := Text(printable(stage)))
        if not console.is_terminal and time.monotonic() - shown > _QUIET_SECONDS:
            console.print(text, soft_wrap=True)
            shown = time.monotonic()

    with console.status("") as status:
        yield show

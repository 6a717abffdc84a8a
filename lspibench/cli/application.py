"""The commands. Each imports what it needs when called, so that `--help` is quick."""

import io
import sys

import typer

from ..common.errors import InputError
from ..common.options import as_flags
from ..common.text import printable
from . import catalogue, estimate, fit, report, run, vectorisation


def run_command() -> None:
    app = typer.Typer(
        help="Run, compare and report linear batch reinforcement learning.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
    )
    for command in (run.run, report.report, report.compare, run.export, fit.fit, estimate.estimate):
        app.command()(command)
    app.command()(vectorisation.vectorisation)
    app.command("list")(catalogue.catalogue)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The locale may lack a title's letters.
    try:
        with as_flags():
            app(prog_name="lspibench")
    except (InputError, OSError) as error:
        print(f"Error: {printable(str(error)).strip()}", file=sys.stderr)
        sys.exit(2)

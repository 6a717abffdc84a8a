"""The argument and the options of every command that reads a log."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ..common.text import printable

if TYPE_CHECKING:
    from ..core.samples import Samples

Log = Annotated[
    Path, Argument(metavar="LOG", help="CSV, Excel, Parquet, JSON, NPZ, or a Minari data set.")
]

Over = Annotated[
    str, Option(metavar="WHAT", help="Average values over the episodes' starts, or all states.")
]

# The placeholder and the help of each field of `LogOptions`, which `--help` is too quick to load.
_OPTIONS = {
    "layout": ("NAME", "How the rows are arranged, such as decisions, late-rewards, d4rl or sb3."),
    "time_limit": ("N", "Episodes were cut off at N steps."),
    "episode_end": ("KIND", "Every unclear end is 'terminal', or 'truncated'."),
    "state": ("COLUMNS", "Such as x,v or 'obs_*' or 0-3."),
    "next_state": ("COLUMNS", "In the state's order."),
    "action": ("COLUMN", "The actions. A column is given by name, or by position from 0."),
    "reward": ("COLUMN", "The rewards."),
    "cost": ("COLUMN", "In place of rewards, an outcome to minimise."),
    "terminated": ("COLUMNS", "Flags for a terminal state."),
    "truncated": ("COLUMNS", "Flags for a time limit."),
    "done": ("COLUMN", "Flags that may mean either."),
    "start": ("COLUMN", "Flags for an episode's first row."),
    "episode": ("COLUMNS", "Episode ids, such as patient or site,patient."),
    "environment": ("COLUMN", "Ids of environments that ran side by side."),
    "step": ("COLUMN", "Step numbers, dates or times, which order the rows."),
    "gaps": ("CHOICE", "Where steps skip numbers: 'keep' uneven visits, or 'drop' for lost rows."),
    "zeros": ("CHOICE", "Rows of zeros at the end: 'keep' true steps, or 'drop' unfilled rows."),
    "weight": ("COLUMN", "Sample weights."),
    "probability": ("COLUMNS", "The chance of the action taken, or of each action."),
    "treatment_probability": ("COLUMN", "The chance of the second of two actions."),
    "legal": ("COLUMNS", "A flag for each action, a list of the legal ones, or availability."),
    "next_legal": ("COLUMNS", "The same for the next state."),
    "labels": ("COLUMNS", "State columns that hold labels, however they look."),
    "fill": ("COLUMN=VALUE", "What a blank or NA stands for, as in lab=0,outcome=0."),
    "ignore": ("COLUMNS", "Columns to leave out."),
    "accept": ("ODDITIES", "What is true of the task: after-end, jumps, standstill, timing."),
    "actions": ("LABELS", "All action labels, in order."),
    "time_axis": ("AXIS", "Which axis of the arrays is time: 0 or 1."),
    "delimiter": ("CHAR", "What separates a CSV's cells."),
    "decimal": ("CHAR", "The decimal mark."),
    "encoding": ("NAME", "If the text is not UTF-8."),
    "sheet": ("NAME", "The sheet of a workbook."),
}


def with_log_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options to a command that ends in `**log_options`, which gets those that are set."""

    @wraps(command)
    def extended(**arguments: Any) -> None:
        unset = {name for name in _OPTIONS if arguments[name] is None}
        command(**{name: value for name, value in arguments.items() if name not in unset})

    *own, _ = inspect.signature(command).parameters.values()
    signature = inspect.Signature([*own, *map(_parameter, _OPTIONS)])
    extended.__signature__ = signature  # type: ignore[attr-defined]
    return extended


def _parameter(name: str) -> inspect.Parameter:
    placeholder, text = _OPTIONS[name]
    option = Option(metavar=placeholder, help=text, rich_help_panel="Reading the log")
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[str | None, option]
    )


def read_log(log: Path, log_options: dict[str, Any]) -> "Samples":
    """Read the log, and print how it was read."""
    from ..logs import read_samples

    samples = read_samples(log, **log_options)
    print(printable("\n".join(samples.reading)), end="\n\n", flush=True)
    return samples

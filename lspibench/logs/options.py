"""What a user can say about a log that the log does not say itself."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from ..common.errors import InputError, nearest
from ..common.validation import validate
from .layouts import LAYOUTS


def _items(value: Any) -> Any:
    """A list may be written 'x,y'."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    return [value] if isinstance(value, int) else value


def _columns(value: Any) -> Any:
    """A list of columns may be written '0-3'."""
    if isinstance(value, str) and (span := re.fullmatch(r"(\d{1,5})-(\d{1,5})", value)):
        return list(range(int(span[1]), int(span[2]) + 1))
    return _items(value)


def _layout(name: str) -> str:
    if name.lower() not in LAYOUTS:
        raise ValueError(f"Unknown layout {name!r}. {nearest(name, LAYOUTS)}")
    return name.lower()


Columns = Annotated[tuple[str, ...], BeforeValidator(_columns)]
Oddity = Literal["after-end", "jumps", "standstill", "timing"]


class LogOptions(BaseModel):
    """The options of `read_samples`. A column is given by its name, or its position from 0.

    Parameters
    ----------
    layout
        The library whose conventions the log follows. By default it is recognised.
    time_limit
        The steps after which an episode was cut off.
    episode_end
        Every episode ends "terminal", or every one "truncated".
    state, next_state, action, reward
        The columns of a transition.
    terminated, truncated, done, start
        The flags of a terminal state, a time limit, either of those, and an episode's first row.
    episode, environment, step
        The columns that number them.
    weight
        The column that says how much each row counts.
    probability
        The behaviour's chance of the action taken, or of each action.
    legal, next_legal
        The masks of the actions that may be taken.
    labels
        State columns whose cells are labels, even if they are numbers.
    ignore
        Columns to leave out.
    accept
        Oddities that are real: "after-end", "jumps", "standstill" or "timing".
    actions
        The labels of the actions, in order.
    delimiter, decimal, encoding
        How a text file separates cells, marks decimals, and is encoded.
    sheet
        The sheet of a workbook.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True
    )

    layout: Annotated[str, AfterValidator(_layout)] | None = None
    time_limit: int | None = Field(default=None, ge=1, lt=2**62)
    episode_end: Literal["terminal", "truncated"] | None = None
    state: Columns = ()
    next_state: Columns = ()
    action: str | None = None
    reward: str | None = None
    terminated: str | None = None
    truncated: str | None = None
    done: str | None = None
    start: str | None = None
    episode: str | None = None
    environment: str | None = None
    step: str | None = None
    weight: str | None = None
    probability: Columns = ()
    legal: Columns = ()
    next_legal: Columns = ()
    labels: Columns = ()
    ignore: Columns = ()
    accept: Annotated[tuple[Oddity, ...], BeforeValidator(_items)] = ()
    actions: Annotated[tuple[str, ...], BeforeValidator(_items)] = ()
    delimiter: str | None = Field(default=None, pattern=r'^[^\w"\r\n]$')
    decimal: Literal[".", ","] | None = None
    encoding: str = "utf-8-sig"
    sheet: str | None = None


def checked(options: dict[str, Any]) -> LogOptions:
    """Validate the options, or raise `InputError`."""
    valid = validate(LogOptions, options)
    if valid.time_limit and valid.episode_end:
        raise InputError("Give --time-limit or --episode-end, not both.")
    return valid

"""What a user can say about a log that the log does not say itself."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from ..common.options import option, option_name


def _items(value: Any) -> Any:
    """A list may be written 'x,y'."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    return [] if value is None else [value] if isinstance(value, int) else value


def _columns(value: Any) -> Any:
    """A list of columns may be written '0-3'."""
    if isinstance(value, str) and (span := re.fullmatch(r"(\d{1,5})-(\d{1,5})", value)):
        return list(range(int(span[1]), int(span[2]) + 1))
    return _items(value)


def _pairs(value: Any) -> Any:
    """Columns with a value each may be a dict, or be written 'x=0,y=1'."""
    if isinstance(value, str):
        value = [[part.strip() for part in item.rpartition("=")[::2]] for item in _items(value)]
        if not all(column and filler for column, filler in value):
            raise ValueError("Give each column with its value, as in lab=0,outcome=0.")
    return list(value.items()) if isinstance(value, Mapping) else value


Columns = Annotated[tuple[str, ...], BeforeValidator(_columns)]
Oddity = Literal["after-end", "jumps", "standstill", "timing"]

_EXCLUSIVE = (
    ("time_limit", "episode_end"),
    ("reward", "cost"),
    ("probability", "treatment_probability"),
)


class LogOptions(BaseModel):
    """The options of `read_samples`. A column is given by its name, or its position from 0.

    Parameters
    ----------
    layout
        How the rows are arranged, such as "decisions" or "d4rl". By default it is recognised.
    time_limit
        The steps after which an episode was cut off.
    episode_end
        Every episode ends "terminal", or every one "truncated".
    state, next_state, action, reward
        The columns of a transition.
    cost
        In place of `reward`, the column of an outcome to minimise.
    terminated, truncated, done, start
        The flags of a terminal state, a time limit, either of those, and an episode's first row.
    episode, environment
        The columns that identify them. An episode's id may be in several.
    step
        The column of step numbers, dates or times, which orders an episode's rows.
    gaps
        Where step numbers skip, "keep" joins the rows as uneven visits, and "drop" says that rows
        are missing.
    zeros
        Rows of zeros that end the log are steps to "keep", or a buffer's unfilled rows to "drop".
    weight
        The column that says how much each row counts.
    probability
        The behaviour's chance of the action taken, or of each action.
    treatment_probability
        With two actions, the behaviour's chance of the second, whichever was taken.
    legal, next_legal
        The masks of the actions that may be taken, or one flag that says if there was a choice.
    labels
        State columns whose cells are labels, even if they are numbers.
    fill
        What a blank or NA stands for in some columns, as in `{"lab": 0}`.
    ignore
        Columns to leave out.
    accept
        Oddities that are real: "after-end", "jumps", "standstill" or "timing".
    actions
        The labels of the actions, in order.
    time_axis
        Which axis is time, 0 or 1, in arrays that also have one for environments.
    delimiter, decimal, encoding
        How a text file separates cells, marks decimals, and is encoded.
    sheet
        The sheet of a workbook.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True
    )

    layout: Annotated[str, AfterValidator(str.lower)] | None = None
    time_limit: int | None = Field(default=None, ge=1, lt=2**62)
    episode_end: Literal["terminal", "truncated"] | None = None
    state: Columns = ()
    next_state: Columns = ()
    action: str | None = None
    reward: str | None = None
    cost: str | None = None
    terminated: Columns = ()
    truncated: Columns = ()
    done: str | None = None
    start: str | None = None
    episode: Columns = ()
    environment: str | None = None
    step: str | None = None
    gaps: Literal["keep", "drop"] | None = None
    zeros: Literal["keep", "drop"] | None = None
    weight: str | None = None
    probability: Columns = ()
    treatment_probability: str | None = None
    legal: Columns = ()
    next_legal: Columns = ()
    labels: Columns = ()
    fill: Annotated[tuple[tuple[str, str], ...], BeforeValidator(_pairs)] = ()
    ignore: Columns = ()
    accept: Annotated[tuple[Oddity, ...], BeforeValidator(_items)] = ()
    actions: Annotated[tuple[str, ...], BeforeValidator(_items)] = ()
    time_axis: int | None = Field(default=None, ge=0, le=1)
    delimiter: str | None = Field(default=None, pattern=r'^[^\w"\r\n]$')
    decimal: Literal[".", ","] | None = None
    encoding: str = "utf-8-sig"
    sheet: str | None = None

    @model_validator(mode="after")
    def _refuse_both(self) -> Self:
        for first, second in _EXCLUSIVE:
            if getattr(self, first) and getattr(self, second):
                raise ValueError(f"Give {option_name(first)} or {option_name(second)}, not both.")
        return self

    def adding(self, name: str, *items: str) -> str:
        """A remedy that adds `items` to an option's list, and keeps those that were given."""
        given = [x if isinstance(x, str) else "=".join(x) for x in getattr(self, name)]
        return option(name, [*given, *items])

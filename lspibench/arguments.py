"""Kinds of argument. Suites and Python calls are validated by the same annotations."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any, ParamSpec, TypeVar

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    validate_call,
)

from .errors import InputError, nearest

P = ParamSpec("P")
T = TypeVar("T")


def _listed(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray) else value


def _rows(value: Any) -> list[Any]:
    """A flat list stands for one column."""
    rows = [row if np.ndim(row) else [row] for row in value] if np.iterable(value) else value
    if not isinstance(rows, list) or len({len(row) for row in rows}) != 1 or not len(rows[0]):
        raise ValueError("must be one or more rows of equal length")
    return [_listed(row) for row in rows]


def _ordered(bounds: Sequence[tuple[float, float]]) -> Sequence[tuple[float, float]]:
    if any(low > high for low, high in bounds):
        raise ValueError("each pair must be (low, high)")
    return bounds


Count = Annotated[int, Field(ge=1)]
Whole = Annotated[int, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]
Points = Annotated[list[list[float]], BeforeValidator(_rows)]
Bounds = Annotated[list[tuple[float, float]], BeforeValidator(_rows), AfterValidator(_ordered)]


def checked(function: Callable[P, T]) -> Callable[P, T]:
    """Validate a call against the function's annotations, and raise `InputError`."""
    config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False, defer_build=True)
    validated = validate_call(config=config)(function)
    names = list(inspect.signature(function).parameters)

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return validated(*args, **kwargs)
        except ValidationError as error:
            first = error.errors()[0]
            name = first["loc"][0]
            name = names[min(name, len(names) - 1)] if isinstance(name, int) else name
            detail = f"{first['msg']}, not {first['input']!r:.60}."
            if first["type"].startswith("missing"):
                detail = "It must be given."
            elif name not in names:
                detail = f"There is no such argument. {nearest(name, names)}"
            raise InputError(f"{function.__name__}: {name}: {detail}") from None

    return call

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
    GetPydanticSchema,
    validate_call,
)

from .errors import InputError
from .validation import Location, explained

P = ParamSpec("P")
T = TypeVar("T")


def _listed(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray) else value


def _rows(value: Any) -> list[Any]:
    """A flat list stands for one column."""
    rows = value = _listed(value)
    if np.iterable(value):
        rows = [row if isinstance(row, list) or np.ndim(row) else [row] for row in value]
    if not isinstance(rows, list) or len({len(row) for row in rows}) != 1 or not len(rows[0]):
        raise ValueError("must be one or more rows of equal length")
    return [_listed(row) for row in rows]


def _ordered(bounds: Sequence[tuple[float, float]]) -> Sequence[tuple[float, float]]:
    if any(low > high for low, high in bounds):
        raise ValueError("each pair must be (low, high)")
    return bounds


# Typed for editors, and checked by the function itself, which can say more than a validator.
Unchecked = Annotated[T, GetPydanticSchema(lambda _, schema_of: schema_of(Any))]
Count = Annotated[int, Field(ge=1)]
Whole = Annotated[int, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]
Points = Annotated[list[list[float]], BeforeValidator(_rows)]
Bounds = Annotated[list[tuple[float, float]], BeforeValidator(_rows), AfterValidator(_ordered)]


def as_count(name: str, value: Any, least: int = 1) -> int:
    """A whole number from `least`, for a constructor that `checked` does not cover."""
    if not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} must be a whole number from {least}, not {value!r}.")
    return int(value)


def check_types(**arguments: tuple[object, type]) -> None:
    """Refuse an optional argument that is not of its class. Each is given as (value, class)."""
    for name, (value, kind) in arguments.items():
        if value is not None and not isinstance(value, kind):
            raise InputError(f"{name} must be of the class {kind.__name__}, not {value!r:.60}.")


def checked(function: Callable[P, T]) -> Callable[P, T]:
    """Validate a call against the function's annotations, and raise `InputError`."""
    config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False, defer_build=True)
    signature = inspect.signature(function)
    names = list(signature.parameters)

    # Only the arguments are validated here: an error from the function's own work must pass.
    @validate_call(config=config)
    @functools.wraps(function)
    def arguments(*args: Any, **kwargs: Any) -> Any:
        return args, kwargs

    def name(location: Location) -> str:
        """The argument at fault, which pydantic gives by its position if it was passed so."""
        key = location[0]
        if isinstance(key, int) and key >= len(names):
            return function.__name__
        return f"{function.__name__}: {names[key] if isinstance(key, int) else key}"

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        with explained(lambda _: names, name):
            valid, keywords = arguments(*args, **kwargs)
        return function(*valid, **keywords)

    # `help` would otherwise spell out every validator in the annotations.
    bare = [
        parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()
    ]
    vars(call)["__signature__"] = inspect.Signature(bare)
    return call

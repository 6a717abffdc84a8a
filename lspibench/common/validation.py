"""Validating arguments, tables and files, with messages that name the key and the remedy."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from .errors import InputError, nearest

Model = TypeVar("Model", bound=BaseModel)
Location = Sequence[str | int]
_UNKNOWN = ("extra_forbidden", "unexpected_keyword_argument")


def dotted(location: Location) -> str:
    """A key as a suite spells it. Pydantic's labels for the members of a union are left out."""
    keys = [key for key in location if not re.search(r"\[|^constrained-", str(key))]
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).lstrip(".")


def validate(
    model: type[Model], table: Any, context: Any = None, name: Callable[[Location], str] = dotted
) -> Model:
    """`table` as a `model`, or an `InputError` that lists its first few faults."""
    with explained(lambda location: _keys(model, location), name):
        return model.model_validate(table, context=context)


@contextmanager
def explained(
    keys_at: Callable[[Location], Iterable[str]] = lambda _: (),
    name: Callable[[Location], str] = dotted,
) -> Iterator[None]:
    """Turn pydantic's error into an `InputError`. `keys_at` gives the valid keys at a location."""
    try:
        yield
    except ValidationError as error:
        raise _input_error(error, keys_at, name) from None


def _input_error(
    error: ValidationError,
    keys_at: Callable[[Location], Iterable[str]],
    name: Callable[[Location], str],
) -> InputError:
    """The first few faults in words."""
    # A misspelt key also leaves one missing, and the misspelling is the cause.
    faults = sorted(error.errors(), key=lambda fault: fault["type"] not in _UNKNOWN)
    lines = [": ".join(filter(None, [name(f["loc"]), _explain(f, keys_at)])) for f in faults]
    return InputError("\n".join(list(dict.fromkeys(lines))[:3]))


def _explain(fault: ErrorDetails, keys_at: Callable[[Location], Iterable[str]]) -> str:
    match fault["type"]:
        case kind if kind in _UNKNOWN:
            choices = list(keys_at(fault["loc"][:-1]))
            return f"Unknown key. {nearest(str(fault['loc'][-1]), choices) if choices else ''}"
        case kind if kind.startswith("missing"):
            return "Missing."
        case "value_error":
            return str(fault["ctx"]["error"])
        case "literal_error" if values := re.findall("'(.*?)'", fault["ctx"]["expected"]):
            return f"Unknown value {fault['input']!r}. {nearest(str(fault['input']), values)}"
        case "model_type" | "dict_type":
            return f"Must be a table, not {fault['input']!r:.60}."
    return f"{fault['msg'].replace('Input should', 'Must')}, not {fault['input']!r:.60}."


def _keys(model: type[BaseModel], location: Location) -> set[str]:
    """The keys of the table at `location`."""
    models = [model]
    for key in location:
        if fields := [m.model_fields[str(key)] for m in models if key in m.model_fields]:
            models = [inner for field in fields for inner in _models(field.annotation)]
    return {field.alias or key for m in models for key, field in m.model_fields.items()}


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    for argument in get_args(annotation):
        yield from _models(argument)
    if hasattr(annotation, "model_fields"):
        yield annotation

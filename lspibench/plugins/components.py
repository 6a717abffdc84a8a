"""Tables of the form `{use = NAME, **keywords}`. A function's signature is their schema."""

import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np
from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import core_schema

from ..common.errors import InputError, nearest
from . import loading

Catalogue = Mapping[str, Callable[..., Any]]


@dataclass(frozen=True, eq=False)
class Component:
    """A function with its keyword arguments, defaults filled in. Calling the part calls it."""

    name: str
    function: Callable[..., Any]
    settings: Mapping[str, Any]
    built_in: bool = False

    def __call__(self, *args: Any, **more: Any) -> Any:
        return self.function(*args, **{**self.settings, **more})

    def table(self) -> dict[str, Any]:
        """The part as JSON data."""
        return as_json({"use": self.name, **self.settings})

    def __eq__(self, other: object) -> bool:
        same = isinstance(other, Component) and self.function == other.function
        return same and hash(self) == hash(other)

    def __hash__(self) -> int:
        return hash(json.dumps(self.table(), sort_keys=True))


@dataclass(frozen=True, eq=False)
class Use:
    """Validates a model's field as a part: `Annotated[Component, Use(catalogue)]`.

    The caller passes the first `supplied` parameters, and those in `filled` that are left out.
    """

    catalogue: Catalogue
    supplied: int = 0
    filled: tuple[str, ...] = ("bounds",)

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> core_schema.CoreSchema:
        return core_schema.with_info_plain_validator_function(
            lambda table, info: self.resolve(table, info.context or {}),
            serialization=core_schema.plain_serializer_function_ser_schema(as_json),
        )

    def resolve(self, table: Any, context: dict[str, Any]) -> Component:
        if isinstance(table, Component):
            return table
        if isinstance(table, int | float | list):
            raise InputError(f'Must be a table such as {{ use = "NAME" }}, not {table!r}.')
        if not isinstance(table, Mapping):
            named = isinstance(table, str | type | partial) or inspect.isroutine(table)
            if not named and not self.supplied:
                return Component(type(table).__name__, lambda: table, {})
            table = {"use": table}
        given = dict(table)
        use = given.pop("use", None)
        function = self._function(use, context)
        name = use if isinstance(use, str) else getattr(use, "__name__", type(use).__name__)
        built_in = isinstance(use, str) and use in self.catalogue
        return Component(name, function, self._settings(name, function, given, context), built_in)

    def _function(self, use: Any, context: dict[str, Any]) -> Callable[..., Any]:
        if use is None:
            raise InputError(f"'use' is missing. {nearest('', self.catalogue)}")
        function = use
        if isinstance(use, str) and use in self.catalogue:
            function = self.catalogue[use]
        elif isinstance(use, str) and ":" in use:
            function = loading.load(use, Path(context.get("folder", ".")), context.get("loaded"))
        elif isinstance(use, str):
            dotted = "." in use.strip(".")
            hint = f'Write "{use}:FUNCTION".' if dotted else nearest(use, self.catalogue)
            raise InputError(f"Unknown name '{use}'. {hint}")
        if not callable(function):
            raise InputError(f"'use' must name a function, but {use!r} is not one.")
        return function

    def _settings(
        self, name: str, function: Callable[..., Any], given: dict[str, Any], context: Any
    ) -> dict[str, Any]:
        known = keywords(function, self.supplied)
        takes_any = inspect.getfullargspec(function).varkw is not None
        for key in given:
            if key not in known and not takes_any:
                hint = nearest(key, known) if known else "It has no settings."
                raise InputError(f"{name} has no setting '{key}'. {hint}")
        settings = dict(given)
        for key, parameter in known.items():
            if key in given:
                try:
                    adapter = _adapter(function, key)
                    settings[key] = adapter.validate_python(given[key], context=context)
                except ValidationError as error:
                    raise _under(key, error) from None
            elif parameter.default is not parameter.empty:
                settings[key] = parameter.default
            elif key not in self.filled:
                raise InputError(f"{name} needs the setting '{key}'.")
        return {key: settings[key] for key in (*known, *given) if key in settings}


def resolve(
    table: Any, catalogue: Catalogue, folder: Path | str = ".", supplied: int = 0
) -> Component:
    """Validate one table outside a model."""
    return Use(catalogue, supplied).resolve(table, {"folder": folder})


def keywords(function: Callable[..., Any], supplied: int = 0) -> dict[str, inspect.Parameter]:
    """The parameters that a suite can set."""
    parameters = list(inspect.signature(function).parameters.values())[supplied:]
    return {p.name: p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}


def as_json(value: Any) -> Any:
    """`value` as JSON data. An object that has no such form is named with its fingerprint."""
    if isinstance(value, Component):
        return value.table()
    if isinstance(value, np.ndarray | np.generic):
        return as_json(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [as_json(item) for item in value]
    if isinstance(value, Path) or (isinstance(value, float) and not np.isfinite(value)):
        return str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    from .fingerprint import fingerprint

    return f"{getattr(value, '__name__', type(value).__name__)} {fingerprint(value)}"


def _adapter(function: Callable[..., Any], key: str) -> TypeAdapter[Any]:
    """The validator of one parameter. Types that a suite cannot spell are the function's affair."""
    try:
        annotation = get_type_hints(function, include_extras=True).get(key, Any)
        return TypeAdapter(annotation, config=ConfigDict(allow_inf_nan=False))
    except (NameError, TypeError, PydanticUserError):
        return TypeAdapter(Any)


def _under(key: str, error: ValidationError) -> ValidationError:
    """The same errors, one level further down the suite."""
    lines: Any = [{**line, "loc": (key, *line["loc"])} for line in error.errors()]
    return ValidationError.from_exception_data(error.title, lines)

"""Tables of the form `{use = NAME, **keywords}`. A function's signature is their schema."""

import inspect
import json
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np
from pydantic import ConfigDict, PydanticUserError, TypeAdapter
from pydantic_core import core_schema

from ..common.errors import InputError, closest, nearest
from ..common.validation import explained
from . import loading
from .fingerprint import fingerprint

Catalogue = Mapping[str, Callable[..., Any]]
_SLIP = 0.87  # How alike two names are when one letter of eight is wrong.


@dataclass(frozen=True, eq=False)
class Component:
    """A function with its keyword arguments, defaults filled in. Calling it calls the function."""

    name: str
    function: Callable[..., Any]
    settings: Mapping[str, Any]
    built_in: bool = False

    def __call__(self, *args: Any, **more: Any) -> Any:
        return self.function(*args, **{**self.settings, **more})

    def table(self) -> dict[str, Any]:
        """The component as JSON data."""
        return as_json({"use": self.name, **self.settings})

    def __eq__(self, other: object) -> bool:
        same = isinstance(other, Component) and self.function == other.function
        return same and hash(self) == hash(other)

    def __hash__(self) -> int:
        return hash(json.dumps(self.table(), sort_keys=True))


@dataclass(frozen=True, eq=False)
class Use:
    """Validates a model's field as a component: `Annotated[Component, Use(catalogue)]`.

    A suite does not set the function's first `supplied` parameters, such as a learner's samples,
    because the study passes them. It may leave out those named in `filled`, which the study then
    fills in.
    """

    catalogue: Catalogue
    supplied: int = 0
    filled: tuple[str, ...] = ("bounds",)

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> core_schema.CoreSchema:
        return core_schema.with_info_plain_validator_function(
            lambda table, info: self._component(table, info.context or {}),
            serialization=core_schema.plain_serializer_function_ser_schema(as_json),
        )

    def resolve(self, table: Any, context: dict[str, Any]) -> Component:
        """Validate one table outside a model."""
        with explained():
            return self._component(table, context)

    def _component(self, table: Any, context: dict[str, Any]) -> Component:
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
        if "use" not in given:
            misspelt = closest("use", map(str, given))
            hint = f"Is '{misspelt}' meant to be it?" if misspelt else nearest("", self.catalogue)
            raise InputError(f"'use' is missing. {hint}")
        use = given.pop("use")
        function = self._function(use, context)
        name = use if isinstance(use, str) else getattr(use, "__name__", type(use).__name__)
        built_in = isinstance(use, str) and use in self.catalogue
        return Component(name, function, self._settings(name, function, given, context), built_in)

    def supplied_to(self, function: Callable[..., Any], given: Mapping[str, Any]) -> int:
        """How many arguments the caller passes to this function, which has these settings."""
        return self.supplied

    def _function(self, use: Any, context: dict[str, Any]) -> Callable[..., Any]:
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
        known = keywords(function, self.supplied_to(function, given))
        _check_keys(name, function, known, given)
        settings = dict(given)
        for key, parameter in known.items():
            if key in given:
                validator = _validator(function, key)
                settings |= validator.validate_python({key: given[key]}, context=context)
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
    if isinstance(value, np.ndarray | np.generic):
        return as_json(value.tolist())
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, list | tuple | range):
        return [as_json(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, Component):
        return value.table()
    if isinstance(value, Path):
        return str(value)
    return f"{getattr(value, '__name__', type(value).__name__)} {fingerprint(value)}"


def _check_keys(
    name: str,
    function: Callable[..., Any],
    known: dict[str, inspect.Parameter],
    given: Collection[str],
) -> None:
    """Refuse a key that `function` does not take.

    A function with `**keywords` takes any key, and would silently swallow a misspelt one. So a key
    is also refused if it is close to the name of a parameter that was left out.
    """
    parameters = inspect.signature(function).parameters.values()
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    of_decorator = inspect.getfullargspec(function).kwonlyargs
    left_out = [key for key in known if key not in given]
    needed = [key for key in left_out if known[key].default is inspect.Parameter.empty]
    for key in given:
        if key in known or key in of_decorator:
            continue
        meant = closest(key, needed)
        if not any(letter.isdigit() for letter in key):  # `weight2` is no slip for `weight1`.
            meant = meant or closest(key, left_out, _SLIP)
        if meant or not takes_any:
            choices = [meant] if meant and takes_any else list(known)
            hint = nearest(key, choices) if known else "It has no settings."
            raise InputError(f"{name} has no setting '{key}'. {hint}")


def _validator(function: Callable[..., Any], key: str) -> TypeAdapter[Any]:
    """Validates `{key: value}`, so that an error has the key in its location.

    Types that a suite cannot spell are left for the function to check.
    """
    try:
        annotation = get_type_hints(function, include_extras=True).get(key, Any)
        return TypeAdapter(dict[str, annotation], config=ConfigDict(allow_inf_nan=False))  # type: ignore[valid-type]
    except (NameError, TypeError, PydanticUserError):
        return TypeAdapter(Any)

"""Finding a suite, reading it, and laying one of its tables over another."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..common import limits
from ..common.errors import InputError, blaming, nearest
from .paths import relocated


def shipped() -> dict[str, Path]:
    """The shipped suites, which are inside the package in a wheel and beside it in a checkout."""
    package = Path(__file__).parents[1]
    folder = package / "suites" if (package / "suites").is_dir() else package.parent / "suites"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def find(source: str | Path, folder: Path = Path()) -> Path:
    """The file that `source` names, as a path from `folder` or as the name of a shipped suite."""
    path, suites = folder / source, shipped()
    if path.is_file():
        return path
    if str(source) in suites:
        return suites[str(source)]
    choices = [*suites, *map(str, path.parent.glob("*.toml"))]
    raise InputError(f"No such suite file. {nearest(str(source), choices) if choices else ''}")


def read(path: Path) -> dict[str, Any]:
    try:
        limits.check(path.stat().st_size, limits.SUITE_BYTES, "bytes", "Is this file a suite?")
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read it: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError("It is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"It is not valid TOML: {error}.") from None


def extended(table: Mapping[str, Any], folder: Path, seen: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A suite's `table` laid over that of the suite that it `extends`, if any.

    `seen` has the files that have led here.
    """
    own = {key: value for key, value in table.items() if key != "extends"}
    if (name := table.get("extends")) is None:
        return own
    if not isinstance(name, str | Path):
        raise InputError(f"extends: Must be the name or the path of a suite, not {name!r:.60}.")
    with blaming(f"extends: {name}"):
        path = find(name, folder).resolve()
        if path in seen:
            raise InputError("That suite extends this one in turn.")
        base = extended(read(path), path.parent, (*seen, path))
    return merge(relocated(base, path.parent, folder), own)


def assignment(text: str) -> tuple[str, Any]:
    """Split `KEY=VALUE`. A value that is not valid TOML is text, so text needs no quotes."""
    key, equals, value = (piece.strip() for piece in text.partition("="))
    if not key or not equals:
        raise InputError(f"'{text}' must be KEY=VALUE, such as evaluation.rollouts=16.")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value


def nest(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Values by dotted path, as tables within tables."""
    table: dict[str, Any] = {}
    for path, value in settings.items():
        for key in reversed(path.split(".")):
            value = {key.strip("\"'"): value}
        table = merge(table, value)
    return table


def flatten(table: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `nest`."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, Mapping):
            flat |= {f"{key}.{path}": item for path, item in flatten(value).items()}
        else:
            flat[key] = value
    return flat


def merge(base: Any, over: Any) -> Any:
    """`base` with the keys of `over` in place of its own, at any depth.

    A table that changes `use` replaces the old table, since another function has other settings.
    """
    if isinstance(over, Mapping) and (isinstance(base, str) or callable(base)):
        base = {"use": base}
    if not (isinstance(base, Mapping) and isinstance(over, Mapping)):
        return over
    if "use" in base and "use" in over and base["use"] != over["use"]:
        return over
    return {**base, **{key: merge(base.get(key), value) for key, value in over.items()}}

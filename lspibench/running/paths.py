"""Paths in settings that were written elsewhere: in an extended suite, or on the command line."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..common.files import relative
from ..studies.policies import names_a_file

_PLUG_IN = re.compile(r"(.+\.py)(:\w+)")
_PATH_KEYS = ("log", "inputs")
_POLICY_KEYS = ("policy", "behaviour", "target")
_TEXT_KEYS = ("title", "description", "report", "claims")


def relocated(table: Mapping[str, Any], origin: Path, folder: Path) -> dict[str, Any]:
    """A suite's `table`, whose paths are relative to `origin`, with paths relative to `folder`.

    A plug-in's own settings are left alone, since only the plug-in knows which of them are paths.
    """

    def path(text: str) -> str:
        return text if os.path.isabs(text) else relative(origin / text, folder)

    def moved(value: Any, key: str, settings: bool = False) -> Any:
        """`settings` says that the value is among a function's own keywords."""
        if isinstance(value, Mapping):
            return {
                name: moved(item, key, settings)
                if name == "use"
                else moved(item, str(name).rpartition(".")[2], settings or "use" in value)
                for name, item in value.items()
            }
        if isinstance(value, list):
            return [moved(item, key, settings) for item in value]
        if not isinstance(value, str):
            return value
        if plug_in := _PLUG_IN.fullmatch(value):
            return path(plug_in[1]) + plug_in[2]
        is_file = key in _PATH_KEYS or (key in _POLICY_KEYS and names_a_file(value, origin))
        return path(value) if is_file and not settings and not value.startswith("$") else value

    if origin == folder:
        return dict(table)
    return {key: v if key in _TEXT_KEYS else moved(v, key) for key, v in table.items()}

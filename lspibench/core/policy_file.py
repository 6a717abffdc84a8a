"""A policy as versioned JSON. Loading one runs no code from it."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from .. import bases
from ..common import limits
from ..common.errors import InputError
from ..common.files import write_atomically
from ..plugins.components import as_json
from ..plugins.signature import check_signature, sign
from .basis import Basis
from .policy import Policy, Status

FORMAT = 1


class _Stored(BaseModel):
    """The file, in the order of its keys."""

    model_config = ConfigDict(allow_inf_nan=False)

    format: int
    basis: dict[str, Any]
    state_names: list[str]
    action_labels: list[Any]
    allowed: list[bool]
    discount: float | None
    status: Status | None
    rank: int | None
    weights: list[list[float]]


_FACTS = [name for name in _Stored.model_fields if name not in ("format", "basis")]


def save_policy(policy: Policy, path: str | PathLike[str]) -> None:
    """Write a policy, or leave the file as it was. Its `history` is not kept."""
    basis = policy.basis.recipe or sign(policy.basis.features, policy.basis.size)
    stored = {"format": FORMAT, "basis": basis} | {name: getattr(policy, name) for name in _FACTS}
    lines = [f" {json.dumps(key)}: {json.dumps(as_json(value))}" for key, value in stored.items()]
    try:
        write_atomically(Path(path), "{\n" + ",\n".join(lines) + "\n}\n")
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None


def load_policy(path: str | PathLike[str], basis: Basis | None = None) -> Policy:
    """Read a policy. `basis` is used only if the file names a plug-in, and must be that one."""
    try:
        limits.check(Path(path).stat().st_size, limits.POLICY_BYTES, "bytes", "It is no policy.")
        content = json.loads(Path(path).read_bytes())
        version = content.get("format") if isinstance(content, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise InputError(
                f"it has format {version}, and this release reads up to {FORMAT}. "
                "Upgrade lspibench."
            )
        stored = _Stored.model_validate(content)
        facts = {name: getattr(stored, name) for name in _FACTS}
        return Policy(_basis(stored.basis, basis), **facts)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"])) or "its top level"
        raise InputError(f"{path} is not a policy file: {key}: {first['msg']}.") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not a policy file: {error}.") from None


def _basis(stored: dict[str, Any], given: Basis | None) -> Basis:
    if "plug_in" not in stored:
        return bases.from_recipe(stored)
    name = stored["plug_in"]
    if not isinstance(given, Basis):
        raise InputError(
            f"its basis is the plug-in {name!r}, and a policy file holds no code. "
            "Pass that lb.Basis again: lb.load_policy(path, basis)."
        )
    check_signature(stored, given.features, given.size)
    return given

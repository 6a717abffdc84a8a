"""A policy as versioned JSON. It holds no code.

Format 2 added `iterations` and `state_labels`, and a plug-in basis's `form`. A file of format 1
reads as one that has none of them.

Format 3 knows a plug-in basis by its features in some stored states. The earlier formats have
hashes of its code instead, which are not checked: only its name and its size are. It also says
which log the policy was learnt from, and which part of the weights is an `anchor`.
"""

import json
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from ..bases.basis import Basis
from ..common import limits
from ..common.errors import InputError, blaming
from ..common.files import check_format, write_atomically
from ..common.validation import validate
from ..core.forms import Form
from ..plugins.components import as_json
from ..plugins.origin import Origin, origin_of
from ..plugins.probes import Probes, probe
from .provenance import Provenance

FORMAT = 3
Status = Literal["converged", "cycling", "capped", "diverged", "unsolved"]


class StoredPolicy(BaseModel):
    """The file, in the order of its keys. All but the first three are a `Policy`'s arguments."""

    model_config = ConfigDict(allow_inf_nan=False)

    format: int
    basis: dict[str, Any]
    form: Form | None = None
    state_names: list[str]
    state_labels: list[list[str]] = []
    action_labels: list[Any]
    allowed: list[bool]
    discount: float | None
    status: Status | None
    iterations: int | None = None
    rank: int | None
    learnt_from: Provenance | None = None
    anchor: list[list[float]] | None = None
    weights: list[list[float]]

    @property
    def has_plug_in(self) -> bool:
        return "plug_in" in self.basis

    @property
    def has_probes(self) -> bool:
        """Whether the features of its plug-in basis can be checked."""
        return self.basis.get("probes") is not None

    def facts(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _FACTS}

    def checked(self, given: Basis | None) -> Basis:
        """`given`, if it is the plug-in basis that the policy was saved with."""
        if not isinstance(given, Basis):
            raise InputError(
                f"its basis is the plug-in {self.basis['plug_in']!r}, and a policy file holds no "
                "code. Pass that lb.Basis again: lb.load_policy(path, basis)."
            )
        basis, name = replace(given, form=self.form) if self.form else given, self.basis["plug_in"]
        if self.has_probes:
            with blaming("It is not a policy file: basis.probes"):
                probes = validate(Probes, self.basis["probes"])
            same = probes.match(basis)
        else:
            # Joined bases are named after a function of this package, which may be renamed.
            joined = origin_of(given.features) is Origin.LSPIBENCH
            same = not given.recipe and (joined or _name(given) == name)
        if not same:
            raise InputError(
                f"it was saved with other code or settings of the basis {name!r}. If you mean to "
                "use this one, make lb.Policy(basis, weights) with the file's weights."
            )
        return basis


_FACTS = list(StoredPolicy.model_fields)[3:]


def header(policy: Any) -> dict[str, Any]:
    """All that a linear policy's file holds but its weights, as JSON data."""
    basis = policy.basis
    described = {"basis": basis.recipe or _plug_in(policy), "form": basis.form}
    facts = {name: getattr(policy, name) for name in _FACTS if name != "weights"}
    if known := facts.pop("learnt_from"):
        facts["learnt_from"] = known.model_dump()
    if policy.anchor is None:
        del facts["anchor"]
    return as_json({"format": FORMAT} | described | facts)


def _plug_in(policy: Any) -> dict[str, Any]:
    probes = probe(policy.basis, len(policy.state_names) or policy.basis.dimension)
    return {"plug_in": _name(policy.basis), "probes": probes and dict(probes)}


def _name(basis: Basis) -> str:
    """The name of a plug-in's function, or of the factory in which that is defined."""
    return str(getattr(basis.features, "__qualname__", "basis")).partition(".<locals>")[0]


def write_policy(content: dict[str, Any], weights: np.ndarray, path: str | PathLike[str]) -> None:
    """Write a `header` and weights, or leave the file as it was."""
    stored = content | {"weights": weights.tolist()}
    lines = [f" {json.dumps(key)}: {json.dumps(value)}" for key, value in stored.items()]
    try:
        write_atomically(_as_path(path), "{\n" + ",\n".join(lines) + "\n}\n")
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None


def read_policy(path: str | PathLike[str]) -> StoredPolicy:
    file = _as_path(path)
    with blaming(str(path)):
        try:
            limits.check(file.stat().st_size, limits.POLICY_BYTES, "bytes", "It is no policy.")
            text = file.read_bytes()
        except OSError as error:
            raise InputError(f"It cannot be read: {error.strerror}.") from None
        try:
            content = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"It is not a policy file: {error}.") from None
        return parse_policy(content)


def parse_policy(content: Any) -> StoredPolicy:
    check_format(content, FORMAT)
    with blaming("It is not a policy file"):
        return validate(StoredPolicy, content)


def _as_path(path: str | PathLike[str]) -> Path:
    if not isinstance(path, str | PathLike) or not Path(path).name:
        raise InputError(f"path must name a file, not {path!r:.60}.")
    return Path(path)

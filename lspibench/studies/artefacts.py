"""What a control cell stores beside its row, so that its policy and samples can be exported."""

import json
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..bases.basis import Basis
from ..core.samples import Samples
from ..policies.policy import Policy
from ..policies.policy_file import header

Arrays = Mapping[str, np.ndarray]


def of_policy(policy: Any, basis: Basis | None) -> dict[str, np.ndarray]:
    """`policy` has the text of a policy file without its `weights`, or says why there is none."""
    arrays = {"policy": np.frombuffer(json.dumps(describe(policy, basis)).encode(), np.uint8)}
    return arrays | ({"weights": policy.weights} if isinstance(policy, Policy) else {})


def policy_content(arrays: Arrays) -> dict[str, Any] | None:
    """What `of_policy` stored. A run directory of the first release has only the weights."""
    return json.loads(arrays["policy"].tobytes()) if "policy" in arrays else None


def has_unchecked_basis(arrays: Arrays) -> bool:
    """Whether a plug-in basis was stored without features to check it by, as in formats 1 and 2."""
    basis = (policy_content(arrays) or {}).get("basis", {})
    return "plug_in" in basis and not basis.get("probes")


def of_samples(samples: Samples) -> dict[str, np.ndarray]:
    """A checksum of the transitions, by which they are known when they are drawn again."""
    checksum = 0
    for name in ("states", "actions", "rewards", "next_states", "terminated"):
        checksum = zlib.crc32(getattr(samples, name).data, checksum)
    return {"samples": np.array([len(samples), checksum])}


def describe(policy: Any, basis: Basis | None) -> dict[str, Any]:
    """A policy file's header, or a `refusal` if no file could give the policy back.

    `basis` is the suite's, which a user can make again for `load_policy`.
    """
    if not isinstance(policy, Policy) or not policy.is_linear:
        name = getattr(policy, "__name__", type(policy).__name__)
        return {"refusal": f"it is `{name}`, and a policy file holds only a basis and its weights"}
    if not policy.basis.recipe and (basis is None or policy.basis.features is not basis.features):
        return {"refusal": "its basis is not the suite's, so it could not be passed to load_policy"}
    return header(policy)

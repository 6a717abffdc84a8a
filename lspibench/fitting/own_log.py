"""The value of a policy on the log that it was learnt from.

There it looks too good, since it took the actions that were lucky. Only `fit` can correct for that,
by learning again without each part of the log. So the policy keeps the value that `fit` found.
"""

import hashlib
from dataclasses import replace

import numpy as np
from pydantic import TypeAdapter

from ..common.errors import InputError
from ..common.validation import explained
from ..core.samples import Samples
from ..policies.policy import FitRecord, Policy
from ..policies.provenance import Provenance, row_hashes
from .comparison import Improvement


def remembering(policy: Policy, samples: Samples, found: Improvement) -> Policy:
    """`policy`, with its log's hashes and the value that was `found` for it."""
    values = {
        "weights": _digest(policy),
        "log": _exact_digest(samples),
        "comparison": TypeAdapter(Improvement).dump_python(found, mode="json"),
    }
    return replace(policy, learnt_from=Provenance.of(samples).model_copy(update={"values": values}))


def recalled(
    policy: object, samples: Samples, meaning: str, is_default: bool
) -> Improvement | None:
    """What `fit` found, if `policy` was learnt from `samples`. Any other question is refused."""
    if not isinstance(policy, FitRecord) or not (known := policy.learnt_from):
        return None
    if not known.overlaps(samples):
        return None
    remedy = "Value it by episodes that it was not learnt from, or let `fit` learn and value it."
    is_unchanged = isinstance(policy, Policy) and known.values.get("weights") == _digest(policy)
    if is_unchanged and known.values.get("log") == _exact_digest(samples):
        with explained():
            found = TypeAdapter(Improvement).validate_python(known.values.get("comparison"))
        if is_default and found.meaning == meaning:
            return found
        remedy += (
            f" On this log only the value that fit found is honest, the {found.meaning}: ask for "
            "that with the default method and no other policy, or fit again."
        )
    raise InputError(
        f"The policy was learnt from rows of this log, and looks too good there. {remedy}"
    )


def _digest(policy: Policy) -> str:
    return hashlib.sha256((policy.weights + 0.0).astype("<f8").tobytes()).hexdigest()[:16]


def _exact_digest(samples: Samples) -> str:
    """A hash of the rows in any order, with their ends and weights, on which the value depends."""
    rows = row_hashes(samples)
    factors = samples.counts().view(np.uint64) + (1 + samples.terminated).astype(np.uint64)
    return f"{(rows * factors).sum():x}"

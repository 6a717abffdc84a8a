"""Exporting a policy that was stored without the features of its plug-in basis.

Policy formats 1 and 2 have nothing by which to tell that the basis has been edited since the run.
So if any file of the run has changed, the policy is scored again with today's basis.
"""

from typing import Any

from ..common.errors import InputError
from . import artefacts
from .recovery import Recovery


def has_unchecked_basis(arrays: artefacts.Arrays) -> bool:
    basis = (artefacts.policy_content(arrays) or {}).get("basis", {})
    return "plug_in" in basis and not basis.get("probes")


class Rescored(Recovery):
    """A stored cell whose policy is given out only if it still scores as it did."""

    def policy(self) -> Any:
        policy = super().policy()
        if not self._scores_as_stored(policy):
            raise InputError(
                "A plug-in has changed since the run, and the stored policy no longer gives its "
                "results. Put back the files that it was run with."
            )
        return policy

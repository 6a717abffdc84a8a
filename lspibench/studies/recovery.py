"""Getting a control cell's policy and samples back from what it stored."""

import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np

from ..common.errors import InputError, blaming
from ..core.environment import Environment
from ..core.policy import Policy
from ..core.policy_file import parse_policy, write_policy
from ..core.samples import Samples
from ..policies import restore
from . import artefacts
from .control import Control, Trained
from .study import Cell, Row

_CHANGED = "lspibench, a library, a plug-in or a log has changed since the run"


@dataclass(frozen=True)
class Recovery:
    """A stored cell. `rebuild` gives its study as that is today, which may not be as it was.

    So nothing that is computed again is given out, unless it agrees with what was stored.
    """

    cell: Cell
    row: Row
    arrays: artefacts.Arrays
    rebuild: Callable[[], Control]

    def policy(self) -> Any:
        content = artefacts.policy_content(self.arrays)
        if content is None:
            return self._from_weights_alone()
        if "refusal" not in content:
            stored = parse_policy(content | {"weights": self.arrays["weights"].tolist()})
            with blaming("The stored policy"):
                return restore(stored, self._study.build()[1] if stored.has_plug_in else None)
        if not self._scores_as_stored(self._fit.policy):
            raise InputError(
                f"The policy was not stored, because {content['refusal']}. Made again, it scores "
                f"differently: it is random, or {_CHANGED}."
            )
        return self._fit.policy

    def save_policy(self, path: str | PathLike[str]) -> None:
        content = artefacts.policy_content(self.arrays)
        if content is None:
            content = artefacts.describe(self._from_weights_alone(), self._fit.basis)
        if "refusal" in content:
            raise InputError(f"The policy cannot be written to a file: {content['refusal']}.")
        write_policy(content, self.arrays["weights"], path)

    def samples(self) -> Samples:
        if "samples" not in self.row:
            raise InputError("This series is a baseline, so it has no samples.")
        if self._study.sampling.rounds:  # They depend on the policies of the earlier rounds.
            samples = self._fit.samples
            assert samples is not None
        else:
            samples = self._study.samples(self._study.build()[0], self.cell)
        if "samples" in self.arrays:
            same = (artefacts.of_samples(samples)["samples"] == self.arrays["samples"]).all()
        else:
            same = len(samples) == self.row["samples"] and self._learns_the_same
        if not same:
            raise InputError(f"The samples cannot be drawn again identically: {_CHANGED}.")
        return samples

    def _from_weights_alone(self) -> Policy:
        """The first release stored no basis, so the fit is repeated to find it."""
        weights, fit, study = self.arrays["weights"], self._fit, self._study
        if self._learns_the_same:
            return replace(fit.policy, weights=weights)
        refusal = InputError(
            "Only the weights of this policy were stored, and they no longer give its scores: "
            f"{_CHANGED}. Put back the files that it was run with."
        )
        if not isinstance(fit.policy, Policy) or fit.policy.weights.shape != weights.shape:
            raise refusal
        status, rank = self.row["status"], self.row["rank"]
        facts: dict[str, Any] = {
            "iterations": self.row["iterations"],
            "status": None if status == "unreported" else status,
            "rank": None if np.isnan(rank) else rank,
        }
        allowed = fit.policy.allowed | weights.any(axis=1)
        policy = replace(fit.policy, weights=weights, allowed=allowed, history=(), **facts)
        parts = [part for part in (study.domain, study.basis, study.learner) if part]
        if all(part.built_in for part in parts) and not study.sampling.log:
            return policy
        if isinstance(fit.domain, Environment):
            # That release seeded Gymnasium otherwise, so no score of it can be repeated.
            logging.getLogger("lspibench").warning(
                "Only the weights of this policy were stored. Its basis is the suite's of today."
            )
        elif not self._scores_as_stored(policy):
            raise refusal
        return policy

    def _scores_as_stored(self, policy: Any) -> bool:
        scores = self._study.score(self._fit.domain, policy, self._last_round[1])
        now, then = np.array([(scores[k], self.row[k]) for k in scores if k in self.row]).T
        return bool(np.allclose(now, then, rtol=1e-6, atol=1e-12, equal_nan=True))

    @cached_property
    def _learns_the_same(self) -> bool:
        stored, policy = self.arrays["weights"], self._fit.policy
        if not isinstance(policy, Policy) or policy.weights.shape != stored.shape:
            return False
        return bool(np.abs(policy.weights - stored).max() <= 1e-6 * np.abs(stored).max())

    @cached_property
    def _study(self) -> Control:
        return self.rebuild()

    @cached_property
    def _last_round(self) -> tuple[Trained, Cell, int]:
        return deque(self._study.rounds(self._study.fit(self.cell), self.cell), maxlen=1)[0]

    @property
    def _fit(self) -> Trained:
        return self._last_round[0]

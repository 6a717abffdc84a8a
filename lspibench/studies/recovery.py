"""Getting a control cell's policy and samples back from what it stored."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np

from ..bases.basis import Basis
from ..common.compiling import compiling
from ..common.errors import InputError, blaming
from ..core.samples import Samples
from ..core.simulator import Environment
from ..learners import lspi
from ..policies import restore
from ..policies.policy import Policy
from ..policies.policy_file import parse_policy, write_policy
from . import artefacts, first_release, policies
from .control import Control, Trained
from .study import Cell, Row

_CHANGED = "lspibench, a library, a plug-in or a log has changed since the run"
_ROUNDING = 1e-2  # The most by which rounding could move the weights of an ill-conditioned fit.


@dataclass(frozen=True)
class Recovery:
    """A stored cell, from which its policy and samples are recovered.

    `rebuild` makes the cell's study from today's code and files, which may have changed since the
    run. So whatever is computed again is returned only if it agrees with what was stored.
    """

    cell: Cell
    row: Row
    arrays: artefacts.Arrays
    rebuild: Callable[[], Control]
    compiled: bool = True  # As in the run, since plain Python rounds differently.
    rescore: bool = False  # Only the policy's scores can show that its basis is unchanged.

    def policy(self) -> Any:
        content = artefacts.policy_content(self.arrays)
        if content is None:
            return self._from_weights_alone()
        if "refusal" not in content:
            stored = parse_policy(content | {"weights": self.arrays["weights"].tolist()})
            with blaming("The stored policy"):
                policy = restore(stored, self._basis if stored.has_plug_in else None)
            if self.rescore and not self._scores_as_stored(policy):
                raise InputError(
                    "A plug-in has changed since the run, and the stored policy no longer gives "
                    "its results. Put back the files that it was run with."
                )
            return policy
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
        # Both cases need the fit: a later round's samples depend on the policies before it, and
        # the first release stored no checksum, so its samples are checked by what they learn.
        if self._study.sampling.rounds or "samples" not in self.arrays:
            samples = self._fit.samples
            assert samples is not None
        else:
            with compiling(self.compiled):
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
            "Only the weights of this policy were stored, and they no longer give its results: "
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
        # Equal scores are weak evidence that a plug-in basis is unchanged, since a poor policy
        # scores alike under many bases. If LSPI converged at full rank, every release finds the
        # same weights, so other weights prove that the basis has changed.
        regular = status == "converged" and rank == weights.size
        if study.learner and study.learner.function is lspi and regular and self._gap > _ROUNDING:
            raise refusal
        if not self._scores_as_stored(policy):
            raise refusal
        # The scores count as evidence only if negating or rotating the features would change them.
        mixed = (-weights, np.roll(weights, 1, axis=1), np.roll(weights, -1, axis=1))
        others = [replace(policy, weights=other) for other in mixed if (other != weights).any()]
        if any(map(self._scores_as_stored, others)):
            raise InputError(
                "Only the weights of this policy were stored, and nothing shows that its basis is "
                "unchanged: a new fit gives other weights, and other policies score just as it "
                "does. Run the suite again."
            )
        return policy

    def _scores_as_stored(self, policy: Any) -> bool:
        with compiling(self.compiled):
            scores = self._study.score(self._fit.domain, policy, self._last_round[1])
        now, then = np.array([(scores[k], self.row[k]) for k in scores if k in self.row]).T
        return bool(np.allclose(now, then, rtol=1e-6, atol=1e-12, equal_nan=True))

    @property
    def _learns_the_same(self) -> bool:
        return self._gap <= 1e-6

    @cached_property
    def _gap(self) -> float:
        """How far the weights of a new fit are from the stored ones, relative to the largest."""
        stored, policy = self.arrays["weights"], self._fit.policy
        if not isinstance(policy, Policy) or policy.weights.shape != stored.shape:
            return np.inf
        return float(np.abs(policy.weights - stored).max() / (np.abs(stored).max() or 1.0))

    @property
    def _basis(self) -> Basis | None:
        """The suite's basis. One that is made from the samples must be made again."""
        return self._study.build()[1] or self._fit.basis

    @cached_property
    def _study(self) -> Control:
        return self.rebuild()

    @cached_property
    def _last_round(self) -> tuple[Trained, Cell, int]:
        with compiling(self.compiled):
            return deque(self._study.rounds(self._first_round(), self.cell), maxlen=1)[0]

    def _first_round(self) -> Trained:
        study, cell = self._study, self.cell
        domain, basis = study.build()
        if "policy" in self.arrays or not isinstance(domain, Environment):
            return study.fit(cell)
        assert study.learner is not None  # The first release had no baselines.
        domain = first_release.environment(domain)
        if study.sampling.log:
            samples = study.samples(domain, cell)
        else:
            samples = first_release.samples(domain, study.sampling, cell)
        return Trained(domain, basis, samples, *policies.learn(study.learner, samples, basis, cell))

    @property
    def _fit(self) -> Trained:
        return self._last_round[0]

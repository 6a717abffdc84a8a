"""Ways to learn a policy from a log: what the user asked for, and the records of a search."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .. import learners
from ..bases.basis import Basis
from ..common.errors import InputError
from ..core.samples import Samples
from ..plugins.components import Component, Use, keywords
from ..policies.policy import Policy, learn
from .comparison import Improvement
from .target import Target

IMITATION = "imitation of the log"

Progress = Callable[[str], None]


@dataclass(frozen=True)
class Learner:
    """A learner with the settings that the user `fixed`, and those that `fit` has `filled` in."""

    part: Component
    fixed: tuple[str, ...]
    filled: Mapping[str, Any]

    @classmethod
    def of(cls, given: Any) -> Self:
        """From a name, a function, or a table whose `use` defaults to lspi."""
        table = {"use": "lspi", **given} if isinstance(given, Mapping) else {"use": given}
        if table["use"] in ("lspi_ard", learners.lspi_ard):
            raise InputError("fit runs lspi_ard by itself on a noisy log. Leave out the learner.")
        part = Use(learners.CATALOGUE, supplied=2, filled=("discount", "seed")).resolve(table, {})
        if "discount" in table:
            raise InputError("Give the discount to fit itself (--discount), not to its learner.")
        return cls(part, tuple(key for key in table if key != "use"), {})

    def fill(self, **settings: Any) -> Self:
        """The learner with those of `settings` that it takes and that the user left open."""
        left_open = keywords(self.part.function, 2).keys() - self.fixed
        more = {key: value for key, value in settings.items() if key in left_open}
        return replace(self, filled={**self.filled, **more})

    def __call__(self, samples: Samples, basis: Basis) -> Policy:
        return learn(self.part, "The learner", samples, basis, **self.filled)

    def __str__(self) -> str:
        shown = {**{key: self.part.settings[key] for key in self.fixed}, **self.filled}
        words = (
            f"{key} {x:g}" if isinstance(x, float) else f"{key} {x}" for key, x in shown.items()
        )
        return ", ".join([self.part.name, *words])


class Candidate(NamedTuple):
    """A way to learn, and its policy's `value` on episodes that it did not learn from."""

    basis: str
    learner: str
    value: float
    chosen: bool


class Way(NamedTuple):
    """A candidate before it has learnt. `learn` takes rows of the log."""

    basis: str
    learner: str
    learn: Callable[[np.ndarray], Target]


class Found(NamedTuple):
    """The policy that `fit` learnt, how it compares with the behaviour, and all that were tried."""

    target: Target
    comparison: Improvement
    candidates: list[Candidate]

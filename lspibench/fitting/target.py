"""A policy that is to be valued by a log: all that an estimator is given."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from ..core.samples import Samples
from ..learners.relevance import Learnt
from .acting import InLog
from .evidence import Evidence
from .inference import Scores


@dataclass(eq=False)
class Target:
    """A policy, or None for the behaviour, beside a log. docs/fit.md lists what plug-ins may use.

    Attributes
    ----------
    critic : the policy's Q, if its learner found that already
    planned : in a table, its chances in each situation, if its learner found those already
    rehearsals : if it was learnt from this log, policies that were learnt in the same way without
        some rows, each with those rows
    scores : those of the default estimator, once it has run. The others build on them.
    """

    log: Evidence
    policy: Any
    seed: int = 0
    critic: Learnt | None = None
    planned: np.ndarray | None = None
    rehearsals: Sequence[tuple["Target", np.ndarray]] = ()
    scores: Scores | None = field(default=None, init=False)

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    @property
    def samples(self) -> Samples:
        return self.log.samples

    @property
    def discount(self) -> float:
        return self.log.returns.discount

    @cached_property
    def acting(self) -> InLog:
        return InLog(self.policy, self.log)

    @cached_property
    def by_situation(self) -> np.ndarray:
        """In a table, the policy's chance of each action in each situation."""
        if self.planned is not None:
            return self.planned
        table = self.log.table
        return self.acting.chances(table.states[table.state], table.legal)

    def chances_in(self, rows: np.ndarray | slice) -> np.ndarray:
        if self.log.finite:
            return self.by_situation.astype(float).take(self.log.table.here[rows], axis=0)
        return self.acting.chances(self.acting.samples.states[rows], self.log.legal(rows))

    @cached_property
    def chances(self) -> np.ndarray:
        """The policy's chance of each action in each row's state."""
        return self.chances_in(slice(None))

    @cached_property
    def next_chances(self) -> np.ndarray:
        """The same in each row's next state. After a terminal step they are 0."""
        samples, chances = self.samples, np.zeros_like(self.chances)
        follows = np.append(self.log.episodes.continues[1:], False)
        chances[follows] = self.chances[np.roll(follows, 1)]
        if (cut := ~follows & ~samples.terminated).any():
            legal = None if samples.next_legal is None else samples.next_legal[cut]
            chances[cut] = self.acting.chances(samples.next_states[cut], legal)
        return chances

    @cached_property
    def ratios(self) -> np.ndarray:
        """The policy's chance of each row's action, divided by the behaviour's."""
        samples, logged = self.log.plain, self.log.plain.probabilities
        taken = np.arange(0, self.chances.size, samples.n_actions) + samples.actions
        ratios = self.chances.take(taken)
        ratios /= self.log.behaviour.take(taken) if logged is None else logged
        return ratios

    @cached_property
    def disagreement(self) -> float:
        """How often two of the rehearsals take different actions."""
        choices = [each.chances_in(self.log.probes).argmax(axis=1) for each, _ in self.rehearsals]
        return float(np.mean([a != b for a, b in combinations(choices, 2)] or [0.0]))

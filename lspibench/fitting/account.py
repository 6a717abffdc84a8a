"""The evidence on a policy: its value beside the behaviour's, and what follows from that."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..policies.policy import Policy
from .acting import as_act
from .comparison import Improvement, Outcome
from .evidence import Evidence
from .methods import IMITATION, Candidate, Found
from .support import is_rare, nearby_shares
from .values import Valuation

_PROBES, _POOL = 2000, 50_000
_CLOSE = 0.02  # Of the range of possible values.


@dataclass(frozen=True, repr=False)
class Account:
    """What a log shows about the policy that was `found` in it. docs/fit.md defines each field."""

    log: Evidence
    found: Found
    behaviour: Valuation
    given: bool  # Whether the user set the basis or the learner.

    @property
    def estimate(self) -> Valuation:
        return self.log.shown(self.found.estimate)

    @property
    def value(self) -> float:
        return self.estimate.value

    @property
    def interval(self) -> tuple[float, float]:
        return self.estimate.interval

    @property
    def possible(self) -> tuple[float, float]:
        returns = self.log.returns
        return self.log.shown(Valuation(returns.neutral, (returns.worst, returns.best))).interval

    @property
    def candidates(self) -> list[Candidate]:
        sign = -1 if self.log.samples.costs else 1
        return [each._replace(value=sign * each.value) for each in self.found.candidates]

    @property
    def comparison(self) -> Improvement:
        return Improvement(self.estimate, self.behaviour, self.log.meaning, self.log.samples.costs)

    @property
    def difference(self) -> Valuation:
        return self.comparison.difference

    @property
    def outcome(self) -> Outcome:
        return self.comparison.outcome

    @property
    def winner(self) -> Candidate:
        return next(candidate for candidate in self.candidates if candidate.chosen)

    @property
    def episodes(self) -> int:
        return len(self.log.firsts)

    @property
    def coverage(self) -> np.ndarray:
        return self._shares(self.log.samples.actions)

    @property
    def chosen(self) -> np.ndarray:
        return self._shares(self.actions)

    @cached_property
    def probes(self) -> np.ndarray:
        """The rows in whose states the policy is looked at."""
        return np.random.default_rng(0).permutation(self._pool)[:_PROBES]

    @cached_property
    def actions(self) -> np.ndarray:
        """The policy's action in each of the `probes`."""
        return self.found.actions(self.probes)

    @cached_property
    def shares(self) -> np.ndarray:
        """Each action's share in the log near each of the `probes`."""
        return nearby_shares(self.log, self._pool, self.probes)

    @property
    def unsupported(self) -> float:
        return float(is_rare(self.shares)[np.arange(len(self.probes)), self.actions].mean())

    @cached_property
    def agreement(self) -> float:
        samples, legal = self.log.samples, self.log.legal(self.probes)
        acts = (as_act(policy, samples) for policy, _ in self.found.rehearsals)
        return float(
            np.mean([act(samples.states[self.probes], legal) == self.actions for act in acts])
        )

    @cached_property
    def bellman_error(self) -> float:
        return self._bellman_error(self.found.policy, self.probes)

    @cached_property
    def held_out_error(self) -> float:
        return float(np.median([self._bellman_error(*each) for each in self.found.rehearsals]))

    @cached_property
    def doubts(self) -> tuple[str, ...]:
        """Why the policy is not shown to be better, each with what would help."""
        if self.outcome == "better":
            return ()
        worst, best, doubts = self.log.returns.worst, self.log.returns.best, []
        earned = -self.behaviour if self.log.samples.costs else self.behaviour
        imitates, worse = self.winner.learner == IMITATION, self.outcome == "worse"
        if imitates:
            doubts.append("The log supports no change, so the policy copies its usual actions.")
        if worse and not self.given:
            doubts.append(
                "None of the bases tried is rich enough. Give one that suits the problem."
            )
        elif not worse and earned.interval[0] >= best - _CLOSE * (best - worst):
            doubts.append("The behaviour already does about as well as these outcomes allow.")
        elif not worse:
            doubts.append(self.comparison.advice())
        if self.given and self.found.policy.status not in ("converged", None):
            doubts.append(f"The learner ended as {self.found.policy.status}.")
        if self.given:
            doubts.append("Leave out the basis and the learner to have several compared.")
        return tuple(doubts)

    @cached_property
    def _pool(self) -> np.ndarray:
        return self.log.some(_POOL, np.random.default_rng(0))

    def _shares(self, actions: np.ndarray) -> np.ndarray:
        return np.bincount(actions, minlength=self.log.samples.n_actions) / len(actions)

    def _bellman_error(self, policy: Policy, rows: np.ndarray) -> float:
        """The root mean square, over rows whose action has a Q. An imitation has none."""
        samples = self.log.samples[rows[:_PROBES]]
        q = policy.q(samples.states)[np.arange(len(samples)), samples.actions]
        valued = q > (self.log.returns.floor if self.log.finite else -np.inf)
        if policy.discount is None or not valued.any():
            return np.nan
        return float(np.sqrt(np.mean(policy.bellman_errors(samples[valued], policy.discount) ** 2)))

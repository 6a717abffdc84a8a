"""The evidence on a policy: its value beside the behaviour's, and what follows from that."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.states import number_rows
from ..policies.policy import Policy
from .comparison import Improvement, Outcome
from .evidence import Evidence
from .methods import IMITATION, Candidate, Found
from .values import Valuation

_RARE = 0.2  # Of the share that random play would give an action.
_DEPENDS = 0.01  # A variable matters if shuffling it changes at least this share of the actions.


@dataclass(frozen=True, repr=False)
class Account:
    """What a log shows about the policy that was `found` in it. docs/fit.md defines each field."""

    log: Evidence
    found: Found
    given: bool  # Whether the user set the basis or the learner.

    @property
    def estimate(self) -> Valuation:
        return self.comparison.policy

    @property
    def behaviour(self) -> Valuation:
        return self.comparison.behaviour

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
        return self.found.candidates

    @property
    def comparison(self) -> Improvement:
        return self.found.comparison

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
    def actions(self) -> np.ndarray:
        """The policy's action in each of the log's `probes`."""
        return self.found.target.chances_in(self.log.probes).argmax(axis=1)

    @property
    def shares(self) -> np.ndarray:
        """The behaviour's chance of each of those `actions`."""
        return self.log.behaviour[self.log.probes, self.actions]

    @property
    def unsupported(self) -> float:
        return float(np.mean(self.shares < _RARE / self.log.samples.n_actions))

    @cached_property
    def depends_on(self) -> dict[str, float]:
        samples, probes = self.log.samples, self.log.probes
        names = samples.state_names or [f"state_{j}" for j in range(samples.states.shape[1])]
        changes = {}
        for j, name in enumerate(names):
            shuffled = samples.states[probes]
            shuffled[:, j] = np.roll(shuffled[:, j], 1)  # The probes are in a random order.
            changes[name] = self._changed(shuffled)
        ranked = sorted(changes.items(), key=lambda item: -item[1])
        return {name: share for name, share in ranked if share >= _DEPENDS}

    @cached_property
    def agreement(self) -> float:
        chances = (each.chances_in(self.log.probes) for each, _ in self.found.target.rehearsals)
        return float(np.mean([each.argmax(axis=1) == self.actions for each in chances]))

    @cached_property
    def bellman_error(self) -> float:
        return self._bellman_error(self.found.target.policy, self.log.probes)

    @cached_property
    def held_out_error(self) -> float:
        rehearsals = self.found.target.rehearsals
        return float(np.median([self._bellman_error(t.policy, rows) for t, rows in rehearsals]))

    @cached_property
    def doubts(self) -> tuple[str, ...]:
        """Why the policy is not shown to be better, each with what would help."""
        if self.outcome == "better":
            return ()
        doubts, status = [], self.found.target.policy.status
        if self.winner.learner == IMITATION:
            doubts.append(
                "No candidate did clearly better, so the policy copies its usual actions."
            )
        if self.outcome != "worse":
            doubts.append(self.comparison.advice())
        if self.given and status not in ("converged", None):
            doubts.append(f"The learner ended as {status}.")
        if self.given:
            doubts.append("Leave out the basis and the learner to have them chosen from the data.")
        return tuple(doubts)

    def _changed(self, states: np.ndarray) -> float:
        """The share of the probes in which the policy would act otherwise, given these states."""
        target, legal = self.found.target, self.log.legal(self.log.probes)
        if not self.log.finite:
            return float(np.mean(target.acting.act(states, legal) != self.actions))
        # A table has a choice of its own only in the situations that were logged.
        table, known = self.log.table, self.log.table.states[self.log.table.state]
        if legal is not None and table.legal is not None:
            known, states = np.hstack([known, table.legal]), np.hstack([states, legal])
        numbers = number_rows(np.vstack([known, states]))
        choices = np.full(numbers.max() + 1, -1)
        choices[numbers[: len(known)]] = target.by_situation.argmax(axis=1)
        chosen = choices[numbers[len(known) :]]
        return float(np.sum((chosen >= 0) & (chosen != self.actions)) / max(np.sum(chosen >= 0), 1))

    def _shares(self, actions: np.ndarray) -> np.ndarray:
        return np.bincount(actions, minlength=self.log.samples.n_actions) / len(actions)

    def _bellman_error(self, policy: Policy, rows: np.ndarray) -> float:
        """The root mean square, over rows whose action has a Q. An imitation has none."""
        samples = self.log.seen_by(policy)[rows[: len(self.log.probes)]]
        q = policy.q(samples.states)[np.arange(len(samples)), samples.actions]
        valued = q > self.log.returns.floor
        if policy.discount is None or not valued.any():
            return np.nan
        return float(np.sqrt(np.mean(policy.bellman_errors(samples[valued], policy.discount) ** 2)))

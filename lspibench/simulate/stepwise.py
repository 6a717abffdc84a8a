"""Sampling and rollouts one step at a time, with one call of the policy for all live episodes.

The random draws are those of the kernels, so a rule scores the same whichever way it is run.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np

from ..common.compiling import is_compiling
from ..common.errors import InputError, at_step
from ..core.forms import Form
from ..core.simulator import Environment
from ..domains.domain import Domain
from ..jit import Kernel, kernel
from ..policies.acting import Acting, Random, is_deterministic
from .audit import Visits, audit, audit_samples
from .columns import Columns, check_samples, join
from .noise import make_explore
from .plan import EpisodePlan, Totals
from .stepping import DomainStepper, Stepper, stepper_for

_JOINED = 1024  # Steps after which their many small arrays are joined, to spare the memory.


class _Episodes:
    """Runs episodes of a plan, in waves that share each call of the policy.

    If the plan asks for `steps`, it keeps that many as samples.
    """

    def __init__(self, domain: Domain | Environment, plan: EpisodePlan, stepper: Stepper) -> None:
        self.plan, self.stepper, self.form = plan, stepper, domain.form or Form()
        self.actor = Acting(plan.policy, domain.n_actions, domain.form)
        self.taken = 0
        self._explore = _explores(domain.n_actions, domain.masked)
        self._waves: list[Columns] = []

    def wave(self, episodes: np.ndarray, most: int) -> Iterator[tuple[int, Columns]]:
        """For t from 1 to `most`, the transitions of the episodes that are still running."""
        if not self.plan.steps:
            yield from self._steps(episodes, most)
            return
        rows, left = [], self.plan.steps - self.taken
        for t, row in self._steps(episodes, most):
            yield t, row
            self.taken += len(row["actions"])
            check_samples(min(self.taken, self.plan.steps))
            rows.append(row)
            if t % _JOINED == 0:
                rows[-_JOINED:] = [join(rows[-_JOINED:])]
        columns = join(rows)
        order = np.argsort(columns["episodes"], kind="stable")[:left]
        self._waves.append({name: column.take(order, axis=0) for name, column in columns.items()})

    def samples(self) -> dict[str, Any]:
        """The columns of `Samples`, from all the waves."""
        columns = join(self._waves)
        choices = columns["states"], columns.get("legal"), columns.pop("chosen")
        if not isinstance(self.plan.policy, Random) and not self.actor.repeats(*choices):
            del columns["probabilities"]  # The policy draws by itself, so they are unknown.
        return columns

    def _steps(self, episodes: np.ndarray, most: int) -> Iterator[tuple[int, Columns]]:
        plan, (states, legal) = self.plan, self.stepper.begin(episodes)
        for t in count(1):
            actions = chosen = self._chosen(states, legal, t)
            row = {"states": states, "episodes": episodes, "chosen": chosen}
            if plan.chance or plan.steps:
                actions, chances = np.empty(len(states), np.int64), np.empty(len(states))
                flags = np.empty((len(states), 0), bool) if legal is None else legal
                self._explore(plan.keys[episodes], t, chosen, flags, plan.chance, actions, chances)
                row["probabilities"] = chances
            if legal is not None:
                row["legal"] = legal
            columns, ended = self.stepper.step(episodes, states, actions, t)
            row.update(columns, actions=actions)
            yield t, row
            n_ended = np.count_nonzero(ended)
            if t == most or n_ended == len(ended):
                return
            states, legal = columns["next_states"], columns.get("next_legal")
            if n_ended:
                live = (~ended).nonzero()[0]
                episodes, states = episodes[live], states.take(live, axis=0)
                legal = None if legal is None else legal.take(live, axis=0)

    def _chosen(self, states: np.ndarray, legal: np.ndarray | None, t: int) -> np.ndarray:
        """The policy's own actions, before exploration."""
        if isinstance(self.plan.policy, Random):
            return np.zeros(len(states), np.int64)
        try:
            return self.actor.choose(states, legal, t)
        except InputError:
            # Ask again in one state at a time, to name the one at fault.
            for i, state in enumerate(states if is_deterministic(self.plan.policy) else ()):
                with at_step(t, self.form.show(state)):
                    self.actor.act(states[i : i + 1], None if legal is None else legal[i : i + 1])
            with at_step(t):
                raise


def sample(domain: Domain | Environment, plan: EpisodePlan) -> dict[str, Any]:
    """The columns of `Samples`."""
    done = 0
    with stepper_for(domain, plan) as stepper:
        runner = _Episodes(domain, plan, stepper)
        while runner.taken < plan.steps and done < len(plan.keys):
            # As many episodes as the remaining steps are likely to need.
            left = plan.steps - runner.taken
            length = runner.taken // done if done else plan.horizon
            width = min(max(left // length, 1), stepper.width, len(plan.keys) - done)
            for _ in runner.wave(np.arange(done, done + width), min(plan.horizon, left)):
                pass
            done += width
    columns = runner.samples()
    if isinstance(stepper, DomainStepper) and is_compiling():
        audit_samples(stepper.domain, plan._replace(policy=None), columns, stepper.batches.audits)
    return columns


def roll_out(domain: Domain | Environment, plan: EpisodePlan) -> Totals:
    """The totals of each rollout, and their samples if the plan asks for `steps`."""
    total = len(plan.keys)
    steps, terminated = np.zeros(total, np.int64), np.zeros(total, bool)
    returns, discounted = np.zeros(total), np.zeros(total)
    tracked = np.tile(np.array(domain.tracked if isinstance(domain, Domain) else ()), (total, 1))
    with stepper_for(domain, plan) as stepper:
        runner = _Episodes(domain, plan, stepper)
        for first in range(0, total, stepper.width):
            weight, seen = 1.0, []
            episodes = np.arange(first, min(first + stepper.width, total))
            for t, row in runner.wave(episodes, plan.horizon):
                live = row["episodes"]
                steps[live], terminated[live] = t, row["terminated"]
                returns[live] += row["rewards"]
                if plan.discount is not None:
                    discounted[live] += weight * row["rewards"]
                    weight *= plan.discount
                if isinstance(stepper, DomainStepper):
                    if tracked.size:
                        tracked[live] = _track(stepper, tracked[live], row, t)
                    is_last = t == plan.horizon or np.count_nonzero(row["terminated"]) == len(live)
                    if is_last or t.bit_count() == 1:
                        step = row["states"][0], row["actions"][0], plan.keys[live[0]], t
                        seen.append((*step, tracked[live[0]].copy()))
            if isinstance(stepper, DomainStepper) and stepper.batches.audits.are_due(total, t):
                visits = Visits(*map(np.array, zip(*seen, strict=True)))
                audit(stepper.domain, plan._replace(policy=None), visits)
                stepper.batches.audits.passed(total, t)
    columns = runner.samples() if plan.steps else None
    return Totals(steps, returns, discounted, terminated, tracked.T, columns)


def _track(stepper: DomainStepper, tracked: np.ndarray, row: Columns, t: int) -> np.ndarray:
    faulty = stepper.batches.track(tracked, row["states"], t)
    stepper.refuse(faulty, row["episodes"], row["states"], row["actions"], t, tracked)
    return tracked


@lru_cache(16)
def _explores(n_actions: int, masked: bool) -> Kernel:
    explore = make_explore(n_actions, masked)

    def explores(
        keys: np.ndarray,
        t: int,
        chosen: np.ndarray,
        legal: np.ndarray,
        epsilon: float,
        actions: np.ndarray,
        chances: np.ndarray,
    ) -> None:
        for i in range(len(keys)):
            actions[i], chances[i] = explore(keys[i], t, chosen[i], legal[i], epsilon)

    return kernel(explores)

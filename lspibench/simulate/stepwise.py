"""Sampling and rollouts one step at a time, with one call of the policy for all live episodes.

The random draws are those of the kernels, so a rule scores the same whichever way it is run.
"""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import numpy as np

from ..core.acting import Random, as_actor
from ..core.domain import Domain
from ..core.environment import Environment
from ..jit import kernel
from .audit import Visits, audit
from .episodes import audit_samples, check_samples, join
from .noise import Explore, make_explore
from .plan import EpisodePlan, Totals
from .stepping import DomainStepper, Stepper, stepper_for

Columns = dict[str, np.ndarray]
_JOINED = 1024  # Steps after which their many small arrays are joined, to spare the memory.


class _Episodes:
    """Runs episodes of a plan."""

    def __init__(self, domain: Domain | Environment, plan: EpisodePlan, stepper: Stepper) -> None:
        self.plan, self.stepper = plan, stepper
        self.actor = as_actor(plan.policy, domain.n_actions, domain.form)
        self._explore = kernel(_make_explores(make_explore(domain.n_actions, domain.masked)))

    def steps(self, episodes: np.ndarray, most: int) -> Iterator[tuple[int, Columns]]:
        """For t from 1 to `most`, the transitions of the episodes that are still running."""
        plan, (states, legal) = self.plan, self.stepper.begin(episodes)
        for t in count(1):
            chosen, actions = np.zeros(len(states), np.int64), np.empty(len(states), np.int64)
            if not isinstance(plan.policy, Random):
                chosen = self.actor.act(states, legal)
            flags = np.empty((len(states), 0), bool) if legal is None else legal
            chances = np.empty(len(states))
            self._explore(plan.keys[episodes], t, chosen, flags, plan.chance, actions, chances)
            columns, truncated = self.stepper.step(episodes, states, actions, t)
            columns |= {"states": states, "actions": actions, "episodes": episodes}
            columns |= {"probabilities": chances, "chosen": chosen}
            yield t, columns | ({} if legal is None else {"legal": legal})
            live = ~(columns["terminated"] | truncated)
            if t == most or not live.any():
                return
            episodes, states = episodes[live], columns["next_states"][live]
            legal = None if legal is None else columns["next_legal"][live]


def sample(domain: Domain | Environment, plan: EpisodePlan) -> dict[str, Any]:
    """The columns of `Samples`."""
    waves, done, taken = [], 0, 0
    with stepper_for(domain, plan) as stepper:
        runner = _Episodes(domain, plan, stepper)
        while taken < plan.steps and done < len(plan.keys):
            # As many episodes as the remaining steps are likely to need.
            left, length = plan.steps - taken, taken // done if done else plan.horizon
            width = min(max(left // length, 1), stepper.width, len(plan.keys) - done)
            rows = []
            for t, row in runner.steps(np.arange(done, done + width), min(plan.horizon, left)):
                rows.append(row)
                if t % _JOINED == 0:
                    rows[-_JOINED:] = [join(rows[-_JOINED:])]
                taken += len(row["actions"])
                check_samples(min(taken, plan.steps))
            wave = join(rows)
            order = np.argsort(wave["episodes"], kind="stable")[:left]
            waves.append({name: column[order] for name, column in wave.items()})
            done += width
    columns = join(waves)
    choices = columns["states"], columns.get("legal"), columns.pop("chosen")
    if not isinstance(plan.policy, Random) and not runner.actor.repeats(*choices):
        del columns["probabilities"]  # The policy draws by itself, so they are unknown.
    if isinstance(domain, Domain):
        audit_samples(domain, plan, None, columns)
    return columns


def roll_out(domain: Domain | Environment, plan: EpisodePlan) -> Totals:
    total = len(plan.keys)
    steps, terminated = np.zeros(total, np.int64), np.zeros(total, bool)
    returns, discounted = np.zeros(total), np.zeros(total)
    tracked = np.tile(np.array(domain.tracked if isinstance(domain, Domain) else ()), (total, 1))
    with stepper_for(domain, plan) as stepper:
        runner = _Episodes(domain, plan, stepper)
        for first in range(0, total, stepper.width):
            weight, seen = 1.0, []
            episodes = np.arange(first, min(first + stepper.width, total))
            for t, row in runner.steps(episodes, plan.horizon):
                live = row["episodes"]
                steps[live], terminated[live] = t, row["terminated"]
                returns[live] += row["rewards"]
                discounted[live] += weight * row["rewards"]
                weight *= plan.discount or 0.0
                if isinstance(stepper, DomainStepper):
                    tracked[live] = _track(stepper, tracked[live], row, t)
                    if t.bit_count() == 1 or t == plan.horizon or row["terminated"].all():
                        step = row["states"][0], row["actions"][0], plan.keys[live[0]], t
                        seen.append((*step, tracked[live[0]].copy()))
            if isinstance(domain, Domain):
                audit(domain, plan, None, Visits(*map(np.array, zip(*seen, strict=True))))
    return Totals(steps, returns, discounted, terminated, tracked.T)


def _track(stepper: DomainStepper, tracked: np.ndarray, row: Columns, t: int) -> np.ndarray:
    faulty = stepper.batches.track(tracked, row["states"], t - 1)
    stepper.refuse(faulty, row["episodes"], row["states"], row["actions"], t, tracked)
    return tracked


def _make_explores(explore: Explore) -> Callable[..., None]:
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

    return explores

"""Simulators that Python steps: a `Domain` under a policy object, or Gymnasium under any policy."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from ..common.compiling import is_compiling
from ..common.errors import InputError
from ..core.simulator import Environment
from ..domains.domain import Domain
from .audit import explain_failure
from .batches import batches_of
from .noise import SECOND
from .plan import EpisodePlan

_ENVIRONMENTS = 32  # Gymnasium environments that share one call of the policy.
# As many of a domain's episodes run together as have this many numbers in their states.
_NUMBERS = 2**22
# Columns of `Samples` from `rewards` on, and which episodes terminated or were cut short.
Stepped = tuple[dict[str, np.ndarray], np.ndarray]


@contextmanager
def stepper_for(domain: Domain | Environment, plan: EpisodePlan) -> Iterator["Stepper"]:
    if isinstance(domain, Domain):
        yield DomainStepper(domain, plan)
        return
    with ExitStack() as stack:
        stepper = _GymnasiumStepper(domain, plan, stack)
        yield stepper
        stepper.check_horizon()


class DomainStepper:
    """Runs up to `width` episodes together. `episodes` are positions among the plan's keys."""

    def __init__(self, domain: Domain, plan: EpisodePlan) -> None:
        self.domain, self.plan = domain, plan
        self.batches = batches_of(domain, plan.start)
        # Finding the examples tries the domain in plain Python, before it is compiled.
        dimension = len(domain.examples[0] if is_compiling() else domain.state_names)
        self.width = _NUMBERS // dimension

    def begin(self, episodes: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The first states, and their legal actions if those vary."""
        plan, keys = self.plan, self.plan.keys[episodes]
        states = (
            self.batches.begin(keys, plan.box) if plan.starts is None else plan.starts[episodes]
        )
        actions = np.zeros(len(keys), np.int64)
        self.refuse(~np.isfinite(states).all(axis=1), episodes, states, actions, 1)
        legal = self.batches.mask(states, 1)
        if legal is not None:
            self.refuse(~np.any(legal, axis=1), episodes, states, actions, 1)
        return states, legal

    def step(
        self, episodes: np.ndarray, states: np.ndarray, actions: np.ndarray, t: int
    ) -> Stepped:
        """Take step `t` of the episodes that are still running."""

        def successors(offset: int, *names: str) -> dict[str, np.ndarray]:
            keys = self.plan.keys[episodes]
            following, rewards, terminated = self.batches.step(states, actions, keys, t, offset)
            self.refuse(np.isnan(rewards), episodes, states, actions, t)
            found = [rewards, following, terminated]
            # A rollout takes no action after its last step, but a sample's next state needs one.
            if self.domain.masked and (self.plan.steps or t < self.plan.horizon):
                legal = np.ones((len(states), self.domain.n_actions), bool)
                legal[~terminated] = self.batches.mask(following[~terminated], t + 1)
                self.refuse(~np.any(legal, axis=1), episodes, states, actions, t)
                found.append(legal)
            return dict(zip(names, found, strict=False))

        columns = {}
        if self.plan.doubled:
            names = "rewards", "second_states", "second_terminated", "second_legal"
            columns = successors(SECOND, *names)
        columns |= successors(0, "rewards", "next_states", "terminated", "next_legal")
        return columns, columns["terminated"]

    def refuse(
        self,
        faulty: Any,
        episodes: np.ndarray,
        states: np.ndarray,
        actions: np.ndarray,
        t: int,
        tracked: np.ndarray | None = None,
    ) -> None:
        """Explain the first of the `faulty` rows, if there is one."""
        if np.count_nonzero(faulty):
            i = faulty.argmax()
            step = states[i], int(actions[i]), self.plan.keys[episodes[i]], t
            row = None if tracked is None else tracked[i]
            explain_failure(self.domain, self.plan._replace(policy=None), *step, row)


class _GymnasiumStepper:
    """Only `terminated` stops the bootstrap. A truncated episode's last row is an ordinary one."""

    width = _ENVIRONMENTS

    def __init__(self, domain: Environment, plan: EpisodePlan, stack: ExitStack) -> None:
        self.domain, self.plan, self._stack = domain, plan, stack
        self._envs: list[Any] = []
        self._first = 0
        self._cuts: list[int] = []  # The length of each episode that did not terminate.

    def begin(self, episodes: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        while len(self._envs) < len(episodes):
            self._envs.append(self._stack.enter_context(self.domain.make()))
        if len({id(env.unwrapped) for env in self._envs}) < len(self._envs):
            raise InputError("The function must make a new environment each time it is called.")
        self._first = int(episodes[0])
        seeds = (self.plan.keys[episodes] >> np.uint64(64 - self.domain.seed_bits)).tolist()
        results = [env.reset(seed=seed) for env, seed in zip(self._envs, seeds, strict=False)]
        observations, infos = zip(*results, strict=True)
        states = self._states(observations)
        return states, self._legal(infos, states, np.zeros(len(states), bool))

    def step(
        self, episodes: np.ndarray, states: np.ndarray, actions: np.ndarray, t: int
    ) -> Stepped:
        # An environment takes microseconds, and so does each call of NumPy on a few numbers.
        labels, results = self.domain.action_labels, list[Any]()
        for episode, action in zip(episodes.tolist(), actions.tolist(), strict=True):
            env = self._envs[episode - self._first]
            observation, reward, terminated, truncated, info = env.step(labels[action])
            reward = float(reward) if isinstance(reward, float) else np.array(reward, float).item()
            if not math.isfinite(reward):
                state = states[len(results)]
                raise InputError(f"The environment gave the reward {reward} from {state}.")
            is_cut = not terminated and (bool(truncated) or t == self.plan.horizon)
            if is_cut:
                self._cuts.append(t)
            results.append(
                (observation, reward, bool(terminated), is_cut or bool(terminated), info)
            )
        observations, rewards, flags, ended, infos = zip(*results, strict=True)
        following, terminated = self._states(observations), np.array(flags)
        columns = {"rewards": np.array(rewards), "next_states": following, "terminated": terminated}
        if (legal := self._legal(infos, following, terminated)) is not None:
            columns["next_legal"] = legal
        return columns, np.array(ended)

    def check_horizon(self) -> None:
        """Refuse a horizon that was asked for, if the environment has a shorter one built in."""
        horizon, lengths = self.plan.horizon, set(self._cuts)
        regular = len(lengths) == 1 and (len(self._cuts) > 1 or len(self.plan.keys) == 1)
        if regular and max(lengths) < horizon != self.domain.horizon:
            raise InputError(
                f"The horizon is {horizon}, but the environment itself truncates every episode "
                f"after {max(lengths)} steps. Lower the horizon, or raise the environment's limit."
            )

    def _states(self, observations: Any) -> np.ndarray:
        states = np.array([self.domain.flatten(observation) for observation in observations])
        if np.count_nonzero(np.isfinite(states)) < states.size:
            faulty = states[np.isfinite(states).all(axis=1).argmin()]
            raise InputError(f"The environment gave the state {faulty}.")
        return states

    def _legal(self, infos: Any, states: np.ndarray, terminated: np.ndarray) -> np.ndarray | None:
        if not self.domain.masked:
            if any("action_mask" in info for info in infos):
                raise InputError("The environment's step gives an action_mask, so reset must too.")
            return None
        legal = np.ones((len(infos), self.domain.n_actions), bool)
        for i in np.flatnonzero(~terminated).tolist():
            mask = np.asarray(infos[i].get("action_mask", ()))
            if mask.shape != legal[i].shape or not mask.any():
                raise InputError(
                    f"The action_mask must flag one or more of the {self.domain.n_actions} "
                    f"actions, but it is {mask!s:.100} in the state {states[i]}."
                )
            legal[i] = mask
        return legal


Stepper = DomainStepper | _GymnasiumStepper

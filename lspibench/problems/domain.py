"""Policy evaluation on any `Domain`."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..bases.basis import Basis
from ..common import limits
from ..common.arguments import as_count, check_types
from ..common.arrays import as_array, as_share
from ..common.errors import InputError
from ..common.streams import Purpose, Seed, keys
from ..core.samples import Samples
from ..core.states import as_states
from ..domains.domain import Domain
from ..exact.truth import ExactTruth
from ..kernels.features import FeatureMap, feature_map
from ..plugins import checks
from ..policies.acting import Acting, AnyPolicy, Random, check_policy
from ..policies.chances import seeded
from ..simulate.evaluation import evaluate
from ..simulate.sampling import Start, check_sampling, collect, step_from
from .sampled_truth import Draw, SampledTruth

_THINNING = 50  # Steps of the behaviour for each test state that is drawn from them.
_NEGLIGIBLE = 1e-6  # A rollout stops once the discount has brought a reward's weight below this.
_PATIENCE = 10  # An undiscounted rollout must end within this many times the domain's horizon.


@dataclass(eq=False)
class DomainProblem:
    """A policy to evaluate on a domain, from its own samples or from another policy's.

    Parameters
    ----------
    domain
        Any `Domain`. Gymnasium cannot be put in a state, so it has no truth.
    basis
        Features of the state alone.
    discount
        In [0, 1]. With 1, the target must always reach a terminal state.
    target, target_epsilon
        The policy to value, and its chance of a random action instead. By default every action is
        random.
    behaviour, epsilon
        The same for the policy that takes the samples. By default they are the target's. A
        `behaviour` that is given has an `epsilon` of 0.1 by default, as in `collect`.
    horizon, start, box
        How episodes are sampled, as in `collect`.
    states
        Where errors are measured: so many of the behaviour's states, or a row for each.
    values
        `(states) -> values`, the target's values in closed form. By default they come from the
        domain's model, or else from `rollouts`.
    rollouts
        The rollouts, and the successors, that are drawn from each of the `states`.
    seed
        The seed of the `states`, rollouts and successors.
    exact
        A model that gives all errors exactly, in place of the last four arguments.
    """

    domain: Domain
    basis: Basis
    discount: float
    _: KW_ONLY
    target: AnyPolicy | None = None
    target_epsilon: float = 0.0
    behaviour: AnyPolicy | None = None
    epsilon: float | None = None
    horizon: int | None = None
    start: Start = "sampling"
    box: Any = None
    states: int | ArrayLike = 1000
    values: Callable[[np.ndarray], ArrayLike] | None = None
    rollouts: int = 32
    seed: Seed = 0
    exact: ExactTruth | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.domain, Domain):
            raise InputError(
                "domain must be an lb.Domain, which can be put in any state to find its value, "
                f"not {self.domain!r:.60}."
            )
        if not isinstance(self.basis, Basis) or self.basis.n_actions:
            raise InputError(
                f"basis must be an lb.Basis of the state alone, not {self.basis!r:.60}."
            )
        self.basis.check_dimension(len(self.domain.state_names))
        self.basis = self.basis.taking(self.domain.form)
        self.discount = as_share("discount", self.discount)
        if self.discount == 1 and self.domain.continuing:
            raise InputError("The domain has no terminal state, so it needs a discount below 1.")
        self.first_weights = np.zeros(self.basis.size)
        self._target, self._behaviour = self._policies()
        start = self.start if self.box is None else "box"
        check_sampling(self.domain, start, self.box, self.behaviour, doubled=False)
        self._check_truth()

    @cached_property
    def truth(self) -> ExactTruth | SampledTruth:
        """What estimates are judged against. It is computed when it is first needed."""
        if self.exact:
            return self.exact
        walking, choosing, *drawing = _streams(self.seed, Purpose.PROBLEM, 4)
        if isinstance(self.states, np.ndarray):
            states = self.states
        else:
            count = as_count("states", self.states)
            visited = self._collect(_THINNING * count, walking).states
            states = np.random.default_rng(choosing).choice(visited, count, replace=False)
        known = self._known_values(states)
        features = feature_map(
            self.basis, states, np.zeros(len(states), np.int64), self.domain.form
        )
        draws = [self._draw(states, features, known, seed) for seed in drawing]
        return SampledTruth(states, _matrix(features, states), self.discount, draws)

    def errors(self, weights: np.ndarray) -> dict[str, float]:
        """How far the values of these `weights` are from the truth."""
        return self.truth.errors(as_array("weights", weights, (self.basis.size,)))

    def sample(self, steps: int, seed: Seed) -> tuple[Samples, Samples]:
        """The behaviour's transitions, and from each of their states an independent second one."""
        first, second = _streams(seed, Purpose.SAMPLING, 2)
        samples = self._collect(steps, first)
        if self._behaviour is not self._target:
            self._check_support(samples)
        return samples, self._step(self._behaviour, samples.states, second)

    def ratios(self, samples: Samples) -> np.ndarray:
        """The target's chance of each of the behaviour's actions, over the behaviour's."""
        if self._behaviour is self._target:
            return np.ones(len(samples))
        if samples.probabilities is None:
            raise InputError(
                "The behaviour draws its actions by itself, so their chances are not known. Give "
                "it as lb.policies.stochastic(chances)."
            )
        return self._target.chances_of(samples) / samples.probabilities

    def _policies(self) -> tuple[Acting, Acting]:
        policy = Random() if self.target is None else self.target
        check_policy(policy, self.domain.n_actions, "target")
        epsilon = as_share("target_epsilon", self.target_epsilon)
        target = Acting(policy, self.domain.n_actions, self.domain.form, epsilon)
        if self.behaviour is not None:
            policy, epsilon = self.behaviour, 0.1
            check_policy(policy, self.domain.n_actions, "behaviour")
        if self.epsilon is not None:
            epsilon = as_share("epsilon", self.epsilon)
        if (policy, epsilon) == (target.policy, target.epsilon):
            return target, target
        return target, Acting(policy, self.domain.n_actions, self.domain.form, epsilon)

    def _check_truth(self) -> None:
        check_types(exact=(self.exact, ExactTruth))
        if self.values is not None and not callable(self.values):
            raise InputError(f"values must be a function of many states, not {self.values!r:.60}.")
        if isinstance(self.states, Real):
            count = as_count("states", self.states, 2)
        else:
            self.states = as_states(self.states, len(self.domain.state_names))
            count = len(self.states)
        rollouts = count * as_count("rollouts", self.rollouts, 2)
        limits.check(rollouts, limits.ROLLOUTS, "rollouts", "Lower states or rollouts.")

    def _check_support(self, samples: Samples) -> None:
        """Refuse a behaviour that never takes some action of the target's in a sampled state."""
        if self._behaviour.epsilon or not self._behaviour.is_known:
            return
        both = zip(self._target.tables(samples), self._behaviour.tables(samples), strict=True)
        for (rows, wanted), (_, taken) in both:
            missed = (wanted > 0) & (taken == 0)
            if missed.any():
                row, action = np.argwhere(missed)[0]
                raise InputError(
                    f"The target takes action {action} in the state {samples.states[rows][row]}, "
                    "but the behaviour never does. Give the behaviour an epsilon above 0."
                )

    def _collect(self, steps: int, seed: Seed) -> Samples:
        moving, acting = _streams(seed, Purpose.SAMPLING, 2)
        return collect(
            self.domain,
            steps=steps,
            seed=moving,
            behaviour=seeded(self._behaviour.policy, acting),
            epsilon=self._behaviour.epsilon,
            horizon=self.horizon,
            start=self.start,
            box=self.box,
        )

    def _step(self, policy: Acting, states: np.ndarray, seed: Seed) -> Samples:
        moving, acting = _streams(seed, Purpose.SAMPLING, 2)
        return step_from(self.domain, states, seeded(policy.policy, acting), policy.epsilon, moving)

    def _known_values(self, states: np.ndarray) -> np.ndarray | None:
        """The target's values, if they need no rollouts."""
        if self.values is not None:
            values = checks.call(self.values, states.copy())
            return as_array("What values(states) returns", values, (len(states),))
        model = self.domain.model
        if model is None or self.discount == 1 or not self._target.is_known:
            return None
        chances = self._target.chances(model.states, model.legal)
        return model.values(chances, self.discount)[model.index(states)]

    def _draw(
        self, states: np.ndarray, features: FeatureMap, known: np.ndarray | None, seed: Seed
    ) -> Draw:
        """One of the two independent estimates of the truth, each from half of the rollouts."""
        stepping, rolling = _streams(seed, Purpose.EVALUATION, 2)
        count, size = self.rollouts // 2, len(states)
        steps = self._step(self._target, np.tile(states, (count, 1)), stepping)
        following: Any = 0
        for rows in np.arange(count * size).reshape(count, size):
            # A basis may be undefined in a terminal state, whose features count as zero.
            ended = steps.terminated[rows, None]
            phi = _matrix(features, np.where(ended, states, steps.next_states[rows]))
            following = following + phi * (~ended / count)
        values = self._returns(states, count, rolling) if known is None else known
        return Draw(values, steps.rewards.reshape(count, size).mean(axis=0), following)

    def _returns(self, states: np.ndarray, count: int, seed: Seed) -> np.ndarray:
        """The target's mean return from each state, whatever the domain's time limit."""
        moving, acting = _streams(seed, Purpose.EVALUATION, 2)
        horizon = _PATIENCE * self.domain.horizon
        if self.discount < 1:
            horizon = math.ceil(math.log(_NEGLIGIBLE, self.discount)) if self.discount else 1
        scores = evaluate(
            self.domain,
            seeded(self._target.policy, acting),
            count,
            horizon,
            moving,
            discount=self.discount,
            starts=states,
            epsilon=self._target.epsilon,
        )
        if self.discount == 1 and not scores.terminated.all():
            raise InputError(
                f"With discount 1 the target must always reach a terminal state, but a rollout "
                f"had not after {horizon:,} steps. Lower the discount."
            )
        return scores.discounted.reshape(len(states), count).mean(axis=1)


def _streams(seed: Seed, purpose: Purpose, count: int) -> list[np.random.SeedSequence]:
    """Independent seeds that one seed stands for."""
    return [np.random.SeedSequence(int(key)) for key in keys(seed, purpose, count)]


def _matrix(features: FeatureMap, states: np.ndarray) -> Any:
    return features.matrix(states, np.zeros(len(states), np.int64))

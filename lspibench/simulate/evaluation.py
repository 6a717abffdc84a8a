"""Scoring a policy by rollouts."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from ..common import limits, streams
from ..common.arguments import Count, Share, Unchecked, checked
from ..common.compiling import compiling
from ..common.errors import InputError
from ..core.forms import are_whole
from ..core.samples import Samples
from ..core.simulator import Environment, Measure
from ..core.states import as_states
from ..domains.domain import Domain
from ..plugins import checks
from ..plugins.origin import Origin, origin_of
from ..policies.acting import AnyPolicy, check_policy
from ..policies.policy import Policy
from . import rollouts as in_lanes
from . import stepwise
from .columns import check_samples
from .episodes import sample
from .plan import EpisodePlan, Totals, check_domain, key_of, runs_in_kernels
from .sampling import as_samples


@dataclass(eq=False, repr=False)
class Scores:
    """Arrays with an entry for each rollout.

    Attributes
    ----------
    steps
        The length, with the step that terminates.
    returns
        The sum of the rewards, not discounted.
    terminated
        Whether it ended in a terminal state.
    tracked
        A row for each number that the domain tracks.
    measures
        The domain's own scores by name. They are attributes too.
    samples
        The rollouts themselves, if `evaluate` was asked to `record` them. `samples.episodes` gives
        the number of each row's rollout.
    """

    steps: np.ndarray
    returns: np.ndarray
    terminated: np.ndarray
    tracked: np.ndarray
    measures: dict[str, np.ndarray] = field(default_factory=dict)
    samples: Samples | None = None

    @property
    def discounted(self) -> np.ndarray:
        """Each rollout's discounted return, if `evaluate` was given a discount."""
        return self.__getattr__("discounted")

    def __getattr__(self, name: str) -> np.ndarray:
        if name not in vars(self).get("measures", ()):
            hint = " Give evaluate a discount." if name == "discounted" else ""
            raise AttributeError(f"The scores have no {name!r}.{hint}")
        return self.measures[name]

    def means(self) -> dict[str, float]:
        """Each score's mean over the rollouts that have it."""
        columns = {"steps": self.steps, "return": self.returns, **self.measures}
        known = {name: values[~np.isnan(values)] for name, values in columns.items()}
        return {name: float(v.mean()) if v.size else np.nan for name, v in known.items()}

    def __repr__(self) -> str:
        means = {name: f"{name} {mean:.6g}" for name, mean in self.means().items()}
        for name, values in self.measures.items():
            if np.isnan(values).any():
                means[name] += f" over the {np.sum(~np.isnan(values))} that have one"
        return f"Scores({len(self.steps)} rollouts; mean {', '.join(means.values())})"


def check_evaluation(rollouts: int, horizon: int) -> None:
    limits.check(rollouts, limits.ROLLOUTS, "rollouts", "Lower rollouts.")
    limits.check(horizon, limits.HORIZON, "steps per rollout", "Lower horizon.")


@overload
def evaluate(
    domain: Domain | Environment, policy: list[Any], *args: Any, **options: Any
) -> list[Scores]: ...


@overload
def evaluate(
    domain: Domain | Environment, policy: AnyPolicy, *args: Any, **options: Any
) -> Scores: ...


@checked
def evaluate(
    domain: Unchecked[Domain | Environment],
    policy: Unchecked[AnyPolicy | list[Any]],
    rollouts: Count = 100,
    horizon: Count | None = None,
    seed: Unchecked[streams.Seed] = 0,
    *,
    discount: Share | None = None,
    starts: Unchecked[ArrayLike | None] = None,
    epsilon: Share = 0.0,
    record: bool = False,
    compiled: bool = True,
) -> Scores | list[Scores]:
    """Run a policy from the domain's reset, for at most `horizon` steps each time.

    A rollout's result depends only on the seed and its own number. A state, reward or feature that
    is not finite is an error, never a score, and so is an illegal action.

    Parameters
    ----------
    domain
        The simulator.
    policy
        An `lb.Policy`, a plain function `rule(state) -> action`, or an object with `act`. For a
        list of policies the result is a list of `Scores`, and all of them meet the same noise.
    rollouts
        How many episodes to run.
    horizon
        Their time limit. By default the domain's.
    seed
        A whole number or a `numpy.random.SeedSequence`.
    discount
        Also give each rollout's return under this discount, as `scores.discounted`.
    starts
        A row for each state to start from. Each is run `rollouts` times, one after another.
    epsilon
        The chance, at each step, of a random legal action in place of the policy's.
    record
        Also keep every step of the rollouts, as `scores.samples`.
    compiled
        If false, the functions of the domain and the policy are called as plain Python, with the
        same random numbers. Use it to debug them.
    """
    check_domain(domain)
    policies = policy if isinstance(policy, list) else [policy]
    with compiling(compiled):
        groups = _groups(domain, policies, "policy[{}]" if policies is policy else "policy")
    if discount is not None and "discounted" in domain.measures:
        raise InputError("The domain has a measure of its own called 'discounted'. Rename it.")
    horizon = horizon or domain.horizon
    given = None if starts is None else as_starts(domain, starts)
    count = rollouts if given is None else rollouts * len(given)
    check_evaluation(count * len(policies), horizon)
    keys = streams.keys(seed, streams.Purpose.EVALUATION, count)
    first = None if given is None else np.repeat(given, rollouts, axis=0)
    plan = EpisodePlan(keys, horizon, None, epsilon, starts=first, discount=discount)
    with compiling(compiled):
        scores: dict[int, Scores] = {}
        for numbers in groups:
            group = [policies[number] for number in numbers]
            scores.update(zip(numbers, _scores(domain, plan, group, record), strict=True))
    return [scores[n] for n in range(len(policies))] if isinstance(policy, list) else scores[0]


def _groups(domain: Domain | Environment, policies: list[Any], name: str) -> Iterable[list[int]]:
    """Check the policies, and list the positions of those that share each kernel.

    Any other policy is on its own. Of those that differ only in their weights, one speaks for all.
    """
    groups: dict[Hashable, list[int]] = {}
    kinds: dict[Hashable, list[int]] = {}
    for number, policy in enumerate(policies):
        is_linear = isinstance(policy, Policy) and policy.is_linear
        kind = (policy.basis, len(policy.weights)) if is_linear else number
        if (group := kinds.get(kind)) is None:
            check_policy(policy, domain.n_actions, name.format(number))
            if runs_in_kernels(domain, policy):
                group = kinds[kind] = groups.setdefault(key_of(policy), [])
            else:
                group = groups[number] = []
        group.append(number)
    return groups.values()


def _scores(
    domain: Domain | Environment, plan: EpisodePlan, policies: list[Any], record: bool
) -> list[Scores]:
    totals = roll_out(domain, plan, policies, record)
    joint = Scores(totals.steps, totals.returns, totals.terminated, totals.tracked)
    if plan.discount is not None:
        joint.measures["discounted"] = totals.discounted
    # A built-in measure of a rollout depends on that rollout alone, so one call serves all the
    # policies. A user's may compare the rollouts of a policy, or read their samples.
    is_shared = all(_is_built_in(measure) for measure in domain.measures.values())
    if is_shared:
        _add_measures(domain, joint)
    parts = _split(joint, len(policies)) if len(policies) > 1 else [joint]
    for number, policy in enumerate(policies if record else ()):
        own, columns = plan._replace(policy=policy), totals.columns
        if columns is None and isinstance(domain, Domain):
            # Compiled code is a function of the random numbers, so sampling takes the same steps.
            check_samples(steps := int(parts[number].steps.sum()))
            columns = sample(domain, own._replace(steps=steps))
        parts[number].samples = as_samples(domain, own, columns or {})
    for scores in () if is_shared else parts:
        _add_measures(domain, scores)
    return parts


def _split(joint: Scores, count: int) -> list[Scores]:
    """The scores of `count` policies, as views of theirs together."""
    columns = [
        column.reshape(count, -1) for column in (joint.steps, joint.returns, joint.terminated)
    ]
    tracked = joint.tracked.reshape(len(joint.tracked), *columns[0].shape).swapaxes(0, 1)
    parts = list(map(Scores, *columns, tracked))
    for name, values in joint.measures.items():
        for scores, row in zip(parts, values.reshape(count, -1), strict=True):
            scores.measures[name] = row
    return parts


def roll_out(
    domain: Domain | Environment, plan: EpisodePlan, policies: list[Any], record: bool = False
) -> Totals:
    """Run a plan under one policy, or under each of several that share a kernel."""
    if runs_in_kernels(domain, policies[0]):
        return in_lanes.roll_out(domain, plan, policies)
    steps = len(plan.keys) * plan.horizon if record else 0
    return stepwise.roll_out(domain, plan._replace(policy=policies[0], steps=steps))


def as_starts(domain: Domain | Environment, starts: ArrayLike) -> np.ndarray:
    if isinstance(domain, Environment):
        raise InputError("Gymnasium cannot be put in a state, so it takes no starts.")
    states = as_states(starts, len(domain.state_names))
    if domain.form.whole and not are_whole(states):
        raise InputError(
            "starts must be whole numbers, as the domain's states are. For floats, let its reset "
            "return floats."
        )
    return states


def _is_built_in(measure: Measure) -> bool:
    return isinstance(measure.value, FunctionType) and origin_of(measure.value) is Origin.LSPIBENCH


def _add_measures(domain: Domain | Environment, scores: Scores) -> None:
    for name, measure in domain.measures.items():
        values = np.asarray(checks.call(measure.value, scores), float)
        if values.shape not in ((), scores.steps.shape):
            raise InputError(f"The measure '{name}' must have one number for each rollout.")
        scores.measures[name] = values

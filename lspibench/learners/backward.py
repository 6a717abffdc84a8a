"""Backward induction, for episodes that end after a fixed number of steps.

There the best action depends on how many steps are left, so the step must be part of the state.
Otherwise the end looks like a random event that every step risks, and all values are wrong.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..bases import concatenate, polynomial
from ..bases.basis import Basis
from ..bases.rarity import BARRED
from ..bases.stages import by_stage
from ..common.arguments import NotNegative, Share, Unchecked, checked
from ..common.errors import InputError
from ..core.samples import Samples
from ..kernels.rows import best_rows
from ..kernels.solvers import Unsolved
from ..policies.policy import Policy
from .design import Design, check_arguments
from .lspi import lspi
from .remembering import remembers
from .systems import regression

# The end is fixed if the rate at which episodes ended one step earlier would end all the longest
# ones at once with less than this chance.
_COINCIDENCE = 1e-4
STEP = "steps_taken"  # The name of the variable that `with_step` adds.


class Clock(NamedTuple):
    """The state `variable` that tells the stage, and its value at each of the `stages`."""

    variable: int
    stages: list[float]


def steps_of(samples: Samples) -> np.ndarray:
    """Each row's position in its episode, from 0. An episode's rows must be together."""
    episode = samples.episode_index()
    begins = np.diff(episode, prepend=-1) != 0
    return np.arange(len(samples)) - np.flatnonzero(begins)[np.cumsum(begins) - 1]


def fixed_length(samples: Samples) -> int | None:
    """The number of steps after which every episode that lasts so long ends, if there is one."""
    if samples.terminated.all():
        return 1
    steps = steps_of(samples)
    reached, ended = np.bincount(steps), np.bincount(steps, samples.terminated)
    if ended[-1] < reached[-1] or (samples.continues() != (steps > 0)).any():
        return None
    rate = (ended[-2] + 1) / (reached[-2] + 2)  # Laplace's rule of succession.
    return len(reached) if rate ** reached[-1] < _COINCIDENCE else None


def clock_of(samples: Samples) -> Clock | None:
    """The variable that has one value of its own at each step, if the state has one."""
    steps = steps_of(samples)
    longest = samples.states[steps.argmax() - steps.max() : steps.argmax() + 1]
    for j, stages in enumerate(longest.T):
        if len(set(stages)) == len(stages) and (samples.states[:, j] == stages[steps]).all():
            return Clock(j, stages.tolist())
    return None


def with_step(samples: Samples) -> Samples:
    """The samples with one more state variable at the end: the step of the episode, from 0."""
    steps, dimension = steps_of(samples), samples.states.shape[1]
    names = samples.state_names or [f"state_{j}" for j in range(dimension)]
    return replace(
        samples,
        states=np.column_stack([samples.states, steps]),
        next_states=np.column_stack([samples.next_states, steps + 1]),
        second_states=None,
        state_names=[*names, STEP],
        state_labels=samples.state_labels and [*samples.state_labels, ()],
        form=None,
        symmetry=None,
        model=None,
    )


def induct(
    samples: Samples,
    clock: Clock,
    discount: float,
    learn: Callable[[int, Samples], Callable[[np.ndarray], np.ndarray]],
) -> None:
    """Call `learn(stage, samples)` for each stage from the last, as a problem of one decision.

    It returns the value of that stage, as a function of the rows whose next states lie in it.
    """
    later = None
    for stage in reversed(range(len(clock.stages))):
        rows = np.flatnonzero(samples.states[:, clock.variable] == clock.stages[stage])
        rewards, going = samples.rewards[rows], ~samples.terminated[rows]
        if later and going.any():
            rewards[going] += discount * later(rows[going])
        later = learn(
            stage, replace(samples[rows], rewards=rewards, terminated=np.ones_like(going))
        )


def joined(policies: Sequence[Policy], clock: Clock) -> Policy:
    """The policy that follows each of `policies` at its stage."""
    basis = by_stage([policy.basis for policy in policies], *clock)
    allowed = np.any([policy.allowed for policy in policies], axis=0)
    return Policy(basis, np.hstack([policy.weights for policy in policies]), allowed=allowed)


@checked
@remembers
def backward(
    samples: Unchecked[Samples], basis: Unchecked[Basis], discount: Share, ridge: NotNegative = 0.0
) -> Policy:
    """Backward induction: one regression for each step of an episode, from the last to the first.

    This is the Q-learning of dynamic treatment regimes. The episodes must end after a fixed number
    of steps, or sooner. Unless a state variable tells the step already, the policy takes it as one
    more variable at the end of the state, counted from 0.

    Parameters
    ----------
    samples, discount, ridge
        As in `lspi`.
    basis
        The features of the state, which get weights of their own at each step.
    """
    check_arguments(samples, basis)
    samples = samples.by_episode()
    if not (length := fixed_length(samples)):
        raise InputError(
            "backward needs whole episodes that end, as terminal, after a fixed number of steps. "
            "For these samples use lspi_plus."
        )
    if length == 1:
        return lspi(samples, basis, discount, ridge)
    if basis.n_actions:
        raise InputError("Over several steps, backward needs a basis of the state alone.")
    whole, steps = Design(samples, basis), steps_of(samples)
    policies: list[Policy] = []
    for stage in reversed(range(length)):
        part = samples[np.flatnonzero(steps == stage)]
        design, targets = Design(part, basis, features=whole.features), part.rewards
        if policies:
            there, later = design.next_rows(np.arange(len(part))), policies[0]
            _, values = best_rows(there, later.weights, later.allowed, part.next_legal)
            targets = targets + discount * values
        try:
            weights, _ = regression(design, ridge)(design.project(design.taken, targets))
        except Unsolved as error:
            raise InputError(f"Step {stage} of the episodes cannot be fitted. {error}") from None
        policy = Policy(whole.basis, weights.reshape(design.shape), allowed=design.allowed)
        policies.insert(0, policy)
    if not (clock := clock_of(samples)):
        samples, clock = with_step(samples[:1]), Clock(-1, [*range(length)])
    return replace(
        joined([_without_untried(policy) for policy in policies], clock),
        action_labels=samples.action_labels,
        state_names=samples.state_names,
        state_labels=samples.state_labels,
        discount=discount,
        status="converged",
    )


def _without_untried(policy: Policy) -> Policy:
    """A stage's policy, with a weight that bars each action that the stage has no sample of."""
    if policy.allowed.all():
        return policy
    basis = concatenate([policy.basis, polynomial(0)])
    return Policy(basis, np.column_stack([policy.weights, -BARRED * ~policy.allowed]))

"""Backward induction, for episodes that end after a fixed number of steps.

There the best action depends on how many steps are left, so the step must be part of the state.
Otherwise the end looks like a random event that every step risks, and all values are wrong.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..bases import concatenate, polynomial
from ..bases.basis import Basis
from ..bases.rarity import BARRED
from ..bases.stages import by_stage
from ..common.arguments import NotNegative, Share, Unchecked, checked
from ..common.errors import InputError
from ..core.samples import Samples
from ..kernels.solvers import Unsolved
from ..policies.policy import Policy
from .design import Design, check_arguments
from .episodes import Clock, Episodes
from .lspi import lspi
from .remembering import remembers
from .systems import regression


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
    episodes = Episodes(samples)
    if not (length := episodes.fixed_length):
        raise InputError(
            "backward needs whole episodes that end, as terminal, after a fixed number of steps. "
            "For these samples use lspi_plus."
        )
    if length == 1:
        return lspi(samples, basis, discount, ridge)
    if basis.n_actions:
        raise InputError("Over several steps, backward needs a basis of the state alone.")
    whole = Design(samples, basis)
    policies: list[Policy] = []
    for stage in reversed(range(length)):
        part = samples[episodes.firsts[episodes.sizes > stage] + stage]
        design = Design(part, basis, features=whole.features)
        if policies:
            greedy = design.greedy_after(np.arange(len(part)), policies[0].allowed)
            part.rewards += discount * greedy(policies[0].weights)[1]
        try:
            weights, _ = regression(design, ridge)(design.b)
        except Unsolved as error:
            raise InputError(f"Step {stage} of the episodes cannot be fitted. {error}") from None
        policy = Policy(whole.basis, weights.reshape(design.shape), allowed=design.allowed)
        policies.insert(0, policy)
    if not (clock := episodes.clock):
        samples, clock = Episodes(samples[:1]).with_step(), Clock(-1, [*range(length)])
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

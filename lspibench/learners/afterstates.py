"""Lambda policy iteration from played episodes (Bertsekas and Ioffe 1996).

An afterstate is what an action leads to before any random event. If a general basis describes
it, and one more feature is the reward, with the `known` weight 1, then Q(s, a) = r + V(afterstate).
"""

import numpy as np

from ..bases.basis import Basis
from ..common.arguments import Share, Unchecked, checked
from ..core.samples import Samples
from ..kernels.solvers import Unsolved
from ..policies.acting import AnyPolicy, check_policy
from ..policies.policy import Policy
from . import systems
from .design import Design, check_arguments
from .iteration import Iterates, unsolved
from .remembering import remembers


@checked
@remembers
def afterstate_pi(
    samples: Unchecked[Samples],
    basis: Unchecked[Basis],
    discount: Share,
    lam: Share,
    previous: Unchecked[AnyPolicy | None] = None,
) -> Policy:
    """One iteration of lambda policy iteration, for a growing batch that keeps the new samples.

    It evaluates the policy that played these episodes: Q is fitted by least squares to their
    lambda-returns. The basis's `known` weights are not fitted.

    Parameters
    ----------
    samples, basis, discount
        As in `lspi`.
    lam
        The decay of the returns: 0 is one step, and 1 the rest of the episode.
    previous
        The policy that played. If it is linear in this basis, the returns bootstrap from its
        weights, and any that the samples do not determine are kept. Otherwise the weights start at
        zero.
    """
    check_arguments(samples, basis)
    design = Design(samples.by_episode(), basis)
    weights = np.where(
        design.free.reshape(design.shape), _weights_of(previous, design), design.known
    )
    iterates = Iterates(design, weights)
    with np.errstate(all="ignore"):
        design = design.changed(rewards=_lambda_errors(design, weights, discount, lam))
        try:
            change, rank = systems.regression(design, 0.0)(design.b)
        except Unsolved as error:
            return iterates.policy(design, discount, unsolved(error, "The weights stay."))
    if not np.isfinite(change).all():
        return iterates.policy(design, discount, "diverged")
    iterates.add(weights + change.reshape(design.shape))
    return iterates.policy(design, discount, "capped", rank and rank + len(basis.known))


def _weights_of(previous: AnyPolicy | None, design: Design) -> np.ndarray:
    if previous is not None:
        check_policy(previous, design.samples.n_actions, "previous")
    if isinstance(previous, Policy) and previous.basis.is_same(design.basis):
        return previous.weights - (0.0 if previous.anchor is None else previous.anchor)
    return np.zeros(design.shape)


def _lambda_errors(design: Design, weights: np.ndarray, discount: float, lam: float) -> np.ndarray:
    """Each sample's lambda-return minus its Q: a decaying sum of the TD errors from there on."""
    samples, continues = design.samples, design.samples.continues()
    values = design.values(design.taken, weights)
    followed = np.append(continues[1:], False)
    following = np.where(followed, np.append(values[1:], 0.0), 0.0)
    cut = np.flatnonzero(~followed & ~samples.terminated)
    if cut.size:  # These episodes were cut off, so the greedy action is taken as the next.
        following[cut] = design.values(design.greedy(weights), weights, cut)
    errors = samples.rewards + discount * following - values
    systems.sum_backwards(errors[:, None], discount * lam * continues)
    return errors

"""Pessimistic value iteration (Jin, Yang and Wang 2021), as a linear policy."""

import numpy as np

from ..bases.basis import Basis
from ..common.arguments import NotNegative, Positive, Share, Unchecked, checked
from ..core.samples import Samples
from ..policies.policy import Policy
from .behaviour import choice_features, modelled_rows
from .design import Design, Side, as_dense
from .fitted_q import regressions
from .iteration import Evaluator, Iterations, iterate
from .remembering import remembers
from .settling import PRECISION

_STATES = 4096  # The bonus is fitted on this many of the sampled states.


@checked
@remembers
def pessimistic(
    samples: Unchecked[Samples],
    basis: Unchecked[Basis],
    discount: Share,
    bonus: NotNegative = 1.0,
    ridge: Positive = 1e-3,
    max_iterations: Iterations = 200,
) -> Policy:
    """Fitted Q iteration less an elliptical bonus, which is large where the samples are few.

    The bonus of a state and an action is sqrt(phi' (G + ridge I)^-1 phi), for the Gram matrix G of
    the samples. Its least-squares fit by the features stands in for it, so the policy is linear.

    Parameters
    ----------
    samples, basis, discount, ridge, max_iterations
        As in `lspi`.
    bonus
        The weight of the bonus, in units of the rewards' root mean square.
    """
    design = Design(samples, basis, dense_for="the bonus")
    design.store_if_it_pays()
    scale = np.sqrt(np.average(samples.rewards**2, weights=samples.counts()))
    penalty = bonus * scale * _fitted_bonus(design, ridge).ravel()
    regression = regressions(design, ridge).solve

    def solve(
        successors: tuple[Side, ...], weights: np.ndarray, discount: float
    ) -> tuple[np.ndarray, int | None]:
        fitted, rank = regression(successors, weights, discount)
        return fitted - penalty, rank

    evaluation = Evaluator(design, solve, sides=0, exact=False)
    return iterate(evaluation, discount, max_iterations, precision=PRECISION)


def _fitted_bonus(design: Design, ridge: float) -> np.ndarray:
    """Weights that give the bonus of every action in the sampled states, taken there or not."""
    free = design.free[: design.basis.size]
    phi = as_dense(choice_features(design, modelled_rows(design, _STATES)))[:, free]
    grams = design.grams[:, free][..., free] + ridge * np.eye(free.sum())
    squares = [np.einsum("sk,sk->s", phi @ inverse, phi) for inverse in np.linalg.inv(grams)]
    bonuses = np.sqrt(np.maximum(squares, 0))
    weights = np.zeros(design.shape)
    weights[:, free] = np.linalg.lstsq(phi, bonuses.T, rcond=None)[0].T
    return weights

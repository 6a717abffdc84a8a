"""Features that say how rarely a behaviour takes each action, so that a linear Q can avoid it."""

from typing import Any

import numpy as np

from ..common.arguments import Points, Share
from ..common.errors import InputError
from ..core.masks import masked
from .basis import Basis, built_in

BARRED = 1e9


def mixed_softmax(logits: np.ndarray, epsilon: float, legal: np.ndarray | None) -> np.ndarray:
    """The chances of a softmax over the legal actions that plays uniformly with chance epsilon."""
    logits = np.asfortranarray(masked(logits, legal))  # NumPy is slow along short rows.
    chances: np.ndarray = logits - logits.max(axis=1, keepdims=True)
    uniform = 1 / logits.shape[1] if legal is None else legal / legal.sum(axis=1, keepdims=True)
    totals = np.exp(chances, out=chances).sum(axis=1, keepdims=True)
    chances *= 1 - epsilon
    chances /= totals
    chances += epsilon * uniform
    return chances


def rarities(chances: np.ndarray, least: np.ndarray) -> np.ndarray:
    """How rare each action is, by the behaviour's chances."""
    usual, rare = chances.max(axis=1, keepdims=True), np.maximum(chances, 1e-300)
    np.log(np.divide(usual, rare, out=rare), out=rare)
    return np.where(chances < np.minimum(least, usual), BARRED, rare) if np.any(least) else rare


def scaled(rare: np.ndarray, phi: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Each state's `rarities`, times the length of `spread` @ phi. A barred action stays so."""
    errors = phi @ spread.T
    lengths = np.sqrt(np.einsum("sk,sk->s", errors, errors))
    return np.where(rare < BARRED, rare * lengths[:, None], BARRED)


@built_in
def rarity(
    part: dict[str, Any],
    logits: Points,
    epsilon: Share = 0.0,
    least: list[Share] | None = None,
    spread: Points | None = None,
) -> Basis:
    """For each action, the logarithm of how many times more often the usual action is taken.

    Parameters
    ----------
    part
        The table of a dense built-in basis.
    logits
        A row of weights of its features for each action. The behaviour is their softmax.
    epsilon
        The chance that the behaviour plays uniformly instead.
    least
        A chance for each action. Where the action is less likely than that, and is not the usual
        one, its feature is 1e9, which bars it.
    spread
        A matrix with a column for each of the first features of `part`. The logarithms are
        multiplied by the length of its product with those. With a square root of the covariance of
        Q's weights, that is Q's standard error in the state.
    """
    from . import from_recipe

    inner, weights = from_recipe(part), np.array(logits)
    if inner.n_actions or weights.shape[1] != inner.size:
        raise InputError(f"logits must have a row of {inner.size} weights for each action.")

    if least is not None and len(least) != len(weights):
        raise InputError(f"least must have a chance for each of the {len(weights)} actions.")
    floor, root = np.array(least or 0.0), np.array(spread or [[]])
    if root.shape[1] > inner.size:
        raise InputError(f"spread must have at most {inner.size} columns.")

    def features(states: np.ndarray) -> np.ndarray:
        phi = inner(states)
        rare = rarities(mixed_softmax((weights @ phi.T).T, epsilon, None), floor)
        rare = scaled(rare, phi[:, : root.shape[1]], root) if spread else rare
        if not np.isfinite(rare.sum()):
            raise InputError("The features of rarity overflow. Lower its logits or its spread.")
        return rare

    return Basis(features, len(weights), dimension=inner.dimension, batched=True)

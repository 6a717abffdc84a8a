"""Garnet problems: random MDPs with few successors."""

import numpy as np

from ..common import limits
from ..common.arguments import checked
from ..common.errors import InputError
from ..core.mdp import MDP

_ATTEMPTS = 1000


@checked
def garnet(
    rng: np.random.Generator, states: int, actions: int, branching: int, *, connected: bool = False
) -> MDP:
    """A random `MDP`, with rewards from U(-1, 1).

    Parameters
    ----------
    rng
        A NumPy generator.
    states, actions
        How many there are.
    branching
        How many successors each state and action has.
    connected
        Draw until random actions lead from every state to every other.
    """
    check_garnet(states, actions, branching)
    for _ in range(_ATTEMPTS):
        transitions = np.zeros((states, actions, states))
        successors = rng.random(transitions.shape).argsort()[..., :branching]
        shares = rng.dirichlet(np.ones(branching), (states, actions))
        np.put_along_axis(transitions, successors, shares, axis=-1)
        if not connected or irreducible(transitions.sum(axis=1)):
            return MDP(transitions, rng.uniform(-1, 1, (states, actions)))
    raise InputError(
        f"None of {_ATTEMPTS} Garnet problems with {states} states and branching {branching} "
        "was connected. Raise branching."
    )


def check_garnet(states: int, actions: int, branching: int, features: int = 1) -> None:
    """Refuse sizes that make no problem, or too large a one."""
    limits.check(states * actions, limits.STATES, "states x actions", "Lower either.")
    if actions < 1:
        raise InputError(f"actions must be 1 or more, not {actions}.")
    for name, count in (("branching", branching), ("features", features)):
        if not 1 <= count <= states:
            raise InputError(f"{name} must be from 1 to the {states} states, not {count}.")


def random_features(rng: np.random.Generator, states: int, size: int, constant: bool) -> np.ndarray:
    """Entries from U(-1, 1), but for a first column of ones if `constant`."""
    features = rng.uniform(-1, 1, (states, size))
    if constant:
        features[:, 0] = 1
    return features


def skewed_weights(rng: np.random.Generator, states: int, concentration: float) -> np.ndarray:
    """Positive Dirichlet weights, the more uneven the lower their `concentration`."""
    weights = rng.dirichlet(np.full(states, concentration)) + 1e-8
    return weights / weights.sum()


def irreducible(P: np.ndarray) -> bool:
    """Whether every state leads to every other."""
    links = P > 0
    # Most sparse draws have a state that nothing enters, which is far quicker to see.
    return bool(links.any(axis=0).all()) and _reaches_all(links) and _reaches_all(links.T)


def _reaches_all(links: np.ndarray) -> bool:
    """Whether a breadth-first search from the first state finds them all."""
    seen = latest = np.arange(len(links)) == 0
    while latest.any():
        latest = links[latest].any(axis=0) & ~seen
        seen = seen | latest
    return bool(seen.all())

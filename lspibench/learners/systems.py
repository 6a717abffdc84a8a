"""Estimates of the system A w = b whose solution is Q of a policy (Lagoudakis and Parr 2003, 6).

Below, phi is phi(s, a), and phi' is phi(s', pi(s')), which is zero after a terminal step. Each
system is a function of the successors with the policy's actions.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..common import limits
from ..common.errors import InputError
from ..core.basis import Basis
from ..core.samples import Samples
from ..jit import kernel
from ..jit.primitives import store
from .moments import Design, Side

System = Callable[[tuple[Side, ...]], tuple[np.ndarray, np.ndarray]]


def fixed_point(design: Design, discount: float) -> System:
    """LSTDQ (Figure 5): A = sum of phi (phi - discount phi')^T, and b = sum of phi r."""
    cross, known = np.zeros(0), None

    def system(successors: tuple[Side, ...]) -> tuple[np.ndarray, np.ndarray]:
        nonlocal cross, known
        (new,) = successors
        moved = np.flatnonzero(new.actions != known.actions) if known else None
        if known is None or moved is None or 2 * len(moved) > len(new.actions):
            cross = design.outer(design.taken, new)
        elif len(moved):  # Late iterations change few actions.
            cross += design.outer(design.taken, new, moved)
            cross -= design.outer(design.taken, known, moved)
        known = new
        return design.gram - discount * cross, design.b

    return system


def bellman_residual(design: Design, discount: float) -> System:
    """A = sum of (phi - discount phi'')(phi - discount phi')^T, and b likewise with r (9.1).

    Without a second successor phi'' is phi', which also penalises the variance of the successor.
    """

    def system(successors: tuple[Side, ...]) -> tuple[np.ndarray, np.ndarray]:
        first, second = successors[0], successors[-1]
        back, rewarded = design.sums(second, design.taken, rewards=True)
        cross = design.outer(design.taken, first) + back
        A = design.gram - discount * cross + discount**2 * design.outer(second, first)
        return A, design.b - discount * rewarded

    return system


def traced(design: Design, discount: float, lam: float) -> System:
    """LSTDQ(lambda): the first phi of A and b becomes a trace z = phi + discount lam z.

    The trace starts afresh with each episode, and at each action that the policy would not have
    taken (Watkins's rule), so the samples may come from any behaviour.
    """
    samples, continues = design.samples, design.samples.continues()

    def system(successors: tuple[Side, ...]) -> tuple[np.ndarray, np.ndarray]:
        (following,) = successors
        decay = discount * lam * (continues & (samples.actions == np.roll(following.actions, 1)))
        A, b, carried = np.zeros((design.size,) * 2), np.zeros(design.size), np.zeros(design.size)
        for rows in design.chunks(np.arange(len(samples))):
            z, difference = temporal_differences(design, following, discount, rows)
            _trace(z, decay[rows], carried)
            A += z.T @ difference
            b += samples.rewards[rows] @ z
        return A, b

    return system


def temporal_differences(
    design: Design, following: Side, discount: float, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted phi, and phi - discount phi', for one chunk of rows."""
    phi = design.dense(design.taken, rows)
    return phi * design.samples.counts(rows)[:, None], phi - discount * design.dense(
        following, rows
    )


@kernel
def _trace(phi: np.ndarray, decay: np.ndarray, z: np.ndarray) -> None:
    for i in range(len(phi)):
        for j in range(len(z)):
            phi[i, j] = z[j] = phi[i, j] + decay[i] * z[j]


def expected(samples: Samples, doubled: bool) -> Samples:
    """Replace each sample by all its successors, weighted by the model's probabilities.

    Any system of these is its model form (Figure 7). `doubled` takes every pair of successors.
    """
    if (model := samples.model) is None:
        raise InputError("model = true needs samples from a domain that declares its model.")
    counts = np.zeros(model.rewards.shape)
    np.add.at(counts, (model.index(samples.states), samples.actions), samples.counts())
    s, a, following = np.nonzero(model.transitions * counts[..., None])
    second, weights = following, counts[s, a] * model.transitions[s, a, following]
    if doubled:
        limits.check(len(s) * len(counts), limits.SAMPLES, "pairs of successors", "Use doubled.")
        row, second = np.nonzero(model.transitions[s, a])
        s, a, following = s[row], a[row], following[row]
        weights = weights[row] * model.transitions[s, a, second]
    never = np.zeros(len(s), bool)
    return replace(
        samples,
        states=model.states[s],
        actions=a,
        rewards=model.rewards[s, a],
        next_states=model.states[following],
        terminated=never,
        episodes=None,
        weights=weights,
        second_states=model.states[second],
        second_terminated=never,
    )


def mirrored(samples: Samples) -> Samples:
    """The samples, followed by their images under their domain's symmetry."""
    if samples.symmetry is None:
        raise InputError("mirror needs samples from a domain that declares a symmetry.")
    mirror, dimension = samples.symmetry.state, samples.states.shape[1]

    def features(state: tuple[float, ...], out: np.ndarray) -> None:
        store(out, mirror(state))

    image, count = Basis(features, dimension, dimension=dimension), len(samples)
    both = samples[np.tile(np.arange(count), 2)]
    both.actions[count:] = np.take(samples.symmetry.actions, samples.actions)
    for states in (both.states, both.next_states, both.second_states):
        if states is not None:
            states[count:] = image(states[count:])
    return both

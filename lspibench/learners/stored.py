"""Features that are made once and kept, for learners that read them again and again."""

from typing import NamedTuple

import numpy as np

from ..common import limits
from ..core.samples import Samples
from ..jit import kernel, packs
from ..kernels.features import FeatureMap


class Stored(NamedTuple):
    """Rows of features, as `FeatureMap` makes them.

    `here` and `there` give the row of each sample's state and next state, or -1 for a terminal one.
    A general basis has a row for each action, from that row on.
    """

    table: np.ndarray
    here: np.ndarray
    there: np.ndarray


def store_features(features: FeatureMap, samples: Samples) -> Stored:
    """The features of all states and next states.

    A next state that the following sample starts from is held only once, which halves both the work
    and the memory that each pass must read.
    """
    variants, pitch = features.basis.n_actions or 1, features.pitch
    here, there = np.empty((2, len(samples)), np.int64)
    states = np.empty((2 * len(samples), samples.states.shape[1]))
    count = _lay_out(samples.states, samples.next_states, samples.terminated, here, there, states)
    states = states[:count]
    remedy = "Use fewer samples, or a least-squares learner, which need not store them."
    limits.check(count * variants * pitch, limits.STORED_FEATURES, "stored features", remedy)
    if variants == 1:
        return Stored(features(states, np.zeros(count, np.int64)), here, there)
    live = ~samples.terminated
    if samples.next_legal is None:
        actions = np.tile(np.arange(variants), count)
        table = features(states, actions, np.arange(count).repeat(variants))
    else:  # A general basis may be undefined for an illegal action.
        needed, table = np.zeros((count, variants), bool), packs.zeros(count * variants, pitch)
        needed[there[live]], needed[here, samples.actions] = samples.next_legal[live], True
        features.by_action(states, np.arange(count), needed, table.reshape(count, variants, -1))
    return Stored(table, here * variants, np.where(live, there * variants, -1))


@kernel
def _lay_out(
    states: np.ndarray,
    next_states: np.ndarray,
    terminated: np.ndarray,
    here: np.ndarray,
    there: np.ndarray,
    out: np.ndarray,
) -> int:
    """Copy the states and next states to `out`, and return the number of rows that they fill.

    `here` and `there` are filled as `Stored` describes. A state that equals the next state of the
    sample before it shares that row.
    """
    count = 0
    for i in range(len(states)):
        is_new = i == 0 or terminated[i - 1]
        for j in range(0 if is_new else states.shape[1]):
            is_new |= states[i, j] != next_states[i - 1, j]
        here[i], there[i] = count - 1 + is_new, -1 if terminated[i] else count + is_new
        for j in range(states.shape[1]):
            out[here[i], j], out[here[i] + 1, j] = states[i, j], next_states[i, j]
        count = max(here[i], there[i]) + 1
    return count

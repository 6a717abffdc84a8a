"""Features that are made once and kept, for learners that read them again and again."""

from typing import NamedTuple

import numpy as np

from ..common import limits
from ..core.samples import Samples
from ..jit import packs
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
    extra = ~np.append(samples.continues()[1:], False) & ~samples.terminated
    here, apart = np.arange(len(samples)) + np.cumsum(extra) - extra, np.flatnonzero(extra)
    there, count = np.where(samples.terminated, -1, here + 1), len(samples) + len(apart)
    remedy = "Use fewer samples, or a least-squares learner, which need not store them."
    limits.check(count * variants * pitch, limits.STORED_FEATURES, "stored features", remedy)
    states = np.empty((count, samples.states.shape[1]))
    for j, column in enumerate(states.T):  # NumPy scatters columns far faster than short rows.
        column[here], column[there[apart]] = samples.states[:, j], samples.next_states[apart, j]
    if variants == 1:
        return Stored(features(states, np.zeros(count, np.int64)), here, there)
    needed, live = np.ones((count, variants), bool), ~samples.terminated
    if samples.next_legal is not None:
        needed[:] = False
        needed[there[live]] = samples.next_legal[live]
        needed[here, samples.actions] = True
    table = packs.zeros(count, variants, pitch)
    features.by_action(states, np.arange(count), needed, table)
    return Stored(table.reshape(-1, pitch), here * variants, np.where(live, there * variants, -1))

"""Features that are made once and kept, for learners that go through the samples one at a time."""

from typing import NamedTuple

import numpy as np

from ..common import limits
from ..jit import packs
from .design import Design


class Stored(NamedTuple):
    """`table[state, action of a general basis]` is a row of features, as `FeatureMap` makes them.

    `here` and `there` give each sample's state and next state in it. A terminal one is -1.
    """

    table: np.ndarray
    here: np.ndarray
    there: np.ndarray


def store_features(design: Design) -> Stored:
    """The features of all states and next states.

    A next state that the following sample starts from is held only once, because the speed of
    replay is limited by how much memory it reads.
    """
    samples, variants = design.samples, design.basis.n_actions or 1
    joined = np.append(samples.continues()[1:], False)
    extra = ~joined & ~samples.terminated
    here = np.arange(len(samples)) + np.cumsum(extra) - extra
    there, count = np.where(samples.terminated, -1, here + 1), len(samples) + int(extra.sum())
    pitch = design.features.pitch
    remedy = "Use fewer samples, or a least-squares learner, which stores none."
    limits.check(count * variants * pitch, limits.STORED_FEATURES, "stored features", remedy)
    states = np.empty((count, samples.states.shape[1]))
    states[here], states[here[extra] + 1] = samples.states, samples.next_states[extra]
    if variants == 1 or samples.next_legal is None:
        rows, actions = np.divmod(np.arange(count * variants), variants)
        table = design.features(states, actions, rows).reshape(count, variants, pitch)
        return Stored(table, here, there)
    needed, live = np.zeros((count, variants), bool), ~samples.terminated
    needed[there[live]] = samples.next_legal[live]
    needed[here, samples.actions] = True
    table = packs.zeros(count, variants, pitch)
    design.features.by_action(states, np.arange(count), needed, table)
    return Stored(table, here, there)

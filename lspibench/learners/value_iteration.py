"""Fitted Q iteration on a table, which is value iteration on the model that the samples count."""

import numpy as np
import scipy

from ..core.states import first_of_each, number_rows
from .design import Design
from .iteration import Evaluator


def is_tabular(design: Design) -> bool:
    """Whether the basis gives each state a single feature, whatever the action."""
    return design.basis.active == 1 and not design.basis.n_actions


def value_iteration(design: Design, ridge: float) -> Evaluator:
    """One sweep of value iteration, as a step for `iterate`.

    Equal transitions are added up beforehand, and each distinct next state is valued only once.
    """
    samples, live = design.samples, np.flatnonzero(~design.samples.terminated)
    value, index = design.features.unpadded(samples.states, samples.actions).T
    pair = design.basis.size * samples.actions + index.astype(int)
    weighted = samples.counts() * value
    design.squares = np.bincount(pair, weighted * value, design.size)
    used = design.squares + ridge > 0
    shares = np.divide(1, design.squares + ridge, out=np.zeros(design.size), where=used)
    rewards = shares * np.bincount(pair, weighted * samples.rewards, design.size)
    rank = None if design.sparse else int(used.sum())
    if not live.size:
        return Evaluator(design, lambda *_: (rewards, rank), sides=0, exact=False)

    seen = design.features.unpadded(samples.next_states, samples.actions[live], live)
    if samples.next_legal is not None:
        seen = np.column_stack([seen, np.packbits(samples.next_legal[live], axis=1)])
    following = number_rows(seen)
    examples = live[first_of_each(following)]
    greedy, pair = design.greedy_after(examples, design.allowed), pair[live]
    entries = weighted[live] * shares[pair], (pair, following)
    chances = scipy.sparse.csr_array(entries, (design.size, len(examples)))

    def sweep(_: object, weights: np.ndarray, discount: float) -> tuple[np.ndarray, int | None]:
        return rewards + chances @ (discount * greedy(weights.reshape(design.shape))[1]), rank

    return Evaluator(design, sweep, sides=0, exact=False)

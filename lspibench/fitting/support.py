"""Which actions a log has tried near each of its states, and what to assume of the others."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from ..core.samples import Samples
from .evidence import Evidence

_PROBES = 4000
_PER_ACTION = 15  # Neighbours. Random play then misses an action once in three million states.
_RARE = 0.2  # Of the share that random play would give an action.


def nearby_shares(log: Evidence, rows: np.ndarray, probes: np.ndarray) -> np.ndarray:
    """For each row in `probes`, each action's share among the `rows` nearest to its state.

    In a log of ids or labels, only the state itself is near.
    """
    samples = log.samples
    scale = samples.states[rows].std(axis=0)
    scale[scale == 0] = 1
    count = min(len(rows), _PER_ACTION * samples.n_actions)
    tree = KDTree(samples.states[rows] / scale, balanced_tree=False)
    gaps, near = tree.query(samples.states[probes] / scale, range(1, count + 1), eps=1.0)
    counted = gaps == 0 if log.finite else np.isfinite(gaps)
    counts = np.zeros((len(probes), samples.n_actions))
    np.add.at(counts, (np.arange(len(probes))[:, None], samples.actions[rows][near]), counted)
    return counts / counts.sum(axis=1, keepdims=True).clip(1)


def is_rare(shares: np.ndarray) -> np.ndarray:
    return shares < _RARE / shares.shape[1]


def with_untried_actions(log: Evidence, rows: np.ndarray, rng: np.random.Generator) -> Samples:
    """The samples in `rows`, and made-up ones for the actions that were never tried nearby.

    Such an action is taken to do what the logged one did, at a cost. Otherwise its Q would be
    whatever the basis extrapolates, which is often the largest.
    """
    samples, returns = log.samples[rows], log.returns
    # A search among many variables visits most rows, so there it has fewer of them.
    pool = log.some(_PROBES * 50 // samples.states.shape[1], rng, rows)
    probes = rng.permutation(pool)[:_PROBES]
    untried = nearby_shares(log, pool, probes) == 0
    untried &= np.bincount(samples.actions, minlength=samples.n_actions) > 0
    if (legal := log.legal(probes)) is not None:
        untried &= legal
    if not untried.any():
        return samples
    probe, action = np.nonzero(untried)
    made_up = log.samples[probes[probe]]
    made_up = replace(
        made_up,
        actions=action,
        rewards=made_up.rewards - returns.largest_reward,
        weights=made_up.counts() * len(rows) / (len(probes) * samples.n_actions),
    )
    return Samples.concat([samples, made_up])

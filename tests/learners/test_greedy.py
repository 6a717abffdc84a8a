"""The choice of actions from stored features, and the backup that is made in the same pass."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lspibench.kernels.rows import Rows, padded
from lspibench.kernels.values import Backup, Greedy

KINDS = {"narrow": (11, 0), "wide": (70, 0), "sparse": (30, 3)}  # The size, and the active ones.


@pytest.mark.parametrize("general", [False, True])
@pytest.mark.parametrize("kind", KINDS)
@given(st.integers(0, 2**32), st.integers(1, 80), st.integers(1, 19))
def test_choices_and_backups_are_numpys(kind, general, seed, count, n_actions):
    """Small whole numbers make every sum exact, and give many ties."""
    rng, (size, active) = np.random.default_rng(seed), KINDS[kind]
    variants, blocks = (n_actions, 1) if general else (1, n_actions)
    phi = table = rng.integers(-2, 3, (count * variants, active or size)).astype(float)
    if active:
        indices, phi = rng.integers(size, size=table.shape), np.zeros((len(table), size))
        np.add.at(phi, (np.arange(len(phi))[:, None], indices), table)
    table = np.hstack([table, indices]) if active else padded(table)
    there = np.where(rng.random(count) < 0.2, -1, variants * rng.integers(count, size=count))
    legal, allowed = rng.random((count, n_actions)) < 0.5, rng.random(n_actions) < 0.8
    legal[np.arange(count), rng.integers(n_actions, size=count)] = True
    weights = rng.integers(-1, 2, (blocks, size)).astype(float)
    here, block = rng.integers(len(phi), size=count), rng.integers(blocks, size=count)
    rewards, counts = rng.integers(5, size=(2, count)).astype(float)
    backup = Backup(here, block, rewards, counts, 0.5, padded(0 * weights))

    actions, values = Greedy(Rows(table, there, active), allowed, legal, general)(weights, backup)

    q = (phi @ weights.T).reshape(count, n_actions)[there // variants]
    best = np.where(legal, np.where(allowed, q, -1e9), -np.inf).argmax(axis=1)
    np.testing.assert_array_equal(actions, np.where(there < 0, -1, best))
    np.testing.assert_array_equal(values, np.where(there < 0, 0, q[np.arange(count), best]))
    amounts = counts * (rewards + 0.5 * values)
    expected = (np.eye(blocks)[block].T * amounts) @ phi[here]
    np.testing.assert_array_equal(backup.out[:, :size], expected)

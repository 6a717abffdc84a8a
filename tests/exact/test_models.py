"""Finding a model's states, and whether they all lead to each other."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

import lspibench as lb
from lspibench.exact.random_problems import irreducible

SEEDS = st.integers(0, 2**32)


@given(SEEDS, st.sampled_from([1, 0.1, -1e17]))
def test_states_are_found_wherever_they_are_listed(seed, unit):
    rng = np.random.default_rng(seed)
    states = unit * rng.permutation(np.unique(rng.integers(-3, 4, (40, 3)), axis=0))
    count = len(states) - 1
    model = lb.MDP(np.eye(count)[:, None], np.zeros((count, 1)), states[:count])
    wanted = rng.integers(count, size=100)
    np.testing.assert_array_equal(model.index(states[wanted]), wanted)
    with pytest.raises(lb.InputError, match="has no state"):
        model.index(states)


@given(SEEDS, st.integers(1, 9), st.floats(0.1, 0.6))
def test_a_chain_is_irreducible_if_it_has_one_component(seed, count, density):
    rng = np.random.default_rng(seed)
    P = np.eye(count)[rng.integers(count, size=count)] + (rng.random((count, count)) < density)
    assert irreducible(P) == (connected_components(P, connection="strong")[0] == 1)

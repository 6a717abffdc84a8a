import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lspibench as lb
from lspibench.exact.problems import boyan
from lspibench.learners.prediction_walk import walk

CHAIN = lb.domains.chain()


def test_one_sample():
    samples = lb.collect(CHAIN, steps=5)
    for index in (0, np.int64(3), -1):
        assert len(samples[index]) == 1
        assert (samples[index].next_states == samples.next_states[index]).all()
    assert len(list(samples)) == 5


@given(st.lists(st.integers(1, 4), min_size=1, max_size=4))
def test_concat_keeps_episodes_apart(counts):
    sets = [lb.collect(CHAIN, count, 3, seed) for seed, count in enumerate(counts)]
    joined = lb.Samples.concat(sets)
    assert joined.episodes.tolist() == np.repeat(range(sum(counts)), 3).tolist()
    assert joined.rewards.tolist() == [reward for part in sets for reward in part.rewards]
    assert (joined.probabilities == 0.5).all()
    assert joined.model is CHAIN.model


def test_joined_walks_are_plain_samples():
    assert type(lb.Samples.concat([walk(boyan(), 5), walk(boyan(), 7)])) is lb.Samples


def test_sets_of_different_problems_are_not_joined():
    wide = lb.Samples([[0, 0]], [0], [0], [[0, 0]], [False])
    with pytest.raises(lb.InputError, match="number of state variables"):
        lb.Samples.concat([lb.collect(CHAIN, steps=2), wide])


@pytest.mark.parametrize(
    "rows", [-1, [3, 0, -2], slice(None, None, -2), np.arange(6) % 2 == 0, [True] * 6, range(2)]
)
def test_some_rows_are_those_that_numpy_picks(rows):
    states = np.arange(12.0).reshape(6, 2)
    samples = lb.Samples(states, np.arange(6), np.arange(6), -states, np.zeros(6), weights=range(6))
    part, expected = samples[rows], np.atleast_1d(np.arange(6)[rows])
    np.testing.assert_array_equal(part.next_states, -states[expected])
    np.testing.assert_array_equal(part.counts(), expected)
    assert part.states.flags.c_contiguous
    assert part.n_actions == 6


@pytest.mark.parametrize("rows", [[], slice(0), [[0, 1]], [False, False]])
def test_a_choice_of_no_rows_is_refused(rows):
    with pytest.raises(lb.InputError, match="no samples"):
        lb.Samples([0, 1], [0, 1], [0, 1], [1, 2], [0, 1])[rows]


@pytest.mark.parametrize("count", [1, 127, 128, 1000])
def test_bounds_are_the_extremes_of_each_variable(count):
    both = np.random.default_rng(count).normal(size=(2, count, 3))
    samples = lb.Samples(both[0], *np.zeros((2, count)), both[1], np.zeros(count))
    np.testing.assert_array_equal(samples.bounds().T, [both.min((0, 1)), both.max((0, 1))])

import numpy as np
import pandas as pd
import pytest
from reference import DATA

import lspibench as lb

HIV = lb.domains.hiv()
BEST = "11212111003302212323111113133133333333333333333313131130312222222020002"


class Schedule:
    """Takes a row of actions at each step, and remembers the states that it was in."""

    def __init__(self, actions):
        self.actions, self.states = iter(actions), []

    def act(self, states):
        self.states.append(states)
        return next(self.actions)


def test_reference_transitions():
    table, names = pd.read_csv(DATA / "hiv" / "transitions.csv"), list(HIV.state_names)
    policy = Schedule([table.action, table.action])
    # With no weight on the future, the discounted return is the first reward.
    scores = lb.evaluate(HIV, policy, 1, 2, starts=table[names], discount=0)
    np.testing.assert_allclose(policy.states[1], table[[f"next_{n}" for n in names]], rtol=1e-4)
    np.testing.assert_allclose(scores.discounted, table.reward, rtol=1e-4)


def test_returns_of_the_constant_treatments_and_the_best_known_schedule():
    policy = Schedule([0, 1, 2, 3, int(digit)] for digit in BEST.ljust(200, "0"))
    scores = lb.evaluate(HIV, policy, 5, discount=0.98)
    discounted = [844_300, 984_064, 1_007_378, 2_003_788, 4.03821e9]
    np.testing.assert_allclose(scores.discounted, discounted, rtol=1e-4)
    returns = [3_432_351, 3_192_408, 3_978_357, 7_021_980, 4.47981e10]
    np.testing.assert_allclose(scores.returns, returns, rtol=1e-4)


def test_an_unstable_integration_is_an_error():
    with pytest.raises(lb.InputError, match="finite"):
        lb.evaluate(HIV, Schedule([[0]]), 1, 1, starts=[[1e6, 3000, 1e6, 1000, 1e8, 10]])

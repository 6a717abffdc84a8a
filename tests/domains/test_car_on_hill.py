import numpy as np
import pandas as pd
import pytest
from reference import DATA

import lspibench as lb


def test_reference_transitions():
    step = lb.domains.car_on_hill().step
    for row in pd.read_csv(DATA / "car-on-hill" / "transitions.csv").itertuples():
        following, reward, terminated = step((row.p, row.v), row.action, ())
        tolerance = 5e-3 if row.p * row.next_p < 0 else 1e-6
        assert following == pytest.approx((row.next_p, row.next_v), abs=tolerance)
        assert (reward, terminated) == (row.reward, row.terminal)


class Push:
    def __init__(self, action):
        self.action = action

    def act(self, states):
        return np.full(len(states), self.action)


def test_constant_pushes_over_the_289_starts(tmp_path):
    suite = {
        "domain": "car_on_hill",
        "policy": {"use": Push},
        "sweep": {"policy.action": [0, 1]},
        "evaluation": {"start_grid": 17, "rollouts": 1, "horizon": 300, "discount": 0.95},
        "grid": {"seeds": 1, "sizes": [1]},
    }
    frame = lb.run(suite, tmp_path, 1, report=False, quiet=True).frame
    np.testing.assert_allclose(frame.discounted, [-0.5700, 0.0331], atol=1e-4)
    np.testing.assert_allclose(289 * frame.success, [30, 139])

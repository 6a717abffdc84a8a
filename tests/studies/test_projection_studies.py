import tracemalloc

import numpy as np
import pytest

import lspibench as lb
from lspibench.studies.garnet_iteration import GarnetIteration
from lspibench.studies.garnet_projection import GarnetProjection
from lspibench.studies.random_chain import RandomChain
from lspibench.studies.ratios import summarise
from lspibench.studies.study import Cell
from lspibench.studies.two_state import TwoState


def rows(study, size, root=0):
    return study.run(Cell(root, size, 0)).rows


def grid_win_ratios(study, root=0):
    grid = [row for n in range(2, 31) for row in rows(study, n, root)]
    return [
        np.mean([r["td_win_ratio"] for r in grid if r["discount"] == d]) for d in study.discounts
    ]


def test_two_state_ratios_have_their_closed_forms():
    for row in rows(TwoState(), 60):
        g = row["discount"]
        br = np.hypot(1, g * (1 - 4 * g) / ((1 - 2 * g) ** 2 + (2 - 2 * g) ** 2))
        td, status = (
            (np.inf, "singular") if g == 5 / 6 else (np.hypot(1, 3 * g / (5 - 6 * g)), "ok")
        )
        assert (row["td_ratio"], row["br_ratio"]) == pytest.approx((td, br))
        assert row["status"] == status


def test_with_aliased_states_only_td_is_the_best():
    for row in rows(TwoState(example="aliased"), 10):
        assert row["td_ratio"] == pytest.approx(1, abs=1e-12)
        assert row["td_wins"]


def test_win_ratios_of_the_whole_grid(full):
    for root in range(20 if full else 1):
        assert grid_win_ratios(RandomChain(), root) == pytest.approx(
            [0.674, 0.606, 0.536, 0.533], abs=0.012
        )


@pytest.mark.parametrize(
    ("law", "expected"),
    [
        ({"rewards": (0, 1)}, 0.834),
        ({"weights": "uniform"}, 0.792),
        ({"weights": "dirichlet"}, 0.615),
        ({"features": (0, 1)}, 0.608),
    ],
)
def test_each_law_moves_the_win_ratio(law, expected):
    assert grid_win_ratios(RandomChain(discounts=[0.9], **law)) == pytest.approx(
        [expected], abs=0.015
    )


def test_one_constant_feature_is_a_tie():
    for row in rows(RandomChain(constant=True, k=[1]), 10):
        assert (row["td_win_ratio"], row["ties"]) == (0, 400)


def test_singular_trials_are_counted_as_losses():
    row = summarise(np.array([1, 2, 8, np.inf]), np.array([2.0, 2, 1, 3]))
    assert (row["td_win_ratio"], row["ties"], row["singular"]) == (0.25, 1, 1)
    assert (row["td_median"], row["td_p99"], row["br_p99"]) == (2, np.inf, 3)
    assert row["td_br"] == pytest.approx(4 ** (1 / 3), rel=1e-4)


def test_a_row_does_not_depend_on_the_other_rows():
    (alone,) = rows(RandomChain(k=[3], discounts=[0.99]), 9)
    assert alone in rows(RandomChain(), 9)


def test_the_tail_counts_trials_beyond_each_threshold():
    outcome = RandomChain(k=[4], discounts=[0.9]).run(Cell(0, 6, 0))
    (row,) = outcome.rows
    edges = [row["td_median"] * 0.999, row["td_median"] * 1.001]
    low, high = (
        RandomChain(k=[4], discounts=[0.9], thresholds=edges).run(Cell(0, 6, 0)).tables["tail"]
    )
    assert low["td"] > 200 >= high["td"]


def test_memory_does_not_grow_with_the_number_of_cells():
    def peak(ks):
        tracemalloc.start()
        rows(RandomChain(k=ks, draws=40), 12)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    peak(range(1, 12))  # What a process sets up only once does not count.
    assert peak(range(1, 12)) < 1.2 * peak([10, 11])


@pytest.mark.parametrize(("study", "n"), [(RandomChain(), 1), (RandomChain(k=[2, 5]), 5)])
def test_random_chains_refuse_a_full_basis(study, n):
    with pytest.raises(lb.InputError, match="k = n"):
        study.check(n)


def test_stationary_weights_and_traces_help_td():
    table = rows(GarnetProjection(mixes=[0, 1], lams=[0, 0.9]), 200)
    assert [row["td_win_ratio"] for row in table[:3]] == pytest.approx([0.5, 0.999, 0.93], abs=0.1)
    assert [row["td_median"] for row in table[:3]] == pytest.approx([1.94, 1.16, 1.16], rel=0.12)
    assert [row["kolter"] for row in table] == pytest.approx([0, 0, 1, 1], abs=0.03)


def test_policy_iteration_and_its_controls():
    td, br, reward = rows(GarnetIteration(), 150)
    assert [row["loss"] for row in (td, br, reward)] == pytest.approx(
        [0.1, 0.108, 0.123], abs=0.025
    )
    assert [td["oscillation"], br["oscillation"]] == pytest.approx([0, 0.33], abs=0.12)
    for row in rows(GarnetIteration(features=30, methods=["td", "br"]), 5):
        assert (row["loss"], row["oscillation"]) == pytest.approx((0, 0), abs=1e-9)

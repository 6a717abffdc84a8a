"""Pictures of a policy, of Q and of rollouts, on a grid whose answers are known by hand."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import lspibench as lb


def reset(u):
    return 0, 0, 7


def step(state, action, u):
    column, row, spare = state
    column, row = column + (action == 0), row + (action == 1)
    return (column, row, spare), -1.0, column == 3 and row == 2


def legal(state, action):
    return state[0] < 3 if action == 0 else state[1] < 2


class Linear:
    """Q is the column for action 0, and the row plus the spare variable for action 1."""

    def q(self, states):
        return np.column_stack([states[:, 0], states[:, 1] + states[:, 2]])

    def act(self, states, legal=True):
        return np.where(legal, self.q(np.array(states)), -np.inf).argmax(axis=1)


@pytest.fixture(scope="module")
def grid():
    bounds, names = [(0, 3), (0, 2), (0, 10)], ["column", "row", "spare"]
    return lb.Domain(reset, step, 2, legal=legal, bounds=bounds, state_names=names)


@pytest.fixture
def ax():
    return Figure().subplots()


def cells(ax):
    return ax.collections[0].get_array().tolist()


def test_each_cell_has_the_best_legal_action(grid, ax):
    lb.report.plot_policy(Linear(), grid, at={"spare": 1}, ax=ax)
    assert cells(ax) == [[1, 0, 0, 1], [1, 1, 0, 1], [0, 0, 0, None]]
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_xlim()) == ("column", "row", (-0.5, 3.5))
    shown = ax.collections[0].to_rgba(np.array([0, 1]))[:, :3]
    assert shown.tolist() == [list(p.get_facecolor()[:3]) for p in ax.get_legend().get_patches()]


def test_q_is_drawn_where_the_action_is_legal(grid, ax):
    lb.report.plot_q(Linear(), grid, "row", "column", action=1, ax=ax)
    assert cells(ax) == [[5, 6, None]] * 4


def test_a_rollout_is_drawn_from_its_start_to_its_terminal_state(grid, ax):
    samples = lb.evaluate(grid, Linear(), rollouts=3, record=True, compiled=False).samples
    lb.report.plot_rollouts(samples, most=2, ax=ax)
    path = [[0, 0], [0, 1], [0, 2], [1, 2], [2, 2], [3, 2]]
    assert [line.get_xydata().tolist() for line in ax.lines] == [path, path]
    assert [dots.get_offsets().tolist() for dots in ax.collections] == [[[0, 0]] * 2, [[3, 2]] * 2]
    by_step = lb.report.plot_rollouts(samples, "step", "row", ax=Figure().subplots())
    assert by_step.lines[0].get_xydata().T.tolist() == [[0, 1, 2, 3, 4, 5], [0, 1, 2, 2, 2, 2]]


def test_samples_give_the_range_where_a_domain_has_no_bounds(ax):
    states = np.array([[0.5, -1.5, 0], [2.5, 1.5, 0]])
    samples = lb.Samples(states, [0, 1], [0, 0], states, [False, False])
    lb.report.plot_q(Linear(), samples, ax=ax)
    assert [cells(ax)[0][0], cells(ax)[-1][0], cells(ax)[0][-1]] == [0.5, 1.5, 2.5]
    with pytest.raises(lb.InputError, match="finite bounds, or samples"):
        lb.report.plot_policy(Linear(), lb.Domain(reset, step, 2), ax=ax)


def test_mistakes_are_named(grid, ax):
    with pytest.raises(lb.InputError, match="Did you mean 'column'"):
        lb.report.plot_policy(Linear(), grid, "colum", ax=ax)
    with pytest.raises(lb.InputError, match="two different"):
        lb.report.plot_policy(Linear(), grid, "row", ax=ax)
    with pytest.raises(lb.InputError, match="method q"):
        lb.report.plot_q(lambda state: 0, grid, ax=ax)

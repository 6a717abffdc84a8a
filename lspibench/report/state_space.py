"""Pictures over two state variables: a policy, its Q, and recorded rollouts.

As seaborn's own functions do, each draws on `ax` or else on pyplot's current axes, and returns
them. So rollouts can be drawn on top of a policy.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from ..common.arguments import Count, Unchecked, Whole, checked
from ..common.errors import InputError, nearest
from ..core.forms import are_whole
from ..core.samples import Samples
from ..domains.domain import Domain
from ..policies.acting import Acting, check_policy
from .style import ink, wrapped

CELLS = 100  # Along each axis.
MOST_TICKS = 12  # A variable with more labels than this is shown by their numbers.


class _Grid(NamedTuple):
    """The state in each cell of a picture of two `variables`, and its `legal` actions."""

    variables: tuple[int, int]
    centres: list[np.ndarray]
    states: np.ndarray
    legal: np.ndarray


@checked
def plot_policy(
    policy: Any,
    over: Unchecked[Domain | Samples],
    x: str | int = 0,
    y: str | int = 1,
    *,
    at: Mapping[str | int, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Colour the plane of two state variables by the action that a policy takes.

    Parameters
    ----------
    policy
        Any policy that `evaluate` takes.
    over
        A domain, whose `bounds` the picture covers, or samples, whose range it covers.
    x, y
        The two variables, by name or by position.
    at
        Values for the other variables. By default each is in the middle of its range.
    ax
        The Matplotlib axes to draw on.
    """
    grid = _grid(over, x, y, at or {})
    live, actions = grid.legal.any(axis=1), np.full(len(grid.states), np.nan)
    legal = None if grid.legal.all() else grid.legal[live]
    actions[live] = Acting(policy, over.n_actions, over.form).act(grid.states[live], legal)
    colours, ax = palette(over.n_actions), ax or plt.gca()
    scale = {"cmap": ListedColormap(colours), "vmin": -0.5, "vmax": over.n_actions - 0.5}
    _cells(ax, over, grid, actions, alpha=0.6, **scale)
    taken = np.unique(actions[live]).astype(int)
    names = [wrapped(over.action_labels[action]) for action in taken]
    patches = [Patch(facecolor=colours[action], alpha=0.6) for action in taken]
    beside: dict = {"loc": "upper left", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
    ax.legend(patches, names, title="Action", handlelength=1, frameon=False, **beside)
    return ax


@checked
def plot_q(
    policy: Any,
    over: Unchecked[Domain | Samples],
    x: str | int = 0,
    y: str | int = 1,
    *,
    action: Whole | None = None,
    at: Mapping[str | int, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Colour the plane of two state variables by a policy's Q.

    Parameters
    ----------
    policy
        A policy that has a method `q`, as every learnt one has.
    over, x, y, at, ax
        As in `plot_policy`.
    action
        The index of an action. By default, the best legal one in each state.
    """
    if not callable(getattr(policy, "q", None)):
        raise InputError(f"policy must have a method q, which {policy!r:.60} has not.")
    grid = _grid(over, x, y, at or {})
    if action is not None and action >= over.n_actions:
        raise InputError(f"action must be below {over.n_actions}, the number of actions.")
    check_policy(policy, over.n_actions)
    q, ax = np.where(grid.legal, policy.q(grid.states), -np.inf), ax or plt.gca()
    cells = _cells(ax, over, grid, q.max(axis=1) if action is None else q[:, action])
    name = "the best action" if action is None else f"action {over.action_labels[action]}"
    ax.figure.colorbar(cells, ax=ax, label=wrapped(f"Q of {name}"))
    return ax


@checked
def plot_rollouts(
    samples: Samples,
    x: str | int = 0,
    y: str | int = 1,
    *,
    most: Count = 20,
    ax: Axes | None = None,
) -> Axes:
    """Draw each episode's path, with a dot at its start and a cross where it terminates.

    Parameters
    ----------
    samples
        Such as `evaluate(..., record=True).samples`, or a log.
    x, y
        Two state variables, by name or by position. `x` may also be "step".
    most
        How many episodes to draw, from the first.
    ax
        The Matplotlib axes to draw on.
    """
    samples = samples.by_episode()
    samples = samples[samples.episode_index() < most]
    episodes = samples.episode_index()
    lasts = np.flatnonzero(np.diff(episodes, append=-1))
    # Each episode also passes through its last next state.
    states = pd.DataFrame(np.insert(samples.states, lasts + 1, samples.next_states[lasts], axis=0))
    paths = states.assign(episode=np.insert(episodes, lasts + 1, episodes[lasts]))
    paths["step"] = paths.groupby("episode").cumcount()
    by_step = x == "step" and x not in samples.state_names
    first, second = "step" if by_step else _variable(samples, x), _variable(samples, y)
    paths = paths.assign(x=paths[first], y=paths[second])
    look: dict = {"x": "x", "y": "y", "color": ink()}
    ax = sns.lineplot(paths, **look, units="episode", estimator=None, sort=False, alpha=0.5, ax=ax)
    ends = paths.groupby("episode").tail(1)[samples.terminated[lasts]]
    for points, marker in ((paths[paths["step"] == 0], "o"), (ends, "X")):
        sns.scatterplot(points, **look, marker=marker, zorder=3, ax=ax)
    ax.set_xlabel("Step")
    for axis, variable in ((ax.xaxis, first), (ax.yaxis, second))[by_step:]:
        label_axis(axis, samples, int(variable), states[variable].to_numpy())
    return ax


def palette(actions: int) -> list:
    """A colour for each action: the current ones, or a circle of hues if those are too few."""
    return sns.color_palette(None if actions <= len(sns.color_palette()) else "husl", actions)


def label_axis(axis: Any, source: Domain | Samples, variable: int, values: np.ndarray) -> None:
    """Title an axis with a state variable's name, and mark it with its labels if it has any."""
    axis.set_label_text(wrapped(_names(source)[variable], 30))
    labels = every[variable] if (every := getattr(source, "state_labels", ())) else ()
    if 0 < len(labels) <= MOST_TICKS:
        axis.set_ticks(range(len(labels)), [wrapped(label, 14) for label in labels])
    elif are_whole(values):
        axis.set_major_locator(MaxNLocator(6, integer=True))


def _cells(ax: Axes, over: Domain | Samples, grid: _Grid, values: np.ndarray, **look: Any) -> Any:
    """Colour each cell that has a value. Unlike seaborn's heat map, this keeps the axes' units."""
    for axis, variable in zip((ax.xaxis, ax.yaxis), grid.variables, strict=True):
        label_axis(axis, over, variable, grid.states[:, variable])
    cells = np.ma.masked_invalid(values).reshape(len(grid.centres[1]), -1)
    return ax.pcolormesh(*grid.centres, cells, shading="nearest", rasterized=True, **look)


def _grid(over: Any, x: str | int, y: str | int, at: Mapping[str | int, float]) -> _Grid:
    if isinstance(over, Samples):
        bounds, whole = over.bounds(), [are_whole(column) for column in over.states.T]
    elif getattr(over, "bounds", None) is not None and np.isfinite(over.bounds).all():
        bounds = np.array(over.bounds, float)
        whole = [bool(over.form and over.form.whole)] * len(bounds)
    else:
        raise InputError("over must be a domain with finite bounds, or samples from lb.collect.")
    variables = _variable(over, x), _variable(over, y)
    if variables[0] == variables[1]:
        raise InputError("x and y must be two different state variables.")
    middle = np.where(whole, np.floor(bounds.mean(axis=1)), bounds.mean(axis=1))
    for name, value in at.items():
        middle[_variable(over, name)] = value
    centres = [np.linspace(low, high, CELLS) for low, high in bounds[list(variables)]]
    centres = [
        np.unique(c.round() if whole[v] else c) for c, v in zip(centres, variables, strict=True)
    ]
    states = np.tile(middle, (len(centres[0]) * len(centres[1]), 1))
    states[:, variables] = np.stack(np.meshgrid(*centres), axis=-1).reshape(-1, 2)
    legal = np.ones((len(states), over.n_actions), bool)
    if isinstance(over, Domain) and over.legal:  # Where no action is legal, the cell stays blank.
        for flags, state in zip(legal, map(over.form.spell, map(tuple, states)), strict=True):
            flags[:] = [over.legal(state, action) for action in range(over.n_actions)]
    return _Grid(variables, centres, states, legal)


def _names(source: Any) -> list[str]:
    return list(source.state_names) or [f"state_{i}" for i in range(source.states.shape[1])]


def _variable(source: Domain | Samples, wanted: str | int) -> int:
    """The position of a state variable."""
    names = _names(source)
    if wanted not in (*names, *range(len(names))):
        raise InputError(f"There is no state variable {wanted!r}. {nearest(str(wanted), names)}")
    return names.index(wanted) if isinstance(wanted, str) else wanted

"""The pictures of a fit: the comparison, the candidates, the policy and the log's coverage."""

from collections.abc import Sequence
from textwrap import shorten

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import MaxNLocator

from ..fitting import Fit, Valuation
from .style import DPI, NARROW, PALETTE, WIDTH, wrapped
from .svg import INK

_GREY = "#8b949e"
_DOTS: dict = {"s": 8, "linewidths": 0, "rasterized": True}
_BINS = 8
_MOST_TICKS = 25


def comparison(fit: Fit) -> Canvas:
    account = fit.account
    canvas, (values, difference) = _canvas(1.7, 2, narrow=True)
    _intervals(values, {"Behaviour": account.behaviour, "Policy": account.estimate})
    _intervals(difference, {"Difference": account.difference})
    difference.axvline(0, color=INK, linewidth=1)
    values.set(xlabel="Cost" if fit.samples.costs else "Value")
    difference.set(xlabel="Policy less behaviour", yticks=[])
    return canvas


def candidates(fit: Fit) -> Canvas:
    sign = -1 if fit.samples.costs else 1  # The best is on top.
    ranked = sorted(
        fit.candidates, key=lambda candidate: (sign * candidate.value, candidate.chosen)
    )
    canvas, (axes,) = _canvas(0.8 + 0.22 * len(ranked), 1)
    colours = [PALETTE[0] if candidate.chosen else _GREY for candidate in ranked]
    axes.scatter([candidate.value for candidate in ranked], range(len(ranked)), c=colours, zorder=3)
    axes.axvline(fit.account.behaviour.value, color=INK, linewidth=1, linestyle="--")
    axes.set_yticks(range(len(ranked)), [_short(f"{c.basis}: {c.learner}", 60) for c in ranked])
    axes.set(xlabel=fit.score, ylim=(-0.6, len(ranked) - 0.4))
    return canvas


def policy(fit: Fit) -> Canvas:
    account, labels = fit.account, fit.samples.action_labels
    canvas, panels = _canvas(3.2, 2, shared=True)
    shown = {
        "The log": account.log.samples.actions[account.log.probes],
        "The policy": account.actions,
    }
    for axes, (title, actions) in zip(panels, shown.items(), strict=True):
        colours = np.array(PALETTE)[actions % len(PALETTE)]
        axes.scatter(*_place(fit, axes, actions), c=colours, **_DOTS)
        axes.set_title(title)
        axes.label_outer()
    if fit.samples.states.shape[1] > 1 and len(labels) <= len(PALETTE):
        dots = [panels[0].scatter([], [], color=colour) for colour in PALETTE[: len(labels)]]
        names = [f"Action {_short(label)}" for label in labels]
        canvas.legend(dots, names, loc="outside lower center", ncols=min(len(labels), 4))
    return canvas


def coverage(fit: Fit) -> Canvas:
    account = fit.account
    canvas, (axes,) = _canvas(3.2, 1, narrow=True)
    shares = 100 * account.shares
    x, y = _place(fit, axes, account.actions)
    order = np.argsort(-shares)  # The states with the least evidence are drawn on top.
    dots = axes.scatter(x[order], y[order], c=shares[order], cmap="plasma", vmin=0, **_DOTS)
    canvas.colorbar(dots, label="Logged share of the policy's action (%)")
    return canvas


def _canvas(
    height: float, columns: int, shared: bool = False, narrow: bool = False
) -> tuple[Canvas, Sequence[Axes]]:
    canvas = Canvas(figsize=(NARROW if narrow else WIDTH, height), dpi=DPI, layout="constrained")
    return canvas, list(canvas.subplots(1, columns, sharey=shared, squeeze=False)[0])


def _intervals(axes: Axes, estimates: dict[str, Valuation]) -> None:
    for row, (name, estimate) in enumerate(estimates.items()):
        colour = _GREY if name == "Behaviour" else PALETTE[0]
        axes.plot(estimate.interval, [row, row], color=colour, marker="|", markersize=9)
        axes.plot(estimate.value, row, "o", color=colour)
    axes.set_yticks(range(len(estimates)), list(estimates))
    axes.set_ylim(-0.6, len(estimates) - 0.4)


def _place(fit: Fit, axes: Axes, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Label the axes, and give each probe's position: by two variables, or by one and `actions`."""
    samples = fit.account.log.samples
    states = samples.states[fit.account.log.probes]
    names = samples.state_names or [f"State variable {n}" for n in range(states.shape[1])]
    labels = samples.state_labels or [()] * len(names)
    telling = np.argsort([-_tells(column, fit.account.actions) for column in states.T], stable=True)
    sides = [(states[:, n], names[n], labels[n]) for n in sorted(telling[:2])]
    if len(sides) == 1:
        sides.append((actions, "Action", samples.action_labels))
    for axis, (values, name, ticks) in zip((axes.xaxis, axes.yaxis), sides, strict=True):
        axis.set_label_text(_short(name))
        if 0 < len(ticks) <= (_MOST_TICKS if axis is axes.yaxis else 6):
            axis.set_ticks(range(len(ticks)), [_short(tick, 14) for tick in ticks])
        elif (values == np.round(values)).all():
            axis.set_major_locator(MaxNLocator(6, integer=True))
    return _spread(sides[0][0], seed=0), _spread(sides[1][0], seed=1)


def _spread(values: np.ndarray, seed: int) -> np.ndarray:
    """Whole numbers moved a little at random, so that equal ones show as a cloud."""
    if (values != np.round(values)).any():
        return values
    return values + np.random.default_rng(seed).uniform(-0.25, 0.25, len(values))


def _tells(values: np.ndarray, actions: np.ndarray) -> int:
    """In how many states the commonest action for a range of `values` is the one taken."""
    bins = np.searchsorted(np.quantile(values, np.arange(1, _BINS) / _BINS), values)
    counts = np.zeros((_BINS, actions.max() + 1), int)
    np.add.at(counts, (bins, actions), 1)
    return int(counts.max(axis=1).sum())


def _short(label: object, width: int = 30) -> str:
    text = shorten(str(label), 10_000)
    return wrapped(text if len(text) <= width else text[: width - 1] + "…")

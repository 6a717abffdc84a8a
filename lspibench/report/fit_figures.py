"""The pictures of a fit: the comparison, the candidates, the policy and the log's coverage."""

from textwrap import shorten

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from ..core.forms import are_whole
from ..fitting import Fit
from .state_space import label_axis, palette
from .style import NARROW, PALETTE, WIDTH, ink, wrapped

_DOTS: dict = {"s": 8, "linewidth": 0, "rasterized": True}
_CHOSEN: dict = {"palette": {True: PALETTE[0], False: "grey"}, "legend": False, "zorder": 3}
_BINS = 8


def comparison(fit: Fit) -> Canvas:
    account = fit.account
    canvas = Canvas(figsize=(NARROW, 1.7), layout="constrained")
    values, difference = canvas.subplots(1, 2)
    rows = {"Policy": account.estimate, "Behaviour": account.behaviour}
    for axes, shown in ((values, rows), (difference, {"": account.difference})):
        names, points = list(shown), [estimate.value for estimate in shown.values()]
        ours = [name != "Behaviour" for name in names]
        sns.scatterplot(x=points, y=names, hue=ours, ax=axes, **_CHOSEN)
        axes.hlines(names, *zip(*(each.interval for each in shown.values()), strict=True), "grey")
        axes.set_ylim(len(names) - 0.4, -0.6)
    difference.axvline(0, color=ink(), linewidth=1)
    values.set(xlabel="Cost" if fit.samples.costs else "Value")
    difference.set(xlabel="Policy less behaviour")
    return canvas


def candidates(fit: Fit) -> Canvas:
    sign = -1 if fit.samples.costs else 1  # The best is on top.
    ranked = sorted(fit.candidates, key=lambda each: (sign * each.value, each.chosen))
    canvas = Canvas(figsize=(WIDTH, 0.8 + 0.22 * len(ranked)), layout="constrained")
    axes, rows = canvas.subplots(), range(len(ranked))
    values, chosen = [each.value for each in ranked], [each.chosen for each in ranked]
    sns.scatterplot(x=values, y=rows, hue=chosen, ax=axes, **_CHOSEN)
    axes.axvline(fit.account.behaviour.value, color=ink(), linewidth=1, linestyle="--")
    axes.set_yticks(rows, [wrapped(shorten(f"{c.basis}: {c.learner}", 60)) for c in ranked])
    axes.set(xlabel=fit.score, ylim=(-0.6, len(ranked) - 0.4))
    return canvas


def policy(fit: Fit) -> Canvas:
    account = fit.account
    canvas = Canvas(figsize=(WIDTH, 3.2), layout="constrained")
    logged = account.log.samples.actions[account.log.probes]
    shown = {"The log": logged, "The policy": account.actions}
    for axes, (title, actions) in zip(
        canvas.subplots(1, 2, sharey=True), shown.items(), strict=True
    ):
        points = _probes(fit, axes, actions)
        legend = actions is not logged and fit.samples.n_actions <= len(PALETTE)
        colours = {"hue": "Action", "palette": palette(fit.samples.n_actions), "legend": legend}
        sns.scatterplot(points, x="x", y="y", ax=axes, **colours, **_DOTS)
        axes.set_title(title)
        axes.label_outer()
        if legend:
            sns.move_legend(axes, "upper left", bbox_to_anchor=(1, 1), markerscale=2)
    return canvas


def coverage(fit: Fit) -> Canvas:
    canvas = Canvas(figsize=(NARROW, 3.2), layout="constrained")
    axes, share = canvas.subplots(), "Share (%)"
    points = _probes(fit, axes, fit.account.actions).assign(**{share: 100 * fit.account.shares})
    points = points.sort_values(share, ascending=False)  # The least evidence is drawn on top.
    colours = {"hue": share, "palette": "plasma", "hue_norm": (0, max(points[share].max(), 1))}
    sns.scatterplot(points.round({share: 0}), x="x", y="y", ax=axes, **colours, **_DOTS)
    sns.move_legend(axes, "upper left", bbox_to_anchor=(1, 1), markerscale=2)
    return canvas


def _probes(fit: Fit, axes: Axes, actions: np.ndarray) -> pd.DataFrame:
    """Label the axes, and give each probe's position: by two variables, or by one and `actions`."""
    samples = fit.account.log.samples
    states = samples.states[fit.account.log.probes]
    telling = np.argsort([-_tells(column, fit.account.actions) for column in states.T], stable=True)
    labels = [wrapped(label, 30) for label in samples.action_labels]
    points = pd.DataFrame({"y": actions, "Action": pd.Categorical.from_codes(actions, labels)})
    for name, variable in zip("xy", sorted(telling[:2]), strict=False):
        label_axis(getattr(axes, f"{name}axis"), samples, variable, states[:, variable])
        points[name] = states[:, variable]
    if len(telling) == 1:
        axes.set_ylabel("Action")
        axes.set_yticks(range(samples.n_actions), labels)
    rng = np.random.default_rng(0)
    for name in "xy":
        if are_whole(points[name].to_numpy(float)):  # Equal numbers then show as a cloud.
            points[name] = points[name] + rng.uniform(-0.25, 0.25, len(points))
    return points


def _tells(values: np.ndarray, actions: np.ndarray) -> int:
    """In how many states the commonest action for a range of `values` is the one taken."""
    bins = np.searchsorted(np.quantile(values, np.arange(1, _BINS) / _BINS), values)
    return int(pd.crosstab(bins, actions).max(axis=1).sum())

"""What happened in each row of a log: its action, its reward and its flags."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..common.frames import TEXT
from .layouts import LAYOUTS
from .log import Log, after, before
from .parsing import as_text, label_of, respelt

_ENDS = ("terminated", "truncated", "done")


@dataclass
class Steps:
    """Each row's action, as an index in `labels`, its reward, and its `flags` that end episodes.

    A `closing` row holds only a state, and its action is -1. The action of every other row was
    logged `lag` rows further on.
    """

    actions: np.ndarray
    labels: list[Any]
    rewards: np.ndarray
    flags: dict[str, np.ndarray]
    closing: np.ndarray
    lag: int = 0

    def aligned(self, values: np.ndarray) -> np.ndarray:
        """A column that was logged with the actions, in line with them."""
        return np.roll(values, -self.lag, axis=0) if self.lag else values


def read_steps(log: Log) -> Steps:
    """Parse the steps, each in the row of the state that it starts from."""
    table, roles, action = log.table, log.columns.single, log.columns.action[0]
    codes, found = _action_cells(log)
    rewards = table.numbers(roles["reward"]).copy()
    empty = np.array([label is None for label in found])[codes]
    if empty[0] and not log.has_next and not log.options.layout:
        log.columns.layout = LAYOUTS["arrivals"]
    arrivals = log.columns.layout.rows == "arrivals"

    # Some loggers fill in the reward of a row without an action with 0. Any other would be lost.
    filler = _marked_closing(log, codes, rewards) if "closing" in roles and not arrivals else False
    if empty.any():
        zero_is_filler = arrivals or "episode" in roles
        rewarded = ~np.isnan(rewards) & ((rewards != 0) | (not zero_is_filler))
        cause = "is not an action, yet there is a reward."
        table.refuse(action, empty & rewarded & np.logical_not(filler), cause)
    stepless = empty | filler
    # A dict of infos holds a flag only where it is set.
    flags = {
        role: table.flags(roles[role], ~stepless & ("." not in roles[role]))
        for role in _ENDS
        if role in roles
    }
    if arrivals and not empty[0]:
        stepless = _first_rows(log, flags)
    elif log.options.layout == "rlds" and "closing" not in roles:
        stepless = before(_first_rows(log, flags), last=True)
    cause = "is not a finite number."
    if not np.isfinite(rewards[0]) and not stepless[0]:
        cause += " If a row holds the reward that led to its state, move the column up one row."
    table.refuse(roles["reward"], ~stepless & ~np.isfinite(rewards), cause)

    steps = Steps(*_number_actions(log, codes, found, stepless), rewards, flags, stepless)
    if arrivals:
        steps.lag = 1
        steps.actions, steps.rewards = steps.aligned(steps.actions), steps.aligned(rewards)
        steps.flags = {role: steps.aligned(flag & ~stepless) for role, flag in flags.items()}
        steps.closing = before(stepless) | log.stops
        steps.actions[steps.closing] = -1
        log.cut_short = before(log.cut_short)
    return steps


def _first_rows(log: Log, flags: dict[str, np.ndarray]) -> np.ndarray:
    """The rows that open episodes, in a log that fills in the actions that it lacks."""
    roles = log.columns.single
    first = after(np.any([log.stops, *flags.values()], axis=0), first=True)
    if "episode" in roles:
        first |= np.diff(log.table.ids(roles["episode"]), prepend=-1) != 0
    if "start" in roles:
        first |= log.table.flags(roles["start"], True)
    return first


def _marked_closing(log: Log, codes: np.ndarray, rewards: np.ndarray) -> np.ndarray:
    """The rows that RLDS marks as last. Other tools use its names for rows that hold a step."""
    table, name = log.table, log.columns.single["closing"]
    closing = table.flags(name, True)
    last, first = np.flatnonzero(closing), np.flatnonzero(after(closing, first=True))
    if log.options.layout or not len(last):
        return closing
    repeated = (rewards[last] == rewards[last - 1]).all() and (codes[last] == codes[last - 1]).all()
    constant = np.ptp(codes[last]) == 0 and np.ptp(rewards[last]) == 0
    opens_with_filler = np.ptp(codes[first]) == 0 and not np.nan_to_num(rewards[first]).any()
    is_filler = (repeated or constant) and not opens_with_filler
    holds_step = (np.nan_to_num(rewards) != 0) & (not is_filler)
    if log.has_next:
        holds_step |= ~np.isnan(log.next_states[:, 0]) & (not is_filler)
    log.refuse(
        closing & holds_step,
        f"{name!r} is set, which in RLDS means that the action and reward are filler, yet the row "
        "seems to hold a step. If it is filler, pass --layout rlds. If each row holds what led to "
        f"its state, pass --layout arrivals. If it is the episode's last step, pass --done {name}.",
    )
    return closing


def _action_cells(log: Log) -> tuple[np.ndarray, list[Any]]:
    """The label that each distinct action spells, or None for a blank, and which each row has."""
    cells = log.table.frame[log.columns.action]
    if cells.shape[1] == 1:
        column = cells.iloc[:, 0]
        codes, distinct = pd.factorize(column if column.dtype.kind in "biuf" else as_text(column))
        return codes, [*(label_of(str(c), log.table.decimal) for c in distinct.to_numpy()), None]
    groups = cells.astype(TEXT).groupby(list(cells), dropna=False, sort=False)
    vectors = [[label_of(str(x), log.table.decimal) for x in row] for row in groups.head(1).values]
    return groups.ngroup().to_numpy(), [None if None in row else str(row) for row in vectors]


def _number_actions(
    log: Log, codes: np.ndarray, found: list[Any], stepless: np.ndarray
) -> tuple[np.ndarray, list[Any]]:
    """Each row's action, or -1, and the labels: those that are listed, or else sorted."""
    table, roles, name = log.table, log.columns.single, log.columns.action[0]
    taken = set(found) - {None}
    if stepless.any():  # Filler is no action.
        taken = {found[code] for code in pd.unique(codes[~stepless])}
    listed = [label_of(label, ".") for label in log.options.actions] or table.actions
    labels = list(dict.fromkeys(listed)) or sorted(taken, key=lambda x: (isinstance(x, str), x))
    index = {label: number for number, label in enumerate(labels)}
    actions = np.array([index.get(label, -1) for label in found])[codes]
    table.refuse(name, (actions < 0) & ~stepless, "is not among the labels of --actions.")
    actions[stepless] = -1
    if listed:
        return actions, labels
    if "order" in roles:
        order = table.numbers(roles["order"])
        ranks = np.zeros(len(labels) + 1)
        ranks[actions] = order
        if np.array_equal(ranks[actions], order) and len(set(ranks[:-1])) == len(labels):
            ranking = np.argsort(ranks[:-1])
            return np.r_[np.argsort(ranking), -1][actions], [labels[i] for i in ranking]
    _refuse_slips(log, actions, labels)
    return actions, labels


def _refuse_slips(log: Log, actions: np.ndarray, labels: list[Any]) -> None:
    """Refuse labels that look like mistakes. The user can list them."""
    if len(labels) <= 64 and all(isinstance(label, int) for label in labels):
        return
    counts = np.bincount(actions + 1)[1:]
    text = np.array([isinstance(label, str) for label in labels], bool)
    squeezed = ["".join(str(label).split()) for label in labels]
    fraction = re.compile(r"\w*[\[(].*\.\d*[1-9]|[-+]?\d+,\d+$")  # As in [0.3, 1] or 0,3.
    discrete = "looks like a continuous action, and LSPI needs a few discrete ones."
    remedy = "If it is meant as a label, list them all, as in --actions=-0.5,0,0.5."
    for bad, cause in (
        ([isinstance(x, float) or bool(fraction.match(str(x))) for x in labels], discrete),
        ((counts == 1) & (len(labels) > max(64, len(actions) ** 0.5)), discrete),
        (text & (counts[text].sum() <= counts[~text].sum()), "is text among numbers."),
        (~text & text.any(), "is a number among text."),
        (
            respelt(squeezed) | pd.Index(squeezed).duplicated(keep=False),
            "also occurs in another letter case or spelling.",
        ),
    ):
        if np.any(bad):
            log.table.refuse(log.columns.action[0], np.r_[bad, False][actions], f"{cause} {remedy}")

"""From a log's table to samples, with an account of how it was read."""

import re
from collections import Counter
from typing import Any
from unicodedata import normalize

import numpy as np

from ..common.errors import InputError
from ..core.samples import Samples
from .columns import Layout, find_layout, listing
from .episodes import find_episodes, put_in_order
from .options import LogOptions
from .parsing import LogTable

_FINITE = "is not a finite number."


def transitions(table: LogTable, options: LogOptions) -> Samples:
    """The transitions that a table holds."""
    layout = find_layout(table.frame, options)
    roles = layout.roles
    # Rows that bring their own next state and terminal flag need no order.
    if layout.next_state and ("terminated" in roles or {"done", "truncated"} <= set(roles)):
        roles.pop("step", None)
    else:
        put_in_order(table, roles)
    reading = _describe(table, layout)

    actions, labels = _actions(table, roles, options)
    rewards, closing = table.numbers(roles["reward"]).copy(), actions < 0
    # Some loggers fill in a closing row's reward with 0. Any other would be lost.
    rewarded = ~np.isnan(rewards) & ((rewards != 0) | ("episode" not in roles))
    table.refuse(roles["action"], closing & rewarded, "is not an action, yet there is a reward.")
    table.refuse(roles["reward"], ~closing & ~np.isfinite(rewards), _FINITE)
    if "mask" in roles:
        masks = table.labels(roles["mask"])[0]
        cause = (
            "differs from the first row's. The legal actions depend on the state, and a policy "
            "has no mask. If every action may be chosen anywhere, --ignore this column."
        )
        table.refuse(roles["mask"], ~closing & (masks != masks[0]), cause)

    states, owners = _states(table, layout.state)
    _refuse_missing(table, owners, ~np.isfinite(states))
    next_states, next_owners = (
        _states(table, layout.next_state) if layout.next_state else (None, [])
    )
    if next_states is not None and next_states.shape != states.shape:
        raise InputError(
            f"the state has {len(owners)} numbers, and the next state {len(next_owners)}."
        )
    episodes = find_episodes(table, roles, options, closing, states, next_states)
    if next_states is None:
        next_states, known = np.roll(states, -1, axis=0), episodes.followed
        reading += _jumps(table, states, known)
    else:
        known = ~np.all([table.blank(name) for name in layout.next_state], axis=0)
        cause = "is not an action, yet there is a next state."
        table.refuse(roles["action"], closing & ~np.isnan(next_states).all(axis=1), cause)
        known &= ~(episodes.terminated & np.isnan(next_states).all(axis=1)) & ~closing
        _refuse_missing(table, next_owners, ~np.isfinite(next_states) & known[:, None])
    next_states[~known] = states[~known]  # A terminal row's successor is never looked at.

    kept = ~closing & (known | episodes.terminated)
    dropped = table.frame.index[~kept & ~closing]
    if not kept.any() or len(dropped) > max(10, kept.sum()):
        raise InputError(
            f"{len(kept) - kept.sum():,} of {len(kept):,} rows have no next state. Check that the "
            "rows are in order, or name the columns with --next-state, --episode or --step."
        )
    if closing.any():
        reading.append(f"Closing rows, which hold only a state: {closing.sum():,}.")
    if len(dropped):
        rows = ", ".join(map(str, dropped[:8])) + ", ..." * (len(dropped) > 8)
        reading.append(f"Rows dropped for want of a next state: {len(dropped):,} ({rows}).")
    reading.append(
        f"{kept.sum():,} transitions, {episodes.terminated.sum():,} terminal ({episodes.rule})."
    )
    weights = table.numbers(roles["weight"]).copy() if "weight" in roles else None
    if weights is not None:
        table.refuse(roles["weight"], kept & ~(weights >= 0), "is not a weight of 0 or more.")
    del table.frame  # It is as large as the samples.
    keep = slice(None) if kept.all() else kept
    return Samples(
        *(x[keep] for x in (states, actions, rewards, next_states, episodes.terminated)),
        episodes=None if episodes.number is None else episodes.number[keep],
        weights=None if weights is None else weights[keep],
        action_labels=labels,
        state_names=_state_names(owners),
        reading=tuple(reading),
    )


def _describe(table: LogTable, layout: Layout) -> list[str]:
    used = {*layout.state, *layout.next_state, *layout.roles.values()}
    unused = [name for name in table.frame.columns if name and name not in used]
    return [
        f"Read as {table.kind}.",
        f"State: {listing(layout.state)}.",
        f"Next state: {listing(layout.next_state) or 'the following row of the episode'}.",
        " ".join(f"{role.title()}: {name!r}." for role, name in layout.roles.items()),
        *[f"Not used: {listing(unused)}."] * bool(unused),
    ]


def _actions(
    table: LogTable, roles: dict[str, str], options: LogOptions
) -> tuple[np.ndarray, list[Any]]:
    """Each row's action, or -1, and the labels. Those that look like slips have to be listed."""
    name = roles["action"]
    actions, labels = table.labels(name, options.actions)
    if options.actions:
        return actions, labels
    if "order" in roles:
        order = table.numbers(roles["order"])
        ranks = np.zeros(len(labels) + 1)
        ranks[actions] = order
        if np.array_equal(ranks[actions], order) and len(set(ranks[:-1])) == len(labels):
            ranking = np.argsort(ranks[:-1])
            return np.r_[np.argsort(ranking), -1][actions], [labels[i] for i in ranking]
    counts = np.bincount(actions + 1)[1:]
    text = np.array([isinstance(label, str) for label in labels], bool)
    folded = [re.sub(r"\s|\.$", "", normalize("NFKC", str(x)).casefold()) for x in labels]
    spellings = Counter(folded)
    fraction = re.compile(r"\w*[\[(].*\.\d*[1-9]|[-+]?\d+,\d+$")  # As in [0.3, 1] or 0,3.
    discrete = "looks like a continuous action, and LSPI needs a few discrete ones."
    for bad, cause in (
        ([isinstance(x, float) or bool(fraction.match(str(x))) for x in labels], discrete),
        ((counts == 1) & (len(labels) > max(64, len(actions) ** 0.5)), discrete),
        (text & (counts[text].sum() <= counts[~text].sum()), "is text among numbers."),
        (~text & text.any(), "is a number among text."),
        ([spellings[x] > 1 for x in folded], "also occurs in another letter case or spelling."),
    ):
        remedy = "If it is meant as a label, list them all, as in --actions=-0.5,0,0.5."
        table.refuse(name, np.r_[bad, False].astype(bool)[actions], f"{cause} {remedy}")
    return actions, labels


def _states(table: LogTable, names: list[str]) -> tuple[np.ndarray, list[str]]:
    """The numbers of some columns side by side, and the column that each came from."""
    parts = [table.vectors(name) for name in names]
    owners = [name for name, part in zip(names, parts, strict=True) for _ in part.T]
    return np.hstack(parts), owners


def _refuse_missing(table: LogTable, owners: list[str], missing: np.ndarray) -> None:
    if missing.any():
        column = missing[missing.any(axis=1).argmax()].argmax()
        table.refuse(owners[column], missing[:, column], _FINITE)


def _state_names(owners: list[str]) -> list[str]:
    """A name for each state variable, or none if the log only numbers them."""
    names = [name.removeprefix("state.") for name in owners]
    return [] if len(set(names)) < len(names) or all(map(str.isdigit, names)) else names


def _jumps(table: LogTable, states: np.ndarray, followed: np.ndarray) -> list[str]:
    """A warning about next rows that look like a reset which the log does not mark."""
    far = np.zeros(followed.sum(), bool)
    for values in states.T if len(far) else ():
        moves = np.abs(np.diff(values))[followed[:-1]]
        far |= moves > 5 * (np.quantile(moves, 0.99) or np.inf)
    if not far.any():
        return []
    return [
        f"Warning: {far.sum():,} steps, the first from row {table.frame.index[followed][far][0]}, "
        "go over five times as far as 99% of steps do. They were kept. If they are resets, "
        "mark them in a 'truncated' column."
    ]

"""Exact checks: missing cells, and rows that contradict what their columns are said to hold."""

import numpy as np

from ..common.options import option
from .episodes import Episodes
from .log import Log, after, among, equal
from .messages import listing
from .states import Variables
from .table import blank, missing

_FILLERS = ("-1", "none", "-")  # What loggers write where no action was taken.


def check_closing_rows(log: Log) -> None:
    """A row without an action must end its episode, and have no reward and no next state."""
    closing, name = log.closing, log.columns.name("action")
    if not closing.any():
        return
    log.refuse(closing & closing.all(), f"no row holds a step. Check {option('layout')}.")
    at_end = log.last | log.ended | after(log.ended)
    stray = closing & ~at_end & (log.numbered | ~np.isnan(log.rewards))
    rewarded = closing & (np.nan_to_num(log.rewards) != 0)
    alone = after(log.last | closing, first=True) | (log.ended & after(log.ended))
    stray |= rewarded & alone
    if log.next_states is not None:
        stray |= closing & ~np.isnan(log.next_states).all(axis=1)
    filler = "none" if isinstance(log.labels[0], str) else 0
    log.table.refuse(
        name,
        stray,
        "is not an action, and only an episode's closing row may have none. If it stands for one, "
        f"say which, as in {log.options.adding('fill', f'{name}={filler}')}. If it is a label, "
        f"list them all with {option('actions')}. If the action is unknown, remove the row.",
    )
    log.table.refuse(
        name,
        rewarded,
        "is not an action, yet there is a reward. If every row's reward follows from the action "
        f"of the row before, pass {option('layout', 'late-rewards')}. If only the closing row's "
        f"does, pass {option('layout', 'final-outcome')}.",
    )


def check_cells(log: Log, variables: Variables) -> None:
    """Ask, once for all columns, what the missing states and rewards of steps stand for."""
    table, steps, outcome = log.table, ~log.closing, log.columns.outcome
    holes = {outcome: steps & ~np.isfinite(log.rewards)}
    labelled = {
        name for name, known in zip(variables.owners, variables.labels, strict=True) if known
    }
    sides = [(variables.owners, log.states, steps)]
    if log.next_states is not None and log.columns.name("next_state") in table.frame:
        # A next state may be left out as a whole, and that of a terminal step is never used.
        names, width = log.columns["next_state"], len(variables.owners)
        absent = np.all([missing(table.frame[name]) for name in names], axis=0)
        needed = steps & ~(absent | log.flags.get("terminated", False))
        sides.append(
            ([names[i * len(names) // width] for i in range(width)], log.next_states, needed)
        )
    for owners, states, needed in sides:
        if any(name in table.frame for name in owners):  # The others had no hole, and were freed.
            for name, values in zip(owners, states.T, strict=True):
                holes[name] = holes.get(name, False) | (needed & ~np.isfinite(values))
    faulty = [name for name in table.frame if name in holes and holes[name].any()]
    for name in faulty:
        table.refuse(name, holes[name] & ~missing(table.frame[name]), "is not a finite number.")
    if not faulty:
        return
    fills = [f"{name}={'missing' if name in labelled else 0}" for name in faulty]
    cause = (
        f"is not a value. Cells are missing in {listing(faulty)}. If that is by design, say what "
        f"they stand for, as in {log.options.adding('fill', *fills)}. If not, impute them."
    )
    if named := [
        name for name in faulty if name in labelled and not blank(table.frame[name]).any()
    ]:
        cause += f" If NA is a label, pass {log.options.adding('labels', *named)}."
    if np.array_equal(holes[outcome], after(log.last | log.ended, first=True) & steps):
        cause += (
            " If a row's reward follows from the action of the row before, pass "
            f"{option('layout', 'late-rewards')}."
        )
    table.refuse(faulty[0], holes[faulty[0]], cause)


def check_steps(log: Log, episodes: Episodes) -> None:
    """Refuse steps that cannot be what their columns say, unless the user accepts them."""
    accepted = log.options.accept
    if log.next_states is not None:
        if "standstill" not in accepted:
            _refuse_standstill(log, log.next_states, episodes)
        if "after-end" not in accepted and not log.overwritten:
            _refuse_steps_from_terminals(log, episodes)
        return
    if "timing" not in accepted and not log.options.layout and not log.closing.any():
        _refuse_filler(log, episodes)
    if agent := log.columns.name("agent"):
        log.table.refuse(
            agent,
            episodes.followed & (np.diff(log.table.ids([agent]), append=0) != 0),
            f"changes in the next row. If agents take turns, pass {option('environment', agent)}. "
            f"If they share one run, pass {log.options.adding('ignore', agent)}.",
        )


def _refuse_standstill(log: Log, next_states: np.ndarray, episodes: Episodes) -> None:
    """Refuse a log whose next states all equal their states, though the following rows move on."""
    moves = episodes.broken & ~episodes.last
    if moves.any() and equal(log.states, next_states)[~episodes.last & ~log.closing].all():
        log.refuse(
            moves,
            "no state ever changes: each next state equals its state, yet the following row "
            "starts elsewhere. Was the observation overwritten in place? Log a copy of it. If "
            f"actions leave it as it is, pass {log.options.adding('accept', 'standstill')}.",
        )


def _refuse_steps_from_terminals(log: Log, episodes: Episodes) -> None:
    """Refuse a row that starts from the terminal state of the episode before it.

    Only states with fractions that occur nowhere else count, since a new episode could start in a
    discrete state by chance. If every episode starts so, the log is not at fault: it holds each new
    start as the next state of the terminal step, which is never used.
    """
    ends = episodes.terminated & episodes.last & ~log.stops
    rows = after(ends & ~episodes.broken)
    if not rows.any() or not episodes.broken[ends].any():
        return
    rows[rows] = (log.states[rows] % 1 != 0).any(axis=1)
    starts = log.states[rows]
    are_distinct = rows.any() and len(np.unique(starts, axis=0)) == len(starts)
    if are_distinct and not among(starts, log.states[~rows]).any():
        log.refuse(
            rows,
            "it steps out of the terminal state of the row before. Remove such rows, or check "
            f"which column is {option('terminated')}. If they are true steps, pass "
            f"{log.options.adding('accept', 'after-end')}.",
        )


def _refuse_filler(log: Log, episodes: Episodes) -> None:
    """Ask about a label such as -1 that opens or closes every episode, and occurs nowhere else."""
    last = episodes.last
    for number, label in enumerate(log.labels):
        if str(label).lower() not in _FILLERS:
            continue
        taken = log.actions == number
        is_unrewarded = taken.sum() > 1 and not log.rewards[taken].any()
        for rows, layout in ((after(last, first=True), "arrivals"), (last, "rlds")):
            if is_unrewarded and np.array_equal(taken & ~log.stops, rows & ~log.stops):
                log.refuse(
                    taken,
                    f"every episode has the action {label!r} with reward 0 in this place, and "
                    f"nowhere else. If it is filler beside a state, pass {option('layout', layout)}"
                    f". If it is an action, pass {log.options.adding('accept', 'timing')}.",
                )

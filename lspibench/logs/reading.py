"""From a log to samples, step by step, with an account of how it was read.

What is declared or exact is done, and what is ambiguous is asked. No statistical test leaves out,
moves or relabels a row. A log's columns are assumed to hold what their names and options say.
"""

import re
from typing import Any

import numpy as np
from pyarrow import default_memory_pool

from ..common.errors import InputError
from ..common.options import option
from ..core.samples import Samples
from . import layouts
from .actions import number_actions, read_actions
from .checks import check_cells, check_closing_rows, check_steps
from .choices import read_masks, read_probabilities
from .columns import Columns, find_columns, letters, select
from .episodes import Episodes, find_episodes
from .formats import read_table
from .layouts import LAYOUTS, Layout
from .log import ENDS, Log, after
from .messages import listing
from .options import LogOptions
from .order import put_in_order
from .resets import question_resets
from .states import Variables, read_states
from .table import MISSING, LogTable
from .unused import question_clocks, question_unused
from .writing import Description, read_description, read_extras, restore_actions


def read_log(source: Any, options: LogOptions) -> Samples:
    """The transitions that a log holds."""
    # 1. The format gives a table of cells.
    table = read_table(source, options)
    header, description = list(table.frame.columns), read_description(table)

    # 2. Each column gets its role, and its cells are parsed.
    layout = layouts.by_names(header, options)
    columns = find_columns(table.frame, layout.naming, options)
    as_written = layout is LAYOUTS["lspibench"] and columns["next_state"] and columns["terminated"]
    log, variables = _parse(table, columns, layout, options, description)

    # 3. The rows are put in order, and arranged as their layout says.
    if as_written:
        restore_actions(log, description)
    else:
        put_in_order(log)
        layouts.arrange(log, layout)

    # 4. Contradictions are refused, and what is unclear is asked.
    check_closing_rows(log)
    check_cells(log, variables)
    number_actions(log)
    episodes = find_episodes(log, labelled=all(variables.labels))
    next_states = np.roll(log.states, -1, axis=0) if log.next_states is None else log.next_states
    if not as_written:
        question_unused(log, episodes)
        question_clocks(log, episodes, variables.owners)
        check_steps(log, episodes)
        question_resets(log, episodes, next_states)

    # 5. The rows that are whole transitions become samples.
    rows, kept = _transitions(log, episodes, next_states)
    rows["probabilities"] = read_probabilities(log, kept, None if as_written else rows["legal"])
    if as_written:
        rows |= read_extras(log, description)
    terminal = np.count_nonzero(episodes.terminated & kept)
    total = f"{kept.sum():,} transitions, {terminal:,} terminal ({episodes.rule})."
    reading = (*_describe(log, layout, header, variables), *log.notes, total)
    del table.frame
    if "episodes" not in rows:
        rows["episodes"] = _episode_numbers(log, episodes, kept)
    labels = log.labels
    del log, episodes, next_states  # So each column is freed as its kept rows are copied.
    if not kept.all():
        for name in [name for name in rows if rows[name] is not None]:
            rows[name] = rows[name].compress(kept, axis=0)
    return Samples(
        **rows,
        action_labels=labels,
        state_names=variables.names,
        state_labels=variables.labels,
        form=description.form,
        costs=bool(columns["cost"]) or description.costs,
        reading=reading,
    )


def _parse(
    table: LogTable, columns: Columns, layout: Layout, options: LogOptions, description: Description
) -> tuple[Log, Variables]:
    """The cells of each role as arrays. Which of them may be missing is checked later."""
    for wanted, value in options.fill:
        for name in select(wanted, list(table.frame.columns)):
            table.fill(name, value)
    states, next_states, variables = read_states(table, columns, options, description.labels)
    # Free the table's copy of the states, which is as large as the samples. Columns with a missing
    # value stay, because the message about it quotes the cell.
    for role, values in (("state", states), ("next_state", next_states)):
        if values is not None and np.isfinite(values).all():
            others = {name for other in columns.roles.keys() - {role} for name in columns[other]}
            table.frame = table.frame.drop(columns=[n for n in columns[role] if n not in others])
    default_memory_pool().release_unused()

    keeps_na = bool(columns["order"]) or any(re.fullmatch(MISSING, x) for x in options.actions)
    actions, labels = read_actions(table, columns["action"], keeps_na)
    if not labels:
        raise InputError(f"column {columns.name('action')!r} has no action in any row.")
    rewards = table.numbers(columns.outcome)
    flags = {}
    for role in (*ENDS, "start", "closing"):
        # A flag inside a dict, such as 'info.TimeLimit.truncated', may be blank where it is false.
        parts = [table.flags(name, (actions >= 0) & ("." not in name)) for name in columns[role]]
        if parts:
            flags[role] = np.any(parts, axis=0)
    stops = np.zeros(len(states), bool)
    stops[-1] = True
    log = Log(
        *(table, columns, options, layout.title, states, next_states, actions, labels),
        rewards=0 - rewards if columns["cost"] else rewards.copy(),
        flags=flags,
        stops=stops,
        last=stops.copy(),
        cut_short=stops.copy(),
        gaps=np.zeros_like(stops),
        environments=table.environments,
    )
    for name, marker in layout.naming.invalid.items():
        if name in table.frame and name not in options.ignore:
            log.leave_out(
                f"Rows that {name!r} marks as invalid", table.flags(name, False) == marker
            )
    return log, variables


def _transitions(
    log: Log, episodes: Episodes, next_states: np.ndarray
) -> tuple[dict[str, Any], np.ndarray]:
    """The columns of `Samples` for all rows, and which of those rows are whole transitions."""
    legal, next_legal = read_masks(log, episodes)
    terminated, steps = episodes.terminated, ~log.closing
    has_successor = episodes.followed | (log.has_next & ~(episodes.last & log.overwritten))
    for values in next_states.T:
        has_successor &= np.isfinite(values)
    if log.closing.any():
        log.notes.append(f"Rows that hold only a state: {log.closing.sum():,}.")
    log.note("Rows that may or may not be terminal, left out", episodes.undecided)
    steps &= ~episodes.undecided
    kept = steps & (has_successor | terminated)
    log.note("Rows dropped for want of a next state", steps & ~kept)
    if not kept.any():
        raise InputError(
            f"none of its {len(log):,} rows has a next state or is terminal. If each row is an "
            f"episode of one decision, pass {option('layout', 'decisions')}. If not, check "
            f"{option('next_state')}, {option('episode')} and {option('step')}."
        )
    if next_legal is not None:
        unknown = kept & ~terminated & ~next_legal.any(axis=1)
        if unknown.sum() > kept.sum() / 2:
            log.refuse(
                unknown,
                "nothing says which actions are legal in its next state, or in most others. Log "
                f"that mask too, and name it with {option('next_legal')}.",
            )
        log.note("Rows dropped for want of the next state's legal actions", unknown)
        kept &= ~unknown

    # A terminal row's successor is never looked at, but must be a state.
    unknown = np.flatnonzero(~has_successor)
    next_states[unknown] = log.states[unknown]
    rows = {
        "states": log.states,
        "actions": log.actions,
        "rewards": log.rewards,
        "next_states": next_states,
        "terminated": terminated,
        "weights": _weights(log, kept),
        "legal": legal,
        "next_legal": next_legal,
    }
    return rows, kept


def _episode_numbers(log: Log, episodes: Episodes, kept: np.ndarray) -> np.ndarray | None:
    """Each row's episode, from 0, or None if `Samples` can tell the episodes by their states."""
    last = episodes.last
    if log.has_next and not (log.numbered or log.columns["episode"]):
        if not (last & kept & ~(episodes.terminated | episodes.broken))[:-1].any():
            return None
        last = last | episodes.broken
    firsts = np.flatnonzero(after(last, first=True))
    numbers = np.cumsum(np.logical_or.reduceat(kept, firsts)) - 1  # Empty episodes get none.
    return np.repeat(numbers, np.diff(firsts, append=len(kept)))


def _weights(log: Log, kept: np.ndarray) -> np.ndarray | None:
    if not (name := log.columns.name("weight")):
        return None
    weights = log.table.numbers(name).copy()
    log.table.refuse(name, kept & ~(weights >= 0), "is not a weight of 0 or more.")
    return weights


def _describe(log: Log, layout: Layout, header: list[str], variables: Variables) -> list[str]:
    """How the log was read: its format, its layout, and the use of each column."""
    roles = dict(log.columns.roles)
    used = {name for names in roles.values() for name in names} | layout.naming.invalid.keys()
    state, next_state = roles.pop("state"), roles.pop("next_state", [])
    counts = ", ".join(f"{len(known):,}" for known in variables.labels if known)
    others = (f"{role.replace('_', ' ').capitalize()}: {listing(n)}." for role, n in roles.items())
    lines = [
        f"Read as {log.table.kind}. Layout: {log.layout}.",
        f"State: {listing(state)}." + (f" Labels: {counts}." if counts else ""),
    ]
    if "next_state" not in layout.naming.unneeded:
        lines.append(f"Next state: {listing(next_state) or 'the following row of the episode'}.")
    lines.append(" ".join(others))
    if layout is LAYOUTS["lspibench"]:
        used.update(filter(layout.naming.is_spare, header))
    if unused := [name for name in header if name and name not in used]:
        lines.append(f"Not used: {listing(unused)}.")
    if letters(name := log.columns.name("reward")) in ("cost", "costs", "loss"):
        lines.append(
            f"More of {name!r} counts as better. To minimise it, use {option('cost', name)}."
        )
    return lines

"""From a log's table to samples, with an account of how it was read."""

from typing import Any

import numpy as np
from pyarrow import default_memory_pool

from ..common.errors import InputError
from ..core.samples import Samples
from .alignment import check_alignment
from .choices import read_masks, read_probabilities
from .columns import find_columns, is_spare, listing
from .dynamics import check_dynamics
from .episodes import Episodes, find_episodes
from .log import Log, after
from .options import LogOptions
from .order import put_in_order
from .parsing import LogTable, blank
from .states import read_states
from .steps import Steps, read_steps
from .unused import check_against_episodes, check_before_episodes
from .writing import read_description, read_extras


def transitions(table: LogTable, options: LogOptions) -> Samples:
    """The transitions that a table holds."""
    header, description = list(table.frame.columns), read_description(table)
    columns = find_columns(table.frame, options)
    states, next_states, names, labels = read_states(table, columns, options, description.labels)
    stops = np.arange(len(states)) == len(states) - 1
    log = Log(table, columns, options, states, next_states, stops, stops)
    del states, next_states
    _free_state_columns(log)
    if not log.is_exact:
        put_in_order(log)
    if not log.has_next:
        log.next_states = np.roll(log.states, -1, axis=0)

    steps = read_steps(log)
    extras = read_extras(log, steps, description) if log.is_exact else {}
    check_before_episodes(log, steps)
    check_alignment(log, steps)
    episodes = find_episodes(log, steps, labelled=all(labels))
    _check_next_states(log, steps, episodes)
    check_against_episodes(log, steps, episodes)
    if not log.is_exact:
        check_dynamics(log, steps, episodes)
    legal, next_legal = read_masks(log, steps, episodes)
    kept = _usable_rows(log, steps, episodes, next_legal)

    # A terminal row's successor is never looked at.
    unknown = np.flatnonzero(~episodes.has_successor)
    log.next_states[unknown] = log.states[unknown]
    has_ids = "episode" in columns.single or episodes.numbered or not log.has_next
    rows: dict[str, Any] = {
        "states": log.states,
        "actions": steps.actions,
        "rewards": steps.rewards,
        "next_states": log.next_states,
        "terminated": episodes.terminated,
        "episodes": _episode_numbers(episodes, kept) if has_ids else None,
        "weights": _weights(log, steps, kept),
        "legal": legal,
        "next_legal": next_legal,
        "probabilities": read_probabilities(log, steps, kept),
        **extras,
    }
    terminal = np.count_nonzero(episodes.terminated & kept)
    log.notes.append(f"{kept.sum():,} transitions, {terminal:,} terminal ({episodes.rule}).")
    reading = (*_describe(log, header, labels), *log.notes)
    action_labels = steps.labels
    del table.frame, log, steps, episodes  # Each column is then freed as its kept rows are copied.
    if not kept.all():
        for name in [name for name in rows if rows[name] is not None]:
            rows[name] = rows[name].compress(kept, axis=0)
    return Samples(
        **rows,
        action_labels=action_labels,
        state_names=names,
        state_labels=labels,
        form=description.form,
        reading=reading,
    )


def _free_state_columns(log: Log) -> None:
    """Drop the parsed columns, which are as large as the samples. Faulty ones stay to be shown."""
    parsed = [*log.columns.state]
    if np.isfinite(log.next_states).all():
        parsed += log.columns.next_state
    log.table.frame = log.table.frame.drop(columns=parsed)
    default_memory_pool().release_unused()


def _check_next_states(log: Log, steps: Steps, episodes: Episodes) -> None:
    """Refuse a next state with holes. It may be missing as a whole: blank, or NaN if terminal."""
    table, names = log.table, log.columns.next_state
    if not names:
        return
    if steps.closing.any() and "closing" not in log.columns.single:
        cause = "is not an action, yet there is a next state."
        given = ~np.isnan(log.next_states).all(axis=1)
        table.refuse(log.columns.action[0], steps.closing & given, cause)
    if names[0] in table.frame:
        absent = np.all([blank(table.frame[name]) for name in names], axis=0)
        absent |= episodes.terminated & np.isnan(log.next_states).all(axis=1)
        holes = ~np.isfinite(log.next_states) & (episodes.is_step & ~absent)[:, None]
        if holes.any():
            variable = holes[holes.any(axis=1).argmax()].argmax()
            name = names[variable * len(names) // holes.shape[1]]
            table.refuse(name, holes[:, variable], "is not a finite number or a label.")


def _usable_rows(
    log: Log, steps: Steps, episodes: Episodes, next_legal: np.ndarray | None
) -> np.ndarray:
    """The steps of which all is known that a learner needs."""
    kept = episodes.is_step & (episodes.has_successor | episodes.terminated)
    dropped = episodes.is_step & ~kept
    if not kept.any() or dropped.sum() > max(10, kept.sum()):
        raise InputError(
            f"{len(kept) - kept.sum():,} of {len(kept):,} rows have no next state. Check that the "
            "rows are in order, or name the columns with --next-state, --episode or --step."
        )
    if steps.closing.any():
        log.notes.append(f"Rows that hold only a state: {steps.closing.sum():,}.")
    log.note("Rows dropped for want of a next state", dropped)
    kept[log.undecided] = False
    if next_legal is not None:
        unknown = kept & ~episodes.terminated & ~next_legal.any(axis=1)
        log.refuse(
            unknown & (unknown.sum() > kept.sum() / 2),
            "nothing says which actions are legal in its next state, or in most others. Log that "
            "mask too, and name it with --next-legal.",
        )
        log.note("Rows dropped for want of the next state's legal actions", unknown)
        kept &= ~unknown
    return kept


def _episode_numbers(episodes: Episodes, kept: np.ndarray) -> np.ndarray:
    """The episode of each row, from 0. An episode with no kept row gets no number."""
    firsts = np.flatnonzero(after(episodes.last, first=True))
    numbers = np.cumsum(np.logical_or.reduceat(kept, firsts)) - 1
    return np.repeat(numbers, np.diff(firsts, append=len(kept)))


def _weights(log: Log, steps: Steps, kept: np.ndarray) -> np.ndarray | None:
    if not (name := log.columns.single.get("weight")):
        return None
    weights = steps.aligned(log.table.numbers(name)).copy()
    bad = kept & ~(weights >= 0)
    log.table.refuse(name, np.roll(bad, steps.lag), "is not a weight of 0 or more.")
    return weights


def _describe(log: Log, header: list[str], labels: list[Any]) -> list[str]:
    """How the log was read: its format, its layout, and the use of each column."""
    roles = log.columns.by_role()
    used = {name for names in roles.values() for name in names}
    state, next_state = roles.pop("state"), roles.pop("next_state", [])
    counts = ", ".join(f"{len(known):,}" for known in labels if known)
    others = (f"{role.replace('_', ' ').capitalize()}: {listing(n)}." for role, n in roles.items())
    lines = [
        f"Read as {log.table.kind}. Layout: {log.columns.layout.title}.",
        f"State: {listing(state)}." + (f" Labels: {counts}." if counts else ""),
        f"Next state: {listing(next_state) or 'the following row of the episode'}.",
        " ".join(others),
    ]
    unused = [name for name in header if name and name not in used]
    if log.is_exact:
        unused = [name for name in unused if not is_spare(name, log.columns.layout)]
    return [*lines, f"Not used: {listing(unused)}."] if unused else lines

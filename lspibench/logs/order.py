"""Putting a log's rows in the order in which they happened, by its ids and its step column."""

import numpy as np
import pandas as pd

from ..common.errors import InputError
from ..common.options import option
from .columns import letters, role_of
from .log import Log, after, before, equal
from .table import dates

# These bound the search for environments that take turns in a log without their ids.
_MOST_ENVIRONMENTS = 500
_FEWEST_TURNS = 10  # Fewer rows for each environment could join up by chance.
_FIRST_ROWS = 5000  # A wrong number of environments is ruled out on these rows, which is quick.


def put_in_order(log: Log) -> None:
    """Bring each environment's rows together, and within them each episode's, and mark the ends."""
    columns = log.columns
    if columns["environment"]:
        _refuse_unsure_workers(log)
        _group(log, log.table.ids(columns["environment"]))
    elif log.environments is not None:
        _group(log, log.environments)
    _settle_zeros(log)
    if not (log.stops[:-1].any() or columns["episode"]) and (count := _turns(log)) > 1:
        log.notes.append(f"The rows are of {count} environments that take turns.")
        _group(log, np.arange(len(log)) % count)
    log.cut_short = log.stops.copy()

    # Rows that bring their own next state and terminal flag are right in any order.
    flags = log.flags.keys()
    sound = log.has_next and ("terminated" in flags or {"done", "truncated"} <= flags)
    if sound and not (columns["episode"] or log.options.step):
        columns.roles.pop("step", None)
    ids = _episode_ids(log)
    if columns["step"]:
        _order_by_step(log, ids, sound)
    else:
        _order_by_id(log, ids, sound)
    closed = log.closing & log.last
    log.cut_short &= ~(closed | before(closed))
    if "start" in log.flags:
        log.last |= before(log.flags["start"])
    by_id = columns["episode"] and role_of(columns.name("episode")) != "environment"
    log.numbered |= bool(by_id) or "start" in log.flags


def _group(log: Log, environments: np.ndarray) -> None:
    if (np.diff(environments) < 0).any():
        order = np.argsort(environments, kind="stable")
        log.take(order)
        environments = environments[order]
    log.stops = np.diff(environments, append=-1) != 0


def _refuse_unsure_workers(log: Log) -> None:
    """A 'worker_id' may number processes, but in a maintenance log it is who did the work."""
    name, episode = log.columns.name("environment"), log.columns["episode"]
    unsure = log.options.episode and not log.options.environment and "worker" in name.lower()
    if unsure and log.table.ids([name, *episode]).max() > log.table.ids(episode).max():
        raise InputError(
            f"an episode's id occurs with several values of {name!r}. If each worker numbers its "
            f"own episodes, pass {option('environment', name)}. If one episode has several "
            f"workers, pass {log.options.adding('ignore', name)}."
        )


def _settle_zeros(log: Log) -> None:
    """Leave out the rows that a buffer never filled if that is certain, and ask if they may be.

    Such rows end an environment's record, and are 0 in every column. But a true step that stays in
    state 0 under action 0, with no reward, looks the same.
    """
    options, ends = log.options, np.flatnonzero(log.stops)
    if options.zeros == "keep" or log.states[ends].any(axis=1).all():
        return
    origin = np.zeros_like(log.states[:1])
    zero = equal(log.states, origin) & (log.rewards == 0) & ~log.ended
    zero &= np.array([*(label == 0 for label in log.labels), False])[log.actions]
    if log.next_states is not None:
        zero &= equal(log.next_states, origin)
    empty = zero.copy()
    for _, cells in log.table.frame.items():
        if cells.dtype.kind in "biuf":
            empty &= cells.fillna(0).to_numpy() == 0
    # A row is in its record's tail if every row from there to the record's end is empty.
    filled = np.cumsum(~empty)
    tails = empty & (filled == np.repeat(filled[ends], np.diff(ends, prepend=-1)))
    if not options.zeros:
        if tails.sum() <= max(1, np.sum(zero & ~tails)) or tails.all():
            return
        # It is certain if every end is flagged, and only the tails do not follow from their steps.
        unexplained = log.breaks() & ~(log.ended | log.stops)
        is_flagged = "truncated" in log.flags or "done" in log.flags
        if not (is_flagged and np.array_equal(unexplained, before(tails) & ~tails)):
            log.refuse(
                tails,
                f"from here on, {tails.sum():,} rows are 0 in every column. If a buffer never "
                f"filled them, pass {option('zeros', 'drop')}. If they are steps, "
                f"{option('zeros', 'keep')}.",
            )
    log.leave_out("Rows of zeros that were never filled", tails)


def _turns(log: Log) -> int:
    """The number N of environments, if each step that goes on leads to the state N rows later."""
    if log.next_states is None:
        return 1
    states, next_states = log.states[:_FIRST_ROWS], log.next_states[:_FIRST_ROWS]
    ended = log.ended | log.closing
    for lag in range(1, min(_MOST_ENVIRONMENTS, len(states) // _FEWEST_TURNS) + 1):
        joined = equal(next_states[:-lag], states[lag:]) | ended[: len(states) - lag]
        if joined.all() and (lag == 1 or ended[log.breaks(lag)].all()):
            return lag
    return 1


def _episode_ids(log: Log) -> np.ndarray:
    """Number each row's episode, or else its environment. Environments may reuse episode ids."""
    if not log.columns["episode"]:
        return np.cumsum(after(log.stops), dtype=np.int32)
    ids = log.table.ids(log.columns["episode"])
    if log.stops[:-1].any():
        ids = pd.factorize(np.cumsum(after(log.stops)) * (ids.max() + 1) + ids)[0]
    return ids


def _sort(log: Log, ids: np.ndarray, order: np.ndarray | None) -> None:
    """Put the rows in an `order` that keeps each in its environment, and mark where ids change."""
    if order is not None:
        if _take_turns(ids):  # Every episode of the log's last round of turns may be unfinished.
            repeated = pd.Series(ids).duplicated(keep="last").to_numpy()
            log.cut_short[np.flatnonzero(repeated).max(initial=-1) + 1 :] = True
        stops, ids = log.stops, ids[order]
        log.take(order)
        log.stops = stops
    log.last = np.r_[ids[1:] != ids[:-1], True]


def _take_turns(ids: np.ndarray) -> bool:
    """Whether episodes run side by side, so that the id changes in at least half of the rows."""
    return bool((ids[1:] < ids[:-1]).any() and np.mean(ids[1:] == ids[:-1]) <= 0.5)


def _order_by_id(log: Log, ids: np.ndarray, sound: bool) -> None:
    if _take_turns(ids):
        return _sort(log, ids, np.argsort(ids, kind="stable"))
    if log.columns["episode"] and not sound:
        log.table.refuse(
            log.columns.name("episode"),
            np.r_[False, ids[1:] < ids[:-1]],
            f"returns after other episodes. If the episode goes on, name the column that orders "
            f"its rows with {option('step')}. If it is another, name all the columns that tell "
            f"episodes apart with {option('episode')}.",
        )
    return _sort(log, ids, None)


def _order_by_step(log: Log, ids: np.ndarray, sound: bool) -> None:
    table, name = log.table, log.columns.name("step")
    steps, are_dates = _read_steps(log, ids)
    inner = ids[1:] == ids[:-1]
    back = np.r_[False, inner & ~(steps[1:] > steps[:-1]) & ~np.isnan(steps[1:])]
    if not (back.any() or (ids[1:] < ids[:-1]).any() or np.isnan(steps[:-1][inner]).any()):
        _sort(log, ids, None)
        return _settle_gaps(log, steps, are_dates)

    order = np.lexsort([steps, ids])  # A closing row may leave its step blank, and sorts last.
    rises = np.diff(steps[order])[np.diff(ids[order]) == 0]
    repeats = bool((rises == 0).any())
    if repeats and not log.columns["episode"]:  # Then each episode counts its steps anew.
        if not log.has_next:
            remedy = f"Name the episodes' ids with {option('episode')}."
            strays = back & (are_dates | (steps > np.nanmin(steps)))
            table.refuse(name, strays, f"does not follow the step before it. {remedy}")
        _sort(log, np.cumsum(back | after(log.stops)), None)
        log.numbered = True
        return _settle_gaps(log, steps, are_dates)
    # A column 't' may be a temperature, and 'steps' may come from a pedometer.
    unsure = not log.options.step and letters(name) in ("t", "steps") and (rises != 1).any()
    if sound and not log.options.step and (repeats or unsure):
        del log.columns.roles["step"]
        return _order_by_id(log, ids, sound)
    ignore = f"pass {log.options.adding('ignore', name)}"
    if unsure and not repeats:
        cause = f"goes back. If it orders the rows, pass {option('step', name)}. If not, {ignore}."
        table.refuse(name, back, cause)
    _sort(log, ids, order)
    unordered = "leave that option out" if log.options.step else ignore
    table.refuse(
        name,
        np.r_[False, np.diff(steps[order]) == 0] & ~after(log.last),
        f"occurs twice in its episode. Remove one of the rows, or name all the columns that tell "
        f"episodes apart with {option('episode')}, or a finer column with {option('step')}. "
        f"If the rows are in order already, {unordered}.",
    )
    return _settle_gaps(log, steps[order], are_dates)


def _read_steps(log: Log, ids: np.ndarray) -> tuple[np.ndarray, bool]:
    """The step column as numbers, and whether it holds dates or times."""
    table, name = log.table, log.columns.name("step")
    readings = dates(table.frame[name])
    if readings[1:] and len({np.lexsort([days, ids]).tobytes() for days in readings}) > 1:
        raise InputError(
            f"the dates in column {name!r} could have the day or the month first, which orders "
            "the rows differently. Write them as year-month-day."
        )
    remedy = "Steps are numbers, or else dates or times in one format, such as 2024-03-31 14:30."
    steps = readings[0] if readings else table.numbers(name, remedy)
    table.refuse(name, ~np.isfinite(steps) & ~log.closing, f"is not a step. {remedy}")
    return steps, bool(readings)


def _settle_gaps(log: Log, steps: np.ndarray, are_dates: bool) -> None:
    """Mark where whole step numbers rise by more than they do elsewhere, if rows are missing."""
    name, choice = log.columns.name("step"), log.options.gaps
    if choice == "keep" or (log.has_next and not log.options.time_limit):
        return
    if are_dates or (np.floor(steps) < steps).any():
        if choice == "drop":
            raise InputError(
                f"column {name!r} holds times, which have no gaps. For {option('gaps', 'drop')}, "
                f"name a column of whole step numbers with {option('step')}."
            )
        return
    rises = np.diff(steps, append=np.nan)
    rises[log.last] = np.nan
    usual = rises.min(where=rises > 0, initial=np.inf)
    log.gaps = rises > usual
    if not choice and not log.has_next:
        log.refuse(
            log.gaps,
            f"{name!r} skips numbers after this row (gaps in all: {log.gaps.sum():,}). If the "
            f"visits are uneven, so that each row leads to the next, pass {option('gaps', 'keep')}."
            f" If rows are missing, pass {option('gaps', 'drop')}.",
        )
    if usual == 1 and log.options.time_limit:
        log.counter = np.nan_to_num(steps - np.nanmin(steps)).astype(np.int64)

"""Putting a log's rows in the order in which they happened, and leaving out unfilled ones."""

import numpy as np
import pandas as pd

from ..common.errors import InputError
from .log import Log, after, before, equal, mostly

_MOST_ENVIRONMENTS = 500
_FLAGS = ("terminated", "truncated", "done", "start", "closing")


def put_in_order(log: Log) -> None:
    """Bring the rows of each environment together, and within them those of each episode."""
    roles = log.columns.single
    if "environment" in roles:
        _group(log, log.table.ids(roles["environment"]))
    _drop_unfilled(log)
    if "environment" not in roles and "episode" not in roles and (count := _turns(log)) > 1:
        log.notes.append(f"The rows are of {count} environments that take turns.")
        _group(log, np.arange(len(log)) % count)
    # Rows that bring their own next state and terminal flag are sound in any order.
    sound = log.has_next and ("terminated" in roles or {"done", "truncated"} <= set(roles))
    if sound:
        roles.pop("step", None)
    log.cut_short = log.stops.copy()
    if "episode" in roles:
        _order_episodes(log, sound)


def _group(log: Log, environments: np.ndarray) -> None:
    order = np.argsort(environments, kind="stable")
    if (np.diff(environments) < 0).any():
        log.take(order)
    log.stops = np.diff(environments[order], append=-1) != 0


def _drop_unfilled(log: Log) -> None:
    """Leave out the rows of zeros that a buffer holds where nothing was written.

    In a finite task a row of zeros can be a true step, so there a run of them must be far longer
    than those that the task itself shows.
    """
    frame, roles = log.table.frame, log.columns.single

    def zeros(names: list[str]) -> np.ndarray:
        return np.all([(frame[name] == 0).to_numpy(bool, na_value=False) for name in names], axis=0)

    zero = equal(log.states, np.zeros_like(log.states[:1]))
    if not zero.any():
        return
    flags = [roles[role] for role in _FLAGS if role in roles]
    zero &= equal(log.next_states, log.states) & zeros(
        [*log.columns.action, roles["reward"], *flags]
    )
    firsts = np.flatnonzero(zero & ~after(zero & ~log.stops))
    lasts = np.flatnonzero(zero & (log.stops | ~before(zero)))
    lengths, trailing = lasts - firsts + 1, log.stops[lasts]
    if log.fractional and len(firsts[~trailing]) < 10:
        unfilled = trailing | (lengths > 2)
    else:
        inner = np.median(lengths[~trailing]) if (~trailing).sum() > 2 else 0
        unfilled = lengths > np.where(trailing, 10, 1000) + 3 * inner
        # Episodes side by side are padded from their ends to one length.
        padded = np.sum(trailing & ~zeros(flags)[firsts - 1]) if flags else 0
        if (unfilled & trailing).any() or padded > max(4, log.stops.sum() / 5):
            unfilled |= trailing
    zero[zero] = np.repeat(unfilled, lengths)
    if zero.any() and not zero.all():
        log.note("Rows of zeros that were never filled, left out", zero)
        log.stops |= before(zero)
        log.take(~zero)


def _turns(log: Log) -> int:
    """How many environments take turns in a log that does not say so."""
    states, next_states = log.states[:5000], log.next_states[:5000]
    lags = range(1, min(_MOST_ENVIRONMENTS, len(states) // 10) + 1)
    if log.has_next and lags:
        if mostly(equal(next_states[:-1], states[1:]), 0.6):
            return 1
        joined = np.array([equal(next_states[:-lag], states[lag:]).mean() for lag in lags])
        if joined.max() > max(joined[0], np.median(joined)) + 0.3:
            return lags[np.argmax(joined > 0.95 * joined.max())]
    elif lags and log.continuous and "jumps" not in log.options.accept:
        # Resemblance is too weak a sign to pair states by.
        states = states[:2000]
        gaps = np.array(
            [np.median(np.abs(states[lag:] - states[:-lag]), axis=0) for lag in lags[:64]]
        )
        closer = (gaps <= gaps[0] * (0.9 - 3 / len(states) ** 0.5)).all(axis=1)
        if closer.any():
            raise InputError(
                f"every state variable is closer to its value {closer.argmax() + 1} rows on than "
                "to the next, as if environments took turns. Name a column of their ids with "
                "--environment, or pass --accept jumps."
            )
    return 1


def _order_episodes(log: Log, sound: bool) -> None:
    table, roles = log.table, log.columns.single
    ids = table.ids(roles["episode"])
    if log.stops[:-1].any():  # Each environment may count its episodes from 0.
        ids = pd.factorize(np.cumsum(after(log.stops)) * (ids.max() + 1) + ids)[0]
    returns = np.r_[False, ids[1:] < ids[:-1]]
    # Episodes that run side by side take turns. An id that is used again does not.
    interleaved = returns.any() and not mostly(ids[1:] == ids[:-1])
    if "step" in roles:
        steps = table.numbers(roles["step"])
        order = np.lexsort([steps, ids])  # A closing row may leave its step blank, and sorts last.
        if len(roles["step"]) == 1 and np.mean(np.diff(steps[order]) == 1) < 0.5:
            back = np.r_[False, (np.diff(ids) == 0) & (np.diff(steps) < 0)]
            cause = "goes back. Sort the log if this is the time, or else --ignore the column."
            table.refuse(roles["step"], back, cause)
    elif interleaved:
        order = np.argsort(ids, kind="stable")
    else:
        cause = "returns after other episodes. Give each its own id, or name a --step column."
        table.refuse(roles["episode"], returns & (not sound), cause)
        return
    if interleaved:  # Every episode of the log's last round of turns may be unfinished.
        repeated = pd.Series(ids).duplicated(keep="last").to_numpy()
        log.cut_short[np.flatnonzero(repeated).max(initial=-1) + 1 :] = True
    if (np.diff(order) < 0).any():
        stops = log.stops
        log.take(order)
        log.stops = stops  # Rows move only within their environment.
    if "step" in roles:
        again = np.r_[False, (np.diff(ids[order]) == 0) & (np.diff(steps[order]) == 0)]
        cause = "occurs twice in its episode. Give each episode its own id, or --ignore the column."
        table.refuse(roles["step"], again, cause)

"""Where the episodes of a log end, and which of those ends are terminal states."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..common.errors import InputError
from .options import LogOptions
from .parsing import LogTable

_FLAGS = ("terminated", "truncated", "done")
_ASK = (
    "If episodes were cut off after N steps, pass --time-limit N (time_limit=N in Python). "
    "Otherwise say what every such end is: --episode-end terminal or --episode-end truncated."
)


class Episodes(NamedTuple):
    """For each row: its episode, whether it is terminal, and whether it leads to the next row."""

    number: np.ndarray | None
    terminated: np.ndarray
    followed: np.ndarray
    rule: str


def put_in_order(table: LogTable, roles: dict[str, str]) -> None:
    """Bring each episode's rows together, in the order of their steps."""
    if "episode" not in roles:
        return
    ids = _ids(table, roles["episode"])
    if "step" in roles:
        steps = table.numbers(roles["step"])
        # A closing row may leave its step blank, which sorts last.
        order = np.lexsort([steps, ids])
        if len(roles["step"]) == 1 and np.mean(np.diff(steps[order]) == 1) < 0.5:
            back = np.r_[False, (np.diff(ids) == 0) & (np.diff(steps) < 0)]
            cause = "goes back. Sort the log if this is the time, or else --ignore the column."
            table.refuse(roles["step"], back, cause)
    else:
        order = np.argsort(ids, kind="stable")
        # Environments that run side by side take turns. An id that is used again does not.
        if np.mean(np.diff(ids) == 0) > 0.5:
            cause = "returns after other episodes. Give each its own id, or name a --step column."
            table.refuse(roles["episode"], np.diff(ids, prepend=0) < 0, cause)
    if (np.diff(order) < 0).any():
        table.frame = table.frame.iloc[order]
    if "step" in roles:
        again = np.r_[False, (np.diff(ids[order]) == 0) & (np.diff(steps[order]) == 0)]
        cause = "occurs twice in its episode. Give each episode its own id, or --ignore the column."
        table.refuse(roles["step"], again, cause)


def _ids(table: LogTable, name: str) -> np.ndarray:
    table.refuse(name, table.blank(name), "is not an episode's id.")
    cells = table.frame[name]
    return pd.factorize(cells.astype("str") if cells.dtype == object else cells)[0]


def find_episodes(
    table: LogTable,
    roles: dict[str, str],
    options: LogOptions,
    closing: np.ndarray,
    states: np.ndarray,
    next_states: np.ndarray | None,
) -> Episodes:
    """Split the rows into episodes. `closing` marks the rows that hold only a state."""
    never, has_ids = np.zeros(len(states), bool), "episode" in roles
    marked = closing.any() or bool({*_FLAGS, "episode", "step"} & set(roles))
    if not marked and next_states is None and not options.episode_end:
        raise InputError(
            "it has no next states, and nothing marks where episodes end. Name the columns with "
            "--next-state, --episode or --done. For one unbroken run, pass --episode-end truncated."
        )
    last, counter = _last_rows(table, roles, closing)
    closed = np.r_[closing[1:], False] & ~last
    broken = never
    if next_states is not None:
        broken = np.r_[(next_states[:-1] != states[1:]).any(axis=1), False] & ~closed

    flags = {role: table.flags(roles[role], ~closing) for role in _FLAGS if role in roles}
    for role, flag in flags.items():
        early = flag & ~(last | closed | broken) & has_ids
        cause = "is set again in the next row. If it describes whole episodes, --ignore it."
        table.refuse(roles[role], early & np.r_[flag[1:], False], f"{cause} {_ASK}")
        if next_states is None and not options.episode:
            cause = "ends an episode, whose id goes on. If the rows are in order, pass --episode."
            table.refuse(roles[role], early, cause)
        flag[:-1] |= flag[1:] & closed[:-1]  # A closing row's flag describes the step into it.
        flag &= ~closing
    for flag in flags.values():
        last |= flag & ~closed

    if "terminated" in flags:
        terminated, rule = flags["terminated"], f"as {roles['terminated']!r} says"
        if options.time_limit or options.episode_end:
            rule += "; to overrule it, name it with --done"
        if options.time_limit and not has_ids and not closing.any():
            last |= _count(last, counter) % options.time_limit == 0
    elif {"done", "truncated"} <= set(flags):
        terminated, rule = flags["done"] & ~flags["truncated"], "done and not truncated"
    else:
        needs_order = options.time_limit or (
            options.episode_end == "terminal" and "done" not in flags
        )
        if marked and needs_order and (counter is None or not has_ids):
            _refuse_breaks(table, broken & ~last)
        if not has_ids:
            last |= broken
        # Where episodes close with a state, one that does not has merely stopped.
        ends = closed if closing.sum() > last.sum() / 2 else closed | (last & ~closing)
        ends = flags.get("done", ends) & ~flags.get("truncated", never)
        # Bare transitions may come in any order. None ended if every break is taken up elsewhere.
        if not marked and not options.episode_end and _taken_up(states, next_states, broken):
            ends = never
        terminated, rule = _judge(table, ends, _count(last, counter), options)
    followed = ~last if counter is None else ~last & ~(np.diff(counter, append=0) > 1)
    if "agent" in roles and next_states is None:
        other = np.diff(_ids(table, roles["agent"]), append=0) != 0
        cause = "changes in the next row. If runs take turns, name this column with --episode."
        table.refuse(roles["agent"], followed & other, cause)
    number = np.cumsum(last) - last if has_ids or next_states is None else None
    return Episodes(number, terminated, followed, rule)


def _last_rows(
    table: LogTable, roles: dict[str, str], closing: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """The last row of each episode by its id or its steps, and the steps if they count by one."""
    steps = table.numbers(roles["step"]) if "step" in roles else None
    last = np.r_[closing[:-1], True]
    if "episode" in roles:
        last = np.diff(_ids(table, roles["episode"]), append=-1) != 0
        cause = "is not an action. Only an episode's closing row may hold just a state."
        table.refuse(roles["action"], closing & ~last, cause)
    elif steps is not None:
        last[:-1] |= np.diff(steps) <= 0
    if steps is None:
        return last, None
    table.refuse(roles["step"], ~np.isfinite(steps) & ~closing, "is not a step's number.")
    # A counter that jumps has lost rows. A clock only puts them in order.
    return last, steps if np.sum(np.diff(steps) == 1) > np.sum(~last) / 2 else None


def _count(last: np.ndarray, counter: np.ndarray | None) -> np.ndarray:
    """How many steps each row's episode has taken, its own included."""
    counter = np.arange(len(last)) if counter is None else counter
    if (np.diff(counter) < 0).any():  # It restarts, so it also counts steps that were not logged.
        return counter - np.nanmin(counter) + 1
    return counter - counter[np.r_[True, last[:-1]]][np.cumsum(last) - last] + 1


def _refuse_breaks(table: LogTable, broken: np.ndarray) -> None:
    if broken.any():
        raise InputError(
            f"the next state of row {table.frame.index[broken.argmax()]} is not where its episode "
            "goes on, so the ends of episodes cannot be placed. Name the --episode and --step "
            "columns, or a --terminated one."
        )


def _taken_up(states: np.ndarray, next_states: np.ndarray | None, rows: np.ndarray) -> bool:
    """Whether some row starts from the next state of each of `rows`."""
    if next_states is None:
        return False
    ends, starts = (pd.MultiIndex.from_arrays(list(x.T)) for x in (next_states[rows], states))
    return bool(ends.isin(starts).all())


def _judge(
    table: LogTable, ends: np.ndarray, steps: np.ndarray, options: LogOptions
) -> tuple[np.ndarray, str]:
    """Which of the `ends` are terminal states, where the log does not say."""
    if not ends.any():
        return ends, "the log marks no end"
    if options.episode_end:
        return ends & (options.episode_end == "terminal"), f"every end is {options.episode_end}"
    longest, limit = int(steps[ends].max()), options.time_limit
    cut = ends & (steps == longest)
    lengths = f"The longest episodes, {cut.sum():,} of them, take {longest:,} steps"
    if limit is None:
        raise InputError(
            "nothing says whether an episode ends in a terminal state or at a time limit, as a "
            f"'terminated' column would. The first of {ends.sum():,} ends is in row "
            f"{table.frame.index[ends.argmax()]}. {lengths}. {_ASK}"
        )
    if longest > limit:
        raise InputError(
            f"the episode that ends in row {table.frame.index[cut.argmax()]} takes "
            f"{longest:,} steps, more than --time-limit {limit}."
        )
    if longest < limit:
        return ends, f"no episode reaches the time limit of {limit:,}. {lengths}"
    return ends & ~cut, f"ends before step {limit:,}; {cut.sum():,} more reach that time limit"

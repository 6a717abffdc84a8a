"""Where the episodes of a log end, and which of those ends are terminal states."""

from typing import NamedTuple

import numpy as np

from ..common.errors import InputError
from .columns import role_of
from .layouts import LAYOUTS, PLAIN
from .log import Log, after, among, before, equal, mostly
from .resets import find_lost_states, find_padding, find_resets, refuse_steps_from_terminals
from .steps import Steps
from .time_limits import Ends, judge_ends, question_flags


class Episodes(NamedTuple):
    """Flags for each row of a log, but for `length`, and how the terminal rows were told."""

    last: np.ndarray  # It is the last row of its episode.
    length: np.ndarray  # How many steps its episode has taken, its own included, or 0.
    is_step: np.ndarray  # It holds a step, and not a mere state, a reset or padding.
    terminated: np.ndarray
    followed: np.ndarray  # The following row starts from its next state.
    has_successor: np.ndarray  # Its next state is known, and so is whether that is terminal.
    numbered: bool  # Ids, step numbers or the like mark every start.
    rule: str


def find_episodes(log: Log, steps: Steps, labelled: bool) -> Episodes:
    """Split the rows into episodes. `labelled` says that the states are labels."""
    flags, closing, limit = steps.flags, steps.closing, log.options.time_limit
    last, counter, numbered = _marked_ends(log, steps)
    closed = before(closing) & ~last
    broken = np.zeros(len(log), bool)  # The following row does not start from its next state.
    if log.has_next:
        broken[:-1] = ~equal(log.next_states[:-1], log.states[1:]) & ~closed[:-1]
    ended = np.zeros(len(log), bool)
    for flag in flags.values():
        flag |= before(flag) & closed  # A closing row's flag describes the step into it.
        flag &= ~closing
        ended |= flag

    spare = _settle_scope_rl(log, flags, last)
    if not spare.any():
        spare = find_resets(log, steps, ended, broken)
    if spare.any():
        counter = None  # It counts those rows too.
    if numbered and not log.is_exact:
        inner = ~(last | closed | spare | before(spare))
        _refuse_early_ends(log, flags, inner, broken)
        numbered = not (ended & inner).any()  # Or else an id stands for a run of episodes.
    last |= (ended & ~closed) | spare
    is_step = ~closing & ~spare

    flagged = _flagged_terminal(log, flags)
    if flagged and limit and not numbered:
        last |= _lengths(last | broken, counter) % limit == 0
    lengths = _lengths(last if numbered else last | broken, counter)
    lengths[~is_step] = 0
    if flagged:
        terminated, rule = question_flags(
            log, steps, Ends(flagged[0] & is_step, lengths), flagged[1]
        )
    else:
        if not _is_bare(log, steps) and (counter is None or not numbered):
            _refuse_breaks(log, broken & ~last, "done" in flags)
        last |= broken & (not numbered)
        # Where episodes close with a state, one that does not has merely stopped.
        ends = closed if closing.sum() > last.sum() / 2 else closed | last
        ends = flags.get("done", ends) & is_step & ~flags.get("truncated", spare)
        if _is_bare(log, steps):
            terminated, rule = _judge_bare(log, Ends(ends, lengths), broken, labelled)
        else:
            terminated, rule = judge_ends(log, Ends(ends, lengths))
        if limit and "done" not in flags:
            unsure = terminated & log.cut_short & (~closed | bool(steps.lag))
            log.note("Rows at which logging may have stopped in mid-episode, left out", unsure)
            terminated, is_step = terminated & ~unsure, is_step & ~unsure

    if not (log.is_exact or closing.any()):
        # Before a reset that has a row of its own, the next state is the true one.
        own_row = spare | before(spare)
        is_step &= ~find_lost_states(log, steps, last & ~own_row, terminated & ~own_row, broken)
        if not spare.any():
            refuse_steps_from_terminals(log, terminated, broken)
    followed = _followed(log, (~last | before(spare)) & ~spare & ~broken, counter)
    has_successor = ~np.isnan(log.next_states[:, 0]) if log.has_next else followed
    return Episodes(last, lengths, is_step, terminated, followed, has_successor, numbered, rule)


def _is_bare(log: Log, steps: Steps) -> bool:
    """Whether nothing in the log marks an episode."""
    marks = {"episode", "step", "start"} & set(log.columns.single)
    return not (marks or steps.flags or steps.closing.any())


def _followed(log: Log, adjacent: np.ndarray, counter: np.ndarray | None) -> np.ndarray:
    """The `adjacent` rows, less those after which the step numbers show that rows were lost."""
    followed = adjacent if counter is None else adjacent & ~(np.diff(counter, append=0) > 1)
    if (agent := log.columns.single.get("agent")) and not log.has_next:
        other = np.diff(log.table.ids(agent), append=0) != 0
        cause = "changes in the next row. If runs take turns, name this column with --environment."
        log.table.refuse(agent, followed & other, cause)
    return followed


def _marked_ends(log: Log, steps: Steps) -> tuple[np.ndarray, np.ndarray | None, bool]:
    """The last rows by ids, starts, steps and closing rows, and whether these mark every end.

    Also returns the step numbers, if they count by one. A clock only puts rows in order.
    """
    table, roles, closing = log.table, log.columns.single, steps.closing
    last, numbered = log.stops.copy(), False
    if "episode" in roles:
        ids = table.ids(roles["episode"])
        last[:-1] |= ids[1:] != ids[:-1]
        numbered = role_of(roles["episode"]) != "environment"
    if "start" in roles:
        last |= before(table.flags(roles["start"], True))
        numbered = True
    if numbered:
        cause = "is not an action. Only an episode's closing row may hold just a state."
        if "closing" in roles:
            log.refuse(closing & ~last, f"{roles['closing']!r} is set, but no episode starts next.")
        table.refuse(log.columns.action[0], np.roll(closing & ~last, steps.lag), cause)
    last |= closing
    numbered = numbered or "closing" in roles or bool(steps.lag)
    if "step" not in roles:
        return last, None, numbered
    numbers = table.numbers(roles["step"])
    table.refuse(roles["step"], ~np.isfinite(numbers) & ~closing, "is not a step's number.")
    if "episode" not in roles:
        restarts = np.r_[np.diff(numbers) <= 0, False] & ~log.stops
        last, numbered = last | restarts, numbered or bool(restarts.any())
    return last, numbers if np.sum(np.diff(numbers) == 1) > np.sum(~last) / 2 else None, numbered


def _lengths(last: np.ndarray, counter: np.ndarray | None) -> np.ndarray:
    """How many steps each row's episode has taken, its own included."""
    if counter is None:
        counter = np.arange(len(last), dtype=np.int32)
    elif (np.diff(counter) < 0).any():  # It restarts, so it also counts steps that were not logged.
        return np.nan_to_num(counter - np.nanmin(counter) + 1).astype(np.int64)
    firsts = np.flatnonzero(after(last, first=True))
    count = counter - np.repeat(counter[firsts] - 1, np.diff(firsts, append=len(last)))
    return count if count.dtype.kind == "i" else np.nan_to_num(count).astype(np.int64)


def _settle_scope_rl(log: Log, flags: dict[str, np.ndarray], last: np.ndarray) -> np.ndarray:
    """Tell what `terminal` means beside `done`, and return the rows that are padding.

    In SCOPE-RL it marks the step limit, and in logs written by hand a terminal state. The flag of a
    limit is the one that is set at the end of the longest episodes, and at no other.
    """
    roles = log.columns.single
    if log.columns.layout is not LAYOUTS["scope-rl"] or not {"done", "truncated"} <= set(flags):
        return np.zeros(len(log), bool)
    done, terminal = flags["done"], flags["truncated"]
    if not log.options.layout and "pscore" not in log.columns.probability:
        padded = find_padding(done, terminal).any()
        count = _lengths(last | terminal | (done & (not padded)), None)
        longest = count == count.max()
        other = done & ~terminal & ~log.stops
        as_limit = other.any() and longest[terminal].all() and mostly(terminal[longest])
        as_state = not (terminal & ~done).any() and longest[other].all()
        if as_state and not as_limit:
            log.columns.layout = PLAIN
            flags["terminated"], roles["terminated"] = (
                flags.pop("truncated"),
                roles.pop("truncated"),
            )
            return np.zeros(len(log), bool)
        log.refuse(
            (done != terminal) & (not as_limit),
            f"{roles['done']!r} and {roles['truncated']!r} differ, and the lengths of the episodes "
            f"do not tell why. If {roles['truncated']!r} marks the step limit, pass --layout "
            f"scope-rl. If it marks terminal states, pass --terminated {roles['truncated']}.",
        )
    padding = find_padding(done, terminal)
    log.note("Rows that pad a trajectory after its end, left out", padding)
    return padding


def _refuse_early_ends(
    log: Log, flags: dict[str, np.ndarray], inner: np.ndarray, broken: np.ndarray
) -> None:
    """Refuse a flag that ends an episode at one of its `inner` rows."""
    if mostly(broken[inner]):  # The rows are in no order.
        return
    for role, flag in flags.items():
        name, early = log.columns.single[role], flag & inner & ~broken
        # Where ids are used again, an episode can start by chance where the one before it ended.
        if early.sum() < (flag & inner).sum() / 2:
            continue
        cause = "is set again in the next row. If it describes whole episodes, --ignore it."
        log.table.refuse(name, early & before(flag), f"{cause} If the rest is padding, remove it.")
        if not log.options.episode and "after-end" not in log.options.accept:
            cause = (
                "ends an episode, whose id goes on, so the next row steps out of an end. Sort the "
                "rows or remove those, or pass --accept after-end if new episodes start there."
            )
            log.table.refuse(name, early, cause)


def _flagged_terminal(log: Log, flags: dict[str, np.ndarray]) -> tuple[np.ndarray, str] | None:
    """The terminal rows and the rule for them, if the flags tell them from time limits."""
    names = {role: repr(name) for role, name in log.columns.single.items()}
    done, truncated = flags.get("done"), flags.get("truncated")
    if "terminated" in flags:
        terminated = flags["terminated"]
        remedy = "Correct the flags, or --ignore the one that is wrong."
        if done is not None:
            cause = f"{names['terminated']} is set, but {names['done']} is not. {remedy}"
            log.refuse(terminated & ~done, cause)
        if done is not None and truncated is not None:
            cause = f"{names['done']} is set, but no other flag says why. {remedy}"
            log.refuse(done & ~terminated & ~truncated & ~log.stops, cause)
        return terminated, f"as {names['terminated']} says"
    if done is None or truncated is None:
        return None
    if truncated.any() and not mostly(done[truncated]):  # Then `done` is not set at time limits.
        return done, f"as {names['done']} says"
    return done & ~truncated, f"{names['done']} and not {names['truncated']}"


def _refuse_breaks(log: Log, breaks: np.ndarray, has_done: bool) -> None:
    """Refuse rows out of order, if the options need to know where each episode ends."""
    if log.options.time_limit or (log.options.episode_end == "terminal" and not has_done):
        log.refuse(
            breaks,
            "its next state is not where its episode goes on, so the ends of episodes cannot be "
            "placed. Name the --episode and --step columns, or a --terminated one.",
        )


def _judge_bare(log: Log, ends: Ends, broken: np.ndarray, labelled: bool) -> tuple[np.ndarray, str]:
    """The terminal rows of bare transitions, where only a break in the run can mark an end."""
    options = log.options
    if not log.has_next:
        if options.episode_end:
            return judge_ends(log, ends)
        raise InputError(
            "it has no next states, and nothing marks where episodes end. Name the columns with "
            "--next-state, --episode or --done. For one unbroken run, pass --episode-end truncated."
        )
    dead = ends.rows.copy()
    dead[dead] = ~among(log.next_states[dead], log.states)
    never_left = "the next states that no row starts from"
    if not options.episode_end and not (dead & broken).any():
        return np.zeros(len(log), bool), "the log marks no end"
    if mostly(broken) and mostly(~dead[broken]) and (dead & broken).any():  # In no order.
        if options.episode_end == "terminal":
            return dead, never_left
        _refuse_breaks(log, broken & ~dead, has_done=False)
    # A label has no value but what the log shows of it, and no time limit cuts at several lengths.
    unasked = not (options.episode_end or options.time_limit)
    if labelled and unasked and dead[broken].all() and np.ptp(ends.length[broken]) > 0:
        return dead, never_left
    return judge_ends(log, ends)

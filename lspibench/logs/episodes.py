"""Where the episodes of a log end, and which of those ends are terminal states.

Only a terminal state stops the bootstrap, and a time limit does not, so an unclear end is a
question.
"""

from typing import NamedTuple

import numpy as np

from ..common.errors import InputError
from ..common.options import option
from .columns import is_named_like_an_end
from .log import ENDS, Log, among, before, count_steps
from .messages import listing
from .table import is_flag


class Episodes(NamedTuple):
    """Arrays with an entry for each row of a log, and the `rule` that found the terminal rows."""

    last: np.ndarray  # It is the last row of its episode.
    length: np.ndarray  # How many steps its episode has taken, its own included, or 0 if closing.
    terminated: np.ndarray
    undecided: np.ndarray  # It ends an episode, and the log cannot say how.
    followed: np.ndarray  # The following row starts from its next state.
    broken: np.ndarray  # Its logged next state is not the state of the following row.
    rule: str


def find_episodes(log: Log, labelled: bool) -> Episodes:
    """Split the rows into episodes. `labelled` says that the states are labels."""
    flags, closing, limit = log.flags, log.closing, log.options.time_limit
    closed = before(closing) & ~log.last
    for role in flags.keys() & ENDS:  # A closing row's flag describes the step into it.
        flags[role] = (flags[role] | (before(flags[role]) & closed)) & ~closing
    broken, ended = log.breaks() & ~closed & ~closing, log.ended
    last = log.last | closing
    if log.numbered and (early := ended & ~last & ~closed).any():
        _refuse_early_ends(log, early, broken)
        log.numbered = False  # An id stands for a run of episodes, such as a machine's lives.
    last |= ended & ~closed

    flagged = _flagged_terminal(log)
    if flagged and limit and not log.numbered and not np.any(flags.get("truncated")):
        last |= count_steps(last | broken) % limit == 0
    length = _lengths(log, last if log.numbered else last | broken) * ~closing
    if flagged:
        terminated, rule = flagged
        by_limit = _flags_time_limit(log, terminated, length)
    else:
        is_bare = not (flags or closing.any() or log.numbered or log.columns["episode"])
        if not is_bare and not (log.numbered and log.columns["step"]):
            _refuse_breaks(log, broken & ~last)
        last |= broken & (not log.numbered)
        # Where most episodes close with a state, one that does not has merely stopped.
        ends = closed if closing.sum() > last.sum() / 2 else (closed | last) & ~closing
        ends = flags.get("done", ends) & ~flags.get("truncated", closing)
        judge = _judge_bare(log, ends, broken, length, labelled) if is_bare else None
        terminated, rule = judge or _judge(log, ends, length)
        by_limit = bool(limit) and not judge

    undecided = np.zeros(len(log), bool)
    if by_limit:
        terminated, undecided = _less_time_limits(log, terminated, last, length)
        rule += f", but for {np.sum(length == limit):,} that reach the time limit"
    followed = ~(last | broken | log.gaps)
    return Episodes(last, length, terminated, undecided, followed, broken, rule)


def _lengths(log: Log, last: np.ndarray) -> np.ndarray:
    """How many steps each row's episode has taken, including any whose rows are missing.

    Step numbers that stay below the time limit give that count themselves. Larger ones, such as the
    weeks of a calendar, are counted from each episode's first row.
    """
    counter, limit = log.counter, log.options.time_limit
    if counter is not None and limit and counter[~log.closing].max() < limit:
        return counter + 1
    return count_steps(last, counter)


def _refuse_early_ends(log: Log, early: np.ndarray, broken: np.ndarray) -> None:
    """Ask about flags that end an episode whose id goes on."""
    # If the following row does not go on from the next state, no step leaves the end. Then either a
    # new episode starts under the same id, or the rows are in no order.
    if "after-end" in log.options.accept or broken[early].any():
        return
    names = [log.columns.name(role) for role in ENDS if np.any(log.flags.get(role, False) & early)]
    accept = f"If a new episode starts there, pass {log.options.adding('accept', 'after-end')}."
    if before(log.ended)[early].all():
        log.refuse(
            early,
            f"{listing(names)} is set, and again in each later row of the same id. If it describes "
            f"whole episodes, pass {log.options.adding('ignore', *names)}. If the later rows are "
            f"padding, remove them. {accept}",
        )
    if not log.options.episode:
        log.refuse(
            early,
            f"{listing(names)} ends an episode whose id goes on, so the next row steps out of an "
            f"end. Remove such rows, or name the column that orders them with {option('step')}. "
            f"{accept}",
        )


def _flagged_terminal(log: Log) -> tuple[np.ndarray, str] | None:
    """The terminal rows and the rule for them, if the flags tell them from time limits."""
    names = {role: listing(log.columns[role]) for role in ENDS}
    terminated, truncated, done = map(log.flags.get, ENDS)
    if terminated is not None:
        if done is not None:
            remedy = f"Correct the flags, or leave out the wrong one with {option('ignore')}."
            cause = f"{names['terminated']} is set, but {names['done']} is not. {remedy}"
            log.refuse(terminated & ~done, cause)
            if truncated is not None:
                cause = f"{names['done']} is set, but no other flag says why. {remedy}"
                log.refuse(done & ~terminated & ~truncated & ~log.stops, cause)
        if truncated is not None and log.options.episode_end == "truncated":
            return terminated & ~truncated, f"as {names['terminated']} says, unless truncated"
        return terminated, f"as {names['terminated'] or 'the layout'} says"
    if done is None or truncated is None:
        return None
    if not done[truncated].all():  # Then `done` is not set at time limits.
        return done, f"as {names['done']} says"
    return done & ~truncated, f"{names['done']} and not {names['truncated']}"


def _flags_time_limit(log: Log, terminated: np.ndarray, length: np.ndarray) -> bool:
    """Whether every episode that reaches the given time limit is flagged as terminal there."""
    limit = log.options.time_limit
    if not limit or limit == 1 or length.max() != limit:
        return False
    return bool(np.sum(length == limit) > 1 and terminated[length == limit].all())


def _judge(log: Log, ends: np.ndarray, length: np.ndarray) -> tuple[np.ndarray, str]:
    """The `ends` that may be terminal and the rule for them, where only the options can say."""
    options = log.options
    if not ends.any():
        return ends, "the log marks no end"
    if options.episode_end:
        return ends & (options.episode_end == "terminal"), f"every end is {options.episode_end}"
    longest, limit = int(length[ends].max()), options.time_limit
    if limit is None:
        raise InputError(
            "nothing says whether an episode ends in a terminal state, after which nothing is "
            f"earned, or is cut off. The first of {ends.sum():,} ends is in row "
            f"{log.table.frame.index[ends.argmax()]}. If every end is terminal, pass "
            f"{option('episode_end', 'terminal')}, and if none is, "
            f"{option('episode_end', 'truncated')}. The longest episodes, "
            f"{np.sum(length[ends] == longest):,} of them, take {longest:,} steps. If those were "
            f"cut off and any others ended, pass {option('time_limit', longest)}. "
            f"{_flag_remedy(log)}"
        )
    cause = f"its episode takes more steps than {option('time_limit', limit)} allows."
    if done := log.columns.name("done"):
        cause += f" If {done!r} is not set at time limits, pass {option('terminated', done)}."
    log.refuse(length > limit, cause)
    return ends, "every end"


def _flag_remedy(log: Log) -> str:
    names = [name for name in log.columns.unused if is_named_like_an_end(name)]
    names = [name for name in names if is_flag(log.table.frame[name])]
    if names:
        return f"If a column flags the terminal states, pass {option('terminated', names[0])}."
    return f"If a column flags the terminal states, name it with {option('terminated')}."


def _less_time_limits(
    log: Log, ends: np.ndarray, last: np.ndarray, length: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The `ends` that come before the time limit, and those of which that cannot be known."""
    cut = ends & (length == log.options.time_limit)
    # With no flag for the ends, logging may have stopped in the last episode.
    undecided = log.cut_short & (not log.flags.keys() & {"terminated", "done"})
    if log.table.wrapped:  # The oldest episode has lost its first steps.
        undecided |= length == count_steps(log.stops)
    undecided &= ends & ~cut
    terminated = ends & ~cut & ~undecided
    # A state that ends a shorter episode, and that no step starts from, is terminal at any step.
    known = ~last if log.next_states is None else np.ones(len(log), bool)
    finals = np.roll(log.states, -1, axis=0) if log.next_states is None else log.next_states
    rows = np.flatnonzero((cut | undecided) & known & ~np.isnan(finals[:, 0]))
    rows = rows[among(finals[rows], finals[terminated & known])]
    if len(rows):
        terminated[rows] = ~among(finals[rows], log.states[~log.closing])
    return terminated, undecided & ~terminated


def _refuse_breaks(log: Log, breaks: np.ndarray) -> None:
    """Refuse rows out of order, if the options need to know where each episode ends."""
    options = log.options
    if options.time_limit or (options.episode_end == "terminal" and "done" not in log.flags):
        log.refuse(
            breaks,
            "its next state is not where its episode goes on, so the ends of episodes cannot be "
            f"placed. Name the columns with {option('episode')} and {option('step')}, or a flag "
            f"with {option('terminated')}.",
        )


def _judge_bare(
    log: Log, ends: np.ndarray, broken: np.ndarray, length: np.ndarray, labelled: bool
) -> tuple[np.ndarray, str] | None:
    """The terminal rows of a log that marks no episodes, if its next states settle them."""
    options = log.options
    if log.next_states is None:
        # One run that is cut off is common. One that ends in a terminal state is more often a table
        # of separate decisions.
        declared = options.layout or log.stops[:-1].any() or options.episode_end == "truncated"
        if declared and options.episode_end:
            return None
        raise InputError(
            "nothing marks where its episodes end. If each row is an episode of one decision, "
            f"pass {option('layout', 'decisions')}. If ids or flags mark episodes, name them with "
            f"{option('episode')} or {option('done')}. {_flag_remedy(log)} If the rows are one "
            f"unbroken run, pass {option('episode_end', 'truncated')}, or if it ends in a terminal "
            f"state, {option('layout', 'steps')} with {option('episode_end', 'terminal')}."
        )
    dead = ends.copy()
    dead[dead] = ~among(log.next_states[dead], log.states)
    never_left = dead, "the next states that no row starts from"
    if not options.episode_end and not (dead & broken).any():
        return np.zeros(len(log), bool), "the log marks no end"
    if broken.mean() > 0.5 and not dead[broken].all():  # The rows are in no order.
        if options.episode_end == "terminal" and dead.any():
            return never_left
        _refuse_breaks(log, broken & ~dead)
    # In a game no row starts from a final board. A time limit would end all episodes at one length,
    # so ends at several lengths are terminal.
    asked = options.episode_end or options.time_limit
    if labelled and not asked and dead[broken].all() and np.ptp(length[broken]) > 0:
        return never_left
    return None

"""Telling terminal states from time limits. Only a terminal state stops the bootstrap."""

from typing import NamedTuple

import numpy as np

from ..common.errors import InputError
from .log import SAMPLE, Log, among, before, mostly, within
from .steps import Steps

_ASK = (
    "If episodes were cut off after N steps, pass --time-limit N (time_limit=N in Python). "
    "Otherwise say what every such end is: --episode-end terminal or --episode-end truncated."
)
_CHANCE = 1e-5  # Lengths that chance makes equal less often than this were cut by a limit.
_SUGGESTS, _SHOWS = 3, 5  # Terminal states beyond all others that suggest a bound, and show one.


class Ends(NamedTuple):
    """The `rows` that may be terminal, and the `length` of each row's episode so far."""

    rows: np.ndarray
    length: np.ndarray


def judge_ends(log: Log, ends: Ends) -> tuple[np.ndarray, str]:
    """The terminal rows and the rule for them, where only the options can say."""
    rows, options = ends.rows, log.options
    if not rows.any():
        return rows, "the log marks no end"
    if options.episode_end:
        return rows & (options.episode_end == "terminal"), f"every end is {options.episode_end}"
    longest, limit = int(ends.length[rows].max()), options.time_limit
    cut = rows & (ends.length == longest)
    lengths = f"The longest episodes, {cut.sum():,} of them, take {longest:,} steps"
    if limit is None:
        raise InputError(
            "nothing says whether an episode ends in a terminal state or at a time limit, as a "
            f"'terminated' column would. The first of {rows.sum():,} ends is in row "
            f"{log.table.frame.index[rows.argmax()]}. {lengths}. {_ASK}"
        )
    if longest > limit:
        log.refuse(cut, f"its episode takes {longest:,} steps, more than --time-limit {limit}.")
    if longest < limit:
        return rows, f"no episode reaches the time limit of {limit:,}. {lengths}"
    cut = _less_known_terminals(log, ends, cut)
    return rows & ~cut, f"ends before step {limit:,}; {cut.sum():,} more reach that time limit"


def question_flags(log: Log, steps: Steps, ends: Ends, rule: str) -> tuple[np.ndarray, str]:
    """The rows flagged as terminal, less those at which the flag turns out to mark a time limit."""
    terminated, options = ends.rows, log.options
    if log.is_exact or options.episode_end == "terminal" or not terminated.any():
        return terminated, rule
    longest = int(ends.length.max())
    cut = ends.length == longest
    truncated = steps.flags.get("truncated", np.zeros(len(log), bool))
    if terminated.sum() >= 5 and cut[terminated].all() and mostly(~cut[truncated]):
        log.refuse(
            terminated & (mostly(terminated[cut]) and _could_go_on(log, steps, ends, terminated)),
            f"episodes are terminal only at step {longest:,}, and truncated sooner, as if the two "
            "flags were swapped. If so, name them with --terminated and --truncated. If not, pass "
            "--episode-end terminal.",
        )
    if longest > 1 and cut.sum() > 1 and terminated[cut].all():
        if options.time_limit:
            is_limit = options.time_limit == longest
        else:
            is_limit = _looks_like_limit(log, steps, ends, cut)
            log.refuse(
                cut & (is_limit and not options.episode_end),
                f"all {cut.sum():,} episodes that reach step {longest:,} are terminal there, and "
                f"none is longer. Is that a time limit? If so, pass --time-limit {longest}. If "
                "they do end in terminal states, pass --episode-end terminal.",
            )
        if is_limit:
            cut = _less_known_terminals(log, ends, cut)
            return terminated & ~cut, f"{rule}, but for {cut.sum():,} at the time limit"
    if truncated.sum() >= 5 and terminated[truncated].all():
        log.refuse(
            truncated & (not options.episode_end),
            "every row that is truncated is flagged as terminal too. If the flag is set at time "
            "limits, name it with --done. If not, pass --episode-end terminal.",
        )
        return terminated & ~truncated, f"{rule}, unless truncated"
    return terminated, rule


def _less_known_terminals(log: Log, ends: Ends, cut: np.ndarray) -> np.ndarray:
    """The rows `cut` at the limit, less those that end as shorter episodes do."""
    is_step = ends.length > 0
    if not (log.has_next or before(~is_step)[cut].all()):
        return cut
    rows, finals, going = np.flatnonzero(cut), log.next_states[cut], log.states[is_step]
    terminals = log.next_states[ends.rows & ~cut & ~log.cut_short]
    if log.recurring:
        return log.flag(rows[~among(finals, terminals) | among(finals, going)])
    surely, maybe = _past_bounds(finals, terminals, going)
    surely &= log.fractional  # Whole numbers may be ids, whose order means nothing.
    log.undecided += rows[maybe & ~surely].tolist()
    if len(terminals):
        for what, which in (
            ("whose next state may be terminal, left out", maybe & ~surely),
            ("taken as cut off, since no flag or bound shows a terminal state", ~maybe),
        ):
            log.note(f"Rows at the time limit {what}", log.flag(rows[which]))
    return log.flag(rows[~surely])


def _past_bounds(
    finals: np.ndarray, terminals: np.ndarray, going: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which `finals` are surely past a bound that ends episodes, and which may be.

    Such a bound on a variable has `terminals` beyond it, and no state from which a step is taken.
    The bound with the most terminals is taken first, as a speed is often extreme only by the way.
    """
    # With the variables negated too, every bound is an upper one.
    finals, terminals = np.hstack([finals, -finals]), np.hstack([terminals, -terminals])
    furthest = np.r_[going.max(axis=0), -going.min(axis=0)]
    surely, maybe = np.zeros(len(finals), bool), np.zeros(len(finals), bool)
    while (beyond := terminals > furthest).sum(axis=0).max() >= _SUGGESTS:
        explained = beyond[:, beyond.sum(axis=0).argmax()]
        tied = (beyond == explained[:, None]).all(axis=0)
        maybe |= (finals > furthest)[:, tied].any(axis=1)
        if explained.sum() >= _SHOWS:
            surely |= (finals >= terminals[explained].min(axis=0))[:, tied].all(axis=1)
        terminals = terminals[~explained]
    return surely, maybe


def _looks_like_limit(log: Log, steps: Steps, ends: Ends, cut: np.ndarray) -> bool:
    """Whether the longest episodes, which end in the rows `cut`, end unlike the others."""
    if _chance_of_ending(ends, int(ends.length.max())) ** (cut.sum() - 1) < _CHANCE:
        return _could_go_on(log, steps, ends, cut)
    shorter = np.flatnonzero(ends.rows & ~cut)[:1000]
    if not log.has_next or len(shorter) < 20:
        return False
    # Too few are that long to tell by. But the others may all end outside the states that go on.
    lies_in, going = among if log.recurring else within, log.states[:SAMPLE]
    others_inside = mostly(lies_in(log.next_states[shorter], going), 0.15)
    return not others_inside and mostly(lies_in(log.next_states[cut], going), 0.6)


def _chance_of_ending(ends: Ends, step: int) -> float:
    """The chance that an episode ends at one of the steps just before `step`."""
    near = np.flatnonzero(ends.length >= max(1, step - 1 - step // 5))
    lengths, ended = ends.length[near], ends.rows[near]
    overall = (ended[lengths < step].sum() + 1) / (np.sum(lengths < step) + 1)
    latest = ended[lengths == step - 1].sum() / (np.sum(lengths == step - 1) + 1)
    return float(max(overall, latest))


def _could_go_on(log: Log, steps: Steps, ends: Ends, cut: np.ndarray) -> bool:
    """Whether episodes go on elsewhere from where those `cut` end. A full board always ends one."""
    going = ~ends.rows & (ends.length > 0)
    if log.recurring:
        pairs = np.column_stack([log.states, steps.actions])
        return mostly(among(pairs[cut], pairs[going]), 0.25)
    for values in log.states.T:
        typical = np.median(values[cut])
        beyond = min(np.sum(values[going] >= typical), np.sum(values[going] <= typical))
        if beyond < cut.sum() / 10:
            return False
    return True

"""What a log holds between one episode's end and the next one's start.

A vector environment resets by itself. By default it spends the step after an end on that, with
reward 0. It may instead return the new start in place of the last state. An environment that is
not reset at all steps on from its terminal state.
"""

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from .layouts import LAYOUTS
from .log import Log, after, among, before, equal, keys, mostly, within
from .steps import Steps

_CHANCE = 1e-4  # A pattern that chance gives less often than this is taken to be real.
_SOME = 10_000  # As many ends or steps as it takes to tell what they are like.
_ACCEPT = "If these are true steps, pass --accept after-end."


def find_resets(log: Log, steps: Steps, ended: np.ndarray, broken: np.ndarray) -> np.ndarray:
    """The rows that a vector environment spent on resets, after those that `ended`."""
    declared = log.columns.layout.rows == "steps and resets"
    none = np.zeros(len(log), bool)
    if log.is_exact or steps.closing.any() or "after-end" in log.options.accept:
        return none
    ends, following = _rows_from_ends(log, ended, broken)
    busy = (steps.rewards[following] != 0) | ended[following]
    if declared:
        cause = "a vector environment's reset would have reward 0 and no flag. Check --layout."
        log.refuse(log.flag(following[busy]), cause)
    elif not len(ends) or busy.any() or not _are_resets(log, steps, ends, following):
        return none
    resets = log.flag(following)
    log.columns.layout = LAYOUTS["gymnasium-vector"]
    log.note("Rows spent on a reset, left out", resets)
    return resets


def _rows_from_ends(
    log: Log, ended: np.ndarray, broken: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The ends and the rows that go on from them, unless most ends have no such row."""
    ends = np.flatnonzero(ended & ~log.stops)
    if mostly(~broken[ends], 0.9):
        ends = ends[~broken[ends]]
        return ends, ends + 1
    if len(ends) and mostly(broken[~ended]) and log.continuous:  # Shuffled: match them by state.
        ends = np.flatnonzero(ended)
        ends = ends[~pd.Index(keys(log.next_states[ends])).duplicated(keep=False)]
        found = pd.Index(keys(log.next_states[ends])).get_indexer(keys(log.states))
        return ends[found[found >= 0]], np.flatnonzero(found >= 0)
    return ends[:0], ends[:0]


def _are_resets(log: Log, steps: Steps, ends: np.ndarray, following: np.ndarray) -> bool:
    """Whether the unrewarded rows that follow `ends` are resets, or episodes' first steps."""
    count, start = len(ends), log.states[:1]
    whole = ~log.stops[following] | log.has_next
    ends, following = ends[whole][:_SOME], following[whole][:_SOME]
    origins, landings = log.states[following], log.next_states[following]
    if not len(ends) or (origins == start).all():
        return False
    if count >= 5 and (landings == start).all():
        return True
    # Either the step into the end or the one after it is the jump back to a start.
    jumps_later = log.distance(origins, landings) > log.distance(log.states[ends], origins)
    if not mostly(jumps_later, 0.25):
        return False
    unrewarded = (np.count_nonzero(steps.rewards == 0) - count + 1) / (len(log) - count + 1)
    by_reward = steps.rewards[0] != 0 and unrewarded**count < _CHANCE
    usual = np.nanmedian(log.distance(log.states[:_SOME], log.next_states[:_SOME]))
    is_far = count >= 4 and mostly(jumps_later & (log.distance(origins, landings) > 2 * usual), 0.8)
    is_sure = bdtrc(jumps_later.sum() - 1, len(ends), 0.5) < _CHANCE
    by_jump = mostly(jumps_later, 0.7) and (is_far or is_sure)
    if by_reward or (by_jump and within(start, landings).all()):
        return True
    if log.has_next and (count >= 5 or log.continuous):
        log.refuse(
            log.flag(following),
            "it starts where an episode ended, with reward 0. If a vector environment spent such "
            f"rows on resets, pass --layout gymnasium-vector. {_ACCEPT}",
        )
    return False


def find_lost_states(
    log: Log, steps: Steps, ends: np.ndarray, terminated: np.ndarray, broken: np.ndarray
) -> np.ndarray:
    """The rows cut off at `ends` whose next state is really the next episode's start."""
    if not log.has_next:
        return np.zeros(len(log), bool)
    inner = ends & ~log.stops
    cut = inner & ~terminated & ~broken
    if not (cut.any() and mostly(~broken[inner], 0.9)):
        return np.zeros(len(log), bool)
    moves = np.column_stack([log.states, steps.actions, log.next_states])
    # A finite task can come back to its start by itself, but hardly at each terminal step too.
    by_itself = (inner & terminated).sum() < 3 or equal(log.states[cut], log.next_states[cut]).all()
    true_steps = by_itself and among(moves[cut], moves[~ends]).all()
    if true_steps or _stays_near(log, np.flatnonzero(cut)) or "after-end" in log.options.accept:
        return np.zeros(len(log), bool)
    lost = ends & ~terminated & (~broken | log.stops)
    log.note("Rows whose next state is the next episode's start, left out", lost)
    return lost


def refuse_steps_from_terminals(log: Log, terminated: np.ndarray, broken: np.ndarray) -> None:
    """Refuse a log that carries on from terminal states."""
    if "after-end" in log.options.accept or mostly(broken[~terminated], 0.1):
        return
    ends = np.flatnonzero(terminated & ~after(terminated, first=True) & ~log.stops)
    joined = ends[~broken[ends]]
    if len(joined) > 0.9 * len(ends):  # So it is if the next state is the following row, too.
        again = mostly(terminated[joined + 1])
        carries_on = (log.has_next or again) and len(joined) >= 5 and _stays_near(log, joined)
    else:
        carries_on = len(joined) > 0 and log.continuous and log.has_next
        carries_on = carries_on and not among(log.states[joined + 1], log.states[:1]).all()
    if carries_on:
        log.refuse(
            log.flag(joined + 1),
            "it steps out of the terminal state of the row before. Reset the environment at each "
            f"end, or remove such rows, or check which column is --terminated. {_ACCEPT}",
        )


def _stays_near(log: Log, ends: np.ndarray) -> bool:
    """Whether the rows after `ends` start near them. A reset forgets where the episode was."""
    states, following = log.states[ends[:_SOME]], log.states[ends[:_SOME] + 1]
    own, other = (log.distance(states, x) for x in (following, np.roll(following, 1, axis=0)))
    return bool(own.mean() < other.mean() / 2)


def find_padding(done: np.ndarray, limit: np.ndarray) -> np.ndarray:
    """The rows with which SCOPE-RL steps on from an end, to fill its trajectory up to `limit`."""
    early = done & ~limit
    if not (early & before(limit)).any() or not mostly(before(done)[early]):
        return np.zeros(len(done), bool)
    rows = np.arange(len(done))
    since_end, since_limit = (np.maximum.accumulate(np.where(x, rows, -1)) for x in (early, limit))
    return after(since_end > since_limit)

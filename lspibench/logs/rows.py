"""How each layout arranges its rows, and the exact signs by which rows show a layout.

Each rule brings a log into one form: a row holds a state with the action taken in it, its reward
and its flags. An episode may end in a closing row, which holds just a state.
"""

import numpy as np

from ..common.options import option
from .log import Log, after, among, before, count_steps

_FEWEST_RESETS = 5  # Fewer true steps could all have the marks of a reset by coincidence.


def decisions(log: Log) -> None:
    """Every row is a whole episode."""
    cause = f"is not an action. Remove the row, or say what it stands for with {option('fill')}."
    log.table.refuse(log.columns.name("action"), log.closing, cause)
    log.last, log.numbered = np.ones(len(log), bool), True
    log.flags["terminated"] = log.last.copy()


def opens_without_action(log: Log) -> bool:
    """Whether the rows that have a state alone are those that open episodes, from the first on."""
    blank = log.closing
    if not blank[0] or log.has_next or np.nan_to_num(log.rewards[blank]).any():
        return False
    opening = (
        after(log.last | log.ended, first=True) if log.numbered else ~after(blank & ~log.stops)
    )
    return bool(opening[blank].all())


def arrivals(log: Log) -> None:
    """Move up all that a row says about the step that led to its state."""
    name, ends = log.columns.name("action"), log.last | log.ended
    opening = log.closing if log.closing[0] else after(ends, first=True)
    cause = "is not an action, yet there is a reward."
    log.table.refuse(name, log.closing & (np.nan_to_num(log.rewards) != 0), cause)
    log.flags.pop("closing", None)
    log.flags = {role: before(flag & ~opening) for role, flag in log.flags.items()}
    closing = before(opening) | log.stops
    log.actions, log.rewards = np.roll(log.actions, -1), np.roll(log.rewards, -1)
    for role in ("action", "reward", "cost", "weight", "probability", "treatment_probability"):
        for moved in log.columns[role]:
            log.table.move_up(moved)
    _close(log, closing)
    log.cut_short = before(log.cut_short)


def late_rewards(log: Log) -> None:
    """Move the rewards up. No reward follows an episode's last row, so that row closes it."""
    ends = log.last | log.ended | (log.closing & (not log.numbered))
    ends &= ~before(log.closing) | log.last
    opening = after(ends, first=True)
    log.note("First rewards, which follow no action, not used", opening & (abs(log.rewards) > 0))
    log.note("Last actions, which no reward follows, not used", ends & ~log.closing)
    log.cut_short = before(log.cut_short)
    log.rewards = np.roll(log.rewards, -1)
    log.table.move_up(log.columns.outcome)
    _close(log, ends)


def rewards_only_closing_rows(log: Log) -> bool:
    """Whether the rows that end episodes without an action have all the rewards."""
    if not (closing := log.closing).any():
        return False
    rewarded = np.nan_to_num(log.rewards) != 0
    return bool(rewarded.any() and (closing & (log.last | log.ended))[rewarded].all())


def final_outcome(log: Log) -> None:
    """Add the reward of each closing row to that of the step into it."""
    closing = log.closing & (log.last | log.ended | (not log.numbered))
    name, alone = log.columns.outcome, closing & after(log.last | closing, first=True)
    cause = f"is no outcome. If it stands for 0, pass {log.options.adding('fill', f'{name}=0')}."
    log.table.refuse(name, closing & ~alone & ~np.isfinite(log.rewards), cause)
    log.note("Outcomes that follow no action, not used", alone & (abs(log.rewards) > 0))
    log.rewards[before(closing & ~alone)] += log.rewards[closing & ~alone]
    _close(log, closing)


def rlds(log: Log) -> None:
    """The action and reward of an episode's last row are filler."""
    closing, name = log.flags.pop("closing", None), log.columns.name("closing")
    if closing is None:
        return _close(log, log.last | log.ended)
    if log.numbered:
        log.refuse(closing & ~log.last, f"{name!r} is set, but no episode starts next.")
    # Other tools use the same names for rows that hold steps.
    holds_step = np.nan_to_num(log.rewards) != 0
    if log.next_states is not None:
        holds_step |= np.nan_to_num(log.next_states).any(axis=1)
    if not log.options.layout:
        log.refuse(
            closing & holds_step,
            f"{name!r} is set, which in RLDS means that the action and reward are filler, yet the "
            f"row seems to hold a step. If it is filler, pass {option('layout', 'rlds')}. If each "
            f"row holds what led to its state, pass {option('layout', 'arrivals')}. If it is the "
            f"episode's last step, pass {option('done', name)}.",
        )
    _close(log, closing)
    log.numbered = True


def scope_rl(log: Log) -> None:
    """SCOPE-RL's `terminal` marks the step limit, and it pads shorter episodes up to that limit."""
    if not {"done", "truncated"} <= log.flags.keys():
        return
    done, limit = log.flags["done"], log.flags["truncated"]
    early, steps = done & ~limit & ~log.stops, count_steps(log.last | done | limit)
    longest = steps == steps.max()
    resets_at_ends = limit.any() and longest[limit].all()
    blocks = np.diff(np.flatnonzero(limit), prepend=-1)
    is_padded = limit[-1] and np.ptp(blocks) == 0 and not resets_at_ends
    if not log.options.layout and "pscore" not in log.columns["probability"]:
        # In a log written by hand `terminal` is a terminal state, and `done` alone the limit.
        as_limit = early.any() and (resets_at_ends or (is_padded and len(blocks) > 1))
        as_state = done[limit].all() and longest[early].all()
        name = log.columns.name("truncated")
        if as_limit == as_state:
            log.refuse(
                done != limit,
                f"{log.columns.name('done')!r} and {name!r} differ, and the lengths of the "
                f"episodes do not tell why. If {name!r} marks the step limit, pass "
                f"{option('layout', 'scope-rl')}. If it marks terminal states, pass "
                f"{option('terminated', name)}.",
            )
        if not as_limit:
            log.flags["terminated"] = log.flags.pop("truncated")
            log.columns.roles["terminated"] = log.columns.roles.pop("truncated")
            log.layout = "steps"
            return
    if is_padded:
        ends_so_far = early.reshape(-1, blocks[0]).cumsum(axis=1).ravel()
        log.leave_out("Rows that pad a trajectory after its end", ends_so_far - early > 0)


def sb3(log: Log) -> None:
    """A ReplayBuffer with `optimize_memory_usage` stores no next observations and no timeouts."""
    if log.has_next or "done" not in log.flags:
        return
    if "truncated" in log.flags and not log.flags["truncated"].any():
        del log.flags["truncated"], log.columns.roles["truncated"]
    if log.table.wrapped:
        what = "Rows at 'pos', whose state the newest step has overwritten"
        log.leave_out(what, after(log.stops, first=True))


def torchrl(log: Log) -> None:
    """Turn one-hot vectors, which are TorchRL's default for discrete actions, into numbers."""
    vectors = [str(label).strip("[]").replace(",", " ").split() for label in log.labels]
    hot = [np.flatnonzero([x not in ("0", "0.0", "False") for x in cells]) for cells in vectors]
    if all(len(cells) > 1 and len(ones) == 1 for cells, ones in zip(vectors, hot, strict=True)):
        places = [int(ones[0]) for ones in hot]
        if len(set(places)) == len(places):
            log.labels = places
            log.relabel(sorted(places))


def spends_rows_on_resets(log: Log) -> bool:
    """Whether the row after each end is certainly a vector environment's reset. Asks if it may be.

    Such a row starts from the episode's final state, and has reward 0 and no flag.
    """
    if "after-end" in log.options.accept or "closing" in log.flags or log.closing.any():
        return False
    ended = log.ended
    resets = after(ended & ~log.stops)
    if not resets.any() or log.rewards[resets].any() or ended[resets].any():
        return False
    firsts = after(log.stops, first=True)
    if log.breaks()[before(resets)].any() or among(log.states[resets], log.states[firsts]).all():
        return False
    # In a task with sparse rewards, first steps have reward 0 and no flag too.
    are_only_zeros = log.rewards[~resets & ~ended].all()
    landings = log.states[after(resets)] if log.next_states is None else log.next_states[resets]
    land_on_start = (landings == log.states[0]).all()
    if not log.has_next:
        if resets.sum() < _FEWEST_RESETS or not (are_only_zeros or land_on_start):
            return False
    elif resets.sum() >= _FEWEST_RESETS:
        # No step leaves a terminal state, so a row that does is no step.
        leave = resets & after(log.flags.get("terminated", np.zeros(len(log), bool)))
        leave_terminals = leave.any() and not among(log.states[leave], log.states[~resets]).any()
        if are_only_zeros or (land_on_start and leave_terminals):
            return True
    log.refuse(
        resets,
        "every row after an end has reward 0, and may start where that episode ended. If a vector "
        f"environment spent these rows on resets, pass {option('layout', 'gymnasium-vector')}. If "
        f"they are true steps, pass {log.options.adding('accept', 'after-end')}.",
    )
    return False


def vector(log: Log) -> None:
    """The row after an end holds the final state, and is spent on the reset."""
    if (limit := log.options.time_limit) and not log.flags.keys() & {"truncated", "done"}:
        steps = count_steps(after(log.ended) | log.stops)
        log.flags["truncated"] = (steps % (limit + 1) == limit) & ~(log.ended | after(log.ended))
    ends = log.ended & ~log.stops
    resets = after(ends)
    log.refuse(
        resets & ((log.rewards != 0) | log.ended | after(log.breaks())),
        "a vector environment's reset would start where the row before it ended, and have reward "
        f"0 and no flag. Check {option('layout')} and the order of the rows.",
    )
    log.note("Rows spent on a reset, left out", resets)
    log.last = (log.last & ~ends) | resets  # An id may have been counted up before the reset.
    log.counter, log.gaps = None, log.gaps & ~(ends | resets)
    _close(log, resets)


def same_step(log: Log) -> None:
    """The environment resets in an episode's last step, and returns the new start."""
    log.overwritten = True


def _close(log: Log, rows: np.ndarray) -> None:
    """Make `rows` closing rows."""
    log.actions[rows], log.rewards[rows] = -1, np.nan
    if log.next_states is not None:
        log.next_states[rows] = np.nan

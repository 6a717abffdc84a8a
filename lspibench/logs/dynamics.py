"""Whether the steps of a log could have come from a task. Each check has its `--accept`."""

import numpy as np
import pandas as pd
from scipy.special import rel_entr

from .alignment import refuse_flags_off_resets
from .episodes import Episodes
from .log import SAMPLE, Log, after, among, before, equal, keys, mostly, within
from .steps import Steps

_CHANCE = 1e-4  # How often chance may show a time limit, over all that are tried.
_FILLERS = ("-1", "none", "null", "na", "-")
_IF_TRUE = "If the task does move so, pass --accept jumps."


def check_dynamics(log: Log, steps: Steps, episodes: Episodes) -> None:
    """Refuse steps that a slip in the logging explains better than any task does."""
    accepted = log.options.accept
    moves = episodes.is_step & episodes.has_successor
    if "standstill" not in accepted:
        _refuse_standstill(log, moves & ~episodes.terminated, episodes)
    if "timing" not in accepted and not log.has_next and not log.options.layout:
        _refuse_filler(log, steps, episodes)
        if episodes.is_step.all() and not episodes.numbered:
            refuse_flags_off_resets(log, episodes.last & ~log.stops)
        _refuse_late_actions(log, steps, moves & before(episodes.is_step))
    if "jumps" in accepted:
        return
    if log.has_next:  # Then a reset shows as a break, unless it was logged as the next state.
        breaks = moves & ~(episodes.followed | episodes.terminated | log.stops)
        if episodes.numbered or breaks.any():
            return
    moves &= episodes.followed & ~episodes.last
    starts = log.states[after(episodes.last, first=True) & episodes.is_step]
    restarts = moves & within(log.next_states, starts)
    known = len(starts) >= 10  # Fewer do not show all the places where episodes start.
    marks_limits = "truncated" in steps.flags and steps.flags["truncated"].any()
    if not (episodes.numbered or marks_limits):
        _refuse_regular_resets(log, steps, episodes.length, moves, restarts, known)
    if known and not log.recurring:
        far = _far_resets(log, steps, moves, restarts)
        log.note("Steps that jump back to a start, but that the log numbers as steps", far)
        log.refuse(
            far & (not episodes.numbered),
            "the state jumps back to where episodes start, further than any other step goes. "
            f"{far.sum():,} rows do so. If these are resets, mark the rows in a 'truncated' "
            f"column, or give the --time-limit. {_IF_TRUE}",
        )


def _refuse_standstill(log: Log, moves: np.ndarray, episodes: Episodes) -> None:
    moves = moves[:SAMPLE]
    still = equal(log.states[:SAMPLE], log.next_states[:SAMPLE]) & moves
    if moves.sum() < 5 or not mostly(still[moves]):
        return
    # A task may stand still. But then the next row starts from the same state.
    moves_anyway = still & ~(episodes.followed | episodes.last)[:SAMPLE]
    if still[moves].all():
        suspect = mostly(moves_anyway[moves], 0.1) or log.fractional
    else:
        suspect = log.continuous and mostly(moves_anyway[moves])
    log.refuse(
        still & suspect,
        f"no state ever changes in {still.sum():,} of {moves.sum():,} steps: the next state equals "
        "the state. Was the observation overwritten in place? Log a copy of it. If actions do "
        "leave the state as it is, pass --accept standstill.",
    )


def _refuse_filler(log: Log, steps: Steps, episodes: Episodes) -> None:
    """Refuse one action with reward 0 at either end of every episode, if it stands for none."""
    firsts = np.flatnonzero(after(episodes.last, first=True))
    lasts = np.flatnonzero(episodes.last & ~log.stops)
    for rows, place, layout in ((firsts, "first", "arrivals"), (lasts, "last", "rlds")):
        if len(rows) < 3 or np.ptp(steps.actions[rows]) or steps.rewards[rows].any():
            continue
        if not episodes.is_step[rows].all():
            continue
        label, taken = steps.labels[steps.actions[rows[0]]], steps.actions == steps.actions[rows[0]]
        is_filler = str(label).lower() in _FILLERS and taken.sum() <= len(rows) + log.stops.sum()
        # An action that always ends the episode is a choice to stop, and no filler.
        if place == "last" and taken[~episodes.last].any() and taken.mean() ** len(rows) < 1e-6:
            # One action may well be the only way to a goal. But a time limit strikes anywhere,
            # and no step starts from a terminal state.
            finals = log.states[rows]
            is_filler |= (~episodes.terminated[rows]).sum() >= 10 or (
                np.ptp(finals, axis=0).any() and not among(finals, log.states[~episodes.last]).any()
            )
        log.refuse(
            log.flag(rows) & is_filler,
            f"the {place} row of every episode has the action {label!r} and reward 0. If these "
            f"are filler beside a state, pass --layout {layout}. If not, pass --accept timing.",
        )


def _refuse_late_actions(log: Log, steps: Steps, moves: np.ndarray) -> None:
    """Refuse moves that the following row's action explains, and their own does not."""
    rows = np.flatnonzero(moves[: SAMPLE // 10])
    own, following = steps.actions[rows], steps.actions[rows + 1]
    if len(rows) < 50 or np.bincount(own).max() > 0.95 * len(rows):
        return
    changes = log.next_states[rows] - log.states[rows]
    by_own, by_following = _explained(changes, own), _explained(changes, following)
    chance = (50 + 5 * len(steps.labels)) / len(rows)
    is_late = (by_following > np.maximum(5 * by_own, max(chance, 0.03, 1.5 * by_own.max()))).any()
    log.refuse(
        moves & is_late,
        "the change of state goes with the action of the following row, not with the row's own. "
        "If a row holds the action and reward that led to its state, pass --layout arrivals. "
        "If it holds those taken in it, pass --accept timing.",
    )


def _explained(changes: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """The share of each variable's variance that the actions explain."""
    means = pd.DataFrame(changes).groupby(actions).transform("mean").to_numpy()
    rounding = 1e-9 * np.mean(changes**2, axis=0) + np.finfo(float).tiny
    return means.var(axis=0) / (changes.var(axis=0) + rounding)


def _refuse_regular_resets(
    log: Log,
    steps: Steps,
    lengths: np.ndarray,
    moves: np.ndarray,
    restarts: np.ndarray,
    known: bool,
) -> None:
    """Refuse odd steps back to a start that come every so many steps: an unmarked time limit."""
    rows = np.flatnonzero(moves[:SAMPLE])
    if len(rows) < 20:
        return
    lengths = np.minimum(lengths[rows], SAMPLE)
    restarts = restarts[rows]
    # Rows are alike if they share the action and the variables that take few values.
    few = [len(pd.unique(values)) < min(500, len(rows) / 4) for values in log.states[rows].T]
    alike = log.states[rows] if log.recurring else log.states[rows][:, few]
    pairs = pd.factorize(keys(alike, steps.actions[rows]))[0]
    usual = (np.bincount(pairs, restarts) / np.bincount(pairs))[pairs]
    limits = [_period(lengths, restarts, usual, least_share=0.9)]
    # Where episodes start far and wide, only the step itself can look odd.
    if log.recurring:
        odd, usual = _out_of_step(pairs, log.next_states[rows], lengths)
    else:
        odd, usual = _sudden(log, rows), np.zeros(len(rows))
    if usual.mean() < 0.1:  # Or else the log is too thin to show what is odd.
        limits.append(
            _period(lengths, odd & restarts if known else odd, 2 * usual, least_share=0.25)
        )
    if not log.recurring:
        limits = [n for n in limits if n and _go_further(log, rows, lengths % n == 0)]
    if not any(limits) and not log.continuous:
        limits = [_period_of_changes(log, steps, rows, lengths)]
    for limit in filter(None, limits):
        resets = rows[lengths % limit == 0]
        log.refuse(
            log.flag(resets),
            f"the state jumps here as at a reset, and does so every {limit:,} steps, "
            f"{len(resets):,} times. If episodes were cut off there, pass --time-limit {limit}. "
            f"{_IF_TRUE}",
        )


def _period_of_changes(log: Log, steps: Steps, rows: np.ndarray, lengths: np.ndarray) -> int:
    """The period of changes of state that no other step makes, or 0.

    A log that is too thin to repeat its states still repeats their changes, such as one cell left.
    """
    changes = pd.factorize(keys(log.next_states[rows] - log.states[rows]))[0]
    odd = _common_divisors(changes, lengths) > 1
    period = _period(lengths, odd, np.zeros(len(rows)), least_share=0.25)
    if not period:
        return 0
    due, others = rows[lengths % period == 0], rows[lengths % period > 0]
    # The period is the task's own if the state keeps time, or if one action is taken only then.
    usual_state = among(log.states[due], log.states[others])
    usual_action = np.isin(steps.actions[due], steps.actions[others])
    return period if mostly(usual_state & usual_action) else 0


def _go_further(log: Log, rows: np.ndarray, due: np.ndarray) -> bool:
    """Whether many `due` rows go further than the other `rows`. A controller's rhythm does not."""
    others = rows[~due]
    sizes, other_sizes = (np.abs(log.next_states[x] - log.states[x]) for x in (rows[due], others))
    usual = np.maximum(
        1.5 * np.quantile(other_sizes, 0.9, axis=0), log.states[others].std(axis=0) / 2
    )
    return mostly((sizes > usual).any(axis=1), 0.25)


def _period(lengths: np.ndarray, odd: np.ndarray, usual: np.ndarray, least_share: float) -> int:
    """The number at whose multiples steps are `odd` most beyond chance, or 0 if there is none.

    `usual` is the least chance that each step has of being odd anyway.
    """
    totals, hits, expected = (np.bincount(lengths, weights) for weights in (None, odd, usual))
    totals[1] = hits[1] = 0  # First steps are unlike the others, so they set no standard.
    best, least = 0, np.log(_CHANCE / len(totals))
    all_tries, all_hits = totals.sum(), hits.sum()
    for period in np.flatnonzero(hits[2:])[:5000] + 2:
        at, just_before = slice(period, None, period), slice(period - 1, None, period)
        tries, found = totals[at].sum(), hits[at].sum()
        chance = max(
            expected[at].sum() / tries,
            (all_hits - found + 1) / (all_tries - tries + 2),
            hits[just_before].sum() / (totals[just_before].sum() + 1),  # Late steps may be odder.
        )
        share = found / tries
        if share > max(least_share, 1.5 * chance):
            # The logarithm of Chernoff's bound on the binomial tail, which itself would underflow.
            bound = -tries * (rel_entr(share, chance) + rel_entr(1 - share, 1 - chance))
            if bound < least:
                best, least = period, bound
    return best


def _out_of_step(
    pairs: np.ndarray, next_states: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Outcomes that come only at the multiples of some step, unlike their state and action.

    A state and action with many outcomes and few rows has those by chance, which is returned too.
    """
    outcomes = pd.factorize(keys(pairs, next_states))[0]
    differ = _common_divisors(pairs, lengths) != _common_divisors(outcomes, lengths)
    variety = np.bincount(pairs, ~pd.Index(outcomes).duplicated()) - 1
    return differ, (variety / np.bincount(pairs))[pairs]


def _common_divisors(groups: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """For each row, the greatest common divisor of the lengths in its group."""
    divisors = np.zeros(groups.max() + 1, lengths.dtype)
    np.gcd.at(divisors, groups, lengths)
    return divisors[groups]


def _sudden(log: Log, rows: np.ndarray) -> np.ndarray:
    """Steps in which some variable moves twice as far as in the two steps on either side."""
    sudden = np.zeros(len(rows), bool)
    for sizes in np.abs(log.next_states[rows] - log.states[rows]).T:
        peaks = sizes > 2 * np.max([np.roll(sizes, shift) for shift in (-2, -1, 1, 2)], axis=0)
        # A clock that wraps round jumps equally far each time.
        if peaks.any() and not mostly(np.isclose(sizes[peaks], np.median(sizes[peaks])), 0.9):
            sudden |= peaks
    return sudden


def _far_resets(log: Log, steps: Steps, moves: np.ndarray, restarts: np.ndarray) -> np.ndarray:
    """The steps back to a start that go twice as far as any step to another state."""
    far = np.zeros(len(log), bool)
    if mostly(restarts[moves]):  # Episodes start anywhere.
        return far
    rows, others = np.flatnonzero(restarts), moves & ~restarts
    for values, next_values in zip(log.states.T, log.next_states.T, strict=True):
        halves = np.abs(next_values[rows] - values[rows]) / 2
        for part in (slice(SAMPLE), slice(None)):  # The first rows nearly always settle it.
            furthest = np.abs(next_values[part] - values[part]).max(where=others[part], initial=0)
            if not (halves > furthest).any():
                break
        far[rows[halves > furthest]] = True
    is_what_one_action_does = far.sum() >= 5 and np.ptp(steps.actions[far]) == 0
    return far & (not is_what_one_action_does)

"""Columns that are out of line with the others: swapped states, and flags in the wrong row."""

import numpy as np

from .log import SAMPLE, Log, after, among, before, equal, mostly, within
from .steps import Steps

_FEW = 5  # Rows that it takes to tell a pattern from an accident.
_ROWS, _LAGS = 5000, 64  # How many rows are compared, and how many environments may take turns.
_PAIRS = 300  # Of states, each of which is compared with all the others.
_SURE = 4.5  # Standard errors, which chance gives less than once in 100,000 times.
_IF_RIGHT = "If the log is right, pass --accept timing."
_IF_SWAPPED = (
    "If the state and the next state are swapped, name them with --state and --next-state. "
    f"{_IF_RIGHT}"
)


def check_alignment(log: Log, steps: Steps) -> None:
    """Refuse states or flags that do not fit the order which next states and ids show."""
    if log.is_exact or steps.closing.any() or "timing" in log.options.accept:
        return
    ended = np.any([np.zeros(len(log), bool), *steps.flags.values()], axis=0)
    breaks = log.stops.copy()
    if "episode" in log.columns.single:
        breaks[:-1] |= np.diff(log.table.ids(log.columns.single["episode"])) != 0
    if log.has_next:
        _refuse_backward_steps(log, ended[:_ROWS])
        breaks[:-1] |= ~equal(log.next_states[:-1], log.states[1:])
    if "after-end" not in log.options.accept:
        _refuse_flags_off_breaks(log, ended, breaks)
    if log.has_next:
        _refuse_backward_ends(log, ended[:SAMPLE])
        # A time limit strikes anywhere, so many such ends can hide the terminal ones.
        truncated = steps.flags.get("truncated")
        if truncated is not None and truncated.any():
            _refuse_backward_ends(log, (ended & ~truncated)[:SAMPLE])


def _refuse_flags_off_breaks(log: Log, ended: np.ndarray, breaks: np.ndarray) -> None:
    """Some ends are at no break by chance, if the next episode starts where they stopped."""
    astray, unmarked = ended & ~breaks, breaks & ~ended & ~log.stops
    for late, moved in _moved(ended).items():
        fits = np.count_nonzero(moved & ~breaks) <= np.count_nonzero(astray) / 3
        in_order = not mostly(breaks[~moved], 0.1)
        # Fewer will do, if moving them also marks every break that has no flag.
        explains = np.count_nonzero(unmarked) >= 2 and moved[unmarked].all()
        if fits and in_order and np.count_nonzero(astray) >= (2 if explains else _FEW):
            _refuse_shift(log, astray, late)


def refuse_flags_off_resets(log: Log, ended: np.ndarray) -> None:
    """Refuse shifted flags in a log that holds nothing but a run of states to tell them by.

    A reset forgets the state, and a step does not.
    """
    inner = ~(log.stops | after(log.stops, first=True))
    inner[SAMPLE:] = False
    for late, moved in _moved(ended).items():
        flagged = np.flatnonzero(ended & ~moved & inner)[:_PAIRS]
        beside = np.flatnonzero(moved & ~ended & inner)[:_PAIRS]
        if min(len(flagged), len(beside)) < _FEW:
            continue
        (ratios, sure), (ratios_beside, sure_beside) = _memory(log, flagged), _memory(log, beside)
        if (sure & (ratios < 0.5) & (ratios_beside > 0.75)).any() and not sure_beside.any():
            _refuse_shift(log, log.flag(flagged), late)

    _refuse_flags_off_starts(log, np.flatnonzero(ended & inner & before(inner)))


def _refuse_flags_off_starts(log: Log, ends: np.ndarray) -> None:
    """A start that is always much the same leaves a step nothing to remember.

    The rows beside those that the flags make starts may then be the ones that are like the log's
    first row, and that the state jumps to.
    """
    if len(ends) < _FEW:
        return

    def jump_to(rows: np.ndarray) -> float:
        return float(log.distance(log.states[rows - 1], log.states[rows]).mean())

    for late, rows in ((True, ends), (False, ends + 2)):
        starts = log.states[rows]
        others_differ = mostly(~within(log.states[ends + 1], starts), 0.3)
        jumps = jump_to(rows) > 1.5 * jump_to(ends + 1)
        if jumps and others_differ and within(log.states[:1], starts).all():
            _refuse_shift(log, log.flag(ends), late)


def _moved(ended: np.ndarray) -> dict[bool, np.ndarray]:
    """Where the flags belong, by whether they are a row late or a row early."""
    return {True: before(ended), False: after(ended)}


def _refuse_shift(log: Log, rows: np.ndarray, late: bool) -> None:
    if late:
        cause = (
            "the flags for ends come one row late, on the next episode's start. Move them up a "
            "row, or name a flag that marks each first row with --start."
        )
    else:
        cause = (
            "the flags for ends come one row early: the episode takes one more step. Move them "
            "down a row. If a vector environment spent that row on a reset, pass --layout "
            "gymnasium-vector."
        )
    log.refuse(rows, f"{cause} {_IF_RIGHT}")


def _memory(log: Log, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How well each variable of the following states remembers its value in `rows`.

    Gives the distance to the own following state over that to any row's, and whether the own one
    is nearer beyond chance.
    """
    ratios, ranks = [], []
    for values, following in zip(log.states[rows].T, log.states[rows + 1].T, strict=True):
        distances = np.abs(values[:, None] - following)
        own = distances.diagonal()[:, None]
        ratios.append(own.mean() / distances.mean() if distances.any() else 1.0)
        ranks.append(np.mean(distances < own) + np.mean(distances == own) / 2)
    # Without memory a rank is uniform on (0, 1), with variance 1 / 12.
    return np.array(ratios), (0.5 - np.array(ranks)) * np.sqrt(12 * len(rows)) > _SURE


def _refuse_backward_steps(log: Log, ended: np.ndarray) -> None:
    """Refuse rows that join up only if their states and next states are swapped."""
    states, next_states = log.states[: len(ended)], log.next_states[: len(ended)]
    for lag in range(1, min(_LAGS, len(states) // _FEW) + 1):
        forwards = equal(next_states[:-lag], states[lag:])
        backwards = equal(states[:-lag], next_states[lag:])
        inner = ~ended[:-lag] & ~ended[lag:]
        if mostly(forwards[inner], 0.9):
            return
        only_backwards = backwards & ~forwards & ~ended[:-lag]
        least = max(_FEW, 5 * np.sum(forwards & ~backwards & inner))
        if mostly(backwards[inner], 0.7) and only_backwards.sum() >= least:
            # A log that has its newest row first runs backwards too, but ends come after breaks.
            if np.sum(~backwards & ended[lag:]) > np.sum(~backwards & ended[:-lag]):
                return
            log.refuse(
                log.flag(np.flatnonzero(only_backwards)),
                "the steps run backwards: this row's state is a later row's next state. If the "
                f"newest row comes first, reverse the log. {_IF_SWAPPED}",
            )


def _refuse_backward_ends(log: Log, ended: np.ndarray) -> None:
    """In rows of any order, refuse last steps that lead out of a dead end and not into one."""
    states, next_states = log.states[: len(ended)], log.next_states[: len(ended)]
    finals = next_states[ended]
    # Final states that are all the same may be filler.
    if len(finals) >= _FEW and np.ptp(finals, axis=0).any():
        swapped = among(finals, states[~ended]) & ~among(states[ended], next_states)
        log.refuse(
            log.flag(np.flatnonzero(ended)[swapped]) & mostly(swapped, 0.8),
            "episodes end with a step from a state that nothing leads to, into one that other "
            f"steps leave. {_IF_SWAPPED}",
        )

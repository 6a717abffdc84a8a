"""What a log says about each choice of action: which were legal, and how likely the one taken."""

import re
from typing import Any

import numpy as np
import pandas as pd

from ..common.errors import InputError
from ..common.options import option
from .columns import letters, stem
from .episodes import Episodes
from .log import Log, after, keys
from .messages import listing
from .table import is_flag, lists

_CHANCE = 1e-6  # The chance that the actions seem to contradict probabilities that are true.


def read_masks(log: Log, episodes: Episodes) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The legal actions of each state and next state. A row with no flag set is not known."""
    steps, name = ~log.closing, stem(log.columns.name("legal"))
    legal, next_legal = _masks(log, "legal"), _masks(log, "next_legal")
    if legal is not None:
        forbidden = steps & ~legal[np.arange(len(log)), log.actions]
        if forbidden.any():
            # An environment's step returns the mask of the state that it leads to.
            later = np.flatnonzero(steps & after(episodes.followed))
            if next_legal is None and len(later) and legal[later - 1, log.actions[later]].all():
                log.notes.append(f"{name!r} is the mask of the next state.")
                return None, legal
            # Taxi's infos have a mask that is mere advice.
            if name.lower().startswith("info") and not log.options.legal:
                log.note(f"{name!r} is not used, since some actions defy it", forbidden)
                return None, None
            log.refuse(
                forbidden,
                f"the action {log.labels[log.actions[forbidden.argmax()]]!r} is not legal by "
                f"{name!r}. Check the mask and the order of {option('actions')}. If every action "
                f"may be taken anywhere, leave it out with {option('ignore')}.",
            )
        if next_legal is None:
            return (
                (None, None) if legal[steps].all() else (legal, _next_masks(log, legal, episodes))
            )
    if next_legal is not None:
        stuck = steps & ~episodes.terminated & ~next_legal.any(axis=1)
        log.refuse(stuck & episodes.followed, "no action is legal next, yet the episode goes on.")
    return legal, next_legal


def _next_masks(log: Log, legal: np.ndarray, episodes: Episodes) -> np.ndarray:
    """Each next state's mask: the following row's, or that of any row with the same state."""
    masks = np.roll(legal, -1, axis=0) & episodes.followed[:, None]
    masks[episodes.terminated] = True  # No learner looks at a terminal state's mask.
    unknown = np.flatnonzero(~masks.any(axis=1) & (episodes.followed | log.has_next))
    if len(unknown):
        wanted = log.states[unknown + 1] if log.next_states is None else log.next_states[unknown]
        known = np.flatnonzero(legal.any(axis=1))
        states = pd.Index(keys(log.states[known]))
        first = ~states.duplicated()
        found = states[first].get_indexer(keys(wanted))
        masks[unknown] = legal[known[first][found]] & (found >= 0)[:, None]
    return masks


def _masks(log: Log, role: str) -> np.ndarray | None:
    """A flag for each row and action, from one flag, from a flag for each action, or from lists."""
    table, names = log.table, log.columns[role]
    if not names:
        return None
    if len(names) > 1:
        flags = np.column_stack([table.flags(name, False) for name in names])
        by_label = [[n.lower().endswith(str(x).lower()) for n in names] for x in log.labels]
        if isinstance(log.labels[0], str) and (np.sum(by_label, axis=1) == 1).all():
            return flags[:, np.argmax(by_label, axis=1)]  # The columns are named after the actions.
    elif is_flag(table.frame[names[0]]):
        return _availability(log, names[0])
    else:
        flags, is_vector = _parse_masks(table.frame[names[0]], log.labels)
        if not is_vector:
            return flags
    log.relabel(_labels_in_order(log, names, flags.shape[1]))
    return flags


def only_action(log: Log, available: np.ndarray) -> int | None:
    """The action of all the steps that are not `available`, if they have one and the same."""
    taken = pd.unique(log.actions[~available & ~log.closing])
    return int(taken[0]) if len(taken) == 1 else None


def _availability(log: Log, name: str) -> np.ndarray:
    """Masks from a flag that says whether there was a choice, of a state or of a next state."""
    own = log.columns.name("legal")
    if not own:
        raise InputError(f"{name!r} is one flag, so {option('legal')} must name the state's own.")
    available, chose = (log.table.flags(column, ~log.closing) for column in (name, own))
    masks = np.repeat(available[:, None], len(log.labels), axis=1)
    if not (forced := ~chose & ~log.closing).any():
        return masks | ~log.closing[:, None]
    usual = np.bincount(log.actions[forced]).argmax()
    log.refuse(
        forced & (log.actions != usual),
        f"{own!r} is false, so there was no choice, yet the action is not {log.labels[usual]!r} as "
        "in other such rows. Correct the row, or log a flag for each action.",
    )
    masks[:, usual] = True
    return masks


def _parse_masks(cells: pd.Series, labels: list[Any]) -> tuple[np.ndarray, bool]:
    """Cells as rows of flags, and whether they were such vectors, rather than lists of `labels`."""
    codes, distinct = lists(cells)
    filled = [[str(item).lower() for item in cell] for cell in distinct if cell]
    widths = set(map(len, filled))
    only_flags = {item for cell in filled for item in cell} <= {"0", "1", "true", "false"}
    # If every row has [0, 1], it lists the actions 0 and 1. As flags it would leave no choice.
    if not only_flags or len(widths) != 1 or widths == {1} or filled == [["0", "1"]]:
        return np.array([[label in cell for label in labels] for cell in distinct])[codes], False
    vectors = np.zeros((len(distinct), widths.pop()), bool)
    vectors[[bool(cell) for cell in distinct]] = np.isin(filled, ["1", "true"])
    return vectors[codes], True


def _labels_in_order(log: Log, names: list[str], width: int) -> list[Any]:
    """The action that each place of a vector stands for, including those never taken."""
    labels = log.labels
    ordered = bool(log.options.actions or log.table.actions)
    if len(labels) == width and (ordered or not any(isinstance(x, str) for x in labels)):
        return labels
    for first in () if ordered else (0, 1):
        if set(labels) <= set(range(first, first + width)):
            return list(range(first, first + width))
    raise InputError(
        f"{stem(names[0])!r} has {width} entries, and it is unclear which belongs to which of "
        f"the actions {listing(list(map(str, labels)))}. List all in its order with "
        f"{option('actions')}, or leave it out with {option('ignore')}."
    )


def read_probabilities(log: Log, kept: np.ndarray, legal: np.ndarray | None) -> np.ndarray | None:
    """The behaviour's chance of each action taken."""
    options, names = log.options, log.columns["probability"] or log.columns["treatment_probability"]
    if not names:
        return None
    name, values = names[0], np.hstack([log.table.vectors(name) for name in names])
    if values.shape[1] != 1:
        labels = _labels_in_order(log, names, values.shape[1])
        places = np.array([labels.index(label) for label in log.labels])
        values = values[np.arange(len(log)), places[log.actions]]
    chances = np.exp(values.ravel()) if re.search(r"log.?p", name.lower()) else values.ravel()
    # Where there was no choice, a trial often logs the chance that it would have used.
    forced = legal.sum(axis=1) == 1 if legal is not None else np.zeros(len(log), bool)
    free = kept & ~forced
    if options.treatment_probability:
        chances = _from_treatment(log, chances, free)
    elif not options.probability and np.isnan(chances[free]).any():
        log.notes.append(f"{stem(name)!r} is not used: it has blanks.")
        return None
    elif not options.probability and len(log.labels) == 2:
        _question_meaning(log, name, chances[free], log.actions[free] == 1)
    # Single precision can round a certainty to just above 1.
    bad = free & ~((chances > 0) & (chances < 1 + 1e-6))
    cause = "gives the action taken no chance above 0 and up to 1. Correct it, or leave it out"
    log.table.refuse(name, bad, f"{cause} with {option('ignore')}.")
    return np.where(forced, 1, np.minimum(chances, 1))


def _from_treatment(log: Log, chances: np.ndarray, free: np.ndarray) -> np.ndarray:
    """The chance of each action taken, from that of the second of two."""
    name, labels, treated = log.columns.name("treatment_probability"), log.labels, log.actions == 1
    if len(labels) != 2:
        raise InputError(
            f"{option('treatment_probability')} needs two actions, and there are {len(labels)}. "
            f"Name the chance of the action taken with {option('probability')}."
        )
    # Text labels are sorted, which makes 'placebo' the second action beside 'active'.
    unsure = isinstance(labels[0], str) and not log.options.actions
    if unsure and _contradict(treated[free], chances[free]):
        raise InputError(
            f"the actions contradict {name!r} as the chance of {labels[1]!r}. If it is that of "
            f"{labels[0]!r}, pass {option('actions', labels[::-1])}. If it is right, pass "
            f"{option('actions', labels)}."
        )
    log.notes.append(f"{name!r} is the chance of the action {labels[1]!r}.")
    return np.where(treated, chances, 1 - chances)


def _question_meaning(log: Log, name: str, chances: np.ndarray, treated: np.ndarray) -> None:
    """Ask about a column that may be the chance of treatment, whichever action was taken.

    In causal inference 'propensity' means just that, so there the actions must rule it out.
    """
    if letters(name) not in ("propensity", "pscore", "probability") or (chances == 0.5).all():
        return
    is_propensity = letters(name) == "propensity" and not _contradict(treated, chances)
    if is_propensity or _contradict(treated, np.where(treated, chances, 1 - chances)):
        raise InputError(
            f"the actions do not bear out {name!r} as the chance of the action taken. If it is the "
            f"chance of the action {log.labels[1]!r}, whichever was taken, pass "
            f"{option('treatment_probability', name)}. If it is that of the action taken, pass "
            f"{option('probability', name)}. If neither, {log.options.adding('ignore', name)}."
        )


def _contradict(events: np.ndarray, chances: np.ndarray) -> bool:
    """Whether `events` happen too often or too rarely for their `chances`, by Bernstein's bound.

    Likely and unlikely events are counted apart, so that their errors cannot cancel.
    """
    chances = np.clip(chances, 0, 1)
    for rows in (chances > 0.5, chances <= 0.5):
        excess = abs(np.sum(events[rows] - chances[rows]))
        variance = np.sum(chances[rows] * (1 - chances[rows]))
        if excess**2 > 2 * (variance + excess / 3) * np.log(4 / _CHANCE):
            return True
    return False

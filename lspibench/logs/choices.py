"""What a log says about each choice of action: which were legal, and how likely the one taken."""

import re
from typing import Any

import numpy as np
import pandas as pd

from ..common.errors import InputError
from .columns import listing, stem
from .episodes import Episodes
from .log import Log, after, keys, mostly
from .parsing import lists
from .steps import Steps


def read_masks(
    log: Log, steps: Steps, episodes: Episodes
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The legal actions of each state and next state. Where these are unknown, none is flagged."""
    columns = log.columns
    legal, next_legal = (
        _masks(log, steps, names) if names else None
        for names in (columns.legal, columns.next_legal)
    )
    if legal is not None:
        real = episodes.is_step
        forbidden = real & ~legal[np.arange(len(log)), steps.actions]
        if forbidden.any():
            # An environment's step returns the mask of the state that it leads to.
            later = np.flatnonzero(real & after(episodes.followed))
            if (
                next_legal is None
                and len(later) > 20
                and legal[later - 1, steps.actions[later]].all()
            ):
                log.notes.append(f"{stem(columns.legal[0])!r} is the mask of the next state.")
                return None, legal
            if _is_advice(log, forbidden[real]):
                log.notes.append(f"{stem(columns.legal[0])!r} is not used: actions often defy it.")
                return None, None
            log.refuse(
                forbidden,
                f"the action {steps.labels[steps.actions[forbidden.argmax()]]!r} is not legal by "
                f"{stem(columns.legal[0])!r}. Check the mask and the order of --actions. If every "
                "action may be taken anywhere, --ignore it.",
            )
        if next_legal is None:
            return (None, None) if legal[real].all() else (legal, _next_masks(log, legal, episodes))
    if next_legal is not None:
        stuck = episodes.is_step & ~episodes.terminated & ~next_legal.any(axis=1)
        log.refuse(stuck & episodes.followed, "no action is legal next, yet the episode goes on.")
    return legal, next_legal


def _is_advice(log: Log, forbidden: np.ndarray) -> bool:
    """Whether a mask only came along in an environment's infos, as Taxi's does in random play."""
    in_infos = log.columns.legal[0].lower().startswith("info") and not log.options.legal
    return in_infos and mostly(forbidden, 0.05) and not forbidden.all()


def _next_masks(log: Log, legal: np.ndarray, episodes: Episodes) -> np.ndarray:
    """Each next state's mask: the following row's, or that of any row with the same state."""
    masks = np.roll(legal, -1, axis=0) & episodes.followed[:, None]
    masks[episodes.terminated] = True  # Never read.
    unknown = np.flatnonzero(episodes.has_successor & ~masks.any(axis=1))
    if len(unknown):
        known = np.flatnonzero(legal.any(axis=1))
        states = pd.Index(keys(log.states[known]))
        first = ~states.duplicated()
        found = states[first].get_indexer(keys(log.next_states[unknown]))
        masks[unknown] = legal[known[first][found]] & (found >= 0)[:, None]
    return masks


def _masks(log: Log, steps: Steps, names: list[str]) -> np.ndarray:
    """A flag for each row and action, from columns of flags, vectors of flags or lists."""
    if len(names) > 1:
        flags = np.column_stack([log.table.flags(name, False) for name in names])
        by_label = [_columns_of(label, names) for label in steps.labels]
        if all(len(found) == 1 for found in by_label) and isinstance(steps.labels[0], str):
            return flags[:, np.ravel(by_label)]
    else:
        flags, is_vector = parse_masks(log.table.frame[names[0]], steps.labels)
        if not is_vector:
            return flags
    labels = _labels_in_order(log, steps, names, flags.shape[1])
    steps.actions = np.array([*map(labels.index, steps.labels), -1])[steps.actions]
    steps.labels = labels
    return flags


def parse_masks(cells: pd.Series, labels: list[Any]) -> tuple[np.ndarray, bool]:
    """Cells as rows of flags, and whether they were such vectors, rather than lists of `labels`."""
    codes, distinct = lists(cells)
    filled = [[str(item).lower() for item in cell] for cell in distinct if cell]
    widths = set(map(len, filled))
    only_flags = {item for cell in filled for item in cell} <= {"0", "1", "true", "false"}
    # [0, 1] in every row lists two actions.
    if not only_flags or len(widths) != 1 or widths == {1} or filled == [["0", "1"]]:
        return np.array([[label in cell for label in labels] for cell in distinct])[codes], False
    vectors = np.zeros((len(distinct), widths.pop()), bool)
    vectors[[bool(cell) for cell in distinct]] = np.isin(filled, ["1", "true"])
    return vectors[codes], True


def _columns_of(label: Any, names: list[str]) -> list[int]:
    """The positions of the columns whose names end in an action's label."""
    return [i for i, name in enumerate(names) if name.lower().endswith(str(label).lower())]


def _labels_in_order(log: Log, steps: Steps, names: list[str], width: int) -> list[Any]:
    """The action that each place of a vector stands for, including those never taken."""
    labels = steps.labels
    ordered = bool(log.options.actions or log.table.actions or "order" in log.columns.single)
    if len(labels) == width and (ordered or not any(isinstance(x, str) for x in labels)):
        return labels
    for first in () if ordered else (0, 1):
        if set(labels) <= set(range(first, first + width)):
            return list(range(first, first + width))
    raise InputError(
        f"{stem(names[0])!r} has {width} entries, and it is unclear which belongs to which of "
        f"the actions {listing(list(map(str, labels)))}. List all in its order with --actions, or "
        "--ignore it."
    )


def read_probabilities(log: Log, steps: Steps, kept: np.ndarray) -> np.ndarray | None:
    """The behaviour's chance of each action taken, from it, its logarithm, or those of all."""
    names = log.columns.probability
    if not names:
        return None
    values = steps.aligned(np.hstack([log.table.vectors(name) for name in names]))
    if values.shape[1] > 1:
        labels = _labels_in_order(log, steps, names, values.shape[1])
        places = np.array([labels.index(label) for label in steps.labels])
        values = values[np.arange(len(log)), places[steps.actions]]
    is_logarithm = re.search(r"log.?p", names[0].lower())
    chances = np.exp(values.ravel()) if is_logarithm else values.ravel()
    if np.isnan(chances[kept]).any() and not log.options.probability:
        log.notes.append(f"{stem(names[0])!r} is not used: it has blanks.")
        return None
    # Single precision can round a certainty to just above 1.
    bad = kept & ~((chances > 0) & (chances < 1 + 1e-6))
    cause = "is no chance above 0 and up to 1 for the action taken. Correct it, or --ignore it."
    log.table.refuse(names[0], np.roll(bad, steps.lag), cause)
    return np.minimum(chances, 1)

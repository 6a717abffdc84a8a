"""Columns that the reading has no use for. One that could change the result is not dropped."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from ..common.errors import InputError
from .choices import parse_masks
from .columns import stem
from .episodes import Episodes
from .log import SAMPLE, Log, after, before, mostly
from .parsing import as_text, first_filled, truth
from .steps import Steps

_NAME_IT = (
    "If it is set where they end, name it with --terminated, --truncated or --done, and if where "
    "they start, with --start. If it is neither, --ignore it."
)


def check_before_episodes(log: Log, steps: Steps) -> None:
    """Refuse what may be a mask of legal actions, or the only flag for ends."""
    if not log.columns.unused:
        return
    if not log.columns.legal and not log.columns.next_legal:
        for name in _possible_masks(log, steps):
            raise InputError(
                f"{name!r} may say which actions are legal. If it does, name its columns with "
                "--legal, or with --next-legal. If not, --ignore them."
            )
    told = {"terminated", "done"} & set(steps.flags)
    if not (told or log.options.time_limit or log.options.episode_end):
        for name, _ in _flags(log):
            raise InputError(f"column {name!r} may mark episodes. {_NAME_IT}")


def check_against_episodes(log: Log, steps: Steps, episodes: Episodes) -> None:
    """Refuse flags and ids that may mark other ends, or other kinds of end, than were found."""
    for name, flag in _flags(log):
        disputed = _disputed(log, steps, episodes, flag)
        log.refuse(disputed, f"column {name!r} may mark episodes. {_NAME_IT}")
    ends = (episodes.last & ~log.stops)[:SAMPLE][:-1]
    if episodes.numbered or log.has_next or np.count_nonzero(ends) < 3:
        return
    for name, column in _columns(log):
        cells = column.iloc[:SAMPLE]
        codes = pd.factorize(cells if cells.dtype.kind in "biuf" else as_text(cells))[0]
        changes = np.diff(codes) != 0
        is_id = (np.diff(codes) >= 0).all() and not mostly(changes, 0.9)
        if cells.dtype.kind in "iuf" and mostly(np.diff(cells) == 1):  # It counts steps.
            changes, is_id = np.diff(cells) <= 0, True
        if is_id and changes[ends].all():
            log.refuse(
                changes & ~episodes.last[: len(changes)],
                f"column {name!r} starts anew after every end, and after this row too. If it "
                "numbers episodes or steps, name it with --episode or --step. If not, --ignore it.",
            )


def _disputed(log: Log, steps: Steps, episodes: Episodes, flag: np.ndarray) -> np.ndarray:
    """The rows whose reading would change if `flag`, or its opposite, marked ends or starts."""
    is_step, terminated = episodes.is_step, episodes.terminated
    ends = (episodes.last | before(steps.closing)) & is_step
    senses = [(rows | before(rows & steps.closing)) & is_step for rows in (flag, ~flag)]
    none = np.zeros(len(log), bool)
    for marked in senses:
        if marked.any() and ends[marked].all():
            longest = episodes.length == episodes.length.max()
            if marked[ends & ~log.cut_short].all():  # It repeats the ends.
                return none
            if longest[marked].all() and marked[longest & ends].all():  # It marks a time limit.
                return marked & (marked.sum() > 1 and terminated[marked].all())
            # It may tell of terminal states among the ends that were taken for time limits.
            return marked & ~terminated & ~steps.flags.get("truncated", none)
        if after(episodes.last, first=True)[marked].all():
            return none
    if episodes.numbered or (log.has_next and "truncated" in steps.flags):
        return none
    if not log.has_next:
        return senses[0] & ~ends
    for marked in senses:  # Next states show whether the episode goes on.
        if mostly(~episodes.followed[marked & ~ends]):
            return marked & ~ends
    return none


def _columns(log: Log) -> Iterator[tuple[str, pd.Series]]:
    for name, cells in log.table.frame.items():
        if name in log.columns.unused and (name or len(cells) > 2):  # Not the row numbers 0, 1.
            yield name, cells


def _flags(log: Log, constant: bool = False) -> Iterator[tuple[str, np.ndarray]]:
    """The unused columns of flags, or of a few words among blanks, and where each is set."""
    for name, cells in _columns(log):
        if as_text(cells.iloc[:1000]).nunique() > 5:
            continue
        values = truth(cells)
        missing = np.isnan(values)
        if ((values == 0) | (values == 1) | missing).all():
            flag = values == 1
        elif missing.any() and cells.dtype.kind not in "biuf":
            flag = ~missing
        else:
            continue
        if flag.any() and (constant or not flag.all()):
            yield name, flag


def _possible_masks(log: Log, steps: Steps) -> Iterator[str]:
    """The unused vectors of as many flags as actions, and what always allows the action taken."""
    count = len(steps.labels)
    rows = np.flatnonzero(~steps.closing[: min(SAMPLE, 10**7 // count)])
    actions = steps.actions[rows]
    taken = actions[:, None] == np.arange(count)
    vectors: dict[str, list[np.ndarray]] = defaultdict(list)
    for name, flag in _flags(log, constant=True):
        vectors[stem(name)].append(flag[rows])
    for name, cells in _columns(log):
        if cells.dtype.kind in "biuf":
            continue
        some = as_text(first_filled(cells, 100))
        if not some.str.match(r"[\w.]*[\[(]").all() or some.str.contains(r"\.\d*[1-9]").any():
            continue
        masks, is_vector = parse_masks(cells.iloc[rows], steps.labels)
        if is_vector:
            vectors[name] += list(masks.T)
        elif masks[taken].all() and not masks.all() and not np.array_equal(masks, taken):
            yield name
    ended = np.any([log.stops, *steps.flags.values()], axis=0)[rows]
    for name, parts in vectors.items():
        flags = np.column_stack(parts)
        if flags.all() or np.array_equal(flags, taken):
            continue
        if len(parts) == count > 1:
            yield name
        for flag in parts:
            # An action that was taken so often, and never without the flag, seems to need it.
            needs = np.bincount(actions[~flag], minlength=count) == 0
            unlikely = flag.mean() ** taken.sum(axis=0) < 1e-6
            alone = (flag[:, None] == taken).all(axis=0)
            if (needs & unlikely & ~alone).any() and not (ended[~flag].all() or ended[flag].all()):
                yield name

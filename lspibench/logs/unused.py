"""Columns that the reading has no use for. Those that may mark episodes are asked about at once."""

import re

import numpy as np
import pandas as pd

from ..common.errors import InputError
from .choices import only_action
from .columns import is_named_like_an_end, letters
from .episodes import Episodes
from .log import Log, after, before, count_steps
from .messages import listing, option
from .table import as_text, first_filled, is_flag, truth

_CHANCE = 1e-6  # A flag is a covariate if it could fall on the ends of episodes this often by luck.
_FEWEST_ENDS = 3  # That show a pattern in a column whose name says nothing.
_ID = r"(.*[\W_])?id|(patient|subject|participant|user|customer|client|machine|session|game|run)"
_TIME = "(study)?(date|time(stamp)?|day|week|month|year|visit|stage|period|round|turn)(no|number)?"
_AVAILABLE = "(is)?(avail(able|ability)?|eligible)"


def question_unused(log: Log, episodes: Episodes) -> None:
    """Ask about all the unused columns that could change the reading. Others are covariates."""
    doubts = {name: _doubt(log, episodes, name) for name in log.columns.unused if name}
    names = [name for name in doubts if doubts[name]]
    if names:
        raise InputError(
            f"{' '.join(doubts[name] for name in names)} To leave out {listing(names)}, pass "
            f"{log.options.adding('ignore', *names)}."
        )


def _doubt(log: Log, episodes: Episodes, name: str) -> str:
    """What a column may mean, with the option that says so, or else nothing."""
    cells, one_step = log.table.frame[name], episodes.last.all() and episodes.terminated.all()
    if is_flag(cells):
        flag = truth(cells) == 1
        is_available = re.fullmatch(_AVAILABLE, letters(name)) and not log.columns["legal"]
        if is_available and len(log.labels) > 1 and only_action(log, flag) is not None:
            return f"If {name!r} says whether there was a choice, pass {option('legal', name)}."
        if not one_step and _may_mark_ends(log, episodes, name, flag):
            terminated, truncated = ([*log.columns[r], name] for r in ("terminated", "truncated"))
            return (
                f"Column {name!r} may mark episodes. If it is set at terminal states, pass "
                f"{option('terminated', terminated)}; at cuts, {option('truncated', truncated)}; "
                f"at either, {option('done', name)}; in first rows, {option('start', name)}."
            )
    if one_step or log.has_next:  # No row then takes its next state from another.
        return ""
    if not log.columns["step"] and _goes_back(log, episodes, name):
        return (
            f"Column {name!r} goes back in time within an episode. If it orders the rows, pass "
            f"{option('step', name)}."
        )
    if not log.numbered and (role := _numbers_episodes(log, episodes, name)):
        return f"If column {name!r} numbers the {role}s, pass {option(role, name)}."
    return ""


def _may_mark_ends(log: Log, episodes: Episodes, name: str, flag: np.ndarray) -> bool:
    """Whether a flag may mark ends that the other columns do not, or tell their kinds apart."""
    steps, terminated = ~log.closing, episodes.terminated
    ends = (episodes.last | before(log.closing) | episodes.broken) & steps
    truncated = log.flags.get("truncated", np.zeros(len(log), bool))
    at_limit = (episodes.length == episodes.length.max()) & ends & ~terminated
    senses = [(rows | before(rows & ~steps)) & steps for rows in (flag, ~flag)]
    known = [steps, after(episodes.last, first=True) & steps, terminated, truncated]
    if "terminated" in log.flags or log.options.episode_end or log.options.time_limit:
        # The last row of a log ends an episode, whether or not it is flagged.
        known += [ends, ends & ~log.cut_short, at_limit]
    if any(np.array_equal(marked, rows) for marked in senses for rows in known):
        return False
    if is_named_like_an_end(name):
        return True

    marked = senses[0]
    if ends[marked].all():  # It may flag terminal states among ends that were taken for cuts.
        by_luck = ends[steps].mean() ** marked.sum()
        return bool(by_luck < _CHANCE and (marked & ~terminated & ~truncated).any())
    if log.numbered or log.has_next or log.flags.keys() & {"truncated", "done"}:
        return False
    # Nothing else marks time limits. Such a flag is set at one step, which no episode outlasts.
    for rows in (marked, before(marked), ~marked):
        length, more = count_steps(episodes.last | rows), rows & ~ends
        is_limit = (length[more] == length.max()).all() and length.max() > 1
        if is_limit and more.sum() >= _FEWEST_ENDS:
            return True
    return False


def _goes_back(log: Log, episodes: Episodes, name: str) -> bool:
    """Whether a column of dates, or one with a name such as 'week', contradicts the rows' order."""
    cells = log.table.frame[name]
    if cells.dtype.kind in "iuf":
        readings = [log.table.numbers(name)] if re.fullmatch(_TIME, letters(name)) else []
    else:
        is_date = (
            cells.dtype.kind in "mM" or as_text(first_filled(cells, 1)).str.contains(r"\d").any()
        )
        readings = log.table.dates(name) if is_date else []
    inner = ~episodes.last[:-1]
    if not readings or not all((np.diff(times)[inner] < 0).any() for times in readings):
        return False
    # A number that recurs within an episode, such as the day of the week, is no clock.
    visits = pd.DataFrame({"episode": np.cumsum(after(episodes.last)), "time": readings[0]})
    return cells.dtype.kind not in "iuf" or not visits.duplicated().any()


def _numbers_episodes(log: Log, episodes: Episodes, name: str) -> str | None:
    """The role of a column that starts anew after every known end, and elsewhere too."""
    cells, ends = log.table.frame[name], (episodes.last & ~log.stops)[:-1]
    inner = ~episodes.last[:-1]
    if cells.dtype.kind in "iuf" and ends.sum() >= _FEWEST_ENDS:
        rises = np.diff(log.table.numbers(name))
        if (rises[ends] <= 0).all() and (rises <= 1).all() and np.mean(rises[inner] == 1) > 0.5:
            return "step" if (rises[inner] <= 0).any() else None
    is_named = bool(re.fullmatch(_ID, name.lower()))
    if not is_named and (ends.sum() < _FEWEST_ENDS or cells.dtype.kind == "f"):
        return None
    codes = pd.factorize(cells if cells.dtype.kind in "biuf" else as_text(cells))[0]
    changes = np.diff(codes) != 0
    # An id has several rows, in one block unless its name says what it is.
    is_id = codes.max() < len(codes) / 2 and ((np.diff(codes) >= 0).all() or not ends.any())
    return "episode" if is_id and changes[ends].all() and changes[inner].any() else None

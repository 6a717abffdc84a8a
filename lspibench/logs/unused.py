"""Columns that may mark or order episodes, though they were given no such role."""

import re

import numpy as np
import pandas as pd

from ..common.errors import InputError
from ..common.options import option
from .choices import only_action
from .columns import is_named_like_an_end, letters
from .episodes import Episodes
from .log import Log, after, before, count_steps
from .messages import listing
from .table import as_text, dates, is_flag, truth

_CHANCE = 1e-6  # A flag is a covariate if it could fall on the ends of episodes this often by luck.
_ROWS = 200_000  # Ids and dates show themselves in this many rows, which keeps long logs quick.
_FEWEST_ENDS = 3  # A column whose name says nothing must mark so many ends to be asked about.
_ID = r"(.*[\W_])?id|(patient|subject|participant|user|customer|client|machine|session|game|run)"
_TIME = (
    "(study)?(date|time(stamp)?|day|week|month|year|visit|stage|step|period|round|turn)(no|number)?"
)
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


def question_clocks(log: Log, episodes: Episodes, names: list[str]) -> None:
    """Ask about a state variable such as 'stage' that shows the rows to be out of order."""
    if log.columns["step"] or "timing" in log.options.accept or not _needs_order(log, episodes):
        return
    last = episodes.last[:_ROWS]
    for name, values in zip(names, log.states[:_ROWS].T, strict=True):
        # It must go both ways, since a countdown is in order too.
        if all(_goes_back(name, pd.Series(sign * values), last) for sign in (1, -1)):
            raise InputError(
                f"column {name!r} goes back and forth within episodes. If it orders the rows, pass "
                f"{option('step', name)}. If they are in order, pass "
                f"{log.options.adding('accept', 'timing')}."
            )


def _needs_order(log: Log, episodes: Episodes) -> bool:
    """Whether next states come from the order of the rows, or show that episodes are in none."""
    return not log.has_next or (log.numbered and bool((episodes.broken & ~episodes.last).any()))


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
    if one_step or not _needs_order(log, episodes):
        return ""
    cells, last, stops = cells.iloc[:_ROWS], episodes.last[:_ROWS], log.stops[:_ROWS]
    if not log.columns["step"] and _goes_back(name, cells, last):
        return (
            f"Column {name!r} goes back in time within an episode. If it orders the rows, pass "
            f"{option('step', name)}."
        )
    if not (log.numbered or log.has_next) and (role := _numbers_episodes(name, cells, last, stops)):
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


def _goes_back(name: str, cells: pd.Series, last: np.ndarray) -> bool:
    """Whether a column of dates, or one with a name such as 'week', contradicts the rows' order."""
    is_count = cells.dtype.kind in "iuf" and re.fullmatch(_TIME, letters(name))
    readings = [cells.to_numpy(float, na_value=np.nan)] if is_count else dates(cells)
    if not readings or not all((np.diff(times)[~last[:-1]] < 0).any() for times in readings):
        return False
    # A number that recurs within an episode, such as the day of the week, is no clock.
    visits = pd.DataFrame({"episode": np.cumsum(after(last)), "time": readings[0]})
    return not (is_count and visits.duplicated().any())


def _numbers_episodes(name: str, cells: pd.Series, last: np.ndarray, stops: np.ndarray) -> str:
    """'step' or 'episode' for a counter or id that changes at each known end and at others too."""
    ends, inner = (last & ~stops)[:-1], ~last[:-1]
    if cells.dtype.kind in "iuf" and ends.sum() >= _FEWEST_ENDS:
        rises = np.diff(cells.to_numpy(float, na_value=np.nan))
        if (
            (rises[ends] <= 0).all()
            and (rises <= 1).all()
            and (rises[inner] == 1).sum() > inner.sum() / 2
        ):
            return "step" if (rises[inner] <= 0).any() else ""
    codes = pd.factorize(cells if cells.dtype.kind in "biuf" else as_text(cells))[0]
    changes = np.diff(codes) != 0
    # An id must cover several rows. Unless it is named like one, those must be in a single block.
    in_blocks = (np.diff(codes) >= 0).all() and changes.sum() >= _FEWEST_ENDS
    is_id = re.fullmatch(_ID, name.lower()) or (
        in_blocks and not re.fullmatch(_TIME, letters(name))
    )
    fits = changes[ends].all() and changes[inner].any() and codes.max() < len(codes) / 2
    return "episode" if is_id and fits and (in_blocks or not ends.any()) else ""

"""A statistical test for resets that were logged as steps. It asks, and never changes a row.

In a Markov task, what a step does cannot depend on when it is taken. So suspect steps, such as
every 200th, are compared with the other steps that have the same action and the same value of each
discrete variable. A suspect is odd if it changes some variable by more, or by less, than all of
those do. How the behaviour chose its actions plays no part.
"""

import numpy as np
import pandas as pd
from scipy.special import pdtrc

from ..common.options import option
from .episodes import Episodes
from .log import Log, after, before, keys

_ROWS = 50_000  # Only the first rows are tested, which keeps long logs quick.
_CHANCE = 1e-5  # The chance that a clean log is asked about.
_CHANCE_OF_PERIOD = 1e-8  # It is smaller, since any of many periods could have been proposed.
_ROWS_PER_VALUE = 20  # A variable whose values recur this often is discrete.
_ODD_SHARE = 0.25  # Only so many suspects need be odd, since a reset often lands near its origin.
_MOST_LUCK = 0.25  # A suspect that would be odd by luck more often than this is not counted.
_ROUNDING = 1e-6  # Of a state in single precision, relative to its size.
_EXTREMES = 3  # A period is proposed if it divides the step numbers of so many extreme changes.
_NEIGHBOURS = 100  # How many of the odd steps have their nearest neighbour looked up.
_PERIODS = 5  # How many of the proposed periods are tested.


def question_resets(log: Log, episodes: Episodes, next_states: np.ndarray) -> None:
    """Ask about steps that jump as resets do: at the cuts of episodes, or every so many steps."""
    if "jumps" in log.options.accept or log.overwritten:
        return
    accept = f"If the task does move so, pass {log.options.adding('accept', 'jumps')}."
    unbroken = not episodes.broken[~episodes.terminated & ~log.stops].any()
    cuts = (episodes.last & ~episodes.terminated & ~log.stops & ~log.closing)[:_ROWS]
    inner = (episodes.followed & ~before(log.closing))[:_ROWS]
    if cuts.any() or log.numbered or log.options.time_limit:
        if log.has_next and unbroken and cuts.any():
            rows = np.flatnonzero(cuts | inner)
            if _Moves(log, next_states, rows).are_jumps(cuts[rows], _CHANCE):
                log.refuse(
                    cuts,
                    "each episode that is cut off jumps to where the following one starts. If the "
                    "environment had already been reset when the next state was logged, pass "
                    f"{option('layout', 'same-step')}. {accept}",
                )
    elif unbroken and not log.closing.any() and inner.sum() > _ROWS_PER_VALUE:
        rows = np.flatnonzero(inner)
        moves, steps = _Moves(log, next_states, rows), episodes.length[rows]
        starts = log.states[:_ROWS][after(episodes.last[:_ROWS], first=True)]
        for period in moves.periods(steps):
            due = steps % period == 0
            if _surround(next_states[rows[due]], starts) and moves.are_jumps(
                due, _CHANCE_OF_PERIOD
            ):
                log.refuse(
                    inner & (episodes.length[:_ROWS] % period == 0),
                    f"the state jumps here as at a reset, and does so every {period:,} steps. If "
                    f"episodes were cut off, pass {option('time_limit', period)}. {accept}",
                )


class _Moves:
    """Some steps of a log, each with its change of state and its group of comparable steps."""

    def __init__(self, log: Log, next_states: np.ndarray, rows: np.ndarray) -> None:
        self.states, actions = log.states[rows], log.actions[rows]
        self.changes = next_states[rows] - self.states
        discrete = [len(pd.unique(x)) * _ROWS_PER_VALUE <= len(rows) for x in self.states.T]
        self.groups = pd.factorize(keys(self.states[:, discrete], actions))[0]

    def periods(self, steps: np.ndarray) -> list[int]:
        """The numbers that most often divide the `steps` of a group's most extreme changes."""
        sizes = np.bincount(self.groups)
        firsts = (np.cumsum(sizes) - sizes)[sizes > _EXTREMES]
        votes = [
            np.gcd.reduce(steps[np.lexsort([change, self.groups])][firsts + np.c_[:_EXTREMES]])
            for change in (*self.changes.T, *-self.changes.T)
        ]
        counts = pd.Series(np.concatenate(votes)).value_counts()
        return [int(period) for period in counts.index if period > 1][:_PERIODS]

    def are_jumps(self, due: np.ndarray, chance: float) -> bool:
        """Whether far more of the steps that are `due` are odd than happens with this `chance`."""
        if due.all():
            return False
        others = pd.DataFrame(self.changes[~due]).groupby(self.groups[~due])
        low, high, count = (
            table.reindex(self.groups[due]).to_numpy()
            for table in (others.min(), others.max(), others.size())
        )
        changes, rounding = self.changes[due], _ROUNDING * np.abs(self.states[due])
        # Beside m comparable steps, one more is the lowest or the highest with chance 2 / (m + 1).
        luck = 2 * changes.shape[1] / (count + 1)
        counted = luck <= _MOST_LUCK
        outside = ((changes < low - rounding) | (changes > high + rounding)).any(axis=1)
        odd = np.flatnonzero(due)[counted & outside]
        if len(odd) < max(1, _ODD_SHARE * due.sum()):
            return False
        # Suspects of different groups are odd independently, which gives Poisson's tail. Those of
        # one group are odd together only if its most extreme steps all happen to be due.
        if max(pdtrc(len(odd) - 1, luck[counted].sum()), due.mean() ** len(odd)) > chance:
            return False
        return bool(np.mean([self._is_usual_state(row, due) for row in odd[:_NEIGHBOURS]]) > 0.5)

    def _is_usual_state(self, row: int, due: np.ndarray) -> bool:
        """Whether a suspect's state is as near to that of another step as to another suspect's.

        If not, the state may explain the step, as when a clock wraps round or a ball bounces.
        """
        group = np.flatnonzero(self.groups == self.groups[row])
        group = group[group != row]
        spread = self.states[group].std(axis=0)
        gaps = np.abs(self.states[group] - self.states[row]) @ (1 / np.where(spread, spread, 1))
        return bool(gaps[~due[group]].min() <= gaps.min())


def _surround(landings: np.ndarray, starts: np.ndarray) -> bool:
    """Whether any of the known `starts` lies among the `landings`, in three times their range."""
    low, high = landings.min(axis=0), landings.max(axis=0)
    return bool(((starts >= 2 * low - high) & (starts <= 2 * high - low)).all(axis=1).any())

"""Policies that draw their actions by known chances."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common.arguments import as_count
from ..common.arrays import as_array, as_distributions
from ..common.errors import InputError
from ..core.states import as_states
from ..plugins import checks


@dataclass(eq=False)
class Stochastic:
    """A policy that draws its actions by known chances. See `lspibench.policies.stochastic`."""

    chances: Callable[[np.ndarray], ArrayLike] | np.ndarray
    seed: Any = 0

    def __post_init__(self) -> None:
        self._rng = np.random.default_rng(self.seed)

    def probabilities(self, states: ArrayLike, legal: np.ndarray | None = None) -> np.ndarray:
        """A row of chances for each state. Those of illegal actions go to the others, pro rata."""
        rows = as_states(states)
        given = checks.call(self.chances, rows.copy()) if callable(self.chances) else self.chances
        chances = as_distributions("chances", given)
        if chances.shape[:-1] not in ((), (len(rows),)):
            raise InputError(f"chances must give a row for each of the {len(rows)} states.")
        chances = np.broadcast_to(chances, (len(rows), chances.shape[-1]))
        if legal is None:
            return chances
        check_width(chances, legal.shape[1])
        totals = (chances * legal).sum(axis=1, keepdims=True)
        if not totals.all():
            raise InputError(f"No legal action has a chance in the state {rows[totals.argmin()]}.")
        return chances * legal / totals

    def act(self, states: ArrayLike, legal: np.ndarray | None = None) -> np.ndarray:
        sums = self.probabilities(states, legal).cumsum(axis=1)
        draws = self._rng.random((len(sums), 1)) * sums[:, -1:]
        return (sums <= draws).sum(axis=1)


def seeded(policy: Any, seed: np.random.SeedSequence) -> Any:
    """The policy, with any draws of its own taken from `seed`."""
    return replace(policy, seed=seed) if isinstance(policy, Stochastic) else policy


def stochastic(chances: Any, seed: int | None = None) -> Stochastic:
    """Draws each action by a known chance, as importance ratios need.

    Parameters
    ----------
    chances
        One list for all states, or a function from rows of states to rows of chances.
    seed
        The seed of its draws. By default 0, and in a suite the cell's.
    """
    seed = as_count("seed", seed or 0, 0)
    if callable(chances):
        return Stochastic(chances, seed)
    if as_array("chances", chances).ndim != 1:
        raise InputError("chances must be a list with an entry for each action, or a function.")
    return Stochastic(as_distributions("chances", chances), seed)


def check_width(chances: np.ndarray, n_actions: int) -> None:
    if chances.shape[1] != n_actions:
        raise InputError(f"There are {n_actions} actions, but chances has {chances.shape[1]}.")

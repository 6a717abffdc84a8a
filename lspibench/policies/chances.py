"""Policies that draw their actions, and the chance that any policy gives to each action."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..common.arguments import as_count
from ..common.arrays import as_array, as_distributions
from ..common.errors import InputError
from ..core.acting import Random, as_actor, is_deterministic
from ..core.samples import Samples
from ..core.states import as_states
from ..kernels.forms import Form
from ..plugins import checks

_CHUNK_NUMBERS = 2**18  # Of a table of chances, which has a column for every action.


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
        _check_width(chances, legal.shape[1])
        totals = (chances * legal).sum(axis=1, keepdims=True)
        if not totals.all():
            raise InputError(f"No legal action has a chance in the state {rows[totals.argmin()]}.")
        return chances * legal / totals

    def act(self, states: ArrayLike, legal: np.ndarray | None = None) -> np.ndarray:
        sums = self.probabilities(states, legal).cumsum(axis=1)
        draws = self._rng.random((len(sums), 1)) * sums[:, -1:]
        return (sums <= draws).sum(axis=1)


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


class Acting(NamedTuple):
    """A policy, with the chance `epsilon` of a random legal action in its place."""

    policy: Any
    epsilon: float = 0.0

    @property
    def is_known(self) -> bool:
        """Whether its chances are surely right. Any other object may draw by itself."""
        return is_deterministic(self.policy) or isinstance(self.policy, Random | Stochastic)

    def seeded(self, seed: np.random.SeedSequence) -> Any:
        """The policy, with its own draws taken from `seed`."""
        draws = isinstance(self.policy, Stochastic)
        return replace(self.policy, seed=seed) if draws else self.policy

    def tables(
        self, states: np.ndarray, legal: np.ndarray | None, n_actions: int, form: Form | None
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Runs of the states, each with the chance of every action in them."""
        actor, length = as_actor(self.policy, n_actions, form), max(_CHUNK_NUMBERS // n_actions, 1)
        for first in range(0, len(states), length):
            rows = slice(first, first + length)
            some, flags = states[rows], None if legal is None else legal[rows]
            uniform = np.broadcast_to(1 / n_actions, (len(some), n_actions))
            if flags is not None:
                uniform = flags / flags.sum(axis=1, keepdims=True)
            if isinstance(self.policy, Random):
                own = uniform
            elif isinstance(self.policy, Stochastic):
                own = self.policy.probabilities(some, flags)
                _check_width(own, n_actions)
            else:
                own = actor.act(some, flags)[:, None] == np.arange(n_actions)
            yield rows, (1 - self.epsilon) * own + self.epsilon * uniform if self.epsilon else own

    def chances_of(self, samples: Samples) -> np.ndarray:
        """The chance of each sample's action."""
        chances = np.empty(len(samples))
        tables = self.tables(samples.states, samples.legal, samples.n_actions, samples.form)
        for rows, table in tables:
            chances[rows] = table[np.arange(len(table)), samples.actions[rows]]
        return np.minimum(chances, 1.0)


def _check_width(chances: np.ndarray, n_actions: int) -> None:
    if chances.shape[1] != n_actions:
        raise InputError(f"There are {n_actions} actions, but chances has {chances.shape[1]}.")

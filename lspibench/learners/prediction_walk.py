"""Samples for policy evaluation: one walk of a problem's behaviour policy."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..bases.basis import Basis
from ..common import limits
from ..common.arguments import as_count
from ..common.errors import InputError
from ..common.streams import Purpose, Seed, keys, uniform
from ..core.samples import Samples
from ..jit import kernel
from ..problems import AnyProblem, DomainProblem, Problem


@dataclass(eq=False, repr=False, init=False)
class Walk(Samples):
    """`Samples` that know their `problem`, and so their features, discount and target policy.

    A state of a finite problem is its number. `redrawn` has a second action and successor of each
    state, drawn independently.
    """

    problem: AnyProblem
    redrawn: Samples

    def __init__(self, *columns: Any, problem: AnyProblem, redrawn: Samples, **more: Any) -> None:
        super().__init__(*columns, **more)
        self.problem, self.redrawn = problem, redrawn

    def __getitem__(self, rows: Any) -> "Walk":
        part = super().__getitem__(rows)
        part.redrawn = self.redrawn[rows]
        return part

    @property
    def features(self) -> np.ndarray:
        """A row for each state of a finite problem. Those of a terminal state are zero."""
        if isinstance(self.problem, DomainProblem):
            raise InputError("A domain has no table of features. Use walk.basis(walk.states).")
        return self.problem.features

    @property
    def basis(self) -> Basis:
        return self.problem.basis

    @property
    def discount(self) -> float:
        return self.problem.discount

    @property
    def first_weights(self) -> np.ndarray:
        return self.problem.first_weights

    @cached_property
    def ratios(self) -> np.ndarray:
        """The target's chance of each action over the behaviour's."""
        return self.problem.ratios(self)

    @cached_property
    def second_ratios(self) -> np.ndarray:
        """The same for the actions of `redrawn`."""
        return self.problem.ratios(self.redrawn)


def numbers(states: np.ndarray) -> np.ndarray:
    """A finite problem's states as indices."""
    return states[:, 0].astype(np.int64)


def walk(problem: AnyProblem, steps: int, seed: Seed = 0) -> Walk:
    """Follow a problem's behaviour policy, starting anew after each episode.

    Parameters
    ----------
    problem
        A `Problem` or a `DomainProblem`.
    steps
        How many transitions to draw.
    seed
        A whole number or a `numpy.random.SeedSequence`.
    """
    if not isinstance(problem, AnyProblem):
        raise InputError(
            f"problem must be a Problem or a DomainProblem of lb.problems, not {problem!r:.60}."
        )
    check_steps(steps)
    if isinstance(problem, DomainProblem):
        samples, redrawn = problem.sample(steps, seed)
        return Walk(**vars(samples), problem=problem, redrawn=redrawn)
    return _finite_walk(problem, steps, seed)


def _finite_walk(problem: Problem, steps: int, seed: Seed) -> Walk:
    """A walk drawn from the model. With the same seed, a shorter one is its prefix."""
    # A whole outcome (action, successor) is drawn at once.
    outcomes = problem.behaviour[..., None] * problem.mdp.transitions
    drawn = np.empty((5, steps), np.int32)
    key = keys(seed, Purpose.SAMPLING, 1)[0]
    outcomes = outcomes.reshape(len(outcomes), -1)
    _walk(_cumulative(problem.start), _cumulative(outcomes), problem.live, key, drawn)
    states, as_floats = drawn[0], drawn[0].astype(float)

    def columns(actions: np.ndarray, following: np.ndarray) -> dict[str, Any]:
        return {
            "states": as_floats,
            "actions": actions,
            "rewards": problem.mdp.rewards[states, actions],
            "next_states": following,
            "terminated": ~problem.live[following],
            "probabilities": np.minimum(problem.behaviour[states, actions], 1.0),
            "action_labels": range(problem.behaviour.shape[1]),
        }

    return Walk(**columns(*drawn[1:3]), problem=problem, redrawn=Samples(**columns(*drawn[3:])))


def check_steps(steps: int) -> None:
    """Refuse a walk that is empty or too long."""
    limits.check(as_count("steps", steps), limits.SAMPLES, "samples", "Lower the size.")


def _cumulative(shares: np.ndarray) -> np.ndarray:
    """Running sums that end at exactly 1, so that no draw falls past them."""
    sums = shares.cumsum(axis=-1)
    return np.ascontiguousarray(sums / sums[..., -1:])


def _pick(cumulative: np.ndarray, draw: float) -> int:
    """The first entry above `draw`, by a binary search that has no branch to mispredict."""
    low, size = 0, len(cumulative)
    while size > 1:
        half = size // 2
        low += half * (cumulative[low + half - 1] <= draw)
        size -= half
    return low


@kernel
def _walk(
    start: np.ndarray, outcomes: np.ndarray, live: np.ndarray, key: np.uint64, out: np.ndarray
) -> None:
    state = 0
    for t in range(out.shape[1]):
        if t == 0 or not live[state]:
            state = _pick(start, uniform(key, 3 * t))
        out[0, t] = state
        out[1, t], out[2, t] = divmod(_pick(outcomes[state], uniform(key, 3 * t + 1)), len(live))
        out[3, t], out[4, t] = divmod(_pick(outcomes[state], uniform(key, 3 * t + 2)), len(live))
        state = out[2, t]

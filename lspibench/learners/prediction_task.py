"""What policy evaluation is asked: samples, features of their states, and a policy to value."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common.arrays import as_array
from ..common.errors import InputError
from ..core.acting import AnyPolicy, Random, as_actor
from ..core.basis import Basis
from ..core.samples import Samples
from ..jit import packs
from .design import Design, Side, check_arguments
from .prediction_walk import Walk, numbers
from .stored import Stored, store_features

Target = AnyPolicy | ArrayLike | None


class Task:
    """Samples with each episode's rows together, and each row's importance ratio.

    A `Walk` brings its own basis, discount and target.
    """

    def __init__(
        self, samples: Samples, basis: Basis | None, discount: float | None, target: Target
    ) -> None:
        self.walk = samples if isinstance(samples, Walk) and basis is None else None
        basis = self.walk.basis if self.walk else basis
        check_arguments(samples, basis)
        assert basis is not None
        discount = samples.discount if isinstance(samples, Walk) and discount is None else discount
        if discount is None:
            raise InputError("discount is missing.")
        if basis.n_actions:
            raise InputError("Policy evaluation needs a basis of the state alone.")
        self.basis, self.discount, self._target = basis, discount, target
        self.first_weights = self.walk.first_weights if self.walk else np.zeros(basis.size)
        self.ratios = _ratios(samples, target)[samples.episode_order()]
        self.samples = samples.by_episode()
        self.continues = self.samples.continues()

    def design(self) -> Design:
        """The samples as those of a problem with one action, each counted by its ratio."""
        return self._unweighted.reweighted(self.ratios * self.samples.counts())

    def squares(self) -> np.ndarray:
        """Each feature's sum of squares over all the states, whichever action followed."""
        if not self.walk:
            return self._unweighted.squares
        visits = np.bincount(numbers(self.samples.states), minlength=len(self.walk.features))
        return visits @ self.walk.features**2

    @property
    def following(self) -> Side:
        return _side(self.samples.next_states, self.samples.terminated)

    @cached_property
    def second(self) -> Side:
        """An independent second successor of each state, with the ratio of its action."""
        samples = self.samples
        if isinstance(samples, Walk) and self._target is None:
            redrawn = samples.redrawn
            return _side(redrawn.next_states, redrawn.terminated, samples.second_ratios)
        if samples.second_states is None or samples.second_terminated is None:
            raise InputError(
                "The Bellman residual needs a second successor of each sample. Sample with "
                "doubled = true, or accept the least TD error with double = false."
            )
        # It follows the same action, so it is independent only if the target has no other.
        chances = self.ratios * (1.0 if samples.probabilities is None else samples.probabilities)
        known = samples.probabilities is not None and np.isin(chances.round(12), (0, 1)).all()
        if samples.n_actions > 1 and not known:
            raise InputError(
                "A doubled sample repeats its action, so the Bellman residual needs a "
                "deterministic target policy. Give one, or set double = false."
            )
        return _side(samples.second_states, samples.second_terminated)

    def stored(self, double: bool) -> tuple[Stored, np.ndarray]:
        """The features of every state, and the row among them of the successor for gradients."""
        if self.samples.weights is not None:
            raise InputError("An incremental learner takes no weights on samples.")
        if self.walk:
            here, there = numbers(self.samples.states), _rows(self.following)
            table = np.ascontiguousarray(self.walk.features[:, None])
            return Stored(table, here, there), _rows(self.second) if double else there
        design = self._unweighted
        table, here, there = store_features(design)
        if not double:
            return Stored(table, here, there), there
        live = np.flatnonzero(self.second.actions == 0)
        seconds = design.features(self.second.states, self.second.actions[live], live)
        others = np.full(len(here), -1)
        others[live] = len(table) + np.arange(len(live))
        return Stored(np.concatenate([table, seconds[:, None]]), here, there), others

    @cached_property
    def _unweighted(self) -> Design:
        samples = self.samples
        one_action = Samples(
            samples.states,
            np.zeros(len(samples), np.int64),
            samples.rewards,
            samples.next_states,
            samples.terminated,
            weights=samples.weights,
            second_states=samples.second_states,
            second_terminated=samples.second_terminated,
            form=samples.form,
        )
        lookup = _Lookup(self.walk.features) if self.walk else None
        return Design(one_action, self.basis, features=lookup)


class _Lookup:
    """Stands in for a `FeatureMap`, so that each random problem's features need no compiling."""

    form = None

    def __init__(self, features: np.ndarray) -> None:
        self._features, self.pitch = features, packs.padded(features.shape[1])

    def __call__(self, states: np.ndarray, actions: Any, rows: Any, out: Any) -> np.ndarray:
        out[: len(rows), : self._features.shape[1]] = self.matrix(states, actions, rows)
        return out[: len(rows)]

    def matrix(self, states: np.ndarray, actions: Any, rows: Any) -> np.ndarray:
        return self._features.take(numbers(states[rows]), axis=0)


def _side(states: np.ndarray, terminated: np.ndarray, factors: np.ndarray | None = None) -> Side:
    return Side(states, -terminated.astype(np.int16), factors)


def _rows(side: Side) -> np.ndarray:
    return np.where(side.actions < 0, -1, numbers(side.states))


def _ratios(samples: Samples, target: Any) -> np.ndarray:
    """The target's chance of each sample's action over the behaviour's."""
    if target is None:
        return samples.ratios if isinstance(samples, Walk) else np.ones(len(samples))
    if samples.probabilities is None:
        raise InputError(
            "To value another policy than the behaviour, the samples need `probabilities`: the "
            "behaviour's chance of each action that it took."
        )
    if isinstance(target, np.ndarray | list | tuple):
        chances: Any = as_array("target", target, (len(samples),))
        if ((chances < 0) | (chances > 1)).any():
            raise InputError("target must hold the chance of each sample's action, from 0 to 1.")
    elif samples.next_legal is not None and samples.legal is None:
        raise InputError("The target needs the samples' `legal` actions, as well as next_legal.")
    elif isinstance(target, Random):
        chances = 1 / (samples.n_actions if samples.legal is None else samples.legal.sum(axis=1))
    else:
        actor = as_actor(target, samples.n_actions, samples.form)
        chances = actor.act(samples.states, samples.legal) == samples.actions
    ratios = chances / samples.probabilities
    if not ratios.any():
        raise InputError("No sample has an action that the target would take.")
    return ratios

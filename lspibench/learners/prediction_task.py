"""What policy evaluation is asked: samples, features of their states, and a policy to value."""

from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..bases.basis import Basis
from ..common.arrays import as_array
from ..common.errors import InputError
from ..core.samples import Samples
from ..exact.problems import Problem
from ..kernels.rows import padded
from ..policies.acting import Acting, AnyPolicy
from .design import Design, Side, check_arguments, check_episodic
from .prediction_walk import Walk, numbers
from .stored import Stored

Target = AnyPolicy | ArrayLike | None
_ARRAYS = np.ndarray, list, tuple


class Task:
    """Samples with each episode's rows together, and each row's importance ratio.

    A `Walk` brings its own basis, discount and target. `dense_for` is that of `Design`.
    """

    def __init__(
        self,
        samples: Samples,
        basis: Basis | None,
        discount: float | None,
        target: Target,
        dense_for: str = "",
    ) -> None:
        problem = None
        if isinstance(samples, Walk):
            discount = samples.discount if discount is None else discount
            if basis is None:
                problem, basis = samples.problem, samples.basis
        check_arguments(samples, basis)
        assert basis is not None
        if discount is None:
            raise InputError("discount is missing.")
        if basis.n_actions:
            raise InputError("Policy evaluation needs a basis of the state alone.")
        # A short walk may not have reached an end yet, but its problem is known to have one.
        if not (isinstance(samples, Walk) and discount == samples.discount):
            check_episodic(samples, discount)
        self.basis, self.discount = basis, discount
        self._target, self._dense_for = target, dense_for
        # A finite problem's states index its table of features. Reading that directly is up to
        # twice as fast as making the features of every sample through its basis.
        self._table = problem.features if isinstance(problem, Problem) else None
        self.first_weights = problem.first_weights if problem else np.zeros(basis.size)
        self.ratios = _ratios(samples, target)[samples.episode_order()]
        self.samples = samples.by_episode()

    def design(self) -> Design:
        """The samples as those of a problem with one action, each counted by its ratio."""
        if (self.ratios == 1).all():
            return self._unweighted
        return self._unweighted.changed(weights=self.ratios * self.samples.counts())

    def design_with(self, rewards: np.ndarray) -> Design:
        """The same with these rewards, and without the ratios."""
        return self._unweighted.changed(rewards=rewards)

    def squares(self) -> np.ndarray:
        """Each feature's sum of squares over all the states, whichever action followed."""
        if self._table is None:
            return self._unweighted.squares
        visits = np.bincount(numbers(self.samples.states), minlength=len(self._table))
        return visits @ self._table**2

    def largest_first_value(self) -> float:
        """The size of the values that an incremental learner starts from."""
        return 0.0 if self._table is None else np.abs(self._table @ self.first_weights).max()

    @property
    def following(self) -> Side:
        stored, samples = self._unweighted.stored, self.samples
        side = self._side(samples.next_states, samples.terminated)
        return side._replace(places=stored.there) if stored else side

    @cached_property
    def second(self) -> Side:
        """An independent second successor of each state, with the ratio of its action."""
        samples = self.samples
        if isinstance(samples, Walk) and not isinstance(self._target, _ARRAYS):
            redrawn = samples.redrawn
            own = self._target is None
            ratios = samples.second_ratios if own else _ratios(redrawn, self._target)
            return self._side(redrawn.next_states, redrawn.terminated, ratios)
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
        return self._side(samples.second_states, samples.second_terminated)

    def stored(self, double: bool) -> tuple[Stored, np.ndarray]:
        """The features of every state, and the row among them of the successor for gradients."""
        if self.samples.weights is not None:
            raise InputError("An incremental learner takes no weights on samples.")
        design = self._unweighted
        table, here, there = stored = design.store()
        if not double:
            return stored, there
        if self.second.places is not None:
            return stored, self.second.places
        live = np.flatnonzero(self.second.actions == 0)
        seconds = design.features(self.second.states, self.second.actions[live], live)
        others = np.full(len(here), -1)
        others[live] = len(table) + np.arange(len(live))
        return Stored(np.concatenate([table, seconds]), here, there), others

    def _side(self, states: np.ndarray, terminated: np.ndarray, factors: Any = None) -> Side:
        places = None if self._table is None else _rows(states, terminated)
        return Side(states, -terminated.astype(np.int16), factors, places)

    @cached_property
    def _unweighted(self) -> Design:
        samples = self.samples
        one_action = copy(samples)
        one_action.actions, one_action.action_labels = np.zeros(len(samples), np.int64), (0,)
        one_action.legal = one_action.next_legal = one_action.second_legal = None
        stored = None
        if self._table is not None:
            here, there = numbers(samples.states), _rows(samples.next_states, samples.terminated)
            stored = Stored(padded(self._table), here, there)
        design = Design(one_action, self.basis, self._dense_for, stored)
        if not self.basis.built_in:  # Built-in features are as quick to make as to keep and read.
            design.store_if_it_pays()
        return design


def _rows(states: np.ndarray, terminated: np.ndarray) -> np.ndarray:
    """Each state's row in a finite problem's table of features, or -1 if it is terminal."""
    return np.where(terminated, -1, numbers(states))


def _ratios(samples: Samples, target: Any) -> np.ndarray:
    """The target's chance of each sample's action over the behaviour's."""
    if target is None:
        return samples.ratios if isinstance(samples, Walk) else np.ones(len(samples))
    if samples.probabilities is None:
        raise InputError(
            "To value another policy than the behaviour, the samples need `probabilities`: the "
            "behaviour's chance of each action that it took."
        )
    if isinstance(target, _ARRAYS):
        chances = as_array("target", target, (len(samples),))
        if ((chances < 0) | (chances > 1)).any():
            raise InputError("target must hold the chance of each sample's action, from 0 to 1.")
    elif samples.next_legal is not None and samples.legal is None:
        raise InputError("The target needs the samples' `legal` actions, as well as next_legal.")
    else:
        chances = Acting(target, samples.n_actions, samples.form).chances_of(samples)
    ratios = chances / samples.probabilities
    if not ratios.any():
        raise InputError("No sample has an action that the target would take.")
    return ratios

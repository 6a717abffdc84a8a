"""A linear policy or a rule as kernels take it, with the checks that hold it to its Python."""

from abc import ABC, abstractmethod
from typing import Any, NoReturn

import numpy as np

from ..common.errors import InputError
from ..core.forms import Form
from ..kernels import choice
from ..kernels.features import FeatureMap
from ..kernels.forms import in_first_form
from ..kernels.passing import flat
from ..plugins import checks
from ..plugins.parameters import bound_to
from .policy import Policy


class Compiled(ABC):
    """A linear policy or a rule, as kernels take it: its `choices`, and its weights `w`.

    It is tried on `states`, with their flags of `legal` actions if those vary.
    """

    choices: Any  # A `choice.Choices`. For a basis that is not compiled, NumPy stands in.
    w: np.ndarray
    form: Form

    @abstractmethod
    def verify(self, states: np.ndarray, legal: np.ndarray | None) -> None:
        """Compare the compiled code with plain Python on some of these states."""

    @abstractmethod
    def explain(self, state: np.ndarray, legal: np.ndarray | None) -> None:
        """Raise the error that plain Python shows in this state, if it shows one."""


def compiled(
    policy: Any, n_actions: int, states: np.ndarray, legal: np.ndarray | None, form: Form | None
) -> Compiled:
    if isinstance(policy, Policy):
        return _Greedy(policy, states, legal, form)
    if form is not None:
        return _Rule(policy, n_actions, states, legal, form)
    return in_first_form(lambda guess: _Rule(policy, n_actions, states, legal, guess), states)


class _Greedy(Compiled):
    def __init__(
        self, policy: Policy, states: np.ndarray, legal: np.ndarray | None, form: Form | None
    ) -> None:
        self.n_actions = policy.n_actions
        self.w = choice.packed_weights(policy.weights, policy.allowed)
        tried = choice.some_actions(len(states), self.n_actions, legal)
        self.features = FeatureMap(policy.basis, states, tried, form)
        self.choices = choice.greedy_choices(self.features, self.n_actions, legal is not None)
        self.form = self.features.form

    def verify(self, states: np.ndarray, legal: np.ndarray | None) -> None:
        self.features.verify(states, choice.some_actions(len(states), self.n_actions, legal))

    def explain(self, state: np.ndarray, legal: np.ndarray | None) -> None:
        self.features.raise_python_error(state, choice.legal_actions(legal, self.n_actions))


class _Rule(Compiled):
    def __init__(
        self, rule: Any, n_actions: int, states: np.ndarray, legal: np.ndarray | None, form: Form
    ) -> None:
        self.rule, self.n_actions, self.form, self.w = rule, n_actions, form, choice.NO_WEIGHTS
        dimension, n_flags = states.shape[1], 0 if legal is None else n_actions
        choose = choice.make_follow(rule, form, dimension, n_actions, legal is not None)
        parameters = flat(bound_to(rule))
        self.choices = choice.Choices(choose, parameters, dimension, n_flags, self._refuse)
        # The rule is called only to find a wrong type early. Its action is not judged, since it may
        # never meet this state.
        checks.call(rule, form.spell(states[0]))
        try:
            self.choices(states, self.w, legal, rows=np.arange(0))
        except InputError as error:
            raise InputError(f"{error} Or pass an object with act(states), in Python.") from None

    def verify(self, states: np.ndarray, legal: np.ndarray | None) -> None:
        rows = checks.representatives(states)
        actions = self.choices(states, self.w, legal, rows)
        for row in rows:
            state = self.form.spell(states[row])
            given = f"the state {state}"
            checks.check_agreement(self.rule, given, checks.call(self.rule, state), actions[row])

    def explain(self, state: np.ndarray, legal: np.ndarray | None) -> None:
        follow(self.rule, self.form, state, legal, self.n_actions)

    def _refuse(self, state: np.ndarray, legal: np.ndarray | None) -> NoReturn:
        self.explain(state, legal)
        raise InputError(f"Compiled, the rule gives no legal action in {self.form.spell(state)}.")


def follow(rule: Any, form: Form, state: np.ndarray, legal: Any, n_actions: int) -> int:
    """A rule's action in plain Python, or an error with its line if that is not legal."""
    action = checks.call(rule, form.spell(state))
    if not checks.are_numbers((action,)) or action not in choice.legal_actions(legal, n_actions):
        problem = illegal(action, form.spell(state), legal, n_actions)
        raise checks.fault(rule, (form.spell(state),), problem)
    return int(action)


def illegal(action: object, state: object, legal: np.ndarray | None, n_actions: int) -> str:
    options = f"0 to {n_actions - 1}" if legal is None else np.flatnonzero(legal).tolist()
    return (
        f"it chose the illegal action {action} in the state {state}. "
        f"The legal actions there are {options!s:.150}."
    )

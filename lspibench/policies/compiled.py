"""A linear policy or a rule as kernels take it, with the checks that hold it to its Python."""

from collections.abc import Hashable
from types import FunctionType
from typing import Any, NoReturn

import numpy as np

from ..common.errors import InputError
from ..core.forms import Form
from ..jit import Memo
from ..kernels import choice
from ..kernels.features import feature_map
from ..kernels.passing import flat
from ..plugins import checks
from ..plugins.parameters import bound_to, unbound
from .policy import Policy

_rules = Memo()  # A plain function cannot own one, as a basis does.


class CompiledGreedy:
    """A linear policy as a function `choose`.

    It is tried on `states`, with their flags of `legal` actions if those vary.
    """

    def __init__(
        self, policy: Policy, states: np.ndarray, legal: np.ndarray | None, form: Form
    ) -> None:
        self.n_actions = policy.n_actions
        tried = choice.some_actions(len(states), self.n_actions, legal)
        self.features = feature_map(policy.basis, states, tried, form)
        self.choose = choice.make_greedy(self.features, self.n_actions, legal is not None)

    def verify(self, states: np.ndarray, legal: np.ndarray | None) -> None:
        """Compare the compiled code with plain Python on some of these states."""
        self.features.verify(states, choice.some_actions(len(states), self.n_actions, legal))

    def explain(self, state: np.ndarray, legal: np.ndarray | None) -> None:
        """Raise the error that plain Python shows in this state, if it shows one."""
        self.features.raise_python_error(state, choice.legal_actions(legal, self.n_actions))


class CompiledRule:
    """The same for a rule, which can also `act` by itself."""

    def __init__(
        self, rule: Any, n_actions: int, states: np.ndarray, legal: np.ndarray | None, form: Form
    ) -> None:
        self.rule, self.n_actions, self.form = rule, n_actions, form
        self._parameters = flat(bound_to(rule))
        dimension, n_flags = states.shape[1], 0 if legal is None else n_actions

        def make() -> tuple[choice.Choose, choice.Choices, checks.Audits]:
            choose = choice.make_follow(rule, form, dimension, n_actions, legal is not None)
            choose_all = choice.choices(choose, dimension, n_flags, flat(None))
            # The rule is called only to find a wrong type early. Its action is not judged, since it
            # may never meet this state.
            checks.call(rule, form.spell(states[0]))
            try:
                choose_all(states, self._parameters, legal, np.arange(0), self._refuse)
            except InputError as error:
                raise InputError(
                    f"{error} Or pass an object with act(states), in Python."
                ) from None
            return choose, choose_all, checks.Audits()

        key = rule_key(rule), form, dimension, n_actions, n_flags
        self.choose, self._choose_all, self._audits = _rules.get(key, unbound(rule), make)

    def act(self, states: np.ndarray, legal: np.ndarray | None) -> np.ndarray:
        if self._audits.are_due(len(states)):
            self.verify(states, legal)
            self._audits.passed(len(states))
        rows = np.arange(len(states))
        return self._choose_all(states, self._parameters, legal, rows, self._refuse).astype(int)

    def verify(self, states: np.ndarray, legal: np.ndarray | None) -> None:
        rows = checks.representatives(states)
        actions = self._choose_all(states, self._parameters, legal, rows, self._refuse)
        for row, action in zip(rows, actions, strict=True):
            state = self.form.spell(states[row])
            given = f"the state {state}"
            checks.check_agreement(self.rule, given, checks.call(self.rule, state), action)

    def explain(self, state: np.ndarray, legal: np.ndarray | None) -> None:
        follow(self.rule, self.form, state, legal, self.n_actions)

    def _refuse(self, state: np.ndarray, legal: np.ndarray | None) -> NoReturn:
        self.explain(state, legal)
        raise InputError(f"Compiled, the rule gives no legal action in {self.form.spell(state)}.")


Compiled = CompiledGreedy | CompiledRule


def rule_key(rule: Any) -> Hashable:
    """Rules for which this is equal differ at most in the values of their `parameters`.

    A lambda in a loop is a new function each time, but of the same code and the same variables.
    Their ids are not reused for as long as a memo watches the first such function.
    """
    function, shape = unbound(rule), getattr(bound_to(rule), "shape", None)
    if not isinstance(function, FunctionType) or function.__defaults__ or function.__kwdefaults__:
        return function, shape
    return function.__code__, *map(id, (function.__globals__, *(function.__closure__ or ()))), shape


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

"""What counts as a policy, and asking any policy for its actions."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any, NoReturn, Protocol, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from ..common.compiling import is_compiling
from ..common.errors import InputError
from ..kernels import choice
from ..kernels.features import FeatureMap
from ..kernels.forms import Form, are_whole, in_first_form
from ..kernels.passing import flat
from ..plugins import checks
from ..plugins.bytecode import python_function
from ..plugins.parameters import bound_to
from .policy import Policy
from .states import as_legal, as_states

_ASKED_AGAIN = 1000  # States in which a policy object is asked again, to see if it is random.


class Actor(Protocol):
    """An object that gives an action for each row of `states`.

    Where the legal actions vary, it is also passed `legal`, if it takes that argument.
    """

    def act(self, states: Any) -> ArrayLike: ...


@dataclass(frozen=True)
class Random:
    """The policy that draws uniformly among the legal actions."""


AnyPolicy = Actor | Callable[[Any], Any] | Random


def check_policy(policy: object, n_actions: int, name: str = "policy") -> None:
    """Refuse what is no policy, or a policy for another number of actions."""
    acts = callable(getattr(policy, "act", None)) and not isinstance(policy, type)
    if not (acts or isinstance(policy, Random) or _is_rule(policy)):
        raise InputError(
            f"{name} must be an lb.Policy, a plain function rule(state), or an object with "
            f"act(states), not {policy!r:.60}."
        )
    if _is_linear(policy) and policy.n_actions != n_actions:
        raise InputError(
            f"The policy has {policy.n_actions} actions, but the domain has {n_actions}."
        )


def is_deterministic(policy: object) -> bool:
    """Whether its action is surely a function of the state. An object may draw by itself."""
    return _is_linear(policy) or _is_rule(policy)


def is_compiled(policy: object) -> bool:
    """Whether a policy runs inside kernels. Any other is called from Python."""
    return policy.basis.is_compiled if _is_linear(policy) else _is_rule(policy) and is_compiling()


def as_actor(
    policy: AnyPolicy, n_actions: int, form: Form | None = None, seed: int = 0
) -> "CheckedActor":
    """Any policy as an object with `act(states, legal=None)`, which is cheap to call often.

    `form` is how the states' domain spells them, and `seed` is for the random policy.
    """
    check_policy(policy, n_actions)
    return CheckedActor(policy, n_actions, form, seed)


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
        follow = choice.make_follow(rule, form, dimension, n_actions, legal is not None)
        parameters = flat(bound_to(rule))
        self.choices = choice.Choices(follow, parameters, dimension, n_flags, self._refuse)
        # Only its types are tried here: the policy need never meet these states.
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
        _follow(self.rule, self.form, state, legal, self.n_actions)

    def _refuse(self, state: np.ndarray, legal: np.ndarray | None) -> NoReturn:
        self.explain(state, legal)
        raise InputError(f"Compiled, the rule gives no legal action in {self.form.spell(state)}.")


class CheckedActor:
    """Asks a policy for its actions, and refuses any that is not legal."""

    def __init__(self, policy: Any, n_actions: int, form: Form | None, seed: int) -> None:
        self.policy, self.n_actions, self.form = policy, n_actions, form
        self._rng, self._calls = np.random.default_rng(seed), 0
        self._compiled: dict[bool, Compiled] = {}
        self._takes_legal = hasattr(policy, "act") and _takes(policy.act, "legal")

    def act(self, states: ArrayLike, legal: ArrayLike | None = None) -> np.ndarray:
        """The index of the action for each row of `states`."""
        rows = as_states(states)
        flags = as_legal(legal, len(rows), self.n_actions)
        if isinstance(self.policy, Random):
            draws = 1 + self._rng.random((len(rows), self.n_actions))
            return np.argmax(draws if flags is None else draws * flags, axis=1)
        if _is_linear(self.policy) or is_compiled(self.policy):
            return self._run_compiled(rows, flags).astype(np.int64)
        if _is_rule(self.policy):
            return self._call_rule(rows, flags)
        return self._call_object(rows, flags)

    def repeats(self, states: np.ndarray, legal: np.ndarray | None, actions: np.ndarray) -> bool:
        """Whether the policy takes these `actions` again, and so seems not to be random."""
        if _is_linear(self.policy) or is_compiled(self.policy):
            return True
        rows = np.linspace(0, len(states) - 1, _ASKED_AGAIN).astype(np.int64)
        again = self.act(states[rows], None if legal is None else legal[rows])
        return bool((again == actions[rows]).all())

    def _run_compiled(self, states: np.ndarray, legal: np.ndarray | None) -> np.ndarray:
        masked = legal is not None
        known = self._compiled.get(masked)
        if known is None or (known.form.whole and not are_whole(states)):
            known = compiled(self.policy, self.n_actions, states, legal, self._form_for(states))
            self._compiled[masked] = known
        self._calls += 1
        if self._calls.bit_count() == 1:  # Ever more rarely, so that the cost does not show.
            known.verify(states, legal)
        return known.choices(states, known.w, legal)

    def _call_rule(self, states: np.ndarray, legal: np.ndarray | None) -> np.ndarray:
        def actions(form: Form) -> np.ndarray:
            rows = zip(states, [None] * len(states) if legal is None else legal, strict=True)
            return np.array([_follow(self.policy, form, *row, self.n_actions) for row in rows])

        return actions(self._form_for(states)) if self.form else in_first_form(actions, states)

    def _form_for(self, states: np.ndarray) -> Any:
        """The domain's form, unless these states are no longer whole numbers."""
        return self.form if self.form is None or are_whole(states) else Form(self.form.array)

    def _call_object(self, states: np.ndarray, legal: np.ndarray | None) -> np.ndarray:
        form = Form(whole=bool(self.form and self.form.whole))
        # Copies, because the object may write to what it is given.
        given = states.astype(np.int64 if form.whole else float)
        more = {"legal": legal.copy()} if legal is not None and self._takes_legal else {}
        result = checks.call(self.policy.act, given, **more)
        try:
            actions = np.asarray(result, float)
        except (TypeError, ValueError):
            actions = np.empty(0)
        if actions.shape not in ((len(states),), (len(states), 1)):
            raise InputError(
                f"{type(self.policy).__name__}.act must return one action's index for each of its "
                f"{len(states)} states, not {result!r:.60}."
            )
        actions = actions.ravel()
        good = (actions >= 0) & (actions < self.n_actions) & (actions == np.floor(actions))
        indices = np.where(good, actions, 0).astype(np.int64)
        if legal is not None:
            good &= legal[np.arange(len(states)), indices]
        if not good.all():
            row = good.argmin()
            flags = None if legal is None else legal[row]
            problem = _illegal(f"{actions[row]:g}", form.spell(states[row]), flags, self.n_actions)
            raise InputError(f"{type(self.policy).__name__}.act: {problem}")
        return indices


def _follow(rule: Any, form: Form, state: np.ndarray, legal: Any, n_actions: int) -> int:
    """A rule's action in plain Python, or an error with its line if that is not legal."""
    action = checks.call(rule, form.spell(state))
    if not checks.are_numbers((action,)) or action not in choice.legal_actions(legal, n_actions):
        problem = _illegal(action, form.spell(state), legal, n_actions)
        raise checks.fault(rule, (form.spell(state),), problem)
    return int(action)


def _is_linear(policy: object) -> TypeGuard[Policy]:
    return isinstance(policy, Policy) and policy.is_linear


def _is_rule(policy: object) -> bool:
    return isinstance(python_function(policy), FunctionType) and not hasattr(policy, "act")


def _takes(function: Callable[..., Any], keyword: str) -> bool:
    parameters = inspect.signature(function).parameters
    return keyword in parameters or any(p.kind == p.VAR_KEYWORD for p in parameters.values())


def _illegal(action: object, state: object, legal: np.ndarray | None, n_actions: int) -> str:
    options = f"0 to {n_actions - 1}" if legal is None else np.flatnonzero(legal).tolist()
    return (
        f"it chose the illegal action {action} in the state {state}. "
        f"The legal actions there are {options!s:.150}."
    )

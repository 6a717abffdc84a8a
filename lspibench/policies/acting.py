"""What counts as a policy, and asking any policy for its actions."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from types import FunctionType
from typing import Any, Protocol, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from ..common.compiling import is_compiling
from ..common.errors import InputError
from ..core.forms import Form, are_whole
from ..core.samples import Samples
from ..core.states import as_legal, as_states
from ..kernels.choice import packed_weights
from ..kernels.forms import in_first_form
from ..plugins import checks
from ..plugins.bytecode import python_function
from .chances import Stochastic, check_width
from .compiled import CompiledRule, follow, illegal
from .policy import Policy, checked_weights, greedy_actions

# A table of chances has a column for every action, and at most about this many numbers.
_CHUNK_NUMBERS = 2**18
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
    if isinstance(policy, Policy) and policy.n_actions != n_actions and policy.is_linear:
        raise InputError(
            f"The policy has {policy.n_actions} actions, but the domain has {n_actions}."
        )


def is_deterministic(policy: object) -> bool:
    """Whether its action is surely a function of the state. An object may draw by itself."""
    return _is_linear(policy) or _is_rule(policy)


def is_compiled(policy: object) -> bool:
    """Whether a policy runs inside kernels. Any other is called from Python."""
    return policy.basis.is_compiled if _is_linear(policy) else _is_rule(policy) and is_compiling()


class Acting:
    """Any policy, as something to ask for actions and for their chances. It is cheap to ask often.

    Parameters
    ----------
    form : how the states' domain spells them
    epsilon : the chance of a random legal action in place of the policy's. It counts in the
        chances. `act` gives the policy's own actions, since a simulator draws the random ones.
    seed : of the random policy's draws
    """

    def __init__(
        self,
        policy: Any,
        n_actions: int,
        form: Form | None = None,
        epsilon: float = 0.0,
        seed: int = 0,
    ) -> None:
        check_policy(policy, n_actions)
        self.policy, self.n_actions, self.form, self.epsilon = policy, n_actions, form, epsilon
        self._is_linear, self._is_rule, self._seed = _is_linear(policy), _is_rule(policy), seed
        self._rules: dict[bool, CompiledRule] = {}  # By whether every action is legal.

    def act(self, states: ArrayLike, legal: ArrayLike | None = None) -> np.ndarray:
        """The index of the action for each row of `states`."""
        rows = as_states(states)
        return self.choose(rows, as_legal(legal, len(rows), self.n_actions))

    def choose(self, states: np.ndarray, legal: np.ndarray | None, t: int = 0) -> np.ndarray:
        """`act` for arguments that have been checked. `t` counts the calls of one simulation."""
        if isinstance(self.policy, Random):
            draws = 1 + self._rng.random((len(states), self.n_actions))
            return np.argmax(draws if legal is None else draws * legal, axis=1)
        if self._is_linear:
            packed = self._packed if t >= self.policy.basis.size else None  # By then it pays.
            return greedy_actions(self.policy, states, legal, self._form_for(states), packed)
        if self._is_rule:
            return self._call_rule(states, legal)
        return self._call_object(states, legal)

    @property
    def is_known(self) -> bool:
        """Whether its chances are surely right. Any other object may draw by itself."""
        return is_deterministic(self.policy) or isinstance(self.policy, Random | Stochastic)

    def chances(self, states: np.ndarray, legal: np.ndarray | None) -> np.ndarray:
        """The chance of every action in each state. An object's one answer is taken as certain."""
        uniform = np.broadcast_to(1 / self.n_actions, (len(states), self.n_actions))
        if legal is not None:
            uniform = legal / legal.sum(axis=1, keepdims=True)
        if isinstance(self.policy, Random):
            own = uniform
        elif isinstance(self.policy, Stochastic):
            own = self.policy.probabilities(states, legal)
            check_width(own, self.n_actions)
        else:
            own = 1.0 * (self.act(states, legal)[:, None] == np.arange(self.n_actions))
        return (1 - self.epsilon) * own + self.epsilon * uniform if self.epsilon else own

    def tables(self, samples: Samples) -> Iterator[tuple[slice, np.ndarray]]:
        """The `chances` in the samples' states, for a run of rows at a time."""
        length = max(_CHUNK_NUMBERS // self.n_actions, 1)
        for first in range(0, len(samples), length):
            rows = slice(first, first + length)
            legal = None if samples.legal is None else samples.legal[rows]
            yield rows, self.chances(samples.states[rows], legal)

    def chances_of(self, samples: Samples) -> np.ndarray:
        """The chance of each sample's action."""
        chances = np.empty(len(samples))
        for rows, table in self.tables(samples):
            chances[rows] = table[np.arange(len(table)), samples.actions[rows]]
        return np.minimum(chances, 1.0)

    def repeats(self, states: np.ndarray, legal: np.ndarray | None, actions: np.ndarray) -> bool:
        """Whether the policy takes these `actions` again, and so seems not to be random."""
        if _is_linear(self.policy) or is_compiled(self.policy):
            return True
        rows = np.linspace(0, len(states) - 1, _ASKED_AGAIN).astype(np.int64)
        again = self.act(states[rows], None if legal is None else legal[rows])
        return bool((again == actions[rows]).all())

    @cached_property
    def _packed(self) -> np.ndarray:
        return packed_weights(checked_weights(self.policy), self.policy.allowed)

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self._seed)

    @cached_property
    def _takes_legal(self) -> bool:
        return takes_keyword(self.policy.act, "legal")

    def _call_rule(self, states: np.ndarray, legal: np.ndarray | None) -> np.ndarray:
        def compiled(form: Form) -> CompiledRule:
            return CompiledRule(self.policy, self.n_actions, states, legal, form)

        def in_python(form: Form) -> np.ndarray:
            rows = zip(states, [None] * len(states) if legal is None else legal, strict=True)
            return np.array([follow(self.policy, form, *row, self.n_actions) for row in rows])

        form = self._form_for(states)
        if not is_compiling():
            return in_python(form) if form else in_first_form(in_python, states)
        rule = self._rules.get(legal is None)
        if rule is None or (rule.form.whole and not are_whole(states)):
            rule = compiled(form) if form else in_first_form(compiled, states)
            self._rules[legal is None] = rule
        return rule.act(states, legal)

    def _form_for(self, states: np.ndarray) -> Form | None:
        """The domain's form, unless these states are no longer whole numbers."""
        form = self.form
        return Form(form.array) if form and form.whole and not are_whole(states) else form

    def _call_object(self, states: np.ndarray, legal: np.ndarray | None) -> np.ndarray:
        whole = bool(self.form and self.form.whole)
        # Copies, because the object may write to what it is given.
        given = states.astype(np.int64 if whole else float)
        more = {"legal": legal.copy()} if legal is not None and self._takes_legal else {}
        result = checks.call(self.policy.act, given, **more)
        try:
            is_whole = isinstance(result, np.ndarray) and result.dtype == np.int64
            actions = np.array(result, None if is_whole else float)
        except (TypeError, ValueError):
            actions = np.empty(0)
        if actions.shape not in ((len(states),), (len(states), 1)):
            raise InputError(
                f"{type(self.policy).__name__}.act must return one action's index for each of its "
                f"{len(states)} states, not {result!r:.60}."
            )
        actions = actions.ravel()
        good = (actions >= 0) & (actions < self.n_actions)
        if not is_whole:
            good &= actions == np.floor(actions)
        indices = np.where(good, actions, 0).astype(np.int64, copy=False)
        if legal is not None:
            good &= legal[np.arange(len(states)), indices]
        if np.count_nonzero(good) < len(good):
            row = good.argmin()
            flags = None if legal is None else legal[row]
            state = Form(whole=whole).spell(states[row])
            problem = illegal(f"{actions[row]:g}", state, flags, self.n_actions)
            raise InputError(f"{type(self.policy).__name__}.act: {problem}")
        return indices


def _is_linear(policy: object) -> TypeGuard[Policy]:
    return isinstance(policy, Policy) and policy.is_linear


def _is_rule(policy: object) -> bool:
    return isinstance(python_function(policy), FunctionType) and not hasattr(policy, "act")


def takes_keyword(function: Callable[..., Any], keyword: str) -> bool:
    parameters = inspect.signature(function).parameters
    return keyword in parameters or any(p.kind == p.VAR_KEYWORD for p in parameters.values())

"""Any policy as a function of a log's states, which answers in the log's actions."""

from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any
from unicodedata import normalize

import numpy as np

from ..common import limits
from ..common.errors import InputError
from ..core.forms import Form
from ..core.samples import Samples
from ..core.states import first_of_each, number_rows
from ..kernels.forms import in_first_form
from ..plugins import checks
from ..policies.acting import Acting, Random, check_policy, is_deterministic, takes_keyword
from ..policies.chances import Stochastic
from ..policies.policy import Policy
from .evidence import Evidence

Act = Callable[[np.ndarray, np.ndarray | None], np.ndarray]

_DRAWS, _FEWEST_REPEATS, _MOST_REPEATS = 200_000, 8, 2000


class InLog:
    """A policy in the terms of a log, matched by the names of variables, states and actions."""

    def __init__(self, policy: Any, log: Evidence) -> None:
        # Only an `lb.Policy` that was learnt with the step is told the step.
        self.samples = samples = log.seen_by(policy) if isinstance(policy, Policy) else log.plain
        self._translate: Callable[[np.ndarray], np.ndarray] = lambda states: states
        if isinstance(policy, Policy):
            self._translate = _state_translation(policy, samples)
            self._actions = _action_translation(policy.action_labels, samples.action_labels)
        else:
            policy, self._actions = _in_positions(policy, samples)
        self._acting = Acting(policy, len(self._actions), samples.form)
        self._dimension, self._n_actions = samples.states.shape[1], samples.n_actions

    def act(self, states: np.ndarray, legal: np.ndarray | None) -> np.ndarray:
        """The index of each action among the log's, or -1 for one that the log never has."""
        chosen, (known, states, legal) = np.full(len(states), -1), self._own(states, legal)
        if len(states):
            chosen[known] = self._actions[self._acting.act(states, legal)]
        return chosen

    def chances(self, states: np.ndarray, legal: np.ndarray | None) -> np.ndarray:
        """The chance of each of the log's actions. What a row lacks of 1 goes to other actions."""
        count, acting, (known, states, legal) = len(states), self._acting, self._own(states, legal)
        own = acting.chances(states, legal) if len(states) else np.zeros((0, len(self._actions)))
        if len(states) and not (acting.is_known or acting.repeats(states, legal, own.argmax(1))):
            # An object that draws by chances of its own can only be asked many times.
            times = int(np.clip(_DRAWS // len(states), _FEWEST_REPEATS, _MOST_REPEATS))
            for number in range(2, times + 1):
                own += (acting.chances(states, legal) - own) / number
        if len(own) == count and self._actions.tolist() == [*range(self._n_actions)]:
            return own
        chances = np.zeros((count, self._n_actions + 1))
        chances[np.ix_(np.arange(count)[known], self._actions)] = own
        return chances[:, :-1]

    def _own(
        self, states: np.ndarray, legal: np.ndarray | None
    ) -> tuple[np.ndarray | slice, np.ndarray, np.ndarray | None]:
        """The rows in which the policy can act, with their states and masks as it spells them."""
        states = np.ascontiguousarray(self._translate(states[:, : self._dimension]))
        if legal is None and not self.samples.state_labels:
            return slice(None), states, None
        known = ~np.isnan(states).any(axis=1)
        if legal is None:
            return known, states[known], None
        flags = legal[:, self._actions] & (self._actions >= 0)
        known &= flags.any(axis=1)
        return known, states[known], flags[known]


def _state_translation(policy: Policy, samples: Samples) -> Callable[[np.ndarray], np.ndarray]:
    """The log's states as the policy spells them, with NaN for a label that it does not know."""
    dimension = samples.states.shape[1]
    if (own := len(policy.state_names) or policy.basis.dimension) not in (None, dimension):
        raise InputError(
            f"The policy's states have {own} variables, but the log's have {dimension}. "
            "Name the state's columns when the log is read."
        )
    order = list(range(dimension))
    if policy.state_names and sorted(policy.state_names) == sorted(samples.state_names):
        order = [samples.state_names.index(name) for name in policy.state_names]
    numbers = {}
    for variable, labels in enumerate(policy.state_labels):
        logged = samples.state_labels[order[variable]] if samples.state_labels else ()
        if labels and logged:
            number = {_text(label): float(n) for n, label in enumerate(labels)}
            numbers[variable] = np.array([number.get(_text(label), np.nan) for label in logged])

    def translate(states: np.ndarray) -> np.ndarray:
        states = states.take(order, axis=1)
        for variable, number in numbers.items():
            states[:, variable] = number[states[:, variable].astype(int)]
        return states

    return translate


def _action_translation(own: Sequence[Any], logged: Sequence[Any]) -> np.ndarray:
    """The index in the log of each of a policy's actions."""
    index = {_text(label): n for n, label in enumerate(logged)}
    found = np.array([index.get(_text(label), -1) for label in own])
    if np.sum(found >= 0) == min(len(own), len(logged)):
        return found
    if len(own) == len(logged) and tuple(own) == tuple(range(len(own))):  # It has no labels.
        return np.arange(len(own))
    if (found < 0).all():
        raise InputError(
            f"The policy's actions are {list(own)!r:.100}, but the log's are {list(logged)!r:.100}."
        )
    return found


def _text(label: Any) -> str:
    """A label as text, in one Unicode form."""
    return normalize("NFC", str(label))


def _in_positions(policy: Any, samples: Samples) -> tuple[Any, np.ndarray]:
    """A rule or an object as one that answers 0, 1, ..., and the log's action for each answer."""
    labels = samples.action_labels
    check_policy(policy, len(labels))
    if isinstance(policy, Random | Stochastic):  # Its chances are in the order of the labels.
        return policy, np.arange(len(labels))
    if all(isinstance(label, Integral) and 0 <= int(label) < limits.ACTIONS for label in labels):
        return policy, _action_translation(range(max(labels) + 1), labels)
    labelled = _Labelled(policy, samples)
    # A rule that answers with positions is compiled, as it is where the labels are 0, 1, ...
    is_by_position = is_deterministic(policy) and not any(
        isinstance(label, Real) for label in labels
    )
    if is_by_position and isinstance(labelled.answers(samples.states[:1])[0], Real):
        return policy, np.arange(len(labels))
    return labelled, np.arange(len(labels))


class _Labelled:
    """A rule or an object that answers with a log's own labels, such as -1, 0.5 or "wait".

    Where no label is a number, it may also answer with their positions. It runs in plain Python.
    """

    def __init__(self, policy: Any, samples: Samples) -> None:
        self.policy, self.labels, self.form = policy, samples.action_labels, samples.form
        self.positions = {label: number for number, label in enumerate(self.labels)}
        if not any(isinstance(label, Real) for label in self.labels):
            self.positions |= {number: number for number in range(len(self.labels))}

    def answers(self, states: np.ndarray, legal: np.ndarray | None = None) -> list[Any]:
        if hasattr(self.policy, "act"):
            takes_legal = legal is not None and takes_keyword(self.policy.act, "legal")
            more = {"legal": legal} if takes_legal else {}
            return np.ravel(checks.call(self.policy.act, states, **more)).tolist()
        numbers = number_rows(states)  # A rule is asked once about each distinct state.
        distinct = states[first_of_each(numbers)]

        def ask(form: Form) -> list[Any]:
            return [checks.call(self.policy, form.spell(state)) for state in distinct]

        answers = ask(self.form) if self.form else in_first_form(ask, distinct)
        return [answers[number] for number in numbers]

    def act(self, states: np.ndarray, legal: np.ndarray | None = None) -> np.ndarray:
        try:
            return np.array([self.positions[answer] for answer in self.answers(states, legal)])
        except (KeyError, TypeError) as error:
            raise InputError(
                f"The policy must answer with one of the log's actions {list(self.labels)!r:.100}, "
                f"not with {error}."
            ) from None

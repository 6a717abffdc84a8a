"""Any policy as a function of a log's states, which answers in the log's actions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..common import limits
from ..common.errors import InputError
from ..core.acting import as_actor, is_compiled
from ..core.policy import Policy
from ..core.samples import Samples
from ..kernels.forms import Form
from .features import Twin

# (states, legal) -> the index of each action among the log's, or -1 for one that it never has.
Act = Callable[[np.ndarray, np.ndarray | None], np.ndarray]

_DRAWS, _FEWEST_REPEATS, _MOST_REPEATS = 200_000, 8, 2000


def as_act(policy: Any, samples: Samples) -> Act:
    """`policy` in the terms of `samples`, matched by the names of variables, states and actions."""
    if isinstance(policy, Policy):
        translate = _state_translation(policy, samples)
        actions = _action_translation(policy.action_labels, samples.action_labels)
    else:
        translate, actions = (lambda states: states), _numbered_actions(samples)
    choose = _chooser(policy, len(actions), samples)

    def act(states: np.ndarray, legal: np.ndarray | None) -> np.ndarray:
        states = translate(states)
        known = ~np.isnan(states).any(axis=1)
        flags = None if legal is None else (legal[:, actions] & (actions >= 0))
        if flags is not None:
            known &= flags.any(axis=1)
        chosen = np.full(len(states), -1)
        if known.any():
            chosen[known] = actions[choose(states[known], None if flags is None else flags[known])]
        return chosen

    return act


def chances(
    policy: Any, samples: Samples, states: np.ndarray, legal: np.ndarray | None
) -> np.ndarray:
    """How often `policy` takes each action in each state. An object is asked many times."""
    act, counts = as_act(policy, samples), np.zeros((len(states), samples.n_actions + 1))
    repeats = 1
    if not is_compiled(policy):  # It may choose at random.
        repeats = int(np.clip(_DRAWS // len(states), _FEWEST_REPEATS, _MOST_REPEATS))
    rows = np.tile(np.arange(len(states)), repeats)
    np.add.at(counts, (rows, act(states[rows], None if legal is None else legal[rows])), 1)
    return counts[:, :-1] / repeats


def _chooser(policy: Any, n_actions: int, samples: Samples) -> Act:
    """The policy's own `act`, checked, and without compiling a basis for its bounds."""
    if not (isinstance(policy, Policy) and policy.is_linear):
        return as_actor(policy, n_actions, samples.form).act
    twin = Twin.of(policy.basis)
    form = samples.form if twin.basis is policy.basis else Form()
    actor = as_actor(replace(policy, basis=twin.basis), n_actions, form)
    return lambda states, legal: actor.act(twin.move(states), legal)


def _state_translation(policy: Policy, samples: Samples) -> Callable[[np.ndarray], np.ndarray]:
    """The log's states as the policy spells them, with NaN for a label that it does not know."""
    dimension = samples.states.shape[1]
    if (own := len(policy.state_names) or policy.basis.dimension) not in (None, dimension):
        raise InputError(
            f"The policy's states have {own} variables, but the log's have {dimension}. "
            "Choose the columns with --state."
        )
    order = list(range(dimension))
    if policy.state_names and sorted(policy.state_names) == sorted(samples.state_names):
        order = [samples.state_names.index(name) for name in policy.state_names]
    numbers = {}
    for variable, labels in enumerate(policy.state_labels):
        logged = samples.state_labels[order[variable]] if samples.state_labels else ()
        if labels and logged:
            number = {label: float(n) for n, label in enumerate(labels)}
            numbers[variable] = np.array([number.get(label, np.nan) for label in logged])

    def translate(states: np.ndarray) -> np.ndarray:
        states = np.ascontiguousarray(states[:, order])
        for variable, number in numbers.items():
            states[:, variable] = number[states[:, variable].astype(int)]
        return states

    return translate


def _action_translation(own: Sequence[Any], logged: Sequence[Any]) -> np.ndarray:
    """The index in the log of each of a policy's actions."""
    index = {str(label): n for n, label in enumerate(logged)}
    found = np.array([index.get(str(label), -1) for label in own])
    if np.sum(found >= 0) == min(len(own), len(logged)):
        return found
    if len(own) == len(logged) and tuple(own) == tuple(range(len(own))):  # It has no labels.
        return np.arange(len(own))
    if (found < 0).all():
        raise InputError(
            f"The policy's actions are {list(own)!r:.100}, but the log's are {list(logged)!r:.100}."
        )
    return found


def _numbered_actions(samples: Samples) -> np.ndarray:
    """The index in the log of each number that a rule or an object may answer with."""
    labels = samples.action_labels
    if all(isinstance(label, int | np.integer) and 0 <= label < limits.ACTIONS for label in labels):
        return _action_translation(range(max(labels) + 1), labels)
    return np.arange(len(labels))

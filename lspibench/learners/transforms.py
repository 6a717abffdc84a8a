"""Samples that are made from other samples, with what their domain declares."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..bases.basis import Basis
from ..common import limits
from ..common.errors import InputError
from ..core.forms import Form
from ..core.mdp import MDP
from ..core.samples import Samples
from ..kernels.forms import make_keep
from ..kernels.passing import flat, passing
from ..plugins import checks
from ..plugins.parameters import bound_to


def model_of(samples: Samples, user: str) -> MDP:
    """The model of the samples' domain, which `user` needs."""
    if samples.model is None:
        raise InputError(f"{user} needs samples from a domain that declares its model.")
    if samples.next_legal is not None and samples.model.legal is None:
        raise InputError("The samples have legal actions, so their model needs `legal` too.")
    return samples.model


def terminal_states(samples: Samples) -> np.ndarray:
    """A flag for each state of the samples' model in which an episode has ended.

    Those are its absorbing states, except any that the samples enter without terminating.
    """
    assert samples.model is not None
    model, ended = samples.model, samples.terminated
    terminal = model.absorbing
    if terminal.any() and not ended.all():
        terminal[model.index(samples.next_states[~ended])] = False
    if ended.any():
        chances = (model.transitions @ terminal)[
            model.index(samples.states[ended]), samples.actions[ended]
        ]
        if not chances.all():
            row = np.flatnonzero(ended)[chances.argmin()]
            raise InputError(
                f"Action {samples.actions[row]} ended an episode in the state "
                f"{tuple(samples.states[row].tolist())}, but the model goes on from there. In the "
                "model, let that step lead to a state that no action leaves, with no reward."
            )
    return terminal


def expected(samples: Samples, doubled: bool) -> Samples:
    """Replace each sample by all its successors, weighted by the model's probabilities.

    Any system of these is its model form (Lagoudakis and Parr 2003, Figure 7). `doubled` takes
    every pair of successors.
    """
    model = model_of(samples, "model = true")
    pairs = np.ravel_multi_index(
        (model.index(samples.states), samples.actions), model.rewards.shape
    )
    counts = np.bincount(pairs, samples.weights, model.rewards.size).reshape(model.rewards.shape)
    is_met = (model.transitions > 0) & (counts > 0)[..., None]
    s, a, following = np.unravel_index(np.flatnonzero(is_met), is_met.shape)
    second, weights = following, counts[s, a] * model.transitions[s, a, following]
    if doubled:
        limits.check(len(s) * len(counts), limits.SAMPLES, "pairs of successors", "Use doubled.")
        row, second = np.nonzero(model.transitions[s, a])
        s, a, following = s[row], a[row], following[row]
        weights = weights[row] * model.transitions[s, a, second]
    terminal = terminal_states(samples)
    states = {"legal": s, "next_legal": following, "second_legal": second}
    masks: dict[str, Any] = dict.fromkeys(states)
    if model.legal is not None:
        masks = {name: model.legal[rows] for name, rows in states.items()}
    return replace(
        samples,
        states=model.states[s],
        actions=a,
        rewards=model.rewards[s, a],
        next_states=model.states[following],
        terminated=terminal[following],
        episodes=None,
        weights=weights,
        probabilities=None,
        second_states=model.states[second],
        second_terminated=terminal[second],
        **masks,
    )


def mirrored(samples: Samples) -> Samples:
    """The samples, followed by their images under their domain's symmetry."""
    if samples.symmetry is None:
        raise InputError("mirror needs samples from a domain that declares a symmetry.")
    mirror, dimension, form = (
        samples.symmetry.state,
        samples.states.shape[1],
        samples.form or Form(),
    )
    example = checks.call(mirror, form.spell(samples.states[0]))
    keep = make_keep(Form(array=isinstance(example, np.ndarray)), dimension)

    numbers = bound_to(mirror)
    reflect = passing(mirror, 1, numbers)

    def features(state: Any, out: np.ndarray, parameters: np.ndarray) -> None:
        keep(out, reflect(state, parameters))

    image = Basis(features, dimension, dimension=dimension, parameters=flat(numbers), form=form)
    count = len(samples)
    both = samples[np.tile(np.arange(count), 2)]
    both.actions[count:] = np.take(samples.symmetry.actions, samples.actions)
    for states in (both.states, both.next_states, both.second_states):
        if states is not None:
            states[count:] = image(states[count:])
    for legal in (both.legal, both.next_legal, both.second_legal):
        if legal is not None:
            legal[count:, list(samples.symmetry.actions)] = legal[:count]
    return both

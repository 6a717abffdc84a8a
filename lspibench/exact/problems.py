"""Finite problems of policy evaluation, for the sample-based methods."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..bases.basis import Basis
from ..common.arrays import as_array, as_distributions, as_features, as_share
from ..common.errors import InputError
from ..core.mdp import MDP, as_mdp, stationary
from ..core.samples import Samples
from .random_problems import check_garnet, garnet, random_features
from .truth import ExactTruth


@dataclass(eq=False)
class Problem(ExactTruth):
    """A policy to evaluate from another's samples. The features may be dependent.

    Parameters
    ----------
    mdp
        An `MDP`.
    features
        (states, k). Those of a terminal state count as zero.
    discount
        In [0, 1]. A discount of 1 needs terminal states.
    target, behaviour
        Probabilities [s, a]. By default uniform over the legal actions, and the same as `target`.
    terminal
        The states that end an episode.
    start
        Where episodes start, as probabilities. By default uniform over the other states.
    first_weights
        Where incremental methods start. By default zero.
    """

    mdp: MDP
    features: np.ndarray
    discount: float
    _: KW_ONLY
    target: Any = None
    behaviour: Any = None
    terminal: Any = ()
    start: Any = None
    first_weights: Any = None

    def __post_init__(self) -> None:
        shape = states, _ = as_mdp(self.mdp).rewards.shape
        terminal = as_array("terminal", [*self.terminal] if np.iterable(self.terminal) else -1)
        if not set(terminal.ravel()) < set(range(states)):
            raise InputError(f"terminal must list some, not all, of the states 0 to {states - 1}.")
        self.live = ~np.isin(np.arange(states), terminal)
        self.features = as_features(self.features, states) * self.live[:, None]
        self.discount = as_share("discount", self.discount, below_one=bool(self.live.all()))
        legal, zeros = self.mdp.legal_pairs, np.zeros(self.features.shape[1])
        uniform = legal / legal.sum(axis=1, keepdims=True)
        self.target = as_distributions("target", _or(self.target, uniform), shape)
        self.behaviour = as_distributions("behaviour", _or(self.behaviour, self.target), shape)
        self.start = as_distributions(
            "start", _or(self.start, self.live / self.live.sum()), shape[:1]
        )
        self.first_weights = as_array("first_weights", _or(self.first_weights, zeros), zeros.shape)
        if (self.target > 0)[self.behaviour == 0].any():
            raise InputError("behaviour must sometimes take every action that target takes.")
        if self.start[~self.live].any():
            raise InputError("start gives weight to a terminal state.")
        P, r = self.mdp.chain(self.target)
        self.P, self.r = P * np.outer(self.live, self.live), r * self.live
        if self.discount == 1 and np.linalg.matrix_rank(self.L) < states:
            raise InputError("With discount 1, target must reach a terminal state from everywhere.")

    @cached_property
    def xi(self) -> np.ndarray:
        P = self.mdp.chain(self.behaviour)[0]
        restarting = P * self.live + np.outer(P @ ~self.live, self.start)
        restarting[~self.live] = self.start
        return stationary(restarting)

    @property
    def truth(self) -> ExactTruth:
        """What estimates are judged against: a finite problem is its own model."""
        return self

    def ratios(self, samples: Samples) -> np.ndarray:
        """The target's chance of each of the behaviour's actions, over the behaviour's."""
        pairs = samples.states[:, 0].astype(np.int64), samples.actions
        return self.target[pairs] / self.behaviour[pairs]

    @property
    def basis(self) -> Basis:
        """The features as a basis, of states that are their numbers."""

        def features(state: tuple[float, ...], out: np.ndarray, parameters: np.ndarray) -> None:
            out[:] = parameters[int(state[0])]

        return Basis(features, self.features.shape[1], dimension=1, parameters=self.features)

    def successor_moments(self) -> tuple[np.ndarray, np.ndarray]:
        Phi, rewards = self.features, self.xi[:, None] * self.target * self.mdp.rewards
        rewarded = np.einsum("sa,sat->t", rewards, self.mdp.transitions)
        return (self.xi @ self.P * Phi.T) @ Phi, rewarded @ Phi


def _or(value: Any, default: np.ndarray) -> Any:
    return default if value is None else value


def boyan(rng: np.random.Generator | None = None) -> Problem:
    """Boyan's chain: 13 states, undiscounted episodes, and values that four hats represent.

    Parameters
    ----------
    rng
        Not used. A suite passes one to every problem.
    """
    states = np.arange(13)
    steps = (np.eye(13)[np.maximum(states - 1, 0)] + np.eye(13)[np.maximum(states - 2, 0)]) / 2
    rewards = np.array([0.0, -2.0] + [-3.0] * 11)
    hats = np.maximum(0, 1 - np.abs(states[:, None] - [12, 8, 4, 0]) / 4)
    return Problem(
        MDP(steps[:, None], rewards[:, None]), hats, 1.0, terminal=[0], start=np.eye(13)[12]
    )


def baird(rng: np.random.Generator | None = None, discount: float = 0.99) -> Problem:
    """Baird's star: 7 states, 8 features and no reward. Off-policy TD(0) diverges on it.

    Parameters
    ----------
    rng
        Not used. A suite passes one to every problem.
    discount
        In [0, 1).
    """
    transitions = np.zeros((7, 2, 7))
    transitions[:, 0, :6], transitions[:, 1, 6] = 1 / 6, 1
    features = np.column_stack([2 * np.eye(7), np.ones(7)])
    features[6, 6:] = 1, 2
    return Problem(
        MDP(transitions, np.zeros((7, 2))),
        features,
        discount,
        target=np.tile([0, 1], (7, 1)),
        behaviour=np.tile([6 / 7, 1 / 7], (7, 1)),
        first_weights=[1, 1, 1, 1, 1, 1, 10, 1],
    )


def garnet_problem(
    rng: np.random.Generator,
    states: int = 30,
    actions: int = 4,
    branching: int = 3,
    features: int = 8,
    constant: bool = False,
    discount: float = 0.9,
    on_policy: bool = False,
) -> Problem:
    """A random Garnet problem and target policy.

    Parameters
    ----------
    rng, states, actions, branching
        As in `lb.exact.garnet`.
    features
        How many there are. They are drawn from U(-1, 1).
    constant
        Whether the first feature is 1.
    discount
        In [0, 1).
    on_policy
        Whether the target takes the samples. Otherwise actions are uniform.
    """
    check_garnet(states, actions, branching, features)
    mdp = garnet(rng, states, actions, branching, connected=True)
    target = rng.dirichlet(np.ones(actions), states)
    behaviour = target if on_policy else np.full(target.shape, 1 / actions)
    Phi = random_features(rng, states, features, constant)
    return Problem(mdp, Phi, discount, target=target, behaviour=behaviour)

"""A finite Markov decision process, and its exact solution (Lagoudakis and Parr 2003, 2 and 3)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..common.arrays import as_array, as_distributions, as_share
from ..common.errors import InputError
from .masks import masked
from .repeats import Repeats
from .states import as_legal, number_rows

_TIE = 1e-12  # An action within this share of its state's best value ties with the best.


@dataclass(frozen=True, eq=False)
class MDP:
    """A finite Markov decision process.

    Parameters
    ----------
    transitions
        `[s, a, s']`, the probability of each successor.
    rewards
        `[s, a]`, the expected reward.
    states
        `states[s]` is state `s` as its `Domain` spells it. By default that is `(s,)`.
    legal
        `[s, a]`, the actions that may be taken, if not all may. A `Domain` fills it in from its
        own.
    """

    transitions: np.ndarray
    rewards: np.ndarray
    states: np.ndarray = None  # type: ignore[assignment]
    legal: np.ndarray | None = None

    def __post_init__(self) -> None:
        rewards = as_array("rewards", self.rewards)
        if rewards.ndim != 2:
            raise InputError(f"rewards has shape {rewards.shape}, not (states, actions).")
        n = len(rewards)
        states = as_array("states", np.arange(n) if self.states is None else self.states)
        if not n or states.shape[:1] != (n,):
            raise InputError(f"states must have a row for each of the {n} rows of rewards.")
        vars(self).update(
            transitions=as_distributions("transitions", self.transitions, (*rewards.shape, n)),
            rewards=rewards,
            states=states.reshape(n, -1),
            legal=as_legal(self.legal, *rewards.shape),
        )

    @property
    def legal_pairs(self) -> np.ndarray:
        """`legal`, written out also where every action is."""
        return np.ones(self.rewards.shape, bool) if self.legal is None else self.legal

    @property
    def absorbing(self) -> np.ndarray:
        """A flag for each state that no legal action leaves, and in which none has a reward.

        That is how a model spells the end of an episode.
        """
        stays = np.isclose(np.einsum("sas->sa", self.transitions), 1, rtol=0, atol=1e-12)
        return np.all(stays & (self.rewards == 0), axis=1, where=self.legal_pairs)

    def first_policy(self, preferred: int = 0) -> np.ndarray:
        """In each state the `preferred` action if it is legal, and else the lowest that is."""
        legal = self.legal_pairs
        if preferred >= legal.shape[1]:
            raise InputError(f"There is no action {preferred}: they are 0 to {legal.shape[1] - 1}.")
        return np.where(legal[:, preferred], preferred, legal.argmax(axis=1))

    def greedy(self, q: np.ndarray) -> np.ndarray:
        """The best legal action in each state."""
        return greedy(masked(q, self.legal))

    def as_actions(self, policy: ArrayLike) -> np.ndarray:
        """A `policy` that has one legal action for each state, as whole numbers."""
        given, (states, actions) = as_array("policy", policy), self.rewards.shape
        chosen = given.clip(0, actions - 1).astype(np.int64)
        if given.shape != (states,) or (chosen != given).any():
            raise InputError(
                f"A policy has one action, 0 to {actions - 1}, for each of {states} states."
            )
        if self.legal is not None and not (legal := self.legal[np.arange(states), chosen]).all():
            raise InputError(f"The action of state {legal.argmin()} is not legal.")
        return chosen

    def chain(self, policy: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """P and r under `policy`: one action for each state, or probabilities [s, a]."""
        policy, (states, actions) = as_array("policy", policy), self.rewards.shape
        if policy.ndim < 2:
            chosen = np.arange(states), self.as_actions(policy)
            return self.transitions[chosen], self.rewards[chosen]
        policy = as_distributions("policy", policy, (states, actions))
        if (illegal := np.any(policy > 0, axis=1, where=~self.legal_pairs)).any():
            raise InputError(f"The policy may take an illegal action in state {illegal.argmax()}.")
        return np.einsum("sa,sat->st", policy, self.transitions), (policy * self.rewards).sum(1)

    def values(self, policy: ArrayLike, discount: float) -> np.ndarray:
        """Exact policy evaluation: V of the policy.

        Parameters
        ----------
        policy
            One action for each state, or probabilities [s, a].
        discount
            In [0, 1).
        """
        return chain_values(*self.chain(policy), as_share("discount", discount, below_one=True))

    def q(self, values: np.ndarray, discount: float) -> np.ndarray:
        """Q[s, a], one step ahead of the states' `values`, under `discount`."""
        values = as_array("values", values, self.rewards.shape[:1])
        return self.rewards + as_share("discount", discount) * (self.transitions @ values)

    def solve(self, discount: float) -> tuple[np.ndarray, np.ndarray]:
        """Exact policy iteration under a `discount` below 1: an optimal policy, and its values."""
        policy, seen = self.first_policy(), Repeats()
        while not seen.period(policy):
            values = self.values(policy, discount)
            policy = self.greedy(self.q(values, discount))
        return policy, values

    def index(self, states: np.ndarray) -> np.ndarray:
        """The number of each row of `states`."""
        count, states = len(self.states), np.asarray(states, float)
        if states.shape[1:] != self.states.shape[1:]:
            raise InputError(f"states must have rows of {self.states.shape[1]}, as the model's do.")
        numbers = number_rows(np.concatenate([self.states, states]))
        places = np.full(numbers.max() + 1, -1)
        places[numbers[:count]] = np.arange(count)
        if (found := places[numbers[count:]]).min(initial=0) < 0:
            raise InputError(f"The model has no state {tuple(states[found.argmin()].tolist())}.")
        return found


def as_mdp(mdp: object) -> MDP:
    if not isinstance(mdp, MDP):
        raise InputError(f"mdp must be an lb.MDP, not {mdp!r:.60}.")
    return mdp


def greedy(q: np.ndarray) -> np.ndarray:
    """The best action of each row of `q`. Of those that tie to within rounding, the lowest."""
    q = q if isinstance(q, np.ndarray) else as_array("q", q)
    if not q.ndim or not q.size:
        raise InputError("q must have a value for each action.")
    best = q.max(axis=-1, keepdims=True)
    return np.argmax(q >= best - _TIE * np.abs(best), axis=-1)


def chain_values(P: np.ndarray, r: np.ndarray, discount: float) -> np.ndarray:
    """The values v = r + discount P v, each as accurate as the values that its state leads to.

    The transpose of I - discount P has a dominant diagonal in each column, so LU exchanges none of
    its rows. A huge value then leaves no rounding error in the states that never reach it.
    """
    lapack = scipy.linalg.lapack
    L = -discount * P
    L.flat[:: len(L) + 1] += 1
    lu, pivots, _ = lapack.dgetrf(L.T, overwrite_a=True)
    return lapack.dgetrs(lu, pivots, r, trans=1)[0]


def stationary(P: np.ndarray) -> np.ndarray:
    """The distribution mu with mu P = mu, for transitions `P` that have only one."""
    P = as_array("P", P)
    if P.ndim != 2 or len(P) != len(P.T):
        raise InputError(f"P has shape {P.shape}, but must be square.")
    # One of the equations follows from the others, so the sum of mu takes its place.
    system = P - np.eye(len(P))
    system[:, -1] = 1.0
    lapack, size = scipy.linalg.lapack, np.linalg.norm(system, np.inf)
    lu, pivots, zero_pivot = lapack.dgetrf(system.T, overwrite_a=True)
    if zero_pivot or lapack.dgecon(lu, size)[0] < len(P) * np.finfo(float).eps:
        raise InputError("The chain has several closed classes, so no one stationary distribution.")
    mu = np.maximum(lapack.dgetrs(lu, pivots, np.arange(len(P)) == len(P) - 1)[0], 0)
    return mu / mu.sum()

"""A linear system with quadratic rewards and Gaussian noise, under a linear policy."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
import scipy

from .truth import ExactTruth


class Regulator(NamedTuple):
    """s' = A s + B a + noise of covariance W, with the reward s^T Q s + R a^2 and one action a.

    The policy is a = K s + noise of some variance, where K is the optimal `gain`.
    """

    A: np.ndarray
    B: np.ndarray
    W: np.ndarray
    Q: np.ndarray
    R: float
    discount: float

    def gain(self) -> np.ndarray:
        A, B, root = self.A, self.B, np.sqrt(self.discount)
        P = -scipy.linalg.solve_discrete_are(root * A, root * B[:, None], -self.Q, [[-self.R]])
        return -self.discount * B @ P @ A / (self.R + self.discount * B @ P @ B)

    def closed_loop(self) -> np.ndarray:
        """M, with s' = M s + noise."""
        return self.A + np.outer(self.B, self.gain())

    def value(self, variance: float) -> tuple[np.ndarray, float]:
        """P and c of the policy's value, V(s) = s^T P s + c."""
        K, discount = self.gain(), self.discount
        reward = self.Q + self.R * np.outer(K, K)
        P = scipy.linalg.solve_discrete_lyapunov(np.sqrt(discount) * self.closed_loop().T, reward)
        each_step = discount * np.trace(P @ self.noise(variance)) + self.R * variance
        return P, float(each_step / (1 - discount))

    def noise(self, variance: float) -> np.ndarray:
        """The covariance of s' given s."""
        return self.W + variance * np.outer(self.B, self.B)

    def stationary(self, variance: float) -> np.ndarray:
        """The covariance of the states in the long run."""
        return scipy.linalg.solve_discrete_lyapunov(self.closed_loop(), self.noise(variance))


class QuadraticTruth(ExactTruth):
    """The truth of a regulator, for `features(states)` that are polynomials of degree 2 or less.

    Every mean that is needed is then that of a polynomial of degree 4 in Gaussian variables, which
    quadrature gives exactly. `target` and `behaviour` are the variances of the policies' noise.
    """

    def __init__(
        self,
        system: Regulator,
        features: Callable[[np.ndarray], np.ndarray],
        target: float,
        behaviour: float,
    ) -> None:
        self.discount = system.discount
        self.states, self._shares = _quadrature(system.stationary(behaviour))
        # A step's noise is that of the action, followed by that of the state.
        covariance = np.pad(system.W, (1, 0))
        covariance[0, 0] = target
        noise, self._chances = _quadrature(covariance)
        # The arrays below have an axis of states, and then one of the outcomes of a step.
        actions = (self.states @ system.gain())[:, None] + noise[:, 0]
        drift = (self.states @ system.A.T)[:, None] + actions[..., None] * system.B
        successors = drift + noise[:, 1:]
        self._rewards = _quadratic(system.Q, self.states)[:, None] + system.R * actions**2
        self.r = self._rewards @ self._chances
        P, c = system.value(target)
        self.values = _quadratic(P, self.states) + c
        self.features = features(self.states)
        flat = successors.reshape(-1, self.states.shape[1])
        self._following = features(flat).reshape(*actions.shape, -1)
        # A quadratic's values on the states determine it, and so its mean over the successors.
        self.P = self._chances @ _monomials(successors) @ np.linalg.pinv(_monomials(self.states))

    @property
    def xi(self) -> np.ndarray:
        return self._shares

    def successor_moments(self) -> tuple[np.ndarray, np.ndarray]:
        weighted = np.outer(self.xi, self._chances)[..., None] * self._following
        squares = np.tensordot(weighted, self._following, ([0, 1], [0, 1]))
        return squares, np.tensordot(self._rewards, weighted)


def _quadrature(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Hermite points and weights, which have the moments of N(0, covariance) to the fifth."""
    variances, axes = np.linalg.eigh(covariance)
    spread = variances > 0
    nodes, weights = np.polynomial.hermite_e.hermegauss(3)
    grid = np.array(list(product(range(3), repeat=int(spread.sum()))))
    points = nodes[grid] * np.sqrt(variances[spread]) @ axes[:, spread].T
    return points, (weights / weights.sum())[grid].prod(axis=1)


def _quadratic(matrix: np.ndarray, states: np.ndarray) -> np.ndarray:
    return np.einsum("si,ij,sj->s", states, matrix, states)


def _monomials(states: np.ndarray) -> np.ndarray:
    """1, each variable, and each product of two, along the last axis."""
    extended = np.insert(states, 0, 1.0, axis=-1)
    first, second = np.triu_indices(extended.shape[-1])
    return extended[..., first] * extended[..., second]

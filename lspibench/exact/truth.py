"""What a model says exactly of an estimate of a policy's values, and of each method's limit."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Literal

import numpy as np

from ..kernels.solvers import solve

Objective = Literal["td", "br", "tde"]


class ExactTruth(ABC):
    """States with weights, on which the target policy's expectations are known exactly.

    `features` has a row for each state, and `r` has its expected reward. `P` takes a function's
    values on the states to its expectations one step later.
    """

    features: np.ndarray
    discount: float
    P: np.ndarray
    r: np.ndarray

    @property
    @abstractmethod
    def xi(self) -> np.ndarray:
        """The long-run share of the behaviour's samples that leave each state."""

    @abstractmethod
    def successor_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The means of phi' phi'^T and of r phi', over xi and one step of the target."""

    @cached_property
    def L(self) -> np.ndarray:
        return np.eye(len(self.P)) - self.discount * self.P

    @cached_property
    def values(self) -> np.ndarray:
        """The true values of the target policy."""
        return np.linalg.solve(self.L, self.r)

    def norm(self, values: np.ndarray) -> float:
        """The xi-norm."""
        return float(np.sqrt(self.xi @ values**2))

    def errors(self, weights: np.ndarray) -> dict[str, float]:
        """The root mean square error of `weights`, their Bellman residual, and its projection."""
        estimate = self.features @ weights
        residual = self.r - self.L @ estimate
        return {
            "rmse": self.norm(estimate - self.values),
            "rmsbe": self.norm(residual),
            "rmspbe": self.norm(self.features @ self.fit(residual)),
        }

    def fit(self, values: np.ndarray) -> np.ndarray:
        """The weights that come nearest to `values` in the xi-norm."""
        weighted = self.xi[:, None] * self.features
        return self._solve(weighted.T @ self.features, weighted.T @ values)

    def limit(self, objective: Objective, lam: float = 0.0) -> np.ndarray:
        """The weights that a method converges to.

        Parameters
        ----------
        objective
            The fixed point of TD ("td"), the least Bellman residual ("br"), or the least TD error
            ("tde").
        lam
            The decay of TD's traces.
        """
        Phi, xi, expected = self.features, self.xi[:, None], self.L @ self.features
        if objective == "td":
            X = np.linalg.solve(np.eye(len(Phi)) - lam * self.discount * self.P.T, xi * Phi)
        else:
            X = xi * expected
        A, b = X.T @ expected, X.T @ self.r
        if objective == "tde":
            # One successor in both factors of the square adds its covariance to each moment.
            following, (squares, rewarded) = self.P @ Phi, self.successor_moments()
            A += self.discount**2 * (squares - following.T @ (xi * following))
            b -= self.discount * (rewarded - (self.xi * self.r) @ following)
        return self._solve(A, b)

    def _solve(self, A: np.ndarray, b: np.ndarray) -> np.ndarray:
        return solve(A, b, np.sqrt(self.xi @ self.features**2))[0]

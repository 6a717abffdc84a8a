"""The linearised cart-pole of tdlearn, the program of Dann, Neumann and Peters (2014).

The force is the optimal linear one, plus Gaussian noise. A domain's actions are discrete, so an
action is one of many equally likely levels of the behaviour's noise. Both policies' noises have
exactly the stated variance, which is all that the true value depends on.
"""

import math
from functools import cache
from typing import Literal

import numpy as np
from scipy.special import ndtri

from .. import policies
from ..bases.basis import Basis
from ..common.arguments import checked
from ..common.streams import gaussian
from ..core.simulator import State, Transition
from ..domains.domain import Domain
from ..exact.linear_quadratic import QuadraticTruth, Regulator
from .domain import DomainProblem

# The state is the angle, its rate, the position and its rate. A is the matrix of that program,
# which differs from the physical one.
SYSTEM = Regulator(
    A=np.array([[1, 0.1, 0, 0], [1 / 3, 1.02, 0, 0], [0, 0, 1, 0.1], [0.981, -4 / 15, 0, 1]]),
    B=np.array([0, -1 / 3, 0, 4 / 15]),
    W=np.diag([0, 0, 0, 0.01]),
    Q=np.diag([-100.0, 0, -1, 0]),
    R=-0.1,
    discount=0.95,
)
_TARGET_VARIANCE, _BEHAVIOUR_VARIANCE = 0.001, 0.01  # Off policy. On policy there is no noise.
_LEVELS = 64


@checked
def linear_cartpole(
    rng: np.random.Generator | None = None,
    features: Literal["perfect", "impoverished"] = "perfect",
    on_policy: bool = True,
) -> DomainProblem:
    """A linear cart-pole under its optimal controller, whose value is a known quadratic.

    Parameters
    ----------
    rng
        Not used. A suite passes one to every problem.
    features
        A constant and all products of two variables ("perfect"), or the four squares
        ("impoverished").
    on_policy
        Whether the target takes the samples. Off policy, both add noise to the force, and the
        behaviour's has ten times the variance.
    """
    domain, basis, chances, truth = _parts(features == "perfect", on_policy)
    target, behaviour = policies.stochastic(chances), policies.random()
    return DomainProblem(
        domain, basis, SYSTEM.discount, target=target, behaviour=behaviour, exact=truth
    )


@cache
def _parts(perfect: bool, on_policy: bool) -> tuple[Domain, Basis, np.ndarray, QuadraticTruth]:
    """The parts of the problem, cached because they take longer to make than a fit takes."""
    target, behaviour = (0.0, 0.0) if on_policy else (_TARGET_VARIANCE, _BEHAVIOUR_VARIANCE)
    levels, chances = (np.zeros(1), np.ones(1)) if on_policy else _noise(target, behaviour)
    basis = _products(perfect, SYSTEM.stationary(target))
    return _domain(levels), basis, chances, QuadraticTruth(SYSTEM, basis, target, behaviour)


def _noise(target: float, behaviour: float) -> tuple[np.ndarray, np.ndarray]:
    """Quantiles of a Gaussian with the variance `behaviour`, and the target's chance of each."""
    quantiles = ndtri((np.arange(_LEVELS) + 0.5) / _LEVELS)
    levels = quantiles * math.sqrt(behaviour) / quantiles.std()
    density_ratios = np.exp(quantiles**2 / 2 - levels**2 / (2 * target))
    return levels, density_ratios / density_ratios.sum()


def _domain(levels: np.ndarray) -> Domain:
    A, B, K, costs, R = SYSTEM.A, SYSTEM.B, SYSTEM.gain(), SYSTEM.Q.diagonal().copy(), SYSTEM.R
    deviation = math.sqrt(SYSTEM.W[3, 3])

    def dot(row: np.ndarray, state: State) -> float:
        return row[0] * state[0] + row[1] * state[1] + row[2] * state[2] + row[3] * state[3]

    def reset(u: State) -> State:
        return (1e-4, 0.0, 0.0, 0.0)

    def step(state: State, action: int, u: State) -> Transition:
        force = dot(K, state) + levels[action]
        following = (
            dot(A[0], state) + B[0] * force,
            dot(A[1], state) + B[1] * force,
            dot(A[2], state) + B[2] * force,
            dot(A[3], state) + B[3] * force + deviation * gaussian(u[0], u[1]),
        )
        reward = costs[0] * state[0] ** 2 + costs[2] * state[2] ** 2 + R * force**2
        return following, reward, False

    names = "angle", "angle_rate", "position", "position_rate"
    return Domain(reset, step, len(levels), draws=2, state_names=names, continuing=True)


def _products(perfect: bool, covariance: np.ndarray) -> Basis:
    """A constant and all products of two variables, or else the squares alone.

    Each product is divided by its deviation over Gaussian states of this covariance.
    """
    first, second = np.triu_indices(4) if perfect else np.diag_indices(4)
    variances = covariance.diagonal()
    scales = (variances[first] * variances[second] + covariance[first, second] ** 2) ** -0.5
    count = len(scales)

    def features(state: State, out: np.ndarray) -> None:
        for j in range(count):
            out[j] = state[first[j]] * state[second[j]] * scales[j]
        if perfect:
            out[count] = 1.0

    return Basis(features, count + perfect, dimension=4)

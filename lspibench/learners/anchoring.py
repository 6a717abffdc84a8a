"""Following the behaviour where the samples cannot support leaving it.

An anchored policy is greedy in Q + alpha log p(a | s), for the model p of the behaviour. Several
alphas give several policies, from nearly the clone to the free fit, and the samples choose one.

LSTDQ's estimate of a policy's value is a weighted sum of the sampled rewards. If the samples cover
what the policy does, the weights are ratios of two densities, and so are positive. Negative weights
are extrapolation, and multiply any error that the basis leaves. A policy is therefore judged by its
estimate, less that error's size times its negative weights and its departures from the samples.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..core.masks import best_actions, masked
from ..policies.policy import Policy
from . import behaviour, systems
from .design import Design, Side, as_dense
from .iteration import Evaluator, iterate
from .settling import PRECISION

# The values of alpha, in units of the standard deviation of the clone's Bellman errors.
_STRENGTHS = (8.0, 4.0, 2.0, 1.0, 0.5, 0.2)
_ITERATIONS = 10  # At each strength.
# In units of the basis's error: the cost of a unit of negative weight, and that of each step at
# which a policy would not take the sampled action.
_EXTRAPOLATION, _DEPARTURE = 3.0, 0.6
_MODELLED, _JUDGED = 8192, 2048  # The most samples for the behaviour's model, and for judging.
_RIDGE = 1e-3  # In samples. It keeps the estimate of a policy far from the data finite.
_LEAST_ERROR = 1e-5  # As a share of the rewards, so that the behaviour breaks ties of a flat Q.


def anchored(evaluation: Evaluator, discount: float, free: Policy) -> Policy:
    """The best supported of the `free` policy and the anchored ones that `evaluation` gives."""
    design = evaluation.design
    rows = behaviour.modelled_rows(design, _MODELLED)
    phi = behaviour.choice_features(design, rows) * design.free[: design.basis.size]
    logits = behaviour.softmax_regression(as_dense(phi), design.samples[rows])
    judge = _Judge(design, discount)
    logits, q = judge.centred(logits), judge.lstdq(logits)[0]
    unit = judge.noise(q, design.greedy(logits)) * logits
    policies = [_fit(evaluation, discount, q, strength * unit) for strength in _STRENGTHS]
    error = judge.basis_error(policies[0].weights)
    policies = [policy for policy in (*policies, free) if policy.status != "diverged"] or [free]
    return max(policies, key=lambda policy: judge.cautious_value(policy.weights, error))


def _fit(evaluation: Evaluator, discount: float, q: np.ndarray, anchor: np.ndarray) -> Policy:
    """Iterate from the weights `q`. The policy's weights are those of Q plus the `anchor`."""

    def solve(
        successors: tuple[Side, ...], weights: np.ndarray, discount: float
    ) -> tuple[np.ndarray, int | None]:
        fitted, rank = evaluation.solve(successors, weights - anchor.ravel(), discount)
        return fitted + anchor.ravel(), rank

    steps = Evaluator(evaluation.design, solve, exact=False)
    start = q.reshape(anchor.shape) + anchor
    return replace(iterate(steps, discount, _ITERATIONS, start, precision=PRECISION), anchor=anchor)


class _Judge:
    """Estimates of the value of greedy policies, and of how far those can be trusted."""

    def __init__(self, design: Design, discount: float) -> None:
        self.design, self.discount = design, discount
        self._rows = behaviour.modelled_rows(design, _JUDGED)
        self._some = design.samples[self._rows]
        self._phi = as_dense(behaviour.choice_features(design, self._rows))
        self._system = systems.fixed_point(design, discount)
        squares = np.tile(design.squares.reshape(design.shape).sum(axis=0), design.shape[0])
        self._ridge = _RIDGE * squares / len(design.samples)
        self._squares = (design.squares + self._ridge) * design.free

    def centred(self, logits: np.ndarray) -> np.ndarray:
        """The same model, shifted so that the likeliest action's logit is near 0 in each state.

        The anchor then adds little to Q of that action. A general basis has no such shift.
        """
        if self.design.basis.n_actions:
            return logits
        largest = masked(self._phi @ logits.T, self._some.legal).max(axis=1)
        return logits - np.linalg.lstsq(self._phi, largest, rcond=None)[0]

    def lstdq(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights of Q of the policy that is greedy in `weights`, and its matrix A."""
        design = self.design
        A, b = self._system((design.greedy(weights),))
        A = systems.with_ridge(design, A, self._ridge)
        fitted = systems.solve(design, A, systems.less_known(design, A, b), self._squares)[0]
        return fitted + design.known.ravel(), A

    def cautious_value(self, weights: np.ndarray, error: float) -> float:
        """A policy's mean value in the sampled states, less what the basis's `error` may hide."""
        design, rows, (q, A) = self.design, self._rows, self.lstdq(weights)
        chosen = Side(design.samples.states, design.samples.actions.copy())
        values = masked(behaviour.logits(self._phi, weights, self._some), design.allowed)
        chosen.actions[rows] = best_actions(values, self._some.legal)
        total = design.project(chosen, np.ones(len(design.samples)), rows)
        start = total / self._some.counts().sum()
        dual = systems.solve(design, A.T.copy(), start, self._squares)[0]
        ratios = design.values(design.taken, dual, rows) * design.samples.counts().sum()
        negative = self._mean(np.maximum(-ratios, 0))
        departures = self._horizon * self._mean(chosen.actions[rows] != self._some.actions)
        return float(start @ q) - error * (_EXTRAPOLATION * negative + _DEPARTURE * departures)

    def noise(self, q: np.ndarray, successors: Side) -> float:
        """The standard deviation of the Bellman errors. It is never 0."""
        errors = self._errors(q, successors)
        least = _LEAST_ERROR * np.sqrt(self._mean(self._some.rewards**2))
        return float(np.sqrt(self._mean(errors**2)) + least) or 1.0

    def basis_error(self, weights: np.ndarray) -> float:
        """The size of the part of a policy's Bellman errors that is not noise.

        Noise is independent from sample to sample, but what the basis misses is shared by
        neighbours. The error that noise leaves in the fitted weights is added.
        """
        design = self.design
        errors = self._errors(self.lstdq(weights)[0], design.greedy(weights))
        shared = max(self._mean(errors * errors[self._neighbours()]), 0)
        return float(np.sqrt(shared + self._mean(errors**2) * design.size / len(design.samples)))

    def _errors(self, q: np.ndarray, successors: Side) -> np.ndarray:
        """The Bellman errors of the judged samples, less their mean."""
        here, there = (
            self.design.values(s, q, self._rows) for s in (self.design.taken, successors)
        )
        errors = self._some.rewards + self.discount * there - here
        return errors - self._mean(errors)

    def _neighbours(self) -> np.ndarray:
        """For each judged sample, the nearest other one with its action, by whitened features."""
        some = self._some
        phi = as_dense(self.design.features.matrix(some.states, some.actions))
        phi, nearest = phi @ behaviour.whitening(phi, some.counts()), np.arange(len(some))
        for action in np.unique(some.actions):
            rows = np.flatnonzero(some.actions == action)
            distances = (phi[rows] ** 2).sum(axis=1) - 2 * phi[rows] @ phi[rows].T
            np.fill_diagonal(distances, np.inf)
            nearest[rows] = rows[distances.argmin(axis=1)]
        return nearest

    def _mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self._some.weights))

    @cached_property
    def _horizon(self) -> float:
        """The number of steps that count in a return."""
        samples = self.design.samples
        ending = np.average(samples.terminated, weights=samples.weights)
        return float(1 / (1 - self.discount if self.discount < 1 else ending))

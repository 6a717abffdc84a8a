"""The test of whether an iteration has converged: Q and the policy have settled in every state.

Each state is judged by its own values. A test against the largest value anywhere would let a single
large reward hide all that still changes elsewhere.
"""

import numpy as np

from .design import Design

PRECISION = 1e-4  # The default share of its size by which a settled Q may still change.
ROUNDING = 1e-10  # Values that differ by less than this share of their size are tied.


def lookahead(discount: float, iterations: int) -> float:
    """How many times its last step an iteration may still move.

    Steps shrink by the discount, so they add up to 1 / (1 - discount) times the last. Near a
    discount of 1 that says little, and the number of steps that were needed so far stands in.
    """
    return max(2.0, iterations if discount == 1 else min(1 / (1 - discount), iterations))


class Settling:
    """Follows the weights of one fit. `precision` is the share by which Q may still change."""

    def __init__(self, first: np.ndarray, precision: float) -> None:
        self._precision, self._peak = precision, np.abs(first)

    def has_settled(
        self, design: Design, before: np.ndarray, weights: np.ndarray, ahead: float
    ) -> bool:
        """Whether the step from `before` to `weights` is the last that matters.

        `ahead` is the `lookahead`.
        """
        self._peak = np.maximum(self._peak, np.abs(weights))
        step, norms = weights - before, np.sqrt(design.squares).reshape(weights.shape)
        # The largest step is the quickest test, and the one that most iterations fail.
        if not abs(norms * step).max() <= self._precision * abs(norms * weights).max() < np.inf:
            return False
        # A weight that decays towards zero always changes by the same share of itself. So it counts
        # as large as it has been, up to what the smallest reward in one sample would make it.
        samples = design.samples
        least = smallest_reward(samples.rewards) * np.sqrt(samples.counts().mean()) / norms
        sizes = np.maximum(abs(weights), np.minimum(self._peak, least))
        # Each step is now compared only with the features that share a sample with its own.
        nearby = design.overlapping((norms * sizes).ravel())
        small = (abs(norms * step).ravel() <= self._precision * nearby).all()
        return bool(small) and self._keeps_actions(design, weights, step, sizes, ahead)

    def _keeps_actions(
        self, design: Design, weights: np.ndarray, step: np.ndarray, sizes: np.ndarray, ahead: float
    ) -> bool:
        """Whether the greedy actions stay the same for `ahead` such steps, forwards and backwards.

        Looking backwards finds an action that has only just taken the lead, as happens while a
        reward is still spreading from state to state. Actions that tie may change places.
        """
        earlier, later = (design.greedy(weights + way * ahead * step) for way in (-1, 1))
        rows = np.flatnonzero(earlier.actions != later.actions)
        drift = design.values(later, step, rows) - design.values(earlier, step, rows)
        tie = ROUNDING * design.values(later, sizes, rows, magnitudes=True)
        if len(rows) and not design.is_table:
            # With overlapping features, some samples always lie on the border between two actions.
            # There the border may move by the precision, relative to the state's or a typical Q.
            typical = np.median(abs(design.probed_values(weights)))
            own = abs(design.values(later, weights, rows))
            tie = np.maximum(tie, self._precision * np.maximum(own, typical))
        return bool((abs(drift) <= tie).all())


def smallest_reward(rewards: np.ndarray) -> float:
    """The least magnitude of a reward other than 0. It is infinite if there is none."""
    return float(np.abs(rewards).min(initial=np.inf, where=rewards != 0))

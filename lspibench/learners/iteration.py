"""The policy-iteration loop that every least-squares learner runs (Figure 8 of the paper)."""

import logging
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..common.arrays import as_array
from ..core.policy import Policy
from ..core.policy_file import Status
from ..core.repeats import Repeats
from ..core.samples import Samples
from ..kernels.solvers import Unsolved
from .design import Design, Side

_ROUNDING = 1e-10
_HISTORY_NUMBERS = 2**24  # A sparse fit that could keep more weights than this keeps none.
_IMPOSSIBLE = 10  # Q has diverged once it is this many times as large as any return can be.
_PROBED = 4096  # Samples on which the size of Q is measured.


class Evaluator(NamedTuple):
    """One way to evaluate greedy policies on one set of samples.

    `solve(successors, weights)` gives the next weights and a rank. If it is `exact`, the weights
    matter only through their greedy actions. `doubled` passes it the second successors too.
    """

    design: Design
    solve: Callable[[tuple[Side, ...], np.ndarray], tuple[np.ndarray, int | None]]
    doubled: bool = False
    exact: bool = True

    def greedy(self, weights: np.ndarray) -> tuple[Side, ...]:
        return tuple(self.design.greedy(weights, n > 0) for n in range(1 + self.doubled))


class Iterates:
    """The weights of a fit, from the `first` on. Of many weights, only the latest are kept."""

    def __init__(self, design: Design, first: np.ndarray, most: int) -> None:
        whole = not design.sparse or design.size * most <= _HISTORY_NUMBERS
        self._kept: deque[np.ndarray] = deque(maxlen=None if whole else 1)
        self._whole, self.first, self.count = whole, first, 0

    @property
    def last(self) -> np.ndarray:
        return self._kept[-1] if self._kept else self.first

    def add(self, weights: np.ndarray) -> None:
        self._kept.append(weights)
        self.count += 1

    def repeat(self, period: int, times: int) -> bool:
        """Go on round a cycle, if its weights were kept."""
        if len(self._kept) < period:
            return False
        for _ in range(times):
            self.add(self._kept[-period])
        return True

    def policy(
        self, design: Design, discount: float, status: Status | None, rank: int | None = None
    ) -> Policy:
        """The policy of the last weights, with what is known of its fit."""
        return Policy(
            design.basis,
            self.last,
            history=tuple(self._kept) if self._whole else (),
            iterations=self.count,
            status=status,
            rank=rank,
            allowed=design.allowed,
            action_labels=design.samples.action_labels,
            state_names=design.samples.state_names,
            state_labels=design.samples.state_labels,
            discount=discount,
        )

    def status_at_cap(self, design: Design, discount: float) -> Status:
        """`diverged` if Q has grown far past anything that the rewards allow, or else `capped`."""
        samples = design.samples
        rows = np.unique(np.linspace(0, len(samples) - 1, _PROBED).astype(np.int64))
        with np.errstate(all="ignore"):
            values = design.values(design.taken, self.last, rows)
            begun = design.values(design.taken, self.first, rows) if self.first.any() else 0.0
        too_large = is_impossible(values, samples, discount, self.count, np.abs(begun).max())
        return "diverged" if too_large else "capped"


def is_impossible(
    values: np.ndarray, samples: Samples, discount: float, iterations: int, begun: float = 0.0
) -> bool:
    """Whether `values` are far larger than the rewards allow, from a Q of the size `begun`."""
    steps = max(len(samples), iterations)
    horizon = steps if discount == 1 else min(1 / (1 - discount), steps)
    with np.errstate(all="ignore"):
        size = np.sqrt(np.mean(values**2))
    return not size <= _IMPOSSIBLE * (np.abs(samples.rewards).max() * horizon + begun)


def iterate(
    evaluation: Evaluator,
    discount: float,
    max_iterations: int,
    initial: Any = None,
    *,
    absolute: float = 0.0,
    relative: float = _ROUNDING,
    renew: Callable[[Policy], Evaluator] | None = None,
) -> Policy:
    """Evaluate and improve until the samples' greedy actions repeat.

    It has also converged when the weights move by at most `absolute`, or Q by a share `relative`
    of itself: ties that rounding decides are no cycle. `renew` gives the evaluation of the next
    iteration, on new samples.
    """
    shape = evaluation.design.shape
    before = np.zeros(shape) if initial is None else as_array("initial", initial, shape)
    iterates, seen = Iterates(evaluation.design, before, max_iterations), Repeats()
    status: Status = "capped"
    rank = None
    while iterates.count < max_iterations and status != "converged":
        weights = iterates.last
        if renew and iterates.count:
            evaluation = renew(iterates.policy(evaluation.design, discount, None, rank))
            seen = Repeats()
            _period(seen, evaluation.greedy(before))
        successors = evaluation.greedy(weights)
        if period := _period(seen, successors) if evaluation.exact else 0:
            status = "converged" if period == 1 else "cycling"
            # On the same samples, what follows is known without solving. A cycle runs on to the
            # cap, because the paper scores the iterate that it reaches there.
            times = 1 if period == 1 else max_iterations - iterates.count
            if not renew and iterates.repeat(period, times):
                break
        with np.errstate(all="ignore"):
            try:
                solution, rank = evaluation.solve(successors, weights.ravel())
            except Unsolved as error:
                status = unsolved(error, f"The policy is that of iteration {iterates.count}.")
                break
            step, scale = solution - weights.ravel(), np.sqrt(evaluation.design.squares)
            small = np.abs(scale * step).max() <= relative * np.abs(scale * solution).max() < np.inf
            small |= np.linalg.norm(step) <= absolute
        if not np.isfinite(solution).all():
            status = "diverged"
            break
        before = weights
        iterates.add(solution.reshape(shape))
        status = "converged" if small else status
    if status == "capped" and not evaluation.exact:
        status = iterates.status_at_cap(evaluation.design, discount)
    return iterates.policy(evaluation.design, discount, status, rank)


def unsolved(error: Unsolved, consequence: str) -> Any:
    """Tell the user that a solve failed. Returns the status for it."""
    logging.getLogger("lspibench").warning(f"{error} {consequence}")
    return "unsolved"


def _period(seen: Repeats, successors: tuple[Side, ...]) -> int:
    return seen.period(*(side.actions for side in successors))

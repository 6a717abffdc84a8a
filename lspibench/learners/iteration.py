"""The policy-iteration loop that every least-squares learner runs (Figure 8 of the paper)."""

import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from ..common.arrays import as_array
from ..core.repeats import Repeats
from ..core.samples import Samples
from ..kernels.solvers import Singular, Unsolved
from ..policies.policy import Policy
from ..policies.policy_file import Status
from .design import Design, Side, check_episodic
from .settling import ROUNDING, Settling, lookahead

Iterations = Annotated[int, Field(ge=1, le=100_000)]
Solve = Callable[[tuple[Side, ...], np.ndarray, float], tuple[np.ndarray, int | None]]

_ALMOST_ONE = 1 - 1e-6  # The discount that values a policy whose episodes do not all end.
_HISTORY_NUMBERS = 2**24  # A sparse fit drops its history once that holds more weights than this.
_IMPOSSIBLE = 10  # Q has diverged once it is this many times as large as any return can be.


class Evaluator(NamedTuple):
    """One way to evaluate greedy policies on one set of samples.

    `solve(successors, weights, discount)` gives the next weights and a rank. If it is `exact`, the
    weights matter only through their greedy actions. `sides` says how many `successors` it needs:
    the next states, the second ones too, or none if it finds the greedy actions by itself.
    """

    design: Design
    solve: Solve
    sides: int = 1
    exact: bool = True

    def greedy(self, weights: np.ndarray) -> tuple[Side, ...]:
        return tuple(self.design.greedy(weights, n > 0) for n in range(self.sides))


class Iterates:
    """The weights of a fit, from the `first` on. Of many weights, only the latest are kept."""

    def __init__(self, design: Design, first: np.ndarray) -> None:
        self._kept: deque[np.ndarray] = deque()
        self._most = _HISTORY_NUMBERS // design.size if design.sparse else np.inf
        self.first, self.count = first, 0

    @property
    def last(self) -> np.ndarray:
        return self._kept[-1] if self._kept else self.first

    def add(self, weights: np.ndarray) -> None:
        self._kept.append(weights)
        self.count += 1
        if self.count > self._most:
            self._kept = deque([weights])

    def repeat(self, period: int, times: int) -> bool:
        """Add `times` more iterates of a cycle. Returns False if its weights were not kept."""
        if len(self._kept) < period:
            return False
        for weights in islice(cycle(list(self._kept)[-period:]), times):
            self.add(weights)
        return True

    def policy(
        self, design: Design, discount: float, status: Status | None, rank: int | None = None
    ) -> Policy:
        """The policy of the last weights, with what is known of its fit."""
        return Policy(
            design.basis,
            self.last,
            history=tuple(self._kept) if self.count <= self._most else (),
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
        with np.errstate(all="ignore"):
            values = design.probed_values(self.last)
            begun = np.abs(design.probed_values(self.first)).max() if self.first.any() else 0.0
        too_large = is_impossible(values, design.samples, discount, self.count, begun)
        return "diverged" if too_large else "capped"


def is_impossible(
    values: np.ndarray, samples: Samples, discount: float, iterations: int, begun: float = 0.0
) -> bool:
    """Whether `values` are far larger than the rewards allow, if Q began as large as `begun`."""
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
    tolerance: float = 0.0,
    precision: float = ROUNDING,
    renew: Callable[[Policy], Evaluator] | None = None,
) -> Policy:
    """Evaluate and improve until the samples' greedy actions repeat, or Q has settled.

    `precision` is that of `Settling`. The fit also stops once the weights move by at most
    `tolerance` in norm. `renew` gives the evaluation of the next iteration, on new samples.
    """
    design = evaluation.design
    check_episodic(design.samples, discount)
    first = design.known
    if initial is not None:
        given = as_array("initial", initial, design.shape)
        first = np.where(design.free.reshape(design.shape), given, first)
    loop = _Loop(evaluation, Iterates(design, first), max_iterations, tolerance, precision, renew)
    try:
        status = loop.run_undiscounted() if discount == 1 else loop.run(discount)
    except Unsolved as error:
        status = unsolved(error, f"The policy is that of iteration {loop.iterates.count}.")
    if status == "capped" and not evaluation.exact:
        status = loop.iterates.status_at_cap(loop.evaluation.design, discount)
    return loop.iterates.policy(loop.evaluation.design, discount, status, loop.rank)


@dataclass
class _Loop:
    """The state of one call of `iterate`."""

    evaluation: Evaluator
    iterates: Iterates
    max_iterations: int
    tolerance: float
    precision: float
    renew: Callable[[Policy], Evaluator] | None
    rank: int | None = None

    def run(self, discount: float) -> Status:
        """Go on from the last weights, under this discount. A solve may raise `Unsolved`."""
        iterates, seen = self.iterates, Repeats()
        settling = Settling(iterates.last, self.precision)
        status: Status = "capped"
        before = None
        while iterates.count < self.max_iterations and status != "converged":
            weights = iterates.last
            if self.renew and before is not None:
                latest = iterates.policy(self.evaluation.design, discount, None, self.rank)
                self.evaluation, seen = self.renew(latest), Repeats()
                _period(seen, self.evaluation.greedy(before))
            design, successors = self.evaluation.design, self.evaluation.greedy(weights)
            if period := _period(seen, successors) if self.evaluation.exact else 0:
                status = "converged" if period == 1 else "cycling"
                # On the same samples, what follows is known without solving. A cycle runs on to the
                # cap, because the paper scores the iterate that it reaches there.
                times = 1 if period == 1 else self.max_iterations - iterates.count
                if not self.renew and iterates.repeat(period, times):
                    break
            with np.errstate(all="ignore"):
                solution, self.rank = self.evaluation.solve(successors, weights.ravel(), discount)
                if not np.isfinite(solution).all():
                    return "diverged"
                before, solution = weights, solution.reshape(design.shape)
                ahead = lookahead(discount, iterates.count)
                if self.tolerance and np.linalg.norm(solution - weights) < self.tolerance:
                    status = "converged"
                elif settling.has_settled(design, weights, solution, ahead):
                    status = "converged"
                    if discount == 1 and _differ(design.greedy(solution), design.greedy(weights)):
                        # Undiscounted, an action that idles for ever ties with the best one. So
                        # the policy that was just evaluated stands, and not one that ties with it.
                        solution = weights
            iterates.add(solution)
        return status

    def run_undiscounted(self) -> Status:
        """The same for a discount of 1, under which only a policy that always ends has a value.

        The first policy often does not: it may walk into a wall for ever. The iteration then goes
        on under a discount just below 1, where such a policy is valued and improved like any other.
        The policy that comes of that is evaluated again without a discount.
        """
        with suppress(Singular):
            return self.run(1.0)
        if (status := self.run(_ALMOST_ONE)) != "converged":
            return status
        found, count = self.iterates.last, self.iterates.count
        try:
            return self.run(1.0)
        except Singular:
            if self.iterates.count == count:
                raise
        # The policy that was found does end. A tie then led from it to one that does not.
        self.iterates.add(found)
        return "converged"


def _differ(first: Side, second: Side) -> bool:
    return bool((first.actions != second.actions).any())


def unsolved(error: Unsolved, consequence: str) -> Any:
    """Tell the user that a solve failed. Returns the status for it."""
    logging.getLogger("lspibench").warning(f"{error} {consequence}")
    return "unsolved"


def _period(seen: Repeats, successors: tuple[Side, ...]) -> int:
    return seen.period(*(side.actions for side in successors))

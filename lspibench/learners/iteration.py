"""The policy-iteration loop that every least-squares learner runs (Figure 8 of the paper)."""

import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..common.arrays import as_array
from ..core.policy import Policy, Status
from .moments import Design, Side

_ROUNDING = 1e-10


class Evaluation(NamedTuple):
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


def iterate(
    evaluation: Evaluation,
    discount: float,
    max_iterations: int,
    initial: Any = None,
    *,
    absolute: float = 0.0,
    relative: float = _ROUNDING,
    renew: Callable[[Policy], Evaluation] | None = None,
) -> Policy:
    """Evaluate and improve until the samples' greedy actions repeat.

    It has also converged when the weights move by at most `absolute`, or Q by a share `relative`
    of itself: ties that rounding decides are no cycle. `renew` gives the evaluation of the next
    iteration, on new samples.
    """
    shape = evaluation.design.shape
    before = weights = np.zeros(shape) if initial is None else as_array("initial", initial, shape)
    history: list[np.ndarray] = []
    seen: dict[bytes, int] = {}
    status: Status = "capped"
    rank = None
    for iteration in range(max_iterations):
        if renew and history:
            evaluation = renew(fitted(evaluation.design, discount, history, None, rank))
            seen = {_signature(evaluation.greedy(before)): iteration - 1}
        successors = evaluation.greedy(weights)
        first = (
            seen.setdefault(_signature(successors), iteration) if evaluation.exact else iteration
        )
        if period := iteration - first:
            if not renew:
                # What follows is known without solving. A cycle runs on to the cap, because the
                # paper scores the iterate that it reaches there.
                for _ in range(1 if period == 1 else max_iterations - iteration):
                    history.append(history[-period])
                status = "converged" if period == 1 else "cycling"
                break
            status = "converged"
        with np.errstate(all="ignore"):
            solution, rank = evaluation.solve(successors, weights.ravel())
            step, scale = solution - weights.ravel(), np.sqrt(np.diag(evaluation.design.gram))
            small = np.abs(scale * step).max() <= relative * np.abs(scale * solution).max() < np.inf
            small |= np.linalg.norm(step) <= absolute
        if not np.isfinite(solution).all():
            history, status = history or [weights], "diverged"
            break
        before, weights = weights, solution.reshape(shape)
        history.append(weights)
        if small or status == "converged":
            status = "converged"
            break
    return fitted(evaluation.design, discount, history, status, rank)


def fitted(
    design: Design,
    discount: float,
    history: list[np.ndarray],
    status: Status | None,
    rank: int | None = None,
) -> Policy:
    """The policy of the last weights, with what is known of its fit."""
    return Policy(
        design.basis,
        history[-1],
        history=tuple(history),
        status=status,
        rank=rank,
        allowed=design.allowed,
        action_labels=design.samples.action_labels,
        state_names=design.samples.state_names,
        state_labels=design.samples.state_labels,
        discount=discount,
    )


def _signature(successors: tuple[Side, ...]) -> bytes:
    return b"".join(hashlib.sha256(side.actions.data).digest() for side in successors)

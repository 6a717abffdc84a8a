"""Policy evaluation from samples, on or off policy (surveyed by Dann, Neumann and Peters 2014).

Each learner takes `(samples, basis, discount)`, and gives the weights of V(s) = phi(s) . w. A
`Walk` brings its own basis and discount. `target` is the policy to value: by default the behaviour
(for a walk, its problem's target); any policy; or an array with the target's chance
of each sample's action.

With importance ratio rho, each method has the trace z <- rho (discount lam z + phi) and the TD
error delta = r + discount w.phi' - w.phi. After t samples, a step size has fallen by the factor
decay / (decay + t), and that of the auxiliary weights h by that factor to the power 2/3.
A `decay` of 0 keeps them constant.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from ..bases.basis import Basis
from ..common import limits
from ..common.arguments import NotNegative, Positive, Share, Unchecked, checked
from ..core.samples import Samples
from ..exact.truth import Objective
from ..kernels.rows import Rows, padded
from ..kernels.solvers import Unsolved
from . import prediction_updates as updates
from . import systems
from .design import Design, Matrix
from .iteration import unsolved
from .l1_path import l1_fixed_point
from .penalties import Penalised, Standardised, l2_fixed_point, least_l1_error
from .prediction_task import Target, Task

# A run has diverged once a TD error is this many times the largest reward plus first value.
DIVERGED = 1e8


class Estimate(NamedTuple):
    """What a prediction learner returns.

    Attributes
    ----------
    weights
        A weight for each feature.
    objective, lam
        The limit of the method. One that has none of these limits, such as a penalised one, has no
        `objective`.
    status
        "ok", "diverged" or "unsolved".
    """

    weights: np.ndarray
    objective: Objective | None = None
    lam: float = 0.0
    status: Literal["ok", "diverged", "unsolved"] = "ok"


@checked
def td(
    samples: Unchecked[Samples],
    basis: Unchecked[Basis | None] = None,
    discount: Share | None = None,
    target: Unchecked[Target] = None,
    *,
    lam: Share = 0.0,
    step: Positive = 0.05,
    decay: NotNegative = 1e3,
) -> Estimate:
    """TD(lam): w += step delta z. It can diverge off policy.

    Parameters
    ----------
    samples
        A walk, which brings its own basis, discount and target, or any `Samples`.
    basis
        Features of the state alone.
    discount
        In [0, 1].
    target
        The policy to value, or an array with its chance of each sample's action. It needs the
        samples' `probabilities`. By default a walk's target is valued, and otherwise the behaviour.
    lam
        The decay of the traces.
    step, decay
        After t samples the step size is `step * decay / (decay + t)`. A `decay` of 0 keeps it
        constant.
    """
    task = Task(samples, basis, discount, target)
    return _incremental(task, updates.TD, "td", step, decay, lam=lam)


@checked
def gtd2(
    samples: Unchecked[Samples],
    basis: Unchecked[Basis | None] = None,
    discount: Share | None = None,
    target: Unchecked[Target] = None,
    *,
    step: Positive = 0.05,
    aux_ratio: Positive = 1.0,
    decay: NotNegative = 1e3,
) -> Estimate:
    """GTD2, which descends the projected Bellman residual.

    Parameters
    ----------
    samples, basis, discount, target, step, decay
        As in `td`.
    aux_ratio
        The first step of the auxiliary weights h, as a multiple of `step`.
    """
    task = Task(samples, basis, discount, target)
    return _incremental(task, updates.GTD2, "td", step, decay, aux_ratio=aux_ratio)


@checked
def tdc(
    samples: Unchecked[Samples],
    basis: Unchecked[Basis | None] = None,
    discount: Share | None = None,
    target: Unchecked[Target] = None,
    *,
    step: Positive = 0.05,
    aux_ratio: Positive = 1.0,
    decay: NotNegative = 1e3,
) -> Estimate:
    """TD(0) with gradient correction.

    Parameters
    ----------
    samples, basis, discount, target, step, aux_ratio, decay
        As in `gtd2`.
    """
    task = Task(samples, basis, discount, target)
    return _incremental(task, updates.TDC, "td", step, decay, aux_ratio=aux_ratio)


@checked
def residual_gradient(
    samples: Unchecked[Samples],
    basis: Unchecked[Basis | None] = None,
    discount: Share | None = None,
    target: Unchecked[Target] = None,
    *,
    double: bool = True,
    step: Positive = 0.05,
    decay: NotNegative = 1e3,
) -> Estimate:
    """Descend the Bellman residual. Without double samples, the limit is the least TD error.

    Parameters
    ----------
    samples, basis, discount, target, step, decay
        As in `td`.
    double
        Use the second, independent successor of each state.
    """
    task = Task(samples, basis, discount, target)
    return _incremental(task, updates.RESIDUAL, "br" if double else "tde", step, decay)


@checked
def lstd(
    samples: Unchecked[Samples],
    basis: Unchecked[Basis | None] = None,
    discount: Share | None = None,
    target: Unchecked[Target] = None,
    *,
    lam: Share = 0.0,
    reweight: Literal["transition", "successor"] = "transition",
) -> Estimate:
    """LSTD(lam): solve the sampled fixed-point equations.

    Parameters
    ----------
    samples, basis, discount, target, lam
        As in `td`.
    reweight
        Off policy, a ratio multiplies its whole "transition", or only its reward and "successor".
        The limit is the same, but the second has far more variance.
    """
    task = Task(samples, basis, discount, target)
    if reweight == "transition":
        design, following, in_trace = task.design(), task.following, task.ratios
    else:
        design = task.design_with(task.ratios * task.samples.rewards)
        following, in_trace = task.following._replace(factors=task.ratios), np.roll(task.ratios, 1)
    with np.errstate(all="ignore"):
        if lam:
            decay = task.discount * lam * in_trace * task.samples.continues()
            A, b = systems.traced(design, following, task.discount, decay)
        else:
            A, b = systems.one_step(design, following, task.discount)
    return _solved(task, lambda: _weights(task, design, A, b), "td", lam)


@checked
def lstd_l2(
    samples: Unchecked[Samples],
    basis: Unchecked[Basis | None] = None,
    discount: Share | None = None,
    target: Unchecked[Target] = None,
    *,
    penalty: Positive = 1e-3,
) -> Estimate:
    """LSTD with `penalty` added to the diagonal of its standardised system.

    Parameters
    ----------
    samples, basis, discount, target
        As in `td`.
    penalty
        A pure number, whatever the units of the features and rewards.
    """
    return _penalised(Task(samples, basis, discount, target, "lstd_l2"), l2_fixed_point, penalty)


@checked
def lars_td(
    samples: Unchecked[Samples],
    basis: Unchecked[Basis | None] = None,
    discount: Share | None = None,
    target: Unchecked[Target] = None,
    *,
    penalty: Positive = 1e-3,
) -> Estimate:
    """LARS-TD (Kolter and Ng 2009): the weights that are the lasso fit of their own targets.

    Parameters
    ----------
    samples, basis, discount, target
        As in `td`.
    penalty
        The l1 penalty on the standardised weights, in the units of the rewards.
    """
    return _penalised(Task(samples, basis, discount, target, "lars_td"), l1_fixed_point, penalty)


@checked
def lstd_l1(
    samples: Unchecked[Samples],
    basis: Unchecked[Basis | None] = None,
    discount: Share | None = None,
    target: Unchecked[Target] = None,
    *,
    penalty: Positive = 1e-3,
) -> Estimate:
    """LSTD-l1 (Pires 2011): the lasso fit of LSTD's own equations, which always has a solution.

    Parameters
    ----------
    samples, basis, discount, target, penalty
        As in `lars_td`.
    """
    return _penalised(Task(samples, basis, discount, target, "lstd_l1"), least_l1_error, penalty)


@checked
def brm(
    samples: Unchecked[Samples],
    basis: Unchecked[Basis | None] = None,
    discount: Share | None = None,
    target: Unchecked[Target] = None,
    *,
    double: bool = True,
) -> Estimate:
    """Solve for the least Bellman residual. Without double samples, for the least TD error.

    Parameters
    ----------
    samples, basis, discount, target, double
        As in `residual_gradient`.
    """
    task = Task(samples, basis, discount, target)
    design = task.design()
    first = task.following
    A, b = systems.one_residual(design, first, task.second if double else first, task.discount)
    objective: Objective = "br" if double else "tde"
    return _solved(task, lambda: _weights(task, design, A, b), objective)


@checked
def lspe(
    samples: Unchecked[Samples],
    basis: Unchecked[Basis | None] = None,
    discount: Share | None = None,
    target: Unchecked[Target] = None,
    *,
    lam: Share = 0.0,
    step: Positive = 1.0,
    ridge: Positive = 1.0,
) -> Estimate:
    """LSPE(lam): after each sample, w += step (ridge I + sum phi phi')^-1 (b - A w).

    Parameters
    ----------
    samples, basis, discount, target, lam
        As in `td`.
    step
        The step size, which is constant.
    ridge
        It keeps the matrix invertible over the first samples.
    """
    task = Task(samples, basis, discount, target)
    limits.check(task.basis.size, limits.WEIGHTS, "weights", "LSPE's matrices are dense: use lstd.")
    weights, size = padded(task.first_weights[None])[0], task.basis.size
    run = updates.lspe(bool(task.basis.active))
    stable = run(_steps(task, lam, False), step, padded(np.eye(size) / ridge), weights)
    return Estimate(weights[:size], "td", lam, "ok" if stable else "diverged")


CATALOGUE: dict[str, Callable[..., Estimate]] = {
    f.__name__: f
    for f in (td, gtd2, tdc, residual_gradient, lstd, brm, lspe, lstd_l2, lars_td, lstd_l1)
}


def _incremental(
    task: Task,
    rule: int,
    objective: Objective,
    step: float,
    decay: float,
    lam: float = 0.0,
    aux_ratio: float = 0.0,
) -> Estimate:
    weights, slowing = padded(task.first_weights[None])[0], 1 / decay if decay else 0.0
    descend = updates.descend(bool(task.basis.active), lam > 0)
    steps = _steps(task, lam, objective == "br")
    stable = descend(steps, rule, step, step * aux_ratio, slowing, weights)
    return Estimate(weights[: task.basis.size], objective, lam, "ok" if stable else "diverged")


def _steps(task: Task, lam: float, double: bool) -> updates.Ordered:
    (table, here, there), others = task.stored(double)
    factors = task.discount * task.ratios
    if double and task.second.factors is not None:
        factors = factors * task.second.factors
    rewards = task.samples.rewards
    kept = task.discount * lam * task.samples.continues() if lam else np.zeros(len(here))
    ceiling = float(DIVERGED * (np.abs(rewards).max() + task.largest_first_value()))
    phi, discount = Rows(table, here, task.basis.active or 0), float(task.discount)
    return updates.Ordered(
        phi, there, rewards, task.ratios, kept, others, factors, discount, ceiling
    )


def _penalised(task: Task, method: Penalised, penalty: float) -> Estimate:
    design = task.design()

    def solve() -> np.ndarray:
        A, b = systems.one_step(design, task.following, task.discount)
        return Standardised(design).solve(A, b, method, penalty)

    return _solved(task, solve)


def _weights(task: Task, design: Design, A: Matrix, b: np.ndarray) -> np.ndarray:
    # The features of a tile coding are dependent. Finding the spare ones in the Gram matrix, which
    # is cheap for a sparse basis, saves the solve an SVD.
    shared = systems.shared_by(design, design.gram) if design.basis.active else None
    return systems.evaluate(design, A, b, task.squares(), task.discount, shared)[0]


def _solved(
    task: Task,
    solve: Callable[[], np.ndarray],
    objective: Objective | None = None,
    lam: float = 0.0,
) -> Estimate:
    """The result of `solve`, or else the first weights with a status that says why."""
    try:
        with np.errstate(all="ignore"):
            weights = solve()
    except Unsolved as error:
        status = unsolved(error, "Nothing was learnt.")
        return Estimate(task.first_weights, objective, lam, status)
    if not np.isfinite(weights).all():
        return Estimate(task.first_weights, objective, lam, "diverged")
    return Estimate(weights, objective, lam)

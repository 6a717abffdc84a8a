"""Learning curves of the sample-based policy evaluation methods."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import PrivateAttr, TypeAdapter, ValidationInfo, field_validator, model_validator

from .. import bases, domains, problems
from ..bases.basis import Basis
from ..common.arguments import Bounds, Count, Share
from ..common.errors import InputError
from ..common.streams import Purpose
from ..core.metrics import NON_NEGATIVE, Metric
from ..domains.domain import Domain
from ..exact.truth import ExactTruth
from ..kernels.features import row_width
from ..learners import prediction
from ..learners.design import is_sparse
from ..learners.prediction import Estimate
from ..learners.prediction_walk import Walk, check_steps, walk
from ..plugins.components import Component, Use
from ..problems import AnyProblem, DomainProblem, Problem
from ..simulate.sampling import Start
from . import policies
from .study import Cell, Outcome, Row, Study, Table

Named = Annotated[Component, Use(problems.CATALOGUE, supplied=1)]
_FIRST = Cell(0, 10, 0)
_LIMITS = {"td": "TD({lam:g})", "br": "BR", "tde": "TD error (not BR)", None: "none"}
_METRICS = {
    "size": Metric("Samples"),
    "rmse": Metric("Value error (RMSE)", NON_NEGATIVE, "lower"),
    "rmsbe": Metric("Bellman residual (RMSBE)", NON_NEGATIVE, "lower"),
    "diverged": Metric("Share of runs that diverged", (0, 1), "lower"),
}
_SAMPLED_METRICS = {"rmse_se": Metric("Standard error of the RMSE", NON_NEGATIVE)}
_EXACT_METRICS = {
    "rmspbe": Metric("Projected residual (RMSPBE)", NON_NEGATIVE, "lower"),
    "distance": Metric("Relative distance to own limit", NON_NEGATIVE, "lower"),
    "first_rmse": Metric("RMSE of the first weights", NON_NEGATIVE),
    "best_rmse": Metric("RMSE of the best fit", NON_NEGATIVE),
    "limit_rmse": Metric("RMSE at own limit", NON_NEGATIVE),
}


class OnDomain(Table):
    """A `problem` table that gives the arguments of `DomainProblem`, in place of a name."""

    domain: Annotated[Component, Use(domains.CATALOGUE)]
    basis: Annotated[Component, Use(bases.CATALOGUE)]
    discount: Share
    target: policies.GivenPolicy | None = None
    target_epsilon: Share = 0.0
    behaviour: policies.GivenPolicy | None = None
    epsilon: Share | None = None
    horizon: Count | None = None
    start: Start = "sampling"
    box: Bounds | None = None
    states: Any = 1000  # A count, or rows of numbers. `DomainProblem` checks which.
    values: Annotated[Component, Use({}, supplied=1)] | None = None
    rollouts: Count = 32

    # Policy files are read once, here, and travel to the workers with the settings.
    _policies: dict[str, Component] = PrivateAttr({})

    @model_validator(mode="after")
    def _read_policies(self, info: ValidationInfo) -> Self:
        folder, basis = Path((info.context or {}).get("folder", ".")), self._build()[1]
        for name in ("target", "behaviour"):
            if (given := getattr(self, name)) is not None:
                self._policies[name] = policies.prepare(given, folder, basis)
        return self

    def __hash__(self) -> int:
        return hash((self.domain, self.basis))  # Other fields may hold lists.

    def make(self, cell: Cell) -> DomainProblem:
        arguments = dict(self)
        arguments["domain"], arguments["basis"] = self._build()
        for name, given in self._policies.items():
            arguments[name] = policies.make(given, arguments["domain"], cell)
        return DomainProblem(**arguments, seed=cell.stream(Purpose.PROBLEM))

    def plugins(self) -> object:
        parts = [*self._policies.values(), self.values]
        return self._build(), [part.function for part in parts if part]

    def _build(self) -> tuple[Domain, Basis]:
        domain = self.domain()
        if not isinstance(domain, Domain):
            raise InputError(
                f"{self.domain.name} must return an lb.Domain, which can be put in any state to "
                f"find its value, not {domain!r:.60}."
            )
        return domain, bases.build(self.basis.function, self.basis.settings, domain.bounds)


class Prediction(Study):
    """A learner's errors after `size` samples.

    A random problem is drawn anew for each seed, unless `same_problem` is set.
    """

    problem: OnDomain | Named
    learner: Annotated[Component, Use(prediction.CATALOGUE, supplied=1)]
    same_problem: bool = False

    @field_validator("problem", mode="wrap")
    @classmethod
    def _of_its_own_kind(cls, table: Any, _: Any, info: ValidationInfo) -> Any:
        """Validate the table as one kind, so that an error does not speak of the other."""
        if isinstance(table, Mapping) and "use" not in table and table.keys() & {"domain", "basis"}:
            return OnDomain.model_validate(table, context=info.context)
        return TypeAdapter(Named).validate_python(table, context=info.context)

    @model_validator(mode="after")
    def _has_a_problem(self) -> Self:
        self._make(_FIRST)
        for name in ("basis", "discount", "target") if self.learner.built_in else ():
            if self.learner.settings[name] is not None:
                raise InputError(f"learner.{name}: The problem has its own {name}.")
        return self

    def run(self, cell: Cell) -> Outcome:
        samples = self._walk(cell)
        problem, estimate = samples.problem, self._learn(samples)
        row: dict[str, Any] = problem.truth.errors(estimate.weights)
        if isinstance(problem.truth, ExactTruth):
            row |= _against_limits(problem.truth, estimate, problem.first_weights)
        row["limit"] = _LIMITS[estimate.objective].format(lam=estimate.lam)
        row |= {"diverged": int(estimate.status == "diverged"), "status": estimate.status}
        return Outcome([row], arrays={"weights": estimate.weights})

    def criterion(self) -> str:
        return "rmse"

    def metrics(self) -> dict[str, Metric]:
        problem = self._make(_FIRST)
        exact = isinstance(problem, Problem) or problem.exact
        return _METRICS | (_EXACT_METRICS if exact else _SAMPLED_METRICS)

    def check(self, size: int) -> None:
        check_steps(size)

    def memory(self, size: int) -> int:
        problem = self._make(_FIRST)
        if isinstance(problem, Problem):
            return 100 * size
        basis = problem.basis
        per_sample = 6 * len(problem.domain.state_names) + 16 + 2 * row_width(basis)
        return 8 * (
            size * per_sample + basis.size * (16 if is_sparse(basis, 1) else 8 * basis.size)
        )

    def plugins(self) -> object:
        learner = None if self.learner.built_in else self.learner.function
        if isinstance(self.problem, OnDomain):
            return learner, self.problem.plugins()
        return learner, None if self.problem.built_in else self.problem.function

    def warm(self) -> None:
        self.run(Cell(0, 100, 0))

    def _make(self, cell: Cell) -> AnyProblem:
        if isinstance(self.problem, OnDomain):
            return self.problem.make(cell)
        problem = self.problem(np.random.default_rng(cell.stream(Purpose.PROBLEM)))
        if not isinstance(problem, AnyProblem):
            raise InputError(
                f"{self.problem.name} must return a Problem or a DomainProblem of lb.problems."
            )
        return problem

    def _learn(self, samples: Walk) -> Estimate:
        if self.learner.built_in:
            return self.learner(samples)
        # A plug-in gets a copy, because the next series learns from the same samples.
        estimate, name = self.learner(samples[np.arange(len(samples))]), self.learner.name
        if not isinstance(estimate, Estimate) or estimate.objective not in _LIMITS:
            raise InputError(f"{name} must return a lspibench.learners.prediction.Estimate.")
        weights, size = np.asarray(estimate.weights, float), len(samples.first_weights)
        if weights.shape != (size,):
            raise InputError(f"{name} must return {size} weights, not the shape {weights.shape}.")
        status = estimate.status if np.isfinite(weights).all() else "diverged"
        return estimate._replace(weights=weights, status=status)

    def _walk(self, cell: Cell) -> Walk:
        """The cell's samples. Curves with the same problem share them, and with them its truth."""
        if cell.scratch.get("size") != cell.size:  # Only one size is kept, to bound the memory.
            cell.scratch.clear()
            cell.scratch["size"] = cell.size
        key = "walk", self.problem, self.same_problem
        if key not in cell.scratch:
            problem = self._make(replace(cell, seed=0) if self.same_problem else cell)
            cell.scratch[key] = walk(problem, cell.size, cell.stream(Purpose.SAMPLING, 0))
        return cell.scratch[key]


def _against_limits(truth: ExactTruth, estimate: Estimate, first_weights: np.ndarray) -> Row:
    """Where the learner started, the best that it could do, and where its method ends."""

    def rmse(weights: np.ndarray) -> float:
        return truth.errors(weights)["rmse"]

    row = {"first_rmse": rmse(first_weights), "best_rmse": rmse(truth.fit(truth.values))}
    if estimate.objective is None:
        return row | {"limit_rmse": np.nan, "distance": np.nan}
    limit = truth.limit(estimate.objective, estimate.lam)
    left, whole = (
        truth.norm(truth.features @ (weights - limit))
        for weights in (estimate.weights, first_weights)
    )
    return row | {"limit_rmse": rmse(limit), "distance": left / whole if whole else left}

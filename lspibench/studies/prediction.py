"""Learning curves of the sample-based policy evaluation methods."""

from dataclasses import replace
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from ..common.arguments import Positive
from ..common.errors import InputError
from ..common.streams import Purpose
from ..core.metrics import NON_NEGATIVE, Metric
from ..exact import problems
from ..exact.problems import Problem
from ..learners import prediction
from ..learners.prediction import Estimate
from ..learners.prediction_walk import Walk, check_steps, walk
from ..plugins.components import Component, Use
from .study import Cell, Outcome, Study

_LIMITS = {"td": "TD({lam:g})", "br": "BR", "tde": "TD error (not BR)"}


class Prediction(Study):
    """A learner's errors after `size` samples.

    A random problem is drawn anew for each seed, unless `same_problem` is set.
    If `tune` lists step sizes, a learner that has a `step` takes the one that ends nearest to its
    own limit on `tuning_walks` other walks of the same size.
    """

    problem: Annotated[Component, Use(problems.CATALOGUE, supplied=1)]
    learner: Annotated[Component, Use(prediction.CATALOGUE, supplied=1)]
    same_problem: bool = False
    tune: list[Positive] = Field(default=[], max_length=100)
    tuning_walks: int = Field(default=3, ge=1, le=100)

    @model_validator(mode="after")
    def _has_a_problem(self) -> Self:
        if not isinstance(self.problem(np.random.default_rng(0)), Problem):
            raise InputError(f"{self.problem.name} must return a lspibench.exact.problems.Problem.")
        for name in ("basis", "discount", "target") if self.learner.built_in else ():
            if self.learner.settings[name] is not None:
                raise InputError(f"learner.{name}: The problem has its own {name}.")
        return self

    def run(self, cell: Cell) -> Outcome:
        source = replace(cell, seed=0) if self.same_problem else cell
        problem = self.problem(np.random.default_rng(source.stream(Purpose.PROBLEM)))

        def samples(index: int) -> Walk:
            key = ("walk", self.problem, self.same_problem, index)
            if key not in cell.scratch:
                cell.scratch[key] = walk(problem, cell.size, cell.stream(Purpose.SAMPLING, index))
            return cell.scratch[key]

        def miss(step: float) -> float:
            walks = map(samples, range(1, self.tuning_walks + 1))
            return sum(_distance(problem, self.learner(each, step=step)) for each in walks)

        tuned = {}
        if self.tune and "step" in self.learner.settings:
            tuned["step"] = min(self.tune, key=miss)
        estimate = self.learner(samples(0), **tuned)
        distance = _distance(problem, estimate)
        row = {
            **problem.errors(estimate.weights),
            "distance": distance,
            **tuned,
            "limit": _LIMITS[estimate.objective].format(lam=estimate.lam),
            "diverged": int(estimate.status == "diverged"),
            "status": estimate.status,
        }
        return Outcome([row], arrays={"weights": estimate.weights})

    def metrics(self) -> dict[str, Metric]:
        return {
            "size": Metric("Samples"),
            "rmse": Metric("Value error (RMSE)", NON_NEGATIVE, "lower"),
            "rmsbe": Metric("Bellman residual (RMSBE)", NON_NEGATIVE, "lower"),
            "rmspbe": Metric("Projected residual (RMSPBE)", NON_NEGATIVE, "lower"),
            "distance": Metric("Relative distance to own limit", NON_NEGATIVE, "lower"),
            "step": Metric("Tuned step size", NON_NEGATIVE),
            "diverged": Metric("Share of runs that diverged", (0, 1), "lower"),
        }

    def check(self, size: int) -> None:
        check_steps(size)

    def memory(self, size: int) -> int:
        walks = 1 + self.tuning_walks if self.tune else 1
        return 100 * size * walks

    def plugins(self) -> object:
        return [part.function for part in (self.problem, self.learner) if not part.built_in]

    def warm(self) -> None:
        self.run(Cell(0, 10, 0))


def _distance(problem: Problem, estimate: Estimate) -> float:
    """How far the values are from their method's limit, as a share of how far they started."""
    if not isinstance(estimate, Estimate):
        raise InputError("A learner must return a lspibench.learners.prediction.Estimate.")
    limit = problem.limit(estimate.objective, estimate.lam)
    left, whole = (
        problem.norm(problem.features @ (weights - limit))
        for weights in (estimate.weights, problem.first_weights)
    )
    return left / whole if whole else left

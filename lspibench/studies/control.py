"""The control experiment: collect samples, learn a policy, and score it."""

import inspect
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import model_validator

from .. import bases, domains, learners
from ..common import limits
from ..common.arguments import Count, Share, Whole
from ..common.errors import InputError, nearest
from ..common.streams import Purpose
from ..core.basis import Basis
from ..core.domain import Simulator
from ..core.environment import Environment
from ..core.metrics import Metric
from ..core.policy import Policy, learn
from ..core.samples import Samples
from ..plugins.components import Component, Use
from ..plugins.fingerprint import fingerprint
from ..simulate.episodes import check_samples
from ..simulate.evaluation import check_evaluation, evaluate
from . import diagnostics
from .sources import Sampling
from .study import Cell, Outcome, Row, Study, Table


class Evaluation(Table):
    """`discount` is for the exact and held-out scores. By default it is the learner's."""

    rollouts: Count = 100
    horizon: Count | None = None
    discount: Share | None = None


class Trace(Table):
    """The one cell whose every iteration is recorded: values, and the path of some `variables`."""

    size: Count
    seed: Whole = 0
    variables: list[str] = []  # noqa: RUF012 (pydantic copies it)


class Control(Study):
    domain: Annotated[Component, Use(domains.CATALOGUE)] | None = None
    basis: Annotated[Component, Use(bases.CATALOGUE)]
    learner: Annotated[Component, Use(learners.CATALOGUE, supplied=2, filled=("seed",))]
    sampling: Sampling = Sampling()
    evaluation: Evaluation = Evaluation()
    trace: Trace | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        """Try the parts together in plain Python, and fill in what defaults to the domain's."""
        domain, basis = self._build()
        sampling, logged = self.sampling.bind(domain, basis), self.sampling.logged
        basis.blocks(domain.n_actions if domain else logged.n_actions)
        basis.check(domain.examples[0] if domain else tuple(logged.states[0].tolist()))
        if fingerprint(self.plugins()) != fingerprint(self.plugins()):
            raise InputError(
                "The domain or the basis comes out differently each time that it is made, so the "
                "cells would not share one problem. Inside its function, draw from "
                "np.random.default_rng(seed)."
            )
        given, learner = self.evaluation, self.learner.settings
        filled: dict[str, Any] = {
            "horizon": given.horizon or (domain.horizon if domain else None),
            "discount": learner.get("discount") if given.discount is None else given.discount,
        }
        check_evaluation(given.rollouts, filled["horizon"] or 1)
        if not domain and filled["discount"] is None:
            raise InputError("A log with no domain needs evaluation.discount.")
        for name in self.trace.variables if self.trace else ():
            if name not in (names := domain.state_names if domain else ()):
                raise InputError(f"trace.variables: no state '{name}'. {nearest(name, names)}")
        vars(self).update(sampling=sampling, evaluation=given.model_copy(update=filled))
        return self

    def run(self, cell: Cell) -> Outcome:
        domain, basis = self._build()
        samples = self._samples(domain, cell)
        policy = self._learn(samples, basis, cell)
        row: dict[str, Any] = {}
        rollouts, horizon, discount = dict(self.evaluation).values()
        noise = cell.stream(Purpose.EVALUATION)
        if domain:
            row |= evaluate(domain, policy, rollouts, horizon, noise).means()
        else:
            used = self.sampling.chosen(cell)
            row |= diagnostics.against_log(self.sampling.logged, used, policy, discount)
        if self._is_exact(domain):
            row |= diagnostics.against_model(domain.model, policy, discount)
        row |= {
            "iterations": len(policy.history),
            "status": policy.status or "unreported",
            "converged": int(policy.status == "converged"),
            "rank": np.nan if policy.rank is None else policy.rank,
            "samples": len(samples),
            "episode_length": len(samples) / int(samples.episode_index().max() + 1),
        }
        tables: dict[str, list[Row]] = {}
        if self.trace and (self.trace.size, self.trace.seed) == (cell.size, cell.seed):
            if self._is_exact(domain):
                tables["values"] = [
                    *diagnostics.values_by_iteration(domain.model, policy, discount)
                ]
            if variables := self.trace.variables:
                paths = diagnostics.paths_by_iteration(domain, policy, variables, horizon, noise)
                tables["paths"] = [*paths]
        return Outcome([row], tables, {"weights": policy.weights})

    def export(self, cell: Cell, arrays: Mapping[str, np.ndarray]) -> tuple[Policy, Samples]:
        """A cell's policy and samples. The fit is repeated for its basis and history."""
        domain, basis = self._build()
        samples = self._samples(domain, cell)
        return replace(self._learn(samples, basis, cell), weights=arrays["weights"]), samples

    def metrics(self) -> dict[str, Metric]:
        domain, horizon = self._build()[0], self.evaluation.horizon or 1
        scores = diagnostics.HELD_OUT
        if domain:
            better: Any = {True: "higher", False: "lower", None: None}[domain.longer_is_better]
            returns = domain.return_bounds(horizon) if domain.return_bounds else None
            scores = {
                "steps": Metric("Steps per rollout", (0, horizon), better),
                "return": Metric("Return (sum of rewards)", returns, "higher"),
                **{name: measure.metric for name, measure in domain.measures.items()},
            }
        one_step = self.sampling.unit == "steps" or self.sampling.horizon == 1
        metrics = {
            "size": Metric("Training samples" if one_step else "Training episodes"),
            **scores,
            **(diagnostics.model_metrics(domain.model) if self._is_exact(domain) else {}),
            "iterations": Metric("Iterations"),
            "converged": Metric("Share of fits that converged", (0, 1)),
            "rank": Metric("Rank of A"),
            "samples": Metric("Samples"),
            "episode_length": Metric("Steps per sampled episode"),
        }
        if self.trace:
            names = "iteration", "step", "state", "action", "chosen", *self.trace.variables
            metrics = metrics | {name: Metric(name) for name in names} | {"value": Metric("Q")}
        return metrics

    def check(self, size: int) -> None:
        most, domain = self.sampling.most(size), self._build()[0]
        if domain and domain.continuing:  # Elsewhere episodes may end far short of their limit.
            check_samples(most)

    def memory(self, size: int) -> int:
        domain, basis = self._build()
        logged = self.sampling.logged
        n_actions = domain.n_actions if domain else logged.n_actions
        dimension = len(domain.state_names) if domain else logged.states.shape[1]
        samples = min(self.sampling.most(size), limits.SAMPLES)
        weights = basis.blocks(n_actions) * basis.size
        return 8 * (samples * (4 * dimension + 8 + basis.size) + 8 * weights**2)

    def plugins(self) -> object:
        """What the factories built, which covers any file that they read."""
        domain, basis = self._build()
        code = (domain.make, domain.classes) if isinstance(domain, Environment) else domain
        return code, basis, self.sampling.contents

    def warm(self) -> None:
        domain, basis = self._build()
        samples = self._samples(domain, Cell(0, 1, 0))
        policy = Policy(basis, np.zeros((basis.blocks(samples.n_actions), basis.size)))
        if domain:
            evaluate(domain, policy, 1, 1)
        if self.learner.built_in and policy.weights.size <= 1000:  # A larger solve takes long.
            self._learn(samples, basis, Cell(0, 1, 0))

    def _build(self) -> tuple[Any, Basis]:
        domain = self.domain() if self.domain else None
        if self.domain and not isinstance(domain, Simulator):
            raise InputError(f"{self.domain.name} must return an lb.Domain, not {domain!r:.60}.")
        bounds = domain.bounds if domain else None
        if bounds is None and (logged := self.sampling.logged) is not None:
            bounds = logged.bounds()
        return domain, bases.build(self.basis.function, self.basis.settings, bounds)

    def _is_exact(self, domain: Any) -> bool:
        discount = self.evaluation.discount
        return bool(domain and domain.model) and discount is not None and discount < 1

    def _samples(self, domain: Any, cell: Cell) -> Samples:
        key = self.domain, self.sampling.model_dump_json()
        if cell.scratch.get("source") != key:  # Only the last set is kept, to bound the memory.
            cell.scratch.update(samples=self.sampling.draw(domain, cell), source=key)
        return cell.scratch["samples"]

    def _learn(self, samples: Samples, basis: Basis, cell: Cell) -> Policy:
        learner, more = self.learner, {}
        takes_seed = "seed" in inspect.signature(learner.function).parameters
        if takes_seed and learner.settings.get("seed") is None:
            more["seed"] = int(cell.stream(Purpose.LEARNING).generate_state(1)[0])
        # A plug-in gets a copy, because the next series learns from the same samples.
        own = samples if learner.built_in else deepcopy(samples)
        return learn(learner, learner.name, own, basis, **more)

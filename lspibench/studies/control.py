"""The control experiment: collect samples, learn a policy, and score it. Or score a baseline."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import PrivateAttr, ValidationInfo, field_validator, model_validator

from .. import bases, domains
from ..bases.basis import Basis
from ..common.arguments import Share
from ..common.errors import InputError
from ..common.streams import Purpose
from ..core.metrics import NON_NEGATIVE, Metric
from ..core.samples import Samples
from ..core.simulator import Environment, Simulator
from ..domains.domain import Domain
from ..jit import Memo
from ..kernels.forms import in_first_form
from ..learners.growing import each_round
from ..learners.traits import traits
from ..plugins.components import Component, Use, keywords
from ..plugins.fingerprint import fingerprint
from ..policies.policy import FitRecord, Policy
from ..simulate.columns import check_samples
from . import artefacts, diagnostics, memory, policies
from .scoring import Evaluation
from .sources import Sampling, in_round
from .study import Cell, Outcome, Row, Study
from .trace import Trace

_FIRST = Cell(0, 1, 0)
_QUICK_WEIGHTS = 1000  # A fit of more weights takes too long to be run just to compile it.
_FIT_METRICS = {
    "iterations": Metric("Iterations", NON_NEGATIVE),
    "converged": Metric("Share of fits that converged", (0, 1)),
    "rank": Metric("Rank of A", NON_NEGATIVE),
    "samples": Metric("Samples", NON_NEGATIVE),
    "episode_length": Metric("Steps per sampled episode", NON_NEGATIVE),
}
_ROUND_METRICS = {
    "round": Metric("Round"),
    "collected": Metric("Samples collected so far", NON_NEGATIVE),
}
# A learner that iterates by itself may say so in these columns.
_LEARNER_MAY_SET = {"iterations", "status", "converged", "rank"}


class Trained(NamedTuple):
    """A cell's policy and what it was made from. A baseline has no samples."""

    domain: Any
    basis: Basis | None
    samples: Samples | None
    policy: Any
    columns: Row
    seconds: float | None = None


class _Drawn(NamedTuple):
    """A seed's samples from one source, by size. The smaller sets are views of the largest."""

    source: object
    sets: dict[int, Samples]
    checksums: dict[int, dict[str, np.ndarray]]

    def holds(self, source: object, size: int, nested: bool) -> bool:
        return self.source == source and (size in self.sets or (nested and size < max(self.sets)))


class Control(Study):
    """A `learner`'s policy, or a given `policy`, scored on a domain."""

    displaces: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "policy": ("learner", "trace", "tune"),
        "learner": ("policy",),
    }

    domain: Annotated[Component, Use(domains.CATALOGUE)] | None = None
    basis: (
        Annotated[Component, Use(bases.CATALOGUE, filled=("bounds", "samples", "seed"))] | None
    ) = None
    discount: Share | None = None
    learner: policies.Learner | None = None
    policy: policies.GivenPolicy | None = None
    sampling: Sampling = Sampling()
    evaluation: Evaluation = Evaluation()
    trace: Trace | None = None

    _baseline: Component | None = PrivateAttr(None)
    _shares_sizes: bool = PrivateAttr(False)
    _scores_together: bool = PrivateAttr(False)
    _parts: Memo = PrivateAttr(default_factory=Memo)

    @field_validator("learner", mode="wrap")
    @classmethod
    def _discounted(cls, table: Any, validated: Callable[[Any], Any], info: ValidationInfo) -> Any:
        learner = validated(table)
        if learner is None or (isinstance(table, Mapping) and "discount" in table):
            return learner
        return policies.with_discount(learner, info.data.get("discount"))

    @model_validator(mode="after")
    def _complete(self, info: ValidationInfo) -> Self:
        """Try the parts together in plain Python, and fill in what defaults to the domain's."""
        if (self.learner is None) == (self.policy is None):
            raise InputError("Name either a 'learner', or a 'policy' as a baseline.")
        domain, basis = self.build()
        if self.policy is not None:
            if domain is None:
                raise InputError("A baseline needs a 'domain' to be scored on.")
            folder = Path((info.context or {}).get("folder", "."))
            self._baseline = policies.prepare(self.policy, folder, basis)
            policies.make(self._baseline, domain, _FIRST)
        # A baseline draws no samples, but its sizes are labelled as those of the other series.
        vars(self)["sampling"] = self.sampling.bind(domain, basis)
        if self.learner:
            self._check_learner(domain, basis)
        if fingerprint(self.plugins()) != fingerprint(self.plugins()):
            raise InputError(
                "The domain or the basis comes out differently each time that it is made, so the "
                "cells would not share one problem. Inside its function, draw from "
                "np.random.default_rng(seed)."
            )
        vars(self)["evaluation"] = self.evaluation.bind(domain)
        if not domain and self._discount is None:
            raise InputError("A log with no domain needs evaluation.discount.")
        if self.trace:
            self.trace.check(domain)
        # A learner of the user's might change a policy that it has returned, and a library's
        # features may depend, in their last bits, on the other states of a batch.
        learner = self.learner
        if learner and learner.built_in and basis and not basis.batched and self._is_nested(domain):
            is_idle = self.evaluation.leaves_lanes_idle(domain, basis)
            self._scores_together = is_idle and not self.sampling.rounds
            self._shares_sizes = self._scores_together or bool(traits(learner.function).on_prefixes)
        return self

    @property
    def row_keys(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("round",) if self.sampling.rounds else ()

    def run(self, cell: Cell) -> Outcome:
        return self._outcome(self.fit(cell), cell)

    @property
    def shares_sizes(self) -> bool:
        return self._shares_sizes

    def run_sizes(self, cells: Sequence[Cell]) -> Iterator[Outcome]:
        if not self.shares_sizes:
            yield from map(self.run, cells)
            return
        fits: list[Trained] = []
        try:
            for fit in self._fits(cells):
                fits.append(fit)
        except Exception:
            if not fits:  # Otherwise it is raised in its own cell's turn, by the last line.
                raise
        means: Sequence[Any] = [None] * len(fits)
        if self._scores_together:
            with suppress(InputError):  # Scored one by one, the policy at fault raises it.
                learnt = [fit.policy for fit in fits]
                means = self.evaluation.means(fits[0].domain, learnt, _noise(cells[0]))
        yield from map(self._outcome, fits, cells, means)
        if rest := cells[len(fits) :]:
            yield from self.run_sizes(rest)

    def _fits(self, cells: Sequence[Cell]) -> Iterator[Trained]:
        """The fits of one seed's sizes, with one domain and one basis between them."""
        assert self.learner is not None
        (domain, basis), on_prefixes = self.build(), traits(self.learner.function).on_prefixes
        if not on_prefixes:
            return (self._fit(domain, basis, cell) for cell in cells)
        sets = [self.samples(domain, cell) for cell in cells]
        start = time.process_time()
        learnt = on_prefixes(sets, basis, **self.learner.settings)
        seconds = time.process_time() - start  # The smaller sizes add little to the largest.
        return (Trained(domain, basis, *fit, {}, seconds) for fit in zip(sets, learnt, strict=True))

    def _outcome(self, fit: Trained, cell: Cell, means: Row | None = None) -> Outcome:
        if fit.samples is None:
            # A baseline is scored once. Its row is repeated for each round of a growing batch.
            row = self.score(fit.domain, fit.policy, cell)
            rounds = [{"round": n + 1} | row for n in range(self.sampling.rounds or 0)]
            return Outcome(rounds or [row], arrays=artefacts.of_policy(fit.policy, fit.basis))
        if self.sampling.rounds:
            return self._run_rounds(fit, cell)
        checksums = cell.scratch["drawn"].checksums
        if cell.size not in checksums:
            checksums[cell.size] = artefacts.of_samples(fit.samples)
        arrays = artefacts.of_policy(fit.policy, fit.basis) | checksums[cell.size]
        row = self._row(fit, cell, {}, means)
        return Outcome([row], self._traced(fit, cell), arrays, fit.seconds)

    def fit(self, cell: Cell) -> Trained:
        """The cell's policy. In a growing batch it is that of the first round."""
        return self._fit(*self.build(), cell)

    def _fit(self, domain: Any, basis: Basis | None, cell: Cell) -> Trained:
        if self._baseline:
            return Trained(domain, basis, None, policies.make(self._baseline, domain, cell), {})
        assert self.learner is not None
        samples, behaviour = self.samples(domain, cell), None
        if self.sampling.rounds and policies.takes_previous(self.learner):
            behaviour = self.sampling.first_policy(domain, cell)
        basis = basis or self._basis_from(samples, domain, cell)
        learnt = policies.learn(self.learner, samples, basis, cell, behaviour)
        return Trained(domain, basis, samples, *learnt)

    def rounds(self, fit: Trained, cell: Cell) -> Iterator[tuple[Trained, Cell, int]]:
        """The fit of each round from the first on, its cell, and how many samples were drawn."""
        domain, basis, first, *_ = fit
        learner, sampling = self.learner, self.sampling
        if learner is None or first is None:
            yield fit, cell, 0
            return

        def draw(number: int, last: Trained) -> Samples:
            return sampling.draw(domain, in_round(cell, number), last.policy)

        def learn(number: int, samples: Samples, last: Trained) -> Trained:
            if number == 1:
                return fit
            later = in_round(cell, number)
            own = self._basis_from(samples, domain, later) or basis
            learnt = policies.learn(learner, samples, own, later, last.policy)
            return Trained(domain, own, samples, *learnt)

        for each in each_round(first, fit, sampling.rounds or 1, sampling.keep, draw, learn):
            yield each.policy, in_round(cell, each.number), each.collected

    def score(self, domain: Any, policy: Any, cell: Cell, means: Row | None = None) -> Any:
        """A policy's columns. `means` are those of its rollouts, if they have been run already."""
        if not domain:
            used = self.sampling.chosen(cell)
            return {**diagnostics.against_log(self.sampling.logged, used, policy, self._discount)}
        row = dict(means or self.evaluation.means(domain, [policy], _noise(cell))[0])
        if self._is_exact(domain):
            row.update(diagnostics.against_model(domain.model, policy, self._discount, domain.form))
        return row

    def samples(self, domain: Any, cell: Cell) -> Samples:
        source, scratch = (self.domain, self.sampling.source), cell.scratch
        if not scratch or not scratch["drawn"].holds(source, cell.size, self._is_nested(domain)):
            scratch.clear()  # Only one set is kept, to bound the memory.
            scratch["drawn"] = _Drawn(source, {cell.size: self.sampling.draw(domain, cell)}, {})
        sets: dict[int, Samples] = scratch["drawn"].sets
        if cell.size not in sets:
            sets[cell.size] = self.sampling.prefix(sets[max(sets)], cell.size)
        return sets[cell.size]

    def build(self) -> tuple[Any, Basis | None]:
        """The domain and the basis, each if there is one. A basis of samples is left to a cell."""
        # Built-in parts depend on their settings alone, so the cells share them and their kernels.
        # A plug-in's factory is called for each cell, since it may read files.
        parts = self.domain, self.basis
        if self.sampling.logged is None and all(part.built_in for part in parts if part):
            return self._parts.get(parts, None, self._build)
        return self._build()

    def _build(self) -> tuple[Any, Basis | None]:
        domain = self.domain() if self.domain else None
        if self.domain and not isinstance(domain, Simulator):
            raise InputError(f"{self.domain.name} must return an lb.Domain, not {domain!r:.60}.")
        if self.basis is None or self._takes_samples:
            return domain, None
        return domain, self._make_basis(domain)

    @property
    def _takes_samples(self) -> bool:
        """Whether the basis is made from each cell's samples, as one with learnt centres is."""
        return self.basis is not None and "samples" in policies.filled(
            self.basis, _FIRST, samples=()
        )

    def _basis_from(self, samples: Samples, domain: Any, cell: Cell) -> Basis | None:
        if self.basis is None or not self._takes_samples:
            return None
        # A copy, because the learner and the next series use the same samples.
        given = policies.filled(self.basis, cell, samples=deepcopy(samples))
        return self._make_basis(domain, **given)

    def _make_basis(self, domain: Any, **given: Any) -> Basis:
        assert self.basis is not None
        settings = {**self.basis.settings, **given}
        if "seed" in keywords(self.basis.function).keys() - settings:
            raise InputError(f"{self.basis.name} needs the setting 'seed'.")
        bounds = domain.bounds if domain else None
        if bounds is None and (logged := self.sampling.logged) is not None:
            bounds = logged.bounds()
        basis = bases.build(self.basis.function, settings, bounds)
        return basis.taking(domain.form if domain else None)

    def metrics(self) -> dict[str, Metric]:
        domain = self.build()[0]
        one_step = self.sampling.unit == "steps" or self.sampling.horizon == 1
        metrics = {"size": Metric("Training samples" if one_step else "Training episodes")}
        metrics |= self.evaluation.metrics(domain) if domain else diagnostics.HELD_OUT
        if self._is_exact(domain):
            metrics |= diagnostics.model_metrics(domain.model)
        if self.learner:
            metrics |= _FIT_METRICS | policies.declared_columns(self.learner)
        if self.sampling.rounds:
            metrics |= _ROUND_METRICS
        if self.trace:
            metrics |= self.trace.metrics()
        return metrics

    def criterion(self) -> str | None:
        if self.domain is None:
            return None  # What a log alone says of a policy is a poor guide, so it is no default.
        return "return" if self.evaluation.discount is None else "discounted"

    def judged(self, rows: Sequence[Row]) -> Sequence[Row]:
        return rows[-1:]  # The last round.

    def check(self, size: int) -> None:
        if self.learner:
            most, domain = self.sampling.most(size), self.build()[0]
            if domain and domain.continuing:  # Only then is every episode as long as its limit.
                check_samples(most)

    def memory(self, size: int) -> int:
        if self.learner is None:
            return 0
        return memory.of_cell(*self.build(), self.learner, self.sampling, size)

    def plugins(self) -> object:
        """The objects that identify a cell's code. Any file that a factory read shows in them."""
        domain, basis = self.build()
        code = (domain.make, domain.classes) if isinstance(domain, Environment) else domain
        given = self._baseline and self._baseline.function
        return (
            code,
            basis,
            self.sampling.contents,
            given,
            self.learner and policies.extra(self.learner),
        )

    def scored_parts(self) -> tuple[Any, Any]:
        """The domain, and the baseline's policy or else the basis."""
        domain, basis = self.build()
        return domain, policies.make(self._baseline, domain, _FIRST) if self._baseline else basis

    def warm(self) -> None:
        domain, basis = self.build()
        policy = None
        if self._baseline:
            policy = policies.make(self._baseline, domain, _FIRST)
        elif self.learner:
            samples = self.samples(domain, Cell(0, 1, 0))
            if basis and policies.takes_basis(self.learner.function, self.learner.settings):
                policy = Policy(basis, np.zeros((basis.blocks(samples.n_actions), basis.size)))
            if policy and self.learner.built_in and policy.weights.size <= _QUICK_WEIGHTS:
                policies.learn(self.learner, samples, basis, _FIRST)  # To compile its kernels.
            if policy and self.sampling.rounds:
                self.sampling.draw(domain, _FIRST, policy)
        if isinstance(domain, Domain) and policy is not None:
            self.evaluation.warm(domain, [policy] * (2 if self._scores_together else 1))

    @property
    def _discount(self) -> Any:
        if self.evaluation.discount is not None:
            return self.evaluation.discount
        return (
            self.learner.settings.get("discount", self.discount) if self.learner else self.discount
        )

    def _run_rounds(self, first: Trained, cell: Cell) -> Outcome:
        """A row for each round. The policy that is stored, or traced, is the last one."""
        rows: list[Row] = []
        for fit, in_its_round, collected in self.rounds(first, cell):
            progress = {"round": len(rows) + 1, "collected": collected}
            rows.append(self._row(fit, in_its_round, progress))
        assert fit.samples is not None
        arrays = artefacts.of_policy(fit.policy, fit.basis) | artefacts.of_samples(fit.samples)
        return Outcome(rows, self._traced(fit, cell), arrays, fit.seconds)

    def _row(self, fit: Trained, cell: Cell, progress: Row, means: Row | None = None) -> Row:
        assert fit.samples is not None
        row = self.score(fit.domain, fit.policy, cell, means)
        row |= _fit_columns(fit.policy, len(fit.samples), self.sampling.count_episodes(fit.samples))
        taken = {"series", "size", "seed", *row, *progress} - _LEARNER_MAY_SET
        if clashes := sorted(taken & set(fit.columns)):
            raise InputError(f"The learner reports '{clashes[0]}', but that column is taken.")
        return {**row, **progress, **fit.columns}

    def _is_nested(self, domain: Any) -> bool:
        # A Gymnasium environment may keep state between episodes, so its sets are drawn apart.
        return self.sampling.is_nested and not isinstance(domain, Environment)

    def _is_exact(self, domain: Any) -> bool:
        return bool(domain and domain.model) and self._discount is not None and self._discount < 1

    def _check_learner(self, domain: Any, basis: Basis | None) -> None:
        assert self.learner is not None
        if basis is None:
            needed = self.learner.built_in and traits(self.learner.function).needs_basis
            if needed and self.basis is None:
                raise InputError(f"basis: Missing. {self.learner.name} needs one.")
            return
        source = domain or self.sampling.logged
        basis.blocks(source.n_actions)
        states = np.array(domain.examples[:1]) if domain else source.states[:1]
        basis.check_dimension(states.shape[1])
        action = 0 if domain else source.actions[0]
        if isinstance(domain, Domain):
            action = domain.legal_flags(domain.examples[0]).argmax()
        if form := basis.form or source.form:
            basis.in_python(states[0], action, form)
        else:
            in_first_form(lambda guess: basis.in_python(states[0], action, guess), states)

    def _traced(self, fit: Trained, cell: Cell) -> dict[str, list[Row]]:
        if not self.trace or (self.trace.size, self.trace.seed) != (cell.size, cell.seed):
            return {}
        discount = self._discount if self._is_exact(fit.domain) else None
        horizon = self.evaluation.horizon
        return self.trace.tables(fit.domain, fit.policy, discount, horizon, _noise(cell))


def _noise(cell: Cell) -> np.random.SeedSequence:
    return cell.stream(Purpose.EVALUATION)


def _fit_columns(policy: Any, samples: int, episodes: int) -> dict[str, Any]:
    record = policy if isinstance(policy, FitRecord) else FitRecord()
    return {
        "iterations": record.iterations or 0,
        "status": record.status or "unreported",
        "converged": int(record.status == "converged"),
        "rank": np.nan if record.rank is None else record.rank,
        "samples": samples,
        "episode_length": samples / episodes,
    }

"""Trying a study's settings on seeds that no reported cell has."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Self

from pydantic import SerializeAsAny

from ..core.metrics import Metric
from .study import Cell, Outcome, Study

FIRST_SEED = 10**9  # Far past the seeds that the limit on cells lets a suite report.


class Trial(Study):
    """`study` on the tuning seeds. Only the rows that judge its settings are kept."""

    study: SerializeAsAny[Study]

    @classmethod
    def of(cls, study: Study) -> Self:
        # Validation would check the study again, without the suite's folder.
        return cls.model_construct(study=study)

    def run(self, cell: Cell) -> Outcome:
        return next(self.run_sizes([cell]))

    def run_sizes(self, cells: Sequence[Cell]) -> Iterator[Outcome]:
        moved = [replace(cell, seed=FIRST_SEED + cell.seed) for cell in cells]
        return (Outcome(self.study.judged(each.rows)) for each in self.study.run_sizes(moved))

    @property
    def shares_sizes(self) -> bool:
        return self.study.shares_sizes

    def metrics(self) -> dict[str, Metric]:
        return self.study.metrics()

    def memory(self, size: int) -> int:
        return self.study.memory(size)

    def plugins(self) -> object:
        return self.study.plugins()

    def warm(self) -> None:
        self.study.warm()

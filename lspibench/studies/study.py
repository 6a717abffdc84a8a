"""What the runner knows of an experiment: its settings, and how to compute one cell."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from pydantic import BaseModel, ConfigDict

from ..common.streams import Purpose, stream
from ..core.metrics import Metric

Row = Mapping[str, float | int | str]


@dataclass(frozen=True)
class Cell:
    """One point of the seeds x sizes grid.

    `scratch` is common to the cells of a seed that a worker computes one after another, so that
    they can collect their samples once. A result must not depend on what it holds.
    """

    root: int
    size: int
    seed: int
    scratch: dict[Any, Any] = field(default_factory=dict, compare=False)

    def stream(self, purpose: Purpose, *identity: int) -> np.random.SeedSequence:
        """Randomness that every curve and size of this seed has in common."""
        return stream(self.root, self.seed, purpose, *identity)


@dataclass(frozen=True)
class Outcome:
    """A cell's rows of results.csv, its rows of tables/NAME.csv, and arrays kept in the store.

    `fit_seconds` is the CPU time of its learner. It varies from run to run, so no row holds it.
    """

    rows: Sequence[Row]
    tables: Mapping[str, Sequence[Row]] = field(default_factory=dict)
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    fit_seconds: float | None = None


class Table(BaseModel):
    """A table of a suite. Unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Study(Table):
    """The settings of one curve. A subclass is a kind of experiment, with its keys as fields."""

    size_column: ClassVar[str] = "size"
    # Columns that tell apart the rows of one cell, if it has several.
    row_keys: ClassVar[tuple[str, ...]] = ()
    # A series that has one of these keys itself takes none of the keys listed for it from outside.
    displaces: ClassVar[Mapping[str, tuple[str, ...]]] = {}

    @abstractmethod
    def run(self, cell: Cell) -> Outcome:
        """Compute a cell, as a pure function of the settings and the cell."""

    @abstractmethod
    def metrics(self) -> dict[str, Metric]:
        """The numeric columns of results and tables, the size and row keys among them."""

    @property
    def shares_sizes(self) -> bool:
        """Whether `run_sizes` is faster than `run` for each cell."""
        return False

    def run_sizes(self, cells: Sequence[Cell]) -> Iterator[Outcome]:
        """What `run` gives for each of these cells of one seed. The largest comes first."""
        return map(self.run, cells)

    def criterion(self) -> str | None:
        """The metric by which settings are tuned, where a suite names none."""
        return None

    def judged(self, rows: Sequence[Row]) -> Sequence[Row]:
        """The rows of a cell whose mean is its score in tuning."""
        return rows

    def check(self, size: int) -> None:
        """Raise `InputError` if cells of this size cannot run. It compiles nothing."""

    def memory(self, size: int) -> int:
        """Roughly how many bytes a cell of this size needs."""
        return 0

    def plugins(self) -> object:
        """What a result depends on besides the settings and this package, to be fingerprinted."""
        return None

    def warm(self) -> None:
        """Compile the kernels, so that the workers find them in the cache."""

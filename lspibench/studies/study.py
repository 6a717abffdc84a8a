"""What the runner knows of an experiment: its settings, and how to compute one cell."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from pydantic import BaseModel, ConfigDict

from ..common.errors import InputError
from ..common.streams import Purpose, stream
from ..core.metrics import Metric

Row = Mapping[str, float | int | str]


@dataclass(frozen=True)
class Cell:
    """One size and one seed of a curve.

    Parameters
    ----------
    root
        The suite's root `seed`.
    size
        One of the suite's sizes. The study says what it counts.
    seed
        The seed's number, from 0. Draw random numbers from `stream`, which also follows the root.
    scratch
        A cache for the cells of one seed that a worker computes in a row, so that they can share
        their samples. A result must not depend on what it holds.
    """

    root: int
    size: int
    seed: int
    scratch: dict[Any, Any] = field(default_factory=dict, compare=False)

    def stream(self, purpose: Purpose, *identity: int) -> np.random.SeedSequence:
        """A seed for `collect`, `evaluate` or NumPy, the same for every curve and size.

        Parameters
        ----------
        purpose
            What the numbers are for. Each purpose has an independent stream.
        identity
            Whole numbers that name further independent streams for that purpose.
        """
        return stream(self.root, self.seed, purpose, *identity)


@dataclass(frozen=True)
class Outcome:
    """The result of one cell.

    Parameters
    ----------
    rows
        Its rows of results.csv, each a dict of numbers and text by column.
    tables
        Its rows of each file tables/NAME.csv, by name.
    arrays
        Arrays to keep in the store, such as a policy's weights.
    fit_seconds
        The CPU time of its learner. It varies from run to run, so no row holds it.
    """

    rows: Sequence[Row]
    tables: Mapping[str, Sequence[Row]] = field(default_factory=dict)
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    fit_seconds: float | None = None

    def __post_init__(self) -> None:
        for rows in (self.rows, *self.tables.values()):
            if not isinstance(rows, list | tuple) or not all(isinstance(r, dict) for r in rows):
                raise InputError(f"An Outcome's rows must be a list of dicts, not {rows!r:.60}.")


class Table(BaseModel):
    """A table of a suite. Unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Study(Table):
    """A kind of experiment. The fields of a subclass are its keys in a suite."""

    size_column: ClassVar[str] = "size"
    # Columns that tell apart the rows of one cell, if it has several.
    row_keys: ClassVar[tuple[str, ...]] = ()
    # If a series sets one of these keys, it does not inherit the listed ones from the suite. For
    # example, a series with a `policy` does not inherit the suite's `learner`.
    displaces: ClassVar[Mapping[str, tuple[str, ...]]] = {}

    @abstractmethod
    def run(self, cell: Cell) -> Outcome:
        """Compute the `cell`, as a pure function of the settings and of the cell."""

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
        """Raise `InputError` if cells of this `size` cannot run. It compiles nothing."""

    def memory(self, size: int) -> int:
        """Roughly how many bytes a cell of this `size` needs."""
        return 0

    def plugins(self) -> object:
        """What a result depends on besides the settings and this package, to be fingerprinted."""
        return None

    def warm(self) -> None:
        """Compile the kernels, so that the workers find them in the cache."""

"""Where the episodes of some samples begin and end, and whether they end after a fixed time."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..core.samples import Samples

# The end is fixed if the rate at which episodes ended one step earlier would end all the longest
# ones at once with less than this chance.
_COINCIDENCE = 1e-4
STEP = "steps_taken"  # The name of the variable that `with_step` adds.


class Clock(NamedTuple):
    """The state `variable` that tells the stage, and its value at each of the `stages`."""

    variable: int
    stages: list[float]


class Episodes:
    """The episodes of `samples`, in which each episode's rows must be together.

    Attributes
    ----------
    continues : for each row, whether it takes up where the row before it ended
    firsts, sizes : each episode's first row, and its number of rows
    unbroken : each episode's number of rows before its first gap
    """

    def __init__(self, samples: Samples) -> None:
        self.samples, self.continues = samples, samples.continues()
        self.firsts = runs = np.flatnonzero(~self.continues)
        self.sizes = self.unbroken = np.diff(runs, append=len(samples))
        if samples.episodes is not None:
            opens = np.diff(samples.episodes[runs], prepend=-1) != 0
            self.firsts, self.unbroken = runs[opens], self.unbroken[opens]
            self.sizes = np.diff(self.firsts, append=len(samples))

    @cached_property
    def steps(self) -> np.ndarray:
        """Each row's position in its episode, from 0."""
        return np.arange(len(self.samples)) - self.firsts.repeat(self.sizes)

    @cached_property
    def terminated(self) -> np.ndarray:
        """For each episode, whether its unbroken part ends in a terminal state."""
        return self.samples.terminated[self.firsts + self.unbroken - 1]

    @cached_property
    def fixed_length(self) -> int | None:
        """The number of steps after which every episode that lasts so long ends, if any."""
        if self.samples.terminated.all():
            return 1
        sizes, length = self.sizes, int(self.sizes.max())
        if (self.unbroken < sizes).any() or not self.terminated[sizes == length].all():
            return None
        longest, earlier = np.count_nonzero(sizes == length), sizes == length - 1
        ended, reached = np.count_nonzero(earlier & self.terminated), np.count_nonzero(earlier)
        rate = (ended + 1) / (reached + longest + 2)  # Laplace's rule of succession.
        return length if rate**longest < _COINCIDENCE else None

    @cached_property
    def clock(self) -> Clock | None:
        """The variable that has one value of its own at each step, if the state has one."""
        states, first = self.samples.states, self.firsts[self.sizes.argmax()]
        for j, stages in enumerate(states[first : first + self.sizes.max()].T):
            # The last episode's start rules out most variables, without a pass over all rows.
            might = states[self.firsts[-1], j] == stages[0] and len(set(stages)) == len(stages)
            if might and (states[:, j] == stages[self.steps]).all():
                return Clock(j, stages.tolist())
        return None

    def with_step(self) -> Samples:
        """The samples with one more state variable at the end: the step of the episode, from 0."""
        samples = self.samples
        names = samples.state_names or [f"state_{j}" for j in range(samples.states.shape[1])]
        return replace(
            samples,
            states=np.column_stack([samples.states, self.steps]),
            next_states=np.column_stack([samples.next_states, self.steps + 1]),
            second_states=None,
            state_names=[*names, STEP],
            state_labels=samples.state_labels and [*samples.state_labels, ()],
            form=None,
            symmetry=None,
            model=None,
        )

"""Where a control study's samples come from: its domain, or a log."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    Field,
    PlainSerializer,
    PlainValidator,
    PrivateAttr,
    TypeAdapter,
    ValidationInfo,
    model_validator,
)

from ..bases.basis import Basis
from ..common.arguments import Bounds, Count, Share
from ..common.errors import InputError
from ..common.streams import Purpose
from ..core.samples import Samples
from ..learners.growing import Keep, Rounds
from ..logs.options import LogOptions
from ..plugins.components import Component, as_json
from ..simulate.columns import check_samples
from ..simulate.sampling import Start, check_sampling, collect, episode_limit
from . import policies
from .study import Cell, Table

_PILOT = 5000  # Steps from which the length of an episode is estimated.


@dataclass(frozen=True)
class _LaterRound(Cell):
    """A cell in a round after the first. Each round has random streams of its own."""

    number: int = 2

    def stream(self, purpose: Purpose, *identity: int) -> np.random.SeedSequence:
        return super().stream(purpose, self.number, *identity)


def in_round(cell: Cell, number: int) -> Cell:
    """The cell with the random numbers of one round of a growing batch, counted from 1."""
    return cell if number == 1 else _LaterRound(cell.root, cell.size, cell.seed, number=number)


class Part(Table):
    """One behaviour of a mixture, with its `share` of a size and its own keys of `sampling`."""

    policy: policies.GivenPolicy
    share: Annotated[float, Field(gt=0)] = 1.0
    epsilon: Share | None = None
    horizon: Count | None = None
    start: Start | None = None
    box: Bounds | None = None

    @model_validator(mode="before")
    @classmethod
    def _of_a_policy(cls, table: Any) -> Any:
        return table if isinstance(table, Mapping) and "use" not in table else {"policy": table}


def _as_behaviour(table: Any, info: ValidationInfo) -> Component | Path | list[Part] | None:
    if not isinstance(table, list):
        return None if table is None else policies.given_policy(table, info)
    mixture = TypeAdapter[list[Part]](Annotated[list[Part], Field(min_length=1)])
    return mixture.validate_python(table, context=info.context)


def _as_json(behaviour: Any) -> Any:
    return as_json(list(map(dict, behaviour)) if isinstance(behaviour, list) else behaviour)


class Sampling(Table):
    """The `sampling` table: the arguments of `collect`, or a `log` with the options to `read` it.

    `unit` is what a size counts, and `behaviour` is given as a baseline's `policy` is, or as a list
    of `Part`s. With `rounds` the batch grows as in `grow`, and a size is that of one round.
    """

    horizon: Count | None = None
    unit: Literal["episodes", "steps"] | None = None
    start: Start = "sampling"
    box: Bounds | None = None
    behaviour: Annotated[Any, PlainValidator(_as_behaviour), PlainSerializer(_as_json)] = None
    epsilon: Share = 0.1
    doubled: bool = False
    rounds: Rounds | None = None
    keep: Keep = "all"
    log: Path | None = None
    read: LogOptions | None = None

    # Files are read once, here, and travel to the workers with the settings.
    _logged: Samples | None = PrivateAttr(None)
    _behaviour: Component | None = PrivateAttr(None)
    _parts: tuple["Sampling", ...] = PrivateAttr(())  # Of a mixture.
    _folder: Path = PrivateAttr(Path())

    @model_validator(mode="after")
    def _read_log(self, info: ValidationInfo) -> Self:
        context = {} if info.context is None else info.context
        self._folder = Path(context.get("folder", "."))
        if self.log:
            from ..logs import read_samples

            if others := sorted(self.model_fields_set - {"log", "read"}):
                raise InputError(f"A log is already sampled, so it takes no '{others[0]}'.")
            logs, key = context.setdefault("logs", {}), (self.log, self.read)
            if key not in logs:
                options = self.read.model_dump(exclude_unset=True) if self.read else {}
                logs[key] = read_samples(self._folder / self.log, **options)
            self._logged = logs[key]
        elif self.read:
            raise InputError("'read' says how to read a log, but there is no 'log'.")
        if self.keep != "all" and not self.rounds:
            raise InputError("'keep' says what a round learns from, but there are no 'rounds'.")
        return self

    @property
    def logged(self) -> Any:
        """The log's samples, or None."""
        return self._logged

    @property
    def contents(self) -> object:
        parts = [part.contents for part in self._parts]
        return self._logged, self._behaviour and self._behaviour.function, parts

    @property
    def source(self) -> object:
        """A key that is equal for settings that draw the same samples from a domain."""
        return [*self]

    @property
    def is_nested(self) -> bool:
        """Whether a seed's smaller sets are sure to be prefixes of its larger ones."""
        return self._logged is None and self.behaviour is None

    def prefix(self, samples: Samples, size: int) -> Samples:
        """What `draw` gives at `size`, taken from a larger set of the same seed."""
        assert samples.episodes is not None
        return samples[: size if self.unit == "steps" else np.searchsorted(samples.episodes, size)]

    def count_episodes(self, samples: Samples) -> int:
        """How many episodes there are in samples from this source. Drawn ones come in order."""
        if self._logged is None and samples.episodes is not None:
            return int(samples.episodes[-1] + 1)
        return int(samples.episode_index().max() + 1)

    def bind(self, domain: Any, basis: Basis | None) -> Self:
        """These settings with the domain's defaults filled in, or an error if it cannot do them."""
        if self._logged is not None:
            bound = self.model_copy()
            if domain:
                listed = bool(self.read and self.read.actions)
                bound._logged = _for_domain(self._logged, domain, listed)
            return bound
        if domain is None:
            raise InputError("Name a 'domain' to sample, or a 'sampling.log'.")
        start = "box" if self.box else self.start
        unit = self.unit or ("steps" if domain.continuing else "episodes")
        horizon = episode_limit(domain, self.horizon, start, unit == "steps")
        bound = self.model_copy(update={"start": start, "unit": unit, "horizon": horizon})
        if isinstance(self.behaviour, list):
            bound._parts = tuple(self._of_part(part).bind(domain, basis) for part in self.behaviour)
        elif self.behaviour:
            bound._behaviour = policies.prepare(self.behaviour, self._folder, basis)
        behaviour = bound.first_policy(domain, Cell(0, 1, 0))
        check_sampling(domain, start, self.box, behaviour, self.doubled)
        return bound

    def most(self, size: int) -> int:
        """The most samples that a size can give. Refuses one that is too large."""
        if self._logged is None:
            check_samples(size)
            longest = max(each.horizon or 1 for each in (self, *self._parts))
            return self._rounds_kept * size * (1 if self.unit == "steps" else longest)
        if size > (episodes := self.count_episodes(self._logged)):
            raise InputError(f"The size {size} is more than the log's {episodes} episodes.")
        return len(self._logged)

    def likely(self, domain: Any, size: int) -> int:
        """An estimate of the samples that a size gives, from a few episodes, with a margin."""
        if self._logged is not None or self.unit == "steps":
            return self.most(size)
        if self._parts:
            return sum(part.likely(domain, count) for _, part, count in self._shares(size))
        pilot = self.model_copy(update={"unit": "steps"}).draw(domain, Cell(0, _PILOT, 0))
        episodes = self.count_episodes(pilot) - 1  # The last episode was cut short.
        if not episodes:
            return self.most(size)
        return int(1.5 * self._rounds_kept * size * _PILOT / episodes)

    def draw(self, domain: Any, cell: Cell, policy: Any = None) -> Samples:
        """A cell's samples. `policy` takes the place of `behaviour`, in a round after the first."""
        if self._logged is not None:
            return self._logged[self.chosen(cell)]
        if self._parts and policy is None:
            return Samples.concat(
                part._collect(domain, cell, count, None, 0, number)
                for number, part, count in self._shares(cell.size)
            )
        return self._collect(domain, cell, cell.size, policy)

    def chosen(self, cell: Cell) -> np.ndarray:
        """The log's rows that a cell learns from: the first episodes of its seed's shuffle."""
        assert self._logged is not None
        episode = self._logged.episode_index()
        order = np.random.default_rng(cell.stream(Purpose.SAMPLING)).permutation(episode.max() + 1)
        return order[episode] < cell.size

    def first_policy(self, domain: Any, cell: Cell) -> Any:
        """The policy that `behaviour` names, or None for random actions."""
        return policies.make(self._behaviour, domain, cell) if self._behaviour else None

    def _collect(self, domain: Any, cell: Cell, count: int, policy: Any, *stream: int) -> Samples:
        return collect(
            domain,
            seed=cell.stream(Purpose.SAMPLING, *stream),
            behaviour=self.first_policy(domain, cell) if policy is None else policy,
            episodes=count if self.unit == "episodes" else None,
            steps=count if self.unit == "steps" else None,
            **self.model_dump(include={"horizon", "start", "box", "epsilon", "doubled"}),
        )

    def _of_part(self, part: Part) -> Self:
        own = part.model_dump(exclude={"policy", "share"}, exclude_none=True)
        box = {"box": None} if part.start in ("sampling", "reset") else {}
        return self.model_copy(update=box | own | {"behaviour": part.policy})

    def _shares(self, size: int) -> list[tuple[int, "Sampling", int]]:
        """Each part of the mixture that gets some of `size`: its number, itself and its count."""
        ends = np.cumsum([0, *(part.share for part in self.behaviour)])
        counts = np.diff(np.rint(size * ends / ends[-1])).astype(int).tolist()
        return [(n, part, counts[n]) for n, part in enumerate(self._parts) if counts[n]]

    @property
    def _rounds_kept(self) -> int:
        return self.rounds if self.rounds and self.keep == "all" else 1


def _for_domain(samples: Samples, domain: Any, listed: bool) -> Samples:
    """A log's samples, with their state variables and actions in the simulator's order."""
    if (logged := samples.states.shape[1]) != len(domain.state_names):
        raise InputError(
            f"The log's states have {logged} variables, but the domain's have "
            f"{len(domain.state_names)}. Choose the columns with sampling.read.state."
        )
    if samples.state_labels:
        raise InputError("The log's states have labels, but the domain's are numbers.")
    if sorted(samples.state_names) == sorted(domain.state_names):
        order = [samples.state_names.index(name) for name in domain.state_names]
        columns = {name: getattr(samples, f"{name}states") for name in ("", "next_", "second_")}
        moved = {f"{name}states": s[:, order] for name, s in columns.items() if s is not None}
        samples = replace(samples, **moved, state_names=domain.state_names)
    labels, known = samples.action_labels, {str(a): i for i, a in enumerate(domain.action_labels)}
    if listed and len(labels) == domain.n_actions:
        places = np.arange(domain.n_actions)
    elif not listed and all(str(label) in known for label in labels):
        places = np.array([known[str(label)] for label in labels])
    else:
        raise InputError(
            f"The log's actions are {list(labels)}, but the domain's are "
            f"{domain.action_labels[0]} to {domain.action_labels[-1]}. List all of them in that "
            "order in sampling.read.actions."
        )
    if domain.masked and samples.next_legal is None:
        raise InputError("The domain's legal actions vary, but the log has no masks of them.")
    masks: dict[str, Any] = {}
    for name in ("legal", "next_legal", "second_legal"):
        if (flags := getattr(samples, name)) is not None:
            masks[name] = np.zeros((len(flags), domain.n_actions), bool)
            masks[name][:, places] = flags
    return replace(
        samples,
        actions=places[samples.actions],
        action_labels=domain.action_labels,
        symmetry=domain.symmetry,
        form=domain.form,
        **masks,
    )

"""Where a control study's samples come from: its domain, or a log."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import PrivateAttr, ValidationInfo, model_validator

from ..common.arguments import Bounds, Count, Share
from ..common.errors import InputError
from ..common.streams import Purpose
from ..core.basis import Basis
from ..core.policy import Policy
from ..core.samples import Samples
from ..logs.options import LogOptions
from ..simulate.episodes import check_samples
from ..simulate.sampling import Start, check_sampling, collect, episode_limit
from .study import Cell, Table


class Sampling(Table):
    """The `sampling` table: the arguments of `collect`, or a `log` with the options to `read` it.

    `unit` is what a size counts, and `behaviour` is a policy file.
    """

    horizon: Count | None = None
    unit: Literal["episodes", "steps"] | None = None
    start: Start = "sampling"
    box: Bounds | None = None
    behaviour: Path | None = None
    epsilon: Share = 0.1
    doubled: bool = False
    log: Path | None = None
    read: LogOptions | None = None

    # Files are read once, here, and travel to the workers with the settings.
    _logged: Samples | None = PrivateAttr(None)
    _policy: Policy | None = PrivateAttr(None)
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
        return self

    @property
    def logged(self) -> Any:
        """The log's samples, or None."""
        return self._logged

    @property
    def contents(self) -> object:
        return self._logged, self._policy

    def bind(self, domain: Any, basis: Basis) -> Self:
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
        if self.behaviour:
            from ..core.policy_file import load_policy

            path = self._folder / self.behaviour
            bound._policy = load_policy(path, None if basis.recipe else basis)
        check_sampling(domain, start, self.box, bound._policy, self.doubled)
        return bound

    def most(self, size: int) -> int:
        """The most samples that a size can give. Refuses one that is too large."""
        if self._logged is None:
            check_samples(size)
            return size if self.unit == "steps" else size * (self.horizon or 1)
        if size > (episodes := self._logged.episode_index().max() + 1):
            raise InputError(f"The size {size} is more than the log's {episodes} episodes.")
        return len(self._logged)

    def draw(self, domain: Any, cell: Cell) -> Samples:
        if self._logged is not None:
            return self._logged[self.chosen(cell)]
        return collect(
            domain,
            seed=cell.stream(Purpose.SAMPLING),
            behaviour=self._policy,
            episodes=cell.size if self.unit == "episodes" else None,
            steps=cell.size if self.unit == "steps" else None,
            **self.model_dump(include={"horizon", "start", "box", "epsilon", "doubled"}),
        )

    def chosen(self, cell: Cell) -> np.ndarray:
        """The log's rows that a cell learns from: the first episodes of its seed's shuffle."""
        assert self._logged is not None
        episode = self._logged.episode_index()
        order = np.random.default_rng(cell.stream(Purpose.SAMPLING)).permutation(episode.max() + 1)
        return order[episode] < cell.size


def _for_domain(samples: Samples, domain: Any, listed: bool) -> Samples:
    """A log's samples, with their state variables and actions in the simulator's order."""
    if (logged := samples.states.shape[1]) != len(domain.state_names):
        raise InputError(
            f"The log's states have {logged} variables, but the domain's have "
            f"{len(domain.state_names)}. Choose the columns with sampling.read.state."
        )
    if sorted(samples.state_names) == sorted(domain.state_names):
        order = [samples.state_names.index(name) for name in domain.state_names]
        moved = {name: getattr(samples, name)[:, order] for name in ("states", "next_states")}
        samples = replace(samples, **moved, state_names=domain.state_names)
    labels, known = samples.action_labels, {str(a): a for a in range(domain.n_actions)}
    if listed and len(labels) == domain.n_actions:
        actions = samples.actions
    elif not listed and all(str(label) in known for label in labels):
        actions = np.array([known[str(label)] for label in labels])[samples.actions]
    else:
        raise InputError(
            f"The log's actions are {list(labels)}, but the domain's are 0 to "
            f"{domain.n_actions - 1}. List all of them in that order in sampling.read.actions."
        )
    return replace(
        samples, actions=actions, action_labels=range(domain.n_actions), symmetry=domain.symmetry
    )

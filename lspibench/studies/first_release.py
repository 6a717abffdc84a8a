"""Gymnasium's random numbers as the first release drew them, for checking the cells that it stored.

It seeded each episode with 64 bits, drew actions from NumPy, and knew of no action masks.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from ..common import streams
from ..core.samples import Samples
from ..core.simulator import Environment
from .sources import Sampling
from .study import Cell

_COLUMNS = "states", "actions", "rewards", "next_states", "terminated", "episodes"


def environment(domain: Environment) -> Environment:
    return replace(domain, seed_bits=64, masked=False)


def samples(domain: Environment, sampling: Sampling, cell: Cell) -> Samples:
    behaviour, labels = sampling.first_policy(domain, cell), domain.action_labels
    keys = streams.keys(cell.stream(streams.Purpose.SAMPLING), streams.Purpose.SAMPLING, cell.size)

    def episode(number: int, key: int) -> Iterator[tuple[Any, ...]]:
        rng, state = np.random.default_rng([key, 1]), domain.flatten(env.reset(seed=key)[0])
        for _ in range(sampling.horizon or domain.horizon):
            action = int(rng.integers(domain.n_actions))
            if behaviour is not None and rng.random() >= sampling.epsilon:
                action = int(behaviour.act(state[None])[0])
            observation, reward, terminated, truncated, _ = env.step(labels[action])
            following = domain.flatten(observation)
            yield state, action, float(reward), following, bool(terminated), number
            if terminated or truncated:
                return
            state = following

    with domain.make() as env:
        rows = chain.from_iterable(map(episode, range(cell.size), keys.tolist()))
        taken = islice(rows, cell.size if sampling.unit == "steps" else None)
        arrays = [np.array(column) for column in zip(*taken, strict=True)]
    columns: dict[str, Any] = dict(zip(_COLUMNS, arrays, strict=True))
    return Samples(
        **columns, action_labels=labels, state_names=domain.state_names, form=domain.form
    )

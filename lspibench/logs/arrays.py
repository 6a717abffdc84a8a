"""Logs that are arrays by name: NPZ archives, dicts, and Minari's data sets."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..common import limits
from ..common.errors import InputError
from ..common.options import option
from .layouts import by_names
from .log import ENDS
from .messages import RECIPES
from .options import LogOptions
from .table import LogTable

Arrays = dict[str, np.ndarray]
_OPTIONAL = ("probability", "environment", "agent", "order")  # Roles that a reading can do without.


def read_npz(path: Path, options: LogOptions) -> LogTable:
    """A NumPy archive, of which nothing is unpickled."""
    arrays, pickled = {}, []
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        for name in archive:
            try:
                arrays[name] = archive[name]
            except ValueError:
                if needed_roles(archive.files, options)[name]:
                    raise InputError(
                        f"array '{name}' holds pickled objects, which could run code. "
                        f"Save it as arrays of numbers or strings, as under {RECIPES}."
                    ) from None
                pickled.append(name)
    table = from_arrays(arrays, "NPZ", options)
    table.kind += f", without unpickling {', '.join(pickled)}" if pickled else ""
    return table


def read_minari(path: Path, options: LogOptions) -> LogTable:
    """A Minari data set, by its folder or by the id under which it is stored on this machine."""
    try:
        from minari import MinariDataset
        from minari.storage import get_dataset_path

        folder = path if path.is_dir() else get_dataset_path(path.as_posix())
        data = folder / "data" if (folder / "data").is_dir() else folder
        if not (data / "metadata.json").is_file():
            raise InputError(
                f"there is no Minari data set in {folder}. Other logs are single files."
            )
        # Where the spaces are missing, Minari imports and runs the environment that the file names.
        spaces = {"observation_space", "action_space"}
        if not spaces <= set(json.loads((data / "metadata.json").read_bytes())):
            raise InputError("its metadata lack the spaces. Save it again with a recent Minari.")
        dataset = MinariDataset(data)
        fields = ("observations", "actions", "rewards", "terminations", "truncations", "infos")
        episodes = [
            dict(_leaves({field: getattr(episode, field) for field in fields}))
            for episode in dataset.iterate_episodes()
        ]
    except ImportError as error:
        raise InputError(f"Minari data sets need the extra lspibench[minari]: {error}") from None
    if not episodes:
        raise InputError("it has no episodes.")
    shared = [name for name in episodes[0] if all(name in episode for episode in episodes)]
    arrays = {name: np.concatenate([np.atleast_1d(e[name]) for e in episodes]) for name in shared}
    arrays["indices"] = np.cumsum([len(episode["rewards"]) for episode in episodes])[:-1]
    table = from_arrays(arrays, "a Minari data set", options)
    if type(space := dataset.action_space).__name__ == "Discrete":
        table.actions = range(space.start, space.start + space.n)
    return table


def from_arrays(source: Mapping[str, Any], kind: str, options: LogOptions) -> LogTable:
    """Arrays as columns. If each episode has one more state than steps, it gets a closing row."""
    arrays = dict(_leaves(source))
    roles = needed_roles(list(arrays), options)
    arrays, count = _one_axis(arrays, roles, options)
    splits = arrays.pop("indices", np.zeros(0, int))
    sizes = {roles.get(name): len(array) for name, array in arrays.items() if array.ndim}
    steps = sizes.get("reward", sizes.get("cost", max(sizes.values(), default=0)))
    rows, episodes = sizes.get("state", steps), splits.size + 1
    closed = rows == steps + episodes
    columns, index = {}, pd.RangeIndex(steps)
    if closed or splits.size:
        lengths = np.diff(splits, prepend=0, append=steps)
        if splits.dtype.kind not in "iu" or (lengths < 1).any():
            raise InputError("array 'indices' must hold the steps at which episodes start.")
        index = index + np.repeat(np.arange(episodes), lengths) * closed
        last = index[np.cumsum(lengths) - 1]
        if "episode" not in sizes and not count:
            columns["episode"] = pd.Series(np.repeat(np.arange(episodes), lengths + closed))
    for name, array in arrays.items():
        if not array.ndim:
            if name == "description":
                columns[name] = pd.Series([str(array)])
        elif closed and len(array) == episodes != steps and array.dtype == bool:
            # A flag for a whole episode is often set at time limits too, whatever it is called.
            done = pd.Series(array, last).reindex(index, fill_value=False)
            columns["done" if roles[name] == "terminated" else name] = done
        elif len(array) in (steps, rows) and (closed or rows == steps):
            columns |= _columns(name, array, index if len(array) == steps else None)
        elif roles.get(name):
            raise InputError(
                f"array '{name}' has shape {array.shape}, but there are {steps:,} steps. "
                "Each array needs one number or one vector for each step."
            )
    frame = pd.DataFrame(columns, copy=False).sort_index()
    wrapped, position, full = False, arrays.get("pos"), arrays.get("full")
    if (
        position is not None
        and full is not None
        and position.dtype.kind in "iu"
        and not position.ndim
    ):
        # A ring buffer writes next at `pos`. Once it is `full`, its oldest row is there.
        order, wrapped = np.arange(len(frame)).reshape(count or 1, -1), bool(full.all())
        frame = frame.iloc[
            (np.roll(order, -position, 1) if wrapped else order[:, :position]).ravel()
        ]
        kind = f"a ring buffer in {kind}, " + ("from" if wrapped else "up to") + " its 'pos'"
        wrapped = wrapped and int(position) < order.shape[1]
    table = LogTable(frame, f"{kind} (rows count from 0)")
    table.wrapped = wrapped
    if count > 1:
        table.environments = table.frame.index.to_numpy() // (rows // count)
    return table


def needed_roles(names: list[str], options: LogOptions) -> dict[str, str | None]:
    """The role of each array that a reading cannot do without, and None for the others."""
    naming = by_names(names, options).naming
    roles = {name: None if name in options.ignore else naming.role(name, options) for name in names}
    return {name: None if role in _OPTIONAL else role for name, role in roles.items()}


def _leaves(value: Any, name: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """The arrays in nested dicts, tuples and structured arrays, under dotted names."""
    if isinstance(value, np.ndarray) and value.dtype.names:
        value = {field: value[field] for field in value.dtype.names}
    if isinstance(value, tuple) and all(isinstance(v, np.ndarray | tuple | dict) for v in value):
        value = dict(enumerate(value))
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _leaves(inner, f"{name}.{key}" if name else str(key))
    elif np.ma.is_masked(value):  # `asarray` would lay bare the values under the mask.
        yield name, value.astype(float if value.dtype.kind in "biuf" else object).filled(np.nan)
    elif value is not None:
        try:
            yield name, np.asarray(value)
        except ValueError:
            raise InputError(f"the rows of array '{name}' differ in length.") from None


def _columns(name: str, array: np.ndarray, index: pd.Index | None) -> dict[str, pd.Series]:
    """A column for each number of an array's rows."""
    parts = array.reshape(len(array), -1).T if array.size else ()
    limits.check(len(parts), limits.WEIGHTS, f"numbers in a row of '{name}'", "Leave it out.")
    return {
        f"{name}.{i}" if len(parts) > 1 else name: pd.Series(
            values.astype(str) if values.dtype.kind == "S" else values, index, copy=False
        )
        for i, values in enumerate(parts)
    }


def _one_axis(
    arrays: Arrays, roles: dict[str, str | None], options: LogOptions
) -> tuple[Arrays, int]:
    """Arrays of several environments as one environment after another, and their number, or 0."""
    by_role = {roles[name]: array for name, array in arrays.items()}
    rewards = by_role.get("reward", by_role.get("cost", np.zeros(0)))
    states, grid = by_role.get("state", np.zeros(0)), rewards.shape[:2]
    extra = tuple(np.subtract(states.shape[:2], grid)) if states.ndim > 1 < rewards.ndim else ()
    # Rewards of shape (n, 1) beside states of shape (n, 2) have no axis for environments.
    if extra not in ((0, 0), (1, 0), (0, 1)) or (grid[1] == 1 and states.ndim == 2):
        return arrays, 0
    if any(extra) or 1 in grid:  # Time is the axis with an extra state, or the longer one.
        time: int | None = int(np.argmax(extra if any(extra) else grid))
    elif (time := options.time_axis) is None:
        time = by_names(list(arrays), options).time_axis
    if time is None:
        time = _axis_that_joins(by_role, grid)
    count, steps = grid[1 - time], grid[time]
    joined = {
        name: np.moveaxis(array, time, 1).reshape(-1, *array.shape[2:])
        if array.shape[:2] in (grid, states.shape[:2])
        else array
        for name, array in arrays.items()
    }
    return joined | ({"indices": np.arange(1, count) * steps} if any(extra) else {}), count


def _axis_that_joins(by_role: dict[str | None, np.ndarray], grid: tuple[int, ...]) -> int:
    """The one axis along which each step that goes on leads to the following step's state."""
    states, next_states, axes = by_role["state"], by_role.get("next_state"), []
    if next_states is not None and next_states.shape == states.shape:
        flags = [x for role, x in by_role.items() if role in ENDS and x.size == np.prod(grid)]
        ended = np.any([np.zeros(grid), *(flag.reshape(grid) for flag in flags)], axis=0)
        for axis in (0, 1):
            joined = (np.roll(states, -1, axis) == next_states).reshape(*grid, -1).all(axis=2)
            if np.delete(joined | ended, -1, axis).all():
                axes.append(axis)
    if len(axes) != 1:
        raise InputError(
            f"its states have shape {states.shape}, and nothing says which axis is time. Pass "
            f"{option('time_axis', 0)} if it is the first, and else {option('time_axis', 1)}."
        )
    return axes[0]

"""Logs that are arrays by name: NPZ archives, dicts, and Minari's data sets."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..common import limits
from ..common.errors import InputError
from .columns import is_spare, role_of
from .layouts import LAYOUTS, recognise
from .options import LogOptions
from .parsing import LogTable

Arrays = dict[str, np.ndarray]
_NEEDED = ("state", "next_state", "action", "reward", "terminated", "truncated", "done", "legal")


def read_npz(path: Path, options: LogOptions) -> LogTable:
    """A NumPy archive, of which nothing is unpickled."""
    arrays, pickled = {}, []
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        for name in archive:
            try:
                arrays[name] = archive[name]
            except ValueError:
                if _role(name, archive.files, options):
                    raise InputError(
                        f"array '{name}' holds pickled objects, which could run code. "
                        "Save it as an array of numbers or strings."
                    ) from None
                pickled.append(name)
    unread = f", without unpickling {', '.join(pickled)}" if pickled else ""
    return LogTable(from_arrays(arrays, options), f"NPZ (rows count from 0){unread}")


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
    table = LogTable(from_arrays(arrays, options), "a Minari data set (rows count from 0)")
    if type(space := dataset.action_space).__name__ == "Discrete":
        table.actions = range(space.start, space.start + space.n)
    return table


def from_arrays(source: Mapping[str, Any], options: LogOptions) -> pd.DataFrame:
    """Arrays as columns. If each episode has one more state than steps, it gets a closing row."""
    arrays = dict(_leaves(source))
    roles = {name: _role(name, list(arrays), options) for name in arrays}
    arrays = _one_axis(arrays, roles, options)
    splits = arrays.pop("indices", np.zeros(0, int))
    sizes = {roles.get(name): len(array) for name, array in arrays.items() if array.ndim}
    steps = sizes.get("reward", max(sizes.values(), default=0))
    rows, episodes = sizes.get("state", steps), splits.size + 1
    closed = rows == steps + episodes
    columns, index = {}, pd.RangeIndex(steps)
    if closed or splits.size:
        lengths = np.diff(splits, prepend=0, append=steps)
        if splits.dtype.kind not in "iu" or (lengths < 1).any():
            raise InputError("array 'indices' must hold the steps at which episodes start.")
        index = index + np.repeat(np.arange(episodes), lengths) * closed
        last = index[np.cumsum(lengths) - 1]
        if "episode" not in sizes and "environment" not in arrays:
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
    return _in_ring_order(frame, arrays)


def _role(name: str, names: list[str], options: LogOptions) -> str | None:
    """The role of an array that a reading cannot do without."""
    if is_spare(name, recognise(names)) or name in options.ignore:
        return None
    role = role_of(name, options)
    return role if role in (*_NEEDED, "next_legal", "start", "episode", "step", "weight") else None


def _leaves(value: Any, name: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """The arrays in nested dicts and tuples, under dotted names."""
    if isinstance(value, tuple) and all(isinstance(v, np.ndarray | tuple | dict) for v in value):
        value = dict(enumerate(value))
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _leaves(inner, f"{name}.{key}" if name else str(key))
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


def _one_axis(arrays: Arrays, roles: dict[str, str | None], options: LogOptions) -> Arrays:
    """Arrays with axes for time and for environments, as one environment after another."""
    by_role = {roles[name]: array for name, array in arrays.items()}
    rewards, states = by_role.get("reward", np.zeros(0)), by_role.get("state", np.zeros(0))
    grid = rewards.shape[:2]
    extra = tuple(np.subtract(states.shape[:2], grid)) if states.ndim > 1 < rewards.ndim else ()
    # Rewards of shape (n, 1) beside states of shape (n, 2) are one column and two.
    if extra not in ((0, 0), (1, 0), (0, 1)) or (grid[1] == 1 and states.ndim == 2):
        return arrays
    if any(extra) or 1 in grid:
        time = int(np.argmax(extra if any(extra) else grid))
    elif options.layout in ("sb3", "gymnasium-vector") or recognise([*arrays]) is LAYOUTS["sb3"]:
        time = 0
    else:
        time = _time_axis(states, by_role.get("next_state"))
    count, steps = grid[1 - time], grid[time]
    joined = {
        name: np.moveaxis(array, time, 1).reshape(-1, *array.shape[2:])
        if array.shape[:2] in (grid, states.shape[:2])
        else array
        for name, array in arrays.items()
    }
    joined["environment"] = np.repeat(np.arange(count), states.shape[time])
    return joined | ({"indices": np.arange(1, count) * steps} if any(extra) else {})


def _time_axis(states: np.ndarray, next_states: np.ndarray | None) -> int:
    """The axis along which states lead to each other, or at least resemble each other."""
    along = [states, states.swapaxes(0, 1)]
    if next_states is not None and next_states.shape == states.shape:
        ahead = [next_states, next_states.swapaxes(0, 1)]
        return int(np.argmax([np.mean(s[1:] == n[:-1]) for s, n in zip(along, ahead, strict=True)]))
    if states.dtype.kind in "biuf":
        # What all environments share at one time would make them look like neighbours.
        own = states - states.mean(0) - states.mean(1, keepdims=True) + states.mean((0, 1))
        own /= own.std((0, 1)) + 1e-9
        likeness = [np.mean(x[1:] * x[:-1]) for x in (own, own.swapaxes(0, 1))]
        chance = 0.05 + 3 / np.sqrt(np.prod(states.shape[:2]))
        if max(likeness) > max(0, min(likeness)) + chance:
            return int(np.argmax(likeness))
    raise InputError(
        f"its states have shape {states.shape}, and it is unclear which axis is time. "
        "Put time first and environments second, and pass --layout sb3, or gymnasium-vector "
        "if the step after an end is a reset."
    )


def _in_ring_order(frame: pd.DataFrame, arrays: Arrays) -> pd.DataFrame:
    """The rows of a ring buffer, oldest first. It writes next at `pos`, and may be `full`."""
    position, full = arrays.get("pos"), arrays.get("full")
    if position is None or full is None or position.ndim or position.dtype.kind not in "iu":
        return frame
    count = frame["environment"].nunique() if "environment" in frame else 1
    rows = np.arange(len(frame)).reshape(count, -1)
    return frame.iloc[(np.roll(rows, -position, 1) if full.all() else rows[:, :position]).ravel()]

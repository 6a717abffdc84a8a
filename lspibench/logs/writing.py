"""Samples as a log, with the same columns in every format."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd

from ..common.errors import InputError, nearest
from ..common.files import write_atomically
from ..common.text import escape_cell
from ..core.samples import Samples

SUFFIXES = (".csv", ".jsonl", ".npz", ".parquet")


def write_log(samples: Samples, path: Path) -> None:
    """Write `samples` in the format that the suffix of `path` names."""
    suffix, file = path.suffix.lower(), io.BytesIO()
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: the suffix names no format. {nearest(suffix, SUFFIXES)}")
    labels = list(samples.action_labels)
    if suffix == ".csv":
        labels = [escape_cell(label) if isinstance(label, str) else label for label in labels]
    names = samples.state_names or range(samples.states.shape[1])
    optional = {"episode": samples.episodes, "sample_weight": samples.weights}
    columns = {
        **{f"state.{name}": samples.states[:, i] for i, name in enumerate(names)},
        "action": np.array(labels)[samples.actions],
        "action_index": samples.actions,
        "reward": samples.rewards,
        **{f"next_state.{name}": samples.next_states[:, i] for i, name in enumerate(names)},
        "terminated": samples.terminated,
        **{name: values for name, values in optional.items() if values is not None},
    }
    frame = pd.DataFrame(columns, copy=False)
    if suffix == ".csv":
        frame.to_csv(file, index=False)
    elif suffix == ".parquet":
        frame.to_parquet(file)
    elif suffix == ".npz":
        np.savez(file, allow_pickle=False, **columns)
    else:  # DataFrame.to_json keeps only 15 digits.
        for row in frame.itertuples(index=False):
            file.write(f"{json.dumps(dict(zip(columns, row, strict=True)))}\n".encode())
    try:
        write_atomically(path, file.getvalue())
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None

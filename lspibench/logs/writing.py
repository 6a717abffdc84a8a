"""Samples as a log, with the same columns in every format, and reading back what only it has."""

import io
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, ValidationError

from ..common.errors import InputError, nearest
from ..common.files import write_atomically
from ..common.text import escape_cell
from ..core.forms import Form
from ..core.samples import Samples
from .columns import select
from .log import Log
from .states import described
from .table import LogTable, label_of

SUFFIXES = (".csv", ".jsonl", ".npz", ".parquet")
_MARK = "lspibench "


class Description(BaseModel):
    """What the rows cannot say. It stands in the first cell of the column `description`."""

    actions: list[Any] = []
    labels: dict[str, Sequence[str]] = {}  # By the name of the state's column.
    form: Form | None = None
    costs: bool = False


def write_log(samples: Samples, path: Path) -> None:
    """Write `samples` in the format that the suffix of `path` names."""
    suffix, file = path.suffix.lower(), io.BytesIO()
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: the suffix names no format. {nearest(suffix, SUFFIXES)}")
    columns = _columns(samples, escaped=suffix == ".csv")
    description = _describe(samples)
    if suffix == ".npz":
        np.savez(file, allow_pickle=False, **columns, **description)
    else:
        frame = pd.DataFrame(columns, copy=False)
        frame = frame.assign(**{name: pd.Series([text]) for name, text in description.items()})
        if suffix == ".csv":
            frame.to_csv(file, index=False)
        elif suffix == ".parquet":
            frame.to_parquet(file)
        else:  # DataFrame.to_json keeps only 15 digits.
            for row in frame[list(columns)].itertuples(index=False):
                record = dict(zip(columns, row, strict=True)) | ({} if file.tell() else description)
                file.write(f"{json.dumps(record)}\n".encode())
    try:
        write_atomically(path, file.getvalue())
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None


def _columns(samples: Samples, escaped: bool) -> dict[str, Any]:
    names = samples.state_names or range(samples.states.shape[1])
    labels = samples.state_labels or [()] * len(names)

    def states(prefix: str, values: np.ndarray | None) -> dict[str, Any]:
        variables = zip(names, labels, () if values is None else values.T, strict=False)
        return {
            f"{prefix}.{name}": np.array(list(map(_guarded, known)))[x.astype(int)] if known else x
            for name, known, x in variables
        }

    def masks(prefix: str, values: np.ndarray | None) -> dict[str, Any]:
        return {f"{prefix}.{i}": x for i, x in enumerate(() if values is None else values.T)}

    actions = [
        x if isinstance(x, int | float | np.number) else str(x) for x in samples.action_labels
    ]
    if escaped:
        actions = [escape_cell(label) if isinstance(label, str) else label for label in actions]
    columns = {
        **states("state", samples.states),
        "action": np.array(actions)[samples.actions],
        "action_index": samples.actions,
        "reward": samples.rewards,
        **states("next_state", samples.next_states),
        "terminated": samples.terminated,
        "episode": samples.episodes,
        "sample_weight": samples.weights,
        "action_probability": samples.probabilities,
        **masks("legal", samples.legal),
        **masks("next_legal", samples.next_legal),
        **states("second_state", samples.second_states),
        "second_terminated": samples.second_terminated,
        **masks("second_legal", samples.second_legal),
    }
    return {name: values for name, values in columns.items() if values is not None}


def _guarded(label: str) -> str:
    """A state's label, after an apostrophe unless every reader would take it as plain text."""
    plain = (
        re.fullmatch(r"[A-Za-z.][\w.]*", label) and label_of(label.title(), ".") == label.title()
    )
    return label if plain else f"'{label}"


def _describe(samples: Samples) -> dict[str, Any]:
    """The column `description`, unless the rows say it all."""
    actions = [x.item() if isinstance(x, np.generic) else x for x in samples.action_labels]
    all_taken = np.bincount(samples.actions, minlength=len(actions)).all()
    plain = all_taken and all(label_of(str(x).strip(), ".") == x for x in actions)
    names = samples.state_names or range(samples.states.shape[1])
    pairs = zip(names, samples.state_labels, strict=False)
    description = Description(
        actions=[] if plain else actions,
        labels={f"state.{name}": known for name, known in pairs if known},
        form=samples.form,
        costs=samples.costs,
    )
    text = description.model_dump_json(exclude_defaults=True, fallback=str)
    return {} if text == "{}" else {"description": _MARK + text}


def read_description(table: LogTable) -> Description:
    """The description that `write_samples` left in any row, or an empty one."""
    if "action_index" not in table.frame or "description" not in table.frame:
        return Description()
    texts = np.ravel(table.frame["description"].dropna())
    if not len(texts) or not str(texts[0]).startswith(_MARK):
        return Description()
    try:
        return Description.model_validate_json(texts[0].removeprefix(_MARK))
    except ValidationError:
        raise InputError("its column 'description' is damaged. Remove it.") from None


def restore_actions(log: Log, description: Description) -> None:
    """Number the actions as the samples did."""
    table, name = log.table, log.columns.name("order")
    if not name or log.options.actions or log.options.action:
        return
    numbers = table.numbers(name)
    labels = [tuple(x) if isinstance(x, list) else x for x in description.actions]
    if labels:
        bad = ~np.isin(numbers, range(len(labels)))
        table.refuse(name, bad, "is not among the actions in the column 'description'.")
        log.actions, log.labels = numbers.astype(np.int64), labels
    else:
        ranks = np.zeros(len(log.labels) + 1)
        ranks[log.actions] = numbers
        log.relabel([log.labels[number] for number in np.argsort(ranks[:-1], kind="stable")])
    table.actions = log.labels


def read_extras(log: Log, description: Description) -> dict[str, Any]:
    """The fields of `Samples` that only a log from `write_samples` has."""
    table, names, extras = log.table, list(log.table.frame.columns), {}
    if episode := log.columns["episode"]:
        cells = table.frame[episode[0]]
        is_number = len(episode) == 1 and cells.dtype.kind in "iu"
        extras["episodes"] = cells.to_numpy(copy=True) if is_number else table.ids(episode)
    seconds = {name: f"second_{name}" for name in log.columns["state"]}
    if {*seconds.values(), "second_terminated"} <= set(names):
        extras["second_terminated"] = table.flags("second_terminated", True)
        extras["second_states"] = np.column_stack(
            [
                described(table, second, description.labels[name])
                if name in description.labels
                else table.numbers(second)
                for name, second in seconds.items()
            ]
        )
        if "second_legal.0" in names:
            flags = [table.flags(name, True) for name in select("second_legal", names)]
            extras["second_legal"] = np.column_stack(flags)
    return extras

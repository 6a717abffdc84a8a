"""One cell's policy and samples, from a run directory."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, cast

from ..common.arguments import Unchecked, checked
from ..common.errors import InputError, blaming, nearest
from ..common.options import option, switch
from ..common.validation import validate
from ..core.samples import Samples
from ..policies.policy import Policy
from ..studies.study import Cell, Study
from . import editions
from .directory import previous
from .series import label
from .store import NAME, open_store
from .suite import study_class, title

if TYPE_CHECKING:
    from ..studies.recovery import Recovery


@checked
def export(
    directory: str | Path,
    series: str | None = None,
    size: int | None = None,
    seed: int = 0,
    *,
    at: Mapping[str, Any] | None = None,
    studies: Mapping[str, Unchecked[Study]] | None = None,
) -> tuple[Policy, Samples]:
    """The policy that one cell learnt, and the samples that it learnt from.

    Samples that cannot be drawn again identically raise `InputError` when they are used.

    Parameters
    ----------
    directory
        A run directory.
    series
        It may be left out if the run has only one.
    size
        By default the largest.
    seed
        The cell's seed number, from 0.
    at
        The swept settings' values by dotted path, if the series has a sweep.
    studies
        Live studies by key, for plug-ins that run.json cannot name.
    """
    cell = find_cell(directory, series, size, seed, at or {}, studies or {})
    policy = cell.policy()
    try:
        return policy, cell.samples()
    except InputError as error:
        return policy, cast(Samples, _Refused(str(error)))


def find_cell(
    directory: str | Path,
    series: str | None,
    size: int | None,
    seed: int,
    at: Mapping[str, Any],
    studies: Mapping[str, Study],
) -> "Recovery":
    from ..studies.artefacts import has_unchecked_basis
    from ..studies.control import Control
    from ..studies.recovery import Recovery

    folder = Path(directory)
    if not (record := previous(folder)) or not (folder / NAME).exists():
        raise InputError(f"{folder} is not a run directory with its run.json and {NAME}.")
    parts = _choose(record["curves"], series, at)
    sizes = [each for part in parts for each in part["sizes"]]
    size = max(sizes) if size is None else size
    curve = next((part for part in parts if size in part["sizes"]), parts[0])

    def rebuild() -> Control:
        study = studies.get(curve["key"]) or _rebuild(folder, record, curve)
        if not isinstance(study, Control):
            raise InputError(f"A {record['suite']['study']} study has no policy or samples.")
        return study

    if record["suite"]["study"] != "control":
        rebuild()
    with open_store(folder) as store:
        inside = size in curve["sizes"] and seed in range(curve["seeds"])
        arrays = store.arrays(curve["key"], size, seed) if inside else None
        if arrays is None:
            grid = f"Its sizes are {sizes}, and its seeds 0 to {curve['seeds'] - 1}."
            raise InputError(
                f"{title(curve['series'], curve['sweep'])} has no result for size {size}, "
                f"seed {seed}. {'That cell failed: see run.json.' if inside else grid}"
            )
        row = dict(store.results(curve["key"], size, seed + 1))[seed]["rows"][-1]  # The last round.
        changes = editions.changes(store, curve["key"], folder / record["folder"], declared=False)
        rescore = has_unchecked_basis(arrays) and any(changes)
    cell = Cell(record["suite"]["seed"], size, seed)
    return Recovery(cell, row, arrays, rebuild, record.get("compiled", True), rescore)


@dataclass(frozen=True)
class _Refused:
    """Takes the place of samples that could not be exported, and raises the reason when it is used.

    That lets `export` still return the policy.
    """

    reason: str

    def __getattr__(self, name: Any = "") -> NoReturn:
        if str(name).startswith("_"):
            raise AttributeError(name)
        raise InputError(self.reason)

    __len__ = __getitem__ = __getattr__


def _choose(curves: list[dict[str, Any]], series: str | None, at: Mapping[str, Any]) -> Any:
    """The records of one curve. A tuned curve has several if its choice changes with the size."""
    names = list(dict.fromkeys(curve["series"] for curve in curves))
    if series is None and len(names) > 1:
        raise InputError(f"Say which {option('series')}. {nearest('', names)}")
    if series is not None and series not in names:
        raise InputError(f"There is no series '{series}'. {nearest(series, names)}")
    curves = [curve for curve in curves if series in (None, curve["series"])]
    for path, value in at.items():
        if path not in (sweep := curves[0]["sweep"]):
            raise InputError(f"'{path}' is not swept. {nearest(path, sweep) if sweep else ''}")
        values = {str(curve["sweep"][path]) for curve in curves}
        if not (curves := [curve for curve in curves if curve["sweep"][path] == label(value)]):
            raise InputError(f"{path} was never {value}. {nearest('', values)}")
    if any(curve["sweep"] != curves[0]["sweep"] for curve in curves):
        point = dict(at) | {path: v for path, v in curves[0]["sweep"].items() if path not in at}
        flags = " ".join(f"--at {path}={value}" for path, value in point.items())
        example = switch(f"at={point}", flags)
        raise InputError(f"The series is swept. Say which curve, as in: {example}")
    return curves


def _rebuild(directory: Path, record: dict[str, Any], curve: dict[str, Any]) -> Study:
    context = {"folder": (directory / record["folder"]).resolve(), "loaded": {}}
    with blaming(
        f"Cannot rebuild the suite of {directory}. Its plug-in files must be where they were, and "
        "a suite that holds Python objects is exported by lb.run(suite).export()"
    ):
        return validate(study_class(record["suite"]["study"], context), curve["given"], context)

"""Where a control study's policies come from: a learner, a function, or a policy file."""

import inspect
import time
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import PlainSerializer, PlainValidator, ValidationInfo

from .. import learners, policies
from ..bases.basis import Basis
from ..common.errors import InputError
from ..common.streams import Purpose
from ..core.metrics import Metric
from ..core.samples import Samples
from ..learners.traits import traits
from ..plugins.components import Component, Use, as_json, keywords
from ..policies.acting import check_policy
from ..policies.policy import or_last_finite
from .study import Cell, Row

_GIVEN = Use(policies.CATALOGUE, filled=("domain", "seed"))
_TO_LEARNER = ("seed", "previous")  # What a learner is passed if it has such a parameter.


class Learnt(NamedTuple):
    """A learner's policy, any columns of its own that it reported, and its CPU time."""

    policy: Any
    columns: Row
    seconds: float


class _UseLearner(Use):
    def supplied_to(self, function: Callable[..., Any], given: Mapping[str, Any]) -> int:
        return 2 if takes_basis(function, given) else 1


def given_policy(table: Any, info: ValidationInfo) -> Component | Path:
    """A policy file's path, or the function that makes a policy."""
    use = table.get("use") if isinstance(table, Mapping) and len(table) == 1 else table
    folder = Path((info.context or {}).get("folder", "."))
    if isinstance(use, Path) or (isinstance(use, str) and names_a_file(use, folder)):
        return Path(use)
    if inspect.isfunction(table) and len(_required(table) - set(_GIVEN.filled)) == 1:
        return Component(table.__name__, lambda: table, {})  # A rule, which stands for itself.
    return _GIVEN.resolve(table, info.context or {})


_LEARNERS = learners.CATALOGUE | learners.WITHOUT_BASIS
Learner = Annotated[
    Component, _UseLearner(_LEARNERS, supplied=2, filled=(*_TO_LEARNER, "discount"))
]
GivenPolicy = Annotated[Component | Path, PlainValidator(given_policy), PlainSerializer(as_json)]


def takes_basis(learner: Callable[..., Any], settings: Mapping[str, Any]) -> bool:
    """Whether a learner's second parameter is for the basis, and not one of its settings."""
    parameters = list(inspect.signature(learner).parameters.values())
    if any(p.kind == p.VAR_POSITIONAL for p in parameters[:2]):
        return True
    if len(parameters) < 2 or parameters[1].kind > inspect.Parameter.POSITIONAL_OR_KEYWORD:
        return False
    second = parameters[1]
    is_setting = second.name in (*settings, "discount", *_TO_LEARNER)
    return second.name == "basis" or not (is_setting or second.default not in (second.empty, None))


def with_discount(learner: Component, discount: float | None) -> Component:
    """A learner whose table gives no discount, with the suite's `discount` if it takes one."""
    if "discount" not in keywords(learner.function):
        return learner
    if discount is None and "discount" not in learner.settings:
        raise InputError(f"{learner.name} needs the setting 'discount'.")
    if discount is None:
        return learner
    return replace(learner, settings={**learner.settings, "discount": discount})


def takes_previous(learner: Component) -> bool:
    return "previous" in inspect.signature(learner.function).parameters


def learn(
    learner: Component, samples: Samples, basis: Basis | None, cell: Cell, previous: Any = None
) -> Learnt:
    """Call a learner. `previous` is the policy that collected the latest samples."""
    # A plug-in gets a copy, because the next series learns from the same samples.
    arguments: list[Any] = [samples if learner.built_in else deepcopy(samples)]
    if takes_basis(learner.function, learner.settings):
        arguments.append(basis)
    start = time.process_time()
    result = or_last_finite(learner, *arguments, **filled(learner, cell, previous=previous))
    policy, seconds = result, time.process_time() - start
    columns: Mapping[str, Any] = {}
    if type(result) is tuple and len(result) == 2 and isinstance(result[1], Mapping):
        policy, columns = result
    check_policy(policy, samples.n_actions, f"What {learner.name} returns")
    for name, value in columns.items():
        if not isinstance(name, str) or not isinstance(value, Real | np.bool_ | str):
            raise InputError(
                f"{learner.name} reported {name!r} = {value!r:.60}, but a column holds a number "
                "or a text."
            )
    flags = {
        name: int(value) for name, value in columns.items() if isinstance(value, bool | np.bool_)
    }
    return Learnt(policy, {**columns, **flags}, seconds)


def extra(learner: Component) -> object:
    """The optional package that a learner needs, if any. It is an error if that is missing."""
    load = traits(learner.function).extra
    return load and load()


def declared_columns(learner: Component) -> dict[str, Metric]:
    """The columns that a learner declares in its attribute `columns`, for figures and claims."""
    columns = getattr(learner.function, "columns", {})
    if not isinstance(columns, Mapping) or not all(isinstance(m, Metric) for m in columns.values()):
        raise InputError(f"{learner.name}.columns must be a dictionary of lb.Metric by name.")
    return dict(columns)


def prepare(given: Component | Path, folder: Path, basis: Basis | None) -> Component:
    """The function that makes a given policy. A file is read now, and travels with the study."""
    if isinstance(given, Component):
        return given
    policy = policies.load_policy(folder / given, basis)
    return Component(str(given), lambda: policy, {})


def make(given: Component, domain: Any, cell: Cell) -> Any:
    """A given policy. Its function gets the `domain` and the cell's `seed`, if it takes them."""
    policy = given(**filled(given, cell, domain=domain))
    check_policy(policy, domain.n_actions, f"What {given.name} returns")
    return policy


def filled(component: Component, cell: Cell, **values: Any) -> dict[str, Any]:
    """Those of `values`, and a seed, that a function takes and the suite leaves out."""
    taken = inspect.signature(component.function).parameters
    if "seed" in taken:
        values["seed"] = int(cell.stream(Purpose.LEARNING).generate_state(1)[0])
    return {k: v for k, v in values.items() if k in taken and component.settings.get(k) is None}


def _required(function: Callable[..., Any]) -> set[str]:
    parameters = inspect.signature(function).parameters.values()
    return {
        p.name for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD
    }


def names_a_file(use: str, folder: Path) -> bool:
    """Whether a given policy is a policy file, and not a function."""
    if use in policies.CATALOGUE or use.endswith(".py"):
        return False
    return use.lower().endswith(".json") or (folder / use).is_file()

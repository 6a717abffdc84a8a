"""The command `estimate`."""

from pathlib import Path
from typing import Annotated, Any, cast

from typer import Argument, Option

from ..common.errors import InputError
from ..common.text import printable
from .log_options import Log, read_log, with_log_options


@with_log_options
def estimate(
    log: Log,
    policy: Annotated[
        str,
        Argument(
            metavar="POLICY", help="A policy file, or file.py:function that returns a policy."
        ),
    ],
    discount: Annotated[float, Option(help="The discount, from 0 to 1.")] = 0.95,
    method: Annotated[str, Option(metavar="NAME", help="model, lstdq, wis or dr.")] = "model",
    seed: Annotated[int, Option(help="Of the model's rollouts.")] = 0,
    **log_options: Any,
) -> None:
    """Value a policy by logged transitions, beside the behaviour that made them."""
    from ..fitting.estimation import compare

    loaded = _load(policy)
    samples = read_log(log, log_options)
    print(printable(repr(compare(samples, loaded, discount, method=cast(Any, method), seed=seed))))


def _load(name: str) -> Any:
    from ..plugins import checks
    from ..plugins.components import resolve
    from ..policies import load_policy

    if Path(name).is_file() and name.endswith(".py"):
        raise InputError(f'Name the function that returns the policy: "{name}:FUNCTION".')
    if Path(name).exists() or ".py:" not in name:
        return load_policy(name)
    return checks.call(resolve(name, {}))

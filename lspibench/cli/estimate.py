"""The command `estimate`."""

from pathlib import Path
from typing import Annotated, Any, cast

from typer import Argument, Option

from ..common.errors import InputError
from ..common.text import printable
from .log_options import Log, Over, read_log, with_log_options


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
    method: Annotated[
        str, Option(metavar="NAME", help="auto, model, dr, lstdq, wis, or file.py:function.")
    ] = "auto",
    over: Over = "starts",
    against: Annotated[
        str | None, Option(metavar="POLICY", help="Compare with this, and not the behaviour.")
    ] = None,
    seed: Annotated[int, Option(help="Of which episodes are held out, and of rollouts.")] = 0,
    **log_options: Any,
) -> None:
    """Value a policy by logged transitions, beside the behaviour that made them."""
    from ..fitting.estimation import compare

    policies = _load(policy), against and _load(against)
    samples = read_log(log, log_options)
    print(printable(repr(compare(samples, *policies, discount, method, cast(Any, over), seed))))


def _load(name: str) -> Any:
    from ..plugins import checks
    from ..plugins.components import resolve
    from ..policies import load_policy

    if Path(name).is_file() and name.endswith(".py"):
        raise InputError(f'Name the function that returns the policy: "{name}:FUNCTION".')
    if Path(name).exists() or ".py:" not in name:
        return load_policy(name)
    return checks.call(resolve(name, {}))

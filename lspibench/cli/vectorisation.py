"""The command `vectorisation`."""

from typing import Annotated, Any

from typer import Argument, Option

from ..common.errors import InputError
from ..common.text import printable


def vectorisation(
    suite: Annotated[
        str, Argument(metavar="SUITE", help="A suite file, or a shipped suite's name.")
    ],
    only: Annotated[
        list[str] | None, Option(metavar="SERIES", help="Ask about this series alone. Repeatable.")
    ] = None,
) -> None:
    """Say whether a suite's rollouts are vectorised, and which lines stop that."""
    from ..running.suite import load, title
    from ..studies.control import Control

    answers: dict[str, str] = {}  # Curves that differ only in their learner share their rollouts.
    for curve in load(suite, only=only or ()).curves:
        if not isinstance(curve.study, Control):
            raise InputError("Only a control study has rollouts.")
        parts = repr([curve.table.get(key) for key in ("domain", "basis", "policy")])
        if parts not in answers:
            answers[parts] = _answer(*curve.study.scored_parts())
        for line in f"{title(curve.series, curve.sweep)}: {answers[parts]}".splitlines():
            print(printable(line))


def _answer(domain: object, policy: Any) -> str:
    from ..bases.basis import Basis
    from ..domains.domain import Domain
    from ..policies.acting import Random, is_compiled
    from ..simulate import vectorisation as simulate

    basis = policy if isinstance(policy, Basis) else None
    compiled = not basis.batched if basis else policy is None or is_compiled(policy)
    if not (isinstance(domain, Domain) and (compiled or isinstance(policy, Random))):
        return "No rollouts are compiled."
    return str(simulate.vectorisation(domain, policy))

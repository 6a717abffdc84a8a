"""The page that `lspibench fit --report` writes."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from ..fitting import Fit
from . import fit_figures
from .blocks import Block, Entry, Page, Paragraph, Picture, Section, Sheet
from .pages import write_page

_FIGURES = (
    (
        fit_figures.comparison,
        "The policy and the logged behaviour",
        "Estimates with 95% intervals. The policy is better if the interval of the difference "
        "lies above 0, or for costs below 0.",
    ),
    (
        fit_figures.candidates,
        "The candidates",
        "Each was scored on episodes that it did not learn from. The chosen one is blue, and the "
        "dashed line is the behaviour.",
    ),
    (
        fit_figures.policy,
        "The actions in a sample of the logged states",
        "Of several state variables, the two that say most about the policy's action are shown.",
    ),
    (
        fit_figures.coverage,
        "How often the log took the policy's action nearby",
        "Blue dots are states in which the policy does what the log rarely did. Where there are "
        "no dots, the log has few states or none.",
    ),
)


def write_fit_report(fit: Fit, path: str | PathLike[str]) -> None:
    """Write `fit`, the result of `lb.fit`, to `path` as one HTML file that works offline."""
    account = fit.account
    comparison, candidates, policy, coverage = (
        Picture(number, title, caption, partial(_paint, paint, fit))
        for number, (paint, title, caption) in enumerate(_FIGURES, 1)
    )
    values = [("Policy", account.estimate), ("Behaviour", account.behaviour)]
    values.append(("Difference", account.difference))
    sheet = _sheet(
        "Values",
        ["Of", "Value"],
        [(name, repr(estimate)) for name, estimate in values],
        f"A value is the {account.log.meaning}.",
    )
    sections: dict[str, list[Block]] = {
        "Comparison": [sheet, comparison],
        "Candidates": [candidates],
        "Policy": [policy, _sheet("The policy", ["What", "Is"], fit.facts())],
        "Coverage": [coverage, _sheet("Checks", ["Check", "Result"], _checks(fit))],
    }
    if fit.samples.reading:
        sections["Log"] = [Paragraph(line) for line in fit.samples.reading]
    page = Page("A policy from a log", fit.verdict, [Section(*item) for item in sections.items()])
    write_page(Path(path), page, "lspibench fit")


def _paint(paint: Callable[[Fit], Any], fit: Fit, width: float | None) -> Any:
    return paint(fit)  # The page chooses its own widths.


def _checks(fit: Fit) -> list[tuple[str, str]]:
    account = fit.account
    checks = [
        ("Outside the data", f"{account.estimate.outside:.1%} of the policy's value"),
        ("Unsupported", f"in {account.unsupported:.1%} of states, its action is rare nearby"),
        ("Agreement", f"{account.agreement:.1%} of its actions are also learnt from less data"),
    ]
    if math.isfinite(account.bellman_error + account.held_out_error):
        errors = f"{account.bellman_error:.3g} on the log, {account.held_out_error:.3g} held out"
        checks.append(("Bellman error", f"{errors} (root mean square)"))
    return checks


def _sheet(
    title: str, header: list[str], rows: Iterable[Sequence[str]], caption: str = ""
) -> Sheet:
    return Sheet(
        title, caption, header, [[Entry(text) for text in row] for row in rows], prose=True
    )

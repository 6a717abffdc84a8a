"""Numbers as words, and users' words kept as text in every format."""

import re
from math import floor, isfinite, isnan, log10
from typing import Any

from .statistics import Summary

_LATEX = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # After \\ they would be options.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "∞": r"$\infty$",
    "≥": r"$\geq$",
    "≤": r"$\leq$",
    "\N{GREEK SMALL LETTER ALPHA}": r"$\alpha$",
    "\N{GREEK SMALL LETTER GAMMA}": r"$\gamma$",
    "λ": r"$\lambda$",
}
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|$&~#@]|:(?=\S)|(?<=www)\.|^[-+=](?![\d.])|^\d+[.)](?= |$)")


def one_line(text: Any) -> str:
    """One line with no control characters, which a terminal would obey."""
    return " ".join("".join(c if c.isprintable() else " " for c in str(text)).split())


def markdown(text: Any) -> str:
    """Text that GitHub's Markdown shows as it is."""
    return _MARKDOWN.sub(lambda found: f"{found[0][:-1]}\\{found[0][-1]}", one_line(text))


def latex(text: Any) -> str:
    """Text that LaTeX shows as it is."""
    return one_line(text).translate(str.maketrans(_LATEX))


def key(value: Any) -> str:
    """A setting or another exact value, such as 500 or 1e-06. A blank is empty."""
    if isinstance(value, str):
        return one_line(value)
    return "" if isnan(value) else f"{value:.10g}"


def number(value: float, resolution: float | None = None) -> str:
    """A measured value to three digits, or to the decimal place of `resolution`."""
    if not isfinite(value):
        return "n/a" if isnan(value) else "∞" if value > 0 else "-∞"
    if resolution is None:
        if value == round(value) and abs(value) < 1e7:
            return f"{value:z,.0f}"
        resolution = abs(value) / 100
    if abs(value) >= 1e7 or resolution < 1e-7:
        return f"{value:z.3g}"
    return f"{value:z,.{max(0, -floor(log10(resolution)))}f}"


def value_and_interval(estimate: Summary) -> tuple[str, str]:
    """Such as "0.960" and "[0.901, 0.989]". Seeds that all agree show no interval."""
    value, low, high, _ = estimate
    if not low < high:
        return number(value), ""
    resolution = None
    if isfinite(value) and any(isfinite(x) and x != round(x) for x in (value, low, high)):
        width = high - low
        resolution = min(max(abs(value), width) / 100, width / 5)
        resolution = resolution if isfinite(resolution) else None
    return number(value, resolution), f"[{number(low, resolution)}, {number(high, resolution)}]"


def count(amount: int, noun: str) -> str:
    """Such as "1 seed" or "1,000 seeds"."""
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"

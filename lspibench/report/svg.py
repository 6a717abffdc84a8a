"""Matplotlib's SVG, made small, and made to follow a reader's dark mode."""

import re

# The neutral colours of figures, and what dark mode puts in their place.
INK, FAINT, RULE, GRID, PAPER = "#22272e", "#59636e", "#c4cad1", "#e6e8eb", "#ffffff"
_DARK = {INK: "#e3e7eb", FAINT: "#a2acb7", RULE: "#565f69", GRID: "#2c323a", PAPER: "#15191e"}

_TAG = re.compile(r"<(?:path|use|text|tspan) [^>]*>")  # In a user's text, "<" is escaped.
_FINE_DIGITS = re.compile(r'(?<=[ "(-])(\d\d+\.\d|\d\.\d\d)\d+')
_DOT = re.compile(r"M (\S+ \S+) L \1 ")
_RULES = re.compile(r"(?<=<style type=\"text/css\">)[^<]*")


def compact(svg: str) -> str:
    """The same picture, to a tenth of a point, with each style written once as a class."""
    classes: dict[str, int] = {}

    def as_class(style: re.Match) -> str:
        return f'class="s{classes.setdefault(style[1], len(classes))}"'

    def shortened(found: re.Match) -> str:
        tag = re.sub(r'style="([^"]*)"', as_class, " ".join(found[0].split()))
        tag = re.sub(r' transform="rotate\(-0 [^"]*"', "", tag)
        return _DOT.sub(r"M\1h0", _FINE_DIGITS.sub(r"\1", tag))

    svg = _TAG.sub(shortened, svg[svg.index("<svg") :])
    svg = re.sub(r">\s*\n\s*<", "><", re.sub(r'<g id="[^"]*">', "<g>", svg))
    rules = "".join(f".s{number}{{{style}}}" for style, number in classes.items())
    return _RULES.sub(lambda found: found[0] + rules, svg, count=1)


def following_dark_mode(svg: str) -> str:
    """A compact figure for a page. The one that is saved for a paper stays light."""

    def with_dark_rules(found: re.Match) -> str:
        rules = [rule for rule in found[0].split("}") if any(light in rule for light in _DARK)]
        dark = re.sub("|".join(_DARK), lambda light: _DARK[light[0]], "}".join([*rules, ""]))
        return f"{found[0]}@media(prefers-color-scheme:dark){{{dark}}}"

    return _RULES.sub(with_dark_rules, svg, count=1)


def points_wide(svg: str) -> int:
    found = re.search(r'width="(\d+)', svg)
    return int(found[1]) if found else 0

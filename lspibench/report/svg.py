"""Matplotlib's SVG, made small, and made to follow a reader's dark mode."""

import re

# The neutral colours of figures, and what dark mode puts in their place.
INK, RULE, GRID, PAPER = "#22272e", "#c4cad1", "#e6e8eb", "#ffffff"
_DARK = {INK: "#e3e7eb", RULE: "#565f69", GRID: "#2c323a", PAPER: "#15191e"}

_TAG = re.compile(r"(<(?:path|use|text|tspan) [^>]*>)")  # In a user's text, "<" is escaped.
_FINE_DIGITS = re.compile(r'(?<=[ "(-])(\d\d+\.\d|\d\.\d\d)\d+')
_RULES = re.compile(r"(?<=<style type=\"text/css\">)[^<]*")


def compact(svg: str) -> str:
    """The same picture, to a tenth of a point, with each style written once as a class."""
    classes: dict[str, int] = {}

    def as_class(style: re.Match) -> str:
        return f'class="s{classes.setdefault(style[1], len(classes))}"'

    # Tags and what lies between them take turns. All the tags are shortened at once, as one text.
    pieces = _TAG.split(svg[svg.index("<svg") :])
    tags = re.sub(r'style="([^"]*)"', as_class, " ".join("\0".join(pieces[1::2]).split()))
    tags = re.sub(r' transform="rotate\(-0 [^"]*"', "", tags)
    pieces[1::2] = _FINE_DIGITS.sub(r"\1", tags).split("\0")
    svg = "".join(pieces)
    svg = re.sub(r">\s*\n\s*<", "><", re.sub(r'<g id="[^"]*">', "<g>", svg))
    rules = "".join(f".s{number}{{{style}}}" for style, number in classes.items())
    return _RULES.sub(lambda found: found[0] + rules, svg, count=1)


def following_dark_mode(svg: str) -> str:
    """A compact figure for a page. The one that is saved for a paper stays light."""

    def with_dark_rules(found: re.Match) -> str:
        rules = [rule for rule in found[0].split("}") if any(light in rule for light in _DARK)]
        # White text stands on the dark cells of a heat map, which keep their colour.
        rules = [rule for rule in rules if not ("font" in rule and PAPER in rule)]
        dark = re.sub("|".join(_DARK), lambda light: _DARK[light[0]], "}".join([*rules, ""]))
        return f"{found[0]}@media(prefers-color-scheme:dark){{{dark}}}"

    return _RULES.sub(with_dark_rules, svg, count=1)


def points_wide(svg: str) -> int:
    found = re.search(r'width="(\d+)', svg)
    return int(found[1]) if found else 0

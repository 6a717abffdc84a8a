"""Users' words, kept as text in every format, and the mathematics that a suite asks for.

Inside the report a formula stands between two Unicode noncharacters, which are reserved for such
use. So a label can be joined to any other text, and each format spells the formula its own way.
"""

import re
from collections.abc import Callable
from typing import Any

from pylatexenc.latexencode import get_builtin_uni2latex_dict

LONGEST_WORD = 16  # In a table, a longer word may be broken anywhere.

_BREAK = "\N{ZERO WIDTH SPACE}"
_LONG = re.compile(rf"\S{{{LONGEST_WORD + 1},}}")
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"
_FORMULA = re.compile(f"{_OPEN}([^{_OPEN}{_CLOSE}]*){_CLOSE}")
_LATEX = str.maketrans(
    {
        **{
            code: f"{{{macro}}}"
            for code, macro in get_builtin_uni2latex_dict().items()
            if code > 127
        },
        **{character: f"\\{character}" for character in "#$%&_{}"},
        **{character: f"{{{character}}}" for character in "[]*"},  # After \\ they are options.
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "\N{MINUS SIGN}": "$-$",
        _BREAK: r"\allowbreak{}",
    }
)
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|$&~#@]|:(?=\S)|(?<=www)\.|^[-+=](?![\d.])|^\d+[.)](?= |$)")
_NEGATIVE = re.compile(r"(?<![\w-])-(?=\d)")


def with_math(label: str) -> str:
    """A label in which `$...$` is a formula. Its spaces go, so that no line breaks inside it."""

    def marked(found: re.Match) -> str:
        formula = re.sub(r"(?<=[A-Za-z])\s+(?=[A-Za-z])", "{}", found[1]).replace("\\ ", "\\;")
        return _OPEN + "".join(formula.split()) + _CLOSE

    return re.sub(r"\$([^$]+)\$", marked, label)


def one_line(text: Any) -> str:
    """One line with no control characters, which a terminal would obey."""
    text = str(text)
    if not text.isprintable():
        text = "".join(c if c.isprintable() or c in (_OPEN, _CLOSE) else " " for c in text)
    return " ".join(text.split())


def spelt(text: str, words: Callable[[str], str], formula: Callable[[str], str]) -> str:
    """The text, with each run of words and each formula put through its function."""
    parts = _FORMULA.split(text)
    return "".join((formula if index % 2 else words)(part) for index, part in enumerate(parts))


def plain(text: Any) -> str:
    """Text for HTML, CSV and the terminal, with formulas in Unicode."""
    return spelt(one_line(text), str, _in_unicode)


def markdown(text: Any) -> str:
    """Text that GitHub's Markdown shows as it is."""
    return _MARKDOWN.sub(lambda found: f"{found[0][:-1]}\\{found[0][-1]}", plain(text))


def latex(text: Any) -> str:
    """Text that LaTeX shows as it is."""

    def escaped(words: str) -> str:
        words = _LONG.sub(lambda word: _BREAK.join(word[0]), _NEGATIVE.sub("\N{MINUS SIGN}", words))
        return words.translate(_LATEX)

    return spelt(one_line(text), escaped, "${}$".format)


def slug(text: str) -> str:
    """Letters, digits and hyphens, for the name of a file or an anchor."""
    return "-".join(re.findall("[a-z0-9]+", text.lower()))[:60].rstrip("-")


def _in_unicode(formula: str) -> str:
    from pylatexenc.latex2text import LatexNodes2Text

    return LatexNodes2Text().latex_to_text(formula)

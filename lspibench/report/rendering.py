"""A page as HTML or Markdown, with its tables as CSV and LaTeX."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import jinja2

from . import exports, layout, markup
from .blocks import Block, Page, Picture, Sheet
from .svg import following_dark_mode, points_wide

_TYPES = {"csv": "text/csv", "tex": "application/x-tex", "svg": "image/svg+xml"}


def numbered(page: Page) -> Page:
    """The page with a number and a distinct name for each table."""
    names: set[str] = set()

    def named(block: Block) -> Block:
        if not isinstance(block, Sheet):
            return block
        name = stem = block.name or markup.slug(block.title) or "untitled"
        repeats = 1
        while name.lower() in names:
            name = f"{stem}-{(repeats := repeats + 1)}"
        names.add(name.lower())
        return block._replace(name=name, number=len(names))

    sections = [part._replace(blocks=list(map(named, part.blocks))) for part in page.sections]
    return page._replace(sections=sections)


def attachments(page: Page, width: float | None = None) -> dict[str, bytes | str]:
    """The CSV and LaTeX files of a page's tables and figures, by path."""
    files: dict[str, bytes | str] = {}
    for block in page.blocks():
        if isinstance(block, Sheet):
            files[f"csv/table-{block.number}.csv"] = exports.sheet_csv(block)
            parts = list(layout.for_paper(block, width))
            for form, bare in (("table", False), ("tabular", True)):
                path = f"latex/{form}-{block.name}.tex"
                files[path] = _fill("table.tex", sheet=block, parts=parts, path=path, bare=bare)
        elif isinstance(block, Picture) and block.data:
            files[f"csv/figure-{block.number}.csv"] = exports.as_csv(block.data)
    return files


def render(
    page: Page, kind: str, files: Mapping[str, bytes | str], command: str = "lspibench report"
) -> str:
    """The page as `html`, which holds the `files` of its tables and figures, or as `md`."""
    return _fill(f"page.{kind}", page=page, files=files, command=command)


def _data_url(content: str, suffix: str) -> str:
    """A URL that is safe between single quotes. It compresses far better than base64."""
    for character in "%#&'" if suffix == "svg" else "%#&'<>":
        content = content.replace(character, quote(character))
    escaped = re.sub(r"[^ -~]+", lambda found: quote(found[0]), content)
    return f"data:{_TYPES[suffix]};charset=utf-8,{escaped}"


def _fill(template: str, **context: Any) -> str:
    return _TEMPLATES.get_template(f"{template}.j2").render(context)


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("lspibench.report"),
    autoescape=jinja2.select_autoescape(["html.j2"]),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
    auto_reload=False,
    optimized=False,  # Optimising a template takes longer than filling it once.
)
_TEMPLATES.filters |= {
    "md": markup.markdown,
    "tex": markup.latex,
    "plain": markup.plain,
    "anchor": markup.slug,
    "data_url": _data_url,
    "points_wide": points_wide,
    "following_dark_mode": following_dark_mode,
    "kind": lambda block: type(block).__name__,
}

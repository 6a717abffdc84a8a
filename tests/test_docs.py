"""Runs each page's examples in order, and the notebook's cells, in an empty folder.

A block that starts with `# file: NAME` is written to that file. Python blocks are run, and so are
the `$ lspibench` commands of console blocks.
"""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from lspibench.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(
        r"^```(python|toml|console|csv|text)\n(.*?)^```", page.read_text(), re.S | re.M
    )


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda p: p.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for language, text in blocks(page):
        if file := re.match(r"# file: (.+)\n", text):
            Path(file[1]).write_text(text[file.end() :])
        elif language == "python":
            exec(compile(text, page.name, "exec"), namespace)
        elif language == "console":
            for command in re.findall(r"^\$ (lspibench .*)", text.replace("\\\n", ""), re.M):
                monkeypatch.setattr(sys, "argv", shlex.split(command))
                with pytest.raises(SystemExit) as stop:
                    main()
                assert not stop.value.code, command


def test_notebook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    notebook = json.loads((ROOT / "docs/pendulum.ipynb").read_text("utf-8"))
    namespace = {"__name__": "example"}
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            assert not cell["outputs"], "Clear the notebook's outputs."
            exec(compile("".join(cell["source"]), cell["id"], "exec"), namespace)
    assert not namespace["run"].failures  # A failed cell does not raise.


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)


def anchors(page):
    """The names by which GitHub and Sphinx link to a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda p: p.name)
def test_links(page):
    assert page.read_text().startswith("# ")
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\(docs/([^)#]+)\)", (ROOT / "README.md").read_text())
    assert {page.name for page in ROOT.glob("docs/*.md")} <= set(listed)

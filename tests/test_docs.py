"""Runs each page's examples in order, and the notebook's cells, in an empty folder.

A block that starts with `# file: NAME` is written to that file. Python blocks are run, and so are
the `$ lspibench` lines of console blocks.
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
            for command in re.findall(r"^\$ (lspibench .*)", text, re.M):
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


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links(page):
    assert page.read_text().startswith("# ")
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target

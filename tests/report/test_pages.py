import csv
import json
import re
import shutil
import subprocess
import sys
from html import unescape
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.console import Console
from synthetic_runs import learning, scores, write_run

from lspibench.common.errors import InputError
from lspibench.report import markup, summary, write_report
from lspibench.report.pages import notebook_html
from lspibench.run_directory import read_run

NAMES = ["<script>", "a|b", "$x_1", "50% & more", "=1+1", "[red]../../x", "_y $\\z$", "nan"]
MARKDOWN = MarkdownIt().enable(["table", "strikethrough"])


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data.strip())


def contents(directory):
    return {p.relative_to(directory): p.read_bytes() for p in directory.rglob("*") if p.is_file()}


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """A run in which every piece of text is markup in some format."""
    claims = [
        {"text": name, "source": name, "metric": "steps", "about": 1, "where": {"series": name}}
        for name in NAMES
    ]
    report = {"headline": "steps", "pairs": [NAMES[:2]]}
    rows = learning(NAMES, sizes=(400, 800), seeds=3)
    directory = tmp_path_factory.mktemp("odd") / "run"
    write_run(directory, rows, title="<script>\x1b[2J", claims=claims, report=report)
    write_report(directory, pdf=True, latex=True)
    return directory


def test_names_stay_text_in_html_and_markdown(odd):
    pages = [(odd / "report.html").read_text(), MARKDOWN.render((odd / "report.md").read_text())]
    for page in map(Parsed, pages):
        assert set(NAMES) <= set(page.texts)
        assert not page.tags & {"script", "em"}


def test_names_stay_text_in_latex_csv_paths_and_the_terminal(odd):
    table = (odd / "latex/table-summary.tex").read_text()
    for name in (r"\textless{}script", r"a\textbar{}b &", r"\$x\_1 &", r"50\% \& more &", "{[}red"):
        assert f"\n{name}" in table
    with (odd / "claims.csv").open() as file:
        claims = [row["claim"] for row in csv.DictReader(file)]
    assert claims == [name.replace("=", "'=") for name in NAMES]
    assert list(read_run(odd).frame["series"].unique()) == NAMES
    assert all(
        re.fullmatch(r"run/[a-z/]+[a-z\d-]*\.\w+", p.as_posix()) for p in contents(odd.parent)
    )
    with (console := Console(width=100)).capture() as printed:
        console.print(summary(odd))
    assert all(name in printed.get() for name in NAMES)
    assert "\x1b" not in printed.get()


@given(st.text("\\`*_[]()<>|$&~#!-+=.:1a; \n", max_size=12))
@example("1. a")
@example("---")
@example("&amp;")
def test_markdown_shows_any_text_as_it_is(words):
    page = Parsed(MARKDOWN.render(markup.markdown(words)))
    assert page.tags <= {"p"}
    assert "".join(page.texts) == " ".join(words.split())


def test_a_fresh_process_writes_the_same_bytes_without_numba(odd):
    before = contents(odd)
    for path in before:
        if path.name not in ("run.json", "results.csv"):
            (odd / path).unlink()
    script = (
        "import sys; from lspibench.report import write_report;"
        "write_report(sys.argv[1], pdf=True, latex=True); assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, odd], check=True)
    assert contents(odd) == before


def test_old_figures_go_and_other_files_stay(tmp_path):
    write_report(write_run(tmp_path, learning(seeds=2)), png=True)
    (tmp_path / "figures/my-own.png").touch()
    write_report(write_run(tmp_path, learning(seeds=2), report={"headline": "steps"}))
    names = {path.name for path in (tmp_path / "figures").iterdir()}
    assert names == {"figure-1.svg", "figure-1.png", "my-own.png"}


def test_an_unfinished_run_says_what_is_missing(tmp_path):
    rows = [
        r for r in learning(seeds=5) if (r["series"], r["size"], r["seed"]) != ("other", 400, 2)
    ]
    write_report(write_run(tmp_path, rows, missing=1, report={"figures": []}))
    page = (tmp_path / "report.md").read_text()
    assert "unfinished: 1 of 30 cells missing" in page
    assert "| other | 400 | 4 of 5 |" in page


def test_a_run_with_no_results_gets_a_report(tmp_path):
    write_run(tmp_path, learning(seeds=5), missing=30)
    (tmp_path / "results.csv").write_text("series,size,seed\n")
    record = json.loads((tmp_path / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(record | {"cells": {"expected": 30, "done": 0}}))
    write_report(tmp_path)
    assert "| lspi | 100 | 0 of 5 |" in (tmp_path / "report.md").read_text()


def test_tables_count_diverged_rows_and_find_levels(tmp_path):
    rows = scores([9, 9, np.inf], status="diverged") + scores([1, 2, 3], size=200, status="ok")
    report = {"headline": "error", "levels": {"error": 2}, "figures": []}
    write_report(write_run(tmp_path, rows, report=report))
    page = (tmp_path / "report.md").read_text()
    assert "3 fits diverged" in page
    assert "| lspi | 100 | ∞ (1 infinite) | 9 (1 infinite) |" in page
    assert "| lspi | Error at most 2 | 200 | never |" in page
    assert "| Series | diverged | ok |\n|---|--:|--:|\n| lspi | 3 | 3 |" in page


def test_a_solve_that_failed_is_named_at_the_top(tmp_path):
    write_report(write_run(tmp_path, scores([1, 2], status="unsolved"), report={"figures": []}))
    assert "2 fits stopped at a solve" in (tmp_path / "report.md").read_text()


def test_what_is_not_a_run_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a run directory"):
        write_report(tmp_path)
    record = json.loads((write_run(tmp_path, scores([1, 2])) / "run.json").read_text())
    for content, message in [
        ("{", "cannot be read"),
        ("[1]", "not the record of a run"),
        (json.dumps({"format": 2}), "format 2.* Upgrade"),
        (json.dumps(record | {"tables": ["../results"]}), "not the name of a table"),
        (json.dumps(record | {"tables": ["paths"]}), r"paths\.csv cannot be read"),
    ]:
        (tmp_path / "run.json").write_text(content)
        with pytest.raises(InputError, match=message):
            write_report(tmp_path)


def test_a_folder_of_runs_gets_an_index(tmp_path, command):
    claims = [{"text": "Small.", "metric": "error", "below": 0}]
    write_run(tmp_path / "a (b)", scores(range(9, 19)), claims=claims, report={"figures": []})
    assert command("report", tmp_path)[0] == 0
    index = (tmp_path / "index.md").read_text()
    assert "[Made up](a%20%28b%29/report.md)" in index
    assert "**Not reproduced:** Small.<br>Measured: 13.5 " in index
    assert "1 claim: 1 not reproduced" in index
    assert 'href="../index.html"' in (tmp_path / "a (b)/report.html").read_text()


def written(directory, rows, **run):
    """The Markdown of a report that draws nothing."""
    run["report"] = {"figures": []} | run.get("report", {})
    write_report(write_run(directory, rows, **run), latex=True)
    return (directory / "report.md").read_text()


def test_a_report_opens_with_its_headline_claims(tmp_path):
    claims = [
        {"text": "Minor.", "metric": "error", "above": 0},
        {"text": "Major.", "metric": "error", "about": 50, "expected": "50", "headline": True},
    ]
    opening = written(tmp_path, scores(range(9, 19)), claims=claims).split("### Table 1")[0]
    assert re.search(r"Not reproduced:\*\* Major.<br>Measured: 13.5 .* Expected: 50", opening)
    assert "Minor" not in opening
    assert "2 claims: 1 reproduced, 1 not reproduced." in opening


def test_a_suite_that_asks_nothing_is_told_which_series_ends_best(tmp_path):
    rows = [
        row
        for series, errors in {"slow": (9, 1), "early": (2, 2)}.items()
        for number, error in enumerate(errors, 1)
        for row in scores([error, error + 1], series, round=number)
    ]
    page = written(tmp_path, rows, row_keys=["round"])
    assert (
        "slow is the best of 2, for Training episodes = 100. The lead over early is 1 (a f" in page
    )
    assert "| slow | 100 | 1.5 " in page
    assert "those of the last round" in page


def test_the_best_is_set_against_the_next_and_against_the_best_learner(tmp_path):
    means = {"expert": 1600, "rule": 1590, "lspi": 100, "other": 50}
    noise = {"rule": np.tile([-40, 40], 10)}
    rows = [
        row
        for name, mean in means.items()
        for row in scores(mean + np.arange(-9.5, 10) + noise.get(name, 0), name, metric="steps")
    ]
    given = {"settings": {"policy": {"use": "constant"}}}
    run = {"curve": lambda name: given if name in ("expert", "rule") else {}}
    claims = [{"text": "Any.", "metric": "steps", "where": {"series": "lspi"}, "above": 0}]
    page = written(tmp_path, rows, claims=claims, **run)
    assert (
        "expert is the best of 4, for Training episodes = 100. The lead over rule is 10, which may "
        "be chance. The lead over lspi, the best learner, is 1,500 (a factor of 16)."
    ) in page
    assert "best of" not in written(tmp_path, rows, report={"ranking": False}, **run)


def test_each_row_of_a_summary_has_its_best_and_ties_are_shared(tmp_path):
    errors = {"a": (1, 2, 3), "b": (5, 4, 4), "c": (1, 7, 8)}
    rows = [
        row
        for series, values in errors.items()
        for method, error in zip("xyz", values, strict=True)
        for row in scores([error, error + 2], series, method=method)
    ]
    table = {"rows": "series", "columns": "method", "best": "method"}
    page = written(tmp_path, rows, row_keys=["method"], report={"summary": table})
    assert "Of the 3 cases, the best or joint best is x in 2; y in 1; z in 1." in page
    assert "y and z tie as the best of 3, for b. The lead over x is 1 (a factor of 1.20)" in page


def test_a_column_has_one_format_and_a_caption_counts_all_seeds(tmp_path):
    rows = scores([8e8, 9e8, 1e9], "a") + scores([2e6, 2e6 + 8], "b")
    page = written(tmp_path, rows, report={"summary": {"statistics": ["max"], "rows": "series"}})
    assert "| a | 1.00e+09 |\n| b | 2.00e+06 (2 seeds) |" in page
    assert "Over 2 to 3 seeds" in page


def test_a_page_names_its_interval_its_results_and_how_to_install(tmp_path):
    page = written(tmp_path, learning(seeds=3), report={"interval": "bootstrap"})
    assert "are from a bootstrap of the seeds" in page.split("### Table 1")[0]
    assert "(<results.csv>)" in page
    assert page.index("pip install") < page.index("lspibench run made-up")
    assert 'download="made-up-table-1.csv"' in (tmp_path / "report.html").read_text()


def test_the_index_is_grouped_and_shows_each_first_figure(tmp_path, command):
    reports = {"a": {"figures": []}, "b": {"group": "First", "place": 1, "headline": "steps"}}
    for name, report in reports.items():
        write_run(tmp_path / name, learning(seeds=2), title=name.upper(), report=report)
    assert command("report", tmp_path)[0] == 0
    index = (tmp_path / "index.md").read_text()
    assert re.findall(r"^##+ \[?(\w+)", index, re.M) == ["First", "B", "Reports", "A", "Terms"]
    (figure,) = re.findall('src="([^"]*)"', index)
    assert (tmp_path / figure).is_file()


def test_a_width_holds_for_every_file_and_for_later_reports(tmp_path, command):
    write_run(tmp_path, learning(seeds=2), report={"headline": "steps"})
    assert command("report", tmp_path, "--pdf", "--width", 3.25)[0] == 0
    write_report(tmp_path)
    assert b"/MediaBox [ 0 0 234 " in (tmp_path / "figures/figure-1.pdf").read_bytes()
    assert 'width="234pt"' in (tmp_path / "figures/figure-1.svg").read_text()
    (tmp_path / "width.txt").write_text("wide")
    with pytest.raises(InputError, match="must hold a width"):
        write_report(tmp_path)


def test_a_notebook_gets_the_answer_and_every_figure(tmp_path):
    page = unescape(notebook_html(write_run(tmp_path, learning(seeds=3))))
    assert "is the best of 2" in page
    assert page.count("<img ") == 2
    assert not (tmp_path / "figures").exists()


def test_one_cell_is_reported_as_such_without_drawing_or_intervals(tmp_path):
    write_run(tmp_path, scores([1]))
    script = (
        "import sys; from lspibench.report import write_report; write_report(sys.argv[1]);"
        "assert not {'matplotlib', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    assert "This run has one seed" in (tmp_path / "report.md").read_text()


def test_the_terminal_keeps_every_number_whole_in_80_columns(tmp_path):
    statistics = ["mean", "median", "iqm"]
    rows = learning(["a rather long name for a series", "another"], seeds=8)
    write_run(tmp_path, rows, report={"summary": {"statistics": statistics}})

    def printed(width):
        with (console := Console(width=width)).capture() as output:
            console.print(summary(tmp_path))
        return output.get()

    assert max(map(len, printed(80).splitlines())) <= 80 < max(map(len, printed(400).splitlines()))
    narrow, wide = (re.findall(r"\[[-\d.,]+, [-\d.,]+]", printed(width)) for width in (80, 400))
    assert len(wide) > 20
    assert set(wide) - set(narrow) == set()


def test_the_numbers_of_tables_and_figures_are_csv(odd):
    errors = pd.read_csv(odd / "results.csv").query("size == 800").groupby("series", sort=False)
    means = errors["steps"].mean().to_numpy()[: len(NAMES) - 1]  # pandas drops "nan".
    table, figure = (pd.read_csv(odd / f"csv/{name}-1.csv") for name in ("table", "figure"))
    assert table["Balancing steps"][:-1].tolist() == pytest.approx(means)
    assert figure.query("size == 800")["value"][:-1].tolist() == pytest.approx(means)
    assert table["Balancing steps (low)"].tolist() == figure.query("size == 800")["low"].tolist()
    assert "'=1+1" in set(table["Series"]) & set(figure["series"])


def test_latex_has_stable_names_labels_the_best_entry_and_math(tmp_path):
    rows = scores([1, 3], "a") + scores([1, 2], "b")
    table = {"title": "Final error", "rows": "series", "best": "series"}
    report = {"math": True, "labels": {"a": r"TD($\lambda$) at 5$"}, "tables": [table]}
    page = written(tmp_path, rows, report=report)
    assert r"| TD(λ) at 5\$ |" in page
    whole, bare = (tmp_path / f"latex/{form}-final-error.tex" for form in ("table", "tabular"))
    assert r"\label{tab:final-error}" in whole.read_text()
    assert "\nTD($\\lambda$) at 5\\$ & 2.0 " in bare.read_text()
    assert "\nb & \\textbf{1.5" in bare.read_text()
    assert r"\begin{table}" not in bare.read_text()

    before, copy = whole.read_text(), shutil.copy(whole, tmp_path / "latex/table-1.tex")
    written(tmp_path, rows, report=report | {"tables": [{"title": "First"}, table]})
    assert whole.read_text() == before
    written(tmp_path, rows, report={"tables": []})
    assert (whole.exists(), copy.exists()) == (False, True)

"""Every table, in both its forms, through real LaTeX."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from synthetic_runs import learning, write_run

from lspibench.report.findings import Findings
from lspibench.report.measures import Measures
from lspibench.report.pages import report_page
from lspibench.report.rendering import attachments
from lspibench.run_directory import read_run

pytestmark = [
    pytest.mark.latex,
    pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex"),
]

SHIPPED = sorted(Path(__file__).parents[2].glob("reports/*/run.json"))
NAMES = ["[a]|b", "*$x_1^2", "50% & ~more #1", r"\input{x} <λ≥Γ> é", "math", "Long" * 20]


def typeset(files, folder, inches=None):
    """The faults of a paper with these tables, whose text is as wide as LaTeX's or `inches`."""
    (folder / "latex").mkdir()
    lines = [r"\pdfcompresslevel=0\documentclass{article}\usepackage{booktabs,graphicx}"]
    lines += [rf"\textwidth={inches}in" if inches else "", r"\parindent=0pt\begin{document}"]
    for path in (path for path in files if path.endswith(".tex")):
        (folder / path).write_text(files[path], "utf-8")
        lines.append(rf"\input{{{path}}}\clearpage")
    (folder / "paper.tex").write_text("\n".join([*lines, r"\end{document}"]))
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]
    faults = re.findall(r"Overfull \\[hv]box.*\n.*|Float too large.*", done.stdout)
    pdf = (folder / "paper.pdf").read_text("latin-1")
    # PDF gives sizes in points of 1/72 inch, and TeX in points of 1/72.27.
    sizes = {round(float(size) * 72.27 / 72, 1) for size in re.findall(r"/F\d+ ([\d.]+) Tf", pdf)}
    faults += [f"type of {size} pt" for size in sizes if size < 7]
    scales = re.findall(r"^([\d.]+) 0 0 [\d.]+ \S+ \S+ cm$", pdf, re.M)
    return faults + [f"scaled by {scale}" for scale in scales if float(scale) < 1]


def tables_of(directory, inches=None):
    measures = Measures(read_run(directory))
    return attachments(report_page(measures, Findings(measures)), inches)


@pytest.mark.parametrize(
    ("table", "fault"),
    [
        (r"{\tiny small}", "type of 5.0 pt"),
        (r"\resizebox{1cm}{!}{\mbox{a shrunken table}}", "scaled by"),
        (r"\begin{tabular}{p{6in}}wide\end{tabular}", r"Overfull \hbox"),
        (r"\begin{table}\rule{1pt}{10in}\end{table}", "Float too large"),
    ],
)
def test_the_check_finds_small_type_and_overruns(tmp_path, table, fault):
    (found,) = typeset({"latex/bad.tex": table}, tmp_path)
    assert found.startswith(fault)


@pytest.mark.parametrize("inches", [None, 3.25])
def test_any_text_fits(tmp_path, inches):
    report = {
        "math": True,
        "labels": {"math": r"TD($\lambda \le 1$)"},
        "summary": {"best": "series"},
    }
    claims = [{"text": name, "source": name, "metric": "steps", "about": 1} for name in NAMES]
    rows = learning(NAMES, sizes=range(100, 1300, 100), seeds=3)
    run = write_run(tmp_path / "run", rows, report=report, claims=claims)
    assert typeset(tables_of(run, inches), tmp_path, inches) == []
    assert r"\newlabel{tab:summary}" in (tmp_path / "paper.aux").read_text(errors="replace")


@pytest.mark.parametrize("inches", [None, 3.25])
@pytest.mark.parametrize("record", SHIPPED, ids=lambda record: record.parent.name)
def test_every_shipped_table_fits_in_readable_type(record, tmp_path, inches):
    assert typeset(tables_of(record.parent, inches), tmp_path, inches) == []

"""Every table, in both its forms, through real LaTeX."""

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
NAMES = ["[a]|b", "*$x_1^2", "50% & ~more #1", r"\input{x} <λ≥Γ> é", "math"]


def compile_tables(directory, folder):
    measures = Measures(read_run(directory))
    files = attachments(report_page(measures, Findings(measures)))
    (folder / "latex").mkdir()
    lines = [r"\documentclass{article}\usepackage{booktabs,graphicx,longtable}\begin{document}"]
    for path in (path for path in files if path.endswith(".tex")):
        (folder / path).write_text(files[path], "utf-8")
        lines.append(rf"\input{{{path}}}\clearpage")
    (folder / "paper.tex").write_text("\n".join([*lines, r"\end{document}"]))
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]
    assert r"\newlabel{tab:summary}" in (folder / "paper.aux").read_text(errors="replace")


def test_any_text_compiles(tmp_path):
    report = {
        "math": True,
        "labels": {"math": r"TD($\lambda_1 \le \frac{1}{2}$)"},
        "summary": {"best": "series"},
    }
    claims = [{"text": name, "source": name, "metric": "steps", "about": 1} for name in NAMES]
    rows = learning(NAMES, sizes=range(100, 700, 100), seeds=3)
    compile_tables(write_run(tmp_path / "run", rows, report=report, claims=claims), tmp_path)


@pytest.mark.parametrize("record", SHIPPED, ids=lambda record: record.parent.name)
def test_a_shipped_report_compiles(record, tmp_path):
    compile_tables(record.parent, tmp_path)

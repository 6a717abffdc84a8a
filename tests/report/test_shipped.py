"""Each committed report is what its suite and its results give today.

If one of these fails, run `python reports/refresh.py --rebuild NAME`, or leave out `--rebuild` if
the results must change. Figures are not drawn again, as their bytes depend on Matplotlib's version.
"""

import json
import re
import runpy
from math import isnan
from pathlib import Path

import pytest

from lspibench.report import exports, rendering
from lspibench.report.findings import Findings
from lspibench.report.measures import Measures
from lspibench.report.pages import index_page, report_page
from lspibench.report.statistics import Scores
from lspibench.run_directory import read_run
from lspibench.running.source import shipped
from lspibench.running.suite import load

REPORTS = Path(__file__).parents[2] / "reports"
NAMES = sorted(shipped())
reworded = runpy.run_path(str(REPORTS / "refresh.py"))["reworded"]


def assert_committed(page, stem, files):
    """The seven digits of the CSV inside a page are left out: the last may depend on SciPy."""
    for kind in ("md", "html"):
        texts = rendering.render(page, kind, files), stem.with_suffix(f".{kind}").read_text("utf-8")
        today, committed = (re.sub("data:text/csv[^']*", "", text).splitlines() for text in texts)
        assert today == committed


@pytest.fixture
def within_range(monkeypatch):
    """Check each estimate that is made against the range of its metric."""
    estimate = Scores.estimate

    def checked(scores, statistic, interval=True):
        found = estimate(scores, statistic, interval)
        if not interval:
            return found
        floor, ceiling = (0, 1) if statistic == "wins" else scores.metric.bounds
        if scores.baseline is not None and statistic != "wins":
            floor, ceiling = floor - ceiling, ceiling - floor
        inside = floor - 1e-9 <= found.low <= found.high <= ceiling + 1e-9
        assert inside or isnan(found.low), (scores.metric, found)
        return found

    monkeypatch.setattr(Scores, "estimate", checked)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.usefixtures("within_range")
def test_a_report_is_current(name):
    directory = REPORTS / name
    stored = json.loads((directory / "run.json").read_text())
    assert json.loads(json.dumps(reworded(stored, load(shipped()[name])))) == stored
    assert stored["command"] == f"lspibench run {name}"
    assert stored["cells"]["done"] == stored["cells"]["expected"]
    assert stored["timing"]["seconds"] == stored["seconds"]

    measures = Measures(read_run(directory))
    measured = (measures.record.metrics.keys() & set(measures.frame)) - set(measures.keys)
    assert [metric for metric in measured if not measures.metric(metric).bounds] == []
    findings = Findings(measures)
    page = report_page(measures, findings)
    figures = {
        f"figures/{path.name}": path.read_text("utf-8") for path in directory.glob("figures/*.svg")
    }
    assert_committed(page, directory / "report", figures | rendering.attachments(page))
    assert exports.claims_csv(findings) == (directory / "claims.csv").read_text("utf-8")


def test_the_index_is_current():
    assert sorted(path.parent.name for path in REPORTS.glob("*/run.json")) == NAMES
    page = index_page([Measures(read_run(REPORTS / name)) for name in NAMES])
    assert_committed(page, REPORTS / "index", {})


def test_results_of_other_settings_are_not_reworded():
    stored = json.loads((REPORTS / "baird/run.json").read_text())
    for change in ({"grid.seeds": 3}, {"seed": 1}, {"series.td.learner.step": 0.5}):
        with pytest.raises(SystemExit, match="Run it again"):
            reworded(stored, load(shipped()["baird"], change))

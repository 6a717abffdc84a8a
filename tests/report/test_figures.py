"""What is drawn is read back from the canvas and checked against the rows."""

import numpy as np
import pytest
from matplotlib.colors import to_hex
from synthetic_runs import learning, scores, write_run

from lspibench.common.errors import InputError
from lspibench.report import drawing, figures
from lspibench.report.measures import Measures
from lspibench.report.selecting import NoData
from lspibench.report.spec import Figure
from lspibench.run_directory import read_run


@pytest.fixture
def drawn(tmp_path, monkeypatch):
    canvases, save = [], drawing.save
    monkeypatch.setattr(
        drawing, "save", lambda canvas, _: canvases.append(canvas) or save(canvas, ())
    )

    def drawn(rows, run=None, **figure):
        measures = Measures(read_run(write_run(tmp_path, rows, **run or {})))
        figures.picture(measures, Figure(title="", **figure), 1).draw(())
        return canvases[-1]

    return drawn


def test_a_curve_shows_the_mean_every_seed_the_extremes_and_the_paper(drawn):
    rows = scores([1, 2, 6]) + scores([0, 1, 2], size=200)
    canvas = drawn(rows, y="error", seeds=True, extremes=True, marks=[{"x": 200, "y": 7}])
    dots, *heights = [list(line.get_ydata()) for line in canvas.axes[0].lines]
    assert dots[::3] == [1, 2, 6, 0, 1, 2]
    assert heights == [[1, 0], [6, 2], [3, 1], [7]]
    assert (canvas.axes[0].get_xlabel(), canvas.axes[0].get_ylabel()) == (
        "Training episodes",
        "Error",
    )


def test_a_series_keeps_its_colour_and_its_name(drawn):
    names = ["_first", "$x_1$ \\frac"]
    both = drawn(learning(names, seeds=2), y="steps")
    alone = drawn(learning(names, seeds=2), y="error", where={"series": names[1]})
    first, second = (to_hex(line.get_color()) for line in both.axes[0].lines)
    assert first != second == to_hex(alone.axes[0].lines[0].get_color())
    assert [entry.get_text() for entry in both.legends[0].texts] == ["_first", r"\$x_1\$ \frac"]


def test_a_label_is_math_only_if_the_suite_asks(drawn):
    def label(words, math):
        run = {"report": {"math": math, "labels": {"error": words}}}
        return drawn(learning(seeds=2), run, y="error").axes[0].get_ylabel()

    assert label(r"$\lambda$ in $", True) == r"$\lambda$ in \$"
    assert label(r"$\lambda$", False) == r"\$\lambda\$"
    with pytest.raises(InputError, match=r"report.labels: .*lamda"):
        label(r"$\lamda$", True)


def test_a_baseline_is_a_level_line(drawn):
    rows = scores([1, 3]) + scores([3, 5], size=200) + scores([7, 9], "random", size=1)
    canvas = drawn(rows, y="error", baselines="random")
    assert [list(line.get_ydata()) for line in canvas.axes[0].lines] == [[2, 4], [8, 8]]
    assert [entry.get_text() for entry in canvas.legends[0].texts] == ["lspi", "random"]


def test_a_heat_map_has_each_mean_in_its_place(drawn):
    rows = [
        r for k in (2, 1) for n in (3, 2) if k < n for r in scores([n, n + 20 * k], size=n, k=k)
    ]
    canvas = drawn(rows, {"row_keys": ["k"]}, kind="heatmap", y="k", value="error")
    assert canvas.axes[0].collections[0].get_array().tolist() == [[12, 13], [None, 23]]


def test_lines_keep_the_order_of_their_rows(drawn):
    path = [r for x, y in [(3, 0), (1, 1), (2, 5)] for r in scores([y], metric="y", x=x)]
    run = {"tables": {"paths": path}}
    canvas = drawn(scores([1]), run, kind="lines", table="paths", x="x", y="y", equal=True)
    assert canvas.axes[0].lines[0].get_xydata().tolist() == [[3, 0], [1, 1], [2, 5]]
    assert canvas.axes[0].get_aspect() == 1


def test_divergence_is_marked(drawn):
    rows = scores([1, 2]) + scores([1, 1e300], size=200) + scores([1, np.inf], size=400)
    canvas = drawn(rows, y="error", log_y=True, seeds=True)
    assert list(canvas.axes[0].lines[-1].get_xdata()) == [200, 400]
    assert "infinite" in canvas.legends[0].texts[-1].get_text()


def test_a_sweep_leaves_out_the_series_that_lack_it(drawn):
    rows = scores([1], ridge=0.1) + scores([2], ridge=1.0) + scores([9], "other")
    canvas = drawn(rows, {"swept": ["ridge"]}, x="ridge", y="error", log_x=True)
    assert [line.get_xydata().tolist() for line in canvas.axes[0].lines] == [[[0.1, 1], [1, 2]]]
    with pytest.raises(NoData):
        drawn(rows, {"swept": ["ridge"]}, x="ridge", y="error", where={"series": "other"})


def test_default_figures_show_every_swept_setting(tmp_path):
    rows = scores([1, 2], "plain") + scores([1, 2], "one", a="x") + scores([2, 3], "one", a="y")
    rows += [r for a in "xy" for b in (1, 2) for r in scores([b, 3], "two", a=a, b=b)]
    measures = Measures(read_run(write_run(tmp_path, rows, swept=["a", "b"])))
    found = list(figures.defaults(measures))
    assert [(f.kind, f.x) for f in found] == [("curve", "series"), ("curve", "a"), ("heatmap", "a")]
    for figure in found:
        assert "score is its" not in figures.picture(measures, figure, 1).caption

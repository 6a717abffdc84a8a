"""What is drawn is read back from the canvas and checked against the rows."""

import shutil
from itertools import product
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from matplotlib.colors import to_hex
from synthetic_runs import learning, scores, write_run

import lspibench as lb
from lspibench.common.errors import InputError
from lspibench.report import pictures
from lspibench.report.measures import Measures
from lspibench.report.selecting import NoData
from lspibench.report.spec import Figure
from lspibench.run_directory import read_run

REPORTS = Path(__file__).parents[2] / "reports"


@pytest.fixture
def drawn(tmp_path):
    def drawn(rows, run=None, **figure):
        measures = Measures(read_run(write_run(tmp_path, rows, **run or {})))
        picture = pictures.picture(measures, Figure(title="", **figure), 1)
        canvas = picture.paint(None)
        canvas.draw_without_rendering()
        canvas.caption, canvas.data = picture.caption, picture.data
        return canvas

    return drawn


def test_a_shipped_figure_follows_the_callers_style(tmp_path):
    for name in ("run.json", "results.csv"):
        shutil.copy(REPORTS / "mountain-car" / name, tmp_path)
    style = {
        "font.family": "serif",
        "font.size": 7,
        "text.color": "#333366",
        "axes.prop_cycle": "cycler(color=['#aa0000', '#00aa00'])",
        "axes.facecolor": "#eeeeee",
        "lines.linewidth": 3.0,
        "figure.figsize": (3.3, 2),
    }
    with mpl.rc_context(style):
        before = dict(mpl.rcParams)
        (figure,) = lb.report.figures(tmp_path)
        assert dict(mpl.rcParams) == before
    (axes,) = figure.axes
    *_, lspi, plus, goal = axes.lines
    assert [to_hex(line.get_color()) for line in (lspi, plus)] == ["#aa0000", "#00aa00"]
    assert (lspi.get_linewidth(), to_hex(goal.get_color())) == (3, "#333366")
    assert (to_hex(axes.get_facecolor()), figure.get_figwidth()) == ("#eeeeee", 3.3)
    for words in (axes.xaxis.label, axes.get_yticklabels()[0], figure.legends[0].texts[0]):
        assert (words.get_fontfamily(), words.get_fontsize()) == (["serif"], 7)
    low, high = axes.get_xlim()
    assert sum(low <= tick <= high for tick in axes.get_xticks()) >= 3
    assert {path.name for path in tmp_path.iterdir()} == {"run.json", "results.csv"}


def test_a_curve_shows_the_mean_every_seed_the_extremes_and_the_paper(drawn):
    rows = scores([1, 2, 6]) + scores([0, 1, 2], size=200)
    canvas = drawn(rows, y="error", seeds=True, extremes=True, marks=[{"x": 200, "y": 7}])
    (axes,) = canvas.axes
    heights = [list(line.get_ydata()) for line in axes.lines]
    assert heights == [[1, 2, 6, 0, 1, 2], [1, 0], [6, 2], [3, 1], [7]]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("Training episodes", "Error")


def test_the_band_is_the_interval_of_the_tables(drawn):
    """No success in 20 seeds, and 20 in 20, have Clopper and Pearson's intervals."""
    rows = scores([0] * 20, metric="steps") + scores([3000] * 20, size=200, metric="steps")
    (band,) = drawn(rows, y="steps").axes[0].collections
    sure = 3000 * 0.025 ** (1 / 20)
    corners = np.unique(band.get_paths()[0].vertices, axis=0)
    assert corners == pytest.approx(
        np.array([[100, 0], [100, 3000 - sure], [200, sure], [200, 3000]])
    )


def test_zero_has_a_place_on_a_logarithmic_axis(drawn):
    rows = scores([0, 0], ridge=0.0) + scores([1, 3], ridge=0.1) + scores([40, 60], ridge=10.0)
    canvas = drawn(rows, {"swept": ["ridge"]}, x="ridge", y="error", log_x=True, log_y=True)
    (axes,) = canvas.axes
    points = axes.lines[0].get_xydata()
    assert points == pytest.approx(np.array([[0, 0], [0.1, 2], [10, 50]]))
    assert all(axes.bbox.contains(*point) for point in axes.transData.transform(points))
    assert "linear near 0" in canvas.caption


@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.sampled_from([0, 1, -2, 1e-9, 5e6, np.inf, -np.inf, np.nan]), min_size=8, max_size=8
    ),
    st.fixed_dictionaries(
        dict.fromkeys(["log_x", "log_y", "seeds", "extremes", "same_y"], st.booleans())
        | {"x": st.sampled_from(["k", "series"]), "panels": st.sampled_from([[], ["series"]])}
        | {"statistic": st.sampled_from(["mean", "max"])}
    ),
)
def test_every_finite_point_lies_inside_its_panel(drawn, values, figure):
    cells = zip(product("ab", (0, 10)), np.reshape(values, (4, 2)), strict=True)
    rows = [row for (series, k), pair in cells for row in scores(pair, series, k=k)]
    try:
        canvas = drawn(rows, {"swept": ["k"]}, y="error", colour=["series", "k"], **figure)
    except NoData:
        assume(False)
    shown = [
        axes.bbox.padded(1).contains(*point)
        for axes in canvas.axes
        for line in axes.lines
        if line.zorder == 4
        for point in axes.transData.transform(line.get_xydata())
    ]
    header, *data = canvas.data
    assert shown == [True] * sum(np.isfinite(row[header.index("value")]) for row in data)


def test_a_caption_counts_what_is_left_out_and_the_seeds_of_every_panel(drawn):
    rows = scores([1, 2, 3]) + scores([50, 60], "other") + scores([np.nan] * 3, size=200)
    caption = drawn(rows, y="error", panels="series", y_limits=(0, 10)).caption
    assert "leaves out 2 points" in caption
    assert "over 2 to 3 seeds" in caption


def test_curves_that_coincide_differ_in_dashes_and_in_open_markers(drawn):
    rows = [row | {"series": name} for name in "abc" for row in learning("a", seeds=2)]
    assert "coincide: a; b; c." in drawn(rows + learning("d", root=1), y="error").caption
    lines = drawn(rows, y="error").axes[0].lines
    assert len({line.get_marker() for line in lines}) == 3
    assert [line.get_linestyle() for line in lines] == ["-", "--", "--"]
    assert {line.get_markerfacecolor() for line in lines} == {"none"}


def test_an_axis_spells_out_a_setting(drawn):
    rows = [row for step in (1, 2) for row in scores([1, 2], **{"learner.first_step": step})]
    canvas = drawn(rows, {"swept": ["learner.first_step"]}, x="learner.first_step", y="error")
    assert canvas.axes[0].get_xlabel() == "First step of the learner"


def test_a_heat_map_has_a_contour_at_its_centre(drawn):
    rows = [r for k in range(10) for n in (1, 2) for r in scores([k], size=n, k=k)]
    canvas = drawn(rows, {"row_keys": ["k"]}, kind="heatmap", y="k", value="error", centre=3.25)
    contour = canvas.axes[0].collections[1].get_paths()[0]
    assert set(contour.vertices[:, 1]) == {3.75}  # The middle of row k is at k + 0.5.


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


@pytest.mark.parametrize(
    "figure",
    [
        {"kind": "lines", "y": "error", "seeds": True, "log_y": True},
        {"x": "series", "y": "error", "equal": True},
        {"kind": "heatmap", "x": "series", "y": "size", "value": "error", "equal": True},
    ],
)
def test_a_key_of_another_kind_of_figure_does_no_harm(drawn, figure):
    assert drawn(learning(seeds=2), **figure).axes[0].has_data()


def test_divergence_is_marked(drawn):
    rows = scores([1, 2]) + scores([1, 1e300], size=200) + scores([1, np.inf], size=400)
    canvas = drawn(rows, y="error", log_y=True, seeds=True)
    assert list(canvas.axes[0].lines[-1].get_xdata()) == [200, 400]
    assert "infinite" in canvas.legends[0].texts[-1].get_text()


def test_a_sweep_leaves_out_the_series_that_lack_it(drawn):
    rows = scores([1], ridge=0.1) + scores([2], ridge=1.0) + scores([9], "other")
    canvas = drawn(rows, {"swept": ["ridge"]}, x="ridge", y="error", log_x=True)
    assert [line.get_ydata().tolist() for line in canvas.axes[0].lines] == [[1, 2]]
    with pytest.raises(NoData):
        drawn(rows, {"swept": ["ridge"]}, x="ridge", y="error", where={"series": "other"})


def test_default_figures_show_every_swept_setting(tmp_path):
    rows = scores([1, 2], "plain") + scores([1, 2], "one", a="x") + scores([2, 3], "one", a="y")
    rows += [r for a in "xy" for b in (1, 2) for r in scores([b, 3], "two", a=a, b=b)]
    measures = Measures(read_run(write_run(tmp_path, rows, swept=["a", "b"])))
    found = list(pictures.defaults(measures))
    assert [(f.kind, f.x) for f in found] == [("curve", "series"), ("curve", "a"), ("heatmap", "a")]
    for figure in found:
        assert "score is its" not in pictures.picture(measures, figure, 1).caption

import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lspibench as lb
from lspibench.plugins.components import resolve
from lspibench.running.source import assignment, flatten, nest, shipped
from lspibench.running.suite import load

SERIES = """
model = { use = "line", slope = 2, offset = 1 }
[series.base]
[series.steep]
model = { slope = 5 }
grid = { seeds = 1 }
[series.other]
model = { use = "flat", level = 7 }
"""
LINE = 'model = { use = "line" }\n'


def values(run, size=2):
    return run.frame.query("size == @size and seed == 0")["value"].tolist()


def test_series_merge_key_by_key_unless_use_changes(bench):
    run = bench.write(SERIES).run()
    assert values(run) == [5, 11, 7]
    assert run.frame.groupby("series", sort=False).size().tolist() == [6, 2, 6]


def test_options_win_over_series(bench):
    bench.write(SERIES)
    run = bench.run(only=["base", "steep"], settings={"model.slope": 3}, seeds=2, sizes=[10, 4])
    assert values(run, 10) == [31, 31]
    assert run.frame["size"].tolist() == [4, 4, 10, 10] * 2
    assert values(bench.run(settings={"series.other.model.level": 8})) == [5, 11, 8]


def test_sweeps_cross_and_leave_other_series_blank(bench):
    bench.write(
        LINE
        + "[series.a]\nsweep = { 'model.slope' = [1, 2], model.offset = [0, -0.5] }\n[series.b]"
    )
    assert values(bench.run()) == [2, 1.5, 4, 3.5, 2]
    lines = bench.csv().decode().splitlines()
    assert lines[0] == "series,model.slope,model.offset,size,seed,value"
    assert (lines[7], lines[-1]) == ("a,1,-0.5,1,0,0.5", "b,,,2,2,2.0")
    assert values(bench.run(only="a", settings={"model.slope": 4})) == [8, 7.5]


def test_whole_tables_can_be_swept(bench):
    bench.write("sweep.model = [{ use = 'line', slope = 3 }, { use = 'line' }]")
    run = bench.run(settings={"model.offset": 1})
    assert values(run) == [7, 3]
    assert run.frame["model"].unique().tolist() == ["line(slope=3, offset=1)", "line(offset=1)"]


def test_the_recorded_command_repeats_the_run(bench):
    settings = {"model": {"use": "flat", "level": 2.5}, "noise.scale": 1, "seed": 7}
    bench.write(SERIES).run(settings=settings, seeds=2, sizes=[3], only="steep")
    words = shlex.split(json.loads((bench.out / "run.json").read_text())["command"])
    assert bench.command(*words[3:], "--no-report", "--jobs", 1, out="again").returncode == 0
    assert bench.csv("again") == bench.csv()


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        ("model = {", {}, "not valid TOML"),
        (LINE + "titel = 'x'", {}, "titel: Unknown key. Did you mean 'title'"),
        (LINE + "noise.scael = 1", {}, "noise.scael: Unknown key. Did you mean 'scale'"),
        (LINE + "noise.scale = nan", {}, "noise.scale: Must be a finite number"),
        (LINE + "noise = 3", {}, "noise: Must be a table"),
        (LINE + "[series.a]\nnoize = {}", {}, "series.a.noize: Unknown key. Did you mean 'noise'"),
        (LINE + '[series."a\\u001b"]', {}, "printable"),
        (LINE + "[[report.figures]]\ntitle = 'a'\ny = 'value'\nlogy = true", {}, "mean 'log_y'"),
        (LINE + "report.headline = 'valeu'", {}, "Did you mean 'value'"),
        (LINE + "sweep = { 'model.slope' = [] }", {}, "sweep.model.slope"),
        (LINE + "sweep = { 'model.slope' = [1, 1.0] }", {}, "twice"),
        (LINE + "sweep = { 'model.slop' = [1] }", {}, "Did you mean 'slope'"),
        (LINE + "sweep = { seed = [1, 2] }", {}, "cannot be swept"),
        ("model = { use = 'lien' }", {}, "model: Unknown name 'lien'. Did you mean 'line'"),
        ("model = { slope = 1 }", {}, "'use' is missing"),
        (
            "[series.a]\nmodel = { use = 'line', slope = 11 }",
            {},
            "series.a.model.slope: .* 10, not 11",
        ),
        ("", {}, "model: Missing"),
        (LINE, {"seeds": 0}, "grid.seeds: Must be greater than or equal to 1, not 0"),
        (LINE, {"sizes": [5, -1]}, r"grid.sizes\[1\]"),
        (LINE, {"seeds": 10**9}, "2,000,000,000 cells .* grid.seeds"),
        (LINE, {"settings": {"seed": -1}}, "seed: Must be greater"),
        (LINE, {"settings": {"study": "contrl"}}, "Did you mean 'control'"),
        (SERIES, {"only": "step"}, "no series 'step'. Did you mean 'steep'"),
        (SERIES, {"settings": {"series.step.trace": True}}, "no series 'step'"),
    ],
)
def test_bad_suites_are_refused_before_any_work(bench, body, options, message):
    with pytest.raises(lb.InputError, match=f"suite.toml: .*{message}"):
        bench.write(body).run(**options)
    assert not bench.out.exists()


CONTROL = {"domain": "chain", "basis": "tabular", "learner": {"use": "lspi", "discount": 0.9}}


@pytest.mark.parametrize(
    ("kind", "table", "message"),
    [
        ("learner", {"use": "lspi", "discont": 0.8}, "'discont'. Did you mean 'discount'"),
        ("learner", {"use": "q_learning", "discont": 0.8}, "'discont'. Did you mean 'discount'"),
        ("learner", {"use": "lspi", "gamma": 0.8}, "no setting 'gamma'"),
        ("learner", {"uze": "lspi"}, "'uze'"),
        ("basis", {"use": "fourier", "ordr": 2}, "'ordr'. Did you mean 'order'"),
        ("basis", {"use": "concatenate", "parts": [{"use": "fourier", "ordr": 2}]}, "'ordr'"),
        ("domain", {"use": "gymnasium", "idd": "CartPole-v1"}, "'idd'. Did you mean 'id'"),
        ("learner", {"use": lambda s, b, rate, **more: 0, "rat": 1}, "Did you mean 'rate'"),
        ("learner", {"use": lambda s, b, discount=1, **more: 0, "discont": 1}, "'discont'"),
    ],
)
def test_a_misspelt_setting_is_named(tmp_path, kind, table, message):
    suite = CONTROL | {kind: table, "grid": {"seeds": 1, "sizes": [1]}}
    with pytest.raises(lb.InputError, match=message):
        lb.run(suite, tmp_path, dry_run=True)


def test_a_function_with_any_keywords_gets_those_that_are_no_slips():
    table = {"use": lambda weight_1=0, **more: more, "weight_2": 1, "colour": "red"}
    assert resolve(table, {})() == {"weight_2": 1, "colour": "red"}


def test_a_bad_value_outside_a_suite_is_an_input_error():
    with pytest.raises(lb.InputError, match=r"^order: Must be"):
        resolve({"use": "fourier", "order": "high"}, lb.bases.CATALOGUE)


def test_sizes_past_the_limits_are_refused(bench):
    hundred = list(range(100))
    keys = ("model.slope", "model.offset", "noise.scale", "noise.pause")
    with pytest.raises(lb.InputError, match=r"600,000,000 cells.*sweep"):
        bench.write(LINE + "".join(f"sweep.{key} = {hundred}\n" for key in keys)).run()
    with pytest.raises(lb.InputError, match=r"8,000\.0 GB.*grid\.sizes"):
        bench.write().run(sizes=[10**12])
    with pytest.raises(lb.InputError, match="bytes is past the limit"):
        bench.write("#" * 2**20).run()


def test_a_suite_as_windows_saves_it(bench):
    bench.write(LINE + '[series."été, chaud"]').run()
    text = bench.suite.read_text("utf-8").replace("\n", "\r\n")
    bench.suite.write_bytes(text.encode("utf-8-sig"))
    assert set(bench.run("saved").frame["series"]) == {"été, chaud"}
    assert bench.csv("saved") == bench.csv()
    for encoding in ("utf-16", "cp1252"):
        bench.suite.write_bytes(text.encode(encoding))
        with pytest.raises(lb.InputError, match="Save it as UTF-8"):
            bench.run()


def test_a_missing_file_offers_the_nearest(bench):
    with pytest.raises(lb.InputError, match=r"suit\.toml: No such .* mean '.*suite\.toml'"):
        lb.run(bench.write().folder / "suit.toml")


@pytest.mark.parametrize("name", shipped())
def test_shipped_suites_are_valid(name):
    assert load(name).header.title != name


@pytest.mark.parametrize(
    ("text", "value"),
    [("a.b=16", 16), ("a.b = 1e-6", 1e-6), ("a.b=x=y", "x=y"), ("a.b=[1, 2]", [1, 2])],
)
def test_assignments(text, value):
    assert assignment(text) == ("a.b", value)


@given(st.dictionaries(st.from_regex(r"[ab]\.[ab]\.[abc]", fullmatch=True), st.integers()))
def test_nest_and_flatten_are_inverses(settings):
    assert flatten(nest(settings)) == settings

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from synthetic_runs import write_run

import lspibench as lb
from lspibench.run_directory import read_run
from lspibench.running import export, identity
from lspibench.running.store import open_store

NOISY = 'model = { use = "line" }\nnoise.scale = 1\ntrace = true\n'
EXAMPLE = Path(__file__).parents[1] / "data" / "runs" / "format-1"


def test_a_larger_grid_reuses_cells_and_equals_a_clean_run(bench):
    assert bench.write(NOISY).run().computed == 6
    assert bench.run().computed == 0
    bench.write(NOISY + "[series.renamed]\n[series.new]\nmodel.slope = 2")
    assert bench.run(seeds=4, sizes=[1, 2, 3], dry_run=True).done == 6
    run = bench.run(seeds=4, sizes=[1, 2, 3])
    assert run.computed == 18
    assert run.frame["value"].nunique() == 20  # Slope 1 at size 2 is slope 2 at size 1.
    bench.run("clean", seeds=4, sizes=[1, 2, 3])
    assert bench.csv() == bench.csv("clean")


@pytest.mark.parametrize("settings", [{"seed": 1}, {"model.slope": 2}, {"noise.scale": 2}])
def test_changed_settings_neither_mix_with_old_results_nor_destroy_them(bench, settings):
    bench.write(NOISY).run()
    first = bench.csv()
    assert bench.run(settings=settings).computed == 6
    assert bench.csv() != first
    assert bench.run(settings={"model.slope": 1}).computed == 0  # The default, spelt out.
    assert bench.csv() == first


def test_changed_package_code_is_not_mixed(bench, monkeypatch):
    bench.write(NOISY).run()
    monkeypatch.setattr(identity, "package", lambda: "edited")
    assert bench.run().computed == 6


def test_equal_curves_are_computed_once(bench):
    run = bench.write(NOISY + "[series.a]\n[series.b]\ngrid = { seeds = 5, sizes = [2] }").run()
    assert len(run.frame) == run.done == 11
    with closing(sqlite3.connect(bench.out / "store.sqlite")) as database:
        assert database.execute("SELECT count(*) FROM cells").fetchone() == (8,)


def test_a_dry_run_writes_nothing(bench):
    run = bench.write().run(dry_run=True)
    assert (run.expected, run.done, bench.out.exists()) == (6, 0, False)


def test_values_keep_every_bit_and_text_stays_text(bench):
    source = "def odd(cell): return [float('nan'), -float('inf'), 0.1 + 0.2][cell.seed]"
    body = "model.use = 'odd.py:odd'\n[series.plain]\n[series.'@x']\ntrace = true"
    frame = bench.write(body, odd=source).run(sizes=[1]).frame
    np.testing.assert_array_equal(frame["value"], [np.nan, -np.inf, 0.1 + 0.2] * 2)
    lines = bench.csv().decode().splitlines()
    assert (lines[1], lines[5]) == ("plain,1,0,nan,", "'@x,1,1,-inf,'=1+1")


def test_only_its_own_files_are_replaced(bench):
    bench.write(NOISY).out.mkdir()
    (bench.out / "results.csv").write_text("mine")
    with pytest.raises(lb.InputError, match=r"results\.csv was not written by a run"):
        bench.run()
    assert [path.read_text() for path in bench.out.iterdir()] == ["mine"]
    (bench.out / "results.csv").rename(bench.out / "notes.csv")
    bench.run()
    (bench.out / "tables" / "mine.csv").write_text("mine")
    bench.run(settings={"trace": False})
    assert [path.name for path in (bench.out / "tables").iterdir()] == ["mine.csv"]
    assert (bench.out / "notes.csv").read_text() == "mine"


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"x" * 100 + content[100:],
        lambda content: content[:5000],
        lambda content: content.replace(b'"step": 2', b'"step": 3', 1),
    ],
)
def test_a_damaged_store_is_reported_and_left_alone(bench, damage):
    bench.write(NOISY).run()
    store, before = bench.out / "store.sqlite", bench.csv()
    store.write_bytes(damaged := damage(store.read_bytes()))
    with pytest.raises(lb.InputError, match="is damaged"):
        bench.run()
    assert (store.read_bytes(), bench.csv()) == (damaged, before)
    store.unlink()
    assert (bench.run().computed, bench.csv()) == (6, before)


@pytest.mark.parametrize(
    ("change", "message"), [("user_version = 2", "Upgrade"), ("application_id = 0", "another")]
)
def test_a_later_or_foreign_store_is_refused(bench, change, message):
    bench.write().run()
    with closing(sqlite3.connect(bench.out / "store.sqlite")) as database:
        database.execute(f"PRAGMA {change}")
    with pytest.raises(lb.InputError, match=message):
        bench.run()


def test_a_directory_of_format_1_is_still_read_and_kept(bench):
    shutil.copytree(EXAMPLE, bench.out)
    assert read_run(bench.out).frame["value"].tolist() == [2.5, 2.5, 4.5, 4.5]
    key = json.loads((bench.out / "run.json").read_text())["curves"][0]["key"]
    bench.write().run()
    with open_store(bench.out) as store:
        assert [found["rows"][0]["value"] for _, found in store.results(key, 2, 2)] == [4.5, 4.5]
        assert store.arrays(key, 1, 0)["w"].tolist() == [2.5]


@pytest.mark.parametrize("file", ["results.csv", "tables/trace.csv"])
def test_a_file_cut_at_any_byte_is_refused_and_a_run_restores_it(bench, file):
    bench.write(NOISY).run(seeds=1)
    whole = (bench.out / file).read_bytes()
    for length in range(len(whole)):
        (bench.out / file).write_bytes(whole[:length])
        with pytest.raises(lb.InputError, match=file):
            read_run(bench.out)
    assert (bench.run(seeds=1).computed, (bench.out / file).read_bytes()) == (0, whole)


def test_cut_results_of_the_first_release_are_refused(bench):
    shutil.copytree(EXAMPLE, bench.out)
    whole = bench.csv()
    for length in range(len(whole)):
        (bench.out / "results.csv").write_bytes(whole[:length])
        with pytest.raises(lb.InputError, match=r"results\.csv"):
            read_run(bench.out)


@pytest.mark.parametrize("rows_lost", [slice(-1, None), slice(1, 4)])
def test_rows_lost_from_cells_of_many_rows_are_noticed_without_a_count(bench, rows_lost):
    rows = [{"series": "a", "size": 1, "seed": s, "k": k} for s in range(3) for k in range(3)]
    lines = (write_run(bench.out, rows, row_keys=["k"]) / "results.csv").read_text().splitlines()
    assert len(read_run(bench.out).frame) == len(rows)
    del lines[rows_lost]
    (bench.out / "results.csv").write_text("\n".join([*lines, ""]))
    with pytest.raises(lb.InputError, match="cut short or edited"):
        read_run(bench.out)


def test_export_rebuilds_the_study_from_any_folder(bench, monkeypatch):
    suite = """domain = "chain"
    basis = "tabular"
    learner = "mine.py:learner"
    evaluation = { rollouts = 1, horizon = 2, discount = 0.5 }
    series.a = {}
    series.b.sweep.learner.level = [2, 3]"""
    source = """import numpy as np, lspibench as lb
def learner(samples, basis, level: float = 1):
    return lb.Policy(basis, np.full((2, basis.size), level * len(samples)))"""
    bench.write(suite, "grid = { seeds = 3, sizes = [5, 9] }\n", mine=source).run()
    monkeypatch.chdir(bench.folder.rename(bench.folder.with_name("moved")) / "out")
    policy, samples = export(".", "b", 5, 2, at={"learner.level": 3.0})
    assert (policy.weights[0, 0], len(samples)) == (15, 5)
    for arguments, message in [
        ((), "Say which `series`"),
        (("c",), "no series 'c'"),
        (("b",), "at={'learner.level': 2}"),
        (("a", 7), "no result for size 7"),
    ]:
        with pytest.raises(lb.InputError, match=message):
            export(".", *arguments)

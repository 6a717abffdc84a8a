import html
import runpy

import numpy as np
import pytest

import lspibench as lb

MODEL = "import constants\ndef model(cell, n: int = 1): return n * constants.LEVEL + cell.seed"


@pytest.mark.parametrize("use", ["mine.py:model", "mine:model"])
def test_an_edit_to_a_neighbour_gives_new_cells(bench, use):
    bench.write(f"model.use = '{use}'", mine=MODEL, constants="LEVEL = 1")
    assert bench.run().frame["value"][0] == 1
    (bench.folder / "constants.py").write_text("LEVEL = 2")
    assert bench.run().frame["value"][0] == 2
    (bench.folder / "constants.py").write_text("# As it was.\nLEVEL = 1")
    run = bench.run()
    assert (run.computed, run.frame["value"][0]) == (0, 1)


def test_one_and_two_workers_give_the_same_bytes(bench):
    solve = """import numpy as np, threadpoolctl
def model(cell):
    assert {pool["num_threads"] for pool in threadpoolctl.threadpool_info()} == {1}
    return np.linalg.inv(np.random.default_rng(cell.seed).random((200, 200))).sum()"""
    body = (
        "noise.scale = 1\n[series.a]\nmodel = 'mine.py:model'\n[series.b]\nmodel = 'solve.py:model'"
    )
    bench.write(body, mine=MODEL, constants="LEVEL = 1", solve=solve)
    assert bench.run("one", 1).done == bench.run("two", 2).done == 12
    assert bench.csv("one") == bench.csv("two")


def test_a_suite_built_in_a_notebook(bench):
    notebook = {"__name__": "__main__", "np": np}
    exec("LEVEL = 3\ndef model(cell, w): return LEVEL * np.sum(w)", notebook)
    suite = {
        "title": "<b>",
        "study": runpy.run_path(str(bench.folder / "toy.py"))["Toy"],
        "model": {"use": notebook["model"], "w": np.ones(2)},
        "trace": True,
        "grid": {"seeds": 2, "sizes": np.array([1, 2])},
        "series": {"<i>": {}},
    }
    run = lb.run(suite, bench.out, 2, report=False)
    assert set(run.frame["value"]) == {6}
    notebook["LEVEL"] = 4
    run = lb.run(suite, bench.out, 1, report=False)
    assert set(run.frame["value"]) == {8}
    assert "4 of 4 cells" in repr(run)
    # The page is the text of an attribute, so the series' name is escaped twice.
    shown = run._repr_html_()
    assert "&amp;lt;i&amp;gt;" in shown
    assert "<i>" not in html.unescape(shown)


@pytest.mark.parametrize(
    ("table", "source", "message"),
    [
        ("'mien.py:model'", "", "no file .*mien.py. Did you mean 'mine.py'"),
        ("'mine.py:modle'", "def model(cell): ...", "Did you mean 'model'"),
        ("'mine.py'", "", 'Write "mine.py:FUNCTION"'),
        ("'mine.py:model'", "model = 3", "must name a function"),
        ("'mine.py:model'", "\ndef model(:", r"SyntaxError.*mine.py, line 2"),
        ("'mine.py:model'", "\n\n1 / 0", r"ZeroDivisionError.*mine.py, line 3"),
        ("'absent.module:model'", "", "No module named 'absent'"),
        ("'mine.py:model'", "def model(cell, n): ...", "needs the setting 'n'"),
        (
            "{ use = 'mine.py:model', n = 0.5 }",
            "def model(cell, n: int): ...",
            "model.n: .*integer",
        ),
    ],
)
def test_faulty_plugins_get_a_short_message(bench, table, source, message):
    with pytest.raises(lb.InputError, match=message):
        bench.write(f"model = {table}", mine=source).run()


def test_a_plugin_that_cannot_travel_says_so(bench, monkeypatch):
    source = "import threading\nLOCK = threading.Lock()\ndef model(cell): return int(LOCK.locked())"
    bench.write("model = 'mine.py:model'", mine=source)
    with pytest.raises(lb.InputError, match="jobs=1"):
        bench.run(jobs=2)
    monkeypatch.setattr("lspibench.running.pools.default_workers", lambda _: 2)
    assert bench.run(jobs=None).done == 6

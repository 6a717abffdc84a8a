"""After any edit, a run in the old directory equals a run in a new one."""

import os
import runpy
import shutil
import sqlite3
import sys
from contextlib import closing
from functools import partial

import pandas as pd
import pytest

import lspibench as lb

HEAD = "import collections, contextlib, dataclasses, enum, functools, os, pathlib, sys\n"
HEAD += "import numpy as np\n"
READ = "float(pathlib.Path('level.txt').read_text())"
C_OPEN = "import ctypes\ndef c_open(name): return ctypes.CDLL(None).open(name.encode(), 0)"

# The top of a plug-in, the value that its model returns, and other files. `@@` is 1, then 2.
IN_CODE = {
    "constant": ("K = @@", "K"),
    "frozen distribution": ("import scipy.stats\nW = scipy.stats.norm(0, @@)", "W.std()"),
    "interpolator": (
        "import scipy.interpolate as i\nF = i.CubicSpline([0, 1, 2], [0, @@, 0])",
        "float(F(1))",
    ),
    "sparse matrix": ("import scipy.sparse as s\nM = s.csr_array([[@@.0]])", "M.sum()"),
    "data frame": ("import pandas as pd\nD = pd.DataFrame({'a': [@@], 'b': ['x']})", "D.a[0]"),
    "generator": ("import copy\nG = np.random.default_rng(@@)", "copy.deepcopy(G).random()"),
    "polynomial": ("P = np.polynomial.Polynomial([1 + @@e-12])", "P(0)"),
    "long deque": ("D = collections.deque([0] * 2000 + [@@])", "D[-1]"),
    "default of a defaultdict": ("D = collections.defaultdict(lambda: @@)", "D.default_factory()"),
    "vectorize": ("F = np.vectorize(lambda x: x * @@)", "float(F(1))"),
    "cache": ("@functools.cache\ndef f(): return @@", "f()"),
    "wraps": ("@functools.wraps(np.sum)\ndef f(): return @@", "f()"),
    "errstate": ("@np.errstate(all='ignore')\ndef f(): return @@", "f()"),
    "singledispatch": (
        "@functools.singledispatch\ndef f(x): return 0\nf.register(int, lambda x: @@)",
        "f(1)",
    ),
    "function attribute": ("def f(): return f.gain\nf.gain = @@", "f()"),
    "dataclass": ("@dataclasses.dataclass\nclass C:\n    x: float = @@", "C().x"),
    "slots": ("class C:\n    __slots__ = ('x',)\nc = C()\nc.x = @@", "c.x"),
    "pydantic": ("import pydantic\nclass C(pydantic.BaseModel):\n    x: int = @@", "C().x"),
    "enum": ("class E(enum.Enum):\n    A = @@", "E.A.value"),
    "named tuple": ("T = collections.namedtuple('T', 'x', defaults=[@@])", "T().x"),
    "subclass of float": ("class F(float): pass\nf = F(0)\nf.x = @@", "f.x"),
    "setting in a library": ("import math\nmath.set_by_a_test = @@", "math.set_by_a_test"),
    "class body": ("K = @@\ndef f():\n    class C:\n        x = K\n    return C.x", "f()"),
    "same name in another module": (
        "import scipy.linalg, scipy.stats\nf = [0, scipy.linalg.norm, scipy.stats.norm][@@]",
        "len(type(f(np.ones(1))).__name__)",
    ),
}
OUTSIDE = {
    "neighbour": ("import other", "other.K", {"other.py": "K = @@"}),
    "getattr": ("import other", "getattr(other, '_' + 'K')", {"other.py": "_K = {0: @@}[0]"}),
    "patched library": (
        "import other, math",
        "math.patched_by_a_test",
        {"other.py": "import math\nmath.patched_by_a_test = @@"},
    ),
    "file at import": (f"K = {READ}", "K", {"level.txt": "@@"}),
    "file": ("", READ, {"level.txt": "@@"}),
    "file beside the plug-in": (
        "",
        "np.loadtxt(pathlib.Path(__file__).with_name('level.txt')).item()",
        {"level.txt": "@@"},
    ),
    "file of one seed": ("", f"{READ} if cell.seed == 1 else 0", {"level.txt": "@@"}),
    "cached file": (f"@functools.cache\ndef f(): return {READ}", "f()", {"level.txt": "@@"}),
    "file read in a thread": (
        "from concurrent.futures import ThreadPoolExecutor as Pool",
        "Pool(1).submit(np.loadtxt, 'level.txt').result().item()",
        {"level.txt": "@@"},
    ),
    "file that is run": ("import runpy", "runpy.run_path('other.py')['K']", {"other.py": "K = @@"}),
    "CSV file read by pandas": (
        "import pandas as pd",
        "pd.read_csv('a.csv').x[0]",
        {"a.csv": "x\n@@"},
    ),
    "CSV file that pandas hands to PyArrow": (
        "import pandas as pd",
        "pd.read_csv('b.csv', engine='pyarrow').x[0]",
        {"b.csv": "x\n@@"},
    ),
    "listing": ("", "len(list(pathlib.Path('data').glob('*')))", {"data/@@": ""}),
    "variable at import": ("K = int(os.environ['LEVEL'])", "K"),
    "variable": ("", "int(os.getenv('LEVEL'))"),
    "variable that appears": ("from os import environ", "int('LEVEL_2' in environ)"),
    "variable with a default": ("os.environ.setdefault('LEVEL', '0')", "int(os.environ['LEVEL'])"),
}
UNIDENTIFIED = {
    "calls globals": ("K = @@", "globals()['K']"),
    "cannot be compared": ("F = np.frompyfunc(lambda x: @@, 1, 1)", "F(0)"),
}
# What these read goes unseen. Each has the suite's `inputs` that declare it, and then its case.
UNSEEN = {
    "file that appears": (["flag*"], "", "int(os.path.exists('flag2'))", {"flag@@": ""}),
    "test under another name": (
        ["flag*"],
        "from os.path import isfile as there",
        "int(there('flag2'))",
        {"flag@@": ""},
    ),
    "file that appears in a folder": (
        ["data"],
        "",
        "int(pathlib.Path('data/2').is_file())",
        {"data/@@": ""},
    ),
    "file that NumPy finds missing": (
        ["*.txt"],
        "def f():\n    try: return np.loadtxt('2.txt').item()\n    except OSError: return 0",
        "f()",
        {"@@.txt": "@@"},
    ),
    "file that only C opens": (
        ["level.txt"],
        C_OPEN,
        "int(os.fdopen(c_open('level.txt')).read())",
        {"level.txt": "@@"},
    ),
    "library that is loaded at import": (
        ["level.txt"],
        "import ctypes\nLIBC = ctypes.CDLL(None)\nc_open = LIBC.open\n"
        "c_open.argtypes = [ctypes.c_char_p, ctypes.c_int]",
        "int(os.fdopen(c_open(b'level.txt', 0)).read()) + LIBC.abs(0)",
        {"level.txt": "@@"},
    ),
    "file that C opens by a computed name": (
        ["data/*.dat"],
        C_OPEN,
        "int(os.fdopen(c_open(f'data/level{len(os.sep)}.dat')).read())",
        {"data/level1.dat": "@@"},
    ),
    "file that another names for C, far below": (
        ["b.ini", "p"],
        C_OPEN,
        "int(os.fdopen(c_open(os.fdopen(c_open('b.ini')).read()[5:])).read())",
        {"b.ini": "gain=p/q/r/s/gain", "p/q/r/s/gain": "@@"},
    ),
    "file that appears for C": (
        ["**/*.cfg"],
        C_OPEN,
        "int(c_open('extra2.cfg') < 0)",
        {"extra@@.cfg": ""},
    ),
    "variable that only C reads": (
        ["$LEVEL"],
        "import ctypes\ndef c_getenv(name):\n    f = ctypes.CDLL(None).getenv\n"
        "    f.restype = ctypes.c_char_p\n    return f(name)",
        "int(c_getenv(b'LEVEL'))",
    ),
    "another program": (
        ["level.txt"],
        "import subprocess",
        "int(subprocess.check_output(['cat', 'level.txt']))",
        {"level.txt": "@@"},
    ),
    "PyArrow": (
        ["level.txt"],
        "import pyarrow",
        "int(pyarrow.OSFile('level.txt').read())",
        {"level.txt": "@@"},
    ),
    "PyArrow behind a table and a neighbour": (
        ["a.csv"],
        "import other, pandas as pd\nD = pd.DataFrame({'name': ['a.csv']})",
        "other.READERS[0](D.name[0])['x'][0].as_py()",
        {"a.csv": "x\n@@", "other.py": "from pyarrow.csv import read_csv\nREADERS = [read_csv]"},
    ),
    "SciPy's reader in C": (
        ["m.mtx"],
        "import scipy.io",
        "scipy.io.mmread('m.mtx').item()",
        {"m.mtx": "%%MatrixMarket matrix array real general\n1 1\n@@\n"},
    ),
}


@pytest.fixture
def edit(bench, monkeypatch):
    """Write a case's files, and set its variables, for a level."""
    monkeypatch.chdir(bench.folder)

    def write(level, top, value, files=None):
        source = f"{HEAD}{top}\ndef model(cell): return {value}\n"
        bench.write("model = 'mine.py:model'")
        for name, text in {"mine.py": source, **(files or {})}.items():
            path = bench.folder / name.replace("@@", str(level))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text.replace("@@", str(level)))
        monkeypatch.setenv("LEVEL", str(level))
        monkeypatch.setenv(f"LEVEL_{level}", "")
        return source.replace("@@", str(level))

    return write


def assert_sees_the_edit(bench, run):
    before = bench.csv()
    assert not run("out").failures
    run("fresh")
    assert bench.csv() == bench.csv("fresh") != before


@pytest.mark.parametrize("name", IN_CODE | OUTSIDE)
def test_an_edit_to_a_plug_in_is_seen_and_a_comment_is_not(bench, edit, name):
    case = (IN_CODE | OUTSIDE)[name]
    source = edit(1, *case)
    assert bench.run().computed == 6
    (bench.folder / "mine.py").write_text(f"# A comment.\n\n{source}")
    assert bench.run(seeds=4, settings={"title": "Other"}).computed == 2
    assert bench.run().computed == 0
    edit(2, *case)
    assert_sees_the_edit(bench, bench.run)
    assert bench.run().computed == 0


@pytest.mark.parametrize("name", IN_CODE)
def test_an_edit_in_a_notebook_is_seen(bench, edit, name):
    """No file stands behind this code, so the live objects alone must show the edit."""
    study = runpy.run_path(str(bench.folder / "toy.py"))["Toy"]

    def run(level, out="out"):
        exec(edit(level, *IN_CODE[name]), notebook := {"__name__": "__main__"})
        suite = {"study": study, "model": notebook["model"], "grid": {"seeds": 1, "sizes": [1]}}
        return lb.run(suite, bench.folder / out, 1, report=False, quiet=True)

    assert (run(1).computed, run(1).computed) == (1, 0)
    assert_sees_the_edit(bench, lambda out: run(2, out))


def test_workers_accept_every_object_and_report_what_they_read(bench, edit):
    cases = IN_CODE | OUTSIDE
    # Workers do not get the first five, and the others need another other.py.
    unsent = "patched library", "setting in a library", "errstate", "singledispatch", "class body"
    for name in (*unsent, "getattr", "file that is run"):
        del cases[name]

    def write(level):
        series = ""
        for number, (name, case) in enumerate(cases.items()):
            (bench.folder / f"case{number}.py").write_text(edit(level, *case))
            series += f"[series.'{name}']\nmodel = 'case{number}.py:model'\n"
        bench.write(series, head='study = "toy.py:Toy"\ngrid = { seeds = 2, sizes = [1] }\n')

    write(1)
    first = bench.run(jobs=2)
    assert (first.failures, first.computed) == ([], 2 * len(cases))
    assert bench.command("--dry-run").stdout.endswith(" 0 to do\n")  # In another process.
    write(2)
    assert bench.run().computed == 2 * len(cases)


@pytest.mark.parametrize("reason", UNIDENTIFIED)
def test_what_cannot_be_identified_is_computed_again_with_the_reason(bench, edit, capsys, reason):
    edit(1, *UNIDENTIFIED[reason])
    bench.run()
    assert bench.run(quiet=False).computed == 6
    assert reason in capsys.readouterr().err
    edit(2, *UNIDENTIFIED[reason])
    assert_sees_the_edit(bench, bench.run)


def test_the_changed_file_is_named_and_undoing_finds_the_old_cells(bench, edit, capsys):
    edit(1, *OUTSIDE["file"])
    bench.run()
    first = bench.csv()
    (bench.folder / "level.txt").write_text("2")
    assert bench.run(quiet=False).computed == 6
    assert "Computing suite again: level.txt has changed." in capsys.readouterr().err
    (bench.folder / "level.txt").write_text("1")
    assert (bench.run().computed, bench.csv()) == (0, first)


@pytest.mark.parametrize("name", UNSEEN)
def test_what_reads_unseen_is_computed_again_until_it_is_declared(bench, edit, capsys, name):
    inputs, *case = UNSEEN[name]
    declared = partial(bench.run, settings={"inputs": inputs})
    edit(1, *case)
    bench.run()
    assert bench.run(quiet=False).computed == 6
    assert "inputs = [...]" in capsys.readouterr().err
    assert (declared().computed, declared().computed) == (6, 0)
    edit(2, *case)
    assert_sees_the_edit(bench, declared)
    assert declared().computed == 0


def test_a_folder_of_parquet_files_that_pandas_reads_is_not_taken_as_unchanged(bench, edit):
    edit(1, "import pandas as pd", "pd.read_parquet('data').x[0]")
    os.mkdir("data")
    for level in (1, 2):
        pd.DataFrame({"x": [level]}).to_parquet("data/part.parquet")
        assert set(bench.run().frame["value"]) == {level}


def test_cells_from_before_an_input_was_declared_are_not_reused(bench, edit):
    edit(1, *UNSEEN["file that only C opens"][1:])
    bench.run(settings={"inputs": []})
    (bench.folder / "level.txt").write_text("2")
    assert set(bench.run(settings={"inputs": ["level.txt"]}).frame["value"]) == {2}


def test_a_series_declares_its_own_inputs(bench, edit, capsys):
    edit(1, *UNSEEN["file that only C opens"][1:])
    bench.write(
        "[series.a]\nmodel = 'mine.py:model'\ninputs = ['level.txt']\n[series.b]\nmodel = 'line'"
    ).run()
    (bench.folder / "level.txt").write_text("2")
    assert bench.run(quiet=False).computed == 6
    assert "Computing a again: level.txt has changed." in capsys.readouterr().err
    with pytest.raises(lb.InputError, match=r"no file or folder 'levle\.txt'"):
        bench.run(settings={"inputs": ["levle.txt"]})


def test_a_series_without_plug_ins_ignores_the_suites_inputs(bench):
    series = """inputs = ["level.txt"]
    [series.own]
    [series.plain]
    learner = { use = "lspi", discount = 0.5 }"""
    bench.write(CONTROL.replace("mine.py:domain", "chain") + series, "", mine=LEARNER)
    for level, computed in [(1, 2), (2, 1)]:
        (bench.folder / "level.txt").write_text(str(level))
        assert bench.run().computed == computed


def test_a_declared_folder_leaves_out_this_runs_output_and_not_another_runs(bench, edit):
    edit(1, *UNSEEN["file that only C opens"][1:])
    run = partial(bench.run, settings={"inputs": ["."]})
    assert (run().computed, run().computed) == (6, 0)
    bench.run("other")
    assert run().computed == 6


def test_a_csv_file_that_pandas_reads_is_the_only_input(bench, edit):
    edit(1, *OUTSIDE["CSV file read by pandas"])
    bench.run()
    for name in ("analysis.csv", "notes.md"):
        (bench.folder / name).write_text("x\n2")
    assert bench.run().computed == 0


def test_a_plug_in_can_copy_a_link(bench, edit):
    top = """import shutil, tempfile
def f():
    assert os.stat in os.supports_follow_symlinks
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy2('link', f'{folder}/link', follow_symlinks=False)
        return float(open(shutil.copy2('level.txt', folder, follow_symlinks=False)).read())"""
    edit(1, top, "f()", {"level.txt": "@@"})
    os.symlink("level.txt", "link")
    for level in (1, 2):
        (bench.folder / "level.txt").write_text(str(level))
        assert set(bench.run().frame["value"]) == {level}


def test_a_file_that_one_curve_read_for_both_counts_for_both(bench, edit):
    top = f"KEPT = []\ndef other(cell): return KEPT[0] + 1\ndef f(): KEPT.append({READ})"
    edit(1, top, "f() or KEPT[0]", {"level.txt": "@@"})
    bench.write("[series.a]\nmodel = 'mine.py:model'\n[series.b]\nmodel = 'mine.py:other'").run()
    (bench.folder / "level.txt").write_text("2")
    assert bench.run().frame["value"].tolist() == [2] * 6 + [3] * 6


def test_a_scripts_module_does_not_keep_a_file_between_runs(bench, edit, monkeypatch):
    edit(1, *OUTSIDE["cached file"])
    monkeypatch.syspath_prepend(bench.folder)
    __import__("mine")
    bench.write("model = 'mine:model'").run()
    (bench.folder / "level.txt").write_text("2")
    try:
        assert set(bench.run().frame["value"]) == {2}
    finally:
        del sys.modules["mine"]


def test_workers_do_not_run_a_module_that_the_script_has_changed(bench, edit, monkeypatch):
    edit(1, *IN_CODE["frozen distribution"])
    monkeypatch.syspath_prepend(bench.folder)
    mine = __import__("mine")
    try:
        mine.W = mine.scipy.stats.norm(0, 5)
        with pytest.raises(lb.InputError, match="variables change after its import"):
            bench.write("model = 'mine:model'").run(jobs=2)
        assert set(bench.run().frame["value"]) == {5}
    finally:
        del sys.modules["mine"]


def test_arguments_that_a_cell_reads_count(bench, edit, monkeypatch):
    edit(1, "", "int(sys.argv[1])")
    for level in (1, 2):
        monkeypatch.setattr(sys, "argv", ["script.py", str(level)])
        assert set(bench.run().frame["value"]) == {level}


def test_a_database_that_a_cell_queries_is_an_input(bench, edit):
    edit(
        1, "import sqlite3", "sqlite3.connect('d.db').execute('PRAGMA user_version').fetchone()[0]"
    )
    for level in (1, 2):
        with closing(sqlite3.connect("d.db")) as database:
            database.execute(f"PRAGMA user_version = {level}")
        assert set(bench.run().frame["value"]) == {level}


def test_a_copied_project_reads_its_own_files(bench, edit, monkeypatch):
    edit(1, "", "float(pathlib.Path('level.txt').resolve().read_text())", {"level.txt": "@@"})
    bench.run()
    copy = shutil.copytree(bench.folder, bench.folder.with_name("copy"))
    monkeypatch.chdir(copy)
    assert lb.run("suite.toml", "out", 1, report=False).computed == 0
    (copy / "level.txt").write_text("2")
    assert set(lb.run("suite.toml", "out", 1, report=False).frame["value"]) == {2}


def test_what_a_plug_in_writes_is_not_an_input(bench, edit):
    top = """import tempfile
def f(cell):
    with open('log.txt', 'a') as log, tempfile.TemporaryDirectory() as folder:
        print(cell.seed, file=log)
        np.save(f'{folder}/x.npy', 1.0)
        return np.load(f'{folder}/x.npy').item()"""
    edit(1, top, "f(cell)")
    assert (bench.run().computed, bench.run().computed) == (6, 0)


@pytest.mark.parametrize("inputs", [None, ["level.txt"]])
def test_a_file_edited_during_a_run_does_not_mix_results(bench, edit, monkeypatch, inputs):
    from lspibench.running.store import Store

    def add_and_edit(*args):
        add(*args)
        (bench.folder / "level.txt").write_text("2")

    edit(1, *(UNSEEN["file that only C opens"][1:] if inputs else OUTSIDE["file"]))
    add = Store.add
    monkeypatch.setattr(Store, "add", add_and_edit)
    run = bench.run(settings={"inputs": inputs})
    assert set(run.frame["value"]) == {1}
    assert "level.txt changed during the run" in run.failures[0]["error"]
    assert bench.run(settings={"inputs": inputs}).frame["value"].tolist() == [2] * 6


def test_no_variables_value_is_stored_and_the_process_is_left_as_it_was(bench, edit, monkeypatch):
    edit(1, "", "len(os.environ['TOKEN'])")
    monkeypatch.setenv("TOKEN", "open sesame")
    before = os.stat, type(os.environ)
    bench.run()
    assert not any(b"sesame" in path.read_bytes() for path in bench.out.iterdir())
    assert (os.stat, type(os.environ)) == before


def test_recomputing_on_request_replaces_the_cells_for_good(bench, edit):
    edit(1, "import time", "time.time()")
    bench.run()
    first = bench.csv()
    assert bench.run(recompute=True, dry_run=True).done == 0
    assert bench.run().computed == 0
    assert "0 reused" in bench.command("--recompute", "--jobs", 1, "--no-report").stderr
    second = bench.csv()
    assert bench.run().computed == 0
    assert bench.csv() == second != first


def test_a_script_that_asks_for_more_seeds_reuses_its_cells(bench):
    for seeds, computed in [(2, 2), (3, 1)]:
        source = f"""import runpy, lspibench as lb
def model(cell): return cell.seed
suite = dict(study=TOY, model=model, grid=dict(seeds={seeds}, sizes=[1]))
run = lb.run(suite, OUT, 1, report=False)"""
        (bench.folder / "script.py").write_text(source)
        given = {"TOY": f"{bench.folder / 'toy.py'}:Toy", "OUT": bench.out}
        assert runpy.run_path(str(bench.folder / "script.py"), given)["run"].computed == computed


CONTROL = """grid = { seeds = 1, sizes = [5] }
basis = { use = "polynomial", degree = 1, bounds = [[0, 1]] }
evaluation = { rollouts = 2, horizon = 3, discount = 0.5 }
domain = "mine.py:domain"
learner = "mine.py:learner"
"""
LEARNER = """import numpy as np, lspibench as lb
def learner(samples, basis): return lb.Policy(basis, np.zeros((2, basis.size)))
"""
GYMNASIUM = """import gymnasium as gym
class Prize(gym.Env):
    action_space, observation_space = gym.spaces.Discrete(2), gym.spaces.Box(0, 1, (1,))
    def __init__(self, prize): self.prize = prize
    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, "f"), {}
    def step(self, action): return np.zeros(1, "f"), self.prize, True, False, {}
gym.registry.pop("Prize-v0", None)
gym.register("Prize-v0", Prize, kwargs={"prize": @@.0})
def domain(): return lb.domains.gymnasium("Prize-v0")
"""
MEASURE = """def value(scores): return scores.steps * float(open("level.txt").read())
def domain():
    measures = {"scaled": lb.Measure(value, lb.Metric("Scaled"))}
    return lb.Domain(lambda u: (0.5,), lambda s, a, u: (s, 1.0, True), 2, measures=measures)
"""


@pytest.mark.parametrize(("source", "column"), [(GYMNASIUM, "return"), (MEASURE, "scaled")])
def test_an_edit_behind_a_domain_is_seen(bench, monkeypatch, source, column):
    monkeypatch.chdir(bench.folder)
    for level in (1, 2):
        (bench.folder / "level.txt").write_text(str(level))
        bench.write(CONTROL, head="", mine=LEARNER + source.replace("@@", str(level)))
        assert bench.run().frame[column].tolist() == [level]
        assert bench.run().computed == 0


def test_a_file_that_one_learner_reads_leaves_the_other_series_alone(bench, monkeypatch):
    monkeypatch.chdir(bench.folder)
    reader = HEAD + LEARNER.replace("zeros((2, basis.size))", f"full((2, basis.size), {READ})")
    series = "[series.a]\nlearner = 'reader.py:learner'\n[series.b]"
    bench.write(CONTROL + series, "", mine=LEARNER + GYMNASIUM.replace("@@", "1"), reader=reader)
    for level, computed in [(1, 2), (2, 1)]:
        (bench.folder / "level.txt").write_text(str(level))
        assert bench.run().computed == computed


def test_a_baseline_follows_its_policy_file_and_what_its_function_reads(bench, monkeypatch):
    monkeypatch.chdir(bench.folder)
    source = f"""{HEAD}import lspibench as lb
def domain(): return lb.Domain(lambda u: (0.5,), lambda s, a, u: (s, 1.0 * a, True), 2)
class Constant:
    def act(self, states): return np.full(len(states), int({READ}))
def make(): return Constant()"""
    suite = """grid = { seeds = 1, sizes = [1] }
    domain = "mine.py:domain"
    series.stored.policy = "policy.json"
    series.made.policy = { use = "mine.py:make" }"""
    bench.write(suite, head="", mine=source)
    for action in (0, 1):
        (bench.folder / "level.txt").write_text(str(action))
        lb.Policy(lb.bases.tabular([[0.5]]), [[1 - action], [action]]).save("policy.json")
        assert bench.run().frame["return"].tolist() == [action, action]
        assert bench.run().computed == 0


def test_an_environment_that_a_script_registered_is_identified_by_its_keywords(bench):
    bench.write(CONTROL.replace('"mine.py:domain"', '{ use = "gymnasium", id = "Prize-v0" }'), "")
    (bench.folder / "mine.py").write_text(LEARNER)
    for level in (1, 2):
        exec(LEARNER + GYMNASIUM.replace("@@", str(level)), {"__name__": "__main__"})
        assert bench.run().frame["return"].tolist() == [level]

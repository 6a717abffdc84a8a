import os
import re
import resource
import sys

import numpy as np
import pytest

import lspibench as lb
from lspibench.cli import main


def test_help_imports_neither_numba_nor_pandas(bench):
    output, imports = bench.spawn("-X", "importtime", "-m", "lspibench", "--help").communicate()
    # Only a word that opens a row counts, since the program's description has several of them.
    listed = re.findall(r"^\W{1,2}(\w+)  ", re.sub(r"\x1b\[[\d;]*m", "", output), re.M)
    assert set(listed) >= {"run", "report", "compare", "export", "fit", "estimate", "list"}
    assert "typer" in imports
    assert "numba" not in imports
    assert "pandas" not in imports


def test_a_blas_that_loads_late_has_one_thread(bench):
    model = """import sys, threadpoolctl
def model(cell):
    assert "scipy.linalg" not in sys.modules
    eval("__import__('scipy.linalg')")
    return max(library["num_threads"] for library in threadpoolctl.threadpool_info())"""
    bench.write("model = 'mine.py:model'", mine=model)
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    bench.command("--seeds", 1, "--sizes", 1, "--no-report", env=environment)
    assert bench.csv().endswith(b"suite,1,0,1\n")


def test_a_control_study_loads_without_scipys_slow_modules(bench):
    source = "import sys, lspibench.running, lspibench.studies.control; print(*sys.modules)"
    loaded = bench.spawn("-c", source).communicate()[0].split()
    assert "lspibench.learners.lspi" in loaded
    assert not {"scipy.linalg", "scipy.sparse", "scipy.special", "pandas", "joblib"} & set(loaded)


def test_a_run_in_another_locale_reports_on_standard_output(bench):
    bench.write('model = "line"\n[series."été [bold]"]').run("clean")
    locale = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = bench.command("--jobs", 1, env=locale, errors="replace")
    assert done.returncode == 0, done.stderr
    assert "[bold]" in done.stdout
    assert "6/6 cells" in done.stderr
    assert bench.csv() == bench.csv("clean")
    assert "été" in (bench.out / "report.html").read_text("utf-8")
    assert bench.command("--dry-run", "--seeds", 4).stdout == "8 cells: 6 done, 2 to do\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--seeds", 10**9], "grid.seeds"),
        (["--sizes", 10**12], "grid.sizes"),
        (["--sizes", "1;2"], "--sizes must be"),
        (["--set", "seed"], "KEY=VALUE"),
    ],
)
def test_bad_input_is_one_line_and_status_2_within_2_gb(bench, words, message):
    done = bench.write().command(
        *words, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
    )
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert message in done.stderr
    assert not bench.out.exists()


def test_list_shows_settings_and_defaults(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["lspibench", "list"])
    with pytest.raises(SystemExit, match="0"):
        main()
    output = capsys.readouterr().out
    assert all(text in output for text in ("td-vs-br", "pendulum", "fourier", "ridge=0.0"))


def test_exported_samples_give_the_exported_policy(bench, monkeypatch):
    bench.write(
        """domain = "pendulum"
        basis = { use = "fourier", order = 2 }
        learner = { use = "lspi", discount = 0.9 }
        evaluation = { rollouts = 2, horizon = 10 }""",
        head="grid = { seeds = 2, sizes = [30, 60] }\n",
    )
    row = bench.run().frame.query("size == 30 and seed == 1").iloc[0]
    monkeypatch.chdir(bench.folder)
    words = "lspibench export out --size 30 --seed 1 --policy p.json --samples s.csv"
    monkeypatch.setattr(sys, "argv", words.split())
    with pytest.raises(SystemExit, match="0"):
        main()
    policy, samples = lb.load_policy("p.json"), lb.read_samples("s.csv")
    assert len(samples) == row["samples"]
    np.testing.assert_allclose(lb.lspi(samples, policy.basis, 0.9).weights, policy.weights)

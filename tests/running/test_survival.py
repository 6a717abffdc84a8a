"""Failures, kills and signals, in real processes."""

import os
import random
import resource
import signal
import subprocess
import time

import psutil
import pytest

import lspibench as lb

FAULTY = """import os, lspibench as lb
def model(cell):
    if (cell.size, cell.seed) == (2, 1) and not os.path.exists(os.environ["MENDED"]):
        {}
    return cell.seed
"""
# The third seed never ends, within one call that Python cannot interrupt.
ENDLESS = """import hashlib, os, pathlib
def model(cell):
    if cell.seed == 2:
        pathlib.Path(os.environ["MENDED"]).touch()
        hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)
    return cell.seed
"""
COMPILED = """from lspibench.jit import kernel
def root(x):
    return x ** 0.5
def model(cell):
    return kernel(root)(float(cell.size + cell.seed))
"""


@pytest.fixture(autouse=True)
def mended(tmp_path, monkeypatch):
    monkeypatch.setenv("MENDED", str(tmp_path / "mended"))
    return tmp_path / "mended"


def alive(folder):
    """The processes that were started with this test's environment."""
    return [
        process
        for process in psutil.process_iter(["environ", "status"])
        if (process.info["environ"] or {}).get("MENDED") == str(folder)
        and process.info["status"] != psutil.STATUS_ZOMBIE
    ]


def test_a_cell_that_raises_is_reported_and_tried_again(bench, mended):
    bench.write("model = 'mine.py:model'\ninputs = []", mine=FAULTY.format("1 / 0"))
    done = bench.command("--jobs", 1, "--no-report")
    assert done.returncode == 1
    for text in ("series suite, size 2, seed 1", 'mine.py", line 4', "ZeroDivisionError"):
        assert text in done.stderr
    assert len(bench.csv().splitlines()) == 1 + 5
    mended.touch()
    assert bench.run().computed == 1


def test_an_input_error_in_a_cell_is_its_message_alone(bench, capsys):
    bench.write("model = 'mine.py:model'", mine=FAULTY.format("raise lb.InputError('Too \\x1b.')"))
    assert [failure["error"] for failure in bench.run().failures] == ["Too \x1b."]
    assert "seed 1\nToo \\x1b.\n" in capsys.readouterr().err


def test_a_killed_workers_cells_are_retried(bench):
    kill = "open(os.environ['MENDED'], 'w'); os.kill(os.getpid(), 9)"
    run = bench.write("model = 'mine.py:model'", mine=FAULTY.format(kill)).run(jobs=2)
    assert run.done == 6
    bench.run("clean")
    assert bench.csv() == bench.csv("clean")


def test_a_cell_that_always_kills_its_worker_fails_alone(bench):
    bench.write("model = 'mine.py:model'", mine=FAULTY.format("os.kill(os.getpid(), 9)"))
    run = bench.run(jobs=2)
    assert [(failure["size"], failure["seed"]) for failure in run.failures] == [(2, 1)]
    assert run.done == 5


@pytest.mark.parametrize(
    ("number", "jobs"), [(signal.SIGINT, 1), (signal.SIGTERM, 2), (signal.SIGKILL, 2)]
)
def test_a_signal_stops_everything_and_keeps_finished_cells(bench, mended, number, jobs):
    bench.write("model = 'mine.py:model'", mine=ENDLESS)
    process = bench.start("--jobs", jobs)
    stored = bench.until(lambda: mended.exists() and bench.run(dry_run=True).done)
    with pytest.raises(lb.InputError, match="Another run is using"):
        bench.run()
    assert len(alive(mended)) >= jobs
    process.send_signal(number)
    errors = process.communicate(timeout=60)[1]
    if number != signal.SIGKILL:
        assert (process.returncode, errors.count("run the same command")) == (130, 1)
        assert "Traceback" not in errors
    bench.until(lambda: not alive(mended))
    assert bench.run(seeds=2).computed <= 4 - stored


def test_a_worker_ends_with_its_parent_where_getppid_never_changes(bench):
    parent = bench.spawn("-c", "input()", stdin=subprocess.PIPE)
    worker = bench.spawn(
        "-c",
        "import os, time\n"
        "from lspibench.running.worker import follow\n"
        f"os.getppid = lambda: {parent.pid}\n"
        f"follow({parent.pid})\n"
        "time.sleep(0.5)\n"
        "print('alive', flush=True)\n"
        "time.sleep(600)",
    )
    assert worker.stdout.readline() == "alive\n"
    parent.kill()
    assert worker.wait(60) == 1


@pytest.mark.parametrize("moment", ["typer", "numpy", "workers"])
def test_ctrl_c_at_an_early_moment_prints_no_traceback(bench, mended, moment):
    bench.write("model = 'mine.py:model'", mine=ENDLESS)
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}  # Which tells how far it has got.
    process = bench.start("--jobs", 2, env=environment, start_new_session=True)
    signs = [" to do", "joblib.externals"] if moment == "workers" else [moment]
    for sign in signs:
        assert any(sign in line for line in process.stderr)
    os.killpg(process.pid, signal.SIGINT)  # As a terminal does.
    errors = process.stderr.read()
    assert (process.wait(60), errors.count("Interrupted")) == (130, 1)
    assert "Traceback" not in errors
    bench.until(lambda: not alive(mended))


def test_kills_at_random_moments_change_nothing(bench, mended, full, monkeypatch):
    bench.write("model = 'mine.py:model'\nnoise = { scale = 1, pause = 0.01 }", mine=COMPILED)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(bench.folder / "cache"))
    seeds, rng = 800 if full else 100, random.Random(0)

    def stored():
        return bench.run(seeds=seeds, dry_run=True).done

    def recorded():
        return [path.stat().st_mtime_ns for path in bench.out.glob("run.json")]

    # Each phase starts with a sign, and lasts for longer than the delay before the kill.
    compiling, storing, reporting = (None, 1.0), (stored, 0.2), (recorded, 1.0)
    for sign, delay in [compiling, storing, reporting] if full else [storing]:
        for _ in range(7 if full else 1):
            before = sign and sign()
            process = bench.start("--jobs", 2 if full else 1, "--seeds", seeds)
            assert "to do" in process.stderr.readline()  # Compiling comes next.
            bench.until(lambda: not sign or sign() != before)  # noqa: B023
            time.sleep(rng.uniform(0, delay))
            process.kill()
            process.communicate()
            assert process.returncode == -signal.SIGKILL
    bench.until(lambda: not alive(mended))
    assert bench.run(seeds=seeds, report=full).computed < 2 * seeds
    bench.run("clean", seeds=seeds, settings={"noise.pause": 0})
    assert bench.csv() == bench.csv("clean")
    assert not list(bench.out.rglob("*.draft"))


def test_a_full_disk_is_a_clear_error_and_loses_nothing(bench):
    bench.write().run()
    before = bench.csv()

    def cap():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    done = bench.command("--seeds", 5000, "--jobs", 1, preexec_fn=cap, env=environment)
    assert done.returncode == 2
    assert "Is the disk full" in done.stderr
    assert bench.csv() == before
    assert bench.run().computed == 0


def test_simultaneous_runs_on_an_empty_compile_cache_agree(bench, monkeypatch, full):
    bench.write("model = 'mine.py:model'", mine=COMPILED)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(bench.folder / "cache"))
    outs = "abcd" if full else "ab"
    for process in [bench.start("--jobs", 1, "--no-report", out=out) for out in outs]:
        process.communicate()
        assert process.returncode == 0
    assert len({bench.csv(out) for out in outs}) == 1
    assert bench.csv("a").endswith(b"suite,2,2,2.0\n")

"""What is particular to clusters: old libraries, network disks, queues and mixed processors."""

import errno
import fcntl
import json
import resource
import shutil
import sqlite3
import sys
from contextlib import closing
from importlib import import_module

import pytest

import lspibench as lb
from lspibench.plugins.origin import Origin, origin_of
from lspibench.running import machine, packing, pools

GB = 10**9


def test_the_store_needs_no_recent_sqlite(bench, monkeypatch):
    statements, connect = [], sqlite3.connect

    def traced(*arguments, **options):
        database = connect(*arguments, **options)
        database.set_trace_callback(statements.append)
        return database

    monkeypatch.setattr(sqlite3, "connect", traced)
    assert (bench.write().run().computed, bench.run().computed) == (6, 0)
    text = " ".join(statements)
    assert "INSERT INTO cells" in text
    assert not any(word in text for word in ("sqlite_schema", "RETURNING", "STRICT", "iif("))


@pytest.fixture
def no_shared_memory(monkeypatch):
    """SQLite's dot-file layer has none, so a write-ahead log fails as on a network disk."""
    connect = sqlite3.connect

    def remote(path, **options):
        return connect(f"{path.as_uri()}?vfs=unix-dotfile", uri=True, **options)

    return lambda: monkeypatch.setattr(sqlite3, "connect", remote)


def test_a_store_with_a_write_ahead_log_opens_whole_on_a_network_disk(bench, no_shared_memory):
    bench.write().run("first")
    with closing(sqlite3.connect(bench.folder / "first/store.sqlite")) as database:
        database.executescript("CREATE TEMP TABLE held AS SELECT * FROM cells; DELETE FROM cells")
        database.executescript("PRAGMA journal_mode = WAL; INSERT INTO cells SELECT * FROM held")
        shutil.copytree(bench.folder / "first", bench.out)  # As a kill leaves it: all in the log.
    no_shared_memory()
    assert bench.run(dry_run=True).done == 6
    assert bench.run(seeds=4).computed == 2
    bench.run("new", seeds=4)
    assert bench.csv() == bench.csv("new")
    for out in ("out", "new"):
        # These bytes of the header are 2 for a write-ahead log.
        assert (bench.folder / out / "store.sqlite").read_bytes()[18:20] == b"\1\1"


@pytest.mark.parametrize(("call", "code"), [("flock", errno.ENOSYS), ("lockf", errno.ENOLCK)])
def test_a_disk_without_locks_is_named_as_the_cause(bench, monkeypatch, call, code):
    def refuse(*_):
        raise OSError(code, "not here")

    monkeypatch.setattr(fcntl, call, refuse)
    with pytest.raises(lb.InputError, match="has no file locks"):
        bench.write().run()
    assert not list(bench.out.iterdir())


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": 2 * GB}),
        (
            "0::/slurm/job/step",
            {"slurm/job/memory.max": 2 * GB, "slurm/job/step/memory.max": "max"},
        ),
        ("3:cpu:/\n4:memory:/slurm/job", {"memory/slurm/job/memory.limit_in_bytes": 2 * GB}),
        ("4:memory:/docker/unmounted", {"memory/memory.limit_in_bytes": 2 * GB}),
    ],
)
def test_the_limit_of_a_control_group_is_kept(bench, tmp_path, monkeypatch, membership, files):
    contents = {f"sys/fs/cgroup/{name}": limit for name, limit in files.items()}
    for name, content in (contents | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(machine, "_ROOT", tmp_path)
    assert pools.default_workers(GB) == 1
    with pytest.raises(lb.InputError, match=r"2\.4 GB, and 2\.0 GB may be used"):
        bench.write().run(sizes=[3 * 10**8])


@pytest.mark.parametrize("kind", [resource.RLIMIT_AS, resource.RLIMIT_DATA, resource.RLIMIT_RSS])
def test_a_ulimit_is_kept(bench, monkeypatch, kind):
    monkeypatch.setattr(resource, "getrlimit", lambda asked: (GB if asked == kind else -1, -1))
    with pytest.raises(lb.InputError, match=r"1\.0 GB may be used"):
        bench.write().run(sizes=[3 * 10**8])


def test_a_package_of_an_environment_module_is_not_sent_to_workers(bench, tmp_path, monkeypatch):
    site = tmp_path / "modules/site-packages"
    (site / "cogs-1.egg-info").mkdir(parents=True)
    (site / "cogs.py").write_text("import threading\nL = threading.Lock()\ndef model(cell): L")
    monkeypatch.syspath_prepend(site)
    monkeypatch.setitem(sys.modules, "cogs", cogs := import_module("cogs"))
    assert origin_of(cogs) is Origin.INSTALLED
    (job,) = bench.write("model = 'cogs:model'").run(dry_run=True).plan.jobs.values()
    # By value, its lock could not be pickled.
    assert "cogs" in packing.pack(job.study, job.code, remote=True).packages


def test_mixed_processors_are_recorded(bench, monkeypatch, capsys):
    def recorded(processor, **options):
        monkeypatch.setattr(machine, "processor", lambda: processor)
        bench.write().run(quiet=False, **options)
        mixed = "several types of CPU" in capsys.readouterr().err
        return json.loads((bench.out / "run.json").read_text())["cpu"], mixed

    assert recorded("Zen") == recorded("Idle") == ("Zen", False)
    assert recorded("Haswell", seeds=4) == ("Haswell; Zen", True)
    assert recorded("Haswell", recompute=True) == ("Haswell", False)

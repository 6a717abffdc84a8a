"""A real Dask cluster on the loopback address, whose workers cannot import the plug-ins."""

import importlib
import runpy
import socket
import time

import pytest

import lspibench as lb
from lspibench.running import identity

distributed = pytest.importorskip("distributed")

MODEL = """import os, constants
def model(cell, marker: str):
    if cell.seed == 5 and not os.path.exists(marker):
        open(marker, "w").close()
        os.kill(os.getpid(), 9)
    return constants.LEVEL + cell.seed
"""
CRASHING = """import os
def model(cell, deaths: str):
    if cell.seed == 1:
        os.mkdir(os.path.join(deaths, str(os.getpid())))
        os.kill(os.getpid(), 9)
    return 0
"""


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            host="127.0.0.1",
            n_workers=2,
            threads_per_worker=1,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_a_cluster_that_loses_a_worker_gives_the_same_bytes(bench, client):
    marker = bench.folder / "killed"
    body = f"noise.scale = 1\nmodel = {{ use = 'mine.py:model', marker = '{marker}' }}"
    bench.write(body, mine=MODEL, constants="LEVEL = 1")
    assert bench.run("dask", seeds=10, scheduler=client.scheduler.address).computed == 20
    assert marker.exists()
    bench.run(seeds=10)
    assert bench.csv("dask") == bench.csv()


def test_a_crashing_cell_costs_four_workers_and_fails_alone(bench, client):
    deaths = bench.folder / "deaths"
    deaths.mkdir()
    bench.write(f"model = {{ use = 'mine.py:model', deaths = '{deaths}' }}", mine=CRASHING)
    run = bench.run(seeds=2, sizes=[1], scheduler=client)
    assert (run.done, [failure["seed"] for failure in run.failures]) == (1, [1])
    assert len(list(deaths.iterdir())) == 4


def test_a_scripts_own_modules_reach_the_workers(bench, client, monkeypatch):
    bench.write(levels="LEVEL = 7\ndef model(cell): return LEVEL")
    monkeypatch.syspath_prepend(bench.folder)
    suite = {
        "study": runpy.run_path(str(bench.folder / "toy.py"))["Toy"],
        "model": importlib.import_module("levels").model,
        "grid": {"seeds": 2, "sizes": [1]},
    }
    (bench.folder / "levels.py").unlink()
    assert lb.run(suite, bench.out, scheduler=client, report=False).frame["value"].tolist() == [
        7,
        7,
    ]


def test_a_worker_with_other_code_is_rejected(bench, client, monkeypatch):
    monkeypatch.setattr(identity, "package", lambda: "a later release")
    with pytest.raises(lb.InputError, match="has other code"):
        bench.write().run(scheduler=client)
    assert bench.run(dry_run=True).done == 0


def test_an_interrupted_run_leaves_no_tasks_on_the_cluster(bench, client, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("lspibench.running.compute._keep", interrupt)
    with pytest.raises(KeyboardInterrupt):
        bench.write("model = 'line'\nnoise.pause = 0.5").run(seeds=40, scheduler=client)
    time.sleep(2)  # Left alone, the two workers would be busy for 17 seconds.
    assert not any(client.processing().values())


def test_a_worker_with_another_python_is_told_so(bench, client, monkeypatch):
    stack = identity.stack() | {"Python": "3.99"}
    monkeypatch.setattr(identity, "stack", lambda: stack)
    monkeypatch.setattr(identity, "package", lambda: "on that Python")
    with pytest.raises(lb.InputError, match=r"has Python 3\.\d+, and needs 3\.99"):
        bench.write().run(scheduler=client)


def test_an_unreachable_scheduler_is_a_clear_error(bench, monkeypatch):
    monkeypatch.setattr("lspibench.running.cluster._CONNECT_SECONDS", 0.5)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(lb.InputError, match="Cannot reach a Dask scheduler"):
            bench.write().run(scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")


def test_a_cluster_that_goes_away_is_a_clear_error_and_loses_nothing(bench):
    bench.write("model = 'line'\nnoise.pause = 0.05")
    with (
        distributed.LocalCluster(
            host="127.0.0.1",
            n_workers=1,
            threads_per_worker=1,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        run = bench.start("--seeds", 5000, "--scheduler", client.scheduler.address)
        stored = bench.until(lambda: bench.run(seeds=5000, dry_run=True).done)
    errors = run.communicate(timeout=60)[1]
    assert (run.returncode, "The Dask cluster failed" in errors) == (2, True)
    assert bench.run(seeds=5000, dry_run=True).done >= stored

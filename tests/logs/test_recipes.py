"""The manual's recipes for files that are not read directly, each run on such a file."""

import pickle
import re
from pathlib import Path
from types import SimpleNamespace

import episode_logs as logs
import numpy as np
import pandas as pd
import pytest

import lspibench as lb

MANUAL = (Path(__file__).parents[2] / "docs/logs.md").read_text("utf-8")
EPISODES = list(logs.drift(np.random.default_rng(0), 20, 12))
CUT = sum(not episode.terminal for episode in EPISODES)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def follow(file, **modules):
    """Run the recipe that opens `file`."""
    (recipe,) = (x for x in re.findall(r"```py\n(.*?)```", MANUAL, re.S) if f'"{file}"' in x)
    names = {"np": np, "pd": pd, "lb": lb, "pickle": pickle, **modules}
    exec(recipe, names)
    return names


def test_a_wide_table():
    Path("wide.csv").write_text("id,X1,A1,X2,A2,Y\n7,0.5,-1,1.5,1,4\n3,2.5,1,3.5,1,6\n")
    samples = follow("wide.csv")["samples"]
    assert samples.states.tolist() == [[1, 0.5, 0], [2, 1.5, -1], [1, 2.5, 0], [2, 3.5, 1]]
    assert (samples.actions.tolist(), samples.rewards.tolist()) == ([0, 1, 1, 1], [0, 4, 0, 6])
    assert samples.terminated.tolist() == [False, True, False, True]


def test_the_episodes_of_d3rlpy_2():
    h5py = pytest.importorskip("h5py")
    with h5py.File("dataset.h5", "w") as file:
        file["num_episodes"] = len(EPISODES)
        for i, (states, actions, rewards, terminal) in enumerate(EPISODES):
            file[f"observations_{i}"], file[f"terminated_{i}"] = states[:-1], terminal
            file[f"actions_{i}"], file[f"rewards_{i}"] = actions[:, None], rewards[:, None]
    follow("dataset.h5", h5py=h5py)
    assert logs.difference(lb.read_samples("log.npz"), EPISODES) == (0, CUT)


@pytest.mark.parametrize("write", [logs.d4rl, logs.d3rlpy_1])
def test_the_arrays_of_d4rl_and_d3rlpy_1(write):
    h5py = pytest.importorskip("h5py")
    with h5py.File("dataset.hdf5", "w") as file:
        file.update(write(EPISODES) | {"version": "1.0", "metadata/algorithm": "random"})
    follow("dataset.hdf5", h5py=h5py)
    assert logs.difference(lb.read_samples("log.npz"), EPISODES) == (0, CUT)


def test_a_pickled_buffer():
    steps = logs.sb3(EPISODES)
    arrays = {name: values[:, None] for name, values in logs.unfilled(steps).items()}
    buffer = SimpleNamespace(**arrays, pos=len(steps["dones"]), full=False, device="cpu")
    Path("buffer.pkl").write_bytes(pickle.dumps(buffer))
    follow("buffer.pkl")
    assert logs.difference(lb.read_samples("log.npz"), EPISODES) == (0, 0)

import json
import os

import numpy as np
import pytest
from reference import DATA, quadratic

import lspibench as lb
from lspibench.core.forms import Form

EXAMPLE = DATA / "policies" / "format-1.json"
BOUNDS = [(-1, 1), (0, 2)]


def test_the_stored_example(tmp_path):
    policy = lb.load_policy(EXAMPLE)
    q = policy.q([[-1, 0], [1, 0]])
    np.testing.assert_allclose(q, [[-5, -1, -np.inf], [-1, -5, -np.inf]], atol=1e-9)
    assert [policy.action_labels[a] for a in policy.act([[-1, 0], [1, 0]])] == ["right", "left"]
    policy.save(tmp_path / "again.json")
    again, stored = (json.loads(path.read_text()) for path in (tmp_path / "again.json", EXAMPLE))
    assert {key: again[key] for key in stored} == stored | {"format": 3}
    assert "iterations" not in repr(policy)


@pytest.mark.parametrize(
    "basis",
    [
        lb.bases.bicycle(),
        lb.bases.radial(np.array([[0.1, 0.2], [1 / 3, 1]]), sigma=0.7),
        lb.bases.polynomial(2, BOUNDS),
        lb.bases.tiles(2, 3, BOUNDS),
        lb.bases.tabular([[0.5, 1], [0.1, 1]]),
        lb.bases.concatenate([{"use": "fourier", "order": 1}, lb.bases.radial([[0, 0]])], BOUNDS),
    ],
    ids=repr,
)
def test_built_in_bases_come_back(tmp_path, basis):
    weights = np.random.default_rng(0).normal(size=(2, basis.size))
    lb.Policy(basis, weights, action_labels=np.array([7, 3])).save(tmp_path / "policy.json")
    policy = lb.load_policy(tmp_path / "policy.json")
    assert (policy.weights == weights).all()
    assert policy.action_labels == (7, 3)
    state = (0.5, 1.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)[: basis.dimension]
    saved, loaded = (either.in_python(state, 0, Form()) for either in (basis, policy.basis))
    assert (saved == loaded).all()


def test_a_plug_in_is_passed_again(tmp_path):
    path = tmp_path / "policy.json"
    lb.Policy(quadratic(), [[1, 2, 3]]).save(path)
    assert lb.load_policy(path, quadratic()).weights.tolist() == [[1, 2, 3]]
    with pytest.raises(lb.InputError, match="plug-in 'quadratic'"):
        lb.load_policy(path)

    def cubic(state, out):
        out[0], out[1], out[2] = 1.0, state[0], state[0] ** 3

    with pytest.raises(lb.InputError, match="other code"):
        lb.load_policy(path, lb.Basis(cubic, 3))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 4}, "Upgrade"),
        ({"weights": [[1, float("nan")]] * 3}, r"weights\[0\]\[1\]"),
        ({"weights": [[1]] * 3}, "shape"),
        ({"basis": {"use": "fourier", "order": 10**9, "bounds": BOUNDS}}, "limit"),
        ({"basis": {"use": "trap.py:basis"}}, "not a built-in"),
        ({"basis": {"use": "concatenate", "parts": [{"use": "trap.py:basis"}]}}, "not a built-in"),
        ({"basis": {"use": "concatenate", "parts": 3}}, "not a policy file"),
    ],
)
def test_a_damaged_file_is_refused_and_runs_nothing(tmp_path, monkeypatch, change, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "trap.py").write_text("open('sprung', 'w')")
    (tmp_path / "policy.json").write_text(json.dumps(json.loads(EXAMPLE.read_text()) | change))
    with pytest.raises(lb.InputError, match=rf"policy\.json.*{message}"):
        lb.load_policy("policy.json")
    assert not (tmp_path / "sprung").exists()


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "policy.json"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(lb.InputError, match="No space left"):
        lb.load_policy(EXAMPLE).save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    with pytest.raises(lb.InputError, match="not a policy file"):
        lb.load_policy(path)

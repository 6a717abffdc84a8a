"""A policy file accepts the plug-in basis that it was saved with, and no other."""

import json
import runpy

import numpy as np
import pytest
from reference import DATA

import lspibench as lb
from lspibench.core.forms import Form

POLICIES = DATA / "policies"
SOURCE = (POLICIES / "plug_ins.py").read_text()


def bases(source=SOURCE):
    exec(source, namespace := {"__name__": "notebook"})
    return namespace


@pytest.mark.parametrize("kind", ["fingerprint", "signature", "probes"])
@pytest.mark.parametrize("name", ["bumps", "joined"])
def test_stored_policies_load(caplog, name, kind):
    basis = runpy.run_path(str(POLICIES / "plug_ins.py"))[name]()
    policy = lb.load_policy(POLICIES / f"{name}-{kind}.json", basis)
    assert policy.weights.tolist() == [list(range(basis.size))]
    assert ("name and size were checked" in caplog.text) == (kind != "probes")


def test_a_plug_in_joined_to_bases_that_have_become_sparse():
    policy = lb.load_policy(POLICIES / "indicators-fingerprint.json", bases()["indicators"]())
    assert policy.q([0.5])[0] == pytest.approx([33.75576958568377, 114.82500731473324])


def test_an_old_file_refuses_a_basis_of_another_name_or_size():
    renamed = bases(SOURCE.replace("bumps", "humps"))["humps"]()
    for other in (renamed, lb.bases.polynomial(2, dimension=1), bases()["joined"]()):
        with pytest.raises(lb.InputError, match=r"other code|shape"):
            lb.load_policy(POLICIES / "bumps-signature.json", other)


def test_the_same_features_by_other_code_and_other_rounding_are_accepted():
    source = SOURCE.replace("bumps", "humps").replace("2 * x", "x + x")
    source = source.replace("linspace(-1, 1, 3)", "linspace(-1, 1, 3) * (1 - 1e-15)")
    assert (
        lb.load_policy(POLICIES / "bumps-probes.json", bases(source)["humps"]()).weights[0, 2] == 2
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("> 1000", "> 100"),
        ("width=0.5", "width=0.501"),
        ("(-1, 1, 3)", "(-1, 1.001, 3)"),
        ("math.exp", "math.cos"),
        ("lambda x: 2 * x, lambda x: x / 2", "lambda x: x / 2, lambda x: 2 * x"),
        ("[[0.0]]", "[[0.1]]"),
        ("bumps(), lb.bases.radial([[0.0]])", "lb.bases.radial([[0.0]]), bumps()"),
    ],
)
def test_a_basis_that_computes_something_else_is_refused(old, new):
    basis = bases(SOURCE.replace(old, new))["joined"]()
    with pytest.raises(lb.InputError, match="other code or settings"):
        lb.load_policy(POLICIES / "joined-probes.json", basis)


def far_and_narrow(shift):
    centres = 5e4 + np.arange(9.0).reshape(3, 3)
    centres[1, 2] += shift

    def features(state, out):
        x, y, z = state
        for j in range(3):
            squares = (x - centres[j, 0]) ** 2 + (y - centres[j, 1]) ** 2 + (z - centres[j, 2]) ** 2
            out[j] = lb.math.exp(-squares)

    return lb.Basis(features, 3)


def indexed(shift):
    def features(state, indices, values):
        indices[0], values[0] = (4 * state[0] + state[1] + shift) % 16, 1.0

    return lb.Basis(features, 16, active=1, form=Form(whole=True))


def positive_only(shift):
    def features(state, out):
        out[0] = lb.math.log(state[0]) + state[0] ** 4 + shift

    return lb.Basis(features, 1)


def general(shift):
    def features(state, action, out):
        out[0] = state[0] * (action + (shift if action == 2 else 0))

    return lb.Basis(features, 1, n_actions=3)


@pytest.mark.parametrize("make", [far_and_narrow, indexed, positive_only, general])
def test_each_kind_of_basis_is_told_from_its_neighbour(tmp_path, make):
    basis, path = make(0), tmp_path / "policy.json"
    lb.Policy(basis, np.ones((1, basis.size))).save(path)
    assert lb.load_policy(path, make(0)).basis.size == basis.size
    with pytest.raises(lb.InputError, match="other code or settings"):
        lb.load_policy(path, make(1))


def test_damaged_probes_are_refused(tmp_path):
    content = json.loads((POLICIES / "bumps-probes.json").read_text())
    content["basis"]["probes"]["actions"].pop()
    (tmp_path / "policy.json").write_text(json.dumps(content))
    with pytest.raises(lb.InputError, match="not a policy file"):
        lb.load_policy(tmp_path / "policy.json", bases()["bumps"]())

import json
import runpy
import subprocess
import sys

import pytest
from reference import DATA

import lspibench as lb

POLICIES = DATA / "policies"
SOURCE = (POLICIES / "plug_ins.py").read_text()
KINDS = [
    "signature",
    pytest.param(
        "fingerprint",
        marks=pytest.mark.skipif(sys.version_info[:2] != (3, 12), reason="it hashes bytecode"),
    ),
]


def bases(tmp_path, source):
    (tmp_path / "mine.py").write_text(source)
    return runpy.run_path(str(tmp_path / "mine.py"))


def from_another_python(path, folder):
    content = json.loads(path.read_text())
    content["basis"]["bytecode"] = "another"
    (folder / "moved.json").write_text(json.dumps(content))
    return folder / "moved.json"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["bumps", "joined"])
def test_stored_policies_load(tmp_path, name, kind):
    basis = bases(tmp_path, "# Moved down.\n" + SOURCE)[name]()
    policy = lb.load_policy(POLICIES / f"{name}-{kind}.json", basis)
    assert policy.weights.tolist() == [list(range(basis.size))]


@pytest.mark.parametrize("name", ["bumps", "joined"])
def test_other_bytecode_layout_and_rounding_do_not_matter(tmp_path, name):
    source = SOURCE.replace("width=0.5):", 'width: float = 1 / 2):\n    "A bump."')
    source = source.replace("linspace(-1, 1, 3)", "linspace(-1, 1, 3) * (1 - 1e-16)")
    path = from_another_python(POLICIES / f"{name}-signature.json", tmp_path)
    assert lb.load_policy(path, bases(tmp_path, source)[name]()).weights[0, 2] == 2


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("> 1000", ">= 1000"),
        ("width=0.5", "width=0.6"),
        ("(-1, 1, 3)", "(-1, 1.00001, 3)"),
        ("= 2.0", "= 3.0"),
        ("math.exp", "math.cos"),
        ("lambda x: 2 * x, lambda x: x / 2", "lambda x: x / 2, lambda x: 2 * x"),
        ("[[0.0]]", "[[0.1]]"),
        ("bumps(), lb.bases.radial([[0.0]])", "lb.bases.radial([[0.0]]), bumps()"),
    ],
)
def test_a_basis_that_computes_something_else_is_refused(tmp_path, old, new, kind):
    basis = bases(tmp_path, SOURCE.replace(old, new))["joined"]()
    with pytest.raises(lb.InputError, match="other code or settings"):
        lb.load_policy(POLICIES / f"joined-{kind}.json", basis)


def test_a_file_edited_after_its_import_does_not_sign_for_the_old_code(tmp_path):
    before = bases(tmp_path, SOURCE)["bumps"]()
    after = bases(tmp_path, SOURCE.replace("> 1000", "> 2000"))["bumps"]()
    lb.Policy(before, [[1, 2, 3]]).save(tmp_path / "policy.json")
    assert lb.load_policy(tmp_path / "policy.json", before).basis is before
    with pytest.raises(lb.InputError, match="other code"):
        lb.load_policy(tmp_path / "policy.json", after)


def test_a_program_on_the_command_line_signs_as_its_file_does(tmp_path):
    program = f"{SOURCE}\nlb.Policy(bumps(), [[1, 2, 3]]).save('policy.json')"
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    path = from_another_python(tmp_path / "policy.json", tmp_path)
    assert lb.load_policy(path, bases(tmp_path, SOURCE)["bumps"]()).weights[0, 2] == 3


@pytest.mark.skipif(sys.version_info[:2] != (3, 12), reason="it hashes bytecode")
def test_a_plug_in_joined_to_bases_that_have_become_sparse(tmp_path):
    path = POLICIES / "indicators-fingerprint.json"
    policy = lb.load_policy(path, bases(tmp_path, SOURCE)["indicators"]())
    assert policy.q([0.5])[0] == pytest.approx([33.75576958568377, 114.82500731473324])
    other = bases(tmp_path, SOURCE.replace("2, 2, [(-1, 1)]", "2, 2, [(-1, 2)]"))["indicators"]()
    with pytest.raises(lb.InputError, match="other code"):
        lb.load_policy(path, other)

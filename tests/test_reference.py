"""The API reference has every public name, and each docstring lists its arguments."""

import inspect
import re
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import pytest

import lspibench as lb
from lspibench import logs, report, running
from lspibench.learners import prediction
from lspibench.studies import Purpose

REFERENCE = Path(__file__).parents[1] / "docs/reference.md"
PACKAGES = [member for name in lb.__all__ if inspect.ismodule(member := getattr(lb, name))]


def exported(module):
    """The functions and classes in a module's `__all__`, or else in its catalogue."""
    names = getattr(module, "__all__", None) or module.CATALOGUE
    members = {f"{module.__name__}.{name}": getattr(module, name) for name in names}
    return {name: member for name, member in members.items() if callable(member)}


def in_reference():
    """What the page's directives show, by dotted name."""
    found = {}
    directive = r"^\.\. auto(\w+):: (\S+)(?:\n +:members:(.*))?(?:\n +:exclude-members:(.*))?"
    for kind, name, members, excluded in re.findall(directive, REFERENCE.read_text("utf-8"), re.M):
        if kind == "module":
            left_out = {f"{name}.{member}" for member in re.findall(r"\w+", excluded)}
            found |= {k: v for k, v in exported(resolve_name(name)).items() if k not in left_out}
        else:
            paths = [name, *(f"{name}.{member}" for member in re.findall(r"\w+", members))]
            found |= {path: resolve_name(path) for path in paths}
    return found


SHOWN = in_reference()
NOT_CALLED = (lb.InputError, Purpose)
CALLABLES = [name for name, item in SHOWN.items() if callable(item) and item not in NOT_CALLED]


@pytest.mark.parametrize(
    "module", [lb, *PACKAGES, logs, prediction, report, running], ids=lambda m: m.__name__
)
def test_every_public_name_is_in_the_reference(module):
    public = exported(module) | getattr(module, "CATALOGUE", {})
    assert [name for name, item in public.items() if item not in SHOWN.values()] == []


@pytest.mark.parametrize("name", CALLABLES)
def test_a_docstring_lists_the_arguments(name):
    """They stand in a NumPy-style section, or in backticks in a docstring of one line."""
    item = SHOWN[name]
    # A pydantic model has no signature until it is first used.
    parameters = getattr(item, "model_fields", None) or inspect.signature(item).parameters
    arguments, docstring = parameters.keys() - {"self"}, inspect.cleandoc(item.__doc__ or "")
    assert docstring
    if "\n" in docstring:
        section = docstring.partition("\n----------\n")[2]
        entries = re.findall(r"^(\S.*)\n    \S", section, re.M)
        assert {argument for entry in entries for argument in entry.split(", ")} == arguments
    else:
        assert arguments <= set(re.findall(r"`(\w+)`", docstring))


@pytest.mark.parametrize("name", CALLABLES)
def test_help_shows_a_signature_that_can_be_read(name):
    """Spelt out, NumPy's `ArrayLike` alone takes 300 characters, and a validator nearly as many."""
    if not hasattr(SHOWN[name], "model_fields"):
        for parameter in inspect.signature(SHOWN[name]).parameters.values():
            assert len(str(parameter)) < 150


def test_every_name_in_the_manual_is_reachable_from_lb():
    pages = "".join(page.read_text("utf-8") for page in REFERENCE.parent.glob("*.md"))
    names = {*re.findall(r"\b(?:lb|(?<=:: )lspibench)\.([\w.]*\w)", pages)}
    # In a new process, where nothing else has imported the packages that hold them.
    code = "import lspibench as lb\n" + "\n".join(f"lb.{name}" for name in sorted(names))
    subprocess.run([sys.executable, "-c", code], check=True)

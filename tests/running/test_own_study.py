"""Mistakes in a study of one's own. docs/studies.md has one that is right."""

import json
import shlex
import tomllib

import pytest

import lspibench as lb

STUDY = """import lspibench as lb
from lspibench.studies import Outcome, Study
class Mine(Study):
    table: dict = {{}}
    def run(self, cell): return {result}
    def metrics(self): return {metrics}
"""
HEAD = 'study = "mine.py:Mine"\ngrid = { seeds = 1, sizes = [1] }\n'
RIGHT = {"result": "Outcome([{'v': 1}])", "metrics": "{'v': lb.Metric('V')}"}


def written(bench, **parts):
    return bench.write("", HEAD, mine=STUDY.format(**RIGHT | parts))


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        ("{'v': 1}", "must return an Outcome"),
        ("None", "must return an Outcome"),
        ("Outcome({'v': 1})", "must be a list of dicts"),
        ("Outcome([1])", "must be a list of dicts"),
        ("Outcome([{'v': 1}], {'more': {'v': 1}})", "must be a list of dicts"),
    ],
)
def test_a_result_of_the_wrong_shape_fails_its_cell_and_is_not_stored(bench, result, cause):
    run = written(bench, result=result).run()
    assert cause in run.failures[0]["error"]
    assert bench.run(dry_run=True).done == 0


@pytest.mark.parametrize("metrics", ["{'v': 'V'}", "['v']", "None"])
def test_metrics_of_the_wrong_shape_are_refused(bench, metrics):
    with pytest.raises(lb.InputError, match=r"dict of lb\.Metric"):
        written(bench, metrics=metrics).run()


def test_the_recorded_command_gives_an_override_back(bench):
    table = {"a b": [1, 2.5, {"c": 'x="y": z'}], "d": True}
    written(bench).run(settings={"table": table})
    command = json.loads((bench.out / "run.json").read_text())["command"]
    assert tomllib.loads(shlex.split(command)[-1]) == {"table": table}

"""Kernels are kept between calls, and yet every edit of a plug-in is seen by the next call."""

import copy
import enum
import math
import sys
from types import ModuleType
from typing import NamedTuple

import cloudpickle
import numba
import numpy as np
import pytest

import lspibench as lb
from lspibench.plugins import checks, fingerprint
from lspibench.plugins.fingerprint import Version


class Pair(NamedTuple):
    first: float
    rest: np.ndarray


class Level(enum.Enum):
    LOW = 1


def namespace(source):
    tables = ModuleType("tables")
    vars(tables).update(X=1.0, A=np.ones(2))
    names = {"np": np, "math": math, "numba": numba, "tables": tables, "Pair": Pair, "Level": Level}
    exec(source, names)
    return names


CELL = """
def make():
    x = 1.0
    def put(value):
        nonlocal x
        x = value
    return (lambda: x), put
f, put = make()
"""
# The source of a function f that gives 1, and an edit after which it does not.
EDITS = {
    "global": ("X = 1.0; f = lambda: X", "X = 2.0"),
    "type of a global": ("X = 1; f = lambda: X", "X = 1.0"),
    "closure": (CELL, "put(2.0)"),
    "array": ("A = np.ones(9); f = lambda: A[7]", "A[7] = 2"),
    "array's base": ("B = np.ones(9); A = B[::2]; f = lambda: A[1]", "B[2] = 2"),
    "array's type": ("A = np.ones(2); f = lambda: A[0]", "A.dtype = np.int64"),
    "array in a tuple": ("T = (0, (np.ones(2),)); f = lambda: T[1][0][0]", "T[1][0][0] = 2"),
    "named tuple": ("P = Pair(0.0, np.ones(2)); f = lambda: P.rest[0]", "P.rest[0] = 2"),
    "item of a list": ("L = [[1.0]]; f = lambda: L[0][0]", "L[0][0] = 2.0"),
    "length of a list": ("L = [1.0]; f = lambda: len(L)", "L.append(1.0)"),
    "lists in turn": ("K, L = [1, 1], [1]; f = lambda: len(K) - len(L)", "L.append(K.pop())"),
    "module's attribute": ("f = lambda: tables.X", "tables.X = 2.0"),
    "module's array": ("f = lambda: tables.A[0]", "tables.A[0] = 2"),
    "module passed on": ("g = lambda m: m.X; f = lambda: g(tables)", "tables.X = 2.0"),
    "library's attribute": ("math.X = 1.0; f = lambda: math.X", "math.X = 2.0"),
    "helper": ("g = lambda: 1.0; f = lambda: g()", "g = lambda: 2.0"),
    "helper's global": ("X = 1.0; g = lambda: X; f = lambda: g()", "X = 2.0"),
    "helper under njit": ("X = 1.0; g = numba.njit(lambda: X); f = lambda: g()", "X = 2.0"),
    "code": ("f = lambda: 1.0", "f.__code__ = (lambda: 2.0).__code__"),
    "default": ("f = lambda x=1.0: x", "f.__defaults__ = (2.0,)"),
    "keyword default": ("f = lambda *, x=1.0: x", "f.__kwdefaults__['x'] = 2.0"),
    "hidden builtin": ("f = lambda: abs(-1.0)", "abs = lambda x: 2.0"),
    "record": ("R = np.ones(1, [('x', float)])[0]; f = lambda: R['x']", "R['x'] = 2"),
    "any other object": ("B = bytearray([1]); f = lambda: B[0]", "B[0] = 2"),
    "beside an enumeration": ("X = 1; f = lambda: X * Level.LOW.value", "X = 2"),
}


@pytest.mark.parametrize("name", EDITS)
def test_every_kind_of_edit_ends_a_version(name, monkeypatch):
    monkeypatch.setattr(math, "X", None, raising=False)
    source, edit = EDITS[name]
    names = namespace(source)
    version = Version(names["f"])
    names["unrelated"] = 0
    assert version.is_current()
    exec(edit, names)
    assert not version.is_current()


def test_an_equal_value_is_no_edit_and_is_watched_in_its_turn():
    names = namespace("A = np.ones(2); f = lambda: A[0]")
    version = Version(names["f"])
    names["A"] = np.ones(2)
    assert version.is_current()
    names["A"][0] = 2
    assert not version.is_current()


PLUG_INS = """
P = Pair(0.0, np.ones(3))
def step(state, action, u): return state, P.rest[0] * (1 + action), False
def features(state, out): out[0] = P.rest[1] * math.cos(state[0])
def rule(state): return int(P.rest[2] < 0)
"""


def plug_ins():
    names = namespace(PLUG_INS)
    domain = lb.Domain(lambda u: (0.0,), names["step"], 2)
    policy = lb.Policy(lb.Basis(names["features"], 1), [[1], [0]])
    return names["P"].rest, domain, policy, names["rule"]


class Idle:
    def act(self, states):
        return np.zeros(len(states))


def answers(domain, policy, rule):
    return [
        *(lb.evaluate(domain, each, 2, 1).returns[0] for each in (Idle(), policy, rule)),
        lb.collect(domain, 1, 1, behaviour=rule, epsilon=0).rewards[0],
        policy.basis([0.0]).item(),
        policy.q([0.0])[0, 0],
        policy.act([0.0])[0],
        policy.act(np.zeros((9, 1)))[0],
    ]


def test_every_call_follows_an_edit_and_its_undoing():
    numbers, *parts = plug_ins()
    for _ in range(2):
        assert answers(*parts) == [1, 1, 1, 1, 1, 1, 0, 0]
        numbers[:] = 3, -1, -1
        assert answers(*parts) == [3, 6, 6, 6, -1, -1, 1, 1]
        numbers[:] = 1


def test_an_edit_that_lasts_only_as_long_as_a_call_is_not_kept():
    numbers, domain, *_ = plug_ins()

    class Meddler(Idle):
        def act(self, states):
            numbers[0] = 3
            return super().act(states)

    lb.evaluate(domain, Meddler(), 2, 1, starts=[0.0])
    numbers[0] = 1
    assert lb.evaluate(domain, Idle(), 2, 1).returns[0] == 1


def test_unchanged_plug_ins_are_neither_hashed_nor_audited_again(monkeypatch):
    _, domain, policy, rule = plug_ins()
    answers(domain, policy, rule)
    monkeypatch.setattr(fingerprint._Hasher, "identify", lambda *_: sys.exit("It was hashed."))
    monkeypatch.setattr(checks, "check_agreement", lambda *_: sys.exit("It was audited."))
    assert answers(domain, policy, rule) == [1, 1, 1, 1, 1, 1, 0, 0]


def test_kept_kernels_are_no_part_of_a_domain_or_a_basis():
    _, domain, policy, rule = plug_ins()
    before = fingerprint.fingerprint((domain, policy))
    expected = answers(domain, policy, rule)
    assert fingerprint.fingerprint((domain, policy)) == before
    for duplicate in (copy.deepcopy, lambda parts: cloudpickle.loads(cloudpickle.dumps(parts))):
        assert answers(*duplicate((domain, policy, rule))) == expected


def test_lambdas_of_one_line_are_told_apart_by_their_variables():
    domain = plug_ins()[1]

    def always(action):
        return lambda state: action

    rules = [always(0), always(1), *(lambda state, a=a: a for a in (0, 1))]
    assert [scores.returns[0] for scores in lb.evaluate(domain, rules, 2, 1)] == [1, 2, 1, 2]

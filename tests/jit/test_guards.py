"""Each way in which Numba departs from Python gives Python's result, or an error at its line."""

import math
import os
import runpy
import subprocess
import sys
import textwrap
from collections import namedtuple

import numba
import numpy as np
import pytest
from reference import quadratic

import lspibench as lb
from lspibench.jit import kernel

Prices = namedtuple("Prices", "values count")
PREAMBLE = """\
import math
import numba
import numpy as np
GOAL, WALLS, PAIRS, WIDE = [3, 3], [[3, 3], [1, 2]], [(3, 3), (1, 2)], [2**60 + 1, 0.5]
SMALL, BYTES = np.array([100, 7], np.int8), np.array([3, 200], np.uint8)
WHOLE, REALS = np.array([2**62, 3]), np.array([0.0, 2.0])
def scaled(x, shift=1.0, *, gain=2.0, offset):
    return gain * (x + shift) + offset
def inverse(x):
    return 1 / x
def doubled(x):
    return 2 * x
def halved(x, *, by=2):
    return x / by
def applied(x, function=halved, wave=math.cos, weights=[1, 0.5]):
    return function(x) + wave(0.0) * weights[1]
def holds(cells, cell):
    return cell in cells
def raised(a):
    a[0] += 1
    return 1.0
@numba.njit(locals={"y": numba.int64})
def hundredths(x):
    y = x * 100
    return y
def f(i, x):
"""


def function(body, tmp_path):
    path = tmp_path / "plugin.py"
    path.write_text(PREAMBLE + textwrap.indent(body.replace("; ", "\n"), "    "))
    return runpy.run_path(str(path))["f"]


UNSET = "if i == 0:\n  y = 1.0\nelif i == 1:\n  y = 2.0\nreturn y"
SPLITMIX = (
    "z = np.uint64(i) * np.uint64(0x9E3779B97F4A7C15); z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9; "
    "return int(z % 1000003)"
)


@pytest.mark.parametrize(
    ("body", "i", "x"),
    [
        ("return (2 ** np.arange(i)).sum() + (np.arange(i) ** 2).sum()", 5, 0.0),
        ("return (np.array([2.0, 4.0]) ** i)[1]", -1, 0.0),
        ("return pow(2, -i), 2 ** -i, i ** -1", 3, 0.0),
        ("return math.log(x, 2), int(math.log(x, 2)), math.log(i, 10), math.log(1)", 1000, 8.0),
        ("return np.clip(x, -1, 1), (4, 5)[np.clip(i, 0, 1)], np.clip(REALS, 1, x)[0]", 7, 3.5),
        ("return np.clip(x, None, 1), np.clip(x, a_min=4, a_max=5)", 0, 3.5),
        ("return scaled(x, offset=1), scaled(x, 5.0, offset=i, gain=3.0), halved(x)", 2, 3.0),
        ("return applied(x), applied(x, lambda y: y * y), applied(x, wave=math.sin)", 0, 3.0),
        ("return round(x, 1), round(np.float64(x) + REALS[0], 1), round(i / 1, -2)", 1250, 0.15),
        (UNSET, 1, 0.0),
        ("return float(i == 2), float(x > 1), float(i), min(x, float('inf'))", 2, 0.5),
        ("return 1 / x if i else 0.0", True, 2.0),
        ("if i:\n  a = [k for k in range(3)]\nreturn sum([k for k in range(4)])", 0, 0.0),
        ("h = 17\nfor k in range(9):\n  h = h * 2654435761 + i\nreturn h & (2**20 - 1)", 5, 0.0),
        ("return (i * 0x9E3779B97F4A7C15 >> 20) % 4096", -12345, 0.0),
        (SPLITMIX, 11, 0.0),
        ("return WHOLE[0] * i", 6, 0.0),  # NumPy wraps round too.
        ("return int(BYTES[0]) - int(BYTES[1]), int(SMALL[0]) * i", 5, 0.0),
        ("return min(x / REALS[0], 9.0), max(0.0, np.sqrt(-x)), 1 / (1 + np.exp(x))", 0, 1e3),
        ("return int((REALS[1] > 0) + (REALS[1] > 1)), (x > 0) + (x > 1), ~(REALS[0] > 0)", 0, 2.0),
        ("return 1 if np.uint64(i) + np.uint64(1) > i else 0", 2**62, 0.0),
        ("return x / i if i else 0.0, math.sqrt(x) if x >= 0 else 1.0", 0, -1.0),
        ("a = np.arange(4.0); a[1:] += a[:-1]; a *= a[::-1]; return a[1], a[2]", 0, 0.0),
        ("a = np.arange(4.0); np.add(a[:-1], a[1:], a[1:]); return a[3]", 0, 0.0),
        ("a = np.arange(1.0, 5).reshape(2, 2); a += a.T; a -= a[0]; return a[1, 0]", 0, 0.0),
        ("a = np.array([x, 1.0]); return ((a + 1) * raised(a))[0]", 0, 0.5),
        ("return (3, i) in PAIRS, (3, i) == tuple(GOAL), GOAL in WALLS, i in GOAL", 3, 0.0),
        ("return (*GOAL, x)[2], (GOAL + WALLS[i])[3], WIDE[0] % 10", 1, 0.5),
        ("a = [0.0, 0.0]; a[1] = i; return a[1], i in {1, 3}", 3, 0.0),
        ("return np.argsort(np.ones(40) * x, kind='mergesort')[i]", 3, 1.0),
    ],
)
def test_ordinary_code_gives_pythons_result(body, i, x, tmp_path):
    plain = function(body, tmp_path)
    with np.errstate(all="ignore"):
        assert kernel(plain)(i, x) == plain(i, x)


@pytest.mark.parametrize(
    ("body", "i", "x", "line", "cause"),
    [
        ("y = math.sqrt(x); return int(max(0, y) + y)", 0, -1.0, "y = math", "domain error"),
        ("y = 7 // i; return 1 / y", 0, 0.0, "y = 7", "division by zero"),
        ("return halved(x, by=i)", 0, 1.0, "return x / by", "division by zero"),
        ("g = lambda y: 1 / y; return applied(x, g)", 0, 0.0, "g = lambda", "division by zero"),
        ("return math.sqrt(*(x,))", 0, -1.0, "return", "domain error"),
        ("return int(x)", 0, 1e19, "return", "too large"),
        ("return int(1e19) if i else 0", 1, 0.0, "return", "too large"),
        ("return 2 ** (1 - i)", 3, 0.0, "return", "negative power"),
        ("return (WHOLE ** (1 - i))[1]", 3, 0.0, "return", "negative power"),
        ("return (2 ** np.array([3, i]))[1]", -1, 0.0, "return", "negative power"),
        ("return np.power(WHOLE, i)[1]", -1, 0.0, "return", "negative power"),
        ("a = np.array([2, 3]); a **= i; return a[0]", -1, 0.0, "a **= i", "negative power"),
        (UNSET, 2, 0.0, "return y", "'y' is read before"),
        ("for k in range(i):\n  pass\nreturn k", 0, 0.0, "return k", "'k' is read before"),
        ("try:\n  return 1 / x\nexcept Exception:\n  return 0.0", 0, 0.0, "except", "`try`"),
        ("return (i * 6364136223846793005 + 1) % 1000003", 9, 0.0, "return", "64 bits"),
        ("return (i * 6364136223846793005 + 1) % 2**64", 9, 0.0, "return", "too large"),
        ("return i * 6364136223846793005 & 2**64 - 1", 2, 0.0, "return", "64 bits"),
        ("h = 0xCBF29CE484222325; return h * h % 7", 0, 0.0, "return", "64 bits"),
        ("return math.gcd(i, i)", -(2**63), 0.0, "return", "64 bits"),
        ("return halved(0xCBF29CE484222325)", 0, 0.0, "return halved", "np.uint64"),
        ("h = i if i else 0.5; return h % 10", 2**60 + 1, 0.0, "return", "mixed with floats"),
        ("return SMALL[0] + SMALL[1] + 30", 0, 0.0, "return", "int8"),
        ("return BYTES[0] - BYTES[1]", 0, 0.0, "return", ""),
        ("a = np.zeros(1, np.int8); a[0] = i; return a[0]", 300, 0.0, "a[0] = i", "int8"),
        ("a = np.zeros(1, np.int64); a[0] = x; return a[0]", 0, math.nan, "a[0] = x", "int64"),
        ("return np.uint8(i)", -1, 0.0, "return", "uint8"),
        ("return 1 if ~(x > 0) else 0", 0, 1.0, "return", "Write `not`"),
        ("return REALS[i]", -3, 0.0, "return", "out of bounds"),
        ("return REALS.reshape(1, 2)[i, 0]", 1, 0.0, "return", "out of bounds"),
        ("return REALS[np.array([i])][0]", 2, 0.0, "return", "out of bounds"),
        ("return REALS.flat[i]", 2, 0.0, "return", ""),
        ("return np.take(REALS, i)", 2, 0.0, "return", ""),
        ("a = [1.0, x]; return a[i]", 2, 0.0, "return", "out of range"),
        ("return np.zeros(i).sum()", -1, 0.0, "return", "raised an error"),
        ("return len(range(x))", 0, 2.5, "return", "range"),
        ("return list(map(halved, (x, x)))[0]", 0, 1.0, "return list", "Write a loop"),
        ("y = 1 / x\nwhile y > 1:\n  y /= 2\nreturn y", 0, 0.0, "y = 1", "division by zero"),
        ("y = 1 // i; return REALS[y + 5]", 0, 0.0, "y = 1", "division by zero"),
        ("assert x > 0, 'no mass'; return x", 0, 0.0, "assert", "no mass"),
        ("return (3, i) in WALLS", 3, 0.0, "return (3", "a tuple with a list"),
        ("return holds(WALLS, (3, i))", 3, 0.0, "return cell in", "a tuple with a list"),
        ("return (3, i)[:1] != GOAL[:1]", 3, 0.0, "return (3", "a tuple with a list"),
        ("return WALLS.index((3, i))", 3, 0.0, "return WALLS", "a tuple with a list"),
        ("a = [0] * 3; a[i] += x; return a[i]", 1, 0.5, "a[i] += x", "converted to int64"),
        ("return x in {0, i}", 3, 0.5, "return x in", "converted to int64"),
        ("return list({100, i, 17})[0]", 3, 0.0, "return list", "another order"),
        ("return REALS.argsort()[i]", 0, 0.0, "return REALS", "mergesort"),
        ("return np.fmod(-7, i)", 3, 0.0, "return np", "Pass floats"),
        ("return (REALS[1] > 0) is True", 0, 0.0, "return (R", "Write `==`"),
        ("y = 1 if i else x; return isinstance(y, int)", 1, 0.5, "return isi", "`isinstance`"),
        ("return (SMALL * 2 // 2)[0]", 0, 0.0, "return (S", "int8"),
        ("return hundredths(x)", 0, 0.125, "@numba", "Remove the decorator"),
        ("g = lambda y, a=1, b=2: y + a * b; return g(x, 3)", 0, 0.0, "g = lam", "default"),
    ],
)
def test_what_would_differ_is_refused_at_its_line(body, i, x, line, cause, tmp_path):
    with pytest.raises(lb.InputError) as caught:
        kernel(function(body, tmp_path))(i, x)
    where, _, problem = str(caught.value).partition("`): ")
    assert where.startswith("plugin.py, line ")
    assert where.partition("(`")[2].startswith(line)
    assert cause in problem


def test_a_fault_in_a_generator_is_not_lost():
    def inverses(x):
        yield 1.0
        yield 1 / x

    def total(x):
        result = 0.0
        for each in inverses(x):
            result += min(each, 5.0)
        return result

    assert kernel(total)(0.5) == 3
    with pytest.raises(lb.InputError, match="yield 1 / x"):
        kernel(total)(0.0)


def rare_step(state, action, u):
    gap = max(0.0, math.sqrt(u[0] - 1e-4))
    return (state[0] + 1,), gap, False


def rare_reset(u):
    return (float(int(u[0] * 1.01 * 2**31) * 2**32 % 7),)


def late_track(tracked, state, t):
    return (min(tracked[0], 1 / (t - 150)),)


def late_features(size):
    def features(state, out):
        for j in range(size):
            out[j] = min(1.0, math.exp(5 * state[0] - j))

    return lb.Basis(features, size)


def counter(reset=lambda u: (0.0,), step=lambda s, a, u: ((s[0] + 1,), 0.0, False), **more):
    return lb.Domain(reset, step, n_actions=2, draws=1, **more)


@pytest.mark.parametrize(
    ("domain", "basis", "line"),
    [
        (counter(step=rare_step), quadratic(), "gap = max"),
        (counter(rare_reset), quadratic(), "return (float(int"),
        (counter(tracked=(0.0,), track=late_track), quadratic(), "return (min(tracked"),
        (counter(), late_features(3), "out[j] = min"),
        (counter(), late_features(100), "out[j] = min"),
    ],
    ids=["step", "reset", "track", "narrow basis", "wide basis"],
)
def test_a_rare_fault_in_one_lane_is_raised(domain, basis, line):
    with pytest.raises(lb.InputError) as caught:
        lb.evaluate(domain, lb.Policy(basis, np.zeros((2, basis.size))), 500, 200)
    assert line in str(caught.value)


def test_row_masks_legal_actions_and_rules_are_guarded():
    def step(state, action, u):
        row, turn = state
        return ((row << 1 | action) & ~(1 << 40), turn + 1), float(row >> 3 & 1), False

    def legal(state, action):
        return action == 1 or 100 // (state[1] - 30) < 500

    def rule(state):
        return 1 if 7 % (state[1] - 20) < 9 else 0

    domain = lb.Domain(lambda u: (0, 0), step, n_actions=2, legal=legal)
    # After t turns the row is t ones, so its bit 3 is set from turn 4 on.
    assert lb.evaluate(domain, rule, 3, 10).returns.tolist() == [6, 6, 6]
    with pytest.raises(lb.InputError, match=r"return 1 if 7 % .* by zero"):
        lb.evaluate(domain, rule, 3, 25)
    with pytest.raises(lb.InputError, match=r"return action == 1 .* by zero"):
        lb.collect(domain, 1, 35)


@pytest.mark.skipif(np.__version__.startswith("2.0."), reason="NumPy 2.1 added these names")
def test_clip_takes_min_and_max(tmp_path):
    plain = function("return np.clip(x, min=9), np.clip(x, max=1)", tmp_path)
    assert kernel(plain)(0, 3.5) == (9, 1)


def test_an_error_in_a_function_that_was_chosen_is_not_lost(tmp_path):
    plain = function("g = doubled if i else inverse; return min(g(x), 1)", tmp_path)
    cause = "return 1 / x.*by zero" if numba.version_info.short >= (0, 61) else "needs Numba 0.61"
    with pytest.raises(lb.InputError, match=cause):
        kernel(plain)(0, 0.0)


def test_a_signature_of_njit_is_refused():
    tenths = numba.njit("int64(float64)")(lambda x: x * 10)
    with pytest.raises(lb.InputError, match=r"tenths = .*Remove the decorator"):
        kernel(lambda x: tenths(x))(0.25)


@pytest.mark.parametrize("wrap", [lambda a: (a, 1), lambda a: Prices(a, 1)])
def test_an_array_in_a_tuple_is_frozen_as_it_was_hashed(wrap):
    def first_price():
        prices = wrap(np.ones((1000, 2))[:, 0])  # Numba keeps only the address of a column.
        return prices[0], kernel(lambda i: prices[0][i])

    column, price = first_price()
    assert price(0) == 1
    column[0] = 1000.0
    assert first_price()[1](0) == 1


def test_an_array_with_a_mask_is_refused():
    prices = np.ma.array([1.0, 2.0], mask=[False, True])
    with pytest.raises(lb.InputError, match="MaskedArray"):
        kernel(lambda: prices.sum())()


PRINTING = """
import lspibench as lb
def step(state, action, u):
    if state[0] == 40:
        print("seen", state, state[0] / 8)
    return (state[0] + 1,), 0.0, False
lb.evaluate(lb.Domain(lambda u: (0.0,), step, 1), lambda state: 0, 1, 50)
"""
OUT_OF_BOUNDS = """
import numpy as np
from lspibench.jit import kernel
TABLE = np.arange(10.0)
kernel(lambda i: TABLE[i])(10)
"""


def script(source, tmp_path, **variables):
    (tmp_path / "script.py").write_text(source)
    environment = os.environ | variables
    command = [sys.executable, tmp_path / "script.py"]
    return subprocess.run(command, env=environment, text=True, capture_output=True, timeout=300)


def test_print_prints_when_compiled_and_when_cached(tmp_path):
    source = PRINTING.replace("seen", str(tmp_path))  # So that the first run must compile it.
    for _ in range(2):
        assert f"{tmp_path} (40.0,) 5.0" in script(source, tmp_path).stdout


def test_no_variable_turns_the_checks_of_indices_off(tmp_path):
    variables = {"NUMBA_BOUNDSCHECK": "0", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert "out of bounds" in script(OUT_OF_BOUNDS, tmp_path, **variables).stderr

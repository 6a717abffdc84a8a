"""What `lb.vectorisation` says, against the machine code."""

import inspect
import math
import re

import llvmlite.binding as llvm
import numpy as np
import pytest
from kernels import over_lanes

import lspibench as lb
from lspibench.cli.vectorisation import vectorisation

pytestmark = pytest.mark.skipif(not llvm.get_host_cpu_features().get("avx2"), reason="reads AVX2")
LEVELS = np.arange(100.0) ** 2

# Each of these takes one square root, whose instruction shows whether it was vectorised.


def plain(x):
    return math.sqrt(abs(math.sin(x)))


def long_loop(x):
    for _ in range(1000):
        x = math.sqrt(x * x + 1)
    return x


def until_settled(x):
    while x > 1.001:
        x = math.sqrt(0.5 * x + 0.5)
    return x


def makes_array(x):
    for _ in range(3):
        x = x + 1
    both = np.array([x, 2 * x])  # Here.
    return math.sqrt(both.sum())


def squashed(x):
    return math.tanh(x)  # Here.


def library_in_a_long_loop(x):
    for _ in range(1000):
        x = math.sqrt(squashed(x) + 1)
    return x


def computed_index(x):
    y = math.sqrt(x)
    level = LEVELS[int(y)]  # Here.
    return level + y


def counts_bits(x):
    n = int(x)
    while n > 1:  # Here.
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        x = x + n
    return math.sqrt(x)


def table_in_a_long_loop(x):
    for level in LEVELS:  # Here.
        x = math.sqrt(x + level)
    return x


def marked_line(function):
    lines, first = inspect.getsourcelines(function)
    return first + next(n for n, line in enumerate(lines) if "# Here." in line)


@pytest.mark.parametrize(
    ("function", "culprit", "reason"),
    [
        (plain, None, ""),
        (long_loop, None, ""),
        (until_settled, None, ""),
        (makes_array, makes_array, "makes an array"),
        (library_in_a_long_loop, squashed, "C library"),
        (computed_index, computed_index, "out of range"),
        (counts_bits, counts_bits, "is a loop"),
        (table_in_a_long_loop, table_in_a_long_loop, "is a loop"),
    ],
)
def test_the_answer_agrees_with_the_machine_code(function, culprit, reason):
    compiled, x = over_lanes(function), np.zeros(32)
    packed = bool(re.search(r"vsqrtpd.*%[yz]mm", compiled.assembly(x)))
    obstacles = compiled.obstacles(x)
    assert packed == (not obstacles) == (culprit is None)
    if culprit:
        assert [(file, line) for file, line, _ in obstacles] == [(__file__, marked_line(culprit))]
        assert reason in obstacles[0].reason


PLUGIN = """
import math
import lspibench as lb

def drift():
    def step(state, action, u):
        x = state[0]
        for _ in range(100):
            x += 0.01 * (action - x)
        return (x,), -x, False
    return lb.Domain(lambda u: (u[0],), step, n_actions=2, draws=1)

def squashing():
    def features(state, out):
        out[0] = 1.0
        out[1] = math.tanh(state[0])
    return lb.Basis(features, 2)
"""
SUITE = """
domain = { use = "mine.py:drift" }
grid = { seeds = 1, sizes = [5] }
series.lspi = { basis = { use = "mine.py:squashing" }, learner = { use = "lspi", discount = 0.9 } }
"""


def test_the_command_quotes_the_line(tmp_path, capsys):
    (tmp_path / "mine.py").write_text(PLUGIN)
    (tmp_path / "suite.toml").write_text(SUITE)
    vectorisation(str(tmp_path / "suite.toml"))
    lspi, obstacle = capsys.readouterr().out.splitlines()
    assert lspi.endswith("Rollouts are not fully vectorised:")
    assert "mine.py, line 16 (`out[1] = math.tanh(state[0])`) calls the C library" in obstacle


def test_a_domain_alone_with_an_array_for_its_state():
    def step(state, action, u):
        for _ in range(300):
            state[0] += 0.01 * state[1]
            state[1] -= 0.01 * (state[0] + action)
        return state, state[0], False

    assert lb.vectorisation(lb.Domain(lambda u: np.array([1.0, 0.0]), step, n_actions=2))


def test_what_is_not_compiled_is_refused():
    class Stubborn:
        def act(self, states):
            return np.zeros(len(states), int)

    with pytest.raises(lb.InputError, match=r"Only an lb\.Domain"):
        lb.vectorisation("pendulum")
    with pytest.raises(lb.InputError, match="called from Python"):
        lb.vectorisation(lb.domains.pendulum(), Stubborn())

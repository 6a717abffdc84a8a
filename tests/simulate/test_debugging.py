"""Plain Python gives what the kernels give, rollouts can be recorded, and errors say where."""

import bdb
import math
import os
import random
import runpy
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import lspibench as lb

SHIPPED = [name for name in lb.domains.CATALOGUE if name != "gymnasium"]
COLUMNS = "states", "actions", "rewards", "next_states", "terminated", "episodes", "probabilities"


def assert_alike(domain, policy, rollouts, horizon):
    """Both ways of running, for rollouts and for samples."""
    options = {"seed": 3, "epsilon": 0.3, "discount": 0.9, "record": True}
    fast, plain = (
        lb.evaluate(domain, policy, rollouts, horizon, compiled=compiled, **options)
        for compiled in (True, False)
    )
    for name in ("steps", "returns", "terminated", "tracked", *fast.measures):
        np.testing.assert_allclose(getattr(plain, name), getattr(fast, name), 1e-8, 1e-10)
    sampled = (
        lb.collect(domain, rollouts, horizon, behaviour=policy, doubled=True, compiled=compiled)
        for compiled in (True, False)
    )
    for one, other in ((fast.samples, plain.samples), sampled):
        for name in (*COLUMNS, "next_legal", "second_states"):
            if (column := getattr(one, name)) is not None:
                np.testing.assert_allclose(getattr(other, name), column, 1e-8, 1e-10)


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_domain_in_plain_python(name):
    slow = name in ("hiv", "car_on_hill")  # Each of their steps has many substeps.
    assert_alike(lb.domains.CATALOGUE[name](), lb.policies.random(), 2, 2 if slow else 25)


TERMS = [
    "math.sin({x})",
    "abs({x}) % 0.7",
    "min({x}, u[1])",
    "math.exp(-{x} ** 2)",
    "lb.math.normal(u[0]) / 4",
    "lb.math.exponential(u[1]) / 4",
    "lb.math.poisson(u[0], 3 + abs({x})) / 9",
    "lb.math.categorical(u[1], (0.2, 0.3, 0.5))",
    "({x} if action == 1 else parameters[action] - {x})",
]
PLUGIN = """
import math
import numpy as np
import lspibench as lb

def step(state, action, u, parameters):
    x, y = 0.5 * ({0} - {1}), 0.5 * ({2} + {3})
    return {state}((x, y)), {4} - {5}, x + y > 1.5

def features(state, out):
    out[0], out[1], out[2] = 1.0, state[0] * state[1], math.cos(state[1])

domain = lb.Domain(
    lambda u: {state}((u[0], -u[1])), step, 3, 2, parameters=[0.1, 0.2, 0.3], legal={legal},
    tracked=(0.0,), track=lambda tracked, state, t: (tracked[0] + t * state[0],),
)
policy = {policy}
"""


@pytest.mark.parametrize("seed", range(4))
def test_a_generated_plugin_in_plain_python(seed, full, tmp_path):
    rng = random.Random(seed)
    for attempt in range(5 if full else 1):
        terms = [term.format(x=f"state[{rng.randrange(2)}]") for term in rng.sample(TERMS, 6)]
        weights = [[rng.gauss(0, 1) for _ in range(3)] for _ in range(3)]
        policies = f"lb.Policy(lb.Basis(features, 3), {weights})", "lambda s: int(s[0] > s[1])"
        source = PLUGIN.format(
            *terms,
            state=rng.choice(["tuple", "np.array"]),
            legal=rng.choice(["None", "lambda state, action: action < 2 or state[0] > 0"]),
            policy=policies[seed % 2],
        )
        (path := tmp_path / f"plugin_{attempt}.py").write_text(source)
        made = runpy.run_path(str(path))
        assert_alike(made["domain"], made["policy"], 10, 15)


def test_plain_python_calls_step_once_for_each_step_and_may_use_any_library():
    seen = []

    def step(state, action, u):
        seen.append(state)
        return (state[0] + 1,), float(stats.norm.ppf(u[0])), False

    domain = lb.Domain(lambda u: (0.0,), step, n_actions=2, draws=1)
    scores = lb.evaluate(domain, lambda state: {0.0: 1}.get(state[0], 0), 1, 3, compiled=False)
    assert seen == [(0.0,), (1.0,), (2.0,)]
    assert scores.samples is None


def test_quitting_the_debugger_ends_the_run():
    def rule(state):
        raise bdb.BdbQuit

    with pytest.raises(KeyboardInterrupt):
        lb.evaluate(lb.domains.pendulum(), rule, compiled=False)


class Coin:
    """It never takes the same actions twice, so only the run that was scored can be recorded."""

    def __init__(self):
        self.rng = np.random.default_rng(0)

    def act(self, states):
        return self.rng.integers(3, size=len(states))


@pytest.mark.parametrize("starts", [None, [[0.1, 0], [-1, 0]]])
@pytest.mark.parametrize("policy", [lambda state: 2 * int(state[0] > 0), Coin()])
def test_the_recorded_rollouts_are_those_that_were_scored(policy, starts):
    domain = lb.domains.pendulum()
    scores = lb.evaluate(domain, policy, 150, 12, starts=starts, discount=0.5, record=True)
    samples = scores.samples
    times = np.arange(len(samples)) - np.searchsorted(samples.episodes, samples.episodes)
    assert len(set(scores.steps)) > 1
    assert (np.bincount(samples.episodes) == scores.steps).all()
    assert (np.bincount(samples.episodes, samples.rewards * 0.5**times) == scores.discounted).all()
    assert (samples.continues() == (times > 0)).all()
    assert (samples.probabilities is None) == isinstance(policy, Coin)
    if starts:
        assert (samples.states[times == 0] == np.repeat(starts, 150, axis=0)).all()


def counter(reward=lambda t: 0.0, **more):
    def step(state, action, u):
        return (state[0] + 1,), reward(state[0]), False

    return lb.Domain(lambda u: (0.0,), step, n_actions=2, **more)


FAULTS = {
    "raises": (counter(lambda t: 1 / (t - 40)), lambda state: 1, ", action 1"),
    "not a number": (
        counter(lambda t: math.nan if t == 40 else 0.0),
        lambda state: 1,
        ", action 1",
    ),
    "legal": (counter(legal=lambda state, action: 1 / (state[0] - 40) < 9), lambda state: 1, ""),
    "rule": (counter(), lambda state: int(1 / (state[0] - 40) < 9), ""),
    "illegal": (counter(), lambda state: 2 if state[0] == 40 else 0, ""),
    "basis": (
        counter(),
        lb.Policy(lb.Basis(lambda state, out: out.fill(1 / (state[0] - 40)), 1), [[0], [1]]),
        "",
    ),
}


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("name", FAULTS)
def test_an_error_gives_the_step_the_state_and_the_action(name, compiled):
    domain, policy, action = FAULTS[name]
    message = rf"test_debugging\.py, line \d+ .*\nAt step 41, state \(40\.0,\){action}\.$"
    with pytest.raises(lb.InputError, match=message):
        lb.evaluate(domain, policy, 9, 60, compiled=compiled)
    with pytest.raises(lb.InputError, match=message):
        lb.collect(domain, 9, 60, behaviour=policy, epsilon=0, compiled=compiled)


SIMULATOR = """
import lspibench as lb
GAINS = {0: -0.1, 1: 0.1}  # A dictionary does not compile.

def step(state, action, u):
    if state[0] > 0.99:
        print("far out")
    x = state[0] + GAINS[action] * u[0]
    return (x,), -x * x, False

def features(state, out):
    out[:] = [state[0] ** k for k in range(len(GAINS) + 1)]

def domain():
    return lb.Domain(lambda u: (1.0 if u[0] < 0.2 else u[0] - 0.6,), step, 2, 1)

def basis():
    return lb.Basis(features, 3)
"""
SUITE = """
domain = { use = "simulator.py:domain" }
basis = { use = "simulator.py:basis" }
learner = { use = "lspi", discount = 0.5 }
grid = { seeds = 2, sizes = [20] }
sampling = { horizon = 10 }
evaluation = { rollouts = 4, horizon = 30 }
"""


def test_a_suite_in_plain_python(tmp_path, capsys):
    (tmp_path / "simulator.py").write_text(SIMULATOR)
    (suite := tmp_path / "suite.toml").write_text(SUITE)
    here = lb.run(suite, tmp_path / "here", compiled=False, report=False, quiet=True)
    assert "far out" in capsys.readouterr().out
    assert len(here.export()[1]) == 200  # They are drawn again in plain Python too.
    with pytest.raises(lb.InputError, match="compiled=False"):
        lb.run(suite, tmp_path / "here", jobs=1, report=False, quiet=True)
    command = [sys.executable, "-m", "lspibench", "run", suite, "--no-report", "--jobs", "2"]
    for out, flags, variables in (
        ("flag", ["--no-compile"], {}),
        ("variable", [], {"NUMBA_DISABLE_JIT": "1"}),
    ):
        variables |= {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} if variables else {}
        subprocess.run(
            [*command, *flags, "--out", tmp_path / out], env=os.environ | variables, check=True
        )
        assert (tmp_path / out / "results.csv").read_text() == (
            here.directory / "results.csv"
        ).read_text()

"""Compiled plug-ins are held to their Python on steps that the run took, late ones too."""

import math

import numpy as np
import pytest
from numba.extending import overload

import lspibench as lb
from lspibench.plugins import checks


def skewed(x):
    """Stands for any function that the compiler gets wrong, here from 700 on."""
    return 0.0


skewed.__code__ = skewed.__code__.replace(co_filename=np.__file__)  # So it is not cloned.
overload(skewed)(lambda x: lambda x: 1.0 if x >= 700 else 0.0)


def counter(reset=lambda u: (0.0,), step=lambda s, a, u: ((s[0] + 1,), 0.0, False), **more):
    return lb.Domain(reset, step, n_actions=2, draws=1, **more)


def features(state, out):
    out[0] = 1 + skewed(state[0])


class Idle:
    def act(self, states):
        return np.zeros(len(states))


RANDOM = lb.policies.random()
CASES = {
    "step": (counter(step=lambda s, a, u: ((s[0] + 1,), skewed(s[0]), False)), RANDOM),
    "last step": (counter(step=lambda s, a, u: ((s[0] + 1,), skewed(s[0]), s[0] >= 700)), RANDOM),
    "reset": (counter(reset=lambda u: (skewed(700 + u[0]),)), Idle()),
    "legal": (counter(legal=lambda s, a: a == 0 or skewed(s[0]) == 0), Idle()),
    "track": (counter(tracked=(0.0,), track=lambda old, s, t: (skewed(t),)), RANDOM),
    "features": (counter(), lb.Policy(lb.Basis(features, 1), [[0], [1]])),
    "rule": (counter(), lambda state: int(skewed(state[0]))),
}


@pytest.mark.parametrize("name", CASES)
def test_a_late_difference_is_refused(name):
    domain, policy = CASES[name]
    message = r"test_audit\.py, line .* in Python but .* compiled"
    with pytest.raises(lb.InputError, match=message):
        lb.evaluate(domain, policy, 3, 750)
    if name != "track":
        with pytest.raises(lb.InputError, match=message):
            lb.collect(domain, 3, 750, behaviour=policy)


@pytest.mark.parametrize("name", ["step", "features", "rule"])
def test_an_audit_of_short_rollouts_does_not_vouch_for_long_ones(name):
    domain, policy = CASES[name]
    lb.evaluate(domain, policy, 900, 5)
    for _ in range(2):
        with pytest.raises(lb.InputError, match="in Python but"):
            lb.evaluate(domain, policy, 3, 750)


def test_no_step_is_taken_past_the_horizon():
    prices = np.arange(20.0)
    domain = counter(step=lambda s, a, u: ((s[0] + 1,), prices[int(s[0])], False))
    assert lb.evaluate(domain, Idle(), 2, 20).returns.tolist() == [190, 190]
    assert lb.evaluate(domain, RANDOM, 2, 20).returns.tolist() == [190, 190]


def test_the_number_of_comparisons_does_not_grow_with_the_run(monkeypatch):
    calls, call = [], checks.check_agreement
    monkeypatch.setattr(checks, "check_agreement", lambda *args: calls.append(call(*args)))
    lb.evaluate(counter(), RANDOM, 2000, 2000)
    assert 10 < len(calls) < 40


def rooted(tracked, state, t):
    root = np.sqrt(100 - state[0])
    return (tracked[0] + root,)


@pytest.mark.parametrize("policy", [RANDOM, Idle()], ids=["kernel", "stepwise"])
def test_a_nan_from_track_is_an_error(policy):
    with pytest.raises(lb.InputError, match=r"root = np\.sqrt.*track returned NaN"):
        lb.evaluate(counter(tracked=(0.0,), track=rooted), policy, 3, 200)


def test_a_tracked_number_that_starts_as_nan_means_none():
    domain = counter(
        reset=lambda u: (u[0],),
        tracked=(math.nan,),
        track=lambda old, s, t: (t if s[0] % 1 > 0.5 else old[0],),
        measures={"last": lb.Measure(lambda scores: scores.tracked[0], lb.Metric("Last"))},
    )
    scores = lb.evaluate(domain, RANDOM, 50, 4)
    assert f"last 3 over the {np.sum(scores.last == 3)} that have one" in repr(scores)

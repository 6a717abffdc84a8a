"""Logs with columns out of line, and the ordinary logs that look most like them."""

import functools

import episode_logs as logs
import numpy as np
import pytest
from episode_logs import difference, frame, pick, without

import lspibench as lb


@functools.cache
def episodes_of(task, count=100):
    if task in ("drift", "corridor"):
        return list(getattr(logs, task)(np.random.default_rng(0), count, 12))
    pytest.importorskip("gymnasium")
    return list(logs.play(task, count, 25))


def refused(log, message, **options):
    with pytest.raises(lb.InputError, match=message):
        lb.read_samples(log, **options)


def swapped(log):
    return log | pick(log, obs="next_obs", next_obs="obs")


def assert_shifted_flags_are_refused(episodes, dropped, shift, word):
    log = without(logs.gymnasium(episodes), *dropped)
    assert difference(lb.read_samples(log), episodes)[0] == 0
    flags = {name: np.roll(log[name], shift) for name in ("terminated", "truncated")}
    refused(log | flags, f"one row {word}|steps out of the terminal state")


TASKS = ["drift", "corridor", "Blackjack-v1", "Taxi"]


@pytest.mark.parametrize("task", TASKS)
def test_swapped_states_and_next_states(task):
    episodes = episodes_of(task)
    log = swapped(logs.gymnasium(episodes))
    for variant in (log, log | pick(logs.steps(episodes), "episode", "t")):
        refused(variant, "run backwards.*--state and --next-state")
    assert difference(lb.read_samples(log, state="next_obs", next_state="obs"), episodes) == (0, 0)
    assert len(lb.read_samples(log, accept="timing")) == len(log["reward"])


def test_swapped_states_in_another_order_of_rows():
    episodes = episodes_of("drift")
    refused(logs.shuffled(swapped(logs.gymnasium(episodes))), "nothing leads to.*swapped")
    turns = logs.taking_turns(logs.side_by_side(logs.gymnasium, episodes))
    refused(frame(swapped(turns)), "run backwards")


@pytest.mark.parametrize("task", TASKS)
def test_a_log_with_its_newest_row_first_is_not_swapped(task):
    log = {name: values[::-1] for name, values in logs.gymnasium(episodes_of(task)).items()}
    assert difference(lb.read_samples(log), episodes_of(task)) == (0, 0)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("dropped", [(), ("next_obs",)])
@pytest.mark.parametrize(("shift", "word"), [(1, "late"), (-1, "early")])
def test_flags_in_the_wrong_row(task, dropped, shift, word):
    assert_shifted_flags_are_refused(episodes_of(task), dropped, shift, word)


def test_episodes_that_take_up_where_the_last_one_stopped():
    walk = np.random.default_rng(0).normal(size=2001).cumsum()
    log = {"obs": walk[:-1], "next_obs": walk[1:], "action": 0 * walk[1:], "reward": walk[1:]}
    log |= {"terminated": np.zeros(2000, bool), "truncated": np.arange(2000) % 20 == 19}
    assert len(lb.read_samples(log)) == 2000
    assert len(lb.read_samples(without(log, "next_obs"))) == 1900


@pytest.mark.parametrize("count", [12, 40])
def test_a_hidden_time_limit_in_a_log_that_seldom_repeats_a_state(count):
    episodes = episodes_of("Taxi")[:count]
    log = without(logs.d4rl(episodes), "timeouts")
    refused(log, "--time-limit 25")
    assert difference(lb.read_samples(log, time_limit=25), episodes)[0] == 0


@pytest.mark.parametrize("cause", ["clock", "action"])
def test_a_weekly_delivery_is_no_time_limit(cause):
    rng, day = np.random.default_rng(0), np.arange(140) % 7
    change = np.where(day == 6, rng.integers(2, 50, 140), -rng.integers(2, size=140))
    stock = np.r_[0, change.cumsum()[:-1]] % 1000
    log = {"obs": stock * 7 + day, "action": rng.integers(2, size=140)}
    if cause == "action":
        log = {"obs": stock, "action": (day == 6) * 1}
    log |= {"reward": np.ones(140), "terminated": np.zeros(140, bool)}
    assert len(lb.read_samples(log)) == 139


def test_a_continuous_terminal_state_on_the_last_allowed_step():
    episodes = episodes_of("drift", 300)
    both = sum(episode.terminal and len(episode.actions) == 12 for episode in episodes)
    samples = lb.read_samples(without(logs.sb3(episodes), "timeouts"), time_limit=12)
    false, lacking = difference(samples, episodes)
    assert (false, both > 10) == (0, True)
    assert lacking <= 2  # Between the furthest state that goes on and the nearest terminal one.


def test_too_few_terminal_states_leave_the_last_step_open():
    episodes = episodes_of("drift", 300)
    short = [e for e in episodes if len(e.actions) < 12 and e.states[-1, 0] > 0][:3]
    both = [e for e in episodes if len(e.actions) == 12 and e.states[-1, 0] > 0.25][:1]
    chosen = [*short, *both, *[e for e in episodes if not e.terminal][:10]]
    samples = lb.read_samples(without(logs.sb3(chosen), "timeouts"), time_limit=12)
    assert difference(samples, chosen)[0] == 0
    assert any("may be terminal, left out" in line for line in samples.reading)


@pytest.mark.parametrize("task", ["drift", "corridor"])
@pytest.mark.parametrize(("dropped", "count"), [((), 3), (("next_obs",), 7)])
@pytest.mark.parametrize(("shift", "word"), [(1, "late"), (-1, "early")])
def test_flags_in_the_wrong_row_of_a_few_episodes(task, dropped, count, shift, word):
    assert_shifted_flags_are_refused(episodes_of(task)[:count], dropped, shift, word)


def test_swapped_states_of_a_finite_task_in_any_order_with_time_limits():
    log = logs.shuffled(logs.gymnasium(episodes_of("corridor")))
    assert log["truncated"].mean() > log["terminated"].mean() / 4
    assert difference(lb.read_samples(log), episodes_of("corridor")) == (0, 0)
    refused(swapped(log), "nothing leads to.*swapped")

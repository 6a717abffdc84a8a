"""Logs whose rows or spare columns say something else than their names do."""

import json

import episode_logs as logs
import numpy as np
import pandas as pd
import pytest
from episode_logs import difference, frame, pick, without

import lspibench as lb

LIMIT = 12
EPISODES = list(logs.drift(np.random.default_rng(0), 100, LIMIT))
STEPS = logs.steps(EPISODES)
ENDS = STEPS["terminated"] | STEPS["truncated"]
STATES_ALONE = pick(STEPS, "obs", "action", "reward", "terminated")


def refused(log, message, **options):
    with pytest.raises(lb.InputError, match=message):
        lb.read_samples(log, **options)


def true(log, **options):
    false, lacking = difference(lb.read_samples(log, **options), EPISODES)
    return false == 0 and lacking <= STEPS["truncated"].sum()


@pytest.mark.parametrize(
    ("cells", "option"),
    [
        (STEPS["truncated"], {"truncated": "extra"}),
        (np.where(STEPS["truncated"], "yes", "no"), {"truncated": "extra"}),
        ([{"late": True} if cut else {} for cut in STEPS["truncated"]], {"truncated": "extra"}),
        (STEPS["t"] == 0, {"start": "extra"}),
        (STEPS["episode"] + 100, {"episode": "extra"}),
        (STEPS["t"], {"step": "extra"}),
        (~ENDS, {"ignore": "extra", "time_limit": LIMIT}),
        (np.where(STEPS["truncated"], "late", ""), {"ignore": "extra", "time_limit": LIMIT}),
    ],
)
def test_a_column_that_marks_episodes_is_never_dropped(cells, option):
    log = frame(STATES_ALONE).assign(extra=cells)
    refused(log, r"row \d+: column 'extra")
    assert true(log, **option)


def test_a_second_kind_of_terminal_state():
    left = STEPS["terminated"] & (STEPS["next_obs"][:, 0] < 0)
    log = pick(STEPS, "obs", "action", "reward") | {"terminated": STEPS["terminated"] & ~left}
    for more in ("next_obs", "episode"):
        refused(log | {"fell": left, more: STEPS[more]}, "column 'fell' may mark")


def test_flags_that_cannot_change_the_result_are_let_be():
    explored = np.random.default_rng(1).random(len(ENDS)) < 0.1
    spare = {"won": STEPS["terminated"] & (STEPS["obs"][:, 0] > 0), "over": ENDS, "alive": ~ENDS}
    assert true(logs.gymnasium(EPISODES) | spare | {"explored": explored})
    assert true(STATES_ALONE | {"episode": STEPS["episode"], "explored": explored})
    assert true(logs.d4rl(EPISODES) | spare)


def test_done_beside_terminal_in_a_log_written_by_hand():
    log = pick(STEPS, "obs", "action", "reward", terminal="terminated") | {"done": ENDS}
    assert true(log)


def test_flags_that_contradict_each_other():
    log = logs.gymnasium(EPISODES)
    refused(log | {"done": STEPS["truncated"]}, "'terminated' is set, but 'done' is not")
    refused(log | {"done": ENDS | (STEPS["t"] == 3)}, "row 3: 'done' is set, but no other")
    refused(logs.shuffled(log | {"terminated": ENDS}), "every row that is truncated")
    rlds = logs.rlds(EPISODES)
    refused(rlds | {"is_first": np.arange(len(rlds["reward"])) == 0}, "no episode starts next")


def test_rlds_names_for_rows_that_hold_steps():
    marks = {"is_first": STEPS["t"] == 0, "is_last": ENDS, "is_terminal": STEPS["terminated"]}
    log = without(STATES_ALONE, "terminated") | marks
    refused(log, "--done is_last")
    assert true(log, done="is_last")
    rlds = logs.rlds(EPISODES)
    assert true(rlds | {"reward": np.where(rlds["is_last"], -99, rlds["reward"])})
    late = rlds | {name: np.roll(rlds[name], 1) for name in ("action", "reward")}
    refused(late, "--layout arrivals")
    assert true(late, layout="arrivals")


@pytest.mark.parametrize("filler", [0, -1])
def test_opening_rows_with_a_filler_action(filler):
    log = logs.arrivals(EPISODES)
    log |= {
        "action": np.nan_to_num(log["action"], nan=filler),
        "reward": np.nan_to_num(log["reward"]),
    }
    log["episode"] = logs.with_final_states(EPISODES)["episode"]
    refused(log, "--layout arrivals")
    assert true(log, layout="arrivals")


def test_final_rows_with_filler_under_other_names():
    log = pick(logs.with_final_states(EPISODES), *STATES_ALONE, "episode")
    refused(log, "last row of every episode.*--layout rlds")
    assert difference(lb.read_samples(log, layout="rlds"), EPISODES) == (0, 0)


def test_episodes_of_rlds_as_json(tmp_path):
    episodes = [{"steps": frame(logs.rlds([e])).to_dict("records")} for e in EPISODES]
    (tmp_path / "log.json").write_text(json.dumps(episodes))
    assert true(tmp_path / "log.json")


@pytest.mark.parametrize("task", [logs.drift, logs.corridor])
def test_flags_that_mark_starts_under_the_name_of_an_end(task):
    steps = logs.steps(list(task(np.random.default_rng(0), 100, LIMIT)))
    late = np.roll(steps["terminated"] | steps["truncated"], 1)
    refused(pick(steps, "obs", "action", "reward") | {"done": late}, "--start", time_limit=LIMIT)


def test_flags_that_are_swapped():
    swapped = pick(STEPS, terminated="truncated", truncated="terminated")
    refused(logs.gymnasium(EPISODES) | swapped, "swapped")


def test_a_vector_environment_with_terminated_alone():
    log = without(logs.vector(EPISODES), "truncated")
    refused(log, f"--time-limit {LIMIT + 1}")  # The reset counts as a step.
    assert true(log, time_limit=LIMIT + 1)


def test_episodes_padded_with_zeros_in_a_finite_task():
    episodes = list(logs.corridor(np.random.default_rng(0), 50, 9))
    blocks = [logs.unfilled(logs.gymnasium([episode])) for episode in episodes]
    log = {name: np.stack([block[name][:9] for block in blocks]) for name in blocks[0]}
    assert difference(lb.read_samples(log), episodes) == (0, 0)


def test_a_state_logged_after_its_step():
    log = pick(STEPS, "action", "reward", "terminated", "truncated", obs="next_obs")
    refused(log, "goes with the action of the following row")
    assert difference(lb.read_samples(log, layout="arrivals"), EPISODES) == (0, len(EPISODES))


def test_an_observation_overwritten_in_place():
    log = logs.gymnasium(EPISODES) | {"obs": STEPS["next_obs"]}
    refused(log, "no state ever changes")
    assert len(lb.read_samples(log, accept="standstill")) == len(ENDS)
    cells = logs.gymnasium(list(logs.corridor(np.random.default_rng(0), 20, LIMIT)))
    refused(cells | {"obs": cells["next_obs"]}, "no state ever changes")


def test_a_step_out_of_a_terminal_state():
    longer = [
        logs.Episode(
            np.vstack([e.states, e.states[-1] + 0.01]), *np.c_[[e.actions, e.rewards], [0, 1]], True
        )
        for e in EPISODES
        if e.terminal
    ]
    log = logs.steps(longer)
    log["terminated"] |= np.roll(log["terminated"], -1)
    for names in (["next_obs"], []):
        refused(pick(log, *STATES_ALONE, *names), "steps out of the terminal state")
    refused(log, "set again in the next row")
    once = logs.gymnasium(EPISODES) | {
        "terminated": STEPS["terminated"] | (np.arange(len(ENDS)) == 2)
    }
    refused(once, "row 3: it steps out of the terminal state")


def test_episodes_that_are_all_terminal_on_one_step():
    actions = np.random.default_rng(0).integers(2, size=5000)
    steps = np.arange(5000) % 10
    log = {"obs": np.zeros(5000), "action": actions, "reward": actions, "terminal": steps == 9}
    refused(log, "row 9: all 500 episodes.*--time-limit 10")
    assert not lb.read_samples(log, time_limit=10).terminated.any()
    assert lb.read_samples(log, episode_end="terminal").terminated.sum() == 500
    assert lb.read_samples(log | {"obs": steps}).terminated.sum() == 500  # The state tells the end.


def test_a_log_that_stops_in_mid_episode():
    log = pd.DataFrame({"episode": np.arange(17) // 5, "obs": 0, "action": 0, "reward": 1})
    assert not lb.read_samples(log, time_limit=5).terminated.any()
    turns = pd.concat([log, log.assign(episode=log["episode"] + 10)]).sort_index(kind="stable")
    assert not lb.read_samples(turns, time_limit=5).terminated.any()


def test_cartpole_cut_short_with_terminated_alone():
    samples = lb.collect(lb.domains.cartpole(), episodes=500, horizon=15)
    log = {"obs": samples.states, "action": samples.actions, "reward": samples.rewards}
    log["terminated"] = samples.terminated
    refused(log, "every 15 steps.*--time-limit 15")
    cut = 500 - samples.terminated.sum()
    assert len(lb.read_samples(log, time_limit=15)) == len(samples) - cut
    assert len(lb.read_samples(log, accept="jumps")) >= len(samples) - 1


def test_resets_at_no_fixed_step():
    episodes = list(logs.drift(np.random.default_rng(0), 100, 1000))
    log = pick(logs.steps(episodes), *STATES_ALONE)
    log["terminated"][np.flatnonzero(log["terminated"])[::10]] = False
    refused(log, "jumps back to where episodes start")


def test_a_controller_that_keeps_passing_the_start_is_no_reset():
    pytest.importorskip("gymnasium")
    run = logs.play("CartPole-v1", 20, 200, policy=lambda state: int(state[2] + state[3] / 2 > 0))
    log = pick(logs.steps(list(run)), *STATES_ALONE)
    refused(log, "every 200 steps")
    assert len(lb.read_samples(log, time_limit=200)) == 20 * 199


def test_a_clock_in_the_state_is_no_reset():
    rng, day = np.random.default_rng(0), np.arange(7000) % 7
    stock = rng.normal(size=7000)
    log = {"obs": np.c_[day, stock], "action": rng.integers(2, size=7000), "reward": stock}
    ends = (day == 6) & (rng.random(7000) < 0.1)
    assert lb.read_samples(log | {"terminated": ends}).terminated.sum() == ends.sum()


def test_environments_that_take_turns_with_nothing_to_pair_them_by():
    thirds = np.arange(len(ENDS) // 3 * 3).reshape(3, -1)
    log = {name: values[thirds.T.ravel()] for name, values in logs.d4rl(EPISODES).items()}
    refused(log, "3 rows on.*--environment")


def test_shuffled_resets_of_a_vector_environment():
    assert true(logs.shuffled(logs.vector(EPISODES)))


def test_a_ring_buffer_is_read_from_its_oldest_row():
    log = logs.d4rl(EPISODES)
    assert true({k: np.roll(x, 5, axis=0) for k, x in log.items()} | {"pos": 5, "full": True})

"""An ambiguous log is a question. Each remedy that its message offers is followed here."""

import ast
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import episode_logs as logs
import numpy as np
import pandas as pd
import pytest
from episode_logs import difference, frame, pick, without

import lspibench as lb

EPISODES = list(logs.drift(np.random.default_rng(0), 100, 12))
STEPS = logs.steps(EPISODES)
ROWS, TERMINAL, CUT = len(STEPS["t"]), STEPS["terminated"].sum(), STEPS["truncated"].sum()
ENDS = STEPS["terminated"] | STEPS["truncated"]
ALONE = pick(STEPS, "obs", "action", "reward", "terminated")
GYMNASIUM = logs.gymnasium(EPISODES)
LEFT = STEPS["terminated"] & (STEPS["next_obs"][:, 0] < 0)


def true(samples):
    """Whether all rows are true steps, and only those before a cut are lacking."""
    false, lacking = difference(samples, EPISODES)
    return false == 0 and lacking <= CUT


def has(rows, terminal):
    return lambda samples: (len(samples), samples.terminated.sum()) == (rows, terminal)


def equal(name, values):
    return lambda samples: np.allclose(getattr(samples, name), values)


def table(text):
    header, *rows = (line.split(",") for line in text.split())
    return pd.DataFrame(rows, columns=header)


class Question(NamedTuple):
    """Each remedy has a check of its samples, or the refusal that it meets if it is untrue."""

    log: Any
    cause: str
    remedies: dict[str, Callable | str]
    given: dict = {}  # noqa: RUF012


VISITS = table("ep,week,s,a,r 0,0,1,0,1 0,1,2,1,2 0,3,3,0,3 1,0,4,1,4 1,1,5,0,5")
DATED = VISITS.drop(columns="week").assign(day=[f"2024-03-0{day}" for day in (4, 1, 5, 1, 2)])
LATE = table("ep,s,a,r,terminated 0,1,0,0,0 0,2,1,-1,0 0,3,NA,9,1 1,1,1,0,0 1,2,NA,5,1")
TERMINAL_ENDS = {"episode_end": "terminal"}

RNG = np.random.default_rng(1)
CHANCE = RNG.uniform(0.1, 0.9, 1000)
TREATED = RNG.random(1000) < CHANCE
TAKEN = np.where(TREATED, CHANCE, 1 - CHANCE)
COHORT = pd.DataFrame({"s": CHANCE, "a": TREATED * 1, "r": 1.0, "terminated": True})
ARMS = COHORT.assign(a=np.where(TREATED, "active", "placebo"), p=CHANCE)

RLDS_STEPS = without(ALONE, "terminated") | {"is_first": STEPS["t"] == 0, "is_last": ENDS}
RLDS_STEPS["is_terminal"] = STEPS["terminated"]
OPENING = logs.arrivals(EPISODES) | pick(logs.with_final_states(EPISODES), "episode")
OPENING |= {"action": np.nan_to_num(OPENING["action"], nan=-1)}
OPENING |= {"reward": np.nan_to_num(OPENING["reward"])}
SPARSE = list(logs.drift(np.random.default_rng(0), 100, 12, sparse=True))
SPARSE_ROWS = sum(len(episode.actions) + 1 for episode in SPARSE)
GRID = logs.side_by_side(logs.d4rl, EPISODES)

QUESTIONS = {
    "a table of decisions": Question(
        table("s,a,r 1,0,1 2,1,2 3,0,3"),
        "nothing marks where its episodes end",
        {
            "layout='decisions'": has(3, 3),
            "episode_end='truncated'": has(2, 0),
            "layout='steps' with episode_end='terminal'": has(3, 1),
        },
        TERMINAL_ENDS,
    ),
    "ends of either kind": Question(
        without(GYMNASIUM, "terminated", "truncated") | {"done": ENDS, "fell": STEPS["terminated"]},
        "nothing says whether an episode ends in a terminal state",
        {
            "terminated='fell'": true,
            "episode_end='terminal'": "'fell' may mark",
            "episode_end='truncated'": "'fell' may mark",
            "time_limit=12": "'fell' may mark",
        },
    ),
    "ends, with no flag": Question(
        VISITS.drop(columns="week"),
        "nothing says whether",
        {
            "episode_end='terminal'": has(5, 2),
            "episode_end='truncated'": has(3, 0),
            "time_limit=3": has(3, 0),  # Logging may have stopped in the last episode.
        },
    ),
    "gaps": Question(
        VISITS,
        "row 1: 'week' skips numbers",
        {"gaps='keep'": has(5, 2), "gaps='drop'": equal("rewards", [1, 3, 4, 5])},
        {"step": "week", **TERMINAL_ENDS},
    ),
    "dates out of order": Question(
        DATED,
        "'day' goes back in time",
        {
            "step='day'": equal("rewards", [2, 1, 3, 4, 5]),
            "ignore='day'": equal("rewards", [1, 2, 3, 4, 5]),
        },
        TERMINAL_ENDS,
    ),
    "stages out of order": Question(
        table("ep,stage,a,r 0,2,0,1 1,1,1,2 0,1,0,3 1,2,1,4"),
        "'stage' goes back and forth",
        {
            "step='stage'": equal("rewards", [3, 1, 2, 4]),
            "accept='timing'": equal("rewards", [1, 3, 2, 4]),
        },
        {"state": "stage", **TERMINAL_ENDS},
    ),
    "a pedometer's steps": Question(
        VISITS.drop(columns="week").assign(steps=[900.5, 300, 4000, 20, 70]),
        "row 1, column 'steps'.*goes back",
        {
            "step='steps'": equal("rewards", [2, 1, 3, 4, 5]),
            "ignore='steps'": equal("rewards", [1, 2, 3, 4, 5]),
        },
        TERMINAL_ENDS,
    ),
    "missing cells": Question(
        table("x,lab,a,r 1,NA,0, 2,0.5,1,3 NA,1.5,0,1"),
        "missing in 'lab', 'r'",
        {"fill='x=7,lab=0,r=0'": equal("states", [[1, 0], [2, 0.5], [7, 1.5]])},
        {"layout": "decisions", "state": "x,lab", "fill": {"x": 7}},
    ),
    "a country called NA": Question(
        table("s,a,r NA,0,1 DE,1,2"),
        "If NA is a label",
        {
            "labels='s'": lambda samples: samples.state_labels == (("DE", "NA"),),
            "fill='s=missing'": lambda samples: samples.state_labels == (("DE", "missing"),),
        },
        {"layout": "decisions"},
    ),
    "blanks for doing nothing": Question(
        table("ep,s,a,r 0,0,,0 0,1,,0 0,2,repair,-5 0,0,,0"),
        "row 0, column 'a'",
        {"fill='a=none'": equal("actions", [0, 0, 1, 0])},
        TERMINAL_ENDS,
    ),
    "two rows at one step": Question(
        table("ep,t,s,a,r 0,20,1,0,1 0,19,2,1,2 0,20,3,0,3"),
        "occurs twice in its episode",
        {"ignore='t'": equal("rewards", [1, 2, 3])},
        TERMINAL_ENDS,
    ),
    "pumps in what was called one run": Question(
        pd.DataFrame(
            {"pump": np.arange(12) // 3, "month": np.arange(12) // 3, "s": 0, "a": 0, "r": 1}
        ),
        "'pump' numbers the episodes",
        {"episode='pump'": has(8, 0), "ignore='pump'": has(11, 0)},
        {"episode_end": "truncated"},
    ),
    "a reward in a closing row": Question(
        LATE,
        "row 2, column 'a': 'NA' is not an action, yet there is a reward",
        {
            "layout='late-rewards'": equal("rewards", [-1, 9, 5]),
            "layout='final-outcome'": equal("rewards", [0, 8, 5]),
        },
    ),
    "no reward in first rows": Question(
        table("ep,s,a,r 0,1,0, 0,2,1,3 0,3,0,4 1,1,1, 1,2,0,5"),
        "missing in 'r'",
        {
            "fill='r=0'": equal("rewards", [0, 3, 4, 0, 5]),
            "layout='late-rewards'": equal("rewards", [3, 4, 5]),
        },
        TERMINAL_ENDS,
    ),
    "a propensity": Question(
        COHORT.assign(propensity=CHANCE),
        "do not bear out 'propensity'",
        {
            "treatment_probability='propensity'": equal("probabilities", TAKEN),
            "probability='propensity'": equal("probabilities", CHANCE),
            "ignore='propensity'": lambda samples: samples.probabilities is None,
        },
    ),
    "which arm is the treatment": Question(
        ARMS,
        "contradict 'p' as the chance of 'placebo'",
        {
            "actions='placebo,active'": equal("probabilities", TAKEN),
            "actions='active,placebo'": equal("probabilities", 1 - TAKEN),
        },
        {"treatment_probability": "p"},
    ),
    "availability": Question(
        table("s,avail,a,r 1,1,1,1 2,0,0,2 3,1,0,3"),
        "'avail' says whether there was a choice",
        {
            "legal='avail'": equal("legal", [[1, 1], [1, 0], [1, 1]]),
            "ignore='avail'": lambda samples: samples.legal is None,
        },
        {"layout": "decisions"},
    ),
    "doses": Question(
        table("s,a,r 1,0.5,1 2,-0.5,2"),
        "looks like a continuous action",
        {"actions='-0.5,0.5'": equal("actions", [1, 0])},
        {"layout": "decisions"},
    ),
    "labels among numbers": Question(
        table("s,a,r 1,0,1 goal,1,2"),
        "'goal' is not a number",
        {"labels='s'": lambda samples: samples.state_labels == (("1", "goal"),)},
        {"layout": "decisions"},
    ),
    "a flag for time limits": Question(
        ALONE | {"late": STEPS["truncated"]},
        "'late' may mark episodes",
        {
            "truncated='late'": true,
            "terminated='terminated,late'": has(ROWS, 100),
            "done='late'": "'terminated' is set, but 'late' is not",
            "start='late'": "ends an episode whose id goes on",
            "ignore='late'": "every 12 steps",
        },
    ),
    "a second kind of terminal state": Question(
        without(GYMNASIUM, "truncated") | {"terminated": STEPS["terminated"] & ~LEFT, "x": LEFT},
        "'x' may mark episodes",
        {
            "terminated='terminated,x'": true,
            "truncated='x'": has(ROWS, TERMINAL - LEFT.sum()),
            "done='x'": "'terminated' is set, but 'x' is not",
            "start='x'": has(ROWS, TERMINAL - LEFT.sum()),
            "ignore='x'": has(ROWS, TERMINAL - LEFT.sum()),
        },
    ),
    "ids and counters": Question(
        ALONE | {"batch": STEPS["episode"] + 100, "tick": STEPS["t"]},
        "'batch' numbers the episodes.*'tick' numbers the steps",
        {"episode='batch'": true, "step='tick'": true, "ignore='batch,tick'": "every 12 steps"},
    ),
    "customers in what was called one run": Question(
        VISITS.drop(columns="week").rename(columns={"ep": "customer"}),
        "'customer' numbers the episodes",
        {"episode='customer'": has(3, 0), "ignore='customer'": has(4, 0)},
        {"episode_end": "truncated"},
    ),
    "unmarked resets": Question(
        ALONE,
        "every 12 steps",
        {
            "time_limit=12": true,
            "accept='jumps'": has(ROWS - (not STEPS["terminated"][-1]), TERMINAL),
        },
    ),
    "resets in the last step": Question(
        logs.same_step(EPISODES),
        "jumps to where the following one starts",
        {"layout='same-step'": true, "accept='jumps'": has(ROWS, TERMINAL)},
    ),
    "rows spent on resets": Question(
        logs.vector(SPARSE),
        "every row after an end has reward 0",
        {
            "layout='gymnasium-vector'": lambda samples: difference(samples, SPARSE) == (0, 0),
            "accept='after-end'": lambda samples: len(samples) == SPARSE_ROWS,
        },
    ),
    "rows of zeros": Question(
        logs.unfilled(logs.d4rl(EPISODES)),
        f"row {ROWS}: from here on, 40 rows are 0",
        {"zeros='drop'": true, "zeros='keep'": has(ROWS - CUT + 39, TERMINAL)},
    ),
    "the axis of time": Question(
        GRID,
        "which axis is time",
        {
            "time_axis=0": lambda samples: difference(samples, EPISODES, 3) == (0, 3 * CUT),
            "time_axis=1": lambda samples: np.all(samples.states[1] == GRID["observations"][0, 1]),
        },
    ),
    "the names of RLDS on steps": Question(
        RLDS_STEPS,
        "'is_last' is set, which in RLDS means",
        {
            "done='is_last'": true,
            "layout='rlds'": has(ROWS - 100, TERMINAL),
            "layout='arrivals'": has(ROWS - 100, TERMINAL),
        },
    ),
    "done beside terminal": Question(
        table("s,a,r,done,terminal 1,0,1,1,1 2,1,2,0,0 3,0,3,1,0 4,1,4,1,0 5,0,5,1,0"),
        "'done' and 'terminal' differ",
        {"layout='scope-rl'": has(4, 3), "terminated='terminal'": has(2, 1)},
    ),
    "filler in opening rows": Question(
        OPENING,
        "the action -1 with reward 0",
        {"layout='arrivals'": true, "accept='timing'": has(ROWS + TERMINAL, TERMINAL)},
    ),
    "an observation overwritten in place": Question(
        GYMNASIUM | {"obs": STEPS["next_obs"]},
        "no state ever changes",
        {"accept='standstill'": has(ROWS, TERMINAL)},
    ),
    "a step out of a terminal state": Question(
        GYMNASIUM | {"terminated": STEPS["terminated"] | (np.arange(ROWS) == 2)},
        "row 3: it steps out of the terminal state",
        {"accept='after-end'": has(ROWS, TERMINAL + 1)},
    ),
    "a flag for whole episodes": Question(
        table("ep,s,a,r,terminal 0,1,0,1,1 0,2,1,2,1 1,3,0,3,0 1,4,1,4,0"),
        "again in each later row",
        {"ignore='terminal'": has(4, 2), "accept='after-end'": has(3, 2)},
        TERMINAL_ENDS,
    ),
    "a worker who is a mechanic": Question(
        table("van,worker_id,s,a,r 0,1,1,0,1 0,2,2,1,2 0,1,3,0,3"),
        "several values of 'worker_id'",
        {"environment='worker_id'": has(3, 2), "ignore='worker_id'": has(3, 1)},
        {"episode": "van", **TERMINAL_ENDS},
    ),
    "agents that take turns": Question(
        table("agent,s,a,r,terminal 0,1,0,1,0 1,5,1,2,0 0,2,0,3,1 1,6,1,4,1"),
        "If agents take turns",
        {
            "environment='agent'": equal("next_states", [[2], [2], [6], [6]]),
            "ignore='agent'": equal("next_states", [[5], [2], [2], [6]]),
        },
    ),
}


def offered(message):
    """The remedies of a message, each as its text and as keywords."""
    keyword = r"(\w+)=('[^']*'|\d+)"
    texts = (found[0] for found in re.finditer(rf"{keyword}( with {keyword})?", message))
    return {t: {k: ast.literal_eval(v) for k, v in re.findall(keyword, t)} for t in texts}


@pytest.mark.parametrize("case", QUESTIONS)
def test_every_remedy_leads_to_its_reading(case):
    log, cause, remedies, given = QUESTIONS[case]
    with pytest.raises(lb.InputError, match=cause) as question:
        lb.read_samples(log, **given)
    answers = offered(str(question.value))
    assert answers.keys() == remedies.keys()
    for text, outcome in remedies.items():
        if isinstance(outcome, str):
            with pytest.raises(lb.InputError, match=outcome):
                lb.read_samples(log, **given | answers[text])
        else:
            assert outcome(lb.read_samples(log, **given | answers[text])), text


def test_flags_that_cannot_change_the_result_are_let_be():
    explored = np.random.default_rng(1).random(ROWS) < 0.1
    spare = {"won": STEPS["terminated"] & ~LEFT, "over": ENDS, "alive": ~ENDS, "over_65": explored}
    for log in (GYMNASIUM, logs.d4rl(EPISODES), ALONE | pick(STEPS, "episode")):
        samples = lb.read_samples(log | spare)
        assert true(samples)
        assert "Not used: 'won', 'over', 'alive', 'over_65'." in samples.reading


def test_done_beside_terminal_in_a_log_written_by_hand():
    log = pick(STEPS, "obs", "action", "reward", terminal="terminated") | {"done": ENDS}
    assert true(lb.read_samples(log))


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (GYMNASIUM | {"done": STEPS["truncated"]}, "'terminated' is set, but 'done' is not"),
        (GYMNASIUM | {"done": ENDS | (STEPS["t"] == 3)}, "row 3: 'done' is set, but no other"),
        (logs.rlds(EPISODES) | {"is_first": np.arange(ROWS + 100) == 0}, "no episode starts next"),
        (frame(GYMNASIUM).assign(next_done=LEFT, timed_out=~LEFT), "ignore='next_done,timed_out'"),
    ],
)
def test_flags_that_contradict_each_other(log, message):
    with pytest.raises(lb.InputError, match=message):
        lb.read_samples(log)


def test_resets_of_a_controller_that_keeps_passing_its_start():
    run = logs.play("CartPole-v1", 20, 200, policy=lambda state: int(state[2] + state[3] / 2 > 0))
    log = pick(logs.steps(list(run)), *ALONE)
    with pytest.raises(lb.InputError, match="every 200 steps"):
        lb.read_samples(log)
    assert len(lb.read_samples(log, time_limit=200)) == 20 * 199

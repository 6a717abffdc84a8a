"""Tables of decisions: trials, visits and customers, as they come out of a database."""

import io
import sys
from unicodedata import normalize

import numpy as np
import pandas as pd
import pytest

import lspibench as lb
from lspibench.cli import main

VISITS = """\
site,patient,stage,x,arm,y
north,1,2,0.5,B,4
south,1,1,1.5,A,0
north,1,1,2.5,A,0
north,2,1,3.5,B,1
south,1,2,4.5,B,6
"""
NAMES = {"state": "stage,x", "action": "arm", "reward": "y"}
TRIAL = {**NAMES, "episode": "site,patient", "step": "stage", "episode_end": "terminal"}


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "log.csv").write_text(text, "utf-8")
        return lb.read_samples(tmp_path / "log.csv", **options)

    return read


def test_an_id_in_two_columns_and_a_step_in_the_state(read):
    samples = read(VISITS, **TRIAL)
    assert samples.states.tolist() == [[1, 2.5], [2, 0.5], [1, 1.5], [2, 4.5], [1, 3.5]]
    assert samples.episodes.tolist() == [0, 0, 1, 1, 2]
    assert samples.terminated.tolist() == [False, True, False, True, True]
    with pytest.raises(lb.InputError, match="occurs twice in its episode"):
        read(VISITS, **TRIAL | {"episode": "patient"})
    with pytest.raises(lb.InputError, match="'y' more than one part"):
        read(VISITS, **TRIAL | {"state": "x,y"})


def test_each_row_is_a_decision_whatever_else_the_table_holds(read):
    log = pd.read_csv(io.StringIO(VISITS)).assign(died=[0, 1, 0, 0, 1], done=0, episode=1, t=3)
    samples = read(log.to_csv(), layout="decisions", **NAMES)
    assert (samples.terminated.all(), samples.episodes.tolist()) == (True, [0, 1, 2, 3, 4])
    assert lb.estimate(samples, None).value == pytest.approx(log["y"].mean())


def test_a_wide_table_is_named_as_such(read):
    for options in ({"action": "A1,A2"}, {}):
        with pytest.raises(lb.InputError, match=r"wide form.*Recipes"):
            read("X1,A1,X2,A2,Y\n1,0,2,1,5\n", state="X1,X2", reward="Y", **options)


DAYS = pd.to_datetime(["2024-03-13", "2023-12-29", "2024-03-01", "2024-03-04"])


@pytest.mark.parametrize(
    "dates",
    [
        DAYS,
        DAYS.tz_localize("Europe/Paris"),
        DAYS.date,
        DAYS - DAYS.min(),
        *map(DAYS.strftime, ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y", "%m/%d/%y", "%d %b %Y"]),
        ["17:00", "8:30", "9:05", "13:00"],
    ],
)
@pytest.mark.parametrize("ids", [{}, {"episode": 7}])
def test_dates_order_the_rows_and_have_no_gaps(dates, ids):
    log = pd.DataFrame({"when": dates, "s": [3, 0, 1, 2], "a": 0, "r": 1, **ids})
    samples = lb.read_samples(log, step="when", episode_end="truncated")
    assert samples.states.ravel().tolist() == [0, 1, 2]
    assert samples.next_states.ravel().tolist() == [1, 2, 3]


def test_dates_that_can_be_read_in_two_orders(read):
    log = "ep,when,s,a,r\n0,01/02/2024,1,0,1\n0,02/01/2024,2,1,1\n"
    with pytest.raises(lb.InputError, match="day or the month first"):
        read(log, step="when", episode_end="terminal")
    with pytest.raises(lb.InputError, match=r"row 2, column 'when'.*one format"):
        read(log.replace("02/01/2024", "soon"), step="when", episode_end="terminal")


def test_steps_that_rise_evenly_have_no_gaps(read):
    log = "ep,week,s,a,r\n0,0,1,0,1\n0,4,2,1,1\n0,8,3,1,1\n1,2,1,0,1\n1,6,2,0,1\n"
    assert len(read(log, step="week", episode_end="terminal")) == 5


def test_rows_in_the_order_of_their_steps_need_ids(read):
    with pytest.raises(lb.InputError, match=r"row 5.*`episode`"):
        read("step,s,a,r\n0,1,0,1\n0,2,1,1\n1,3,1,1\n1,4,0,1\n", episode_end="terminal")


def test_an_outcome_on_a_closing_row_alone(read):
    log = "ep,s,a,r\n0,1,0,0\n0,2,1,0\n0,NA,NA,7\n1,1,1,0\n1,,,3\n"
    samples = read(log, episode_end="terminal")
    assert samples.rewards.tolist() == [0, 7, 3]
    assert samples.terminated.tolist() == [False, True, True]
    with pytest.raises(lb.InputError, match=r"row 6, column 'r'.*fill='r=0'"):
        read(log.replace(",3", ","), episode_end="terminal")


def test_the_score_at_the_next_visit_is_the_cost(read):
    log = "ep,pain,a\n0,7,0\n0,5,1\n0,2,0\n1,6,1\n1,4,\n"
    samples = read(log, state="pain", cost="pain", layout="late-rewards", episode_end="truncated")
    assert samples.states.ravel().tolist() == [7, 5, 6]
    assert samples.rewards.tolist() == [-5, -2, -4]


def test_what_blanks_stand_for(read):
    log = "x;kind;a;r\n1,5;;;1\nNA;b;drug;\n"
    fill = "x=0.25,kind=none,a=wait,r=-1"
    samples = read(log, layout="decisions", state="x,kind", fill=fill)
    assert samples.states.tolist() == [[1.5, 1], [0.25, 0]]
    assert (samples.state_labels[1], samples.action_labels) == (("b", "none"), ("drug", "wait"))
    assert samples.rewards.tolist() == [1, -1]
    with pytest.raises(lb.InputError, match="fill: Give each column with its value"):
        read(log, fill="x")


def test_labels_in_two_unicode_forms_are_one(read):
    one, other = (normalize(form, "café") for form in ("NFC", "NFD"))
    log = f"ep,{other},a,r\n{one},{one},{other},1\n{other},{other},{one},2\n"
    samples = read(log, state=one, actions=f"tea,{other}", episode_end="terminal")
    assert (samples.state_labels, samples.action_labels) == (((one,),), ("tea", one))
    assert (samples.actions.tolist(), samples.episodes.tolist()) == ([1, 1], [0, 0])


PROMPTS = "ep,s,free,a,p,r\n0,0,yes,1,0.6,1\n0,1,no,2,0.6,1\n0,0,yes,2,0.6,1\n0,1,no,2,NA,1\n"


def test_availability_and_the_chance_of_treatment(read):
    options = {"legal": "free", "treatment_probability": "p", "episode_end": "terminal"}
    samples = read(PROMPTS, actions="2,1", state="s,free", **options)
    assert samples.legal.tolist() == [[1, 1], [1, 0], [1, 1], [1, 0]]
    assert samples.next_legal[:3].tolist() == [[1, 0], [1, 1], [1, 0]]
    assert samples.probabilities.tolist() == [0.6, 1, 0.4, 1]
    with pytest.raises(lb.InputError, match="row 6: 'free' is false"):
        read(PROMPTS + "0,1,no,1,0.6,1\n", **options)
    with pytest.raises(lb.InputError, match="needs two actions"):
        read(PROMPTS, actions="1,2,3", **options)


@pytest.mark.parametrize("name", ["propensity", "pscore", "probability"])
def test_true_chances_of_the_action_taken_are_not_questioned(name):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        chance = rng.uniform(0.1, 0.9, 1000)
        treated = rng.random(1000) < chance
        taken = np.where(treated, chance, 1 - chance)
        log = {"s": chance, "a": treated * 1, "r": chance, name: taken}
        assert lb.read_samples(log, layout="decisions").probabilities.tolist() == taken.tolist()


def prices(labels):
    """Each action costs its position in state 0, and the reverse in state 1."""
    state, action = np.arange(600) % 2, np.arange(600) // 2 % 3
    price = np.where(state, 2 - action, action) + 1.0
    return pd.DataFrame({"s": state, "a": np.array(labels)[action], "price": price})


def test_costs_are_minimised_and_shown_as_costs(tmp_path):
    result = lb.fit(prices([1, 2, 3]), layout="decisions", cost="price")
    assert result.policy.act([[0], [1]]).tolist() == [0, 2]
    account = result.account
    assert [account.value, account.behaviour.value] == pytest.approx([1, 2])
    assert (account.difference.value, account.possible) == (pytest.approx(-1), (1, 3))
    assert account.outcome == "better"
    assert account.winner.value == pytest.approx(1)
    assert "mean cost" in repr(result)
    assert lb.estimate(result.samples, lambda state: 1).value == pytest.approx(2)
    with pytest.raises(lb.InputError, match="Give reward or cost, not both"):
        lb.read_samples(prices([1, 2, 3]), reward="price", cost="price")


class Constant:
    def __init__(self, answer):
        self.answer = answer

    def act(self, states):
        return [self.answer] * len(states)


@pytest.mark.parametrize("labels", [[-1, 0, 1], [0.5, 1, 2], [1, 2, 50_000], ["a", "b", "c"]])
def test_a_rule_answers_with_the_logs_own_labels(labels):
    listed = [*map(str, labels)]
    samples = lb.read_samples(prices(labels), layout="decisions", cost="price", actions=listed)
    cheapest = lb.estimate(samples, lambda state: labels[2] if state[0] else labels[0])
    assert cheapest.value == pytest.approx(1)
    assert lb.estimate(samples, Constant(labels[1]), method="wis").value == pytest.approx(2)
    with pytest.raises(lb.InputError, match="one of the log's actions"):
        lb.estimate(samples, Constant(7))


def test_the_command_line_names_flags(tmp_path, monkeypatch, capsys):
    prices([-1, 0.5, 1]).to_csv(tmp_path / "log.csv", index=False)

    def run(*flags):
        monkeypatch.setattr(sys, "argv", ["lspibench", "fit", str(tmp_path / "log.csv"), *flags])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    assert "--time-limit: Must be" in run("--time-limit", "0")[1]
    code, text = run("--cost", "price", "--layout", "decisions")
    assert (code, "--actions=-1,0.5,1" in text) == (2, True)
    page = ("--report", str(tmp_path / "fit.html"))
    code, text = run("--cost", "price", "--layout", "decisions", "--actions=-1,0.5,1", *page)
    assert (code, "Better than" in text, "mean cost" in text) == (0, True, True)


def test_a_suite_takes_the_same_options(tmp_path):
    (tmp_path / "log.csv").write_text(VISITS.replace("2.5", "NA"))
    (tmp_path / "trial.toml").write_text(
        """
        title = "A trial"
        basis = { use = "polynomial", degree = 1 }
        learner = { use = "lspi", discount = 0.9, ridge = 1.0 }
        grid = { seeds = 1, sizes = [2] }
        [sampling]
        log = "log.csv"
        [sampling.read]
        state = ["stage", "x"]
        action = "arm"
        cost = "y"
        episode = ["site", "patient"]
        step = "stage"
        episode_end = "terminal"
        fill = { x = 0 }
        """
    )
    run = lb.run(tmp_path / "trial.toml", tmp_path / "run", jobs=1, report=False, quiet=True)
    assert not run.failures
    assert len(run.export()[1]) in (3, 4)

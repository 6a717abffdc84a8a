"""Every layout here spells the same five transitions, which `expect` states as literals."""

import gzip
import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lspibench as lb
from lspibench.cli import log_options
from lspibench.core.forms import Form
from lspibench.logs import LogOptions, write_samples

# The first episode ends in a terminal state. The second is cut off after three steps.
CLEAN = """\
x,v,action,reward,next_x,next_v,terminated
0.5,1.25,0,-1,1.5,2.25,0
1.5,2.25,2,0.5,9.5,9.25,1
-0.5,3.25,3,-1,4.5,5.25,0
4.5,5.25,0,-1,6.5,7.25,0
6.5,7.25,2,-1,8.5,0.25,0
"""
CLOSED = """\
episode,step,obs_0,obs_1,action,reward
a,0,0.5,1.25,0,-1
a,1,1.5,2.25,2,0.5
a,2,9.5,9.25,,
b,0,-0.5,3.25,3,-1
b,1,4.5,5.25,0,-1
b,2,6.5,7.25,2,-1
b,3,8.5,0.25,,
"""
STATES = [[0.5, 1.25], [1.5, 2.25], [-0.5, 3.25], [4.5, 5.25], [6.5, 7.25]]
NEXT = [[1.5, 2.25], [9.5, 9.25], [4.5, 5.25], [6.5, 7.25], [8.5, 0.25]]
ACTIONS, REWARDS = [0, 2, 3, 0, 2], [-1, 0.5, -1, -1, -1]
TERMINATED = [False, True, False, False, False]
OBSERVED = np.array([*STATES[:2], NEXT[1], *STATES[2:], NEXT[4]])
HEADER, *ROWS = CLEAN.splitlines()
DONE = CLEAN.replace("terminated", "done").replace("0.25,0\n", "0.25,1\n")


def expect(samples):
    assert samples.states.tolist() == STATES
    assert samples.next_states.tolist() == NEXT
    assert samples.action_labels == (0, 2, 3)
    assert samples.actions.tolist() == [0, 1, 2, 0, 1]
    assert samples.rewards.tolist() == REWARDS
    assert samples.terminated.tolist() == TERMINATED


@pytest.fixture
def read(tmp_path):
    def read(content, name="log.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return lb.read_samples(tmp_path / name, **options)

    return read


def headed(header):
    return "\n".join([header, *ROWS])


def frame(cell=list):
    states, next_states = [cell(s) for s in STATES], [cell(s) for s in NEXT]
    return pd.DataFrame(
        {"s": states, "a": ACTIONS, "r": REWARDS, "sp": next_states, "absorb": TERMINATED}
    )


SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "a bar in a name": headed("x|m,v,action,reward,next_x|m,next_v,terminated"),
    "R's row names": "\n".join(
        [HEADER, *(f'"{i}",{row}' for i, row in enumerate(ROWS, 1))]
    ).replace(",", " "),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": CLEAN.replace(",", "   "),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "capitals": CLEAN.upper(),
    "spaces": CLEAN.replace(",", " , "),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n  \n") + ",,,,,,\n",
    "title": 'Action log; "May, 2024\nsep=,\n\n' + CLEAN,
    "quotes": "\n".join('"' + row.replace(",", '","') + '"' for row in CLEAN.splitlines()),
    "savetxt": "# " + CLEAN.replace(",", " ").replace(" 2 ", " 2.00000000e+00 "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "typographic minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "words for flags": CLEAN.replace(",0\n", ",FALSE\n").replace(",1\n", ",True\n"),
    "numbered": headed("state0,state1,act,rew,next_state0,next_state1,terminal"),
    "suffixed": headed("obs_x,obs_v,Action,Reward,obs_x_next,obs_v_next,is_terminal"),
    "camel case": headed("StateX,StateV,Action,Reward,NextStateX,NextStateV,Absorbing"),
    "time indices": headed("x_t,v_t,a_t,r_t,x_t+1,v_tp1,terminal"),
    "primes": headed("s1,s2,a,r,s1',s2',terminals"),
    "a variable called t": headed("t,r,action,reward,next_t,next_r,terminated"),
    "lists": frame().to_csv(),
    "tuples": frame(tuple).to_csv(sep=";"),
    "arrays": frame(np.array).to_csv(),
    "reprs": frame(lambda s: repr(np.float32(s))).to_csv(),
    "NumPy scalars": frame(lambda s: list(np.array(s))).to_csv(),
    "wrapped lines": frame(lambda s: f"[ {s[0]}\n  {s[1]} ]").to_csv(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_csv_as_people_save_it(read, form):
    expect(read(SAVED[form]))


def test_other_containers(read, tmp_path):
    expect(read(gzip.compress(CLEAN.encode()), "log.CSV.gz"))
    expect(read(CLEAN.encode("utf-16"), encoding="utf-16"))
    expect(lb.read_samples(frame(np.array)))
    expect(read(frame().to_parquet(), "log.parquet"))
    keyed = frame(lambda s: {"1": s[1], "0": s[0]})
    expect(read(keyed.to_json(orient="records", lines=True), "log.jsonl"))
    batches = [json.dumps(part.to_dict("list")) for part in (frame()[:2], frame()[2:])]
    expect(read("\n".join(batches), "log.json"))
    expect(read(frame().to_json(orient="records"), "log.json"))
    expect(read(frame().to_json(orient="records", indent=2), "log.json"))
    expect(read(json.dumps(frame().to_dict("list"), indent=2), "log.json"))
    expect(read(frame(lambda s: {"x": s[0], "v": s[1]}).to_csv()))
    expect(read(frame(lambda s: {"p": {"x": np.float32(s[0])}, "q": {"x": s[1]}}).to_csv()))
    expect(read(frame(lambda s: {"x": np.array(s, np.float32)}).to_csv()))
    expect(read(frame(lambda s: json.dumps({"x": s})).to_csv()))
    expect(read(frame(lambda s: f"tensor({s}, device='cuda:0', grad_fn=<AddBackward0>)").to_csv()))
    fields = {name: np.rec.fromrecords(frame()[name].tolist()) for name in ("s", "sp")}
    expect(lb.read_samples(frame().to_dict("list") | fields))
    np.savez(tmp_path / "log.npz", **frame().to_dict("list"))
    expect(lb.read_samples(tmp_path / "log.npz"))
    expect(lb.read_samples(frame().to_dict("list")))


@pytest.mark.parametrize("tensor", [False, True])
def test_parquet_keeps_every_digit_of_a_matrix(tmp_path, tensor):
    states = np.random.default_rng(0).random((6, 2, 3))
    cells = pa.FixedShapeTensorArray.from_numpy_ndarray if tensor else np.ndarray.tolist
    columns = {"s": cells(states[:-1]), "sp": cells(states[1:]), "a": ACTIONS, "r": REWARDS}
    pq.write_table(pa.table(columns | {"terminated": [0, 0, 0, 0, 1]}), tmp_path / "log.parquet")
    samples = lb.read_samples(tmp_path / "log.parquet")
    assert samples.states.tolist() == states[:-1].reshape(5, 6).tolist()
    assert samples.next_states.tolist() == states[1:].reshape(5, 6).tolist()


def test_a_workbook(tmp_path):
    path, log = tmp_path / "log.xlsx", pd.read_csv(io.StringIO(CLEAN))
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="Notes")
        log.to_excel(book, sheet_name="May", startrow=2, startcol=1, index=False)
    expect(lb.read_samples(path))
    with pd.ExcelWriter(path, mode="a") as book:
        log.assign(reward=[1, "?", 1, 1, 1]).to_excel(book, sheet_name="June")
    with pytest.raises(lb.InputError, match=r"'May', 'June'.*`sheet`"):
        lb.read_samples(path)
    expect(lb.read_samples(path, sheet="May"))
    with pytest.raises(lb.InputError, match="row 3, column 'reward'"):
        lb.read_samples(path, sheet="June")


def test_actions_that_are_pairs(read):
    pairs = [[0, 1], [1, 0], [1, 1], [0, 1], [1, 0]]
    log = frame().assign(a=pairs)
    for samples in (read(log.to_csv()), lb.read_samples(log.to_dict("list"))):
        assert [samples.action_labels[a] for a in samples.actions] == list(map(str, pairs))


def test_states_that_are_labels(read):
    samples = read("s,a,r,sp,terminal\ns10,0,1,s2,0\ns2 ,1,1,end,1\ns2,0,1,NA,1\n")
    assert samples.state_labels == (("end", "s2", "s10"),)
    assert (samples.states.ravel().tolist(), samples.next_states[:2, 0].tolist()) == (
        [2, 1, 1],
        [1, 0],
    )
    samples = read("sky,t,a,r,next_sky,next_t,terminal\nsun,20.5,0,1,rain,19,1\n")
    assert (samples.state_labels, samples.states.tolist()) == ((("rain", "sun"), ()), [[1, 20.5]])
    samples = read("s,a,r,sp,terminal\n7,0,1,goal,1\n", labels="s")
    assert samples.state_labels == (("7", "goal"),)
    boards = pd.DataFrame({"s": ["X  ", " X ", "  X"], "a": 0, "r": 1, "terminal": True})
    assert lb.read_samples(boards).state_labels == (("  X", " X ", "X  "),)


def test_games_end_at_the_boards_that_are_never_left(read):
    games = "s,a,sp,r\n...,1,XO.,0\nXO.,3,XOX,1\n...,2,OXO,-1\n...,3,.OX,0\n.OX,1,XOX,1\n"
    assert read(games).terminated.tolist() == [False, True, True, False, True]


def test_columns_by_option(read):
    positions = {"state": "0-1", "action": 2, "reward": 3, "next_state": [4, 5], "terminated": 6}
    expect(read("\n".join(ROWS), **positions))
    expect(read("\n".join(ROWS).replace(",", " "), **positions))
    assert len(read("0,left,1,True\n1,up,1,True", state=0, action=1, reward=2, terminated=3)) == 2
    names = {"state": "p*", "next_state": "q*", "action": "u", "reward": "gain"}
    expect(read(headed("p1,p2,u,gain,q1,q2,fell"), **names, terminated="fell"))


def test_numbered_columns_follow_their_numbers():
    order = sorted(range(12), key=str)
    log = pd.DataFrame({f"obs_{i}": [i, i] for i in order} | {"a": 0, "r": 1, "terminal": [0, 1]})
    assert lb.read_samples(log).states[0].tolist() == list(range(12))


def test_next_states_from_the_following_row(read):
    samples = read(CLOSED, time_limit=3)
    expect(samples)
    assert samples.episodes.tolist() == [0, 0, 1, 1, 1]
    header, *rows = CLOSED.splitlines()
    expect(read("\n".join([header, *(rows[i] for i in (2, 6, 0, 4, 3, 1, 5))]), time_limit=3))


def test_rows_without_a_successor_are_dropped_unless_terminal(read):
    samples = read(
        "obs,a,r,terminals,timeouts\n1,0,0,0,0\n2,1,5,1,0\n3,0,0,0,0\n4,1,0,0,1\n5,0,0,0,0"
    )
    assert samples.states.ravel().tolist() == [1, 2, 3]
    assert samples.next_states[[0, 2]].ravel().tolist() == [2, 4]
    assert samples.terminated.tolist() == [False, True, False]
    assert "Rows dropped for want of a next state: 2 (5, 6)." in samples.reading
    blanks = read(CLEAN.replace("9.5,9.25", ",").replace("8.5,0.25", ","))
    assert blanks.states.tolist() == STATES[:4]


def test_lost_rows_neither_join_states_nor_shorten_an_episode(read):
    samples = read(CLOSED.replace("b,1,4.5,5.25,0,-1\n", ""), time_limit=3, gaps="drop")
    assert samples.states.tolist() == [*STATES[:2], STATES[4]]
    assert samples.terminated.tolist() == [False, True, False]
    late = read(CLOSED.replace("b,0,-0.5,3.25,3,-1\n", ""), time_limit=3)
    assert late.terminated.tolist() == [False, True, False, False]


def test_an_episode_that_merely_stops_is_not_terminal(read):
    samples = read(CLOSED + "c,0,1,1,0,-1\nc,1,2,2,0,-1\n", time_limit=3)
    assert samples.terminated.tolist() == [*TERMINATED, False]


def test_ends_that_could_be_either(read):
    bare = "\n".join(row.rsplit(",", 1)[0] for row in CLEAN.splitlines())
    for log in (DONE, CLOSED, bare):
        with pytest.raises(ValueError, match=r"episode_end=.*time_limit=3"):
            read(log)
        expect(read(log, time_limit=3))
        assert read(log, episode_end="terminal").terminated.tolist() == [0, 1, 0, 0, 1]
        assert not read(log, episode_end="truncated").terminated.any()
        with pytest.raises(ValueError, match="more steps than time_limit=2"):
            read(log, time_limit=2)
    expect(
        lb.read_samples(
            frame().drop(columns="absorb").assign(done=[0, 1, 0, 0, 1], timeout=[0, 0, 0, 0, 1])
        )
    )
    expect(read(DONE.replace("done", "terminal"), done="terminal", time_limit=3))


def test_bare_transitions_of_a_task_with_no_end(read):
    assert not read("s,a,r,sp\n1,1,0,2\n3,2,1,1\n2,1,0,3\n").terminated.any()


def test_shuffled_rows_cannot_be_counted():
    log = frame().drop(columns="absorb").assign(done=[0, 1, 0, 0, 1]).iloc[[3, 1, 2, 0, 4]]
    for shuffled in (log, log.assign(episode=[1, 0, 1, 0, 1])):
        with pytest.raises(ValueError, match="cannot be placed"):
            lb.read_samples(shuffled, time_limit=3)
    numbered = log.assign(episode=[1, 0, 1, 0, 1], step=[1, 1, 0, 0, 2])
    samples = lb.read_samples(numbered, time_limit=3)
    assert samples.states[samples.terminated].tolist() == [STATES[1]]


class Trap:
    def __reduce__(self):
        return pytest.fail, ("a log was unpickled",)


def test_an_archive_of_episodes_is_never_unpickled(tmp_path):
    path, traps = tmp_path / "log.npz", np.array([Trap()] * 5)
    arrays = {"obs": OBSERVED, "rews": REWARDS, "indices": [2], "terminal": [True, True]}
    np.savez(path, **arrays, acts=ACTIONS, infos=traps)
    with pytest.raises(ValueError, match="time_limit=3"):
        lb.read_samples(path)
    expect(lb.read_samples(path, time_limit=3))
    np.savez(path, **arrays, acts=traps)
    with pytest.raises(ValueError, match="'acts' holds pickled objects"):
        lb.read_samples(path)
    np.savez(path, **arrays, acts=ACTIONS[:3])
    with pytest.raises(ValueError, match="'acts' has shape"):
        lb.read_samples(path)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_minari_data_set(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Tuple
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    episodes = [
        EpisodeBuffer(
            observations=OBSERVED[seen],
            actions=np.array(ACTIONS[steps]),
            rewards=REWARDS[steps],
            terminations=TERMINATED[steps],
            truncations=[False, False, False, False, True][steps],
        )
        for seen, steps in ((slice(3), slice(2)), (slice(3, 7), slice(2, 5)))
    ]
    spaces = {"observation_space": Box(-10, 10, (2,), np.float64), "action_space": Discrete(4)}
    minari.create_dataset_from_buffers("toy-v0", episodes, **spaces)
    for source in (tmp_path / "toy-v0", "toy-v0"):
        samples = lb.read_samples(source)
        assert (samples.states.tolist(), samples.next_states.tolist()) == (STATES, NEXT)
        assert (samples.action_labels, samples.actions.tolist()) == ((0, 1, 2, 3), ACTIONS)
        assert samples.terminated.tolist() == TERMINATED
    with pytest.raises(lb.InputError, match="no Minari data set"):
        lb.read_samples("absent-v0")

    cells, masks = np.array([3, 1, 2]), np.array([[1, 0], [1, 1], [0, 1]], np.int8)
    observed = {
        "tuple-v0": ((cells, cells % 2), Tuple([Discrete(4), Discrete(2)])),
        "dict-v0": (
            {"cell": cells, "odd": cells % 2, "action_mask": masks},
            Dict({"cell": Discrete(4), "odd": Discrete(2), "action_mask": MultiBinary(2)}),
        ),
    }
    for name, (observations, space) in observed.items():
        ends = {"terminations": [False, False], "truncations": [False, True]}
        episode = EpisodeBuffer(
            observations=observations, actions=np.array([0, 1]), rewards=[1, 2], **ends
        )
        spaces = {"observation_space": space, "action_space": Discrete(2)}
        minari.create_dataset_from_buffers(name, [episode], **spaces)
        samples = lb.read_samples(name)
        assert samples.next_states.tolist() == [[1, 1], [2, 0]]
    assert samples.next_legal.tolist() == [[True, True], [False, True]]


@pytest.mark.parametrize(
    ("spelt", "options", "labels"),
    [
        ([1, 2, 10, 1, 2], {}, (1, 2, 10)),
        (["left", "None", "right", "left ", "None"], {}, ("None", "left", "right")),
        (["[0]", "[1]", "[1]", "[0]", "[1]"], {}, (0, 1)),
        ([0.5, -0.5, 0, 0, 0.5], {"actions": "0.5,0,-0.5"}, (0.5, 0, -0.5)),
    ],
)
def test_actions_keep_their_labels(read, spelt, options, labels):
    samples = read(frame().assign(a=spelt).to_csv(), **options)
    assert samples.action_labels == labels
    chosen = [str(labels[action]) for action in samples.actions]
    assert chosen == [str(label).strip(" []") for label in spelt]


VECTORS = frame().to_csv(index=False)
REFUSED = [
    ("", "it is empty"),
    (HEADER, "no rows of data"),
    (CLEAN.replace("reward", "gain"), "no reward column.*`reward`.*`cost`"),
    (CLEAN.replace("x,v,", "x,w,"), "no column of the state matches 'next_v'"),
    (headed("obs_0,obs_1,action,reward,next_obs_0,other,terminal"), "column for 'obs_1'"),
    (headed("s0,x,a,r,s1,y,terminal"), "unclear which of 's0', 's1'"),
    (headed("x,reward,action,reward,next_x,y,terminal"), "two columns are called 'reward'"),
    ("s,a,r,terminal,mask,mask\n1,0,1,1,1,1\n", "two columns are called 'mask'"),
    (CLEAN.replace("-0.5,", "NaN,"), "row 4, column 'x': 'NaN' is not a value"),
    (CLEAN.replace("8.5,0.25", "inf,1"), "row 6, column 'next_x': 'inf' is not a finite"),
    (CLEAN.replace("8.5,", ","), "row 6, column 'next_x': a blank"),
    (CLEAN.replace("0.5,1.25", "(0.5),1.25"), r"row 2, column 'x': '\(0.5\)' is not a number"),
    (CLEAN.replace("3,-1", "(2),-1"), "row 4, column 'action'"),
    (CLEAN.replace("2,0.5", "2,inf"), "row 3, column 'reward'"),
    ("Title\n\n" + CLEAN.replace("2,0.5", "2,n/a"), "row 5, column 'reward': 'n/a' is not a"),
    (CLEAN.replace("2,0.5", "2,"), "row 3, column 'reward': a blank"),
    (CLEAN.replace("2,0.5", ",0.5"), "row 3, column 'action': a blank"),
    (CLEAN.replace("2,0.5", ","), "row 3, column 'action': a blank"),
    (CLOSED.replace("5.25,0,-1", "5.25,,"), "row 6, column 'action': a blank"),
    (CLOSED.replace("b,1", ",1"), "row 6, column 'episode'"),
    (CLOSED.replace("b,1", "b,0"), "row 6, column 'step'.*twice"),
    (CLEAN.replace("3,-1", "0.37,-1"), "row 4, column 'action': '0.37' looks like a continuous"),
    (CLEAN.replace("3,-1", '"[0.3, 1]",-1'), "row 4, column 'action'.*continuous"),
    (CLEAN.replace("3,-1", "#REF,-1"), "row 4, column 'action'.*text among numbers"),
    (CLEAN.replace("3,-1", "#N/A,-1"), "row 4, column 'action'.*not an action"),
    (frame().assign(a=["up", "Up", "up", "on", "on"]).to_csv(), "row 2.*letter case"),
    (frame().assign(a=["on", "\xe9", "e\u0301.", "on", "on"]).to_csv(), "row 3.*spelling"),
    (CLEAN.replace("9.25,1", "9.25,2"), "row 3, column 'terminated'.*not a flag"),
    (CLEAN[:-3], "row 6, column 'terminated': a blank"),
    (CLEAN.replace("2,0.5", "2,0,5"), "row 3 has more than the 7 cells"),
    (CLEAN.replace("0.5,1.25", "0,5,1.25"), "row 2 has more than the 7 cells"),
    (CLEAN.replace("-0.5", '"-0.5'), "never closed"),
    (CLEAN.replace(",", ";").replace("2;0.5", "2;1,234"), "row 3, column 'reward'.*`decimal`"),
    (SAVED["semicolons and decimal commas"].replace("2;0,5", "2;1.234"), "row 3.*`decimal`"),
    (VECTORS.replace("[-0.5, 3.25]", "[-0.5]"), "row 4, column 's'.*ragged"),
    (VECTORS.replace("[-0.5, 3.25]", "[-0.5 ... 3.25]"), "row 4, column 's'.*not a vector"),
    (VECTORS.replace("[-0.5, 3.25]", "[-0.5, exit(1) + 1]"), "row 4, column 's'.*not a vector"),
    (VECTORS.replace("[0.5, 1.25]", "[0,5 1,25]"), "row 2, column 's'.*decimal commas"),
    ("s,a,r\n1,0,1\n2,1,0\n3,1,0\n", "nothing marks where its episodes end"),
    ("ep,s,a,r,terminal\n0,1,0,1,1\n0,2,1,0,1\n1,3,1,0,0\n", "row 2.*whole episodes"),
    ("ep,s,a,r\n" + "".join(f"{e},1,0,1\n" for e in "000111000"), "row 8.*returns after"),
    ("s,a,r,sp\nup,0,0,Up\nUp,1,1,up\n", "row 2, column 's'.*letter case.*labels='s'"),
    ("s,a,r,sp\nup,0,0,on.\non,1,1,up\n", "row 3, column 's'.*spelling"),
    ("s,a,r,sp\n1,0,0,2\ngoal,1,1,1\n", "row 3, column 's'.*not a number.*labels='s'"),
    ("s,a,r,sp\n0.5 m,0,0,0.7 m\n0.7 m,1,1,0.5 m\n", "row 2, column 's'.*not a number"),
    ("s,a,r,sp\nup,0,0,on\nNA,1,1,up\n", "row 3, column 's': 'NA' is not a value"),
    ("s,a,r,terminal\nBCJNGGhAxQEA,0,0,1\n", "row 2.*compressed.*output_compress_columns"),
    (CLEAN.encode("utf-16"), "encoding='utf-16'"),
    ("prev_state,a,r,state,terminal\n1,0,1,2,0\n2,1,1,3,1\n", "'prev_state' may hold the state"),
    ("s,a,r,sp,game_over\n1,0,1,2,0\n2,0,1,2,0\n2,1,1,1,1\n", "'game_over' may mark"),
    ("ep,s,a,r,terminal\n0,3,0,1,1\n0,2,1,1,0\n0,1,1,1,0\n", "row 2.*id goes on"),
    ("ep,t,s,a,r,terminal\n0,20.5,1,0,1,0\n0,19.2,2,1,1,1\n", "row 3, column 't'.*goes back"),
    ("agent,s,a,r,terminal\n0,1,0,1,0\n1,11,1,1,0\n0,2,1,1,1\n", "row 2.*take turns"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=[m for _, m in REFUSED])
def test_a_refusal_names_its_cause(read, content, message):
    with pytest.raises(lb.InputError, match=rf"log\.csv: .*{message}"):
        read(content)


def test_a_batch_repeats_no_list_or_end_in_each_of_its_rows(read):
    batch = {"obs": [[0, 1], [2, 3], [4, 5]], "a": [0, 1], "r": [1, 2], "terminated": [0, 1]}
    mended = batch | {"obs": batch["obs"][:-1], "next_obs": batch["obs"][1:], "truncated": False}
    for name, entry in (("obs", batch["obs"]), ("a", [0, 1, 0]), ("terminated", True)):
        with pytest.raises(lb.InputError, match=f"'{name}' must be a list that is as long as 'r'"):
            read(json.dumps(mended | {name: entry}), "log.jsonl")
    assert read(json.dumps(mended), "log.jsonl").next_states.tolist() == [[2, 3], [4, 5]]
    step = {"obs": [0, 1], "a": [0], "r": [1], "terminated": [1]}
    assert read(json.dumps(step), "log.jsonl").states.tolist() == [[0, 1]]


def decisions(states, **options):
    log = {"s": states, "a": [0, 1], "r": [0, 1]}
    return lb.read_samples(log, layout="decisions", **options)


@pytest.mark.parametrize("boards", [[2**60, 2**60 + 1], [2**70, 2**70 + 1], [-(2**53), -1 - 2**53]])
def test_states_that_a_float_would_merge(boards):
    with pytest.raises(lb.InputError, match=r"row 1, column 's'.*too many digits.*labels='s'"):
        decisions(boards)
    assert set(decisions(boards, labels="s").state_labels[0]) == set(map(str, boards))
    assert decisions([0, boards[0]]).states[1, 0] == boards[0]


@pytest.mark.parametrize("dtype", [float, "double[pyarrow]"])
def test_floats_as_labels(dtype):
    for states in ([1, 2], [1, 1e30]):
        log = pd.DataFrame({"s": pd.Series(states, dtype=dtype), "a": [0, 1], "r": 0})
        found = lb.read_samples(log, layout="decisions", labels="s")
        assert [*map(float, found.state_labels[0])] == states


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["038", "38", "7"], {"038", "38", "7"}),
        (["250.1", "250.10", "7"], {"250.1", "250.10", "7"}),
        (["1.0", "2.000e+00", "3"], {"1", "2", "3"}),
    ],
)
def test_labels_are_spelt_as_in_a_csv(read, cells, labels):
    rows = [f"{s},0,0,{sp},{int(not sp)}" for s, sp in zip(cells, [*cells[1:], ""], strict=True)]
    found = read("\n\n".join(["Title", "s,a,r,sp,terminal,note", *rows]), labels="s")
    assert set(found.state_labels[0]) == labels
    assert found.next_states[:2].tolist() == found.states[1:].tolist()


def test_a_masked_value_is_missing():
    states = np.ma.masked_equal([3, -999], -999)
    with pytest.raises(lb.InputError, match="row 1, column 's': a blank"):
        decisions(states)
    assert decisions(states, fill={"s": 0}).states.tolist() == [[3], [0]]


def test_refusals_in_other_formats(read, tmp_path):
    ragged = frame().assign(s=[*STATES[:3], [1.0], STATES[4]])
    with pytest.raises(lb.InputError, match=r"row 3, column 's'.*ragged"):
        read(ragged.to_parquet(), "log.parquet")
    with pytest.raises(lb.InputError, match="'action_prob' has 0 entries"):
        lb.read_samples(frame().assign(action_prob=[[]] * 5))
    with pytest.raises(lb.InputError, match="two columns are called 'lab'"):
        read("s,a,r,terminal,lab,lab\n1,0,1,1,1,\n", fill="lab=0")
    with pytest.raises(lb.InputError, match="row 3 is not a JSON object"):
        read('{"s": 1}\n\n{"s": ', "log.jsonl")
    for name in ("log.npz", "log.parquet", "log.csv.gz", "log.jsonl", "log.xlsx", "log.pkl"):
        for content in (b"", b"\x80 not a log"):
            with pytest.raises(lb.InputError, match=name):
                read(content, name)
    for name in ("buffer.pkl", "dataset.h5"):
        with pytest.raises(lb.InputError, match="Recipes"):
            read(b"", name)
    with pytest.raises(lb.InputError, match="No such file"):
        lb.read_samples(tmp_path / "absent.csv")
    with pytest.raises(lb.InputError, match="Did you mean 'time_limit'"):
        read(CLEAN, timelimit=3)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".jsonl", ".npz"])
@given(
    numbers=st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=30, max_size=30),
    labels=st.sampled_from([(), ("up", "=down", "a,b"), (50.0, -0.37, 0.0), (1, 2, 3)]),
    names=st.sampled_from([(), ("x", "new reward"), ("theta_1", "theta_0")]),
    episodes=st.sampled_from([None, [0, 0, 1, 2, 2, 2]]),
    weights=st.sampled_from([None, np.arange(6) / 7]),
)
def test_written_samples_read_back_exactly(
    tmp_path_factory, suffix, numbers, labels, names, episodes, weights
):
    table, path = np.reshape(numbers, (6, 5)), tmp_path_factory.getbasetemp() / f"log{suffix}"
    columns = table[:, :2], [0, 1, 2, 2, 1, 0], table[:, 2], table[:, 3:], [0, 1, 0, 0, 0, 1]
    more = {"episodes": episodes, "weights": weights, "action_labels": labels, "state_names": names}
    samples = lb.Samples(*columns, **more)
    write_samples(samples, path)
    back = lb.read_samples(path)
    for name in ("states", "actions", "rewards", "next_states", "terminated", *more):
        np.testing.assert_array_equal(getattr(back, name), getattr(samples, name), name)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".jsonl", ".npz"])
@pytest.mark.parametrize("actions", [("never", "1", " up"), ((0, 1), (1, 0), (1, 1)), range(3)])
def test_all_that_samples_hold_is_written(tmp_path, suffix, actions):
    states = np.array([[0, 0.5], [1, 1.5], [2, 2.5], [3, 3.5], [4, 4.5]])
    legal = np.array([[1, 1, 0], [0, 1, 1], [1, 1, 1], [0, 0, 1], [0, 1, 0]])
    samples = lb.Samples(
        *(states, [1, 2, 1, 2, 1], np.arange(5), states[::-1], [0, 0, 1, 0, 1]),
        episodes=[7, 3, 7, 3, 3],
        weights=[1, 0, 2, 3, 1],
        legal=legal,
        next_legal=legal[::-1],
        probabilities=[0.1, 1, 1 / 3, 0.5, 0.7],
        second_states=np.roll(states, 1, axis=0),
        second_terminated=[1, 0, 0, 0, 1],
        second_legal=np.roll(legal, 1, axis=0),
        action_labels=actions,
        state_names=["action_mask", "y"],
        state_labels=[["007", "NA", "=1", "", "plain", "never seen"], []],
        form=Form(array=True),
        costs=True,
    )
    write_samples(samples, tmp_path / f"log{suffix}")
    back = lb.read_samples(tmp_path / f"log{suffix}")
    for name in vars(samples).keys() - {"reading"}:
        np.testing.assert_equal(getattr(back, name), getattr(samples, name), name)


def test_the_command_line_has_every_option():
    assert log_options._OPTIONS.keys() == LogOptions.model_fields.keys()


def test_the_options_need_no_pandas():
    code = "import sys, lspibench.logs.options; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("sign", [1, -1])
def test_large_action_ids_beside_blanks_stay_apart(tmp_path, sign):
    first, second = sign * 2**60, sign * (2**60 + 1)
    rows = [f"{e},{e},{(first, second)[e % 2]},1\n{e},{e}.5,," for e in range(8)]
    (path := tmp_path / "log.csv").write_text("\n".join(["episode,state,action,reward", *rows]))
    samples = lb.read_samples(path, episode_end="terminal")
    assert [samples.action_labels[a] for a in samples.actions] == [first, second] * 4


@pytest.mark.parametrize("column", ["action", "state"])
def test_arrays_that_numpy_prints_alike_are_two_labels(column):
    arrays = np.zeros((2, 1001), int)
    arrays[1, 500] = 1
    frame = pd.DataFrame({"state": range(8), "action": [0, 1] * 4, "reward": 1.0})
    frame[column] = [*arrays] * 4
    labels = ["state"] if column == "state" else []
    samples = lb.read_samples(frame, layout="decisions", labels=labels)
    found = samples.states[:, 0] if column == "state" else samples.actions
    assert found.tolist() == [0, 1] * 4

"""Tetris, its features and its controllers against the C simulator mdptetris."""

import importlib

import numpy as np
import pandas as pd
import pytest
from reference import DATA

import lspibench as lb
from lspibench.core.forms import Form
from lspibench.domains.tetris import drop
from lspibench.policies.acting import Acting
from lspibench.simulate.batches import Batches

features = importlib.import_module("lspibench.bases.tetris")
MOVES = pd.read_csv(DATA / "tetris" / "moves.csv", dtype={"before": str, "after": str})
TETRIS = lb.domains.tetris()


def numbers(text, length=0):
    values = [float(word) for word in text.split()]
    return values + [0.0] * (length - len(values))


def state_of(move):
    return (*map(int, numbers(move.before, move.height)), move.piece)


def expected_features(move, kind):
    own = numbers(move.bertsekas) if kind == "bertsekas" else [*numbers(move.dt), 1]
    return [*np.multiply(own, not move.game_over), move.lines, move.game_over]


def test_every_field_of_the_reference_moves():
    """In plain Python, and from within, since a loss keeps neither its overflow nor features."""
    assert len(MOVES) == 300
    for move in MOVES.itertuples():
        state, lenient = state_of(move), move.rule == "lenient"
        rows = np.empty(move.height + 4, int)
        assert drop(state, move.action, lenient, rows) == (move.lines, move.game_over)
        assert rows.tolist() == numbers(move.after, len(rows))

        before, board, phi = np.empty(16, np.int32), np.empty(80, np.int32), np.empty((22, 8))
        features.as_columns(state, before)
        place = move.action % 8
        moves = features.play(before, move.height, move.piece, move.action - place, lenient, board)
        assert (moves.lines[place], moves.lost[place]) == (move.lines, move.game_over)
        for kind, (describe, _) in features.KINDS.items():
            describe(board, move.height, moves, phi)
            expected = numbers(getattr(move, kind))
            assert phi[: len(expected), place].tolist() == expected


@pytest.mark.parametrize(("height", "rule"), MOVES.groupby(["height", "rule"]).groups)
def test_the_reference_moves_compiled(full, height, rule):
    if (height, rule) != (10, "strict") and not full:
        pytest.skip("each compiles anew, so it needs --full")
    moves = list(MOVES[(MOVES.height == height) & (MOVES.rule == rule)].itertuples())
    states, actions = [state_of(move) for move in moves], [move.action for move in moves]
    lenient = rule == "lenient"
    for kind in ("dt", "bertsekas") if full else ("dt",):
        phi = lb.bases.tetris(kind, lenient)(states, actions)
        assert phi.tolist() == [expected_features(move, kind) for move in moves]
    domain, controller = lb.domains.tetris(height, lenient), lb.policies.tetris(lenient=lenient)
    keys = np.zeros(len(moves), np.uint64)
    stepped = Batches(domain, "reset").step(np.array(states, float), np.array(actions), keys, 1)
    for move, following, reward, terminated in zip(moves, *stepped, strict=True):
        assert following[:height].tolist() == numbers(move.after, height)[:height]
        assert (reward, terminated) == (move.lines, move.game_over)
    legal = [domain.legal_flags(state) for state in states]
    for flags in (legal, None) if full else (legal,):
        assert controller.act(states, flags).tolist() == [m.dellacherie_action for m in moves]


def test_each_piece_has_its_own_actions():
    samples = lb.collect(TETRIS, 60, 25, start="reset")
    assert set(samples.states[:, -1]) == set(range(7))
    counts = np.array([17, 9, 34, 17, 17, 34, 34])[samples.states[:, -1].astype(int)]
    np.testing.assert_array_equal(samples.legal, np.arange(34) < counts[:, None])


def play(game, domain, act):
    """The lines and moves of a game whose pieces come from Park and Miller's generator."""

    def noise():
        nonlocal game
        game = game * 48271 % 2147483647
        return ((game % 7 + 0.5) / 7,)

    state, lines, moves, lost = domain.reset(noise()), 0, 0, False
    while not lost:
        action = act(state, [domain.legal(state, a) for a in range(34)])[0]
        state, reward, lost = domain.step(state, action, noise())
        lines, moves = lines + reward, moves + 1
    return lines, moves


@pytest.mark.parametrize(("lenient", "last"), [(False, (29, 94)), (True, (35, 109))])
def test_whole_games(full, lenient, last):
    if lenient and not full:
        pytest.skip("it compiles anew, so it needs --full")
    domain = lb.domains.tetris(lenient=lenient)
    act = Acting(lb.policies.tetris(lenient=lenient), 34).act
    scores = {1: (5111, 12800), 2: (1839, 4619), 3: (1596, 4011), 4: (913, 2304), 5: last}
    for game in scores if full else (4, 5):
        assert play(game, domain, act) == scores[game]


@pytest.mark.parametrize(
    "state", [[0] * 10 + [7], [0] * 10 + [-1], [1024] + [0] * 10, [0.5] + [0] * 10, [1e300] * 11]
)
def test_what_is_no_state_is_refused(state):
    with pytest.raises(lb.InputError, match="A state of Tetris"):
        lb.bases.tetris()([state], [0])
    with pytest.raises(lb.InputError, match="whole number"):
        lb.evaluate(TETRIS, lb.policies.random(), 1, starts=[state])


def test_the_states_of_another_domain_are_refused():
    with pytest.raises(lb.InputError, match="A state of Tetris"):
        lb.bases.tetris().in_python(np.zeros(2), 0, Form())

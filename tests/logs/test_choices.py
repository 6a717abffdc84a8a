"""Masks of legal actions and the behaviour's probabilities, however a log spells them."""

import numpy as np
import pandas as pd
import pytest

import lspibench as lb

# A walk round three states. State s forbids action s.
STATES = np.arange(61) % 3
MASKS = 1 - np.eye(3, dtype=int)[STATES]
ACTIONS = (STATES[:-1] + 1 + np.random.default_rng(0).integers(2, size=60)) % 3
LOG = pd.DataFrame(
    {"obs": STATES[:-1], "action": ACTIONS, "reward": 1.0, "next_obs": STATES[1:], "terminal": 0}
)
VECTORS = MASKS[:-1].tolist()
LISTS = [np.flatnonzero(mask).tolist() for mask in VECTORS]


def parts(pattern, names=range(3)):
    return {pattern.format(name): MASKS[:-1, i] for i, name in enumerate(names)}


def nested(states):
    return [{"cell": s, "action_mask": MASKS[s].tolist()} for s in states.tolist()]


SPELT = {
    "a vector": LOG.assign(action_mask=VECTORS),
    "booleans": LOG.assign(mask=list(MASKS[:-1] == 1)),
    "numbered columns": LOG.assign(**parts("mask_{}")),
    "lists": LOG.assign(legal_actions=LISTS),
    "in the infos": LOG.assign(info=[{"prob": 1.0, "action_mask": m} for m in MASKS[:-1]]),
    "deep in the infos": LOG.assign(extra=[{"env": {"valid_actions": m}} for m in VECTORS]),
    "in the observation": LOG.assign(obs=nested(STATES[:-1]), next_obs=nested(STATES[1:])),
    "shuffled": LOG.assign(action_mask=VECTORS).sample(frac=1, random_state=0),
    "actions from 1": LOG.assign(action=ACTIONS + 1, action_mask=VECTORS),
}


def expect(samples):
    assert len(samples) == 60
    for masks, states in (samples.legal, samples.states), (samples.next_legal, samples.next_states):
        assert (masks == (states != np.arange(3))).all()


@pytest.mark.parametrize("spelling", SPELT)
def test_masks_reach_the_samples(tmp_path, spelling):
    expect(lb.read_samples(SPELT[spelling]))
    SPELT[spelling].to_csv(tmp_path / "log.csv", index=False)
    expect(lb.read_samples(tmp_path / "log.csv"))


@pytest.mark.parametrize(
    ("columns", "name"),
    [({"open": VECTORS}, "open"), (parts("door{}"), "door*"), ({"menu": LISTS}, "menu")],
)
def test_a_mask_under_any_name(columns, name):
    log = LOG.assign(**columns)
    expect(lb.read_samples(log, legal=name))
    assert lb.read_samples(log).legal is None


def test_a_column_for_each_label():
    log = LOG.assign(action=np.array(["a", "b", "c"])[ACTIONS], **parts("can_{}", "abc"))
    expect(lb.read_samples(log, legal="can_c,can_a,can_b"))


def test_a_vector_needs_the_order_of_text_labels():
    log = LOG.assign(action=np.array(["up", "on", "down"])[ACTIONS], action_mask=VECTORS)
    with pytest.raises(lb.InputError, match="`actions`"):
        lb.read_samples(log)
    expect(lb.read_samples(log, actions="up,on,down"))


def test_the_mask_that_a_step_returns_is_the_next_states():
    samples = lb.read_samples(LOG.assign(action_mask=MASKS[1:].tolist()))
    assert (samples.next_legal == (samples.next_states != np.arange(3))).all()


def test_an_action_that_its_mask_forbids():
    log = LOG.assign(action_mask=VECTORS, action=np.where(LOG.index == 9, 0, ACTIONS))
    with pytest.raises(lb.InputError, match="row 9: the action 0 is not legal"):
        lb.read_samples(log)
    random = LOG.assign(action=np.arange(60) // 3 % 3, info=[{"action_mask": m} for m in VECTORS])
    assert lb.read_samples(random).next_legal is None


def test_what_is_no_mask():
    one_hot = np.eye(3, dtype=int)[ACTIONS].tolist()
    assert lb.read_samples(LOG.assign(chosen=one_hot, mask=1)).legal is None
    assert lb.read_samples(LOG.assign(possible_actions=[["0", "1", "2"]] * 60)).legal is None


def test_probabilities():
    every = np.random.default_rng(1).dirichlet(np.ones(3), 60)
    taken = every[np.arange(60), ACTIONS]
    for columns in (
        {"pscore": taken},
        {"action_logp": np.log(taken)},
        {"action_logp": np.log(taken), "action_prob": taken},
        {"all_action_probabilities": list(every)},
    ):
        np.testing.assert_allclose(lb.read_samples(LOG.assign(**columns)).probabilities, taken)
    assert lb.read_samples(LOG.assign(info=[{"prob": 1 / 3}] * 60)).probabilities is None
    with pytest.raises(lb.InputError, match="row 0, column 'pscore'"):
        lb.read_samples(LOG.assign(pscore=2.0))

"""No maximum in any learner sees an illegal action."""

from dataclasses import replace

import numpy as np
import pytest
from reference import assert_close

import lspibench as lb
from lspibench import learners

# A ring of four states. Action 2 stays, and pays well in state 1, the only one where it is legal.
# Features that generalise carry that over to the other states, unless it is ruled out there.
REWARDS = np.array([[1.0, -1, 0], [-3, -2, 0.5], [-1, 2, 0], [-4, -4, 0]])
LEGAL = np.array([[1, 1, 0], [1, 1, 1], [0, 1, 0], [1, 0, 0]], bool)
MOVES = np.array([1, -1, 0])


def step(state, action, u):
    return ((state[0] + MOVES[action]) % 4,), REWARDS[state[0], action] - 3, False


def ring():
    transitions = np.eye(4)[(np.arange(4)[:, None] + MOVES) % 4]
    return lb.Domain(
        lambda u: (int(4 * u[0]),),
        step,
        n_actions=3,
        draws=1,
        legal=lambda state, action: LEGAL[state[0], action],
        model=lb.MDP(transitions, REWARDS - 3),
    )


def optimal_q():
    """Every Q is below 0, so an illegal action, whose weight stays 0, would win each maximum."""
    q = np.zeros((4, 3))
    for _ in range(200):
        values = np.where(LEGAL, q, -np.inf).max(axis=1)
        q = REWARDS - 3 + 0.8 * values[(np.arange(4)[:, None] + MOVES) % 4]
    return np.where(LEGAL, q, -np.inf)


def dense_table(state, out):
    for j in range(4):
        out[j] = 1.0 if state[0] == j else 0.0


def pairs(state, action, indices, values):
    if not LEGAL[state[0], action]:
        raise ValueError("illegal")
    indices[0], values[0] = 3 * state[0] + action, 1.0


def dense_pairs(state, action, out):
    if not LEGAL[state[0], action]:
        raise ValueError("illegal")
    out[:] = 0.0
    out[3 * state[0] + action] = 1.0


BASES = {
    "table": lb.bases.tabular(4),
    "large table": lb.bases.tabular(400),
    "dense": lb.Basis(dense_table, 4),
    "general": lb.Basis(dense_pairs, 12, n_actions=3),
    "general sparse": lb.Basis(pairs, 2000, active=1, n_actions=3),
}
SETTINGS = {"lambda_pi": {"lam": 0.5}, "q_learning": {"passes": 20, "normalise": True}}
SETTINGS["pessimistic"] = {"bonus": 0, "ridge": 1e-9}
SETTINGS["projected_v"] = {"weighting": "uniform"}
VARIANTS = [
    {"method": "br"},
    {"method": "br-single"},
    {"model": True},
    {"model": True, "method": "br"},
    {"lam": 0.7},
    {"solver": "pinv"},
    {"solver": "recursive", "ridge": 1e-6},
]


@pytest.fixture(scope="module")
def samples():
    return lb.collect(ring(), 100, 10, doubled=True)


def check(policy, samples):
    states, expected = np.arange(4), optimal_q()
    q = policy.q(states, LEGAL)
    assert (q[~LEGAL] == -np.inf).all()
    assert_close(q[LEGAL], expected[LEGAL], 2e-3)
    assert policy.act(states, LEGAL).tolist() == expected.argmax(axis=1).tolist()
    assert np.abs(policy.bellman_errors(samples, 0.8)).max() < 0.05


# afterstate_pi and cloning start from the policy that played, which here is the random one.
# backward needs episodes that end.
OTHERS = {"afterstate_pi", "cloning", "backward"}


@pytest.mark.parametrize("name", sorted(learners.CATALOGUE.keys() - OTHERS))
def test_every_learner(samples, name):
    learner = learners.CATALOGUE[name]
    check(learner(samples, BASES["table"], 0.8, **SETTINGS.get(name, {})), samples)


@pytest.mark.parametrize("basis", ["large table", "dense", "general", "general sparse"])
@pytest.mark.parametrize("name", ["lspi", "lspi_plus", "fitted_q", "q_learning"])
def test_every_kind_of_basis(samples, name, basis):
    check(learners.CATALOGUE[name](samples, BASES[basis], 0.8, **SETTINGS.get(name, {})), samples)


@pytest.mark.parametrize("basis", ["table", "large table"])
@pytest.mark.parametrize("settings", VARIANTS, ids=str)
def test_every_variant_of_lspi(samples, settings, basis):
    small = basis == "table" or "solver" not in settings
    check(lb.lspi(samples if small else samples[:100], BASES[basis], 0.8, **settings), samples)


def test_without_masks_the_answer_differs(samples):
    unmasked = replace(samples, legal=None, next_legal=None, second_legal=None)
    assert (lb.lspi(unmasked, BASES["table"], 0.8).q([0]) > optimal_q()[0] + 1).all()


def test_the_exact_solution():
    model = ring().model
    actions, values = model.solve(0.8)
    assert actions.tolist() == optimal_q().argmax(axis=1).tolist()
    np.testing.assert_allclose(values, optimal_q().max(axis=1))


def test_mirror_images_have_mirrored_masks():
    def walk(state, action, u):
        return (state[0] + 2 * action - 1,), -1.0 * abs(state[0]), False

    def line(legal):
        mirror = lb.Symmetry(lambda state: (-state[0],), (1, 0))
        return lb.Domain(lambda u: (0,), walk, 2, legal=legal, symmetry=mirror)

    samples = lb.collect(line(lambda state, action: abs(state[0] + 2 * action - 1) <= 2), 1, 50)
    both = learners.transforms.mirrored(samples)
    assert (both.next_legal == (abs(both.next_states + np.array([-1, 1])) <= 2)).all()
    with pytest.raises(lb.InputError, match="other legal actions"):
        line(lambda state, action: -1 <= state[0] + 2 * action - 1 <= 2)

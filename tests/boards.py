"""A small game with legal actions, written in each form that a state can take."""

import numpy as np

import lspibench as lb

# Stones are taken from two heaps. Action 2 * heap + k takes k + 1, and one may grow back.
HEAP = 5


def legal(state, action):
    return state[action // 2] > action % 2


def taken(state, action, u):
    assert legal(state, action)
    first = state[0] - (1 + action % 2 if action < 2 else 0)
    second = state[1] - (1 + action % 2 if action >= 2 else 0)
    second += 1 if u[0] < 0.25 and second < HEAP else 0
    return first, second, 0.1 * action * first - 1.0, first + second == 0


def tuple_reset(u):
    return 1 + int(u[0] * HEAP), HEAP


def tuple_step(state, action, u):
    first, second, reward, ended = taken(state, action, u)
    return (first, second), reward, ended


def float_reset(u):
    return 1.0 + int(u[0] * HEAP), float(HEAP)


def array_reset(u):
    return np.array(tuple_reset(u))


def float_array_reset(u):
    return np.array(float_reset(u))


def array_step(state, action, u):
    state[0], state[1], reward, ended = taken(state, action, u)  # In place, as users write it.
    return state, reward, ended


FORMS = {
    "whole tuple": (tuple_reset, tuple_step),
    "float tuple": (float_reset, tuple_step),
    "whole array": (array_reset, array_step),
    "float array": (float_array_reset, array_step),
}


def heaps(form="whole tuple", **more):
    settings = {"legal": legal, "bounds": [(0, HEAP)] * 2, "horizon": 50} | more
    return lb.Domain(*FORMS[form], n_actions=4, draws=1, **settings)


def optimal_q(discount):
    """Value iteration in plain Python. Illegal actions have -inf."""
    q = np.full((HEAP + 1, HEAP + 1, 4), -np.inf)
    values = np.zeros(q.shape[:2])
    for _ in range(300):
        for *state, action in np.ndindex(q.shape):
            if legal(state, action):
                outcomes = [(p, taken(state, action, (u,))) for p, u in ((0.25, 0.0), (0.75, 0.9))]
                q[*state, action] = sum(
                    p * (reward + (0 if ended else discount * values[first, second]))
                    for p, (first, second, reward, ended) in outcomes
                )
        values = q.max(axis=2)
    return q

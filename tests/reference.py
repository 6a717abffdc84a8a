"""Reference data, and LSPI in plain NumPy, for tests and benchmarks to check against."""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd

import lspibench as lb

DATA = Path(__file__).parent / "data"
CENTRES = [(a, b) for a in (-math.pi / 4, 0, math.pi / 4) for b in (-1, 0, 1)]


def golden(name):
    """The samples, basis, discount and every iterate of one reference fit."""
    facts = json.loads((DATA / "lspi" / f"{name}.json").read_text())
    frame = pd.read_csv(DATA / "lspi" / f"{name}.csv")
    state = [c for c in frame if c in ("state", "theta", "theta_dot")]
    following = frame[[f"next_{c}" for c in state]]
    samples = lb.Samples(frame[state], frame.action, frame.reward, following, frame.absorbing)
    spec = facts["basis"]
    if spec["name"] == "poly":
        basis = lb.bases.polynomial(4, scale=0.5)
    else:
        basis = lb.bases.radial(spec["centres"], spec["sigma"])
    iterates = np.reshape(facts["weights"], (-1, facts["n_actions"], basis.size))
    return samples, basis, facts["gamma"], iterates


def in_blocks(features, actions, n_actions):
    phi = np.zeros((len(features), n_actions, features.shape[1]))
    phi[np.arange(len(features)), actions] = features
    return phi.reshape(len(features), -1)


def next_phi(features, terminated, weights):
    greedy = np.argmax(features @ weights.T, axis=1)
    return in_blocks(features * ~terminated[:, None], greedy, len(weights))


def dense_lspi(samples, features, discount, ridge=0.0, iterations=20):
    """Every iterate of LSPI with dense matrices. `features` maps states to rows."""
    phi = in_blocks(features(samples.states), samples.actions, samples.n_actions)
    following = features(samples.next_states)
    history = [np.zeros((samples.n_actions, following.shape[1]))]
    gram, b = phi.T @ phi + ridge * np.eye(phi.shape[1]), phi.T @ samples.rewards
    for _ in range(iterations):
        A = gram - discount * (phi.T @ next_phi(following, samples.terminated, history[-1]))
        history.append(np.linalg.solve(A, b).reshape(history[0].shape))
        if np.array_equal(history[-1], history[-2]):
            break
    return history[1:]


def assert_close(got, expected, tolerance):
    """Relative to the largest expected number."""
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def plugin_pendulum():
    """The pendulum as a user would write it."""

    def acceleration(t, v, force):
        s, c = math.sin(t), math.cos(t)
        return (9.8 * s - 0.1 * c * (v * v * s + force)) / (2 / 3 - 0.1 * c * c)

    def reset(u):
        return 0.4 * u[0] - 0.2, 0.4 * u[1] - 0.2

    def step(state, action, u):
        (t, v1), force, dt = state, 50.0 * (action - 1) + 20 * u[0] - 10, 0.1
        a1 = acceleration(t, v1, force)
        v2 = v1 + dt / 2 * a1
        a2 = acceleration(t + dt / 2 * v1, v2, force)
        v3 = v1 + dt / 2 * a2
        a3 = acceleration(t + dt / 2 * v2, v3, force)
        v4 = v1 + dt * a3
        a4 = acceleration(t + dt * v3, v4, force)
        t += dt / 6 * (v1 + 2 * v2 + 2 * v3 + v4)
        fallen = abs(t) > math.pi / 2
        return (t, v1 + dt / 6 * (a1 + 2 * a2 + 2 * a3 + a4)), -1.0 if fallen else 0.0, fallen

    return lb.Domain(reset, step, n_actions=3, draws=2)


def drift(noise=0.1):
    def reset(u):
        return (u[0] - 0.5,)

    def step(state, action, u):
        x = state[0] + 0.1 * (action - 1) + noise * (u[0] - 0.5)
        return (x,), -x * x, abs(x) > 1.0

    return lb.Domain(reset, step, n_actions=3, draws=1)


def quadratic():
    def features(state, out):
        out[0], out[1], out[2] = 1.0, state[0], state[0] ** 2

    return lb.Basis(features, size=3)

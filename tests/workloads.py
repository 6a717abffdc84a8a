"""Work that any revision of the package can do, because it uses only the public API and suites.

Each function prepares its work, and returns the call to time. The kernels' calls last about 20 ms:
long against the checks of their arguments, and short against the swings of a shared machine.
"""

import math
import tempfile

import matrix

import lspibench as lb

ROLLOUTS = {
    "bicycle": 768,
    "pendulum": 768,
    "chain": 4096,
    "cartpole": 4096,
    "mountain_car": 4096,
    "acrobot": 512,
}


def rollouts(name):
    from racing import problem  # Slow to import, and the process that sends work has no use for it.

    domain, policy = problem(name)
    return lambda: lb.evaluate(domain, policy, ROLLOUTS[name], 500)


def long_loop():
    def step(state, action, u):
        angle, speed = state
        for _ in range(1000):
            angle, speed = angle + 1e-3 * speed, speed + 1e-3 * (action - math.sin(angle))
        return (angle, speed), -angle * angle, False

    domain = lb.Domain(lambda u: (u[0], 0.0), step, n_actions=2, draws=1)
    policy = lb.Policy(lb.bases.polynomial(1, dimension=2), [[0, 0, 0], [0, -1, -1]])
    return lambda: lb.evaluate(domain, policy, 128, 30)


def sampling():
    domain = lb.domains.bicycle()
    return lambda: lb.collect(domain, 4000, 20)


def lstdq():
    samples, basis = _rides(2000)
    return lambda: lb.lspi(samples, basis, 0.8, 1e-6, max_iterations=1)


def lspi():
    samples, basis = _rides(1000)
    return lambda: lb.lspi(samples, basis, 0.8, 1e-6, max_iterations=4)


def replay():
    samples, basis = _rides(500)
    return lambda: lb.q_learning(samples, basis, 0.8, 30, 0.1, normalise=True)


def projections():
    return suite({"study": "random-chain", "discounts": [0.9], "grid": {"seeds": 1, "sizes": [13]}})


def suite(source, options=None):
    """A whole run in this process, without its report. `options` are those of `lb.run`."""

    def run():
        with tempfile.TemporaryDirectory() as out:
            result = lb.run(source, out, 1, report=False, quiet=True, **options or {})
        assert result.computed == result.expected

    return run


def _rides(episodes):
    return lb.collect(lb.domains.bicycle(), episodes, 20), lb.bases.bicycle()


def matrix_row(name):
    return matrix.row(name).prepare(1.0)[0]


_MAIN_ROWS = [
    "control: `lspi`: small",
    "control: `lspi`: medium",
    "control: `lspi`: table",
    "control: `lspi_plus`: long",
    "control: `fitted_q`: many actions",
    "control: `fitted_q`: tiles",
    "prediction: `lstd`: wide",
    "prediction: `td`: long",
    "features: `fourier`: wide",
    "exact: `project`, TD: 1,000 states",
]
# What is tracked, by name: a function of this module, and its arguments.
TRACKED = {
    **{f"rollouts: {name}": (rollouts, name) for name in ROLLOUTS},
    **{f"kernel: {f.__name__}": (f,) for f in (sampling, lstdq, lspi, replay, projections)},
    **{name: (matrix_row, name) for name in _MAIN_ROWS},
}

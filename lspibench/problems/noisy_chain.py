"""The chain with irrelevant features of Kolter and Ng (2009), as the program tdlearn has it."""

import numpy as np

from .. import bases, domains
from ..common.arguments import Whole, checked
from ..core.simulator import State, Transition
from ..domains.domain import Domain
from .domain import DomainProblem

_STATES, _DISCOUNT = 20, 0.9
_VISITS = 100  # Test states for each position, each with noise of its own.


@checked
def noisy_chain(rng: np.random.Generator | None = None, noise: Whole = 800) -> DomainProblem:
    """A chain of 20 states, with five useful features and `noise` that are drawn at each visit.

    A state is the position, and a random number that seeds the noise.

    Parameters
    ----------
    rng
        It draws the states at which errors are measured.
    noise
        How many irrelevant features there are.
    """
    chain = domains.chain(_STATES)
    first_position, move, model = chain.reset, chain.step, chain.model
    assert model is not None

    def reset(u: State) -> State:
        return (first_position(u)[0], u[1])

    def step(state: State, action: int, u: State) -> Transition:
        following, reward, terminated = move(state, action, u)
        return (following[0], u[1]), reward, terminated

    def to_nearer_end(state: State) -> int:
        return int(state[0] > _STATES / 2)

    values = model.values([to_nearer_end(state) for state in model.states], _DISCOUNT)
    rng = rng or np.random.default_rng(0)
    positions = np.repeat(model.states, _VISITS)
    return DomainProblem(
        Domain(reset, step, n_actions=2, draws=2, state_names=("position", "seed"), horizon=10),
        bases.noisy_chain(noise),
        _DISCOUNT,
        target=to_nearer_end,
        states=np.column_stack([positions, rng.random(len(positions))]),
        values=lambda states: values[model.index(states[:, :1])],
        rollouts=4,
        seed=int(rng.integers(2**63)),
    )

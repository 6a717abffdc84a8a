"""HIV treatment interruption (Ernst, Stan, Goncalves and Wehenkel 2006).

The model is that of Adams, Banks, Kwon and Tran (2004). Its rates are per day.
"""

from ..core.simulator import State, Transition
from ..math import runge_kutta
from .domain import Domain

UNHEALTHY = (163573.0, 5.0, 11945.0, 46.0, 63919.0, 24.0)  # An equilibrium without drugs.
DAYS = 5.0
SUBSTEPS = 500  # In an outbreak the virus is cleared so fast that 400 can be unstable.
# How well each drug works when it is taken: the first blocks infection, the second new virus.
EFFICACY_1, EFFICACY_2 = 0.7, 0.3


def hiv() -> Domain:
    """Choose every five days among no drug, either of two, and both, to build up immunity."""
    integrate = runge_kutta(_derivative, DAYS, SUBSTEPS)

    def step(state: State, action: int, u: State) -> Transition:
        first = EFFICACY_1 if (action == 1) | (action == 3) else 0.0
        second = EFFICACY_2 if action >= 2 else 0.0
        following = integrate(state, (first, second))
        virus, effectors = following[4:]
        reward = 1000 * effectors - 0.1 * virus - 20000 * first**2 - 2000 * second**2
        return following, reward, False

    # The domain declares no bounds. Any box round its states includes many from which the
    # integration overflows.
    return Domain(
        lambda u: UNHEALTHY,
        step,
        n_actions=4,
        state_names=("T1", "T2", "I1", "I2", "V", "E"),
        horizon=200,
    )


def _derivative(state: State, efficacies: State) -> State:
    t_cells, macrophages, infected_t_cells, infected_macrophages, virus, effectors = state
    first, second = efficacies
    t_cell_infections = (1 - first) * 8e-7 * t_cells * virus
    macrophage_infections = (1 - 0.34 * first) * 1e-4 * macrophages * virus
    infected = infected_t_cells + infected_macrophages
    death = 0.7 + 1e-5 * effectors
    growth = 0.3 * infected / (infected + 100) - 0.25 * infected / (infected + 500) - 0.1
    return (
        10000 - 0.01 * t_cells - t_cell_infections,
        31.98 - 0.01 * macrophages - macrophage_infections,
        t_cell_infections - death * infected_t_cells,
        macrophage_infections - death * infected_macrophages,
        70 * (1 - second) * infected - 13 * virus - t_cell_infections - macrophage_infections,
        1 + growth * effectors,
    )

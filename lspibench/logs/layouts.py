"""What the columns and rows of a log mean in each tool that writes logs.

Each entry names the source that it follows. A column that a layout does not list is known by its
name alone (columns.py).
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple


class Layout(NamedTuple):
    """How one tool lays out its logs.

    `signs` are sets of column names, any of which gives the tool away. `roles` has the columns
    whose meaning is the tool's own, and `spare` the patterns of those that say nothing new.
    """

    title: str
    signs: tuple[str, ...] = ()
    roles: Mapping[str, str] = {}
    spare: tuple[str, ...] = ()
    rows: Literal["steps", "steps and resets", "arrivals"] = "steps"


# Neither stores the state after an episode's last step, so the row of a timeout has no successor.
# D4RL 1.1: qlearning_dataset. d3rlpy 2.8: dataset/episode_generator.py.
_D4RL = Layout(
    "D4RL and d3rlpy",
    signs=("observations terminals",),
    roles={"terminals": "terminated", "timeouts": "truncated"},
)

# The first whose signs a log shows is its layout.
LAYOUTS = {
    # writing.py. The rows were `Samples`, so they are taken as they are.
    "lspibench": Layout(
        "lspibench",
        signs=("state action_index next_state terminated",),
        roles={"state": "state", "next_state": "next_state"},
        spare=("second_state.*", "second_terminated", "second_legal.*", "description"),
    ),
    # The README of RLDS, "Dataset Format": action and reward are invalid where `is_last` is set.
    "rlds": Layout(
        "RLDS",
        signs=("is_last is_first", "is_last is_terminal"),
        roles={"is_first": "start", "is_last": "closing", "is_terminal": "terminated"},
    ),
    # SCOPE-RL 0.2: dataset/synthetic.py. `terminal` is the step limit, where `done` is set too.
    "scope-rl": Layout(
        "SCOPE-RL",
        signs=("done terminal",),
        roles={"done": "done", "terminal": "truncated", "pscore": "probability"},
        spare=("state_dim", "state_keys", "action_dim", "action_keys", "action_meaning"),
    ),
    # Stable-Baselines3 2.9: common/buffers.py. A step is terminal if done and not timed out.
    "sb3": Layout(
        "Stable-Baselines3",
        signs=("dones timeouts", "episode_starts"),
        roles={"dones": "done", "timeouts": "truncated", "episode_starts": "start"},
    ),
    # Ray 2: rllib/core/columns.py and rllib/offline/json_writer.py.
    "rllib": Layout(
        "RLlib",
        signs=("new_obs eps_id", "new_obs terminateds"),
        roles={"terminateds": "terminated", "truncateds": "truncated", "eps_id": "episode"},
        spare=("prev_actions", "prev_rewards", "state_in*", "state_out*", "action_dist_inputs*"),
    ),
    # Minari 0.6: dataset/episode_data.py. An episode has one more observation than steps.
    "minari": Layout(
        "Minari",
        signs=("observations terminations truncations",),
        roles={"terminations": "terminated", "truncations": "truncated"},
    ),
    "d4rl": _D4RL,
    "d3rlpy": _D4RL,
    # Gymnasium 1.4: Env.step.
    "gymnasium": Layout(
        "Gymnasium",
        signs=("terminated truncated",),
        roles={"terminated": "terminated", "truncated": "truncated"},
    ),
    # The last two have no names of their own: their rows give them away.
    # Gymnasium 1.4: vector/sync_vector_env.py. The step after an end resets, with reward 0.
    "gymnasium-vector": Layout("Gymnasium's vector environments", rows="steps and resets"),
    # As EnvLogger stores episodes (the README of RLDS, "Synthetic datasets").
    "arrivals": Layout(
        "arrivals, where a row holds the action and reward that led to its state",
        roles={"is_first": "start", "is_last": "done"},
        rows="arrivals",
    ),
}
PLAIN = Layout("no particular tool's")


def recognise(names: list[str]) -> Layout:
    """The layout that some column names show."""
    stems = {name.lower().partition(".")[0] for name in names}
    for layout in LAYOUTS.values():
        if any(set(sign.split()) <= stems for sign in layout.signs):
            return layout
    return PLAIN

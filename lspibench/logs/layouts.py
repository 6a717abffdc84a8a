"""What the columns and rows of a log mean in each layout. An entry names the source it follows."""

from collections.abc import Callable
from typing import NamedTuple

from ..common.errors import InputError, nearest
from . import rows
from .columns import Naming
from .log import ENDS, Log
from .options import LogOptions


class Layout(NamedTuple):
    """One way to lay out a log.

    Attributes
    ----------
    signs : sets of column names, any of which shows the layout
    shown_by : says whether the rows of a log show the layout, if no names do
    naming : the column names that have a meaning of their own
    arrange : brings the rows into the form that rows.py describes
    time_axis : the axis of time, in arrays that also have one for environments
    """

    title: str
    signs: tuple[str, ...] = ()
    shown_by: Callable[[Log], bool] | None = None
    naming: Naming = Naming()
    arrange: Callable[[Log], None] | None = None
    time_axis: int | None = None


# D4RL 1.1: qlearning_dataset. d3rlpy 2.8: dataset/episode_generator.py, and load_v1 in
# dataset/io.py. Neither stores the state after an episode's last step.
_D4RL = Layout(
    "D4RL and d3rlpy",
    signs=("observations terminals", "terminals episode_terminals"),
    naming=Naming(
        {"terminals": "terminated", "timeouts": "truncated", "episode_terminals": "done"}
    ),
)

# A log has the first layout that it shows.
LAYOUTS = {
    # writing.py. The rows were `Samples`, so they are taken as they are.
    "lspibench": Layout(
        "lspibench",
        signs=("state action_index next_state terminated",),
        naming=Naming(
            {"state": "state", "next_state": "next_state"},
            spare=("second_state.*", "second_terminated", "second_legal.*", "description"),
        ),
    ),
    # The README of RLDS, "Dataset Format".
    "rlds": Layout(
        "RLDS",
        signs=("is_last is_first", "is_last is_terminal"),
        naming=Naming(
            {"is_first": "start", "is_last": "closing", "is_terminal": "terminated"},
            invalid={"invalid": True},
        ),
        arrange=rows.rlds,
    ),
    # TorchRL's manual, "TorchRL Episode Data (TED) Format". What a step returns is under `next`,
    # and the flags beside the state describe the step before.
    "torchrl": Layout(
        "TorchRL",
        signs=("next.terminated", "next.done"),
        naming=Naming(
            {f"next.{role}": role for role in (*ENDS, "reward")}
            | {"collector.traj_ids": "episode"},
            spare=(*ENDS, "*is_init", "*step_count", "*episode_reward", "collector.mask"),
            invalid={"collector.mask": False},
        ),
        arrange=rows.torchrl,
        time_axis=1,
    ),
    # SCOPE-RL 0.2: dataset/synthetic.py.
    "scope-rl": Layout(
        "SCOPE-RL",
        signs=("done terminal",),
        naming=Naming(
            {"done": "done", "terminal": "truncated", "pscore": "probability"},
            spare=("state_dim", "state_keys", "action_dim", "action_keys", "action_meaning*"),
        ),
        arrange=rows.scope_rl,
    ),
    # Stable-Baselines3 2.9: common/buffers.py. A step is terminal if done and not timed out.
    "sb3": Layout(
        "Stable-Baselines3",
        signs=("dones timeouts", "episode_starts"),
        naming=Naming({"dones": "done", "timeouts": "truncated", "episode_starts": "start"}),
        arrange=rows.sb3,
        time_axis=0,
    ),
    # Ray 2: rllib/core/columns.py and rllib/offline/json_writer.py. Agents share an `eps_id`.
    "rllib": Layout(
        "RLlib",
        signs=("new_obs eps_id", "new_obs terminateds"),
        naming=Naming(
            {"eps_id": "episode", "agent_index": "episode"},
            spare=(
                "prev_actions",
                "prev_rewards",
                "state_in*",
                "state_out*",
                "action_dist_inputs*",
            ),
        ),
    ),
    # Minari 0.6: dataset/episode_data.py. An episode has one more observation than steps.
    "minari": Layout("Minari", signs=("observations terminations truncations",)),
    "d4rl": _D4RL,
    "d3rlpy": _D4RL,
    # Gymnasium 1.4: Env.step.
    "gymnasium": Layout("Gymnasium", signs=("terminated truncated",)),
    # As EnvLogger stores episodes (the README of RLDS, "Synthetic datasets").
    "arrivals": Layout(
        "arrivals, where a row holds the action and reward that led to its state",
        shown_by=rows.opens_without_action,
        naming=Naming({"is_first": "start", "is_last": "done"}),
        arrange=rows.arrivals,
    ),
    # Gymnasium 1.4: vector/sync_vector_env.py, in the modes NEXT_STEP and SAME_STEP.
    "gymnasium-vector": Layout(
        "Gymnasium's vector environments",
        shown_by=rows.spends_rows_on_resets,
        arrange=rows.vector,
        time_axis=0,
    ),
    "same-step": Layout(
        "same-step, where an episode's last next state is the following episode's start",
        arrange=rows.same_step,
        time_axis=0,
    ),
    "decisions": Layout(
        "decisions, where each row is an episode",
        naming=Naming(
            unneeded=(*ENDS, "next_state", "next_legal", "start", "episode", "environment", "step")
        ),
        arrange=rows.decisions,
    ),
    "final-outcome": Layout(
        "final-outcome, where a closing row's reward is added to the last step's",
        shown_by=rows.rewards_only_closing_rows,
        arrange=rows.final_outcome,
    ),
    "late-rewards": Layout(
        "late-rewards, where a row's reward follows from the action of the row before",
        arrange=rows.late_rewards,
    ),
    "steps": Layout("steps"),
}


def by_names(names: list[str], options: LogOptions) -> Layout:
    """The layout that the options name, or else that the names of the columns show."""
    if options.layout:
        if options.layout not in LAYOUTS:
            raise InputError(
                f"there is no layout {options.layout!r}. {nearest(options.layout, LAYOUTS)}"
            )
        return LAYOUTS[options.layout]
    # A flag that the options give a role to, or leave out, is no longer a sign.
    given = {*options.ignore, *options.terminated, *options.truncated, options.done}
    free = [name.lower() for name in names if name not in given]
    shown = {*free, *(name.partition(".")[0] for name in free)}
    for layout in LAYOUTS.values():
        if any(set(sign.split()) <= shown for sign in layout.signs):
            return layout
    return LAYOUTS["steps"]


def arrange(log: Log, layout: Layout) -> None:
    """Arrange the rows by the layout that they show, or else by that of the column names."""
    if not (log.options.layout and layout.arrange):
        shown = (other for other in LAYOUTS.values() if other.shown_by and other.shown_by(log))
        layout = next(shown, layout)
    log.layout = layout.title
    if layout.arrange:
        layout.arrange(log)

"""The largest inputs that are accepted. Each is checked before anything is allocated."""

from .errors import InputError

WEIGHTS = 20_000  # Of a dense basis, or a dense solve. The matrix A then takes 3.2 GB.
SPARSE_WEIGHTS = 20_000_000
ACTIVE = 10_000  # Features of a sparse basis that one state has.
TOGETHER = 2**16  # Features times actions, of a basis that writes them together on the stack.
VARIABLES = 1_000  # Of a state.
ACTIONS = 20_000
WHOLE = 2**53  # States are held as floats, which are exact for whole numbers up to this.
SAMPLES = 100_000_000  # Per sample set.
STORED_FEATURES = 2 * 10**9  # Numbers that Q-learning keeps for replay: 16 GB.
ROLLOUTS = 10_000_000  # Per call.
DRAWS = 1_000  # Random numbers per step.
HORIZON = 10**10  # Steps per rollout.
STATES = 5_000  # Of a problem that is solved exactly.
CELLS = 5_000_000  # Per suite.
CURVES = 10_000  # Per suite: series times sweep points.
SUITE_BYTES = 2**20
POLICY_BYTES = 2**30
LOG_BYTES = 2**35


def check(count: float, limit: int, what: str, remedy: str) -> None:
    """Refuse `count` of `what` if it is past `limit`. `remedy` names the setting to change."""
    if count > limit:
        shown = f"{count:,.0f}" if count < 1e15 else "more than 1e15"
        raise InputError(f"{shown} {what} is past the limit of {limit:,}. {remedy}")

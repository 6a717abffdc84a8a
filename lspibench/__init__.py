"""Run, compare and report linear batch reinforcement learning."""

from importlib import import_module
from typing import Any

# Names load on first use, so that `--help` and workers import only what they need.
_HOMES = {
    "Basis": "bases.basis",
    "Domain": "domains.domain",
    "InputError": "errors",
    "MDP": "exact.mdp",
    "Measure": "domains.domain",
    "Metric": "metrics",
    "Policy": "data.policy",
    "Samples": "data.samples",
    "Symmetry": "domains.symmetry",
    "collect": "simulate.sampling",
    "evaluate": "simulate.evaluation",
    "fit": "fitting",
    "load_policy": "data.policy_file",
    "lspi": "learners.lspi",
    "lspi_plus": "learners.plus",
    "project": "exact.projection",
    "q_learning": "learners.q_learning",
    "read_samples": "logs",
    "run": "running",
}
_MODULES = ("bases", "domains", "exact", "learners", "math")

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f".{name}", __name__)
    if name in _HOMES:
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)

"""Which column of a log plays which part in a transition."""

import re
from collections import Counter
from fnmatch import fnmatchcase
from typing import NamedTuple

import pandas as pd

from ..common.errors import InputError
from .options import LogOptions

# Names are compared by their letters and digits alone, in lower case.
_NAMES = {
    "action": "actions?|acts?|at?|actiontaken",
    "reward": "rewards?|rews?|rt?",
    "terminated": "(is)?(terminateds?|terminals?|terminations?|absorb(ing)?)",
    "truncated": "(is|(infos?)?timelimit)?(truncateds?|truncations?|timeouts?)",
    "done": "(is|episode)?dones?",
    "episode": "(episodes?|eps?|mdp|traj|trajectory)(ids?|idx|index|no|num|number)?",
    "step": "(time|episode)?steps?(id|idx|index)?|t|(sequence|transition)number",
    "weight": "sampleweights?",
    "order": "actionindex",
    "agent": "(env|agent|worker)(id|idx|index)?",
    "mask": "(possible|legal|valid|available)actions|actionmasks?",
}
_STATE = ("state", "states", "obs", "observation", "observations", "s")
_NEXT = {"next", "new", "prime"}


class Layout(NamedTuple):
    """The columns of the state and the next state, and the one column of each other role."""

    state: list[str]
    next_state: list[str]
    roles: dict[str, str]


def _words(name: str) -> tuple[list[str], bool]:
    """The words of a name, less those that mean 'next', and whether there were any."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    name = re.sub(r"^(next|new)(?=state|obs)|'|(?<=t)(\+1|p1)$", " next ", name)
    words = re.findall(r"[^\W\d_]+|\d+", name)
    if words[:1] in (["sp"], ["ns"]):
        words[:1] = ["next", "s"]
    # After 'state.' comes a variable's own name, which may be 'new'.
    marks = [i for i, word in enumerate(words) if word in _NEXT]
    if not marks or name.startswith("state."):
        return words, False
    return words[: marks[0]] + words[marks[0] + 1 :], True


def _key(name: str) -> str:
    """What a state column and its next-state column have in common."""
    words = _words(name)[0]
    return "".join(["state", *words[1:]] if words and words[0] in _STATE else words)


def role_of(name: str, options: LogOptions) -> str | None:
    """The part that a column's name suggests, or that an option gives to that name."""
    for role in ("state", "next_state", *_NAMES):
        given = getattr(options, role, None)
        if not name.isdigit() and name in (given if isinstance(given, tuple) else [given]):
            return role
    words, is_next = _words(name)
    if words and words[0] in _STATE:
        return "next_state" if is_next else "state"
    if is_next:
        return None
    return next((role for role in _NAMES if re.fullmatch(_NAMES[role], "".join(words))), None)


def find_layout(frame: pd.DataFrame, options: LogOptions) -> Layout:
    """Assign the columns by the options, then by their names. Refuse what is ambiguous."""
    names = list(frame.columns)
    state, next_state, ignored = (
        [name for wanted in getattr(options, option) for name in _select(wanted, names)]
        for option in ("state", "next_state", "ignore")
    )
    roles = {
        role: _one(role, _select(wanted, names))
        for role in _NAMES
        if (wanted := getattr(options, role, None))
    }
    taken = Counter([*state, *next_state, *roles.values()])
    if twice := [name for name in taken if taken[name] > 1]:
        raise InputError(f"the options give column {twice[0]!r} more than one part.")
    free = [name for name in names if name not in taken and name not in ignored]
    following = {_key(name) for name in free if _words(name)[1]}
    for role in [role for role in _NAMES if role not in roles]:
        found = [name for name in free if role_of(name, options) == role]
        # Beside 'reward', 'r' is something else, and so is 't' beside 'next_t'.
        short = [name for name in found if role != "step" or _key(name) not in following]
        if found := [name for name in found if len(name) > 2] or short:
            roles[role] = _one(role, found)
    for role in ("action", "reward"):
        if role not in roles:
            raise _missing(role, names)
    spoken = {_key(name) for name in roles.values()}
    free = [name for name in free if _key(name) not in spoken]
    later = [name for name in free if _words(name)[1]]
    if not state:
        state = _state([name for name in free if name not in later], later, frame, roles["action"])
    next_state = next_state or _successors(state, later, chosen=bool(options.state))
    if twice := [name for name in (*state, *next_state, *roles.values()) if names.count(name) > 1]:
        raise InputError(f"two columns are called {twice[0]!r}. Rename one.")
    unused = [name for name in free if name not in state and name not in next_state]
    for name in unused:
        if not next_state and not options.state and set(_words(name)[0]) & set(_STATE[:-1]):
            raise InputError(
                f"column {name!r} may hold the state before or after the step. "
                "Name the columns with --state and --next-state, or --ignore it."
            )
        told = {"terminated", "done"} & set(roles) or options.time_limit or options.episode_end
        if not told and frame[name].dtype.kind in "biuf" and set(frame[name].dropna()) == {0, 1}:
            raise InputError(
                f"column {name!r} may mark where episodes end. "
                "If it is true there, name it with --terminated or --done. If not, --ignore it."
            )
    return Layout(state, next_state, roles)


def _select(wanted: str, names: list[str]) -> list[str]:
    """The columns that an option means: by name, position or pattern, or the parts of a vector."""
    if wanted in names:
        return [wanted]
    if wanted.isdecimal() and int(wanted) < len(names):
        return [names[int(wanted)]]
    patterns = (wanted.lower(), f"{wanted.lower()}.*")
    if found := [name for name in names if any(fnmatchcase(name.lower(), p) for p in patterns)]:
        return _numbered(found)
    raise InputError(f"there is no column {wanted!r}. The columns are {listing(names)}.")


def _one(role: str, found: list[str]) -> str:
    if len(found) > 1:
        remedy = f"Choose one with --{role}" if role in LogOptions.model_fields else "Use --ignore"
        raise InputError(f"{listing(found)} could each be the {role} column. {remedy}.")
    return found[0]


def _numbered(names: list[str]) -> list[str]:
    """Columns that differ only in a number, in its order. Others stay in the log's order."""
    if len({re.sub(r"\d+", "0", name) for name in names}) > 1 or re.match(r"state\.\D", names[0]):
        return names
    return sorted(names, key=lambda name: [int(digits) for digits in re.findall(r"\d+", name)])


def _state(present: list[str], later: list[str], frame: pd.DataFrame, action: str) -> list[str]:
    """The columns that are called a state, or else those that have a next-state column."""
    names, following = list(frame.columns), set(map(_key, later))
    called = [name for name in present if role_of(name, LogOptions()) == "state"]
    paired = [name for name in present if _key(name) in following]
    if not called and not paired:
        raise _missing("state", names)
    before = names[: names.index(action)]
    if not called:
        # A measurement among the state's columns may be a variable whose next column was lost.
        doubtful = [
            name
            for name in present
            if name in before and name not in paired and "time" not in name.lower()
            if frame[name].dtype.kind == "f" and (frame[name] % 1 > 0).any()
            if not (frame[name].is_monotonic_increasing or frame[name].is_monotonic_decreasing)
        ]
        if doubtful:
            raise InputError(
                f"column {doubtful[0]!r} has no next-state column, as {paired[0]!r} has. "
                "Add one, or leave it out with --ignore."
            )
        return _numbered(paired)
    # Such as state_0 with obs_0, obs_0 with obs_time, s with s2, or s0, a, r, s1.
    kinds = {(_words(name)[0][0], _words(name)[0][-1].isdigit()) for name in called}
    apart = len({name in before for name in called}) > 1
    if set(paired) - set(called) or (set(called) != set(paired) and (len(kinds) > 1 or apart)):
        raise InputError(
            f"it is unclear which of {listing(list(dict.fromkeys(called + paired)))} make up the "
            "state. Name them with --state, and those of the next state with --next-state."
        )
    return _numbered(called)


def _successors(state: list[str], later: list[str], chosen: bool) -> list[str]:
    """The next-state column of each state column, or none at all."""
    keys, by_key = list(map(_key, state)), {_key(name): name for name in later}
    remedy = "Name the columns with --state and --next-state."
    if strays := [name for name in later if _key(name) not in keys]:
        lost = [name for name in strays if role_of(name, LogOptions()) or not chosen]
        if lost and not (chosen and set(keys) <= set(by_key)):
            raise InputError(f"column {lost[0]!r} matches no column of the state. {remedy}")
    if not set(keys) & set(by_key):
        return []
    if lacking := [name for name in state if _key(name) not in by_key]:
        raise InputError(f"column {lacking[0]!r} has no next-state column. {remedy}")
    if len(set(keys)) < len(keys) or len(by_key) < len(later):
        raise InputError(f"the names of {listing(state + later)} are too alike to pair. {remedy}")
    return [by_key[key] for key in keys]


def _missing(role: str, names: list[str]) -> InputError:
    return InputError(
        f"there is no {role} column among {listing(names)}. "
        f"Give its name, or its position from 0, with --{role}."
    )


def listing(names: list[str]) -> str:
    """Some names, short enough for a message."""
    shown = [repr(name[:40]) for name in names]
    return ", ".join(shown if len(shown) <= 14 else [*shown[:10], "...", *shown[-3:]])

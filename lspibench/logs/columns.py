"""Which column of a log plays which part in a transition."""

import re
from collections import Counter
from dataclasses import dataclass
from fnmatch import fnmatchcase

import pandas as pd

from ..common.errors import InputError
from .layouts import LAYOUTS, Layout, recognise
from .options import LogOptions

# Names are compared by their letters and digits alone, in lower case. These roles have one column.
_SINGLE = {
    "reward": "rewards?|rews?|rt?",
    "terminated": "(is)?(terminateds?|terminals?|terminations?|absorb(ing)?)",
    "truncated": "(is|(infos?)?timelimit)?(truncateds?|truncations?|timeouts?)",
    "done": "(is|episode)?dones?",
    "start": "isfirst|episodestarts?",
    "episode": "(episodes?|eps?|mdp|traj|trajectory)(ids?|idx|index|no|num|number)?",
    "environment": "(env|environment|worker)(id|idx|index)?",
    "agent": "agent(id|idx|index)?",
    "step": "(time|episode)?steps?(id|idx|index)?|t|(sequence|transition)number",
    "weight": "sampleweights?",
    "order": "actionindex",
}
# These may be vectors, whose parts are numbered columns. All but the action may be nested.
_ACTION = "actions?|acts?|at?|actiontaken"
_LEGAL = "(actions?)?masks?|(legal|valid|possible|avail(able)?|allowed)(actions?|moves)?(masks?)?"
_PROBABILITY = (
    "(all)?(action|behaviou?r)(log)?(probs?|probability|probabilities|p)"
    "|logprobs?|probability|probabilities|pscores?|propensity"
)
_VECTORS = ("state", "next_state", "action", "legal", "next_legal", "probability")
_STATE = ("state", "states", "obs", "observation", "observations", "s")
_NEXT = {"next", "new", "prime"}
# Vector environments put an episode's last state here. The step into it can be done without.
_SPARE = ("*final_obs*", "*terminal_observation*")


@dataclass
class Columns:
    """The columns of each role that may be a vector, and in `single` that of each other role."""

    layout: Layout
    state: list[str]
    next_state: list[str]
    action: list[str]
    legal: list[str]
    next_legal: list[str]
    probability: list[str]
    single: dict[str, str]
    unused: list[str]

    def by_role(self) -> dict[str, list[str]]:
        """The columns of every role that has any."""
        roles = {role: getattr(self, role) for role in _VECTORS if getattr(self, role)}
        return roles | {role: [name] for role, name in self.single.items()}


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


def stem(name: str) -> str:
    """The name of the vector that a column is a numbered part of, or else its own."""
    return re.sub(r"[._ ]?\[?\d+\]?$", "", name)


def role_of(name: str, options: LogOptions | None = None) -> str | None:
    """The part that a column's name suggests, or that an option gives to that name."""
    for role in (*_VECTORS, *_SINGLE):
        given = getattr(options, role, None)
        if not name.isdigit() and name in (given if isinstance(given, tuple) else [given]):
            return role
    words, is_next = _words(name)
    own = "".join(_words(stem(name).rpartition(".")[2])[0])
    is_state = bool(words) and words[0] in _STATE
    # Inside a state, 'valid' or 'mask' may be a variable, but 'action_mask' is not.
    if re.fullmatch(_LEGAL, own) and (not is_state or "action" in own):
        return "next_legal" if is_next else "legal"
    if is_state:
        return "next_state" if is_next else "state"
    if is_next:
        return "start" if words == ["episode"] and "new" in name.lower() else None
    if re.fullmatch(_PROBABILITY, own):
        return "probability"
    if re.fullmatch(_ACTION, "".join(_words(re.sub(r"\.\d+$", "", name))[0])):
        return "action"
    return next((role for role in _SINGLE if re.fullmatch(_SINGLE[role], "".join(words))), None)


def is_spare(name: str, layout: Layout) -> bool:
    """Whether a column is known to say nothing that the reading needs."""
    return any(fnmatchcase(name.lower(), pattern) for pattern in (*layout.spare, *_SPARE))


def find_columns(frame: pd.DataFrame, options: LogOptions) -> Columns:
    """Assign the columns by the options, the layout and their names, in that order."""
    names = list(frame.columns)
    found = {role: select(getattr(options, role, None), names) for role in (*_VECTORS, *_SINGLE)}
    taken = Counter(name for chosen in found.values() for name in chosen)
    if twice := [name for name in taken if taken[name] > 1]:
        raise InputError(f"the options give column {twice[0]!r} more than one part.")
    ignored = select(options.ignore, names)
    free = [name for name in names if name not in taken and name not in ignored]

    layout = LAYOUTS[options.layout] if options.layout else recognise(free)
    free = [name for name in free if not is_spare(name, layout)]
    declared = {name: layout.roles.get(name.lower().partition(".")[0]) for name in free}
    roles = {name: declared[name] or role_of(name) for name in free}
    found["state"] = found["state"] or [name for name in free if declared[name] == "state"]
    following = {_key(name) for name in free if _words(name)[1]}
    for role in (*_SINGLE, "closing", "action", "legal", "next_legal", "probability"):
        candidates = [name for name in free if roles[name] == role]
        found[role] = found.get(role) or _best(role, candidates, following, frame)
    for role in ("action", "reward"):
        if not found[role]:
            raise _missing(role, names)

    # A next action or a next reward is no part of the next state.
    spoken = [name for role in found if "state" not in role for name in found[role]]
    keys = set(map(_key, spoken))
    rest = [name for name in free if _key(name) not in keys]
    later = [name for name in rest if _words(name)[1]]
    present = [name for name in rest if name not in later]
    state = found["state"] = found["state"] or _state(present, later, frame, found["action"][0])
    found["next_state"] = found["next_state"] or _successors(state, later, bool(options.state))
    used = [name for chosen in found.values() for name in chosen]
    counts = Counter(names)
    if twice := [name for name in used if counts[name] > 1]:
        raise InputError(f"two columns are called {twice[0]!r}. Rename one.")
    unused = [name for name in free if name not in used]
    for name in unused:
        if not (found["next_state"] or options.state) and set(_words(name)[0]) & set(_STATE[:-1]):
            raise InputError(
                f"column {name!r} may hold the state before or after the step. "
                "Name the columns with --state and --next-state, or --ignore it."
            )
    vectors = {role: found.pop(role) for role in _VECTORS}
    single = {role: _one(role, chosen) for role, chosen in found.items() if chosen}
    return Columns(layout, **vectors, single=single, unused=unused)


def select(wanted: str | tuple[str, ...] | None, names: list[str]) -> list[str]:
    """The columns that an option means: by name, position or pattern, or the parts of a vector."""
    if not isinstance(wanted, str):
        return [name for one in wanted or () for name in select(one, names)]
    if wanted in names:
        return [wanted]
    if wanted.isdecimal() and int(wanted) < len(names):
        return [names[int(wanted)]]
    patterns = (wanted.lower(), f"{wanted.lower()}.*")
    if found := [name for name in names if any(fnmatchcase(name.lower(), p) for p in patterns)]:
        return _numbered(found)
    raise InputError(f"there is no column {wanted!r}. The columns are {listing(names)}.")


def _best(role: str, names: list[str], following: set[str], frame: pd.DataFrame) -> list[str]:
    """Of the columns whose names suggest a role, those that play it."""
    # Beside 'reward', 'r' is something else, and so is 't' beside 'next_t'.
    names = [name for name in names if len(stem(name)) > 2] or [
        name for name in names if role != "step" or _key(name) not in following
    ]
    if role in _SINGLE or role == "closing":
        return [name for name in names if "." not in name] or names
    vectors: dict[str, list[str]] = {}
    for name in names:
        vectors.setdefault(stem(name), []).append(name)
    if role.endswith("legal"):  # One number called 'mask' or 'valid' is about the row.
        lone = [n for n, kind in frame.dtypes.items() if kind.kind in "biuf" and "act" not in n]
        vectors = {
            key: parts for key, parts in vectors.items() if parts[1:] or parts[0] not in lone
        }
    if not vectors:
        return []
    # Tools write a probability beside its logarithm, and either will do.
    return _numbered(
        vectors[min(vectors, key=len) if role == "probability" else _one(role, [*vectors])]
    )


def _one(role: str, found: list[str]) -> str:
    if len(found) > 1:
        remedy = (
            f"Choose one with --{role.replace('_', '-')}"
            if role in LogOptions.model_fields
            else "Use --ignore"
        )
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
    called = [name for name in present if role_of(name) == "state"]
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
    kinds = {(_words(name)[0][0], "." in name or name[-1].isdigit()) for name in called}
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
        lost = [name for name in strays if role_of(name) or not chosen]
        if lost and not (chosen and set(keys) <= set(by_key)):
            raise InputError(
                f"column {lost[0]!r} matches no column of the state. {remedy} "
                "If it is no next state, name its part or --ignore it."
            )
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

"""Which column of a log plays which part in a transition."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple
from unicodedata import normalize

import pandas as pd

from ..common.errors import InputError
from ..common.options import option
from .messages import RECIPES, listing
from .options import LogOptions
from .table import is_flag

# Names are compared by their letters and digits alone, in lower case. These roles have one column.
_SINGLE = {
    "reward": "rewards?|rews?|rt?",
    "terminated": "(is)?(terminateds?|terminals?|terminations?|absorb(ing)?)",
    "truncated": "(is|(infos?)?timelimit)?(truncateds?|truncations?|timeouts?)",
    "done": "(is|episode)?dones?",
    "start": "isfirst|episodestarts?",
    "episode": "(episodes?|eps?|mdp|traj|trajectory)(ids?|idx|index|no|num|number)?",
    "environment": "env|(env|environment|worker)(id|idx|index)",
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
_ROLES = (*_VECTORS, *_SINGLE, "closing", "cost", "treatment_probability")
_SEVERAL = ("episode", "terminated", "truncated")  # An option or a layout may give them more.
# What is known before the action is taken may also be a part of the state.
_KNOWN_IN_ADVANCE = ("step", "episode", "legal", "treatment_probability")
_STATE = ("state", "states", "obs", "observation", "observations", "s")
_NEXT = {"next", "new", "prime"}
# Vector environments put an episode's last state in these columns, which are not read.
_SPARE = ("*final_obs*", "*terminal_observation*")
# Names that have no role of their own, but suggest the end or the start of an episode.
_END_FLAG = (
    "(next|infos?)?(is|has|was)?(episode|game|run|trial)?(is)?("
    "dones?|notdones?|terminat(e|ed|eds|ion|ions)|terminals?|trunc|truncat(ed|eds|ion|ions)|term|"
    "timed?outs?|timelimit|over|ends?|ended|last|final|finished|stopped|resets?|first|start|"
    "dead|death|died|alive|fell|failed|crashed|absorbed|censored|dropout|droppedout|churn(ed)?"
    ")(step|row|flag|ofepisode)?"
)


class Naming(NamedTuple):
    """The names that mean something else in one tool than they do in general.

    `roles` has the role of such a column or vector. `spare` has the patterns of the columns that
    say nothing new, and `unneeded` the roles that the tool's logs have no use for. `invalid` has
    columns of flags, each with the value that marks a row as no part of the data.
    """

    roles: Mapping[str, str] = {}
    spare: tuple[str, ...] = ()
    unneeded: tuple[str, ...] = ()
    invalid: Mapping[str, bool] = {}

    def is_spare(self, name: str) -> bool:
        return any(fnmatchcase(name.lower(), pattern) for pattern in (*self.spare, *_SPARE))

    def own_role(self, name: str) -> str | None:
        return self.roles.get(name.lower()) or self.roles.get(name.lower().partition(".")[0])

    def role(self, name: str, options: LogOptions | None = None) -> str | None:
        """A column's role by the options, this naming or its name, in that order."""
        if role := _given_role(name, options):
            return role
        return None if self.is_spare(name) else self.own_role(name) or role_of(name)


@dataclass
class Columns:
    """The columns of each role that has any, and those that nothing explains."""

    roles: dict[str, list[str]]
    unused: list[str]

    def __getitem__(self, role: str) -> list[str]:
        return self.roles.get(role, [])

    def name(self, role: str) -> str:
        """The first column of a role, or "" if it has none."""
        return next(iter(self[role]), "")

    @property
    def outcome(self) -> str:
        """The column of the rewards or the costs."""
        return self.name("reward") or self.name("cost")


def _words(name: str) -> tuple[list[str], bool]:
    """The words of a name, less those that mean 'next', and whether there were any."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    name = re.sub(r"^(next|new)(?=state|obs)|'|(?<=t)(\+1|p1)$", " next ", name)
    words = re.findall(r"[^\W\d_]+|\d+", name)
    if words[:1] in (["sp"], ["ns"]):
        words[:1] = ["next", "s"]
    marks = [i for i, word in enumerate(words) if word in _NEXT]
    # In a dict of observations a key is the variable's own name, as is 'obs.next_piece' in Tetris.
    is_key = re.match(rf"state\.|({'|'.join(_STATE)})\.(next|new)\W*_?[a-z]", name)
    if not marks or is_key:
        return words, False
    return words[: marks[0]] + words[marks[0] + 1 :], True


def _key(name: str) -> str:
    """What a state column and its next-state column have in common."""
    words = _words(name)[0]
    return "".join(["state", *words[1:]] if words and words[0] in _STATE else words)


def stem(name: str) -> str:
    """The name of the vector that a column is a numbered part of, or else its own."""
    return re.sub(r"[._ ]?\[?\d+\]?$", "", name)


def letters(name: str) -> str:
    """A name's letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", name.lower())


def is_named_like_an_end(name: str) -> bool:
    """Whether a name suggests a flag for the ends or the starts of episodes."""
    return bool(re.fullmatch(_END_FLAG, letters(name.rpartition(".")[2])))


def _given_role(name: str, options: LogOptions | None) -> str | None:
    for role in _ROLES:
        given = getattr(options, role, None)
        if not name.isdigit() and name in (given if isinstance(given, tuple) else [given]):
            return role
    return None


def role_of(name: str, options: LogOptions | None = None) -> str | None:
    """The part that an option gives to a name, or else that the name suggests."""
    if role := _given_role(name, options):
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


def find_columns(frame: pd.DataFrame, naming: Naming, options: LogOptions) -> Columns:
    """Assign the columns by the options, the tool's `naming` and their names, in that order."""
    names = list(frame.columns)
    found = _given(names, options)
    claimed = {name for chosen in found.values() for name in chosen}
    claimed.update(select(options.ignore, names))
    free = [name for name in names if name not in claimed and not naming.is_spare(name)]

    following = {_key(name) for name in free if _words(name)[1]}
    suggested = {name: naming.role(name) for name in free}
    replaced = {"reward": options.cost, "probability": options.treatment_probability}
    for role in _ROLES:
        if found[role] or replaced.get(role) or role in ("next_state", *naming.unneeded):
            continue
        own = [name for name in free if naming.own_role(name) == role]
        if own or role == "state":
            found[role] = own
        else:
            found[role] = _best(role, [n for n in free if suggested[n] == role], following, frame)
    needed = {
        "state": found["state"] or following or "state" in suggested.values(),
        "action": found["action"],
        "reward": found["reward"] or found["cost"],
    }
    if lacking := [role for role in needed if not needed[role]]:
        raise _missing(lacking, names)

    # A next action or a next reward is no part of the next state.
    keys = {_key(name) for role in found if "state" not in role for name in found[role]}
    rest = [name for name in free if _key(name) not in keys]
    later = [name for name in rest if _words(name)[1]]
    present = [name for name in rest if name not in later]
    found["state"] = found["state"] or _state(present, later, names, found["action"][0])
    if not found["next_state"] and "next_state" not in naming.unneeded:
        found["next_state"] = _successors(found["state"], later, options)
        if not found["next_state"] and not options.state:
            _refuse_second_state([name for name in present if name not in found["state"]], options)

    roles = {role: chosen for role, chosen in found.items() if role not in naming.unneeded}
    used, counts = {name for chosen in roles.values() for name in chosen}, Counter(names)
    read = {*used, *select(tuple(dict(options.fill)), names), *naming.invalid}
    if twice := [name for name in names if name in read and counts[name] > 1]:
        raise InputError(f"two columns are called {twice[0]!r}. Rename one.")
    unused = [name for name in free if name not in used and counts[name] == 1]
    return Columns({role: chosen for role, chosen in roles.items() if chosen}, unused)


def _given(names: list[str], options: LogOptions) -> dict[str, list[str]]:
    """The columns that the options give to each role."""
    for role in ("action", "reward", "cost"):
        parts = [part.strip() for part in (getattr(options, role) or "").split(",")]
        if len(parts) > 1 and set(parts) <= set(names):
            raise InputError(
                f"{option(role, parts)} names a column for each stage, so the table is in wide "
                f"form. A log has a row for each decision. Reshape it as under {RECIPES}."
            )
    found = {role: select(getattr(options, role, None), names) for role in _ROLES}
    for role in _ROLES:
        if role not in (*_VECTORS, *_SEVERAL):
            _one(role, found[role])
    shared = set(_KNOWN_IN_ADVANCE)
    if options.layout in ("late-rewards", "arrivals"):  # A row's outcome precedes its state.
        shared |= {"reward", "cost"}
    for roles in (set(_ROLES) - {"state"}, set(_ROLES) - shared):
        counts = Counter(name for role in roles for name in found[role])
        if twice := sorted(name for name in counts if counts[name] > 1):
            raise InputError(f"the options give column {twice[0]!r} more than one part.")
    return found


def select(wanted: str | tuple[str, ...] | None, names: list[str]) -> list[str]:
    """The columns that an option means: by name, position or pattern, or the parts of a vector."""
    if not isinstance(wanted, str):
        # A name that has a comma in it was taken for a list.
        whole = [name for name in names if tuple(map(str.strip, name.split(","))) == wanted]
        return whole[:1] or [name for one in wanted or () for name in select(one, names)]
    if (wanted := normalize("NFC", wanted)) in names:
        return [wanted]
    if wanted.isdecimal() and int(wanted) < len(names):
        return [names[int(wanted)]]
    patterns = (wanted.lower(), f"{wanted.lower()}.*")
    if found := [name for name in names if any(fnmatchcase(name.lower(), p) for p in patterns)]:
        return _numbered(found)
    if len(found := [name for name in names if letters(name) == letters(wanted) != ""]) == 1:
        return found
    raise InputError(f"there is no column {wanted!r}. The columns are {listing(names)}.")


def _best(role: str, names: list[str], following: set[str], frame: pd.DataFrame) -> list[str]:
    """Of the columns whose names suggest a role, those that play it."""
    # A short name gives way to a long one: beside 'reward', 'r' is something else. And a 't' that
    # has a 'next_t' is a state variable, not the step.
    names = [name for name in names if len(stem(name)) > 2] or [
        name for name in names if role != "step" or _key(name) not in following
    ]
    if role not in _VECTORS:
        return _one(role, [name for name in names if "." not in name] or names)
    vectors: dict[str, list[str]] = {}
    for name in names:
        vectors.setdefault(stem(name), []).append(name)
    if role.endswith("legal"):  # One flag called 'mask' or 'valid' may mean anything.
        lone = [n for n in names if "act" not in n and names.count(n) == 1 and is_flag(frame[n])]
        vectors = {
            key: parts for key, parts in vectors.items() if parts[1:] or parts[0] not in lone
        }
    if not vectors:
        return []
    # Tools write a probability beside its logarithm, and either will do.
    chosen = min(vectors, key=len) if role == "probability" else _one(role, [*vectors])[0]
    return _numbered(vectors[chosen])


def _one(role: str, found: list[str]) -> list[str]:
    if len(set(found)) > 1:
        can_choose = role in LogOptions.model_fields
        remedy = f"Choose one with {option(role)}" if can_choose else f"Use {option('ignore')}"
        raise InputError(f"{listing(found)} could each be the {role} column. {remedy}.")
    return found


def _numbered(names: list[str]) -> list[str]:
    """Columns that differ only in a number, in its order. Others stay in the log's order."""
    if len({re.sub(r"\d+", "0", name) for name in names}) > 1 or re.match(r"state\.\D", names[0]):
        return names
    return sorted(names, key=lambda name: [int(digits) for digits in re.findall(r"\d+", name)])


def _state(present: list[str], later: list[str], names: list[str], action: str) -> list[str]:
    """The columns that are called a state, or else those that have a next-state column."""
    following = set(map(_key, later))
    called = [name for name in present if role_of(name) == "state"]
    paired = [name for name in present if _key(name) in following]
    if not called and not paired:
        raise _missing(["state"], names)
    if not called:
        return _numbered(paired)
    # Columns that are named like a state may be two things. That is so if their names are of two
    # kinds (state_0 and obs_0, or s and s2), or if they stand on both sides of the action.
    kinds = {(_words(name)[0][0], "." in name or name[-1].isdigit()) for name in called}
    apart = len({names.index(name) < names.index(action) for name in called}) > 1
    if set(paired) - set(called) or (set(called) != set(paired) and (len(kinds) > 1 or apart)):
        raise InputError(
            f"it is unclear which of {listing(list(dict.fromkeys(called + paired)))} make up the "
            f"state. {_name_them()}"
        )
    return _numbered(called)


def _successors(state: list[str], later: list[str], options: LogOptions) -> list[str]:
    """The next-state column of each state column, or none at all."""
    keys, by_key = list(map(_key, state)), {_key(name): name for name in later}
    strays = [name for name in later if _key(name) not in keys]
    # Beside a state that is called so, 'new_customer' is a covariate like any other.
    if options.state or role_of(state[0]) == "state":
        strays = [name for name in strays if role_of(name) == "next_state"]
    if strays and not (options.state and set(keys) <= set(by_key)):
        raise InputError(
            f"no column of the state matches {listing(strays)}. {_name_them()} "
            f"If they are no next state, pass {options.adding('ignore', *strays)}."
        )
    paired = [name for name in later if _key(name) in keys]
    if not paired:
        return []
    if lacking := [name for name in state if _key(name) not in by_key]:
        raise InputError(
            f"there is no next-state column for {listing(lacking)}. {_name_them()} To take the "
            f"next state from the following row, pass {options.adding('ignore', *paired)}."
        )
    if len(set(keys)) < len(keys) or len(paired) > len(keys):
        raise InputError(f"{listing(state + paired)} are too alike to pair. {_name_them()}")
    return [by_key[key] for key in keys]


def _refuse_second_state(others: list[str], options: LogOptions) -> None:
    if second := [name for name in others if set(_words(name)[0]) & set(_STATE[:-1])]:
        raise InputError(
            f"{listing(second)} may hold the state before or after the step. {_name_them()} "
            f"If not, pass {options.adding('ignore', *second)}."
        )


def _name_them() -> str:
    return f"Name the columns with {option('state')} and {option('next_state')}."


def _missing(roles: list[str], names: list[str]) -> InputError:
    remedy = f"Give names, or positions from 0, with {', '.join(map(option, roles))}"
    if "reward" in roles:
        remedy += f", or with {option('cost')} if less is better"
    if "action" in roles and any(re.fullmatch(f"({_ACTION})2", letters(n)) for n in names):
        remedy += f". If each stage has its own, the table is in wide form: see {RECIPES}"
    return InputError(f"there is no {' or '.join(roles)} column among {listing(names)}. {remedy}.")

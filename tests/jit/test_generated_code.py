"""Random plug-in code gives Python's result when compiled, or is refused at the right line."""

import math
import random
import re
import runpy
import sys

import pytest

import lspibench as lb
from lspibench.jit import kernel

# Each form has places for whole numbers {i}, floats {f}, either {n}, and truth values {b}.
FORMS = {
    "i": [
        *(f"{{i}} {sign} {{i}}" for sign in ("+", "-", "*", "//", "%", "&", "|", "^")),
        *("{i} << {count}", "{i} >> {count}", "{i} ** {count}", "pow({i}, {count})"),
        *("{i} * 3037000500", "-3 * {i}", "{i} - -{i}"),
        *("-{i}", "~{i}", "abs({i})", "min({i}, {i})", "max({i}, {i}, {i})", "{b} + {b}", "-{b}"),
        *("int({n})", "round({n})", "math.floor({n})", "math.ceil({n})", "math.trunc({n})"),
        *("divmod({i}, {i})[0]", "sum(({i}, {i}, {i}))", "{i} if {b} else {i}", "{b} * {i}"),
        *("({i} * {i} + {i}) & 0xFFFFFFFF", "({i} * {i} ^ {i}) % 4096", "({i} * {i} >> 7) & 255"),
        *("(3, 1, 4)[j]", "int(TABLE[{i}])", "math.gcd({i}, {i})", "hash(({i}, {i}))"),
    ],
    "f": [
        *(f"{{f}} {sign} {{n}}" for sign in ("+", "-", "*", "/", "//", "%")),
        *("{i} / {f}", "{i} % {f}", "-{f}", "abs({f})", "float({n})", "math.sqrt({n})"),
        *("min({f}, {f})", "max({f}, {f}, {f})", "max(({f}, {f}))", "divmod({f}, {f})[1]"),
        *("round({f}, {digits})", "{f} if {b} else {f}", "{f} or {f}", "{b} * {f}"),
        *("math.log({n}, {n})", "math.log2({n})", "math.copysign({f}, {f})", "{f} ** {f}"),
        "float(np.clip({f}, {f}, {f}))",
    ],
    "b": [
        *(f"{{n}} {sign} {{n}}" for sign in ("<", "<=", "==", "!=", ">", ">=")),
        *("not {n}", "bool({n})", "{b} and {b}", "{b} ^ {b}", "math.isnan({f})", "{f} < {f} < {f}"),
    ],
    # These may differ in the last digits, so nothing is computed from them.
    "rough": [
        *(f"math.{name}({{n}})" for name in ("sin", "cos", "asin", "acos", "atan", "exp", "log")),
        *(f"math.{name}({{n}})" for name in ("sinh", "tanh", "atanh", "log1p", "expm1", "gamma")),
        *("{i} / {i}", "{f} ** {count}", "2 ** -{count}", "pow(2, -{count})", "math.pow({f}, {f})"),
    ],
}
INTEGERS = [
    0,
    1,
    -1,
    2,
    -3,
    7,
    63,
    64,
    1000,
    2**31,
    3037000500,
    -(2**32),
    2**53 + 1,
    2**63 - 1,
    -(2**63),
]
FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -7.5, 0.15, 2.675, 1250.0, 2.0**53, 1e19, -1e200, 1e-200]
FLOATS += [math.inf, -math.inf, math.nan]


def generated(rng, last_forms, longest):
    """A function with a short program in each branch, one operation to a line."""
    lines = ["import math", "import numpy as np", "TABLE = np.array([5, -9, 2, 6])"]
    lines.append("def program(branch, i, j, count, x, y):")
    for branch, last in enumerate(last_forms):
        names = {"i": ["i", "j", "3"], "f": ["x", "y", "0.5"], "b": ["(x < y)", "(i < j)"]}
        names |= {"count": ["count", "count", "2"], "digits": ["1", "2", "-2", "count % 3"]}
        lines.append(f"    if branch == {branch}:")
        earlier = [
            (kind, rng.choice(FORMS[kind])) for kind in rng.choices("ifb", k=rng.randrange(longest))
        ]
        for position, (kind, form) in enumerate([*earlier, last]):
            names["n"] = names["i"] + names["f"]
            text = re.sub(r"{(\w+)}", lambda place, names=names: rng.choice(names[place[1]]), form)
            name = f"v{branch}_{position}"
            lines.append(f"        {name} = {text}")
            names.setdefault(kind, []).extend([name] * 3)
        lines.append(
            f"        return {name}, 0.0" if kind == "i" else f"        return 0, {name} * 1.0"
        )
    return "\n".join([*lines, "    return 0, 0.0"])


def in_python(program, args):
    """The result or None, the line that raised, and the lines at which a refusal is fair."""
    fair, last = set(), 0

    def trace(frame, event, value):
        nonlocal last
        if frame.f_code is not program.__code__:
            return None
        made = [x for name, x in frame.f_locals.items() if name.startswith("v")]
        whole = [x for x in (*made, *args) if isinstance(x, int)]
        negative_power = args[3] < 0 and any(isinstance(x, float) for x in made)
        unreal = any(isinstance(x, complex) for x in made)
        if negative_power or unreal or any(abs(x) >= 2**53 for x in whole):
            fair.update((last, frame.f_lineno))
        last = frame.f_lineno
        return trace

    debugger = sys.gettrace()
    sys.settrace(trace)
    try:
        return program(*args), None, fair
    except (ArithmeticError, ValueError, IndexError, TypeError) as error:
        return None, error.__traceback__.tb_next.tb_lineno, fair
    finally:
        sys.settrace(debugger)


@pytest.mark.parametrize("seed", range(8))
def test_compiled_code_equals_python_or_is_refused(seed, full, tmp_path):
    rng = random.Random(seed)
    # Between them, the seeds end a program with every form.
    forms = [(kind, form) for kind in FORMS for form in FORMS[kind]][seed::8]
    for attempt in range(20 if full else 1):
        path = tmp_path / f"generated_{attempt}.py"
        path.write_text(source := generated(rng, forms, 4 if full else 2))
        program = runpy.run_path(str(path))["program"]
        compiled, agreed = kernel(program), 0
        for branch, (kind, _) in list(enumerate(forms)) * 100:
            whole = rng.choices(INTEGERS[: rng.choice((6, None))], k=2)
            count = rng.choice((-2, 0, 1, 2, 5, 62, 63, 64, 70))
            args = branch, *whole, count, *rng.choices(FLOATS, k=2)
            expected, raised, fair = in_python(program, args)
            try:
                got, refused = compiled(*args), None
            except lb.InputError as error:
                got, refused = str(error), int(re.match(rf"{path.name}, line (\d+)", str(error))[1])
            story = f"{source}\n{args}: {expected} in Python, and compiled {got}"
            if refused:
                assert refused == raised or refused in fair, story
            else:
                assert expected is not None, story
                tolerance = (
                    {"rel": 1e-13, "abs": 1e-14} if kind == "rough" else {"rel": 0, "abs": 0}
                )
                assert got[0] == expected[0], story
                assert got[1] == pytest.approx(expected[1], nan_ok=True, **tolerance), story
                agreed += 1
        assert agreed > 20 * len(forms)

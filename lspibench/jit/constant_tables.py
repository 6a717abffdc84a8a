"""Loading the constants of vector code from a table that holds each as a whole vector.

LLVM keeps one number for such a constant, and broadcasts it by an instruction of its own whenever
the registers have no room for it. On AVX2 a whole vector in memory can be an operand instead.
AVX-512 broadcasts an operand for free, so its wider vectors are left alone.

Without this pass, the substeps of an integrator take about 8% longer on AVX2.
"""

import re

_VECTOR = "<4 x double>"
_USER = re.compile(rf"= f(add|sub|mul|div) {_VECTOR}|@llvm\.fma\.v4f64")
# Before LLVM 20, a constant lists its four numbers.
_CONSTANT = re.compile(r"splat \(double [^)]+\)|<double [^>]+>")
# A constant that has been loaded is reused for this many instructions. After that it is loaded
# again, so that it does not hold on to a register.
_KEPT = 16


def with_table(lines: list[str], name: str) -> tuple[list[str], str]:
    """The instructions of a run, each after the loads that it needs, and the table's definition."""
    rows: dict[str, int] = {}
    latest: dict[str, int] = {}  # The position at which each constant was last loaded.
    result = []
    for position, line in enumerate(lines):
        loads = ""
        for constant in dict.fromkeys(_CONSTANT.findall(line) if _USER.search(line) else ()):
            row = rows.setdefault(constant, len(rows))
            if constant not in latest or position - latest[constant] > _KEPT:
                latest[constant] = position
                loads += _load(f"%{name}.{row}.{position}", f"%{name}", row)
            line = line.replace(constant, f"%{name}.{row}.{latest[constant]}")
        result.append(loads + line)
    if not rows:
        return lines, ""
    kind, items = f"[{len(rows)} x {_VECTOR}]", ", ".join(f"{_VECTOR} {row}" for row in rows)
    # The address passes through empty assembly, so that LLVM cannot put the constants back.
    address = f"{_VECTOR}* bitcast ({kind}* @{name} to {_VECTOR}*)"
    result[0] = f'  %{name} = call {_VECTOR}* asm sideeffect "", "=r,0"({address})\n{result[0]}'
    return result, f"@{name} = internal constant {kind} [{items}], align 64\n"


def _load(value: str, table: str, row: int) -> str:
    return (
        f"  {value}.at = getelementptr {_VECTOR}, {_VECTOR}* {table}, i64 {row}\n"
        f"  {value} = load {_VECTOR}, {_VECTOR}* {value}.at, align 32\n"
    )

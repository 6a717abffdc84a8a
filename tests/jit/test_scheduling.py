"""Putting vector code in another order must change no result."""

import random
import re

import llvmlite.binding as llvm
import numpy as np
import pytest

from lspibench.jit import kernel, packs, scheduling

SIZE = 40


def program(seed):
    """Random arithmetic on packs, with loads and stores that overlap in every way."""
    rng, lines = random.Random(seed), ["v0 = packs.load(x, 0)"]
    for n in range(1, 150):
        a, b, c = (f"v{rng.randrange(max(0, n - 12), n)}" for _ in range(3))
        place, other = (f"{rng.choice('xy')}, {rng.randrange(SIZE - 7)}" for _ in range(2))
        values = [
            f"packs.load({place})",
            f"packs.load({place}) - {a}",
            f"packs.fma({a}, 0.5, {b} * 0.25)",
            f"({a} - {b}) / packs.sqrt(packs.abs({c}) + 2.0)",
            f"packs.select_less({a}, {b}, {c}, -{a})",
        ]
        lines.append(f"v{n} = {rng.choice(values)}")
        if rng.random() < 0.2:
            lines.append(f"packs.store({other}, v{n})")
    namespace = {"packs": packs}
    exec(compile("\n    ".join(["def run(x, y):", *lines]), __file__, "exec"), namespace)
    return namespace["run"]


@pytest.mark.parametrize("seed", range(3))
def test_random_programs_give_the_bits_of_plain_python(seed):
    run = program(seed)
    compiled = kernel(run)
    for shift in (0, 3, SIZE):  # The two arrays are the same, overlap, and lie apart.
        expected, got = np.tile(np.random.default_rng(seed).normal(size=2 * SIZE), (2, 1))
        run(expected[:SIZE], expected[shift:][:SIZE])
        compiled(got[:SIZE], got[shift:][:SIZE])
        assert np.isfinite(expected).all()
        np.testing.assert_array_equal(got, expected)


@pytest.mark.skipif(not llvm.get_host_cpu_features().get("avx2"), reason="reorders only AVX2")
def test_such_a_program_is_reordered():
    assert "#APP" in kernel(program(0)).assembly(np.zeros(SIZE), np.zeros(SIZE))  # A fence.


def chain(name, length=20):
    operands = ["%x", *(f"%{name}{n}" for n in range(length))]
    return [f"%{name}{n} = fmul <4 x double> {operands[n]}, %x" for n in range(length)]


def ordered(lines):
    text = "".join(f"  {line}\n" for line in ["%x = phi <4 x double> [ %y, %before ]", *lines])
    return scheduling.scheduled(f"block:\n{text}  ret void\n", "fence").splitlines()[1:]


def test_independent_chains_take_turns():
    lines = ordered(chain("a") + chain("b"))
    assert "".join(re.findall(r"%([ab])\d+ =", "".join(lines))) == "ab" * 20
    assert " phi " in lines[0]
    assert lines[-1] == "  ret void"


@pytest.mark.parametrize(
    "effect",
    [
        "store double 0.0, ptr %p",
        "call void @anything()",
        "%q = sdiv i64 1, %n",
        "%q = load volatile double, ptr %p",
        "%q = call <4 x double> @llvm.masked.load.v4f64.p0(ptr %p)",
    ],
)
def test_nothing_that_touches_memory_passes_an_effect(effect):
    first, second = "%early = load <4 x double>, ptr %r", "%late = load <4 x double>, ptr %r"
    uses = ["%u = fadd <4 x double> %a19, %early", "%v = fadd <4 x double> %x, %late"]
    text = "\n".join(ordered([*chain("a"), first, effect, second, *chain("b"), *uses]))
    before, after = text.split(effect)
    assert not re.search(r"%early\S* = load", after)
    assert not re.search(r"%late\S* = load", before)


def test_constants_far_apart_and_close_together_keep_their_values():
    def run(x):
        a = packs.load_part(x, 0, 4)
        for _ in range(20):
            a = packs.fma(a, 0.5, 0.5) * -1.25 + 1e-3
            a = (3.0 - a) / 3.0 - -0.0
        packs.store(x, 0, a * 7.0 + 0.5)

    expected, got = np.tile([0.0, -1.5, 1e10, 0.3], (2, 1))
    run(expected)
    kernel(run)(got)
    np.testing.assert_array_equal(got, expected)
    if llvm.get_host_cpu_features().get("avx2"):
        assert "constants0" in kernel(run).assembly(got)

"""Failures of a plug-in, which are noted where they happen and raised later.

A branch that raises would keep LLVM from vectorising the loop round it. So each function holds the
address of a pending exception, or 0, and goes on with a harmless value. It hands that address to
its caller, in the slot that Numba keeps for exceptions. The exception is raised at the end of a
lane loop or a kernel. It is also raised at each turn of a `while` loop, which a wrong value could
make endless, and of a long loop on numbers, whose turns then need not carry it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import callconv, cgutils

from ...plugins.origin import place

SOURCE = "__source__"  # The global of a plug-in's clone that holds its `Source`.
_NO_FAULT = cgutils.intp_t(0)
_handing_over: set[str] = set()  # The symbols of the functions that may return with a fault.


class Fault(Exception):
    """What a compiled plug-in raises: its `Source.tag`, an instruction's index, and the problem.

    It holds no line number, because a cached kernel outlives edits that only move lines.
    """


class Source(NamedTuple):
    """The code of a plug-in's function, and the fingerprint that names it."""

    tag: str
    code: CodeType

    def index_of(self, line: int) -> int:
        """The first instruction of a line."""
        lines = _lines(self.code)
        return lines.index(line) if line in lines else 0

    def place_of(self, index: int) -> str:
        return place(self.code.co_filename, _lines(self.code)[index])


def _lines(code: CodeType) -> list[int]:
    """The line of each instruction, followed by those of the inner functions."""
    lines = [line or code.co_firstlineno for line, *_ in code.co_positions()]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            lines += _lines(constant)
    return lines


class Faults:
    """The pending exception of the function that is being compiled.

    Parameters
    ----------
    locate : gives the tag and index of the current line. None if the function is not a plug-in's.
    at_once : raise without delay, because the caller would not look for a pending exception
    """

    def __init__(
        self, context: Any, builder: Any, locate: Callable[[], Any] | None, at_once: bool
    ) -> None:
        self.context, self.builder, self.locate, self.at_once = context, builder, locate, at_once
        self.keep_first = True
        with builder.goto_entry_block():
            self.pending = builder.alloca(cgutils.intp_t)
            builder.store(_NO_FAULT, self.pending)
        builder.faults = self
        expect_from(builder.function.name)

    def note(self, failed: Any, problem: str) -> None:
        """Note a problem at the plug-in's current line, if the LLVM value `failed` is true."""
        # This package's own code has no line to show.
        where = self.locate() if self.locate else ("", 0)
        python = self.context.get_python_api(self.builder)
        exception = python.serialize_object((Fault, (*where, problem), None))
        self.merge(self.builder.select(failed, exception.ptrtoint(cgutils.intp_t), _NO_FAULT))

    def merge(self, new: Any) -> None:
        """Keep the first fault, since later ones may only be its effects.

        LLVM cannot vectorise a loop that keeps the first, so such a loop keeps the largest.
        """
        builder = self.builder
        old = builder.load(self.pending)
        if self.keep_first:
            kept = builder.select(cgutils.is_not_null(builder, old), old, new)
        else:
            # If LLVM could see that `new` is mostly 0, it would put the maximum under a
            # condition, and then fail to recognise it.
            new = builder.xor(new, _hidden_zero(builder))
            kind = ir.FunctionType(old.type, [old.type, old.type])
            larger = builder.module.declare_intrinsic("llvm.smax", [old.type], kind)
            kept = builder.call(larger, [old, new])
        builder.store(kept, self.pending)
        if self.at_once:
            self.raise_pending()

    def hand_over(self) -> Any:
        """Write the pending exception where the caller looks for one."""
        slot = self.builder.function.args[1]
        exception = self.builder.inttoptr(self.builder.load(self.pending), slot.type.pointee)
        return self.builder.store(exception, slot)

    def raise_pending(self) -> None:
        builder = self.builder
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, builder.load(self.pending))):
            # Numba can drop reference counts only if it sees which blocks raise.
            mark = builder.module.add_metadata([cgutils.true_bit])
            self.hand_over().set_metadata("numba_exception_output", mark)
            builder.ret(callconv.RETCODE_USEREXC)

    def raise_now(self, problem: str) -> None:
        """Raise what is pending, or else the problem. Outside a plug-in, only the former."""
        self.raise_pending()
        if self.locate:
            self.note(cgutils.true_bit, problem)
            self.raise_pending()


def _hidden_zero(builder: Any) -> Any:
    """0, read from a variable whose value LLVM may not assume."""
    name = "lspibench_zero"
    if name not in builder.module.globals:
        variable = ir.GlobalVariable(builder.module, cgutils.intp_t, name)
        variable.linkage, variable.initializer = "common", cgutils.intp_t(None)
    with builder.goto_entry_block():
        zero = builder.load(builder.module.globals[name])
    zero.set_metadata("invariant.load", builder.module.add_metadata([]))
    return zero


def of(builder: Any) -> Faults | None:
    """The faults of the function that `builder` writes, if it reaches a plug-in."""
    return getattr(builder, "faults", None)


def expect_from(symbol: str) -> None:
    """Have the callers of a function look for the fault that it hands over."""
    _handing_over.add(symbol)


def may_fault(dispatcher: Any) -> bool:
    """Whether a function that has been compiled is a plug-in's or calls one."""
    results = dispatcher.overloads.values()
    return any(result.fndesc.mangled_name in _handing_over for result in results)


@contextmanager
def raised_after(builder: Any) -> Iterator[None]:
    """Let the loops that are written inside vectorise, and raise their faults after them."""
    if not (faults := of(builder)):
        yield
        return
    faults.raise_pending()
    faults.keep_first = False
    yield
    faults.keep_first = True
    faults.raise_pending()


class Convention(callconv.CPUCallConv):
    """Numba's way to call and return, with the pending exception passed along."""

    def call_function(self, builder: Any, callee: Any, *args: Any, **options: Any) -> Any:
        status, result = super().call_function(builder, callee, *args, **options)
        by_pointer = not isinstance(callee, ir.Function)  # As in `(f if x > 0 else g)(x)`.
        if (faults := of(builder)) and (by_pointer or callee.name in _handing_over):
            slot = status.code.args[1]
            faults.merge(builder.ptrtoint(builder.load(slot), cgutils.intp_t))
        return status, result

    def return_value(self, builder: Any, value: Any) -> None:
        if faults := of(builder):
            faults.hand_over()
        super().return_value(builder, value)

    def return_native_none(self, builder: Any) -> None:
        if faults := of(builder):
            faults.hand_over()
        super().return_native_none(builder)

    def return_status_propagate(self, builder: Any, status: Any) -> None:
        if faults := of(builder):
            faults.raise_now("a library function raised an error for the values given to it")
        super().return_status_propagate(builder, status)

    def return_user_exc(
        self, builder: Any, exc: Any, exc_args: Any = None, *rest: Any, **options: Any
    ) -> None:
        if faults := of(builder):
            name = (exc or RuntimeError).__name__
            faults.raise_now(f"{name}: {exc_args[0]}" if exc_args else name)
        super().return_user_exc(builder, exc, exc_args, *rest, **options)

    def return_dynamic_user_exc(self, builder: Any, exc: Any, *rest: Any, **options: Any) -> None:
        self.return_user_exc(builder, exc)  # A computed message would need the GIL.


def with_convention(context: Any) -> Any:
    """A copy of a target context that uses `Convention`. Numba has no setting for that."""
    copy = context.subtarget()
    copy.__class__ = type("Context", (type(context),), {"call_conv": property(Convention)})
    return copy

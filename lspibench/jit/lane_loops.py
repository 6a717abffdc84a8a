"""The compiled form of `primitives.each_lane`, the loop that runs one rollout in each lane.

A lane is one place in a vector register. The loop is written in one of three ways. If the body can
be vectorised, the lanes run in blocks of whole vectors. If the body has a long loop of its own,
`fission` splits it there, and the lanes take that loop's turns together. Otherwise they run one by
one, as scalar code.

Vector code computes both sides of a condition, which is a waste if a dear side is seldom taken. How
often it is taken shows only as the code runs. So such a body is written both ways, and the two
race. They give the same bits, so the winner affects nothing but the time.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from llvmlite import ir
from numba import intp, types
from numba.core import cgutils
from numba.core.cgutils import int32_t, intp_t
from numba.extending import intrinsic

from . import fission, x86
from .guards import faults
from .locations import Location, labelled, new_mark, wanted
from .loops import compiled_for, hint_loop, keep_blocks, shape_of

# Each operation of a step waits for the one before, so several vectors run side by side to keep
# the processor busy.
_INTERLEAVED = 4
# Once only this many lanes are still inside a long loop, scalar code finishes them sooner than
# vector code.
_FEW = 2
# The way that lost a race is tried again on _TRIAL lanes, once the winner has run _PATIENCE times
# as long as that will take.
_TRIAL, _PATIENCE = 256, 32
_LEFT, _SCALAR, _ON_TRIAL, _LENGTH, _START, _COST, _RACE = range(7)  # The numbers of a race.


@intrinsic
def each_lane(typing_context: Any, body: Any, count: Any, args: Any) -> Any:
    # An unsigned index never counts from the end, so LLVM can see that its addresses are regular.
    call = typing_context.resolve_function_type(body, (types.uintp, *args), {})
    shape = shape_of(body, call)

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = zip(cgutils.unpack_tuple(builder, values[2]), args, call.args[1:], strict=True)
        rest = [context.cast(builder, *each) for each in given]
        loop = _LaneLoop(context, builder, body, call, values[1], rest)
        if shape.long_loops and (parts := fission.split(compiled_for(body, call), loop.most)):
            loop.in_turns(parts)
        elif shape.vectorises and shape.is_uneven and loop.may_race:
            return loop.either_way()
        elif shape.vectorises:
            loop.in_blocks()
        else:
            loop.one_by_one()
        return cgutils.false_bit

    return types.boolean(body, intp, args), codegen


@dataclass
class _LaneLoop:
    """Writes a loop that calls `body(lane, *rest)` for `count` lanes. `call` is its signature."""

    context: Any
    builder: Any
    body: Any
    call: Any
    count: Any
    rest: list[Any]
    mark: Location = field(default_factory=new_mark)

    @property
    def width(self) -> int:
        return x86.vector_width(self.context)

    @property
    def most(self) -> int:
        """The most lanes that run side by side."""
        return _INTERLEAVED * self.width

    @property
    def may_race(self) -> bool:
        """Other processors may forbid reading the clock. Obstacles are sought in vector code."""
        return x86.has_avx2(self.context.codegen()) and not wanted.get()

    def one_by_one(self, *hints: tuple[Any, ...]) -> None:
        with cgutils.for_range(self.builder, self.count) as loop:
            self._call_body(loop.index)
            latch = self.builder.block
        if hints:
            hint_loop([latch], *hints)
        self._raise_faults()

    def either_way(self) -> Any:
        """In blocks or one by one, whichever was lately the quicker. True if that may change."""
        builder = self.builder
        with builder.goto_entry_block():
            race = builder.alloca(intp_t, _RACE)
            cgutils.memset(builder, race, intp_t(8 * _RACE), 0)
        left, scalar = (builder.gep(race, [intp_t(n)]) for n in (_LEFT, _SCALAR))
        with builder.if_else(cgutils.is_not_null(builder, builder.load(scalar))) as (then, other):
            with then:
                self.one_by_one(("vectorize.width", int32_t(1)), ("unroll.disable",))
            with other:
                self.in_blocks()
        builder.store(builder.sub(builder.load(left), self.count), left)
        is_over = builder.icmp_signed("<=", builder.load(left), intp_t(0))
        with cgutils.if_unlikely(builder, is_over):
            kind = ir.FunctionType(intp_t, [])
            clock = cgutils.get_or_insert_function(builder.module, kind, "llvm.readcyclecounter")
            args, signature = (
                [race, builder.call(clock, [])],
                types.void(types.CPointer(intp), intp),
            )
            self.context.compile_internal(builder, _judge, signature, args)
        return is_over

    def in_blocks(self) -> None:
        """As many lanes as can be at a time, and then the rest in single vectors."""
        builder, done = self.builder, intp_t(0)
        rounded_up = builder.add(self.count, intp_t(self.width - 1))
        for lanes in (self.most, self.width):
            # A constant trip count shows LLVM that rows never overlap. Without that proof it
            # ignores the interleave hint.
            stop = builder.and_(rounded_up, intp_t(-lanes))  # A multiple of `lanes`.
            with (
                faults.raised_after(builder),
                cgutils.for_range_slice(builder, done, stop, intp_t(lanes)) as (base, _),
                cgutils.for_range(builder, intp_t(lanes)) as loop,
            ):
                self._call_body(builder.add(base, loop.index, flags=["nuw", "nsw"]))
                latch = builder.block
            vectors = lanes // self.width
            hint_loop([latch], ("interleave.count", int32_t(vectors)), ("unroll.disable",))
            done = stop

    def in_turns(self, parts: fission.Parts) -> None:
        """Lanes come to a long loop one by one, and take its turns side by side."""
        builder, most = self.builder, intp_t(self.most)
        self.context.add_linking_libs([parts.library])
        with builder.goto_entry_block():
            table = builder.alloca(intp_t, parts.rows * self.most)
            table.align = 64
            # Spare lanes stay finished, and compute with zeros rather than with slow subnormals.
            cgutils.memset(builder, table, intp_t(8 * parts.rows * self.most), fission.FINISHED)
        with cgutils.for_range_slice(builder, intp_t(0), self.count, most) as (base, _):
            left = builder.sub(self.count, base)
            lanes = builder.select(builder.icmp_signed("<", left, most), left, most)
            with cgutils.for_range(builder, lanes) as loop:
                builder.store(intp_t(fission.NEW), builder.gep(table, [loop.index]))
            waiting = cgutils.alloca_once_value(builder, lanes)
            with _while_above(builder, waiting, 0):
                builder.store(self._resume(parts.resume, table, base, lanes), waiting)
                for stride in parts.strides:
                    going = cgutils.alloca_once_value(builder, builder.load(waiting))
                    with _while_above(builder, going, _FEW):
                        builder.store(self._stride(stride, table, base), going)
        self._raise_faults()

    def _resume(self, symbol: str, table: Any, base: Any, lanes: Any) -> Any:
        """Resume each lane that has not finished, and count those that stop at a loop."""
        builder, convention = self.builder, self.context.call_conv
        if faults.of(builder):
            faults.expect_from(symbol)
        waiting = cgutils.alloca_once_value(builder, intp_t(0))
        with cgutils.for_range(builder, lanes) as loop:
            column = builder.gep(table, [loop.index])
            with builder.if_then(self._is_unfinished(column)), labelled(builder, self.mark):
                args = builder.add(base, loop.index), *self.rest, column
                status, _ = convention.call_function(
                    builder, self._declare(symbol), types.none, self._part_types, args
                )
                with cgutils.if_unlikely(builder, status.is_error):
                    convention.return_status_propagate(builder, status)
                _add_to(builder, waiting, self._is_unfinished(column))
            latch = builder.block
        hint_loop([latch], ("unroll.disable",))
        return builder.load(waiting)

    def _stride(self, symbol: str, table: Any, base: Any) -> Any:
        """Take a stride in every lane that can, and count those."""
        builder, function = self.builder, self._declare(symbol)
        packer = self.context.get_arg_packer(self._part_types)
        no_results = [argument.type(None) for argument in function.args[:2]]
        going, before = cgutils.alloca_once_value(builder, intp_t(0)), builder.block
        with cgutils.for_range(builder, intp_t(self.most)) as loop:
            column = builder.gep(table, [loop.index], inbounds=True)
            args = packer.as_arguments(builder, (builder.add(base, loop.index), *self.rest, column))
            with labelled(builder, self.mark):
                _add_to(builder, going, builder.call(function, [*no_results, *args]))
            latch = builder.block
        keep_blocks([before])
        # LLVM's own estimate of the costs may keep it scalar.
        hint_loop([latch], ("vectorize.width", int32_t(self.width)), ("unroll.disable",))
        return builder.load(going)

    @property
    def _part_types(self) -> tuple[Any, ...]:
        return *self.call.args, types.CPointer(intp)

    def _declare(self, symbol: str) -> Any:
        kind = self.context.call_conv.get_function_type(types.none, self._part_types)
        return cgutils.get_or_insert_function(self.builder.module, kind, symbol)

    def _is_unfinished(self, column: Any) -> Any:
        return self.builder.icmp_signed("!=", self.builder.load(column), intp_t(fission.FINISHED))

    def _call_body(self, lane: Any) -> None:
        with labelled(self.builder, self.mark):
            self.context.get_function(self.body, self.call)(self.builder, (lane, *self.rest))

    def _raise_faults(self) -> None:
        if pending := faults.of(self.builder):
            pending.raise_pending()


def _judge(race: Any, now: int) -> None:
    """End a stretch of a race at the time `now`, and set the way and the length of the next."""
    cost = max((now - race[_START]) // max(race[_LENGTH] - race[_LEFT], 1), 1)
    if race[_LENGTH] == 0:
        length = _TRIAL
    elif not race[_ON_TRIAL]:
        race[_SCALAR], race[_ON_TRIAL], race[_COST], length = 1 - race[_SCALAR], 1, cost, _TRIAL
    elif cost < race[_COST]:
        # A new winner gets only a short stretch, since an interruption may have slowed the other.
        race[_ON_TRIAL], length = 0, 4 * _TRIAL
    else:
        race[_SCALAR], race[_ON_TRIAL] = 1 - race[_SCALAR], 0
        length = _TRIAL * _PATIENCE * min(cost // race[_COST], _PATIENCE)
    race[_LEFT], race[_LENGTH], race[_START] = length, length, now


def _add_to(builder: Any, total: Any, amount: Any) -> None:
    builder.store(builder.add(builder.load(total), builder.zext(amount, intp_t)), total)


@contextmanager
def _while_above(builder: Any, variable: Any, bound: int) -> Iterator[None]:
    test, body, end = (builder.append_basic_block(name) for name in ("test", "body", "end"))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(builder.icmp_signed(">", builder.load(variable), intp_t(bound)), body, end)
    builder.position_at_end(body)
    yield
    builder.branch(test)
    builder.position_at_end(end)

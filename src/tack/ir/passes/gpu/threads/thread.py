"""One thread's code under construction: where the thread is, and copies of the loop's body."""

import functools
from collections.abc import Sequence

from tack.ir import nodes as ir
from tack.ir.builder import Builder
from tack.ir.passes.rewriter import Copier
from tack.ir.types import ScalarType, i32, i64, u32, u64


class Thread:
    def __init__(self, loop: ir.Parallel) -> None:
        self.loop, self.builder = loop, Builder()
        self.builder.span = loop.span
        self.number = ir.Index(i64, "thread")
        self.total = self.builder.product(loop.counts)  # Of the loop's iterations.

    def group(self) -> ir.Value:
        return self.builder.with_number("shr", self.number, ir.WORKGROUP_SIZE.bit_length() - 1)

    def member(self) -> ir.Value:
        """Its position in the workgroup."""
        builder = self.builder
        return builder.cast(builder.emit(ir.Intrinsic("thread_id", i32, (), builder.span)), i64)

    def run(self, indices: Sequence[ir.Value]) -> None:
        Iteration(self, indices).statements(self.loop.body)

    def run_at(self, position: ir.Value) -> None:
        self.run(self.coordinates(position, self.loop.counts))

    def coordinates(self, position: ir.Value, counts: Sequence[ir.Value]) -> list[ir.Value]:
        """GPUs emulate 64-bit division, at several times the cost of 32-bit."""
        if len(counts) == 1:
            return [position]
        builder = self.builder
        results = [builder.declare("index", ir.const(i64, 0)) for _ in counts]
        bits = functools.reduce(functools.partial(builder.op, "or"), counts[1:], position)
        is_narrow = builder.with_number("le", builder.cast(bits, u64), u32.highest)
        for arm, type in ((builder.when(is_narrow), u32), (builder.otherwise(), u64)):
            with arm:
                for pair in zip(results, divided(builder, position, counts, type), strict=True):
                    builder.assign(*pair)
        return [builder.read(local) for local in results]

    def are_within(self, indices: Sequence[ir.Value], counts: Sequence[ir.Value]) -> ir.Value:
        builder = self.builder
        tests = [
            builder.op("lt", builder.cast(index, u64), builder.cast(count, u64))
            for index, count in zip(indices, counts, strict=True)
        ]
        return functools.reduce(functools.partial(builder.op, "and"), tests)


def divided(
    builder: Builder, position: ir.Value, counts: Sequence[ir.Value], type: ScalarType
) -> list[ir.Value]:
    """The coordinates of a position in a grid that is not empty, computed in `type`."""
    rest, found = position, []
    for count in counts[:0:-1]:
        dividend, divisor = builder.cast(rest, type), builder.cast(count, type)
        rest = builder.op("quot", dividend, divisor)
        found.append(builder.op("sub", dividend, builder.op("mul", rest, divisor)))
    return [builder.cast(each, i64) for each in (rest, *found[::-1])]


class Iteration(Copier):
    """Copies statements of the loop into a thread's code, for the iteration at `indices`."""

    def __init__(self, thread: Thread, indices: Sequence[ir.Value]) -> None:
        super().__init__()
        self.builder = thread.builder
        self.values.update(zip(thread.loop.indices, indices, strict=True))

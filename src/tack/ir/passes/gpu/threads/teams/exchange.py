"""Arrays in shared memory, through which the threads of a workgroup hand each other values."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from tack.ir import nodes as ir
from tack.ir.builder import Builder
from tack.ir.passes.gpu.rows.plans import stored_as
from tack.ir.types import ScalarType, boolean


class SharedArray(NamedTuple):
    builder: Builder
    buffer: ir.Buffer
    type: ScalarType  # Of its values, which may be narrower than the buffer's elements.

    def load(self, index: ir.Value) -> ir.Value:
        return _restored(self.builder, self.builder.load(self.buffer, index), self.type)

    def store(self, index: ir.Value, value: ir.Value) -> None:
        self.builder.store(self.buffer, index, self.builder.cast(value, self.buffer.element))


def _restored(builder: Builder, word: ir.Value, type: ScalarType) -> ir.Value:
    return builder.is_nonzero(word) if type is boolean else builder.cast(word, type)


class Exchange:
    def __init__(self, builder: Builder, *, has_subgroups: bool) -> None:
        self.builder, self._has_subgroups = builder, has_subgroups
        self._buffers: dict[tuple[ScalarType, int, int], ir.Buffer] = {}
        self._in_use: Counter[tuple[ScalarType, int]] = Counter()

    def array(self, type: ScalarType, size: int) -> SharedArray:
        kind = stored_as(type), size
        self._in_use[kind] += 1
        new = ir.Buffer(kind[0], "exchange", ir.Space.SHARED, size=size)
        buffer = self._buffers.setdefault((*kind, self._in_use[kind]), new)
        return SharedArray(self.builder, buffer, type)

    def start_over(self) -> None:
        """Later arrays may reuse the memory of earlier ones. A barrier has to come between."""
        self._in_use.clear()

    @contextmanager
    def from_upper_half(
        self, member: ir.Value, half: ir.Value, locals: Sequence[ir.Local]
    ) -> Iterator[list[ir.Value]]:
        """Gives the first `half` threads of a subgroup what the next `half` have in these locals.

        The subgroup's other threads may run the block too, on values that mean nothing.
        """
        builder = self.builder
        position = builder.with_number("and", member, ir.SUBGROUP_SIZE - 1)
        partner = builder.op("xor", position, half)
        if self._has_subgroups:
            yield [self._shuffled(builder.read(local), partner) for local in locals]
            return
        arrays = [self.array(local.type, ir.WORKGROUP_SIZE) for local in locals]
        with builder.when(builder.op("lt", partner, half)):
            for local, array in zip(locals, arrays, strict=True):
                array.store(member, builder.read(local))
        self.barrier()
        with builder.when(builder.op("lt", position, half)):
            yield [array.load(builder.op("add", member, half)) for array in arrays]

    def _shuffled(self, value: ir.Value, partner: ir.Value) -> ir.Value:
        builder = self.builder
        word = builder.cast(value, stored_as(value.type))
        shuffled = builder.emit(ir.Intrinsic("shuffle", word.type, (word, partner), builder.span))
        return _restored(builder, shuffled, value.type)

    def barrier(self) -> None:
        self.builder.emit(ir.Barrier(self.builder.span))

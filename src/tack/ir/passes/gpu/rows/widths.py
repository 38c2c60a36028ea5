"""Guess how long a call's rows are, from its scalars. A wrong guess costs only time."""

import functools
from collections.abc import Sequence

from tack.ir import nodes as ir
from tack.ir.builder import Builder
from tack.ir.passes.expand import extremum
from tack.ir.types import boolean, i64

# What the native call path can compute.
_HOST_OPERATIONS = {"add", "sub", "mul", "neg", "quot", "shl", "shr", "cast", "select"}
_HOST_OPERATIONS |= {"and", "or", "xor", "not", "eq", "ne", "lt", "le"}


def estimate_width(builder: Builder, launch: ir.Launch, loops: Sequence[ir.For]) -> ir.Value | None:
    """The count of the shortest of these loops, or None if one depends on data."""
    host = _Host(builder, launch)
    counts = [count for loop in loops if (count := host.estimate(loop.count))]
    if len(counts) < len(loops):
        return None
    least = functools.partial(extremum, builder, "min")
    return functools.reduce(least, [builder.cast(count, i64) for count in counts])


class _Host:
    def __init__(self, builder: Builder, launch: ir.Launch) -> None:
        self._builder = builder
        self._known: dict[ir.Value, ir.Value | None] = {}
        for node in launch.setup:
            if isinstance(node, ir.Op):
                self._known[node] = node if self._is_plain(node) and self._has_all(node) else None
        # Where the count moves with the row, as in a triangle, that of the middle row stands in.
        for index, count in zip(launch.loop.indices, launch.loop.counts, strict=True):
            self._known[index] = builder.with_number("shr", count, 1)

    def estimate(self, value: ir.Value) -> ir.Value | None:
        if isinstance(value, (ir.Const, ir.Param)):
            return value
        if value not in self._known:
            self._known[value] = self._computed(value) if isinstance(value, ir.Op) else None
        return self._known[value]

    def _computed(self, node: ir.Op) -> ir.Value | None:
        if self._is_plain(node) and self._has_all(node):
            operands = filter(None, map(self.estimate, node.operands))
            return self._builder.op(node.op, *operands, type=node.type)
        # A failed check, or a branch, may have made the count 0.
        is_optional = node.op == "select" and node.operands[2] is ir.const(node.type, 0)
        return self.estimate(node.operands[1]) if is_optional else None

    def _has_all(self, node: ir.Op) -> bool:
        return all(map(self.estimate, node.operands))

    @staticmethod
    def _is_plain(node: ir.Op) -> bool:
        types = [node.type, *(operand.type for operand in node.operands)]
        return node.op in _HOST_OPERATIONS and all(t.is_signed or t is boolean for t in types)

"""A local array starts as zeros, in each iteration that has one."""

from collections.abc import Mapping
from dataclasses import replace

from tack.ir import nodes as ir
from tack.ir.builder import Builder
from tack.ir.passes.rewriter import edited
from tack.ir.types import i64


def clear(builder: Builder, buffer: ir.Buffer) -> ir.Store:
    size, zero = ir.const(i64, buffer.size), ir.const(buffer.element, 0)
    with builder.count(size) as k:
        place = builder.subscript((k,), (size,), (ir.const(i64, 1),))
        return builder.emit(ir.Store(buffer, place, zero, builder.span))


def cleared_in_loops(body: ir.Body, early: Mapping[ir.Buffer, ir.Store]) -> ir.Body:
    """An `early` array is made before the parallel loops, so each that fills it must clear it."""
    moved: set[ir.Statement] = set()

    def with_clearing(node: ir.Statement) -> ir.Statement:
        if not isinstance(node, ir.Parallel):
            return node
        builder = Builder()
        stored = [each.buffer for each in ir.walk(node.body) if isinstance(each, ir.Store)]
        for buffer in filter(early.__contains__, dict.fromkeys(stored)):
            builder.span = early[buffer].span
            clear(builder, buffer)
            moved.add(early[buffer])
        return replace(node, body=(*builder.scope.body, *node.body))

    if not early:
        return body
    return edited(tuple(map(with_clearing, body)), lambda node: node not in moved)

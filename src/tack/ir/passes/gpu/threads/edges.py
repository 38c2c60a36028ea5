"""Tests of position, such as `0 < x < n - 1`, on which neighbours nearly always agree.

A thread whose iterations agree takes one plain branch. Under masks, they could share no load.
"""

from collections.abc import Sequence

from tack.ir import nodes as ir
from tack.ir.analysis.dependencies import arithmetic_behind, changing_values
from tack.ir.operations import COMPARISONS
from tack.ir.passes.gpu.threads.thread import Iteration, Thread
from tack.ir.types import boolean

_SMOOTH_OPS = COMPARISONS | {"add", "sub", "mul", "fma", "div", "sqrt", "neg", "abs", "select"}


def shared_answers(
    thread: Thread, points: Sequence[Sequence[ir.Value]]
) -> tuple[dict[ir.Value, ir.Value], ir.Value]:
    """Each such test's answer at the first point, and whether all the other points agree."""
    builder, tests = thread.builder, _edge_tests(thread.loop)
    arithmetic = arithmetic_behind(tests, thread.loop.body)
    first, *others = iterations = [Iteration(thread, point) for point in points]
    for iteration in iterations:
        iteration.statements(arithmetic)
    agree: ir.Value = ir.const(boolean, True)
    for a, b in dict.fromkeys((first.new(t), other.new(t)) for t in tests for other in others):
        if a is not b:
            agree = builder.op("and", agree, builder.op("eq", a, b))
    return {test: first.new(test) for test in tests}, agree


def _edge_tests(loop: ir.Parallel) -> list[ir.Value]:
    """The conditions of the branches with accesses that follow smoothly from the indices."""
    rough = changing_values(loop) - set(loop.indices)
    for node in ir.walk(loop.body):
        if isinstance(node, ir.Op) and _is_smooth(node) and rough.isdisjoint(node.operands):
            rough.discard(node)
    branches = [node for node in ir.walk(loop.body) if isinstance(node, ir.If)]
    found = [node.condition for node in branches if ir.buffers_of((node,))]
    return [condition for condition in dict.fromkeys(found) if condition not in rough]


def _is_smooth(node: ir.Op) -> bool:
    """Remainders and bits are not: a chessboard's squares differ from all their neighbours."""
    if node.op == "cast":
        return node.type.bits >= 32
    return node.op in _SMOOTH_OPS or node.type is boolean

"""Let a loop use the shortcuts of its routines, for as long as their arguments allow.

Much of `exp` deals with results that overflow or are denormal, and on a GPU a branch around that
part costs as much as it saves. So a stretch of rounds takes the shortcut blindly, and only notes
whether it was allowed. If not, the locals get their values back, and the plain loop takes over from
the start of that stretch. It also runs the rounds that fill no stretch.
"""

import math
from dataclasses import replace

from tack.ir import nodes as ir
from tack.ir.analysis.loops import carried_locals
from tack.ir.analysis.size import size_of
from tack.ir.passes.gpu.threads.toolchain import Toolchain
from tack.ir.passes.rewriter import Copier, Rewriter
from tack.ir.types import UNSIGNED, boolean

_MOST_ROUNDS, _LEAST_ROUNDS = 16, 4  # In a stretch. Powers of two.
_MOST_IN_A_STRETCH = 640  # Statements.
# A stretch is wasted wherever a shortcut fails to apply, which must be a small part of the loop.
_LEAST_STRETCHES = 6


def take_shortcuts(body: ir.Body, toolchain: Toolchain, *, fast_math: bool) -> ir.Body:
    """Fast math has the vendor's own routines."""
    if fast_math or not toolchain.has_votes:
        return body
    loops = {node for node in ir.walk(body) if isinstance(node, ir.For) and _can_repeat(node)}
    stretches = {loop: rounds for loop in loops if (rounds := _stretch(loop))}
    return _Splitter(stretches).rewrite(body) if stretches else body


def _can_repeat(loop: ir.For) -> bool:
    """Whether it has shortcuts, and a wrong result from one can reach nothing but locals."""
    doubtful: set[object] = set()
    has_shortcut = False
    for node in loop.body:
        is_doubtful = not doubtful.isdisjoint(ir.operands_of(node))
        if isinstance(node, ir.Load) and not is_doubtful:
            continue
        if not isinstance(node, (ir.Op, ir.Call, ir.Read, ir.Declare, ir.Assign)):
            return False
        has_shortcut |= isinstance(node, ir.Call) and node.routine.shortcut is not None
        if is_doubtful or isinstance(node, (ir.Call, ir.Read)):
            doubtful.add(node)
    return has_shortcut and not loop.index.is_cold


def _stretch(loop: ir.For) -> int:
    """How many rounds one has, or 0 if the loop is too short or its body too long."""
    rounds, size = _MOST_ROUNDS, size_of(loop.body)
    count = loop.count.value if isinstance(loop.count, ir.Const) else math.inf
    while rounds * _LEAST_STRETCHES > count or rounds * size > _MOST_IN_A_STRETCH:
        if (rounds := rounds // 2) < _LEAST_ROUNDS:
            return 0
    return rounds


class _Splitter(Rewriter):
    def __init__(self, stretches: dict[ir.For, int]) -> None:
        super().__init__()
        self._stretches = stretches

    def statement(self, node: ir.Statement) -> None:
        if not (isinstance(node, ir.For) and node in self._stretches):
            return super().statement(node)
        builder, type, count = self.builder, node.index.type, self.new(node.count)
        done, end = builder.declare("done", ir.const(type, 0)), ir.Label("refused")
        shift = self._stretches[node].bit_length() - 1
        stretches = builder.with_number("shr", builder.cast(count, UNSIGNED[type.bits]), shift)
        is_short = builder.with_number("lt", stretches, _LEAST_STRETCHES)
        stretches = builder.op("select", is_short, ir.const(type, 0), builder.cast(stretches, type))
        with builder.inside() as block, builder.count(stretches, is_cold=True):
            self._run_stretch(node, done, end)
        builder.emit(ir.Block(end, block.body, node.span))
        start, index = builder.read(done), replace(node.index)
        left = builder.op("sub", count, start)
        with builder.inside() as scope:
            self.values[node.index] = builder.op("add", start, index)
            self.statements(node.body)
        builder.emit(replace(node, index=index, count=left, body=scope.body))

    def _run_stretch(self, loop: ir.For, done: ir.Local, end: ir.Label) -> None:
        builder, rounds, index = self.builder, self._stretches[loop], replace(loop.index)
        before = {local: builder.read(local) for local in carried_locals(loop)}
        start = builder.read(done)
        hasty = _Hasty(builder.declare("is_refused", ir.const(boolean, False)))
        hasty.builder, hasty.values = builder, dict(self.values)
        with builder.inside() as scope:
            hasty.values[loop.index] = builder.op("add", start, index)
            hasty.statements(loop.body)
        builder.emit(
            ir.For(index, ir.const(index.type, rounds), scope.body, loop.span, unroll=rounds)
        )
        # Threads that run in step must leave together, or they would all wait for both loops.
        vote = ir.Intrinsic("anywhere", boolean, (builder.read(hasty.is_refused),), loop.span)
        with builder.when(builder.emit(vote)):
            for local, value in before.items():
                builder.assign(local, value)
            builder.exit(end)
        builder.assign(done, builder.with_number("add", start, rounds))


class _Hasty(Copier):
    """Copies a round with the shortcuts, and notes if one of them did not apply."""

    def __init__(self, is_refused: ir.Local) -> None:
        super().__init__()
        self.is_refused = is_refused

    def statement(self, node: ir.Statement) -> None:
        if not (isinstance(node, ir.Call) and (shortcut := node.routine.shortcut)):
            return super().statement(node)
        builder, operands = self.builder, tuple(map(self.new, node.operands))
        self.values[node] = builder.emit(ir.Call(shortcut.quick, operands, node.span))
        applies = builder.emit(ir.Call(shortcut.applies, operands, node.span))
        fails = builder.with_number("eq", applies, 0)
        builder.assign(self.is_refused, builder.op("or", builder.read(self.is_refused), fails))

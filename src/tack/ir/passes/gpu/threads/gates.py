"""Put a thread's code behind its launch's gate."""

from dataclasses import replace

from tack.ir import nodes as ir
from tack.ir.analysis.workgroups import has_barrier
from tack.ir.passes.gpu.threads.thread import Thread
from tack.ir.passes.rewriter import Rewriter
from tack.ir.types import i64


def pass_gate(body: ir.Body, gate: ir.Gate | None) -> ir.Body:
    if gate is None:
        return body
    *setup, loop = body
    assert isinstance(loop, ir.Parallel)
    if gate.groups is None:
        return (*setup, replace(loop, body=(ir.If(gate.is_open, loop.body, (), loop.span),)))
    thread = Thread(loop)
    builder, make = thread.builder, thread.builder.op
    stride = builder.with_number("mul", gate.groups, ir.WORKGROUP_SIZE)
    with builder.inside() as scope, builder.when(gate.is_open):
        # Both the total and the stride are whole workgroups, so a workgroup's threads agree.
        left = builder.with_number("sub", make("sub", thread.total, thread.number), 1)
        rounds = make("quot", make("add", left, stride), stride)
        with builder.count(rounds, is_cold=True) as turn:
            _StandIn(thread, make("add", thread.number, make("mul", turn, stride))).run()
    threads = ir.Parallel((thread.number,), (stride,), scope.body, loop.span)
    return (*setup, *builder.scope.body, threads)


class _StandIn(Rewriter):
    """Does the work of the thread with that number, in a launch with fewer workgroups."""

    def __init__(self, thread: Thread, number: ir.Value) -> None:
        super().__init__()
        self.builder, self._body, self._number = thread.builder, thread.loop.body, number
        self.values[thread.loop.indices[0]] = number

    def run(self) -> None:
        self.statements(self._body)
        # The next round reuses the shared arrays.
        if has_barrier(self._body) and not self.builder.scope.has_ended:
            self.builder.emit(ir.Barrier(self.builder.span))

    def statement(self, node: ir.Statement) -> None:
        if isinstance(node, ir.Intrinsic) and node.op == "group_id":
            size = ir.const(i64, ir.WORKGROUP_SIZE)
            self.values[node] = self.builder.op("quot", self._number, size)
        else:
            super().statement(node)

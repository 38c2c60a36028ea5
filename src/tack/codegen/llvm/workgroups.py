"""A loop with workgroups: scalar code for each group, with lanes in the loops of its stretches."""

from tack.codegen.llvm.scalar import Globals, ScalarEmitter
from tack.codegen.llvm.simd import SimdEmitter
from tack.codegen.llvm.text import Code, Operand, constant, long
from tack.ir import nodes as ir
from tack.ir.passes.cpu.strategy import Strategy


class WorkgroupEmitter(ScalarEmitter):
    def __init__(self, code: Code, module: Globals, flags: str, strategy: Strategy) -> None:
        super().__init__(code, module, flags)
        assert strategy.groups is not None
        self._groups, self.ranges = strategy.groups, strategy.vectors.general.ranges

    def run_groups(self, begin: Operand, end: Operand) -> None:
        """Those whose first iteration lies in this range, so any cut between threads will do."""
        code, loop = self.code, self._groups.loop
        for buffer in self._groups.tallies:
            self.copies[buffer] = Operand("ptr", self.pointer(buffer))
        rounded_up = [
            code.binary("add", each, long(ir.WORKGROUP_SIZE - 1)) for each in (begin, end)
        ]
        first, stop = [code.binary("udiv", each, long(ir.WORKGROUP_SIZE)) for each in rounded_up]
        self.sweep(loop, first, stop)

    def statement(self, node: ir.Statement) -> None:
        if not isinstance(node, ir.For) or node.index not in self._groups.sweeps:
            super().statement(node)
            return
        code = self.code
        lanes = SimdEmitter(code, self.module, self.flags, self._groups.sweeps[node.index])
        lanes.values, lanes.pointers, lanes.copies = self.values, self.pointers, self.copies
        lanes.slots, lanes.combiners = dict(self.slots), self.combiners
        updates = (each for each in ir.walk(node.body) if isinstance(each, ir.Accumulate))
        reductions = dict.fromkeys(update.reduction for update in updates)
        for reduction in reductions:
            lanes.slots[reduction] = code.variable(constant(reduction.identity, lanes.lanes))
        rounds = ir.Parallel((node.index,), (node.count,), node.body, node.span)
        lanes.sweep(rounds, long(0), self.scalar(node.count))
        for reduction in reductions:
            joined = self.combine(reduction, self.total(reduction), lanes.total(reduction), 1)
            code.set(self.slots[reduction], joined)

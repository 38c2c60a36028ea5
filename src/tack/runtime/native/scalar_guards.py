"""The host's arithmetic as instructions. Wherever Python's would wrap or raise, the form fails."""

from collections.abc import Mapping, Sequence

from tack.ir import nodes as ir
from tack.ir.assumptions import Assumptions
from tack.ir.types import boolean
from tack.runtime.backend import Backend
from tack.runtime.native.argument_guards import Instructions, Unguardable
from tack.runtime.native.table import LARGEST, Op
from tack.runtime.plan import Step


class Arithmetic:
    def __init__(self, program: Instructions, scalar_cells: Mapping[int, int]) -> None:
        self._program, self._scalar_cells = program, scalar_cells
        self._cells: dict[ir.Value, int] = {}

    def launch_size(self, step: Step, backend: Backend) -> int:
        """Gives the cell with the count that the launcher takes."""
        program = self._program
        for node in step.operations:
            self._cell(node)
        limit = min(backend.max_iterations, LARGEST)
        total = self._cell(step.counts[0]) if step.counts else program.constant(1)
        program.emit(Op.RANGE, total, 0, limit)
        for count in step.counts[1:]:
            program.emit(Op.RANGE, self._cell(count), 0, limit)
            total = program.emit(Op.MUL, total, self._cell(count), 0, limit, outputs=1)
        if step.needs_whole_workgroups:
            program.emit(Op.AND, total, program.constant(ir.WORKGROUP_SIZE - 1), 0, 0, outputs=1)
        if step.groups is None:
            return total
        groups = self._cell(step.groups)
        if any(count.type is boolean for count in step.counts):  # The launch's condition may fail.
            return program.emit(Op.SELECT, total, groups, total, outputs=1)
        return groups

    def expect_the_same(self, assumptions: Assumptions, scalars: Sequence[int | float]) -> None:
        """Let only those calls pass that keep and break the assumptions which this one does."""
        program = self._program
        outcomes = assumptions.evaluate(scalars)
        for item, (is_enough, is_reached) in zip(assumptions.items, outcomes, strict=True):
            least = max(-LARGEST, min(item.least, LARGEST + 1))
            if is_enough:
                program.emit(Op.RANGE, self._cell(item.value), least, LARGEST)
                continue
            program.expect(self._cell(item.reached), is_reached)
            if is_reached:
                program.emit(Op.RANGE, self._cell(item.value), -LARGEST, least - 1)

    def _cell(self, value: ir.Value) -> int:
        if value not in self._cells:
            if value.type.is_float or (isinstance(value, ir.Const) and abs(value.value) > LARGEST):
                raise Unguardable
            if isinstance(value, ir.Const):
                self._cells[value] = self._program.constant(int(value.value))
            elif isinstance(value, ir.Param):
                self._cells[value] = self._scalar_cells[value.slot]
                if value.type.bits == 64:
                    self._program.emit(Op.RANGE, self._cells[value], -LARGEST, LARGEST)
            elif isinstance(value, ir.Op):
                self._cells[value] = self._operation(value)
            else:
                raise Unguardable
        return self._cells[value]

    def _operation(self, node: ir.Op) -> int:
        program, op, cells = self._program, node.op, [self._cell(v) for v in node.operands]
        bounds = max(node.type.lowest, -LARGEST), min(node.type.highest, LARGEST)
        if op == "cast":
            source = node.operands[0].type
            if not (node.type.holds(source.lowest) and node.type.holds(source.highest)):
                program.emit(Op.RANGE, cells[0], *bounds)
            return cells[0]
        if op == "select":
            return program.emit(Op.SELECT, *cells, outputs=1)
        if op == "neg":
            op, cells = "sub", [program.constant(0), *cells]
        elif op == "not":
            op, cells = "xor", [*cells, program.constant(1 if node.type is boolean else -1)]
        elif op in ("shl", "shr") and node.type.bits > 64:
            program.emit(Op.RANGE, cells[1], 0, 63)
        if op.upper() not in Op.__members__:
            raise Unguardable
        return program.emit(Op[op.upper()], cells[0], cells[1], *bounds, outputs=1)

"""Atomics for all the lanes that are on. Lanes take turns, since several may name one element."""

from collections.abc import Sequence
from functools import partial

from tack.codegen.llvm import instructions
from tack.codegen.llvm.access import VectorMemory
from tack.codegen.llvm.masked import MaskedEmitter
from tack.codegen.llvm.text import Operand, constant, long, type_name
from tack.ir import nodes as ir


class VectorAtomics:
    def __init__(self, emitter: MaskedEmitter, memory: VectorMemory) -> None:
        self._emitter, self._code, self._memory = emitter, emitter.code, memory

    def update(self, node: ir.Atomic) -> None:
        emitter = self._emitter
        if emitter.shape.is_aggregated(node):
            self._aggregate(node)
        elif (record := emitter.form.records.of.get(node)) is not None:
            if node is record.anchor:
                fields = [each for each in record.fields if isinstance(each, ir.Atomic)]
                self._accumulate(fields, self._memory.first_indices(record))
        elif node.buffer in emitter.copies:
            self._accumulate([node], emitter.vector(node.index))
        else:
            operands = [emitter.vector(operand) for operand in ir.operands_of(node)]
            update = partial(emitter.atomic, node)
            emitter.values[node] = emitter.by_lane(node.type, update, operands)

    def _aggregate(self, node: ir.Atomic) -> None:
        """All lanes name one element, so one update serves them."""
        emitter, code, lanes = self._emitter, self._code, self._emitter.lanes
        identity = constant(ir.identity(node.op, node.type), lanes)
        own = emitter.blend(emitter.vector(node.value), identity)
        index = emitter.scalar(node.index)
        if node not in emitter.shape.observed:
            total = emitter.fold(own, partial(instructions.combine, code, node.op, node.type))
            emitter.atomic(node, index, total)
            return
        sums, step = own, 1
        while step < lanes:
            shifted = code.shuffle(sums, [k - step if k >= step else lanes for k in range(lanes)])
            sums, step = code.binary("add", sums, shifted), step * 2
        old = emitter.atomic(node, index, code.lane(sums, long(lanes - 1)))
        before = code.binary("sub", sums, own)
        emitter.values[node] = code.binary("add", code.splat(old, lanes), before)

    def _accumulate(self, fields: Sequence[ir.Atomic], first: Operand) -> None:
        """Update neighbouring elements: in this thread's copy if it has one."""
        emitter, code, memory, node = self._emitter, self._code, self._memory, fields[0]
        copy, values = emitter.copies[node.buffer], [emitter.vector(each.value) for each in fields]

        def in_copy() -> None:
            targets = memory.targets(copy.name, node.buffer, first)
            for target, row in zip(targets, memory.rows(values), strict=True):
                old = emitter.load(row.type, target)
                emitter.store(target, instructions.combine(code, node.op, node.type, old, row))

        def in_place() -> None:
            indices, *slots = map(code.variable, [first, *values])
            with emitter.each_active_lane() as lane:
                start = emitter.address(node.buffer, code.get(code.lane_slot(indices, lane)))
                for k, slot in enumerate(slots):
                    value = code.get(code.lane_slot(slot, lane))
                    field = code.offset(type_name(node.type), start.name, long(k))
                    instructions.atomic(code, node.op, node.type, field, value)

        code.branch(code.exists(copy), in_copy, in_place)

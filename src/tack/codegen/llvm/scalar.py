"""One iteration at a time. The SIMD emitter leaves everything uniform to this one."""

import json
from collections.abc import Iterable
from typing import Protocol

from tack.codegen.llvm import instructions
from tack.codegen.llvm.text import Code, Operand, constant, long, type_name
from tack.ir import nodes as ir
from tack.ir.analysis.ranges import Ranges
from tack.ir.arithmetic import STRUCT_CODES
from tack.ir.diagnostics import InternalError
from tack.ir.machine import Machine
from tack.ir.types import f64, i64, u64


class Globals(Protocol):
    """What a function needs from its module. Each method gives a global's name."""

    machine: Machine
    faults: ir.FaultChannel | None

    def routine(self, routine: ir.Routine, lanes: int) -> str: ...
    def routine_by_lane(self, routine: ir.Routine, lanes: int) -> str: ...
    def table(self, buffer: ir.Buffer) -> str: ...
    def string(self, text: str) -> str: ...


class ScalarEmitter:
    lanes = 1

    def __init__(self, code: Code, module: Globals, flags: str) -> None:
        self.code, self.module, self.flags = code, module, flags
        self.values: dict[ir.Value, Operand] = {}
        self.pointers: dict[ir.Buffer, str] = {}
        self.slots: dict[ir.Local | ir.Reduction, Operand] = {}
        self.combiners: dict[ir.Reduction, ir.Routine] = {}
        self.ranges = Ranges(())
        self.ends: dict[ir.Label, str] = {}
        self.copies: dict[ir.Buffer, Operand] = {}  # This thread's copy of an array, or null.

    def scalar(self, value: ir.Value) -> Operand:
        return constant(value) if isinstance(value, ir.Const) else self.values[value]

    def product(self, factors: Iterable[ir.Value]) -> Operand:
        product = long(1)
        for factor in factors:
            product = self.code.binary("mul", product, self._widened(factor))
        return product

    def pointer(self, buffer: ir.Buffer) -> str:
        if buffer not in self.pointers:
            if buffer.space is ir.Space.TABLE:
                self.pointers[buffer] = self.module.table(buffer)
            else:
                type = f"[{buffer.size} x {type_name(buffer.element, self.lanes)}]"
                self.pointers[buffer] = self.code.allocate(type).name
        return self.pointers[buffer]

    def address(self, buffer: ir.Buffer, index: Operand) -> Operand:
        return self.code.offset(type_name(buffer.element), self.pointer(buffer), index)

    def element(self, buffer: ir.Buffer, index: ir.Value) -> Operand:
        """The address for an index that is valid.

        Such an index's last addition cannot have wrapped, unless both terms are negative. So it is
        done in 64 bits, which lets LLVM see that a row's addresses are evenly spaced.
        """
        match index:
            case ir.Op("add", _, terms) if any(self.ranges.of(term)[0] >= 0 for term in terms):
                return self.address(buffer, self.code.binary("add", *map(self._widened, terms)))
        return self.address(buffer, self._widened(index))

    def _widened(self, value: ir.Value, depth: int = 3) -> Operand:
        """An integer as an i64: computed in 64 bits, as far as that gives the same."""
        if value.type is i64:
            return self.scalar(value)
        if depth and isinstance(value, ir.Op) and self.ranges.never_wraps(value):
            if value.op in ("add", "sub", "mul"):
                operands = [self._widened(operand, depth - 1) for operand in value.operands]
                return self.code.binary(value.op, *operands)
            if value.op == "cast" and value.operands[0].type is i64:
                return self.scalar(value.operands[0])
        return self.code.convert("sext", self.scalar(value), "i64")

    def sweep(self, loop: ir.Parallel, start: Operand, stop: Operand) -> None:
        """Run the iterations from `start` to `stop` along the loop's last axis."""
        with self.code.count(start, stop) as counter:
            self.values[loop.indices[-1]] = counter
            self.body(loop.body)

    def total(self, reduction: ir.Reduction) -> Operand:
        return self.code.get(self.slots[reduction])

    def body(self, body: ir.Body) -> None:
        self.code.each(body, self.statement)

    def statement(self, node: ir.Statement) -> None:
        code, values = self.code, self.values
        operands = [self.scalar(operand) for operand in ir.operands_of(node)]
        match node:
            case ir.Op():
                values[node] = instructions.operation(code, node, operands, 1, self.flags)
            case ir.Call():
                function = self.module.routine(node.routine, 1)
                values[node] = code.call(type_name(node.type), function, *operands)
            case ir.Read():
                values[node] = code.get(self.slots[node.local])
            case ir.Declare():
                self.slots[node.local] = code.variable(operands[0])
            case ir.Assign():
                code.set(self.slots[node.local], operands[0])
            case ir.Load():
                address = self.element(node.buffer, node.index)
                values[node] = self.load(type_name(node.type), address)
            case ir.Store():
                self.store(self.element(node.buffer, node.index), operands[1])
            case ir.Atomic():
                values[node] = self.atomic(node, *operands)
            case ir.Accumulate():
                slot = self.slots[node.reduction]
                code.set(slot, self.combine(node.reduction, code.get(slot), operands[0], 1))
            case ir.Check():
                with code.when(code.rarely(code.compare("icmp uge", *operands))):
                    self.fail(node, *operands)
            case ir.Print():
                self._print(node, operands)
            case ir.If():
                code.branch(
                    operands[0], lambda: self.nested(node.then), lambda: self.nested(node.otherwise)
                )
            case ir.Loop():
                with code.loop():
                    self.round(node)
            case ir.For():
                with code.count(Operand(operands[0].type, "0"), operands[0]) as values[node.index]:
                    self.round(node)
            case ir.Block():
                end = self.ends[node.label] = code.fresh("endblock")
                self.nested(node.body)
                code.place(end)
            case ir.Exit():
                code.jump(self.ends[node.label])
            case _:
                raise InternalError(f"the CPU cannot run {type(node).__name__}")

    def fail(self, check: ir.Check, index: Operand, extent: Operand) -> None:
        """Report the fault, and abandon the chunk: the call is going to raise anyway."""
        code, channel = self.code, self.module.faults
        assert channel is not None
        wide = [x if x.type == "i64" else code.convert("sext", x, "i64") for x in (index, extent)]
        arguments = f"ptr {self.pointer(channel.record)}, i32 {channel.sites.index(check.fault)}"
        code.do(f"call void @tack_fault({arguments}, {wide[0]}, {wide[1]})")
        code.leave()

    def nested(self, body: ir.Body) -> None:
        self.body(body)

    def round(self, loop: ir.Loop | ir.For) -> None:
        self.body(loop.body)

    # Wrapped memory need not be aligned, and saying so costs nothing on x86-64 or AArch64.
    def load(self, type: str, address: Operand) -> Operand:
        return self.code.value(type, f"load {type}, {address}, align 1")

    def store(self, address: Operand, value: Operand) -> None:
        self.code.do(f"store {value}, {address}, align 1")

    def leave_after_a_fault(self) -> None:
        """Abandon the chunk if a check has failed in any other."""
        if (channel := self.module.faults) is not None:
            code, record = self.code, self.pointers[channel.record]
            is_taken = code.value("i32", f"load atomic i32, ptr {record} monotonic, align 4")
            with code.when(code.compare("icmp ne", is_taken, Operand("i32", "0"))):
                code.leave()

    def atomic(
        self, node: ir.Atomic, index: Operand, value: Operand, expected: Operand | None = None
    ) -> Operand:
        code = self.code
        if node.is_ordered:  # A holder that has failed a check never releases its lock.
            self.leave_after_a_fault()

        def in_place() -> Operand:
            address = self.address(node.buffer, index)
            return instructions.atomic(
                code, node.op, node.type, address, value, expected, is_ordered=node.is_ordered
            )

        if (copy := self.copies.get(node.buffer)) is None:
            return in_place()

        def in_copy() -> Operand:
            address = code.offset(value.type, copy.name, index)
            old = self.load(value.type, address)
            self.store(address, instructions.combine(code, node.op, node.type, old, value))
            return old

        return code.choose(code.exists(copy), in_copy, in_place)

    def combine(self, reduction: ir.Reduction, a: Operand, b: Operand, lanes: int) -> Operand:
        return self.code.call(a.type, self.module.routine(self.combiners[reduction], lanes), a, b)

    def _print(self, node: ir.Print, operands: list[Operand]) -> None:
        code, codes = self.code, "="
        record = code.allocate(f"[{len(operands)} x i64]")
        for position, (value, operand) in enumerate(zip(node.operands, operands, strict=True)):
            wide = f64 if value.type.is_float else i64 if value.type.is_signed else u64
            codes += STRUCT_CODES[wide.name]
            if value.type is not wide:
                instruction = instructions.conversion(value.type, wide)
                operand = code.convert(instruction, operand, type_name(wide))
            self.store(code.offset("i64", record.name, long(position)), operand)
        names = [value.type.name for value in node.operands]
        description = self.module.string(json.dumps([node.template, codes, names]))
        words = [
            code.convert("ptrtoint", Operand("ptr", p), "i64") for p in (description, record.name)
        ]
        code.call("i64", "@tack_print", *words)

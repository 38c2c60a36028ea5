"""One iteration at a time. The SIMD emitter leaves everything uniform to this one."""

import json
from typing import Protocol

from tack.codegen.llvm import instructions
from tack.codegen.llvm.text import Code, Operand, constant, long, type_name
from tack.ir import nodes as ir
from tack.ir.arithmetic import STRUCT_CODES
from tack.ir.diagnostics import InternalError
from tack.ir.types import f64, i64, u64


class Globals(Protocol):
    """What a function needs from its module. Each method gives a global's name."""

    def routine(self, routine: ir.Routine, lanes: int) -> str: ...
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
        self.ends: dict[ir.Label, str] = {}

    def scalar(self, value: ir.Value) -> Operand:
        return constant(value) if isinstance(value, ir.Const) else self.values[value]

    def pointer(self, buffer: ir.Buffer) -> str:
        if buffer not in self.pointers:
            if buffer.space is ir.Space.TABLE:
                self.pointers[buffer] = self.module.table(buffer)
            else:
                type = f"[{buffer.size} x {type_name(buffer.element, self.lanes)}]"
                self.pointers[buffer] = self.code.allocate(type).name
        return self.pointers[buffer]

    def address(self, buffer: ir.Buffer, index: Operand) -> Operand:
        element = type_name(buffer.element)
        return self.code.value(
            "ptr", f"getelementptr {element}, ptr {self.pointer(buffer)}, {index}"
        )

    def sweep(self, loop: ir.Parallel, start: Operand, stop: Operand) -> None:
        """Run the iterations from `start` to `stop` along the loop's last axis."""
        with self.code.count(start, stop) as counter:
            self.values[loop.indices[-1]] = counter
            self.body(loop.body)

    def total(self, reduction: ir.Reduction) -> Operand:
        return self.code.get(self.slots[reduction])

    def body(self, body: ir.Body) -> None:
        for node in body:
            self.statement(node)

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
                values[node] = self.load(type_name(node.type), self.address(node.buffer, *operands))
            case ir.Store():
                self.store(self.address(node.buffer, operands[0]), operands[1])
            case ir.Atomic():
                address = self.address(node.buffer, operands[0])
                values[node] = instructions.atomic(code, node, address, operands[1])
            case ir.Accumulate():
                slot = self.slots[node.reduction]
                code.set(slot, self.combine(node.reduction, code.get(slot), operands[0], 1))
            case ir.Print():
                self._print(node, operands)
            case ir.If():
                otherwise, end = code.fresh("else"), code.fresh("endif")
                code.jump_unless(operands[0], otherwise)
                self.nested(node.then)
                code.jump(end)
                code.place(otherwise)
                self.nested(node.otherwise)
                code.place(end)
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

    def nested(self, body: ir.Body) -> None:
        self.body(body)

    def round(self, loop: ir.Loop | ir.For) -> None:
        self.body(loop.body)

    # Wrapped memory need not be aligned, and saying so costs nothing on x86-64 or AArch64.
    def load(self, type: str, address: Operand) -> Operand:
        return self.code.value(type, f"load {type}, {address}, align 1")

    def store(self, address: Operand, value: Operand) -> None:
        self.code.do(f"store {value}, {address}, align 1")

    def combine(self, reduction: ir.Reduction, a: Operand, b: Operand, lanes: int) -> Operand:
        return self.code.call(a.type, self.module.routine(self.combiners[reduction], lanes), a, b)

    def _print(self, node: ir.Print, operands: list[Operand]) -> None:
        code, codes = self.code, "="
        record = code.allocate(f"[{len(operands)} x i64]")
        for position, (value, operand) in enumerate(zip(node.operands, operands, strict=True)):
            wide = f64 if value.type.is_float else i64 if value.type.is_signed else u64
            codes += STRUCT_CODES[wide.name]
            if value.type is not wide:
                operand = code.convert(
                    instructions.conversion(value.type, wide), operand, type_name(wide)
                )
            field = code.value("ptr", f"getelementptr i64, ptr {record.name}, {long(position)}")
            self.store(field, operand)
        description = self.module.string(json.dumps([node.texts, codes]))
        words = [
            code.convert("ptrtoint", Operand("ptr", p), "i64") for p in (description, record.name)
        ]
        code.call("i64", "@tack_print", *words)

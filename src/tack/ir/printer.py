"""The IR as text, for `tack.inspect` and the verifier's messages."""

from collections import Counter
from typing import assert_never

from tack.ir import nodes as ir

_Named = ir.Value | ir.Local | ir.Label | ir.Buffer | ir.Reduction


def format_program(program: ir.Program) -> str:
    printer = _Printer()
    printer.lines.append(f"kernel {program.name}:")
    for number, launch in enumerate(program.launches):
        printer.lines.append(f"  launch {number}:")
        printer.body(launch.setup, "    ")
        if launch.condition is not None:
            printer.lines.append(f"    only if {printer.name(launch.condition)}")
        if isinstance(launch.tiling, ir.Teams):
            printer.lines.append(f"    in teams of 2 ** {printer.name(launch.tiling.bits)} threads")
        printer.body((launch.loop,), "    ")
        if launch.gate:
            printer.lines.append(f"    its gate is {printer.name(launch.gate.is_open)}")
    everything = tuple(node for each in program.launches for node in each.body)
    for routine in ir.routines_of(everything):
        params = ", ".join(f"{printer.name(param)}: {param.type.name}" for param in routine.params)
        printer.lines.append(f"routine {routine.name}({params}) -> {printer.name(routine.result)}:")
        printer.body(routine.body, "  ")
    return "\n".join(printer.lines) + "\n"


def format_body(body: ir.Body) -> str:
    printer = _Printer()
    printer.body(body, "")
    return "\n".join(printer.lines) + "\n"


class _Printer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._names: dict[_Named, str] = {}
        self._uses: Counter[str] = Counter()

    def name(self, item: _Named) -> str:
        if isinstance(item, ir.Const):
            return repr(item.value)
        if item not in self._names:
            stem = "%" if isinstance(item, ir.Computed) else item.name
            count = self._uses[stem]
            self._uses[stem] += 1
            if stem == "%":
                self._names[item] = f"%{count}"
            else:
                self._names[item] = f"{stem}.{count}" if count else stem
        return self._names[item]

    def body(self, body: ir.Body, indent: str) -> None:
        for node in body:
            text = self._statement(node)
            if isinstance(node, ir.Computed):
                text = f"{self.name(node)}: {node.type.name} = {text}"
            self.lines.append(indent + text)
            for position, inner in enumerate(ir.bodies_of(node)):
                if position and inner:
                    self.lines.append(f"{indent}else:")
                self.body(inner, indent + "  ")

    def _statement(self, node: ir.Statement) -> str:
        name = self.name
        operands = ", ".join(map(name, ir.operands_of(node)))
        match node:
            case ir.Op() | ir.Intrinsic():
                return f"{node.op} {operands}".rstrip()
            case ir.Call():
                return f"call {node.routine.name}({operands})"
            case ir.Read():
                return name(node.local)
            case ir.Subscript():
                each = zip(node.indices, node.extents, node.strides, strict=True)
                parts = [f"{name(k)} of {name(n)} by {name(step)}" for k, n, step in each]
                parts += [f"within {name(k)} of {name(n)}" for k, n in node.limits[len(parts) :]]
                return f"subscript {', '.join(parts)}"
            case ir.Check():
                return f"check {name(node.index)} < {name(node.extent)}"
            case ir.Update():
                element = f"{name(node.buffer)}[{name(node.index)}]"
                return f"update {element} += {name(node.change)}, or = {name(node.value)}"
            case ir.Load():
                return f"load {name(node.buffer)}[{operands}]"
            case ir.Atomic():
                element = f"{name(node.buffer)}[{name(node.index)}]"
                kind = "ordered atomic" if node.is_ordered else "atomic"
                test = f" if it is {name(node.expected)}" if node.expected else ""
                return f"{kind} {node.op} {element}, {name(node.value)}{test}"
            case ir.Reduced():
                return f"reduced {name(node.reduction)}"
            case ir.Declare():
                return f"var {name(node.local)}: {node.local.type.name} = {operands}"
            case ir.Assign():
                return f"{name(node.local)} = {operands}"
            case ir.Store():
                return f"store {name(node.buffer)}[{name(node.index)}] = {name(node.value)}"
            case ir.Accumulate():
                return f"accumulate {node.reduction.op} {name(node.reduction)}, {operands}"
            case ir.Print():
                return f"print {node.template!r} {operands}".rstrip()
            case ir.Barrier():
                return "barrier"
            case ir.If():
                return f"if {operands}:"
            case ir.Loop():
                return "loop:"
            case ir.For():
                order = "any order" if node.is_order_free else "blocks"
                sums = f", summing {', '.join(map(name, node.sums))} in {order}" * bool(node.sums)
                return f"for {name(node.index)} < {operands}{sums}:"
            case ir.Block():
                return f"block {name(node.label)}:"
            case ir.Exit():
                return f"exit {name(node.label)}"
            case ir.Parallel():
                axes = zip(node.indices, node.counts, strict=True)
                grid = ", ".join(f"{name(index)} < {name(count)}" for index, count in axes)
                return f"parallel for {grid}:" if grid else "once:"
            case ir.Address():
                return f"address {name(node.buffer)}"
            case ir.WideLoad():
                return f"load {name(node.buffer)}[{operands}] as {node.position} of {node.count}"
            case ir.Neighbour():
                return f"neighbour {node.position} of {operands}"
            case ir.WideWrite():
                start = f"{name(node.buffer)}[{name(node.index)} - {node.position}:]"
                return f"store {start} {'+' * node.adds}= {', '.join(map(name, node.values))}"
            case _:
                assert_never(node)

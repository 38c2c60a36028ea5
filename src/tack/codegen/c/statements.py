"""The statements of the IR as lines of C."""

import itertools
import math
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import assert_never

from tack.codegen.c.dialect import Dialect
from tack.codegen.c.expressions import literal, operation, string_literal
from tack.codegen.c.records import Field, Record
from tack.codegen.c.widenings import hidden_widening
from tack.codegen.interface import identifier, texture_of
from tack.ir import nodes as ir
from tack.ir.diagnostics import InternalError
from tack.ir.types import UNSIGNED, i32

_Named = ir.Value | ir.Local | ir.Label | ir.Buffer | ir.Reduction | ir.Routine
_DEEPEST_INDENT = 24  # A chain of a thousand `elif`s must not make the text quadratic.

# A thread that only loads and adds needs several loads under way to keep the memory busy.
_ROUNDS_IN_FLIGHT = 8
_LIGHT_LOOP = 48  # Statements.
_HEAVY = (ir.Call, ir.For, ir.Loop, ir.Exit, ir.Barrier, ir.Store, ir.Atomic, ir.Print)


def _waits_for_memory(body: ir.Body) -> bool:
    nodes = list(ir.walk(body))
    is_light = len(nodes) <= _LIGHT_LOOP and not any(isinstance(node, _HEAVY) for node in nodes)
    return is_light and any(buffer.space is ir.Space.ARGUMENT for buffer in ir.buffers_of(body))


@dataclass(frozen=True)
class Accesses:
    """Those of the code at hand that are not spelled plainly."""

    aggregated: Container[ir.Atomic] = ()
    reloaded: Container[ir.Statement] = ()
    records: Mapping[ir.Statement, Record] = field(default_factory=dict)


class StatementWriter:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect, self._types = dialect, dialect.types
        self._lines = [dialect.prelude]
        self._depth = 0
        self._names: dict[_Named, str] = {}
        self._numbers = itertools.count()
        self._combiners: dict[ir.Reduction, ir.Routine] = {}
        self._accesses = Accesses()
        self._risky_widenings: Container[ir.Op] = ()

    def _name(self, item: _Named) -> str:
        if isinstance(item, ir.Const):
            return literal(self._dialect, item)
        if item not in self._names:
            stem = "" if isinstance(item, ir.Computed) else "_" + identifier(item.name)
            self._names[item] = f"v{next(self._numbers)}{stem}"
        return self._names[item]

    def _image(self, handle: ir.Param) -> str:
        return f"{self._name(handle)}_image"

    def _line(self, text: str) -> None:
        self._lines.append("  " * min(self._depth, _DEEPEST_INDENT) + text)

    @contextmanager
    def _braces(self, header: str) -> Iterator[None]:
        self._line(f"{header} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self._line("}")

    @property
    def _is_too_deep(self) -> bool:
        limit = self._dialect.nesting_limit
        return limit is not None and self._depth >= limit

    def _declare(self, item: ir.Value | ir.Local | ir.Reduction, text: str) -> None:
        self._line(f"{self._types[item.type]} {self._name(item)} = {text};")

    def _unroll_if_light(self, body: ir.Body) -> None:
        if _waits_for_memory(body):
            self._line(self._dialect.unroll.format(rounds=_ROUNDS_IN_FLIGHT))

    def _body(self, body: ir.Body) -> None:
        for node in body:
            self._statement(node)

    def _statement(self, node: ir.Statement) -> None:
        dialect, name = self._dialect, self._name
        operands = [name(operand) for operand in ir.operands_of(node)]
        match node:
            case ir.Load() | ir.Store() | ir.Atomic() if node in self._accesses.records:
                self._field(node, self._accesses.records[node])
            case ir.Op() if node in self._risky_widenings:
                self._declare(node, hidden_widening(dialect, node, operands[0]))
            case ir.Op():
                self._declare(node, operation(dialect, node, operands))
            case ir.Call():
                self._declare(node, f"{name(node.routine)}({', '.join(operands)})")
            case ir.Intrinsic(op="sample"):
                image = dialect.texture and self._image(texture_of(node))
                self._declare(node, dialect.sample.format(*operands, image=image))
            case ir.Intrinsic():
                thread_id = f"({self._types[i32]}){dialect.thread_id}"
                spelling = {"thread_id": thread_id, "uniform": "{0}"}
                self._declare(node, {**spelling, **dialect.subgroup}[node.op].format(*operands))
            case ir.Read():
                self._declare(node, name(node.local))
            case ir.Load() if node.buffer.values and node.type.is_float:
                bits = f"{name(node.buffer)}[{operands[0]}]"
                self._declare(node, dialect.bitcasts[node.type].format(bits))
            case ir.Load() if node in self._accesses.reloaded:
                self._declare(node, dialect.reload.format(f"&{name(node.buffer)}[{operands[0]}]"))
            case ir.Load():
                self._declare(node, f"{name(node.buffer)}[{operands[0]}]")
            case ir.Atomic() if node in self._accesses.aggregated:
                self._write(node, f"&{name(node.buffer)}[{operands[0]}]", operands[1:])
            case ir.Atomic():
                address = f"&{name(node.buffer)}[{operands[0]}]"
                atomics = dialect.atomics
                if node.buffer.space is ir.Space.SHARED:
                    atomics = {**dialect.shared_atomics, **dialect.slow_shared_atomics}
                atomic = atomics[node.op, node.type]
                self._declare(node, atomic.format(address=address, value=operands[1]))
            case ir.Declare():
                self._declare(node.local, operands[0])
            case ir.Assign():
                self._line(f"{name(node.local)} = {operands[0]};")
            case ir.Store():
                self._line(f"{name(node.buffer)}[{operands[0]}] = {operands[1]};")
            case ir.Accumulate():
                total, combine = name(node.reduction), name(self._combiners[node.reduction])
                self._line(f"{total} = {combine}({total}, {operands[0]});")
            case ir.Print():
                self._print(node, operands)
            case ir.Barrier():
                self._line(dialect.barrier)
            case ir.If() if self._is_too_deep:
                otherwise, end = name(ir.Label("else")), name(ir.Label("end"))
                self._line(f"if (!{operands[0]}) goto {otherwise};")
                self._body(node.then)
                self._line(f"goto {end}; {otherwise}:;")
                self._body(node.otherwise)
                self._line(f"{end}:;")
            case ir.If():
                with self._braces(f"if ({operands[0]})"):
                    self._body(node.then)
                if node.otherwise:
                    with self._braces("else"):
                        self._body(node.otherwise)
            case ir.Loop():
                with self._braces("for (;;)"):
                    self._body(node.body)
            case ir.For():
                index, type = name(node.index), node.index.type
                unsigned = self._types[UNSIGNED[type.bits]]
                if node.index.is_cold:
                    self._line(dialect.unroll.format(rounds=1))
                elif not isinstance(node.count, ir.Const):
                    self._unroll_if_light(node.body)
                test = f"({unsigned}){index} < ({unsigned}){operands[0]}"
                with self._braces(f"for ({self._types[type]} {index} = 0; {test}; ++{index})"):
                    self._body(node.body)
            case ir.Block():
                with nullcontext() if self._is_too_deep else self._braces(dialect.block):
                    self._body(node.body)
                self._line(dialect.block_end.format(label=name(node.label)))
            case ir.Exit():
                self._line(dialect.exit.format(label=name(node.label)))
            case ir.Parallel() | ir.Reduced() | ir.Subscript() | ir.Update() | ir.Check():
                raise InternalError(f"a launch cannot contain {node}")
            case _:
                assert_never(node)

    def _field(self, node: Field, record: Record) -> None:
        name, position = self._name, record.position(node)
        address = f"&{name(node.buffer)}[{name(node.index)}] - {position}"
        if isinstance(node, ir.Load):
            if node is record.anchor:
                type = self._record_type(node, len(record.fields))
                load = self._dialect.reload if node in self._accesses.reloaded else "*{0}"
                pointer = f"(const {type}*)({address})"
                self._line(f"{type} {name(node)}_record = {load.format(pointer)};")
            assert isinstance(record.anchor, ir.Load)
            self._declare(node, f"{name(record.anchor)}_record.at[{position}]")
        elif node is record.anchor:
            self._write(node, address, [name(ir.operands_of(each)[1]) for (each,) in record.fields])

    def _write(self, node: ir.Store | ir.Atomic, address: str, values: list[str]) -> None:
        type = self._record_type(node, len(values))
        record = f"{type}{{{{{', '.join(values)}}}}}"
        if isinstance(node, ir.Store):
            self._line(f"*({type}*)({address}) = {record};")
        else:
            self._line(self._dialect.aggregated_add.format(address=address, record=record))

    def _record_type(self, node: Field, count: int) -> str:
        return self._dialect.record.format(type=self._types[node.buffer.element], count=count)

    def _print(self, node: ir.Print, operands: list[str]) -> None:
        text, arguments = node.texts[0].replace("%", "%%"), []
        for value, operand, after in zip(node.operands, operands, node.texts[1:], strict=True):
            conversion, type = self._dialect.print_formats[value.type]
            text += conversion + after.replace("%", "%%")
            if value.type.is_float:  # A NaN's sign would be printed, and differs by device.
                operand = (
                    f"({operand} != {operand} ? {self._name(ir.const(type, math.nan))} : {operand})"
                )
            arguments.append(f"({self._types[type]}){operand}")
        self._line(
            self._dialect.print.format(
                arguments=", ".join([string_literal(text + "\n"), *arguments])
            )
        )

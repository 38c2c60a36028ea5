"""A program as C source, with one kernel per launch and one iteration per thread."""

import itertools
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import assert_never

from tack.codegen.c.dialect import Dialect, Passing
from tack.codegen.c.expressions import as_bits, literal, operation, string_literal
from tack.codegen.inlining import routines_to_call
from tack.codegen.interface import Interface, entry_name, identifier, texture_of
from tack.ir import nodes as ir
from tack.ir.analysis.workgroups import has_barrier
from tack.ir.diagnostics import InternalError
from tack.ir.types import UNSIGNED, i32, i64, u32

_Named = ir.Value | ir.Local | ir.Label | ir.Buffer | ir.Reduction | ir.Routine
_DEEPEST_INDENT = 24  # A chain of a thousand `elif`s must not make the text quadratic.

# A reduction has few threads, so each needs several loads under way to keep the memory busy.
_TILES_IN_FLIGHT = 8
_LIGHT_LOOP = 48  # Statements.
_HEAVY = (ir.Call, ir.For, ir.Loop, ir.Barrier, ir.Store, ir.Atomic, ir.Print)

# The threads of a workgroup fold a reduction through one word each.
_EXCHANGE = ir.Buffer(i64, "exchange", ir.Space.SHARED, size=ir.WORKGROUP_SIZE)


def emit_source(program: ir.Program, dialect: Dialect, *, is_disjoint: bool) -> str:
    return _Emitter(program, dialect, is_disjoint).source


def _waits_for_memory(body: ir.Body) -> bool:
    nodes = list(ir.walk(body))
    return len(nodes) <= _LIGHT_LOOP and not any(isinstance(node, _HEAVY) for node in nodes)


class _Emitter:
    def __init__(self, program: ir.Program, dialect: Dialect, is_disjoint: bool) -> None:
        self._dialect, self._types, self._is_disjoint = dialect, dialect.types, is_disjoint
        self._lines = [dialect.prelude]
        self._depth = 0
        self._names: dict[_Named, str] = {_EXCHANGE: _EXCHANGE.name}
        self._numbers = itertools.count()
        self._combiners: dict[ir.Reduction, ir.Routine] = {}
        self._fast_routines = dialect.fast_routines if program.fast_math else {}
        self._called = routines_to_call(program)
        if program.fast_math:
            self._dialect = replace(
                dialect, functions={**dialect.functions, **dialect.exact_functions}
            )
        for launch in program.launches:
            self._combiners.update({r: p.combine for r, p in launch.partials.items()})
            self._define_needs(launch.body)
        for routine in self._combiners.values():
            self._routine(routine)
        self._dialect = dialect
        for number, launch in enumerate(program.launches):
            self._launch(entry_name(program, number), launch)
        self.source = "\n".join(self._lines) + "\n"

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

    # --- Top-level definitions ---

    def _define_needs(self, body: ir.Body) -> None:
        for node in ir.walk(body):
            if isinstance(node, ir.Load) and node.buffer.values and node.buffer not in self._names:
                self._table(node.buffer)
            elif isinstance(node, ir.Call) and node.routine not in self._names:
                if (fast := self._fast_routines.get((node.routine.name, node.type))) is not None:
                    self._names[node.routine] = fast
                else:
                    self._define_needs(node.routine.body)
                    self._routine(node.routine)

    def _table(self, buffer: ir.Buffer) -> None:
        entries = [as_bits(ir.const(buffer.element, value)) for value in buffer.values]
        declaration = f"{self._dialect.table} {self._types[entries[0].type]} {self._name(buffer)}"
        is_padded = len(entries) <= self._dialect.padded_tables
        length = 1 << (len(entries) - 1).bit_length() if is_padded else ""
        self._line(f"{declaration}[{length}] = {{{', '.join(map(self._name, entries))}}};")

    def _routine(self, routine: ir.Routine) -> None:
        qualifiers = self._dialect.called if routine in self._called else self._dialect.inlined
        params = ", ".join(f"{self._types[p.type]} {self._name(p)}" for p in routine.params)
        result = self._types[routine.result.type]
        with self._braces(f"{qualifiers} {result} {self._name(routine)}({params})"):
            self._declare_arrays(ir.buffers_of(routine.body))
            self._body(routine.body)
            self._line(f"return {self._name(routine.result)};")

    def _declare_arrays(self, buffers: Iterable[ir.Buffer]) -> None:
        for buffer in buffers:
            is_shared = buffer.space is ir.Space.SHARED
            if buffer.space is ir.Space.PRIVATE or (is_shared and not self._dialect.wrapper):
                self._line(self._array(buffer))

    def _array(self, buffer: ir.Buffer) -> str:
        qualifier = self._dialect.shared + " " if buffer.space is ir.Space.SHARED else ""
        return f"{qualifier}{self._types[buffer.element]} {self._name(buffer)}[{buffer.size}];"

    def _launch(self, name: str, launch: ir.Launch) -> None:
        dialect, interface, long = self._dialect, Interface(launch), self._types[i64]
        params = self._parameters(launch, interface)
        shared = [buffer for buffer in interface.arrays if buffer.space is ir.Space.SHARED]
        shared += [_EXCHANGE] if launch.partials else []
        header = dialect.entry.format(
            name=name,
            params=dialect.separator.join(param.declaration for param in params),
            shared_params=dialect.wrapper and "".join(map(self._shared_parameter, shared)),
        )
        with self._braces(header):
            for param in params:
                if param.unpacking:
                    self._line(param.unpacking)
            self._declare_arrays(interface.arrays)
            self._body(launch.setup)
            total = " * ".join(self._name(count) for count in launch.loop.counts) or "1"
            self._line(f"const {long} total = {total};")
            first = f"({long}){dialect.group_id} * {ir.WORKGROUP_SIZE}"
            self._line(f"{long} flat = {first} + {dialect.thread_id};")
            if launch.groups is None:
                with self._braces("if (flat < total)"):
                    self._iteration(launch.loop)
            else:
                self._reduce(launch, launch.groups)
        if dialect.wrapper:
            arrays = " ".join(map(self._array, shared))
            names = "".join(f", {self._name(buffer)}" for buffer in shared)
            self._line(dialect.wrapper.format(name=name, shared_arrays=arrays, shared_names=names))

    def _parameters(self, launch: ir.Launch, interface: Interface) -> list[Passing]:
        dialect = self._dialect
        passed: list[tuple[Passing, str, str]] = []
        for buffer in interface.buffers:
            const = "" if buffer in interface.written else "const "
            pointer = dialect.pointer.format(const=const, type=self._types[buffer.element])
            # A barrier publishes other iterations' stores, which `restrict` would let us miss.
            is_published = buffer in interface.written and has_barrier(launch.loop.body)
            if interface.is_exclusive(buffer, self._is_disjoint) and not is_published:
                pointer += " " + dialect.restrict
            passing = dialect.scratch if buffer.space is ir.Space.SCRATCH else dialect.array
            passed.append((passing, pointer, self._name(buffer)))
        passed += [(dialect.scalar, self._types[p.type], self._name(p)) for p in interface.params]
        if dialect.texture:
            passed += [(dialect.texture, "", self._image(handle)) for handle in interface.textures]
        return [
            Passing(*(text.format(type=type, name=name) for text in passing))
            for passing, type, name in passed
        ]

    def _shared_parameter(self, buffer: ir.Buffer) -> str:
        pointer = self._dialect.shared_pointer.format(type=self._types[buffer.element])
        return f", {pointer} {self._name(buffer)}"

    def _iteration(self, loop: ir.Parallel) -> None:
        if len(loop.indices) == 1:
            self._declare(loop.indices[0], "flat")
        elif loop.indices:
            self._line(f"{self._types[i64]} {', '.join(map(self._name, loop.indices))};")
            # GPUs emulate 64-bit division, at several times the cost of 32-bit.
            for header, type in ((f"if (total <= {u32.highest})", u32), ("else", i64)):
                with self._braces(header):
                    self._line(f"{self._types[type]} rest = flat;")
                    for index, count in zip(loop.indices[:0:-1], loop.counts[:0:-1], strict=True):
                        divisor = f"({self._types[type]}){self._name(count)}"
                        self._line(f"{self._name(index)} = rest % {divisor}; rest /= {divisor};")
                    self._line(f"{self._name(loop.indices[0])} = rest;")
        self._body(loop.body)

    def _reduce(self, launch: ir.Launch, groups: ir.Value) -> None:
        """Workgroup g takes every `groups`th tile, then folds its threads' totals in halves."""
        dialect, size, thread = self._dialect, ir.WORKGROUP_SIZE, self._dialect.thread_id
        for reduction in launch.partials:
            self._declare(reduction, self._name(reduction.identity))
        long = self._types[i64]
        self._line(f"const {long} stride = {self._name(groups)} * {size};")
        self._line(f"{long} rounds = (total - flat + stride - 1) / stride;")
        if _waits_for_memory(launch.loop.body):
            self._line(dialect.unroll.format(rounds=_TILES_IN_FLIGHT))
        with self._braces("for (; rounds > 0; --rounds, flat += stride)"):
            with self._braces(""):
                self._iteration(launch.loop)
            if has_barrier(launch.loop.body):  # The next tile reuses the shared arrays.
                self._line(dialect.barrier)
        self._declare_arrays([_EXCHANGE])
        for reduction, partials in launch.partials.items():
            with self._braces(""):
                type, combine = self._types[reduction.type], self._name(partials.combine)
                pointer = dialect.shared_pointer.format(type=type)
                self._line(f"{pointer} totals = ({pointer}){self._name(_EXCHANGE)};")
                self._line(f"totals[{thread}] = {self._name(reduction)};")
                with self._braces(f"for (int half = {size // 2}; half > 0; half /= 2)"):
                    self._line(dialect.barrier)
                    pair = f"totals[{thread}], totals[{thread} + half]"
                    self._line(f"if ({thread} < half) totals[{thread}] = {combine}({pair});")
                result = f"{self._name(partials.buffer)}[{dialect.group_id}]"
                self._line(f"if ({thread} == 0) {result} = totals[0];")
                self._line(dialect.barrier)

    # --- Statements ---

    def _body(self, body: ir.Body) -> None:
        for node in body:
            self._statement(node)

    def _statement(self, node: ir.Statement) -> None:
        dialect, name = self._dialect, self._name
        operands = [name(operand) for operand in ir.operands_of(node)]
        match node:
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
            case ir.Load():
                self._declare(node, f"{name(node.buffer)}[{operands[0]}]")
            case ir.Atomic():
                address = f"&{name(node.buffer)}[{operands[0]}]"
                is_shared = node.buffer.space is ir.Space.SHARED
                atomics = dialect.shared_atomics if is_shared else dialect.atomics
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
                test = f"({unsigned}){index} < ({unsigned}){operands[0]}"
                with self._braces(f"for ({self._types[type]} {index} = 0; {test}; ++{index})"):
                    self._body(node.body)
            case ir.Block():
                with nullcontext() if self._is_too_deep else self._braces(dialect.block):
                    self._body(node.body)
                self._line(dialect.block_end.format(label=name(node.label)))
            case ir.Exit():
                self._line(dialect.exit.format(label=name(node.label)))
            case ir.Parallel() | ir.Reduced():
                raise InternalError(f"a launch cannot contain {node}")
            case _:
                assert_never(node)

    def _print(self, node: ir.Print, operands: list[str]) -> None:
        text, arguments = node.texts[0].replace("%", "%%"), []
        for value, operand, after in zip(node.operands, operands, node.texts[1:], strict=True):
            conversion, type = self._dialect.print_formats[value.type.kind]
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

"""A program as C source, with one kernel per launch."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from tack.codegen.c.dialect import TRANSPARENT, Dialect, Passing
from tack.codegen.c.expressions import as_bits
from tack.codegen.c.records import ALIGNMENT, Record, find_records
from tack.codegen.c.reloads import find_reloads
from tack.codegen.c.statements import Accesses, StatementWriter
from tack.codegen.c.widenings import find_risky_widenings
from tack.codegen.interface import Interface, entry_name
from tack.codegen.threads import as_threads
from tack.ir import nodes as ir
from tack.ir.analysis.accumulators import observed_atomics
from tack.ir.analysis.inlining import routines_to_call
from tack.ir.analysis.workgroups import has_barrier
from tack.ir.types import i64

# Up to this many statements, a kernel with records is written both with and without them.
_MOST_WRITTEN_TWICE = 4_000
_FEW_CONSTANTS = 16  # Accesses with constant indices. So few are not worth that.

# The threads of a workgroup fold a reduction through one word each.
_EXCHANGE = ir.Buffer(i64, "exchange", ir.Space.SHARED, size=ir.WORKGROUP_SIZE)


def emit_source(
    program: ir.Program,
    dialect: Dialect,
    *,
    is_disjoint: bool,
    adapt: Callable[[ir.Program], ir.Program] = lambda program: program,
) -> str:
    """`adapt` gets the threads' code last, for a compiler that needs another structure."""
    threads = [
        as_threads(launch, dialect.shared_atomics, is_disjoint=is_disjoint)
        for launch in program.launches
    ]
    lowered = adapt(replace(program, launches=tuple(threads)))
    return _Emitter(lowered, program, dialect, is_disjoint).source


def _signature(routine: ir.Routine) -> tuple[object, ...]:
    """It is the same for an adapted copy."""
    return routine.name, *(param.type for param in routine.params)


def _has_constant_index(record: Record) -> bool:
    return isinstance(record.anchor.index, ir.Const)


def _unobserved_sums(body: ir.Body) -> set[ir.Atomic]:
    """The atomic additions to the device's memory whose results nothing uses."""
    sums = {node for node in ir.walk(body) if isinstance(node, ir.Atomic) and node.op == "add"}
    sums -= observed_atomics(body)
    return {node for node in sums if node.buffer.space is not ir.Space.SHARED}


class _Emitter(StatementWriter):
    def __init__(
        self, program: ir.Program, planned: ir.Program, dialect: Dialect, is_disjoint: bool
    ) -> None:
        """The `planned` program, with one copy of each body, decides arguments and inlining."""
        super().__init__(dialect)
        self._is_disjoint = is_disjoint
        self._names[_EXCHANGE] = _EXCHANGE.name
        self._fast_routines = dialect.fast_routines if program.fast_math else {}
        self._called = set(map(_signature, routines_to_call(planned)))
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
        for number, pair in enumerate(zip(program.launches, planned.launches, strict=True)):
            self._launch(entry_name(program, number), *pair)
        self.source = "\n".join(self._lines) + "\n"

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
        is_called = _signature(routine) in self._called
        qualifiers = self._dialect.called if is_called else self._dialect.inlined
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
        # An atomic on an element of 8 or 16 bits swaps the whole word around it.
        size = buffer.size + -buffer.nbytes % 4 // buffer.element.itemsize
        return f"{qualifier}{self._types[buffer.element]} {self._name(buffer)}[{size}];"

    def _launch(self, name: str, launch: ir.Launch, planned: ir.Launch) -> None:
        dialect = self._dialect
        params = self._parameters(planned, Interface(planned))
        arrays = ir.buffers_of(launch.body)
        arrays += [_EXCHANGE] if launch.partials else []
        shared = [buffer for buffer in arrays if buffer.space is ir.Space.SHARED]
        header = dialect.entry.format(
            name=name,
            room=dialect.room_for_checks if launch.faults else "",
            params=dialect.separator.join(param.declaration for param in params),
            shared_params=dialect.wrapper and "".join(map(self._shared_parameter, shared)),
        )
        with self._braces(header):
            for param in params:
                if param.unpacking:
                    self._line(param.unpacking)
            self._declare_arrays(arrays)
            if dialect.opaque != TRANSPARENT:
                self._risky_widenings = find_risky_widenings(launch.body)
            self._body(launch.setup)
            self._versions(launch)
        if dialect.wrapper:
            declared, wrapper = " ".join(map(self._array, shared)), dialect.wrapper
            names = "".join(f", {self._name(buffer)}" for buffer in shared)
            self._line(wrapper.format(name=name, shared_arrays=declared, shared_names=names))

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

    def _versions(self, launch: ir.Launch) -> None:
        """Only the addresses of a call show whether its records are aligned."""
        dialect, body = self._dialect, launch.loop.body
        statements = list(ir.walk(body))
        sums = _unobserved_sums(body) if dialect.aggregated_add else set()
        reloads = find_reloads(body) if dialect.reload and self._is_disjoint else {}
        can_join = dialect.record and self._is_disjoint and len(statements) <= _MOST_WRITTEN_TWICE
        records = find_records(body, sums, reloads) if can_join else {}
        plain = self._accesses = Accesses(sums, reloads)
        if len(records) <= _FEW_CONSTANTS and all(map(_has_constant_index, records.values())):
            self._thread(launch)
            return
        buffers = dict.fromkeys(record.anchor.buffer for record in records.values())
        bits = " | ".join(f"({self._types[i64]}){self._name(buffer)}" for buffer in buffers)
        aligned = f"if (!(({bits}) & {ALIGNMENT - 1}))", replace(plain, records=records)
        for header, accesses in (aligned, ("else", plain)):
            self._accesses = accesses
            with self._braces(header):
                self._thread(launch)
            for node in statements:  # C's labels belong to the whole function.
                if isinstance(node, ir.Block):
                    del self._names[node.label]

    def _thread(self, launch: ir.Launch) -> None:
        dialect, long = self._dialect, self._types[i64]
        flat = self._name(launch.loop.indices[0]) if launch.loop.indices else "flat"
        total = self._name(launch.loop.counts[0]) if launch.loop.counts else "1"
        first = f"({long}){dialect.group_id} * {ir.WORKGROUP_SIZE}"
        self._line(f"{long} {flat} = {first} + {dialect.thread_id};")
        if launch.groups is None:
            with self._braces(f"if ({flat} < {total})"):
                self._body(launch.loop.body)
        elif launch.partials:
            self._reduce(launch, flat, total, self._name(launch.groups))
        else:
            self._body(launch.loop.body)

    def _reduce(self, launch: ir.Launch, flat: str, total: str, groups: str) -> None:
        """Workgroup g takes every `groups`th tile, then folds its threads' totals in halves."""
        dialect, size, thread = self._dialect, ir.WORKGROUP_SIZE, self._dialect.thread_id
        for reduction in launch.partials:
            self._declare(reduction, self._name(reduction.identity))
        long = self._types[i64]
        self._line(f"const {long} stride = {groups} * {size};")
        self._line(f"{long} rounds = ({total} - {flat} + stride - 1) / stride;")
        self._unroll_if_light(launch.loop.body)
        with self._braces(f"for (; rounds > 0; --rounds, {flat} += stride)"):
            with self._braces(""):
                self._body(launch.loop.body)
            if has_barrier(launch.loop.body):  # The next tile reuses the shared arrays.
                self._line(dialect.barrier)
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

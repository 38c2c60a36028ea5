"""A program as C source, with one kernel per launch."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from tack.codegen.c.dialect import TRANSPARENT, Dialect, Passing
from tack.codegen.c.expressions import as_bits
from tack.codegen.c.statements import StatementWriter
from tack.codegen.interface import Interface, entry_name
from tack.ir import nodes as ir
from tack.ir.analysis.inlining import routines_to_call
from tack.ir.analysis.loops import stores_in_a_loop
from tack.ir.analysis.workgroups import has_barrier
from tack.ir.passes.gpu.threads import lower_to_threads
from tack.ir.passes.gpu.threads.toolchain import Toolchain


def emit_source(program: ir.Program, dialect: Dialect, *, is_disjoint: bool) -> str:
    threads = lower_to_threads(program, toolchain_of(dialect), is_disjoint=is_disjoint)
    return _Emitter(program, threads, dialect, is_disjoint).source


def toolchain_of(dialect: Dialect) -> Toolchain:
    return Toolchain(
        fast_shared_atomics=dialect.shared_atomics,
        has_votes="anywhere" in dialect.subgroup,
        has_wide_accesses=dialect.wide is not None,
        hides_widenings=dialect.opaque != TRANSPARENT,
        hides_wide_sums=dialect.hides_wide_sums,
        has_goto=dialect.has_goto,
        has_subgroups=bool(dialect.subgroup),
    )


def _signature(routine: ir.Routine) -> tuple[object, ...]:
    """It is the same for a restructured copy."""
    return routine.name, *(param.type for param in routine.params)


class _Emitter(StatementWriter):
    def __init__(
        self, program: ir.Program, threads: Sequence[ir.Body], dialect: Dialect, is_disjoint: bool
    ) -> None:
        """`threads` is the code. The `program` gives the parameters, and what to inline."""
        # A routine's own arithmetic stays exact, even under fast math.
        exact = replace(dialect, functions={**dialect.functions, **dialect.exact_functions})
        super().__init__(exact if program.fast_math else dialect)
        self._is_disjoint = is_disjoint
        self._fast_routines = dialect.fast_routines if program.fast_math else {}
        self._called = set(map(_signature, routines_to_call(program)))
        # Inside a wrapper, a body with a loop that stores must stay a call: see `metal.py`.
        self._is_out_of_line = bool(dialect.wrapper) and any(
            map(stores_in_a_loop, program.launches)
        )
        for body in threads:
            self._define_needs(body)
        self._dialect = dialect
        for number, pair in enumerate(zip(program.launches, threads, strict=True)):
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
        is_called = routine.is_cold or _signature(routine) in self._called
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

    def _launch(self, name: str, launch: ir.Launch, body: ir.Body) -> None:
        dialect = self._dialect
        params, arrays = self._parameters(launch), ir.buffers_of(body)
        shared = [buffer for buffer in arrays if buffer.space is ir.Space.SHARED]
        pointers = (f", {dialect.shared} {self._types[b.element]}* {self._name(b)}" for b in shared)
        header = dialect.entry.format(
            name=name,
            inlining=dialect.called if self._is_out_of_line else dialect.inlined,
            room=self._room(launch),
            params=dialect.separator.join(param.declaration for param in params),
            shared_params=dialect.wrapper and "".join(pointers),
        )
        with self._braces(header):
            for param in params:
                if param.unpacking:
                    self._line(param.unpacking)
            self._declare_arrays(arrays)
            self._body(body)
        if dialect.wrapper:
            declared, wrapper = " ".join(map(self._array, shared)), dialect.wrapper
            names = "".join(f", {self._name(buffer)}" for buffer in shared)
            self._line(wrapper.format(name=name, shared_arrays=declared, shared_names=names))

    def _room(self, launch: ir.Launch) -> str:
        if launch.faults:
            return self._dialect.room_for_checks
        groups = launch.tiling.groups_at_once if isinstance(launch.tiling, ir.Teams) else 0
        return self._dialect.room_for_groups.format(groups=groups) if groups else ""

    def _parameters(self, launch: ir.Launch) -> list[Passing]:
        dialect, interface = self._dialect, Interface(launch)
        passed: list[tuple[Passing, str, str]] = []
        has_barriers = has_barrier(launch.loop.body) or isinstance(launch.tiling, ir.Teams)
        for buffer in interface.buffers:
            const = "" if buffer in interface.written else "const "
            pointer = dialect.pointer.format(const=const, type=self._types[buffer.element])
            # A barrier publishes other threads' stores, which `restrict` would let us miss.
            is_published = buffer in interface.written and has_barriers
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

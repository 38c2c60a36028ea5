"""A program as an LLVM module.

Each launch is `void entry(ptr arguments, i64 begin, i64 end, ptr context)`, which runs a stretch
of its iterations, in row-major order. A launch with reductions counts in groups instead. One with
accumulators also has `entry.open` and `entry.merge`: see `copies`.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from tack.codegen.interface import Interface, entry_name, identifier
from tack.codegen.llvm import copies, faults, printing
from tack.codegen.llvm.context import LOCALS_ALIGNMENT, Context
from tack.codegen.llvm.inner import InnerSimdEmitter
from tack.codegen.llvm.instructions import FAST_MATH_FLAGS
from tack.codegen.llvm.scalar import ScalarEmitter
from tack.codegen.llvm.simd import SimdEmitter
from tack.codegen.llvm.text import METADATA, Code, Operand, constant, long, type_name
from tack.codegen.llvm.workgroups import WorkgroupEmitter
from tack.ir import nodes as ir
from tack.ir.analysis.inlining import routines_to_call
from tack.ir.machine import Machine
from tack.ir.passes.cpu.strategy import Strategy, routine_vectors

# Groups start at multiples of this and of the lanes, so that only the last one has a masked tail.
_GROUP_ALIGNMENT = 32


class Module:
    def __init__(self, program: ir.Program, machine: Machine, strategies: list[Strategy]) -> None:
        """There is a strategy for each of the program's launches."""
        self.machine = machine
        self._flags = FAST_MATH_FLAGS if program.fast_math else ""
        self._called = routines_to_call(program)
        self._names: dict[object, str] = {}
        statements = (node for launch in program.launches for node in ir.walk(launch.body))
        self._parts = [printing.source()] if any(type(n) is ir.Print for n in statements) else []
        self.faults = program.launches[0].faults if program.launches else None
        self._parts += [faults.SOURCE] if self.faults else []
        self._parts += [METADATA] * any(each.inner_loops for each in strategies)
        self.exports: list[str] = []
        self.local_bytes: list[int] = []  # By launch: what it needs at `Context.LOCALS`.
        for number, strategy in enumerate(strategies):
            self._launch(entry_name(program, number), strategy)
        self.choices = [strategy.choice for strategy in strategies]
        self.summary = "".join(f"; launch {k}: {choice}\n" for k, choice in enumerate(self.choices))
        self.text = "\n".join([self.summary, *self._parts])

    # --- Globals ---

    def _name(self, key: object, stem: str) -> tuple[str, bool]:
        """The global's name, and whether it has yet to be defined."""
        is_new = key not in self._names
        return self._names.setdefault(key, f"@{identifier(stem)}.{len(self._names)}"), is_new

    def table(self, buffer: ir.Buffer) -> str:
        name, is_new = self._name(buffer, "table")
        if is_new:
            entries = ", ".join(str(constant(ir.const(buffer.element, v))) for v in buffer.values)
            type = f"[{buffer.size} x {type_name(buffer.element)}]"
            self._parts.append(f"{name} = private constant {type} [{entries}]")
        return name

    def string(self, text: str) -> str:
        name, is_new = self._name(text, "text")
        if is_new:
            data = text.encode() + b"\0"
            escaped = "".join(f"\\{byte:02x}" for byte in data)
            self._parts.append(f'{name} = private constant [{len(data)} x i8] c"{escaped}"')
        return name

    def routine(self, routine: ir.Routine, lanes: int) -> str:
        name, is_new = self._name((routine, lanes), f"routine {routine.name}")
        if is_new:
            # Routines are never compiled with fast math: their accuracy depends on the order.
            emitter = ScalarEmitter(Code(), self, "")
            if lanes > 1:
                emitter = SimdEmitter(Code(), self, "", routine_vectors(routine, lanes))
            for param in routine.params:
                emitter.values[param] = Operand(type_name(param.type, lanes), f"%p{param.slot}")
            emitter.body(routine.body)
            result = emitter.code.get(emitter.slots[routine.result])
            if result.type != type_name(routine.result.type, lanes):
                result = emitter.code.splat(result, lanes)
            emitter.code.leave(result)
            params = ", ".join(str(emitter.values[param]) for param in routine.params)
            inlining = "noinline" if routine in self._called else "alwaysinline"
            header = f"internal {result.type} {name}({params}) {inlining}"
            self._parts.append(emitter.code.define(f"{header}{' cold' * routine.is_cold} nounwind"))
        return name

    def routine_by_lane(self, routine: ir.Routine, lanes: int) -> str:
        """A rare routine is called for each lane of a mask, as scalar code compiles sooner."""
        name, is_new = self._name((routine, lanes, "by lane"), f"lanes {routine.name}")
        if is_new:
            emitter = SimdEmitter(Code(), self, "", routine_vectors(routine, lanes))
            params = [Operand(type_name(p.type, lanes), f"%p{p.slot}") for p in routine.params]
            emitter.mask, type = Operand(emitter.mask.type, "%mask"), routine.result.type
            call = partial(emitter.code.call, type_name(type), self.routine(routine, 1))
            result = emitter.by_lane(type, call, params)
            emitter.code.leave(result)
            signature = ", ".join(map(str, [*params, emitter.mask]))
            header = f"internal {result.type} {name}({signature}) noinline cold nounwind"
            self._parts.append(emitter.code.define(header))
        return name

    # --- Launches ---

    def _launch(self, name: str, strategy: Strategy) -> None:
        launch, interface = strategy.launch, Interface(strategy.launch)
        emitter: ScalarEmitter
        if strategy.groups is not None:
            emitter = WorkgroupEmitter(Code(), self, self._flags, strategy)
        elif strategy.vectors.lanes > 1:
            emitter = SimdEmitter(Code(), self, self._flags, strategy.vectors)
        else:
            emitter = InnerSimdEmitter(Code(), self, self._flags, strategy)

        params = []
        for number, buffer in enumerate(interface.buffers):
            emitter.pointers[buffer] = f"%a{number}.{identifier(buffer.name)}"
            promise = " noalias" * interface.is_exclusive(buffer, strategy.is_disjoint)
            params.append(f"ptr{promise} {emitter.pointers[buffer]}")
        for param in interface.params:
            operand = Operand(type_name(param.type), f"%p{param.slot}.{identifier(param.name)}")
            emitter.values[param] = operand
            params.append(str(operand))
        for number, buffer in enumerate(strategy.copies):
            emitter.copies[buffer] = Operand("ptr", f"%c{number}")
            params.append(f"ptr noalias %c{number}")
        offsets = [0]
        for number, buffer in enumerate(strategy.on_heap):
            lines = -(-buffer.nbytes * emitter.lanes // LOCALS_ALIGNMENT)
            offsets.append(offsets[-1] + lines * LOCALS_ALIGNMENT)
            emitter.pointers[buffer] = f"%l{number}.{identifier(buffer.name)}"
            promise = f"noalias align {LOCALS_ALIGNMENT} dead_on_return"
            params.append(f"ptr {promise} {emitter.pointers[buffer]}")
        self.local_bytes.append(offsets.pop())

        emitter.leave_after_a_fault()
        emitter.body(launch.setup)
        if launch.gate:
            is_open = emitter.scalar(launch.gate.is_open)
            with emitter.code.when(emitter.code.compare("icmp eq", is_open, Operand("i1", "0"))):
                emitter.code.leave()
        begin, end = Operand("i64", "%begin"), Operand("i64", "%end")
        emitted = launch if strategy.groups else replace(launch, loop=strategy.loop)
        (_reduce_groups if launch.partials else _iterate)(emitter, emitted, begin, end)
        emitter.code.leave()
        # Only a function's own parameters can carry `noalias`, so the body stays a function.
        signature = ", ".join([*params, str(begin), str(end)])
        header = f"internal void @{name}.body({signature}) noinline nounwind"
        scalars = [*(emitter.values[param] for param in interface.params), begin, end]
        header += _stack_attribute(strategy)
        self._parts.append(emitter.code.define(header, scalars))

        numbers = range(len(strategy.copies))

        def run(entry: ScalarEmitter) -> None:
            arguments = [Operand("ptr", entry.pointers[buffer]) for buffer in interface.buffers]
            arguments += [entry.values[param] for param in interface.params]
            arguments += [entry.code.get(copies.slot_of(entry, k)) for k in numbers]
            arguments += [_local_array(entry.code, offset) for offset in offsets]
            listed = ", ".join(map(str, [*arguments, begin, end]))
            entry.code.do(f"call void @{name}.body({listed})")

        self._export(name, f"{begin}, {end}, ptr %context", interface, run)
        if strategy.copies:
            if self._name("allocator", "")[1]:
                self._parts.append(copies.DECLARATIONS)
            opening = partial(copies.open_copies, strategy=strategy)
            self._export(f"{name}.open", "ptr %context, i64 %threads", interface, opening)
            merging = partial(copies.merge_copies, strategy=strategy)
            self._export(f"{name}.merge", "ptr %context", interface, merging)

    def _export(
        self, name: str, params: str, interface: Interface, write: Callable[[ScalarEmitter], None]
    ) -> None:
        """A function that the scheduler calls, with the launch's arguments as a word each."""
        emitter = ScalarEmitter(Code(), self, "")
        code = emitter.code
        for position, item in enumerate([*interface.buffers, *interface.params]):
            field = code.offset("i64", "%arguments", long(position))
            if isinstance(item, ir.Param):
                emitter.values[item] = emitter.load(type_name(item.type), field)
            elif isinstance(item, ir.Buffer):
                emitter.pointers[item] = emitter.load("ptr", field).name
        write(emitter)
        code.leave()
        self._parts.append(code.define(f"void @{name}(ptr %arguments, {params}) nounwind"))
        self.exports.append(name)


def _local_array(code: Code, offset: int) -> Operand:
    heap = code.get(code.offset("ptr", "%context", long(Context.LOCALS)))
    return code.offset("i8", heap.name, long(offset))


def _stack_attribute(strategy: Strategy) -> str:
    """Unasked, LLVM spills vectors to a stack that is aligned for 16 bytes only.

    If such a slot happens to straddle two pages, a loop whose rounds wait for it takes two or three
    times as long. Code without inner loops does not wait, and would miss the register this costs.
    """
    has_vectors = strategy.choice.lanes > 1 or bool(strategy.inner_loops)
    has_rounds = any(isinstance(n, (ir.For, ir.Loop)) for n in ir.walk(strategy.launch.loop.body))
    return ' "stackrealign"' if has_vectors and has_rounds else ""


def _iterate(emitter: ScalarEmitter, launch: ir.Launch, begin: Operand, end: Operand) -> None:
    code, loop = emitter.code, launch.loop
    if isinstance(emitter, WorkgroupEmitter):
        emitter.run_groups(begin, end)
        return
    if not loop.indices:
        emitter.body(loop.body)
        return
    if len(loop.indices) == 1:
        emitter.sweep(loop, begin, end)
        return

    # Divide once to find the first row, then count through the rows like an odometer.
    *outer_counts, row_length = [emitter.scalar(count) for count in loop.counts]
    column = code.variable(code.binary("urem", begin, row_length))
    rest = code.binary("udiv", begin, row_length)
    digits = []
    for count in reversed(outer_counts):
        digits.append(code.variable(code.binary("urem", rest, count)))
        rest = code.binary("udiv", rest, count)
    remaining = code.variable(code.binary("sub", end, begin))
    with code.loop() as done:
        left, start = code.get(remaining), code.get(column)
        code.jump_unless(code.compare("icmp sgt", left, long(0)), done)
        length = code.call("i64", "@llvm.umin", left, code.binary("sub", row_length, start))
        carry = long(1)
        for index, count, digit in zip(
            loop.indices[-2::-1], outer_counts[::-1], digits, strict=True
        ):
            emitter.values[index] = code.get(digit)
            following = code.binary("add", emitter.values[index], carry)
            wraps = code.compare("icmp eq", following, count)
            code.set(digit, code.select(wraps, long(0), following))
            carry = code.convert("zext", wraps, "i64")
        emitter.sweep(loop, start, code.binary("add", start, length))
        code.set(remaining, code.binary("sub", left, length))
        code.set(column, long(0))


def _reduce_groups(emitter: ScalarEmitter, launch: ir.Launch, begin: Operand, end: Operand) -> None:
    assert launch.groups is not None
    code, total = emitter.code, emitter.product(launch.loop.counts)
    share = code.binary("udiv", code.binary("sub", total, long(1)), emitter.scalar(launch.groups))
    alignment = max(_GROUP_ALIGNMENT, emitter.lanes)
    share = code.binary("add", code.binary("or", share, long(alignment - 1)), long(1))
    with code.count(begin, end) as group:
        for reduction, partials in launch.partials.items():
            emitter.combiners[reduction] = partials.combine
            emitter.slots[reduction] = code.variable(constant(reduction.identity, emitter.lanes))
        first = code.call("i64", "@llvm.umin", code.binary("mul", group, share), total)
        last = code.call("i64", "@llvm.umin", code.binary("add", first, share), total)
        _iterate(emitter, launch, first, last)
        for reduction, partials in launch.partials.items():
            emitter.store(emitter.address(partials.buffer, group), emitter.total(reduction))

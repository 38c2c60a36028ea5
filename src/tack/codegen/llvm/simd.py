"""One iteration per SIMD lane, with branches and loops run under masks.

Two invariants hold. At least one lane is on wherever code runs, so uniform work is done once,
as scalar code, with no guard. And a lane that is off may hold anything: it still computes, but
never touches memory, and a local keeps its value for a lane that will read it again.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from tack.codegen.llvm import instructions
from tack.codegen.llvm.lanes import Access, Lanes
from tack.codegen.llvm.scalar import Globals, ScalarEmitter
from tack.codegen.llvm.text import Code, Operand, constant, integers, long, type_name
from tack.ir import nodes as ir
from tack.ir.arithmetic import convert
from tack.ir.types import SIGNED, boolean

# A branch this short and this harmless runs without testing whether any lane takes it.
_UNTESTED_LIMIT = 12
_HARMLESS = (ir.Op, ir.Read, ir.Declare, ir.Assign, ir.Accumulate, ir.Exit)

# A body larger than this is compiled once, masked, and not again for whole vectors.
_DUPLICATION_LIMIT = 1_500


class SimdEmitter(ScalarEmitter):
    def __init__(self, code: Code, module: Globals, flags: str, shape: Lanes, lanes: int) -> None:
        super().__init__(code, module, flags)
        self.shape, self.lanes = shape, lanes
        self._all_on = constant(ir.const(boolean, 1), lanes)
        self._mask = self._all_on
        self._depth = 0  # The divergent constructs around this point.
        self._rejoin = ""  # The end of the innermost of them, where lanes may come back on.
        self._declared_at: dict[ir.Local, int] = {}
        self._exited: dict[ir.Label, Operand] = {}  # The lanes waiting at each block's end.

    def vector(self, value: ir.Value) -> Operand:
        if isinstance(value, ir.Const):
            return constant(value, self.lanes)
        stride = self.shape.strides.get(value)
        if stride is None and self.shape.varies(value):
            return self.values[value]
        first = self.code.splat(self.values[value], self.lanes)
        if not stride:
            return first
        steps = [convert(lane * stride, SIGNED[value.type.bits]) for lane in range(self.lanes)]
        return self.code.binary("add", first, integers(type_name(value.type), steps))

    def sweep(self, loop: ir.Parallel, start: Operand, stop: Operand) -> None:
        code, index, lanes = self.code, loop.indices[-1], self.lanes
        if sum(1 for _ in ir.walk(loop.body)) <= _DUPLICATION_LIMIT:
            spare = code.binary("and", code.binary("sub", stop, start), long(lanes - 1))
            whole_end = code.binary("sub", stop, spare)
            with code.count(start, whole_end, lanes) as self.values[index]:
                self.nested(loop.body)
            start = whole_end
        with code.count(start, stop, lanes) as self.values[index]:
            left = code.binary("sub", stop, self.values[index])
            left = code.convert("trunc", code.call("i64", "@llvm.umin", left, long(lanes)), "i32")
            positions = integers("i32", range(lanes))
            self._mask = code.compare("icmp slt", positions, code.splat(left, lanes))
            self.body(loop.body)
        self._mask = self._all_on

    def total(self, reduction: ir.Reduction) -> Operand:
        """Fold the lanes in halves."""
        code, lanes = self.code, self.lanes
        total, half = code.get(self.slots[reduction]), lanes // 2
        while half:
            upper = code.shuffle(total, [(lane + half) % lanes for lane in range(lanes)])
            total, half = self.combine(reduction, total, upper, lanes), half // 2
        return code.lane(total, long(0))

    def statement(self, node: ir.Statement) -> None:
        code, shape = self.code, self.shape
        match node:
            case ir.Op() if shape.varies(node) and node not in shape.strides:
                operands = [self.vector(operand) for operand in node.operands]
                self.values[node] = instructions.operation(
                    code, node, operands, self.lanes, self.flags
                )
            case ir.Call() if shape.varies(node) and node.routine.is_cold:
                # It seldom runs, and its scalar form compiles much sooner.
                call = partial(
                    code.call, type_name(node.type), self.module.routine(node.routine, 1)
                )
                self.values[node] = self._by_lane(node, call, *map(self.vector, node.operands))
            case ir.Call() if shape.varies(node):
                # A tame argument keeps the lanes that are off away from the slow paths.
                ones = [self.vector(ir.const(operand.type, 1)) for operand in node.operands]
                operands = list(map(self._blend, map(self.vector, node.operands), ones))
                function = self.module.routine(node.routine, self.lanes)
                self.values[node] = code.call(type_name(node.type, self.lanes), function, *operands)
            case ir.Declare() if shape.varies(node.local):
                self.slots[node.local] = code.variable(self.vector(node.value))
                self._declared_at[node.local] = self._depth
            case ir.Assign() if shape.varies(node.local):
                slot, value = self.slots[node.local], self.vector(node.value)
                has_waiting_lanes = self._depth > self._declared_at[node.local]
                code.set(slot, self._blend(value, code.get(slot)) if has_waiting_lanes else value)
            case ir.Accumulate():
                old = code.get(slot := self.slots[node.reduction])
                new = self.combine(node.reduction, old, self.vector(node.value), self.lanes)
                code.set(slot, self._blend(new, old))
            case ir.Load() if shape.varies(node):
                self.values[node] = self._load(node)
            case ir.Store():
                self._store(node)
            case ir.Atomic():
                # Lanes take turns, since several may name one element.
                update = partial(instructions.atomic, code, node)
                operands = [self._addresses(node), self.vector(node.value)]
                self.values[node] = self._by_lane(node, update, *operands)
            case ir.Exit() if shape.diverges(node.label):
                exited = self._exited[node.label]
                code.set(exited, code.binary("or", code.get(exited), self._mask))
                code.jump(self._rejoin)
            case ir.If() | ir.Loop() | ir.For() | ir.Block():
                self._control(node)
            case _:
                super().statement(node)

    # --- Masks ---

    def _blend(self, new: Operand, old: Operand) -> Operand:
        return new if self._mask is self._all_on else self.code.select(self._mask, new, old)

    def _and(self, mask: Operand, other: Operand) -> Operand:
        return other if mask is self._all_on else self.code.binary("and", mask, other)

    def _not(self, mask: Operand) -> Operand:
        return self.code.binary("xor", mask, self._all_on)

    def _any(self, mask: Operand) -> Operand:
        return self.code.call("i1", "@llvm.vector.reduce.or", mask)

    def _drop_exited(self, node: ir.Statement) -> None:
        for label in self.shape.escapes[node]:
            self._mask = self._and(self._mask, self._not(self.code.get(self._exited[label])))

    @contextmanager
    def _diverging(self) -> Iterator[None]:
        mask, rejoin = self._mask, self._rejoin
        self._rejoin = self.code.fresh("rejoin")
        self._depth += 1
        yield
        self._depth -= 1
        self.code.place(self._rejoin)
        self._mask, self._rejoin = mask, rejoin

    def _by_lane(
        self, node: ir.Value, scalar: Callable[..., Operand], *vectors: Operand
    ) -> Operand:
        """Run scalar code for each lane that is on, in order."""
        code = self.code
        results = code.variable(constant(ir.const(node.type, 0), self.lanes))
        waiting = code.variable(code.convert("bitcast", self._mask, f"i{self.lanes}"))
        with code.loop() as done:
            bits = code.get(waiting)
            code.jump_unless(code.compare("icmp ne", bits, Operand(bits.type, "0")), done)
            code.set(
                waiting, code.binary("and", bits, code.binary("sub", bits, Operand(bits.type, "1")))
            )
            lane = code.call(bits.type, "@llvm.cttz", bits, "i1 true")
            result = scalar(*[code.lane(vector, lane) for vector in vectors])
            code.set(
                results,
                code.value(results.type, f"insertelement {code.get(results)}, {result}, {lane}"),
            )
        return code.get(results)

    # --- Control ---

    def nested(self, body: ir.Body) -> None:
        mask = self._mask
        self.body(body)
        self._mask = mask

    def round(self, loop: ir.Loop | ir.For) -> None:
        mask = self._mask
        self._drop_exited(loop)
        self.body(loop.body)
        self._mask = mask

    def _control(self, node: ir.If | ir.Loop | ir.For | ir.Block) -> None:
        code = self.code
        if not self.shape.diverges(node):
            super().statement(node)
        elif isinstance(node, ir.If):
            condition = self.vector(node.condition)
            self._arm(node.then, condition)
            if node.otherwise:
                self._arm(node.otherwise, self._not(condition))
        elif isinstance(node, ir.For):
            self._uneven_loop(node)
        elif isinstance(node, ir.Block):
            self._exited[node.label] = code.variable(constant(ir.const(boolean, 0), self.lanes))
            with self._diverging():
                self.body(node.body)
        if self.shape.escapes[node]:
            self._drop_exited(node)
            code.jump_unless(self._any(self._mask), self._rejoin)

    def _arm(self, body: ir.Body, condition: Operand) -> None:
        with self._diverging():
            self._mask = self._and(self._mask, condition)
            if len(body) > _UNTESTED_LIMIT or not all(isinstance(n, _HARMLESS) for n in body):
                self.code.jump_unless(self._any(self._mask), self._rejoin)
            self.body(body)

    def _uneven_loop(self, node: ir.For) -> None:
        """The index is uniform; each lane stays on for as many rounds as it needs."""
        code, counts = self.code, self.vector(node.count)
        slot = code.variable(constant(ir.const(node.index.type, 0)))
        with self._diverging(), code.loop():
            index = self.values[node.index] = code.get(slot)
            code.set(slot, code.binary("add", index, constant(ir.const(node.index.type, 1))))
            self._drop_exited(node)
            is_due = code.compare("icmp ult", code.splat(index, self.lanes), counts)
            self._mask = self._and(self._mask, is_due)
            code.jump_unless(self._any(self._mask), self._rejoin)
            self.body(node.body)

    # --- Memory. A local array holds one vector per element. ---

    def _row(self, node: ir.Load | ir.Store) -> Operand:
        type, index = type_name(node.buffer.element, self.lanes), self.scalar(node.index)
        row = self.code.value(
            "ptr", f"getelementptr {type}, ptr {self.pointer(node.buffer)}, {index}"
        )
        return Operand(type, row.name)

    def _addresses(self, node: ir.Load | ir.Store | ir.Atomic) -> Operand:
        code, index, lanes = self.code, self.vector(node.index), self.lanes
        if node.buffer.space is ir.Space.PRIVATE:
            rows = code.binary("mul", index, constant(ir.const(node.index.type, lanes), lanes))
            index = code.binary("add", rows, integers(type_name(node.index.type), range(lanes)))
        base = f"{type_name(node.buffer.element)}, ptr {self.pointer(node.buffer)}"
        return code.value(f"<{lanes} x ptr>", f"getelementptr {base}, {index}")

    def _spread(self, vector: Operand, stride: int) -> Operand:
        """Each lane `stride` positions after the one before, with zeros between."""
        positions = range(self.lanes * stride)
        return self.code.shuffle(
            vector, [self.lanes if p % stride else p // stride for p in positions]
        )

    def _load_run(self, type: str, address: Operand, mask: Operand) -> Operand:
        if mask is self._all_on:
            return self.load(type, address)
        pointer = f"ptr align 1 {address.name}"
        loaded = self.code.call(type, "@llvm.masked.load", pointer, mask, f"{type} zeroinitializer")
        # LLVM 22.1 folds a masked load into a later select on its mask, and so moves it past
        # stores. The freeze hides it: see test_a_masked_load_stays_before_a_store.
        return self.code.value(type, f"freeze {loaded}")

    def _store_run(self, address: Operand, value: Operand, mask: Operand) -> None:
        if mask is self._all_on:
            self.store(address, value)
        else:
            self.code.do(
                f"call void @llvm.masked.store({value}, ptr align 1 {address.name}, {mask})"
            )

    def _run_start(self, node: ir.Load | ir.Store, scattered: str) -> Operand:
        """Lane 0's address, having jumped to `scattered` unless the other lanes follow it."""
        code, indices = self.code, self.vector(node.index)
        first = code.lane(indices, long(0))
        steps = integers(first.type, range(self.lanes))
        run = code.binary("add", code.splat(first, self.lanes), steps)
        strays = self._and(self._mask, code.compare("icmp ne", indices, run))
        code.jump_unless(code.binary("xor", self._any(strays), Operand("i1", "1")), scattered)
        return self.address(node.buffer, first)

    def _load(self, node: ir.Load) -> Operand:
        code, type, access = self.code, type_name(node.type, self.lanes), self.shape.access(node)
        if access is Access.UNIFORM:
            return code.get(self._row(node))
        if access is Access.CONTIGUOUS:
            return self._load_run(
                type, self.address(node.buffer, self.scalar(node.index)), self._mask
            )
        if access is Access.INTERLEAVED:
            stride = self.shape.strides[node.index]
            address, count = self.address(node.buffer, self.scalar(node.index)), self.lanes * stride
            if self._mask is self._all_on:  # All that lies between the first and the last is there.
                mask = integers("i1", [int(p <= count - stride) for p in range(count)])
            else:
                mask = self._spread(self._mask, stride)
            run = self._load_run(type_name(node.type, count), address, mask)
            return code.shuffle(run, range(0, count, stride))
        result, end = code.allocate(type), code.fresh("loaded")
        if access is Access.MOSTLY_CONTIGUOUS:
            scattered = code.fresh("gather")
            code.set(result, self._load_run(type, self._run_start(node, scattered), self._mask))
            code.jump(end)
            code.place(scattered)
        addresses = self._addresses(node)
        pointers, zeros = f"{addresses.type} align 1 {addresses.name}", f"{type} zeroinitializer"
        code.set(result, code.call(type, "@llvm.masked.gather", pointers, self._mask, zeros))
        code.place(end)
        return code.get(result)

    def _store(self, node: ir.Store) -> None:
        code, access = self.code, self.shape.access(node)
        if access is Access.UNIFORM and node.buffer.space is not ir.Space.PRIVATE:
            super().statement(node)
            return
        value = self.vector(node.value)
        if access is Access.UNIFORM:
            row = self._row(node)
            code.set(row, self._blend(value, code.get(row)))
            return
        if access in (Access.CONTIGUOUS, Access.INTERLEAVED):
            mask, stride = self._mask, self.shape.strides[node.index]
            if stride > 1:
                value, mask = self._spread(value, stride), self._spread(mask, stride)
            self._store_run(self.address(node.buffer, self.scalar(node.index)), value, mask)
            return
        end = code.fresh("stored")
        if access is Access.MOSTLY_CONTIGUOUS:
            scattered = code.fresh("scatter")
            self._store_run(self._run_start(node, scattered), value, self._mask)
            code.jump(end)
            code.place(scattered)
        addresses = self._addresses(node)
        pointers = f"{addresses.type} align 1 {addresses.name}"
        code.do(f"call void @llvm.masked.scatter({value}, {pointers}, {self._mask})")
        code.place(end)

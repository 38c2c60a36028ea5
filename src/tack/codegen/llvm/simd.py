"""One iteration per SIMD lane, with branches and loops run under masks.

Two invariants hold. At least one lane is on wherever code runs, so uniform work is done once,
as scalar code, with no guard. And a lane that is off may hold anything: it still computes, but
never touches memory, and a local keeps its value for a lane that will read it again.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from tack.codegen.llvm import instructions
from tack.codegen.llvm.lanes import Lanes
from tack.codegen.llvm.masked import MaskedEmitter
from tack.codegen.llvm.scalar import Globals
from tack.codegen.llvm.text import Code, Operand, constant, integers, long, type_name
from tack.ir import nodes as ir
from tack.ir.types import boolean, f64

# A branch this short and this harmless runs without testing whether any lane takes it.
_UNTESTED_LIMIT = 12
_HARMLESS = (ir.Op, ir.Read, ir.Declare, ir.Assign, ir.Accumulate, ir.Exit)

# A body larger than this is compiled once, masked, and not again for whole vectors.
_DUPLICATION_LIMIT = 1_500


class SimdEmitter(MaskedEmitter):
    def __init__(self, code: Code, module: Globals, flags: str, shape: Lanes, lanes: int) -> None:
        super().__init__(code, module, flags, shape, lanes)
        self._depth = 0  # The divergent constructs around this point.
        self._rejoin = ""  # The end of the innermost of them, where lanes may come back on.
        self._declared_at: dict[ir.Local, int] = {}
        self._exited: dict[ir.Label, Operand] = {}  # The lanes waiting at each block's end.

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
            case ir.Op("quot") if shape.varies(node) and _divides_as_doubles(node):
                self.values[node] = self._quotient(node)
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
            case ir.Load() | ir.Store() if node in shape.records:
                self._record(node)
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

    def _quotient(self, node: ir.Op) -> Operand:
        """No CPU divides integer vectors, but doubles give 32-bit quotients exactly."""
        code, (dividend, divisor), double = self.code, node.operands, type_name(f64, self.lanes)
        widen = instructions.conversion(node.type, f64)
        exact = code.convert(widen, self.vector(dividend), double)
        if self.shape.varies(divisor):
            ratio = code.binary("fdiv", exact, code.convert(widen, self.vector(divisor), double))
        else:
            # The reciprocal is computed once. Rounded a little away from zero, it cannot pull an
            # exact quotient below its integer, and is too close to push any other past the next.
            scalar = code.convert(widen, self.scalar(divisor), "double")
            reciprocal = code.binary("fdiv", constant(ir.const(f64, 1 + 2**-40)), scalar)
            ratio = code.binary("fmul", exact, code.splat(reciprocal, self.lanes))
        narrow = instructions.conversion(f64, node.type)
        return code.convert(narrow, ratio, type_name(node.type, self.lanes))

    # --- Masks ---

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


def _divides_as_doubles(node: ir.Op) -> bool:
    return node.type.bits <= 32 and not isinstance(node.operands[1], ir.Const)

"""One iteration per SIMD lane, with branches and loops run under masks.

Two invariants hold. At least one lane is on wherever code runs, so uniform work is done once,
as scalar code, with no guard. And a lane that is off may hold anything: it still computes, but
never touches memory, and a local keeps its value for a lane that will read it again.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from tack.codegen.llvm import division, instructions
from tack.codegen.llvm.access import VectorMemory
from tack.codegen.llvm.atomics import VectorAtomics
from tack.codegen.llvm.masked import MaskedEmitter
from tack.codegen.llvm.scalar import Globals
from tack.codegen.llvm.text import Code, Operand, constant, integers, long, type_name
from tack.codegen.llvm.tiles import TileMover
from tack.ir import nodes as ir
from tack.ir.analysis.simd.forms import Form
from tack.ir.analysis.simd.lanes import divides_in_doubles, is_worth_skipping
from tack.ir.analysis.simd.records import Record
from tack.ir.passes.cpu.loop_forms import Vectors


class SimdEmitter(MaskedEmitter):
    def __init__(self, code: Code, module: Globals, flags: str, vectors: Vectors) -> None:
        super().__init__(code, module, flags, vectors)
        self._memory = VectorMemory(self)
        self._atomics = VectorAtomics(self, self._memory)
        self._tiles = TileMover(self, self._memory)
        self._depth = 0  # The divergent constructs around this point.
        self._rejoin = ""  # The end of the innermost of them, where lanes may come back on.
        self._declared_at: dict[ir.Local, int] = {}
        self._exited: dict[ir.Label, Operand] = {}  # The lanes waiting at each block's end.

    def sweep(self, loop: ir.Parallel, start: Operand, stop: Operand) -> None:
        """Whole vectors run unmasked, as long as they can. The others run under a mask."""
        code, index, lanes, whole = self.code, loop.indices[-1], self.lanes, self.vectors.whole
        position = code.variable(start)
        is_long = code.compare("icmp sle", start, code.binary("sub", stop, long(lanes)))
        with code.loop() as done:
            if whole is not None:
                with code.when(is_long):
                    self.whole_vectors(whole, index, position, stop)
            first = self.values[index] = code.get(position)
            code.jump_unless(code.compare("icmp slt", first, stop), done)
            code.set(position, code.binary("add", first, long(lanes)))
            left = code.call("i64", "@llvm.umin", code.binary("sub", stop, first), long(lanes))
            limit = code.splat(code.convert("trunc", left, "i32"), lanes)
            self.mask = self.as_mask(code.compare("icmp slt", integers("i32", range(lanes)), limit))
            self.body(self.vectors.general.body)
            self.mask = self.all_on
            if whole is not None and whole.retry is None:  # Only the last vector was left.
                code.jump(done)

    def whole_vectors(self, form: Form, index: ir.Index, position: Operand, stop: Operand) -> None:
        """Advance `position` until less than a vector is left, or `form` gives one up.

        The caller tests that the row holds a vector. For a test in here, LLVM would copy the loop.
        """
        code, step = self.code, long(self.lanes)
        last = code.binary("sub", stop, step)
        self.adopt(form)
        with code.loop() as masked:
            if form.retry is not None:
                self.ends[form.retry] = masked
            with code.loop(may_unroll=not self.vectors.carries) as too_few:
                first = self.values[index] = code.get(position)
                code.jump_unless(code.compare("icmp sle", first, last), too_few)
                self.nested(form.body)
                if code.is_reachable:
                    code.set(position, code.binary("add nsw", first, step))
            if not self.vectors.may_overlap:
                code.jump(masked)
            else:  # The last vector can overlap the one before it, and so be whole.
                code.jump_unless(code.compare("icmp slt", first, stop), masked)
                code.set(position, last)
        self.adopt(self.vectors.general)

    def total(self, reduction: ir.Reduction) -> Operand:
        combine = partial(self.combine, reduction, lanes=self.lanes)
        return self.fold(self.code.get(self.slots[reduction]), combine)

    def statement(self, node: ir.Statement) -> None:
        code, shape, form = self.code, self.shape, self.form
        if isinstance(node, (ir.Load, ir.Store)) and node in form.prefetches and self.is_whole:
            self._memory.prefetch(node, form.prefetches[node])
        match node:
            case ir.Op("quot") if shape.varies(node) and divides_in_doubles(node):
                self.values[node] = division.quotient(self, node)
            case ir.Op() if shape.varies(node) and node not in shape.strides:
                operands = [self.vector(operand) for operand in node.operands]
                self.values[node] = instructions.operation(
                    code, node, operands, self.lanes, self.flags
                )
            case ir.Call() if shape.varies(node) and node.routine.is_cold:
                function = self.module.routine_by_lane(node.routine, self.lanes)
                operands = [*map(self.vector, node.operands), self.mask]
                self.values[node] = code.call(type_name(node.type, self.lanes), function, *operands)
            case ir.Call() if shape.varies(node):
                # Lanes that are off get a 1, which keeps them away from the routine's slow paths.
                ones = [self.vector(ir.const(operand.type, 1)) for operand in node.operands]
                operands = list(map(self.blend, map(self.vector, node.operands), ones))
                function = self.module.routine(node.routine, self.lanes)
                self.values[node] = code.call(type_name(node.type, self.lanes), function, *operands)
            case ir.Intrinsic(op="uniform"):
                self.values[node] = self.scalar(node.operands[0])
            case ir.If(then=(ir.Exit(label=label),), otherwise=()) if (
                label is form.retry and not shape.diverges(node)
            ):
                holds = code.binary("xor", self.scalar(node.condition), Operand("i1", "1"))
                code.jump_unless(code.usually(holds), self.ends[label])
            case ir.Declare() if shape.varies(node.local):
                self.slots[node.local] = code.variable(self.vector(node.value))
                self._declared_at[node.local] = self._depth
            case ir.Assign() if shape.varies(node.local):
                slot, value = self.slots[node.local], self.vector(node.value)
                has_waiting_lanes = self._depth > self._declared_at.get(node.local, -1)
                code.set(slot, self.blend(value, code.get(slot)) if has_waiting_lanes else value)
            case ir.Accumulate():
                old = code.get(slot := self.slots[node.reduction])
                new = self.combine(node.reduction, old, self.vector(node.value), self.lanes)
                code.set(slot, self.blend(new, old))
            case ir.Load() if node in form.tiles.of:
                self.values[node] = code.get(self._tiles.slots[node])
            case ir.Store() if node in form.tiles.of:
                code.set(self._tiles.slots[node], self.vector(node.value))
            case ir.Load() if node in form.records.repeats:
                self.values[node] = self.values[form.records.repeats[node]]
            case ir.Load() | ir.Store() if (record := form.records.of.get(node)) is not None:
                if node is record.anchor:
                    self._move(record)
            case ir.Load() if shape.varies(node):
                self.values[node] = self._memory.load(node)
            case ir.Store():
                self._memory.store(node)
            case ir.Check() if shape.varies(node.index) or shape.varies(node.extent):
                self._check(node)
            case ir.Atomic():
                self._atomics.update(node)
            case ir.Exit() if shape.diverges(node.label):
                exited = self._exited[node.label]
                code.set(exited, code.binary("or", code.get(exited), self.mask))
                code.jump(self._rejoin)
            case ir.If() | ir.Loop() | ir.For() | ir.Block():
                self._control(node)
            case _:
                super().statement(node)

    def _check(self, node: ir.Check) -> None:
        code, indices, extents = self.code, self.vector(node.index), self.vector(node.extent)
        is_outside = code.compare("icmp uge", indices, extents)
        fails = self.blend(is_outside, Operand(is_outside.type, "zeroinitializer"))
        with code.when(code.rarely(code.call("i1", "@llvm.vector.reduce.or", fails))):
            index = code.lane(indices, lane := self.first_of(fails))
            varies = self.shape.varies(node.extent)  # As the length of a slice may.
            self.fail(node, index, code.lane(extents, lane) if varies else self.scalar(node.extent))

    def _move(self, record: Record) -> None:
        if loads := [field for field in record.fields if isinstance(field, ir.Load)]:
            self.values.update(zip(loads, self._memory.load_record(record), strict=True))
        else:
            values = [self.vector(f.value) for f in record.fields if isinstance(f, ir.Store)]
            self._memory.store_record(record, values)

    # --- Masks ---

    def _drop_exited(self, node: ir.Statement) -> None:
        for label in self.shape.escapes[node]:
            self.restrict(self.negated(self.code.get(self._exited[label])))

    @contextmanager
    def _diverging(self) -> Iterator[None]:
        mask, rejoin = self.mask, self._rejoin
        self._rejoin = self.code.fresh("rejoin")
        self._depth += 1
        yield
        self._depth -= 1
        self.code.place(self._rejoin)
        self.mask, self._rejoin = mask, rejoin

    # --- Control ---

    def nested(self, body: ir.Body) -> None:
        mask = self.mask
        self.body(body)
        self.mask = mask

    def round(self, loop: ir.Loop | ir.For) -> None:
        mask = self.mask
        self._drop_exited(loop)
        self.body(loop.body)
        self.mask = mask

    def _control(self, node: ir.If | ir.Loop | ir.For | ir.Block) -> None:
        code = self.code
        if isinstance(node, ir.For) and node in self.form.tiles.in_loop:
            self._tiled_loop(node)
        elif not self.shape.diverges(node):
            super().statement(node)
        elif isinstance(node, ir.If):
            taken = self.mask_of(node.condition)
            self._arm(node.then, taken)
            if node.otherwise:
                self._arm(node.otherwise, self.negated(taken))
        elif isinstance(node, ir.For):
            self._uneven_loop(node)
        elif isinstance(node, ir.Block):
            self._exited[node.label] = code.variable(Operand(self.mask.type, "zeroinitializer"))
            with self._diverging():
                self.body(node.body)
        if self.shape.escapes[node]:
            self._drop_exited(node)
            code.jump_unless(self.any_on(), self._rejoin)

    def _arm(self, body: ir.Body, taken: Operand) -> None:
        with self._diverging():
            self.restrict(taken)
            last = body[-1] if body else None
            gives_up = isinstance(last, ir.Exit) and last.label is self.form.retry
            if gives_up or is_worth_skipping(body):
                self.code.jump_unless(self.any_on(), self._rejoin)
            self.body(body)

    def _tiled_loop(self, node: ir.For) -> None:
        """It never ends early. If its count varies, it runs for as long as any lane needs."""
        code, tiles = self.code, self.form.tiles.in_loop[node]
        if not self.shape.diverges(node):
            with self._tiles.rounds(node, tiles, self.scalar(node.count)):
                self.nested(node.body)
            return
        counts = self.vector(node.count)
        counts = self.blend(counts, Operand(counts.type, "zeroinitializer"))
        longest = code.call(type_name(node.count.type), "@llvm.vector.reduce.umax", counts)
        with self._tiles.rounds(node, tiles, longest), self._diverging():
            self.restrict(self.as_mask(code.compare("icmp ult", self.vector(node.index), counts)))
            self.body(node.body)

    def _uneven_loop(self, node: ir.For) -> None:
        """The index is uniform; each lane stays on for as many rounds as it needs."""
        code, counts = self.code, self.vector(node.count)
        slot = code.variable(constant(ir.const(node.index.type, 0)))
        with self._diverging(), code.loop():
            index = self.values[node.index] = code.get(slot)
            code.set(slot, code.binary("add", index, constant(ir.const(node.index.type, 1))))
            self._drop_exited(node)
            is_due = code.compare("icmp ult", code.splat(index, self.lanes), counts)
            self.restrict(self.as_mask(is_due))
            code.jump_unless(self.any_on(), self._rejoin)
            self.body(node.body)

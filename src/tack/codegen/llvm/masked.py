"""Vectors of values, the mask of the lanes that are on, and memory access under that mask."""

from itertools import zip_longest

from tack.codegen.llvm.lanes import Access, Lanes
from tack.codegen.llvm.scalar import Globals, ScalarEmitter
from tack.codegen.llvm.text import Code, Operand, constant, integers, lanes_of, long, type_name
from tack.ir import nodes as ir
from tack.ir.arithmetic import convert
from tack.ir.types import SIGNED, boolean


class MaskedEmitter(ScalarEmitter):
    def __init__(self, code: Code, module: Globals, flags: str, shape: Lanes, lanes: int) -> None:
        super().__init__(code, module, flags)
        self.shape, self.lanes = shape, lanes
        self._all_on = constant(ir.const(boolean, 1), lanes)
        self._mask = self._all_on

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

    def _blend(self, new: Operand, old: Operand) -> Operand:
        return new if self._mask is self._all_on else self.code.select(self._mask, new, old)

    def _and(self, mask: Operand, other: Operand) -> Operand:
        return other if mask is self._all_on else self.code.binary("and", mask, other)

    def _not(self, mask: Operand) -> Operand:
        return self.code.binary("xor", mask, self._all_on)

    def _any(self, mask: Operand) -> Operand:
        return self.code.call("i1", "@llvm.vector.reduce.or", mask)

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

    def _record(self, node: ir.Load | ir.Store) -> None:
        """Move all fields of the lanes' records at once: at the first load, or the last store."""
        code, lanes, record = self.code, self.lanes, self.shape.records[node]
        if node is not record.anchor:
            return
        width, base = len(record.fields), self.scalar(record.base)
        first = code.binary(
            "add",
            base,
            constant(ir.const(record.base.type, convert(record.offset, record.base.type))),
        )
        address, count = self.address(node.buffer, first), lanes * width
        mask = self._mask
        if mask is not self._all_on:
            mask = code.shuffle(mask, [position // width for position in range(count)])
        if isinstance(node, ir.Load):
            run = self._load_run(type_name(node.type, count), address, mask)
            for k, field in enumerate(record.fields):
                assert isinstance(field, ir.Load)
                self.values[field] = code.shuffle(run, range(k, count, width))
            return
        vectors = [
            self.vector(field.value) for field in record.fields if isinstance(field, ir.Store)
        ]
        while len(vectors) > 1:
            pairs = zip_longest(vectors[::2], vectors[1::2])
            vectors = [code.shuffle(a, range(2 * lanes_of(a)), b) for a, b in pairs]
        order = [position % width * lanes + position // width for position in range(count)]
        self._store_run(address, code.shuffle(vectors[0], order), mask)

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

"""Loads and stores for all the lanes that are on. A local array holds one vector per element."""

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest

from tack.codegen.llvm.masked import MaskedEmitter
from tack.codegen.llvm.text import Code, Operand, constant, integers, lanes_of, long, type_name
from tack.ir import nodes as ir
from tack.ir.analysis.simd.lanes import MAX_INTERLEAVE, Access
from tack.ir.analysis.simd.records import Record
from tack.ir.analysis.simd.tiles import CACHE_LINE
from tack.ir.arithmetic import convert
from tack.ir.types import ScalarType, i64


class VectorMemory:
    def __init__(self, emitter: MaskedEmitter) -> None:
        self._emitter, self._code, self._lanes = emitter, emitter.code, emitter.lanes
        self._machine = emitter.module.machine

    def load(self, node: ir.Load) -> Operand:
        emitter, code, lanes = self._emitter, self._code, self._lanes
        match self._emitter.shape.access(node):
            case Access.UNIFORM:
                return code.get(self._row(node))
            case Access.CONTIGUOUS:
                return self._load_run(node.type, self._start(node))
            case Access.INTERLEAVED:
                # All that lies between the first lane's element and the last one's is there.
                stride = emitter.shape.strides[node.index]
                count = lanes * stride
                between = integers("i1", [int(p <= count - stride) for p in range(count)])
                wanted = between if emitter.is_whole else self._spread(emitter.active(), stride)
                run = self._load_masked(node.type, self._start(node), wanted)
                return code.shuffle(run, range(0, count, stride))
            case Access.MOSTLY_CONTIGUOUS:
                is_run, first = self._as_run(node)
                return code.choose(
                    code.usually(is_run),
                    lambda: self._load_run(node.type, first),
                    lambda: self._gather(node),
                )
            case Access.SCATTERED:
                return self._gather(node)

    def store(self, node: ir.Store) -> None:
        emitter, code, access = self._emitter, self._code, self._emitter.shape.access(node)
        if access is Access.UNIFORM and node.buffer.space is not ir.Space.PRIVATE:
            address = emitter.address(node.buffer, emitter.scalar(node.index))
            emitter.store(address, emitter.scalar(node.value))
            return
        value = emitter.vector(node.value)
        match access:
            case Access.UNIFORM:
                row = self._row(node)
                code.set(row, emitter.blend(value, code.get(row)))
            case Access.CONTIGUOUS:
                self._store_run(self._start(node), value)
            case Access.INTERLEAVED if self._machine.has_masked_memory:
                stride, first = self._emitter.shape.strides[node.index], emitter.scalar(node.index)
                spread = [self._spread(each, stride) for each in (value, emitter.active())]
                self._store_masked(emitter.address(node.buffer, first), *spread)
            case Access.MOSTLY_CONTIGUOUS:
                is_run, first = self._as_run(node)
                code.branch(
                    code.usually(is_run),
                    lambda: self._store_run(first, value),
                    lambda: self._scatter(node, value),
                )
            case _:
                self._scatter(node, value)

    def prefetch(self, node: ir.Load | ir.Store, ahead: int) -> None:
        """For the vector that is `ahead` bytes further on. It cannot fault, even past the end."""
        start = self._start(node)
        elements = self._lanes * self._emitter.shape.strides[node.index]
        for offset in range(0, elements * node.buffer.element.itemsize, CACHE_LINE):
            self.fetch_line(start, long(ahead + offset), is_write=isinstance(node, ir.Store))

    def fetch_line(self, start: Operand, offset: Operand, *, is_write: bool = False) -> None:
        address = self._code.offset("i8", start.name, offset)
        self._code.do(f"call void @llvm.prefetch({address}, i32 {int(is_write)}, i32 3, i32 1)")

    def _row(self, node: ir.Load | ir.Store) -> Operand:
        type, index = type_name(node.buffer.element, self._lanes), self._emitter.scalar(node.index)
        base = self._emitter.pointer(node.buffer)
        return Operand(type, self._code.offset(type, base, index).name)

    # --- One run of memory ---

    def _spread(self, vector: Operand, stride: int) -> Operand:
        """Each lane `stride` positions after the one before, with zeros between."""
        lanes = self._lanes
        positions = [lanes if p % stride else p // stride for p in range(lanes * stride)]
        return self._code.shuffle(vector, positions)

    def _wanted(self, count: int) -> Operand:
        """Which of `count` elements, shared equally among the lanes, belong to one that is on."""
        owners = [position * self._lanes // count for position in range(count)]
        return self._emitter.as_condition(self._code.shuffle(self._emitter.mask, owners))

    def _start(self, node: ir.Load | ir.Store) -> Operand:
        """Lane 0's address. Its index may be anything while that lane is off."""
        emitter = self._emitter
        if emitter.is_whole:
            return emitter.element(node.buffer, node.index)
        return emitter.address(node.buffer, emitter.scalar(node.index))

    def _as_run(self, node: ir.Load | ir.Store) -> tuple[Operand, Operand]:
        """Whether the active lanes' elements follow lane 0's, and its address."""
        emitter, code, index = self._emitter, self._code, node.index
        # The accesses to several rows can share the test of their column.
        column = self._emitter.shape.varying_term(index)
        columns = emitter.vector(column)
        start = code.lane(columns, long(0))
        steps = integers(start.type, range(self._lanes))
        run = code.binary("add", code.splat(start, self._lanes), steps)
        is_run = emitter.holds_where_active(code.compare("icmp eq", columns, run))
        return is_run, emitter.address(node.buffer, code.lane(emitter.vector(index), long(0)))

    def _load_run(self, element: ScalarType, address: Operand, width: int = 1) -> Operand:
        count = self._lanes * width
        if self._emitter.is_whole:
            return self._emitter.load(type_name(element, count), address)
        return self.load_part(element, address, self._wanted(count), self._emitter.active())

    def load_part(
        self, element: ScalarType, address: Operand, wanted: Operand, test: Operand | None = None
    ) -> Operand:
        """The `wanted` elements. A shorter `test` may tell as well whether that is all of them."""
        masked = partial(self._load_masked, element, address, wanted)
        if self._machine.masks_loads(element):
            return masked()
        whole = partial(self._emitter.load, type_name(element, lanes_of(wanted)), address)
        return self._code.choose(self._all_hold(test or wanted), whole, masked)

    def _all_hold(self, conditions: Operand) -> Operand:
        return self._code.call("i1", "@llvm.vector.reduce.and", conditions)

    def _load_masked(self, element: ScalarType, address: Operand, wanted: Operand) -> Operand:
        code, type = self._code, type_name(element, lanes_of(wanted))
        operands = f"ptr align 1 {address.name}", wanted, f"{type} zeroinitializer"
        # LLVM 22.1 folds a masked load into a later select on its mask, and so moves it past
        # stores. The freeze hides it: see test_a_masked_load_stays_before_a_store.
        return code.value(type, f"freeze {code.call(type, '@llvm.masked.load', *operands)}")

    def _store_run(self, address: Operand, value: Operand) -> None:
        if self._emitter.is_whole:
            self._emitter.store(address, value)
        else:
            self.store_part(address, value, self._wanted(lanes_of(value)), self._emitter.active())

    def store_part(
        self, address: Operand, value: Operand, wanted: Operand, test: Operand | None = None
    ) -> None:
        masked = partial(self._store_masked, address, value, wanted)
        if self._machine.has_masked_memory:
            masked()
        else:
            whole = partial(self._emitter.store, address, value)
            self._code.branch(self._all_hold(test or wanted), whole, masked)

    def _store_masked(self, address: Operand, value: Operand, mask: Operand) -> None:
        self._code.do(f"call void @llvm.masked.store({value}, ptr align 1 {address.name}, {mask})")

    # --- An address for each lane. Without hardware, LLVM would test and branch for each. ---

    def _indices(self, node: ir.Load | ir.Store) -> Operand:
        code, lanes, indices = self._code, self._lanes, self._emitter.vector(node.index)
        if node.buffer.space is not ir.Space.PRIVATE:
            return indices
        rows = code.binary("mul", indices, constant(ir.const(node.index.type, lanes), lanes))
        return code.binary("add", rows, integers(type_name(node.index.type), range(lanes)))

    def _pointers(self, base: str, buffer: ir.Buffer, indices: Operand) -> Operand:
        instruction = f"getelementptr {type_name(buffer.element)}, ptr {base}, {indices}"
        return self._code.value(f"<{self._lanes} x ptr>", instruction)

    def _each_pointer(self, base: str, buffer: ir.Buffer, indices: Operand) -> list[Operand]:
        code, element, pointers = self._code, type_name(buffer.element), []
        for index in code.lanes(indices):
            if index.type != "i64":  # It is not negative, and extending by zeros is free.
                index = code.convert("zext", index, "i64")
            pointers.append(code.offset(element, base, index))
        return pointers

    def _evenly_spaced(self, buffer: ir.Buffer, index: ir.Value, indices: Operand) -> list[Operand]:
        """Each lane's address, if all lanes are on and lie a constant apart. Otherwise none."""
        emitter, code, stride = self._emitter, self._code, self._emitter.shape.strides.get(index, 0)
        is_plain = emitter.is_whole and buffer.space is not ir.Space.PRIVATE
        if not (is_plain and stride):
            return []
        first = emitter.address(buffer, code.lane(indices, long(0)))
        offsets = (long(convert(lane * stride, i64)) for lane in range(self._lanes))
        return [code.offset(type_name(buffer.element), first.name, k) for k in offsets]

    def _sources(self, buffer: ir.Buffer, index: ir.Value, indices: Operand) -> list[Operand]:
        """A lane that is off reads the buffer's start, which exists since some lane is on."""
        if pointers := self._evenly_spaced(buffer, index, indices):
            return pointers
        indices = self._emitter.blend(indices, Operand(indices.type, "zeroinitializer"))
        return self._each_pointer(self._emitter.pointer(buffer), buffer, indices)

    def _destinations(self, buffer: ir.Buffer, index: ir.Value, indices: Operand) -> list[Operand]:
        pointers = self._evenly_spaced(buffer, index, indices)
        return pointers or self.targets(self._emitter.pointer(buffer), buffer, indices)

    def targets(self, base: str, buffer: ir.Buffer, indices: Operand) -> list[Operand]:
        """Where each lane writes a record. One that is off gets a place on the stack."""
        emitter, code, lanes = self._emitter, self._code, self._lanes
        if emitter.is_whole:
            return self._each_pointer(base, buffer, indices)
        steps = integers("i64", range(0, lanes * MAX_INTERLEAVE, MAX_INTERLEAVE))
        spare = code.allocate(f"[{lanes * MAX_INTERLEAVE} x {type_name(buffer.element)}]")
        real = self._pointers(base, buffer, indices)
        return code.lanes(emitter.blend(real, self._pointers(spare.name, buffer, steps)))

    def _gather(self, node: ir.Load) -> Operand:
        emitter, code, indices = self._emitter, self._code, self._indices(node)
        type = type_name(node.type, self._lanes)
        if self._machine.gathers(node.type):
            pointers = self._pointers(emitter.pointer(node.buffer), node.buffer, indices)
            operands = f"{pointers.type} align 1 {pointers.name}", emitter.active()
            return code.call(type, "@llvm.masked.gather", *operands, f"{type} zeroinitializer")
        sources = self._sources(node.buffer, node.index, indices)
        return code.vector([emitter.load(type_name(node.type), each) for each in sources])

    def _scatter(self, node: ir.Store, value: Operand) -> None:
        emitter, code, buffer = self._emitter, self._code, node.buffer
        base, indices = emitter.pointer(buffer), self._indices(node)
        if self._machine.gathers(buffer.element):
            pointers = self._pointers(base, buffer, indices)
            operands = f"{value}, {pointers.type} align 1 {pointers.name}, {emitter.active()}"
            code.do(f"call void @llvm.masked.scatter({operands})")
            return
        targets = self._destinations(buffer, node.index, indices)
        for target, each in zip(targets, code.lanes(value), strict=True):
            emitter.store(target, each)

    # --- Records ---

    def first_indices(self, record: Record) -> Operand:
        """The first field's index: in lane 0 for a dense record, and otherwise in every lane."""
        emitter, type = self._emitter, record.base.type
        base = emitter.scalar(record.base) if record.is_dense else emitter.vector(record.base)
        offset = ir.const(type, convert(record.offset, type))
        lanes = 1 if record.is_dense else self._lanes
        return self._code.binary("add", base, constant(offset, lanes))

    def load_record(self, record: Record) -> list[Operand]:
        emitter, code, buffer = self._emitter, self._code, record.anchor.buffer
        width, first = len(record.fields), self.first_indices(record)
        if record.is_dense:
            run = self._load_run(buffer.element, emitter.address(buffer, first), width)
            return [code.shuffle(run, range(k, lanes_of(run), width)) for k in range(width)]
        type = type_name(buffer.element, width)
        rows = [emitter.load(type, source) for source in self._sources(buffer, record.base, first)]
        rows = [code.shuffle(row, [min(k, width) for k in range(4)]) for row in rows]
        return _transposed(code, [joined(code, rows[k::4]) for k in range(4)])[:width]

    def store_record(self, record: Record, values: Sequence[Operand]) -> None:
        emitter, lanes, buffer = self._emitter, self._lanes, record.anchor.buffer
        width, first = len(values), self.first_indices(record)
        if record.is_dense:
            order = [p % width * lanes + p // width for p in range(lanes * width)]
            run = self._code.shuffle(joined(self._code, values), order)
            self._store_run(emitter.address(buffer, first), run)
            return
        targets = self._destinations(buffer, record.base, first)
        for target, row in zip(targets, self.rows(values), strict=True):
            emitter.store(target, row)

    def rows(self, fields: Sequence[Operand]) -> list[Operand]:
        """From a vector for each field, a short vector for each lane."""
        code, width = self._code, len(fields)
        if width == 1:
            return code.lanes(fields[0])
        quads = _transposed(code, [*fields, *[fields[-1]] * (4 - width)])
        starts = ((lane % 4, lane - lane % 4) for lane in range(self._lanes))
        return [code.shuffle(quads[k], range(start, start + width)) for k, start in starts]


def joined(code: Code, vectors: Sequence[Operand]) -> Operand:
    """The vectors end to end, padded with zeros as if their number were a power of two."""
    while len(vectors) > 1:
        pairs = zip_longest(vectors[::2], vectors[1::2])
        vectors = [code.shuffle(a, range(2 * lanes_of(a)), b) for a, b in pairs]
    return vectors[0]


def _transposed(code: Code, vectors: Sequence[Operand]) -> list[Operand]:
    """Four vectors, with each 4x4 block transposed: by eight shuffles that every processor has."""
    lanes = lanes_of(vectors[0])

    def mix(a: Operand, b: Operand, pattern: Sequence[int]) -> Operand:
        positions = [
            block + p % 4 + p // 4 * lanes for block in range(0, lanes, 4) for p in pattern
        ]
        return code.shuffle(a, positions, b)

    a, b, c, d = vectors
    halves = [(mix(a, b, pattern), mix(c, d, pattern)) for pattern in ((0, 4, 1, 5), (2, 6, 3, 7))]
    return [mix(*pair, pattern) for pair in halves for pattern in ((0, 1, 4, 5), (2, 3, 6, 7))]

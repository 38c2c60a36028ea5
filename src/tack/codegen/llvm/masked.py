"""Vectors of values, and the mask of the lanes that are on.

A *condition* is a vector of i1, and so is a *mask* where the processor has mask registers.
Elsewhere LLVM would pack and unpack it at every branch, so a mask has 32 bits for each lane.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tack.codegen.llvm.scalar import Globals, ScalarEmitter
from tack.codegen.llvm.text import Code, Operand, constant, element_of, integers, long, type_name
from tack.ir import nodes as ir
from tack.ir.analysis.simd.forms import Form
from tack.ir.arithmetic import convert
from tack.ir.passes.cpu.loop_forms import Vectors
from tack.ir.types import SIGNED, ScalarType, boolean, f32, i32


class MaskedEmitter(ScalarEmitter):
    def __init__(self, code: Code, module: Globals, flags: str, vectors: Vectors) -> None:
        super().__init__(code, module, flags)
        self.vectors, self.lanes = vectors, vectors.lanes
        self.adopt(vectors.general)
        self._has_wide_masks = not module.machine.has_masked_memory
        on = ir.const(i32, -1) if self._has_wide_masks else ir.const(boolean, 1)
        self.mask = self.all_on = constant(on, self.lanes)

    def adopt(self, form: Form) -> None:
        self.form, self.shape, self.ranges = form, form.shape, form.ranges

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

    # --- Masks ---

    def as_mask(self, condition: Operand) -> Operand:
        if not self._has_wide_masks:
            return condition
        code, floats = self.code, type_name(f32, self.lanes)
        wide = code.convert("bitcast", code.convert("sext", condition, self.all_on.type), floats)
        # The fence costs nothing, and keeps LLVM from narrowing the mask again.
        fenced = code.call(floats, "@llvm.arithmetic.fence", wide)
        return code.convert("bitcast", fenced, self.all_on.type)

    def mask_of(self, value: ir.Value, depth: int = 4) -> Operand:
        """The lanes in which a boolean holds, whether they are on or not."""
        code, element = self.code, element_of(self.all_on)
        if not self.shape.varies(value):
            bit = self.scalar(value)
            wide = code.convert("sext", bit, element) if self._has_wide_masks else bit
            return code.splat(wide, self.lanes)
        if not (depth and isinstance(value, ir.Op) and value.op in ("and", "or", "not", "select")):
            return self.as_mask(self.vector(value))
        first, *others = [self.mask_of(operand, depth - 1) for operand in value.operands]
        if value.op == "select":
            otherwise = code.binary("and", self.negated(first), others[1])
            return code.binary("or", code.binary("and", first, others[0]), otherwise)
        return code.binary(value.op, first, *others) if others else self.negated(first)

    def as_condition(self, mask: Operand) -> Operand:
        zeros = Operand(mask.type, "zeroinitializer")
        return self.code.compare("icmp slt", mask, zeros) if self._has_wide_masks else mask

    @property
    def is_whole(self) -> bool:
        """Whether all lanes are known to be on."""
        return self.mask is self.all_on

    def active(self) -> Operand:
        """The mask, as a condition."""
        return self.as_condition(self.mask)

    def blend(self, new: Operand, old: Operand) -> Operand:
        return new if self.is_whole else self.code.select(self.active(), new, old)

    def restrict(self, mask: Operand) -> None:
        self.mask = mask if self.is_whole else self.code.binary("and", self.mask, mask)

    def negated(self, mask: Operand) -> Operand:
        return self.code.binary("xor", mask, self.all_on)

    def any_on(self) -> Operand:
        code, mask, lanes = self.code, self.mask, self.lanes
        while self._has_wide_masks and lanes * 32 > self.module.machine.register_bits:
            lanes //= 2
            mask = code.binary("or", *(code.shuffle(mask, range(k, k + lanes)) for k in (0, lanes)))
        return code.call("i1", "@llvm.vector.reduce.or", self.as_condition(mask))

    def first_of(self, condition: Operand) -> Operand:
        """The first lane in which it holds. There has to be one."""
        bits = self.code.convert("bitcast", condition, f"i{self.lanes}")
        return self.code.call(bits.type, "@llvm.cttz", bits, "i1 true")

    def holds_where_active(self, condition: Operand) -> Operand:
        holds = self.blend(condition, constant(ir.const(boolean, 1), self.lanes))
        return self.code.call("i1", "@llvm.vector.reduce.and", holds)

    # --- Across the lanes ---

    def fold(self, vector: Operand, combine: Callable[[Operand, Operand], Operand]) -> Operand:
        """Combine the lanes in halves."""
        half = self.lanes // 2
        while half:
            positions = [(lane + half) % self.lanes for lane in range(self.lanes)]
            vector, half = combine(vector, self.code.shuffle(vector, positions)), half // 2
        return self.code.lane(vector, long(0))

    @contextmanager
    def each_active_lane(self) -> Iterator[Operand]:
        code = self.code
        waiting = code.variable(code.convert("bitcast", self.active(), f"i{self.lanes}"))
        with code.loop() as done:
            bits = code.get(waiting)
            code.jump_unless(code.compare("icmp ne", bits, Operand(bits.type, "0")), done)
            below = code.binary("sub", bits, Operand(bits.type, "1"))
            code.set(waiting, code.binary("and", bits, below))
            yield code.call(bits.type, "@llvm.cttz", bits, "i1 true")

    def by_lane(
        self, type: ScalarType, scalar: Callable[..., Operand], vectors: Sequence[Operand]
    ) -> Operand:
        """Run scalar code for each lane that is on, in order."""
        code = self.code
        inputs = [code.variable(vector) for vector in vectors]
        results = code.variable(constant(ir.const(type, 0), self.lanes))
        with self.each_active_lane() as lane:
            result = scalar(*[code.get(code.lane_slot(slot, lane)) for slot in inputs])
            code.set(code.lane_slot(results, lane), result)
        return code.get(results)

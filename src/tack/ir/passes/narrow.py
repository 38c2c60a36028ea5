"""Do i64 arithmetic in 32 bits wherever that provably gives the same result.

Every i64 value and local gets a twin that holds its low 32 bits. The twin of a sum or a
product comes from its operands' twins. It replaces the value as an index into a small buffer,
since a valid index has no higher bits, and wherever range analysis shows that the value fits.
Dead code removal then keeps whichever of the two is needed.

`int(x)` has a twin of another kind, which saturates at 32 bits. That serves once it is clamped.
"""

from collections.abc import Container
from dataclasses import replace

from tack.ir import nodes as ir
from tack.ir.analysis.counters import ranges_with_counters
from tack.ir.analysis.ranges import Ranges
from tack.ir.operations import COMPARISONS
from tack.ir.passes.rewriter import Rewriter
from tack.ir.types import i32, i64

_LOW_BITS_FROM_LOW_BITS = frozenset({"add", "sub", "mul", "neg", "and", "or", "xor", "not"})
_NEED_WHOLE_OPERANDS = frozenset({"floordiv", "mod", "min", "max", "abs"})


def narrow_integers(body: ir.Body) -> ir.Body:
    return _Narrower(ranges_with_counters(body)).rewrite(body)


def assume_narrow(body: ir.Body, fitting: Container[ir.Op]) -> ir.Body:
    """For sums and products that the host has found to fit 32 bits."""
    return _Assumer(fitting).rewrite(body) if fitting else body


class _Assumer(Rewriter):
    def __init__(self, fitting: Container[ir.Op]) -> None:
        super().__init__()
        self._fitting = fitting

    def operation(self, node: ir.Op, *operands: ir.Value) -> ir.Value:
        if node not in self._fitting:
            return super().operation(node, *operands)
        builder = self.builder
        return builder.cast(builder.op(node.op, *[builder.cast(x, i32) for x in operands]), i64)


class _Narrower(Rewriter):
    def __init__(self, ranges: Ranges) -> None:
        super().__init__()
        self._ranges = ranges
        self._twins: dict[ir.Value, ir.Value] = {}  # From the old value.
        self._saturated: dict[ir.Value, ir.Value] = {}
        self._twin_locals: dict[ir.Local, ir.Local] = {}

    def _low(self, value: ir.Value) -> ir.Value:
        return self._twins.get(value) or self.builder.cast(self.new(value), i32)

    def _fit(self, *values: ir.Value) -> bool:
        return all(value.type is i64 and self._ranges.fits(value, i32) for value in values)

    def _define_by_twin(self, value: ir.Value, twin: ir.Value) -> None:
        self._twins[value] = twin
        self.values[value] = self.builder.cast(twin, i64)

    def statement(self, node: ir.Statement) -> None:
        builder = self.builder
        match node:
            case ir.Op():
                self._operation(node)
            case ir.Load() if node.buffer.is_small:
                self.values[node] = builder.load(node.buffer, self._low(node.index))
            case ir.Store() if node.buffer.is_small:
                builder.store(node.buffer, self._low(node.index), self.new(node.value))
            case ir.Atomic() if node.buffer.is_small:
                index, value = self._low(node.index), self.new(node.value)
                expected = node.expected and self.new(node.expected)
                atomic = replace(node, index=index, value=value, expected=expected)
                self.values[node] = builder.emit(atomic)
            case ir.Check() if self._fit(node.index, node.extent):
                builder.check(self._low(node.index), self._low(node.extent), node.fault)
            case ir.Declare() if node.local.type is i64:
                super().statement(node)
                twin = builder.declare(node.local.name, self._low(node.value))
                self._twin_locals[node.local] = twin
            case ir.Assign() if node.local.type is i64:
                super().statement(node)
                builder.assign(self._twin_locals[node.local], self._low(node.value))
            case ir.Read() if node.type is i64:
                self._define_by_twin(node, builder.read(self._twin_locals[node.local]))
                if not self._fit(node):
                    super().statement(node)
            case ir.For() if self._fit(node.count, node.index):
                counter, count = ir.Index(i32, node.index.name), self._low(node.count)
                with builder.inside() as scope:
                    self._define_by_twin(node.index, counter)
                    self.statements(node.body)
                builder.emit(replace(node, index=counter, count=count, body=scope.body))
            case _:
                super().statement(node)

    def _operation(self, node: ir.Op) -> None:
        op, operands, low, make = node.op, node.operands, self._low, self.builder.op
        first, last = operands[0], operands[-1]
        saturated = self._saturated_twin(node)
        if saturated is not None and self._fit(node):
            self._define_by_twin(node, saturated)
        elif op in COMPARISONS and self._fit(*operands):
            self.values[node] = make(op, low(first), low(last))
        elif op == "cast" and first.type is i64 and self._low_bits_decide(node):
            self.values[node] = self.builder.cast(low(first), node.type)
        elif op in _NEED_WHOLE_OPERANDS and self._fit(node, *operands):
            self._define_by_twin(node, make(op, *map(low, operands)))
        elif op == "shift_right" and self._fit(first):
            self._define_by_twin(node, make(op, low(first), self.new(last)))
        else:
            super().statement(node)
            if node.type is not i64:
                return
            if op in _LOW_BITS_FROM_LOW_BITS:
                self._twins[node] = make(op, *map(low, operands))
            elif op == "select":
                self._twins[node] = make(op, self.new(first), low(operands[1]), low(last))
            elif op == "shift_left":
                self._twins[node] = make(op, low(first), self.new(last))

    def _saturated_twin(self, node: ir.Op) -> ir.Value | None:
        """Saturating keeps the order of numbers, so it can come before a `min` or a `max`."""
        first = node.operands[0]
        if node.op == "cast" and node.type is i64 and first.type.is_float:
            self._saturated[node] = self.builder.cast(self.new(first), i32)
        elif node.op in ("min", "max") and any(each in self._saturated for each in node.operands):
            if all(each in self._saturated or self._fit(each) for each in node.operands):
                twins = [self._saturated.get(each) or self._low(each) for each in node.operands]
                self._saturated[node] = self.builder.op(node.op, *twins)
        return self._saturated.get(node)

    def _low_bits_decide(self, cast: ir.Op) -> bool:
        return (cast.type.is_integer and cast.type.bits <= 32) or self._fit(cast.operands[0])

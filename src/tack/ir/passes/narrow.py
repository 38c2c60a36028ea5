"""Do i64 arithmetic in 32 bits wherever that provably gives the same result.

Every i64 value and local gets a twin that holds its low 32 bits. The twin of a sum or a
product comes from its operands' twins. It replaces the value as an index into a small buffer,
since a valid index has no higher bits, and wherever range analysis shows that the value fits.
Dead code removal then keeps whichever of the two is needed.
"""

from tack.ir import nodes as ir
from tack.ir.analysis.ranges import Ranges
from tack.ir.arithmetic import COMPARISONS
from tack.ir.passes.rewriter import Rewriter
from tack.ir.types import i32, i64

_LOW_BITS_FROM_LOW_BITS = frozenset({"add", "sub", "mul", "neg", "and", "or", "xor", "not"})
_NEED_WHOLE_OPERANDS = frozenset({"floordiv", "mod", "min", "max", "abs"})


def narrow_integers(body: ir.Body) -> ir.Body:
    return _Narrower(Ranges(body)).rewrite(body)


class _Narrower(Rewriter):
    def __init__(self, ranges: Ranges) -> None:
        super().__init__()
        self._ranges = ranges
        self._twins: dict[ir.Value, ir.Value] = {}  # From the old value.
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
                atomic = ir.Atomic(node.op, node.buffer, index, value, node.span)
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
                builder.emit(ir.For(counter, count, scope.body, node.span))
            case _:
                super().statement(node)

    def _operation(self, node: ir.Op) -> None:
        op, operands, low, make = node.op, node.operands, self._low, self.builder.op
        first, last = operands[0], operands[-1]
        if op in COMPARISONS and self._fit(*operands):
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

    def _low_bits_decide(self, cast: ir.Op) -> bool:
        return (cast.type.is_integer and cast.type.bits <= 32) or self._fit(cast.operands[0])

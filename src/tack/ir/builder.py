"""Builds bodies, folding constants and reusing equal operations on the way."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TypeVar

from tack.ir import nodes as ir
from tack.ir.arithmetic import convert
from tack.ir.diagnostics import NOWHERE
from tack.ir.faults import Fault
from tack.ir.operations import OPERATIONS, evaluate
from tack.ir.types import SIGNED, UNSIGNED, ScalarType, boolean, i64

AnyStatement = TypeVar("AnyStatement", bound=ir.Statement)

# Up to this many operations, computing both arms of a branch beats branching.
_SPECULATION_LIMIT = 16
_TEST_SPECULATION_LIMIT = 32  # For an `and` or an `or`, such as the six tests of a box's faces.

# Early exits become nested branches only this deep, to keep long chains of them flat.
_NESTING_LIMIT = 8


@dataclass(eq=False, slots=True)
class Scope:
    """A body under construction. Its values can be used while it is open."""

    statements: list[ir.Statement] = field(default_factory=list)
    is_open: bool = False

    @property
    def body(self) -> ir.Body:
        return tuple(self.statements)

    @property
    def has_ended(self) -> bool:
        return bool(self.statements) and not falls_through(self.statements[-1])


def falls_through(node: ir.Statement) -> bool:
    """Whether control can reach the statement after this one."""
    while isinstance(node, ir.If):
        if not (node.then and node.otherwise) or falls_through(node.then[-1]):
            return True
        node = node.otherwise[-1]
    return not isinstance(node, (ir.Exit, ir.Loop))


class Builder:
    def __init__(self) -> None:
        self.scope = Scope(is_open=True)
        self.span = NOWHERE  # Given to each new node.
        self.emitted = 0  # How many nodes, for the limit on a kernel's size.
        self._exited: set[ir.Label] = set()
        self._operations: dict[object, tuple[ir.Value, Scope]] = {}
        self._checked: dict[tuple[ir.Value, ir.Value], Scope] = {}

    def emit(self, node: AnyStatement) -> AnyStatement:
        self.emitted += 1
        self.scope.statements.append(node)
        return node

    def splice(self, body: Sequence[ir.Statement]) -> None:
        self.scope.statements.extend(body)

    @contextmanager
    def inside(self, scope: Scope | None = None) -> Iterator[Scope]:
        """Emit into a new nested scope, or go on with one made here earlier."""
        outer, span = self.scope, self.span
        inner = self.scope = scope or Scope()
        inner.is_open = True
        try:
            yield inner
        finally:
            inner.is_open = False
            self.scope, self.span = outer, span

    # --- Arithmetic ---

    def op(self, op: str, *operands: ir.Value, type: ScalarType | None = None) -> ir.Value:
        """`op` of the operands. Only conversions need to be told their `type`."""
        if type is None:
            typed_by = OPERATIONS[op].signature.typed_by
            type = boolean if typed_by is None else operands[typed_by].type
        if isinstance(operands[0], ir.Const):
            known = [operand.value for operand in operands if isinstance(operand, ir.Const)]
            if len(known) == len(operands):
                return ir.const(type, evaluate(op, type, operands[0].type, known))
        if (simpler := self._simplified(op, type, operands)) is not None:
            return simpler
        key = (op, type, operands)
        earlier = self._operations.get(key)
        if earlier is not None and earlier[1].is_open:
            return earlier[0]
        node = self.emit(ir.Op(op, type, operands, self.span))
        self._operations[key] = (node, self.scope)
        return node

    def cast(self, value: ir.Value, type: ScalarType) -> ir.Value:
        return value if value.type is type else self.op("cast", value, type=type)

    def with_number(self, op: str, value: ir.Value, number: int | float) -> ir.Value:
        """`op` of a value and a Python number, which takes the value's type."""
        return self.op(op, value, ir.const(value.type, convert(number, value.type)))

    def product(self, factors: Sequence[ir.Value]) -> ir.Value:
        """In i64."""
        total: ir.Value = ir.const(i64, 1)
        for factor in factors:
            total = self.op("mul", total, self.cast(factor, i64))
        return total

    def parts(self, count: ir.Value, size: int) -> ir.Value:
        """How many parts of `size`, a power of two, it takes to hold `count`."""
        if size == 1:
            return count
        rounded_up = self.with_number("add", count, size - 1)
        return self.with_number("shr", rounded_up, size.bit_length() - 1)

    def as_word(self, value: ir.Value) -> ir.Value:
        """An i64 whose low bits are the value's own."""
        if value.type.is_float:
            value = self.op("bitcast", value, type=SIGNED[value.type.bits])
        return self.cast(value, i64)

    def is_nonzero(self, value: ir.Value) -> ir.Value:
        return self.with_number("ne", value, 0)

    def _simplified(
        self, op: str, type: ScalarType, operands: tuple[ir.Value, ...]
    ) -> ir.Value | None:
        """An identity that holds bit for bit, if one applies."""
        first, last = operands[0], operands[-1]
        if op == "select":
            if isinstance(first, ir.Const):
                return operands[1] if first.value else last
            return last if operands[1] is last else None
        if isinstance(first, ir.Op):
            inner = first.operands[0]
            if op == first.op and op in ("not", "neg"):
                return inner
            if first.op == "cast" and _keeps_every_value(inner.type, first.type):
                if op == "cast":
                    return self.cast(inner, type)
                if op == "ne" and inner.type is boolean and last is ir.const(last.type, 0):
                    return inner
        if type.is_float or len(operands) != 2:
            return None
        if isinstance(first, ir.Const) and op in ("add", "mul", "and", "or", "xor"):
            return self.op(op, last, first)
        if op == "sub":
            (base, offset), (other, other_offset) = as_offset(first), as_offset(last)
            if base is other:
                return ir.const(type, convert(offset - other_offset, type))
        if not isinstance(last, ir.Const):
            return None
        if last.value == 0 and op in ("add", "sub", "or", "xor", "shift_left", "shift_right"):
            return first
        if last.value == 0 and op in ("mul", "and"):
            return last
        if last.value == 1 and (op in ("mul", "floordiv") or (op == "and" and type is boolean)):
            return first
        return None

    # --- Locals and control ---

    def declare(self, name: str, value: ir.Value) -> ir.Local:
        return self.emit(ir.Declare(ir.Local(value.type, name), value, self.span)).local

    def assign(self, local: ir.Local, value: ir.Value) -> None:
        self.emit(ir.Assign(local, value, self.span))

    def read(self, local: ir.Local) -> ir.Value:
        return self.emit(ir.Read(local, self.span))

    def subscript(
        self,
        indices: tuple[ir.Value, ...],
        extents: tuple[ir.Value, ...],
        strides: tuple[ir.Value, ...],
        within: tuple[ir.Value, ...] = (),
    ) -> ir.Value:
        key = (indices, extents, strides, within)
        earlier = self._operations.get(key)
        if earlier is None or not earlier[1].is_open:
            node = ir.Subscript(indices, extents, strides, self.span, within)
            earlier = self._operations[key] = self.emit(node), self.scope
        return earlier[0]

    def check(self, index: ir.Value, extent: ir.Value, fault: Fault) -> None:
        """Nothing is emitted for constants that pass, or if the same check has already run."""
        if isinstance(index, ir.Const) and isinstance(extent, ir.Const):
            if 0 <= index.value < extent.value:
                return
        earlier = self._checked.get((index, extent))
        if earlier is None or not earlier.is_open:
            self._checked[index, extent] = self.scope
            self.emit(ir.Check(index, extent, fault, self.span))

    def refuse(self, condition: ir.Value, fault: Fault) -> None:
        """A check that fails where the condition holds."""
        self.check(self.cast(condition, i64), ir.const(i64, 1), fault)

    def is_within(self, index: ir.Value, extent: ir.Value) -> ir.Value:
        """What a `Check` tests. Read as unsigned, a negative index is too large."""
        unsigned = UNSIGNED[index.type.bits]
        return self.op("lt", self.cast(index, unsigned), self.cast(extent, unsigned))

    def load(self, buffer: ir.Buffer, index: ir.Value) -> ir.Value:
        if buffer.values and isinstance(index, ir.Const) and 0 <= index.value < buffer.size:
            return ir.const(buffer.element, buffer.values[int(index.value)])
        return self.emit(ir.Load(buffer, index, self.span))

    def store(self, buffer: ir.Buffer, index: ir.Value, value: ir.Value) -> None:
        self.emit(ir.Store(buffer, index, value, self.span))

    def exit(self, label: ir.Label) -> None:
        self._exited.add(label)
        self.emit(ir.Exit(label, self.span))

    @contextmanager
    def when(self, condition: ir.Value) -> Iterator[None]:
        with self.inside() as scope:
            yield
        self.emit(ir.If(condition, scope.body, (), self.span))

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        """Straight after `when`."""
        branch = self.scope.statements.pop()
        assert isinstance(branch, ir.If) and not branch.otherwise
        with self.inside() as scope:
            yield
        self.emit(replace(branch, otherwise=scope.body))

    @contextmanager
    def count(self, count: ir.Value, *, is_cold: bool = False) -> Iterator[ir.Index]:
        index = ir.Index(count.type, "turn", is_cold)
        with self.inside() as scope:
            yield index
        self.emit(ir.For(index, count, scope.body, self.span))

    def choose(
        self,
        condition: ir.Value,
        then: Scope,
        otherwise: Scope,
        pairs: Sequence[tuple[ir.Value, ir.Value]],
    ) -> list[ir.Value]:
        """Run one of two scopes, and give that side of each pair of values."""
        if isinstance(condition, ir.Const):
            self.splice((then if condition.value else otherwise).statements)
            return [first if condition.value else second for first, second in pairs]
        both = then.statements + otherwise.statements
        is_test = all(first.type is boolean for first, _ in pairs)
        limit = _TEST_SPECULATION_LIMIT if is_test else _SPECULATION_LIMIT
        if len(both) <= limit and all(map(_is_cheap, both)):
            self.splice(both)
            return [self.op("select", condition, *pair) for pair in pairs]
        merged: list[ir.Local | None] = []
        computed = set(both)
        for first, second in pairs:
            if first is second:
                merged.append(None)
                continue
            # A side that is known beforehand is the starting value, and needs no assignment.
            known = [value for value in (second, first) if value not in computed]
            start = known[0] if known else ir.const(first.type, 0)
            local = self.declare("merged", start)
            merged.append(local)
            for scope, value in ((then, first), (otherwise, second)):
                if value is not start:
                    scope.statements.append(ir.Assign(local, value, self.span))
        self.emit(ir.If(condition, then.body, otherwise.body, self.span))
        return [
            same if local is None else self.read(local)
            for local, (same, _) in zip(merged, pairs, strict=True)
        ]

    def block(self, label: ir.Label, body: ir.Body) -> None:
        """Emit a body that `label` ends. Exits that plain branches can express become those."""
        if label not in self._exited:
            self.splice(body)
            return
        body = _without_final_exits(body, label, _NESTING_LIMIT)
        if any(isinstance(node, ir.Exit) and node.label is label for node in ir.walk(body)):
            self.emit(ir.Block(label, body, self.span))
        else:
            self.splice(body)


def _keeps_every_value(source: ScalarType, target: ScalarType) -> bool:
    if source.is_float or target.is_float:
        return False
    return target.holds(source.lowest) and target.holds(source.highest)


def as_offset(value: ir.Value) -> tuple[ir.Value, int]:
    """An integer as another value plus a constant."""
    offset = 0
    for _ in range(4):  # Enough for `i + 1 + 1`, and no walk down a long sum.
        if not isinstance(value, ir.Op) or value.op not in ("add", "sub"):
            break
        base, term = value.operands
        if not isinstance(term, ir.Const):
            break
        offset += int(term.value if value.op == "add" else -term.value)
        value = base
    return value, offset


def _is_cheap(node: ir.Statement) -> bool:
    if not isinstance(node, ir.Op):
        return False
    last = node.operands[-1]
    return not OPERATIONS[node.op].is_slow or (isinstance(last, ir.Const) and is_power_of_two(last))


def is_power_of_two(value: ir.Const) -> bool:
    return value.value > 0 and int(value.value).bit_count() == 1


def _ends_in_exit(body: ir.Body, label: ir.Label) -> bool:
    return bool(body) and isinstance(last := body[-1], ir.Exit) and last.label is label


def _without_final_exits(body: ir.Body, label: ir.Label, depth: int) -> ir.Body:
    """Turn `if c: a; exit` followed by `b` into `if c: a else: b`, and drop exits at the end."""
    if _ends_in_exit(body, label):
        body = body[:-1]
    for position, node in enumerate(body):
        if not isinstance(node, ir.If):
            continue
        then, otherwise, rest = node.then, node.otherwise, body[position + 1 :]
        if rest:
            if otherwise or not depth or not _ends_in_exit(then, label):
                continue
            otherwise, depth = rest, depth - 1
        then = _without_final_exits(then, label, depth)
        otherwise = _without_final_exits(otherwise, label, depth)
        return (*body[:position], replace(node, then=then, otherwise=otherwise))
    return body

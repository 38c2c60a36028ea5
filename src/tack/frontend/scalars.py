"""The language's scalar arithmetic: promotion, weak literals, fusion and powers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from tack.frontend.definition import DeviceFunction
from tack.frontend.errors import mistyped
from tack.frontend.library.catalog import ROUTINES
from tack.frontend.values import Number, TypeCell, literal
from tack.ir import nodes as ir
from tack.ir.builder import Builder, Scope
from tack.ir.interpreter import call_routine
from tack.ir.types import SIGNED, ScalarType, f32, f64, i32, i64, promote, u64

CompileRoutine = Callable[[DeviceFunction, tuple[ScalarType, ...]], ir.Routine]

_BITWISE = {"and": "&", "or": "|", "xor": "^", "shift_left": "<<", "shift_right": ">>", "not": "~"}
# As Python computes them, where that is an integer of a sane size.
_UNBOUNDED: dict[str, Callable[[int, int], int | None]] = {
    "add": int.__add__,
    "sub": int.__sub__,
    "mul": int.__mul__,
    "floordiv": lambda a, b: a // b if b else None,
    "shift_left": lambda a, b: a << b if 0 <= b < 128 else None,
    "pow": lambda a, b: a**b if 0 <= b < 128 else None,
}
_SWAPPED = {"gt": "lt", "ge": "le"}


def common_type(numbers: Sequence[Number]) -> ScalarType:
    # Floats first: they absorb a u64 and a signed integer that have no common type alone.
    types = sorted({number.type for number in numbers}, key=lambda t: (t.kind, t.bits))
    result = types[0]
    for type in types[1:]:
        wider = promote(result, type)
        if wider is None:
            raise mixed_signs(result, type)
        result = wider
    return result


def mixed_signs(first: ScalarType, second: ScalarType) -> Exception:
    return mistyped(
        f"no integer type holds both {first.name} and {second.name}",
        "cast one side; an integer literal is signed, so write tack.u64(1)",
    )


def unfused(number: Number) -> Number:
    return number if number.factors is None else replace(number, factors=None)


class Scalars:
    def __init__(self, builder: Builder, compile_routine: CompileRoutine) -> None:
        self.builder = builder
        self._compile_routine = compile_routine

    # --- Types ---

    def convert(self, number: Number, type: ScalarType) -> ir.Value:
        if type is f64 and number.is_weak and number.double is not None:
            return number.double
        return self.builder.cast(number.value, type)

    def cast(self, number: Number, type: ScalarType) -> Number:
        return _derived(self.convert(number, type), [number])

    def promoted(
        self, make: Callable[..., ir.Value], *operands: Number, to_float: bool = False
    ) -> Number:
        """`make` of the operands in their common type, which is also the result's."""
        if to_float:
            type = f64 if any(operand.type is f64 for operand in operands) else f32
        else:
            type = common_type(operands)
        result = _derived(make(*[self.convert(operand, type) for operand in operands]), operands)
        if all(operand.is_literal for operand in operands):
            result.is_literal = True
            if type is f32:
                result.is_weak = any(operand.is_weak for operand in operands)
                result.double = make(*map(self._double, operands))
        return _following(result, operands)

    def _double(self, number: Number) -> ir.Value:
        return number.double or self.builder.cast(number.value, f64)

    def operate(self, op: str, *operands: Number, to_float: bool = False) -> Number:
        return self.promoted(partial(self.builder.op, op), *operands, to_float=to_float)

    # --- Conditions ---

    def truth(self, number: Number) -> ir.Value:
        return self.builder.is_nonzero(number.value)

    def flag(self, condition: ir.Value, *sources: Number) -> Number:
        return _derived(self.builder.cast(condition, i32), sources)

    def compare(self, op: str, left: Number, right: Number) -> Number:
        if op in _SWAPPED:
            op, left, right = _SWAPPED[op], right, left
        type = common_type([left, right])
        condition = self.builder.op(op, self.convert(left, type), self.convert(right, type))
        return self.flag(condition, left, right)

    def logical(self, op: str, *operands: Number) -> Number:
        return self.flag(self.builder.op(op, *map(self.truth, operands)), *operands)

    def select(self, condition: ir.Value, then: Number, otherwise: Number) -> Number:
        return self.promoted(partial(self.builder.op, "select", condition), then, otherwise)

    def merge(
        self,
        condition: ir.Value,
        arms: tuple[Scope, Scope],
        pairs: Sequence[tuple[Number, Number]],
    ) -> list[Number]:
        """Run one of two scopes, and give that side of each pair, in the pair's common type."""
        types = [common_type(pair) for pair in pairs]
        are_weak = [all(n.is_literal for n in p) and any(n.is_weak for n in p) for p in pairs]
        sides: list[list[ir.Value]] = [[], []]
        for side, scope in enumerate(arms):
            with self.builder.inside(scope):
                for pair, type, is_weak in zip(pairs, types, are_weak, strict=True):
                    sides[side].append(self.convert(pair[side], type))
                    if is_weak:
                        sides[side].append(self._double(pair[side]))
        merged = iter(self.builder.choose(condition, *arms, list(zip(*sides, strict=True))))
        results = []
        for pair, is_weak in zip(pairs, are_weak, strict=True):
            value, double = next(merged), next(merged) if is_weak else None
            is_literal = is_weak or all(n.is_literal and n.type.is_integer for n in pair)
            results.append(_following(Number(value, double, is_literal, is_weak), pair))
        return results

    # --- Operators ---

    def unary(self, op: str, operand: Number) -> Number:
        if op == "not":
            _require_integers(op, operand)
        return self.operate(op, operand)

    def binary(self, op: str, left: Number, right: Number) -> Number:
        result = self._binary(op, left, right)
        if result.type.is_signed and op in _UNBOUNDED:  # For `without_overflow`.
            a, b = (n.known if n.unwrapped is None else n.unwrapped for n in (left, right))
            if isinstance(a, int) and isinstance(b, int) and max(abs(a), abs(b)) < 2**128:
                exact = _UNBOUNDED[op](a, b)
                result.unwrapped = None if exact == result.known else exact
        return result

    def _binary(self, op: str, left: Number, right: Number) -> Number:
        if op in _BITWISE:
            _require_integers(op, left, right)
        match op:
            case "add" | "sub":
                return self._fused(op, left, right) or self.operate(op, left, right)
            case "mul":
                product = self.operate(op, left, right)
                if product.type.is_float and not product.is_literal:
                    product.factors = (unfused(left), unfused(right))
                return product
            case "div":
                return self.operate(op, left, right, to_float=True)
            case "floordiv" | "mod" if left.type.is_float or right.type.is_float:
                return self.library(op, left, right)
            case "pow":
                return self._power(left, right)
            case "shift_left" | "shift_right":
                return _typed_by_left(self.builder.op(op, left.value, right.value), left, right)
            case _:
                return self.operate(op, left, right)

    def _fused(self, op: str, left: Number, right: Number) -> Number | None:
        """A sum with a product of the sum's own type is one `fma`; the right one goes first."""
        type, make = common_type([left, right]), self.builder.op
        for product, other in ((right, left), (left, right)):
            if product.factors is not None and product.type is type:
                a, b, c = (self.convert(number, type) for number in (*product.factors, other))
                if op == "sub" and other is left:
                    a = make("neg", a)
                elif op == "sub":
                    c = make("neg", c)
                return _following(_derived(make("fma", a, b, c), [left, right]), [left, right])
        return None

    def _power(self, base: Number, exponent: Number) -> Number:
        known = exponent.known
        if base.type.is_integer and exponent.type.is_integer:
            return self._integer_power(base, exponent)
        if exponent.double is not None and exponent.double is not ir.const(f64, known or 0):
            known = None  # It is whole only after rounding to f32.
        # These few stay within 3 ULP, and are far cheaper than the general power.
        if known in (-1, 0, 1, 2, 3, 4):
            count = int(known)
            return self.promoted(lambda x, _: self._multiplied(x, count), base, exponent)
        # A scale such as `2.0**-24` is exact, and should not cost the compilation of `pow`.
        is_two = base.known == 2 and base.double in (None, ir.const(f64, 2))
        if is_two and known is not None and known in range(-126, 128):
            scale = math.ldexp(1, int(known))
            return self.promoted(lambda x, _: ir.const(x.type, scale), base, exponent)
        if known == 0.5:
            return self.promoted(lambda x, _: self._root(x), base, exponent)
        return self.library("pow", base, exponent)

    def _integer_power(self, base: Number, exponent: Number) -> Number:
        known = exponent.known
        if known is not None and known < 0 and exponent.is_literal:
            raise mistyped(
                "an integer cannot be raised to a negative literal power",
                "make the base a float, as in 2.0 ** -1",
            )
        if known is not None and known >= 0:
            value = self._multiplied(base.value, int(known))
        else:
            count = self.builder.cast(exponent.value, i64 if exponent.type.is_signed else u64)
            value = self.call(ROUTINES["integer_power"], base.value, count)
        return _typed_by_left(value, base, exponent)

    def _multiplied(self, base: ir.Value, count: int) -> ir.Value:
        one, make = ir.const(base.type, 1), self.builder.op
        if count < 0:
            return make("div", one, base)
        if count < 2:
            return base if count else one
        half = self._multiplied(base, count // 2)
        square = make("mul", half, half)
        return make("mul", square, base) if count % 2 else square

    def _root(self, base: ir.Value) -> ir.Value:
        """As a power, the root of -0 is +0 and the root of -inf is +inf."""
        builder = self.builder
        root = builder.with_number("add", builder.op("sqrt", base), 0.0)
        is_lowest = builder.with_number("eq", base, -math.inf)
        return builder.op("select", is_lowest, ir.const(base.type, math.inf), root)

    # --- Functions ---

    def library(self, name: str, *operands: Number) -> Number:
        return self.promoted(partial(self.call, ROUTINES[name]), *operands, to_float=True)

    def call(self, function: DeviceFunction, *operands: ir.Value) -> ir.Value:
        routine = self._compile_routine(function, tuple(operand.type for operand in operands))
        known = [operand.value for operand in operands if isinstance(operand, ir.Const)]
        if len(known) == len(operands):
            return ir.const(routine.result.type, call_routine(routine, known))
        return self.builder.emit(ir.Call(routine, operands, self.builder.span))

    def classify(self, name: str, number: Number) -> Number:
        if name == "isnan":
            return self.compare("ne", number, number)
        magnitude = self.operate("abs", number, to_float=True)
        return self.compare("eq" if name == "isinf" else "lt", magnitude, literal(math.inf))

    def to_bits(self, number: Number) -> Number:
        return Number(self.builder.op("bitcast", number.value, type=SIGNED[number.type.bits]))


def _derived(value: ir.Value, sources: Sequence[Number]) -> Number:
    is_structural = isinstance(value, ir.Const) and any(each.is_structural for each in sources)
    return Number(value, is_structural=is_structural)


def _following(result: Number, sources: Sequence[Number]) -> Number:
    """Record that the result is at least as wide as each source, should a source widen."""
    cells = [source.cell for source in sources if source.cell is not None]
    if cells:
        result.cell = TypeCell(result.type)
        for cell in cells:
            cell.followers.append(result.cell)
    return result


def _typed_by_left(value: ir.Value, left: Number, right: Number) -> Number:
    result = _following(_derived(value, [left, right]), [left])
    result.is_literal = left.is_literal and right.is_literal
    return result


def _require_integers(op: str, *operands: Number) -> None:
    for operand in operands:
        if operand.type.is_float:
            raise mistyped(
                f"`{_BITWISE[op]}` needs integers, not {operand.type.name}",
                "convert with int() or a cast such as tack.u32()",
            )

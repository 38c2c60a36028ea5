"""The language's scalar arithmetic: promotion, weak literals, fusion and powers."""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from tack.frontend.errors import Misuse, mistyped
from tack.frontend.library import float_division, power
from tack.frontend.signature import ANY_FLOAT
from tack.frontend.source.definition import DeviceFunction
from tack.frontend.values import storage_types
from tack.frontend.values.exact import exact_comparison, exact_result
from tack.frontend.values.kinds import Number, TypeCell
from tack.ir import nodes as ir
from tack.ir.arithmetic import convert
from tack.ir.builder import Builder, Scope
from tack.ir.interpreter import call_routine
from tack.ir.types import SIGNED, ScalarType, boolean, f32, f64, i32, i64, promote, u32, u64

CompileRoutine = Callable[[DeviceFunction, tuple[ScalarType, ...]], ir.Routine]

_BITWISE = {"and": "&", "or": "|", "xor": "^", "shift_left": "<<", "shift_right": ">>", "not": "~"}
_MAY_OVERFLOW = frozenset({"add", "sub", "mul", "floordiv", "neg", "abs"})
_FLOAT_DIVISIONS = {"floordiv": float_division.floordiv, "mod": float_division.mod}
_SWAPPED = {"gt": "lt", "ge": "le"}


def _integer_type(numbers: Sequence[Number]) -> ScalarType:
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
        "cast each signed operand, as in tack.u64(1) or tack.u64(k): literals and int(k) are "
        "signed too. If the u64 is a NumPy argument, pass int(n) instead",
    )


def unfused(number: Number) -> Number:
    return number if number.factors is None else replace(number, factors=None)


class Scalars:
    def __init__(
        self, builder: Builder, compile_routine: CompileRoutine, precision: ScalarType
    ) -> None:
        self.builder, self.precision = builder, precision
        self._compile_routine = compile_routine

    # --- Types ---

    def resolved(self, type: ScalarType) -> ScalarType:
        return self.precision if type is ANY_FLOAT else type

    def common_type(self, numbers: Sequence[Number], *, to_float: bool = False) -> ScalarType:
        """A result that stays weak counts as f32."""
        floats = [number for number in numbers if number.type.is_float]
        if not (floats or to_float):
            return _integer_type(numbers)
        if any(number.type is f64 for number in floats):
            return f64
        stays_weak = all(n.is_weak or (n.is_literal and n.known is not None) for n in numbers)
        return f32 if stays_weak or not all(n.is_weak for n in floats) else self.precision

    def convert(self, number: Number, type: ScalarType) -> ir.Value:
        if number.huge is not None:
            return _huge_as(number.huge, type)
        value = number.value
        if number.is_weak and number.double is not None and type is not f32:
            if f64 in (type, self.precision) or number.exact is not None:
                value = number.double
        elif number.truncated is not None and type.is_integer and type.bits <= 32:
            if type is not u32:  # Which holds more than i32 does.
                value = self.builder.cast(number.truncated, i32)
        return self.builder.cast(value, type)

    def typed(self, number: Number) -> ir.Value:
        """The value where nothing else decides its type."""
        return self.convert(number, self.precision if number.is_weak else number.type)

    def stored(self, number: Number, type: ScalarType) -> ir.Value:
        """What an element of a storage-only type holds for the number."""
        if number.exact is None:
            value = self.typed(number)
        else:  # A constant keeps all its digits until it is rounded.
            value = self.convert(number, f64 if number.huge or number.is_weak else number.type)
        return storage_types.encoded(self.builder, value, type)

    def cast(self, number: Number, type: ScalarType) -> Number:
        if type.is_storage_only:  # As if it were stored, and loaded again.
            return _derived(
                storage_types.decoded(self.builder, self.stored(number, type), type), [number]
            )
        return _derived(self.convert(number, self.resolved(type)), [number])

    def read(self, local: ir.Local, *sources: Number) -> Number:
        """A local that is at least as wide as the numbers that it was made from."""
        is_plain = all(source.is_plain for source in sources)
        return _following(Number(self.builder.read(local), is_plain=is_plain), sources)

    def to_int(self, number: Number) -> Number:
        """Python's `int`, as far as 64 bits go."""
        if number.is_plain:
            return replace(number, is_literal=False)
        if number.type.is_integer:
            result = self.cast(number, promote(number.type, i32) or u64)
        else:
            result = self.cast(number, i64)
            if result.known is not None and i32.holds(int(result.known)):
                result = self.cast(result, i32)
            else:
                result.truncated = self.typed(number)
        result.is_plain = True
        return result

    def to_float(self, number: Number) -> Number:
        """A float stays as it is."""
        return number if number.type.is_float else self.promoted(lambda x: x, number, to_float=True)

    def widened(self, number: Number) -> Number:
        """An integer with 64 bits. A float stays as it is."""
        if number.type.is_float or number.type.bits == 64:
            return number
        return _following(replace(number, value=self.convert(number, i64), cell=None), [number])

    def promoted(
        self, make: Callable[..., ir.Value], *operands: Number, to_float: bool = False
    ) -> Number:
        """`make` of the operands in their common type, which is also the result's."""
        type = self.common_type(operands, to_float=to_float)
        is_literal = all(operand.is_literal for operand in operands)
        double = make(*map(self._double, operands)) if is_literal and type is f32 else None
        if isinstance(double, ir.Const):  # Rounded once, and not after each step.
            value = self.builder.cast(double, f32)
        else:
            value = make(*[self.convert(operand, type) for operand in operands])
        result = _derived(value, operands)
        result.is_literal, result.double = is_literal, double
        if double is not None:
            result.is_weak = isinstance(double, ir.Const) or any(n.is_weak for n in operands)
        result.is_plain = type.is_integer and all(operand.is_plain for operand in operands)
        return _following(result, operands)

    def _double(self, number: Number) -> ir.Value:
        return number.double or self.convert(number, f64)

    def operate(self, op: str, *operands: Number, to_float: bool = False) -> Number:
        return self.promoted(partial(self.builder.op, op), *operands, to_float=to_float)

    # --- Conditions ---

    def truth(self, number: Number) -> ir.Value:
        if number.exact is not None:
            return ir.const(boolean, bool(number.exact))
        storage_types.refuse_complement(number.value)
        return self.builder.is_nonzero(self.typed(number))

    def flag(self, condition: ir.Value, *sources: Number) -> Number:
        return _derived(self.builder.cast(condition, i32), sources)

    def compare(self, op: str, left: Number, right: Number) -> Number:
        if op in _SWAPPED:
            op, left, right = _SWAPPED[op], right, left
        if (holds := exact_comparison(op, left, right)) is not None:
            return self.flag(ir.const(boolean, holds), left, right)
        type = self.common_type([left, right])
        if type is f32 and left.is_literal and right.is_literal:
            type = self.precision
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
        types = [self.common_type(pair) for pair in pairs]
        are_weak = [
            type is f32 and all(n.is_literal for n in pair) and any(n.is_weak for n in pair)
            for pair, type in zip(pairs, types, strict=True)
        ]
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
            is_plain = all(number.is_plain for number in pair)
            results.append(_following(Number(value, double, is_literal, is_weak, is_plain), pair))
        return results

    # --- Operators ---

    def unary(self, op: str, operand: Number) -> Number:
        if op == "not":
            _require_integers(op, operand)
        return exact_result(op, operand) or self.operate(op, *self._with_room(op, operand))

    def _with_room(self, op: str, *operands: Number) -> Sequence[Number]:
        """Python integers get 64 bits before an operation that could outgrow them."""
        first, *others = operands
        is_typed_by_left = op in ("pow", "shift_left") and operands[-1].type.is_integer
        if first.is_plain and (
            is_typed_by_left or (op in _MAY_OVERFLOW and all(n.is_plain for n in others))
        ):
            return [self.widened(first), *others]
        return operands

    def binary(self, op: str, left: Number, right: Number) -> Number:
        if op in _BITWISE:
            _require_integers(op, left, right)
        if (result := exact_result(op, left, right)) is not None:
            return result
        left, right = self._with_room(op, left, right)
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
                return self.apply(_FLOAT_DIVISIONS[op], left, right)
            case "pow":
                return self._power(left, right)
            case "shift_left" | "shift_right":
                shifted = self.builder.op(op, self.typed(left), self.typed(right))
                return _typed_by_left(shifted, left, right)
            case _:
                return self.operate(op, left, right)

    def _fused(self, op: str, left: Number, right: Number) -> Number | None:
        """A sum with a product of the sum's own type is one `fma`; the right one goes first."""
        type, make = self.common_type([left, right]), self.builder.op
        if type.is_integer or _is_difference_of_products(op, left, right):
            return None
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
        return self.apply(power.pow, base, exponent)

    def _integer_power(self, base: Number, exponent: Number) -> Number:
        known = exponent.known
        if known is not None and known < 0 and exponent.is_literal:
            raise negative_power("a negative literal power")
        count = self.convert(exponent, i64 if exponent.type.is_signed else u64)
        if known is not None and known >= 0:
            value = self._multiplied(self.typed(base), int(known))
        else:
            value = self.call(power.integer_power, self.typed(base), count)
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

    def apply(self, routine: DeviceFunction, *operands: Number) -> Number:
        """Call a routine in the operands' common float type."""
        return self.promoted(partial(self.call, routine), *operands, to_float=True)

    def call(self, function: DeviceFunction, *operands: ir.Value) -> ir.Value:
        routine = self._compile_routine(function, tuple(operand.type for operand in operands))
        known = [operand.value for operand in operands if isinstance(operand, ir.Const)]
        if len(known) == len(operands):
            return ir.const(routine.result.type, call_routine(routine, known))
        return self.builder.emit(ir.Call(routine, operands, self.builder.span))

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
    result.is_plain = left.is_plain and right.is_plain
    return result


def _huge_as(value: int, type: ScalarType) -> ir.Const:
    if type.is_float and abs(value) <= sys.float_info.max:
        return ir.const(type, convert(value, type))
    raise mistyped(
        f"the integer {value if value.bit_length() < 256 else 'here'} does not fit in "
        f"{'a float' if type.is_float else '64 bits'}",
        "use a smaller number" if type.is_float else "write it as a float",
    )


def negative_power(what: str) -> Misuse:
    return mistyped(
        f"an integer cannot be raised to {what}", "make the base a float, as in 2.0 ** -1"
    )


def _is_difference_of_products(op: str, left: Number, right: Number) -> bool:
    """Fusing it would round only one product, and so leave an error where the two are equal."""
    if left.value is right.value and left.factors is not None and right.factors is None:
        return False  # With `p = a * b`, that error is just what `a * b - p` asks for.
    first, second = _sign_of_product(left.value), _sign_of_product(right.value)
    return bool(first and second) and (op == "sub" or first != second)


def _sign_of_product(value: ir.Value) -> int:
    """As it is written: -1 for `-a * b` and `-(a * b)`, and 0 for what is no product."""
    match value:
        case ir.Op("neg", _, (operand,)):
            return -_sign_of_product(operand)
        case ir.Op("mul", _, factors):
            return math.prod(-1 if isinstance(x, ir.Op) and x.op == "neg" else 1 for x in factors)
    return 0


def _require_integers(op: str, *operands: Number) -> None:
    for operand in operands:
        if operand.type.is_float:
            raise mistyped(
                f"`{_BITWISE[op]}` needs integers, not {operand.type.name}",
                "convert with int() or a cast such as tack.u32()",
            )

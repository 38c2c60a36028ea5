"""The language's complex numbers: their types, and which formula each operation is.

A complex number is one `Number`, so locals, vectors, arrays and reductions hold it as they hold any
other. `ir/passes/complex_pairs.py` then splits each such value in two.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

from tack.frontend.errors import Misuse, mistyped
from tack.frontend.signature import ANY_COMPLEX
from tack.frontend.source.definition import DeviceFunction
from tack.frontend.values.complex_formulas import Formulas, Pair
from tack.frontend.values.kinds import Number
from tack.frontend.values.literals import literal
from tack.frontend.values.scalars import Scalars
from tack.ir import nodes as ir
from tack.ir.types import COMPLEX, ScalarType, bool_, f64

FROM_CMATH = ("sqrt", "exp", "log", "log10", "phase")  # They take a real number as a complex one.
_FORMULAS = frozenset("add sub mul div neg abs sqrt exp log log10".split())
_SPELLED = {
    "floordiv": "`//`", "mod": "`%`", "and": "`&`", "or": "`|`", "xor": "`^`", "not": "`~`",
    "shift_left": "`<<`", "shift_right": "`>>`",
}  # fmt: skip
_MOST_MULTIPLIED = 2**16  # A whole constant power up to this is a product.


def has_complex(numbers: Sequence[Number]) -> bool:
    for number in numbers:  # Every operation asks, and this is quicker than `any`.
        if number.value.type.is_complex:
            return True
    return False


def refusal(op: str) -> Misuse:
    if op in ("lt", "le", "gt", "ge", "min", "max"):
        return mistyped("complex numbers have no order", "compare their .real, .imag or abs()")
    problem = f"{_SPELLED.get(op, f'{op}()')} does not take complex numbers"
    return mistyped(problem, "they have + - * / ** == abs exp log sqrt; or take .real and .imag")


def _is_constant(number: Number) -> bool:
    return number.parts is not None or number.exact is not None


class ComplexScalars(Scalars):
    """The arithmetic of `Scalars`, for complex operands too."""

    @cached_property
    def _formulas(self) -> Formulas:
        return Formulas(self.builder, self.call)

    # --- Making them, and taking them apart ---

    def literal(self, value: complex) -> Number:
        """As a float literal does, it takes its precision from what it meets."""
        parts = literal(float(value.real)), literal(float(value.imag))
        return Number(self._joined(*map(self.typed, parts)), parts=parts)

    def _joined(self, real: ir.Value, imag: ir.Value) -> ir.Value:
        node = ir.Intrinsic("complex", COMPLEX[real.type], (real, imag), self.builder.span)
        return self.builder.emit(node)

    def part(self, name: str, number: Number) -> Number:
        """`.real` or `.imag`, which real numbers have too."""
        if number.parts is not None:
            return number.parts[name == "imag"]
        if not number.type.is_complex:
            zero = literal(0.0 if number.type.is_float else 0)
            is_untyped = number.is_weak or number.is_plain
            return (
                number if name == "real" else zero if is_untyped else self.cast(zero, number.type)
            )
        node = ir.Intrinsic(name, number.type.part, (number.value,), self.builder.span)
        return Number(self.builder.emit(node))

    def _pair(self, number: Number, type: ScalarType) -> Pair:
        real, imag = self.part("real", number), self.part("imag", number)
        return super().convert(real, type), super().convert(imag, type)

    def from_parts(self, real: Number, imag: Number) -> Number:
        if has_complex((real, imag)):
            problem = "the two parts of a complex number must be real"
            raise mistyped(problem, "write a + b * 1j")
        return self._computed(lambda x, y: (x[0], y[0]), real, imag)

    def formula(self, name: str, *operands: Number) -> Number:
        """A real operand counts as a complex one."""
        return self._computed(getattr(self._formulas, name), *operands)

    def conjugate(self, number: Number) -> Number:
        return self.formula("conjugate", number) if number.type.is_complex else number

    def _computed(
        self, make: Callable[..., Any], *operands: Number, can_fold: bool = True
    ) -> Number:
        """`make` takes a pair for each operand, and gives a pair or one real value."""
        is_constant = can_fold and all(map(_is_constant, operands))
        type = f64 if is_constant else self._part_type(operands)
        result = make(*[self._pair(operand, type) for operand in operands])
        if not isinstance(result, tuple):
            return literal(result.value) if is_constant else Number(result)
        if is_constant:
            return self.literal(complex(*[part.value for part in result]))
        return Number(self._joined(*result))

    # --- Types ---

    def resolved(self, type: ScalarType) -> ScalarType:
        return COMPLEX[self.precision] if type is ANY_COMPLEX else super().resolved(type)

    def _part_type(self, numbers: Sequence[Number]) -> ScalarType:
        types = {n.type.part for n in numbers if not (n.type.is_integer or n.is_weak or n.parts)}
        return f64 if f64 in types else types.pop() if types else self.precision

    def common_type(self, numbers: Sequence[Number], *, to_float: bool = False) -> ScalarType:
        if has_complex(numbers):
            return COMPLEX[self._part_type(numbers)]
        return super().common_type(numbers, to_float=to_float)

    def convert(self, number: Number, type: ScalarType) -> ir.Value:
        if type.is_complex:
            return (
                number.value
                if number.type is type
                else self._joined(*self._pair(number, type.part))
            )
        if number.value.type.is_complex:
            raise mistyped(
                f"a complex number ({number.type.name}) stands where a real one is needed",
                "take its .real, .imag or abs()",
            )
        return super().convert(number, type)

    def stored(self, number: Number, type: ScalarType) -> ir.Value:
        if number.type.is_complex:
            number = self.flag(self.truth(number)) if type is bool_ else self.cast(number, f64)
        return super().stored(number, type)

    def widened(self, number: Number) -> Number:
        return number if number.type.is_complex else super().widened(number)

    def to_float(self, number: Number) -> Number:
        return number if number.type.is_complex else super().to_float(number)

    # --- Operations ---

    def truth(self, number: Number) -> ir.Value:
        if number.type.is_complex:
            number = self.compare("ne", number, literal(0))
        return super().truth(number)

    def compare(self, op: str, left: Number, right: Number) -> Number:
        if not has_complex((left, right)):
            return super().compare(op, left, right)
        if op not in ("eq", "ne"):
            raise refusal(op)
        type = f64 if _is_constant(left) and _is_constant(right) else self._part_type((left, right))
        tests = map(partial(self.builder.op, op), self._pair(left, type), self._pair(right, type))
        return self.flag(self.builder.op("and" if op == "eq" else "or", *tests))

    def _named(self, op: str, operands: Sequence[Number]) -> Number:
        if op not in _FORMULAS:
            raise refusal(op)
        return self.formula(op, *operands)

    def operate(self, op: str, *operands: Number, to_float: bool = False) -> Number:
        if has_complex(operands):
            return self._named(op, operands)
        return super().operate(op, *operands, to_float=to_float)

    def apply(self, routine: DeviceFunction, *operands: Number) -> Number:
        if has_complex(operands):
            return self._named(routine._definition.name, operands)
        return super().apply(routine, *operands)

    def unary(self, op: str, operand: Number) -> Number:
        return self._named(op, [operand]) if operand.type.is_complex else super().unary(op, operand)

    def binary(self, op: str, left: Number, right: Number) -> Number:
        if not has_complex((left, right)):
            return super().binary(op, left, right)
        return self._complex_power(left, right) if op == "pow" else self._named(op, (left, right))

    def _complex_power(self, base: Number, exponent: Number) -> Number:
        formulas, known = self._formulas, exponent.exact if exponent.is_weak else exponent.known
        if known is not None and abs(known) <= _MOST_MULTIPLIED and known == int(known):
            return self._computed(
                lambda z, _: formulas.constant_power(int(known), z), base, exponent
            )
        if known == 0.5:
            return self._computed(lambda z, _: formulas.sqrt(z), base, exponent)
        if exponent.type.is_integer:
            make = partial(formulas.integer_power, self.typed(exponent))
            return self._computed(make, base, can_fold=False)
        return self.formula("pow", base, exponent)

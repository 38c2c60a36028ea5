"""The language's fixed-width scalars, from its specification: none of this comes from Tack.

Integers are Python's, wrapped after every operation. Floats are NumPy's.
"""

import enum
import functools
import math
import operator
from fractions import Fraction

import numpy as np

SIGNED = ("i8", "i16", "i32", "i64")
UNSIGNED = ("u8", "u16", "u32", "u64")
INTEGERS = SIGNED + UNSIGNED
FLOATS = ("f32", "f64")
TYPES = INTEGERS + FLOATS
BITS = {type: int(type[1:]) for type in TYPES}
NUMPY = {type: np.dtype(f"{type[0]}{BITS[type] // 8}").type for type in TYPES}
TYPE_OF = {np.dtype(scalar): type for type, scalar in NUMPY.items()}
LIMITS = {
    type: (int(np.iinfo(NUMPY[type]).min), int(np.iinfo(NUMPY[type]).max)) for type in INTEGERS
}


class Invalid(Exception):
    """The program is an error, or the language promises no single result for it."""


@functools.cache
def promotion(first, second):
    """The narrowest type that holds both, or None."""
    if floats := [type for type in (first, second) if type in FLOATS]:
        return max(floats)
    lowest, highest = min(LIMITS[first] + LIMITS[second]), max(LIMITS[first] + LIMITS[second])
    return _first_holding(SIGNED if lowest else UNSIGNED, lowest, highest)


def _first_holding(types, lowest, highest):
    return next((t for t in types if LIMITS[t][0] <= lowest and highest <= LIMITS[t][1]), None)


def common_type(types):
    result, *others = sorted(types)  # Floats come first, and absorb every integer.
    for type in others:
        if (result := promotion(result, type)) is None:
            raise Invalid("u64 meets a signed integer")
    return result


def nearest(exact, type):
    """The float nearest to a Fraction, with ties to even."""
    info = np.finfo(NUMPY[type])
    exponent = abs(exact.numerator).bit_length() - exact.denominator.bit_length()
    exponent -= abs(exact) < Fraction(2) ** exponent
    quantum = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    magnitude = round(abs(exact) / quantum) * quantum
    rounded = math.inf if magnitude >= 2**info.maxexp else float(magnitude)
    return NUMPY[type](-rounded if exact < 0 else rounded)


def fused(a, b, c):
    """a * b + c, rounded once."""
    if not (math.isfinite(a) and math.isfinite(b) and a and b):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))
    return nearest(exact, TYPE_OF[a.dtype])


def converted(value, type):
    """A Python integer or a NumPy float under a cast."""
    if type in FLOATS:
        is_long = isinstance(value, int) and abs(value) > 2**53
        return nearest(Fraction(value), type) if is_long else NUMPY[type](value)
    lowest, highest = LIMITS[type]
    if isinstance(value, int):
        return (value - lowest) % (highest - lowest + 1) + lowest
    return 0 if math.isnan(value) else int(min(max(float(value), lowest), highest))


class Origin(enum.IntEnum):
    LITERAL = 0  # Built from literals alone.
    CHOSEN = 1  # The same, but a condition or an index chooses among them.
    COMPUTED = 2


class Scalar:
    """An f32 made of literals also has its value as a `double`. A product keeps its `factors`."""

    __slots__ = ("double", "factors", "is_weak", "origin", "type", "value")

    def __init__(self, type, value, origin=Origin.COMPUTED, double=None, is_weak=False):
        self.type, self.value, self.origin = type, converted(value, type), origin
        self.double, self.is_weak, self.factors = double, is_weak, None

    @property
    def is_literal(self):
        return self.origin == Origin.LITERAL

    def to(self, type):
        if type == "f64" and self.is_weak:
            return self.double
        return self.value if type == self.type else converted(self.value, type)

    def cast(self, type):
        return Scalar(type, self.to(type))

    def rounded(self):
        return Scalar(self.type, self.value, self.origin, self.double, self.is_weak)

    def __bool__(self):
        return bool(self.value != 0)

    def __index__(self):
        return self.to("i64")


def literal(number):
    if isinstance(number, float):
        return Scalar("f32", number, Origin.LITERAL, np.float64(number), is_weak=True)
    if (type := _first_holding(("i32", "i64", "u64"), number, number)) is None:
        raise Invalid("a literal beyond 64 bits")
    return Scalar(type, int(number), Origin.LITERAL)


def extent(count):
    return Scalar("i32", count)


def flag(holds):
    return Scalar("i32", int(bool(holds)))


def promoted(function, *operands, as_float=False, beside=(), origin=Origin.LITERAL):
    """`function` of the operands, in the type that they and those `beside` them share."""
    everyone = (*operands, *beside)
    types = [each.type for each in everyone]
    type = ("f64" if "f64" in types else "f32") if as_float else common_type(types)
    origin = max(origin, *(each.origin for each in everyone))
    result = Scalar(type, function(*[each.to(type) for each in operands]), origin)
    if type == "f32" and origin < Origin.COMPUTED:
        doubles = [each.to("f64") if each.double is None else each.double for each in operands]
        result.double = np.float64(function(*doubles))
        result.is_weak = any(each.is_weak for each in everyone)
    return result


def chosen(value, *candidates):
    """`value`, which is one of the candidates, in the type that they share."""
    return promoted(lambda x: x, value, beside=candidates, origin=Origin.CHOSEN)


def multiply(a, b):
    product = promoted(operator.mul, a, b)
    if product.type in FLOATS and product.origin == Origin.COMPUTED:
        product.factors = a.to(product.type), b.to(product.type)
    return product


def add(a, b, sign=1):
    """A product of the sum's own type is fused; the right one, if both are."""
    type = common_type([a.type, b.type])
    if b.factors and b.type == type:
        return Scalar(
            type, fused(b.factors[0] if sign > 0 else -b.factors[0], b.factors[1], a.to(type))
        )
    if a.factors and a.type == type:
        return Scalar(type, fused(*a.factors, b.to(type) if sign > 0 else -b.to(type)))
    return promoted(operator.add if sign > 0 else operator.sub, a, b)


def _dividing(function):
    return functools.partial(
        promoted, lambda a, b: 0 if isinstance(b, int) and b == 0 else function(a, b)
    )


def _on_integers(function, *, is_typed_by_left=False):
    def apply(*operands):
        if any(each.type in FLOATS for each in operands):
            raise Invalid("a float where an integer is needed")
        if not is_typed_by_left:
            return promoted(function, *operands)
        a, b = operands
        return Scalar(a.type, function(a.value, b.value), max(a.origin, b.origin))

    return apply


def _comparing(function):
    def apply(a, b):
        type = common_type([a.type, b.type])
        return flag(function(a.to(type), b.to(type)))

    return apply


def _integer_power(base, exponent):
    if exponent >= 0:
        return pow(base, exponent, 2**64)
    return base ** (exponent % 2) if abs(base) == 1 else 0


EXPANDED_POWERS = {
    -1: lambda x: type(x)(1) / x,
    0: lambda x: type(x)(1),
    0.5: lambda x: abs(x) if x == 0 or math.isinf(x) else np.sqrt(x),
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    4: lambda x: (x * x) * (x * x),
}


class Approximations:
    """Counts the results that are only promised to a few ULP."""

    count = 0


def approximately(function, *operands):
    Approximations.count += 1
    return promoted(function, *operands, as_float=True)


def power(base, exponent):
    is_literal = exponent.origin == Origin.LITERAL
    if base.type in INTEGERS and exponent.type in INTEGERS:
        if exponent.origin < Origin.COMPUTED and exponent.value < 0:
            raise Invalid("a negative literal exponent")
        return _on_integers(_integer_power, is_typed_by_left=True)(base, exponent)
    if is_literal and (expanded := EXPANDED_POWERS.get(float(exponent.to("f64")))):
        return promoted(lambda x, _: expanded(x), base, exponent)
    return approximately(np.power, base, exponent)


def _shifting(function):
    return _on_integers(
        lambda a, count: function(a, count if 0 <= count < 64 else 64), is_typed_by_left=True
    )


# By the name of Python's special method.
BINARY = {
    "add": add,
    "sub": functools.partial(add, sign=-1),
    "mul": multiply,
    "truediv": functools.partial(promoted, operator.truediv, as_float=True),
    "floordiv": _dividing(operator.floordiv),
    "mod": _dividing(operator.mod),
    "pow": power,
    "lshift": _shifting(operator.lshift),
    "rshift": _shifting(operator.rshift),
    "and": _on_integers(operator.and_),
    "or": _on_integers(operator.or_),
    "xor": _on_integers(operator.xor),
    **{name: _comparing(getattr(operator, name)) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
}
UNARY = {
    "neg": functools.partial(promoted, operator.neg),
    "pos": Scalar.rounded,
    "abs": functools.partial(promoted, abs),
    "invert": _on_integers(operator.invert),
}

minimum = functools.partial(promoted, lambda a, b: a if a < b or b != b else b)
maximum = functools.partial(promoted, lambda a, b: a if a > b or b != b else b)

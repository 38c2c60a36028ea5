"""The language's fixed-width scalars, from its specification: none of this comes from Tack.

Integers are Python's, wrapped after every operation. Floats are NumPy's. Arithmetic on literals is
Python's own.
"""

import copy
import enum
import functools
import math
import operator
from fractions import Fraction
from typing import NamedTuple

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
_HUGE = "unbounded"  # The type of a literal that no other holds.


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
    if _HUGE in types and result not in FLOATS:
        raise Invalid("an integer beyond 64 bits")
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
    if type == _HUGE:
        return value
    lowest, highest = LIMITS[type]
    if isinstance(value, int):
        return (value - lowest) % (highest - lowest + 1) + lowest
    return 0 if math.isnan(value) else int(min(max(float(value), lowest), highest))


class Origin(enum.IntEnum):
    LITERAL = 0  # Built from literals alone.
    CHOSEN = 1  # The same, but a condition or an index chooses among them.
    COMPUTED = 2


class Call:
    """What holds for the call that the oracle is running."""

    precision = "f32"
    is_exact = True  # Until a result that is only promised to a few ULP.


class Product(NamedTuple):
    factors: tuple | None  # If a sum may still fuse it.
    is_negated: bool


class Scalar:
    """A float made of literals is *weak*: an f32, which also has its value as a `double`.

    An integer `is_python` if it comes from literals, arguments and shapes alone.
    """

    __slots__ = ("double", "is_negated", "is_python", "is_truncated", "origin", "product")
    __slots__ += ("type", "value")

    def __init__(self, type, value, origin=Origin.COMPUTED, *, double=None, is_python=False):
        self.type, self.value, self.origin = type, converted(value, type), origin
        self.double, self.is_python = double, is_python
        self.product, self.is_negated = None, False
        self.is_truncated = False  # It is `int` of a float.

    @property
    def is_literal(self):
        return self.origin == Origin.LITERAL

    @property
    def is_weak(self):
        return self.double is not None

    @property
    def number(self):
        """A literal, as Python has it."""
        return float(self.double) if self.is_weak else self.value

    def to(self, type):
        if self.is_weak and (type == "f64" or (self.is_literal and type != "f32")):
            return converted(self.double, type)
        if type == self.type:
            return self.value
        if type not in FLOATS and self.type == _HUGE:
            raise Invalid("an integer beyond 64 bits")
        if self.is_truncated and type in INTEGERS and BITS[type] < 64:
            return converted(converted(np.float64(self.value), "i32"), type)
        return converted(self.value, type)

    def cast(self, type):
        return Scalar(type, self.to(type))

    def rounded(self):
        """The same, but no sum fuses it any more."""
        if self.product is None:
            return self
        result = copy.copy(self)
        result.product = Product(None, self.product.is_negated)
        return result

    def __bool__(self):
        return bool(self.number != 0)

    def __index__(self):
        return self.to("i64")


def literal(number, origin=Origin.LITERAL):
    if isinstance(number, float):
        return Scalar("f32", number, origin, double=np.float64(number))
    type = _first_holding(("i32", "i64", "u64"), number, number) or _HUGE
    return Scalar(type, int(number), origin, is_python=True)


def argument(number):
    """A Python integer, or a shape, is typed as a literal is. A NumPy integer keeps its type."""
    if isinstance(number, float):
        return Scalar(Call.precision, number)
    if isinstance(number, np.integer):
        return Scalar(TYPE_OF[number.dtype], int(number))
    return literal(number, Origin.COMPUTED)


def flag(holds):
    return Scalar("i32", int(bool(holds)))


def shared_type(operands, *, as_float=False):
    """A float that has no type of its own, and meets none, has the kernel's precision."""
    types = [each.type for each in operands if not each.is_weak]
    if "f64" in types or "f32" in types:
        return "f64" if "f64" in types else "f32"
    return Call.precision if as_float or len(types) < len(operands) else common_type(types)


def promoted(function, *operands, as_float=False, beside=(), origin=Origin.LITERAL, grows=False):
    """`function` of the operands, in the type that they and those `beside` them share.

    If it `grows`, it can overflow, so on Python integers it has 64 bits.
    """
    first, last = operands[0], operands[-1]
    is_plain = first.type == "i64" and not (first.is_python or as_float or beside)
    if is_plain and last.type in ("i32", "i64") and len(operands) == 2:  # Most are, so it pays.
        return Scalar("i64", function(first.value, last.value))
    everyone = (*operands, *beside)
    type, origin = shared_type(everyone, as_float=as_float), max(origin, *map(_ORIGIN, everyone))
    if type in FLOATS and origin < Origin.COMPUTED:
        double = np.float64(function(*[each.to("f64") for each in operands]))
        single = double if origin == Origin.LITERAL else function(*[x.to("f32") for x in operands])
        return Scalar("f32", single, origin, double=double)
    is_python = type not in FLOATS and all(map(_IS_PYTHON, everyone))
    if is_python and origin == Origin.LITERAL:
        return literal(function(*[each.value for each in operands]))
    if is_python and grows and type == "i32":
        type = "i64"
    return Scalar(type, function(*[x.to(type) for x in operands]), origin, is_python=is_python)


_ORIGIN, _IS_PYTHON = operator.attrgetter("origin"), operator.attrgetter("is_python")


def exact_on_literals(exact, general):
    """Where Python itself raises, as for a zero divisor, the general rule applies."""

    def apply(*operands):
        if operands[0].origin == operands[-1].origin == Origin.LITERAL:
            try:
                return literal(exact(*[each.number for each in operands]))
            except (ArithmeticError, ValueError, TypeError):
                pass
        return general(*operands)

    return apply


def chosen(value, *candidates):
    """`value`, which is one of the candidates, in the type that they share."""
    return promoted(lambda x: x, value, beside=candidates, origin=Origin.CHOSEN)


def integer(value):
    """The builtin `int`, which never wraps."""
    if value.is_literal and math.isfinite(value.number):
        return literal(int(value.number))
    type = "i64" if value.type in FLOATS else promotion(value.type, "i32") or "u64"
    result = Scalar(type, value.to(type), is_python=True)
    result.is_truncated = value.type in FLOATS or value.is_truncated
    return result


def multiply(a, b):
    result = promoted(operator.mul, a, b, grows=True)
    if result.type in FLOATS and result.origin == Origin.COMPUTED:
        factors = a.to(result.type), b.to(result.type)
        result.product = Product(factors, a.is_negated != b.is_negated)
    elif result.origin == Origin.COMPUTED:  # One of integers also keeps a difference from fusing.
        result.product = Product(None, a.is_negated != b.is_negated)
    return result


def negate(a):
    result = promoted(operator.neg, a, grows=True)
    result.is_negated = not a.is_negated
    result.product = a.product and Product(None, not a.product.is_negated)
    return result


def add(a, b, sign=1):
    """A product of the sum's own type is fused, the right one first, unless two are subtracted."""
    both = a.product and b.product
    if not (both and (sign < 0 or a.product.is_negated != b.product.is_negated)):
        if b.product and b.product.factors and b.type == shared_type([a, b]):
            first, second = b.product.factors
            return Scalar(b.type, fused(first if sign > 0 else -first, second, a.to(b.type)))
        if a.product and a.product.factors and a.type == shared_type([a, b]):
            other = b.to(a.type)
            return Scalar(a.type, fused(*a.product.factors, other if sign > 0 else -other))
    return promoted(operator.add if sign > 0 else operator.sub, a, b, grows=True)


def _dividing(function, *, grows):
    def divide(a, b):
        return 0 if isinstance(b, int) and b == 0 else function(a, b)

    return functools.partial(promoted, divide, grows=grows)


def _on_integers(function, *, is_typed_by_left=False, grows=False):
    def apply(*operands):
        if any(each.type in (*FLOATS, _HUGE) for each in operands):
            raise Invalid("a float where an integer is needed")
        if not is_typed_by_left:
            return promoted(function, *operands)
        a, b = operands
        type = "i64" if grows and a.is_python and a.type == "i32" else a.type
        is_python = a.is_python and b.is_python
        origin = max(a.origin, b.origin)
        return Scalar(type, function(a.value, b.value), origin, is_python=is_python)

    return apply


def _comparing(function):
    def apply(a, b):
        if a.is_literal and b.is_literal:
            return flag(function(a.number, b.number))
        type = shared_type([a, b])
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


def approximately(function, *operands):
    Call.is_exact = False
    return promoted(function, *operands, as_float=True)


def _power(base, exponent):
    if base.type in INTEGERS and exponent.type in INTEGERS:
        if exponent.origin < Origin.COMPUTED and exponent.value < 0:
            raise Invalid("a negative literal exponent")
        return _on_integers(_integer_power, is_typed_by_left=True, grows=True)(base, exponent)
    if exponent.is_literal and (expanded := EXPANDED_POWERS.get(exponent.number)):
        result = promoted(lambda x, _: expanded(x), base, exponent)
        if exponent.number in (2, 3, 4) and result.origin == Origin.COMPUTED:
            result.product = Product(None, False)
        return result
    return approximately(np.power, base, exponent)


def _modest(function):
    """So that a literal never takes more memory than there is."""

    def apply(a, b):
        if abs(b) > 300:
            raise Invalid("a literal of absurd size")
        return function(a, b)

    return apply


def _shifting(function, *, grows):
    def shift(a, count):
        return function(a, count if 0 <= count < 64 else 64)

    return _on_integers(shift, is_typed_by_left=True, grows=grows)


power = exact_on_literals(_modest(operator.pow), _power)

# By the name of Python's special method.
_ARITHMETIC = {
    "add": add,
    "sub": functools.partial(add, sign=-1),
    "mul": multiply,
    "truediv": functools.partial(promoted, operator.truediv, as_float=True),
    "floordiv": _dividing(operator.floordiv, grows=True),
    "mod": _dividing(operator.mod, grows=False),
    "rshift": _shifting(operator.rshift, grows=False),
    "and": _on_integers(operator.and_),
    "or": _on_integers(operator.or_),
    "xor": _on_integers(operator.xor),
    "neg": negate,
    "pos": Scalar.rounded,
    "abs": functools.partial(promoted, abs, grows=True),
    "invert": _on_integers(operator.invert),
}
OPERATORS = {
    **{x: exact_on_literals(getattr(operator, f"__{x}__"), f) for x, f in _ARITHMETIC.items()},
    "pow": power,
    "lshift": exact_on_literals(_modest(operator.lshift), _shifting(operator.lshift, grows=True)),
    **{name: _comparing(getattr(operator, name)) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
}

minimum = functools.partial(promoted, lambda a, b: a if a < b or b != b else b)
maximum = functools.partial(promoted, lambda a, b: a if a > b or b != b else b)

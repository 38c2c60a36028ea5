"""The oracle's rounding, counts of bits, `bitcast`, random generator, and what NumPy lacks."""

import functools
import math
import operator
from types import SimpleNamespace

import numpy as np

from fuzz.oracle import scalars
from fuzz.oracle.scalars import BITS, FLOATS, NUMPY, Call, Invalid, Scalar, literal
from fuzz.oracle.vectors import componentwise

SPECIAL = ("erf", "erfc", "gamma", "lgamma")


def special(name, x):
    try:
        return type(x)(getattr(math, name)(x))
    except (OverflowError, ValueError):
        is_undefined = name == "gamma" and x <= -1
        return type(x)(
            math.nan if is_undefined else math.copysign(math.inf, x if name == "gamma" else 1)
        )


def _to_whole(function, x):
    return scalars.promoted(function, x) if x.type in FLOATS else x


def _count(function, x):
    if x.type in FLOATS or x.is_python:
        raise Invalid("a count of bits in what has no integer type of its own")
    return Scalar("i32", function(x.value % 2 ** BITS[x.type], BITS[x.type]))


def _bitcast(x, cast):
    type = cast(literal(0)).type

    def one(x):
        if x.is_python or x.is_weak or BITS[x.type] != BITS[type]:
            raise Invalid("a bitcast between two widths")
        value = NUMPY[x.type](x.value).view(NUMPY[type])
        if math.isnan(x.value) or math.isnan(value):
            raise Invalid("the bits of a NaN are unspecified")
        return Scalar(type, value if type in FLOATS else int(value))

    return componentwise(one)(x)


def _copysign(magnitude, sign):
    if math.isnan(sign.value):
        raise Invalid("the sign of a NaN is unspecified")
    return scalars.promoted(np.copysign, magnitude, sign, as_float=True)


class Generator:
    def __init__(self, index, stream):
        words = [index.value % 2**64, stream.value % 2**64, 0x9E3779B97F4A7C15, 1]
        self._bits = np.random.SFC64(0)
        self._bits.state = {**self._bits.state, "state": {"state": np.array(words, np.uint64)}}
        self._bits.random_raw(12)

    def bits(self):
        return Scalar("u64", int(self._bits.random_raw()))

    def integers(self, low, high):
        if (span := high.value - low.value) <= 0:
            raise Invalid("an empty range")
        while (product := self.bits().value * span) % 2**64 < 2**64 % span:
            pass
        return Scalar("i64", low.value + (product >> 64))

    def uniform(self):
        digits = 53 if Call.precision == "f64" else 24
        return Scalar(Call.precision, (self.bits().value >> 64 - digits) / 2**digits)


def _bitwise(function):
    return lambda old, value: Scalar(old.type, function(old.value, value.value))


BUILTINS = {
    "round": componentwise(functools.partial(_to_whole, np.rint)),
    "trunc": componentwise(functools.partial(_to_whole, np.trunc)),
    "copysign": componentwise(_copysign),
    "hypot": componentwise(functools.partial(scalars.approximately, np.hypot)),
    "popcount": componentwise(functools.partial(_count, lambda x, _: x.bit_count())),
    "clz": componentwise(functools.partial(_count, lambda x, bits: bits - x.bit_length())),
    "bitcast": _bitcast,
    "random": SimpleNamespace(Generator=Generator),
}

# What each atomic stores, from the old value and its operands.
ATOMICS = {
    "and": _bitwise(operator.and_),
    "or": _bitwise(operator.or_),
    "xor": _bitwise(operator.xor),
    "exchange": lambda old, value: value,
    "cas": lambda old, expected, value: value if old.value == expected.value else old,
}

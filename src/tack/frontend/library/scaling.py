"""Scaling by powers of two, which is exact, and keeps squares and quotients within range."""

from typing import Any

from tack.frontend.constants import constant
from tack.frontend.primitives import from_bits, is_double, to_bits
from tack.frontend.source.definition import DeviceFunction
from tack.ir.types import i32, i64

EXPONENT_OF_ZERO = constant(-100_000, i32)  # Far below any sum of real exponents.


@DeviceFunction
def _bias(model: Any) -> Any:
    return i32(1023 if is_double(model) else 127)


@DeviceFunction
def _stored_exponent(x: Any) -> Any:
    return i32(to_bits(abs(x)) >> (52 if is_double(x) else 23))


@DeviceFunction
def _power_of_two(model: Any, exponent: Any) -> Any:
    stored = exponent + _bias(model)
    return from_bits(i64(stored) << 52 if is_double(model) else stored << 23)


@DeviceFunction
def exponent_of(x: Any) -> Any:
    """floor(log2(|x|)) as an i32. The denormals count as one power of two, as do inf and NaN."""
    return EXPONENT_OF_ZERO if x == 0 else _stored_exponent(x) - _bias(x)


@DeviceFunction
def high_exponent(model: Any) -> Any:
    """A number this large has room for sums above it, and most of the type's range below it."""
    return _bias(model) - 24


@DeviceFunction
def scaled(x: Any, model: Any, exponent: Any) -> Any:
    """x * 2**exponent, for x of any shape. The factor may be out of range, so it is split."""
    limit = 2 * (_bias(model) - 1)
    whole = min(max(exponent, -limit), limit)
    half = whole >> 1
    return x * _power_of_two(model, half) * _power_of_two(model, whole - half)


@DeviceFunction
def normalizer(x: Any) -> Any:
    """A power of two that takes |x| to between 1 and 4, or a denormal to where it squares."""
    return _power_of_two(x, max(_bias(x) - _stored_exponent(x), 1 - _bias(x)))


@DeviceFunction
def rough_geometric_mean(x: Any, y: Any) -> Any:
    """sqrt(|x * y|) within 7%, as a float's bits are nearly its logarithm. 0 counts as tiny."""
    return from_bits((to_bits(abs(x)) >> 1) + (to_bits(abs(y)) >> 1))

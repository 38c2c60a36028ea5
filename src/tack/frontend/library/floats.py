"""What lets one routine serve both f32 and f64, and arithmetic that keeps its rounding error."""

from typing import Any

from tack.frontend.intrinsics import fma
from tack.frontend.primitives import from_bits, is_double, like, polynomial, to_bits
from tack.frontend.source.definition import DeviceFunction


@DeviceFunction
def typed(model: Any, pair: Any) -> Any:
    """The float for the type of `model`, from an f32 and f64 pair."""
    return like(model, pair[is_double(model)])


@DeviceFunction
def fitted(x: Any, single: Any, double: Any) -> Any:
    """The polynomial for the type of x, at x."""
    return polynomial(x, double if is_double(x) else single)


@DeviceFunction
def odd_series(x: Any, square: Any, single: Any, double: Any) -> Any:
    """x + x**3 * P(x**2). The leading term is added last, so the others' errors count little."""
    return x * square * fitted(square, single, double) + x


@DeviceFunction
def flip_sign(x: Any, bits: Any) -> Any:
    """x, negated if the top bit of `bits` is set."""
    return from_bits(to_bits(x) ^ (bits & to_bits(like(x, -0.0))))


@DeviceFunction
def clamp_magnitude(x: Any, limit: Any) -> Any:
    """Unlike `min` and `max` this keeps a NaN, and each half is one x86 instruction."""
    capped = limit if limit < x else x
    return -limit if capped < -limit else capped


@DeviceFunction
def exact_sum(large: Any, small: Any) -> Any:
    """The rounded sum and what it lost. `large` must be a multiple of the last place of `small`."""
    total = large + small
    return total, (large - total) + small


@DeviceFunction
def exact_product(a: Any, b: Any) -> Any:
    """The rounded product and what it lost."""
    product = a * b
    return product, fma(a, b, -product)

"""Reduction modulo pi / 2 for angles of any size, by the method of Payne and Hanek.

An angle is an integer times a power of two. In its product with 2 / pi, the leading bits of
2 / pi only add whole turns, so three words from further along are enough. A word is as wide as
the float. That leaves a float's worth of bits even for the angles closest to a multiple of
pi / 2, where 30 bits cancel in f32 and 61 in f64.
"""

from typing import Any

from tack.frontend.library import coefficients as c
from tack.frontend.library.floats import exact_sum, typed
from tack.frontend.primitives import is_double, like, to_bits
from tack.frontend.source.definition import DeviceFunction
from tack.ir.types import i32, u32, u64


@DeviceFunction
def _words_from(model: Any, position: Any) -> Any:
    """The three words of the table that start at a bit position."""
    index, offset, table = position >> 6, position & 63, c.TWO_OVER_PI_WORDS
    second, third = table[index + 1], table[index + 2]
    upper = table[index] << offset | second >> (64 - offset)
    middle = second << offset | third >> (64 - offset)
    if is_double(model):
        return upper, middle, third << offset | table[index + 3] >> (64 - offset)
    else:
        return u32(upper >> 32), u32(upper), u32(middle >> 32)


@DeviceFunction
def _upper_product(model: Any, a: Any, b: Any) -> Any:
    """The upper word of a * b."""
    if is_double(model):
        a_low, a_high, b_low, b_high = u64(u32(a)), a >> 32, u64(u32(b)), b >> 32
        first = a_high * b_low + (a_low * b_low >> 32)
        second = a_low * b_high + u64(u32(first))
        return a_high * b_high + (first >> 32) + (second >> 32)
    else:
        return u32(u64(a) * u64(b) >> 32)


@DeviceFunction
def _quarter_turns(angle: Any) -> Any:
    """angle * 2 / pi modulo 4 in two words, with the binary point after the first two bits."""
    bits, fraction_bits = to_bits(angle), c.FRACTION_BITS[is_double(angle)]
    exponent = i32(bits >> fraction_bits) - c.BIAS[is_double(angle)] - fraction_bits
    first, second, third = _words_from(angle, 64 + exponent - 2)
    leading_one = like(bits, 1) << fraction_bits
    significand = like(first, bits & (leading_one - 1) | leading_one)
    carried = _upper_product(angle, significand, third)
    low = significand * second + carried
    high = significand * first + _upper_product(angle, significand, second)
    return high + like(high, low < carried), low


@DeviceFunction
def reduce_huge(angle: Any) -> Any:
    """k modulo 4, and angle - k * pi / 2, for an angle above 1. Infinity gives a NaN."""
    high, low = _quarter_turns(angle)
    bits, width = to_bits(angle), 64 if is_double(angle) else 32
    # Read as signed, the fraction is the distance from the nearest whole number.
    fraction = like(bits, high << 2 | low >> (width - 2))
    k = like(bits, high >> (width - 2)) + (fraction < 0)

    unit = like(angle, 2.0**-64 if is_double(angle) else 2.0**-32)
    spare = fraction & 2047  # Without these bits, the word fits in a float.
    head, lost = exact_sum(like(angle, fraction - spare), like(angle, spare))
    tail = like(angle, low << 2) * unit + lost
    half_pi = typed(angle, c.HALF_PI)
    r = head * half_pi + (tail * half_pi + head * typed(angle, c.HALF_PI_LOW))
    return k, r * unit + (angle - angle)

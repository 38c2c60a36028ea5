"""The cube root, and the hypotenuse."""

import math
from typing import Any

from tack.frontend.constants import constant
from tack.frontend.intrinsics import copysign, fma, sqrt
from tack.frontend.library import coefficients as c
from tack.frontend.library.floats import exact_product, fitted, typed
from tack.frontend.primitives import from_bits, is_double, like, to_bits
from tack.frontend.source.definition import DeviceFunction, routine
from tack.ir.types import i32

# Between `_SAFE` and its reciprocal a square keeps its digits. `_SCALE` takes the rest there.
_SAFE, _SCALE = constant((2.0**50, 2.0**450)), constant((2.0**90, 2.0**600))


@routine
def hypot(x: Any, y: Any) -> Any:
    a, b = abs(x), abs(y)
    large, small = (a, b) if a > b else (b, a)
    up, down = typed(x, _SCALE), 1.0 / typed(x, _SCALE)
    scale, back = like(x, 1.0), like(x, 1.0)
    if large > typed(x, _SAFE):
        scale, back = down, up
    if large < 1.0 / typed(x, _SAFE):
        scale, back = up, down
    first, second = large * scale, small * scale
    length = sqrt(fma(first, first, second * second)) * back
    return math.inf if a == math.inf or b == math.inf else length


@DeviceFunction
def _improved(root: Any, cube: Any) -> Any:
    """A step of Halley's method, which triples the digits. Its residual loses none."""
    square, lost = exact_product(root, root)
    residual = fma(-lost, root, fma(-square, root, cube))
    return root * (residual / fma(-2.0, residual, 3.0 * cube)) + root


@routine
def cbrt(x: Any) -> Any:
    """Writes |x| as 8**k * m, with m from 1 to 8."""
    magnitude, shift = abs(x), c.FRACTION_BITS[is_double(x)]
    is_tiny = magnitude < typed(x, c.SMALLEST_NORMAL)
    bits = to_bits(magnitude * 2.0**54 if is_tiny else magnitude)
    # A third of the exponent, rounded down. The offset keeps the product positive.
    third = (i32(bits >> shift) + (1200 - c.BIAS[is_double(x)])) * 21846 >> 16
    k = like(bits, third - 400) << shift
    m = from_bits(bits - 3 * k)
    root = _improved(fitted(m, c.CBRT_F32, c.CBRT_F64), m)
    if is_double(x):
        root = _improved(root, m)
    root = from_bits(to_bits(root) + k) * (2.0**-18 if is_tiny else 1.0)
    return copysign(root, x) if 0.0 < magnitude < math.inf else x

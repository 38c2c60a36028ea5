"""The functions that the compiler itself provides. Each one here is a public name of `tack`.

Each works on scalars, and on every component of a vector or matrix. None can run in Python.
"""

from typing import TYPE_CHECKING, Any

from tack.frontend.declaring import by_rule, elementary, from_library, intrinsics_in, on_floats
from tack.ir.operations.functions import *  # noqa: F403
from tack.ir.types import ScalarType


@from_library
def sin(x: Any) -> Any:
    """The sine of an angle in radians, within 2 ULP."""


@from_library
def cos(x: Any) -> Any:
    """The cosine of an angle in radians, within 2 ULP."""


@from_library
def tan(x: Any) -> Any:
    """The tangent of an angle in radians, within 4 ULP."""


@from_library
def asin(x: Any) -> Any:
    """The inverse sine, within 4 ULP."""


@from_library
def acos(x: Any) -> Any:
    """The inverse cosine, within 4 ULP."""


@from_library
def atan(x: Any) -> Any:
    """The inverse tangent, within 4 ULP."""


@from_library
def atan2(y: Any, x: Any) -> Any:
    """The angle of the point (x, y), in [-pi, pi], within 4 ULP."""


@from_library
def sinh(x: Any) -> Any:
    """The hyperbolic sine, within 4 ULP."""


@from_library
def cosh(x: Any) -> Any:
    """The hyperbolic cosine, within 4 ULP."""


@from_library
def tanh(x: Any) -> Any:
    """The hyperbolic tangent, within 4 ULP."""


@from_library
def asinh(x: Any) -> Any:
    """The inverse hyperbolic sine, within 4 ULP."""


@from_library
def acosh(x: Any) -> Any:
    """The inverse hyperbolic cosine, within 4 ULP."""


@from_library
def atanh(x: Any) -> Any:
    """The inverse hyperbolic tangent, within 4 ULP."""


@from_library
def exp(x: Any) -> Any:
    """e to the power x, within 2 ULP."""


@from_library
def exp2(x: Any) -> Any:
    """2 to the power x, within 4 ULP."""


@from_library
def expm1(x: Any) -> Any:
    """`exp(x) - 1`, within 4 ULP even for a tiny x."""


@from_library
def log(x: Any) -> Any:
    """The natural logarithm, within 2 ULP."""


@from_library
def log2(x: Any) -> Any:
    """The base-2 logarithm, within 4 ULP."""


@from_library
def log10(x: Any) -> Any:
    """The base-10 logarithm, within 4 ULP."""


@from_library
def log1p(x: Any) -> Any:
    """`log(1 + x)`, within 4 ULP even for a tiny x."""


@from_library
def cbrt(x: Any) -> Any:
    """The cube root, with the sign of x, within 4 ULP."""


@from_library
def hypot(x: Any, y: Any, *more: Any) -> Any:
    """The length of `(x, y, ...)`, with no overflow on the way. For two it is within 4 ULP."""


@from_library
def erf(x: Any) -> Any:
    """The error function, within 4 ULP."""


@from_library
def erfc(x: Any) -> Any:
    """`1 - erf(x)`, within 4 ULP even for a large x."""


@from_library
def gamma(x: Any) -> Any:
    """The gamma function, within 4 ULP."""


@from_library
def lgamma(x: Any) -> Any:
    """`log(abs(gamma(x)))`, within 4 ULP. For a negative x, those are at least the ULP of 1."""


@by_rule()
def pow(x: Any, y: Any) -> Any:
    """`x ** y`: exact for two integers, as far as its type holds it; otherwise within 4 ULP."""


@on_floats("abs")
def fabs(x: Any) -> Any:
    """The magnitude, as a float."""


@on_floats("copysign")
def copysign(magnitude: Any, sign: Any) -> Any:
    """The first argument with the sign of the second, as a float."""


@by_rule()
def round(x: Any) -> Any:
    """The nearest whole number, in x's type. A tie goes to the even one."""


@by_rule()
def trunc(x: Any) -> Any:
    """The whole number next to x on the side of zero, in x's type."""


@by_rule()
def popcount(x: Any) -> Any:
    """The number of set bits in an integer, as an i32. A Python integer has 64 bits."""


@by_rule()
def clz(x: Any) -> Any:
    """The number of zeros above an integer's highest set bit, as an i32. For 0 it is the width."""


@by_rule()
def bitcast(x: Any, dtype: ScalarType) -> Any:
    """The number of type `dtype` that has the bits of x. The two must be equally wide."""


@by_rule()
def abs(x: Any) -> Any:
    """The magnitude, in x's type. The lowest signed integer stays itself."""


@by_rule()
def min(x: Any, y: Any, *more: Any) -> Any:
    """The smallest argument. A NaN loses to a number."""


@by_rule()
def max(x: Any, y: Any, *more: Any) -> Any:
    """The largest argument. A NaN loses to a number."""


@by_rule()
def isnan(x: Any) -> Any:
    """1 if x is a NaN, else 0."""


@by_rule()
def isinf(x: Any) -> Any:
    """1 if x is an infinity, else 0."""


@by_rule()
def isfinite(x: Any) -> Any:
    """1 if x is neither a NaN nor an infinity, else 0."""


@by_rule()
def any(mask: Any) -> Any:
    """1 if some component of a vector or matrix is nonzero, else 0."""


@by_rule()
def all(mask: Any) -> Any:
    """1 if every component of a vector or matrix is nonzero, else 0."""


@by_rule()
def select(mask: Any, a: Any, b: Any) -> Any:
    """Per component, `a` if the mask is nonzero and `b` if not. Both are always evaluated."""


@by_rule()
def identity(n: int) -> Any:
    """The identity matrix of a constant size from 1 to 4."""


@by_rule()
def ndindex(*extents: Any) -> Any:
    """A grid for a `for` loop: a shape, or extents `n` and `(start, end)`. The last is fastest."""


@by_rule(takes_arrays=True)
def local_array(dtype: ScalarType, size: int) -> Any:
    """An array of `size` zeros, private to one iteration."""


@by_rule(takes_arrays=True)
def local_array_like(array: Any, size: int) -> Any:
    """A `local_array` of the scalar type of `array`."""


@by_rule(takes_arrays=True, needs_workgroup=True)
def shared(dtype: ScalarType, size: int) -> Any:
    """An uninitialized array of `size` scalars, common to a workgroup."""


@by_rule(takes_arrays=True, needs_workgroup=True)
def shared_like(array: Any, size: int) -> Any:
    """A `shared` array of the scalar type of `array`."""


@by_rule(takes_arrays=True)
def atomic_add(array: Any, index: Any, value: Any) -> Any:
    """Add to an element indivisibly, and give the element's previous value.

    Where that value is not needed, `array[index] += value` is enough.
    """


@by_rule(takes_arrays=True)
def atomic_min(array: Any, index: Any, value: Any) -> Any:
    """Lower an element to `value` indivisibly, and give the element's previous value."""


@by_rule(takes_arrays=True)
def atomic_max(array: Any, index: Any, value: Any) -> Any:
    """Raise an element to `value` indivisibly, and give the element's previous value."""


@by_rule(takes_arrays=True)
def atomic_and(array: Any, index: Any, value: Any) -> Any:
    """Apply `&= value` to an integer element indivisibly, and give its previous value."""


@by_rule(takes_arrays=True)
def atomic_or(array: Any, index: Any, value: Any) -> Any:
    """Apply `|= value` to an integer element indivisibly, and give its previous value."""


@by_rule(takes_arrays=True)
def atomic_xor(array: Any, index: Any, value: Any) -> Any:
    """Apply `^= value` to an integer element indivisibly, and give its previous value."""


@by_rule(takes_arrays=True)
def atomic_exchange(array: Any, index: Any, value: Any) -> Any:
    """Replace an element indivisibly, and give its previous value."""


@by_rule(takes_arrays=True)
def atomic_cas(array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Replace an element indivisibly if it has the bits of `expected`. Give its previous value."""


@by_rule(needs_workgroup=True)
def thread_id() -> Any:
    """This iteration's position in its workgroup, from 0 to 255."""


@by_rule(needs_workgroup=True, needs_loop=True)
def barrier() -> Any:
    """Wait for the whole workgroup, and order its memory accesses."""


@by_rule(takes_arrays=True, needs_workgroup=True, needs_loop=True)
def block_sum(value: Any) -> Any:
    """The sum of an f32 over the workgroup, given to every iteration."""


@by_rule(takes_arrays=True, needs_workgroup=True, needs_loop=True)
def block_min(value: Any) -> Any:
    """The least f32 in the workgroup, or NaN if there is one."""


@by_rule(takes_arrays=True, needs_workgroup=True, needs_loop=True)
def block_max(value: Any) -> Any:
    """The greatest f32 in the workgroup, or NaN if there is one."""


if not TYPE_CHECKING:  # A type checker would read a computed list as empty.
    __all__ = list(intrinsics_in(globals()))

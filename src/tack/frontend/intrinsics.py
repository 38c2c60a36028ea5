"""The functions that the compiler itself provides, as real names for editors and linters.

Each works on scalars, and on every component of a vector or matrix. None can run in Python.
"""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from tack.ir.types import ScalarType

P = ParamSpec("P")
F = TypeVar("F", bound=Callable[..., Any])


def also_in_kernels(function: F) -> F:
    """Mark a host function whose name means the builtin of that name in kernel code."""
    function.__dict__["_tack_intrinsic"] = function.__name__
    return function


def intrinsic(function: Callable[P, Any]) -> Callable[P, Any]:
    @functools.wraps(function)
    def outside_a_kernel(*args: P.args, **kwargs: P.kwargs) -> Any:
        raise RuntimeError(
            f"tack.{function.__name__}() can only be used inside a @tack.kernel or @tack.func"
        )

    return also_in_kernels(outside_a_kernel)


@intrinsic
def sqrt(x: Any) -> Any:
    """The square root, correctly rounded."""


@intrinsic
def sin(x: Any) -> Any:
    """The sine of an angle in radians, within 2 ULP."""


@intrinsic
def cos(x: Any) -> Any:
    """The cosine of an angle in radians, within 2 ULP."""


@intrinsic
def tan(x: Any) -> Any:
    """The tangent of an angle in radians, within 4 ULP."""


@intrinsic
def asin(x: Any) -> Any:
    """The inverse sine, within 4 ULP."""


@intrinsic
def acos(x: Any) -> Any:
    """The inverse cosine, within 4 ULP."""


@intrinsic
def atan(x: Any) -> Any:
    """The inverse tangent, within 4 ULP."""


@intrinsic
def atan2(y: Any, x: Any) -> Any:
    """The angle of the point (x, y), in [-pi, pi], within 4 ULP."""


@intrinsic
def sinh(x: Any) -> Any:
    """The hyperbolic sine, within 4 ULP."""


@intrinsic
def cosh(x: Any) -> Any:
    """The hyperbolic cosine, within 4 ULP."""


@intrinsic
def tanh(x: Any) -> Any:
    """The hyperbolic tangent, within 4 ULP."""


@intrinsic
def exp(x: Any) -> Any:
    """e to the power x, within 2 ULP."""


@intrinsic
def exp2(x: Any) -> Any:
    """2 to the power x, within 4 ULP."""


@intrinsic
def log(x: Any) -> Any:
    """The natural logarithm, within 2 ULP."""


@intrinsic
def log2(x: Any) -> Any:
    """The base-2 logarithm, within 4 ULP."""


@intrinsic
def log10(x: Any) -> Any:
    """The base-10 logarithm, within 4 ULP."""


@intrinsic
def pow(x: Any, y: Any) -> Any:
    """`x ** y`: exact for two integers, as far as its type holds it; otherwise within 4 ULP."""


@intrinsic
def floor(x: Any) -> Any:
    """The largest whole number not above x, as a float."""


@intrinsic
def ceil(x: Any) -> Any:
    """The smallest whole number not below x, as a float."""


@intrinsic
def fabs(x: Any) -> Any:
    """The magnitude, as a float."""


@intrinsic
def abs(x: Any) -> Any:
    """The magnitude, in x's type. The lowest signed integer stays itself."""


@intrinsic
def min(x: Any, y: Any, *more: Any) -> Any:
    """The smallest argument. A NaN loses to a number."""


@intrinsic
def max(x: Any, y: Any, *more: Any) -> Any:
    """The largest argument. A NaN loses to a number."""


@intrinsic
def fma(x: Any, y: Any, z: Any) -> Any:
    """`x * y + z`, rounded once."""


@intrinsic
def isnan(x: Any) -> Any:
    """1 if x is a NaN, else 0."""


@intrinsic
def isinf(x: Any) -> Any:
    """1 if x is an infinity, else 0."""


@intrinsic
def isfinite(x: Any) -> Any:
    """1 if x is neither a NaN nor an infinity, else 0."""


@intrinsic
def any(mask: Any) -> Any:
    """1 if some component of a vector or matrix is nonzero, else 0."""


@intrinsic
def all(mask: Any) -> Any:
    """1 if every component of a vector or matrix is nonzero, else 0."""


@intrinsic
def select(mask: Any, a: Any, b: Any) -> Any:
    """Per component, `a` if the mask is nonzero and `b` if not. Both are always evaluated."""


@intrinsic
def identity(n: int) -> Any:
    """The identity matrix of a constant size from 1 to 4."""


@intrinsic
def ndindex(*extents: Any) -> Any:
    """A grid for a `for` loop. Each extent is `n` or `(start, end)`; the last varies fastest."""


@intrinsic
def local_array(dtype: ScalarType, size: int) -> Any:
    """An array of `size` zeros, private to one iteration."""


@intrinsic
def local_array_like(array: Any, size: int) -> Any:
    """A `local_array` of the scalar type of `array`."""


@intrinsic
def shared(dtype: ScalarType, size: int) -> Any:
    """An uninitialized array of `size` scalars, common to a workgroup. Not on the CPU."""


@intrinsic
def shared_like(array: Any, size: int) -> Any:
    """A `shared` array of the scalar type of `array`."""


@intrinsic
def atomic_add(array: Any, index: Any, value: Any) -> Any:
    """Add to an element indivisibly, and give the element's previous value.

    Where that value is not needed, `array[index] += value` is enough.
    """


@intrinsic
def atomic_min(array: Any, index: Any, value: Any) -> Any:
    """Lower an element to `value` indivisibly, and give the element's previous value."""


@intrinsic
def atomic_max(array: Any, index: Any, value: Any) -> Any:
    """Raise an element to `value` indivisibly, and give the element's previous value."""


@intrinsic
def thread_id() -> Any:
    """This iteration's position in its workgroup, from 0 to 255. Not on the CPU."""


@intrinsic
def barrier() -> Any:
    """Wait for the whole workgroup, and order its memory accesses. Not on the CPU."""


@intrinsic
def block_sum(value: Any) -> Any:
    """The sum of an f32 over the workgroup, given to every iteration. Not on the CPU."""


@intrinsic
def block_min(value: Any) -> Any:
    """The least f32 in the workgroup, or NaN if there is one. Not on the CPU."""


@intrinsic
def block_max(value: Any) -> Any:
    """The greatest f32 in the workgroup, or NaN if there is one. Not on the CPU."""

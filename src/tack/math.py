"""GLSL's small helpers, as device functions.

They apply to each component of a vector or matrix, and a scalar argument is repeated.
"""

from typing import Any

from tack.lang.func import func
from tack.lang.internal import fabs, floor, is_scalar, select, widened
from tack.surface import showing

__all__ = [
    "clamp",
    "distance",
    "fract",
    "length",
    "mix",
    "normalize",
    "saturate",
    "sign",
    "smoothstep",
    "step",
]
__dir__ = showing(__all__)


@func
def fract(x: Any) -> Any:
    """`x - floor(x)`. It lies in [0, 1), except that a tiny negative x rounds up to 1."""
    return x - floor(x)


@func
def mix(x: Any, y: Any, a: Any) -> Any:
    """`x * (1 - a) + y * a`: x where a is 0, y where it is 1, and a straight line through both."""
    return x * (1.0 - a) + y * a


@func
def clamp(x: Any, lo: Any, hi: Any) -> Any:
    """`min(max(x, lo), hi)`. Integers stay integers, and a NaN gives `lo`."""
    return min(max(x, lo), hi)


@func
def saturate(x: Any) -> Any:
    """`clamp(x, 0.0, 1.0)`."""
    return clamp(x, 0.0, 1.0)


@func
def smoothstep(edge0: Any, edge1: Any, x: Any) -> Any:
    """A cubic from 0 at `edge0` to 1 at `edge1`, level at and beyond both, in either order."""
    t = saturate((widened(x) - edge0) / (widened(edge1) - edge0))
    return t * t * (3.0 - 2.0 * t)


@func
def step(edge: Any, x: Any) -> Any:
    """0.0 if `x < edge`. Otherwise 1.0, also for a NaN."""
    return select(x < edge, 0.0, 1.0)


@func
def sign(x: Any) -> Any:
    """1.0 above zero and -1.0 below it. Either zero, and a NaN, give 0.0."""
    return select(x > 0.0, 1.0, select(x < 0.0, -1.0, 0.0))


@func
def length(v: Any) -> Any:
    """The root of the sum of the squared components, and so a scalar's magnitude."""
    return fabs(v) if is_scalar(v) else v.norm()


@func
def distance(a: Any, b: Any) -> Any:
    """`length(a - b)`."""
    return length(widened(a) - b)


@func
def normalize(v: Any) -> Any:
    """`v / length(v)`, so zeros give NaNs."""
    return v / length(v)

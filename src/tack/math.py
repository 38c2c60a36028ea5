"""GLSL's small helpers, as device functions.

They apply to each component of a vector or matrix, and a scalar argument is repeated.
"""

from typing import Any

from tack.lang.func import func
from tack.lang.internal import fabs, floor, is_scalar, select, widened
from tack.lang.roles import Val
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
def fract(x: Val) -> Any:
    """`x - floor(x)`. It lies in [0, 1), except that a tiny negative x rounds up to 1."""
    return x - floor(x)


@func
def mix(x: Val, y: Val, a: Val) -> Any:
    """`x * (1 - a) + y * a`: x where a is 0, y where it is 1, and a straight line through both."""
    return x * (1.0 - a) + y * a


@func
def clamp(x: Val, lo: Val, hi: Val) -> Any:
    """`min(max(x, lo), hi)`. Integers stay integers, and a NaN gives `lo`."""
    return min(max(x, lo), hi)


@func
def saturate(x: Val) -> Any:
    """`clamp(x, 0.0, 1.0)`."""
    return clamp(x, 0.0, 1.0)


@func
def smoothstep(edge0: Val, edge1: Val, x: Val) -> Any:
    """A cubic from 0 at `edge0` to 1 at `edge1`, level at and beyond both, in either order."""
    t = saturate((widened(x) - edge0) / (widened(edge1) - edge0))
    return t * t * (3.0 - 2.0 * t)


@func
def step(edge: Val, x: Val) -> Any:
    """0.0 if `x < edge`. Otherwise 1.0, also for a NaN."""
    return select(x < edge, 0.0, 1.0)


@func
def sign(x: Val) -> Any:
    """1.0 above zero and -1.0 below it. Either zero, and a NaN, give 0.0."""
    return select(x > 0.0, 1.0, select(x < 0.0, -1.0, 0.0))


@func
def length(v: Val) -> Any:
    """The root of the sum of the squared components, and so a scalar's magnitude."""
    return fabs(v) if is_scalar(v) else v.norm()


@func
def distance(a: Val, b: Val) -> Any:
    """`length(a - b)`."""
    return length(widened(a) - b)


@func
def normalize(v: Val) -> Any:
    """`v / length(v)`, so zeros give NaNs."""
    return v / length(v)

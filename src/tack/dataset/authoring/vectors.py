"""Device functions for vectors, which stay right for very long and very short ones."""

from typing import Any

from tack.lang.func import func
from tack.lang.internal import isfinite, select
from tack.lang.roles import Id, In, Vec


@func
def direction_of(vector: Vec) -> Any:
    """A unit vector, or zeros for zeros."""
    longest = abs(vector).max()  # The square of a small area would underflow.
    return select(longest == 0, vector, (vector / longest).normalized())


@func
def length(v: Vec) -> Any:
    """Squares would overflow, or vanish, long before the length does."""
    largest = abs(v).max()
    if isfinite(largest) & (largest > 0) & ((largest > 1e15) | (largest < 1e-15)):
        return largest * (v / largest).norm()
    return v.norm()


@func
def point(x: In, j: Id) -> Any:
    """Vector j of a local array that holds 3-vectors end to end."""
    return [x[3 * j], x[3 * j + 1], x[3 * j + 2]]

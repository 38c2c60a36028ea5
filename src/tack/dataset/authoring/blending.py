"""Mixing the values of a field in kernels, whether they are floats or integers.

A mix is one of the values plus a part of its differences from the others. So a constant stays
exact, and a large common part costs no digits, even in 64-bit integers.
"""

from typing import Any

from tack.lang.func import func
from tack.lang.internal import f32, floor, is_float, is_scalar, isfinite, like, select, u64
from tack.lang.roles import Flag, Int, Num, Val


@func
def between(a: Val, b: Val, weight: Num, picks: Flag) -> Any:
    """`weight` of the way from a to b, or if `picks` the nearer of them."""
    share = select(picks, like(weight, weight >= 0.5), weight)
    if is_float(_sample(a)):
        mixed = a + share * (b - a)
    else:
        mixed = _moved(a, share * difference(b, a, share))
    # An end is exact, whatever the other one holds.
    return select(share == 0, a, select(share == 1, b, mixed))


@func
def spread_from(first: Val, value: Val) -> Any:
    """What a value adds to the `spread` of `mean_of`."""
    if is_float(_sample(first)):
        return value - select(isfinite(first), first, 0.0)
    return difference(value, first, f32(0))


@func
def mean_of(first: Val, spread: Val, count: Int, picks: Flag) -> Any:
    """The mean of `count` values, or if `picks` the first of them."""
    if is_float(_sample(first)):
        mean = select(isfinite(first), first, 0.0) + spread / count
    else:
        mean = _moved(first, spread / count)
    return select(picks, first, mean)


@func
def _sample(value: Val) -> Any:
    """A scalar of the type of the value's components."""
    if is_scalar(value):
        return value
    return value.max()


@func
def difference(b: Val, a: Val, real: Num) -> Any:
    """`b - a` of two integers, as a float like `real`.

    Their own type could wrap, and floats of them would lose digits, so it is taken unsigned.
    """
    size = like(real, u64(max(a, b)) - u64(min(a, b)))
    return select(b >= a, size, -size)


@func
def _moved(start: Val, step: Val) -> Any:
    """The integer nearest to `start + step`. A tie goes away from zero, as in VTK."""
    whole = floor(abs(step))
    rest, rises = abs(step) - whole, step >= 0
    near = like(_sample(start), select(rises, u64(start) + u64(whole), u64(start) - u64(whole)))
    zero, one = like(_sample(start), 0), like(_sample(start), 1)
    goes_on = (rest > 0.5) | (rest == 0.5) & select(rises, near >= zero, near <= zero)
    return select(goes_on, select(rises, near + one, near - one), near)

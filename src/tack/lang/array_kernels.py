"""The kernels behind the methods of stored and implicit arrays."""

from typing import Any

from tack.frontend.library.primitives import from_bits, is_float, like, to_bits
from tack.ir.types import SIGNED, ScalarType, i64, u64
from tack.lang.func import func
from tack.lang.kernel import kernel


@kernel
def copy(source: Any, target: Any, offset: Any) -> None:
    for i in range(source.size):
        target[offset + i] = source[i]


@kernel
def fill(target: Any, element: Any) -> None:
    for i in range(target.size):
        target[i] = element[0]


def sum_type(scalar: ScalarType) -> ScalarType:
    """Floats add in their own precision, and integers in 64 bits."""
    if scalar.is_float:
        return scalar
    return i64 if scalar.is_signed else u64


@kernel
def total(values: Any, result: Any) -> None:
    """The sum accumulates in the type of `result`."""
    accumulated = like(result[0], 0)
    for i in range(values.size):
        accumulated += like(result[0], values[i])
    result[0] = accumulated


def extremum_arguments(op: str, scalar: ScalarType, size: int) -> tuple[int, int]:
    """`highest` and `invert`, for the "min" or "max" of so many values."""
    if not size:
        raise ValueError(f"an empty array has no {op}")
    key_type = SIGNED[scalar.bits] if scalar.is_float else scalar
    return key_type.highest, -1 if op == "min" else 0


@func
def _flip_negatives(bits: Any, highest: Any) -> Any:
    """Between a float's bits and an integer that orders as the float does, either way."""
    return bits ^ highest if bits < 0 else bits


@kernel
def extremum(values: Any, highest: Any, invert: Any, result: Any) -> None:
    """The maximum; or with `invert` -1, which complements every key, the minimum.

    Floats compare as integer keys, which puts -0.0 below 0.0. A NaN takes the `highest` key,
    which is itself the key of a NaN.
    """
    if is_float(values[0]):
        top = like(to_bits(values[0]), highest)
    else:
        top = like(values[0], highest)
    best = ~top
    for i in range(values.size):
        x = values[i]
        if is_float(x):
            key = top if x != x else _flip_negatives(to_bits(x), top) ^ invert
        else:
            key = x ^ like(x, invert)
        best = max(best, key)
    if is_float(values[0]):
        result[0] = from_bits(_flip_negatives(best ^ invert, top))
    else:
        result[0] = best ^ like(best, invert)
